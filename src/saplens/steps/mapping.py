"""The mapping of a run, with everything that people have decided so far."""

from dataclasses import dataclass
from pathlib import Path

from saplens.errors import SaplensError
from saplens.reports.mapping.design import TableDesign, design
from saplens.reports.mapping.sheet import mapping_sheet
from saplens.reports.workbook import Sheet
from saplens.results import Run
from saplens.steps.decisions import pick_up
from saplens.store.runs import RunStore


@dataclass(frozen=True)
class Status:
    columns: int
    kept: int
    decided: int
    problems: tuple[str, ...]


def decided_design(run: Run, out: Path, client: str = "") -> tuple[list[TableDesign], list[str]]:
    """Picks up new edits first. The list holds whatever needs attention."""
    decisions, merged = pick_up(out)
    tables = design(run, decisions, client)
    problems = [*merged.problems, *(each for table in tables for each in table.problems)]
    return tables, list(dict.fromkeys(problems))


def sheet_for_new_run(run: Run, out: Path) -> tuple[Sheet, list[str]]:
    """A damaged decisions file must not cost a run that may have taken hours."""
    try:
        tables, problems = decided_design(run, out)
    except SaplensError as error:
        problem = f"Earlier decisions are not shown. {error}"
        return mapping_sheet(design(run, {}), problem), [problem]
    return mapping_sheet(tables), problems


def latest_status(out: Path) -> Status:
    tables, problems = decided_design(RunStore(out).load(), out)
    columns = [column for table in tables for column in table.columns]
    kept = sum(column.kept for column in columns)
    decided = sum(bool(column.decided.decision) for column in columns)
    return Status(len(columns), kept, decided, tuple(problems))
