"""The profile of a field that SAP stores as text: codes, names, dates and times."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from saplens.connectors.dataset import Counts, Weights
from saplens.connectors.workspace import Workspace
from saplens.conversion import Conversion, Kind
from saplens.masking import SIGNS, Sign
from saplens.profiling import inference
from saplens.profiling.calendar import days_of, is_time
from saplens.profiling.checks import RARE_PATTERN, Check, checks_for
from saplens.profiling.counts import Distinct, Pile, distinct, most_frequent, only
from saplens.profiling.dates import date_summary
from saplens.profiling.patterns import pattern_of, shapes_of
from saplens.profiling.summary import Summary, values_kept, with_others
from saplens.results import ColumnProfile, Frequencies, Lengths

TOP_PATTERNS = 50
FEW_SHAPES = 8
# A pattern is rare below this share of a column in which three others cover all but as much.
RARE_SHARE = 0.005
USUAL_PATTERNS = 3

Marks = npt.NDArray[np.bool_]


@dataclass(frozen=True)
class ShapeFacts:
    """What shapes tell about their values. Checks and signs that mark none are left out."""

    lengths: Weights
    shortest: int
    longest: int
    forms: dict[str, Marks]
    offending: dict[Check, Marks]
    suspicious: dict[Sign, Marks]


def _facts(shapes: pa.Array, conversion: Conversion) -> ShapeFacts:
    def marks(found: dict) -> dict:  # type: ignore[type-arg]
        return {key: hits.to_numpy(False) for key, hits in found.items() if hits.true_count}

    lengths = pc.utf8_length(shapes).to_numpy().astype(np.int64)
    checks = (check for check in checks_for(conversion) if check.told_by_shape)
    return ShapeFacts(
        lengths,
        int(lengths.min()),
        int(lengths.max()),
        marks({name: pc.match_substring_regex(shapes, form) for name, form in inference.FORMS}),
        marks({check: check.offenders(shapes, conversion) for check in checks}),
        marks({sign: pc.match_substring_regex(shapes, sign.shape) for sign in SIGNS}),
    )


@lru_cache(maxsize=8192)
def _remembered_facts(shapes: tuple[str, ...], conversion: Conversion) -> ShapeFacts:
    """Thousands of columns have the same few shapes, and each regex is costly to compile."""
    return _facts(pa.array(shapes, pa.string()), conversion)


class TextSummary(Summary):
    def __init__(self, conversion: Conversion, workspace: Workspace) -> None:
        super().__init__(conversion, workspace)
        self._values = Pile(workspace)
        self._shapes = Pile(workspace)
        self._in_memory: list[Distinct] = []
        self._top: list[Distinct] = []
        self._real_dates: list[Distinct] = []
        self._extremes: list[str] = []
        self._length_range: list[int] = []
        self._forms: Counter[str] = Counter()
        self._initial = self._distinct = self._once = self._characters = 0

    def add(self, counts: Counts) -> None:
        if self.conversion.kind is not Kind.TEXT or counts.values.type != pa.string():
            raw = counts if counts.counts is not None else distinct(counts)
            counts = Counts(self.conversion(raw.values), raw.counts)
        self._values.add(counts)

    def finish(self, table: str, field: str, rows: int, nulls: int) -> ColumnProfile:
        for part in self._values.parts():
            filled_values = self._without_initial(distinct(part))
            if len(filled_values.values):
                self._describe(filled_values)
        filled = rows - nulls - self._initial
        distinct_values = self._distinct + (self._initial > 0)
        patterns = self._patterns(filled)
        dates, histogram = date_summary(self._real_dates)
        inferred_type, inferred_share = inference.likeliest(self._forms, filled)
        self._values.discard()
        return ColumnProfile(
            table,
            field,
            self.conversion.kind,
            self.conversion.definition,
            rows,
            nulls,
            self._initial,
            distinct_values,
            once=self._once + (self._initial == 1),
            invalid=self.invalid,
            minimum=min(self._extremes, default=None),
            maximum=max(self._extremes, default=None),
            lengths=self._lengths(filled),
            dates=dates,
            histogram=histogram,
            values=self._frequencies(values_kept(distinct_values)),
            patterns=patterns,
            inferred_type=inferred_type,
            inferred_share=inferred_share,
            conforming_share=self.conforming_share(filled),
        )

    def _without_initial(self, part: Distinct) -> Distinct:
        is_filled = self.conversion.is_filled(part.values)
        if is_filled.true_count == len(is_filled):
            return part
        filled = only(part, is_filled)
        self._initial += int(part.counts.sum() - filled.counts.sum())
        return filled

    def _describe(self, part: Distinct) -> None:
        """Take in filled values that no other part has."""
        self._distinct += len(part.values)
        self._once += int(np.count_nonzero(part.counts == 1))
        self._top = [most_frequent([*self._top, part], values_kept(self._distinct))]
        if self._values.in_memory:
            self._in_memory.append(part)
        self._describe_shapes(part)
        for check in self.checks:
            if not check.told_by_shape:
                self.record(check, only(part, check.offenders(part.values, self.conversion)))
        real = self._real(part)
        if len(real.values):
            self._extremes += pc.min_max(real.values).as_py().values()

    def _real(self, part: Distinct) -> Distinct:
        """Without the dates and times that don't exist."""
        if self.conversion.kind is Kind.DATE:
            part = only(part, pa.array(~np.isnat(days_of(part.values))))
            self._real_dates.append(part)
            self._forms[inference.DATE] += int(part.counts.sum())
        elif self.conversion.kind is Kind.TIME:
            part = only(part, pa.array(is_time(part.values)))
            self._forms[inference.TIME] += int(part.counts.sum())
        return part

    def _describe_shapes(self, part: Distinct) -> None:
        shapes, places = shapes_of(*part)
        self._shapes.add(shapes)
        if len(shapes.values) <= FEW_SHAPES and shapes.values.nbytes < 1000:
            facts = _remembered_facts(tuple(shapes.values.to_pylist()), self.conversion)
        else:
            facts = _facts(shapes.values, self.conversion)
        self._characters += int(facts.lengths @ shapes.counts)
        self._length_range += (facts.shortest, facts.longest)
        for check, marks in facts.offending.items():
            self.record(check, only(part, pa.array(marks[places])))
        for sign, marks in facts.suspicious.items():
            self.examine(sign, part.values.filter(marks[places]))
        for form, marks in facts.forms.items():
            if form != inference.DATE:
                self._forms[form] += int(shapes.counts @ marks)
            elif self.conversion.kind is not Kind.DATE:
                self._forms[form] += inference.rows_with_dates(only(part, pa.array(marks[places])))

    def _lengths(self, filled: int) -> Lengths | None:
        if not filled:
            return None
        return Lengths(min(self._length_range), max(self._length_range), self._characters / filled)

    def _frequencies(self, limit: int) -> Frequencies:
        initial = [(self.conversion.initial, self._initial)] if self._initial else []
        if not self._top:
            return with_others([], [], initial, limit)
        values, counts = self._top[0]
        return with_others(values.to_pylist(), counts.tolist(), initial, limit)

    def _patterns(self, filled: int) -> Frequencies:
        top: list[Distinct] = []
        for part in self._shapes.parts():
            top = [most_frequent([*top, distinct(part)], TOP_PATTERNS)]
        self._shapes.discard()
        if not top:
            return Frequencies()
        shapes, counts = top[0].values.to_pylist(), top[0].counts.tolist()
        usual = sum(count >= RARE_SHARE * filled for count in counts)
        rare_rows = filled - sum(counts[:usual])
        if 0 < rare_rows < RARE_SHARE * filled and usual <= USUAL_PATTERNS:
            self._record_rare(top[0].values[:usual])
        return Frequencies(tuple(map(pattern_of, shapes)), tuple(counts))

    def _record_rare(self, usual: pa.Array) -> None:
        """Values with another shape, unless a check has a more telling word for them."""
        if self.conversion.kind not in (Kind.TEXT, Kind.DIGITS):
            return
        for part in self._in_memory or map(distinct, self._values.parts()):
            shapes, places = shapes_of(*part)
            ordinary = pc.is_in(shapes.values, usual).to_numpy(False)
            rare = only(part, pa.array(~ordinary[places]))
            rare = only(rare, self.conversion.is_filled(rare.values))
            for check in self.checks:
                rare = only(rare, pc.invert(check.offenders(rare.values, self.conversion)))
            self.record(RARE_PATTERN, rare)
