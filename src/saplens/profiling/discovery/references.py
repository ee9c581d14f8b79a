"""Columns whose values lie in another table's key, and are unlikely to do so by chance."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from saplens.conversion import Kind, as_text
from saplens.profiling.discovery.encoding import Encoded
from saplens.profiling.discovery.found import Fields, Structure
from saplens.results import ColumnProfile, Join, Origin, Pair, TableProfile

OVERLAP = 0.9  # of the child's distinct values
PROBE = 64  # values of each column that are looked up first
SMALL = 10_000  # years, quantities and item numbers all lie below this
FEW_VALUES = 3
ROWS_FOR_A_SECOND_KEY = 20  # in fewer, any column may be unique
IDENTIFIER_KINDS = (Kind.TEXT, Kind.DIGITS, Kind.NUMBER, Kind.FLOAT, Kind.BINARY)
GENERIC_WORDS = {"ID", "KEY", "NO", "NR", "NUM", "NUMBER", "CODE", "INDEX", "ROW", "POS", "COLUMN"}


@dataclass(frozen=True, eq=False)
class Searched:
    profile: TableProfile
    structure: Structure
    columns: Mapping[str, Encoded]


@dataclass(frozen=True, eq=False)
class Identifier:
    """A column that could name a row."""

    table: Searched
    profile: ColumnProfile

    @property
    def values(self) -> pa.Array:
        """The filled values as text. Numbers lose their leading zeros, as they do in Excel."""
        return _comparable(self.table.columns[self.profile.field].values, self.profile)

    @cached_property
    def probe(self) -> pa.Array:
        values = self.table.columns[self.profile.field].values
        return _comparable(values[:: len(values) // PROBE + 1], self.profile)

    @property
    def is_key(self) -> bool:
        return self.profile.distinct == self.profile.rows


def candidates(tables: Sequence[Searched]) -> list[Join]:
    """For each column the likeliest parent, not yet measured."""
    children = [
        Identifier(table, column)
        for table in tables
        for column in table.profile.columns
        if column.kind in IDENTIFIER_KINDS and column.filled and column.field in table.columns
    ]
    by_name = {(each.profile.table, each.profile.field): each for each in children}
    best: dict[Identifier, tuple[tuple[bool, float, float], Join]] = {}
    for table in tables:
        for key in _likely_keys(table):
            number = max(reversed(key), key=lambda field: table.columns[field].distinct)
            if parent := by_name.get((table.profile.name, number)):
                for child, rank, join in _referring(parent, key, children):
                    if child not in best or rank > best[child][0]:
                        best[child] = rank, join
    return _one_way([best[child][1] for child in children if child in best])


def is_convincing(join: Join) -> bool:
    """Once measured: the whole key matches too, and not only its most varied field."""
    if not (counts := join.counts):
        return False
    found = counts.matched + counts.zeros_ignored
    return found > 0 and (len(join.pairs) == 1 or found >= OVERLAP * (found + counts.unmatched))


def _likely_keys(table: Searched) -> list[Fields]:
    """The documented key, or else the leftmost and any other that is a single field."""
    declared = table.profile.definition.key if table.profile.definition else ()
    if present := tuple(field for field in declared if field in table.columns):
        return [present]
    keys = list(table.structure.keys)
    trusted = table.structure.rows >= ROWS_FOR_A_SECOND_KEY
    return keys[:1] + [key for key in keys[1:] if trusted and len(key) == 1]


def _referring(
    parent: Identifier, key: Fields, children: Sequence[Identifier]
) -> Iterator[tuple[Identifier, tuple[bool, float, float], Join]]:
    values = parent.values
    probes = pa.concat_arrays([child.probe for child in children])
    hits = values.filter(pc.is_in(values, probes))
    for child in children:
        if not (pairs := _pairs(child, parent, key)) or _share(child.probe, hits) < OVERLAP / 2:
            continue
        named, own = _names_agree(child, parent), child.values
        if (overlap := _share(own, values)) >= OVERLAP and (named or _telling(child, own, values)):
            join = Join(
                child.profile.table,
                parent.profile.table,
                pairs,
                Origin.DISCOVERED,
                child.profile.field,
            )
            yield child, (named, overlap, len(own) / len(values)), join


def _pairs(child: Identifier, parent: Identifier, key: Fields) -> tuple[Pair, ...]:
    """The key's other fields, such as the client, must have namesakes in the child."""
    own, number = child.profile.field, parent.profile.field
    sources = [own if field == number else field for field in key]
    is_second_key = any(set(each) <= set(sources) for each in child.table.structure.keys)
    to_itself = child.table is parent.table and (own in key or is_second_key)
    if to_itself or len(set(sources)) < len(key) or not set(sources) <= child.table.columns.keys():
        return ()
    return tuple(map(Pair, sources, key))


def _names_agree(child: Identifier, parent: Identifier) -> bool:
    """KUNNR and ZZ_KUNNR, CUSTOMER_ID and CUSTOMERS.ID; never ID and ID."""
    one, other = child.profile.definition, parent.profile.definition
    if one and other and one.element and one.element == other.element:
        return True
    own = _words(child.profile.field)
    wanted = _words(parent.profile.field) or _words(parent.profile.table)
    return bool(own) and (set() < wanted <= own or own == _words(parent.profile.table))


def _words(name: str) -> set[str]:
    words = set(re.findall(r"[^\W\d_]+", name.upper())) - GENERIC_WORDS
    return {re.sub(r"^ZZ|(IES|Y|E?S|E|ID)$", "", word) or word for word in words}


def _telling(child: Identifier, own: pa.Array, values: pa.Array) -> bool:
    """Whether overlap alone is evidence. Any small number lies in any counter."""
    if len(own) < FEW_VALUES or pc.max(pc.utf8_length(own)).as_py() < 2:
        return False
    is_number = pc.match_substring_regex(values, r"^-?[0-9]+(\.[0-9]+)?$")
    if not pc.all(pc.match_substring_regex(own, r"^-?[0-9]+(\.[0-9]+)?$")).as_py():
        return True
    numbers = values.filter(is_number).cast(pa.float64())
    is_counter = pc.min(numbers).as_py() <= len(numbers)
    is_small = pc.max(own.cast(pa.float64())).as_py() < SMALL
    has_fractions = pc.any(pc.match_substring(own, ".")).as_py()
    # Two tables may number their own rows alike, as customers and vendors often are.
    return not (is_counter or is_small or has_fractions or child.is_key)


def _one_way(joins: Sequence[Join]) -> list[Join]:
    """Where two keys hold the same values, each is found in the other."""
    kept: dict[frozenset[tuple[str, str]], Join] = {}
    for join in joins:
        ends = [end for p in join.pairs for end in ((join.child, p.child), (join.parent, p.parent))]
        kept[frozenset(ends)] = join
    return list(kept.values())


def _comparable(values: pa.Array, column: ColumnProfile) -> pa.Array:
    text = as_text(values.drop_null())
    text = pc.replace_substring_regex(text, r"^0*([0-9]+?)(\.0*)?$", r"\1")
    empty = ["", "0"] if column.initial else [""]
    return pc.unique(text.filter(pc.invert(pc.is_in(text, pa.array(empty)))))


def _share(values: pa.Array, among: pa.Array) -> float:
    return pc.is_in(values, among).true_count / len(values) if len(values) else 0.0
