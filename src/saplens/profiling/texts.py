"""The profile of a field that SAP stores as text: codes, names, dates and times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saplens.checks import RARE_PATTERN, TOO_LONG
from saplens.engine.counts import (
    BatchedValueCounts,
    DistinctCounts,
    TextBuffer,
    ValueCounts,
    concatenated,
    deduplicated,
    filter_counts,
    merged_top,
    most_frequent,
    weights,
)
from saplens.engine.hashing import Indices, is_dense_text
from saplens.engine.workspace import Workspace, parallel_map
from saplens.profiling.distribution import Distribution, SortedCounts
from saplens.profiling.patterns import has_rare_shapes, is_rare, pattern_of, usual_shapes
from saplens.profiling.shapes import (
    are_guids,
    matching,
    shape_of_each,
    with_clue,
    with_numerals_only,
)
from saplens.profiling.summary import (
    DATE,
    DECIMAL,
    INTEGER,
    SHAPES,
    TIME,
    ColumnBasics,
    Summary,
    likeliest_type,
    rows_with_dates,
    values_kept,
    with_others,
)
from saplens.profiling.value_checks import VALUE_CHECKS, ValueCheck
from saplens.results import ColumnProfile, Dates, Frequencies, Histogram, Lengths
from saplens.sap.conversion import Conversion, Kind
from saplens.sap.dates import days_of, is_time
from saplens.sap.personal_values import SIGNS, Sign
from saplens.strings import Marks

PLAIN_TEXT = Conversion(Kind.TEXT)
ShapeTest = Sign | ValueCheck | str  # the last is an inferred type

TOP_PATTERNS = 50
NO_VALUES = Frequencies()
STRING = pa.string()
OTHER_STRINGS = (pa.large_string(), pa.string_view())

OPEN_END = np.datetime64("9999-12-31")


class TextFacts(NamedTuple):
    """Figures of one column's values, or of a part that shares no value with the other parts."""

    blank: int  # rows; all else is about filled values
    distinct: int
    once: int
    characters: int
    shortest: int
    longest: int
    rows_with_dates: int
    top_values: Frequencies
    rows_by_shape: dict[ShapeTest, int]  # for each test that some value's shape passes
    shape_index: "ShapeIndex"
    number: int

    @property
    def values(self) -> DistinctCounts:
        return self.shape_index.values.column(self.number)

    @property
    def shapes(self) -> ValueCounts:
        return ValueCounts(*self.shape_index.shapes.column(self.number))

    def with_shape(self, test: ShapeTest) -> DistinctCounts:
        start, end = self.shape_index.values.bounds[self.number : self.number + 2]
        marks = self.shape_index.marks[test][self.shape_index.indices[start:end]]
        return filter_counts(self.values, pa.array(marks))


@dataclass(frozen=True)
class ShapeIndex:
    values: BatchedValueCounts
    shapes: BatchedValueCounts  # in a part of a large column, they may repeat
    indices: Indices  # of each value's shape in `shapes`
    marks: dict[ShapeTest, Marks]  # the shapes that pass each test


def text_facts(columns: Sequence[ValueCounts], *, is_part: bool = False) -> list[TextFacts]:
    everything = BatchedValueCounts.of(columns)
    is_filled = PLAIN_TEXT.is_filled(everything.values)
    blank = everything.sums(everything.counts * ~is_filled.to_numpy(zero_copy_only=False))
    values = everything.only(is_filled)
    del everything
    shapes = replace(values, values=shape_of_each(values.values))
    if is_part and is_dense_text(shapes.values):
        indices: Indices = np.arange(len(shapes.values))
    else:
        shapes, indices = BatchedValueCounts.regrouped(shapes.values, shapes.counts, shapes.bounds)
    signs = () if are_guids(values.values).all() else SIGNS
    shape_index = ShapeIndex(values, shapes, indices, _marks(shapes.values, signs))
    lengths = pc.utf8_length(shapes.values).to_numpy()
    rows_by_shape: list[dict[ShapeTest, int]] = [{} for _ in columns]
    for test, marks in shape_index.marks.items():
        for found, rows in zip(rows_by_shape, shapes.sums(shapes.counts * marks), strict=True):
            if rows:
                found[test] = rows
    facts = zip(
        blank,
        values.sizes(),
        values.sums(values.counts == 1),
        shapes.sums(shapes.counts * lengths),
        shapes.reduced(np.minimum, lengths),
        shapes.reduced(np.maximum, lengths),
        _rows_with_dates(shape_index),
        values.most_frequent(list(map(values_kept, values.sizes()))),
        rows_by_shape,
        [shape_index] * len(columns),
        range(len(columns)),
        strict=True,
    )
    return list(map(TextFacts._make, facts))


