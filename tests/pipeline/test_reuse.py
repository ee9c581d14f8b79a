import os
import shutil
from dataclasses import replace

import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import saplens
from saplens.pipeline import checkpoints
from saplens.pipeline.scheduled import ScheduledRun
from saplens.pipeline.settings_file import read_settings
from saplens.store.runs import RunStore
from tests.pipeline.helpers import SMALL, reused, write_settings, write_tables

TABLES = ["BKPF", "BSEG", "KNA1", "T001"]


def with_column(table, name, values):
    return table.set_column(table.schema.get_field_index(name), name, values)


def figures(run):
    return [replace(table, reused="") for table in run.tables], run.joins


@pytest.fixture
def small(tmp_path):
    write_tables(tmp_path / "data", SMALL)
    settings = write_settings(tmp_path, source="data")
    return settings, saplens.run(settings)


def test_unchanged_files_are_reused_and_marked(small, tmp_path):
    settings, first = small
    write_tables(tmp_path / "data", {"ZB": SMALL["ZB"].slice(1)})
    second = saplens.run(settings)
    assert (reused(first.run), reused(second.run)) == (set(), {"ZA"})
    assert second.run.table("ZB").rows == 2
    overview = openpyxl.load_workbook(second.workbook)["Overview"]
    cells = [str(cell) for row in overview.values for cell in row]
    assert sum(f"Reused from run {first.run.id}" in cell for cell in cells) == 1
    assert reused(saplens.run(settings, fresh=True).run) == set()


@pytest.mark.parametrize(
    ("keys", "still_good"),
    [
        ({"mask": ["KIND"]}, set()),
        ({"sample": 2}, set()),
        ({"sections": "[filters]\nZB = \"KIND = 'A'\""}, {"ZA"}),
        ({"memory": "1GB", "timeout": 5}, {"ZA", "ZB"}),
    ],
)
def test_only_settings_that_bear_on_a_table_end_its_reuse(small, tmp_path, keys, still_good):
    assert reused(saplens.run(write_settings(tmp_path, source="data", **keys)).run) == still_good


@pytest.mark.skipif(os.name == "nt", reason="Windows has no time of change")
def test_an_edit_that_keeps_size_and_date_is_noticed(tmp_path):
    path = tmp_path / "ZA.csv"
    settings = write_settings(tmp_path, source="ZA.csv")
    for kinds in ("AA", "AB"):
        path.write_text(f"ID,KIND\n1,{kinds[0]}\n2,{kinds[1]}\n")
        os.utime(path, (0, 0))
        assert saplens.run(settings).run.table("ZA").column("KIND").distinct == len(set(kinds))
    assert reused(saplens.run(settings).run) == {"ZA"}


def test_a_table_follows_the_files_that_decide_its_form(tmp_path):
    (folder := tmp_path / "data").mkdir()
    (folder / "ZA.csv").write_text("ID;DAY\n1;01/02/2024\n2;03/04/2024\n")
    settings = write_settings(tmp_path, source="data", tables=["ZA"])
    for telling, first in (("25/12/2024", "20240201"), ("12/25/2024", "20240102")):
        (folder / "ZB.csv").write_text(f"ID;DAY\n1;{telling}\n")
        assert saplens.run(settings).run.table("ZA").column("DAY").minimum == first


def test_another_release_reuses_nothing(small, monkeypatch):
    monkeypatch.setattr(checkpoints, "software_digest", lambda: "another")
    assert reused(saplens.run(small[0]).run) == set()


def test_a_database_table_is_never_taken_for_unchanged(demo_url, tmp_path):
    settings = write_settings(tmp_path, source=demo_url, tables=["T001"])
    saplens.run(settings)
    assert reused(saplens.run(settings, resume=True).run) == set()


