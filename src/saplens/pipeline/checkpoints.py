"""Reusing the profiles of unchanged files, and resuming an interrupted run."""

import json
import sys
import threading
import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from pathlib import Path

from pydantic_core import to_json

from saplens.checks import FUTURE_DATE
from saplens.errors import SaplensError
from saplens.masking import slow_digest
from saplens.results import Run, TableProfile
from saplens.session import Session
from saplens.session.tables import profile_table
from saplens.settings import Reuse
from saplens.store.files import UNFINISHED, explaining_full_disk, in_use, is_abandoned, recover
from saplens.store.records import record_codec
from saplens.store.runs import RunStore

PACKAGE = Path(__file__).parents[1]

PROFILE = record_codec(TableProfile)
JOURNAL_LIFETIME = 7 * 24 * 3600  # seconds; nobody resumes a run that is a week old

# Raising a limit after a failure must not throw away the tables that were within it.
NO_EFFECT_ON_FIGURES = (
    *("timeout", "connections", "max_rows", "max_disk", "thick", "memory"),
    *("rules", "fail_on"),  # rules run anew each time
)
RUNS_SEARCHED = 10  # several sources may take turns in one folder


@cache
def software_digest() -> str:
    """Changes with any fix to the code or the catalogue, whether or not it got a new version."""
    digest = sha256(ascii((sys.version, _libraries())).encode())
    for path in sorted(PACKAGE.rglob("[!.]*.*")):
        if "__pycache__" not in path.parts and path.is_file():
            digest.update(ascii(path.relative_to(PACKAGE).as_posix()).encode())
            digest.update(sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _libraries() -> list[str]:
    """Every installed library, so that none is missed. The folder names hold the versions."""
    return sorted({path.name for place in sys.path for path in Path(place).glob("*.dist-info")})


class Journal:
    """A run's finished tables, one per line, after a line that names its source and tables."""

    def __init__(self, path: Path, source: str, tables: Iterable[str]) -> None:
        self._path = path
        self._source = source
        self._tables = set(tables)
        self._lock = threading.Lock()

    def begin(self, resume: bool) -> list[TableProfile]:
        """Start the file. With `resume`, take over and return the last unfinished run's tables."""
        earlier = next(filter(self._overlaps, self._abandoned()), None) if resume else None
        done = list(_read(earlier)) if earlier else []
        heading = json.dumps({"source": self._source, "tables": sorted(self._tables)})
        with explaining_full_disk(self._path.parents[1]):
            self._path.write_bytes(heading.encode() + b"".join(map(_line, done)))
        return done

    def add(self, table: TableProfile) -> None:
        # On a full disk the table is just profiled again, and saving the run reports the error.
        with self._lock, suppress(OSError, ValueError), self._path.open("ab") as file:
            file.write(_line(table))

    def finish(self, keep: bool) -> None:
        """Remove the journals that the stored run makes obsolete, and unless `keep`, its own."""
        if not keep:
            with suppress(OSError):  # a later run removes it
                self._path.unlink()
        for path in self._abandoned():
            with suppress(OSError):
                status = path.stat()
                is_useless = not status.st_size or time.time() - status.st_mtime > JOURNAL_LIFETIME
                if is_useless or self._overlaps(path):
                    path.unlink()

    def _abandoned(self) -> Iterator[Path]:
        newest_first = sorted(self._path.parent.glob("*.jsonl"), reverse=True)
        return (path for path in newest_first if path != self._path and is_abandoned(path))

    def _overlaps(self, path: Path) -> bool:
        with suppress(OSError, ValueError), path.open("rb") as lines:
            other = json.loads(lines.readline())
            return other["source"] == self._source and not self._tables.isdisjoint(other["tables"])
        return False


@contextmanager
def open_journal(out: Path, source: str, tables: Iterable[str]) -> Iterator[Journal]:
    with in_use(out / UNFINISHED / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.jsonl") as path:
        yield Journal(path, source, tables)


def _line(table: TableProfile) -> bytes:
    """The line break comes first, so that a line cut off by a full disk spoils no other."""
    return b"\n" + to_json(table)


def _read(path: Path) -> Iterator[TableProfile]:
    with suppress(FileNotFoundError), path.open("rb") as lines:
        lines.readline()
        for line in lines:
            with suppress(ValueError, TypeError):  # a partial line: profile that table again
                yield PROFILE.read(json.loads(line))


class Checkpoints:
    """Profiles a table only if neither a stored nor an unfinished run has its figures."""

    def __init__(self, store: RunStore, journal: Journal, reuse: Reuse) -> None:
        self._journal = journal
        self._resumed = {table.basis: table for table in journal.begin(reuse is Reuse.UNFINISHED)}
        self._stored = _StoredTables(store, 0 if reuse is Reuse.NOTHING else RUNS_SEARCHED)

    @property
    def loaded(self) -> Collection[Run]:
        """The stored runs that tables were reused from."""
        return self._stored.loaded.values()

    def unchanged(self, session: Session, table: str) -> TableProfile | None:
        """The stored profile of a table whose files are as they were."""
        fingerprint = session.source.fingerprint(table)
        return self._stored.find(_basis(session, table, fingerprint)) if fingerprint else None

    def profile(self, session: Session, table: str) -> TableProfile:
        fingerprint = session.source.fingerprint(table)
        basis = _basis(session, table, fingerprint)
        if known := self._resumed.get(basis) or (fingerprint and self._stored.find(basis)):
            return known
        profile = profile_table(session, table)
        if (
            session.source.fingerprint(table) != fingerprint
        ):  # the file changed meanwhile, or how it is read depends on others
            return profile
        profile = replace(profile, basis=basis)
        why = f"Read on {datetime.now(UTC):%Y-%m-%d at %H:%M} UTC, by a run that this one resumed."
        self._journal.add(replace(profile, reused=why))
        return profile

    def finish(self, run: Run) -> None:
        """Call once the run is stored. If tables or joins failed, it can still be resumed."""
        self._journal.finish(keep=bool(run.failures or run.failed_joins))


@contextmanager
def open_checkpoints(
    session: Session, tables: Sequence[str], out: Path, reuse: Reuse = Reuse.UNCHANGED
) -> Iterator[Checkpoints]:
    recover(out)
    with open_journal(out, session.source.name, tables) as journal:
        yield Checkpoints(RunStore(out), journal, reuse)


class _StoredTables:
    """The tables of the last few runs, by `_basis`. A run is loaded only if one matches."""

    def __init__(self, store: RunStore, runs: int) -> None:
        self._ids = store.ids()[::-1][:runs]
        self._store = store
        self._bases: dict[str, dict[str, int]] = {}
        self.loaded: dict[str, Run] = {}
        self._lock = threading.Lock()

    def find(self, basis: str) -> TableProfile | None:
        for run_id in self._ids:
            with self._lock, suppress(SaplensError):  # a run that cannot be read is skipped
                if (place := self._places(run_id).get(basis)) is not None:
                    if run_id not in self.loaded:
                        self.loaded[run_id] = self._store.load(run_id)
                    table = self.loaded[run_id].tables[place]
                    if any(each.check == FUTURE_DATE.name for each in table.findings):
                        return None  # its dates may have come since
                    return replace(table, reused=f"Reused from run {run_id}: no file has changed.")
        return None

    def _places(self, run_id: str) -> dict[str, int]:
        if run_id not in self._bases:
            bases = self._store.read(run_id, "tables", ["basis"]).to_pydict().get("basis", ())
            self._bases[run_id] = {basis: place for place, basis in enumerate(bases)}
        return self._bases[run_id]


@cache
def _slow_digest(condition: str) -> str:
    return slow_digest(condition, "basis", size=64)


def _header_fingerprint(session: Session, table: str) -> str | None:
    """With --since, a header's file decides which of its items are read."""
    header = session.header_of(table)
    return header and session.source.fingerprint(header)


def _basis(session: Session, table: str, fingerprint: str | None) -> str:
    """A digest of all that a table's figures depend on, as far as that is known."""
    condition = session.options.condition(table)
    options = asdict(
        replace(session.options, where=condition and _slow_digest(condition), filters={})
    )
    inputs = (
        software_digest(),
        session.source.name,
        table,
        fingerprint,
        session.definition(table),
        session.built_in,
        session.since and (session.since, _header_fingerprint(session, table)),
        sorted(session.dictionary.currency_decimals().items()),
        [item for item in options.items() if item[0] not in NO_EFFECT_ON_FIGURES],
    )
    return sha256(ascii(inputs).encode()).hexdigest()
