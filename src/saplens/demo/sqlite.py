"""Writes Arrow tables to a SQLite file."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import pyarrow as pa


def write_sqlite(tables: Mapping[str, pa.Table], path: str | Path) -> None:
    """Write the tables in one transaction, replacing those of the same name.

    No primary keys are declared, so that duplicate keys can be stored.
    """
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("BEGIN")
        for name, table in tables.items():
            _write_table(connection, _quoted(name), table)


def _write_table(connection: sqlite3.Connection, name: str, table: pa.Table) -> None:
    columns = ", ".join(f"{_quoted(field.name)} {_sql_type(field.type)}" for field in table.schema)
    connection.execute(f"DROP TABLE IF EXISTS {name}")
    connection.execute(f"CREATE TABLE {name} ({columns})")
    # sqlite3 cannot bind a Decimal; a DECIMAL column turns its text into a number.
    values = [
        (column.cast(pa.string()) if pa.types.is_decimal(column.type) else column).to_pylist()
        for column in table.columns
    ]
    placeholders = ", ".join("?" * table.num_columns)
    connection.executemany(f"INSERT INTO {name} VALUES ({placeholders})", zip(*values, strict=True))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _sql_type(arrow_type: pa.DataType) -> str:
    if pa.types.is_decimal(arrow_type):
        return f"DECIMAL({arrow_type.precision},{arrow_type.scale})"
    if pa.types.is_integer(arrow_type):
        return "INTEGER"
    if pa.types.is_floating(arrow_type):
        return "REAL"
    return "BLOB" if pa.types.is_binary(arrow_type) else "TEXT"
