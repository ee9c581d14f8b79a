"""The sheets with several rows per column: Values, Patterns, Totals and Findings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import islice

from saplens.checks import CONSTANT, NEVER_FILLED, Severity
from saplens.reports.column_profile import share
from saplens.reports.commands import RowsCommand
from saplens.reports.reviews import with_review_columns
from saplens.reports.sheets import PERCENT, Cell, Column, Row, Sheet, Tone
from saplens.results import ColumnProfile, Finding, Run, TableProfile, Total, Verdict
from saplens.sap.conversion import typed
from saplens.wording import counted, listed

TOP_VALUES, TOP_PATTERNS, AT_LEAST = 20, 10, 3
ROW_BUDGET = 100_000  # with thousands of columns, each gets fewer rows
FINDINGS = "Findings"
BLANK = "(blank)"
NAME = Column("Business Name", width=40)
WHERE = (Column("Table", divides=True), Column("Field", divides=True), NAME)
SEVERITY_TONES = {"Error": Tone.BAD, "Warning": Tone.WARNING, "Info": Tone.MUTED}
UNUSED = {NEVER_FILLED.name: "never filled", CONSTANT.name: "constant"}
UNUSED_LINE = "unused_fields"  # the check of the line that they share
UNUSED_NAMED = 6
SIDES = {"S": "Debit", "H": "Credit"}


def _where(column: ColumnProfile) -> Row:
    return column.table, column.field, column.business_name or None


def _rows_each(lengths: Sequence[int], most: int) -> int:
    """The largest limit per column that keeps a sheet within its budget."""
    columns = Counter(lengths).items()
    limits = range(most, AT_LEAST, -1)
    fitting = (n for n in limits if sum(min(n, size) * k for size, k in columns) <= ROW_BUDGET)
    return next(fitting, AT_LEAST)


def values_sheet(run: Run) -> Sheet:
    columns = [column for column in run.columns if column.filled and not column.masked]
    limit = _rows_each([len(column.values) for column in columns], TOP_VALUES)
    return Sheet(
        "Values",
        "The most frequent values",
        (
            *WHERE,
            Column("Value", "As SAP stores it, with leading zeros.", align="left", width=30),
            Column("Meaning", "The value's text in SAP, where it has one."),
            Column("Rows"),
            Column("% of Rows", format=PERCENT, bar=True),
            Column("Rank", "1 is the most frequent value."),
            Column("Out Of", "How many distinct values the column has."),
        ),
        [row for column in columns for row in _value_rows(column, limit)],
        note=f"Up to {limit} values per column. Masked and never-filled columns are left out.",
        frozen=2,
    )


def _value_rows(column: ColumnProfile, limit: int) -> list[Row]:
    where, texts = _where(column), {label.value: label.text for label in column.labels}
    return [
        (
            *where,
            typed(value, column.kind) if value else BLANK,
            texts.get(value) or None,
            count,
            count / column.rows,
            rank,
            column.distinct,
        )
        for rank, (value, count) in enumerate(islice(column.values, limit), 1)
    ]


def patterns_sheet(run: Run) -> Sheet:
    limit = _rows_each([len(column.patterns) for column in run.columns], TOP_PATTERNS)
    notation = "9 is a digit, X a letter, b a blank, p and q are parentheses; 9(8) is eight digits."
    return Sheet(
        "Patterns",
        "The shapes of the filled values",
        (
            *WHERE,
            Column("Pattern", notation),
            Column("Rows"),
            Column("% of Filled", format=PERCENT, bar=True),
        ),
        [
            (*_where(column), pattern, count, share(count, column.filled))
            for column in run.columns
            for pattern, count in islice(column.patterns, limit)
        ],
        note=f"Up to {limit} patterns per column. {notation}",
        frozen=2,
    )


def totals_sheet(run: Run) -> Sheet:
    return Sheet(
        "Totals",
        "Amounts per currency and quantities per unit",
        (
            *WHERE,
            Column("Currency or Unit"),
            Column("Side", "Debit or credit, where the table says which."),
            Column("Rows"),
            Column("Total", "As SAP displays it: yen, stored with two decimals, are whole again."),
            Column("Remarks", wrap=True),
        ),
        [
            _total_row(column, total, table.amounts)
            for table in run.tables
            for column in table.columns
            if column.filled
            for total in column.totals
        ],
        note="Each line is in one currency or unit, so lines must not be added across them.",
        frozen=2,
    )


def _total_row(column: ColumnProfile, total: Total, amounts: str) -> Row:
    amount: Cell = None if total.total is None else Decimal(total.total)
    remark = f"Unreliable: {column.unreliable}" if column.unreliable else None
    if total.total is None and not total.unit:
        remark = "No total: these rows have no currency or unit."
    elif total.total is None and amounts == "unknown":
        remark = "No total: say with --amounts whether the file holds stored or displayed amounts."
    elif total.total is None:
        remark = "No total: the dictionary lacks TCURX, which gives this currency's decimals."
    elif not total.unit:
        remark = remark or "These rows name no currency or unit, so this adds their stored values."
    side = SIDES.get(total.side, total.side) or None
    return *_where(column), total.unit or BLANK, side, total.rows, amount, remark


def money_text(totals: Sequence[Total]) -> str:
    """Such as "1,250.00 EUR; 300 JPY". Amounts in different currencies are never added."""
    return "; ".join(map(_money_in_one_currency, totals))


def _money_in_one_currency(money: Total) -> str:
    if money.total is not None:
        return f"{Decimal(money.total):,f} {money.unit}"
    if money.unit:
        return f"an unknown sum in {money.unit}"
    return f"{money.rows:,} more of unknown size"


def by_urgency(run: Run) -> list[Finding]:
    """Errors, then warnings, each with money first and by rows; then the rest, table by table.

    Accepted errors and warnings come after those that are open.
    """

    def rank(finding: Finding) -> tuple[int, ...]:
        if finding.severity is Severity.INFO:
            return (2,)
        is_error = finding.severity is Severity.ERROR
        return finding.is_accepted, not is_error, not finding.at_stake, -finding.count

    return sorted(run.findings, key=rank)


def unused_fields(table: TableProfile) -> list[Finding]:
    return [each for each in table.findings if each.check in UNUSED]


def line_key(subject: Finding | Verdict) -> tuple[str, str, str]:
    """The key of the line that shows it, under which people's edits are kept."""
    is_unused = isinstance(subject, Finding) and subject.check in UNUSED
    return (subject.table, "", UNUSED_LINE) if is_unused else subject.key


