"""The mapping of a large run: proposing it, picking up edits, and exporting it."""

import pickle
import shutil
from pathlib import Path

from benchmarks.cases.workbook import stored_run
from benchmarks.harness import Call, benchmark


def propose(run: Path):
    from saplens.steps.mapping import sheet_for_new_run

    sheet_for_new_run(pickle.loads(run.read_bytes()), Path())


def pick_up(out: Path, saved: bool):
    from saplens.steps.decisions import pick_up

    if saved:
        next(out.glob("runs/*/profile.xlsx")).touch()
    pick_up(out)


def export(out: Path, what: str):
    import saplens

    saplens.export_dbt("dbt", out) if what == "dbt" else saplens.export_ddl(what, "ddl.sql", out)


@benchmark("mapping, tables of 100 columns", small=3, usual=30, large=300)
def mapping(data, tables):
    from saplens.steps.pipeline import deliver

    run = stored_run(data, tables)
    out = run.with_name(f"mapping-{tables}")
    shutil.rmtree(out, ignore_errors=True)
    deliver(pickle.loads(run.read_bytes()), out)
    steps = "saplens.steps.export"
    yield {
        "saplens proposals": Call(propose, run, imports=steps),
        "saplens pick-up, unedited": Call(pick_up, out, False, imports=steps),
        "saplens pick-up, saved": Call(pick_up, out, True, imports=steps),
        "saplens export dbt": Call(export, out, "dbt", imports=steps),
        "saplens export ddl": Call(export, out, "postgresql", imports=steps),
    }
    shutil.rmtree(out)
