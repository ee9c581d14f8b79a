"""Both sides of a table, split by key into partitions that fit into memory."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil
from pathlib import Path

import numpy as np
import pyarrow as pa

from saplens.engine.dataset import LocalDataset
from saplens.engine.hashing import Indices, text_hashes
from saplens.engine.workspace import Workspace
from saplens.reconciliation.pairing import ComparedField, FieldPair, Side, shifted
from saplens.sap.conversion import as_text, value_type
from saplens.session.values import whole_column

ODD_MULTIPLIER = np.uint16(16_963)
BYTES_PER_ROW = 150  # for codes, positions and sorting, and a short field in each thread
COPIES_OF_TEXT = 4
SAMPLE_ROWS = 1000
MOST_PARTITIONS = 2**12


class Partition:
    """Some rows of one side, read a field at a time. By default, all of them."""

    def __init__(self, dataset: LocalDataset) -> None:
        self._dataset = dataset
        self.rows = dataset.rows

    def column(self, field: ComparedField) -> pa.Array:
        """Values as delivered, but amounts as the other side has them."""
        raw = self._delivered(field.name)
        if not field.currency:
            return raw
        return shifted(field, plain(raw), as_text(plain(self._delivered(field.currency))))

    def positions(self, rows: Indices) -> Indices:
        """Where these of its rows stand in the whole table."""
        return rows

    def _delivered(self, name: str) -> pa.Array:
        return whole_column(self._dataset, name)


class _SpilledPartition(Partition):
    def __init__(self, spill: "_Spill", number: int) -> None:
        self._spill, self._number = spill, number
        self._positions = spill.read(None, number).to_numpy()
        self.rows = len(self._positions)

    def positions(self, rows: Indices) -> Indices:
        return self._positions[rows]

    def _delivered(self, name: str) -> pa.Array:
        return self._spill.read(name, self._number)


class _Spill:
    """A file for each field, in which each batch of rows is cut into its partitions."""

    def __init__(
        self, side: Side, key: Sequence[ComparedField], fields: Sequence[ComparedField], count: int
    ) -> None:
        self._dataset, self._workspace, self._count = side.dataset, side.session.workspace, count
        self._numbers = np.zeros(self._dataset.rows, np.uint16)  # of each row's partition
        for field in key:
            self._add_hashes(field)
        self._numbers %= count
        names = {name for field in fields for name in (field.name, field.currency) if name}
        self._files: dict[str | None, Path] = {
            name: self._write(map(plain, self._chunks(name))) for name in names
        }
        step = self._workspace.batch_rows(BYTES_PER_ROW)
        starts = range(0, len(self._numbers), step)
        self._files[None] = self._write(
            pa.array(np.arange(start, min(start + step, len(self._numbers)))) for start in starts
        )

    def read(self, name: str | None, number: int) -> pa.Array:
        """One partition of a field or, for None, of the rows' positions."""
        with pa.OSFile(str(self._files[name])) as file:
            reader = pa.ipc.open_file(file)
            batches = range(number, reader.num_record_batches, self._count)
            pieces = [reader.get_batch(each)[0] for each in batches]
        return pa.concat_arrays(pieces)

    def delete(self) -> None:
        for path in self._files.values():
            path.unlink()

    def _chunks(self, name: str) -> Iterator[pa.Array]:
        return (chunk for batch in self._dataset.delivered([name]) for chunk in batch[0].chunks)

    def _add_hashes(self, field: ComparedField) -> None:
        start = 0
        for chunk in self._chunks(field.name):
            distinct, indices = distinct_values(chunk)
            part = self._numbers[start : (start := start + len(chunk))]
            part *= ODD_MULTIPLIER
            part += text_hashes(field.spelling(distinct)).astype(np.uint16)[indices]

    def _write(self, chunks: Iterator[pa.Array]) -> Path:
        path, start = self._workspace.new_path(".arrow"), 0
        first = next(chunks)
        with pa.ipc.new_file(str(path), pa.schema({"values": first.type})) as writer:
            for chunk in (each for some in ([first], chunks) for each in some):
                numbers = self._numbers[start : (start := start + len(chunk))]
                ordered = chunk.take(np.argsort(numbers, kind="stable"))
                sizes = np.bincount(numbers, minlength=self._count)
                for end, size in zip(sizes.cumsum(), sizes, strict=True):
                    writer.write_batch(pa.record_batch({"values": ordered.slice(end - size, size)}))
        _release_memory()
        return path


def partitions(
    source: Side, target: Side, key: Sequence[FieldPair], fields: Sequence[FieldPair]
) -> Iterator[tuple[Partition, Partition]]:
    """Rows of equal keys are in the same pair of partitions. `fields` include the key."""
    ours, theirs = source.dataset, target.dataset
    count = _count(source.session.workspace, ours, theirs, fields)
    if count == 1 or not ours.rows or not theirs.rows:
        yield Partition(ours), Partition(theirs)
        return
    hashed = [pair for pair in key if not pair.source.currency and not pair.target.currency]
    spills = [
        _Spill(side, [pair[place] for pair in hashed], [pair[place] for pair in fields], count)
        for place, side in enumerate((source, target))
    ]
    for number in range(count):
        one, other = map(partial(_SpilledPartition, number=number), spills)
        yield one, other
        _release_memory()
    for spill in spills:
        spill.delete()


def _release_memory() -> None:
    """Arrow keeps what it has freed, and NumPy cannot reuse that."""
    pa.default_memory_pool().release_unused()


def _count(
    workspace: Workspace, source: LocalDataset, target: LocalDataset, fields: Sequence[FieldPair]
) -> int:
    """Each side's workspace has half of the memory. One of these halves is for comparing."""
    rows = source.rows + target.rows
    texts = (p.source.name for p in fields if _may_be_long(p.source))
    width = max((_width(source, name) for name in texts), default=0) if rows > SAMPLE_ROWS else 0
    needed = rows * (BYTES_PER_ROW + COPIES_OF_TEXT * width)
    return min(max(ceil(needed / workspace.memory), 1), MOST_PARTITIONS)


def _may_be_long(field: ComparedField) -> bool:
    conversion = field.spelling.own
    length = conversion.definition.length if conversion.definition else 0
    return conversion.kind in ("text", "binary") and not 0 < length <= BYTES_PER_ROW / 2


def _width(dataset: LocalDataset, name: str) -> float:
    first = next(dataset.delivered([name]), None)
    sample = first[0][:SAMPLE_ROWS] if first else None
    return sample.cast(value_type(sample.type)).nbytes / len(sample) if sample else 0


def plain(values: pa.Array) -> pa.Array:
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def distinct_values(values: pa.Array) -> tuple[pa.Array, Indices]:
    """Values that need not be wholly distinct, and the index of each row's value among them."""
    if pa.types.is_nested(values.type) or isinstance(values.type, pa.BaseExtensionType):
        values = as_text(values)
    found = values.dictionary_encode()
    distinct, indices = found.dictionary, found.indices.cast(pa.int32())
    if indices.null_count:
        indices = indices.fill_null(len(distinct))
        distinct = pa.concat_arrays([distinct, pa.nulls(1, distinct.type)])
    return distinct, indices.to_numpy()
