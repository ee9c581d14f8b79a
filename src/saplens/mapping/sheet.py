"""The Mapping sheet: writing it, and reading people's edits back in whatever order its rows are."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from warnings import catch_warnings

from python_calamine import CalamineError, CalamineWorkbook

from saplens.errors import SaplensError
from saplens.mapping.decisions import (
    DROP,
    KEEP,
    REVIEW_CELLS,
    VALUE_CELLS,
    Edit,
    EditableCell,
    Key,
    Unapplied,
    key_of,
    normalise_text,
)
from saplens.mapping.design import SPARSE_SHARE, ColumnDesign, TableDesign, Usage
from saplens.reports.reviews import fingerprint
from saplens.reports.sheets import Column, Sheet, Tone
from saplens.wording import counted, listed

SHEET = "Mapping"
TABLE, FIELD, WRITTEN_WITH = "Table", "Field", "Written With"
PROPOSAL = "Proposal"
CELLS = (*VALUE_CELLS, EditableCell.ATTENTION)
READ = {each.lower(): each for each in (TABLE, FIELD, WRITTEN_WITH, PROPOSAL, *CELLS)}
NOT_READ = ("business name", "verdict", "evidence", "target type", "conversion")
FORMAT = 1
HEADINGS_WITHIN = 1000  # rows
COMPACT = json.JSONEncoder(separators=(",", ":"))

# Fingerprints of a cell's edits, in order: by table, field, cell, the row's place and its finding.
History = Mapping[tuple[str, ...], Sequence[str]]
SheetCells = tuple[str, Sequence[Sequence[object]]]  # a sheet's name and its rows

MUTED = dict.fromkeys((Usage.NEVER_FILLED, Usage.CONSTANT, Usage.COPY, DROP), Tone.MUTED)

COLUMNS = (
    Column(TABLE),
    Column(FIELD),
    Column("Business Name"),
    Column(
        "Verdict",
        f"How the column is used. Sparse is filled in under {SPARSE_SHARE:.0%} of rows.",
        tones=MUTED,
    ),
    Column("Evidence", "The counts behind the verdict.", width=58),
    Column(PROPOSAL, "What holds until somebody decides.", tones=MUTED),
    Column(
        EditableCell.DECISION,
        "keep or drop; overrides Proposal.",
        editable=True,
        choices=(KEEP, DROP),
    ),
    Column(EditableCell.TARGET_NAME, "Clear it to return to the proposed name.", editable=True),
    Column(EditableCell.COMMENT, "Goes into the exported descriptions.", editable=True, width=36),
    Column("Target Type", "The documented type, widened where values exceed it."),
    Column("Conversion", "What the exported dbt model does to the stored value."),
    Column(
        EditableCell.ATTENTION,
        "Edits that were not applied. Edit the cell concerned, or clear this one to discard them.",
        wrap=True,
    ),
    Column(WRITTEN_WITH, hidden=True),
)


class NoMappingError(SaplensError):
    """The workbook is readable, but has no Mapping sheet."""


class DamagedMappingError(SaplensError):
    """The workbook has a Mapping sheet, whose edits cannot be read."""


class Baseline(NamedTuple):
    """What a row was written with. It is kept in a hidden cell, so every copy has it."""

    table: str
    field: str
    target_name: str = ""  # as shown, whether decided or proposed
    decided: Sequence[str] = ("",) * len(VALUE_CELLS)  # fingerprints
    unapplied: Sequence[str] = ()  # fingerprints
    proposal: str = ""
    finding: str = ""  # if the row is a finding's, and no column's

    @property
    def key(self) -> Key:
        return key_of(self.table, self.field, self.finding)


def _written_with(column: ColumnDesign) -> str:
    """A `Baseline` as JSON. Its end is alike in most rows."""
    names = ",".join(map(COMPACT.encode, (column.profile.table, column.field, column.name)))
    end = _fingerprints(column.decided.values, column.decided.unapplied, column.assessment.proposal)
    return f"[{FORMAT},{names},{end}]"


@lru_cache
def _fingerprints(decided: Sequence[str], unapplied: Sequence[Unapplied], proposal: str) -> str:
    marks = ([fingerprint(str(each)) for each in texts] for texts in (decided, unapplied))
    return ",".join(map(COMPACT.encode, (*marks, proposal)))


@dataclass(frozen=True, slots=True)
class MappingRow:
    baseline: Baseline
    cells: Mapping[EditableCell, str]
    place: str = ""  # set if the sheet or the row is a duplicate

    @property
    def clears_a_decision(self) -> bool:
        return any(before and self.cells.get(cell) == "" for cell, before in self._written_with)

    @property
    def _written_with(self) -> Iterator[tuple[EditableCell, str]]:
        cells = REVIEW_CELLS if self.baseline.finding else VALUE_CELLS
        return zip(cells, self.baseline.decided, strict=True)

    def edits(self, history: History, everything: bool = False) -> Iterator[Edit]:
        """Cells changed since `history` ends. `everything` adds the decisions that were shown."""
        table, field, name, _, shown, _, finding = self.baseline
        edit = partial(Edit, table, field, shown=tuple(shown), place=self.place, finding=finding)
        for cell, written_with in self._written_with:
            if (value := self.cells.get(cell)) is None:
                continue
            own = tuple(history.get((table, field, cell, self.place, finding), ()))
            if (
                cell is EditableCell.TARGET_NAME
                and value == name
                and fingerprint(name) != written_with
            ):
                if not own:
                    continue
                value = ""  # back to the proposal, which is no decision
            before = "" if everything else written_with
            if fingerprint(value) != (own[-1] if own else before):
                yield edit(cell, value, before, own)
        cleared = shown and self.cells.get(EditableCell.ATTENTION) == ""
        if cleared and (table, field, EditableCell.ATTENTION, self.place, finding) not in history:
            yield edit(EditableCell.ATTENTION, "")


@dataclass(frozen=True)
class _SheetRecords:
    """A sheet's rows below its headings, as texts by heading."""

    sheet: str
    first_row: int  # as Excel counts
    positions: Mapping[str, int]
    records: Sequence[dict[str, str]]


