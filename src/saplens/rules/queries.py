"""The queries that count what rules check, and find what fails. They run where the rows are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sqlalchemy import FromClause, Subquery, and_, case, func, or_, select
from sqlglot import exp

from saplens.joins.queries import comparable_key
from saplens.profiling.summary import EXAMPLES
from saplens.rules.binding import CURRENCY_TABLE, BoundRule
from saplens.rules.definitions import OWN, Field, fields_in
from saplens.rules.expressions import BLANK, Translator, Value, aligned, is_aggregate
from saplens.sap.conversion import Kind
from saplens.sql.templates import ONE, Expression, Statement, joinable, number, numbered

ALWAYS = ONE == ONE


def can_share_query(one: BoundRule, other: BoundRule) -> bool:
    """A user's rule runs alone, so that its mistake or its slowness stops no other."""
    first, second = one.rule, other.rule
    if any(rule.origin or rule.formats for rule in (first, second)):
        return False
    joins_agree = all(
        (first.join[alias], one.tables.get(alias)) == (second.join[alias], other.tables.get(alias))
        for alias in first.join.keys() & second.join.keys()
        if alias != CURRENCY_TABLE
    )
    return one.own is other.own and first.per == second.per and joins_agree


class _Lookup(NamedTuple):
    keys: dict[str, str]  # the own field that equals each of the joined table's
    fields: list[str]  # the others that are wanted of it
    columns: list[str]  # from `Dataset.look_up`


