"""The same rows, however their file is laid out."""

import gzip
from datetime import date, time
from decimal import Decimal

import pytest
import xlsxwriter
from typer.testing import CliRunner

import saplens
from saplens.cli import app
from saplens.errors import SaplensError
from tests.connectors.files.helpers import BSEG, read, tables

HEADER = "MANDT,BUZEI,DMBTR,SGTXT\n"
BODY = "100,001,10.50,März\n100,002,-3.00,NA\n100,003,2.00,\n"
CLEAN = HEADER + BODY
ROWS = {
    "MANDT": ["100"] * 3,
    "BUZEI": ["001", "002", "003"],
    "DMBTR": [Decimal("10.5"), -3, 2],
    "SGTXT": ["März", "NA", ""],
}
LAYOUTS = {
    "clean": CLEAN,
    "semicolons and commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", ").replace("März", '"März"'),
    "old Mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "lower case": HEADER.lower() + BODY,
    "titles": "Items, as of today\n\n# by: me\n" + CLEAN,
    "padded titles": "Items,,,\n,,,\n" + CLEAN,
    "details": "Table:,BSEG,,\nUser:,ME,,\n" + CLEAN,
    "separator named": "sep=,\n" + CLEAN,
    "groups": "Key,,Details,\n" + CLEAN,
    "units": HEADER + ",,EUR,\n" + BODY,
    "units and dashes": HEADER + "-,-,[€],\n" + BODY,
    "dashes": HEADER + "-----,-----,-----,-----\n" + BODY,
    "empty lines": CLEAN.replace("NA\n", "NA\n\n   \n,,,\n"),
    "header again": CLEAN.replace("NA\n", "NA\n" + HEADER),
    "separator ends lines": CLEAN.replace("\n", ",\n"),
    "separator ends rows": HEADER + BODY.replace("\n", ",\n"),
    "pandas index": "".join(map("{},{}".format, ["", 0, 1, 2], CLEAN.splitlines(True))),
    "total": CLEAN + "Total,,9.50,\n",
    "total without a label": CLEAN + ",,9.50,\n",
    "list with tabs": (
        "01/02/2025   List   1\n\n\tMANDT\tBUZEI\tDMBTR\tSGTXT\n\n\t100\t001\t 10.50 \tMärz\n"
        "\t100\t002\t  3.00-\tNA\n\n01/02/2025   List   2\n\n\tMANDT\tBUZEI\tDMBTR\tSGTXT\n\n"
        "\t100\t003\t  2.00 \n\n*\t\t\t  9.50\n"
    ),
    "SE16 saved again": "Table:,,BSEG,\nFields:,4,Width:,250\n,,,\n" + CLEAN,
    "titles between pages": CLEAN.replace("NA\n", "NA\n,,,\n1.2.2025 List  Page 2,,,\n" + HEADER),
    "headings of groups": HEADER
    + "Document 4711,,,\n"
    + BODY.replace("NA\n", "NA\nDocument 12,,,\n"),
    "total and footer": CLEAN + ",,9.50,\n,,,\nPrinted by:,ME,,\n",
    "labels beside their values": (
        "\tMANDT\tBUZEI\t\tDMBTR\tSGTXT\n\n\t100\t001\t10.50\t\tMärz\n\t100\t002\t3.00-\t\tNA\n"
        "\t100\t003\t2.00\n"
    ),
    "list with tabs by account": "".join(
        f"\nVendor\t\t7001\nName\t\tAcme\n\n\tMANDT\tBUZEI\tDMBTR\tSGTXT\n\n\t{row}\n\n*\t\t\t1.00\n"
        for row in BODY.replace(",", "\t").splitlines()
    ),
    "box above a narrow list": (
        "---\n|Sort|Up|Down|Subtotal|Level|\n---\n|Item|X |    |        |1    |\n---\n\n---\n"
        "|MANDT|BUZEI|DMBTR|SGTXT|\n---\n|100  |001  |10.50|März |\n|100  |002  |3.00-|NA   |\n"
        '"|100  |003  | 2.00|     |"\n---\n'
    ),
    "framed list": (
        "Table: BSEG\n------\n|Records passed| 3|\n------\n| |MANDT|BUZEI| DMBTR|SGTXT|\n|------|\n"
        "| |100  |001  |10,50 |März |\n| |100  |002  | 3,00-|NA   |\n|*|     |     | 7,50 |     |\n"
        "------\nPage 2\n------\n| |MANDT|BUZEI| DMBTR|SGTXT|\n------\n"
        "| |100  |003  | 2,00 |     |\n------\n"
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("definition", [BSEG, None], ids=["dictionary", "none"])
def test_every_layout_gives_the_same_rows(save, layout, definition):
    found = read(save(LAYOUTS[layout]), definition)
    assert found.columns == ROWS | ({} if definition else {"MANDT": [100] * 3})
    assert not found.checks


def test_a_hierarchical_list_is_refused(save):
    text = "\tMaterial\t\tText\tPlant\n\tSLoc\tDoc\tQty\t\tUnit\n\n\tM1\t\tBolt\t1000\n"
    with pytest.raises(SaplensError, match="flat or detail list"):
        read(save(text + "\t0001\t4900\t5\t\tPC\n" * 3), None)


def test_key_figures_above_their_units_name_their_columns(save):
    found = read(save(",Sales,Stock\nMaterial,EUR,PC\nM1,1.5,2\nM2,2.5,3\n"), None)
    assert found.columns == {"MATERIAL": ["M1", "M2"], "SALES": [1.5, 2.5], "STOCK": [2, 3]}


@pytest.mark.parametrize("row", ["M3,,,", "Hex bolt M8,,,", ",,,see note", "M3,Bolt,,"])
def test_a_row_with_few_cells_is_no_title(save, row):
    found = read(save(f"A,B,N,C\nM1,Nut,1,x\n{row}\nM2,Seal,2,y\n"), None)
    assert (len(found.columns["A"]), found.read_info.set_aside) == (3, {})


def test_rows_set_aside_are_counted(save):
    assert read(save(LAYOUTS["empty lines"])).read_info.set_aside == {"empty lines": 3}
    assert read(save(LAYOUTS["framed list"])).read_info.set_aside == {
        "total rows": 1,
        "page titles": 1,
        "repeated page headers": 1,
    }


def test_rows_that_only_look_like_totals_stay(save):
    firms = read(save("NAME,SALES\nAral,1\nShell,2\nTotal,4\n"), None)
    assert firms.columns["NAME"] == ["Aral", "Shell", "Total"]
    defaults = read(save("---\n|KEY|TEXT|N|\n---\n|*  |any | |\n|A  |one |1|\n"), None)
    assert defaults.columns["KEY"] == ["*", "A"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["Müller, Große Straße", "Été à Genève, 5 €"])
def test_usual_encodings_are_recognised(save, encoding, text):
    found = read(save(f"MANDT;SGTXT\n100;{text}\n", encoding=encoding))
    assert found.columns == {"MANDT": ["100"], "SGTXT": [text]}
    assert encoding.removesuffix("-sig") in found.notes


def test_utf16_without_its_mark_asks_for_its_name(save):
    path = save("MANDT;SGTXT\n100;ООО Ромашка\n", encoding="utf-16-le")
    with pytest.raises(SaplensError, match="--encoding"):
        read(path)
    assert read(path, encoding="utf-16-le").columns["SGTXT"] == ["ООО Ромашка"]
    with pytest.raises(SaplensError, match="no encoding"):
        read(path, encoding="klingon")


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1250", ["Łódź", "Wrocław", "Płatność"]),
        ("cp1250", ["Plzeň", "Dvořák", "České Budějovice"]),
        ("cp1250", ["Győr", "Műszaki számla", "Gödöllő"]),
        ("cp1254", ["İstanbul", "Eskişehir", "Çağrı Yılmaz"]),
        ("cp1253", ["Αθήνα", "Τιμολόγιο", "Πάτρα"]),
        ("cp932", ["請求書", "東京", "株式会社"]),
    ],
)
@pytest.mark.parametrize("filler", [0, 30_000])
def test_another_code_page_is_guessed_and_reported(save, encoding, texts, filler):
    gap = "100;plain text\n" * filler
    lines = "".join(f"100;{text}\n{gap}" for text in texts)
    path = save(f"MANDT;SGTXT\n{lines}", encoding=encoding)
    found = read(path)
    assert found.columns["SGTXT"][:: filler + 1] == texts
    assert found.checks == [("", "guessed_encoding", 0)]
    assert f"--encoding {encoding}" in found.read_info.findings[0].message
    assert not read(path, encoding=encoding).checks


