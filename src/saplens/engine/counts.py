"""Value counts: adding them up, batching several columns' into one array, and spilling them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from saplens.engine.hashing import Indices, encoded, text_hashes
from saplens.engine.workspace import THREADS, Workspace
from saplens.results import Frequencies
from saplens.sap.conversion import common_type

Weights = npt.NDArray[np.int64]

BUCKETS = 2**14
HASH_SLICES = 4  # of the budget, hashed one by one: a hash table is much larger than short texts
WORKING_COPIES = 7  # sorting or hashing a column takes several times its size
LARGEST_ARRAY = 2**30  # bytes; Arrow's offsets into text end at twice that
PART_BYTES = 2**22  # work on a part of this size stays in the processor's cache

RANKING = [("column", "ascending"), ("count", "descending"), ("value", "ascending")]


class ValueCounts(NamedTuple):
    """Values with their numbers of rows. A value may come again: counts of partitions add up."""

    values: pa.Array
    counts: Weights | None = None  # None where each entry is one row


class DistinctCounts(ValueCounts):
    """Counts in which no value comes twice."""

    counts: Weights


AnyCounts = TypeVar("AnyCounts", bound=ValueCounts)


def weights(counts: ValueCounts) -> Weights:
    return np.ones(len(counts.values), np.int64) if counts.counts is None else counts.counts


def rows_of(counts: ValueCounts) -> int:
    return len(counts.values) if counts.counts is None else int(counts.counts.sum())


def filter_counts(counts: AnyCounts, wanted: pa.BooleanArray) -> AnyCounts:
    if counts.counts is None:
        return type(counts)(counts.values.filter(wanted))
    kept = wanted.to_numpy(zero_copy_only=False)
    return type(counts)(counts.values.filter(wanted), counts.counts[kept])


def distinct(*pieces: ValueCounts) -> DistinctCounts:
    if len(pieces) == 1 and isinstance(pieces[0], DistinctCounts):
        return pieces[0]
    values, counts = concatenated(pieces)
    found, indices = encoded(values)
    if len(found) == len(values):
        return DistinctCounts(values, weights(ValueCounts(values, counts)))
    return DistinctCounts(found, rows_per_index(indices, counts, len(found)))


def rows_per_index(indices: Indices, counts: Weights | None, size: int) -> Weights:
    """The number of rows that have each index below `size`."""
    rows = np.zeros(size, np.int64)
    np.add.at(rows, indices, 1 if counts is None else counts)
    return rows


def deduplicated(raw: ValueCounts) -> ValueCounts:
    """Merge repeats, so that each value is converted once. Arrow cannot hash nested types."""
    opaque = pa.types.is_nested(raw.values.type) or isinstance(
        raw.values.type, pa.BaseExtensionType
    )
    return raw if raw.counts is not None or opaque else distinct(raw)


def concatenated(pieces: Sequence[ValueCounts]) -> ValueCounts:
    if len(pieces) == 1:
        return pieces[0]
    common = common_type([piece.values.type for piece in pieces])
    values = pa.concat_arrays(
        [p.values if p.values.type == common else p.values.cast(common) for p in pieces]
    )
    if all(piece.counts is None for piece in pieces):
        return ValueCounts(values)
    return ValueCounts(values, np.concatenate([weights(piece) for piece in pieces]))


class SpillBuffer(ABC):
    """Collects counts without nulls, and spills them to disk when they exceed its memory budget."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._budget = min(workspace.memory // (THREADS * WORKING_COPIES), LARGEST_ARRAY)
        self._pieces: list[ValueCounts] = []
        self._size = 0
        self._spilled: list[Path] = []

    def add(self, counts: ValueCounts) -> None:
        if len(counts.values):
            self._pieces.append(counts)
            self._size += counts.values.get_total_buffer_size()
            self._size += 0 if counts.counts is None else counts.counts.nbytes
            if self._size > self._budget:
                self._spill()
                pa.default_memory_pool().release_unused()  # Arrow keeps it for a second otherwise

    def discard(self) -> None:
        self._taken()
        while self._spilled:
            self._spilled.pop().unlink()

    @abstractmethod
    def _spill(self) -> None: ...

    def _taken(self) -> list[ValueCounts]:
        pieces, self._pieces, self._size = self._pieces, [], 0
        return pieces


