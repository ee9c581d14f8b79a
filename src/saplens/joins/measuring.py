"""Counting what a join matches. Each side is reduced to its keys first, so fan-out is cheap."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import CTE, Numeric, Select, case, cast, exists, func, literal_column, select

from saplens.dictionary.tables import why_no_rows
from saplens.engine.dataset import Dataset
from saplens.errors import AccessError, SaplensError, closest, reason_for
from saplens.joins import queries
from saplens.joins.currency import spare_currencies
from saplens.joins.in_memory import measure_match
from saplens.joins.queries import JoinMeasurement, JoinQuery, Key, parent_fields
from saplens.joins.report import ABSENT
from saplens.profiling.summary import EXAMPLES
from saplens.profiling.whole_rows import key_text
from saplens.results import ColumnProfile, Failure, Join, JoinCounts, Origin, TableProfile
from saplens.sap.interpretation import meanings_in
from saplens.session import Session
from saplens.sql.templates import ONE, records
from saplens.wording import listed

MATCHED, ORPHANED, ZEROS_IGNORED = range(3)
OF_MATCHES = ("joined", "with_children", "multiplied", "most_children", "most_parents")


class UnmeasurableError(SaplensError):
    """A join that the data at hand cannot answer. The run goes on without it."""


class NoSuchFieldError(UnmeasurableError):
    """In a join that the user declared, this is a typing error."""


class MeasuredJoin(NamedTuple):
    join: Join
    examples_without_zeros: tuple[str, ...] = ()  # keys that lack their leading zeros


class JoinProfiler:
    """Measures joins between a run's tables and their parents, and masks the examples."""

    def __init__(
        self, session: Session, tables: Sequence[TableProfile], failures: Sequence[Failure] = ()
    ) -> None:
        self.session = session
        self._tables = {table.name: table for table in tables}
        self._unreadable = {failure.table: failure.reason for failure in failures}
        self.failures: list[str] = []

    def measure(self, join: Join) -> MeasuredJoin:
        if join.not_measured:
            return MeasuredJoin(
                replace(join, not_measured=self._why_unreachable(join.parent) or join.not_measured)
            )
        child = self._tables.get(join.child)  # a header outside the run has no profile
        join = replace(join, sql=queries.statement(join), sampled=bool(child and child.sampled))
        may_skip = join.origin is not Origin.DECLARED  # a declared one's fields must be checked
        if may_skip and child and (column := child.column(join.field)) and not column.filled:
            return MeasuredJoin(replace(join, counts=JoinCounts(child.rows, 0, 0, 0, 0)))
        spares = spare_currencies(child, join) if child else []
        try:
            fields = None if child else [pair.child for pair in join.pairs]
            query = self.query(join, child_fields=fields, if_present=spares)
            counts, orphans, loose = measure(query)
        except Exception as error:
            if isinstance(error, NoSuchFieldError) and join.origin is Origin.DECLARED:
                raise
            return MeasuredJoin(replace(join, not_measured=self.record_failure(error)))
        if child and (child.sampled or child.filter):  # the other rows have parents too
            counts = replace(counts, childless=None)
        join = replace(query.join, spare_currencies=tuple(self._usable(query.parent, spares)))
        examples = self._shown(join, orphans)
        join = replace(join, sql=queries.statement(join), counts=counts, examples=examples)
        return MeasuredJoin(join, self._shown(join, loose))

    def record_failure(self, error: Exception) -> str:
        """Return the reason. Missing data or grants are expected, and don't count as failures."""
        reason = reason_for(error)
        if not isinstance(error, UnmeasurableError | AccessError) and reason not in self.failures:
            self.failures.append(reason)
        return reason

    def query(
        self,
        join: Join,
        *carried: str,
        child_fields: Sequence[str] | None = None,
        if_present: Sequence[str] = (),
    ) -> JoinQuery:
        """The child as it was profiled, or with `child_fields` in full; the parent in full."""
        if reason := self._why_unreachable(join.parent):
            raise UnmeasurableError(reason)
        child = self.session.dataset(join.child, child_fields)
        try:
            fields = parent_fields(join, *carried, *if_present)
            parent = self.session.parents(child, join, fields)
        except SaplensError as error:
            self._unreadable[join.parent] = self.record_failure(error)  # one timeout is enough
            raise UnmeasurableError(self._why_unreachable(join.parent)) from None
        if not parent.rows and (reason := why_no_rows(parent.definition)):
            raise UnmeasurableError(reason)
        # Exports from SAP GUI leave out the client.
        clients = {each.definition.client_field for each in (child, parent) if each.definition}
        pairs = tuple(
            pair
            for pair in join.pairs
            if (pair.child in child.conversions and pair.parent in parent.conversions)
            or pair.child not in clients - {join.field}
        )
        join = replace(join, pairs=pairs)
        self._check_fields(child, [pair.child for pair in pairs])
        self._check_fields(parent, parent_fields(join, *carried))
        return JoinQuery(join, child, parent)

    def masked(self, table: str, field: str) -> str:
        """Why a field of any table is masked, or ""."""
        if table in self._tables and (column := self._tables[table].column(field)):
            return column.masked
        return self.session.masked_by_meaning(table, field)

    def may_be_masked(self, table: str, field: str) -> bool:
        """For text: where no profile has seen its values, its meaning must vouch for it."""
        if table in self._tables and (column := self._tables[table].column(field)):
            return bool(column.masked)
        meaning = meanings_in(table, self.session.definition(table), [field])[field]
        return self.session.masking.may_mask(table, field, meaning)

    def key_columns(self, join: Join) -> Iterator[ColumnProfile]:
        """The child's columns, masked also where the parent's are."""
        for pair in join.pairs:
            if column := self._tables[join.child].column(pair.child):
                yield replace(column, masked=column.masked or self.masked(join.parent, pair.parent))

    def _shown(self, join: Join, keys: Sequence[Key]) -> tuple[str, ...]:
        if join.child not in self._tables:  # only a profile knows which values look personal
            return ()
        columns = list(self.key_columns(join))
        if any(column.masked for column in columns if column.field == join.field):
            return ()
        return tuple(key_text(columns, key) for key in keys)

    def _usable(self, parent: Dataset, fields: Sequence[str]) -> Iterator[str]:
        profile = self._tables.get(parent.table)
        for field in fields:
            column = profile.column(field) if profile else None
            if field in parent.conversions and (not column or column.filled):
                yield field

    def _why_unreachable(self, table: str) -> str:
        if self.session.source.find(table) is None:
            return ABSENT.format(table)
        reason = self._unreadable.get(table)
        return f"{table} is out of reach. {reason}" if reason else ""

    def _check_fields(self, dataset: Dataset, fields: Sequence[str]) -> None:
        table = dataset.table
        if absent := [field for field in fields if field not in dataset.conversions]:
            known = self._tables[table].columns if table in self._tables else ()
            hint = closest(absent[0], [column.field for column in known])
            raise NoSuchFieldError(f"{table} has no field {listed(absent)} to join on.{hint}")
        for field in fields:
            if reason := dataset.read_info.unreliable.get(field):
                raise UnmeasurableError(f"{table}-{field} cannot be compared. {reason}")


