"""A rule fitted to a run's tables: what it reads, whether it can run, and what it may show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sqlglot import exp

from saplens.errors import closest
from saplens.joins.currency import unit_source
from saplens.results import ColumnProfile, Join, TableProfile
from saplens.rules.definitions import OWN, Field, Related, Rule, fields_in
from saplens.rules.expressions import terms
from saplens.rules.formats import is_format_call
from saplens.rules.tables import RuleTable, RuleTables, SkippedError
from saplens.sap.definitions import client_field
from saplens.sap.meaning import Category
from saplens.wording import listed

CURRENCY_TABLE = "(CURRENCY)"  # an alias that no rule can write
BLANK_TEXT, ZERO = exp.Literal.string(""), exp.Literal.number(0)
FLAGS = (Category.FLAG, Category.DELETION_FLAG)


@dataclass(frozen=True)
class BoundRule:
    rule: Rule
    tables: Mapping[str, RuleTable]  # by alias, without optional ones that are not at hand

    @property
    def own(self) -> RuleTable:
        return self.tables[OWN]

    def locate(self, field: Field) -> tuple[RuleTable, str] | None:
        """The table and its column. None for an optional field that is not there."""
        table = self.tables.get(field.alias)
        name = table.find(field.name) if table else None
        return (table, name) if table and name else None

    def column(self, field: Field) -> ColumnProfile | None:
        return place[0].column(place[1]) if (place := self.locate(field)) else None

    def is_masked(self, field: Field) -> bool:
        return bool((place := self.locate(field)) and place[0].is_masked(place[1]))

    @cached_property
    def applies_to_nothing(self) -> bool:
        """Whether it only checks rows in which a field is filled that never is.

        A user's rule is always run, so that its mistakes show.
        """
        where = None if self.rule.origin else self.rule.where
        parts = terms(where, exp.And) if where else ()
        return any(all(map(self._asks_for_empty, terms(part, exp.Or))) for part in parts)

    def _asks_for_empty(self, test: exp.Expr) -> bool:
        if not isinstance(test, exp.NEQ) or not isinstance(test.this, exp.Column):
            return False
        if not (place := self.locate(Field.of(test.this))):
            return test.expression in (BLANK_TEXT, ZERO)
        table, name = place
        initial = BLANK_TEXT if table.dataset.conversions[name].kind.is_text else ZERO
        return test.expression == initial and table.is_empty(name)

    @cached_property
    def key(self) -> list[Field]:
        """What identifies a failure: its group, or else its row."""
        client = [Field(OWN, self.own.client)] if self.own.client else []
        rows = [Field(OWN, name) for name in self.own.key]
        groups = filter(self.locate, self.rule.per)
        return list(dict.fromkeys([*client, *groups])) if self.rule.per else rows

    @cached_property
    def group_code(self) -> str | None:
        """The column of integers that stands for `key`, if a join has left one for its groups."""
        if not self.rule.per or any(field.alias != OWN for field in self.key):
            return None
        names = [self.own.find(field.name) or "" for field in self.key]
        return self.own.dataset.code_column(names, self.own.fields_read)

    @cached_property
    def revealed(self) -> list[str]:
        """The masked fields whose values one could tell from knowing which rows fail."""
        places = (self.locate(field) for field in self._tested())
        return sorted({f"{table.name}-{name}" for table, name in filter(None, places)})

    def _tested(self) -> Iterator[Field]:
        rule = self.rule
        joins = [related for alias, related in rule.join.items() if alias != CURRENCY_TABLE]
        nodes = [*rule.conditions, *(each.only for each in joins if each.only)]
        for own, other in (pair for each in joins for pair in each.on):
            if not isinstance(other, exp.Column):
                nodes.append(other)
                yield from filter(self._is_secret, [own])
            elif not all(map(self.is_masked, pair := [own, Field.of(other)])):
                yield from filter(self._is_secret, pair)
        for column in (column for node in nodes for column in node.find_all(exp.Column)):
            if self._is_secret(field := Field.of(column)):
                table, name = self.locate(field) or (self.own, "")
                if table.dataset.meaning(name).category in FLAGS or not _tests_only_form(column):
                    yield field

    def _is_secret(self, field: Field) -> bool:
        """Built-in rules look for no particular name or number, so most masks don't hinder them."""
        if self.rule.origin or not (place := self.locate(field)):
            return self.is_masked(field)
        return place[0].is_masked_on_request(place[1])


