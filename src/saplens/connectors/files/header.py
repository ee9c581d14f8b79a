"""Where a table starts among the first rows of a file or sheet, and whether it has a header."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

Row = Sequence[str]

FIGURE = re.compile(r"[-+(/]?\d[-+\d.,:/ )]*")  # a number, a date or a time
YEAR = re.compile(r"(19|20)\d\d")
LOOK_AHEAD = 200  # rows


class Start(NamedTuple):
    row: int  # the header's index or, without one, that of the first row of data
    has_header: bool


def find_start(
    rows: Sequence[Row], knows: Callable[[str], bool], header: str | None = None
) -> Start:
    """`knows` recognises the headers that are expected. `header` is the user's yes or no."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    known = _most_known(rows, filled, knows) if header != "no" else None
    if known is not None:
        return Start(known, True)
    first = _first_wide(rows, filled)
    if header:
        return Start(first, header == "yes")
    return Start(first, not is_data(rows[first], rows[first + 1 : first + LOOK_AHEAD]))


def is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row evidently belongs with those below it, rather than naming their columns."""
    cells = [cell.strip() for cell in row]
    below = [each for each in below if len(each) == len(row) and each != row]
    if not below or _counts_up(cells):
        return False
    figures = recurring = 0
    for cell, column in zip(cells, zip(*below, strict=True), strict=True):
        values = {value.strip() for value in column} - {""}
        over_figures = 2 * sum(bool(FIGURE.fullmatch(each)) for each in values) > len(values)
        if over_figures and cell not in values and _is_word(cell):
            return False
        figures += over_figures and bool(FIGURE.fullmatch(cell))
        recurring += cell in values
    return figures > 0 or 3 * recurring >= len(cells)


def _most_known(
    rows: Sequence[Row], filled: Sequence[int], knows: Callable[[str], bool]
) -> int | None:
    """The first row that is mostly expected names, or has many. A title may be one of them."""
    least = min(2, max(filled))
    for index, row in enumerate(rows):
        hits = sum(knows(cell) for cell in row if _is_word(cell))
        is_wide = 2 * filled[index] > max(filled)
        if is_wide and hits >= least and (2 * hits >= filled[index] or hits > 3):
            return index
    return None


def _first_wide(rows: Sequence[Row], filled: Sequence[int]) -> int:
    """Titles fill few cells. So do the names of groups, which stand above a fuller header."""
    first = next(index for index, count in enumerate(filled) if 2 * count > max(filled))
    below = rows[first + 1 : first + LOOK_AHEAD]
    if below and filled[first + 1] > filled[first] + 1 and _is_wordy(below[0]):
        return first if is_data(below[0], below[1:]) else first + 1
    if not is_data(rows[first], below):
        return first
    while first and filled[first - 1] and len(rows[first - 1]) == len(rows[first]):
        if filled[first - 1] == 1 and rows[first - 1][0].strip() and len(rows[first]) > 2:
            break
        first -= 1  # sparse data, or a header that leaves many columns without a name
    return first


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _is_wordy(row: Row) -> bool:
    return all(_is_word(cell) for cell in row if cell.strip())


def _counts_up(cells: Row) -> bool:
    """Years across a pivot table, or the numbers that pandas gives to nameless columns."""
    figures = [cell for cell in cells if FIGURE.fullmatch(cell)]
    if len(figures) < 2:
        return False
    are_years = all(map(YEAR.fullmatch, figures)) and figures == sorted(set(figures))
    return are_years or list(filter(None, cells)) == [str(n) for n in range(len(figures))]
