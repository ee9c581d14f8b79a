"""Which columns to check for drift, and whether two measurements differ by more than chance.

A night of 300 tables makes some 100,000 comparisons. At five standard errors, chance alone raises
about one of them in 17 nights even if all rows were drawn anew. Large tables reach any
significance, so each test requires a minimum effect as well.
"""

import re
from collections.abc import Iterator
from math import asin, floor, hypot, sin, sqrt
from typing import NamedTuple

import numpy as np

from saplens.results import ColumnProfile, Numbers, TableProfile
from saplens.sap.conversion import Conversion, Kind
from saplens.sap.definitions import FieldDefinition
from saplens.sap.meaning import DATES, Category, Evidence

CUSTOMIZING = ("C", "E", "G")
FIXED_LISTS = (Category.CLIENT, Category.CURRENCY, Category.LANGUAGE, Category.UNIT)
NUMBERED = (Category.PARTNER, Category.MASTER, Category.DOCUMENT, Category.ITEM)
CALENDAR = (*DATES, Category.PERIOD, Category.TIME)
CALENDAR_VALUE = re.compile(
    r"(19|20)\d\d([-./]?0?\d\d){0,2}([ T]?[\d:.]{6,})?"  # 2025, 2025-06, 20250630120000
    r"|(19|20)\d\d[- /]?[QW]\d\d?"  # 2025-Q2
    r"|(Q?\d{1,3}[-./ ]){1,2}(19|20)\d\d"  # 30.06.2025, 06/2025
)
LONG_NUMBER = re.compile(r"\d{6,}")
MOST_CODES = 200
ROWS_PER_CODE = 20

STANDARD_ERRORS = 5.0
MIN_COHENS_H = 0.1  # 50% to 55%, or 1% to 2.2%
MIN_RELATIVE_SHIFT = 0.2
COINCIDENCE = 0.001


def initial_of(column: ColumnProfile) -> str:
    return Conversion(column.kind, column.declared).initial


def filled_values(column: ColumnProfile) -> dict[str, int]:
    values = dict(zip(column.values.values, column.values.counts, strict=True))
    values.pop(initial_of(column), None)
    return values


def is_code(table: TableProfile, column: ColumnProfile) -> bool:
    """Whether the values come from a short, fixed list, so that a new one is worth reporting."""
    field, meaning = column.definition or FieldDefinition(column.field), column.meaning
    if column.masked or not column.has_all_values or meaning.category in CALENDAR:
        return False
    if column.kind not in (Kind.TEXT, Kind.DIGITS) and not _is_numeric_label(column):
        return False
    if field.fixed_values or (meaning.is_certain and meaning.category in FIXED_LISTS):
        return True
    if field.key and table.definition and table.definition.delivery_class in CUSTOMIZING:
        return True
    if (meaning.evidence is not Evidence.WORDS and meaning.category in NUMBERED) or _is_counter(
        field
    ):
        return False
    return _repeats_like_codes(column, checked=bool(field.check_table))


def is_measure(column: ColumnProfile) -> bool:
    """Whether the column holds amounts or quantities, rather than running numbers or times."""
    field = column.definition or FieldDefinition(column.field)
    if not column.numbers or column.masked or field.key:
        return False
    if field.datatype in ("CURR", "QUAN"):
        return True
    has_fractions = not column.declared and not float(column.numbers.sum).is_integer()
    if column.meaning.category in CALENDAR and not has_fractions:  # as SALES_PER_YEAR has
        return False
    quantiles = column.numbers.p05, column.numbers.p95, column.minimum or "", column.maximum or ""
    if all(CALENDAR_VALUE.fullmatch(value.partition(".")[0]) for value in quantiles[:2]):
        return False
    return not (all(map(str.isdecimal, quantiles[2:])) and _is_running_number(column))


def _is_numeric_label(column: ColumnProfile) -> bool:
    """Without a dictionary, plants 1000 and 2000 are read as numbers: of one width, far apart."""
    if column.declared or column.kind is not Kind.NUMBER:
        return False
    values = filled_values(column)
    widths = set(map(len, values))
    if len(widths) != 1 or min(widths) < 3 or not all(map(str.isdecimal, values)):
        return False
    numbers = list(map(int, values))
    return len(numbers) == 1 or max(numbers) - min(numbers) > 2 * len(numbers)


def _is_counter(field: FieldDefinition) -> bool:
    """Item and sequence numbers."""
    return field.datatype == "NUMC" and field.key and not field.check_table


def _repeats_like_codes(column: ColumnProfile, checked: bool) -> bool:
    most = column.filled // ROWS_PER_CODE
    most = max(most, ROWS_PER_CODE) if checked else min(most, MOST_CODES)
    # Good and Turing: the share of values seen once is the chance that the next row is new.
    if not checked and column.once > column.filled / 1000 + 1:
        return False
    values = filled_values(column)
    if not values or len(values) > most:
        return not values
    if all(map(CALENDAR_VALUE.fullmatch, values)) and len(max(values, key=len)) > 4:
        return False
    return checked or bool(column.declared) or not all(map(LONG_NUMBER.fullmatch, values))


def _is_running_number(column: ColumnProfile) -> bool:
    """Whole numbers that are mostly unique, or that use every number in a long range."""
    span = int(column.maximum or 0) - int(column.minimum or 0) + 1
    dense = column.distinct > MOST_CODES and column.distinct >= 0.98 * span
    return dense or column.distinct >= 0.9 * column.filled


