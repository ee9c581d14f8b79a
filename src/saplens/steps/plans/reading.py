"""From saplens.toml to a plan, or to a message with the line and the nearest right key."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from saplens.errors import SaplensError, closest
from saplens.models.recipe import ModelEntry
from saplens.settings import Options, flag
from saplens.steps.plans.locations import refuse_password
from saplens.steps.plans.plan import Plan

Place = Sequence[str | int]  # keys and positions from the top of the file

OPTIONS = [each.name for each in fields(Options)]
OWN_KEYS = [each.name for each in fields(Plan) if each.name not in ("options", "path")]
TOP_KEYS = OWN_KEYS + OPTIONS
EXPECTED = {
    "tuple_type": 'must be a list, such as ["A", "B"]',
    "dataclass_type": "must be a [section]",
    "dict_type": "must be a [section]",
    "string_type": "must be text in quotes",
    "missing": "is missing",
}


def read_plan(path: str | Path) -> Plan:
    path = Path(path)
    text, given = _parse(path)
    _check_strays(given.get("filters"), path, text)
    own = {key: value for key, value in given.items() if key in OWN_KEYS}
    # Whatever else stands at the top is an option, or is reported as an unknown one.
    own["options"] = {key: value for key, value in given.items() if key not in OWN_KEYS}
    try:
        plan = TypeAdapter(Plan).validate_python(own)
        refuse_password(plan.source, plan.dictionary)
    except ValidationError as error:  # its own text would quote the values, secrets included
        problems = (_problem(each, path, text) for each in error.errors())
        raise SaplensError("\n".join(problems)) from None
    except SaplensError as error:
        raise SaplensError(f"{path}: {_with_keys(str(error))}") from None
    return plan.at(path.absolute())


def _parse(path: Path) -> tuple[str, dict[str, Any]]:
    if not path.is_file():
        raise SaplensError(f"There is no file {path}. `saplens init` writes one to start from.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except UnicodeDecodeError:
        raise SaplensError(f"{path} is not UTF-8 text. Save it with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        hint = " Put Windows paths in single quotes." if "\\" in text else ""
        raise SaplensError(f"{path} is not valid TOML: {error}.{hint}") from None


def _check_strays(filters: object, path: Path, text: str) -> None:
    """Any key is a table's name to [filters], so a setting put there would be lost."""
    for key in filters if isinstance(filters, dict) else ():
        if key in TOP_KEYS:
            place = ("filters", key)
            raise SaplensError(f"{path}, line {_line(text, place)}:{_right_key(place)}")


def _problem(error: ErrorDetails, path: Path, text: str) -> str:
    place = error["loc"][1:] if error["loc"][0] == "options" else error["loc"]
    line = _line(text, place)
    where = f"{path}, line {line}" if line else str(path)
    name = ".".join(key for key in place if isinstance(key, str))
    if error["type"] in ("unexpected_keyword_argument", "extra_forbidden"):
        return f"{where}: there is no key {name}.{_right_key(place)}"
    if error["type"] == "tuple_type" and name == "models":
        return f"{where}: write [[models]], with double brackets, above each model."
    if error["type"] == "value_error":
        return f"{where}: For a model, {error['ctx']['error']}."
    expected = EXPECTED.get(error["type"]) or re.sub(r"^(Input|String) ", "", error["msg"])
    return f"{where}: {name} {expected}."


def _right_key(place: Place) -> str:
    key, sections = str(place[-1]), _sections()
    keys = sections.get(str(place[0]), []) if len(place) > 1 else TOP_KEYS
    if key in TOP_KEYS:
        return f" Move {key} above the first [section]."
    if homes := [name for name, known in sections.items() if key in known and name != "models"]:
        return f" Move {key} under [{homes[0]}]."
    return closest(key, keys, cutoff=0.6) or f" The keys there are {', '.join(keys)}."


def _sections() -> dict[str, list[str]]:
    return {
        name: [each.name for each in fields(hint)]
        for name, hint in get_type_hints(Plan).items()
        if name in OWN_KEYS and is_dataclass(hint)
    } | {"models": list(ModelEntry.model_fields)}


def _line(text: str, place: Place) -> int | None:
    """The line of the key, or else of the nearest thing that holds it."""
    lines = dict(_places(text))
    holders = (tuple(place[:length]) for length in range(len(place), 0, -1))
    return next((lines[holder] for holder in holders if holder in lines), None)


def _places(text: str) -> Iterator[tuple[Place, int]]:
    """tomllib keeps no positions."""
    section: Place = ()
    repeated: list[str] = []
    for number, line in enumerate(text.split("\n"), start=1):
        if header := re.match(r"\s*(\[\[?)\s*([\w-]+)", line):
            section = (header[2],)
            yield section, number
            if header[1] == "[[":
                section = (header[2], repeated.count(header[2]))
                repeated.append(header[2])
                yield section, number
        elif key := re.match(r"""\s*["']?([\w/-]+)["']?\s*[=.]""", line):
            yield (*section, key[1]), number


def _with_keys(message: str) -> str:
    """Options speak of --max-rows; the file calls it max_rows."""
    keys = {flag(name): name for name in OPTIONS}
    return re.sub(r"--[a-z-]+", lambda found: keys.get(found[0], found[0]), message)
