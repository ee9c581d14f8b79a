"""Spark as one more database: catalogue tables, or Parquet in a folder that the cluster reads."""

import re
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self
from urllib.parse import unquote

import pyarrow as pa
from sqlalchemy import MetaData, Table
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql.compiler import GenericTypeCompiler, IdentifierPreparer, SQLCompiler

from saplens.connectors.databases.batches import numbered
from saplens.connectors.databases.database import (
    Batches,
    Database,
    QueryError,
    Result,
    Stored,
    cancelled,
    stored,
    too_slow,
)
from saplens.connectors.databases.dialects import DIALECTS
from saplens.connectors.statements import Statement
from saplens.errors import PassingError, SaplensError
from saplens.settings import Options

PARQUET_SUFFIX = re.compile(r"\.parquet$", re.IGNORECASE)


class _Compiler(SQLCompiler):
    def render_literal_value(self, value: Any, type_: Any) -> str:
        """Spark escapes with backslashes, and would replace ${...} even inside a text."""
        if not isinstance(value, str):
            return super().render_literal_value(value, type_)
        return "'" + re.sub(r"[\\'$]", lambda match: f"\\u{ord(match[0]):04x}", value) + "'"


class _Types(GenericTypeCompiler):
    def visit_VARCHAR(self, *_: Any, **__: Any) -> str:
        return "STRING"

    def visit_FLOAT(self, *_: Any, **__: Any) -> str:
        return "DOUBLE"


class _Names(IdentifierPreparer):
    def __init__(self, dialect: DefaultDialect) -> None:
        super().__init__(dialect, initial_quote="`", escape_quote="`")

    def quote_schema(self, schema: str) -> str:
        return ".".join(map(self.quote_identifier, schema.split(".")))  # catalogue.database


class SparkSql(DefaultDialect):
    name = "spark"
    supports_native_boolean = True
    statement_compiler = _Compiler
    type_compiler_cls = _Types
    preparer = _Names


