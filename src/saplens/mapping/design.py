"""A run and the decisions about it, as one design. The sheet, dbt and DDL all show this."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from saplens.joins.currency import unit_source
from saplens.mapping.decisions import DROP, KEEP, LONGEST_NAME, Decision, Decisions, describe
from saplens.mapping.proposals import (
    ConversionRule,
    TargetType,
    amount_target,
    final_names,
    is_amount,
    is_checkbox,
    is_key,
    names_by_field,
    proposed_names,
    slug,
    target_of,
    unique_name,
)
from saplens.results import ColumnProfile, Join, Run, TableProfile
from saplens.sap import catalogue
from saplens.sap.definitions import client_field
from saplens.sap.meaning import CODES, DATES, IDENTIFIERS, Category
from saplens.wording import counted

SPARSE_SHARE = 0.01
FEWEST_ROWS = 20  # below this, equal values are as likely chance as a rule
LONGEST_QUOTE = 40

INITIAL_TO_NULL = (
    ConversionRule.DATE,
    ConversionRule.INVERTED_DATE,
    ConversionRule.PACKED_TIMESTAMP,
)
TIMESTAMP_PLACES = 6
UNDECIDED = Decision("", "")


class Usage(StrEnum):
    """How a column is used, as the Mapping sheet shows it under Verdict."""

    NEVER_FILLED = "never filled"
    CONSTANT = "constant"
    SPARSE = "sparse"
    COPY = "copy of another column"
    IN_USE = "in use"
    UNKNOWN = "unknown"


REDUNDANT = (Usage.NEVER_FILLED, Usage.CONSTANT, Usage.COPY)
# The next company code, year, customer or reversal needs these, whatever they hold today.
ALWAYS_KEPT = {
    **dict.fromkeys(IDENTIFIERS, "it refers to a master record or a document"),
    **dict.fromkeys((Category.CLIENT, Category.ORG_UNIT), "an organisational unit"),
    **dict.fromkeys(DATES - {Category.DATE}, "loads by date may need it"),
    Category.PERIOD: "a year or a period",
    Category.DELETION_FLAG: "a deletion flag",
}
KEPT_IF_FILLED = {
    **dict.fromkeys(CODES, "later rows may hold other codes"),
    **dict.fromkeys((Category.CURRENCY, Category.UNIT), "amounts or quantities need it"),
    **dict.fromkeys(
        (Category.AMOUNT, Category.PAY, Category.QUANTITY, Category.DATE), "later rows may differ"
    ),
}


class Assessment(NamedTuple):
    usage: Usage
    evidence: str
    proposal: str


def assess(
    table: TableProfile, column: ColumnProfile, dropped: Set[str], joined: Mapping[str, str]
) -> Assessment:
    """`dropped` has the fields that people marked drop, `joined` each join field's other table."""
    usage, evidence = _usage(table, column)
    if usage not in REDUNDANT:
        return Assessment(usage, evidence, KEEP)
    if reason := _why_needed(column, joined) or _why_unproven(table, column, usage, dropped):
        return Assessment(usage, f"{evidence} Kept: {reason}.", KEEP)
    return Assessment(usage, evidence, DROP)


def _usage(table: TableProfile, column: ColumnProfile) -> tuple[Usage, str]:
    if column.unreliable:
        return Usage.UNKNOWN, f"The figures cannot be trusted: {column.unreliable.rstrip('.')}."
    if not column.rows:
        return Usage.UNKNOWN, "No rows to judge by."
    rows = counted(column.rows, "sampled row" if table.sampled else "row")
    share = f"{column.filled:,} of {rows}"
    constant = column.distinct == 1 and column.filled == column.rows
    if table.sampled and (constant or not column.filled):
        return Usage.UNKNOWN, f"{'One' if constant else 'No'} value in {rows}; others may differ."
    if is_checkbox(column):
        usage = Usage.CONSTANT if constant or not column.filled else Usage.IN_USE
        return usage, f'Ticked in {share}; a blank means "no".'
    if not column.filled:
        return Usage.NEVER_FILLED, f"Initial or null in all {rows}."
    if constant:
        return Usage.CONSTANT, f"{_only_value(column)} in all {rows}."
    if column.copy_of:
        return Usage.COPY, f"Equal to {column.copy_of} in each of {rows}."
    usage = Usage.SPARSE if column.filled < SPARSE_SHARE * column.rows else Usage.IN_USE
    return usage, f"Filled in {share}; {column.distinct:,} distinct."


