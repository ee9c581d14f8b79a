"""Lays out a `Sheet`."""

from collections.abc import Sequence

from xlsxwriter.utility import quote_sheetname, xl_range, xl_range_abs, xl_rowcol_to_cell

from saplens.reports.workbook import layout, theme
from saplens.reports.workbook.cells import shown
from saplens.reports.workbook.charts import draw_charts
from saplens.reports.workbook.layout import Canvas
from saplens.reports.workbook.sheets import HEADER_ROW, Cell, Column, Sheet, Sparkline

HEADER = HEADER_ROW - 1  # XlsxWriter counts from 0
WIDEST = 48
WRAPPED = 70
ROWS_TO_MEASURE = 2_000
# Past this many rows, sparklines make a workbook slow to open, and block characters stand in.
MOST_SPARKLINE_ROWS = 3_000


def write_table(canvas: Canvas, content: Sheet) -> None:
    sheet, count = canvas.sheet, len(content.columns)
    rows = range(HEADER + 1, HEADER + 1 + len(content.rows))
    widths = [_write_column(canvas, content, index) for index in range(count)]
    layout.write_heading(canvas, content, widths)
    _write_groups(canvas, content.columns)
    headers = [
        (each.header, width - 4)
        for each, width in zip(content.columns, widths, strict=True)
        if width
    ]
    sheet.set_row(HEADER, layout.height_of(headers) + 4)

    hidden = _draw_sparklines(canvas, content)
    sheet.autofilter(HEADER, 0, HEADER + len(rows), count + hidden - 1)
    sheet.freeze_panes(HEADER + 1, content.frozen)
    if rows:
        rule = {
            "type": "formula",
            "criteria": "TRUE",
            "format": canvas.book.add_format(theme.RULED),
        }
        sheet.conditional_format(rows[0], 0, rows[-1], count - 1, rule)
    else:
        canvas.pen.restyled(font_color=theme.GREY, indent=1).write(sheet, HEADER - 2, 0, "None.")
        sheet.set_row(HEADER - 2, 18)
    if content.range_name:
        area = xl_range_abs(HEADER + 1, content.range_start, HEADER + max(len(rows), 1), count - 1)
        canvas.book.define_name(content.range_name, f"={quote_sheetname(sheet.name)}!{area}")

    layout.set_up_printing(sheet, sum(widths) + draw_charts(canvas, content, count + hidden + 1))
    sheet.repeat_rows(HEADER - 1, HEADER)
    if content.frozen:
        sheet.repeat_columns(0, content.frozen - 1)


def _write_column(canvas: Canvas, content: Sheet, index: int) -> float:
    """Writes a column from its header down, and returns its width."""
    sheet, column = canvas.sheet, content.columns[index]
    values = layout.values_in(content.rows, index)
    align = layout.alignment(column, values)
    look = layout.look_of(column, align)
    pen = canvas.pen.restyled(**look)
    drawn = _has_sparklines(content, index)
    for number, row in enumerate(content.rows, HEADER + 1):
        if (value := row[index]) is not None and not drawn:
            pen.write(sheet, number, index, value)
        elif column.editable:
            sheet.write_blank(number, index, None, pen.format())

    # The filter button covers the right end of a header.
    header = {"align": align, "indent": {"left": 1, "right": 2}.get(align, 0)}
    canvas.pen.restyled(**theme.HEADER, **header).write(sheet, HEADER, index, column.header)
    width = column.width or _fitted_width(column, values)
    sheet.set_column(index, index, width, None, {"hidden": column.hidden})
    if content.rows:
        canvas.decorate(column, index, range(HEADER + 1, HEADER + 1 + len(content.rows)))
    return 0 if column.hidden else width


def _fitted_width(column: Column, values: Sequence[Cell]) -> float:
    """Long texts are cut off on screen, but a number that is too wide would show as ####."""
    texts = [value for value in values if isinstance(value, str)]
    others = {type(value): value for value in values if not isinstance(value, str)}
    figures = [value for value in values if type(value) in others and hasattr(value, "real")]
    extremes = [min(figures), max(figures)] if figures else []  # type: ignore[type-var]
    sample = [*figures[:: len(figures) // ROWS_TO_MEASURE + 1], *extremes, *others.values()]
    longest = min(max(map(len, texts), default=0), WRAPPED if column.wrap else WIDEST)
    figure = max((len(shown(value)) for value in sample), default=0)
    figure += 2 if "%" in column.format else column.format.partition(".")[2].count("0")
    word = max(map(len, column.header.split()), default=0)
    return max(longest * 0.98 + 3, figure + 3, word + 5.5, 14 if column.bar else 8)


def _write_groups(canvas: Canvas, columns: Sequence[Column]) -> None:
    for row in range(3, HEADER):
        canvas.sheet.set_row(row, 1)
    if not any(column.group for column in columns):
        return
    canvas.sheet.set_row(HEADER - 1, 17)
    plain = canvas.pen.restyled(**theme.GROUP)
    first = plain.restyled(left=5, left_color="#FFFFFF", indent=1)
    for index, column in enumerate(columns):
        if index and column.group == columns[index - 1].group:
            canvas.sheet.write_blank(HEADER - 1, index, None, plain.format())
        else:
            first.write(canvas.sheet, HEADER - 1, index, column.group)


def _has_sparklines(content: Sheet, index: int) -> bool:
    few = len(content.rows) <= MOST_SPARKLINE_ROWS
    return few and any(isinstance(row[index], Sparkline) for row in content.rows)


def _draw_sparklines(canvas: Canvas, content: Sheet) -> int:
    """Returns how many hidden columns hold their numbers.

    The numbers stand in the sparkline's own row, inside the filter, and every row has a sparkline
    even if it is empty: so each chart still shows its row after the sheet is sorted.
    """
    sheet, start = canvas.sheet, len(content.columns)
    rows = range(HEADER + 1, HEADER + 1 + len(content.rows))
    for index in range(len(content.columns)):
        if not _has_sparklines(content, index):
            continue
        cells = [row[index] for row in content.rows]
        heights = [cell.heights if isinstance(cell, Sparkline) else () for cell in cells]
        end = start + max(1, *map(len, heights))
        for row, bars in zip(rows, heights, strict=True):
            sheet.write_row(row, start, bars)
        for number in range(start, end):
            sheet.write_string(
                HEADER, number, f"{content.columns[index].header} {number - start + 1}"
            )
        sheet.set_column(start, end - 1, 6, None, {"hidden": True})
        places = {
            "location": [xl_rowcol_to_cell(row, index) for row in rows],
            "range": [xl_range(row, start, row, end - 1) for row in rows],
        }
        look = {"type": "column", "series_color": theme.BLUE, "min": 0, "show_hidden": True}
        sheet.add_sparkline(rows[0], index, {**places, **look})
        start = end
    return start - len(content.columns)
