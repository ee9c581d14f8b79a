"""What the profile says about a column's use, and whether to keep it."""

from collections.abc import Set
from enum import StrEnum
from typing import NamedTuple

from saplens.profiling.load_design import Role, role_of
from saplens.reports.mapping.targets import is_checkbox
from saplens.results import ColumnProfile, TableProfile
from saplens.store.decisions import DROP, KEEP
from saplens.wording import counted

SPARSE_SHARE = 0.01
FEWEST_ROWS = 20  # below this, equal values are as likely chance as a rule
LONGEST_QUOTE = 40


class Verdict(StrEnum):
    NEVER_FILLED = "never filled"
    CONSTANT = "constant"
    SPARSE = "sparse"
    COPY = "copy of another column"
    IN_USE = "in use"
    UNKNOWN = "unknown"


REDUNDANT = (Verdict.NEVER_FILLED, Verdict.CONSTANT, Verdict.COPY)


class Judgement(NamedTuple):
    verdict: Verdict
    evidence: str
    proposal: str


def judge(table: TableProfile, column: ColumnProfile, dropped: Set[str]) -> Judgement:
    """`dropped` holds the table's fields that people have decided to drop."""
    verdict, evidence = _verdict(table, column)
    if verdict not in REDUNDANT:
        return Judgement(verdict, evidence, KEEP)
    if reason := _reason_to_keep(table, column, verdict, dropped):
        return Judgement(verdict, f"{evidence} Kept: {reason}.", KEEP)
    return Judgement(verdict, evidence, DROP)


def _verdict(table: TableProfile, column: ColumnProfile) -> tuple[Verdict, str]:
    if column.unreliable:
        return Verdict.UNKNOWN, f"The figures cannot be trusted: {column.unreliable.rstrip('.')}."
    if not column.rows:
        return Verdict.UNKNOWN, "No rows to judge by."
    rows = counted(column.rows, "sampled row" if table.sampled else "row")
    share = f"{column.filled:,} of {rows}"
    constant = column.distinct == 1 and column.filled == column.rows
    if table.sampled and (constant or not column.filled):
        return Verdict.UNKNOWN, f"{'One' if constant else 'No'} value in {rows}; others may differ."
    if is_checkbox(column):
        verdict = Verdict.CONSTANT if constant or not column.filled else Verdict.IN_USE
        return verdict, f'Ticked in {share}; a blank means "no".'
    if not column.filled:
        return Verdict.NEVER_FILLED, f"Initial or null in all {rows}."
    if constant:
        return Verdict.CONSTANT, f"{_only_value(column)} in all {rows}."
    if column.copy_of:
        return Verdict.COPY, f"Equal to {column.copy_of} in each of {rows}."
    verdict = Verdict.SPARSE if column.filled < SPARSE_SHARE * column.rows else Verdict.IN_USE
    return verdict, f"Filled in {share}; {column.distinct:,} distinct."


def _only_value(column: ColumnProfile) -> str:
    if column.masked or not column.values or len(column.values.values[0]) > LONGEST_QUOTE:
        return "The same value"
    return f'"{column.typed(column.values.values[0])}"'


def _reason_to_keep(
    table: TableProfile, column: ColumnProfile, verdict: Verdict, dropped: Set[str]
) -> str:
    definition = column.definition
    if definition and definition.key:
        return "part of the key"
    if is_checkbox(column):
        return "a checkbox"
    role = role_of(column)
    if role is Role.DELETED:
        return "a deletion flag"
    if role and column.filled:
        return "loads by date may need it"
    if table.filter_digest or table.filter:
        return "the run's filter left rows out"
    if verdict is Verdict.NEVER_FILLED:
        return ""
    if definition and definition.datatype in ("CUKY", "UNIT"):
        return "amounts or quantities need it"
    if column.filled < FEWEST_ROWS:
        return "too few rows to be sure"
    if verdict is Verdict.COPY and column.copy_of in dropped:
        return f"{column.copy_of} is dropped"
    if verdict is Verdict.COPY and _unit_of(column) != _unit_of(table.column(column.copy_of)):
        return "its currency or unit is another"
    return ""


def _unit_of(column: ColumnProfile | None) -> tuple[str, str]:
    definition = column.definition if column else None
    return (definition.reference_table, definition.reference_field) if definition else ("", "")
