"""Whether --memory holds: the peak should stay the same from the usual size to the large one."""

import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.cases.files import save_as_csv
from benchmarks.cases.matching import vendors
from benchmarks.cases.quality import write_suite
from benchmarks.harness import Command, benchmark

LIMIT = "--memory=300MB"


@benchmark("texts within 300MB", usual=200_000, large=2_000_000)
def texts(data, rows):
    parquet = data.table("texts", rows)
    csv = data.made(f"texts-{rows}-csv/texts.csv", partial(save_as_csv, parquet))
    yield {
        "saplens, command, Parquet": Command("profile", parquet, LIMIT),
        "saplens, command, CSV": Command("profile", csv, LIMIT),
    }


@benchmark("validation within 300MB", usual=1_000_000, large=10_000_000)
def validation(data, rows):
    table = data.table("ledger", rows)
    made = data.made(f"suite-{rows}", partial(write_suite, table=table))
    with TemporaryDirectory() as out:
        shutil.copytree(made / "gx", Path(out) / "gx")
        options = ("--dictionary", made / "dd", "--out", out, LIMIT)
        yield {"saplens, command": Command("validate", table, *options)}


@benchmark("duplicates within 300MB", usual=100_000, large=1_000_000)
def duplicates(data, rows):
    """This peak does grow, since the compared fields are held in memory."""
    yield {"saplens, command": Command("duplicates", vendors(data, rows), "LFA1", LIMIT)}