class JoinedRows:
    """A table's rows, each with what some rules need of the tables that they join."""

    def __init__(
        self,
        rules: Sequence[BoundRule],
        nodes: Sequence[exp.Expr],
        fields: Sequence[Field] = (),
        rows: FromClause | None = None,
        *,
        conditions: Sequence[exp.Expr] = (),
        among: FromClause | None = None,
    ) -> None:
        """Only what `nodes` and `fields` name is read. `rows` may have more of the own fields.

        `conditions` are tested once per row. `among` has the codes of the only groups that matter.
        """
        self._per = rules[0].rule.per
        self._joins = {a: related for each in rules for a, related in each.rule.join.items()}
        self._tables = {alias: table for each in rules for alias, table in each.tables.items()}
        self._values: dict[Field | exp.Expr, Value] = {}
        own, code = self._tables[OWN], rules[0].group_code if rows is None else None
        wanted = [*fields, *(part for node in nodes for part in self._parts(node))]
        by_table = self._by_table(wanted)
        lookups = {} if rows is not None else {a: self._lookup(a, p) for a, p in by_table.items()}
        computed = [name for each in lookups.values() if each for name in each.columns]
        self._own = own.relation(*computed, *filter(None, [code])) if rows is None else rows
        joined = self._own
        for alias, parts in by_table.items():
            if lookup := lookups.get(alias):
                self._read(lookup, alias, parts)
            else:
                joined = self._join(joined, alias, parts)
        values = {part: self._value(part) for part in wanted}
        values |= {each: Value(_flag(self._translator().condition(each))) for each in conditions}
        columns = [*(each.sql for each in values.values()), self._own.c[code] if code else ONE]
        # Groups are then formed from plain columns, which every database accepts.
        chosen = select(*numbered(columns)).select_from(joined)
        if code and among is not None:
            chosen = chosen.where(self._own.c[code].in_(select(among)))
        self.rows = chosen.subquery()
        self.code = self.rows.c[len(values)]
        self._values = {
            part: value if value.literal is not None else value.computed(column)
            for (part, value), column in zip(values.items(), self.rows.c, strict=False)
        }
        self._columns = dict(zip(values, self.rows.c, strict=False))
        self.translator = Translator(lambda column: self[Field.of(column)], self.__getitem__)

    def __getitem__(self, part: Field | exp.Expr) -> Value:
        return self._values[part]

    def columns(self, fields: Iterable[Field]) -> list[Expression]:
        return [self._columns[field] for field in fields]

    def condition(self, node: exp.Expr) -> Expression:
        is_tested = node in self._columns
        return self._columns[node] == ONE if is_tested else self.translator.condition(node)

    def _lookup(self, alias: str, parts: Sequence[Field | exp.Expr]) -> _Lookup | None:
        """A join of plain fields that has been measured on a copy needs no second matching."""
        related, table, own = self._joins[alias], self._tables[alias], self._tables[OWN]
        keys = {table.client: own.client} if table.client and own.client else {}
        for field, other in related.on:
            if not isinstance(other, exp.Column) or Field.of(other).alias != OWN:
                return None
            name = own.find(Field.of(other).name) or ""
            if keys.setdefault(table.find(field.name) or "", name) != name:
                return None
        if related.only or not all(isinstance(part, Field) for part in parts):
            return None
        names = [table.find(part.name) or "" for part in parts]
        fields = [name for name in dict.fromkeys(names) if name not in keys]
        pairs = [(child, parent) for parent, child in keys.items()]
        columns = own.dataset.look_up(table.dataset, pairs, fields, own.fields_read)
        is_read = all(child in own.fields_read for child, _ in pairs)
        return _Lookup(keys, fields, columns) if columns and is_read else None

    def _read(self, lookup: _Lookup, alias: str, parts: Sequence[Field | exp.Expr]) -> None:
        table, (found, *columns) = self._tables[alias], lookup.columns
        names = lookup.keys | dict(zip(lookup.fields, columns, strict=True))
        for part in parts:
            field = table.find(part.name) or ""
            value = table.value(self._own, field, names[field])
            if field in lookup.keys:
                value = value.computed(case((self._own.c[found].is_not(None), value.sql)))
            self._values[part] = value.or_initial()

    def _parts(self, node: exp.Expr) -> Iterator[Field | exp.Expr]:
        """The fields in an expression and, in a rule on rows, the aggregates of joined tables."""
        for each in node.walk(prune=lambda each: is_aggregate(each) and not self._per):
            if is_aggregate(each) and not self._per:
                yield each
            elif isinstance(each, exp.Column):
                yield Field.of(each)

    def _by_table(self, wanted: Sequence[Field | exp.Expr]) -> dict[str, list[Field | exp.Expr]]:
        """In the order of the joins. A table is left out if all that is wanted of it is blank."""
        by_table: dict[str, list[Field | exp.Expr]] = {}
        wanted = list(wanted)
        for alias, related in reversed(list(self._joins.items())):
            parts = [part for part in wanted if _alias_of(part) == alias and self._is_read(part)]
            if parts:
                by_table = {alias: list(dict.fromkeys(parts)), **by_table}
                wanted += fields_in(*(other for _, other in related.on))
        return by_table

    def _is_read(self, part: Field | exp.Expr) -> bool:
        table = self._tables.get(_alias_of(part))
        if not table or not isinstance(part, Field):
            return bool(table)
        return bool((name := table.find(part.name)) and not table.is_empty(name))

    def _value(self, part: Field | exp.Expr, rows: FromClause | None = None) -> Value:
        """A field of the own table, of one that has been joined, or of `rows`."""
        if rows is None and part in self._values:
            return self._values[part]
        table = self._tables.get(_alias_of(part))
        name = table.find(part.name) if table and isinstance(part, Field) else None
        return table.value(self._own if rows is None else rows, name) if table and name else BLANK

    def _translator(self, rows: FromClause | None = None) -> Translator:
        return Translator(lambda column: self._value(Field.of(column), rows), self._value)

    def _join(self, joined: FromClause, alias: str, parts: list[Field | exp.Expr]) -> FromClause:
        related, table, own = self._joins[alias], self._tables[alias], self._tables[OWN]
        rows = table.relation()
        theirs = self._translator(rows)
        pairs = [(self._value(field, rows), self._translator().value(e)) for field, e in related.on]
        if table.client and own.client:
            clients = table.only_value(table.client), own.only_value(own.client)
            if None in clients or clients[0] != clients[1]:
                pairs.append((table.value(rows, table.client), own.value(self._own, own.client)))
        their_keys, own_keys = zip(*map(_comparable, pairs), strict=True)
        keys = [key.label(f"k{n}") for n, key in enumerate(their_keys)]
        fields = fields_in(*(p for p in parts if not isinstance(p, Field)))
        fields = list(dict.fromkeys([*(p for p in parts if isinstance(p, Field)), *fields]))
        values = [self._value(field, rows) for field in fields]
        chosen = select(*numbered([each.sql for each in values]), *keys).select_from(rows)
        plain = joinable(chosen.where(theirs.condition(related.only) if related.only else ALWAYS))
        by_field = {f: v.computed(c) for f, v, c in zip(fields, values, plain.c, strict=False)}
        is_unique = all(isinstance(part, Field) for part in parts) and table.is_unique(
            [table.find(field.name) or "" for field, _ in related.on], bool(own.client)
        )
        results = [by_field[part] for part in parts if isinstance(part, Field)]
        if not is_unique:
            inner = Translator(lambda column: by_field[Field.of(column)], self._value)
            groups = [plain.c[key.name] for key in keys]
            grouped = {
                field: group
                for (field, _), group, pair in zip(related.on, groups, pairs, strict=False)
                if not any(each.is_number for each in pair)  # whose key may be a cast
            }
            results = [
                by_field[part].computed(grouped.get(part, func.min(by_field[part].sql)))
                if isinstance(part, Field)
                else inner.aggregated(part)
                for part in parts
            ]
            totals = select(*numbered([each.sql for each in results]), *groups)
            plain = totals.group_by(*groups).subquery()
        for part, result, column in zip(parts, results, plain.c, strict=False):
            self._values[part] = result.computed(column).or_initial()
        same = (plain.c[key.name] == other for key, other in zip(keys, own_keys, strict=True))
        return joined.outerjoin(plain, and_(*same))


