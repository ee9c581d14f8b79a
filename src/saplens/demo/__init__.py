"""A small invented SAP system with its dictionary, planted findings and structure to learn.

The findings are planted in the oldest rows of the first client, which every seed and night has.
"""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saplens.demo.client import BLANK, LAST_NIGHT, Client, stored
from saplens.demo.dictionary import dictionary_tables
from saplens.demo.documents import accounting_tables, sales_tables, visit_table
from saplens.demo.master_data import (
    customer_tables,
    customizing,
    draw_customers,
    draw_materials,
    draw_vendors,
    material_tables,
    user_table,
    vendor_tables,
)
from saplens.demo.schema import TABLES

_CLIENT_SHARES = {100: 0.85, 200: 0.15}


def generate(seed: int = 0, *, night: int = 0, planted: bool = True) -> dict[str, pa.Table]:
    """The data and dictionary tables of an invented SAP system, as its database stores them.

    `night`, from 0 to 60, gives the same system that many days after 30 June 2025: documents
    and master records are added and invoices cleared. `planted` adds `PLANTED` and `BREACHES`.
    """
    clients = [_client_tables(client) for client in _clients(seed, night)]
    tables = {name: pa.concat_tables(client[name] for client in clients) for name in clients[0]}
    return (_with_planted(tables) if planted else tables) | dictionary_tables()


def segments(seed: int = 0, *, night: int = 0) -> dict[tuple[str, str], str]:
    """The segment behind each row of /BIC/AZCUSTOMER, by MANDT and KUNNR, in row order."""
    truth = {}
    for client in _clients(seed, night):
        customers = draw_customers(client)
        exists = customers.day <= night
        for number, segment in zip(
            customers.number[exists], customers.segment[exists], strict=True
        ):
            truth[str(client.number), f"{number:010}"] = str(segment)
    return truth


def _clients(seed: int, night: int) -> list[Client]:
    if not 0 <= night <= LAST_NIGHT:
        raise ValueError(f"The demo system has nights 0 to {LAST_NIGHT}, not {night}.")
    return [Client(number, share, seed, night) for number, share in _CLIENT_SHARES.items()]


def _client_tables(client: Client) -> dict[str, pa.Table]:
    customers = draw_customers(client)
    vendors = draw_vendors(client)
    materials = draw_materials(client)
    tables = (
        customizing()
        | user_table(client)
        | customer_tables(client, customers)
        | vendor_tables(client, vendors)
        | material_tables(client, materials)
        | sales_tables(client, customers, materials)
        | visit_table(client, customers)
        | accounting_tables(client, customers, vendors)
    )
    return {
        name: stored(TABLES[name], rows, client.number, client.night)
        for name, rows in tables.items()
    }


@dataclass(frozen=True)
class PlantedFinding:
    """A planted finding and the exact number of rows that have it.

    `field` is empty for findings about the whole key, and a duplicate key counts its surplus rows.
    `parent` names the other table of a join. A fan-out has no count.
    """

    table: str
    field: str
    check: str
    count: int | None
    parent: str | None = None


_REPEATED_ITEMS = 3
_LOST_HEADERS = 2
_ROWS_APART = 17

# Each finding with how it corrupts a good value. Only the rare pattern changes the shape of a
# value in a large, uniform column, so that no other finding is a rare pattern too.
_BAD_VALUES: dict[PlantedFinding, Callable[[str], str]] = {
    PlantedFinding("BKPF", "BLDAT", "invalid_date", 4): lambda _: "20240230",
    PlantedFinding("VBAK", "VDATU", "invalid_date", 3): lambda _: "20241301",
    PlantedFinding("BKPF", "CPUTM", "invalid_time", 5): lambda _: "256100",
    PlantedFinding("BKPF", "MONAT", "outside_domain", 3): lambda _: "17",
    PlantedFinding("VBAK", "VBTYP", "outside_domain", 6): lambda _: "Z",
    PlantedFinding("ZVISIT", "ROUTE", "non_digits", 8): lambda good: "R" + good[1:],
    PlantedFinding("ZVISIT", "PURPOSE", "too_long", 3): lambda _: "Annual review and factory tour",
    PlantedFinding("MAKT", "MAKTX", "stray_spaces", 9): lambda good: BLANK + good,
    PlantedFinding("VBAK", "BSTNK", "rare_pattern", 2): lambda _: "ask sales",
    PlantedFinding("VBAK", "KUNNR", "orphans", 5, "KNA1"): lambda good: "00009" + good[5:],
    PlantedFinding("VBAP", "MATNR", "orphans", 7, "MARA"): lambda good: good[:12] + "9" + good[13:],
    PlantedFinding("ZVISIT", "CUSTOMER", "leading_zeros", 12, "KNA1"): lambda good: good.lstrip(
        "0"
    ),
}

