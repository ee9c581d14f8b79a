"""The three-way merge: what a workbook was written with, what it holds, and what is decided."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from saplens.store.decisions import Cell, Decision, Key, Unapplied, fault_in, fingerprint

CONFLICT = "it conflicts with another edit"


@dataclass(frozen=True, slots=True)
class Edit:
    """A cell that differs from what its workbook held before. Earlier states are fingerprints."""

    table: str
    field: str
    cell: Cell
    value: str
    written_with: str = ""  # what was decided when the workbook was written
    own: tuple[str, ...] = ()  # earlier edits of this cell in this workbook
    shown: tuple[str, ...] = ()  # the unapplied edits that the row displayed

    @property
    def takes_back(self) -> bool:
        return bool(self.own) and fingerprint(self.value) == self.written_with


@dataclass(frozen=True)
class Merged:
    applied: int = 0
    problems: tuple[str, ...] = ()  # about edits that were not applied, and unreadable workbooks
    remarks: tuple[str, ...] = ()  # worth telling once, though there is nothing to settle

    def __add__(self, other: "Merged") -> "Merged":
        problems, remarks = self.problems + other.problems, self.remarks + other.remarks
        return Merged(self.applied + other.applied, problems, remarks)


def merge(
    decisions: dict[Key, Decision], edits: Iterable[Edit], workbook: str, overrule: bool = False
) -> Merged:
    """Apply edits to `decisions` in place. With `overrule`, the workbook wins each conflict."""
    applied, problems, remarks = 0, [], []
    for edit in edits:
        key = edit.table, edit.field
        before = decisions.get(key) or Decision(*key)
        others = tuple(each for each in before.unapplied if not _settles(edit, each, workbook))
        after = replace(before, unapplied=others)
        if edit.cell is not Cell.ATTENTION and edit.value != before.value(edit.cell):
            conflict = not overrule and _changed_elsewhere(before, edit)
            reason = fault_in(edit.cell, edit.value) or (CONFLICT if conflict else "")
            if not reason:
                after = replace(after, **{edit.cell.attribute: edit.value})  # type: ignore[arg-type]
                applied += 1
                if edit.takes_back:
                    withdrawn = f'{edit.cell} "{before.value(edit.cell)}"'
                    remarks.append(f"{'-'.join(key)}: {withdrawn} was taken back in {workbook}.")
            elif fingerprint(edit.value) != edit.written_with:  # else it was merely taken back
                unapplied = Unapplied(edit.cell, edit.value, workbook, reason)
                after = replace(after, unapplied=tuple(dict.fromkeys((*others, unapplied))))
                problems.append(describe(after, unapplied))
        decisions[key] = after
    return Merged(applied, tuple(problems), tuple(remarks))


def describe(decision: Decision, unapplied: Unapplied) -> str:
    standing = decision.value(unapplied.cell)
    rest = f' It stays "{standing}".' if standing else ""
    return f"{decision.table}-{decision.field}: {unapplied}{rest}"


def _changed_elsewhere(decided: Decision, edit: Edit) -> bool:
    return fingerprint(decided.value(edit.cell)) not in (edit.written_with, *edit.own)


def _settles(edit: Edit, unapplied: Unapplied, workbook: str) -> bool:
    """Only somebody who saw an unapplied edit, or who made it, can withdraw it."""
    seen = fingerprint(str(unapplied)) in edit.shown
    if edit.cell is not unapplied.cell:
        return seen and edit.cell is Cell.ATTENTION
    corrected = unapplied.workbook == workbook and fingerprint(unapplied.value) in edit.own
    return seen or corrected or unapplied.value == edit.value
