import csv
import re
from dataclasses import replace
from datetime import UTC, datetime
from xml.sax.saxutils import escape
from zipfile import ZipFile

import openpyxl
import pytest

from saplens.checks import Severity
from saplens.reports import details
from saplens.reports.workbook import Column, Sheet, write_workbook
from saplens.results import (
    ColumnProfile,
    Dates,
    Failure,
    Finding,
    Frequencies,
    Label,
    Run,
    TableProfile,
    Total,
)
from saplens.sap.conversion import Kind
from saplens.sap.definitions import FieldDefinition, TableDefinition

pytestmark = pytest.mark.filterwarnings("ignore:.*extension is not supported")

SECOND_SHEET_AS_SHOWN = (
    "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,false,false,false,2"
)


def column(table, definition, kind=Kind.TEXT, **figures):
    counts = {"rows": 10, "nulls": 1, "initial": 4, "distinct": 3, "once": 0}
    return ColumnProfile(table, definition.name, kind, definition, **counts | figures)


def table(name, *columns, **more):
    definition = TableDefinition(name, tuple(each.definition for each in columns), f"{name} text")
    return TableProfile(name, definition, 10, columns, **more)


SIDES = Frequencies(("", "S", "H"), (4, 3, 2))
BSEG = table(
    "BSEG",
    column("BSEG", FieldDefinition("BUKRS", key=True, label="Company Code", check_table="T001")),
    column("BSEG", FieldDefinition("SHKZG"), values=SIDES, labels=(Label("S", "Debit"),)),
    column("BSEG", FieldDefinition("NAME1", label="Name of the payee"), masked="a person's name"),
    column(
        "BSEG",
        FieldDefinition("WRBTR", "CURR", 13, 2, label="Amount"),
        Kind.NUMBER,
        minimum="-12.50",
        totals=(Total("EUR", 3, "10.25", "S"), Total("JPY", 2, None)),
    ),
    column(
        "BSEG",
        FieldDefinition("AUGDT", "DATS", 8, label="Clearing Date"),
        Kind.DATE,
        minimum="20231130",
        dates=Dates(0, "20240201", Frequencies(("202311", "202402"), (2, 3))),
    ),
    findings=(
        Finding("BSEG", "SHKZG", "constant", Severity.INFO, 0, "Dull."),
        Finding("BSEG", "AUGDT", "invalid_date", Severity.ERROR, 2, "Bad.", ("20240230", "")),
    ),
    clients=Frequencies(("100", "200"), (7, 3)),
    set_aside=Frequencies(("superseded",), (175,)),
    notes=("Read as cp1252.",),
    filter="GJAHR = '2024'",
)
T001W = table("T001W", column("T001W", FieldDefinition("NAME1", label="Plant Name")))
RUN = Run("1", datetime(2024, 3, 2, tzinfo=UTC), "exports", "dd", "EN", (BSEG, T001W))


def written(run, folder, extra=()):
    return openpyxl.load_workbook(write_workbook(run, folder / "profile.xlsx", extra))


def records(sheet):
    headers, *rows = sheet.iter_rows(min_row=8, values_only=True)
    return [dict(zip(headers, row, strict=True)) for row in rows]


def lines(sheet):
    rows = sheet.iter_rows(values_only=True)
    return "\n".join(" | ".join(str(value) for value in row if value is not None) for row in rows)


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    return written(RUN, tmp_path_factory.mktemp("workbook"))


def test_column_profile_follows_the_manual_recipe(book):
    sheet = book["Column Profile"]
    front = ["Business Name", "Key Flag", "Lookup Table", "Field", "Table"]
    assert [cell.value for cell in sheet[8][:5]] == front
    assert [cell.value for cell in sheet[9][:5]] == ["Company Code", "X", "T001", "BUKRS", "BSEG"]
    assert sheet.freeze_panes == "E9"


def test_figures_are_typed_and_masked_ones_are_marked(book):
    _, _, name, amount, cleared, _ = records(book["Column Profile"])
    assert (amount["Minimum"], amount["Filled"], amount["% Filled"]) == (-12.5, 5, 0.5)
    assert "Sum (control total)" in amount
    assert (cleared["Minimum"], cleared["Findings"]) == (datetime(2023, 11, 30), 1)
    assert [cleared[f"Distribution {month}"] for month in (1, 2, 3, 4)] == [0.667, 0, 0, 1]
    assert (name["Maximum"], name["Remarks"]) == ("***", "Masked: a person's name")


def test_vlookup_gives_each_tables_own_answer(tmp_path, libreoffice):
    stray = ColumnProfile("BSEG", "ZZNEW", Kind.TEXT, None, 10, 0, 0, 1, 0)
    bseg = replace(BSEG, columns=(*BSEG.columns, stray))
    paths = []
    for tables, wanted in (((bseg,), "D{row}"), ((bseg, T001W), 'E{row}&"-"&D{row}')):
        path = write_workbook(replace(RUN, tables=tables), tmp_path / f"{len(tables)}.xlsx")
        book = openpyxl.load_workbook(path)
        assert f"=VLOOKUP({wanted.format(row=9)}, COL_METADATA, 2," in book["Metadata"]["A2"].value
        paths.append(with_lookups(path, wanted))
    one, several = (
        [row[:3] for row in csv.reader(path.read_text("utf-8").splitlines()[8:])]
        for path in libreoffice(*paths, to=SECOND_SHEET_AS_SHOWN)
    )
    assert one == [
        ["Company Code", "X", "T001"],
        ["", "", ""],
        ["Name of the payee", "", ""],
        ["Amount", "", ""],
        ["Clearing Date", "", ""],
        ["", "", ""],
    ]
    assert several == [*one, ["Plant Name", "", ""]]


