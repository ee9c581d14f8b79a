"""Getting people's edits out of workbooks and into the decisions file."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from saplens.errors import SaplensError
from saplens.reports.mapping.edits import History, NoMappingError, Row, read_rows
from saplens.settings import DEFAULT_OUT
from saplens.store.decisions import DROP, Cell, Decision, DecisionFile, Key, fingerprint
from saplens.store.decisions_merge import Edit, Merged, merge
from saplens.store.text_files import write_whole

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
OPEN_MARKS = ("~$", ".~lock.")  # the files that Excel and LibreOffice put beside an open workbook
REPLACED = (
    "{} has lost most of its earlier edits, as if another copy was saved over it. They still"
    " stand. To withdraw them, clear them in the workbook of a later run."
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Receipt:
    """What has been picked up from a workbook in a run's folder, kept beside it."""

    workbook: Path
    stamp: list[int]
    history: History
    replaced: bool = False  # by another copy, since the last look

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
        rows, history = [], self.history
        with suppress(NoMappingError):
            rows = read_rows(self.workbook)
        if replaced := self._is_another_copy(_edits(rows, history)):
            history = {}
        edits = _edits(rows, history)
        added = {(e.table, e.field, e.cell): (*e.own, fingerprint(e.value)) for e in edits}
        return edits, Receipt(self.workbook, stamp, {**history, **added}, replaced)

    def _is_another_copy(self, edits: Sequence[Edit]) -> bool:
        """People undo an edit or two. A copy saved over a workbook undoes most of them at once."""
        undone = sum(edit.takes_back for edit in edits)
        return 2 * undone > len(self.history) and len({(e.table, e.field) for e in edits}) > 1

    def save(self) -> None:
        history = [[*cell, own] for cell, own in self.history.items()]
        stored = {"format": 1, "stamp": self.stamp, "history": history}
        write_whole(_receipt_path(self.workbook), json.dumps(stored))


def _edits(rows: Sequence[Row], history: History, everything: bool = False) -> list[Edit]:
    return [edit for row in rows for edit in row.edits(history, everything)]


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
    for remark in merged.remarks:
        log.warning("Mapping: %s", remark)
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
        merged += merge(decisions, _edits(rows, {}, everything), workbook.name, overrule)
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
        name = receipt.workbook.relative_to(out).as_posix()
        merged += merge(decisions, edits, name)
        if receipt.replaced:
            merged += Merged(remarks=(REPLACED.format(name),))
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
