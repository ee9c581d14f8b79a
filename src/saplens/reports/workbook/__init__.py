"""Renders a report as an Excel workbook. Also offers the names that a sheet of your own needs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path

from xlsxwriter.workbook import Workbook

from saplens.errors import SaplensError
from saplens.reports.files import replacing
from saplens.reports.profile import profile_report
from saplens.reports.sheets import (
    DECIMAL,
    PERCENT,
    PLAIN,
    Cell,
    Chart,
    Column,
    Link,
    NumberStyle,
    Page,
    Report,
    Row,
    Section,
    Sheet,
    Sparkline,
    Tone,
)
from saplens.reports.workbook import theme
from saplens.reports.workbook.cells import CellWriter
from saplens.reports.workbook.layout import Tab, write_page
from saplens.reports.workbook.tables import write_table
from saplens.reports.workbook.worksheets import (
    HEADER_ROW,
    QuickWorkbook,
    TableWorksheet,
    TextWorksheet,
)
from saplens.results import Run
from saplens.store.runs import gc_paused

__all__ = [
    "DECIMAL",
    "HEADER_ROW",
    "PERCENT",
    "PLAIN",
    "Cell",
    "Chart",
    "Column",
    "Link",
    "NumberStyle",
    "Page",
    "Report",
    "Row",
    "Section",
    "Sheet",
    "Sparkline",
    "Tone",
    "write_report",
    "write_sheets",
    "write_workbook",
]

ROWS_PER_SHEET = 1_048_576 - HEADER_ROW
MOST_COLUMNS = 16_384
LONGEST_NAME = 31


@gc_paused()
def write_report(report: Report, path: str | Path) -> Path:
    """Write a report as a workbook, which appears whole or not at all."""
    with replacing(Path(path)) as file:
        file.write(render(report))
    return Path(path)


@gc_paused()  # or Python searches the whole run for cycles while the rows pile up
def write_workbook(run: Run, path: str | Path, extra: Sequence[Sheet | Page] = ()) -> Path:
    """Write a run's workbook. Extra sheets get a link on the Overview and lines in the Legend."""
    return write_report(profile_report(run, extra), path)


def write_sheets(path: str | Path, sheets: Sequence[Sheet | Page]) -> Path:
    """Write sheets that belong to no run."""
    return write_report(Report(sheets[0].title, sheets), path)


def render(report: Report) -> bytes:
    """The workbook's content. A table with more rows than Excel allows takes further sheets."""
    book = QuickWorkbook(content := BytesIO(), {"in_memory": True})
    book.set_properties({"title": report.title, "comments": "Written by saplens"})
    _add_sheets(book, report)
    book.close()
    return content.getvalue()


def _add_sheets(book: Workbook, report: Report) -> None:
    warned = report.sheets
    if report.warning:
        warned = [replace(s, warning=f"{report.warning} {s.warning}".strip()) for s in warned]
    parts = [part for sheet in warned for part in _within_limits(sheet)]
    names = tab_names([part.name for part in parts])
    first_tabs = {part.name: name for part, name in reversed([*zip(parts, names, strict=True)])}
    writer = CellWriter(book, first_tabs, theme.BODY)
    for part, name in zip(parts, names, strict=True):
        if isinstance(part, Page):
            write_page(Tab(book, book.add_worksheet(name, TextWorksheet), writer), part)
        else:
            write_table(Tab(book, book.add_worksheet(name, TableWorksheet), writer), part)


def _within_limits(sheet: Sheet | Page) -> Iterator[Sheet | Page]:
    if isinstance(sheet, Sheet) and len(sheet.columns) > MOST_COLUMNS:
        raise SaplensError(f"{sheet.name} has more than the {MOST_COLUMNS:,} columns Excel allows.")
    if isinstance(sheet, Page) or len(sheet.rows) <= ROWS_PER_SHEET:
        yield sheet
        return
    for start in range(0, len(sheet.rows), ROWS_PER_SHEET):
        rows = sheet.rows[start : start + ROWS_PER_SHEET]
        extent = (
            f"This sheet holds rows {start + 1:,} to {start + len(rows):,} of {len(sheet.rows):,}."
        )
        part = replace(sheet, rows=rows, charts=(), warning=f"{sheet.warning} {extent}".strip())
        yield replace(part, lookup=None) if start else part


def tab_names(wanted: Sequence[str], existing: Sequence[str] = ()) -> list[str]:
    """Names that Excel accepts: short, without its reserved signs, and unique in any case."""
    names: list[str] = []
    taken = {"history", *map(str.lower, existing)}  # Excel reserves the first
    for each in wanted:
        name = stem = re.sub(r"[\[\]:*?/\\'\x00-\x1f]", "_", each)[:LONGEST_NAME] or "Sheet"
        number = 1
        while name.lower() in taken:
            suffix = f" ({(number := number + 1)})"
            name = stem[: LONGEST_NAME - len(suffix)] + suffix
        taken.add(name.lower())
        names.append(name)
    return names