def _alias_of(part: Field | exp.Expr) -> str:
    return part.alias if isinstance(part, Field) else fields_in(part)[0].alias


def _comparable(pair: tuple[Value, Value]) -> tuple[Expression, Expression]:
    """A key that one file has as a number is compared as text, as in a measured join."""
    kinds = [Kind.NUMBER if each.is_number else Kind.TEXT for each in pair]
    if any(each.literal is not None for each in pair):
        one, other = aligned(pair)
        return one.sql, other.sql
    return comparable_key(pair[0].sql, *kinds), comparable_key(pair[1].sql, *kinds[::-1])


class Verdicts:
    """One rule's expressions for each thing that it checks: a row, or a group of rows."""

    def __init__(self, bound: BoundRule, rows: JoinedRows, *, has_other_rows: bool = False) -> None:
        """The query keeps only the rows that take part, unless it `has_other_rows`."""
        self._rule, self._rows = bound.rule, rows
        where = bound.rule.where
        self.takes_part = rows.condition(where) if where else ALWAYS
        self._only = self.takes_part if has_other_rows else None
        self.is_checked = self.takes_part if has_other_rows else ALWAYS
        self.translator = rows.translator
        if bound.rule.per:
            aggregate = partial(rows.translator.aggregated, only=self._only)
            self.translator = Translator(self._of_group, aggregate)
            if has_other_rows:
                self.is_checked = func.max(_flag(self.takes_part)) == ONE

    def meets(self, *conditions: exp.Expr) -> Expression:
        return and_(self.is_checked, *map(self.translator.condition, conditions))

    def currency(self) -> Expression:
        """A group in several currencies has none."""
        assert isinstance(self._rule.currency, exp.Column)
        currency = self._rows[Field.of(self._rule.currency)].sql
        if not self._rule.per:
            return currency
        return case((func.min(currency) == func.max(currency), func.min(currency)))

    def _of_group(self, column: exp.Column) -> Value:
        value = self._rows[Field.of(column)]
        if value.literal is not None:
            return value
        own = value.sql if self._only is None else case((self._only, value.sql))
        return replace(value, sql=func.min(own))


def _flag(condition: Expression) -> Expression:
    return case((condition, ONE), else_=number(0))


