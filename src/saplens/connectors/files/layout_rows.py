"""Rows that are plainly no data: empty lines, and the titles, headers and footers of pages."""

from collections.abc import Iterable, Iterator

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from saplens.connectors.files.grid import EMPTY_LINES, PAGE_TITLES, TextGrid
from saplens.connectors.files.header import FIGURE, Row, is_rule
from saplens.connectors.files.totals import is_label
from saplens.connectors.files.values.base import trimmed

PAGE_HEADERS = "repeated page headers"
COLUMNS_SAMPLED = 5
MOST_CELLS_IN_A_TITLE = 3


def without_layout_rows(
    grid: TextGrid, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Filter the batches and count what goes. At the end, renumber the grid's row styles."""
    headers = list(grid.headers)
    unwanted = {EMPTY_LINES: [""] * len(headers)}
    if len(grid.header_line) > 1:
        unwanted[PAGE_HEADERS] = [text.strip() for text in grid.header_line]
    is_kept, follows_row = [np.zeros(0, bool)], not grid.is_list
    for batch in filter(len, batches):
        kept = np.ones(len(batch), bool)
        for reason, cells in unwanted.items():
            places = _equal_to(batch, cells)
            if count := int(kept[places].sum()):
                grid.set_aside[reason] += count
                kept[places] = False
        for place, row in _sparse_rows(batch, list(grid.usual_columns), kept):
            is_apart = not (kept[place - 1] if place else follows_row)
            if _is_title(row, headers, grid, is_apart or grid.is_list):
                grid.set_aside[PAGE_TITLES] += 1
                kept[place] = False
        is_kept += [kept] if grid.styles else []
        follows_row = bool(kept[-1])
        yield batch if kept.all() else batch.filter(kept)
    rows = np.flatnonzero(np.concatenate(is_kept)).tolist()
    grid.styles = {new: grid.styles[old] for new, old in enumerate(rows) if old in grid.styles}


def _equal_to(batch: pa.RecordBatch, row: list[str]) -> npt.NDArray[np.intp]:
    """The places of the rows that equal `row`. The first column usually rules out all."""
    places = np.arange(len(batch))
    for position, text in enumerate(row):
        if not len(places):
            break
        cells = batch.column(position)
        cells = cells if len(places) == len(batch) else cells.take(places)
        places = places[_is(text, cells)]
    return places


def _is(text: str, cells: pa.Array) -> npt.NDArray[np.bool_]:
    return np.asarray(pc.equal(trimmed(cells), text).to_numpy(zero_copy_only=False))


def _sparse_rows(
    batch: pa.RecordBatch, usual: list[int], kept: npt.NDArray[np.bool_]
) -> Iterable[tuple[int, Row]]:
    """The rows that have only a few cells and leave most of the usual columns blank."""
    usual = [each for each in usual if each < batch.num_columns]
    if len(usual) <= MOST_CELLS_IN_A_TITLE:
        return ()
    sampled = usual[-COLUMNS_SAMPLED:]
    blanks = np.sum([_is("", batch.column(each)) for each in sampled], axis=0)
    places = np.flatnonzero(kept & (2 * blanks >= len(sampled)))
    filled = np.zeros(len(places), int)
    # The usual columns come first, because a few of them rule out every row of data.
    for position in dict.fromkeys([*usual, *range(batch.num_columns)]):
        if not len(places):
            return ()
        filled += ~_is("", batch.column(position).take(places))
        is_sparse = filled <= min(MOST_CELLS_IN_A_TITLE, len(usual) // 2)
        places, filled = places[is_sparse], filled[is_sparse]
    columns = (trimmed(each).to_pylist() for each in batch.take(places).columns)
    return zip(places.tolist(), zip(*columns, strict=True), strict=True)


def _is_title(row: Row, headers: list[str], grid: TextGrid, is_apart: bool) -> bool:
    """Whether a sparse row has words in the margin or among figures, or is a lone caption."""
    cells = [cell for cell in row if cell]
    text, place = cells[0], row.index(cells[0])
    if is_rule(row):
        return True
    has_figure = any(map(FIGURE.fullmatch, cells))
    if text.startswith("*") or (is_label(text) and has_figure):  # perhaps a total
        return False
    if not any(map(str.isalpha, "".join(cells))):
        return False
    if not headers[place].strip() and place not in grid.usual_columns:
        return True
    is_phrase = len(cells) == 1 and len(text.split()) > 1
    is_caption = text.endswith(":") or (is_phrase and ": " in text)
    is_among_figures = grid.usual_columns.get(place, False)
    is_sentence = is_phrase and len(text.split()) > 3
    return ((is_caption or is_phrase) and is_among_figures) or (
        (is_caption or is_sentence) and is_apart
    )
