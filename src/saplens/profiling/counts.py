"""Adding up counts of values, in memory while they fit and on disk when they don't."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from saplens.connectors.dataset import Counts, Weights
from saplens.connectors.workspace import Workspace
from saplens.conversion import common_type

THREADS = min(os.cpu_count() or 1, 8)
WORKING_COPIES = 7  # sorting or hashing a column takes several times its size
LARGEST_ARRAY = 2**30  # bytes; Arrow's offsets into text end at twice that


class Distinct(Counts):
    """Counts in which no value comes twice."""

    counts: Weights


Some = TypeVar("Some", bound=Counts)


def weights(counts: Counts) -> Weights:
    return np.ones(len(counts.values), np.int64) if counts.counts is None else counts.counts


def rows_of(counts: Counts) -> int:
    return len(counts.values) if counts.counts is None else int(counts.counts.sum())


def only(counts: Some, wanted: pa.BooleanArray) -> Some:
    if counts.counts is None:
        return type(counts)(counts.values.filter(wanted))
    kept = wanted.to_numpy(zero_copy_only=False)
    return type(counts)(counts.values.filter(wanted), counts.counts[kept])


def distinct(*pieces: Counts) -> Distinct:
    """The pieces added up, without first copying them into one."""
    if len(pieces) == 1 and isinstance(pieces[0], Distinct):
        return pieces[0]
    values = pa.chunked_array([piece.values for piece in pieces])
    if all(piece.counts is None for piece in pieces):
        found, counts = values.value_counts().flatten()
        return Distinct(found, counts.to_numpy())
    encoded = values.dictionary_encode().chunks  # which share one dictionary
    sums = np.zeros(len(encoded[0].dictionary), np.int64)
    for chunk, piece in zip(encoded, pieces, strict=True):
        np.add.at(sums, chunk.indices.to_numpy(), weights(piece))
    return Distinct(encoded[0].dictionary, sums)


def worth_converting(raw: Counts) -> Counts:
    """Without repeats, where Arrow can hash the type."""
    opaque = pa.types.is_nested(raw.values.type) or isinstance(
        raw.values.type, pa.BaseExtensionType
    )
    return raw if raw.counts is not None or opaque else distinct(raw)


def added_up(pieces: Sequence[Counts]) -> Counts:
    if len(pieces) == 1:
        return pieces[0]
    common = common_type([piece.values.type for piece in pieces])
    values = pa.concat_arrays(
        [p.values if p.values.type == common else p.values.cast(common) for p in pieces]
    )
    if all(piece.counts is None for piece in pieces):
        return Counts(values)
    return Counts(values, np.concatenate([weights(piece) for piece in pieces]))


class Pile(ABC):
    """Collects counts without nulls, and moves them to disk when they outgrow their room."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._room = min(workspace.memory // (THREADS * WORKING_COPIES), LARGEST_ARRAY)
        self._pieces: list[Counts] = []
        self._size = 0
        self._spilled: list[Path] = []
        self._merged: Path | None = None

    def add(self, counts: Counts) -> None:
        if len(counts.values):
            self._pieces.append(counts)
            self._size += counts.values.get_total_buffer_size()
            self._size += 0 if counts.counts is None else counts.counts.nbytes
            if self._size > self._room:
                self._spill()

    def discard(self) -> None:
        if self._merged:
            self._merged.unlink()

    @abstractmethod
    def _spill(self) -> None: ...

    def _taken(self) -> list[Counts]:
        pieces, self._pieces, self._size = self._pieces, [], 0
        return pieces

    def _replace_spills(self, merged: Path) -> None:
        self._merged = merged
        for path in self._spilled:
            path.unlink()


class TextPile(Pile):
    """Gives its counts back in parts that share no value."""

    _bytes_per_value = 0.0  # of the widest spill

    @property
    def in_memory(self) -> bool:
        return not self._spilled

    @property
    def has_one_part(self) -> bool:
        return bool(self._pieces) and not self._spilled

    def parts(self) -> Iterator[Counts]:
        """In memory there is one part, given once, in which values may still repeat."""
        if self._spilled:
            with pq.ParquetFile(self._merged or self._merge()) as file:
                for group in range(file.num_row_groups):
                    values, counts = file.read_row_group(group, use_threads=False).columns
                    yield Distinct(values.combine_chunks(), counts.to_numpy())
        elif self._pieces:
            yield self._taken()[0] if len(self._pieces) == 1 else distinct(*self._taken())

    def _spill(self) -> None:
        width = self._size / sum(len(piece.values) for piece in self._pieces)
        self._bytes_per_value = max(self._bytes_per_value, width)
        tables = (
            pa.table({"value": each.values, "count": weights(each)}) for each in self._taken()
        )
        self._spilled.append(self._workspace.write(tables))

    def _merge(self) -> Path:
        from sqlalchemy import BigInteger, cast, func, select

        if self._pieces:
            self._spill()
        value, count = self._workspace.relation(self._spilled).c
        merged = select(value, cast(func.sum(count), BigInteger).label("count")).group_by(value)
        batch_rows = self._workspace.batch_rows(self._bytes_per_value)
        with self._workspace.spilling:
            path = self._workspace.write(map(pa.table, self._workspace.query(merged, batch_rows)))
        self._replace_spills(path)
        return path