def severities(findings: Sequence[Finding]) -> Counter[Severity]:
    """How many lines of the Findings sheet these take, per severity."""
    found = Counter(each.severity for each in findings if each.check not in UNUSED)
    found[Severity.INFO] += len({each.table for each in findings if each.check in UNUSED})
    return found


def _finding_lines(run: Run) -> Iterator[Finding]:
    """SAP's tables have hundreds of unused fields, so those of a table share one line."""
    yield from (each for each in by_urgency(run) if each.check not in UNUSED)
    for unused in filter(None, map(unused_fields, run.tables)):
        fields = {check: [f.field for f in unused if f.check == check] for check in UNUSED}
        message = " ".join(
            f"{counted(len(names), 'field is', 'fields are')} {UNUSED[check]}:"
            f" {listed(names, UNUSED_NAMED)}."
            for check, names in fields.items()
            if names
        )
        yield replace(unused[0], field="", check=UNUSED_LINE, message=message, examples=())


def _example(value: str) -> str:
    """Quotes make stray spaces visible."""
    return f"“{value}”" if value != value.strip() else value or BLANK


def findings_sheet(run: Run, command: RowsCommand) -> Sheet:
    names = {(column.table, column.field): column.business_name for column in run.columns}
    meaning = "Error: the data breaks a rule. Warning: worth a look. Info: good to know."
    findings = list(_finding_lines(run))
    sheet = Sheet(
        FINDINGS,
        "What needs attention, most serious first",
        (
            Column("Severity", meaning, tones=SEVERITY_TONES),
            Column("Table"),
            Column("Field"),
            replace(NAME, wrap=True),
            Column("Finding", wrap=True),
            Column("Rows", "The rows affected."),
            Column("At Stake", "The money in those rows, per currency.", wrap=True),
            Column("Examples", "Values or keys as SAP stores them.", wrap=True, width=52),
            Column("Check", "The rule's name, for filtering."),
        ),
        [
            (
                each.severity.title(),
                each.table,
                each.field or None,
                names.get((each.table, each.field)) or None,
                each.message,
                each.count or None,
                money_text(each.at_stake) or None,
                "; ".join(map(_example, each.examples)) or None,
                each.check,
            )
            for each in findings
        ],
        frozen=3,
    )
    return command.added_to(with_review_columns(sheet, findings), findings)
