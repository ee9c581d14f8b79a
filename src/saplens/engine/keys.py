"""Matching the keys of two tables in memory, as integer codes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from saplens.engine.hashing import MANY_VALUES, Indices, encoded, text_hashes
from saplens.engine.workspace import parallel_map
from saplens.sap.conversion import value_type

T = TypeVar("T", bound=np.generic)
Codes = npt.NDArray[np.int64]

BYTES_TO_CODE = 80  # for one key, at the peak
INT64_DIGITS = 18
ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
NULL_HASH = np.uint64(2**63)
MOST_CODES = 2**35  # of one field, so that it fits in 64 bits beside a row's number


@dataclass(frozen=True, eq=False)
class Runs:
    """A table's keys in order. Equal neighbours, such as a document's lines, are listed once."""

    keys: pa.Table
    lengths: Indices

    @property
    def has_nulls(self) -> bool:
        return any(column.null_count for column in self.keys.columns)

    def filtered(self, mask: npt.NDArray[np.bool_]) -> Runs:
        return Runs(_decoded(self.keys.filter(mask)), self.lengths[mask])

    @property
    def nbytes(self) -> int:
        return int(self.keys.get_total_buffer_size()) + BYTES_TO_CODE * len(self.lengths)


def runs_of(batches: Iterable[pa.Table], rows: int, room: int, pool: Executor) -> Runs | None:
    """Of one or more batches. None as soon as all the `rows` look like needing more `room`."""
    parts: list[Runs] = []
    seen = size = 0
    for part in parallel_map(pool, _runs, batches):
        parts.append(part)
        seen, size = seen + int(part.lengths.sum()), size + part.nbytes
        if seen and size * rows > room * seen:
            return None
    lengths = np.concatenate([each.lengths for each in parts])
    return Runs(pa.concat_tables(each.keys for each in parts), lengths)


def _runs(table: pa.Table) -> Runs:
    keys, lengths = [], [np.empty(0, np.int32)]
    for batch in filter(len, table.to_batches()):
        is_new = np.zeros(len(batch), bool)
        is_new[0] = True
        for column in (getattr(each, "indices", each) for each in batch.columns):
            if pa.types.is_integer(column.type) and not column.null_count:
                numbers = column.to_numpy()
                is_new[1:] |= numbers[1:] != numbers[:-1]
            else:
                differs = pc.not_equal(column[1:], column[:-1]).fill_null(True)
                is_new[1:] |= differs.to_numpy(zero_copy_only=False)
        starts = np.flatnonzero(is_new).astype(np.int32)
        keys.append(batch if len(starts) == len(batch) else batch.take(starts))
        lengths.append(np.diff(starts, append=np.int32(len(batch))))
    return Runs(pa.Table.from_batches(keys, table.schema), np.concatenate(lengths))


@dataclass(frozen=True, eq=False)
class Match:
    """Two tables' runs, with equal codes for equal keys. A key with a null matches nothing."""

    child: Runs
    parent: Runs
    child_codes: Indices
    parent_codes: Indices
    size: int  # all codes are below it

    @classmethod
    def of(cls, child: Runs, parent: Runs) -> Match:
        codes = np.zeros(len(child.lengths) + len(parent.lengths), np.int64)
        for one, other in zip(child.keys.columns, parent.keys.columns, strict=True):
            codes = _with_field(codes, [*one.chunks, *other.chunks])
        codes = _below(len(codes), codes)
        size = int(codes.max(initial=0)) + 1
        child_codes, parent_codes = np.split(codes.astype(np.int32), [len(child.lengths)])
        for column in parent.keys.columns:
            if column.null_count:
                parent_codes[column.is_null().to_numpy()] = size
        return cls(child, parent, child_codes, parent_codes, size + 1)

    @property
    def nbytes(self) -> int:
        sides = (self.child, self.parent)
        return sum(each.keys.get_total_buffer_size() + 2 * each.lengths.nbytes for each in sides)

    def reversed(self) -> Match:
        return Match(self.parent, self.child, self.parent_codes, self.child_codes, self.size)

    def rows_per_code(self, codes: Indices, lengths: Indices) -> npt.NDArray[np.int64]:
        return np.bincount(codes, lengths, self.size).astype(np.int64)

    def child_keys(self, codes: Indices) -> pa.Table:
        by_code = np.empty(self.size, np.int32)
        if len(codes):
            by_code[self.child_codes] = np.arange(len(self.child_codes), dtype=np.int32)
        return _decoded(self.child.keys.take(by_code[codes]))

    @cached_property
    def has_several_parents(self) -> bool:
        parents = self.rows_per_code(self.parent_codes, self.parent.lengths)
        return bool(parents.max() > 1 and parents[self.child_codes].max(initial=0) > 1)

    def row_codes(self) -> pa.Int32Array:
        return pa.array(self.child_codes.repeat(self.child.lengths))

    def parent_rows(self) -> pa.Int32Array:
        """For each row of the child, the position of one of its parents, or null."""
        by_code = np.full(self.size, -1, np.int32)
        by_code[self.parent_codes] = self.parent.lengths.cumsum(dtype=np.int32) - 1
        positions = by_code[self.child_codes].repeat(self.child.lengths)
        return pa.array(positions, mask=positions < 0)


