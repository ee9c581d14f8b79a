"""What changed between two runs, and in each column. Ordinary growth does not count."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import sqrt

from saplens.checks import Severity
from saplens.connectors.registry import in_full
from saplens.drift.changes import Change, ChangeKind, Comparison, by_severity
from saplens.drift.findings import finding_changes
from saplens.drift.newest.changes import newest_day_changes
from saplens.drift.scorecard import scope
from saplens.drift.statistics import (
    Share,
    effect,
    filled_values,
    is_code,
    is_coincidence,
    is_measure,
    number_shift,
)
from saplens.results import ColumnProfile, Run, TableProfile
from saplens.sap.conversion import Kind
from saplens.sap.definitions import fits
from saplens.wording import counted, listed

ORDINARY_LOSS = 0.02
ORDINARY_GROWTH = 0.10
ORDINARY_DAILY_GROWTH = 0.01
LEAST_WATCH = timedelta(hours=1)  # no rows fall due within minutes, even if midnight comes between
DATE_IN_PATH = re.compile(r"(?<!\d)20\d\d[-_]?[01]\d[-_]?[0-3]\d(?!\d)")


def compare(
    before: Run,
    after: Run,
    marked_drop: Collection[tuple[str, ...]] = (),
    first_run: datetime | None = None,
) -> Comparison:
    """`marked_drop` holds the tables and fields that the warehouse's design leaves out.

    `first_run` is when the source was first read, if that was earlier than `before`.
    """
    is_brief = after.started - (first_run or before.started) < LEAST_WATCH
    since = (after if is_brief else before).started.date()
    days = abs((after.started - before.started).total_seconds()) / 86400
    earlier = {table.name: table for table in before.tables}
    changes = list(_tables_added_and_dropped(before, after))
    compared, other_scope = 0, []
    for new in after.tables:
        if not (old := earlier.get(new.name)):
            continue
        changes += _structure_changes(old, new)
        if scope(before, old) != scope(after, new):
            other_scope.append(new.name)
            continue
        compared += 1
        changes += _row_count(old, new, days)
        changes += finding_changes(before, after, old, new)
        changes += newest_day_changes(old, new, since, after.started.date())
        for pair in _changed_columns(old, new):
            dropped = (new.name, pair[1].field) in marked_drop
            changes += _column_changes(ColumnPair(old, *pair, marked_drop=dropped))
    notes = tuple(_notes(before, after, other_scope))
    return Comparison(before.id, after.id, compared, by_severity(changes), notes)


def _changed_columns(
    old: TableProfile, new: TableProfile
) -> Iterator[tuple[ColumnProfile, ColumnProfile]]:
    earlier = {column.field: column for column in old.columns}
    for column in new.columns:
        was = earlier.get(column.field, column)
        if was is not column and (was.filled or column.filled) and was != column:
            yield was, column


def same_source(one: Run, other: Run) -> bool:
    """Ignores dates in the paths, since nightly exports often land in a folder per day.

    Paths may be alike as typed, as after a project has moved, or in full.
    """
    typed = one.source, other.source
    full = in_full(one.source, one.folder), in_full(other.source, other.folder)
    return any(DATE_IN_PATH.sub("", a) == DATE_IN_PATH.sub("", b) for a, b in (typed, full))


def was_selected(run: Run, table: str) -> bool:
    """Whether the run would have profiled the table, had the source held it."""
    return is_among(table, run.selection)


def is_among(table: str, patterns: Collection[str]) -> bool:
    return not patterns or any(fits(table, each) for each in patterns)


def _structure_changes(old: TableProfile, new: TableProfile) -> Iterator[Change]:
    earlier = {column.field: column for column in old.columns}
    for column in new.columns:
        if not (was := earlier.pop(column.field, None)):
            message = f"New field of type {_type(column)}."
            yield Change(new.name, column.field, ChangeKind.FIELD_ADDED, Severity.WARNING, message)
        elif _is_retyped(was, column):
            message = f"The type changed from {_type(was)} to {_type(column)}."
            yield Change(new.name, column.field, ChangeKind.FIELD_RETYPED, Severity.ERROR, message)
    for field in earlier:
        yield Change(
            new.name, field, ChangeKind.FIELD_DROPPED, Severity.ERROR, "The field is gone."
        )
    if old.definition and new.definition and old.definition.key != new.definition.key:
        keys = [", ".join(table.key) for table in (old.definition, new.definition)]
        message = f"The key changed from {keys[0]} to {keys[1]}."
        yield Change(new.name, "", ChangeKind.KEY_CHANGED, Severity.ERROR, message)


def _is_retyped(old: ColumnProfile, new: ColumnProfile) -> bool:
    if old.definition is new.definition and old.kind is new.kind:
        return False
    if not _has_dictionary_type(old) and not _has_dictionary_type(new):
        # A text file's types are inferred, and a column without values passes for text.
        is_known = all(each.filled or each.kind is not Kind.TEXT for each in (old, new))
        is_comparable = bool(old.definition) == bool(new.definition)
        return is_known and is_comparable and old.kind is not new.kind
    return _has_dictionary_type(old) and _has_dictionary_type(new) and _type(old) != _type(new)


def _has_dictionary_type(column: ColumnProfile) -> bool:
    return column.declared is not None and not column.declared.has_built_in_type


def _type(column: ColumnProfile) -> str:
    return column.declared.documented_type if column.declared else column.kind


def _tables_added_and_dropped(before: Run, after: Run) -> Iterator[Change]:
    known = {table.name for table in before.tables} | {each.table for each in before.failures}
    for table in after.tables:
        if table.name not in known and was_selected(before, table.name):
            message = f"New table with {counted(table.rows, 'row')}."
            yield Change(table.name, "", ChangeKind.TABLE_ADDED, Severity.WARNING, message)
    present = {table.name for table in after.tables}
    reasons = {each.table: each.reason for each in after.failures}
    for table in before.tables:
        if table.name in reasons:
            message = f"Could not be profiled: {reasons[table.name]}"
            yield Change(table.name, "", ChangeKind.TABLE_FAILED, Severity.ERROR, message)
        elif table.name not in present and was_selected(after, table.name):
            message = f"The table is gone. It had {counted(table.rows, 'row')}."
            yield Change(table.name, "", ChangeKind.TABLE_DROPPED, Severity.ERROR, message)


def _row_count(old: TableProfile, new: TableProfile, days: float) -> Iterator[Change]:
    if old.sampled or old.rows == new.rows or (new.recent and new.rows):
        return
    noise = 2 * sqrt(old.rows)  # a few rows more or less are a large share of a small table
    least = old.rows - max(ORDINARY_LOSS * old.rows, noise)
    most = old.rows + max((ORDINARY_GROWTH + ORDINARY_DAILY_GROWTH * days) * old.rows, noise)
    if not new.rows or not least <= new.rows <= most:
        verb = "rose" if new.rows > old.rows else "fell"
        share = f" ({new.rows / old.rows - 1:+.0%})" if old.rows else ""
        message = f"Rows {verb} from {old.rows:,} to {new.rows:,}{share}."
        severity = Severity.WARNING if new.rows else Severity.ERROR
        yield Change(new.name, "", ChangeKind.ROW_COUNT, severity, message)


def _notes(before: Run, after: Run, other_scope: list[str]) -> Iterator[str]:
    is_alike = in_full(before.source, before.folder) == in_full(after.source, after.folder)
    if before.source != after.source and not is_alike:
        yield f"The sources differ: {before.source} and {after.source}."
    if other_scope:
        yield (
            "Only the fields were compared, as the client, filter, sample or dictionary differs:"
            f" {listed(other_scope)}."
        )
    known = {table.name for table in before.tables}
    failed = {each.table for each in before.failures}
    unseen = [
        table.name
        for table in after.tables
        if table.name in failed or not (table.name in known or was_selected(before, table.name))
    ]
    if unseen:
        yield f"Not compared, as the earlier run has no profile of them: {listed(unseen)}."


@dataclass(frozen=True)
class ColumnPair:
    table: TableProfile  # as it was before
    before: ColumnProfile
    after: ColumnProfile
    marked_drop: bool = False

    def change(
        self, kind: ChangeKind, message: str, severity: Severity = Severity.WARNING
    ) -> Change:
        return Change(self.after.table, self.after.field, kind, severity, message)

    @property
    def misses_rare_rows(self) -> bool:
        """In a sample or a window of days, rare values come and go by chance."""
        return self.table.sampled or bool(self.table.recent)

    @property
    def shows_codes(self) -> bool:
        return self.before.kind is self.after.kind and is_code(self.table, self.before)


def _column_changes(pair: ColumnPair) -> Iterator[Change]:
    before, after = pair.before, pair.after
    if before.unreliable or after.unreliable or not after.rows:
        return
    if not before.filled:
        yield from _first_values(pair)
        return
    if (before.filled, before.rows) != (after.filled, after.rows):
        yield from _fill_rate(pair)
    if not after.filled or after.masked:
        return
    if before.values != after.values and pair.shows_codes:
        yield from _code_changes(pair)
    elif is_measure(before):
        yield from _number_changes(pair)


def _first_values(pair: ColumnPair) -> Iterator[Change]:
    """The first filled row matters, since the warehouse may have left out an empty column."""
    after = pair.after
    filled = f"{after.filled:,} of {counted(after.rows, 'row')}"
    if pair.marked_drop:
        message = f"Marked drop, but has started filling: {filled}."
        yield pair.change(ChangeKind.DROPPED_COLUMN_FILLS, message, Severity.ERROR)
    elif pair.misses_rare_rows:
        yield from _fill_rate(pair)
    elif pair.before.rows:
        yield pair.change(ChangeKind.FILL_RATE, f"Was never filled; now it is in {filled}.")


def _fill_rate(pair: ColumnPair) -> Iterator[Change]:
    old, new = (Share(column.filled, column.rows) for column in (pair.before, pair.after))
    empty = new.whole - new.part
    if pair.marked_drop and _is_starting_to_fill(pair):
        message = f"Marked drop, but is filling: from {old.part:,} to {counted(new.part, 'row')}."
        yield pair.change(ChangeKind.DROPPED_COLUMN_FILLS, message, Severity.ERROR)
    elif effect(old, new):
        verb = "rose" if new.part * old.whole > old.part * new.whole else "fell"
        yield pair.change(ChangeKind.FILL_RATE, f"The fill rate {verb} from {old} to {new}.")
    elif pair.misses_rare_rows:
        return
    elif not new.part:
        message = f"Was filled in {counted(old.part, 'row')}; now it is in none."
        yield pair.change(ChangeKind.FILL_RATE, message)
    elif old.part == old.whole and not is_coincidence(empty, old.whole, new.whole):
        message = f"Was always filled; now it is empty in {counted(empty, 'row')}."
        yield pair.change(ChangeKind.FILL_RATE, message)


def _code_changes(pair: ColumnPair) -> Iterator[Change]:
    before, after = pair.before, pair.after
    if not after.has_all_values:
        message = f"Had {counted(before.distinct, 'value')}; now it has {after.distinct:,}."
        yield pair.change(ChangeKind.NEW_CODES, message)
        return
    old, new = filled_values(before), filled_values(after)
    shares = {
        code: (Share(old.get(code, 0), before.filled), Share(new.get(code, 0), after.filled))
        for code in old | new
    }
    if not pair.misses_rare_rows:
        if added := [code for code in new if code not in old]:
            yield pair.change(ChangeKind.NEW_CODES, f"New: {_with_rows(added, new)}.")
        if gone := [code for code in old if code not in new]:
            yield pair.change(ChangeKind.VANISHED_CODES, f"Vanished: {_with_rows(gone, old)}.")
        shares = {code: shares[code] for code in old if code in new}
    moved = sorted(shares, key=lambda code: -effect(*shares[code]))
    if moves := [f"{c} from {shares[c][0]} to {shares[c][1]}" for c in moved if effect(*shares[c])]:
        yield pair.change(ChangeKind.DISTRIBUTION, f"Shares of filled rows moved: {listed(moves)}.")


def _number_changes(pair: ColumnPair) -> Iterator[Change]:
    if shift := number_shift(pair.before, pair.after):
        message = (
            f"The {shift.statistic} moved from {_figure(shift.before)} to {_figure(shift.after)}."
        )
        yield pair.change(ChangeKind.DISTRIBUTION, message)


def _is_starting_to_fill(pair: ColumnPair) -> bool:
    """A column may be dropped for holding only a few old values. Then any new ones matter."""
    before, after = pair.before, pair.after
    hardly_used = before.filled <= before.rows / 100
    more = after.filled - before.filled
    return (
        hardly_used
        and not pair.misses_rare_rows
        and more > 0
        and (after.filled * before.rows > 1.1 * before.filled * after.rows)
    )


def _with_rows(values: list[str], rows: dict[str, int]) -> str:
    return listed([f"{value} ({counted(rows[value], 'row')})" for value in values])


def _figure(number: float) -> str:
    return f"{number:,.2f}".removesuffix(".00") if abs(number) >= 1 else f"{number:.3g}"
