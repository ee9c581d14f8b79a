"""Profiling a session's tables, and putting their profiles together as a run."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from saplens.checks import REPLACEMENT_OBJECT
from saplens.dictionary.tables import why_no_rows
from saplens.engine.dataset import Dataset
from saplens.errors import SaplensError, closest, reason_for
from saplens.logs import log, timed
from saplens.masking import names_field, slow_digest
from saplens.profiling.days import rows_per_day
from saplens.results import Failure, Finding, Run, TableProfile
from saplens.sap.definitions import find_name
from saplens.sap.interpretation import RECOGNISED
from saplens.session import Session
from saplens.store.runs import new_run_id
from saplens.wording import counted, listed

TableResult = TableProfile | Failure
Progress = Callable[[TableResult], object]  # called as each table ends

IF_DICTIONARY_LACKS = {
    "DD04T": "only standard fields have business names",
    "DD07L": "only common fixed values are known",
    "DD08L": "only the joins between standard tables are known",
    "TCURX": "currencies have their usual decimals, and those that sites often change get no total",
}


def profile_table(session: Session, table: str) -> TableProfile:
    with timed(f"Reading {table}"):
        dataset = session.dataset(table)
    condition = session.options.condition(table)
    is_filtered = condition or dataset.read_info.recent
    if not dataset.rows and not is_filtered and (reason := why_no_rows(dataset.definition)):
        raise SaplensError(reason)
    with timed(f"Profiling {table}"):
        profile = session.profiler.profile(dataset, session.money)
    size = counted(profile.rows, "row"), counted(len(profile.columns), "column")
    log.info("%s has %s and %s.", table, *size)
    if not session.is_remote and any(each.check == "bad_encoding" for each in profile.findings):
        profile = replace(profile, repaired=True)  # Parquet is repaired only as it is counted
    if (definition := dataset.definition) and definition.replacement:
        name, view = definition.name, definition.replacement
        outdated = Finding.of(
            REPLACEMENT_OBJECT, table, "", profile.rows, name=name, replacement=view
        )
        profile = replace(profile, findings=(outdated, *profile.findings))
    if condition:
        shown = _shown(condition, dataset.read_info.filtered_by, profile)
        profile = replace(profile, filter=shown, filter_digest=_digest(condition, shown))
    return _with_recent(profile, dataset, session) if dataset.read_info.recent else profile


def _with_recent(table: TableProfile, dataset: Dataset, session: Session) -> TableProfile:
    """The digest has the window's length and not its first day, so that such runs compare."""
    recent = dataset.read_info.recent
    for field in dataset.read_info.filtered_by:
        is_date = recent.startswith(f"{table.name}-{field} ") and field in dataset.conversions
        if is_date and table.rows and not rows_per_day(dataset, field):
            raise SaplensError(
                f"--since cannot use {field}, whose values don't begin with the year. Use --where."
            )
    digest = f"{table.filter_digest} since {session.options.window()}".lstrip()
    shown = f"{table.filter}, and {recent}" if table.filter else recent
    return replace(table, filter=shown, filter_digest=digest, recent=recent)


def _shown(condition: str, named: Collection[str], table: TableProfile) -> str:
    """The filter as outputs may show it: without its values, if it names a masked field."""
    hidden = [column.field for column in table.columns if column.masked and column.field in named]
    return f"a condition on {listed(hidden)} (masked)" if hidden else condition


def _digest(condition: str, shown: str) -> str:
    """Only a masked filter needs a slow one."""
    if shown == condition:
        return slow_digest(condition, shown, cost=2)
    return slow_digest(condition, shown)


def profile_each(
    session: Session,
    tables: Sequence[str],
    progress: Progress | None = None,
    profile: Callable[[Session, str], TableProfile] = profile_table,
) -> list[TableResult]:
    """Profile the tables, several at a time for a database. One that fails stops no other."""

    def profile_one(table: str) -> TableResult:
        result: TableResult
        try:
            result = profile(session, table)
        except Exception as error:
            result = Failure(table, reason_for(error))
        if progress:
            progress(result)
        return result

    if not session.is_remote:
        return list(map(profile_one, tables))
    readers = ThreadPoolExecutor(session.options.connections)
    try:
        return list(readers.map(profile_one, tables))
    except BaseException:
        session.source.close()  # cancels the running queries, so that Ctrl-C need not wait for them
        raise
    finally:
        readers.shutdown(cancel_futures=True)