def taken(column: pa.ChunkedArray, positions: pa.Int32Array) -> pa.Array:
    """Text is not copied for each position, since many may point to one long value."""
    values = column.combine_chunks()
    if values.type != pa.string():
        return values.take(positions)
    if values.null_count:  # which has no place in a dictionary
        positions = pc.if_else(values.is_valid().take(positions), positions, None)
    return pa.DictionaryArray.from_arrays(positions, values.fill_null(""), safe=False)


def _decoded(table: pa.Table) -> pa.Table:
    return table.cast(pa.schema(each.with_type(value_type(each.type)) for each in table.schema))


def _with_field(codes: Codes, chunks: Sequence[pa.Array]) -> Codes:
    """Refine the rows' codes by one more field. Of an encoded chunk only the dictionary is coded.

    It works in place and by chunk, since fresh memory takes longer than the arithmetic.
    """
    values = [getattr(each, "dictionary", each) for each in chunks]
    known = _value_codes(values)
    null = known.max(initial=-1) + 1
    size = int(null) + any(each.null_count for each in chunks)
    if size <= 1:
        return codes
    codes = _below((2**63 - size) // size, codes)
    first_value = first_row = 0
    for chunk, own in zip(chunks, values, strict=True):
        part = codes[first_row : (first_row := first_row + len(chunk))]
        part *= size
        part += per_row(chunk, known[first_value : (first_value := first_value + len(own))], null)
    return codes


def per_row(chunk: pa.Array, answers: npt.NDArray[T], null: T) -> npt.NDArray[T]:
    """From `answers` for a chunk's dictionary, if it has one, or else for its rows."""
    if isinstance(chunk, pa.DictionaryArray):
        indices = chunk.indices.fill_null(len(answers)) if chunk.null_count else chunk.indices
        return np.append(answers, null).take(indices.to_numpy())
    if chunk.null_count:
        return np.where(chunk.is_null().to_numpy(zero_copy_only=False), null, answers)
    return answers


def _value_codes(chunks: Sequence[pa.Array]) -> Codes:
    """From 0 up, and equal for equal values. Those of nulls mean nothing.

    SAP pads its numbers to one length, so most are their own codes and need no hash table.
    """
    chunks = [
        c.fill_null(pa.scalar(0).cast(c.type)) if c.null_count else c for c in chunks if len(c)
    ]
    texts = [each for each in chunks if each.type == pa.string()]
    width = max((pc.max(pc.binary_length(each)).as_py() for each in texts), default=0)
    codes, are_numbers = np.empty(sum(map(len, chunks)), np.int64), []
    for chunk, start in zip(chunks, accumulate(map(len, chunks), initial=0), strict=False):
        is_number, numbers = _numbers(chunk, width)
        codes[start : start + len(chunk)][is_number] = numbers
        are_numbers.append(is_number)
    is_number = np.concatenate([np.empty(0, bool), *are_numbers])
    if is_number.all():
        codes -= codes.min(initial=10**INT64_DIGITS)
    else:
        others = pa.concat_arrays([c.filter(~m) for c, m in zip(chunks, are_numbers, strict=True)])
        found = encoded(others)
        codes -= codes.min(initial=10**INT64_DIGITS, where=is_number) - len(found.distinct)
        codes[~is_number] = found.indices
    # A few values, such as company codes, are soon ranked, and then take far fewer bits.
    return _below(0 if len(codes) < MANY_VALUES else MOST_CODES, codes)


def _numbers(values: pa.Array, least_digits: int) -> tuple[npt.NDArray[np.bool_], Codes]:
    """Which values are texts of that many digits or more, and the numbers of those."""
    if values.type != pa.string():
        return np.zeros(len(values), bool), np.empty(0, np.int64)
    lengths = pc.binary_length(values).to_numpy()
    is_number = pc.ascii_is_decimal(values).to_numpy(zero_copy_only=False)
    is_number &= (least_digits <= lengths) & (lengths <= INT64_DIGITS)
    digits = values if is_number.all() else values.filter(is_number)
    return is_number, digits.cast(pa.int64()).to_numpy()


def _below(limit: int, codes: Codes) -> Codes:
    """The same codes or, if any exceeds the limit, their ranks. It may overwrite them."""
    if (most := int(codes.max(initial=0))) <= limit:
        return codes
    row_bits = len(codes).bit_length()
    if most.bit_length() + row_bits > 63:
        return encoded(pa.array(codes)).indices.astype(np.int64)
    # The lowest bits hold the row, as a plain sort is much faster than `argsort`.
    rows = np.arange(len(codes), dtype=np.int32)
    codes <<= row_bits
    codes |= rows
    codes.sort()
    np.bitwise_and(codes, 2**row_bits - 1, out=rows, casting="unsafe")
    codes >>= row_bits
    ranks = np.zeros(len(codes), np.int32)
    np.not_equal(codes[1:], codes[:-1], out=ranks[1:])
    codes[rows] = ranks.cumsum(out=ranks)
    return codes


def row_hashes(rows: pa.RecordBatch) -> npt.NDArray[np.uint64]:
    """For columns of text. They are valid in this process only."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in rows.columns:
        texts = getattr(column, "dictionary", column).fill_null("")
        is_number, numbers = _numbers(texts, 1)
        known = pc.binary_length(texts).to_numpy().astype(np.uint64) << np.uint64(58)
        known[is_number] += numbers.view(np.uint64)
        if len(numbers) < len(texts):
            known[~is_number] = text_hashes(texts.filter(~is_number))
        hashes += per_row(column, known, NULL_HASH)
        hashes *= ODD_MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    return hashes
