"""Getting people's edits out of workbooks and into the decisions file."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from saplens.errors import SaplensError
from saplens.reports.mapping.edits import History, NoMappingError, read_rows
from saplens.settings import DEFAULT_OUT
from saplens.store.decisions import DROP, Cell, Decision, DecisionFile, Key, fingerprint
from saplens.store.decisions_merge import Edit, Merged, merge
from saplens.store.text_files import write_whole

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
OPEN_MARKS = ("~$", ".~lock.")  # the files that Excel and LibreOffice put beside an open workbook


@dataclass(frozen=True)
class Receipt:
    """What has been picked up from a workbook in a run's folder, kept beside it."""

    workbook: Path
    stamp: list[int]
    history: History

    @classmethod
    def of(cls, workbook: Path) -> "Receipt":
        """A lost receipt costs little: the edits are merged again, and equal ones agree."""
        try:
            stored = json.loads(_receipt_path(workbook).read_bytes())
            history = {(table, field, Cell(c)): own for table, field, c, own in stored["history"]}
            return cls(workbook, stored["stamp"], history)
        except (OSError, ValueError, KeyError):
            return cls(workbook, [], {})

    def advance(self) -> tuple[list[Edit], "Receipt"]:
        """The edits made since, and the receipt for them. An untouched file is not opened."""
        stamp = _stamp(self.workbook)  # taken first, so that a save during the read is seen later
        if stamp == self.stamp:
            return [], self
        edits = []
        with suppress(NoMappingError):
            edits = [edit for row in read_rows(self.workbook) for edit in row.edits(self.history)]
        added = {(e.table, e.field, e.cell): (*e.own, fingerprint(e.value)) for e in edits}
        return edits, Receipt(self.workbook, stamp, {**self.history, **added})

    def save(self) -> None:
        history = [[*cell, own] for cell, own in self.history.items()]
        stored = {"format": 1, "stamp": self.stamp, "history": history}
        write_whole(_receipt_path(self.workbook), json.dumps(stored))


def mark_unedited(workbook: Path) -> None:
    Receipt(workbook, _stamp(workbook), {}).save()


def pick_up(out: Path) -> tuple[dict[Key, Decision], Merged]:
    """Move new edits from the workbooks of all stored runs into the decisions file."""
    if not out.is_dir():
        return {}, Merged()
    file = DecisionFile(out)
    with file.locked():
        stored = file.load()
        decisions, merged, receipts = _with_new_edits(stored, out)
        if decisions != stored:
            file.save(decisions)
        for receipt in receipts:  # last, so that a crash repeats edits rather than loses them
            with suppress(OSError):
                receipt.save()
    return decisions, merged


def current_decisions(out: Path) -> dict[Key, Decision]:
    """The decisions as the next run will find them. Writes nothing."""
    return _with_new_edits(DecisionFile(out).load(), out)[0]


def dropped_columns(out: Path) -> frozenset[Key]:
    """The columns that people marked drop. A proposal to drop one does not count."""
    return frozenset(key for key, each in current_decisions(out).items() if each.decision == DROP)


def holds_new_decisions(run_folder: Path) -> bool:
    """Whether removing a run might lose edits: new ones, unreadable ones or unsaved ones."""
    try:
        is_open = any(path.name.startswith(OPEN_MARKS) for path in run_folder.glob("*"))
        return is_open or any(Receipt.of(path).advance()[0] for path in _workbooks(run_folder))
    except (SaplensError, OSError):
        return True


def import_mapping(
    workbook: str | Path, out: str | Path = DEFAULT_OUT, *, overrule: bool = False
) -> Merged:
    """Take the edits from a copy of a workbook, which is only read.

    With `overrule`, its edits replace those that they conflict with.
    """
    workbook, out = Path(workbook), Path(out)
    rows = read_rows(workbook)
    file = DecisionFile(out)
    everything = not file.path.exists()  # then the decisions that it showed are news too
    merged = pick_up(out)[1]
    is_picked_up = workbook.resolve() in map(Path.resolve, _stored_workbooks(out))
    if is_picked_up and not (overrule or everything):
        return merged
    with file.locked():
        decisions = file.load()
        edits = [edit for row in rows for edit in row.edits({}, everything)]
        merged += merge(decisions, edits, workbook.name, overrule)
        file.save(decisions)
    return merged


def _with_new_edits(
    stored: dict[Key, Decision], out: Path
) -> tuple[dict[Key, Decision], Merged, list[Receipt]]:
    decisions, merged, found = dict(stored), Merged(), []
    for path in _stored_workbooks(out):
        before = Receipt.of(path)
        try:
            edits, after = before.advance()
        except FileNotFoundError:  # retention removed the run meanwhile
            continue
        except SaplensError as error:
            merged += Merged(problems=(str(error),))
            continue
        if after is not before:
            found.append((after, edits))
    for receipt, edits in sorted(found, key=lambda each: each[0].stamp):  # in the order of saving
        merged += merge(decisions, edits, receipt.workbook.relative_to(out).as_posix())
    return decisions, merged, [receipt for receipt, _ in found]


def _stored_workbooks(out: Path) -> Iterator[Path]:
    for folder in sorted(out.glob("runs/*/")):
        yield from _workbooks(folder)


def _workbooks(folder: Path) -> list[Path]:
    """A run's own workbook, and any copy that "Save As" put beside it."""
    paths = (path for path in folder.glob("*") if not path.name.startswith((".", *OPEN_MARKS)))
    return sorted(path for path in paths if path.suffix.lower() in SUFFIXES)


def _receipt_path(workbook: Path) -> Path:
    return workbook.with_name(f".{workbook.name}.seen")


def _stamp(workbook: Path) -> list[int]:
    status = workbook.stat()
    return [status.st_mtime_ns, status.st_size]
