"""Adds what other tables hold to a table's profile: texts for codes, and currencies for totals."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sqlalchemy import FromClause, func, select

from saplens.checks import UNIT_OUT_OF_REACH, Subject
from saplens.dictionary.reader import text_keys
from saplens.joins.candidates import from_dictionary, text_table_of
from saplens.joins.currency import UnitSource, unit_source
from saplens.joins.measuring import JoinProfiler, NoSuchFieldError
from saplens.joins.queries import JoinQuery
from saplens.profiling.totals import (
    SIDE_FIELD,
    Subtotal,
    has_totals,
    subtotals,
    subtotals_in_sql,
    total_findings,
    totals,
)
from saplens.results import (
    ColumnProfile,
    Constant,
    Finding,
    Join,
    Label,
    Origin,
    Pair,
    TableProfile,
)
from saplens.sap.definitions import TableDefinition
from saplens.sql.templates import records

LABELLED_VALUES = 200

SHORTEST_TEXT = 10  # shorter fields of a text table are flags and abbreviations


class Lookups:
    def __init__(self, join_profiler: JoinProfiler, joins: Sequence[Join]) -> None:
        self._join_profiler, self._session = join_profiler, join_profiler.session
        self._from: dict[str, list[Join]] = defaultdict(list)
        for join in joins:
            self._from[join.child].append(join)
        self._texts = self._text_tables([join for join in joins if join.pairs])
        self.notes: list[str] = []

    def added_to(self, table: TableProfile) -> TableProfile:
        columns = {column.field: _without_looked_up_labels(column) for column in table.columns}
        for join in self._from[table.name]:
            if join.parent in self._texts and join.field in columns:
                columns[join.field] = self._try(self._labelled, columns[join.field], join)
        for name, column in columns.items():
            if column.definition and column.definition.text_field:
                columns[name] = self._try(self._with_service_texts, column, table)
        amounts = [column for column in columns.values() if _needs_a_join(column, table)]
        redone = {column.field for column in amounts}
        findings = [
            each
            for each in table.findings
            if each.subject is not Subject.TOTALS or each.field not in redone
        ]
        for column in amounts:
            column = self._try(self._with_totals, replace(column, totals=()), table)
            columns[column.field] = column
            findings += self._findings(column)
        return replace(table, columns=tuple(columns.values()), findings=tuple(findings))

    def _try(
        self, step: Callable[..., ColumnProfile], column: ColumnProfile, *arguments: object
    ) -> ColumnProfile:
        try:
            return step(column, *arguments)
        except Exception as error:
            note = f"A lookup was skipped. {self._join_profiler.record_failure(error)}"
            if note not in self.notes:
                self.notes.append(note)
            return column

    def _text_tables(self, joins: Sequence[Join]) -> dict[str, tuple[Join, TableDefinition]]:
        """By parent: the join that leads to it from its text table, and that table."""
        parents = {join.parent for join in joins}
        built_in = {
            join.parent: found
            for join in joins
            if join.origin is Origin.BUILT_IN
            and (found := text_table_of(join.standard_parent or join.parent))
            and self._session.source.find(found[1].name)
        }
        keys = [
            k
            for k in text_keys(self._session.dictionary, parents)
            if self._session.source.find(k.table)
        ]
        known = self._session.definitions([name for k in keys for name in (k.table, k.check_table)])
        return built_in | {
            key.check_table: (from_dictionary(key, texts, known.get(key.check_table)), texts)
            for key in keys
            if (texts := known.get(key.table))
        }

    def _labelled(self, column: ColumnProfile, join: Join) -> ColumnProfile:
        from_texts, texts = self._texts[join.parent]
        join, fields = (
            text_join(join, from_texts),
            language_and_text(texts),
        )
        has_fixed_values = column.definition and column.definition.fixed_values
        has_codes = column.filled and column.values and column.kind.is_text
        if not fields or not has_codes or has_fixed_values or texts.name == column.table:
            return column
        involved = (fields[1], *(pair.parent for pair in join.pairs))
        masked = any(self._join_profiler.masked(texts.name, field) for field in involved)
        if masked or all(pair.child != column.field for pair in join.pairs):
            return replace(column, labels=())
        query = self._join_profiler.query(join, *fields)
        values = column.values.values[:LABELLED_VALUES]
        labels = look_up_labels(query, fields, values, self._session.dictionary.languages)
        return replace(column, labels=labels)

    def _with_service_texts(self, column: ColumnProfile, table: TableProfile) -> ColumnProfile:
        """From the field that $metadata names: in the same row, or in a parent's."""
        assert column.definition
        holder, text = column.definition.text_table, column.definition.text_field
        has_codes = column.filled and column.values and column.kind.is_text and not column.masked
        if not has_codes or column.definition.fixed_values:
            return column
        if holder == table.name:
            if not (beside := table.column(text)) or beside.masked:
                return column
            rows = self._session.dataset(table.name)
            itself = (Pair(column.field, column.field),)
            join = Join(holder, holder, itself, Origin.DICTIONARY, column.field)
            query = JoinQuery(join, rows, rows)
        else:
            joins = (each for each in self._from[table.name] if each.parent == holder)
            found = [j for j in joins if j.counts and column.field in (p.child for p in j.pairs)]
            if not found or self._join_profiler.may_be_masked(holder, text):
                return column
            try:
                query = self._join_profiler.query(replace(found[0], field=column.field), text)
            except NoSuchFieldError:  # a file need not have all of a service's fields
                return column
        values = column.values.values[:LABELLED_VALUES]
        return replace(column, labels=look_up_labels(query, (text,), values))

    def _with_totals(self, column: ColumnProfile, table: TableProfile) -> ColumnProfile:
        assert column.definition
        nearby = {table.name, *(join.parent for join in self._from[table.name])}
        joins = [join for name in sorted(nearby) for join in self._from[name]]
        source = unit_source(table, column.field, joins)
        if not source or self._join_profiler.masked(source.table, source.field):
            return column
        side = table.column(SIDE_FIELD)
        sides = [SIDE_FIELD] if side and side.kind.is_text and not side.masked else []
        if source.path:
            parts = subtotals_by_unit(self.path(source), column, source.field, sides)
        else:
            parts = subtotals(self._session.dataset(table.name), column, [source.field, *sides])
        found = totals(parts, column, self._session.money)
        self._session.dataset(table.name).let_go(column.field)  # a table may have dozens
        # Orphans may be in any currency, so they are counted but not added up.
        return replace(column, totals=tuple(t if t.unit else replace(t, total=None) for t in found))

    def path(self, source: UnitSource) -> list[JoinQuery]:
        """From the second join on, the child is a header, which is read without the filter."""
        queries: list[JoinQuery] = []
        for position, join in enumerate(source.path):
            onward = source.path[position + 1 :]
            carried = [pair.child for pair in onward[0].pairs] if onward else [source.field]
            in_full = [pair.child for pair in join.pairs] if position else None
            queries.append(self._join_profiler.query(join, *carried, child_fields=in_full))
        return queries

    def _findings(self, column: ColumnProfile) -> list[Finding]:
        if column.totals:
            known = replace(column, totals=tuple(each for each in column.totals if each.unit))
            return list(total_findings(known))
        assert column.definition
        unit = f"{column.definition.reference_table}-{column.definition.reference_field}"
        return [Finding.of(UNIT_OUT_OF_REACH, column.table, column.field, column.filled, unit=unit)]


