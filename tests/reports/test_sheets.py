import re
import tempfile
from datetime import UTC, date, datetime, time
from decimal import Decimal
from zipfile import ZipFile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from saplens.errors import SaplensError
from saplens.reports import workbook
from saplens.reports.workbook import (
    PERCENT,
    Chart,
    Column,
    Link,
    NumberStyle,
    Page,
    Section,
    Sheet,
    Sparkline,
    tables,
    worksheets,
    write_sheets,
)


def one_column(values, **column):
    return Sheet("Data", "Title", [Column("Value", **column)], [[value] for value in values])


def read_back(path, values):
    write_sheets(path, [one_column(values)])
    rows = (
        CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    )
    return [row[0] for row in rows[8:]]


def xml_of(path, pattern):
    with ZipFile(path) as archive:
        return "".join(
            archive.read(n).decode() for n in archive.namelist() if re.search(pattern, n)
        )


def test_text_stays_text(tmp_path):
    texts = [
        *("=1+1", "{=1+1}", "+1", "@SUM(A1)", "#N/A", "0001", "1e5", "TRUE", " padded "),
        *("https://example.com", "mailto:a@example.com", "internal:Data!A1"),
        *("a\x00b\x1b", "_x0041_", "<r>x</r>", "a & <b>", "東京 😀"),
    ]
    assert read_back(tmp_path / "a.xlsx", texts) == texts
    assert not re.search("<f[ >]|<hyperlink", xml_of(tmp_path / "a.xlsx", "worksheets"))


def test_text_stays_text_in_titles_headers_links_and_charts(tmp_path):
    text = "=Data!$A$9"
    columns = [Column(text, group=text), Column("=y")]
    charts = [Chart("line", text, text, ("=y",)), Chart("scatter", text, "=y", ("=y",), by=text)]
    sheet = Sheet("Data", text, columns, [[text, 1]], text, text, charts=charts)
    page = Page("Page", text, [Section(text, columns, [[Link(text, "Data"), text]])], note=text)
    path = write_sheets(tmp_path / "a.xlsx", [sheet, page])
    assert not re.search("<f[ >]", xml_of(path, "worksheets"))
    assert xml_of(path, "charts/chart").count("<a:t>=Data") == 2


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (999_999_999_999_999, 999_999_999_999_999),
        (1_000_000_000_000_001, "1000000000000001"),
        (Decimal("47395066662.04"), 47395066662.04),
        (Decimal("12345678901234567890123456789.01"), "12345678901234567890123456789.01"),
        (Decimal("1E+20"), "100000000000000000000"),
        (float("nan"), "nan"),
        (float("-inf"), "-inf"),
        (date(9999, 12, 31), date(9999, 12, 31)),
        (date(1900, 3, 1), date(1900, 3, 1)),
        (date(1900, 1, 1), "1900-01-01"),
        (date(1, 1, 1), "0001-01-01"),
        (time(13, 50, 33), time(13, 50, 33)),
        (datetime(2024, 3, 2, 1, 2, 3), datetime(2024, 3, 2, 1, 2, 3)),
        (datetime(2024, 3, 2, 1, 2, 3, 4), "2024-03-02 01:02:03.000004"),
        (datetime(2024, 3, 2, tzinfo=UTC), "2024-03-02 00:00:00+00:00"),
    ],
)
def test_a_value_is_a_real_cell_unless_excel_would_alter_it(tmp_path, value, expected):
    assert read_back(tmp_path / "a.xlsx", [value]) == [expected]


@given(st.lists(st.tuples(st.integers(-(10**31), 10**31), st.integers(0, 14)), min_size=1))
def test_no_decimal_loses_a_digit(tmp_path_factory, numbers):
    decimals = [Decimal(f"{digits}E-{places}") for digits, places in numbers]
    read = read_back(tmp_path_factory.getbasetemp() / "decimals.xlsx", decimals)
    as_excel_shows = [each if isinstance(each, str) else f"{each:.15g}" for each in read]
    assert list(map(Decimal, as_excel_shows)) == decimals


