"""Lays out a `Sheet`: its table, sparklines and charts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import zip_longest

from xlsxwriter.utility import (
    quote_sheetname,
    xl_col_to_name,
    xl_range,
    xl_range_abs,
    xl_rowcol_to_cell,
)

from saplens.reports.sheets import Cells, Column, Link, LookupTable, Sheet, Sparkline
from saplens.reports.workbook import layout, theme
from saplens.reports.workbook.cells import CellWriter, displayed_text
from saplens.reports.workbook.charts import (
    CHART_WIDTH,
    PIXELS_PER_CHARACTER,
    ChartData,
    chart_height,
    make_chart,
)
from saplens.reports.workbook.layout import Tab
from saplens.reports.workbook.worksheets import HEADER_ROW, ROW_HEIGHT

HEADER = HEADER_ROW - 1  # XlsxWriter counts from 0
POINTS_PRINTED = 25
PIXELS_PER_ROW, PIXELS_PER_COLUMN = ROW_HEIGHT * 4 / 3, 64
WIDEST = 48  # characters
WIDEST_WRAPPED = 70
# Past this many rows, sparklines make a workbook slow to open, and block characters stand in.
MOST_SPARKLINE_ROWS = 3_000


def _draws_sparklines(cells: Cells) -> bool:
    return Sparkline in cells.types and len(cells) <= MOST_SPARKLINE_ROWS


def write_table(tab: Tab, content: Sheet) -> None:
    sheet, count, columns = tab.sheet, len(content.columns), content.by_column
    if lookup := content.lookup:
        content = replace(content, note=f"{content.note} {_lookup_note(lookup)}".strip())
        tab.book.define_name(lookup.name, f"={lookup_range(content, sheet.name)}")
    sheet.set_default_row(ROW_HEIGHT)
    widths = [_write_column(tab, content, index, values) for index, values in enumerate(columns)]
    layout.write_heading(tab, content, widths)
    _write_groups(tab, content.columns)
    _fit_heights(tab, content, columns, widths)
    _draw_lines(tab, content)
    end = count + _draw_sparklines(tab, content, columns)
    sheet.autofilter(HEADER, 0, HEADER + len(content.rows), end - 1)
    sheet.freeze_panes(HEADER + 1, content.frozen)
    if not content.rows:  # above the header, so that it is not taken for data
        tab.writer.with_style(font_color=theme.GREY).write(sheet, HEADER - 2, 0, "Nothing to list.")
        sheet.set_row(HEADER - 2, ROW_HEIGHT)

    layout.set_up_printing(sheet, sum(widths) + _draw_charts(tab, content, end + 1))
    sheet.repeat_rows(HEADER - 1, HEADER)
    if content.frozen:
        sheet.repeat_columns(0, content.frozen - 1)


def _lookup_note(lookup: LookupTable) -> str:
    key = '&"-"&'.join(xl_rowcol_to_cell(HEADER + 1, column) for column in lookup.sought)
    first, *others = lookup.results
    more = " and ".join(f"{number} gives the {each}" for number, each in enumerate(others, 3))
    formula = f"=VLOOKUP({key}, {lookup.name}, 2, FALSE)"
    return f"Beside the profile, {formula} gives the {first}{f'; {more}' if more else ''}."


def lookup_range(content: Sheet, tab_name: str) -> str:
    assert content.lookup
    last_row, last_column = HEADER + max(len(content.rows), 1), len(content.columns) - 1
    area = xl_range_abs(HEADER + 1, content.lookup.key, last_row, last_column)
    return f"{quote_sheetname(tab_name)}!{area}"


def _rows_of(content: Sheet) -> range:
    return range(HEADER + 1, HEADER + 1 + len(content.rows))


def _fit_heights(tab: Tab, content: Sheet, body: Sequence[Cells], widths: Sequence[float]) -> None:
    shown = [each for each in zip(content.columns, body, widths, strict=True) if each[2]]
    headers = [(column.header, width - 2) for column, _, width in shown]
    tab.sheet.set_row(HEADER, layout.row_height(headers) + 10)  # for the filter buttons
    wrapped = [
        map(cache(partial(_height, width - 2)), map(displayed_text, cells))
        for column, cells, width in shown
        if column.wrap and any(cells)
    ]
    tab.sheet.body_heights = list(map(max, zip(*wrapped, strict=True)))


def _height(width: float, text: str) -> float:
    return layout.row_height([(text, width)])


def _draw_lines(tab: Tab, content: Sheet) -> None:
    """As conditional formats they cost nothing per cell, and stay right after sorting."""
    if not (rows := _rows_of(content)):
        return
    dividing = [xl_col_to_name(i) for i, column in enumerate(content.columns) if column.divides]
    changes = ",".join(f"${name}{HEADER_ROW + 1}<>${name}{HEADER_ROW + 2}" for name in dividing)
    rules = [(f"OR({changes})", theme.DIVIDED)] * bool(dividing) + [("TRUE", theme.RULED)]
    for criteria, style in rules:
        rule = {"type": "formula", "criteria": criteria, "format": tab.book.add_format(style)}
        for index in range(len(content.columns)):  # LibreOffice ignores ranges that overlap
            tab.sheet.conditional_format(rows[0], index, rows[-1], index, rule)


def _write_column(tab: Tab, content: Sheet, index: int, values: Cells) -> float:
    """Writes a column from its header down, and returns its width."""
    sheet, column = tab.sheet, content.columns[index]
    align = layout.alignment(column, values.types)
    before_bar = any(each.bar for each in content.columns[index + 1 : index + 2])
    margin = {"indent": 1} if align == "right" and before_bar else {}
    writer = tab.writer.with_style(**layout.column_style(column, align) | margin)
    body = Cells([None] * len(values)) if _draws_sparklines(values) else values
    _write_body(tab, content, index, body, writer)

    header = tab.writer.with_style(**layout.column_style(Column(""), align) | margin | theme.HEADER)
    header.write(sheet, HEADER, index, column.header)
    width = column.width or _fitted_width(column, values) + len(margin)
    sheet.set_column(index, index, width, None, {"hidden": column.hidden})
    if content.rows:
        tab.add_rules(column, index, _rows_of(content))
    return 0 if column.hidden else width


def _write_body(tab: Tab, content: Sheet, index: int, values: Cells, writer: CellWriter) -> None:
    blank = None, writer.format() if content.columns[index].editable else None
    tab.sheet.add_to_body(index, values, writer.formatted, blank)
    # XlsxWriter makes charts and links only from cells that it has written itself.
    every_row = range(len(values))
    charted = [chart.rows or every_row for chart in content.charts]
    for position in every_row if Link in values.types else set().union(*charted):
        writer.write(tab.sheet, HEADER + 1 + position, index, values[position])


def _fitted_width(column: Column, values: Cells) -> float:
    """Long texts are cut off on screen, but a number that is too wide would show as ####."""
    distinct = values.distinct
    longest = max((len(cell) for cell in distinct if isinstance(cell, str)), default=0)
    figure = max((len(displayed_text(c)) for c in distinct if not isinstance(c, str)), default=0)
    if column.format:
        figure += 2 if column.format.percent else column.format.places or 0
    word = max(map(len, column.header.split()), default=0)
    text = min(longest, WIDEST_WRAPPED if column.wrap else WIDEST)
    return max(text + 3, figure + 2, word + 3, 13 if column.bar else 8)