def with_lookups(path, wanted):
    """Types the three formulas over columns A to C, and leaves every other byte as written."""

    def formulas(row):
        lookup = escape(f"VLOOKUP({wanted.format(row=row[2])}, COL_METADATA")
        cells = (
            f'<c r="{letter}{row[2]}"><f>{lookup}, {index}, FALSE)</f></c>'
            for index, letter in enumerate("ABC", 2)
        )
        return row[1] + "".join(cells)

    first_three = r'(<row r="(9|\d\d)"[^>]*>)(?:<c/>|<c [^>]*><v>\d+</v></c>){3}'
    edited = path.with_stem(f"{path.stem}-edited")
    with ZipFile(path) as source, ZipFile(edited, "w") as target:
        for name in source.namelist():
            xml = source.read(name).decode()
            if name == "xl/worksheets/sheet2.xml":
                xml, count = re.subn(first_three, formulas, xml)
                assert count >= 6
            target.writestr(name, xml)
    return edited


def test_values_have_their_meaning_and_masked_columns_none(book):
    rows = [(r["Field"], r["Value"], r["Meaning"], r["% of Rows"]) for r in records(book["Values"])]
    assert rows == [
        ("SHKZG", "(blank)", None, 0.4),
        ("SHKZG", "S", "Debit", 0.3),
        ("SHKZG", "H", None, 0.2),
    ]


def test_values_are_bounded_and_say_how_many(monkeypatch):
    many = Frequencies(tuple(map(str, range(500))), (1,) * 500)
    wide = table("T", *(column("T", FieldDefinition(f"F{n}"), values=many) for n in range(10)))
    run = replace(RUN, tables=(wide,))
    assert len(details.values_sheet(run).rows) == 200
    monkeypatch.setattr(details, "ROW_BUDGET", 75)
    sheet = details.values_sheet(run)
    assert (len(sheet.rows), sheet.note[:14]) == (70, "Up to 7 values")


def test_totals_stay_apart_per_currency(book):
    euros, yen = records(book["Totals"])
    assert (euros["Currency or Unit"], euros["Side"], euros["Total"]) == ("EUR", "Debit", 10.25)
    assert yen["Total"] is None
    assert "TCURX" in yen["Remarks"]
    from_a_file = replace(RUN, tables=(replace(BSEG, amounts="unknown"),))
    assert "--amounts" in details.totals_sheet(from_a_file).rows[1][-1]


def test_errors_come_first(book):
    first, second = records(book["Findings"])
    assert (first["Severity"], first["Business Name"]) == ("Error", "Clearing Date")
    assert (first["Examples"], second["Severity"]) == ("20240230; (blank)", "Info")


def test_overview_tells_what_the_figures_cover(tmp_path):
    run = replace(RUN, failures=(Failure("CDPOS", "A cluster table."),), notes=("No DD07L.",))
    overview = written(run, tmp_path)["Overview"]
    for expected in (
        "1 table could not be profiled.",
        "CDPOS | A cluster table.",
        "No DD07L.",
        "Clients | 100, 200.",
        "BSEG | 7 in client 100; 3 in client 200",
        "Clearing Date in BSEG text | Bad. | Error",
        "175 rows set aside: superseded.",
        "Filter: GJAHR = '2024'",
        "Read as cp1252.",
        "BSEG | NAME1 | a person's name",
        "BSEG | BSEG text | 10 | 5 | 5 | 1",
    ):
        assert expected in lines(overview)
    links = {cell.value: cell.hyperlink.location for cell in overview["A"] if cell.hyperlink}
    assert links["T001W"] == "'Column Profile'!A14"


def test_an_extra_sheet_is_linked_and_explained(tmp_path):
    extra = Sheet("Mapping", "What to keep", [Column("Verdict", "Our proposal.")], [["keep"]])
    book = written(RUN, tmp_path, [extra])
    assert "Mapping | What to keep" in lines(book["Overview"])
    assert "Mapping\nVerdict | Our proposal." in lines(book["Legend"])


def test_every_sheet_says_that_it_is_a_sample(tmp_path, book):
    run = replace(RUN, sample=10, tables=(replace(BSEG, sampled=True), T001W))
    sampled = written(run, tmp_path, [Sheet("Extra", "", [Column("A")], [])])
    assert all(sheet["A3"].value.startswith("Sample:") for sheet in sampled)
    assert not any(sheet["A3"].value for sheet in book)


def test_a_run_with_nothing_in_it_still_opens(tmp_path):
    book = written(replace(RUN, tables=(), failures=(Failure("T", "Gone."),)), tmp_path)
    assert "T | Gone." in lines(book["Overview"])


def test_the_demo_has_a_row_per_column_and_finding_but_one_per_table_for_unused_fields(
    demo_profile, tmp_path
):
    run = demo_profile.run
    book = written(run, tmp_path)
    assert [(r["Table"], r["Field"], r["Rows"]) for r in records(book["Column Profile"])] == [
        (each.table, each.field, each.rows) for each in run.columns
    ]
    unused = [each for each in run.findings if each.check in ("never_filled", "constant")]
    lines = len(run.findings) - len(unused) + len({each.table for each in unused})
    assert len(records(book["Findings"])) == lines < len(demo_profile.findings)
