"""Columns that equal an earlier column in every row."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache, partial

import pyarrow as pa

from saplens.connectors.dataset import Dataset
from saplens.results import ColumnProfile


def with_copies(dataset: Dataset, columns: Sequence[ColumnProfile]) -> tuple[ColumnProfile, ...]:
    """Set `copy_of`. Rows are read only for columns whose profiles are equal."""
    alike: dict[Hashable, list[str]] = defaultdict(list)
    for column in () if dataset.reading.sampled else columns:
        if _may_be_a_copy(column):
            alike[_signature(column)].append(column.field)
    originals = {
        copy: original
        for candidates in alike.values()
        if len(candidates) > 1
        for original, *copies in _equal_groups(dataset, candidates)
        for copy in copies
    }
    return tuple(
        replace(column, copy_of=originals[column.field]) if column.field in originals else column
        for column in columns
    )


def _may_be_a_copy(column: ColumnProfile) -> bool:
    """Text in a number field converts to null, which would make different texts look equal."""
    lossy = column.invalid and not column.kind.is_text
    return column.distinct > 1 and column.filled > 0 and not column.unreliable and not lossy


def _signature(column: ColumnProfile) -> Hashable:
    """A masked column never pairs with a visible one, whose values would then give it away."""
    counts = column.nulls, column.initial, column.distinct, column.once
    values = column.minimum, column.maximum, column.values, column.histogram, column.lengths
    return column.kind, bool(column.masked), counts, values


def _equal_groups(dataset: Dataset, fields: list[str]) -> list[list[str]]:
    in_source = cache(dataset.equal_in_source)
    if all(in_source(fields[0], field) is not None for field in fields[1:]):
        return _split(fields, in_source)
    groups = [fields]
    for rows, _ in dataset.tallies(fields):
        groups = [part for group in groups for part in _split(group, partial(_equal, rows))]
        if not groups:
            break
    return groups


def _split(fields: list[str], equal: Callable[[str, str], bool | None]) -> list[list[str]]:
    """Groups of two or more equal fields."""
    parts: list[list[str]] = []
    for field in fields:
        for part in parts:
            if equal(part[0], field):
                part.append(field)
                break
        else:
            parts.append([field])
    return [part for part in parts if len(part) > 1]


def _equal(rows: pa.Table, first: str, second: str) -> bool:
    """A null equals only a null. Numbers may come in types of different widths."""
    one, other = rows[first], rows[second]
    if one.type == other.type:
        return one.equals(other)
    return one.cast(pa.string()).equals(other.cast(pa.string()))
