"""What was known when: the moment of prediction, the date of the outcome, and the dates after."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from saplens.models import columns
from saplens.models.features import Feature
from saplens.models.labels.targets import Target
from saplens.models.tables.roles import STARTS, is_called, is_filled_later, sap_name, start_dates
from saplens.models.tables.rows import JoinedTable, RowReader, columns_read
from saplens.results import ColumnProfile
from saplens.sap import catalogue
from saplens.sap.meaning import Category

ROWS_EXAMINED = 20_000
FEWEST_DAYS = 4
MOST_ON_ONE_DAY = 0.8
NEARLY_ALL = 0.95
FEW_LATER = 0.02  # so many dates may be mistyped
MOST_TERMS = 8
LONGEST_LEAD = 365  # days; a date further back is rather a birth or a first contact
FEWEST_OF_A_KIND = 10
NOT_KNOWN = "was not known yet"


@dataclass(frozen=True)
class Timeline:
    moment: Feature | None = None  # the date on which a row would be predicted
    outcome: Feature | None = None  # the date on which its target becomes known
    has_deadline: bool = False  # whether waiting long enough decides the target too
    needs_moment: bool = False  # whether only rows with that date ever have a target
    other_kinds: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # codes that never do
    running: Feature | None = None  # days in the target that grow until the outcome, as arrears do


def find_timeline(
    joined: JoinedTable,
    features: Sequence[Feature],
    target: Target,
    rows: RowReader,
    given: Feature | None,
) -> tuple[Timeline, list[str]]:
    """The timeline, and the dates that were passed over as they give too few periods."""
    named = {each.name: each for each in (*features, *target.features, *filter(None, [given]))}
    dates = [f for f in named.values() if f.role == "date" and not joined.is_rolled_up(f.name)]
    codes = [each for each in features if each.role == "code"]
    kinds = [f for f in codes if sap_name(joined.columns[f.name]) in catalogue.listed("row_kinds")]
    partners = [f for f in codes if joined.category(f.name) is Category.PARTNER]
    if not dates and not kinds:
        return Timeline(), []
    sample = _sample(rows, [*dates, *kinds, *partners, *target.features], joined.table.rows)
    values = target.values(sample, rows.currency_decimals)
    survey = _Survey(joined, target, dates, sample, values.notna().to_numpy())
    candidates = [given] if given and given in dates else survey.candidates(partners)
    moment = next((each for each in candidates if each is given or survey.is_spread(each)), None)
    running, outcome = _running_days(joined, target, dates) or (None, survey.outcome(moment))
    has_deadline = False
    if outcome in target.features and target.expression and target.classifies:
        assert outcome
        if_late, deadlines = target.deadlines(sample, rows.currency_decimals, outcome)
        past = (survey.days[outcome] >= deadlines) & survey.is_known
        has_deadline = bool(past.any() and (values[past] == if_late[past]).all())
    is_dated = moment is not None and not np.isnan(survey.days[moment][survey.is_known]).any()
    other_kinds = dict(survey.other_kinds(kinds))
    timeline = Timeline(moment, outcome, has_deadline, is_dated, other_kinds, running)
    return timeline, [] if moment else [each.name for each in candidates]


def _running_days(
    joined: JoinedTable, target: Target, dates: Sequence[Feature]
) -> tuple[Feature, Feature] | None:
    """A field of the target that is counted up until some date is filled, and that date."""
    ends = {sap_name(joined.columns[date.name]): date for date in dates}
    for days in target.features:
        end = catalogue.lists()["counted_until"].get(sap_name(joined.columns[days.name]))
        if end in ends and days.role.startswith("number"):
            return days, ends[end]
    return None


def later_dates(
    joined: JoinedTable, features: Sequence[Feature], rows: pd.DataFrame, moment: Feature
) -> Iterator[tuple[str, str]]:
    """The reasons to leave out dates that were not yet known at the moment of prediction."""
    start = columns.whole_days_in(rows, moment)
    for date in (each for each in features if each.role == "date"):
        column, gaps = joined.columns[date.name], columns.whole_days_in(rows, date) - start
        gaps = gaps[~np.isnan(gaps)]
        is_entry = column.meaning.category in STARTS and joined.is_of_the_document(date.name)
        if not len(gaps) or is_entry or _is_planned(column, gaps):
            continue
        if (share := np.mean(gaps > 0)) > FEW_LATER:
            yield date.name, f"{NOT_KNOWN}: it lies after {moment.name} in {share:.0%} of the rows"


class _Survey:
    """The dates of some rows, beside whether each row's target is known."""

    def __init__(
        self,
        joined: JoinedTable,
        target: Target,
        dates: Sequence[Feature],
        rows: pd.DataFrame,
        is_known: np.ndarray,
    ) -> None:
        self._joined, self._rows, self.is_known = joined, rows, is_known
        self._in_target = [each for each in dates if each in target.features]
        self.days = {date: columns.whole_days_in(rows, date) for date in dates}

    def candidates(self, partners: Sequence[Feature]) -> list[Feature]:
        """Those with a telling name, and then what starts a span of time in the target."""
        dates = [
            date
            for date in self.days
            if self._joined.is_of_the_document(date.name)
            and len(self._filled(date)) >= max(0.9 * self.is_known.sum(), 1)
            and not any(self._belongs_to(date, partner) for partner in partners)
        ]
        dates.sort(key=lambda date: float(np.mean(self._filled(date))))
        start = self._start_of_span(dates) if len(self._in_target) > 1 else []
        return list(dict.fromkeys([*start_dates(self._joined.columns, dates), *start]))

    def _start_of_span(self, dates: Sequence[Feature]) -> list[Feature]:
        """A date that leads the target's others, or else its planned date, or else its earliest."""

        def is_named(date: Feature, words: str) -> bool:
            return is_called(self._joined.columns[date.name], words)

        def leads(date: Feature) -> bool:
            gaps = np.concatenate(
                [self.days[d] - self.days[date] for d in self._in_target if d != date]
            )
            gaps = gaps[~np.isnan(gaps)]
            return bool(
                len(gaps) and np.mean(gaps >= 0) >= NEARLY_ALL and np.median(gaps) < LONGEST_LEAD
            )

        own = [date for date in dates if date in self._in_target]
        planned = [date for date in own if is_named(date, "planned_words")]
        plain = (d for d in (*own, *dates) if d not in planned and not is_named(d, "later_words"))
        return [*filter(leads, plain), *planned, *own][:1]

    def is_spread(self, date: Feature) -> bool:
        counts = np.unique(self._filled(date), return_counts=True)[1]
        return len(counts) >= FEWEST_DAYS and bool(counts.max() <= MOST_ON_ONE_DAY * counts.sum())

    def outcome(self, moment: Feature | None) -> Feature | None:
        """A later date in the target or else one that is filled just where the target is."""
        if not moment:
            named = (f for f in self._in_target if is_filled_later(self._joined.columns[f.name]))
            return next(named, None)
        later = [date for date in self.days if self._follows(date, moment)]
        alike = (d for d in later if np.mean(np.isnan(self.days[d]) != self.is_known) >= 0.99)
        return max(
            [date for date in later if date in self._in_target] or alike,
            key=lambda date: (np.isnan(self.days[date]).sum(), np.nanmean(self.days[date])),
            default=None,
        )

    def other_kinds(self, kinds: Sequence[Feature]) -> Iterator[tuple[str, tuple[str, ...]]]:
        for kind in kinds:
            codes = columns.texts(self._rows[kind.name])
            counts = codes[~codes.isin(codes[self.is_known].unique())].value_counts()
            if others := tuple(map(str, counts.index[counts >= FEWEST_OF_A_KIND])):
                yield kind.name, others

    def _filled(self, date: Feature) -> columns.Floats:
        return self.days[date][self.is_known & ~np.isnan(self.days[date])]

    def _belongs_to(self, date: Feature, partner: Feature) -> bool:
        """In a flat extract, a customer's date of creation repeats in all of its rows."""
        days = pd.Series(self.days[date]).groupby(self._rows[partner.name].to_numpy()).nunique()
        return 1 < len(days) < len(self._rows) / 2 and days.max() == 1

    def _follows(self, date: Feature, moment: Feature) -> bool:
        column, gaps = self._joined.columns[date.name], self.days[date] - self.days[moment]
        gaps = gaps[~np.isnan(gaps)]
        if not (gaps > 0).any() or column.meaning.category in STARTS or _is_planned(column, gaps):
            return False
        return date in self._in_target or bool(np.mean(gaps >= 0) >= NEARLY_ALL)


def _is_planned(column: ColumnProfile, gaps: columns.Floats) -> bool:
    """Set in advance: by its name, or as it follows by one of a few terms, such as 30 days."""
    if column.meaning.category is Category.CHANGED_ON:
        return False
    named = catalogue.lists()["dates"]
    if sap_name(column) in f"{named['of_documents']} {named['planned']}".split():
        return True
    terms = np.unique(gaps)
    are_few = len(terms) <= min(MOST_TERMS, len(gaps) / 20) and bool((np.diff(terms) > 3).all())
    return is_called(column, "planned_words") or (are_few and column.filled == column.rows)


def _sample(rows: RowReader, features: Sequence[Feature], total: int) -> pd.DataFrame:
    random, share = np.random.default_rng(0), ROWS_EXAMINED / total
    batches = rows.batches(columns_read(features))
    drawn = (batch.filter(random.random(batch.num_rows) < share) for batch in batches)
    return pd.concat((rows.frame(batch, features) for batch in drawn), ignore_index=True)