def assemble_run(session: Session, results: Sequence[TableResult], started: datetime) -> Run:
    """The run so far, without joins. It is an error if no table has a profile."""
    tables = tuple(each for each in results if isinstance(each, TableProfile))
    failures = tuple(each for each in results if isinstance(each, Failure))
    if not tables:
        raise SaplensError("\n".join(_with_table_name(failure) for failure in failures))
    options = session.options
    _check_keys(session, tables)
    if options.by:
        from saplens.session.groups import grouped  # loads SQLAlchemy

        tables = grouped(session, tables, options.by)
    return Run(
        new_run_id(started),
        started,
        session.source.name,
        session.dictionaries.name,
        options.language,
        tables,
        failures,
        client=options.client or "",
        sample=options.sample,
        seed=options.seed,
        all_rows=options.all_rows,
        notes=(
            *session.source.notes,
            *(f"{table.name}: {each}" for table in tables for each in table.cautions),
            *_since_notes(session, tables),
            *_unread_files(session),
            *_dictionary_notes(session, tables),
            *unused_masks(session, tables),
        ),
        selection=session.selection,
        built_in=session.built_in,
        currency_decimals=session.dictionary.currency_decimals(),
        options=replace(
            options, where=None, filters={}, joins=(), since=str(session.since or "") or None
        ),
        dictionary_apart=session.dictionary.source is not session.source,
        folder=str(Path.cwd()),
    )


def may_have_joins(session: Session, run: Run) -> bool:
    """Plain files have none, so their runs need not load the libraries that measure joins."""
    definitions = (table.definition for table in run.tables if table.definition)
    is_known = any(each.in_dictionary or each.standard or each.key for each in definitions)
    return is_known or bool(session.options.joins)


def _with_table_name(failure: Failure) -> str:
    return (
        failure.reason if failure.table in failure.reason else f"{failure.table}: {failure.reason}"
    )


def _since_notes(session: Session, tables: Sequence[TableProfile]) -> Iterator[str]:
    if not session.since:
        return
    if recent := [table.name for table in tables if table.recent]:
        yield f"A filter applies: only the rows from {session.since} on, in {listed(recent)}."
    if empty := [table.name for table in tables if table.recent and not table.rows]:
        yield f"No rows are that recent in {listed(empty)}. For older data, give --since a date."
    if whole := [table.name for table in tables if not table.recent]:
        yield f"--since found no creation date in {listed(whole)}, so it read all rows there."


def _unread_files(session: Session) -> Iterator[str]:
    """Of no interest where the user named the tables, and all are there."""
    if session.source.unread and not (
        session.selection and all(map(session.source.find, session.selection))
    ):
        yield (
            f"Not read as tables: {listed(list(session.source.unread), 10)}. "
            "If one is a table, name it as the source."
        )


def _dictionary_notes(session: Session, tables: Sequence[TableProfile]) -> Iterator[str]:
    defined = [table.definition for table in tables if table.definition]
    if session.dictionary.available:
        yield from sorted(set(session.dictionary.source.cautions))
        for name in session.dictionary.missing:
            if name in IF_DICTIONARY_LACKS:
                yield f"The dictionary has no {name}, so {IF_DICTIONARY_LACKS[name]}."
        if unknown := [t.name for t in tables if not (t.definition and t.definition.in_dictionary)]:
            yield f"The dictionary does not know {listed(unknown)}."
    for table in tables:
        yield from (f"{table.name}: {note}" for note in table.notes if note.startswith(RECOGNISED))
    built_in = sum(bool(c.definition and c.definition.built_in) for t in tables for c in t.columns)
    if session.dictionaries.name:
        if built_in:
            yield f"The built-in catalogue filled gaps for {counted(built_in, 'column')}."
    elif built_in:
        columns = counted(sum(len(table.columns) for table in tables), "column")
        note = f"There is no dictionary. The built-in catalogue explains {built_in:,} of {columns}."
        standard = " ".join(sorted({each.standard for each in defined} - {""}))
        yield f"{note} For SAP's own: saplens dictionary request {standard}" if standard else note
    else:
        yield (
            "There is no dictionary, so there are no business names, lookups or currencies, "
            "and only blank text counts as initial. Name one with --dictionary."
        )


def _check_keys(session: Session, tables: Sequence[TableProfile]) -> None:
    """Refuse a mistyped --key, which would silently leave the key unchecked."""
    for name, key in session.options.keys().items():
        meant = [table for table in tables if not name or find_name(name, [table.name])]
        if name and not meant and session.source.find(name):
            continue
        if not any(
            all(any(names_field(f, t.name, c.field, c.meaning) for c in t.columns) for f in key)
            for t in meant
        ):
            fields = {column.field for table in meant for column in table.columns}
            hint = next((closest(each, fields) for each in key if each not in fields), "")
            where = f"{name} is no table that has" if name else "no table has"
            raise SaplensError(f"--key cannot be used: {where} {listed(key)}.{hint}")


def unused_masks(session: Session, tables: Sequence[TableProfile]) -> Iterator[str]:
    """A note for each --mask that names no field. A likely typo is an error: it shows values."""
    columns = (
        [column for table in tables for column in table.columns] if session.options.mask else []
    )
    for name in session.options.mask:
        if not any(
            names_field(name, column.table, column.field, column.meaning) for column in columns
        ):
            visible = [c for c in columns if not c.masked]
            spellings = {f"{c.table}-{c.field}" if "-" in name else c.field for c in visible}
            if hint := closest(name, spellings, cutoff=0.75):
                raise SaplensError(f"--mask {name} names no field of these tables.{hint}")
            yield f"--mask {name} names no field of these tables."
