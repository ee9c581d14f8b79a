"""The faults planted in the demo system.

They lie in the oldest rows of the first client, which every seed and night has.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saplens.demo.storage import BLANK


@dataclass(frozen=True)
class Fault:
    """A planted fault and the exact number of rows that have it.

    `field` is empty for faults of the whole key, and a duplicate key counts its surplus rows.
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

# Each fault with what it makes of a good value. Only the rare pattern changes the shape of a
# value in a large, uniform column, so that no other fault is a rare pattern too.
_BAD_VALUES: dict[Fault, Callable[[str], str]] = {
    Fault("BKPF", "BLDAT", "invalid_date", 4): lambda _: "20240230",
    Fault("VBAK", "VDATU", "invalid_date", 3): lambda _: "20241301",
    Fault("BKPF", "CPUTM", "invalid_time", 5): lambda _: "256100",
    Fault("BKPF", "MONAT", "outside_domain", 3): lambda _: "17",
    Fault("VBAK", "VBTYP", "outside_domain", 6): lambda _: "Z",
    Fault("ZVISIT", "ROUTE", "non_digits", 8): lambda good: "R" + good[1:],
    Fault("ZVISIT", "PURPOSE", "too_long", 3): lambda _: "Annual review and factory tour",
    Fault("MAKT", "MAKTX", "stray_spaces", 9): lambda good: BLANK + good,
    Fault("VBAK", "BSTNK", "rare_pattern", 2): lambda _: "ask sales",
    Fault("VBAK", "KUNNR", "orphans", 5, "KNA1"): lambda good: "00009" + good[5:],
    Fault("VBAP", "MATNR", "orphans", 7, "MARA"): lambda good: good[:12] + "9" + good[13:],
    Fault("ZVISIT", "CUSTOMER", "leading_zeros", 12, "KNA1"): lambda good: good.lstrip("0"),
}

PLANTED: tuple[Fault, ...] = (
    Fault("VBAP", "", "duplicate_key", _REPEATED_ITEMS),
    Fault("ZVISIT", "", "blank_key", 1),
    *_BAD_VALUES,
    Fault("BSEG", "BELNR", "orphans", 2 * _LOST_HEADERS, "BKPF"),
    Fault("KNB1", "ZTERM", "fan_out", None, "T052"),
    Fault("BSEG", "ZTERM", "fan_out", None, "T052"),
)


def with_faults(clean: dict[str, pa.Table]) -> dict[str, pa.Table]:
    """The same tables with every fault in `PLANTED`."""
    tables = clean | {
        "VBAP": pa.concat_tables([clean["VBAP"], clean["VBAP"][:_REPEATED_ITEMS]]),
        "ZVISIT": _rewrite(clean["ZVISIT"], "VISIT", range(1), lambda _: BLANK),
        "BKPF": _lose_journal_headers(clean["BKPF"]),
        "T052": _add_day_limit(clean["T052"]),
    }
    for first, (fault, spoil) in enumerate(_BAD_VALUES.items(), start=_REPEATED_ITEMS):
        rows = range(first, len(tables[fault.table]), _ROWS_APART)[: fault.count]
        tables[fault.table] = _rewrite(tables[fault.table], fault.field, rows, spoil)
    return tables


def _rewrite(table: pa.Table, field: str, rows: range, spoil: Callable[[str], str]) -> pa.Table:
    column = table[field].combine_chunks()
    spoiled = pa.array([spoil(column[row].as_py()) for row in rows])
    column = pc.replace_with_mask(column, np.isin(np.arange(len(table)), rows), spoiled)
    return table.set_column(table.column_names.index(field), field, column)


def _lose_journal_headers(bkpf: pa.Table) -> pa.Table:
    """Journal entries have two lines each, which makes the number of orphans certain."""
    lost = np.flatnonzero(pc.equal(bkpf["BLART"], "SA"))[:_LOST_HEADERS]
    return bkpf.take(np.delete(np.arange(len(bkpf)), lost))


def _add_day_limit(t052: pa.Table) -> pa.Table:
    """A second row for one payment term is legal in SAP, and doubles the rows joined to it."""
    terms = t052.filter(pc.equal(t052["ZTERM"], "NT30"))
    return pa.concat_tables([t052, _rewrite(terms, "ZTAGG", range(len(terms)), lambda _: "15")])
