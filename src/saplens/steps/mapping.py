"""The mapping of a run, with everything that people have decided so far."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from saplens.errors import SaplensError
from saplens.reports.mapping.design import TableDesign, design
from saplens.reports.mapping.edits import read_rows
from saplens.reports.mapping.sheet import mapping_sheet
from saplens.reports.workbook import Sheet
from saplens.results import Run
from saplens.steps.decisions import current_decisions, pick_up
from saplens.store.decisions import DecisionFile
from saplens.store.decisions_merge import describe
from saplens.store.runs import RunStore
from saplens.wording import counted

MOST_LOGGED = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Status:
    columns: int
    kept: int
    decided: int
    problems: tuple[str, ...]


def current_design(run: Run, out: Path) -> list[TableDesign]:
    """Writes nothing."""
    return design(run, current_decisions(out))


def decided_design(run: Run, out: Path, client: str = "") -> tuple[list[TableDesign], list[str]]:
    """Picks up new edits first. The list holds whatever needs attention."""
    decisions, merged = pick_up(out)
    tables = design(run, decisions, client)
    problems = [*merged.problems, *(each for table in tables for each in table.problems)]
    return tables, list(dict.fromkeys(problems))


def sheet_for_new_run(run: Run, out: Path) -> Sheet:
    """A damaged decisions file must not cost a run that may have taken hours."""
    try:
        tables, problems = decided_design(run, out)
    except (SaplensError, OSError) as error:
        tables, problems = design(run, {}), [f"Earlier decisions are not shown. {error}"]
    for problem in problems[:MOST_LOGGED]:
        log.warning("Mapping: %s", problem)
    if more := len(problems[MOST_LOGGED:]):
        log.warning("Mapping: saplens mapping status lists %s.", counted(more, "more problem"))
    in_rows = {each for table in tables for each in table.problems}
    return mapping_sheet(tables, next((each for each in problems if each not in in_rows), ""))


def refuse_if_edited(workbook: Path) -> None:
    """Call this before replacing a file."""
    rows = []
    with suppress(SaplensError):
        rows = read_rows(workbook) if workbook.exists() else []
    if any(next(row.edits({}), None) for row in rows):
        raise SaplensError(
            f"{workbook} holds edits on its Mapping sheet, so it is not replaced. Keep them with"
            " saplens.import_mapping, and write the new workbook to another path."
        )


def latest_status(out: Path) -> Status:
    tables, problems = decided_design(RunStore(out).load(), out)
    stored = DecisionFile(out).load().values()  # with the tables of other runs
    problems += [describe(decision, each) for decision in stored for each in decision.unapplied]
    columns = [column for table in tables for column in table.columns]
    kept = sum(column.kept for column in columns)
    decided = sum(bool(column.decided.decision) for column in columns)
    return Status(len(columns), kept, decided, tuple(dict.fromkeys(problems)))