def mapping_rows(sheets: Sequence[SheetCells], path: Path) -> list[MappingRow]:
    """The rows of the Mapping sheet, even if it was renamed, and of any copies of it."""
    grids = [grid for name, rows in sheets if (grid := _grid(name, rows, path))]
    if not grids:
        raise NoMappingError(f"{path} has no {SHEET} sheet. Give a workbook that saplens wrote.")
    if all(WRITTEN_WITH not in grid.positions for grid in grids):
        raise _lost_column(grids[0].sheet, path, WRITTEN_WITH)
    rows = list(_rows(grids, path))
    if any(row.clears_a_decision for row in rows) and path.suffix.lower() in (".xlsx", ".xlsm"):
        for grid in grids:
            _forget_failed_formulas(grid, path)
        return list(_rows(grids, path))
    return rows


def _rows(grids: Sequence[_SheetRecords], path: Path) -> Iterator[MappingRow]:
    own = [[_baseline(r.get(WRITTEN_WITH, ""), path) for r in grid.records] for grid in grids]
    baselines: dict[Key, Baseline] = {}
    for each in filter(None, chain.from_iterable(own)):  # pasted rows may lack the hidden column
        baselines.setdefault((each.table, each.field), each)
    for grid, hidden in zip(grids, own, strict=True):
        known = baselines | {(each.table, each.field): each for each in hidden if each}
        sheet = [] if grid is grids[0] else [f"sheet {grid.sheet}"]
        seen: Counter[Key] = Counter()
        for record, baseline in zip(grid.records, hidden, strict=True):
            # The visible names count first: a sort may have left the hidden column where it was.
            key: Key = record[TABLE], record[FIELD]
            added = Baseline(key[0].upper(), key[1].upper()) if all(key) else None
            if found := known.get(key) or baseline or (added and known.get(added[:2], added)):
                seen[found[:2]] += 1
                repeat = [f"copy {seen[found[:2]]} of the row"] if seen[found[:2]] > 1 else []
                yield MappingRow(found, _cells(record, found), ", ".join([*sheet, *repeat]))
            elif record.get(EditableCell.DECISION) or record.get(EditableCell.TARGET_NAME):
                raise DamagedMappingError(
                    f"A row on the sheet {grid.sheet} of {path} has a decision, but no {TABLE} or"
                    f" no {FIELD}. Fill them in, or clear the row."
                )


def _cells(record: Mapping[str, str], baseline: Baseline) -> dict[EditableCell, str]:
    cells = {cell: record[cell] for cell in CELLS if cell in record}
    if EditableCell.DECISION in cells:
        cells[EditableCell.DECISION] = cells[EditableCell.DECISION].lower()
    # People also answer a proposal by typing over it.
    typed_over = {baseline.proposal, record.get(PROPOSAL, "").lower()} == {KEEP, DROP}
    if typed_over and not cells.get(EditableCell.DECISION):
        cells[EditableCell.DECISION] = record[PROPOSAL].lower()
    return cells


