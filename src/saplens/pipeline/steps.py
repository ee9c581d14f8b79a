"""The one sequence of steps, from an open session to a stored run.

`saplens.profile` runs its first half, which writes nothing. `saplens profile`, validation,
`saplens run` and the flows run all of it, and differ only in the fields of `Pipeline`.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from saplens.drift.changes import Comparison
from saplens.drift.newest.step import with_newest_days
from saplens.errors import SaplensError
from saplens.logs import log, timed
from saplens.pipeline.checkpoints import Checkpoints, open_checkpoints
from saplens.results import Run, TableProfile
from saplens.rules import built_in
from saplens.session import Session
from saplens.session.tables import (
    Progress,
    TableResult,
    assemble_run,
    may_have_joins,
    profile_each,
    profile_table,
)
from saplens.settings import DEFAULT_OUT, Reuse

T = TypeVar("T")

ProgressBar = Callable[[int], AbstractContextManager[Progress | None]]  # for this many tables


class StepRunner(Protocol):
    """Runs a step's work, perhaps with retries or as a Prefect task."""

    def __call__(self, name: str, work: Callable[[], T], timeout: float | None, /) -> T: ...


def _run_directly(name: str, work: Callable[[], T], timeout: float | None) -> T:
    return work()


def no_progress_bar(tables: int) -> AbstractContextManager[None]:
    return nullcontext()


class StoredRun(NamedTuple):
    run: Run
    workbook: Path
    changes: Comparison
    data_docs: Path | None


@dataclass
class Pipeline:
    """The steps, and how to run them. An instance serves one run."""

    out: Path = Path(DEFAULT_OUT)
    reuse: Reuse | None = None  # None keeps no checkpoints
    validate: Callable[[Session, Run], Run] | None = None
    data_docs: bool = False
    progress_bar: ProgressBar = no_progress_bar
    run_step: StepRunner = _run_directly
    keep_going: bool = False  # after an optional step fails
    failed_steps: list[str] = field(default_factory=list, init=False)

    def analyse(
        self, session: Session, tables: Sequence[str], checkpoints: Checkpoints | None = None
    ) -> Run:
        """The steps that read the source. The findings get the reviews in `out`."""
        from saplens.mapping.api import with_reviews

        started = datetime.now(UTC)
        if session.options.joins:
            from saplens.joins.planning import check_declarations

            check_declarations(session)
        if session.options.rules or session.options.fail_on:
            from saplens.rules.step import check_rule_options

            check_rule_options(session.options)
        with self.progress_bar(len(tables)) as progress:
            results = profile_each(session, tables, progress, partial(self._profile, checkpoints))
        with session.workspace.holding_more():
            measure_joins = partial(_joined_run, session, results, started)
            run = self.step("joins", "Measuring joins", measure_joins)
            run = self._with_days_and_rules(session, run)
        if self.validate:
            validate = partial(self.validate, session, run)
            run = self.optional_step("validation", "Validation", validate) or run
        return with_reviews(run, self.out)

    def execute(self, session: Session, tables: Sequence[str]) -> StoredRun:
        """Analyse the tables, compare them with the last run, and store the run."""
        from saplens.mapping.api import UNREAD, has_unread_edits
        from saplens.pipeline.outputs import store_run

        with ExitStack() as stack:
            checkpoints = None
            if self.reuse:
                opening = open_checkpoints(session, tables, self.out, self.reuse)
                checkpoints = stack.enter_context(opening)
            run = self.analyse(session, tables, checkpoints)
            changes = self._compare(run, checkpoints)
            store = partial(store_run, run, self.out, changes)
            workbook = self.step("workbook", "Storing the run", store)
            if checkpoints:
                checkpoints.finish(run)
        if has_unread_edits(self.out):
            self.failed_steps.append(f"{UNREAD} saplens mapping status names it.")
        return StoredRun(run, workbook, changes, self._write_data_docs(run))

    def step(self, name: str, label: str, work: Callable[[], T]) -> T:
        """Run a step. `name` is that of its Prefect task, and `label` begins its messages."""
        with timed(label):
            return self.run_step(name, work, None)

    def optional_step(self, name: str, label: str, work: Callable[[], T]) -> T | None:
        """Run a step that the rest can do without. With `keep_going`, a failure gives None."""
        try:
            return self.step(name, label, work)
        except SaplensError as error:
            if not self.keep_going:
                raise
            self.failed_steps.append(f"{label} failed. {error}")
            return None

    def _with_days_and_rules(self, session: Session, run: Run) -> Run:
        """Each leaves cores idle, so they run side by side unless they would share a server."""
        compare = timed("Comparing the newest days")(partial(with_newest_days, session, run))
        if not session.options.rules and not built_in.any_fits(run.tables):
            return compare()
        with ThreadPoolExecutor(1) as background:
            compared = None if session.is_remote else background.submit(compare)
            run = run if compared else compare()
            from saplens.rules.step import with_rules

            return self.step("rules", "Checking rules", partial(with_rules, session, run, compared))

    def _profile(
        self, checkpoints: Checkpoints | None, session: Session, table: str
    ) -> TableProfile:
        # A reused table gets no step, because Prefect takes longer to record one than reuse takes.
        with suppress(SaplensError):  # the step will meet the same error, and can retry
            if checkpoints and (unchanged := checkpoints.unchanged(session, table)):
                log.info("%s: %s", table, unchanged.reused)
                return unchanged
        profile = checkpoints.profile if checkpoints else profile_table
        timeout = 2 * session.options.timeout  # once for reading, once for counting
        return self.run_step(table, partial(profile, session, table), timeout)

    def _compare(self, run: Run, checkpoints: Checkpoints | None) -> Comparison:
        from saplens.drift.api import changes_since_last

        work = partial(changes_since_last, run, self.out, checkpoints.loaded if checkpoints else ())
        changes = self.optional_step("drift", "The comparison with the last run", work)
        return changes or Comparison("", run.id, notes=(self.failed_steps[-1],))

    def _write_data_docs(self, run: Run) -> Path | None:
        if not (self.data_docs and run.validation):
            return None
        from saplens.validation.api import write_data_docs

        return self.optional_step("data docs", "Data Docs", partial(write_data_docs, run, self.out))


def _joined_run(session: Session, results: Sequence[TableResult], started: datetime) -> Run:
    run = assemble_run(session, results, started)
    if not may_have_joins(session, run):
        return run
    from saplens.joins.step import with_joins

    return with_joins(session, run)
