"""PostgreSQL's COPY, parsed by Arrow while the next rows arrive."""

import selectors
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from sqlalchemy import Connection, Dialect
from sqlalchemy.dialects.postgresql.base import PGCompiler, PGDialect

from saplens.connectors.databases.database import Batches, positional_table
from saplens.engine.normalising import REPAIR
from saplens.sap.conversion import decimal_type
from saplens.sql.templates import Statement

ROWS_PER_BATCH = 2**15 - 1  # so that two bytes index a batch's distinct values
BYTES_PER_BATCH = 24 * 2**20
BYTES_PER_BLOCK = 2**20  # Arrow parses faster what fits the processor's cache
BUFFERING_SECONDS = 0.002  # waking for each 8 kB that the server sends costs both sides CPU
ZERO_INDICES = pa.repeat(pa.scalar(0, pa.int16()), ROWS_PER_BATCH)
ESCAPES = (
    ("\\\\", "\0"),  # out of the way: no text in PostgreSQL holds this character
    *zip([r"\b", r"\f", r"\n", r"\r", r"\t", r"\v"], "\b\f\n\r\t\v", strict=True),
    ("\0", "\\"),
)
ARROW_TYPES = {
    "int2": pa.int64(),
    "int4": pa.int64(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}


class _Chunk(NamedTuple):
    lines: bytearray  # the first is empty, or Arrow would drop a leading U+FEFF as a BOM
    longest: int


class _Query(PGCompiler):
    """A statement as text. COPY takes no parameters, so SQLAlchemy quotes the values."""

    has_join = False

    def __init__(self, statement: Statement) -> None:
        # It assumes standard_conforming_strings, which we set.
        dialect = PGDialect(paramstyle="named")
        super().__init__(dialect, statement, compile_kwargs={"literal_binds": True})

    def visit_join(self, *arguments: Any, **keywords: Any) -> Any:
        self.has_join = True
        return super().visit_join(*arguments, **keywords)

    def as_copy(self) -> str:
        return f"COPY ({self}) TO STDOUT"


def sql(_dialect: Dialect, statement: Statement, _expected: pa.Schema | None) -> str:
    return _Query(statement).as_copy()


def fetch(connection: Connection, statement: Statement, expected: pa.Schema | None) -> Batches:
    """A table's own columns stay dictionary-encoded, which has counted most of them already."""
    driver: Any = connection.connection.driver_connection
    query = _Query(statement)
    columns = driver.execute(f"SELECT * FROM ({query}) AS q LIMIT 0").description
    # Such a database stores any bytes, and then refuses to send them as UTF-8.
    if is_unchecked := driver.info.parameter_status("server_encoding") == "SQL_ASCII":
        driver.execute("SET LOCAL client_encoding = 'SQL_ASCII'")
    # The planner takes converted keys for a handful of rows, and would compare every pair.
    if query.has_join:
        driver.execute("SET LOCAL enable_nestloop = off")
    driver.pgconn.send_query(query.as_copy().encode())
    with ThreadPoolExecutor(1) as parser:
        parsing = None
        for chunk in _chunks(driver.pgconn):
            if is_unchecked:
                lines = bytearray(chunk.lines.decode(errors=REPAIR).encode())
                chunk = _Chunk(lines, 3 * chunk.longest)  # U+FFFD has three bytes
            ready, parsing = parsing, parser.submit(_parsed, chunk, columns, expected is not None)
            if ready:
                yield ready.result()
        if parsing:
            yield parsing.result()


def _chunks(pgconn: Any) -> Iterator[_Chunk]:
    """Whole rows, at least one chunk. psycopg's own loop would take longer than the server."""
    with selectors.DefaultSelector() as socket:
        socket.register(pgconn.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
        while pgconn.flush():
            socket.select()
            pgconn.consume_input()
        socket.modify(pgconn.socket, selectors.EVENT_READ)
        _next_result(pgconn, socket)
        lines, rows, longest = bytearray(b"\n"), 0, 0
        while True:
            size, row = pgconn.get_copy_data(1)
            if size > 0:
                lines += row
                rows, longest = rows + 1, size if size > longest else longest
                if rows == ROWS_PER_BATCH or len(lines) > BYTES_PER_BATCH:
                    yield _Chunk(lines, longest)
                    lines, rows, longest = bytearray(b"\n"), 0, 0
            elif size == 0:
                if rows and not socket.select(0):
                    time.sleep(BUFFERING_SECONDS)
                socket.select()
                pgconn.consume_input()
            else:
                break
        while _next_result(pgconn, socket):
            pass
    yield _Chunk(lines, longest)


def _next_result(pgconn: Any, socket: selectors.BaseSelector) -> Any:
    while pgconn.is_busy():
        socket.select()
        pgconn.consume_input()
    result = pgconn.get_result()
    if result and result.status == psycopg.pq.ExecStatus.FATAL_ERROR:
        raise psycopg.errors.error_from_result(result)
    return result


def _parsed(chunk: _Chunk, columns: list[psycopg.Column], encoded: bool) -> pa.Table:
    arrays = []
    for texts, column in zip(_texts(chunk, len(columns)).columns, columns, strict=True):
        indices, values = _encoded(texts.combine_chunks())
        values = _typed(_unescaped(values), column)
        array = pa.DictionaryArray.from_arrays(indices, values, safe=False)
        arrays.append(array if encoded else array.dictionary_decode())
    return positional_table(arrays)


def _texts(chunk: _Chunk, width: int) -> pa.Table:
    schema = pa.schema((str(position), pa.string()) for position in range(width))
    if not chunk.longest:
        return schema.empty_table()
    block = max(BYTES_PER_BLOCK, 2 * chunk.longest)
    return csv.read_csv(
        pa.py_buffer(chunk.lines),
        csv.ReadOptions(
            use_threads=False, block_size=block, skip_rows=1, column_names=schema.names
        ),
        csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False),
        csv.ConvertOptions(
            check_utf8=False,  # the server has checked it
            column_types=schema,
            null_values=[r"\N"],
            strings_can_be_null=True,
        ),
    )


def _encoded(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Most SAP columns are unused, and comparing neighbours shows that faster than hashing."""
    if len(texts) and not texts.null_count and texts[1:].equals(texts[:-1]):
        return ZERO_INDICES[: len(texts)], pa.concat_arrays([texts[:1]])
    encoded = texts.dictionary_encode()
    return encoded.indices.cast(pa.int16(), safe=False), encoded.dictionary


def _unescaped(texts: pa.Array) -> pa.Array:
    if len(texts) and b"\\" in texts.buffers()[2].to_pybytes():
        for escape, character in ESCAPES:
            texts = pc.replace_substring(texts, escape, character)
    return texts


def _typed(text: pa.Array, column: psycopg.Column) -> pa.Array:
    """Values that Arrow's type cannot hold, such as NaN in a NUMERIC, leave the batch as text."""
    name = getattr(psycopg.postgres.types.get(column.type_code), "name", "")
    if column.type_display.endswith("[]"):
        return text
    if name == "bytea":
        return pc.ascii_upper(pc.utf8_slice_codeunits(text, len(r"\x")))
    if name == "bool":
        return pc.equal(text, "t")
    with suppress(ValueError):
        if name == "numeric":
            return text.cast(_decimal_type(text, column))
        if name in ARROW_TYPES:
            return text.cast(ARROW_TYPES[name])
    return text


def _decimal_type(text: pa.Array, column: psycopg.Column) -> pa.DataType:
    """As declared or, for a bare NUMERIC or a sum, as wide as the values."""
    if column.precision and column.scale is not None and 0 <= column.scale <= column.precision < 39:
        return decimal_type(0, column.scale)
    lengths, point = pc.binary_length(text), pc.find_substring(text, ".")
    places = pc.subtract(lengths, point).filter(pc.greater_equal(point, 0))
    scale = (pc.max(places).as_py() or 1) - 1
    whole_digits = pc.max(pc.if_else(pc.less(point, 0), lengths, point)).as_py() or 0
    if whole_digits + scale > 76:
        raise ValueError("more digits than any Arrow decimal holds")
    return decimal_type(whole_digits, scale)
