"""Values in every form that people save come back as SAP stores them."""

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import saplens
from saplens.sap.conversion import Kind
from tests.connectors.files.helpers import BSEG, read


def column(field, cells, definition=BSEG, **options):
    with TemporaryDirectory() as folder:
        path = Path(folder, "BSEG.csv")
        path.write_text("".join(f"{key};{cell}\n" for key, cell in rows(field, cells)), "utf-8")
        return read(path, definition, **options)


def rows(field, cells):
    return [("SGTXT", field), *((f"row {n}", cell) for n, cell in enumerate(cells))]


def decimals(*texts):
    return [None if text is None else Decimal(text) for text in texts]


@pytest.mark.parametrize(
    ("field", "cells", "stored"),
    [
        ("DMBTR", ["1.234,56-", "0,50", ""], decimals("-1234.56", "0.5", "0")),
        ("DMBTR", ["213,710.00", "(5.00)", "−7", "+3"], decimals("213710", "-5", "-7", "3")),
        ("DMBTR", ["1\u00a0234,5", "1'000", " 12,00 "], decimals("1234.5", "1000", "12")),
        ("DMBTR", ["12,34,567.50", "1.5e3"], decimals("1234567.5", "1500")),
        ("DMBTR", ["1.5", "about 2", "1,2,3", "1-2"], decimals("1.5", None, None, None)),
        ("MENGE", ["1.100", "0.000"], decimals("1.1", "0")),
        ("MENGE", ["1.100", "-0.125"], decimals("1.1", "-0.125")),
        ("MENGE", ["1.100", "2,5"], decimals("1100", "2.5")),
        ("KURSF", ["/3.74340", "/1,277.00000"], decimals("-3.7434", "-1277")),
        ("AUGDT", ["01.02.2024", "00.00.0000", ""], ["20240201", "00000000", "00000000"]),
        ("AUGDT", ["5/27/16", "1/2/69", "1/2/68"], ["20160527", "19690102", "20680102"]),
        ("AUGDT", ["27/05/16", "01/02/16"], ["20160527", "20160201"]),
        ("AUGDT", ["2024/1/2", "2024-01-03T00:00:00Z"], ["20240102", "20240103"]),
        (
            "AUGDT",
            ["2-JAN-24", "3. März 2024", "May 4, 2024"],
            ["20240102", "20240303", "20240504"],
        ),
        ("AUGDT", ["45353", "2958465"], ["20240302", "99991231"]),
        ("AUGDT", ["20240302.0", "0.0"], ["20240302", "00000000"]),
        ("AUGDT", ["31.02.2024", "soon"], ["20240231", "soon"]),
        ("AUGDT", ["20240302", "31.12.24", "45353"], ["20240302", "31.12.24", "45353"]),
        ("AUGDT", ["01/01/2024", "02/02/2024"], ["20240101", "20240202"]),
        ("CPUTM", ["1:50:33 PM", "12:00:01 AM", "12:30 PM"], ["135033", "000001", "123000"]),
        ("CPUTM", ["93000", "135033.0", "24:00:00"], ["093000", "135033", "240000"]),
        ("CPUTM", ["093000", "930"], ["093000", "930"]),
        ("BUZEI", ["1", "12.0", "1A"], ["001", "012", "1A"]),
        ("BELNR", ["4711", "1500000001.0", "A1"], ["0000004711", "1500000001", "A1"]),
        ("BELNR", ["1,900,000,000", "4,711", "12"], ["1900000000", "0000004711", "0000000012"]),
        ("/BIC/ZCODE", ["1.000", "2\xa0000"], ["1000", "2000"]),
        ("BELNR", ["110.000", "4.711"], ["110.000", "4.711"]),
        ("/BIC/ZCODE", ["1.000", "PT01"], ["1.000", "PT01"]),
        ("BELNR", ["0000004711", "4711"], ["0000004711", "4711"]),
        ("ZUONR", ["20170124.0", "7.0"], ["20170124", "7"]),
        ("ZUONR", ["1.0", "2.0"], ["1.0", "2.0"]),
        ("ZUONR", ["4711", "12345.0", " x ", "NA"], ["4711", "12345.0", " x ", "NA"]),
        ("CURTP", ["1", "0", "7"], ["01", "00", "7"]),
        ("SPRAS", ["EN", "D", "ZH", "c"], ["E", "D", "1", "c"]),
        ("XAUTO", ["True", "FALSE", "X"], ["X", "", "X"]),
    ],
)
def test_declared_fields_are_restored(field, cells, stored):
    found = column(field, cells)
    assert found.columns[field] == stored
    assert not found.checks