def measure(query: JoinQuery) -> JoinMeasurement:
    if match := query.match():
        return measure_match(query, match)
    rows = _by_outcome(query)

    def figure(outcome: int, name: str = "total") -> int:
        return int(rows[outcome][0][name] or 0) if rows[outcome] else 0

    def keys(outcome: int) -> tuple[Key, ...]:
        return tuple(tuple(row[name] for name in query.names) for row in rows[outcome])

    matched, orphaned, loose = map(figure, (MATCHED, ORPHANED, ZEROS_IGNORED))
    of_matches = {name: figure(MATCHED, name) for name in OF_MATCHES}
    parents = _parent_rows(query)
    counts = JoinCounts(
        unset=query.child.rows - matched - orphaned - loose,
        matched=matched,
        zeros_ignored=loose,
        unmatched=orphaned,
        parents=parents,
        childless=parents - of_matches.pop("with_children"),
        **of_matches,
    )
    return JoinMeasurement(counts, keys(ORPHANED), keys(ZEROS_IGNORED))


def _by_outcome(query: JoinQuery) -> dict[int, list[dict[str, Any]]]:
    """A row for all matches, and a few for each kind of miss."""
    rows: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for row in records(query.child, _ranked(query, _outcomes(query).cte("join_outcomes"))):
        rows[int(row["outcome"])].append(row)
    return rows


def _outcomes(query: JoinQuery) -> Select[*tuple[Any, ...]]:
    """A row for each key without a parent, and one without a key for all the others."""
    children, parents = query.counted(query.children()), query.counted(query.parents())
    child_rows, parent_rows = children.c.n, parents.c.n
    unmatched_keys = [case((parent_rows.is_(None), key)) for key in query.keys(children)]
    is_unmatched = case((parent_rows.is_(None), ONE))
    return (
        select(
            *query.named(unmatched_keys),
            func.sum(child_rows).label("n"),
            func.sum(child_rows * cast(parent_rows, Numeric(18, 0))).label("joined"),
            func.sum(parent_rows).label("with_children"),
            func.sum(case((parent_rows > ONE, child_rows))).label("multiplied"),
            func.max(child_rows).label("most_children"),
            func.max(parent_rows).label("most_parents"),
        )
        .select_from(children.outerjoin(parents, query.on(query.keys(children), parents)))
        .group_by(is_unmatched, *unmatched_keys)
    )


def _ranked(query: JoinQuery, outcomes: CTE) -> Select[*tuple[Any, ...]]:
    keys, is_unmatched = query.keys(outcomes), outcomes.c.joined.is_(None)
    loose_parents = query.loose_parents()
    wanted = select(*query.named(query.loose(keys))).where(is_unmatched).distinct().subquery()
    is_wanted = exists(select(ONE).where(query.on(query.keys(loose_parents), wanted)))
    alike = select(loose_parents).where(is_wanted).distinct().subquery()
    outcome = case(
        (~is_unmatched, literal_column(str(MATCHED))),
        (alike.c.k0.is_(None), literal_column(str(ORPHANED))),
        else_=literal_column(str(ZEROS_IGNORED)),
    )
    most_frequent_first = [outcomes.c.n.desc(), *keys]
    ranked = (
        select(
            outcomes,
            outcome.label("outcome"),
            func.sum(outcomes.c.n).over(partition_by=outcome).label("total"),
            func.row_number()
            .over(partition_by=outcome, order_by=most_frequent_first)
            .label("place"),
        )
        .select_from(outcomes.outerjoin(alike, query.on(query.loose(keys), alike)))
        .subquery()
    )
    return select(ranked).where(ranked.c.place <= EXAMPLES).order_by(ranked.c.place)


def _parent_rows(query: JoinQuery) -> int:
    if not query.join.constants:
        return query.parent.rows
    statement = select(func.count().label("n")).select_from(query.parents())
    return int(records(query.parent, statement)[0]["n"])
