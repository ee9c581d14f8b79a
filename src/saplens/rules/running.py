"""Running rules that have been fitted to their tables, and masking what they find."""

import heapq
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import accumulate, chain, islice, pairwise
from time import monotonic
from typing import Any

import pyarrow as pa
from sqlalchemy import FromClause, func, select

from saplens.errors import SaplensError
from saplens.profiling.summary import EXAMPLES
from saplens.profiling.totals import EXACT, decimal_places
from saplens.results import HIDDEN, Total
from saplens.rules import queries
from saplens.rules.binding import BoundRule
from saplens.rules.definitions import OWN, Field, fields_in
from saplens.session import Session
from saplens.sql.templates import Statement

Row = tuple[Any, ...]

ROWS_AT_ONCE = 5000  # between two looks at the clock
REMEMBERED_VALUES = 100_000


@dataclass(frozen=True)
class Counts:
    checked: int
    failed: int
    incomplete: int = 0  # failed groups that seem to lack some of their rows


@dataclass(frozen=True)
class Details:
    examples: tuple[str, ...] = ()
    at_stake: tuple[Total, ...] = ()


class RuleRunner:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._first_keys: dict[tuple[str, str], list[Row]] = {}  # that failed a rule on formats
        self._failing_groups: dict[tuple[str, str], FromClause] = {}  # if they have codes

    def count(self, rules: Sequence[BoundRule]) -> list[Counts]:
        """For rules that can share a query."""
        if rules[0].rule.formats:
            return list(map(self._count_formats, rules))
        applying = [each for each in rules if not each.applies_to_nothing]
        [row] = self._fetch(rules[0], queries.counts_query(applying)) if applying else [()]
        figures = iter(row)
        return [
            Counts(0, 0) if each.applies_to_nothing else self._counts(each, *islice(figures, 3))
            for each in rules
        ]

    def _counts(self, bound: BoundRule, checked: Any, failed: Any, third: Any) -> Counts:
        """From a rule's figures in `counts_query`."""
        if isinstance(third, list):
            among = self._session.workspace.relation(
                pa.table({"code": pa.array(third, pa.int32())})
            )
            self._failing_groups[bound.own.name, bound.rule.id], third = among, 0
            if bound.rule.incomplete:
                [(_, _, third)] = self._fetch(bound, queries.counts_query([bound], among))
        return Counts(*(int(each or 0) for each in (checked, failed, third)))

    def details(self, bound: BoundRule) -> Details:
        """Keys and money of a rule that failed, as far as masking lets them out."""
        rule = bound.rule
        if bound.revealed:
            return Details()
        if rule.formats:
            return Details(_examples(bound, self._first_keys[bound.own.name, rule.id]))
        money = fields_in(rule.amount, rule.currency)
        is_known = all(bound.locate(field) or field in rule.optional for field in money)
        is_shown = is_known and not any(map(bound.is_masked, money))
        if not (rule.amount and rule.currency and is_shown):
            return Details(_examples(bound, self._first_failing(bound)))
        among = self._failing_groups.get((bound.own.name, rule.id))
        rows = list(self._fetch(bound, queries.money_query(bound, among)))
        at_stake = self._totals(bound, {row[:3] for row in rows})
        return Details(_examples(bound, [row[3:] for row in rows]), at_stake)

    def _first_failing(self, bound: BoundRule) -> list[Row]:
        among = self._failing_groups.get((bound.own.name, bound.rule.id))
        return list(self._fetch(bound, queries.first_keys_query(bound, among))) if bound.key else []

    def ends_badly(self, bound: BoundRule) -> bool:
        """Whether the table's last row belongs to a group that fails, of the first few that do."""
        if any(field.alias != OWN for field in bound.key):
            return False
        names = [bound.own.find(field.name) or "" for field in bound.key]
        [batch] = deque(filter(len, bound.own.dataset.batches(names)), maxlen=1)
        last = [_text(column[-1].as_py()) for column in batch.columns]
        return last in [list(map(_text, row)) for row in self._first_failing(bound)]

    def rows(
        self, bound: BoundRule, fields: Sequence[str], order: Sequence[str], limit: int
    ) -> tuple[list[Row], int]:
        """Some fields of the first rows that fail, and how many fail in all."""
        wanted, places = [Field(OWN, name) for name in fields], list(map(fields.index, order))
        source = bound.own.dataset.relation(bound.own.dataset.fields).alias()
        if bound.rule.formats:
            tally: Counter[bool] = Counter()
            failing = self._badly_formed(bound, wanted, tally, source)
            first = heapq.nsmallest(limit, failing, lambda row: [row[at] for at in places])
            return first, tally[False]
        found = queries.rows_query(bound, wanted or bound.key, source).subquery()
        [(total,)] = self._fetch(bound, select(func.count().label("n")).select_from(found))
        ordered = select(found).order_by(*(found.c[at] for at in places)).limit(limit)
        return list(self._fetch(bound, ordered)), int(total)

    def _count_formats(self, bound: BoundRule) -> Counts:
        tally: Counter[bool] = Counter()
        first = heapq.nsmallest(EXAMPLES, self._badly_formed(bound, bound.key, tally))
        self._first_keys[bound.own.name, bound.rule.id] = first
        return Counts(tally.total(), tally[False])

    def _badly_formed(
        self,
        bound: BoundRule,
        fields: Sequence[Field],
        tally: Counter[bool],
        source: FromClause | None = None,
    ) -> Iterator[Row]:
        """The `fields` of the rows that fail. `tally` counts all rows, by whether they pass."""
        calls, width = bound.rule.formats, len(fields)
        spans = list(pairwise(accumulate((len(call.arguments) for call in calls), initial=0)))

        @lru_cache(REMEMBERED_VALUES)
        def passes(arguments: Row) -> bool:
            texts = list(map(_text, arguments))
            return all(c.check(*texts[a:b]) for c, (a, b) in zip(calls, spans, strict=True))

        for row in self._fetch(bound, queries.rows_query(bound, fields, source)):
            tally[has_passed := passes(row[width:])] += 1
            if not has_passed:
                yield row[:width]

    def _fetch(self, bound: BoundRule, statement: Statement) -> Iterator[Row]:
        """A database stops its own queries. This also stops those on a copy, and Python's work."""
        seconds = self._session.options.timeout
        too_slow = SaplensError(f"It was stopped after {seconds} s. Raise --timeout.")
        deadline = monotonic() + seconds
        with self._session.workspace.time_limit(seconds, too_slow):
            for batch in bound.own.dataset.query(statement):
                for start in range(0, len(batch), ROWS_AT_ONCE):
                    if monotonic() > deadline:
                        raise too_slow
                    part = batch.slice(start, ROWS_AT_ONCE)
                    yield from zip(*(column.to_pylist() for column in part.columns), strict=True)

    def _totals(self, bound: BoundRule, sums: set[Row]) -> tuple[Total, ...]:
        """As SAP displays them. Failures without an amount or a currency are only counted."""
        columns = [c for c in map(bound.column, fields_in(bound.rule.amount)) if c and c.numbers]
        amounts = (c for c in columns if c.definition and c.definition.datatype == "CURR")
        if not (amount := next(chain(amounts, columns), None)):
            return ()
        step, totals, unknown = Decimal(1).scaleb(-decimal_places(amount)), [], 0
        for currency, rows, stored in sums:
            if not (unit := _text(currency)):
                unknown += int(rows)
                continue
            shift = self._session.money.shift(amount, unit)
            rounded = EXACT.quantize(Decimal(str(stored or 0)), step)
            total = None if shift is None else format(EXACT.scaleb(rounded, shift), "f")
            totals.append(Total(unit, int(rows), total))
        totals.sort(key=lambda each: each.unit)
        return (*totals, Total("", unknown, None)) if totals and unknown else tuple(totals)


def _text(value: object) -> str:
    """A file without types may hold a code as a number."""
    if isinstance(value, float | Decimal) and value == value and value % 1 == 0:
        return str(int(value))
    return "" if value is None else str(value).strip()


def _examples(bound: BoundRule, keys: Sequence[Row]) -> tuple[str, ...]:
    masked = list(map(bound.is_masked, bound.key))
    if all(
        hidden
        for hidden, field in zip(masked, bound.key, strict=True)
        if field.name != bound.own.client
    ):
        return ()
    return tuple(
        " / ".join(
            HIDDEN if hidden else str(part).strip()
            for hidden, part in zip(masked, key, strict=True)
        )
        for key in keys[:EXAMPLES]
    )