class TextBuffer(SpillBuffer):
    """Returns its counts in parts that share no value. On disk, they are partitioned by hash.

    DuckDB's GROUP BY is about as fast on 10 million texts. But it peaks 200 MB higher with
    --memory 1GB, and runs out of memory on GUIDs with 200MB, where this does not.
    """

    @property
    def is_small(self) -> bool:
        return not self._spilled and 0 < self._size <= PART_BYTES

    def whole(self) -> ValueCounts:
        """All counts of a small buffer. Values may still repeat."""
        return concatenated(self._pieces)

    def parts(self) -> Iterator[DistinctCounts]:
        """May be called several times, after the last `add`."""
        for partition in self._partitions():
            values, counts = partition.values, partition.counts
            step = max(len(values) * PART_BYTES // values.nbytes, 1)
            for start in range(0, len(values), step):
                yield DistinctCounts(values[start : start + step], counts[start : start + step])

    def _partitions(self) -> Iterator[DistinctCounts]:
        if self._spilled:
            if self._pieces:
                self._spill()
            size = sum(path.stat().st_size for path in self._spilled)
            step = max(BUCKETS * self._budget // (HASH_SLICES * size), 1)
            for first in range(0, BUCKETS, step):
                if pieces := list(self._read(first, min(first + step, BUCKETS))):
                    yield distinct(*pieces)
        elif self._pieces:
            self._pieces = [concatenated(self._pieces)]  # frees the pieces before hashing
            self._pieces = [everything := distinct(*self._pieces)]
            yield everything

    def _spill(self) -> None:
        pieces = self._taken()
        step = -(-len(pieces) // HASH_SLICES)
        while pieces:
            self._write(distinct(*pieces[:step]))
            del pieces[:step]

    def _write(self, part: DistinctCounts) -> None:
        values, counts = part.values, part.counts
        buckets = (text_hashes(values) % BUCKETS).astype(np.uint16)
        order = np.argsort(buckets, kind="stable")
        columns = {"value": values.take(order), "count": counts[order], "bucket": buckets[order]}
        batch = pa.record_batch(columns)
        self._spilled.append(self._workspace.new_path(".arrow"))
        with pa.ipc.new_file(str(self._spilled[-1]), batch.schema) as file:
            file.write(batch)

    def _read(self, first_bucket: int, end_bucket: int) -> Iterator[ValueCounts]:
        bounds = np.array([first_bucket, end_bucket], np.uint16)
        for path in self._spilled:
            with pa.memory_map(str(path)) as file:
                batch = pa.ipc.open_file(file).get_batch(0)
                start, end = batch["bucket"].to_numpy().searchsorted(bounds)
                values, counts, _ = pa.concat_batches([batch[start:end]]).columns  # frees the file
            if len(values):
                yield ValueCounts(values, counts.to_numpy())


@dataclass(frozen=True)
class BatchedValueCounts:
    """Several columns' distinct values in one array, so that one library call serves them all.

    For a table of 200 rows, the calls cost far more than the work they do.
    """

    values: pa.Array
    counts: Weights
    bounds: Sequence[int]  # column n has the entries from bounds[n] to bounds[n + 1]

    @classmethod
    def of(cls, columns: Sequence[ValueCounts]) -> Self:
        if len(columns) == 1:
            alone = distinct(columns[0])
            return cls(alone.values, alone.counts, (0, len(alone.values)))
        bounds = np.cumsum([0, *(len(column.values) for column in columns)]).tolist()
        return cls.regrouped(*concatenated(columns), bounds)[0]

    @classmethod
    def regrouped(
        cls, values: pa.Array, counts: Weights | None, bounds: Sequence[int]
    ) -> tuple[Self, Indices]:
        """Merge each column's equal values. Also returns the new index of each former entry."""
        values, indices = encoded(values)
        size = len(values)
        if len(bounds) == 2 or not size:
            bounds = (*[0] * (len(bounds) - 1), size)
        else:
            pairs, indices = np.unique(_columns(bounds) * size + indices, return_inverse=True)
            values = values.take(pairs % size)
            bounds = pairs.searchsorted(np.arange(len(bounds)) * size).tolist()
        return cls(values, rows_per_index(indices, counts, len(values)), bounds), indices

    def column(self, number: int) -> DistinctCounts:
        start, end = self.bounds[number : number + 2]
        return DistinctCounts(self.values.slice(start, end - start), self.counts[start:end])

    def only(self, wanted: pa.BooleanArray) -> Self:
        if not wanted.false_count:
            return self
        kept = wanted.to_numpy(zero_copy_only=False)
        bounds = self.bounds - np.flatnonzero(~kept).searchsorted(self.bounds)
        return type(self)(self.values.filter(wanted), self.counts[kept], bounds.tolist())

    def sizes(self) -> list[int]:
        return [end - start for start, end in pairwise(self.bounds)]

    def sums(self, numbers: npt.NDArray[Any]) -> list[int]:
        """Per column, the sum of a number given for each entry."""
        return self.reduced(np.add, numbers)

    def reduced(self, operation: np.ufunc, numbers: npt.NDArray[Any]) -> list[int]:
        """Reduce `numbers` per column. A column without entries gets 0."""
        starts, used = np.array(self.bounds[:-1]), np.diff(self.bounds) > 0
        results = np.zeros(len(starts), np.int64)
        results[used] = operation.reduceat(numbers, starts[used], dtype=np.int64)
        return results.tolist()

    def most_frequent(self, limits: Sequence[int]) -> list[Frequencies]:
        """Each column's top values. Ties go by value, so that every source gives one order."""
        if len(limits) == 1 and 0 < 4 * limits[0] < len(self.values):
            least = np.partition(self.counts, -limits[0])[-limits[0]]
            if least > self.counts.min():
                return self.only(pa.array(self.counts >= least)).most_frequent(limits)
        arrays = [pa.array(_columns(self.bounds)), pa.array(self.counts), self.values]
        entries = pa.RecordBatch.from_arrays(arrays, [name for name, _ in RANKING])
        if len(limits) == 1 and 0 < 4 * limits[0] < len(entries):
            order = pc.select_k_unstable(entries, limits[0], RANKING[1:]).to_numpy()
        else:
            order = pc.sort_indices(entries, RANKING).to_numpy()
        tops = [
            order[a:b][:limit] for (a, b), limit in zip(pairwise(self.bounds), limits, strict=True)
        ]
        chosen = np.concatenate(tops)
        values = tuple(self.values.take(chosen).to_numpy(zero_copy_only=False).tolist())
        counts = tuple(self.counts[chosen].tolist())
        ends = np.cumsum([0, *map(len, tops)]).tolist()
        return [Frequencies(values[start:end], counts[start:end]) for start, end in pairwise(ends)]


def _columns(bounds: Sequence[int]) -> Weights:
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


def merged_top(one: Frequencies, other: Frequencies, limit: int) -> Frequencies:
    """The most frequent of two rankings that share no value."""
    if not one.values and len(other.values) <= limit:
        return other
    ranked = sorted([*one, *other], key=lambda entry: (-entry[1], entry[0]))
    return Frequencies(*zip(*ranked[:limit], strict=True))


def most_frequent(parts: Iterable[DistinctCounts], limit: int) -> Frequencies:
    """The top values of parts that share none."""
    top = Frequencies()
    for part in parts:
        top = merged_top(top, BatchedValueCounts.of([part]).most_frequent([limit])[0], limit)
    return top