def _tests_only_form(column: exp.Column) -> bool:
    """Whether a field is only tested for being filled, well formed or repeated."""
    parent = column.parent
    if isinstance(parent, exp.EQ | exp.NEQ):
        return any(side.is_string and not side.name.strip() for side in parent.iter_expressions())
    if isinstance(parent, exp.Distinct):
        return isinstance(parent.parent, exp.Count)
    if is_format_call(parent):
        return column.index == 0
    return isinstance(parent, exp.Is | exp.Length | exp.Count)


def with_currency(rule: Rule, table: TableProfile, joins: Sequence[Join]) -> Rule:
    """Unless the rule names its amount's currency, find it as the profile's totals do."""
    named = {field.name for field in fields_in(rule.amount) if field.alias == OWN}
    amounts = [
        each.field
        for each in table.columns
        if each.definition and each.definition.datatype == "CURR"
        if not named.isdisjoint((each.field, each.meaning.sap_field, each.meaning.header.upper()))
    ]
    sources = {unit_source(table, name, joins) for name in amounts}
    if rule.currency or len(sources) != 1 or not (source := sources.pop()) or source.path[1:]:
        return rule
    if not source.path:
        return replace(rule, currency=exp.column(source.field))
    client = client_field(table.name, table.definition, [each.field for each in table.columns])
    pairs = [pair for pair in source.path[0].pairs if pair.child != client]
    related = Related(
        source.table, tuple((Field(CURRENCY_TABLE, p.parent), exp.column(p.child)) for p in pairs)
    )
    return replace(
        rule,
        join={**rule.join, CURRENCY_TABLE: related},
        currency=exp.column(source.field, CURRENCY_TABLE),
    )


def bind(rule: Rule, profile: TableProfile, tables: RuleTables) -> BoundRule:
    """Raises SkippedError, with the reason, if the rule cannot run on this table."""
    own = tables.profiled(profile)
    compared = {*rule.per, *fields_in(*rule.conditions), *_joining(rule)}
    needed = [field for field in rule.fields if field in compared and field not in rule.optional]
    _check_fields(own, [field.name for field in needed if field.alias == OWN], rule)
    found = {OWN: own}
    for alias, related in rule.join.items():
        shared = [f.name for f, other in related.on if fields_in(other) == [Field(OWN, f.name)]]
        try:
            is_users = bool(rule.origin) and alias != CURRENCY_TABLE
            table = tables.related(own, related.table, shared, in_run_only=is_users)
            for field in related.fields:
                holder = table if field.alias == alias else found.get(field.alias)
                if holder and field not in rule.optional:
                    _check_fields(holder, [field.name], rule)
            _check_fields(table, [field.name for field in needed if field.alias == alias], rule)
            found[alias] = table
        except SkippedError:
            if any(field.alias == alias for field in needed):
                raise
    bound = BoundRule(rule, found)
    for field in rule.fields:
        try:
            if place := bound.locate(field):
                place[0].check_readable(place[1])
        except SkippedError:
            if field in compared or field not in fields_in(rule.amount, rule.currency):
                raise
            bound = BoundRule(replace(rule, amount=None), found)  # the count still holds
    _check_groups(bound)
    return bound


def _joining(rule: Rule) -> Iterator[Field]:
    """The fields of the joins that the rule cannot do without."""
    needed = {f.alias for f in (*rule.per, *fields_in(*rule.conditions)) if f not in rule.optional}
    for alias, related in reversed(list(rule.join.items())):
        if alias in needed:
            needed.update(field.alias for field in related.fields)
            yield from related.fields


def _check_fields(table: RuleTable, names: Sequence[str], rule: Rule) -> None:
    if absent := [name for name in names if not table.find(name)]:
        hint = closest(absent[0], table.dataset.fields, cutoff=0.7) if rule.origin else ""
        raise SkippedError(f"{table.name} lacks {listed(absent)}.{hint}")


def _check_groups(bound: BoundRule) -> None:
    rule, own = bound.rule, bound.own
    if not rule.needs_whole_groups:
        return
    if own.dataset.read_info.sampled:
        raise SkippedError(f"A sample holds only part of each {rule.unit}.")
    alike = {own.find(field.name) for field in (*bound.key, *rule.shared) if field.alias == OWN}
    if splitting := [name for name in own.dataset.read_info.filtered_by if name not in alike]:
        raise SkippedError(
            f"The filter on {listed(splitting)} may leave out part of a {rule.unit}."
        )
