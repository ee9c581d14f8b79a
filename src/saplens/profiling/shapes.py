"""Shapes of values (XX-99 for "ab-12"): making them, and searching them.

A shape keeps its value's length, spaces and symbols, so most tests of a million values can run
on a handful of shapes instead. GUIDs and free text have as many shapes as values, though. So the
work is done on the bytes of all at once, where a pass takes a fiftieth of a regex's time.
Only `shape_of_each` takes empty values.
"""

from unicodedata import category

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saplens.engine.hashing import Indices
from saplens.strings import Bytes, Marks, packed, unpacked

LETTER, DIGIT = np.frombuffer(b"X9", np.uint8)
BYTES_AT_ONCE = 2**19  # their temporaries stay in the processor's cache


def shape_of_each(values: pa.StringArray) -> pa.StringArray:
    data, offsets = unpacked(values)
    classes = data.copy()
    for start in range(0, len(data), BYTES_AT_ONCE):
        _classify(classes[start : start + BYTES_AT_ONCE])
    if data.max(initial=0) < 0x80:
        return packed(classes, offsets)
    # A letter beyond ASCII shrinks to its first byte, and a symbol gets all its bytes back.
    kept = data.view(np.int8) >= -0x40
    symbols = _bytes_of_symbols(data)
    restored = symbols[~kept[symbols]]
    classes[symbols], kept[restored] = data[symbols], True
    ends = np.zeros_like(offsets)
    np.cumsum(pc.utf8_length(values).to_numpy(), out=ends[1:])
    if len(restored):
        ends += restored.searchsorted(offsets)
    return packed(_filtered(classes, kept), ends)


def _classify(data: Bytes) -> None:
    """In place, and by arithmetic, which is four times as fast as looking each byte up."""
    is_digit = data - ord("0") < 10
    is_letter = ((data | 0x20) - ord("a") < 26) | (data >= 0xC0)
    np.maximum(data, is_digit.view(np.uint8) * DIGIT, out=data)
    data += is_letter.view(np.uint8) * (LETTER - data)


def _bytes_of_symbols(data: Bytes) -> Indices:
    """Where the characters beyond ASCII are that are no letters or digits.

    A regex for them takes milliseconds just to compile.
    """
    text = str(_filtered(data, data >= 0x80).data, "utf-8")
    points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    met = np.flatnonzero(np.bincount(points)).tolist()
    widths = {each: len(chr(each).encode()) for each in met if category(chr(each))[0] not in "LMN"}
    if not widths:
        return np.empty(0, np.intp)
    width_of = np.zeros(met[-1] + 1, np.uint8)
    width_of[list(widths)] = list(widths.values())
    symbols = np.flatnonzero(width_of[points])
    starts, steps = np.flatnonzero(data >= 0xC0)[symbols], np.arange(4)
    return (starts[:, None] + steps)[steps < width_of[points[symbols], None]]


def _filtered(data: Bytes, wanted: Marks) -> Bytes:
    """Arrow's filter is quicker than NumPy's."""
    bits = pa.py_buffer(np.packbits(wanted, bitorder="little"))
    return (
        pa.array(data).filter(pa.Array.from_buffers(pa.bool_(), len(data), [None, bits])).to_numpy()
    )


def with_clue(shapes: pa.StringArray, clue: str) -> Marks:
    """Mark at least the shapes that hold `clue`, in which _ stands for any byte but a letter."""
    data, offsets = unpacked(shapes)
    marks, wanted = np.zeros(len(shapes), bool), clue.encode()
    for start in range(0, len(data), BYTES_AT_ONCE):
        found = _occurrences(data[start : start + BYTES_AT_ONCE + len(wanted) - 1], wanted)
        places = (np.flatnonzero(found) + start).astype(np.int32)
        marks[offsets.searchsorted(places, "right") - 1] = True
    return marks


def _occurrences(data: Bytes, clue: bytes) -> Marks:
    """Whether the clue starts at each place. Equal halves are searched for once."""
    if len(clue) == 1:
        return data != LETTER if clue == b"_" else data == clue[0]
    head, tail = clue[: -(len(clue) // 2)], clue[len(clue) // 2 :]
    heads = _occurrences(data, head)
    tails = (heads if tail == head else _occurrences(data, tail))[len(clue) // 2 :]
    return heads[: len(tails)] & tails


def with_numerals_only(shapes: pa.StringArray) -> Marks:
    """Mark at least the shapes that have nothing but digits, signs, points and dashes."""
    data, offsets = unpacked(shapes)
    return np.maximum.reduceat(data, offsets[:-1]) <= DIGIT


def with_odd_ends(shapes: pa.StringArray) -> Marks:
    """Mark the shapes that start or end with anything but visible ASCII."""
    data, offsets = unpacked(shapes)
    first, last = (
        data[at] - ord("!") > ord("~") - ord("!") for at in (offsets[:-1], offsets[1:] - 1)
    )
    return first | last


def are_guids(values: pa.StringArray) -> Marks:
    """Mark the values that are 32 hexadecimal digits, bare or in groups of 8, 4, 4, 4 and 12."""
    data, offsets = unpacked(values)
    lengths = np.diff(offsets)
    is_bare, is_grouped = lengths == 32, lengths == 36
    if not (is_bare | is_grouped).any():
        return is_bare
    is_digit = np.empty(len(data), bool)
    for start in range(0, len(data), BYTES_AT_ONCE):
        block = data[start : start + BYTES_AT_ONCE]
        is_digit[start : start + len(block)] = (block - ord("0") < 10) | (
            (block | 0x20) - ord("a") < 6
        )
    for place in (8, 13, 18, 23):
        is_grouped &= data.take(offsets[:-1] + place, mode="clip") == ord("-")
    digits = np.add.reduceat(is_digit.view(np.uint8), offsets[:-1], dtype=np.uint8)
    return (is_bare | is_grouped) & (digits == 32)


def matching(shapes: pa.StringArray, regex: str, suspects: Marks) -> Marks:
    """Mark those of the suspects that match."""
    marks = suspects.copy()
    if suspects.any():
        marks[suspects] = pc.match_substring_regex(shapes.filter(suspects), regex).to_numpy(False)
    return marks
