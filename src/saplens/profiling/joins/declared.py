"""Joins that the user declares: ZORDER(MANDT,CUSTOMER)=KNA1(MANDT,KUNNR)."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from saplens.definitions import TableDefinition, find_name
from saplens.errors import SaplensError, closest
from saplens.results import Constant, Join, Origin, Pair, TableProfile

SIDE = r"\s*([^()=]+?)\s*\(((?:'[^']*'|[^()'])+)\)\s*"
ITEM = r"'[^']*'|[^,\s][^,]*"


@dataclass(frozen=True, slots=True)
class Declaration:
    """Names as the user spelled them."""

    child: str
    parent: str
    pairs: tuple[Pair, ...]
    constants: tuple[Constant, ...]


def parse(text: str) -> Declaration:
    """Without its own list, the parent has the child's field names."""
    match = re.fullmatch(rf"{SIDE}=(?:{SIDE}|\s*([^()=]+?)\s*)", text)
    if not match:
        raise SaplensError(
            f"Write a join as 'ZORDER(MANDT,CUSTOMER)=KNA1(MANDT,KUNNR)', not {text!r}."
        )
    sources, targets = _items(match[2]), _items(match[4] or match[2])
    if len(sources) != len(targets):
        raise SaplensError(f"The join {text!r} needs as many fields on each side.")
    both = list(zip(sources, targets, strict=True))
    pairs = tuple(Pair(source, target) for source, target in both if source[0] != "'")
    if not pairs or any(target[0] == "'" for target in targets):
        raise SaplensError(
            f"In the join {text!r}, a constant stands on the left, beside a field or more:"
            " ZDOC(MANDT,'V',KALSM)=T683(MANDT,KAPPL,KALSM)."
        )
    constants = (Constant(target, source[1:-1]) for source, target in both if source[0] == "'")
    return Declaration(match[1].upper(), (match[3] or match[5]).upper(), pairs, tuple(constants))


def _items(listed: str) -> list[str]:
    items = (item.strip() for item in re.findall(ITEM, listed))
    return [item if item[0] == "'" else item.upper() for item in items]


def resolve(declared: Declaration, child: TableProfile, parent: TableDefinition | None) -> Join:
    """The client joins in by itself where the dictionary says that both tables have one."""
    columns = {column.field: column for column in child.columns}
    targets = [field.name for field in parent.fields] if parent else []
    pairs = [
        Pair(
            _field(pair.child, child.name, columns), find_name(pair.parent, targets) or pair.parent
        )
        for pair in declared.pairs
    ]
    own_client = child.definition.client_field if child.definition else None
    referring = [columns[pair.child] for pair in pairs if pair.child != own_client]
    number = max(
        referring or [columns[pairs[0].child]],
        key=lambda column: (column.definition.length if column.definition else 0, column.distinct),
    )
    join = Join(
        child.name, declared.parent, tuple(pairs), Origin.DECLARED, number.field, declared.constants
    )
    if not parent:
        return join
    named = {pair.parent for pair in pairs} | {each.parent for each in declared.constants}
    if own_client and parent.client_field and parent.client_field not in named:
        named.add(parent.client_field)
        pairs.insert(0, Pair(own_client, parent.client_field))
    open_key = tuple(name for name in parent.key if name not in named)
    return replace(join, pairs=tuple(pairs), open_key=open_key)


def _field(name: str, table: str, fields: Collection[str]) -> str:
    if found := find_name(name, fields):
        return found
    raise SaplensError(f"{table} has no field {name} to join on.{closest(name, fields)}")
