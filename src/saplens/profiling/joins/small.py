"""Measuring a join of small tables without SQL, where planning a query takes longer than counting.

It gives what `measuring` gives, and one property test holds both to that.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from saplens.connectors.dataset import Dataset
from saplens.connectors.local import LocalDataset
from saplens.profiling.joins.queries import Key, Link, Measured
from saplens.profiling.summary import EXAMPLES
from saplens.results import JoinCounts

MOST_ROWS = 30_000  # of both tables together


def is_small(link: Link) -> bool:
    """Only for plain joins of codes, between tables on this machine."""
    is_local = isinstance(link.child, LocalDataset) and isinstance(link.parent, LocalDataset)
    is_plain = all(kind.is_text for pair in link.kinds for kind in pair) and not link.join.constants
    return is_local and is_plain and link.child.rows + link.parent.rows <= MOST_ROWS


def measure_small(link: Link) -> Measured:
    fields = [pair.child for pair in link.join.pairs]
    place, unset = fields.index(link.join.field), link.child.conversions[link.join.field].initial
    keys = _counted(link.child, fields)
    children = {key: rows for key, rows in keys.items() if key[place] not in (None, unset)}
    keys = _counted(link.parent, [pair.parent for pair in link.join.pairs])
    parents = {key: rows for key, rows in keys.items() if None not in key}

    matches = [(rows, parents[key]) for key, rows in children.items() if key in parents]
    lost = Counter({key: rows for key, rows in children.items() if key not in parents})
    alike = set(map(_without_zeros, parents)) if lost else set()
    loose = Counter({key: rows for key, rows in lost.items() if _without_zeros(key) in alike})
    orphans = lost - loose
    counts = JoinCounts(
        unset=link.child.rows - sum(children.values()),
        matched=sum(mine for mine, _ in matches),
        zeros_ignored=loose.total(),
        unmatched=orphans.total(),
        joined=sum(mine * theirs for mine, theirs in matches),
        parents=link.parent.rows,
        childless=link.parent.rows - sum(theirs for _, theirs in matches),
        multiplied=sum(mine for mine, theirs in matches if theirs > 1),
        most_children=max((mine for mine, _ in matches), default=0),
        most_parents=max((theirs for _, theirs in matches), default=0),
    )
    return Measured(counts, _most_frequent(orphans), _most_frequent(loose))


def _counted(dataset: Dataset, fields: Sequence[str]) -> dict[Key, int]:
    own = list(dict.fromkeys(fields))
    names = [str(place) for place in range(len(own))]  # Arrow takes a dot in a name for a path
    rows = pa.concat_tables(dataset.batches(own)).rename_columns(names)
    groups = rows.group_by(names, use_threads=False).aggregate([([], "count_all")])
    columns = (groups[names[own.index(field)]].to_pylist() for field in fields)
    return dict(zip(zip(*columns, strict=True), groups["count_all"].to_pylist(), strict=True))


def _without_zeros(key: tuple[Any, ...]) -> Key:
    return tuple([part and (part.lstrip("0") or "0") for part in key])


def _most_frequent(rows: Counter[Key]) -> tuple[Key, ...]:
    def order(key: Key) -> tuple[object, ...]:
        return -rows[key], *((part is None, part) for part in key)

    return tuple(sorted(rows, key=order)[:EXAMPLES])
