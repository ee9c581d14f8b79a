"""A run as a report: its sheets in order, from the Overview to the Legend."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate

from saplens.checks import Severity
from saplens.reports import column_profile, details
from saplens.reports.assessment import Assessment, Remark, assess, day
from saplens.reports.commands import RowsCommand
from saplens.reports.history import EarlierFigures, Past, earlier_figures
from saplens.reports.metadata import metadata_sheet
from saplens.reports.sheets import (
    Chart,
    Column,
    Link,
    NumberStyle,
    Page,
    Report,
    Row,
    Section,
    Sheet,
    Tone,
)
from saplens.results import HIDDEN, Run, TableProfile
from saplens.sap.definitions import FieldDefinition, TableDefinition
from saplens.wording import counted

TITLE = "SAP data profile"
WIDTHS = (32, 50, 14, 11, 11, 10, 10, 10)
PAIR = (Column("Subject"), Column("Text", align="left"))
SEVERITY = Column("Severity", align="center", tones=details.SEVERITY_TONES)
DETAILS = Column("", align="center")
SCORE = NumberStyle(2, percent=True)


@dataclass(frozen=True, kw_only=True)
class ProfileReport(Report):
    """Beside its sheets, the parts of the Overview, for a renderer with a layout of its own."""

    assessment: Assessment
    scope: str  # which rows the figures cover, if not all
    notes: Sequence[Section]  # how the run went
    history: Sequence[EarlierFigures]  # in the order of the Column Profile


def profile_report(
    run: Run,
    extra: Sequence[Sheet | Page] = (),
    past: Past | None = None,
    command: RowsCommand | None = None,
) -> ProfileReport:
    """Extra sheets get a link on the Overview and lines in the Legend."""
    totals = details.totals_sheet(run)
    sheets: list[Sheet | Page] = [
        column_profile.column_profile_sheet(run),
        details.findings_sheet(run, command or RowsCommand(run)),
        details.values_sheet(run),
        details.patterns_sheet(run),
        *([totals] if totals.rows else []),
        *extra,
        metadata_sheet([_with_every_column(table) for table in run.tables]),
    ]
    sheets.sort(key=lambda sheet: not (isinstance(sheet, Sheet) and sheet.leads))
    sheets.append(_legend(sheets))
    assessment, notes = assess(run, past), _technical_notes(run)
    return ProfileReport(
        TITLE,
        [_overview(run, assessment, sheets, notes), *sheets],
        _sample_warning(run),
        assessment=assessment,
        scope=_scope(run),
        notes=notes,
        history=list(earlier_figures(run, past)) if past else (),
    )


def brief_page(run: Run, assessment: Assessment) -> Page:
    """The top of the Overview, for a notebook."""
    tables = _tables(assessment)
    unlinked = [(t.name, *row[1:]) for t, row in zip(assessment.tables, tables.rows, strict=True)]
    sections = (_priorities(assessment), _scores(assessment), replace(tables, rows=unlinked))
    note = f"{assessment.reason} {_size(run)} {_scope(run)}"
    return Page("Summary", assessment.verdict, sections, note=note, warning=_sample_warning(run))


def _with_every_column(table: TableProfile) -> TableDefinition:
    """Columns that the dictionary lacks get blank entries, so that every lookup finds a row."""
    known = table.definition or TableDefinition(table.name)
    unknown = [
        column.definition or _undefined(column.field)
        for column in table.columns
        if not known.field(column.field)
    ]
    return replace(known, name=table.name, fields=(*known.fields, *unknown))


@lru_cache(10_000)
def _undefined(field: str) -> FieldDefinition:
    return FieldDefinition(field, datatype="")


def _sample_warning(run: Run) -> str:
    if not any(table.sampled for table in run.tables):
        return ""
    size = counted(run.sample or 0, "row")
    return f"Sample: the figures describe up to {size} per table, not the whole table."


def _scope(run: Run) -> str:
    filtered = sum(bool(table.filter) for table in run.tables)
    limits = (
        run.client and f"Only client {run.client} was read.",
        filtered and f"A filter limits the rows of {counted(filtered, 'table')}.",
    )
    return " ".join(limit for limit in limits if limit)


def _overview(
    run: Run, assessment: Assessment, sheets: Sequence[Sheet | Page], notes: Sequence[Section]
) -> Page:
    verdict = Column("Verdict", tones={assessment.verdict: assessment.tone})
    answer = [(assessment.verdict, f"{assessment.reason} {_scope(run)}".strip())]
    contents: list[Row] = [(Link(sheet.name, sheet.name), sheet.title) for sheet in sheets]
    worst, trend = _worst_tables(assessment), _trend(assessment)
    scores = _scores(assessment)
    charts = (
        Chart("line", trend.title, "Run", _headers(trend)[1:], section=trend.title)
        if trend.rows
        else Chart("bar", "Scores", "Measure", ("Score",), section=scores.title),
        Chart("bar", worst.title, "Table", ("Errors", "Warnings"), section=worst.title),
    )
    sections = (
        Section("Is this data fit to use?", (verdict, PAIR[1]), answer, headers=False),
        _priorities(assessment),
        _changes(assessment),
        replace(scores, charts=charts),
        worst,
        _tables(assessment),
        Section("Sheets", PAIR, contents, headers=False),
        trend,
        *notes,
    )
    gaps = (
        run.failures and f"{counted(len(run.failures), 'table')} could not be profiled.",
        run.failed_joins and f"Not all joins were measured. {run.failed_joins[0]}",
        run.unread and "Some data could not be read without guessing: see Findings.",
    )
    warning = " ".join(gap for gap in gaps if gap)
    return Page("Overview", TITLE, sections, WIDTHS, f"{day(run.started)}. {_size(run)}", warning)


def _headers(section: Section) -> tuple[str, ...]:
    return tuple(column.header for column in section.columns)


def _priorities(assessment: Assessment) -> Section:
    columns = (
        Column("Where"),
        Column("What Is Wrong"),
        Column("At Stake", span=2, align="right"),
        Column("Owner", span=2),
        SEVERITY,
        DETAILS,
    )
    rows = [
        (
            *(r.subject, f"{r.text} {r.why}".strip(), r.at_stake.lines or None, r.owner or None),
            *(r.severity.title(), r.details),
        )
        for r in assessment.priorities
    ]
    return Section("Fix first", columns, rows)


def _changes(assessment: Assessment) -> Section:
    columns = (Column("Where"), Column("What", span=len(WIDTHS) - 3), SEVERITY, DETAILS)
    rows = [(r.subject, _with_money(r), r.severity.title(), r.details) for r in assessment.changes]
    if not rows:
        return Section("What changed", [Column("What")], [(assessment.since,)], headers=False)
    return Section(f"What changed: {assessment.since.rstrip('.')}", columns, rows, headers=False)


def _with_money(remark: Remark) -> str:
    return f"{remark.text} At stake: {money}." if (money := str(remark.at_stake)) else remark.text


def _scores(assessment: Assessment) -> Section:
    columns = (
        Column("Measure"),
        Column("What It Counts", span=len(WIDTHS) - 4),
        Column("Score", format=SCORE),
        Column("Points Since Last Run", format=NumberStyle(2, signed=True), align="right"),
    )
    rows = [(m.name, m.meaning, m.shares[-1], m.change) for m in assessment.measures]
    return Section("Scores", columns, rows)


def _trend(assessment: Assessment) -> Section:
    """Completeness would flatten the other lines, which lie close to 100%."""
    measures = [each for each in assessment.measures if each.name != "Completeness"]
    measures = measures or list(assessment.measures)
    columns = [
        Column("Run", span=len(WIDTHS) - len(measures)),
        *(Column(each.name, format=SCORE) for each in measures),
    ]
    runs = [f"{started:%Y-%m-%d %H:%M}" for started in assessment.runs]
    rows = list(zip(runs, *(each.shares for each in measures), strict=True))
    return Section("Scores per run", columns, rows if measures and len(rows) > 1 else ())


def _worst_tables(assessment: Assessment) -> Section:
    columns = (
        Column("Table", span=len(WIDTHS) - 2),
        Column("Errors", tone=Tone.BAD),
        Column("Warnings", tone=Tone.WARNING),
    )
    rows = [(table.label, table.errors, table.warnings) for table in assessment.worst_tables]
    return Section("Tables with the most findings", columns, rows)


def _technical_notes(run: Run) -> tuple[Section, ...]:
    failures = [(failure.table, failure.reason) for failure in run.failures]
    return (
        Section("Tables that could not be profiled", PAIR, failures, headers=False),
        Section("This run", PAIR, list(_facts(run)), headers=False),
        Section("How the tables were read", PAIR, list(_reading_notes(run)), headers=False),
        _masked(run),
        Section("Rows per client", PAIR, list(_clients(run)), headers=False),
    )


def _size(run: Run) -> str:
    found = Counter(finding.severity for finding in run.findings)
    rows = sum(table.rows for table in run.tables)
    return (
        f"{counted(len(run.tables), 'table')} with {counted(len(run.columns), 'column')} and"
        f" {counted(rows, 'row')}. The checks found {counted(found[Severity.ERROR], 'error')}"
        f" and {counted(found[Severity.WARNING], 'warning')}."
    )


def _facts(run: Run) -> Iterator[Row]:
    yield "Profiled", f"{run.started:%Y-%m-%d %H:%M %Z}".strip() + f" (run {run.id})"
    yield "Source", run.source
    yield "Dictionary", _dictionary(run)
    clients = sorted({client for table in run.tables for client in table.clients.values} - {""})
    if run.client:
        yield "Client", f"{run.client} only"
    elif len(clients) > 1:
        yield "Clients", f"{', '.join(clients)}. The figures cover all of them together."
    elif clients:
        yield "Client", clients[0]
    yield "Rows", _coverage(run)
    for note in run.notes:
        yield "Note", note


def _dictionary(run: Run) -> str:
    has_built_in = any(c.definition and c.definition.built_in for c in run.columns)
    if not run.dictionary:
        return "The built-in catalogue, which is model-written" if has_built_in else "None"
    gaps = ". The built-in catalogue, which is model-written, fills its gaps" * has_built_in
    return f"{run.dictionary}, texts in {run.language}{gaps}"


def _coverage(run: Run) -> str:
    parts = ["Exact counts, without sampling."]
    if any(table.sampled for table in run.tables):
        parts = [f"A sample of up to {counted(run.sample or 0, 'row')} per table, seed {run.seed}."]
    if any(table.filter for table in run.tables):
        parts.append("A filter applies: see below.")
    if any(table.set_aside for table in run.tables):
        parts.append("Some rows were set aside: see below.")
    if run.all_rows:
        parts.append("A replica's deleted and superseded rows are included.")
    return " ".join(parts)


def _tables(assessment: Assessment) -> Section:
    headers = ("Rows", "Columns", "Columns in Use", "Errors", "Warnings", "Info")
    firsts = accumulate((table.columns for table in assessment.tables), initial=0)
    rows = [
        (
            *(Link(t.name, column_profile.NAME, first), t.description, t.rows, t.columns, t.filled),
            *(count or None for count in (t.errors, t.warnings, t.infos)),
        )
        for t, first in zip(assessment.tables, firsts, strict=False)
    ]
    figures = (Column(header, align="right") for header in headers)
    return Section("Tables", [Column("Table"), Column("Description"), *figures], rows)


def _reading_notes(run: Run) -> Iterator[Row]:
    """A remark that holds for every table is made once."""
    remarks = [dict.fromkeys(_remarks(table)) for table in run.tables]
    counts = Counter(remark for own in remarks for remark in own)
    common = [remark for remark, count in counts.items() if count == len(remarks) > 1]
    names = ["All tables", *(table.name for table in run.tables)]
    particular = ([remark for remark in own if remark not in common] for own in remarks)
    for name, own in zip(names, [common, *particular], strict=True):
        yield from ((None if number else name, remark) for number, remark in enumerate(own))


def _clients(run: Run) -> Iterator[Row]:
    for table in run.tables:
        if len(table.clients) > 1:
            shares = (
                f"{rows:,} in client {client}" if client else f"{rows:,} without a client"
                for client, rows in sorted(table.clients)
            )
            yield table.name, "; ".join(shares)


def _remarks(table: TableProfile) -> Iterator[str]:
    if table.filter:
        yield f"Filter: {table.filter}"
    if table.sampled:
        yield f"A sample of {counted(table.rows, 'row')}."
    for reason, rows in table.set_aside:
        yield f"{counted(rows, 'row')} set aside: {reason}."
    if table.reused:
        yield table.reused
    yield from table.notes


def _masked(run: Run) -> Section:
    fields = defaultdict(list)
    for column in run.columns:
        if column.masked:
            fields[column.table, column.masked].append(column.field)
    rows = [(table, ", ".join(names), reason) for (table, reason), names in fields.items()]
    columns = (Column("Table"), Column("Fields"), Column("Why"))
    return Section("Masked: counted, but no value is shown", columns, rows)


def _legend(sheets: Sequence[Sheet | Page]) -> Page:
    sections = [
        Section(
            sheet.name,
            PAIR,
            [(column.header, column.meaning) for column in _columns(sheet) if column.meaning],
            headers=False,
        )
        for sheet in sheets
    ]
    masked = (HIDDEN, "A masked value. The counts of a masked column are real.")
    general = Section("On every sheet", PAIR, [masked], headers=False, conventions=True)
    return Page("Legend", "How to read this report", [general, *sections], (24, 100))


def _columns(sheet: Sheet | Page) -> Sequence[Column]:
    if isinstance(sheet, Sheet):
        return sheet.columns
    return [column for section in sheet.sections for column in section.columns]