def _without_looked_up_labels(column: ColumnProfile) -> ColumnProfile:
    """A table that is reused from an earlier run still has that run's labels."""
    has_fixed_values = column.definition and column.definition.fixed_values
    return replace(column, labels=()) if column.labels and not has_fixed_values else column


def _needs_a_join(column: ColumnProfile, table: TableProfile) -> bool:
    field = column.definition
    return bool(field and field.reference_table not in ("", table.name) and has_totals(column))


def text_join(to_parent: Join, from_texts: Join) -> Join:
    """The join that goes from a child straight to its parent's text table."""
    in_texts = {pair.parent: pair.child for pair in from_texts.pairs}
    pairs = (Pair(p.child, in_texts[p.parent]) for p in to_parent.pairs if p.parent in in_texts)
    fixed = (
        Constant(in_texts[c.parent], c.value) for c in to_parent.constants if c.parent in in_texts
    )
    return replace(to_parent, parent=from_texts.child, pairs=tuple(pairs), constants=tuple(fixed))


def language_and_text(texts: TableDefinition) -> tuple[str, str] | None:
    languages = (each.name for each in texts.fields if each.key and each.datatype == "LANG")
    words = (
        each.name
        for each in texts.fields
        if not each.key and each.datatype in ("CHAR", "SSTR") and each.length >= SHORTEST_TEXT
    )
    return next(zip(languages, words, strict=False), None)