@pytest.mark.parametrize(
    ("cells", "kind", "stored"),
    [
        (["1", "-2,5", ""], Kind.NUMBER, decimals("1", "-2.5", None)),
        (["10000001", "10000003"], Kind.NUMBER, decimals("10000001", "10000003")),
        (["1.5e-07", "2"], Kind.NUMBER, decimals("0.00000015", "2")),
        (["1.5", "inf"], Kind.FLOAT, [1.5, float("inf")]),
        (["1.5", "1e-300"], Kind.FLOAT, [1.5, 1e-300]),
        (["20240302", "99991231"], Kind.DATE, ["20240302", "99991231"]),
        (["31.12.2024", ""], Kind.DATE, ["20241231", ""]),
        (["1:50:33 PM"], Kind.TIME, ["135033"]),
        (["2024-03-02T10:00:00", ""], Kind.TIMESTAMP, [datetime(2024, 3, 2, 10), None]),
        (["2024-03-02 01:00:00.5+0530"], Kind.TIMESTAMP, [datetime(2024, 3, 1, 19, 30, 0, 500000)]),
        (["5/27/16 1:50 PM"], Kind.TIMESTAMP, [datetime(2016, 5, 27, 13, 50)]),
        (["31.12.2024", "00.00.0000"], None, ["20241231", "00000000"]),
    ],
)
def test_other_columns_are_typed_by_all_their_values(cells, kind, stored):
    found = column("OTHER", cells, None, header="yes")
    assert (found.read_info.kinds.get("OTHER"), found.columns["OTHER"]) == (kind, stored)


@pytest.mark.parametrize(
    "cells",
    [
        ["1000", "0001"],
        ["12E3", "14E1"],
        ["1.2.10", "1.2.11"],
        ["192.168.100.200"],
        ["+4930123456"],
        ["2:30", "3:15"],
        ["2024-02-30 10:00:00"],
        [*map(str, range(20)), "NA"],
    ],
)
def test_codes_without_a_dictionary_stay_text(cells):
    found = column("OTHER", cells, None, header="yes")
    assert (found.read_info.kinds, found.columns["OTHER"]) == ({}, cells)


@given(
    st.lists(st.decimals(-(10**11), 10**11, places=2), min_size=1, max_size=12),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["-{}", "{}-", "({})"]),
)
def test_any_amount_survives_any_notation(amounts, marks, negative):
    marked = (f"{abs(each):,.2f}".translate(str.maketrans(",.", marks)) for each in amounts)
    cells = [negative.format(t) if a < 0 else t for a, t in zip(amounts, marked, strict=True)]
    assert column("DMBTR", cells).columns["DMBTR"] == amounts


@given(
    st.lists(st.dates(date(1969, 1, 1), date(2068, 12, 31)), min_size=1, max_size=4),
    st.sampled_from(
        ["%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%m-%d-%Y", "%Y.%m.%d", "%d-%m-%y", "%m/%d/%y"]
    ),
)
def test_dates_are_right_or_reported(days, form):
    cells = [day.strftime(form) for day in days]
    found = column("AUGDT", cells)
    is_open = ("AUGDT", "ambiguous_form", len(days)) in found.checks
    assert found.columns["AUGDT"] == (cells if is_open else [f"{day:%Y%m%d}" for day in days])


@pytest.mark.parametrize(
    ("field", "cells", "option", "answer", "stored"),
    [
        ("MENGE", ["1.100", "2"], "decimal_mark", "comma", decimals("1100", "2")),
        ("MENGE", ["1.100", "2"], "decimal_mark", "point", decimals("1.1", "2")),
        ("MENGE", ["1.100", "2.5", "2,5"], "decimal_mark", "point", decimals("1.1", "2.5", "2.5")),
        ("AUGDT", ["01/02/2024"], "date_order", "dmy", ["20240201"]),
        ("AUGDT", ["01/02/03"], "date_order", "ymd", ["20010203"]),
        ("AUGDT", ["13/01/2024", "01/13/2024"], "date_order", "mdy", ["20241301", "20240113"]),
    ],
)
def test_an_ambiguous_column_stays_text_until_its_option(field, cells, option, answer, stored):
    left = column(field, cells)
    assert (left.columns[field], left.read_info.kinds[field]) == (cells, Kind.TEXT)
    assert left.checks == [(field, "ambiguous_form", len(cells))]
    assert "--" + option.replace("_", "-") in left.read_info.findings[0].message
    assert column(field, cells, **{option: answer}).columns[field] == stored


def test_a_file_outranks_the_option(save):
    found = read(save("DMBTR;MENGE\n0,50;1.100\n"), decimal_mark="point")
    assert found.columns["MENGE"] == [1100]


