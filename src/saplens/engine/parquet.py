"""A column's counts from Arrow and Parquet, using what their encodings already know."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from saplens.engine.counts import ValueCounts, rows_per_index
from saplens.engine.normalising import decoded, repaired
from saplens.engine.workspace import ROWS_PER_GROUP, ParquetFiles, PartitionedFiles, Workspace
from saplens.sap.conversion import value_type

SHORT_CHUNK = 10_000
OPEN_FILES_PER_THREAD = 12  # macOS allows a process 256
MOST_DECODED = 2**28
CELLS_PER_BATCH = 5_000_000
# More than this per value, and the writer gave up its dictionary: the reader would have to hash.
BYTES_PER_ENCODED_VALUE = 6


def counts_of(column: pa.ChunkedArray) -> Iterator[ValueCounts]:
    if len(column) > ROWS_PER_GROUP and column.num_chunks != 1:
        for start in range(0, len(column), ROWS_PER_GROUP):
            yield from counts_of(column.slice(start, ROWS_PER_GROUP))
        return
    chunks = column.chunks
    if len(chunks) > 1 and len(column) < SHORT_CHUNK * len(chunks):
        chunks = [column.combine_chunks()]
    for chunk in chunks:
        if isinstance(chunk, pa.DictionaryArray):
            yield _from_dictionary(chunk)
        elif len(chunk) <= ROWS_PER_GROUP:
            yield ValueCounts(chunk)
        else:
            starts = range(0, len(chunk), ROWS_PER_GROUP)
            yield from (ValueCounts(chunk.slice(start, ROWS_PER_GROUP)) for start in starts)


def _from_dictionary(chunk: pa.DictionaryArray) -> ValueCounts:
    values, indices = chunk.dictionary, chunk.indices
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(len(values))
        values = pa.concat_arrays([values, pa.nulls(1, values.type)])
    if len(values) == 1 and len(indices):  # an unused column
        return ValueCounts(values, np.array([len(indices)]))
    counts = rows_per_index(indices.to_numpy(), None, len(values))
    if not counts.all():
        return ValueCounts(values.filter(counts > 0), counts[counts > 0])
    return ValueCounts(values, counts)


def repeats_long_values(footer: pq.FileMetaData) -> bool:
    """Whether dictionaries hold long values, so that a small file may be huge once decoded."""
    groups = map(footer.row_group, range(footer.num_row_groups))
    large = (each for each in groups if each.total_byte_size * footer.num_rows > MOST_DECODED)
    return any(_is_long(group.column(n)) for group in large for n in range(group.num_columns))


def _is_long(chunk: pq.ColumnChunkMetaData) -> bool:
    """All its values are in a dictionary, and are too long for the footer's statistics."""
    if not chunk.has_dictionary_page or (chunk.statistics and chunk.statistics.has_min_max):
        return False
    indices = chunk.total_compressed_size - chunk.data_page_offset + chunk.dictionary_page_offset
    return bool(chunk.physical_type == "BYTE_ARRAY" and indices <= 3 * chunk.num_values)


