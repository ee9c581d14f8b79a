import random
from collections import Counter

import pyarrow as pa
import pytest
from sqlalchemy import func, select

from saplens.engine import dataset
from saplens.engine.dataset import LocalDataset
from saplens.engine.workspace import Workspace
from saplens.sap.definitions import FieldDefinition, TableDefinition

DATED = TableDefinition("T", (FieldDefinition("DAY", "DATS", 8), FieldDefinition("CODE", "CHAR")))
DAYS = {"2024-03-02": "20240302", "20240302": "20240302", "00000000": "00000000", None: None}
CODES = {"A": "A", "": " ", "  ": " ", None: None}


@pytest.mark.parametrize("memory", ["1GB", "1KB"])
@pytest.mark.parametrize("nulls", ["mask", "encode"])
def test_queries_see_stored_values_in_encoded_columns(monkeypatch, memory, nulls):
    monkeypatch.setattr(dataset, "ROWS_PER_GROUP", 70)
    choose = random.Random(0).choices
    days, codes = choose(list(DAYS), k=300), choose(list(CODES), k=300)
    parts = [
        [pa.array(each[at : at + 100]).dictionary_encode(nulls) for at in (0, 100, 200)]
        for each in (days, codes)
    ]
    table = pa.table(list(map(pa.chunked_array, parts)), ["DAY", "CODE"])
    with Workspace(memory) as workspace:
        rows = LocalDataset("T", DATED, table, workspace).relation(["DAY", "CODE"])
        found = workspace.query(select(*rows.c, func.count()).group_by(*rows.c)).read_all()
    counts = {(day, code): n for day, code, n in zip(*found.to_pydict().values(), strict=True)}
    assert counts == Counter(zip(map(DAYS.get, days), map(CODES.get, codes), strict=True))


@pytest.mark.parametrize(
    ("memory", "usual", "after_counting"), [("500MB", 50, 50), ("4GB", 400, 1600)]
)
def test_only_a_large_budget_holds_more_rows_after_counting(memory, usual, after_counting):
    def has_just(megabytes):
        return workspace.has_room(megabytes * 10**6) and not workspace.has_room(
            megabytes * 10**6 + 1
        )

    with Workspace(memory) as workspace:
        with workspace.holding_more():
            assert has_just(after_counting)
        assert has_just(usual)