def test_only_all_is_100_percent_and_only_none_is_0(tmp_path):
    path = write_sheets(tmp_path / "a.xlsx", [one_column([0, 1e-6, 0.99999, 1], format=PERCENT)])
    cells = openpyxl.load_workbook(path)["Data"]["A"][8:]
    assert [cell.number_format for cell in cells] == ["0.0%", '"<0.1%"', '">99.9%"', "0.0%"]


@pytest.mark.parametrize(
    ("number", "code"),
    [
        (NumberStyle(), "General"),
        (NumberStyle(0), "0"),
        (NumberStyle(4, thousands=True), "#,##0.0000"),
        (NumberStyle(2, percent=True), "0.00%"),
        (NumberStyle(2, signed=True), '+0.00;-0.00;"–"'),
    ],
)
def test_a_number_format_becomes_excels_code(tmp_path, number, code):
    path = write_sheets(tmp_path / "a.xlsx", [one_column([0.5], format=number)])
    assert openpyxl.load_workbook(path)["Data"]["A9"].number_format == code


@pytest.mark.parametrize("character", ["x", "😀"])
def test_a_text_too_long_for_a_cell_says_so(tmp_path, character):
    [text] = read_back(tmp_path / "a.xlsx", [character * 40_000])
    assert text.endswith(f"{character}… [cut: 40,000 characters in all]")
    assert len(text.encode("utf-16-le")) <= 2 * 32_767


def test_rows_past_the_limit_go_on_over_further_sheets(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "ROWS_PER_SHEET", 4)
    book = openpyxl.load_workbook(write_sheets(tmp_path / "a.xlsx", [one_column(range(10))]))
    assert book.sheetnames == ["Data", "Data (2)", "Data (3)"]
    assert [cell.value for sheet in book for cell in sheet["A"][8:]] == list(range(10))
    assert book["Data (3)"]["A3"].value == "This sheet holds rows 9 to 10 of 10."


def test_sheet_names_are_made_legal_and_links_follow(tmp_path):
    names = ["/BIC/AZSALES00", "data", "DATA", "History", "x" * 40, "'a'"]
    sheets = [Sheet(name, name, [Column("To")], [[Link("go", names[0], 0)]]) for name in names]
    book = openpyxl.load_workbook(write_sheets(tmp_path / "a.xlsx", sheets))
    assert book.sheetnames == ["_BIC_AZSALES00", "data", "DATA (2)", "History (2)", "x" * 31, "_a_"]
    assert book["data"]["A9"].hyperlink.location.replace("'", "") == "_BIC_AZSALES00!A9"


def test_a_table_is_ready_to_filter_edit_and_print(tmp_path):
    columns = [Column("Id", hidden=True), Column("Say", editable=True, choices=("keep", "drop"))]
    sheet = Sheet("Data", "Title", columns, [["a", None], ["b", "keep"]], frozen=1)
    written = openpyxl.load_workbook(write_sheets(tmp_path / "a.xlsx", [sheet]))["Data"]
    assert (written.freeze_panes, written.auto_filter.ref) == ("B9", "A8:B10")
    assert written.column_dimensions["A"].hidden
    assert written["B9"].number_format == "@"
    [rule] = written.data_validations.dataValidation
    assert (str(rule.sqref), rule.formula1) == ("B9:B10", '"keep,drop"')
    assert written.print_title_rows == "$7:$8"


@pytest.mark.filterwarnings("ignore:.*extension is not supported")
def test_a_sparkline_reads_its_own_row_so_that_sorting_keeps_it_right(tmp_path):
    path = write_sheets(tmp_path / "a.xlsx", [one_column([Sparkline([1, 2, 3]), None])])
    places = re.findall(r"<xm:f>Data!(.*?)</xm:f><xm:sqref>(.*?)<", xml_of(path, "worksheets"))
    assert places == [("B9:E9", "A9"), ("B10:E10", "A10")]
    assert openpyxl.load_workbook(path)["Data"].auto_filter.ref == "A8:E10"