PLANTED: tuple[PlantedFinding, ...] = (
    PlantedFinding("VBAP", "", "duplicate_key", _REPEATED_ITEMS),
    PlantedFinding("ZVISIT", "", "blank_key", 1),
    *_BAD_VALUES,
    PlantedFinding("BSEG", "BELNR", "orphans", 2 * _LOST_HEADERS, "BKPF"),
    PlantedFinding("KNB1", "ZTERM", "fan_out", None, "T052"),
    PlantedFinding("BSEG", "ZTERM", "fan_out", None, "T052"),
)


_UNBALANCED, _OVERWEIGHT, _MISTYPED_TAX_NUMBERS = 3, 4, 2

# The business rules that fail. The last two follow from lost headers and repeated items above.
BREACHES: tuple[PlantedFinding, ...] = (
    PlantedFinding("BSEG", "", "unbalanced_document", _UNBALANCED),
    PlantedFinding("MARA", "", "net_weight_above_gross", _OVERWEIGHT),
    PlantedFinding("LFA1", "", "invalid_tax_number", _MISTYPED_TAX_NUMBERS),
    PlantedFinding("LFBK", "", "shared_bank_account", 1),
    PlantedFinding("BSEG", "", "line_without_document", 2 * _LOST_HEADERS),
    PlantedFinding("VBAK", "", "sales_total_mismatch", None),
)


def _with_planted(clean: dict[str, pa.Table]) -> dict[str, pa.Table]:
    """The same tables with every finding in `PLANTED` and `BREACHES`."""
    tables = clean | {
        "VBAP": pa.concat_tables([clean["VBAP"], clean["VBAP"][:_REPEATED_ITEMS]]),
        "ZVISIT": _rewrite(clean["ZVISIT"], "VISIT", range(1), lambda _: BLANK),
        "BKPF": _lose_journal_headers(clean["BKPF"]),
        "T052": _add_day_limit(clean["T052"]),
    }
    for first, (finding, corrupt) in enumerate(_BAD_VALUES.items(), start=_REPEATED_ITEMS):
        rows = range(first, len(tables[finding.table]), _ROWS_APART)[: finding.count]
        tables[finding.table] = _rewrite(tables[finding.table], finding.field, rows, corrupt)
    return tables | _with_breaches(tables)


def _with_breaches(tables: Mapping[str, pa.Table]) -> dict[str, pa.Table]:
    bseg, mara, lfa1, lfbk = (tables[name] for name in ("BSEG", "MARA", "LFA1", "LFBK"))
    revenue = _rows_with(bseg, "HKONT", "0000800000")[:_UNBALANCED]
    french = _rows_with(lfa1, "LAND1", "FR")[:_MISTYPED_TAX_NUMBERS]
    first, second = _rows_with(lfbk, "BANKS", "DE")[:2]
    [account] = lfbk.slice(first, 1).to_pylist()
    lfbk = _rewrite(lfbk, "BANKL", [second], lambda _: account["BANKL"])
    return {
        "BSEG": _rewrite(bseg, "WRBTR", revenue, lambda good: good + 90),
        "MARA": _rewrite(mara, "NTGEW", range(_OVERWEIGHT), lambda good: 2 * good),
        "LFA1": _rewrite(lfa1, "STCD1", french, lambda good: f"{int(good) ^ 1:09}"),
        "LFBK": _rewrite(lfbk, "BANKN", [second], lambda _: account["BANKN"]),
    }


def _rows_with(table: pa.Table, field: str, value: str) -> list[int]:
    return np.flatnonzero(pc.equal(table[field], value)).tolist()


def _rewrite(
    table: pa.Table, field: str, rows: Sequence[int], corrupt: Callable[..., object]
) -> pa.Table:
    column = table[field].combine_chunks()
    corrupted = pa.array([corrupt(column[row].as_py()) for row in rows], column.type)
    column = pc.replace_with_mask(column, np.isin(np.arange(len(table)), rows), corrupted)
    return table.set_column(table.column_names.index(field), field, column)


def _lose_journal_headers(bkpf: pa.Table) -> pa.Table:
    """Journal entries have two lines each, which makes the number of orphans certain."""
    lost = _rows_with(bkpf, "BLART", "SA")[:_LOST_HEADERS]
    return bkpf.take(np.delete(np.arange(len(bkpf)), lost))


def _add_day_limit(t052: pa.Table) -> pa.Table:
    """A second row for one payment term is legal in SAP, and doubles the rows joined to it."""
    terms = t052.filter(pc.equal(t052["ZTERM"], "NT30"))
    return pa.concat_tables([t052, _rewrite(terms, "ZTAGG", range(len(terms)), lambda _: "15")])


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
    values = map(_bindable, table.columns)
    placeholders = ", ".join("?" * table.num_columns)
    connection.executemany(f"INSERT INTO {name} VALUES ({placeholders})", zip(*values, strict=True))


def _bindable(column: pa.ChunkedArray) -> list[object]:
    """sqlite3 takes decimals and dates as text. A DECIMAL column turns it into a number."""
    if pa.types.is_decimal(column.type) or pa.types.is_temporal(column.type):
        return [None if value is None else str(value) for value in column.to_pylist()]
    return column.to_pylist()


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
