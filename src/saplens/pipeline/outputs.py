"""What a run produces: the sheets that features add to its workbook, and the files in its folder.

To add an output, add an entry to SHEETS or FILES. Every interface then writes it, and retention
knows the file as saplens's own.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from saplens.drift.api import History
from saplens.drift.changes import Comparison, changes_sheet
from saplens.drift.scorecard import scorecard_sheet, with_scores
from saplens.joins.report import DIAGRAM, mermaid, relationships_sheet
from saplens.mapping.api import current_design, mark_unedited, sheet_for_new_run, with_reviews
from saplens.mapping.sheet import mapping_sheet
from saplens.reports.commands import RowsCommand
from saplens.reports.history import Past
from saplens.reports.html import render as render_html
from saplens.reports.html import write_html
from saplens.reports.load_design import groups_sheet, load_design_sheet, months_sheet
from saplens.reports.profile import ProfileReport, profile_report
from saplens.reports.sheets import Report, Sheet
from saplens.reports.workbook import render as render_workbook
from saplens.results import Run
from saplens.rules.report import rules_sheet
from saplens.store.runs import REPORT, WORKBOOK, RunStore, gc_paused
from saplens.validation.verdicts import validation_sheet


@dataclass(frozen=True)
class OutputContext:
    """What the outputs of one run are made from."""

    run: Run  # with its scores
    out: Path  # the folder of earlier runs and decisions
    changes: Comparison | None = None  # if the run has been compared already
    read_only: bool = False  # whether `out` must stay as it is
    is_stored: bool = True  # whether `out` holds the run, or is about to

    @cached_property
    def history(self) -> History:
        return History(self.run, self.out)

    @cached_property
    def comparison(self) -> Comparison:
        return self.changes or self.history.changes()

    @cached_property
    def rows_command(self) -> RowsCommand:
        return RowsCommand(self.run, self.out if self.is_stored else None)

    def sheets(self) -> list[Sheet]:
        return [sheet for build in SHEETS if (sheet := build(self)) is not None]

    @gc_paused()  # or Python searches the whole run for cycles while the rows pile up
    def report(self) -> ProfileReport:
        runs = self.history.comparable_runs()
        before = next((run.started for run in runs if run.id == self.comparison.before), None)
        past = Past(runs, before, self.comparison.changes, RunStore(self.out))
        return profile_report(self.run, self.sheets(), past, self.rows_command)


def _mapping(context: OutputContext) -> Sheet:
    if context.read_only:
        return mapping_sheet(current_design(context.run, context.out))
    return sheet_for_new_run(context.run, context.out)  # also saves people's new edits


def _validation(context: OutputContext) -> Sheet | None:
    verdicts = context.run.validation
    return validation_sheet(verdicts, context.rows_command) if verdicts else None


def _changes(context: OutputContext) -> Sheet | None:
    return None if context.history.is_empty else changes_sheet(context.comparison)


def _unless_empty(sheet: Sheet) -> Sheet | None:
    return sheet if sheet.rows else None


# In the order of their tabs. An entry returns None if it has nothing to show.
SHEETS: tuple[Callable[[OutputContext], Sheet | None], ...] = (
    lambda context: _unless_empty(rules_sheet(context.run.rules)),
    lambda context: _unless_empty(relationships_sheet(context.run.joins)),
    lambda context: _unless_empty(load_design_sheet(context.run.tables)),
    lambda context: _unless_empty(months_sheet(context.run.tables)),
    lambda context: _unless_empty(groups_sheet(context.run.tables)),
    _mapping,
    _validation,
    _changes,
    lambda context: scorecard_sheet(context.history.trends()),
)


def _write_workbook(run: Run, report: Report, path: Path) -> None:
    path.write_bytes(render_workbook(report))
    mark_unedited(path)


def _write_diagram(run: Run, report: Report, path: Path) -> None:
    if run.joins:
        path.write_text(mermaid(run), encoding="utf-8")


FILES: Mapping[str, Callable[[Run, ProfileReport, Path], object]] = {
    WORKBOOK: _write_workbook,
    REPORT: lambda run, report, path: path.write_bytes(render_html(report)),
    DIAGRAM: _write_diagram,
}


def feature_sheets(
    run: Run, out: Path, changes: Comparison | None = None, *, read_only: bool = False
) -> list[Sheet]:
    """The sheets that a workbook has beside those of the profile itself."""
    return OutputContext(run if run.scores else with_scores(run), out, changes, read_only).sheets()


def current_report(run: Run, out: Path) -> ProfileReport:
    """A run's report, with the decisions and the earlier runs in `out`. Nothing is written."""
    run = with_reviews(run if run.scores else with_scores(run), out)
    return OutputContext(run, out, read_only=True, is_stored=run.id in RunStore(out).ids()).report()


def write_stored_report(out: Path, run_id: str, path: Path | None = None) -> Path:
    store = RunStore(out)
    run_id = store.resolve(run_id)
    report = current_report(store.load(run_id), out)
    return write_html(report, path or store.folder(run_id) / REPORT)


@gc_paused()
def store_run(run: Run, out: Path, changes: Comparison | None = None) -> Path:
    """Store a run with all its files, and return the path of its workbook."""
    run = with_scores(run)
    report = OutputContext(run, out, changes).report()

    def write_files(folder: Path) -> None:
        for name, write in FILES.items():
            write(run, report, folder / name)

    return RunStore(out).save(run, write_files) / WORKBOOK