def counts_query(rules: Sequence[BoundRule], among: FromClause | None = None) -> Statement:
    """One row, with three counts per rule: checked, failed, and failed while incomplete.

    Where groups have codes, the third is instead the list of those that fail. Few do as a rule,
    and further queries look only `among` them.
    """
    first = rules[0]
    key = first.key if first.rule.per and not first.group_code else []
    differ = any(each.rule.where != first.rule.where for each in rules)
    # Otherwise each aggregate would test its rule's `where` again.
    tested = [each.rule.where for each in rules if each.rule.where and differ and each.rule.per]
    nodes = [node for each in rules for node in each.rule.conditions]
    rows = JoinedRows(rules, nodes, key, conditions=tested, among=among)
    lists_codes = first.group_code and among is None
    flags: list[Expression] = []
    taking_part = []
    for each in rules:
        rule, verdicts = each.rule, Verdicts(each, rows, has_other_rows=differ)
        incomplete = verdicts.meets(rule.fails, rule.incomplete) if rule.incomplete else ONE != ONE
        flags += map(_flag, (verdicts.is_checked, verdicts.meets(rule.fails)))
        flags.append(rows.code if lists_codes else _flag(incomplete))
        taking_part.append(verdicts.takes_part)
    chosen = select(*numbered(flags)).select_from(rows.rows)
    if first.rule.per or not differ:  # otherwise it would only repeat the flags' tests
        chosen = chosen.where(or_(*taking_part) if differ else taking_part[0])
    columns = [
        *chosen.group_by(*[rows.code] if first.group_code else rows.columns(key)).subquery().c
    ]
    figures: list[Expression] = [func.sum(each) for each in columns]
    if lists_codes:
        failed_with_codes = zip(columns[1::3], columns[2::3], strict=True)
        figures[2::3] = [
            func.list(code).filter(failed == ONE) for failed, code in failed_with_codes
        ]
    return select(*numbered(figures))


def _failures(bound: BoundRule, among: FromClause | None, *, with_money: bool) -> Subquery:
    """The key of each failure and, with money, its `amount` and `currency`."""
    rule = bound.rule
    money = [rule.amount, rule.currency] if with_money else []
    rows = JoinedRows([bound], [*rule.conditions, *filter(None, money)], bound.key, among=among)
    verdicts, key = Verdicts(bound, rows), rows.columns(bound.key)
    amount, currency = number(0), BLANK.sql
    if with_money and rule.amount:
        amount, currency = func.abs(verdicts.translator.number(rule.amount)), verdicts.currency()
        currency = case((amount.is_not(None), currency))  # or an unknown amount would count as 0
    columns = select(*numbered(key), amount.label("amount"), currency.label("currency"))
    checked = columns.select_from(rows.rows).where(verdicts.takes_part)
    fails = verdicts.meets(rule.fails)
    return (checked.group_by(*key).having(fails) if rule.per else checked.where(fails)).subquery()


def first_keys_query(bound: BoundRule, among: FromClause | None) -> Statement:
    *key, _, _ = _failures(bound, among, with_money=False).c
    return select(*key).order_by(*key).limit(EXAMPLES)


def money_query(bound: BoundRule, among: FromClause | None) -> Statement:
    """The first keys that fail in each currency, after that currency, its count and its sum."""
    *key, amount, currency = _failures(bound, among, with_money=True).c
    figures = [
        func.row_number().over(partition_by=currency, order_by=key or currency),
        currency,
        func.count().over(partition_by=currency),
        func.sum(amount).over(partition_by=currency),
    ]
    place, *columns = select(*numbered([*figures, *key])).subquery().c
    return select(*columns).where(place <= number(EXAMPLES)).order_by(*columns[3:])


def rows_query(bound: BoundRule, fields: Sequence[Field], source: FromClause | None) -> Statement:
    """These fields of the rows that fail, or that belong to a group that fails.

    For a rule on formats it gives all checked rows, each followed by the formats' arguments.
    """
    rule = bound.rule
    rows = JoinedRows([bound], rule.conditions, [*fields, *bound.key], source)
    verdicts, columns = Verdicts(bound, rows), rows.columns(fields)
    chosen = rows.rows
    if rule.formats:
        arguments = (rows.translator.value(a) for call in rule.formats for a in call.arguments)
        columns += [each.sql for each in arguments]
    elif rule.per:
        failures = _failures(bound, None, with_money=False)
        pairs = zip(rows.columns(bound.key), failures.c, strict=False)
        chosen = rows.rows.join(failures, and_(*(own == other for own, other in pairs)))  # type: ignore[assignment]
    is_wanted = ALWAYS if rule.formats or rule.per else verdicts.meets(rule.fails)
    return select(*numbered(columns)).select_from(chosen).where(verdicts.takes_part, is_wanted)