def _marks(shapes: pa.Array, signs: Sequence[Sign]) -> dict[ShapeTest, Marks]:
    """For each test that some shape passes, which ones do."""
    numerals = with_numerals_only(shapes)
    marks: dict[ShapeTest, Marks] = {
        **{name: matching(shapes, regex, numerals) for name, regex in SHAPES.items()},
        **{sign: matching(shapes, sign.shape, with_clue(shapes, sign.clue)) for sign in signs},
        **{each: each.suspects(shapes) for each in VALUE_CHECKS if each.suspects},
    }
    return {test: passed for test, passed in marks.items() if passed.any()}


def _rows_with_dates(shape_index: ShapeIndex) -> list[int]:
    marks = shape_index.marks.get(DATE)
    if marks is None:
        return [0] * (len(shape_index.values.bounds) - 1)
    return rows_with_dates(shape_index.values.only(pa.array(marks[shape_index.indices])))


class TextSummary(Summary):
    def __init__(self, conversion: Conversion, workspace: Workspace) -> None:
        super().__init__(conversion, workspace)
        self._values = TextBuffer(workspace)
        self._top_values = self._top_shapes = NO_VALUES
        self._real_dates: list[DistinctCounts] = []
        self._extremes: list[str] = []
        self._length_range: list[int] = []
        self._rows_by_type = dict.fromkeys((*SHAPES, TIME), 0)
        self._initial = self._distinct = self._once = self._characters = 0

    def add(self, counts: ValueCounts) -> None:
        """Collect stored values, with a blank for the initial one."""
        if counts.values.type in OTHER_STRINGS:
            counts = ValueCounts(counts.values.cast(STRING), counts.counts)
        if self.conversion.kind is not Kind.TEXT or counts.values.type != STRING:
            raw = deduplicated(counts)
            stored = self.conversion(raw.values)
            counts = ValueCounts(
                pc.if_else(self.conversion.is_filled(stored), stored, ""), raw.counts
            )
        self._values.add(counts)

    @staticmethod
    def analyse(summaries: Sequence["TextSummary"]) -> None:
        """Analyse what was collected: small columns together, and the others part by part."""
        small = [each for each in summaries if each._values.is_small]
        for summary in summaries:
            if not summary._values.is_small:
                summary._analyse_parts()
        if small:
            found = text_facts([each._values.whole() for each in small])
            top_shapes = found[0].shape_index.shapes.most_frequent([TOP_PATTERNS] * len(small))
            for summary, facts, top in zip(small, found, top_shapes, strict=True):
                summary._top_shapes = top
                summary._absorb(facts)

    def _analyse_parts(self) -> None:
        shapes = TextBuffer(self.workspace)
        parts = ([part] for part in self._values.parts())
        for [facts] in parallel_map(self.workspace.pool, partial(text_facts, is_part=True), parts):
            self._absorb(facts)
            shapes.add(facts.shapes)
        self._top_shapes = most_frequent(shapes.parts(), TOP_PATTERNS)
        shapes.discard()

    def _absorb(self, facts: TextFacts) -> None:
        self._initial += facts.blank
        if not facts.distinct:
            return
        self._distinct += facts.distinct
        self._once += facts.once
        self._characters += facts.characters
        self._length_range += (facts.shortest, facts.longest)
        self._top_values = merged_top(
            self._top_values, facts.top_values, values_kept(self._distinct)
        )
        self._check(facts)
        for name in (INTEGER, DECIMAL):
            self._rows_by_type[name] += facts.rows_by_shape.get(name, 0)
        if self.conversion.kind in (Kind.DATE, Kind.TIME):
            self._note_extremes(self._real(facts.values).values)
            return
        self._rows_by_type[DATE] += facts.rows_with_dates
        if len(facts.top_values.values) == facts.distinct:
            self._extremes += (min(facts.top_values.values), max(facts.top_values.values))
        else:
            self._note_extremes(facts.values.values)

    def _check(self, facts: TextFacts) -> None:
        declared = self.conversion.definition
        for each in self.value_checks:
            if each.suspects and each not in facts.rows_by_shape:
                continue
            if each.check is TOO_LONG and declared and facts.longest <= declared.length:
                continue
            values = facts.with_shape(each) if each.suspects else facts.values
            self.record(
                each.check, filter_counts(values, each.flags(values.values, self.conversion))
            )
        for sign in SIGNS:
            if sign in facts.rows_by_shape:
                self.look_for(sign, facts.with_shape(sign).values)

    def _real(self, part: DistinctCounts) -> DistinctCounts:
        """Without the dates or times that don't exist."""
        if self.conversion.kind is Kind.DATE:
            name, part = DATE, filter_counts(part, pa.array(~np.isnat(days_of(part.values))))
            self._real_dates.append(part)
        else:
            name, part = TIME, filter_counts(part, pa.array(is_time(part.values)))
        self._rows_by_type[name] += int(part.counts.sum())
        return part

    def _note_extremes(self, values: pa.Array) -> None:
        if len(values):
            self._extremes += pc.min_max(values).as_py().values()

    def finish(self, basics: ColumnBasics) -> ColumnProfile:
        filled = basics["rows"] - basics["nulls"] - self._initial
        distinct = self._distinct + (self._initial > 0)
        initial = [(self.conversion.initial, self._initial)] if self._initial else []
        dates, histogram = date_summary(self._real_dates) if self._real_dates else (None, None)
        inferred_type, inferred_share = likeliest_type(self._rows_by_type, filled)
        self._find_rare_patterns(filled)
        self._values.discard()
        return ColumnProfile(
            **basics,
            initial=self._initial,
            distinct=distinct,
            once=self._once + (self._initial == 1),
            invalid=self.invalid,
            minimum=min(self._extremes, default=None),
            maximum=max(self._extremes, default=None),
            lengths=self._lengths(filled),
            dates=dates,
            histogram=histogram,
            values=with_others(self._top_values, initial, values_kept(distinct)),
            patterns=Frequencies(
                tuple(map(pattern_of, self._top_shapes.values)), self._top_shapes.counts
            ),
            inferred_type=inferred_type,
            inferred_share=inferred_share,
            conforming_share=self.conforming_share(filled),
        )

    def _lengths(self, filled: int) -> Lengths | None:
        if not filled:
            return None
        return Lengths(min(self._length_range), max(self._length_range), self._characters / filled)

    def _find_rare_patterns(self, filled: int) -> None:
        if len(self._top_shapes.values) < 2 or self.conversion.kind not in (Kind.TEXT, Kind.DIGITS):
            return
        usual = usual_shapes(self._top_shapes, filled)
        if not has_rare_shapes(usual, filled):
            return
        for part in self._values.parts():
            rare = filter_counts(part, is_rare(part.values, usual, self.conversion))
            rare = filter_counts(rare, Conversion(Kind.TEXT).is_filled(rare.values))
            self.record(RARE_PATTERN, rare)


def date_summary(real_dates: Sequence[DistinctCounts]) -> tuple[Dates | None, Histogram | None]:
    if not any(len(part.values) for part in real_dates):
        return None, None
    dates = concatenated(real_dates)
    days, counts = days_of(dates.values), weights(dates)
    ending = days != OPEN_END
    open_ended = int(counts[~ending].sum())
    if not ending.any():
        return Dates(open_ended, None, Frequencies()), None
    points = SortedCounts.of(days[ending].view(np.int64), counts[ending])
    days = points.values.view("datetime64[D]")
    months = SortedCounts.of(days.astype("datetime64[M]").view(np.int64), points.counts)
    per_month = Frequencies(
        _stored(months.values.view("datetime64[M]")), tuple(months.counts.tolist())
    )
    first, last = _stored(days[[0, -1]])
    bins = Distribution(lambda: [points]).histogram()
    return Dates(open_ended, last, per_month), Histogram(first, last, bins)


def _stored(moments: np.ndarray) -> tuple[str, ...]:
    return tuple(text.replace("-", "") for text in np.datetime_as_string(moments).tolist())
