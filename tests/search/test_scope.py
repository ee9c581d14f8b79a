import csv

import openpyxl
import pytest

import saplens
from saplens.errors import SaplensError
from tests.postgres import PASSWORD


def listed(*arguments, **keywords):
    return saplens.tables(*arguments, **keywords).set_index("table")


@pytest.fixture(scope="module")
def parquet(demo_tables, tmp_path_factory):
    """Sizes are known for Parquet files and unknown for text."""
    import pyarrow.parquet as pq

    folder = tmp_path_factory.mktemp("parquet")
    for name in ("VBAK", "VBAP", "T001"):
        pq.write_table(demo_tables[name], folder / f"{name}.parquet")
    pq.write_table(demo_tables["KNA1"].slice(0, 0), folder / "KNA1.parquet")
    (folder / "MARA.csv").write_text("MANDT,MATNR\n100,1\n")
    (folder / "ZLOOSE.csv").write_text("A,B\n1,2\n")
    return folder


def test_large_application_tables_come_first_and_empty_ones_last(parquet, demo_url, demo_tables):
    found = listed(parquet, dictionary=demo_url)
    present = found[found["in_source"]]
    assert list(present.index) == ["VBAP", "VBAK", "MARA", "ZLOOSE", "T001", "KNA1"]
    assert list(found.index[:6]) == list(present.index)
    assert found.loc["VBAP", "rows"] == demo_tables["VBAP"].num_rows


def test_unknown_size_is_not_empty(parquet, demo_url):
    found = listed(parquet, dictionary=demo_url, has_data=True)
    assert list(found.index) == ["VBAP", "VBAK", "MARA", "ZLOOSE", "T001"]
    assert list(found["rows"].isna()) == [False, False, True, True, False]


def test_filters(demo_url):
    assert set(listed(demo_url, "vb*").index) == {"VBAK", "VBAP"}
    assert set(listed(demo_url, delivery_class="c")["delivery_class"]) == {"C"}
    custom = listed(demo_url, custom=True).index
    assert "/BIC/AZCUSTOMER" in custom
    assert all(name.startswith(("Z", "/BIC/")) for name in custom)
    assert len(listed(demo_url, limit=3)) == 3


def test_tables_that_sql_cannot_read_are_explained_and_structures_left_out(demo_url):
    notes = listed(demo_url)["note"]
    assert notes["CDPOS"] == "packed in cluster CDCLS"
    assert "S/4HANA reads" in notes["MSEG"]
    assert not {"SI_KNA1", "DD03L"} & set(notes.index)


def test_near_follows_foreign_keys_and_shared_keys(demo_url):
    near = listed(demo_url, near="vbak")["relation"]
    assert (near["VBAP"], near["KNA1"]) == ("extends its key", "lookup for KUNNR")
    assert not {"MARA", "T000"} & set(near.index)
    assert listed(demo_url, near="BSEG")["relation"]["BKPF"] == "its header"
    assert listed(demo_url, near="KNA1")["relation"]["VBAK"] == "refers to KNA1"


def test_without_a_dictionary_the_sources_tables_are_listed(parquet):
    assert list(listed(parquet, "V*").index) == ["VBAP", "VBAK"]
    with pytest.raises(SaplensError, match="--dictionary"):
        listed(parquet, near="VBAK")


def test_describe_gives_keys_lookups_units_and_fixed_values(demo_url):
    frame = saplens.describe("bseg", demo_url)
    fields = frame.set_index("field")
    key = ["MANDT", "BUKRS", "BELNR", "GJAHR", "BUZEI"]
    assert list(fields.index[fields["key_flag"] == "X"]) == key
    assert list(fields.loc["BUKRS", ["lookup_table", "lookup_on"]]) == ["T001", "MANDT, BUKRS"]
    assert fields.loc["DMBTR", "unit_field"] == "T001-WAERS"
    assert "S = Debit" in fields.loc["SHKZG", "fixed_values"]
    assert frame.attrs["description"]


def test_a_mistyped_table_gets_the_nearest_names(demo_url):
    with pytest.raises(SaplensError, match=r"no table VBAX\. Closest matches: .*VBAK"):
        saplens.describe("vbax", demo_url)


def test_describe_prints_and_writes_the_same_fields(demo_url, saplens_command, tmp_path):
    command = ("describe", "T001", "--dictionary", demo_url)
    expected = list(saplens.describe("T001", demo_url)["field"])
    printed = saplens_command(*command).stdout.splitlines()
    assert [line.split()[0] for line in printed[5:]] == expected
    saplens_command(*command, "-o", "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig") as file:
        assert [row["field"] for row in csv.DictReader(file)] == expected
    saplens_command(*command, "-o", "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx")["T001"]
    assert [cell.value for cell in sheet["B"][8:]] == expected


def test_the_tables_command_says_how_many_there_are(demo_url, saplens_command):
    done = saplens_command("tables", demo_url, "VB*", "--limit", 1, "--format", "csv")
    assert len(list(csv.DictReader(done.stdout.splitlines()))) == 1
    assert done.stderr.startswith("1 of 2 tables.")


def test_postgresql_gives_the_same_answers_and_keeps_its_password(
    postgres_demo_url, demo_url, tmp_path
):
    near = listed(postgres_demo_url, near="BSEG")["relation"]
    assert dict(near) == dict(listed(demo_url, near="BSEG")["relation"])
    assert saplens.describe("BSEG", postgres_demo_url).equals(saplens.describe("BSEG", demo_url))
    found = saplens.find("payment terms", postgres_demo_url, out=tmp_path)
    assert PASSWORD.encode() not in (tmp_path / "search.duckdb").read_bytes()
    assert found.equals(saplens.find("payment terms", demo_url, out=tmp_path))
