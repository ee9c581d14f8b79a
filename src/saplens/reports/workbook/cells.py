"""The one place where a value becomes a cell: text stays text, and nothing is lost silently."""

import math
from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from xlsxwriter.format import Format
from xlsxwriter.utility import quote_sheetname
from xlsxwriter.workbook import Workbook
from xlsxwriter.worksheet import Worksheet

from saplens.reports.sheets import PERCENT, Cell, Link, NumberStyle, Sparkline
from saplens.reports.workbook import theme
from saplens.reports.workbook.worksheets import HEADER_ROW, FormattedValue

EXCEL_DIGITS = 15
EXCEL_TEXT = 32_767  # in UTF-16 units
FIRST_DATE = date(1900, 3, 1)  # Excel takes 1900 for a leap year, and has no earlier dates
BLOCKS = "▁▂▃▄▅▆▇█"
CONVENTIONS = (  # for the Legend
    ("Numbers as text", "Excel keeps 15 digits, so longer numbers are written as text, in full."),
    ("Dates as text", "So are dates before March 1900, and values that are no valid date."),
)

ExcelValue = str | int | float | Decimal | date | time | datetime


def format_code(number: NumberStyle) -> str:
    if number.places is None:
        return "General"
    digits = f"{'#,##0' if number.thousands else '0'}.{'0' * number.places}".rstrip(".")
    code = f"{digits}%" if number.percent else digits
    return f'+{code};-{code};"–"' if number.signed else code


def excel_value(value: ExcelValue) -> tuple[ExcelValue, str]:
    """The value as a cell can hold it, which is text if Excel would alter it, and its format."""
    if isinstance(value, str):
        return _text(value), ""
    if isinstance(value, bool):
        return ("yes" if value else "no"), ""
    if isinstance(value, float):
        if not math.isfinite(value):
            return str(value), ""
        return value, "#,##0.00" if value == 0 or 0.1 <= abs(value) < 1e13 else "General"
    if isinstance(value, (date, time)):
        return _date_or_time(value)
    return _exact_number(value if isinstance(value, Decimal) else int(value))


def _text(text: str) -> str:
    if len(text) > EXCEL_TEXT // 2 and len(units := text.encode("utf-16-le")) > 2 * EXCEL_TEXT:
        remark = f"… [cut: {len(text):,} characters in all]"
        return units[: 2 * (EXCEL_TEXT - len(remark))].decode("utf-16-le", "ignore") + remark
    return text if text.isascii() else text.encode(errors="replace").decode()


def _exact_number(number: int | Decimal) -> tuple[ExcelValue, str]:
    if isinstance(number, int):
        return (number, "#,##0") if abs(number) < 10**EXCEL_DIGITS else (str(number), "")
    whole, _, fraction = (text := format(number, "f")).partition(".")
    digits = (whole + fraction.rstrip("0")).lstrip("-0")
    if not number.is_finite() or len(digits) > EXCEL_DIGITS or len(fraction) > 30:
        return text, ""
    return float(number), f"#,##0.{'0' * len(fraction)}".rstrip(".")


def _date_or_time(value: date | time) -> tuple[ExcelValue, str]:
    if not isinstance(value, datetime | time):
        return (value, "yyyy-mm-dd") if value >= FIRST_DATE else (value.isoformat(), "")
    too_early = isinstance(value, datetime) and value.date() < FIRST_DATE
    if too_early or value.tzinfo or value.microsecond % 1000:
        return str(value), ""
    clock = "hh:mm:ss.000" if value.microsecond else "hh:mm:ss"
    return value, f"yyyy-mm-dd {clock}" if isinstance(value, datetime) else clock


def displayed_text(value: Cell) -> str:
    """Roughly what a reader sees, for fitting widths and heights."""
    if isinstance(value, Link):
        return value.text
    if isinstance(value, Sparkline):
        return _blocks(value)
    if isinstance(value, float):
        return f"{value:,.2f}" if value == 0 or 0.1 <= abs(value) < 1e13 else f"{value:.6g}"
    if isinstance(value, int | Decimal):
        return f"{value:,}"
    return "" if value is None else str(value)


def _blocks(sparkline: Sparkline) -> str:
    tallest = max(sparkline.heights, default=0) or 1
    return "".join([BLOCKS[math.ceil(7 * height / tallest)] for height in sparkline.heights])


class CellWriter:
    """Writes cells in one style. A workbook's formats are made once, on first use."""

    def __init__(self, book: Workbook, tabs: Mapping[str, str], style: Mapping[str, Any]) -> None:
        self._book, self._tabs, self._style = book, tabs, style
        self._formats: dict[str, Format] = {}
        self._is_percent = style.get("num_format") == format_code(PERCENT)

    def with_style(self, **style: Any) -> "CellWriter":
        return CellWriter(self._book, self._tabs, {**self._style, **style})

    def format(self, number_format: str = "") -> Format:
        if number_format not in self._formats:
            own = {"num_format": number_format} if number_format else {}
            self._formats[number_format] = self._book.add_format({**own, **self._style})
        return self._formats[number_format]

    def formatted(self, value: Cell) -> FormattedValue:
        if isinstance(value, str):
            return _text(value), self.format()
        if value is None:
            return None, None
        if isinstance(value, Link):
            return self._link(value)
        stored, number_format = excel_value(
            _blocks(value) if isinstance(value, Sparkline) else value
        )
        if self._is_percent and isinstance(stored, float) and _is_nearly_none_or_all(stored):
            # One bad row in a million must not be rounded away.
            return stored, self._overriding_format('"<0.1%"' if stored < 0.5 else '">99.9%"')
        return stored, self.format(number_format)

    def write(self, sheet: Worksheet, row: int, column: int, value: Cell) -> None:
        content, style = self.formatted(value)
        if isinstance(value, Link) and value.sheet in self._tabs:
            cell = "A1" if value.row is None else f"A{HEADER_ROW + 1 + value.row}"
            target = f"internal:{quote_sheetname(self._tabs[value.sheet])}!{cell}"
            sheet.write_url(row, column, target, style)
        if isinstance(content, str):
            sheet.write_string(row, column, content, style)
        elif isinstance(content, date | time):
            sheet.write_datetime(row, column, content, style)
        elif content is not None:
            sheet.write_number(row, column, content, style)

    def _overriding_format(self, number_format: str) -> Format:
        """A format that overrules the column's own."""
        if number_format not in self._formats:
            self._formats[number_format] = self.with_style(num_format=number_format).format()
        return self._formats[number_format]

    def _link(self, link: Link) -> FormattedValue:
        if link.sheet not in self._tabs:
            return self.formatted(link.text)
        if "link" not in self._formats:
            self._formats["link"] = self._book.add_format({**self._style, **theme.LINK})
        return _text(link.text), self._formats["link"]


def _is_nearly_none_or_all(share: float) -> bool:
    return 0 < share < 0.0005 or 0.9995 <= share < 1
