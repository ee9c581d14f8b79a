"""A report's sheets as JSON for the page's script, with no digit lost on the way."""

from decimal import Decimal
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json  # five times as fast as json, on millions of cells

from saplens.reports.sheets import Cell, Cells, Column, Link, Page, Section, Sheet, Sparkline

if TYPE_CHECKING:
    from saplens.reports.profile import ProfileReport

LARGEST_EXACT = 2**53  # JavaScript rounds larger integers


def report_json(report: "ProfileReport") -> bytes:
    tables = [vars(each) | {"tone": each.tone.name.lower()} for each in report.assessment.tables]
    about = Page("About", "About this run", report.notes)
    data = {
        "tables": tables,
        "sheets": [_sheet(each) for each in (*report.sheets[1:], about)],  # all but the Overview
        "failures": report.assessment.failures,
        "history": report.history,
        "started": report.assessment.runs[-1],
    }
    return to_json(data, inf_nan_mode="strings")


def _sheet(sheet: Sheet | Page) -> dict[str, Any]:
    heading = {name: getattr(sheet, name) for name in ("name", "title", "note", "warning")}
    if isinstance(sheet, Page):
        return heading | {"sections": [_section(each) for each in sheet.sections if each.rows]}
    charts = [
        vars(chart) | {"rows": (chart.rows and (chart.rows.start, chart.rows.stop)) or None}
        for chart in sheet.charts
    ]
    return heading | _table(sheet) | {"charts": charts, "leads": sheet.leads}


def _section(section: Section) -> dict[str, Any]:
    heading = {"title": section.title, "headers": section.headers}
    return heading | _table(Sheet("", "", section.columns, section.rows))


def _table(sheet: Sheet) -> dict[str, Any]:
    """Column by column, which compresses far better."""
    shown = [
        {
            **{name: getattr(column, name) for name in ("header", "meaning", "format", "group")},
            **{name: getattr(column, name) for name in ("align", "bar", "editable")},
            "tone": column.tone and column.tone.name.lower(),
            "tones": {text: tone.name.lower() for text, tone in column.tones.items()},
            "cells": _cells(cells),
        }
        for column, cells in zip(sheet.columns, sheet.by_column, strict=True)
        if not column.hidden
    ]
    return {"size": len(sheet.rows), "columns": shown}


def _cells(cells: Cells) -> list[Any]:
    """Most columns need no change, which their types and distinct values show."""
    types = cells.types
    if Decimal not in types and not (int in types and any(map(_needs_text, cells.distinct))):
        return cells
    return [{"exact": format(Decimal(c), "f")} if _needs_text(c) else c for c in cells]


def _needs_text(cell: Cell) -> bool:
    return isinstance(cell, Decimal) or (isinstance(cell, int) and abs(cell) > LARGEST_EXACT)


def displayed(cell: Cell, column: Column) -> str:
    """A cell's text, for a view without a script."""
    if cell is None or isinstance(cell, Sparkline):
        return ""
    if isinstance(cell, Link):
        return cell.text
    if not isinstance(cell, int | float | Decimal):
        return str(cell)
    if (style := column.format) is None or style.places is None:
        return f"{cell:,.6g}" if isinstance(cell, float) else f"{cell:,}"
    sign, separator = "+" * style.signed, "," * style.thousands
    return format(cell, f"{sign}{separator}.{style.places}{'%' if style.percent else 'f'}")
