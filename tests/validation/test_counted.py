"""Value counts must give the verdicts that Great Expectations gives on the rows themselves."""

import random
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import saplens
from saplens.engine.workspace import Workspace
from saplens.validation import counted
from tests.drift.helpers import add_expectations, expect, query, store

CHOICES = {
    "CODE": ["A", "B", "Bb", "ü", " ", "x1", None],
    "ROWS": [0, 1, 2, 40, None],
    "AMOUNT": [Decimal("0.00"), Decimal("12.30"), Decimal("-1.05"), None],
    "RATE": [0.1, 2.0, float("nan"), None],
    "MOMENT": [datetime(2024, 1, 1, 8), datetime(2025, 6, 1, 9, 30), None],
    "UNUSED": [""],
}
ON_ANY = [
    ("column_values_to_be_null", {}),
    ("column_values_to_not_be_null", {}),
    ("column_values_to_be_unique", {}),
    ("column_values_to_be_between", {"min_value": 0, "max_value": 12.3}),
    ("column_values_to_be_between", {"min_value": 0, "strict_min": True}),
    ("column_values_to_be_between", {"min_value": "2025-01-01"}),
    ("column_values_to_be_in_set", {"value_set": [0, 2, 12.3]}),
    ("column_values_to_be_in_set", {"value_set": ["A", "B", ""]}),
    ("column_values_to_not_be_in_set", {"value_set": ["0", ""]}),
]
ON_TEXT = [
    ("column_values_to_match_regex", {"regex": "^[A-Z]"}),
    ("column_values_to_not_match_regex", {"regex": "[0-9]"}),
    ("column_values_to_match_regex_list", {"regex_list": ["B", "b"], "match_on": "all"}),
    ("column_values_to_not_match_regex_list", {"regex_list": ["B", "x"]}),
    ("column_value_lengths_to_be_between", {"max_value": 1}),
    ("column_value_lengths_to_equal", {"value": 1}),
]


@pytest.fixture
def table(tmp_path):
    choose = random.Random(1).choices
    rows = pa.table({name: choose(values, k=300) for name, values in CHOICES.items()})
    pq.write_table(rows, tmp_path / "Z.parquet", row_group_size=70)
    store(saplens.profile(tmp_path / "Z.parquet").run, tmp_path)
    saplens.export_gx(out=tmp_path)
    return tmp_path / "Z.parquet"


def verdicts(table):
    return saplens.validate(table, out=table.parent).run.validation


def test_counts_and_rows_agree(table, monkeypatch):
    share = random.Random(2).random
    expectations = [
        expect(kind, column=column, mostly=round(share(), 2), **settings)
        for column in CHOICES
        for kind, settings in ON_ANY + (ON_TEXT if column in ("CODE", "UNUSED") else [])
        if not (column == "MOMENT" and "set" in kind)
        if column == "MOMENT" or settings.get("min_value") != "2025-01-01"
        if column not in ("CODE", "UNUSED") or 12.3 not in settings.get("value_set", ())
        if column in ("CODE", "UNUSED") or "" not in settings.get("value_set", ())
    ]
    add_expectations(table.parent, "Z", *expectations, alone=True)
    from_counts = verdicts(table)
    assert {"passed", "failed"} <= {each.outcome for each in from_counts}
    monkeypatch.setattr(counted, "BY_VALUE", ())
    monkeypatch.setattr(counted, "UNIQUE", ())
    assert from_counts == verdicts(table)


def test_one_row_too_many_fails(table):
    codes = [code for code in pq.read_table(table)["CODE"].to_pylist() if code is not None]
    shares = [(codes.count("A") + more) / len(codes) for more in (0, 1)]
    kind, settings = "column_values_to_be_in_set", {"column": "CODE", "value_set": ["A"]}
    add_expectations(
        table.parent, "Z", *(expect(kind, mostly=each, **settings) for each in shares), alone=True
    )
    assert [each.outcome for each in verdicts(table)] == ["passed", "failed"]


def test_only_what_needs_rows_is_copied(table, monkeypatch):
    copied, write = [], Workspace.write

    def noting(self, tables):
        copied.append(pq.read_schema(path := write(self, tables)).names)
        return path

    monkeypatch.setattr(Workspace, "write", noting)
    when = {"type": "comparison", "column": {"name": "CODE"}, "operator": "==", "parameter": "A"}
    on_rows = expect("column_values_to_not_be_null", column="ROWS", row_condition=when)
    by_value = expect("column_values_to_be_between", column="AMOUNT", max_value=13)
    add_expectations(table.parent, "Z", on_rows, by_value, alone=True)
    assert [each.outcome for each in verdicts(table)] == ["failed", "passed"]
    assert copied == [["CODE", "ROWS"]]


def test_a_query_sees_the_fields_that_it_does_not_name(table):
    empty = query("SELECT * FROM {batch} WHERE COLUMNS('^UN') IS NULL")
    add_expectations(table.parent, "Z", empty, alone=True)
    assert [each.outcome for each in verdicts(table)] == ["passed"]


@pytest.mark.parametrize(("last", "outcome"), [("b", "passed"), (" ", "failed")])
def test_a_unique_key_needs_no_copy(tmp_path, monkeypatch, last, outcome):
    rows = pa.table({"ONE": ["a", "a", "a"], "TWO": ["", "a", last]})
    pq.write_table(rows, path := tmp_path / "Z.parquet")
    store(saplens.profile(path).run, tmp_path)
    saplens.export_gx(out=tmp_path)
    unique = expect("compound_columns_to_be_unique", column_list=["ONE", "TWO"])
    add_expectations(tmp_path, "Z", unique, alone=True)
    if outcome == "passed":
        monkeypatch.delattr(Workspace, "write")
    assert [each.outcome for each in verdicts(path)] == [outcome]
