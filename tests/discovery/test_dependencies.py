import json
from collections import Counter, defaultdict
from itertools import combinations

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import saplens


def rules(frame):
    return {(frozenset(row.determinant), row.dependent) for row in frame.itertuples()}


def by_trying_everything(table, width):
    rows = table.to_pylist()

    def distinct(fields):
        return len({tuple(row[field] for field in fields) for row in rows})

    keys, found = set(), set()
    for size in range(width + 1):
        for fields in map(frozenset, combinations(table.column_names, size)):
            groups = distinct(fields)
            if groups == len(rows) and not any(key < fields for key in keys):
                keys.add(fields)
            for other in set(table.column_names) - fields:
                is_new = not any(known < fields for known, field in found if field == other)
                if is_new and distinct({*fields, other}) == groups:
                    found.add((fields, other))
    return keys, found


def test_bridges_has_exactly_its_published_dependencies(outside_data):
    folder = outside_data / "dependencies"
    published = json.loads((folder / "bridges.expected.json").read_text())["minimal_fds"]
    found = saplens.discover(folder / "bridges.csv")
    assert len(found.dependencies) == 142
    assert rules(found.dependencies) == {
        (frozenset(f"COLUMN{n}" for n in each["lhs"]), f"COLUMN{each['rhs']}") for each in published
    }
    assert list(found.tables.stopped) == [""]


CELL = st.sampled_from(["a", "b", "c", None])


@settings(max_examples=40)
@given(st.lists(st.tuples(*[CELL] * 5), min_size=2, max_size=14), st.integers(1, 5))
def test_agrees_with_trying_every_combination(rows, width):
    columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
    table = pa.table(columns, list("ABCDE"))
    found = saplens.discover(table, max_width=width)
    expected = by_trying_everything(table, width)
    assert (set(map(frozenset, found.keys.fields)), rules(found.dependencies)) == expected
    assert len(found.dependencies) == len(expected[1])
    if not found.tables.stopped[0]:
        assert expected == by_trying_everything(table, 5)


def test_one_row_among_many_breaks_a_key_and_a_dependency():
    ids = np.arange(300_000)
    ids[-1], route = 123_457, ids % 1000
    depot = route // 10
    depot[200_001] = 99
    table = pa.table({"ID": ids, "ROUTE": route, "DEPOT": depot, "AREA": route // 100})
    found = saplens.discover(table, max_width=1)
    assert found.keys.empty
    assert rules(found.dependencies) == {(frozenset(["ROUTE"]), "AREA")}
    near = found.near_dependencies.set_index("dependent")
    assert near.loc["DEPOT"].tolist() == ["DATA", ("ROUTE",), 1, ("ROUTE=1: 99 beside 0",)]


@pytest.fixture(scope="module")
def deliveries():
    random = np.random.default_rng(1)
    route = random.integers(0, 200, 20_000)
    columns = {
        "ROUTE": route,
        "DEPOT": np.where(
            random.random(20_000) < 0.01, random.integers(0, 20, 20_000), route // 10
        ),
        "RARE_FLAG": np.where(random.random(20_000) < 0.003, "X", ""),
        "NEARLY_UNIQUE": random.integers(0, 10**7, 20_000),
    }
    return pa.table(columns)


def test_near_dependencies_count_the_fewest_rows_and_leave_out_trivial_ones(deliveries):
    depots = defaultdict(Counter)
    for row in deliveries.to_pylist():
        depots[row["ROUTE"]][row["DEPOT"]] += 1
    fewest = sum(counts.total() - max(counts.values()) for counts in depots.values())
    (found,) = saplens.discover(deliveries).near_dependencies.itertuples()
    assert (found.determinant, found.dependent, found.violations) == (("ROUTE",), "DEPOT", fewest)
    assert saplens.discover(deliveries, tolerance=0.005).near_dependencies.empty


@pytest.mark.parametrize("masked", ["ROUTE", "DEPOT"])
def test_violations_are_masked(deliveries, masked):
    assert list(saplens.discover(deliveries, mask=masked).near_dependencies.examples) == [()]


def test_says_where_it_stopped():
    random = np.random.default_rng(0)
    table = pa.table({f"F{n}": random.integers(0, 2, 500) for n in range(40)})
    assert "at 2 fields (--max-width)" in saplens.discover(table, max_width=2).tables.stopped[0]
    timed = saplens.discover(table, max_width=40, seconds=0.05).tables.stopped[0]
    assert "after 0.05 s (--seconds), among combinations of" in timed


def test_by_default_a_small_table_is_searched_completely_and_a_wide_one_is_not():
    bits = {f"F{n}": np.arange(64) >> n & 1 for n in range(6)}
    found = saplens.discover(pa.table(bits))
    assert (list(found.keys.width), found.tables.stopped[0]) == ([6], "")
    random = np.random.default_rng(0)
    wide = pa.table({f"F{n}": random.integers(0, 2, 500) for n in range(30)})
    assert "at 3 fields" in saplens.discover(wide).tables.stopped[0]


def test_repeated_rows_explain_the_lack_of_a_key():
    found = saplens.discover(pa.table({"A": [1.0, 0.0, -0.0], "B": ["x", "y", "y"]}))
    assert found.tables.notes[0] == ("There is no key, as whole rows repeat: 1 of 3.",)


@pytest.mark.parametrize("rows", [0, 1])
def test_too_few_rows_prove_nothing(rows):
    found = saplens.discover(pa.table({"A": [1], "B": [2]})[:rows])
    assert found.keys.empty
    assert found.dependencies.empty


@pytest.mark.parametrize(
    "options", [{"sample": 1}, {"max_width": 0}, {"seconds": 0}, {"tolerance": 2}, {"width": 2}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(saplens.SaplensError, match=next(iter(options)).replace("_", "-")):
        saplens.discover(pa.table({"A": [1, 2]}), **options)


def test_the_command_writes_a_workbook_and_names_a_failed_table(saplens_command, tmp_path):
    (tmp_path / "T.csv").write_text("DOC,ITEM,KIND\n1,1,a\n1,2,a\n2,1,a\n3,1,b\n")
    done = saplens_command("discover", ".", "T", "MISSING")
    assert (done.returncode, "MISSING was not searched" in done.stderr) == (1, True)
    assert "Keys: (DOC, ITEM)" in done.stdout
    sheet = openpyxl.load_workbook(tmp_path / done.stdout.splitlines()[-1])["Dependencies"]
    assert list(sheet.iter_rows(9, max_col=4, values_only=True)) == [("T", "DOC", "KIND", 1)]
