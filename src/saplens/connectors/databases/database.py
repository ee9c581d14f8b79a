"""What `DatabaseSource` needs of a database server or a Spark cluster."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import pyarrow as pa
from sqlalchemy import Column, MetaData, Table, quoted_name
from sqlalchemy.types import NullType

from saplens.connectors.databases.dialects import Dialect
from saplens.connectors.statements import Statement
from saplens.errors import SaplensError

Result = TypeVar("Result")
Batches = Iterator[pa.Table]  # at least one; a column's type may change from one to the next


class QueryError(SaplensError):
    """The database refused a query. Its own words are left out, as they can quote values."""

    def __init__(self, source: str, code: str) -> None:
        super().__init__(f"{source} refused a query ({code}). Its own log has the details.")
        self.code = code


def cancelled(source: str) -> SaplensError:
    return SaplensError(f"Reading {source} was cancelled.")


def watch(stop: Callable[[SaplensError], None], source: str, seconds: int) -> threading.Timer:
    """Calls `stop` when the time is up, unless the timer is cancelled first."""
    reason = SaplensError(
        f"A query on {source} was cancelled after {seconds} s. "
        "Raise --timeout, or read less with --client or --where."
    )
    timer = threading.Timer(seconds, stop, [reason])
    timer.daemon = True
    timer.start()
    return timer


class Stored(NamedTuple):
    """A table as its catalogue describes it. LOBs are large_string or large_binary."""

    table: Table
    schema: pa.Schema


class Database(ABC):
    name: str  # fit to show
    dialect: Dialect
    schema: str | None
    product: str  # with its version

    @abstractmethod
    def tables(self) -> list[str]:
        """Tables and views, spelled as they are stored."""

    @abstractmethod
    def describe(self, table: str) -> Stored: ...

    @abstractmethod
    def fetch(
        self,
        statement: Statement,
        consume: Callable[[Batches], Result],
        expected: pa.Schema | None = None,
    ) -> Result:
        """Stream the answer into `consume`, which starts afresh if the connection is lost.

        `expected` has the catalogue's types of the first columns, where they are a table's own.
        """

    @abstractmethod
    def sql(self, statement: Statement, expected: pa.Schema | None = None) -> str:
        """What `fetch` runs, with its parameters written out."""

    @abstractmethod
    def close(self) -> None: ...

    def estimates(self) -> Mapping[str, int]:
        return {}

    def grant(self, table: str) -> str:
        """The statement with which an administrator opens a table to this user."""
        return ""


def stored(name: str, owner: str | None, schema: pa.Schema) -> Stored:
    """Names are always quoted. Columns have no SQL type, so values arrive as drivers give them."""
    columns = [Column(quoted_name(column, True), NullType()) for column in schema.names]
    owner = quoted_name(owner, True) if owner else None
    return Stored(Table(quoted_name(name, True), MetaData(), *columns, schema=owner), schema)
