"""The Column Profile sheet: a row per column."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from saplens.checks import Severity
from saplens.reports.files import cell_text
from saplens.reports.metadata import LOOKUP_COLUMNS, lookup_cells
from saplens.reports.sheets import (
    DECIMAL,
    PERCENT,
    PLAIN,
    Cell,
    Column,
    NumberStyle,
    Sheet,
    Sparkline,
    Tone,
)
from saplens.results import HIDDEN, ColumnProfile, Run

NAME = "Column Profile"
BARS = 20
HIDDEN_TONE = {HIDDEN: Tone.MUTED}


class Figure(NamedTuple):
    """A column of the sheet, and how to get its cell from a profile."""

    column: Column
    of: Callable[[ColumnProfile], Cell]
    part: str = ""  # such as "numbers": a column without that part has no such figure


def _typed(path: str) -> Callable[[ColumnProfile], Cell]:
    stored = attrgetter(path)
    return lambda column: column.typed(stored(column))


def _quantile(name: str) -> Callable[[ColumnProfile], Cell]:
    """Shown like the mean, not with every decimal place that interpolation has added."""

    def of(column: ColumnProfile) -> Cell:
        stored = getattr(column.numbers, name)
        return float(stored) if len(stored) <= sys.float_info.dig else column.typed(stored)

    return of


def _extreme(name: str) -> Callable[[ColumnProfile], Cell]:
    return lambda column: (
        HIDDEN if column.masked and column.filled else column.typed(getattr(column, name))
    )


def share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _distribution(column: ColumnProfile) -> Sparkline | None:
    if column.masked or not column.filled:
        return None
    if column.histogram:
        low, high = map(column.typed, (column.histogram.low, column.histogram.high))
        counts, span = column.histogram.counts, (cell_text(low), cell_text(high))
    elif column.dates and column.dates.months:
        first, last = column.dates.months.values[0], column.dates.months.values[-1]
        counts, span = _every_month(column), (f"{first[:4]}-{first[4:]}", f"{last[:4]}-{last[4:]}")
    else:
        counts, span = _most_frequent(column), None
    if (step := math.ceil(len(counts) / BARS)) > 1:
        counts = tuple(sum(counts[start : start + step]) for start in range(0, len(counts), step))
    return Sparkline(counts, span) if counts else None


def _most_frequent(column: ColumnProfile) -> tuple[int, ...]:
    """Nothing for document numbers and the like, whose bars would all be the same height."""
    if column.distinct <= BARS:
        return column.values.counts
    counts = tuple(count for value, count in islice(column.values, BARS) if value.strip("0"))
    return counts if counts and counts[0] > max(2 * counts[-1], column.filled / 100) else ()


def _every_month(column: ColumnProfile) -> tuple[int, ...]:
    """Months without rows are gaps in the chart, not left out of it."""
    months = column.dates.months if column.dates else ()
    rows = {int(month[:4]) * 12 + int(month[4:]): count for month, count in months}
    return tuple(rows.get(month, 0) for month in range(min(rows), max(rows) + 1))


def _documented_type(column: ColumnProfile) -> str | None:
    if not (field := column.declared):
        return None
    return (
        f"{field.documented_type}, built in" if field.has_built_in_type else field.documented_type
    )


def _remark(column: ColumnProfile) -> str | None:
    remarks = (
        column.unreliable and f"Unreliable: {column.unreliable}",
        column.masked and f"Masked: {column.masked}",
        column.not_finite and f"{column.not_finite:,} rows hold NaN or infinity",
    )
    return "; ".join(remark for remark in remarks if remark) or None


def _group(name: str, *figures: Figure, part: str = "") -> tuple[Figure, ...]:
    return tuple(Figure(replace(each.column, group=name), each.of, part) for each in figures)


AT_A_GLANCE = (
    *_group(
        "Field",
        Figure(Column("Field"), attrgetter("field")),
        Figure(Column("Table", divides=True), attrgetter("table")),
        Figure(
            Column("Documented Type", "The type in SAP's dictionary, with length and decimals."),
            _documented_type,
        ),
    ),
    *_group(
        "At a glance",
        Figure(Column("Rows", "Null + Initial + Filled."), attrgetter("rows")),
        Figure(
            Column("% Filled", "Filled rows, of all rows.", PERCENT, bar=True),
            lambda column: share(column.filled, column.rows),
        ),
        Figure(
            Column("Distinct", "Different values, the initial one included and null not."),
            attrgetter("distinct"),
        ),
        Figure(
            Column(
                "Distribution",
                "Numbers from low to high, dates from early to late, codes by frequency.",
                width=19,
            ),
            _distribution,
        ),
        Figure(
            Column(
                "Minimum",
                "Of the filled values for texts and dates; of all values for numbers.",
                width=19,
                align="right",
                tones=HIDDEN_TONE,
            ),
            _extreme("minimum"),
        ),
        Figure(Column("Maximum", width=19, align="right", tones=HIDDEN_TONE), _extreme("maximum")),
    ),
)
FINDINGS = Column(
    "Findings",
    "The column's errors and warnings on Findings.",
    PLAIN,
    group="At a glance",
    tone=Tone.BAD,
)
IN_DETAIL = (
    *_group(
        "Counts",
        Figure(Column("Filled", "Rows with a value, valid or not."), attrgetter("filled")),
        Figure(
            Column("Initial", "Rows with SAP's empty value: a blank, zero or 00000000."),
            attrgetter("initial"),
        ),
        Figure(Column("Null", "Rows with the database's NULL."), attrgetter("nulls")),
        Figure(
            Column("Invalid", "Rows whose value doesn't fit the type, such as 30 February."),
            attrgetter("invalid"),
        ),
        Figure(Column("Occur Once", "Values found in exactly one row."), attrgetter("once")),
    ),
    *_group(
        "Numbers, as stored",
        Figure(
            Column(
                "Sum (control total)",
                "Stored values added up whatever their currency or unit, to check a load against."
                " It is not money: see Totals.",
            ),
            _typed("numbers.sum"),
        ),
        Figure(
            Column("Mean", "Zeros count, here and in the figures beside it."),
            attrgetter("numbers.mean"),
        ),
        Figure(
            Column("Standard Deviation", "Of a sample: divided by n − 1."),
            attrgetter("numbers.std"),
        ),
        Figure(Column("5th Percentile"), _quantile("p05")),
        Figure(Column("Lower Quartile"), _quantile("q1")),
        Figure(Column("Median"), _quantile("median")),
        Figure(Column("Upper Quartile"), _quantile("q3")),
        Figure(Column("95th Percentile"), _quantile("p95")),
        Figure(
            Column("Skew", "Above 0, a tail of high values.", DECIMAL), attrgetter("numbers.skew")
        ),
        Figure(
            Column("Kurtosis", "The higher, the more extreme values.", DECIMAL),
            attrgetter("numbers.kurtosis"),
        ),
        Figure(
            Column("Outliers", "Rows over 1.5 interquartile ranges beyond the quartiles."),
            attrgetter("numbers.outliers"),
        ),
        part="numbers",
    ),
    *_group(
        "Dates",
        Figure(Column("Latest Date", "The latest other than 9999-12-31."), _typed("dates.latest")),
        Figure(Column("Open Ended", "Rows dated 9999-12-31."), attrgetter("dates.open_ended")),
        part="dates",
    ),
    *_group(
        "Length",
        Figure(
            Column("Shortest", "In characters, of the filled values."),
            attrgetter("lengths.shortest"),
        ),
        Figure(Column("Longest"), attrgetter("lengths.longest")),
        Figure(Column("Mean Length", format=NumberStyle(1)), attrgetter("lengths.mean")),
        part="lengths",
    ),
    *_group(
        "Type",
        Figure(
            Column("% Conforming", "Filled rows that fit the documented type.", PERCENT),
            attrgetter("conforming_share"),
        ),
        Figure(
            Column("Inferred Type", "What the values look like. The documented type still rules."),
            lambda column: column.inferred_type or None,
        ),
        Figure(
            Column("% Inferred", "Filled rows that have the inferred type.", PERCENT),
            attrgetter("inferred_share"),
        ),
    ),
    *_group(
        "Meaning",
        Figure(
            Column("SAP Field", "The standard field, where the column has another name."),
            lambda c: c.meaning.sap_field if c.meaning.sap_field not in ("", c.field) else None,
        ),
        Figure(
            Column("Meaning", "What the column holds. Masking, drift and models go by this."),
            lambda column: (
                column.meaning.category.replace("_", " ") if column.meaning.evidence else None
            ),
        ),
        Figure(Column("Known From"), lambda column: str(column.meaning.evidence) or None),
        Figure(
            Column(
                "Built In",
                "What comes from saplens's model-written catalogue, and not from your dictionary.",
            ),
            lambda column: (
                ", ".join(column.definition.built_in) or None if column.definition else None
            ),
        ),
    ),
    *_group("", Figure(Column("Remarks"), _remark)),
)


def column_profile_sheet(run: Run) -> Sheet:
    serious = Counter((f.table, f.field) for f in run.findings if f.severity is not Severity.INFO)
    columns = (
        *(replace(column, group="Field") for column in LOOKUP_COLUMNS),
        *(figure.column for figure in AT_A_GLANCE),
        FINDINGS,
        *(figure.column for figure in IN_DETAIL),
    )
    profiles = run.columns

    @cache
    def having(part: str) -> list[tuple[int, ColumnProfile]]:
        return [each for each in enumerate(profiles) if getattr(each[1], part) is not None]

    def cells_of(figure: Figure) -> Iterable[Cell]:
        if not figure.part:
            return map(figure.of, profiles)
        cells: list[Cell] = [None] * len(profiles)
        for place, each in having(figure.part):
            cells[place] = figure.of(each)
        return cells

    cells = (
        *zip(*(lookup_cells(each.definition) for each in profiles), strict=True),
        *map(cells_of, AT_A_GLANCE),
        (serious.get((each.table, each.field)) for each in profiles),
        *map(cells_of, IN_DETAIL),
    )
    rows = list(zip(*cells, strict=True))
    note = "SAP writes a blank or zeros where other systems write NULL. Filled leaves out both."
    return Sheet(NAME, "What each column holds", columns, rows, note, frozen=4)
