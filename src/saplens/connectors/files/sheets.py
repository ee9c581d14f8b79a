"""The sheets of a workbook or the tables of a web page: which of them hold the table's rows."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from saplens.connectors.files import lists
from saplens.connectors.files.grid import TextGrid, as_strings, in_batches
from saplens.connectors.files.header import FIGURE, LOOK_AHEAD, HeaderHints, Row, is_data
from saplens.connectors.files.values.numbers import unambiguous
from saplens.errors import SaplensError
from saplens.sap.definitions import find_name
from saplens.wording import counted, listed

CELLS_WORTH_NAMING = 20  # in a sheet that is not read


@dataclass(eq=False)
class InputSheet:
    name: str
    rows: Callable[[], Iterable[Sequence[Any]]]  # all `width` long; "" is an empty cell
    height: int
    width: int
    styles: dict[int, Hashable] = field(default_factory=dict)  # by row: fill and outline level

    @classmethod
    def of(cls, name: str, rows: Sequence[list[Any]], styles: dict[int, Hashable]) -> "InputSheet":
        width = max(map(len, rows), default=0)
        padded = lambda: (row + [""] * (width - len(row)) for row in rows)  # noqa: E731
        return cls(name, padded, len(rows), width, styles)

    @property
    def size(self) -> int:
        return self.height * self.width

    def head(self) -> list[Row]:
        return [list(map(_text, row)) for row in islice(self.rows(), LOOK_AHEAD)]


def read_sheets(
    sheets: Sequence[InputSheet], hints: HeaderHints, grid: TextGrid, word: str
) -> TextGrid:
    """The sheet named after the table or else the largest, and those on which it continues.

    `word` is "sheet" or "table".
    """
    if not sheets:
        raise SaplensError(f"it holds no {word}. Export the table as text with tabs or as .xlsx.")
    largest = max(sheets, key=lambda each: each.size)
    main = next(e for e in sheets if e.width == largest.width and 2 * e.size >= largest.size)
    named = find_name(hints.table, [each.name for each in sheets])
    main = next((each for each in sheets if each.name == named), main)
    head = main.head()
    if main.width == 1 and lists.is_framed(lines := [row[0] for row in head]):  # it was pasted
        grid.is_list = grid.is_repaired = True
        pasted = (_text(row[0]) + "\n" for row in main.rows())
        return grid.fill(lists.framed_lines(pasted, lines, grid), hints)
    start = grid.begin(head, hints)
    header = _names(head[start.header]) if start.header is not None else None
    bodies = {main: start.body}  # the first row of each sheet's part
    for before, sheet in zip([None, *sheets], sheets, strict=False):
        if sheet is not main and sheet.size:
            own = sheet.head()
            if header and header in (names := list(map(_names, own))):
                bodies[sheet] = names.index(header) + start.body - (start.header or 0)
            elif before in bodies and _goes_on(own, head[start.body :]):
                bodies[sheet] = 0
    parts = [each for each in sheets if each in bodies]
    if word == "sheet":  # people copy sheets; a list only repeats its header
        parts = _without_copies(parts, main, bodies, grid)
    _describe(grid, word, parts, [each for each in sheets if each not in parts and each.size])
    grid.is_repaired |= len(parts) > 1
    width, first = max(each.width for each in parts), 0
    grid.headers = [*grid.headers, *[""] * (width - main.width)]
    for sheet in parts:
        skipped = bodies[sheet]
        grid.styles |= {first + n - skipped: s for n, s in sheet.styles.items() if n >= skipped}
        first += max(sheet.height - skipped, 0)
    rows = chain.from_iterable(_body(each, bodies[each], width) for each in parts)
    grid.batches = in_batches(rows, width, _texts)
    return grid


def _names(row: Row) -> str:
    return "\t".join(cell.strip().casefold() for cell in row).rstrip()


def _goes_on(rows: Sequence[Row], before: Sequence[Row]) -> bool:
    """Whether a sheet without a header has figures and texts where the one before has them."""
    first = next(filter(any, rows), ())
    if not before or len(first) != len(before[0]) or not is_data(first, before):
        return False
    known = [{_sort(cell) for cell in column} for column in zip(*before, strict=True)]
    return all(not cell or _sort(cell) in each for cell, each in zip(first, known, strict=True))


def _sort(cell: str) -> bool | None:
    return bool(FIGURE.fullmatch(cell.strip())) if cell else None


def _without_copies(
    parts: list[InputSheet], main: InputSheet, bodies: dict[InputSheet, int], grid: TextGrid
) -> list[InputSheet]:
    """Leave out sheets that mostly repeat rows already read, as a sorted or edited copy does."""
    if len(parts) == 1:
        return parts
    seen: set[int] = set()
    kept = []
    for sheet in sorted(parts, key=lambda each: each is not main):
        rows = {hash(_names(list(map(str, row)))) for row in _body(sheet, bodies[sheet], 0)}
        if sheet is main or 2 * len(rows & seen) < len(rows):
            kept.append(sheet)
            seen |= rows
        elif own := rows - seen - {hash("")}:
            differ = counted(len(own), "row differs", "rows differ")
            grid.cautions.append(
                f"The sheet {sheet.name} is mostly a copy, but {differ}. Move any that is new,"
                " rather than edited, to the sheet that is read."
            )
    return [each for each in parts if each in kept]


def _describe(
    grid: TextGrid, word: str, parts: Sequence[InputSheet], others: Sequence[InputSheet]
) -> None:
    names = listed([each.name for each in parts])
    if word == "sheet" and len(parts) > 1:
        grid.cautions.append(f"The sheets {names} have the same columns, and are read as one.")
    elif word == "sheet":
        grid.notes.append(f"Read from the sheet {names}.")
    if others:
        is_large = max(each.size for each in others) >= min(CELLS_WORTH_NAMING, parts[0].size)
        advice = " --table names one." if word == "sheet" else ""
        note = f"Other {word}s, not read: {listed([each.name for each in others])}.{advice}"
        (grid.cautions if is_large else grid.notes).append(note)


def _body(sheet: InputSheet, start: int, width: int) -> Iterator[Sequence[Any]]:
    rows, margin = islice(sheet.rows(), start, None), [""] * (width - sheet.width)
    return ([*row, *margin] for row in rows) if margin else rows


def _texts(cells: Sequence[Any]) -> pa.Array:
    """Each distinct number or date is spelled once."""
    if isinstance(cells[0], str) and cells.count(cells[0]) == len(cells):  # an unused column
        return pa.repeat(as_strings(cells[:1])[0], len(cells))
    kinds = set(map(type, cells))
    if kinds == {str}:
        return as_strings(cells)
    if bool in kinds or not all(each.__hash__ for each in kinds):  # True equals 1
        return as_strings(list(map(_text, cells)))
    spelled = {cell: _text(cell) for cell in set(cells)}
    return as_strings(list(map(spelled.__getitem__, cells)))


def _text(cell: Any) -> str:
    """Typed cells become text that can be read in only one way."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return unambiguous(f"{cell:.15g}")  # Excel keeps 15 digits
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(getattr(cell, "value", cell))  # an error's value is such as #DIV/0!
