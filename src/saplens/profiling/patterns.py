"""Shapes of values (XX-99 for "ab-12") and their patterns in Informatica's notation.

A shape keeps its value's length, spaces and symbols, so most questions about a million values
can be put to a handful of shapes.
"""

import re
import string
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saplens.connectors.dataset import Weights
from saplens.profiling.stacks import Stack

LONGEST_PATTERN = 255
CLASSES = bytes.maketrans(
    (string.digits + string.ascii_letters).encode(), b"9" * 10 + b"X" * len(string.ascii_letters)
)
OTHER_LETTERS_AND_DIGITS = r"[^\PL\x00-\x7f]|\pM|[^\PN9]"
NOTATION = str.maketrans(" ()\t", "bpqT")


def shapes_of(stack: Stack) -> tuple[Stack, Weights]:
    """Each column's distinct shapes, and each value's place among them."""
    values = stack.values
    if not len(values):
        return stack, stack.counts
    _, offsets, data = values.buffers()
    ends = np.frombuffer(offsets, np.int32, len(values) + 1, values.offset * 4)
    text = data[ends[0] : ends[-1]].to_pybytes().translate(CLASSES)
    ends = ends - ends[0] if ends[0] else ends
    by_byte = pa.StringArray.from_buffers(len(values), pa.py_buffer(ends), pa.py_buffer(text))
    shapes, places = Stack.regrouped(by_byte, stack.counts, stack.bounds)
    if text.isascii():
        return shapes, places
    # The regular expression is far slower, so it sees only the distinct shapes.
    by_letter = pc.replace_substring_regex(shapes.values, OTHER_LETTERS_AND_DIGITS, "X")
    shapes, merged = Stack.regrouped(by_letter, shapes.counts, shapes.bounds)
    return shapes, merged[places]


@lru_cache(maxsize=4096)
def pattern_of(shape: str) -> str:
    """9 is a digit, X a letter, b a blank, p and q brackets; runs above three are counted."""
    pattern = re.sub(
        r"(?s)(.)\1{3,}", lambda run: f"{run[1]}({len(run[0])})", shape.translate(NOTATION)
    )
    return pattern if len(pattern) <= LONGEST_PATTERN else pattern[:LONGEST_PATTERN] + "…"


def has_pattern(values: pa.StringArray, patterns: set[str]) -> pa.BooleanArray:
    """Row for row, whether a value has one of the patterns."""
    shapes, places = shapes_of(
        Stack(values.fill_null(""), np.ones(len(values), np.int64), (0, len(values)))
    )
    wanted = np.array([pattern_of(shape) in patterns for shape in shapes.values.to_pylist()], bool)
    return pa.array(wanted[places])
