"""saplens.diff and saplens.scorecard, and the earlier runs that a run is compared with."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from saplens.drift import reconciliation
from saplens.drift.changes import Comparison
from saplens.drift.comparison import compare, same_source
from saplens.drift.scorecard import Trend, with_scores
from saplens.errors import SaplensError
from saplens.mapping.api import dropped_columns, with_reviews
from saplens.reports.frames import as_frame
from saplens.results import Run, Score
from saplens.settings import DEFAULT_OUT
from saplens.store.runs import LATEST, RunStore, gc_paused
from saplens.wording import listed

if TYPE_CHECKING:
    import pandas as pd

RUNS_IN_TREND = 30


class HasRun(Protocol):
    """A result that holds a run, such as a `Profile`."""

    @property
    def run(self) -> Run: ...


@gc_paused()  # both runs are gone again before Python would search them for cycles
def diff(
    before: str | Run | HasRun | None = None,
    after: str | Run | HasRun = LATEST,
    *,
    out: str | Path = DEFAULT_OUT,
    reconcile: bool = False,
) -> Comparison:
    """Find what changed between two runs. Chance and ordinary growth do not count as changes.

    Parameters
    ----------
    before : str, Run or Profile, optional
        The earlier run: its id, the start of its id, or a result. By default, the last stored run
        that is comparable with `after`.
    after : str, Run or Profile, default "latest"
        The later run.
    out : str or Path, default "saplens-out"
        The folder of runs and decisions.
    reconcile : bool, default False
        Take `before` as a source's run and `after` as its replica's, and report every difference.

    Returns
    -------
    Comparison
        The changes, the most severe first.

    Examples
    --------
    >>> import pandas as pd
    >>> orders = pd.DataFrame({"ID": [1, 2, 3], "PLANT": ["A", "A", "B"]})
    >>> before = saplens.profile({"ZORDER": orders})
    >>> after = saplens.profile({"ZORDER": orders.drop(columns="PLANT")})
    >>> [(change.place, change.message) for change in saplens.diff(before, after).changes]
    [('ZORDER-PLANT', 'The field is gone.')]
    """
    store = RunStore(out)
    later = _run(after, store)
    if isinstance(after, str):  # people may have accepted findings since it was stored
        later = with_reviews(later, store.out)
    if before is None:
        if reconcile:
            raise SaplensError("To reconcile, name two runs: the source's, then the replica's.")
        return changes_since_last(later, store.out)
    earlier = _run(before, store)
    if earlier.id == later.id:
        raise SaplensError(f"Both are run {later.id}. `saplens runs` lists the others.")
    if reconcile:
        return reconciliation.reconcile(earlier, later)
    return compare(earlier, later, dropped_columns(store.out))


def scorecard(out: str | Path = DEFAULT_OUT) -> pd.DataFrame:
    """Get each table's quality scores in every stored run.

    Parameters
    ----------
    out : str or Path, default "saplens-out"
        The folder of runs and decisions.

    Returns
    -------
    DataFrame
        A row per run and table, with completeness, validity, uniqueness, integrity and rules.
        Compare only rows that have the same `source` and `scope`.

    Examples
    --------
    >>> scores = saplens.scorecard()  # after `saplens demo`
    >>> float(scores.query("table == 'T001'")["uniqueness"].iloc[0])
    1.0
    """
    import pandas as pd

    store = RunStore(out)
    store.resolve()
    headers = (store.manifest(run_id).run for run_id in store.ids())
    frames = [
        as_frame(store.records(run.id, "scores"), Score).assign(
            run=run.id, started=run.started, source=run.source
        )
        for run in headers
    ]
    return pd.concat(frames, ignore_index=True)


def _run(given: str | Run | HasRun, store: RunStore) -> Run:
    if isinstance(given, str):
        return store.load(given)
    return given if isinstance(given, Run) else given.run


def changes_since_last(run: Run, out: Path, loaded: Iterable[Run] = ()) -> Comparison:
    """Compare a run with the last comparable one. Runs in `loaded` are not read again."""
    return History(with_scores(run), out, loaded).changes()


@dataclass(frozen=True)
class EarlierRun:
    """A stored run with its settings and scores, but without its tables."""

    run: Run

    @cached_property
    def scores(self) -> dict[str, Score]:
        return {score.table: score for score in self.run.scores}

    def comparable(self, score: Score) -> Score | None:
        """This run's score of the same table, if its rows were selected in the same way."""
        own = self.scores.get(score.table)
        return own if own and own.scope == score.scope else None


