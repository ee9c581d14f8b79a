"""A database as a source of tables."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

import pyarrow as pa
from sqlalchemy import FromClause

from saplens.connectors import statements
from saplens.connectors.databases import batches
from saplens.connectors.databases.database import Batches, Database, QueryError, Stored
from saplens.connectors.dataset import Dataset, Reading
from saplens.connectors.local import LocalDataset
from saplens.connectors.selection import Selection
from saplens.connectors.source import Request, Source
from saplens.connectors.workspace import Workspace
from saplens.definitions import TableDefinition
from saplens.errors import SaplensError, closest
from saplens.settings import Options


class DatabaseSource(Source):
    def __init__(self, database: Database, options: Options, workspace: Workspace) -> None:
        self.name, self.database = database.name, database
        self._options, self._workspace = options, workspace
        self._described: dict[str, Stored] = {}

    @cached_property
    def _stored_names(self) -> dict[str, str]:
        """Where both T001 and t001 exist, SAP's own spelling wins."""
        return {name.upper(): name for name in sorted(self.database.tables(), reverse=True)}

    def tables(self) -> list[str]:
        return sorted(self._stored_names)

    def estimates(self) -> Mapping[str, int]:
        return self._estimates

    @cached_property
    def _estimates(self) -> dict[str, int]:
        known = self.database.estimates()
        return {
            name: known[spelled] for name, spelled in self._stored_names.items() if spelled in known
        }

    def read(self, request: Request) -> Dataset:
        table, schema = self.describe(request.table)
        selection = Selection(schema, request, self._options)
        expected = pa.schema([schema.field(column) for column in selection.columns.values()])

        def copy(answer: Batches) -> Dataset:
            states: Counter[int] = Counter()
            rows = batches.keep(selection.current(answer, states), self._workspace)
            reading = selection.described(Reading(), states)
            return LocalDataset(request.table, request.definition, rows, self._workspace, reading)

        try:
            return self.database.fetch(statements.scan(selection, table), copy, expected)
        except QueryError as error:
            raise selection.bad_filter(error.code) if selection.condition else error from None

    def relation(self, definition: TableDefinition) -> FromClause:
        table, schema = self.describe(definition.name)
        return Selection.of_current_rows(schema, definition).relation(table)

    def query(self, statement: statements.Statement) -> pa.RecordBatchReader:
        rows = self.database.fetch(statement, lambda answer: batches.keep(answer, self._workspace))
        names = statement.selected_columns.keys()
        schema = pa.schema(zip(names, batches.schema_of(rows).types, strict=True))
        parts = (part.rename_columns(names).to_batches() for part in batches.read_back(rows))
        return pa.RecordBatchReader.from_batches(schema, (b for part in parts for b in part))

    def close(self) -> None:
        self.database.close()

    def describe(self, table: str) -> Stored:
        if not (name := self.find(table)):
            raise SaplensError(f"{self.name} has no table {table}.{closest(table, self.tables())}")
        if name not in self._described:
            self._described[name] = self.database.describe(self._stored_names[name])
        return self._described[name]