@pytest.mark.parametrize(
    ("encoding", "word", "code"), [("cp1252", "Größe", 0), ("cp1250", "Płatność", 1)]
)
def test_the_console_shows_a_guess_with_words_that_are_not_masked(
    save, tmp_path, encoding, word, code
):
    name = {"cp1252": "Müller", "cp1250": "Wałęsa"}[encoding]
    path = save(f"NAME1;MAKTX\n{name};{word} 5\n{name};Bolt\n", "T.csv", encoding)
    result = CliRunner().invoke(app, ["profile", str(path), "--out", str(tmp_path / "out")])
    said = " ".join(result.output.split())
    assert (
        f"guessed to be {encoding}, which gives {word}. If that is wrong, give --encoding" in said
    )
    assert (result.exit_code, name in said) == (code, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("filler", [0, 300])
def test_half_a_character_is_replaced_and_reported(tmp_path, encoding, filler):
    text = "A,B\n" + "1,März\n" * filler + "2,cut \ud83d\n3,\ud83d\ude00\n"
    (tmp_path / "T.csv").write_bytes(text.encode(encoding, "surrogatepass"))
    found = read(tmp_path, None)
    assert found.columns["B"][filler:] == ["cut \ufffd", "😀"]
    [finding] = [f for f in saplens.profile(tmp_path).run.findings if f.check == "bad_encoding"]
    assert (finding.field, finding.count) == ("B", 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_named_code_page_spares_the_unicode_files_of_a_folder(save, encoding):
    path = save("MANDT;SGTXT\n100;Łódź\n", encoding=encoding)
    assert read(path, encoding="cp1250").columns["SGTXT"] == ["Łódź"]


def test_gzip(tmp_path):
    (tmp_path / "bseg.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert (tables(tmp_path), read(tmp_path).columns) == (["BSEG"], ROWS)


def test_labels_resolve_in_any_language_and_repeats_by_position(save):
    found = read(save("Mandant;Belegnr;Pos;Amount;Amount;Remark\n100;1;1;2,00;3,00;x\n"))
    assert list(found.columns) == ["MANDT", "BELNR", "BUZEI", "DMBTR", "WRBTR", "REMARK"]
    assert "DMBTR, WRBTR" in found.notes


def test_names_win_over_labels(save):
    both = read(save("Client,Item,Amount\nMANDT,BUZEI,WRBTR\n100,1,2\n"))
    assert both.columns == {"MANDT": ["100"], "BUZEI": ["001"], "WRBTR": [2]}
    extra = read(save("bseg-mandt,buzei,_bic_zcode,Text\n100,1,A,mine\n"))
    assert list(extra.columns) == ["MANDT", "BUZEI", "/BIC/ZCODE", "TEXT"]


def test_repeated_and_missing_headers_lose_no_column(save):
    found = read(save("a,A,,a_2\nw,x,y,z\n"), None)
    assert found.columns == {"A": ["w"], "A_3": ["x"], "COLUMN3": ["y"], "A_2": ["z"]}


@pytest.mark.parametrize(
    ("text", "header", "first"),
    [
        ("E1,3,?\nE2,25,1037\nE3,39,?\n", None, {"COLUMN1": ["E1", "E2", "E3"]}),
        ("a,x\nb,x\n", None, {"COLUMN1": ["a", "b"]}),
        ("1.5\n2.5\n", None, {"COLUMN1": [1.5, 2.5]}),
        ("WERT\n1,5\n2,5\n", None, {"WERT": [1.5, 2.5]}),
        ("land,2019,2020\nDE,1,2\n", None, {"LAND": ["DE"]}),
        ("a,b\nc,d\n", "no", {"COLUMN1": ["a", "c"]}),
        ("a,7\nc,8\n", "yes", {"A": ["c"]}),
        ("Table:,BSEG\na,b\nc,1\n", None, {"A": ["c"]}),
        ("Table,BSEG\nUser,ME\na,b,c\nd,e,f\n", None, {"A": ["d"]}),
        ("a,b,c\nw,low,high\nx,1,2\ny,3,4\n", None, {"A": ["w", "x", "y"]}),
        ("a,b\n", None, {"A": []}),
    ],
)
def test_a_first_line_of_data_is_not_lost(save, text, header, first):
    found = read(save(text), None, header=header)
    assert next(iter(found.columns.items())) == next(iter(first.items()))
    assert ("--header yes" in found.notes) == ("COLUMN1" in first)


@pytest.mark.parametrize("definition", [BSEG, None], ids=["dictionary", "none"])
@pytest.mark.parametrize(
    "line", ["open,unknown,pending,Smith", ",,pending,", "tbd,tbd,tbd,", ",,(blank),", ",,-,"]
)
def test_a_doubtful_second_line_is_left_to_the_user(save, line, definition):
    path = save(f"{HEADER}{line}\n{BODY}")
    with pytest.raises(SaplensError, match="--second-line"):
        read(path, definition)
    kept = read(path, definition, second_line="data").columns["SGTXT"]
    assert kept == [line.split(",")[-1], *ROWS["SGTXT"]]
    assert read(path, definition, second_line="header").columns["SGTXT"] == ROWS["SGTXT"]


@pytest.mark.parametrize("line", ["--,--,--,--", "-,-,-,-", "?,n/a,none,x", "100,,,x"])
def test_a_first_row_of_placeholders_is_kept(save, line):
    found = read(save(f"{HEADER}{line}\n{BODY}"), None, second_line="header")
    assert found.columns["SGTXT"][1:] == ROWS["SGTXT"]


def test_labels_that_the_dictionary_knows_need_no_option(save):
    assert read(save(f"{HEADER}Client,Item,Amount,My own text\n{BODY}")).columns == ROWS


def test_a_bar_in_a_framed_text_is_text(save):
    found = read(save('-----\n|MANDT|SGTXT|BUZEI|\n-----\n|100  |a|"b |001  |\n'))
    assert found.columns == {"MANDT": ["100"], "SGTXT": ['a|"b'], "BUZEI": ["001"]}


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("two\nlines  ", "two\nlines"),
        ("a\r\n\r\nb     ", "a\r\n\r\nb"),
        ("\nbelow     ", "\nbelow"),
        ("above     \n", "above     \n"),
        ("a|b\r\nc      ", "a|b\r\nc"),
        ("東京|大阪  ", "東京|大阪"),
        ("東京|大阪      ", "東京|大阪"),
    ],
)
def test_a_line_break_or_bar_in_a_framed_cell_keeps_its_row(save, text, cell):
    rows = f"|001  |first      |1.00 |\n|002  |{text}|2.00 |\n|003  |third      |3.00 |\n"
    found = read(save(f"-----\n|BUZEI|SGTXT      |DMBTR|\n-----\n{rows}-----\n"))
    assert found.columns["SGTXT"] == ["first", cell, "third"]
    assert (found.columns["DMBTR"], found.checks) == ([1, 2, 3], [])


def test_a_line_break_in_a_tabbed_list_keeps_its_row(save):
    text = "List\n\n\tBUZEI\tSGTXT\tDMBTR\n\n\t1\ttwo\nlines\t2.00\n\t2\tb\t3.00\n2 rows\n"
    found = read(save(text))
    assert (found.columns["SGTXT"], found.columns["DMBTR"]) == (["two\nlines", "b"], [2, 3])


@pytest.mark.parametrize("separator", ["\t", "|", ";", ","])
@pytest.mark.parametrize(("first", "second"), [(1, 2), (1, 4), (100, 900), (250, 999)])
def test_two_stray_quotation_marks_swallow_no_rows(save, separator, first, second):
    texts = ["plain"] * 1000
    texts[first], texts[second] = '"Heavy pipe', 'Pipe 3"'
    rows = [("BELNR", "SGTXT", "DMBTR"), *((str(n), t, "1") for n, t in enumerate(texts))]
    found = read(save("".join(separator.join(row) + "\r\n" for row in rows)))
    assert (found.columns["SGTXT"], found.checks) == (texts, [])


@pytest.mark.parametrize("filler", [2, 300])
def test_stray_quotation_marks_in_one_line_join_no_cells(save, filler):
    found = read(save("A\tB\tC\n" + "a\tb\tc\n" * filler + '"x\ty\t3"\n'), None)
    assert [column[-1] for column in found.columns.values()] == ['"x', "y", '3"']


@pytest.mark.parametrize("cell", ["Main St\nTown, ST, 12345", "a\nb, c, d\ne, f, g"])
def test_a_quoted_text_of_several_lines_stays_one_cell(save, cell):
    found = read(save(f'N,A,B\n1,x,y\n2,x,"{cell}"\n3,x,y\n'), None)
    assert found.columns["B"] == ["y", cell, "y"]


@pytest.mark.parametrize("extra", [1, 9])
@pytest.mark.parametrize("place", [0, 4, 38, 39])
def test_a_long_line_is_not_taken_for_the_header(save, extra, place):
    lines = [f"M{n}|plain|P1\n" for n in range(40)]
    lines[place] = "M|" + "left|" * extra + "right|P1\n"
    found = read(save("A|B|C\n" + "".join(lines)), None)
    assert (list(found.columns), len(found.columns["A"])) == (["A", "B", "C"], 39)
    assert f"Line {place + 2} " in found.read_info.findings[0].message


@pytest.mark.parametrize("filler", [0, 300])
def test_ragged_lines_are_reported_by_their_number(save, filler):
    text = "Title\n" + HEADER + "100,1,1,a\n" * filler + '100,1,1,"two\nlines"\n\n'
    found = read(save(text + "100,2,2,secret,more\n100,3,3,c\n100,4"))
    assert found.columns["SGTXT"][filler:] == ["two\nlines", "c"]
    assert found.checks == [("", "ragged_line", 2)]
    assert f"Lines {filler + 6} and {filler + 8} " in found.read_info.findings[0].message
    assert "secret" not in repr(found.read_info)


@pytest.mark.parametrize("filler", [0, 300])
def test_an_open_quotation_mark_swallows_no_lines(save, filler):
    text = HEADER + "100,1,1,a\n" * filler + '100,2,2,"5 inch\n100,3,3,b\n100,4,4,"c, d"\n'
    assert read(save(text)).columns["SGTXT"][filler:] == ['"5 inch', "b", "c, d"]


@pytest.mark.parametrize(
    "text", [HEADER + '100,1,1,a\n100,2,2,"cut he', "---\n|MANDT|SGTXT|\n|100  |a    |\n|100  |cu"]
)
def test_a_truncated_last_line_is_reported(save, text):
    found = read(save(text))
    assert (found.columns["SGTXT"], found.checks) == (["a"], [("", "ragged_line", 1)])


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        clock = book.add_format({"num_format": "hh:mm:ss"})
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for r, row in enumerate(rows):
                for c, cell in enumerate(row):
                    sheet.write(r + 1, c + 1, cell, clock if isinstance(cell, time) else None)
    return path


def test_typed_cells_are_never_ambiguous(tmp_path):
    rows = [
        ["Line items"],
        ["MANDT", "BELNR", "AUGDT", "CPUTM", "MENGE", "DMBTR", "XAUTO"],
        [100, 4711, date(2024, 2, 1), time(13, 50, 33), 1.125, 0.1 + 0.2, True],
        [100, 4712, date(9999, 12, 31), None, 2, "1.234,56-", False],
        [None, None, None, None, 3.125, -1234.26],
    ]
    found = read(workbook(tmp_path / "BSEG.xls", Notes=[["Read me"]], Data=rows))
    assert found.columns == {
        "MANDT": ["100", "100"],
        "BELNR": ["0000004711", "0000004712"],
        "AUGDT": ["20240201", "99991231"],
        "CPUTM": ["135033", "000000"],
        "MENGE": [Decimal("1.125"), 2],
        "DMBTR": [Decimal("0.3"), Decimal("-1234.56")],
        "XAUTO": ["X", ""],
    }
    assert (found.checks, found.read_info.set_aside) == ([], {"total rows": 1})
    assert "not read: Notes" in found.notes


def test_true_one_and_an_error_stay_apart_in_a_column(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "T.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["A", 1, True, 0, False])
        sheet.write_column(0, 1, ["B", 1, 1, 2])
        sheet.write_formula(4, 1, "=1/0", None, "#DIV/0!")
    assert read(tmp_path / "T.xlsx", None).columns == {
        "A": ["1", "True", "0", "False"],
        "B": [1, 1, 2, None],
    }
    [invalid] = [each for each in saplens.profile(tmp_path).run.findings if each.field == "B"]
    assert (invalid.count, invalid.examples) == (1, ("#DIV/0!",))


def test_a_list_pasted_into_one_column_is_a_list(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "BSEG.xlsx") as book:
        book.add_worksheet().write_column(0, 0, LAYOUTS["framed list"].splitlines())
    assert read(tmp_path).columns == ROWS


FIRST = [["A", "N"], ["a", 1], ["b", 2], ["c", 3]]


@pytest.mark.parametrize(
    ("sheets", "numbers"),
    [
        ({"Sheet1": FIRST, "Sheet2": [["A", "N"], ["d", 4]]}, [1, 2, 3, 4]),
        ({"Jan": [["a", "n"], ["z", 0]], "Feb": FIRST}, [0, 1, 2, 3]),
        ({"Sheet1": FIRST, "Sheet2": [["d", 4], ["e", 5]]}, [1, 2, 3, 4, 5]),
        ({"T": FIRST, "T (2)": [["Title"], ["A", "N"], ["d", 4]]}, [1, 2, 3, 4]),
        ({"T": FIRST, "U": [["A", "N"], ["d", 4]]}, [1, 2, 3]),
        ({"Data": FIRST, "Sorted": [FIRST[0], *FIRST[:0:-1]]}, [1, 2, 3]),
        ({"Data": FIRST, "Pivot": [["A", "Sum"], ["x", 6]]}, [1, 2, 3]),
    ],
)
def test_an_export_may_continue_on_further_sheets(tmp_path, sheets, numbers):
    assert read(workbook(tmp_path / "T.xlsx", **sheets), None).columns["N"] == numbers


def test_the_rows_that_only_a_copied_sheet_has_are_counted(tmp_path):
    path = workbook(tmp_path / "T.xlsx", Data=FIRST, Later=[*FIRST[:3], ["d", 4]])
    assert "Later is mostly a copy, but 1 row differs" in read(path, None).read_info.cautions[0]


def test_an_empty_sheet_says_so(tmp_path):
    with pytest.raises(SaplensError, match="empty"):
        read(workbook(tmp_path / "T.xlsx", Data=[]))


def test_a_workbook_may_hold_a_table_per_sheet(tmp_path):
    path = workbook(tmp_path / "all.xlsx", BKPF=[["A"], ["x"], ["y"]], BSEG=[["B"], ["z"]])
    assert tables(path) == ["BKPF", "BSEG"]
    assert read(path, None, "BSEG").columns == {"B": ["z"]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("BSEG.csv", b"", "empty"),
        ("BSEG.csv", b"\n;;\n", "empty"),
        ("BSEG.XLS", b"MIME-Version: 1.0\n", "holds no table"),
        ("BSEG.htm", b"<!DOCTYPE html><html><p>Log on, please</p></html>", "holds no table"),
        ("BSEG.xml", b"<?xml version='1.0'?><a><b>1</b></a>", "neither an XML spreadsheet"),
        ("BSEG.json", b'{"name": "x", "tags": ["a", "b"]}', "no table"),
        ("BSEG.csv", b'{"error": {"details": [{"code": "X"}]}}', "error message"),
        ("BSEG.json", b'[{"a": 1},\n{"a":', "broken in line 2"),
        ("BSEG.json", b"[" * 100_000, "no table"),
        ("BSEG.json", b'// rows\n[{"a": 1, "b": 2}]', "other text above"),
        ("BSEG.json", b"[]", "no rows"),
        ("BSEG.txt", b"%PDF-1.4\n1 0 obj\n", "not a table"),
        ("BSEG.txt", b"{\\rtf1\\ansi list}", "not a table"),
        ("BSEG.txt", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "neither text"),
        ("BSEG.txt", b"Please find the export of last week attached\nRegards\n", "no table"),
        ("BSEG.txt", b"MATNR   WERKS\nA1      1000\nA2      2000\n", "lined up with spaces"),
        ("BSEG.zip", b"PK\x03\x04 and no more", "damaged"),
        ("BSEG.xlsx", b"PK\x03\x04 and no more", "damaged"),
        ("BSEG.parquet", b"PAR1 and no more", "damaged"),
        ("BSEG.csv.gz", gzip.compress(CLEAN.encode() * 99)[:-20], "damaged"),
        ("sap.db", b"SQLite format 3\0", "sqlite:///"),
    ],
)
def test_a_file_that_holds_no_table_says_why(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SaplensError, match=message) as raised:
        read(tmp_path / name)
    assert name in str(raised.value)


@pytest.mark.parametrize("cell", ["a\0b", "x y " * 50_000 + "z"], ids=["NUL", "long"])
def test_an_odd_cell_does_not_hide_the_separator(tmp_path, cell):
    (tmp_path / "T.csv").write_text(f'Title\nA;B\n1;{cell}\n2;"b;c"\n')
    columns = saplens.profile(tmp_path, unmask="B").columns
    assert list(columns["max_length"].fillna(0)) == [0, len(cell)]


def test_decimal_commas_in_every_line_are_not_the_separator(save):
    found = read(save("1,5\t2,5\n3,5\t4,5\n5,5\t6,5\n"), None)
    assert list(found.columns.values()) == [[1.5, 3.5, 5.5], [2.5, 4.5, 6.5]]


@pytest.mark.parametrize("cell", [" 2 000.50", "2 000.50\u00a0", "\u202f2 000.50", "2 000.50\t"])
def test_padding_of_any_one_value_is_ignored(save, cell):
    found = read(save(f"MANDT;BUZEI;DMBTR\n100;001;\n100;002;1 000.50\n100;003;{cell}\n"))
    assert found.columns["DMBTR"] == [0, 1000.5, 2000.5]