def _only_value(column: ColumnProfile) -> str:
    if column.masked or not column.values or len(column.values.values[0]) > LONGEST_QUOTE:
        return "The same value"
    return f'"{column.typed(column.values.values[0])}"'


def _why_needed(column: ColumnProfile, joined: Mapping[str, str]) -> str:
    definition, meaning = column.definition, column.meaning
    if definition and definition.key:
        return "part of the key"
    if is_checkbox(column):
        return "a checkbox"
    if meaning.category in ALWAYS_KEPT:
        return ALWAYS_KEPT[meaning.category]
    # A lookup table that the source lacks has no join in the run, but will in the warehouse.
    if other := joined.get(column.field) or (definition.check_table if definition else "").strip(
        "*"
    ):
        return f"it joins {other}"
    for event, fields in catalogue.lists()["events"].items() if meaning.sap_field else ():
        if meaning.sap_field in fields.split():
            return f"it is filled once {event}"
    return KEPT_IF_FILLED.get(meaning.category, "") if column.filled else ""


def _why_unproven(
    table: TableProfile, column: ColumnProfile, usage: Usage, dropped: Set[str]
) -> str:
    if table.filter_digest or table.filter:
        return "the run's filter left rows out"
    if 0 < column.filled < FEWEST_ROWS:
        return "too few rows to be sure"
    if usage is Usage.COPY and column.copy_of in dropped:
        return f"{column.copy_of} is dropped"
    return ""


class ColumnDesign(NamedTuple):
    profile: ColumnProfile
    assessment: Assessment
    decided: Decision
    name: str
    target: TargetType
    name_clash: str = ""

    @property
    def field(self) -> str:
        return self.profile.field

    @property
    def kept(self) -> bool:
        return (self.decided.decision or self.assessment.proposal) == KEEP

    @property
    def attention(self) -> str:
        if not self.decided.unapplied:
            return self.name_clash
        return "\n".join(filter(None, (*map(str, self.decided.unapplied), self.name_clash)))

    @property
    def description(self) -> str:
        origin = f"{self.profile.table}-{self.field}"
        if is_amount(self.profile):
            origin += f", {self.target.conversion}"
        label = self.profile.business_name
        return f"{f'{label} ({origin})' if label else origin}\n{self.decided.comment}".strip()

    @property
    def may_be_null(self) -> bool:
        """Whether a profiled row of this key field comes out of its conversion as NULL."""
        column, rule = self.profile, self.target.rule
        lost = column.invalid if rule not in (ConversionRule.KEY, ConversionRule.DIGITS) else 0
        return bool(column.nulls or lost or (rule in INITIAL_TO_NULL and column.initial))

    @property
    def may_merge(self) -> bool:
        """Whether different values may come out equal: SQL's timestamps lack SAP's last place."""
        places = self.profile.definition.decimals if self.profile.definition else 0
        return self.target.rule is ConversionRule.PACKED_TIMESTAMP and places > TIMESTAMP_PLACES


@dataclass(frozen=True)
class TableDesign:
    profile: TableProfile
    name: str
    columns: tuple[ColumnDesign, ...]
    client: str = ""  # the only one that is loaded, if any

    @property
    def kept(self) -> list[ColumnDesign]:
        return [column for column in self.columns if column.kept]

    @property
    def description(self) -> str:
        table = self.profile
        return f"{table.description} ({table.name})" if table.description else table.name

    @property
    def client_field(self) -> str | None:
        table = self.profile
        return client_field(table.name, table.definition, [each.field for each in table.columns])

    @property
    def key(self) -> list[ColumnDesign]:
        """The columns that identify a row. There are none if one of them is missing."""
        needed = set(self.profile.definition.key if self.profile.definition else ())
        key = [column for column in self.kept if is_key(column.profile)]
        missing = needed - {column.field for column in key}
        return key if missing <= ({self.client_field} if self.client else set()) else []

    @property
    def fully_profiled(self) -> bool:
        return not (self.profile.sampled or self.profile.filter or self.profile.filter_digest)

    @property
    def key_holds(self) -> bool:
        """Whether the profile proves that the converted key is unique and never NULL."""
        rows = {finding.check: finding.count for finding in self.profile.findings}
        repeated = "duplicate_key" in rows or rows.get("blank_key", 0) > 1
        doubtful = any(
            each.may_be_null or each.may_merge or each.profile.unreliable for each in self.key
        )
        return bool(self.key) and self.fully_profiled and not repeated and not doubtful

    @property
    def warnings(self) -> list[str]:
        """Unapplied edits and duplicate names, which somebody has to resolve."""
        warnings = []
        for column in self.columns:
            warnings += [describe(column.decided, each) for each in column.decided.unapplied]
            if column.name_clash:
                warnings.append(f"{self.profile.name}-{column.field}: {column.name_clash}")
        return warnings


