"""Joins, totals and rules give the same results from matched keys as from SQL's joins."""

import random

import pyarrow as pa
import pytest

import saplens
from saplens.demo import generate
from saplens.engine.dataset import LocalDataset
from tests.rules.cases import all_in_one_system


def documents(damage):
    tables = {name: rows for name, rows in generate(5).items() if name in ("BKPF", "BSEG")}
    headers, lines = (tables[name].to_pylist() for name in ("BKPF", "BSEG"))
    damage(headers, lines)
    rows = {"BKPF": headers, "BSEG": lines}
    return {name: pa.Table.from_pylist(rows[name], tables[name].schema) for name in tables}


def shuffled(headers, lines):
    random.Random(0).shuffle(lines)
    del lines[::50], headers[::40]


def doubled_headers(headers, lines):
    headers += [row | {"WAERS": "CHF", "XBLNR": "A"} for row in headers[::30]]


def null_keys(headers, lines):
    for row in (*headers[::30], *lines[::30]):
        row["BUKRS"] = None


def null_values(headers, lines):
    for row in headers[::3]:
        row |= {"WAERS": None, "XBLNR": None, "BLDAT": None}


def lost_zeros(headers, lines):
    for row in lines[::20]:
        row["BELNR"] = f"0{row['BELNR']}"


def results(tables, **options):
    run = saplens.profile(tables, **options).run
    assert not run.failed_joins
    assert [each.note for each in run.rules if each.outcome == "error"] == []
    return run.joins, run.rules, run.findings, [c.totals for t in run.tables for c in t.columns]


@pytest.mark.parametrize(
    "damage", [None, shuffled, doubled_headers, null_keys, null_values, lost_zeros]
)
def test_matched_keys_and_sql_agree(monkeypatch, damage):
    tables = documents(damage) if damage else all_in_one_system()
    matched = results(tables)
    monkeypatch.setattr(LocalDataset, "match", lambda *_: None)
    assert results(tables) == matched


def test_results_do_not_depend_on_what_fits_in_memory():
    tables = documents(shuffled)
    expected = results(tables)
    for memory in ("1MB", "3MB", "6MB", "9MB"):
        assert results(tables, memory=memory) == expected
