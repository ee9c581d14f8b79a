"""A run's private scratch space: temporary copies, and a DuckDB that can query them."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, count, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from saplens.sap.conversion import as_text, decimal_type, value_type
from saplens.settings import size_in_bytes

if TYPE_CHECKING:
    import duckdb
    from sqlalchemy import FromClause, Select


THREADS = min(os.cpu_count() or 1, 8)

Item = TypeVar("Item")
Result = TypeVar("Result")

Piece: TypeAlias = pa.Array | Path  # one column of a group of rows

PREFIX = "saplens-run-"
FILE_INDEX = "file_index"  # DuckDB's number for each file of a scan, unless a column has that name
ROWS_PER_GROUP = 500_000
BYTES_PER_GROUP = 64 * 2**20
LEAST_FOR_DUCKDB = 40 * 2**20  # with less, even small queries fail
SMALL_BUDGET = 10**9  # the allocators' own slack takes what such a budget has to spare

KeptRows: TypeAlias = pa.Table | list[Path]  # in memory, or in Parquet files


def parallel_map(
    pool: Executor, work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """In order, like `pool.map`, which would take all the items at once."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(work, item))
        if len(pending) > THREADS:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def spill_piece(values: pa.Array, path: Path) -> Path:
    batch = pa.record_batch({"values": values})
    with pa.OSFile(str(path), "w") as file, pa.ipc.new_stream(file, batch.schema) as writer:
        writer.write_batch(batch)
    return path


def load_piece(piece: Piece) -> pa.Array:
    if not isinstance(piece, Path):
        return piece
    with pa.OSFile(str(piece)) as file:
        return pa.ipc.open_stream(file).read_next_batch().column(0)


