"""Rows that only add up others.

Such a row adds up the rows that it covers, lacks identifiers that they have, and is marked or
closes the table. No one of these is enough: a ledger's line often equals the sum of those above it.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, cached_property, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saplens.connectors.files.cells import TextColumn
from saplens.connectors.files.header import FIGURE
from saplens.connectors.files.sums import Flags, Rows, SumChecker, is_unit
from saplens.connectors.files.values.base import holds
from saplens.sap import catalogue
from saplens.strings import unpacked

STAR = r"^\*+( |$)"
NO_FIGURE = re.compile(r"0\d+|\d+([./-])\d\d?\1\d+( .*)?")
DOCUMENT_NUMBER = re.compile(r"\d{6,}")  # a list would group an amount's digits
STAR_COLUMNS, LABEL_COLUMNS = 3, 8  # from the left
CLOSING_ROWS = 50  # there is a total per unit
ROUNDING, LIST_ROUNDING = 1e-4, 1e-2  # of a total. A list may show thousands.
MOST_LEVELS = 10
MOST_TRIES = 5


class TotalRows(NamedTuple):
    rows: Rows
    doubtful: int = 0  # rows that look like totals, but stay


class RowTests(NamedTuple):
    looks_like_total: Flags  # lacks identifiers, brings none of its own, and has no complete key
    adds_up: Flags  # the same, and is a sum of rows next to it


def total_rows(
    columns: Sequence[TextColumn], rows: int, styles: Mapping[int, Hashable], is_list: bool
) -> TotalRows:
    return (
        _TotalFinder(columns, rows, is_list).totals(styles)
        if columns and rows > 1
        else TotalRows(_NONE)
    )


_NONE: Rows = np.zeros(0, np.intp)


class _TotalFinder:
    def __init__(self, columns: Sequence[TextColumn], rows: int, is_list: bool) -> None:
        self._columns = columns
        self._rows = rows
        self._is_list = is_list
        self._sums = SumChecker(columns, rows)
        self._found = np.zeros(rows, bool)
        self._labels: dict[int, int] = {}  # the column of a row's star or word
        self._unproven = 0  # unmarked rows that add up, though others like them don't
        self._stars = self._nodes = _NONE

    def totals(self, styles: Mapping[int, Hashable]) -> TotalRows:
        marks = {**self._styled(styles), **self._outdented(), **self._labelled(), **self._starred()}
        if marks:
            self._take_marked(marks)
        closing = self._closing()
        if len(closing):
            self._take_closing(closing, marks)
        first = [0] * all(_is_bare(each.take(np.array([0]))[0]) for each in self._columns)
        suspects = np.union1d(closing, [*first, *self._labels]).astype(np.intp)
        doubtful = self._unproven or self._doubtful(suspects[~self._found[suspects]])
        return TotalRows(np.flatnonzero(self._found), doubtful)

    def _styled(self, styles: Mapping[int, Hashable]) -> dict[int, Hashable]:
        """Rows in a style that none of the fullest rows has. Having no style counts as one."""
        if not styles:
            return {}
        filled = sum(map(self._sums.filled, range(len(self._columns))), np.zeros(self._rows, int))
        usual = {styles.get(row) for row in np.flatnonzero(filled == filled.max()).tolist()}
        rows = styles if None in usual else range(self._rows)
        return {row: ("style", styles.get(row)) for row in rows if styles.get(row) not in usual}

    def _outdented(self) -> dict[int, Hashable]:
        """The nodes of a hierarchy, whose leaves are indented further."""
        first = self._columns[0]
        if not any(pc.starts_with(first.parts(each)[0], "  ").true_count for each in first.pieces):
            return {}
        depths = first.mapped(lambda values: pc.find_substring_regex(values, r"\S"), trim=False)
        has_words = first.mapped(lambda values: pc.match_substring_regex(values, r"\pL"))
        self._nodes = np.flatnonzero(has_words & (depths < depths.max()))
        self._labels |= dict.fromkeys(self._nodes.tolist(), 0)
        return {row: ("depth", depths[row]) for row in self._nodes.tolist()}

    def _labelled(self) -> dict[int, Hashable]:
        def in_label(values: pa.Array) -> pa.Array:
            text = unpacked(values).data
            exponents = np.count_nonzero(text == ord("e"))  # as in 1e-05
            has_letters = np.count_nonzero(text >= ord("A")) > exponents
            return _matching(values, _label_pattern() if has_letters else None)

        found: dict[int, Hashable] = {}
        for place, column in enumerate(self._columns[:LABEL_COLUMNS]):
            for row in column.where(in_label).tolist():
                found.setdefault(row, ("label", self._labels.setdefault(row, place)))
        return found

    def _starred(self) -> dict[int, Hashable]:
        def is_star(values: pa.Array) -> pa.Array:
            return _matching(values, STAR if holds(values, "*") else None)

        found: dict[int, Hashable] = {}
        for place, column in enumerate(self._columns[:STAR_COLUMNS]):
            rows = column.where(is_star)
            for left in range(place if len(rows) else 0):
                rows = rows[~self._sums.filled(left)[rows]]
            self._labels |= dict.fromkeys(rows.tolist(), place)
            found |= dict.fromkeys(rows.tolist(), ("star", place))
        self._stars = np.array(sorted(found), np.intp)
        return found

    def _take_marked(self, marks: Mapping[int, Hashable]) -> None:
        """Test the marked rows. Those with one mark are accepted or rejected together."""
        rows = np.array(sorted(marks), np.intp)
        looks_like_total = np.zeros(self._rows, bool)
        for level in range(MOST_LEVELS):  # a total adds up once its subtotals are out of the way
            count, left = self._found.sum(), rows[~self._found[rows]]
            for direction in (1, -1):  # a list may put its totals first
                tests = self._test(left, rows, direction, is_marked=True)
                looks_like_total[left] |= tests.looks_like_total
                self._found[left] |= tests.adds_up
                left = left[~tests.adds_up]
            if not level:
                self._found[self._stars] |= looks_like_total[self._stars] & self._are_saps_stars()
            if self._found.sum() in (count, len(rows)):
                break
        left = rows[~self._found[rows]]  # sorting may have put a grand total among the rows
        before, self._found[left] = self._found.copy(), True
        is_sum = np.logical_or(*(self._test(left, rows, d, True, _NONE).adds_up for d in (1, -1)))
        self._found = before
        self._found[left] |= is_sum
        by_mark: dict[Hashable, list[int]] = defaultdict(list)
        for row in rows.tolist():
            is_style = row not in self._labels
            by_mark[marks[row]] += [row] if is_style or looks_like_total[row] else []
        for alike in filter(None, by_mark.values()):
            share = self._found[alike].mean()
            if share >= 3 / 4:  # the others hold an average, or a sum of hidden rows
                self._found[alike] |= looks_like_total[alike]
            elif share < 1 / 2:
                self._found[alike] = False

    def _are_saps_stars(self) -> Flags:
        """Which starred rows are SAP's totals, even if rounded. Elsewhere a star may be a key."""
        places = np.array([self._labels[row] for row in self._stars.tolist()], np.intp)
        cells = self._sums.cells(self._stars)
        has_figure = np.array([any(map(FIGURE.fullmatch, row)) for row in cells], bool)
        has_words = np.array([bool(c.strip("*")) for c in cells[range(len(cells)), places]], bool)
        has_number = _each(DOCUMENT_NUMBER.fullmatch, cells).any(1)
        are_saps: Flags = self._is_list & has_figure & ((places == 0) | has_words) & ~has_number
        for place in set(places.tolist()):
            column, here = self._columns[place], places == place
            is_client = column.declared and column.declared.datatype == "CLNT"
            if column.nameless or is_client or self._sums.filled(place).sum() == here.sum():
                are_saps |= here
        return are_saps

    def _closing(self) -> Rows:
        """The last rows, if they hold nothing but figures, units and a label."""
        last = np.array([self._rows - 1])
        if not self._found[-1] and not all(_is_bare(c.take(last)[0]) for c in self._columns):
            return _NONE
        rows = np.arange(max(self._rows - CLOSING_ROWS, 0), self._rows)
        cells = self._sums.cells(rows)
        filled = cells != ""
        fullest = filled[len(rows) - 1 - filled.sum(1)[::-1].argmax()]
        closing = []
        for row, own, has in reversed(list(zip(rows.tolist(), cells, filled, strict=True))):
            lacks = (fullest & ~has).any() or row in self._labels
            if not self._found[row] and not (lacks and all(map(_is_bare, own))):
                break
            closing += [] if self._found[row] else [row]
        return np.array(closing[::-1], np.intp)

    def _take_closing(self, closing: Rows, marks: Mapping[int, Hashable]) -> None:
        is_marked = any(row in marks for row in closing.tolist())
        for _ in range(2):  # the second time, without the first's totals
            left = closing[~self._found[closing]]
            tests = self._test(left, closing, 1, is_marked=is_marked, starts=_NONE)
            self._found[left] |= tests.adds_up
        if (self._sums.cells(closing[-1:])[0, :2] == "").any():
            self._take_unmarked_subtotals(closing)

    def _take_unmarked_subtotals(self, closing: Rows) -> None:
        """Find subtotals whose fills were lost in a CSV: all rows without some identifier."""
        blanks = (np.flatnonzero(~self._sums.filled(p)) for p in range(len(self._columns)))
        lacking = {each.tobytes(): each for each in blanks if np.isin(closing, each).all()}
        if lacking:  # each identifier may be blank in some data row too
            lacking_all = reduce(np.intersect1d, lacking.values())
            lacking[lacking_all.tobytes()] = lacking_all
        tries = [rows for rows in lacking.values() if len(closing) < len(rows) < self._rows * 3 / 4]
        tries.sort(key=len, reverse=True)
        for rows in tries[:MOST_TRIES] + tries[MOST_TRIES:][-1:]:
            before = self._found.copy()
            self._found[rows] = True
            looks_like_total, adds_up = self._test(rows, rows, 1, is_marked=True)
            is_closed = adds_up[-len(closing) :].any() and not before[closing].any()
            if adds_up.all() or (is_closed and looks_like_total.all() and adds_up.mean() >= 1 / 2):
                self._unproven = 0
                return
            self._found = before
            if adds_up.sum() > 1 and adds_up.mean() >= 1 / 2:
                self._unproven = max(self._unproven, int((adds_up & ~before[rows]).sum()))

    def _test(
        self, rows: Rows, peers: Rows, direction: int, is_marked: bool, starts: Rows | None = None
    ) -> RowTests:
        """Test rows against their neighbours, of which `peers` may be totals too."""
        is_data = ~self._found
        is_data[peers] = False
        data = np.flatnonzero(is_data)
        if not (len(rows) and len(data)):
            return RowTests(np.zeros(len(rows), bool), np.zeros(len(rows), bool))
        place = data.searchsorted(rows) - (direction > 0)
        nearest = data[place.clip(0, len(data) - 1)]
        own, near = self._sums.cells(rows), self._sums.cells(nearest)
        in_label = np.zeros(own.shape, bool)
        for number, row in enumerate(rows.tolist()):
            if row in self._labels:
                in_label[number, self._labels[row]] = True
        has_gap = ((own == "") & (near != "")).any(1)
        is_figure = _each(_is_figure, own) & ~in_label
        is_new = (own != "") & (own != near) & ~in_label & ~_each(lambda c: c[:1] == "*", own)
        texts = (is_new & ~is_figure & ~_each(is_unit, own)).sum(1)
        replaces = np.zeros(len(rows), bool)  # "Total" stands where the others have a name
        replaces[in_label.any(1)] = list(map(_stands_for_rows, own[in_label], near[in_label]))
        replaces |= np.isin(rows, self._nodes)
        is_keyed = self._has_key(own, near, in_label, has_gap)
        looks_like_total = (
            (has_gap & (texts <= is_marked)) | (replaces & (texts == 0))
        ) & ~is_keyed

        rounding = np.where(np.isin(rows, self._stars), LIST_ROUNDING, ROUNDING)
        asked = np.flatnonzero(
            looks_like_total & is_figure.any(1) & (place >= 0) & (place < len(data))
        )
        evidence = self._sums.evidence(
            rows[asked],
            nearest[asked],
            ~self._found,
            peers if starts is None else starts,
            rounding[asked],
            is_marked,
        )
        adds_up = np.zeros(len(rows), bool)
        adds_up[asked] = evidence
        return RowTests(looks_like_total, adds_up)

    def _has_key(self, own: np.ndarray, near: np.ndarray, in_label: Flags, has_gap: Flags) -> Flags:
        """Which rows have a complete key. A label beside blanks or among numbers is no key."""
        if not self._key:
            return np.zeros(len(own), bool)
        is_stand_in = in_label & (has_gap[:, None] | _each(str.isdecimal, near))
        is_complete: Flags = ((own != "") & ~is_stand_in)[:, self._key].all(1)
        return is_complete

    @cached_property
    def _key(self) -> list[int]:
        key = {p: c.declared for p, c in enumerate(self._columns) if c.declared and c.declared.key}
        return list(key) if any(each.datatype != "CLNT" for each in key.values()) else []

    def _doubtful(self, rows: Rows) -> int:
        """How many of these rows look like totals and exceed all other figures of their columns."""
        if not 0 < len(rows) <= CLOSING_ROWS:
            return 0
        tests = [self._test(rows, rows, each, is_marked=True).looks_like_total for each in (1, -1)]
        return sum(map(self._sums.exceeds_all, rows[np.logical_or(*tests)].tolist()))