class History:
    """The latest earlier runs of a run's source. A damaged one is skipped, with a note."""

    def __init__(self, run: Run, out: Path, loaded: Iterable[Run] = ()) -> None:
        """`run` needs its scores."""
        self._run, self._store = run, RunStore(out)
        self._loaded = {each.id: each for each in loaded}
        self._earlier: list[EarlierRun] = []  # oldest first
        self._notes: list[str] = []
        for run_id in reversed([each for each in self._store.ids() if each < run.id]):
            try:
                if same_source(header := self._store.manifest(run_id).run, run):
                    scores = self._store.records(run_id, "scores")
                    self._earlier.insert(0, EarlierRun(replace(header, scores=scores)))
            except SaplensError as error:
                self._notes.append(f"Left out run {run_id}. {error}")
            if len(self._earlier) == RUNS_IN_TREND - 1:
                break

    @property
    def is_empty(self) -> bool:
        return not (self._earlier or self._notes)

    def comparable_runs(self) -> list[Run]:
        """Oldest first, each with only those scores that compare with this run's."""
        runs = (
            replace(each.run, scores=tuple(filter(None, map(each.comparable, self._run.scores))))
            for each in self._earlier
        )
        return [run for run in runs if run.scores]

    def trends(self) -> list[Trend]:
        return [
            Trend((*filter(None, (each.comparable(score) for each in self._earlier)), score))
            for score in self._run.scores
        ]

    def changes(self) -> Comparison:
        earlier, notes = list(self._earlier), list(self._notes)
        while last := _last_comparable(self._run, earlier):
            try:
                before = self._loaded.get(last.id) or self._store.load(last.id)
            except SaplensError as error:
                earlier = [each for each in earlier if each.run is not last]
                notes.append(f"Left out run {last.id}. {error}")
            else:
                return self._compare(before, earlier, notes)
        if earlier:
            notes.append("The earlier runs had other tables, clients, filters or samples.")
        return Comparison("", self._run.id, notes=tuple(notes))

    def _compare(self, before: Run, earlier: list[EarlierRun], notes: list[str]) -> Comparison:
        try:
            marked_drop = dropped_columns(self._store.out)
        except SaplensError as error:
            marked_drop = frozenset()
            notes = [*notes, f"Columns marked drop went unwatched. {error}"]
        before, borrowed = self._with_failed_tables(before, earlier)
        comparison = compare(before, self._run, marked_drop, earlier[0].run.started)
        return replace(comparison, notes=(*comparison.notes, *borrowed, *notes))

    def _with_failed_tables(self, before: Run, earlier: list[EarlierRun]) -> tuple[Run, list[str]]:
        """Take the tables that failed in `before` from older runs, so that no change is missed."""
        failed = {failure.table for failure in before.failures}
        notes = []
        for each in reversed(earlier):
            names = {s.table for s in self._run.scores if s.table in failed and each.comparable(s)}
            if not names:
                continue
            with suppress(SaplensError):  # an older run may do; else the comparison has a note
                older = self._store.load(each.run.id)
                before = replace(
                    before,
                    tables=(*before.tables, *(t for t in older.tables if t.name in names)),
                    joins=(*before.joins, *(join for join in older.joins if join.child in names)),
                    failures=tuple(f for f in before.failures if f.table not in names),
                )
                failed -= names
                tables = listed(sorted(names))
                notes.append(f"Compared with run {older.id}, which read them: {tables}.")
        return before, notes


def _last_comparable(run: Run, earlier: Sequence[EarlierRun]) -> Run | None:
    """The latest run with the same selection or, failing that, with the most comparable tables.

    So a manual run on one table or on a sample does not come between two nightly runs.
    """

    def similarity(other: EarlierRun) -> tuple[float, str]:
        comparable = sum(other.comparable(score) is not None for score in run.scores)
        shared = sum(score.table in other.scores for score in run.scores)
        repeats = 0 < comparable == shared and set(other.run.selection) == set(run.selection)
        return float("inf") if repeats else comparable, other.run.id

    best = max(earlier, key=similarity, default=None)
    return best.run if best and similarity(best)[0] else None
