"""Finished runs: a folder each, with Parquet files and a manifest."""

import gc
import json
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from saplens.errors import SaplensError, closest
from saplens.results import Run, TableProfile
from saplens.sap.interpretation import meanings_in
from saplens.store.files import discard, explaining_full_disk, staged_folder
from saplens.store.records import Row, record_codec, record_lists
from saplens.version import __version__

FORMAT = 1
LATEST = "latest"
MANIFEST = "manifest.json"
WORKBOOK = "profile.xlsx"
REPORT = "report.html"
RECORDS_AT_ONCE = 4000
RUN_ID = re.compile(r"\d{8}-\d{6}-\d{6}")

# Each list of records gets a file: tables, failures and joins; every table's columns and findings.
RUN_PARTS = record_lists(Run)
TABLE_PARTS = {name: record_lists(TableProfile)[name] for name in ("findings", "columns")}
PARTS = RUN_PARTS | TABLE_PARTS
RUN_CODEC = record_codec(Run, tuple(RUN_PARTS))
CODECS = {name: record_codec(record) for name, record in PARTS.items()} | {
    "tables": record_codec(TableProfile, tuple(TABLE_PARTS))
}


@dataclass(frozen=True)
class Manifest:
    run: Run  # its settings alone: every list of records is empty
    version: str  # of saplens
    rows: int
    counts: dict[str, int]  # of tables, columns, findings, failures and the other parts


def new_run_id(started: datetime) -> str:
    """Sorts by time, whatever the clocks do in autumn."""
    return f"{started.astimezone(UTC):%Y%m%d-%H%M%S-%f}"


