"""Comparing runs, and validating beside stock Great Expectations on pandas."""

import pickle
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from benchmarks.cases.workbook import stored_run
from benchmarks.harness import Call, Command, benchmark

NIGHTS = 30
KEY = ("MANDT", "BUKRS", "BELNR", "GJAHR", "BUZEI")
GX = "great_expectations saplens.quality.gx.engine"


def write_history(out: Path, pickled: Path):
    """A month of runs. In the last, every column has another first count, so none is skipped."""
    from saplens.quality.scorecard import with_scores
    from saplens.store.runs import RunStore, new_run_id

    def grown(column):
        counts = tuple(n + (place == 0) for place, n in enumerate(column.values.counts))
        return replace(column, rows=column.rows + 1, values=replace(column.values, counts=counts))

    run = with_scores(pickle.loads(pickled.read_bytes()))
    for night in range(NIGHTS):
        tables = run.tables if night >= NIGHTS - 2 else ()  # only their scores are ever read
        if night == NIGHTS - 1:
            tables = tuple(replace(t, columns=tuple(map(grown, t.columns))) for t in tables)
        started = run.started + timedelta(night)
        RunStore(out).save(replace(run, id=new_run_id(started), started=started, tables=tables))


def diff(out: Path):
    import saplens

    return saplens.diff(out=out).headline.rpartition("(")[2].rstrip(").")


@benchmark("diff after 30 nights, tables of 100 columns", small=3, usual=30, large=300)
def differences(data, tables):
    out = data.made(f"history-{tables}", lambda p: write_history(p, stored_run(data, tables)))
    yield {
        "saplens.diff": Call(diff, out, imports="saplens.steps.history"),
        "saplens diff": Command("diff", "--out", out),
    }


def write_suite(out: Path, table: Path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    import saplens
    from saplens.steps.pipeline import deliver

    def defined(field):
        datatype, length, decimals = "CHAR", 80 if field.name.startswith("TEXT") else 10, 0
        if pa.types.is_decimal(field.type):
            datatype, length, decimals = "CURR", 15, 2
        elif field.name.startswith("DATE"):
            datatype, length = "DATS", 8
        row = {"TABNAME": table.stem.upper(), "FIELDNAME": field.name, "DATATYPE": datatype}
        return row | {"LENG": length, "DECIMALS": decimals, "KEYFLAG": "X" * (field.name in KEY)}

    (out / "dd").mkdir(parents=True)
    fields = pa.Table.from_pylist([defined(field) for field in pq.read_schema(table)])
    pq.write_table(fields, out / "dd/DD03L.parquet")
    deliver(saplens.profile(table, dictionary=out / "dd").run, out)
    saplens.export_gx(out=out)


def validate(table: Path, out: Path):
    """The profile is made too, as `saplens validate` always does."""
    from saplens.quality.verdicts import headline
    from saplens.steps.job import Job
    from saplens.steps.pipeline import profile_tables
    from saplens.steps.validation import validate_run

    with Job(table, out / "dd") as job:
        return headline(validate_run(job, profile_tables(job, job.select()), out).validation)


def validate_with_pandas(table: Path, out: Path):
    """The same suite in its fastest result format, less the SQL that pandas cannot run."""
    import json

    import great_expectations as gx
    import pyarrow as pa
    import pyarrow.parquet as pq

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    [path] = out.glob("gx/expectations/*.json")
    stored = json.loads(path.read_text())["expectations"]
    suite = gx.ExpectationSuite("s", [e for e in stored if "unexpected_rows" not in e["type"]])
    rows = pq.read_table(table)
    floats = [f.with_type(pa.float64()) if pa.types.is_decimal(f.type) else f for f in rows.schema]
    frame = rows.cast(pa.schema(floats)).to_pandas()
    asset = context.data_sources.add_pandas("p").add_dataframe_asset("a")
    batch = asset.add_batch_definition_whole_dataframe("b").get_batch({"dataframe": frame})
    figures = batch.validate(suite, result_format="BOOLEAN_ONLY").statistics
    return f"{figures['successful_expectations']} of {figures['evaluated_expectations']} passed"


@benchmark("validate a ledger, rows", small=20_000, usual=1_000_000)
def validation(data, rows):
    table = data.table("ledger", rows)
    out = data.made(f"suite-{rows}", lambda path: write_suite(path, table))
    yield {
        "saplens, with the profile": Call(validate, table, out, imports=GX),
        "Great Expectations on pandas": Call(validate_with_pandas, table, out, imports=GX),
    }
