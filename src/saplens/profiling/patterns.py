"""Patterns in Informatica's notation, and which of them are rare."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saplens.engine.counts import BatchedValueCounts
from saplens.engine.hashing import DictionaryEncoding, Indices
from saplens.profiling.shapes import shape_of_each
from saplens.profiling.value_checks import checks_for
from saplens.sap.conversion import Conversion

LONGEST_PATTERN = 255
NOTATION = str.maketrans(" ()\t", "bpqT")

# A shape is rare below this share of a column in which three others cover all but as much.
RARE_SHARE = 0.005
USUAL_SHAPES = 3


def shapes_of(batch: BatchedValueCounts) -> tuple[BatchedValueCounts, Indices]:
    """Each column's distinct shapes, and each value's index among them."""
    if not len(batch.values):
        return batch, batch.counts
    return BatchedValueCounts.regrouped(shape_of_each(batch.values), batch.counts, batch.bounds)


@lru_cache(maxsize=4096)
def pattern_of(shape: str) -> str:
    """9 is a digit, X a letter, b a blank, p and q brackets; runs above three are counted."""
    pattern = re.sub(
        r"(?s)(.)\1{3,}", lambda run: f"{run[1]}({len(run[0])})", shape.translate(NOTATION)
    )
    return pattern if len(pattern) <= LONGEST_PATTERN else pattern[:LONGEST_PATTERN] + "…"


def shapes_of_rows(values: pa.StringArray) -> DictionaryEncoding:
    """The distinct shapes of one column's values, and each row's index among them."""
    rows = BatchedValueCounts(
        values.fill_null(""), np.ones(len(values), np.int64), (0, len(values))
    )
    shapes, indices = shapes_of(rows)
    return DictionaryEncoding(shapes.values, indices)


def has_pattern(values: pa.StringArray, pattern: str) -> pa.BooleanArray:
    shapes, indices = shapes_of_rows(values)
    wanted = np.array([pattern_of(shape) == pattern for shape in shapes.to_pylist()], bool)
    return pa.array(wanted[indices])


def usual_shapes(shapes: Iterable[tuple[str, int]], filled: int) -> dict[str, int]:
    return {shape: rows for shape, rows in shapes if rows >= RARE_SHARE * filled}


def has_rare_shapes(usual: Mapping[str, int], filled: int) -> bool:
    return len(usual) <= USUAL_SHAPES and 0 < filled - sum(usual.values()) < RARE_SHARE * filled


def is_rare(values: pa.Array, usual: Collection[str], conversion: Conversion) -> pa.BooleanArray:
    """Flag the values with a rare shape, except those that another check finds."""
    shapes, indices = shapes_of_rows(values)
    rare = ~pc.is_in(shapes, pa.array(list(usual), pa.string())).to_numpy(False)[indices]
    for check in checks_for(conversion):
        left = np.flatnonzero(rare)
        rare[left] = ~check.flags(values.take(left), conversion).to_numpy(False)
    return pa.array(rare)
