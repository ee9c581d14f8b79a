"""Counting what a join matches. Each side is reduced to its keys first, so fan-out is free."""

from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import Numeric, case, cast, exists, func, literal_column, select

from saplens.profiling.joins.queries import Link, records
from saplens.profiling.summary import EXAMPLES
from saplens.results import JoinCounts

Key = tuple[object, ...]

ZERO, ONE = literal_column("0", Numeric), literal_column("1", Numeric)


class Measured(NamedTuple):
    counts: JoinCounts
    orphans: tuple[Key, ...] = ()  # examples, not yet masked
    zeros_ignored: tuple[Key, ...] = ()


def measure(link: Link) -> Measured:
    """One query, and a second only where rows found no parent."""
    counts = _count(link)
    if not counts.unmatched:
        return Measured(counts)
    keys = _unmatched(link)
    loose = [key for key in keys if key["loose"]]
    zeros = int(loose[0]["total"]) if loose else 0
    return Measured(
        replace(counts, unmatched=counts.unmatched - zeros, zeros_ignored=zeros),
        tuple(_values(link, key) for key in keys if not key["loose"]),
        tuple(_values(link, key) for key in loose),
    )


def _count(link: Link) -> JoinCounts:
    children, parents = link.counted(link.children()), link.counted(link.parents())
    mine, theirs = children.c.n, parents.c.n
    matched = case((theirs.is_not(None), mine))
    statement = select(
        func.sum(mine).label("referring"),
        func.sum(matched).label("matched"),
        func.sum(mine * cast(theirs, Numeric(18, 0))).label("joined"),
        func.sum(theirs).label("with_children"),
        func.sum(case((theirs > ONE, mine))).label("multiplied"),
        func.max(matched).label("most_children"),
        func.max(theirs).label("most_parents"),
    ).select_from(children.outerjoin(parents, link.on(link.keys(children), parents)))
    found = {name: int(value or 0) for name, value in records(link.child, statement)[0].items()}
    referring, with_children = found.pop("referring"), found.pop("with_children")
    all_parents = _parent_rows(link)
    return JoinCounts(
        unset=link.child.rows - referring,
        zeros_ignored=0,
        unmatched=referring - found["matched"],
        parents=all_parents,
        childless=all_parents - with_children,
        **found,
    )


def _parent_rows(link: Link) -> int:
    if not link.join.constants:
        return link.parent.rows
    statement = select(func.count().label("n")).select_from(link.parents())
    return int(records(link.parent, statement)[0]["n"])


def _unmatched(link: Link) -> list[dict[str, Any]]:
    """The most frequent orphaned keys, and those that lack only zeros; each with their total."""
    children, parents = link.children(), link.parents()
    has_parent = exists(select(ONE).where(link.on(link.keys(children), parents)))
    lost = link.counted(select(children).where(~has_parent).subquery())
    keys, alike = link.keys(lost), link.loose_parents()
    loose = case((alike.c.k0.is_(None), ZERO), else_=ONE)
    ranked = (
        select(
            *keys,
            loose.label("loose"),
            func.sum(lost.c.n).over(partition_by=loose).label("total"),
            func.row_number()
            .over(partition_by=loose, order_by=[lost.c.n.desc(), *keys])
            .label("place"),
        )
        .select_from(lost.outerjoin(alike, link.on(link.loose(keys), alike)))
        .subquery()
    )
    first = select(ranked).where(ranked.c.place <= EXAMPLES).order_by(ranked.c.place)
    return records(link.child, first)


def _values(link: Link, key: dict[str, Any]) -> Key:
    return tuple(key[name] for name in link.names)
