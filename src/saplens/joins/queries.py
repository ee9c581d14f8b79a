"""A join as SQL: as text for people to copy, and as queries between two datasets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    FromClause,
    Numeric,
    String,
    Subquery,
    and_,
    case,
    cast,
    func,
    literal_column,
    select,
)

from saplens.engine.dataset import Dataset
from saplens.engine.keys import Match
from saplens.results import Join, JoinCounts
from saplens.sap.conversion import Kind
from saplens.sql.quoting import identifier, literal
from saplens.sql.templates import WITHOUT_ZEROS, joinable

Expression = ColumnElement[Any]
Key = tuple[object, ...]
NUMERIC = (Kind.NUMBER, Kind.FLOAT, Kind.PACKED_TIMESTAMP)


def statement(join: Join) -> str:
    """A left join, so that the child's unset rows and orphans stay."""
    return (
        f"SELECT * FROM {identifier(join.child)} c LEFT JOIN {identifier(join.parent)} p"
        f" ON {condition(join, 'c', 'p')}"
    )


def condition(join: Join, child_alias: str, parent_alias: str) -> str:
    equal = [(pair.parent, f"{child_alias}.{identifier(pair.child)}") for pair in join.pairs]
    equal += [(each.parent, literal(each.value or " ")) for each in join.constants]
    return " AND ".join(f"{parent_alias}.{identifier(field)} = {other}" for field, other in equal)


class JoinMeasurement(NamedTuple):
    counts: JoinCounts
    orphans: tuple[Key, ...]  # examples, not yet masked
    zeros_ignored: tuple[Key, ...]


class JoinQuery:
    """A join between two datasets. On both sides, its key columns are called k0, k1 and so on."""

    def __init__(self, join: Join, child: Dataset, parent: Dataset) -> None:
        self.join, self.child, self.parent = join, child, parent
        self.pairs = [(pair.child, pair.parent) for pair in join.pairs]
        self.names = [f"k{position}" for position in range(len(join.pairs))]
        self.kinds = [
            (child.conversions[pair.child].kind, parent.conversions[pair.parent].kind)
            for pair in join.pairs
        ]

    def match(self) -> Match | None:
        """Quicker than any query, where the datasets can do it."""
        is_plain = not self.join.constants and self.join.field in dict(self.pairs)
        return self.child.match(self.parent, self.pairs) if is_plain else None

    def child_keys(self, rows: FromClause) -> list[Expression]:
        """The key columns of a relation of the child, fit to compare with the parent's."""
        return [
            comparable_key(rows.c[pair.child], own, other)
            for pair, (own, other) in zip(self.join.pairs, self.kinds, strict=True)
        ]

    def refers(self, rows: FromClause) -> ColumnElement[bool]:
        return self.child.is_filled(self.join.field, rows.c[self.join.field])

    def children(self, *carried: str) -> Subquery:
        """The keys of the rows that refer to a parent, and their `carried` fields."""
        fields = [*(pair.child for pair in self.join.pairs), *carried]
        rows = self.child.relation(list(dict.fromkeys(fields)))
        keys = self.named(self.child_keys(rows))
        return select(*keys, *_carry(rows, carried)).where(self.refers(rows)).subquery()

    def parents(self, *carried: str) -> Subquery:
        """The keys of the rows that have the join's constants, and their `carried` fields."""
        rows = self.parent.relation(parent_fields(self.join, *carried)).alias()
        keys = [
            comparable_key(rows.c[pair.parent], own, other)
            for pair, (other, own) in zip(self.join.pairs, self.kinds, strict=True)
        ]
        constants = [self._has(rows, each.parent, each.value) for each in self.join.constants]
        return joinable(select(*self.named(keys), *_carry(rows, carried)).where(*constants))

    def counted(self, rows: FromClause) -> Subquery:
        """Each key once, with its number of rows as n."""
        keys = self.keys(rows)
        return select(*keys, func.count().label("n")).group_by(*keys).subquery()

    def loose_parents(self) -> Subquery:
        """The parents' keys without their leading zeros."""
        return joinable(select(*self.named(self.loose(self.keys(self.parents())))))

    def loose(self, keys: Sequence[Expression]) -> list[Expression]:
        return [
            case((key.is_not(None), _without_zeros(key))) if own.is_text or other.is_text else key
            for key, (own, other) in zip(keys, self.kinds, strict=True)
        ]

    def keys(self, rows: FromClause) -> list[Expression]:
        return [rows.c[name] for name in self.names]

    def on(self, keys: Sequence[Expression], rows: FromClause) -> ColumnElement[bool]:
        return and_(*(one == other for one, other in zip(keys, self.keys(rows), strict=True)))

    def named(self, keys: Sequence[Expression]) -> list[Expression]:
        return [key.label(name) for key, name in zip(keys, self.names, strict=True)]

    def _has(self, rows: FromClause, field: str, value: str) -> ColumnElement[bool]:
        conversion = self.parent.conversions[field]
        column = comparable_key(rows.c[field], conversion.kind, Kind.TEXT)
        return column == (value or conversion.initial or " ")


def parent_fields(join: Join, *carried: str) -> list[str]:
    named = [*(pair.parent for pair in join.pairs), *(each.parent for each in join.constants)]
    return list(dict.fromkeys([*named, *carried]))


def _without_zeros(key: Expression) -> Expression:
    """To Oracle, '' is NULL."""
    return func.coalesce(
        func.nullif(WITHOUT_ZEROS(key), literal_column("''")), literal_column("'0'")
    )


def _carry(rows: FromClause, fields: Sequence[str]) -> list[Expression]:
    return [rows.c[field].label(f"v{position}") for position, field in enumerate(fields)]


def comparable_key(column: Expression, own: Kind, other: Kind) -> Expression:
    """A number is compared with a code as text, since the code may hold letters."""
    if own.is_text or own is other or (own in NUMERIC and other in NUMERIC):
        return column
    text = cast(column, String(80))
    if own not in NUMERIC:
        return text
    whole = and_(column == func.floor(column), func.abs(column) < literal_column("1e30"))
    return case((whole, cast(cast(column, Numeric(38, 0)), String(80))), else_=text)