def _matching(values: pa.Array, pattern: str | None) -> pa.Array:
    if pattern is None:
        return pa.array(np.zeros(len(values), bool))
    return pc.match_substring_regex(values, pattern, ignore_case=True)


def _each(test: Callable[[str], object], cells: np.ndarray) -> Flags:
    return np.array(np.frompyfunc(test, 1, 1)(cells), bool)


def _is_bare(cell: str) -> bool:
    return not cell or _is_figure(cell) or is_unit(cell) or is_label(cell)


def _is_figure(cell: str) -> bool:
    """Whether a cell is a number, and neither a date nor a code with leading zeros."""
    return bool(FIGURE.fullmatch(cell)) and not NO_FIGURE.fullmatch(cell)


def _words() -> Iterator[str]:
    return (each.strip() for each in catalogue.lists()["total_labels"].split(","))


@cache
def _label_pattern() -> str:
    words = "|".join(_words())
    return rf"^[*\s]*({words})($|[\s:.(])|\s({words}):?$"


def is_label(cell: str) -> bool:
    return bool(re.search(_label_pattern(), cell, re.IGNORECASE))


def _stands_for_rows(label: str, near: str) -> bool:
    """Whether a label names a total: "Total" or "Total A-100", but not the firm "Total Gas"."""
    key = near.casefold()
    bare = label.casefold().removeprefix(f"{key} ").removesuffix(f" {key}").strip(" :.()")
    return label.startswith("*") or bare in set(_words())