def _write_groups(tab: Tab, columns: Sequence[Column]) -> None:
    for row in range(3, HEADER):
        tab.sheet.set_row(row, 1)
    if not any(column.group for column in columns):
        return
    tab.sheet.set_row(HEADER - 1, 17)
    plain = tab.writer.with_style(**theme.GROUP)
    first = plain.with_style(indent=1)
    later = first.with_style(left=5, left_color="#FFFFFF")
    for index, column in enumerate(columns):
        if index and column.group == columns[index - 1].group:
            tab.sheet.write_blank(HEADER - 1, index, None, plain.format())
        else:
            (later if index else first).write(tab.sheet, HEADER - 1, index, column.group)


def _draw_sparklines(tab: Tab, content: Sheet, columns: Sequence[Cells]) -> int:
    """Returns how many hidden columns hold their numbers.

    The numbers stand in the sparkline's own row, inside the filter, and every row has a sparkline
    even if it is empty: so each chart still shows its row after the sheet is sorted.
    """
    sheet, start = tab.sheet, len(content.columns)
    rows = _rows_of(content)
    for index, values in enumerate(columns):
        if not _draws_sparklines(values):
            continue
        heights = [cell.heights if isinstance(cell, Sparkline) else () for cell in values]
        end = start + 1 + max(map(len, heights))  # an empty first bar makes a margin
        for number, bars in enumerate(zip_longest(*map(_scaled, heights)), start + 1):
            sheet.add_to_body(number, Cells(bars), lambda bar: (bar, None))
        for number in range(start, end):
            sheet.write_string(HEADER, number, f"{content.columns[index].header} {number - start}")
        sheet.set_column(start, end - 1, 6, None, {"hidden": True})
        places = {
            "location": [xl_rowcol_to_cell(row, index) for row in rows],
            "range": [xl_range(row, start, row, end - 1) for row in rows],
        }
        style = {"type": "column", "series_color": theme.BLUE, "show_hidden": True}
        scale = {"min": 0, "max": 1.25}  # leaves a gap to the row above
        sheet.add_sparkline(rows[0], index, {**places, **style, **scale})
        start = end
    return start - len(content.columns)


def _scaled(bars: Sequence[float]) -> list[float]:
    tallest = max(bars, default=0) or 1
    return [round(bar / tallest, 3) for bar in bars]


def _draw_charts(tab: Tab, content: Sheet, column: int) -> float:
    """Draws them one below the other, and returns the width they take, in characters."""
    charts = [each for each in content.charts if content.rows and each.rows != range(0)]
    positions = range(len(content.columns))
    data = ChartData(tab.sheet.name, HEADER, positions, content.columns, content.rows)
    top = 0
    for chart in charts:
        place = {"y_offset": top, "object_position": 3}
        tab.sheet.insert_chart(HEADER_ROW, column, make_chart(tab.book, data, chart), place)
        top += chart_height(chart, data) + 16
    if charts and content.holds_points:
        last_row = HEADER + max(math.ceil(top / PIXELS_PER_ROW) + 1, POINTS_PRINTED)
        tab.sheet.print_area(0, 0, last_row, column + math.ceil(CHART_WIDTH / PIXELS_PER_COLUMN))
    return CHART_WIDTH / PIXELS_PER_CHARACTER if charts else 0
