"""An OData service as a source of tables, and a saved $metadata as a dictionary."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa

from saplens.connectors.files.decoding import TextFile
from saplens.connectors.odata import paging, values
from saplens.connectors.odata.address import Address
from saplens.connectors.odata.client import Client
from saplens.connectors.odata.dictionary import definitions_of
from saplens.connectors.odata.metadata import ROOT, parse_metadata
from saplens.connectors.odata.paging import Query, Reader
from saplens.connectors.odata.transport import Deadline
from saplens.connectors.selection import Request, TableSelection
from saplens.connectors.source import BatchSource, Source, select_locally
from saplens.engine.dataset import Dataset, ReadInfo
from saplens.engine.workspace import Rows, Workspace, keep_with_common_types, schema_of
from saplens.errors import AccessError, SaplensError
from saplens.results import HIDDEN
from saplens.sap.conversion import Kind
from saplens.sap.definitions import TableDefinition
from saplens.settings import Options
from saplens.wording import counted, listed

if TYPE_CHECKING:
    from sqlalchemy import FromClause

    from saplens.connectors.databases.database import CopyLimit
    from saplens.sql.templates import Statement

COVERAGE = "The profile covers what this user may see: a service leaves out other rows silently."
FILTER_VALUE = re.compile(r"(?<= (?:eq|g[te]|l[te]) )(\w*'(?:[^']|'')*'|[^ )]+)")
TECHNICAL_PREFIX = "SAP__"  # as in SAP__FormatSet, which Gateway adds to a service
READ_LESS = "Read less with a --where that --dry-run shows as $filter"


class ODataSource(Source):
    """The location is the URL of a service's root. Its entity sets are the tables."""

    notes = (COVERAGE,)

    def __init__(self, location: object, options: Options, workspace: Workspace) -> None:
        super().__init__(location, options, workspace)
        self._client = Client(Address.of(str(location)), options)
        try:
            text = self._client.metadata().decode(errors="replace")
            if not ROOT.search(text):
                raise SaplensError(
                    f"{self.name} answers with something other than $metadata, perhaps a logon "
                    "page. Name an OData service's root, and a logon that needs no browser."
                )
            self.metadata = parse_metadata(text, self.name)
        except BaseException:
            self.close()
            raise
        self._sets = {name.upper(): each for name, each in self.metadata.entity_sets.items()}

    @classmethod
    def name_of(cls, location: object) -> str:
        return Address.of(str(location)).name

    def tables(self) -> list[str]:
        """Without the sets that cannot be read, or that only serve SAP's user interfaces."""
        return sorted(
            name
            for name, each in self._sets.items()
            if each.name not in self.metadata.indirect and not name.startswith(TECHNICAL_PREFIX)
        )

    def find(self, table: str) -> str | None:
        return table.upper() if table.upper() in self._sets else super().find(table)

    def definitions(self) -> Iterable[TableDefinition]:
        return self._definitions

    @cached_property
    def _definitions(self) -> list[TableDefinition]:
        return definitions_of(self.metadata)

    def read(self, request: Request) -> Dataset:
        selection = self.selection(request)
        rows, read_info = self._copy(selection)
        return select_locally(selection, rows, self._workspace, read_info)

    def relation(self, definition: TableDefinition) -> FromClause:
        from saplens.connectors.statements import selected_rows

        selection = self.selection(Request(definition.name, definition), Options())
        return selected_rows(selection, self._workspace.relation(self._copy(selection)[0]))

    def query(self, statement: Statement) -> pa.RecordBatchReader:
        return self._workspace.query(statement)

    def close(self) -> None:
        self._client.close()

    def selection(self, request: Request, options: Options | None = None) -> TableSelection:
        properties = self._sets[self._existing(request.table)].properties
        schema = values.schema_of(list(properties.values()))
        return TableSelection(schema, request, options or self.options)

    def requests(self, selection: TableSelection, hide_values: bool) -> list[str]:
        """The first requests for a table, legibly, and without any secret parameter."""
        query = self._query(selection)
        if hide_values:
            query = replace(query, filter=FILTER_VALUE.sub(HIDDEN, query.filter))
        name = query.entity_set.name
        urls = [
            self._client.url(f"{name}/$count", query.count_options)
        ] * query.entity_set.countable
        urls.append(self._client.url(name, query.options()))
        return [f"GET {self._client.address.without_secrets(unquote(url))}" for url in urls]

    def check_access(self, request: Request) -> str:
        """Count the rows and ask for one key, which tests the authorisation. Returns the size."""
        selection = self.selection(request)
        narrow = self.selection(replace(request, fields=()))
        reader = self._reader(narrow)
        limit = self._copy_limit(selection)
        if not reader.start(limit.most_rows, top=1):
            raise limit.error(reader.expected or 0, "exactly")
        rows = [] if reader.expected is None else [counted(reader.expected, "row")]
        return ", ".join([counted(len(selection.columns), "column"), *rows])

    def _query(self, selection: TableSelection) -> Query:
        entity_set = self._sets[self._existing(selection.request.table)]
        # Like a missing grant, these are no failure where the set is only a join's parent.
        if entity_set.name in self.metadata.indirect:
            raise AccessError(
                f"The service offers {entity_set.name} only with parameters or through another "
                "entity set, which saplens cannot do."
            )
        condition = ""
        if selection.condition:
            from saplens.connectors.odata.filters import service_filter

            condition = service_filter(selection, self.metadata, entity_set.name)
        if entity_set.requires_filter and not condition:
            required = [n for n, each in entity_set.properties.items() if each.required_in_filter]
            raise AccessError(
                f"The service reads {entity_set.name} only with a filter. Give --where with = or "
                f"IN{f' on {listed(required)}' if required else ''}."
            )
        readable = set(selection.readable.values())
        # Rows are told apart by their key or, lacking one, by all their values.
        takes_all = entity_set.is_aggregate or not entity_set.key
        wanted = readable & {*selection.source_columns, *entity_set.key}
        wanted = readable if takes_all or not wanted else wanted
        return Query(
            entity_set,
            tuple(each for name, each in entity_set.properties.items() if name in wanted),
            self.metadata.is_v4,
            condition,
            is_paged=entity_set.pageable,
            must_select=len(readable) < len(entity_set.properties),
        )

    def _reader(self, selection: TableSelection) -> Reader:
        query = self._query(selection)
        return Reader(self._client, query, Deadline(query.entity_set.name, self.options.timeout))

    def _copy_limit(self, selection: TableSelection) -> CopyLimit:
        from saplens.connectors.databases.database import CopyLimit

        table, width = selection.request.table, len(selection.columns)
        return CopyLimit(table, width, self.options, self._workspace.folder, READ_LESS)

    def _copy(self, selection: TableSelection) -> tuple[Rows, ReadInfo]:
        reader, limit = self._reader(selection), self._copy_limit(selection)
        if not (first := reader.start(limit.most_rows)):
            raise limit.error(reader.expected or 0, "exactly")
        entity_set, properties = reader.query.entity_set, reader.query.properties
        batches = limit.enforced_on(reader.batches(first, self.options.connections))
        empty = values.schema_of(properties).empty_table()
        # A disk is far quicker than a service, so holding many rows in memory would gain nothing.
        is_long = (reader.expected or 0) > paging.WINDOW
        rows = keep_with_common_types(chain([empty], batches), self._workspace, on_disk=is_long)
        delivered = {each.name: each for each in schema_of(rows)}
        selection.schema = pa.schema(delivered.get(each.name, each) for each in selection.schema)
        kinds = {
            field: Kind.NUMBER
            for field, name in selection.columns.items()
            if entity_set.properties[name].type == "Decimal" and delivered[name].type == pa.string()
        }
        unread = entity_set.unread
        notes = (f"Lists and streams are not read: {listed(unread)}.",) if unread else ()
        return rows, ReadInfo(
            notes, tuple(reader.cautions), kinds=kinds, stated_amounts="displayed"
        )


class SavedMetadata(BatchSource):
    """It describes tables, and has none."""

    is_remote = False

    @classmethod
    def name_of(cls, location: object) -> str:
        return str(location)

    def definitions(self) -> Iterable[TableDefinition]:
        return self._definitions

    @cached_property
    def _definitions(self) -> list[TableDefinition]:
        text = TextFile.of(Path(self.name).expanduser(), None).whole()
        if found := definitions_of(parse_metadata(text, self.name)):
            return found
        raise SaplensError(f"{self.name} has no entity sets. Save the service's own $metadata.")

    def list_tables(self) -> Iterable[str]:
        return ()

    def schema(self, table: str) -> pa.Schema:
        raise KeyError(table)

    def batches(self, table: str, columns: Sequence[str]) -> Iterable[pa.Table]:
        raise KeyError(table)