def design(run: Run, decisions: Decisions, client: str = "") -> list[TableDesign]:
    joins: dict[str, list[Join]] = defaultdict(list)
    for join in run.joins:
        joins[join.child].append(_without_repeats(join))
    joined = _join_fields(run.joins)
    taken: set[str] = set()
    names = names_by_field([table.columns for table in run.tables])
    return [
        TableDesign(
            table,
            unique_name(f"stg_{slug(table.name) or 'table'}"[:LONGEST_NAME], taken),
            _columns(
                table,
                decisions,
                _joins_within_two_steps(table.name, joins),
                joined[table.name],
                names,
            ),
            client or run.client,
        )
        for table in run.tables
    ]


def _join_fields(joins: Sequence[Join]) -> defaultdict[str, dict[str, str]]:
    """By table, the fields on either side of a join, each with the table on the other side."""
    fields: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for join in joins:
        for field in (join.field, *(pair.child for pair in join.pairs)):
            fields[join.child].setdefault(field, join.parent)
        for field in (*(p.parent for p in join.pairs), *(c.parent for c in join.constants)):
            fields[join.parent].setdefault(field, join.child)
    return fields


def _without_repeats(join: Join) -> Join:
    """A duplicated header row still gives a currency: the models join one row per key."""
    if not join.counts or join.open_key or join.counts.most_parents <= 1:
        return join
    return replace(join, counts=replace(join.counts, most_parents=1))


def _joins_within_two_steps(table: str, joins: Mapping[str, Sequence[Join]]) -> list[Join]:
    """All that `unit_source` looks at, so that its time doesn't grow with the run."""
    near = dict.fromkeys([table, *(join.parent for join in joins.get(table, ()))])
    return [join for name in near for join in joins.get(name, ())]


def _target(table: TableProfile, column: ColumnProfile, joins: Sequence[Join]) -> TargetType:
    if not is_amount(column):
        return target_of(column)
    return amount_target(column, unit_source(table, column.field, joins), table.amount_form(column))


def _columns(
    table: TableProfile,
    decisions: Decisions,
    joins: Sequence[Join],
    joined: Mapping[str, str],
    shared: Mapping[str, str],
) -> tuple[ColumnDesign, ...]:
    decided = {c.field: decisions.get((table.name, c.field), UNDECIDED) for c in table.columns}
    dropped = {field for field, each in decided.items() if each.decision == DROP}
    targets = {column.field: _target(table, column, joins) for column in table.columns}
    unshifted = {
        field for field, target in targets.items() if target.rule is ConversionRule.STORED_AMOUNT
    }
    proposed = proposed_names({c.field: shared[c.field] for c in table.columns}, unshifted)
    decided_names = {field: each.target_name for field, each in decided.items()}
    names = final_names(proposed, decided_names)
    owners = {name.lower(): field for field, name in names.items()}
    designs = []
    for column in table.columns:
        field, clash = column.field, ""
        wanted = decided_names[field] or proposed[field]
        if wanted != names[field] and field not in dropped:
            clash = (
                f'The Target Name "{wanted}" is a duplicate: {owners[wanted.lower()]} has it,'
                f' so {field} is "{names[field]}" until you rename one of them.'
            )
        assessment, target = assess(table, column, dropped, joined), targets[field]
        designs.append(
            ColumnDesign(column, assessment, decided[field], names[field], target, clash)
        )
    return tuple(designs)