class ParquetColumns:
    """One Parquet file, for several threads to read columns from."""

    def __init__(self, path: Path, workspace: Workspace) -> None:
        self._path = path
        self._workspace = workspace
        self._footer = pq.read_metadata(path)
        self.rows: int = self._footer.num_rows
        self._groups = [self._footer.row_group(n) for n in range(self._footer.num_row_groups)]
        self.group_rows: list[int] = [group.num_rows for group in self._groups]

    @cached_property
    def _leaves(self) -> dict[str, int]:
        """The position of each column that is not nested."""
        schema = self._footer.schema
        return {schema.column(number).path: number for number in range(len(schema))}

    @cached_property
    def _types(self) -> dict[str, pa.DataType]:
        return {each.name: value_type(each.type) for each in self._footer.schema.to_arrow_schema()}

    @cached_property
    def _largest(self) -> pq.RowGroupMetaData:
        """It stands for all row groups, as a column may be blank in the first ones."""
        return max(self._groups, key=lambda group: group.total_byte_size)

    @cached_property
    def _encoded(self) -> list[str]:
        if not self._groups:
            return []
        most = BYTES_PER_ENCODED_VALUE * self._largest.num_rows
        leaves = self._leaves.items()
        chunks = {name: self._largest.column(number) for name, number in leaves}
        return [n for n, c in chunks.items() if c.total_uncompressed_size <= most or _is_long(c)]

    def batches(
        self, names: Sequence[str], groups: Sequence[int] | None = None
    ) -> Iterator[pa.Table]:
        """Row groups, short ones joined, and those of many columns or long texts in parts."""
        most = min(
            CELLS_PER_BATCH // (len(names) or 1), self._workspace.batch_rows(self._width(names))
        )
        if most < min(self.rows, ROWS_PER_GROUP):
            yield from self._in_parts(names, groups, most)
            return
        wanted: list[int] = []
        rows = 0
        for group in range(len(self._groups)) if groups is None else groups:
            if wanted and rows + self._groups[group].num_rows > ROWS_PER_GROUP // 4:
                yield self._read(names, wanted)
                wanted, rows = [], 0
            wanted.append(group)
            rows += self._groups[group].num_rows
        if wanted:
            yield self._read(names, wanted)

    def plain_batches(self) -> Iterator[pa.Table]:
        """All columns, in one schema however each file has encoded them."""
        schema = pa.schema(self._types.items())
        yield schema.empty_table()
        yield from (batch.cast(schema) for batch in self.batches(schema.names))

    def _width(self, names: Sequence[str]) -> float:
        """Bytes per row, going by the largest row group."""
        if not self._groups:
            return 0
        group = self._largest
        columns = (group.column(self._leaves[name]) for name in names if name in self._leaves)
        return sum(each.total_uncompressed_size for each in columns) / (group.num_rows or 1)

    def _in_parts(
        self, names: Sequence[str], groups: Sequence[int] | None, rows: int
    ) -> Iterator[pa.Table]:
        options = {"read_dictionary": self._encoded, "pre_buffer": False, "buffer_size": 2**20}
        with pq.ParquetFile(self._path, metadata=self._footer, **options) as file:
            for batch in file.iter_batches(rows, groups, names, False):
                yield repaired(pa.table(batch).select(names))

    def counts(self, name: str) -> Iterator[ValueCounts]:
        """Most SAP columns are unused, and the footer says so without any decoding."""
        constants: list[object] = []
        rows: list[int] = []
        varying = []
        for number, group in enumerate(self._groups):
            if (told := self._counts_from_footer(name, group)) is None:
                varying.append(number)
            else:
                constants += told
                rows += told.values()
        if constants:
            yield ValueCounts(pa.array(constants, self._types[name]), np.array(rows))
        for batch in self.batches([name], varying) if varying else ():
            yield from counts_of(batch.column(0))

    def _counts_from_footer(
        self, name: str, group: pq.RowGroupMetaData
    ) -> dict[object, int] | None:
        """The counts of a constant row group, else None. Statistics of floats ignore NaN."""
        kind = self._types[name]
        if not (pa.types.is_string(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)):
            return None
        statistics = group.column(self._leaves[name]).statistics
        if statistics is None or not statistics.has_null_count:
            return None
        nulls = statistics.null_count
        if nulls == group.num_rows:
            return {None: nulls} if nulls else {}
        if not statistics.has_min_max or statistics.min_raw != statistics.max_raw:
            return None
        value = decoded(statistics.min_raw) if pa.types.is_string(kind) else statistics.min
        return {value: group.num_rows - nulls} | ({None: nulls} if nulls else {})

    def _read(self, names: Sequence[str], groups: list[int]) -> pa.Table:
        """A reader is costly for a wide file and cannot be shared, so each thread keeps a few."""
        readers = vars(self._workspace.per_thread).setdefault("readers", {})
        if self not in readers:
            if len(readers) == OPEN_FILES_PER_THREAD:
                del readers[next(iter(readers))]
            options = {"read_dictionary": self._encoded, "pre_buffer": False}
            readers[self] = pq.ParquetFile(self._path, metadata=self._footer, **options)
        rows = readers[self].read_row_groups(groups, names, use_threads=False)
        return repaired(rows.select(names))


class _PartitionColumns(ParquetColumns):
    """A file, and the columns in which all its rows have the `values` of its partition."""

    def __init__(self, path: Path, values: pa.Table, workspace: Workspace) -> None:
        super().__init__(path, workspace)
        self._values = {name: values[name][0] for name in values.column_names}
        self._types = self._types | {name: each.type for name, each in self._values.items()}

    def batches(
        self, names: Sequence[str], groups: Sequence[int] | None = None
    ) -> Iterator[pa.Table]:
        stored = [name for name in names if name not in self._values]
        for batch in super().batches(stored or list(self._types)[:1], groups):
            columns = [
                batch[name] if name in stored else pa.repeat(self._values[name], len(batch))
                for name in names
            ]
            yield pa.table(columns, list(names))

    def counts(self, name: str) -> Iterator[ValueCounts]:
        if name not in self._values:
            yield from super().counts(name)
        elif self.rows:
            yield ValueCounts(pa.repeat(self._values[name], 1), np.array([self.rows]))


def open_files(rows: ParquetFiles, workspace: Workspace) -> list[ParquetColumns]:
    if isinstance(rows, PartitionedFiles):
        numbered = enumerate(rows.files)
        return [_PartitionColumns(path, rows.values.slice(n, 1), workspace) for n, path in numbered]
    return [ParquetColumns(path, workspace) for path in rows]