class RunStore:
    def __init__(self, out: str | Path) -> None:
        self.out = Path(out)
        self._runs = self.out / "runs"

    def save(self, run: Run, write_extras: Callable[[Path], None] | None = None) -> Path:
        """Store a run, with whatever `write_extras` puts in its folder, and return the folder."""
        target = self._runs / run.id
        if target.exists():
            raise SaplensError(f"{target} exists already, and a stored run is never replaced.")
        with explaining_full_disk(self.out), staged_folder(target, self.out) as folder:
            parts = {name: getattr(run, name) for name in PARTS}
            with ThreadPoolExecutor(1) as writer:  # Arrow encodes while Python makes the extras
                written = [
                    writer.submit(pq.write_table, _table(run, n, records), folder / f"{n}.parquet")
                    for n, records in parts.items()
                ]
                if write_extras:
                    write_extras(folder)
            for each in written:
                each.result()
            manifest = {
                "format": FORMAT,
                "version": __version__,
                "rows": sum(table.rows for table in run.tables),
                "counts": {name: len(records) for name, records in parts.items()},
                "run": RUN_CODEC.write(run),
            }
            (folder / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")
        return target

    def ids(self) -> list[str]:
        """The finished runs, oldest first. A copy named "audit" must not pass for the latest."""
        names = (path.parent.name for path in self._runs.glob(f"*/{MANIFEST}"))
        return sorted(filter(RUN_ID.fullmatch, names))

    def resolve(self, run_id: str = LATEST) -> str:
        """The run that is meant by its id, by the start of its id, or by "latest"."""
        if run_id == Path(run_id).name != LATEST and (self._runs / run_id / MANIFEST).is_file():
            return run_id
        if not (ids := self.ids()):
            raise SaplensError(
                f"There is no run in {self.out}. Run `saplens profile` first, or name the folder"
                " of runs with --out."
            )
        matches = ids[-1:] if run_id == LATEST else [i for i in ids if i.startswith(run_id)]
        if len(matches) > 1:
            raise SaplensError(f"{len(matches)} runs start with {run_id}. Give more of the id.")
        if not matches:
            raise SaplensError(f"There is no run {run_id} in {self.out}.{closest(run_id, ids)}")
        return matches[0]

    def folder(self, run_id: str = LATEST) -> Path:
        return self._runs / self.resolve(run_id)

    def manifest(self, run_id: str = LATEST) -> Manifest:
        path = self.folder(run_id) / MANIFEST
        with _reading(path):
            stored = json.loads(path.read_bytes())
            if stored["format"] > FORMAT:
                raise SaplensError(
                    f"{path.parent} was written by saplens {stored['version']}, in a format newer"
                    f" than saplens {__version__} knows. Upgrade saplens to open it."
                )
            run = RUN_CODEC.read(stored["run"] | dict.fromkeys(RUN_PARTS, ()))
            return Manifest(run, stored["version"], stored["rows"], stored["counts"])

    def load(self, run_id: str = LATEST) -> Run:
        run_id = self.resolve(run_id)
        with ThreadPoolExecutor(1) as reader:  # the largest file is read while others are decoded
            stored = {name: reader.submit(self.read, run_id, name) for name in PARTS}
            parts: Row = {n: self._decoded(run_id, n, stored.pop(n).result()) for n in PARTS}
        remaining = {name: iter(parts.pop(name)) for name in TABLE_PARTS}
        tables = []
        sizes = self.read(run_id, "tables", list(TABLE_PARTS)).to_pylist()
        for table, size in zip(parts.pop("tables"), sizes, strict=True):
            own = {name: tuple(islice(remaining[name], size[name])) for name in TABLE_PARTS}
            tables.append(replace(table, **own))
        if "meaning" not in pq.read_schema(self.folder(run_id) / "columns.parquet").names:
            tables = list(map(_with_meanings, tables))
        return replace(self.manifest(run_id).run, tables=tuple(tables), **parts)

    def latest(self) -> Run | None:
        return self.load() if self.ids() else None

    def read(self, run_id: str, part: str, columns: Sequence[str] | None = None) -> pa.Table:
        """Some columns of one file, such as "findings", at the cost of those columns alone."""
        if part not in self.manifest(run_id).counts:  # a part that later releases added
            empty = pa.schema(CODECS[part].arrow).empty_table()
            return empty.select(columns or empty.column_names)
        path = self.folder(run_id) / f"{part}.parquet"
        with _reading(path), pq.ParquetFile(path) as file:
            return file.read(columns)

    def records(self, run_id: str, part: str) -> tuple[Any, ...]:
        """The results in one file. Those in "tables" lack their columns and findings."""
        return self._decoded(run_id, part, self.read(run_id, part))

    def _decoded(self, run_id: str, part: str, stored: pa.Table) -> tuple[Any, ...]:
        batches = stored.to_batches(RECORDS_AT_ONCE)
        with gc_paused():
            parts = (CODECS[part].read_all(batch.to_struct_array()) for batch in batches)
            return tuple(chain.from_iterable(parts))

    def delete(self, run_id: str) -> None:
        discard(self._runs / run_id, self.out)


def _with_meanings(table: TableProfile) -> TableProfile:
    """For a run that was stored before columns had theirs."""
    meanings = meanings_in(table.name, table.definition, [each.field for each in table.columns])
    columns = (replace(each, meaning=meanings[each.field]) for each in table.columns)
    return replace(table, columns=tuple(columns))


def _table(run: Run, part: str, records: Sequence[Any]) -> pa.Table:
    codec, schema = CODECS[part], pa.schema(CODECS[part].arrow)
    slices = (records[at : at + RECORDS_AT_ONCE] for at in range(0, len(records), RECORDS_AT_ONCE))
    batches = (pa.RecordBatch.from_struct_array(codec.write_all(each)) for each in slices)
    table = pa.Table.from_batches(batches, schema)
    for name, (kind, value) in _added_columns(part).items():
        table = table.append_column(name, pa.array(map(value, records), kind))
    return table.add_column(0, "run_id", pa.array([run.id] * len(records), pa.string()))


def _added_columns(part: str) -> dict[str, tuple[pa.DataType, Callable[[Any], object]]]:
    """What a query would otherwise have to derive. A table's counts also find its rows."""
    if part == "tables":
        return {
            "description": (pa.string(), lambda table: table.description),
            "columns": (pa.int64(), lambda table: len(table.columns)),
            "findings": (pa.int64(), lambda table: len(table.findings)),
        }
    if part == "columns":
        return {
            "business_name": (pa.string(), lambda column: column.business_name),
            "filled": (pa.int64(), lambda column: column.filled),
        }
    return {}


@contextmanager
def gc_paused() -> Iterator[None]:
    """Records hold no cycles, yet Python would search them again and again as they pile up."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SaplensError(
            f"Cannot read {path}: {error}. Restore that file, or move its run's folder away."
        ) from None