def test_a_changed_definition_ends_the_reuse_of_its_table(demo_tables, tmp_path):
    folder = write_tables(tmp_path / "data", demo_tables)
    settings = write_settings(tmp_path, source="data", tables=["KNA1", "T001"])
    saplens.run(settings)
    fields = demo_tables["DD03L"]
    kept = (pc.field("TABNAME") != "T001") | (pc.field("FIELDNAME") != "BUTXT")
    write_tables(folder, {"DD03L": fields.filter(kept)})
    assert reused(saplens.run(settings).run) == {"KNA1"}


def test_a_reused_table_follows_the_tables_it_joins(demo_tables, tmp_path):
    folder = write_tables(tmp_path / "data", demo_tables)
    settings = write_settings(tmp_path, source="data", tables=TABLES)
    before = saplens.run(settings).run
    companies = demo_tables["T001"]
    in_francs = with_column(companies, "WAERS", pa.array(["CHF"] * len(companies)))
    write_tables(folder, {"KNA1": demo_tables["KNA1"].slice(50), "T001": in_francs})
    after = saplens.run(settings).run
    assert reused(after) == {"BKPF", "BSEG"}
    assert after.table("BSEG").findings != before.table("BSEG").findings
    assert {total.unit for total in after.table("BSEG").column("DMBTR").totals} == {"CHF"}
    assert figures(after) == figures(saplens.run(settings, fresh=True).run)


def test_a_reused_table_forgets_what_a_vanished_table_told_it(demo_tables, tmp_path):
    folder = write_tables(tmp_path / "data", demo_tables)
    settings = write_settings(tmp_path, source="data", tables=["BSEG", "KNA1"])
    saplens.run(settings)
    for path in (*folder.glob("T0*"), folder / "BKPF.parquet"):
        path.unlink()
    after = saplens.run(settings).run
    assert reused(after) == {"BSEG", "KNA1"}
    assert figures(after) == figures(saplens.run(settings, fresh=True).run)


def test_a_reused_table_costs_no_step_and_its_run_is_loaded_once(small, tmp_path, monkeypatch):
    settings, first = small
    write_tables(tmp_path / "data", {"ZB": SMALL["ZB"].slice(0, 0)})
    steps, loads, load = [], [], RunStore.load
    monkeypatch.setattr(RunStore, "load", lambda *given: loads.append(given[1]) or load(*given))

    def runner(name, work, *_):
        steps.append(name)
        return work()

    result = ScheduledRun(read_settings(settings), runner=runner).execute()
    assert [name for name in steps if name in SMALL] == ["ZB"]
    assert loads == [first.run.id]
    assert "Rows fell from 3 to 0" in result.changes


def test_a_change_to_the_code_the_catalogue_or_a_library_ends_reuse(tmp_path, monkeypatch):
    package = shutil.copytree(checkpoints.PACKAGE, tmp_path / "saplens")
    monkeypatch.setattr(checkpoints, "PACKAGE", package)
    monkeypatch.syspath_prepend(tmp_path)
    digest = checkpoints.software_digest.__wrapped__
    seen = [digest()]
    (package / "__pycache__").mkdir(exist_ok=True)
    (package / "__pycache__" / "new.pyc").touch()
    (package / "masking.py").touch()
    assert digest() == seen[0]
    for changed in (package / "masking.py", package / "sap" / "data" / "words" / "de.toml"):
        changed.write_bytes(changed.read_bytes() + b"\n")
        seen.append(digest())
    (tmp_path / "pyarrow-99.0.dist-info").mkdir()
    assert len({*seen, digest()}) == 4


def test_a_journal_gives_back_the_profiles_it_was_given(demo_url, tmp_path):
    extreme = pa.table({"X": [1e308, 1.7e308, -1e308], "Y": ["ä\n", "\x00", "😀"]})
    runs = saplens.profile(demo_url, ["BKPF", "KNA1", "T001"]), saplens.profile({"Z": extreme})
    tables = [table for each in runs for table in each.run.tables]
    with checkpoints.open_journal(tmp_path, "source", ["Z"]) as journal:
        journal.begin(resume=False)
        for table in tables:
            journal.add(table)
    with checkpoints.open_journal(tmp_path, "source", ["Z"]) as journal:
        assert journal.begin(resume=True) == tables
