"""What release 0.1.0 documented and saved still works. Never make these fixtures again."""

import inspect
import json
import tomllib
import zipfile
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import pytest
import sklearn
from typer.main import get_command

import saplens
from saplens.cli import app
from saplens.settings import Options
from tests.promises.orders import ORDERS

HERE = Path(__file__).parent
PROMISED = tomllib.loads((HERE / "names.toml").read_text())
PREDICTIONS = json.loads((HERE / "format1_models" / "predictions.json").read_text())
IMPORTS = {
    "saplens": "Profile SaplensError",
    "saplens.flows.pipeline": "run_settings profile_source",
    "saplens.store.runs": "RunStore",
    "saplens.reports.workbook": "PERCENT Chart Column Page Sheet write_sheets write_workbook",
}


@pytest.mark.parametrize("module", IMPORTS)
def test_imports(module):
    assert [n for n in IMPORTS[module].split() if not hasattr(import_module(module), n)] == []


def test_options():
    assert set(PROMISED["options"].split()) <= {each.name for each in fields(Options)}


@pytest.mark.parametrize("name", PROMISED["functions"])
def test_functions_take_their_arguments(name):
    positional, _, by_name = (each.split() for each in PROMISED["functions"][name].partition("*"))
    signature = inspect.signature(getattr(saplens, name))
    assert list(signature.parameters)[: len(positional)] == positional
    signature.bind_partial(*positional, **dict.fromkeys(by_name))


@pytest.mark.parametrize("name", PROMISED["results"])
def test_results_have_their_attributes(name):
    function = inspect.unwrap(getattr(saplens, name))
    result = function.__annotations__["return"]
    result = function.__globals__[result] if isinstance(result, str) else result
    assigned = result.__init__.__code__.co_names if inspect.isfunction(result.__init__) else ()
    known = {*dir(result), *result.__annotations__, *assigned}
    assert set(PROMISED["results"][name].split()) - known == set()


@pytest.mark.parametrize("name", PROMISED["commands"])
def test_commands_take_their_flags(name):
    command = get_command(app)
    for word in name.split():
        command = command.commands[word]
    flags = {flag for each in command.params for flag in each.opts}
    assert set(PROMISED["commands"][name].split()) - flags == set()


@pytest.mark.parametrize("name", PREDICTIONS)
def test_a_saved_model_predicts_or_refits(name):
    path = HERE / "format1_models" / f"{name}.skops"
    with zipfile.ZipFile(path) as archive:
        description = json.loads(archive.read("saplens.json"))
    if description["scikit_learn"].split(".")[:2] == sklearn.__version__.split(".")[:2]:
        found = list(saplens.predict(path, ORDERS).iloc[:5, -1])
        assert found == pytest.approx(PREDICTIONS[name], abs=1e-6)
    refitted = saplens.refit(path, ORDERS)
    assert refitted.recipe.model_dump(mode="json").items() >= description["recipe"].items()
    assert len(refitted.predict(ORDERS)) == len(ORDERS)
