"""Rows from any driver as Arrow batches, and batches of differing types as one table."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, zip_longest

import pyarrow as pa
import pyarrow.parquet as pq
from sqlalchemy import Connection

from saplens.connectors.databases.database import Batches
from saplens.connectors.statements import Statement
from saplens.connectors.workspace import Rows, Workspace
from saplens.conversion import as_text, decimal_type

VALUES_PER_BATCH = 1_000_000
LOB_ROWS_PER_BATCH = 1_000
NOT_CONVERTIBLE = (pa.ArrowException, OverflowError, TypeError)


def batch_rows(width: int, expected: pa.Schema | None) -> int:
    has_lobs = any(map(is_lob, expected.types if expected else ()))
    return LOB_ROWS_PER_BATCH if has_lobs else min(VALUES_PER_BATCH // width, 50_000)


def is_lob(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.large_string(), pa.large_binary())


def from_cursor(
    connection: Connection, statement: Statement, expected: pa.Schema | None
) -> Batches:
    """The path that every driver has. Types follow the values, as SQLite enforces none."""
    width = len(statement.selected_columns)
    size = batch_rows(width, expected)
    hints = expected.types if expected else []
    with connection.execute(statement, execution_options={"yield_per": size}) as result:
        rows = result.fetchmany(size)
        while True:
            columns = zip(*rows, strict=True) if rows else [()] * width
            yield numbered([_array(values, hint) for values, hint in zip_longest(columns, hints)])
            if not (rows := result.fetchmany(size)):
                return


def numbered(columns: Sequence[pa.Array | pa.ChunkedArray]) -> pa.Table:
    return pa.table(list(columns), names=[f"c{position}" for position in range(len(columns))])


def _array(values: Sequence[object], hint: pa.DataType | None) -> pa.Array:
    try:
        array = pa.array(values)
    except NOT_CONVERTIBLE:
        return _texts(values)
    if pa.types.is_null(array.type):
        return array.cast(hint or pa.null())
    if pa.types.is_decimal(array.type):  # the digits of one batch would not hold the next
        return array.cast(decimal_type(array.type.precision - array.type.scale, array.type.scale))
    if pa.types.is_binary(array.type) and any(isinstance(value, str) for value in values):
        return _texts(values)
    return as_text(array) if isinstance(array.type, pa.BaseExtensionType) else array


def _texts(values: Sequence[object]) -> pa.Array:
    def spelled(value: object) -> str:
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        return value.hex().upper() if isinstance(value, bytes) else str(value)

    return pa.array([None if value is None else spelled(value) for value in values], pa.string())


def keep(batches: Iterable[pa.Table], workspace: Workspace) -> Rows:
    """Where a column's type changed on the way, it gets one that holds all its values exactly."""
    parts = [workspace.keep(run) for _, run in groupby(batches, lambda batch: batch.schema)]
    if len(parts) == 1:
        return parts[0]
    names = schema_of(parts[0]).names
    schema = pa.schema((name, _common_type(parts, name)) for name in names)
    return workspace.keep(
        pa.table([_cast(batch[each.name], each.type) for each in schema], schema)
        for batch in chain.from_iterable(map(read_back, parts))
    )


def schema_of(rows: Rows) -> pa.Schema:
    return rows.schema if isinstance(rows, pa.Table) else pq.read_schema(rows[0])


def read_back(rows: Rows, columns: list[str] | None = None) -> Iterator[pa.Table]:
    if isinstance(rows, pa.Table):
        yield rows.select(columns) if columns else rows
        return
    for path in rows:
        with pq.ParquetFile(path) as file:
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, columns)


def _common_type(parts: Sequence[Rows], name: str) -> pa.DataType:
    types = {schema_of(part).field(name).type for part in parts} - {pa.null()}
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


def _holds(arrow_type: pa.DataType, parts: Sequence[Rows], name: str) -> bool:
    try:
        for part in parts:
            for batch in read_back(part, [name]):
                batch[name].cast(arrow_type)
    except pa.ArrowInvalid:
        return False
    return True


def _cast(column: pa.ChunkedArray, arrow_type: pa.DataType) -> pa.ChunkedArray:
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), arrow_type)])
    if arrow_type == pa.string():
        return pa.chunked_array(map(as_text, column.chunks), arrow_type)
    return column.cast(arrow_type)
