from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from saplens.engine import dataset, keys
from saplens.engine.dataset import LocalDataset
from saplens.engine.keys import Match, runs_of
from saplens.engine.workspace import Workspace

TEXTS = [
    "1",
    "01",
    "10",
    "99",
    "0" * 18,
    "9" * 18,
    "0" * 17 + "1",
    "9" * 19,
    "A",
    "+1",
    "\u0661",
    " ",
]
VALUES = st.sampled_from([*TEXTS, None])
ROWS = st.lists(st.tuples(VALUES, VALUES, VALUES), max_size=14)
WIDE = [(a, b, c) for a in ("0" * 10, "9" * 10) for b in ("0" * 10, "9" * 10) for c in (a, b)]


def table(rows, is_encoded=False):
    """In chunks of three rows, each with a dictionary of its own."""
    columns = []
    for place in range(3):
        values = pa.array([row[place] for row in rows], pa.string())
        chunks = [values[start : start + 3] for start in range(0, len(rows) or 1, 3)]
        columns.append(pa.chunked_array(c.dictionary_encode() if is_encoded else c for c in chunks))
    return pa.table(columns, list("ABC"))


@settings(max_examples=200)
@given(ROWS, ROWS, st.booleans(), st.booleans(), st.sampled_from([0, 10_000]))
@example(WIDE, WIDE[::3], False, True, 0)
def test_each_row_finds_a_parent_with_its_key(children, parents, one, other, many):
    children = [row for row in children for _ in range(2)] + parents[::2]
    with ThreadPoolExecutor(1) as pool, pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "MANY_VALUES", many)
        sides = (table(children, one), table(parents, other))
        match = Match.of(*(runs_of([each], len(each), 10**6, pool) for each in sides))
    for each, own, theirs in ((match, children, parents), (match.reversed(), parents, children)):
        found = [None if at is None else theirs[at] for at in each.parent_rows().to_pylist()]
        assert found == [row if row in theirs and None not in row else None for row in own]
    pairs = set(zip(match.row_codes().to_pylist(), children, strict=True))
    assert len(pairs) == len(set(children)) == len({code for code, _ in pairs})


def test_keys_that_outgrow_the_memory_are_not_matched():
    rows = table([(str(n), "A", "B") for n in range(3000)])
    for memory, fits in (("1GB", True), ("100KB", False)):
        with Workspace(memory) as workspace:
            child, parent = (LocalDataset(name, None, rows, workspace) for name in "CP")
            assert (child.match(parent, [("A", "A")]) is not None) == fits


@given(ROWS, st.booleans())
@example([("1", "10", "1"), ("10", "1", "1"), ("01", "10", "1"), ("1", "10", None)], False)
def test_hashes_tell_whether_keys_repeat(rows, is_encoded):
    with Workspace() as workspace, pytest.MonkeyPatch.context() as patch:
        patch.setattr(dataset, "FEW_ROWS", 0)
        for each in (rows, rows + rows[:1]):
            found = LocalDataset("T", None, table(each, is_encoded), workspace).may_repeat([*"ABC"])
            assert found == any(count > 1 for count in Counter(each).values())
