"""What the built-in rules add to a profile of BKPF and BSEG."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.harness import Call, Command, benchmark

IMPORTS = "saplens.pipeline.api saplens.joins.step saplens.connectors.files duckdb"


def write_ledger(folder: Path, rows: int, seed: int, wide: bool, form: str = "parquet") -> None:
    """The demo's documents with their breaches, repeated under new numbers.

    The demo has 22 of BSEG's fields. `wide` adds the catalogue's others, initial as most are.
    """
    from saplens.demo import generate
    from saplens.sap import catalogue

    folder.mkdir()
    demo = generate(seed)
    copies = range(-(-rows // len(demo["BSEG"])))
    open_writer = pq.ParquetWriter if form == "parquet" else pyarrow.csv.CSVWriter
    for name in ("BKPF", "BSEG"):
        table = demo[name]
        for field in catalogue.table(name).definition().fields if wide else ():
            if field.name not in table.column_names:
                table = table.append_column(field.name, pa.repeat(_initial(field), len(table)))
        with open_writer(str(folder / f"{name}.{form}"), table.schema) as writer:
            writer.write_table(pa.concat_tables(_renumbered(table, copy) for copy in copies))


def _renumbered(table: pa.Table, copy: int) -> pa.Table:
    for field in {"BELNR", "AUGBL", "XBLNR"} & {*table.column_names}:
        numbers = table[field]
        new = pc.utf8_replace_slice(numbers, 2, 5, f"{copy:03}")
        kept = pc.if_else(pc.equal(numbers, " "), numbers, new)
        table = table.set_column(table.column_names.index(field), field, kept)
    return table


def write_real_ledger(folder: Path, rows: int) -> None:
    """The real BKPF and BSEG in SAPLENS_TEST_DATA, repeated under new numbers."""
    import saplens

    exports = Path(os.environ["SAPLENS_TEST_DATA"], "sap", "exports")
    to = folder.with_name("extract")
    extracted = saplens.extract(exports, ["BKPF", "BSEG"], to=to, amounts="displayed")
    tables = {each.path.stem: pq.read_table(each.path) for each in extracted.tables}
    copies = range(-(-rows // len(tables["BSEG"])))
    folder.mkdir()
    for name, table in tables.items():
        place, numbers = table.column_names.index("BELNR"), table["BELNR"]
        renumbered = (pc.utf8_replace_slice(numbers, 2, 5, f"{copy:03}") for copy in copies)
        repeated = pa.concat_tables(table.set_column(place, "BELNR", each) for each in renumbered)
        pq.write_table(repeated, folder / f"{name}.parquet")


def _initial(field) -> pa.Scalar:
    if field.datatype in ("CURR", "QUAN", "DEC"):
        return pa.scalar(0, pa.decimal128(field.length, field.decimals))
    return pa.scalar("0" * field.length if field.datatype in ("NUMC", "DATS", "TIMS") else " ")


def profile(folder, rules):
    import saplens

    results = saplens.profile(folder, rules=rules).run.rules
    ran = [each for each in results if each.checked is not None]
    return f"{len(ran)} rules ran, {sum(bool(each.failed) for each in ran)} failed"


def _contenders(data, rows, wide, form="parquet"):
    name = f"{'wide' if wide else 'narrow'}-documents-{rows}-{form}"
    return _timed(data.made(name, lambda path: write_ledger(path, rows, data.seed, wide, form)))


def _timed(folder):
    return {
        "saplens, Python, no rules": Call(profile, folder, ["none"], imports=IMPORTS),
        "saplens, Python": Call(profile, folder, [], imports=IMPORTS),
        "saplens, command, no rules": Command("profile", folder, "--rules", "none"),
        "saplens, command": Command("profile", folder),
    }


@benchmark("rules, all fields in CSV", small=10_000, usual=200_000, large=1_000_000)
def exported(data, rows):
    yield _contenders(data, rows, wide=True, form="csv")


@benchmark("rules, all fields in Parquet", small=10_000, usual=1_000_000, large=10_000_000)
def wide(data, rows):
    yield _contenders(data, rows, wide=True)


@benchmark("rules, 22 fields in Parquet", small=10_000, usual=1_000_000, large=10_000_000)
def narrow(data, rows):
    yield _contenders(data, rows, wide=False)


@benchmark("rules, real exports repeated in Parquet", small=2_000, usual=1_000_000)
def real(data, rows):
    yield _timed(data.made(f"real-documents-{rows}", lambda path: write_real_ledger(path, rows)))