class Spark(Database):
    """`--schema` names a database of the catalogue or, with a slash in it, a folder."""

    dialect = DIALECTS["spark"]

    def __init__(self, session: Any, options: Options, name: str = "Spark") -> None:
        self._session, self._timeout = session, options.timeout
        self._slots = threading.Semaphore(options.connections)
        self._running: dict[str, SaplensError | None] = {}  # by tag; why a query was stopped
        self._views: list[str] = []
        self._closed = self._owns_session = False
        self.name, self.schema = name, options.schema
        self._folder = options.schema if "/" in (options.schema or "") else None
        with self._query():
            self.product = f"Spark {session.version}"
            self.schema = options.schema or session.catalog.currentDatabase()
            if not self._folder and not session.catalog.databaseExists(self.schema):
                raise SaplensError(f"{name} has no database {self.schema}. Check --schema.")
        self.name = f"{name} {self.schema}"

    @classmethod
    def connect(cls, url: str, options: Options) -> Self:
        name = url.split(";")[0].rstrip("/")  # parameters may hold a token
        try:
            from pyspark.sql.connect.client.retries import DefaultPolicy
            from pyspark.sql.connect.session import SparkSession
        except ImportError:
            raise SaplensError("Spark is an extra. Install 'saplens[spark]' with pip.") from None
        try:
            session = SparkSession(url)
        except ValueError:
            raise SaplensError("Write Spark Connect's address as sc://HOST:15002.") from None
        session.client.set_retry_policies([DefaultPolicy(max_retries=3)])  # not for ten minutes
        spark = cls(session, options, name)
        spark._owns_session = True
        return spark

    def tables(self) -> list[str]:
        if self._folder:
            return list(self._parquet)
        with self._query():
            listing = self._session.sql("SHOW TABLES IN IDENTIFIER(:s)", {"s": self.schema})
            return [row.tableName for row in listing.collect() if not row.isTemporary]

    def describe(self, table: str) -> Stored:
        path = self._parquet[table] if self._folder else None
        with self._query():
            if not path:
                name = SparkSql().identifier_preparer.format_table(
                    Table(table, MetaData(), schema=self.schema)
                )
                return stored(table, self.schema, _arrow_schema(self._session.table(name)))
            frame, view = self._session.read.parquet(path), f"saplens_{uuid.uuid4().hex}"
            frame.createTempView(view)
            self._views.append(view)
            return stored(view, None, _arrow_schema(frame))

    def fetch(
        self,
        statement: Statement,
        consume: Callable[[Batches], Result],
        expected: pa.Schema | None = None,
    ) -> Result:
        with self._query():
            return consume(_stream(self._session.sql(self.sql(statement))))

    def sql(self, statement: Statement, expected: pa.Schema | None = None) -> str:
        return str(statement.compile(dialect=SparkSql(), compile_kwargs={"literal_binds": True}))

    def close(self) -> None:
        self._closed = True
        for tag in list(self._running):
            self._stop(tag, cancelled(self.name))
        if self._owns_session:
            self._session.stop()
            return
        while self._views:
            self._session.catalog.dropTempView(self._views.pop())

    @cached_property
    def _parquet(self) -> dict[str, str]:
        """Paths by table: files called TABLE.parquet, and folders of parts."""
        with self._query():
            reader = self._session.read.format("binaryFile").option("pathGlobFilter", "*.parquet")
            files = reader.option("recursiveFileLookup", True).load(self._folder).inputFiles()
        inside = re.escape(str(self._folder).rstrip("/").rsplit("://", 1)[-1])
        found = (re.match(f"(.*?{inside}/)([^/]+)", unquote(file)) for file in files)
        return {PARQUET_SUFFIX.sub("", match[2]): match[0] for match in found if match}

    def _stop(self, tag: str, reason: SaplensError) -> None:
        self._running[tag] = reason
        self._session.interruptTag(tag)

    @contextmanager
    def _query(self) -> Iterator[None]:
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException

        with self._slots:
            if self._closed:
                raise cancelled(self.name)
            tag = f"saplens-{uuid.uuid4().hex}"
            self._running[tag] = None
            self._session.addTag(tag)
            reason = too_slow(self.name, self._timeout)
            watchdog = threading.Timer(self._timeout, self._stop, [tag, reason])
            watchdog.daemon = True
            watchdog.start()
            try:
                yield
            except (PySparkException, Py4JError) as error:
                raise self._running[tag] or self._explained(error) from None
            except KeyboardInterrupt:
                self._session.interruptTag(tag)
                raise
            finally:
                watchdog.cancel()
                self._session.removeTag(tag)
                del self._running[tag]

    def _explained(self, error: Exception) -> SaplensError:
        named = re.search(r"\[([A-Z][A-Z_.]{5,})\]", str(error))
        code = named[1] if named else type(error).__name__
        if code == "RETRIES_EXCEEDED" or "UNAVAILABLE" in str(error):
            return PassingError(f"Cannot reach {self.name}. Check that Spark Connect runs there.")
        if code == "PATH_NOT_FOUND":
            return SaplensError(f"Spark finds nothing at {self._folder}. Check --schema.")
        return QueryError(self.name, code)


def _arrow_schema(frame: Any) -> pa.Schema:
    """Nested values are read as text."""
    from pyspark.sql.pandas.types import to_arrow_schema

    schema = to_arrow_schema(frame.schema, timezone="UTC")
    return pa.schema(
        (f.name, pa.string() if pa.types.is_nested(f.type) else f.type) for f in schema
    )


def _stream(frame: Any) -> Batches:
    """Executors pack Arrow batches, and the driver holds one partition of them at a time."""

    def pack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        # Nested, so that it is sent whole: executors need PyArrow, but not this package.
        for batch in batches:
            sink = pa.BufferOutputStream()
            options = pa.ipc.IpcWriteOptions(compression="lz4")
            with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
                writer.write(batch)
            yield pa.record_batch({"packed": [sink.getvalue().to_pybytes()]})

    empty = _arrow_schema(frame).empty_table()
    yield numbered(empty.columns)
    frame = frame.toDF(*(f"c{position}" for position in range(empty.num_columns)))
    for row in frame.mapInArrow(pack, "packed binary").toLocalIterator():
        yield numbered(pa.ipc.open_stream(row.packed).read_all().columns)