def test_block_characters_stand_in_for_very_many_sparklines(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MOST_SPARKLINE_ROWS", 1)
    assert read_back(tmp_path / "a.xlsx", [Sparkline([0, 1, 100])] * 2) == ["▁▂█"] * 2


def test_a_chart_has_a_series_per_group(tmp_path):
    rows = [["a", 1, 2], ["a", 2, 3], ["b", 3, 1]]
    chart = Chart("scatter", "Segments", "X", ("Y",), by="Group")
    sheet = Sheet("Data", "", [*map(Column, ("Group", "X", "Y"))], rows, charts=[chart])
    xml = xml_of(write_sheets(tmp_path / "a.xlsx", [sheet]), "charts/chart")
    assert re.findall("<c:yVal><c:numRef><c:f>Data!(.*?)<", xml) == ["$C$9:$C$10", "$C$11"]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "a.xlsx").write_text("old")
    with pytest.raises(TypeError):
        write_sheets(path, [one_column([object()])])
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_workbook_needs_no_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert read_back(tmp_path / "a.xlsx", [1]) == [1]


def test_a_workbook_with_parts_that_may_pass_2_gb_opens(tmp_path, monkeypatch):
    monkeypatch.setattr(worksheets, "HUGE", -1)
    assert read_back(tmp_path / "a.xlsx", ["a", 1]) == ["a", 1]


@pytest.mark.parametrize("marker", ["~$a.xlsx", ".~lock.a.xlsx#"])
def test_an_open_workbook_is_left_alone(tmp_path, marker):
    (path := tmp_path / "a.xlsx").write_text("old")
    (tmp_path / marker).touch()
    with pytest.raises(SaplensError, match="is open in a spreadsheet program"):
        write_sheets(path, [one_column([1])])
    assert path.read_text() == "old"


@pytest.mark.parametrize("target", ["file/a.xlsx", "folder.xlsx"])
def test_an_unwritable_target_is_named(tmp_path, target):
    (tmp_path / "file").touch()
    (tmp_path / "folder.xlsx").mkdir()
    with pytest.raises(SaplensError, match=f"Cannot write .*{target}.*choose another path"):
        write_sheets(tmp_path / target, [one_column([1])])
    assert len(list(tmp_path.iterdir())) == 2


CELLS = st.one_of(
    st.sampled_from([None, "", "#", 1, 1.0, True, Decimal("1.0"), Decimal("1.00"), 1e-6, "1"]),
    st.text(max_size=4),
    st.integers(),
    st.floats(),
    st.decimals(places=3, allow_nan=False),
    st.dates(),
    st.times(),
    st.datetimes(),
)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=8, max_size=30))
def test_a_table_has_the_cells_that_xlsxwriter_writes_on_a_page(tmp_path_factory, rows):
    columns = [Column("Any", align="left"), Column("Share", format=PERCENT, align="left")]
    page = Page("Page", "Title", [Section("Title", columns, rows, headers=False)])
    path = tmp_path_factory.getbasetemp() / "cells.xlsx"
    write_sheets(path, [Sheet("Table", "Title", columns, rows), page])

    def cells(name, first_row):
        return [
            (cell.column, cell.row - first_row, cell.number_format, repr(cell.value))
            for row in book[name].iter_rows(first_row)
            for cell in row
            if cell.value is not None
        ]

    book = openpyxl.load_workbook(path)
    assert len(cells("Table", 9)) == sum(cell is not None for row in rows for cell in row)
    assert cells("Table", 9) == cells("Page", 5)


def test_a_chart_carries_its_points_for_viewers_that_do_not_recalculate(tmp_path):
    chart = Chart("column", "Title", "Month", ("Rows",))
    sheet = Sheet("Data", "", [Column("Month"), Column("Rows")], [["May", 4711]], charts=[chart])
    xml = xml_of(write_sheets(tmp_path / "a.xlsx", [sheet]), "charts/chart")
    assert {"May", "4711"} <= set(re.findall("<c:v>(.*?)</c:v>", xml))
