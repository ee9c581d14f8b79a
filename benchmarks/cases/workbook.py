"""Writing a run's workbook, and enriching another tool's."""

import pickle
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import Call, Command, benchmark

COLUMNS_PER_TABLE = 100


def stored_run(data, tables):
    """One profiled ledger under many names: the workbook's cost doesn't depend on the rows."""

    def make(path):
        import saplens

        run = saplens.profile(data.table("ledger", 10_000)).run
        [ledger] = run.tables

        def renamed(name):
            columns = tuple(replace(c, table=name) for c in ledger.columns[-COLUMNS_PER_TABLE:])
            findings = tuple(replace(finding, table=name) for finding in ledger.findings)
            return replace(ledger, name=name, columns=columns, findings=findings)

        many = tuple(renamed(f"T{number:04}") for number in range(tables))
        path.write_bytes(pickle.dumps(replace(run, tables=many)))

    return data.made(f"run-{tables}.pickle", make)


def write_workbook(path: Path):
    from saplens.reports.workbook import write_workbook

    write_workbook(pickle.loads(path.read_bytes()), "profile.xlsx")


def write_with_pandas(path: Path):
    """The cells of the same tables, without any formatting."""
    import pandas as pd

    from saplens.reports.workbook import Sheet, Sparkline
    from saplens.reports.workbook.profile import profile_sheets

    with pd.ExcelWriter("profile.xlsx", engine="openpyxl") as book:
        for sheet in profile_sheets(pickle.loads(path.read_bytes())):
            if isinstance(sheet, Sheet):
                rows = [[None if isinstance(c, Sparkline) else c for c in r] for r in sheet.rows]
                pd.DataFrame(rows).to_excel(book, sheet_name=sheet.name, index=False)


@benchmark("workbook, tables of 100 columns", small=3, usual=30, large=300)
def workbook(data, tables):
    run = stored_run(data, tables)
    yield {
        "saplens": Call(write_workbook, run, imports="saplens.reports.workbook"),
        "pandas to_excel": Call(write_with_pandas, run, imports="pandas openpyxl saplens.results"),
    }


def enrich(folder: Path):
    import saplens

    assert not saplens.enrich(folder / "ZWIDE.xlsx", folder / "dd", output="new.xlsx").unmatched


def write_export(folder: Path, fields: int):
    import pandas as pd

    (folder / "dd").mkdir(parents=True)
    names = pd.Series([f"FIELD{number}" for number in range(fields)])
    figures = {f"Figure {number}": names.index * number for number in range(12)}
    pd.DataFrame({"Name": names, **figures}).to_excel(
        folder / "ZWIDE.xlsx", startrow=7, index=False
    )
    elements = {"ROLLNAME": names, "DDLANGUAGE": "E", "DDTEXT": "The text of " + names}
    pd.DataFrame(elements).to_parquet(folder / "dd/DD04T.parquet")
    rows = {"TABNAME": "ZWIDE", "FIELDNAME": names, "ROLLNAME": names, "DATATYPE": "CHAR"}
    pd.DataFrame(rows).to_parquet(folder / "dd/DD03L.parquet")


@benchmark("enrich, fields", small=15, usual=150, large=1500)
def enrichment(data, fields):
    folder = data.made(f"export-{fields}", lambda path: write_export(path, fields))
    arguments = (folder / "ZWIDE.xlsx", "--dictionary", folder / "dd", "--output", "new.xlsx")
    yield {
        "saplens.enrich": Call(enrich, folder, imports="saplens.steps.enrichment"),
        "saplens enrich": Command("enrich", *arguments),
    }