class Share(NamedTuple):
    part: int
    whole: int

    def __str__(self) -> str:
        if 0 < self.part < self.whole:  # never rounded to none or all
            return f"{min(max(self.part / self.whole, 0.001), 0.999):.1%}"
        return "100%" if self.part else "0%"


class Shift(NamedTuple):
    statistic: str
    before: float
    after: float


def effect(before: Share, after: Share) -> float:
    """Cohen's h, or 0 if it is small or may be chance. Its variance is alike at every share."""
    if not before.whole or not after.whole:
        return 0.0
    h = 2 * abs(asin(sqrt(before.part / before.whole)) - asin(sqrt(after.part / after.whole)))
    error = sqrt(1 / before.whole + 1 / after.whole)
    return h if h >= max(MIN_COHENS_H, STANDARD_ERRORS * error) else 0.0


def is_coincidence(cases: int, rows_before: int, rows_after: int) -> bool:
    """Whether `cases` in the added rows may be chance, although no earlier row had one."""
    added = max(rows_after - rows_before, cases)
    return (added / (rows_before + added)) ** cases > COINCIDENCE


def number_shift(before: ColumnProfile, after: ColumnProfile) -> Shift | None:
    """The statistic that shows best how a distribution moved, if it did."""
    if not before.numbers or not after.numbers:
        return None
    sizes = _finite_rows(before), _finite_rows(after)
    shifts = _shifts(before.numbers, after.numbers, sizes)
    large = [(shift, error) for shift, error in shifts if _is_large(shift)]
    if large and before.has_all_values and after.has_all_values:
        # A median of few values jumps when one row is added, so their exact shares decide.
        return large[0][0] if _cumulative_shares_differ(before, after) else None
    for shift, error in large:
        if abs(shift.after - shift.before) > STANDARD_ERRORS * error:
            return shift
    return None


def _finite_rows(column: ColumnProfile) -> int:
    return max(column.rows - column.nulls - column.invalid - column.not_finite, 1)


def _is_large(shift: Shift) -> bool:
    size = max(abs(shift.before), abs(shift.after))
    return abs(shift.after - shift.before) > MIN_RELATIVE_SHIFT * size


def _shifts(old: Numbers, new: Numbers, sizes: tuple[int, int]) -> Iterator[tuple[Shift, float]]:
    """Statistics with the standard error of their difference."""
    quantiles = [[float(q) for q in (n.p05, n.q1, n.median, n.q3, n.p95)] for n in (old, new)]
    for name, step in (("median", 2), ("upper quartile", 3), ("lower quartile", 1)):
        # The distance between a quantile's neighbours estimates its error, as in a notched box
        # plot. The floor keeps a quantile at a gap in the values from counting as a shift.
        spans = [each[step + 1] - each[step - 1] for each in quantiles]
        error = hypot(*(span / sqrt(size) for span, size in zip(spans, sizes, strict=True)))
        least = MIN_COHENS_H * max(spans) / STANDARD_ERRORS
        if _neighbour_agrees(quantiles[0], quantiles[1], step):
            yield Shift(name, quantiles[0][step], quantiles[1][step]), max(error, least)
    error = hypot((old.std or 0) / sqrt(sizes[0]), (new.std or 0) / sqrt(sizes[1]))
    yield Shift("mean", old.mean, new.mean), error


def _neighbour_agrees(old: list[float], new: list[float], step: int) -> bool:
    """Whether a neighbouring quantile moved the same way, by at least a tenth as much."""
    shift = new[step] - old[step]
    return any((new[i] - old[i]) * shift > 0.1 * shift**2 for i in (step - 1, step + 1))


def _cumulative_shares_differ(before: ColumnProfile, after: ColumnProfile) -> bool:
    """By `effect`'s test, at the value where the shares of the rows up to it differ most."""
    (old, old_rows), (new, new_rows) = _number_counts(before), _number_counts(after)
    if not len(old) or not len(new):
        return False
    values = np.union1d(old, new)
    below = [
        np.bincount(values.searchsorted(own), rows, len(values)).cumsum()
        for own, rows in ((old, old_rows), (new, new_rows))
    ]
    angles = [np.arcsin(np.sqrt(each / each[-1])) for each in below]
    widest = abs(angles[0] - angles[1]).argmax()
    return bool(effect(*(Share(int(each[widest]), int(each[-1])) for each in below)))


def _number_counts(column: ColumnProfile) -> tuple[np.ndarray, np.ndarray]:
    """The finite values, and their rows."""
    stored = column.values.values
    try:
        values = np.array(list(map(float, stored)))
    except ValueError:
        values = np.array(
            [np.nan if isinstance(column.typed(s), str) else float(s) for s in stored]
        )
    return values[np.isfinite(values)], np.array(column.values.counts)[np.isfinite(values)]


def least_share(share: Share, tolerance: float) -> float:
    """The lowest share that lies within chance, or within `tolerance` in Cohen's h."""
    h = max(tolerance, STANDARD_ERRORS * sqrt(2 / share.whole))
    lowest = sin(max(asin(sqrt(share.part / share.whole)) - h / 2, 0)) ** 2
    return floor(lowest * 1000) / 1000
