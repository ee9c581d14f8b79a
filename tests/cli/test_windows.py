"""What Windows and Excel do differently, imitated here."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path, PurePosixPath, PureWindowsPath
from zipfile import ZipFile

import pyarrow as pa
import pytest
import typer.core

import saplens
from saplens import cli
from saplens.connectors.databases.connections import sqlite_uri
from saplens.store import files
from saplens.store.files import write_atomically
from saplens.store.runs import RunStore


def test_the_command_line_expands_no_wildcard(tmp_path, monkeypatch):
    class OnWindows:
        name = "nt"

        def __getattr__(self, name):
            return getattr(os, name)

    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "ZT.csv").write_text("ID,KIND\n1,A\n2,B\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(typer.core, "os", OnWindows())
    monkeypatch.setattr(sys, "argv", ["saplens", "profile", "data", "--mask", "*"])
    with pytest.raises(SystemExit):
        cli.main()
    assert all(column.masked for column in RunStore("saplens-out").load().columns)


@pytest.fixture
def scanner(monkeypatch):
    """Refuses as many renames as its list has entries."""
    refusals = []

    def locked(rename):
        def attempt(source, target):
            if refusals and refusals.pop():
                raise PermissionError(13, "Access is denied")
            return rename(source, target)

        return attempt

    monkeypatch.setattr(files, "RETRY_AFTER", (0, 0, 0))
    monkeypatch.setattr(Path, "rename", locked(Path.rename))
    monkeypatch.setattr(Path, "replace", locked(Path.replace))
    return refusals


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "ZT.csv").write_text("ID,KIND\n1,A\n2,B\n")
    (tmp_path / "saplens.toml").write_text('source = "ZT.csv"')
    return tmp_path / "saplens.toml"


def test_a_brief_lock_is_waited_for(scanner, tmp_path):
    run, store = saplens.profile(pa.table({"A": [1]})).run, RunStore(tmp_path)
    for work, ids in [
        (lambda: write_atomically(tmp_path / "text", "x"), []),
        (lambda: store.save(run), [run.id]),
        (lambda: store.delete(run.id), []),
    ]:
        scanner += [True] * 3
        work()
        assert (scanner, store.ids()) == ([], ids)
    assert (tmp_path / "text").read_text() == "x"


def test_a_finished_run_outlasts_a_long_lock(scanner, settings, tmp_path):
    scanner += [True] * 99 + [False]  # the rename of the workbook's receipt passes
    with pytest.raises(saplens.SaplensError, match="It is safe in") as raised:
        saplens.run(settings)
    kept = Path(re.search(r"safe in (.*?)\. The", str(raised.value))[1])
    assert (kept / "profile.xlsx").is_file()
    scanner.clear()
    second = saplens.run(settings)
    store = RunStore(tmp_path / "saplens-out")
    assert store.ids()[1:] == [second.run.id]
    assert store.load(store.ids()[0]).table("ZT").rows == 2
    assert not list(kept.parent.iterdir())


def test_redirected_csv_is_utf_8(tmp_path):
    (tmp_path / "MAKT.csv").write_text("MATNR,SPRAS,MAKTX\n1,J,ねじ ü\n", encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "saplens", "rows", "MAKT.csv", "MAKT", "--format", "csv"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert "ねじ ü" in done.stdout.decode("utf-8")


@pytest.mark.parametrize(
    ("path", "address"),
    [
        (PureWindowsPath(r"\\files\sap data\x.db"), "file:////files/sap%20data/x.db"),
        (PureWindowsPath(r"\\?\UNC\files\sap\x.db"), "file:////files/sap/x.db"),
        (PureWindowsPath(r"\\?\C:\x.db"), "file:///C:/x.db"),
        (PureWindowsPath(r"C:\100%\#1.db"), "file:///C:/100%25/%231.db"),
        (PurePosixPath("/data/a?b.db"), "file:///data/a%3Fb.db"),
    ],
)
def test_sqlite_s_address_has_no_host(path, address):
    assert sqlite_uri(path) == f"{address}?mode=ro"


@pytest.mark.skipif(os.name == "nt", reason="Only elsewhere is //tmp the same as /tmp")
def test_sqlite_opens_the_address_of_a_unc_path(tmp_path):
    with closing(sqlite3.connect(tmp_path / "x.db")) as database:
        database.execute("CREATE TABLE t (a)")
    unc = PureWindowsPath(f"/{tmp_path}/x.db")
    with closing(sqlite3.connect(sqlite_uri(unc), uri=True)) as database:
        assert database.execute("SELECT COUNT(*) FROM t").fetchone() == (0,)


def test_each_sheet_tells_excel_in_one_element_to_leave_text_alone(tmp_path):
    path = saplens.profile(pa.table({"A": ["0001"]}), out=tmp_path).to_excel(tmp_path / "x.xlsx")
    with ZipFile(path) as parts:
        for name in filter(re.compile(r"xl/worksheets/sheet").match, parts.namelist()):
            (element,) = re.findall(r"<ignoredError .*?>", parts.read(name).decode())
            assert 'numberStoredAsText="1"' in element
            assert 'twoDigitTextYear="1"' in element
