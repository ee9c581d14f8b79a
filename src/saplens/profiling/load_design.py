"""What a table offers for loading it in parts: dates that mark changes, and deletion flags."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from saplens.profiling.summary import DATE
from saplens.results import ColumnProfile, TableProfile
from saplens.sap.conversion import Kind, Value
from saplens.sap.meaning import Category

DATED = (Kind.DATE, Kind.TIMESTAMP, Kind.PACKED_TIMESTAMP)


class Role(StrEnum):
    CREATED = "created on"
    CHANGED = "changed on"
    POSTED = "posted on"
    DELETED = "deletion flag"


ROLES = {
    Category.CREATED_ON: Role.CREATED,
    Category.CHANGED_ON: Role.CHANGED,
    Category.POSTING_DATE: Role.POSTED,
    Category.DELETION_FLAG: Role.DELETED,
}
ADVICE = {
    Role.CREATED: "Finds new rows, but no changes to old ones.",
    Role.CHANGED: "Finds new and changed rows.",
    Role.POSTED: "Fit for partitions, not for a delta: postings can be dated back.",
    Role.DELETED: "These rows still exist. Load them, and pass the flag on.",
}


@dataclass(frozen=True, slots=True)
class LoadField:
    column: ColumnProfile
    role: Role
    advice: str

    @property
    def drives_delta(self) -> bool:
        return self.role not in (Role.POSTED, Role.DELETED) and self.column.filled > 0

    @property
    def latest(self) -> Value | None:
        if self.role is Role.DELETED:
            return None
        column = self.column
        return column.typed(column.dates.latest if column.dates else column.maximum)


def load_fields(table: TableProfile) -> Iterator[LoadField]:
    for column in table.columns:
        if role := role_of(column):
            yield LoadField(column, role, _advice(column, role, table.sampled))


def dated_columns(table: TableProfile) -> list[ColumnProfile]:
    """The dates that tell how the table grows: the known ones or, failing that, the fullest."""
    known = [each.column for each in load_fields(table)]
    dated = [column for column in table.columns if column.dates and column.dates.months]
    return [column for column in dated if column in known] or sorted(
        dated, key=lambda column: -column.filled
    )[:1]


def rows_per_month(column: ColumnProfile) -> Iterator[tuple[str, int]]:
    for month, rows in column.dates.months if column.dates else ():
        yield f"{month[:4]}-{month[4:]}", rows


def role_of(column: ColumnProfile) -> Role | None:
    """Only a date can say when: ZZ_BUDAT_ZONE holds a time zone, whatever its name suggests."""
    if not (role := ROLES.get(column.meaning.category)):
        return None
    is_packed = column.kind is Kind.NUMBER and column.meaning.is_certain  # in an older run
    is_unused = not column.filled and not column.declared
    is_date = column.kind in DATED or column.inferred_type == DATE or is_packed or is_unused
    return role if role is Role.DELETED or is_date else None


def _advice(column: ColumnProfile, role: Role, sampled: bool) -> str:
    if not column.filled:
        scope = "No row of the sample" if sampled else "No row"
        return f"{scope} is flagged." if role is Role.DELETED else f"{scope} has it filled."
    if role is Role.DELETED:
        return " ".join([ADVICE[role], *_flag_values(column)])
    unset = column.rows - column.filled
    if role is Role.CHANGED and unset:
        return "Finds changed rows only: combine it with a creation date."
    if missed := unset + column.invalid:
        return f"{ADVICE[role]} It is unset or invalid in {missed:,} of {column.rows:,} rows."
    return ADVICE[role]


def _flag_values(column: ColumnProfile) -> list[str]:
    """EKPO-LOEKZ is L for deleted and S for blocked, so that a test for X finds nothing."""
    used = [(value, count) for value, count in column.values if value]
    if all(value == "X" for value, _ in used):
        return []
    return [f"Don't test for X alone: {', '.join(f'{v} in {n:,}' for v, n in used[:5])}."]