def look_up_labels(
    query: JoinQuery, fields: Sequence[str], values: Sequence[str], languages: Sequence[str] = ()
) -> tuple[Label, ...]:
    """A value gets none if its text differs from row to row, as a region's does by country.

    `fields` are those of the language and the text or, without `languages`, the text alone.
    """
    children, texts = query.children(), query.parents(*fields)
    position = [pair.child for pair in query.join.pairs].index(query.join.field)
    used = select(children).where(query.keys(children)[position].in_(values)).distinct().subquery()
    value = query.keys(used)[position]
    language, text = (texts.c.v0, texts.c.v1) if languages else (value, texts.c.v0)
    statement = (
        select(value.label("code"), language.label("language_key"), func.min(text).label("label"))
        .select_from(used.join(texts, query.on(query.keys(used), texts)))
        .where(language.in_(languages or values), query.parent.is_filled(fields[-1], text))
        .group_by(*dict.fromkeys([value, language]))
        .having(func.min(text) == func.max(text))
    )
    found = {(r["code"], r["language_key"]): r["label"] for r in records(query.child, statement)}
    best = (
        (code, [found[code, key] for key in languages or [code] if (code, key) in found])
        for code in values
    )
    return tuple(Label(code, words[0].strip()) for code, words in best if words)


def subtotals_by_unit(
    path: Sequence[JoinQuery], amount: ColumnProfile, unit: str, others: Sequence[str]
) -> Iterator[Subtotal]:
    """By the unit at the end of the path, and by `others`. An orphan's unit is null."""
    first, beside = path[0], [amount.field, *others]
    is_direct = len(path) == 1 and not first.join.constants
    if is_direct and (found := first.child.look_up(first.parent, first.pairs, [unit], beside)):
        own = first.child.with_delivered(amount.field, [found[1], *others])
        by = [own.rows.c[field] for field in (found[1], *others)]
        return subtotals_in_sql(first.child, amount, own, by)
    keys, units = [pair.child for pair in first.join.pairs], units_by_key(path, unit)
    own = first.child.with_delivered(amount.field, list(dict.fromkeys([*keys, *others])))
    joined = own.rows.outerjoin(units, first.on(first.child_keys(own.rows), units))
    by = [units.c.v0, *(own.rows.c[field] for field in others)]
    return subtotals_in_sql(first.child, amount, own._replace(rows=joined), by)


def units_by_key(path: Sequence[JoinQuery], unit: str) -> FromClause:
    """The keys of the first parent, with the unit as v0."""
    first, *onward = path
    if not onward:
        return first.parents(unit)
    headers = first.parents(*(pair.child for pair in onward[0].join.pairs))
    keys, candidates = list(headers.c)[len(first.names) :], units_by_key(onward, unit)
    # The header's join was measured on its filtered rows only, and may fan out on the others.
    theirs, only = onward[0].keys(candidates), func.min(candidates.c.v0)
    certain = select(*theirs, only.label("v0")).having(only == func.max(candidates.c.v0))
    units = certain.group_by(*theirs).subquery()
    joined = headers.join(units, onward[0].on(keys, units))
    return select(*first.keys(headers), units.c.v0).select_from(joined).subquery()
