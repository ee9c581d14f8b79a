"""The source that reads files, and tables in memory."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from saplens.connectors.dataset import Dataset
from saplens.connectors.files.catalogue import Saved, catalogue
from saplens.connectors.files.loaded import Loaded
from saplens.connectors.files.typed import as_arrow, load_arrow, load_parquet
from saplens.connectors.local import LocalDataset
from saplens.connectors.source import Request, Source
from saplens.connectors.workspace import Workspace
from saplens.definitions import TableDefinition
from saplens.errors import SaplensError, closest
from saplens.settings import Options

if TYPE_CHECKING:
    from sqlalchemy import FromClause, Select


class FileSource(Source):
    def __init__(self, location: object, options: Options, workspace: Workspace) -> None:
        """`location` is a path, a pandas or Arrow table, or a mapping of names to those."""
        self._options = options
        self._workspace = workspace
        self._relations: dict[TableDefinition, FromClause] = {}
        self._tables: dict[str, list[Saved | pa.Table]] = {}
        self.name = str(location) if isinstance(location, str | os.PathLike) else "tables in memory"
        named = location.items() if isinstance(location, Mapping) else [(options.table, location)]
        for name, each in named:
            for table, found in _contents(each, name).items():
                self._tables.setdefault(table, []).extend(found)

    def tables(self) -> list[str]:
        return sorted(self._tables)

    def read(self, request: Request) -> Dataset:
        loaded = self._load(request)
        columns = {
            field: name
            for field, name in loaded.columns.items()
            if request.fields is None or field in request.fields
        }
        return LocalDataset(
            request.table, request.definition, loaded.rows, self._workspace, loaded.reading, columns
        )

    def relation(self, definition: TableDefinition) -> FromClause:
        from sqlalchemy import select

        if definition not in self._relations:
            loaded = self._load(Request(definition.name, definition))
            rows = self._workspace.relation(loaded.rows)
            columns = (rows.c[name].label(field) for field, name in loaded.columns.items())
            self._relations[definition] = select(*columns).subquery()
        return self._relations[definition]

    def query(self, statement: Select[*tuple[Any, ...]]) -> pa.RecordBatchReader:
        return self._workspace.query(statement)

    def _load(self, request: Request) -> Loaded:
        if not (table := self.find(request.table)):
            nearest = closest(request.table, self._tables)
            raise SaplensError(f"{self.name} has no table {request.table}.{nearest}")
        found = self._tables[table][0]
        if isinstance(found, pa.Table):
            return load_arrow(found, request.definition)
        if found.is_parquet:
            return load_parquet(found, request.definition, self._workspace)
        from pyarrow import csv

        names = csv.open_csv(found.path).schema.names
        text = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        return load_arrow(csv.read_csv(found.path, convert_options=text), request.definition)


def _contents(location: object, name: str | None) -> Mapping[str, list[Any]]:
    if isinstance(location, str | os.PathLike):
        return catalogue(Path(location).expanduser(), name)
    if not hasattr(location, "__arrow_c_stream__"):
        raise SaplensError(
            f"Cannot read a {type(location).__name__}. Give a path, a database URL, "
            "a pandas or Arrow table, or a dictionary of such tables by name."
        )
    return {(name or "DATA").upper(): [as_arrow(location)]}