def test_only_a_unanimous_folder_decides(save, tmp_path):
    save("AUGDT;MENGE\n01/02/2024;1.100\n")
    save("DAY;PRICE\n13/02/2024;0,5\n", "ONE.csv")
    save("DAY;PRICE\n02/13/2024;7,25\n", "TWO.csv")
    found = read(tmp_path, name="BSEG")
    assert found.columns == {"AUGDT": ["01/02/2024"], "MENGE": [1100]}
    assert found.checks == [("AUGDT", "ambiguous_form", 1)]
    assert "decimal mark is that of the other files" in found.notes


def test_the_last_line_of_a_file_larger_than_memory_decides_its_first(save):
    lines = "".join(f"01/02/2024;1.100;{n};text {n}\n" for n in range(300_000))
    path = save(f"AUGDT;MENGE;ZUONR;SGTXT\n{lines}13/02/2024;0,5;x;März\n", encoding="cp1252")
    found = read(path, memory="10MB").columns
    assert [values[0] for values in found.values()] == ["20240201", 1100, "0", "text 0"]
    assert found["ZUONR"] == [*map(str, range(300_000)), "x"]
    assert found["SGTXT"][-1] == "März"


@pytest.mark.parametrize(
    ("field", "cells", "definition"),
    [
        ("ZUONR", ["5.1056E+13", "5.1056E+13", "A"], BSEG),
        ("ZUONR", ["20200000000000.0", "20200000000000.0"], BSEG),
        ("DMBTR", ["1.23457E+11", "1,2E+11", "1"], BSEG),
        ("AUGDT", ["12/31/99", "12/31/99"], BSEG),
        ("AWKEY", ["5.1056E+13", "5E+13", "1500000113US00"], None),
    ],
)
def test_what_is_lost_is_reported(field, cells, definition):
    found = column(field, cells, definition, header="yes")
    assert found.checks == [(field, "damaged_value", 2)]
    assert field in found.read_info.unreliable
    assert cells[0] in found.read_info.findings[0].examples
    assert cells[0] not in found.read_info.findings[0].message + found.notes


def test_filters_see_restored_values(save):
    path = save(
        "MANDT;AUGDT;DMBTR\n1;31.12.2024;1.000,00\n1;01.01.2024;2.000,00\n1;31.12.2024;9,00\n"
    )
    found = read(path, client="001", where="AUGDT > '20240601' AND DMBTR > 10")
    assert found.columns == {"MANDT": ["001"], "AUGDT": ["20241231"], "DMBTR": [1000]}


@pytest.mark.parametrize("day", ["20240301", "2024-03-01", "01.03.2024", "20240301 00:00:00"])
def test_a_timestamp_is_filtered_by_a_date_in_any_spelling(day):
    moments = pa.table({"AT": [datetime(2024, 2, 29, 23), datetime(2024, 3, 1, 1)]})
    assert saplens.profile(moments, where=f"AT >= '{day}'").run.tables[0].rows == 1


def headed(save, header, values):
    text = f"K;{header}\n" + "".join(f"k{n};{each}\n" for n, each in enumerate(values))
    return read(save(text, "T.csv"), None).columns[header.upper()]


@pytest.mark.parametrize("codes", [["1.1", "1.10", "1.2"], ["1E10", "200", "300"], ["2E5", "3E1"]])
def test_codes_that_look_like_numbers_stay_codes(save, codes):
    assert headed(save, "X", codes) == codes


def test_an_amount_may_be_written_with_and_without_its_last_zero(save):
    assert headed(save, "Amount", ["1.5", "1.50"]) == [Decimal("1.5")] * 2


@pytest.mark.parametrize(
    ("header", "day"), [("Created on", "19650527"), ("AEDAT", "19650527"), ("Due date", "20650527")]
)
def test_what_has_happened_is_not_in_the_future(save, header, day):
    assert headed(save, header, ["5/27/65", "5/28/16"]) == [day, "20160528"]


@pytest.mark.parametrize("header", ["DMBTR", "X"])
@pytest.mark.parametrize("mark", [".", ","])
def test_a_floats_noise_does_not_reach_the_sum(save, header, mark):
    floats = [0.1 + 0.2, 1234.56 - 0.01, 1.1 * 1e9 + 0.07, 0.3 - 0.1 - 0.2, -100.1 * 3, 5.25]
    found = headed(save, header, [repr(each).replace(".", mark) for each in floats])
    assert found == list(map(Decimal, ["0.3", "1234.55", "1100000000.07", "0", "-300.3", "5.25"]))


def test_real_digits_are_no_noise(save):
    assert headed(save, "X", [0.1 + 0.2, 1 / 3, 0.5]) == [0.1 + 0.2, 1 / 3, 0.5]


def test_an_accountants_dash_does_not_cost_the_sum(save):
    assert headed(save, "X", [" - ", "1,200.50", "-"]) == [None, Decimal("1200.5"), None]
    assert headed(save, "X", ["-", "-"]) == ["-", "-"]
