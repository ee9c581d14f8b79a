import re
from collections import Counter
from unicodedata import category
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import saplens
from saplens.profiling import shapes
from saplens.profiling.patterns import pattern_of
from saplens.profiling.summary import SHAPES
from saplens.sap.personal_values import SIGNS

PIECES = [
    *"X9 -+.@(_\t\u00a0€\ufffd",
    "XX99",
    "9999",
    "9999999",
    "9 9-9\u00a0",
    "X@X.XX",
    "9999-99-99",
]
some_shapes = st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join))
block_sizes = st.sampled_from([1, 7, 64, 2**19])


def shape(text):
    return "".join(
        "9" if each in "0123456789" else "X" if category(each)[0] in "LMN" else each
        for each in text
    )


def sliced(texts):
    return pa.array(["before", *texts, "after"], pa.string())[1:-1]


@given(st.lists(st.text()), block_sizes)
def test_shapes_are_made_character_by_character(texts, size):
    with patch.object(shapes, "BYTES_AT_ONCE", size):
        assert shapes.shape_of_each(sliced(texts)).to_pylist() == list(map(shape, texts))


@given(some_shapes, block_sizes)
def test_narrowing_the_search_loses_no_match(texts, size):
    array = sliced(texts)
    with patch.object(shapes, "BYTES_AT_ONCE", size):
        searches = {sign.shape: shapes.with_clue(array, sign.clue) for sign in SIGNS}
    searches |= dict.fromkeys(SHAPES.values(), shapes.with_numerals_only(array))
    for regex, suspects in searches.items():
        expected = [bool(re.search(regex, text, re.ASCII)) for text in texts]
        assert shapes.matching(array, regex, suspects).tolist() == expected


@given(some_shapes)
def test_odd_ends(texts):
    expected = [bool(re.search("^[^!-~]|[^!-~]$", text)) for text in texts]
    assert shapes.with_odd_ends(sliced(texts)).tolist() == expected


GUID = "0050569B-3f2a-1EDB-8C9F-00163E0A7D41"


@given(
    st.lists(st.tuples(st.sampled_from(["-", ""]), st.integers(0, 40), st.text(max_size=2))),
    block_sizes,
)
def test_guids_are_told_from_near_misses(changes, size):
    texts = [
        (whole := GUID.replace("-", dash))[:at] + new + whole[at + 1 :] for dash, at, new in changes
    ]
    form = "H{32}|H{8}(-H{4}){3}-H{12}".replace("H", "[0-9A-Fa-f]")
    with patch.object(shapes, "BYTES_AT_ONCE", size):
        found = shapes.are_guids(sliced(texts)).tolist()
    assert found == [bool(re.fullmatch(form, text)) for text in texts]


@pytest.fixture(scope="module")
def guids():
    digits = np.random.default_rng(1).bytes(16 * 130_000).hex().upper()
    return re.findall(".{32}", digits)


def test_patterns_are_exact_where_nearly_every_value_has_its_own(guids):
    [column] = saplens.profile({"ZLOG": pa.table({"GUID": guids})}).run.columns
    ranked = sorted(Counter(map(shape, guids)).items(), key=lambda each: (-each[1], each[0]))
    assert list(column.patterns) == [(pattern_of(each), rows) for each, rows in ranked[:50]]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("write to a@example.org", "e-mail"),
        ("DE89370400440532013000", "IBAN"),
        ("4111111111111111", "card"),
    ],
)
def test_one_personal_value_among_many_guids_is_found(guids, value, reason):
    values = [*guids[:100_000], value, *guids[100_000:]]
    [column] = saplens.profile({"ZLOG": pa.table({"GUID": values})}).run.columns
    assert reason in column.masked