@dataclass(frozen=True, eq=False)
class SpilledTable:
    """A table whose columns are in pieces, in memory or on disk, all cut at the same rows."""

    schema: pa.Schema
    num_rows: int
    pieces: Mapping[str, Sequence[Piece]]

    def batches(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """At least one batch, even of no columns."""
        groups = zip(*(self.pieces[name] for name in names), strict=True)
        for group in groups if names else [()]:
            yield pa.table(list(map(load_piece, group)), list(names))


@dataclass(frozen=True, eq=False)
class PartitionedFiles:
    """Parquet files of one schema, and further columns that have one value in each file."""

    files: Sequence[Path]
    values: pa.Table  # a row for each file

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([*pq.read_schema(self.files[0]), *self.values.schema])


ParquetFiles: TypeAlias = Sequence[Path] | PartitionedFiles  # of one schema
Rows: TypeAlias = pa.Table | SpilledTable | ParquetFiles


class Workspace:
    def __init__(self, memory: str = "4GB") -> None:
        self.memory = size_in_bytes(memory)
        _remove_abandoned()
        self.folder = Path(tempfile.mkdtemp(prefix=PREFIX))  # readable by its owner alone
        self._in_use = FileLock(self.folder / "lock", thread_local=False)
        self._in_use.acquire()
        (self.folder / "locked").touch()
        self.batch_bytes = min(BYTES_PER_GROUP, self.memory // 25)
        self.pool = ThreadPoolExecutor(THREADS)  # only for tasks that wait for no other task
        self._numbers = count()
        self._lock = threading.Lock()
        self._spare_memory = self.memory // 10
        self._arrow_tables: dict[str, pa.Table] = {}
        self._parquet_copies: dict[SpilledTable, Path] = {}  # as Parquet, for DuckDB
        self.per_thread = threading.local()  # cleared before the files are deleted
        self._database: duckdb.DuckDBPyConnection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.pool.shutdown(cancel_futures=True)
        if self._database:
            self._database.close()
        self._arrow_tables.clear()
        self.per_thread = threading.local()
        self._in_use.release()
        _remove(self.folder)

    def batch_rows(self, bytes_per_row: float) -> int:
        """How many rows fit in one batch."""
        return max(min(int(self.batch_bytes / (bytes_per_row or 1)), ROWS_PER_GROUP), 1)

    def new_path(self, suffix: str = ".parquet") -> Path:
        return self.folder / f"{next(self._numbers)}{suffix}"

    def has_room(self, size: int) -> bool:
        return size <= self._spare_memory

    def reserve(self, size: int) -> bool:
        """Take these bytes from the memory for held rows, if it has that many left."""
        with self._lock:
            if fits := self.has_room(size):
                self._spare_memory -= size
            return fits

    def release(self, size: int) -> None:
        with self._lock:
            self._spare_memory += size

    @contextmanager
    def holding_more(self) -> Iterator[None]:
        """For steps that count no columns, which leaves more memory for held rows."""
        extra = max(self.memory - SMALL_BUDGET, 0) * 2 // 5
        self.release(extra)
        try:
            yield
        finally:
            self.release(-extra)

    def keep(self, batches: Iterable[pa.Table | pa.RecordBatch]) -> pa.Table | list[Path]:
        """Hold one or more batches until the run ends: in memory if there is room, else on disk."""
        tables = (pa.table(batch) for batch in batches)
        held, size = [], 0
        for table in tables:
            held.append(table)
            if not self.reserve(table.get_total_buffer_size()):
                self.release(size)
                break
            size += table.get_total_buffer_size()
        else:
            return pa.concat_tables(held)
        return [self.write(chain((held.pop(0) for _ in range(len(held))), tables))]

    def write(self, tables: Iterable[pa.Table]) -> Path:
        """At least one table, as a Parquet file with row groups large enough to count quickly."""
        path, tables = self.new_path(), iter(tables)
        group = next(tables)
        schema = pa.schema(map(_with_wide_indices, group.schema))
        # Statistics would more than double the time it takes to write encoded text.
        with pq.ParquetWriter(path, schema, compression="lz4", write_statistics=False) as writer:
            size = group.get_total_buffer_size()
            for table in tables:
                if group.num_rows >= ROWS_PER_GROUP or size >= self.batch_bytes:
                    writer.write_table(group.cast(schema).unify_dictionaries())
                    group, size = group.schema.empty_table(), 0
                group, size = pa.concat_tables([group, table]), size + table.get_total_buffer_size()
            writer.write_table(group.cast(schema).unify_dictionaries())
        return path

    def relation(self, rows: Rows, *, strict: bool = False) -> FromClause:
        """Rows for `query`. Columns go by position in SQL, as DuckDB confuses `a` with `A`.

        Badly encoded text in a Parquet file reads as ?, or fails the query if it is `strict`.
        """
        from sqlalchemy import Column, MetaData, Table

        if isinstance(rows, SpilledTable):
            if rows not in self._parquet_copies:
                self._parquet_copies[rows] = self.write(rows.batches(rows.schema.names))
            rows = [self._parquet_copies[rows]]
        name = f"t{next(self._numbers)}"
        names = schema_of(rows).names
        aliases = [f"c{position}" for position in range(len(names))]
        if isinstance(rows, pa.Table):
            self._arrow_tables[name] = rows.rename_columns(aliases)
        else:
            paths = rows.files if isinstance(rows, PartitionedFiles) else rows
            files = ", ".join(map(_path_literal, paths))
            bad_text = f"utf8_validation = '{'strict' if strict else 'replace'}'"
            scan = f"read_parquet([{files}], hive_partitioning = false, {bad_text})"
            if isinstance(rows, PartitionedFiles):
                scan = self._with_partitions(scan, rows.values, f"{name}_partitions")
            self.cursor().execute(f"CREATE VIEW {name} ({', '.join(aliases)}) AS FROM {scan}")
        return Table(
            name, MetaData(), *(Column(a, key=n) for a, n in zip(aliases, names, strict=True))
        )

    def _with_partitions(self, scan: str, values: pa.Table, name: str) -> str:
        numbered = values.rename_columns([f"c{n}" for n in range(values.num_columns)])
        self.cursor().from_arrow(numbered.append_column("n", [range(len(values))])).create(name)
        return f"(SELECT f.*, p.* EXCLUDE (n) FROM {scan} f JOIN {name} p ON f.{FILE_INDEX} = p.n)"

    def forget(self, relation: FromClause) -> None:
        """Free the rows behind a relation that no further query uses."""
        self._arrow_tables.pop(relation.description, None)

    def query(self, statement: Select[*tuple[Any, ...]]) -> pa.RecordBatchReader:
        from sqlalchemy.dialects.postgresql.base import PGDialect

        dialect = PGDialect(paramstyle="numeric_dollar")
        compiled = statement.compile(dialect=dialect, compile_kwargs={"render_postcompile": True})
        values = compiled.params
        parameters = [values[name] for name in compiled.positiontup or ()]
        result = self.execute(str(compiled), parameters)
        names = statement.selected_columns.keys()
        schema = pa.schema(zip(names, result.schema.types, strict=True))
        return pa.RecordBatchReader.from_batches(schema, (b.rename_columns(names) for b in result))

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> pa.RecordBatchReader:
        pa.default_memory_pool().release_unused()  # DuckDB cannot reuse what Arrow keeps
        cursor = self.cursor()
        for name in set(re.findall(r"\bt\d+\b", sql)) & self._arrow_tables.keys():
            cursor.register(name, self._arrow_tables[name])
        return cursor.sql(sql, params=parameters or None).to_arrow_reader(ROWS_PER_GROUP)

    @contextmanager
    def time_limit(self, seconds: float, error: Exception) -> Iterator[None]:
        """Interrupt the queries that this thread starts once the time is up, and raise `error`."""
        cursors: list[duckdb.DuckDBPyConnection] = []
        is_up, has_ended = threading.Event(), threading.Event()

        def watch() -> None:
            wait = seconds
            while not has_ended.wait(wait):  # again and again, as a query may yet have to start
                is_up.set()
                wait = 0.1
                for cursor in list(cursors):
                    cursor.interrupt()

        self.per_thread.cursors = cursors
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        except Exception:
            if is_up.is_set():
                raise error from None
            raise
        finally:
            has_ended.set()
            watcher.join()
            del self.per_thread.cursors

    def cursor(self) -> duckdb.DuckDBPyConnection:
        with self._lock:
            self._database = self._database or self.new_database()
            cursor = self._database.cursor()
        cursor.execute("SET enable_progress_bar = false")
        getattr(self.per_thread, "cursors", []).append(cursor)
        return cursor

    def new_database(self) -> duckdb.DuckDBPyConnection:
        import duckdb

        return duckdb.connect(
            config={
                # The rest is for Arrow and NumPy.
                "memory_limit": f"{max(self.memory * 2 // 5, LEAST_FOR_DUCKDB)}B",
                "temp_directory": str(self.new_path("-spill")),
                "read_ahead_depth": 0,  # both hold memory that a spilling query needs
                "enable_external_file_cache": False,
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
            }
        )


def schema_of(rows: Rows) -> pa.Schema:
    return pq.read_schema(rows[0]) if isinstance(rows, Sequence) else rows.schema


def _with_wide_indices(field: pa.Field) -> pa.Field:
    """A row group has one dictionary for all its batches, which their own indices may not reach."""
    if not pa.types.is_dictionary(field.type):
        return field
    return field.with_type(pa.dictionary(pa.int32(), field.type.value_type))


def _path_literal(path: Path) -> str:
    """DuckDB reads T[1].parquet as a glob, and a view cannot take parameters."""
    escaped = re.sub(r"([\[*?])", r"[\1]", str(path.absolute()))
    return "'" + escaped.replace("'", "''") + "'"


def _remove_abandoned() -> None:
    """A killed run leaves its folder behind, but the system frees its lock."""
    for marker in Path(tempfile.gettempdir()).glob(f"{PREFIX}*/locked"):
        try:
            with FileLock(marker.with_name("lock"), timeout=0):
                pass
        except (Timeout, OSError):
            continue
        _remove(marker.parent)


def _remove(folder: Path) -> None:
    """The marker goes last, so that the next run finishes the job if this one is killed."""
    with suppress(OSError):  # another run may be removing it too
        for path in folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name != "locked":
                path.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


def keep_with_common_types(
    batches: Iterable[pa.Table], workspace: Workspace, *, on_disk: bool = False
) -> KeptRows:
    """Like `Workspace.keep`. A column whose type varies gets one that holds all its values."""

    def keep(tables: Iterable[pa.Table]) -> KeptRows:
        return [workspace.write(tables)] if on_disk else workspace.keep(tables)

    parts = [keep(run) for _, run in groupby(batches, lambda batch: batch.schema)]
    if len(parts) == 1:
        return parts[0]
    names = schema_of(parts[0]).names
    schema = pa.schema((name, _common_type(parts, name)) for name in names)
    return keep(
        pa.table([_cast(batch[each.name], each.type) for each in schema], schema)
        for batch in chain.from_iterable(map(read_back, parts))
    )


def read_back(rows: KeptRows, columns: list[str] | None = None) -> Iterator[pa.Table]:
    if isinstance(rows, pa.Table):
        yield rows.select(columns) if columns else rows
        return
    for path in rows:
        with pq.ParquetFile(path) as file:
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, columns)


def _common_type(parts: Sequence[KeptRows], name: str) -> pa.DataType:
    types = {schema_of(part).field(name).type for part in parts} - {pa.null()}
    if len(types) > 1:
        types = set(map(value_type, types))
    if len(types) <= 1:
        return types.pop() if types else pa.null()
    if all(pa.types.is_decimal(each) or pa.types.is_integer(each) for each in types):
        scale = max(getattr(each, "scale", 0) for each in types)
        candidates = [decimal_type(0, scale), decimal_type(76, scale)]
    else:
        numbers = all(map(_is_number, types))
        candidates = [pa.float64()] if numbers else []
    return next((each for each in candidates if _holds(each, parts, name)), pa.string())


def _is_number(arrow_type: pa.DataType) -> bool:
    return pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type)


def _holds(arrow_type: pa.DataType, parts: Sequence[KeptRows], name: str) -> bool:
    try:
        for part in parts:
            for batch in read_back(part, [name]):
                _cast(batch[name], arrow_type)
    except pa.ArrowInvalid:
        return False
    return True


def _cast(column: pa.ChunkedArray, arrow_type: pa.DataType) -> pa.ChunkedArray:
    if column.type == arrow_type:
        return column
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), arrow_type)])
    column = column.cast(value_type(column.type))
    if arrow_type == pa.string():
        return pa.chunked_array(map(as_text, column.chunks), arrow_type)
    return column.cast(arrow_type)