def _grid(sheet: str, rows: Sequence[Sequence[object]], path: Path) -> _SheetRecords | None:
    for number, row in enumerate(rows[:HEADINGS_WITHIN], 1):
        texts = [str(value).strip() for value in row]
        at: dict[str, int] = {}
        for index, text in enumerate(texts):
            if text.lower() in READ:
                at.setdefault(READ[text.lower()], index)
        is_pasted = {TABLE, FIELD} <= at.keys() and at.keys() & {
            EditableCell.DECISION,
            EditableCell.TARGET_NAME,
        }
        if WRITTEN_WITH in at or is_pasted:
            _check_headings(sheet, path, texts, at, rows[number:])
            records = [{h: cell_text(each[i]) for h, i in at.items()} for each in rows[number:]]
            return _SheetRecords(sheet, number + 1, at, records)
    if sheet == SHEET and rows:
        raise DamagedMappingError(
            f"The sheet {SHEET} of {path} has lost its headings. Put them back."
        )
    return None


def _check_headings(
    sheet: str,
    path: Path,
    headings: Sequence[str],
    at: Mapping[str, int],
    body: Sequence[Sequence[object]],
) -> None:
    """A column may be deleted, and others added. Both at once may be a changed heading."""
    for heading in (TABLE, FIELD):
        if heading not in at:
            raise _lost_column(sheet, path, heading)
    others = [
        text
        for index, text in enumerate(headings)
        if index not in at.values() and any(row[index] != "" for row in body)
        if text.lower() not in NOT_READ or text in headings[:index]
    ]
    for cell in VALUE_CELLS:
        if cell.lower() in map(str.lower, others):
            raise DamagedMappingError(
                f"The sheet {sheet} of {path} has two columns headed {cell}. Keep your edits in"
                " one of them, and rename or delete the other."
            )
        if others and cell not in at:
            found = listed([f'"{text}"' for text in others])
            raise DamagedMappingError(
                f"The sheet {sheet} of {path} has no column {cell}, but has {found}. Put the"
                f" heading {cell} back, or delete the columns that you added."
            )


def _lost_column(sheet: str, path: Path, heading: str) -> DamagedMappingError:
    return DamagedMappingError(
        f"The sheet {sheet} of {path} has lost its column {heading}, so its edits cannot be told"
        " from proposals. Put it back, or copy the edits into a workbook that has it."
    )


def read_sheets(path: Path) -> Iterator[SheetCells]:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            for name in sorted(workbook.sheet_names, key=lambda name: name != SHEET):
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                yield name, sheet.to_python(skip_empty_area=False)
    except (CalamineError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise SaplensError(
            f"Cannot read {path} as a workbook: {cause}. Save it as .xlsx, without a password."
        ) from None


def _forget_failed_formulas(grid: _SheetRecords, path: Path) -> None:
    """Calamine reads #N/A as an empty cell, but a lookup that found nothing clears no decision."""
    from openpyxl import load_workbook

    width = max(grid.positions.values()) + 1
    with catch_warnings(action="ignore"), closing(load_workbook(path, read_only=True)) as workbook:
        rows = workbook[grid.sheet].iter_rows(grid.first_row, max_col=width)
        for record, row in zip(grid.records, rows, strict=False):
            for cell in VALUE_CELLS:
                if record.get(cell) == "" and row[grid.positions[cell]].data_type in ("e", "f"):
                    del record[cell]


def cell_text(value: object) -> str:
    """A spreadsheet turns a comment such as 4711 into a number."""
    whole = isinstance(value, float) and value.is_integer()
    return normalise_text(f"{value:.0f}" if whole else str(value))


def _baseline(text: str, path: Path) -> Baseline | None:
    if not text:
        return None
    try:
        version, table, field, target, (decision, name, comment), shown, *more = json.loads(text)
        if version <= FORMAT:
            return Baseline(table, field, target, (decision, name, comment), tuple(shown), *more)
    except (ValueError, TypeError):
        pass
    raise DamagedMappingError(
        f"The hidden column {WRITTEN_WITH} of {path} was changed, or a later release wrote it."
        " Undo the change, or upgrade saplens."
    )


def mapping_sheet(tables: Sequence[TableDesign], warning: str = "") -> Sheet:
    columns = [column for table in tables for column in table.columns]
    if waiting := sum(bool(column.attention) for column in columns):
        rows = counted(waiting, "row needs", "rows need")
        warning = f"{rows} you: see the column {EditableCell.ATTENTION}. {warning}".strip()
    return Sheet(
        SHEET,
        "What to keep, and under which name",
        COLUMNS,
        [(*visible_cells(each), _written_with(each)) for each in columns],
        note="Edit Decision, Target Name and Comment, and save. The next run picks your edits up;"
        " for a copy saved elsewhere, run saplens mapping import FILE.",
        warning=warning,
        frozen=2,
    )


def visible_cells(column: ColumnDesign) -> tuple[str, ...]:
    usage, evidence, proposal = column.assessment
    return (
        column.profile.table,
        column.field,
        column.profile.business_name,
        str(usage),
        evidence,
        proposal,
        column.decided.decision,
        column.name,
        column.decided.comment,
        column.target.type,
        column.target.conversion,
        column.attention,
    )
