"""Matching the keys of two tables in memory, as integer codes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from saplens.engine.hashing import MANY_VALUES, Indices, combined, encoded, text_hashes
from saplens.engine.workspace import parallel_map
from saplens.sap.conversion import value_type

T = TypeVar("T", bound=np.generic)

BYTES_TO_CODE = 80  # for one key, at the peak
INT64_DIGITS = 18
ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
NULL_HASH = np.uint64(2**63)
MOST_CODES = 2**36  # of one field, so that `combined` stays within 64 bits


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
    def of(cls, child: Runs, parent: Runs, run: Callable[..., Iterable[Indices]] = map) -> Match:
        codes = combined(run(_codes, child.keys.columns, parent.keys.columns))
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


def _codes(one: pa.ChunkedArray, other: pa.ChunkedArray) -> Indices:
    """From 0 up, and equal for equal values. Of an encoded chunk only the dictionary is coded."""
    chunks = [*one.chunks, *other.chunks]
    values = [getattr(each, "dictionary", each) for each in chunks]
    known = _value_codes(pa.chunked_array(values, value_type(one.type)))
    null, parts, start = known.dtype.type(known.max(initial=-1) + 1), [known[:0]], 0
    for chunk, own in zip(chunks, values, strict=True):
        parts.append(per_row(chunk, known[start : (start := start + len(own))], null))
    return np.concatenate(parts)


def per_row(chunk: pa.Array, answers: npt.NDArray[T], null: T) -> npt.NDArray[T]:
    """From `answers` for a chunk's dictionary, if it has one, or else for its rows."""
    if isinstance(chunk, pa.DictionaryArray):
        indices = chunk.indices.fill_null(len(answers)) if chunk.null_count else chunk.indices
        return np.append(answers, null).take(indices.to_numpy())
    if chunk.null_count:
        return np.where(chunk.is_null().to_numpy(zero_copy_only=False), null, answers)
    return answers


def _value_codes(values: pa.ChunkedArray) -> Indices:
    """SAP pads its numbers to one length, so most are their own codes and need no hash table.

    The codes of nulls mean nothing.
    """
    if values.null_count:
        values = values.fill_null(pa.scalar(0).cast(values.type))
    if values.type != pa.string() or len(values) < MANY_VALUES:
        return encoded(values.combine_chunks()).indices
    width = min(pc.max(pc.binary_length(values)).as_py(), INT64_DIGITS)
    is_number, numbers = _numbers(values, width, width)
    numbers = _below(MOST_CODES, numbers - numbers.min(initial=10**INT64_DIGITS))
    if len(numbers) == len(values):
        return numbers.astype(np.int32) if numbers.max() < 2**31 - 1 else numbers
    codes = np.empty(len(values), np.int64)
    codes[is_number] = numbers
    codes[~is_number] = encoded(values.filter(~is_number).combine_chunks()).indices
    codes[~is_number] += numbers.max(initial=-1) + 1
    return codes


def _numbers(
    texts: pa.ChunkedArray, shortest: int, longest: int
) -> tuple[npt.NDArray[np.bool_], npt.NDArray[np.int64]]:
    """Which texts are that many digits, and the numbers of those."""
    lengths = pc.binary_length(texts).to_numpy()
    is_number = pc.ascii_is_decimal(texts).to_numpy() & (shortest <= lengths) & (lengths <= longest)
    digits = texts if is_number.all() else texts.filter(is_number)
    return is_number, digits.cast(pa.int64()).to_numpy()


def row_hashes(rows: pa.Table) -> npt.NDArray[np.uint64]:
    """For columns of text. They are valid in this process only."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in rows.columns:
        start = 0
        for chunk in column.chunks:
            texts = pa.chunked_array([getattr(chunk, "dictionary", chunk).fill_null("")])
            is_number, numbers = _numbers(texts, 1, INT64_DIGITS)
            known = np.empty(len(texts), np.uint64)
            known[is_number] = numbers
            known += pc.binary_length(texts).to_numpy().astype(np.uint64) << np.uint64(58)
            if len(numbers) < len(texts):
                known[~is_number] = text_hashes(texts.filter(~is_number).chunk(0))
            hashes[start : (start := start + len(chunk))] += per_row(chunk, known, NULL_HASH)
        hashes *= ODD_MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    return hashes


def _below(limit: int, codes: Indices) -> Indices:
    """The same codes or, if any exceeds the limit, their ranks."""
    if (most := int(codes.max(initial=0))) <= limit:
        return codes
    row_bits = len(codes).bit_length()
    if most.bit_length() + row_bits > 63:
        return encoded(pa.array(codes)).indices
    # The lowest bits hold the row, as a plain sort is much faster than `argsort`.
    ordered = codes.astype(np.int64, copy=False) << row_bits
    ordered |= np.arange(len(codes), dtype=np.int32)
    ordered.sort()
    rows = ordered & (2**row_bits - 1)
    ordered >>= row_bits
    ranks = np.zeros(len(codes), np.int32)
    ranks[rows[1:]] = (ordered[1:] != ordered[:-1]).cumsum(dtype=np.int32)
    return ranks
