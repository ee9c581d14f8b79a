"""Counting what a join matches from the codes of its keys, for rows on this machine."""

from collections.abc import Callable
from functools import partial

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from saplens.engine.keys import Match, Runs, per_row
from saplens.joins.queries import JoinMeasurement, JoinQuery, Key
from saplens.profiling.summary import EXAMPLES
from saplens.results import JoinCounts

Mask = npt.NDArray[np.bool_]


def measure_match(query: JoinQuery, match: Match) -> JoinMeasurement:
    field, child = query.join.field, match.child
    refers = _where(query.child.conversions[field].is_filled, child.keys[field])
    children = match.rows_per_code(match.child_codes, child.lengths * refers)
    parents = match.rows_per_code(match.parent_codes, match.parent.lengths)
    is_referred = children > 0
    is_matched = is_referred & (parents > 0)
    lost = np.flatnonzero(is_referred & ~is_matched)
    orphans = Runs(match.child_keys(lost), children[lost])
    is_loose = _match_without_zeros(query, orphans, match.parent)
    children, parents = children[is_matched], parents[is_matched]
    matched = int(children.sum())
    counts = JoinCounts(
        unset=query.child.rows - matched - int(orphans.lengths.sum()),
        matched=matched,
        zeros_ignored=int(orphans.lengths[is_loose].sum()),
        unmatched=int(orphans.lengths[~is_loose].sum()),
        joined=int(children @ parents),
        parents=query.parent.rows,
        childless=query.parent.rows - int(parents.sum()),
        multiplied=int(children[parents > 1].sum()),
        most_children=int(children.max(initial=0)),
        most_parents=int(parents.max(initial=0)),
    )
    examples = (_most_frequent(query, orphans.filtered(each)) for each in (~is_loose, is_loose))
    return JoinMeasurement(counts, *examples)


def _where(test: Callable[[pa.Array], pa.Array], column: pa.ChunkedArray) -> Mask:
    """Of an encoded chunk, only the dictionary is tested. A null fails."""
    parts = [np.empty(0, bool)]
    for chunk in column.chunks:
        passes = test(getattr(chunk, "dictionary", chunk)).fill_null(False)
        part = passes.to_numpy(zero_copy_only=False)
        parts.append(per_row(chunk, part, np.False_))
    return np.concatenate(parts)


def _match_without_zeros(query: JoinQuery, orphans: Runs, parents: Runs) -> Mask:
    if not len(orphans.keys):
        return np.zeros(0, bool)
    # The field that refers rules out nearly all parents.
    pair = next(each for each in query.join.pairs if each.child == query.join.field)
    wanted = partial(pc.is_in, value_set=_without_zeros(orphans.keys[pair.child]))
    alike = parents.filtered(_where(lambda v: wanted(_without_zeros(v)), parents.keys[pair.parent]))
    match = Match.of(*map(_loosened, (orphans, alike)))
    return match.rows_per_code(match.parent_codes, alike.lengths)[match.child_codes] > 0


def _loosened(runs: Runs) -> Runs:
    return Runs(pa.table([*map(_without_zeros, runs.keys)], runs.keys.column_names), runs.lengths)


def _without_zeros(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.ascii_ltrim(values, "0") if values.type == pa.string() else values


def _most_frequent(query: JoinQuery, runs: Runs) -> tuple[Key, ...]:
    if not len(runs.keys):
        return ()
    keys = [runs.keys[pair.child] for pair in query.join.pairs]
    table = pa.table([-runs.lengths, *keys], ["n", *query.names])
    order = [(name, "ascending") for name in table.column_names]
    first = table.take(pc.select_k_unstable(table, EXAMPLES, order))
    return tuple(zip(*(each.to_pylist() for each in first.columns[1:]), strict=True))
