"""One pass over a file's cells: tidy them, encode them, and let each column's form see its values.

Nothing can be restored before the last value is seen, so the encoded groups wait on disk.
"""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from saplens.connectors.files.forms.choosing import form_of
from saplens.connectors.files.forms.form import Form, trimmed
from saplens.connectors.files.grid import Grid, positions
from saplens.connectors.files.naming import is_nameless
from saplens.connectors.files.tidying import Tidier
from saplens.connectors.workspace import Workspace
from saplens.definitions import FieldDefinition

LARGEST_GROUP = 100 * 2**20  # bytes of text; several groups are in memory at once
INDEX_TYPES = ((2**7, pa.int8()), (2**15, pa.int16()), (2**31, pa.int32()))


@dataclass
class Column:
    name: str
    position: int
    form: Form
    nameless: bool
    most_values: int = 0  # in one group
    is_empty: bool = True
    counts_rows: bool = False

    @property
    def index_type(self) -> pa.DataType:
        return next(each for limit, each in INDEX_TYPES if self.most_values < limit)


class Cells:
    """`declared` has every column by position, and `wanted` the names of those to keep."""

    def __init__(
        self,
        grid: Grid,
        declared: list[FieldDefinition | None],
        wanted: Mapping[int, str],
        workspace: Workspace,
    ) -> None:
        self.columns = [
            Column(name, place, form_of(declared[place]), is_nameless(grid.headers[place]))
            for place, name in wanted.items()
        ]
        self._grid = grid
        self._workspace = workspace
        self._tidy = Tidier(grid, declared)
        self._groups: list[pa.RecordBatch | Path] = []

    def scan(self) -> None:
        """Parsing runs here, and the rest beside it."""
        size = min(LARGEST_GROUP, self._workspace.memory // 40)
        with ThreadPoolExecutor(1) as worker:
            pending: Future[None] | None = None
            for rows, is_last in _grouped(self._grid.batches, len(self._grid.headers), size):
                if pending:
                    pending.result()
                if is_last:
                    self._take(rows, is_last)
                else:
                    pending = worker.submit(self._take, rows, is_last)
        for column in self.columns:
            column.form = column.form.settled()

    def groups(self) -> Iterator[pa.RecordBatch]:
        """Dictionary arrays in the order of `columns`. They can be read once."""
        while self._groups:
            group = self._groups.pop(0)
            if isinstance(group, Path):
                with pa.OSFile(str(group)) as file:
                    batch = pa.ipc.open_stream(file).read_next_batch()
                group.unlink()
                group = batch
            yield group

    def _take(self, rows: pa.Table, is_last: bool) -> None:
        rows = self._tidy(rows, is_last)
        arrays = [self._encoded(each, rows.column(each.position)) for each in self.columns]
        group = pa.record_batch(arrays, positions(len(arrays)))
        if is_last:
            self._groups.append(group)
            return
        path = self._workspace.new_path(".arrows")
        with pa.OSFile(str(path), "w") as file, pa.ipc.new_stream(file, group.schema) as writer:
            writer.write_batch(group)
        self._groups.append(path)

    def _encoded(self, column: Column, cells: pa.ChunkedArray) -> pa.DictionaryArray:
        encoded = cells.dictionary_encode().combine_chunks()
        bare = trimmed(encoded.dictionary)
        filled = bare.filter(pc.binary_length(bare).cast(pa.bool_()))
        if len(filled):
            column.form.observe(filled)
        if column.nameless and len(cells):
            is_serial = len(filled) == len(cells) and not pc.ascii_is_decimal(filled).false_count
            column.counts_rows = is_serial and (
                bare[0].as_py() in ("0", "1") if column.is_empty else column.counts_rows
            )
        column.is_empty &= not len(filled)
        column.most_values = max(column.most_values, len(bare))
        values = bare if self._grid.is_padded else encoded.dictionary
        return pa.DictionaryArray.from_arrays(
            encoded.indices.cast(column.index_type, safe=False), values, safe=False
        )


def _grouped(
    batches: Iterable[pa.RecordBatch], width: int, size: int
) -> Iterator[tuple[pa.Table, bool]]:
    """At least one group, each with whether it is the last."""
    held: list[pa.RecordBatch] = []
    held_bytes = 0
    for batch in batches:
        if held_bytes >= size:
            yield pa.Table.from_batches(held), False
            held, held_bytes = [], 0
        held.append(batch)
        held_bytes += batch.get_total_buffer_size()
    nothing = pa.record_batch([pa.array([], pa.string())] * width, positions(width))
    yield pa.Table.from_batches(held or [nothing]), True
