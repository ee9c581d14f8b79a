"""Decides which values of one field to bet against: by their rows, their spelling, or as gaps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from saplens.repairs.contexts import (
    BLANK,
    WHOLE_TABLE,
    Booleans,
    Context,
    ContextRanking,
    Field,
    Floats,
    Integers,
)
from saplens.repairs.predictor import FieldPredictor, Prediction
from saplens.repairs.spelling import is_garbled, is_mistyped, is_slip, spellings_of

LEAST_CONFIDENCE, MOST_CONFIDENCE = 0.8, 0.99
MOST_MISSES = 0.1  # a field whose rows are mispredicted more often follows no rule
DOUBT = 0.15  # the prior of an error, for a value that breaks a rule
FEWEST_EXPECTED_VALUES = 3  # with fewer, a rare further one is no surprise
STRONG_LIFT = 20  # a value that its row makes this much likelier is meant, however it is spelled
WEAK_LIFT = 1.5  # a placeholder turns up anywhere, so no row makes it much likelier
LOW_LIFT, MANY_ROWS = 0.2, 30
MOST_MALFORMED = 0.01  # a value in a larger share of the rows is meant
MOST_GAPS = 0.2  # a field that is blank more often than this in like rows is optional
MOST_OFF_A_CONSTANT = 0.04  # the share of blanks, or of other values
FEWEST_STRAYS = 4
GATHERED = 0.003  # blanks are meant where chance would gather so many more seldom than this


@dataclass(frozen=True)
class Repair:
    row: int
    field: int
    value: int
    proposed: int
    confidence: float
    is_misspelling: bool
    context: Context | None  # the one that speaks most clearly for it, if any does
    agreeing: int  # other rows of that context with the proposed value
    among: int
    cells: Integers  # the row, with the earlier repairs


class _Support(NamedTuple):
    """By row: the context that speaks most clearly for a proposal."""

    tally: Integers  # its position
    agreeing: Integers  # its other rows with the proposed value
    among: Integers
    hints: Integers  # how many fields speak for it by their shape, beginning or ending


class FieldJudge:
    """Proposes repairs to one field. `cells` are always those of `rows`, perhaps with repairs."""

    def __init__(self, field: Field, target: int, cells: Integers, ranking: ContextRanking) -> None:
        self._field, self._target, self._cells, self._ranking = field, target, cells, ranking
        contexts = ranking.for_values(target) or [WHOLE_TABLE]
        groups = contexts[0].group_of(cells) if contexts[0].fields else None
        self._spellings = spellings_of(field, cells[:, target], groups)
        self.evidence = {position for each in contexts for position in each.fields}
        self._predictor = FieldPredictor(field, target, cells, contexts, self._spellings.is_odd)

        rows = self._predictor.disputed
        values, found = cells[rows, target], self._predictor.predict(rows, cells[rows])
        is_missed = found.own_probability < 0.5
        hits = field.counts - np.bincount(values[is_missed], minlength=len(field.counts))
        # A value that no context ever calls for, such as a rare "yes", cannot be out of place.
        self._is_expected = (hits >= 2) & (4 * hits >= field.counts)
        self._is_expected[BLANK] = False
        # A rule may hold for some values only. One that is often predicted in vain is no bet.
        in_vain = np.bincount(found.likeliest[is_missed], minlength=len(hits))
        usual = MOST_MISSES * (hits + in_vain)
        self._is_reliable = in_vain <= 1 + usual + np.sqrt(usual)
        self._follows_rules = bool(self.evidence) and self._predictor.miss_rate() <= MOST_MISSES

    @property
    def _is_littered(self) -> bool:
        """Nothing predicts it, and it has one value but for many stray ones. A few may be meant."""
        counts = self._field.counts[BLANK + 1 :]
        is_constant = bool(counts.max() >= (1 - MOST_OFF_A_CONSTANT) * counts.sum())
        return not self.evidence and is_constant and len(counts) > FEWEST_STRAYS

    def conflicts(self, rows: Integers, cells: Integers) -> Floats:
        """How many contexts oppose each row's value. One that seldom decides it counts little."""
        tallies = self._predictor.tallies
        total = sum(each.opposition(rows, cells) * each.agreement**2 for each in tallies)
        return np.where(cells[:, self._target] == BLANK, 0.0, total)

    def proposals(self, rows: Integers, cells: Integers) -> pd.DataFrame:
        """A proposal is evident if the value itself shows that its cell is to blame."""
        values = cells[:, self._target]
        is_doubted = self._spellings.meant[values] != BLANK
        if self._follows_rules or self._is_littered:
            is_doubted |= self._predictor.disputes(rows, cells)
        is_doubted = np.where(values == BLANK, self._is_gap[rows], is_doubted)
        is_doubted &= values == self._cells[rows, self._target]
        rows, cells, values = rows[is_doubted], cells[is_doubted], values[is_doubted]

        found = self._predictor.predict(rows, cells)
        is_slipped = self._is_slipped(values, found.likeliest)
        by_row = self._confidence_by_row(rows, cells, found, is_slipped)
        by_spelling = self._confidence_by_spelling(rows, cells, found)
        row_wins = by_row > by_spelling
        proposals = {
            "row": rows,
            "field": self._target,
            "proposed": np.where(row_wins, found.likeliest, self._spellings.meant[values]),
            "confidence": np.maximum(by_row, by_spelling).clip(max=MOST_CONFIDENCE),
            "is_misspelling": ~row_wins | is_slipped,
            "is_evident": ~row_wins | is_slipped | (values == BLANK),
        }
        return pd.DataFrame(proposals)[np.maximum(by_row, by_spelling) >= LEAST_CONFIDENCE]

    def explained(self, chosen: pd.DataFrame, repaired: Integers) -> Iterator[Repair]:
        rows = chosen["row"].to_numpy()
        cells = repaired[rows]
        support = self._support(rows, cells, chosen["proposed"].to_numpy())
        for n, each in enumerate(chosen.itertuples()):
            context = self._predictor.tallies[support.tally[n]].context
            says_more = context.fields or not each.is_misspelling
            yield Repair(
                row=each.row,
                field=self._target,
                value=cells[n, self._target],
                proposed=each.proposed,
                confidence=each.confidence,
                is_misspelling=each.is_misspelling,
                context=context if support.agreeing[n] and says_more else None,
                agreeing=support.agreeing[n],
                among=support.among[n],
                cells=cells[n],
            )

    def _is_slipped(self, values: Integers, proposed: Integers) -> Booleans:
        is_odd = self._spellings.is_odd[values] & ~self._is_expected[values]
        return is_odd & self._compared(is_slip, values, proposed)

    def _is_malformed(self, values: Integers, found: Prediction) -> Booleans:
        """No row calls for it, and it is the proposal garbled or a placeholder such as n/a."""
        shapes, counts = self._field.shapes, self._field.counts
        is_placeholder = ~shapes[values].isin(shapes[self._is_expected]) & (found.lift < WEAK_LIFT)
        is_malformed = is_placeholder | self._compared(is_garbled, values, found.likeliest)
        if self._field.is_text and not self._field.is_code and self.evidence:
            is_malformed |= self._compared(is_mistyped, values, found.likeliest)
        is_rare = counts[values] <= 2 + MOST_MALFORMED * counts.sum()
        return is_malformed & is_rare & ~self._is_expected[values] & (not self._field.is_amount)

    def _compared(
        self, test: Callable[[str, str], bool], values: Integers, proposed: Integers
    ) -> Booleans:
        texts = self._field.values
        return np.array(list(map(test, texts[values].tolist(), texts[proposed].tolist())), bool)

    def _confidence_by_row(
        self, rows: Integers, cells: Integers, found: Prediction, is_slipped: Booleans
    ) -> Floats:
        """That the value is wrong, and the likeliest other one right."""
        values = cells[:, self._target]
        is_blank, is_malformed = values == BLANK, is_slipped | self._is_malformed(values, found)
        can_be_wrong = self._is_expected[values] | is_malformed
        can_be_wrong |= self._is_expected.sum() >= FEWEST_EXPECTED_VALUES
        can_be_wrong &= self._follows_rules
        can_be_wrong |= is_malformed & self._is_littered
        _, agreeing, among, hints = self._support(rows, cells, found.likeliest)
        is_bet = (
            (is_blank | can_be_wrong)
            & (agreeing >= np.where(is_slipped | is_blank, 1, 2))
            & self._is_reliable[found.likeliest]
        )
        # A malformed value recurs where the right one is, so that its lift says nothing for it.
        by_lift = DOUBT / (DOUBT + (1 - DOUBT) * found.lift)
        # Errors of one kind, such as a default left in place, lend each other some lift too.
        is_astray = self._is_expected[values] & (found.lift < LOW_LIFT) & (among >= MANY_ROWS)
        is_plain = is_malformed | is_astray
        is_wrong = np.select([is_blank, is_plain], [1, 1 - found.own_probability], by_lift)
        # Where further rows deviate too, so may this one. One of them may be another error.
        unanimity = np.minimum((agreeing + 1) / np.maximum(among, 1), 1) ** 2
        # No shape holds for all rows, but a row seldom deviates in those of several fields.
        unanimity = 1 - (1 - unanimity) ** np.maximum(hints, 1)
        given_wrong = found.probability / np.maximum(1 - found.own_probability, 1e-12)
        is_right = np.where(is_slipped, given_wrong, found.probability * unanimity)
        return is_bet * is_wrong * is_right

    def _confidence_by_spelling(self, rows: Integers, cells: Integers, found: Prediction) -> Floats:
        """Zero where the row speaks for the rare spelling, or against the common one."""
        values = cells[:, self._target]
        meant, respelled = self._spellings.meant[values], cells.copy()
        respelled[:, self._target] = meant
        fits = self._predictor.predict(rows, respelled).lift > 0.5
        is_called_for = (found.lift > STRONG_LIFT) & (found.own_probability > 0.5)
        is_bet = (meant != BLANK) & fits & ~(self._is_expected[values] & is_called_for)
        return is_bet * self._spellings.confidence[values]

    def _support(self, rows: Integers, cells: Integers, proposed: Integers) -> _Support:
        """It takes two rows in three, with more than a blank in common. Plain contexts lead."""
        found, hints = [], {WHOLE_TABLE.fields: np.zeros(len(rows), bool)}
        for tally in self._predictor.tallies:
            context = tally.context
            agreeing, among = (each[:, 0] for each in tally.counts(rows, cells, proposed[:, None]))
            is_shared = not context.fields or cells[:, context.fields].any(axis=1)
            agreeing = agreeing * (3 * agreeing >= 2 * among) * is_shared
            if context.aspect:
                hints[context.fields] = (agreeing > 1) | hints.get(context.fields, False)
            plainness = 1 - 0.05 * bool(context.aspect) - 0.02 * len(context.fields)
            clarity = plainness * (1 + tally.agreement) * agreeing / (among + 1)
            found.append((agreeing, among, clarity))
        agreeing, among, clarity = map(np.array, zip(*found, strict=True))
        places = clarity.argmax(axis=0), np.arange(len(rows))
        return _Support(
            places[0], agreeing[places], among[places], np.sum([*hints.values()], axis=0)
        )

    @cached_property
    def _is_gap(self) -> Booleans:
        """Blanks that fall at random. Those that gather in some context are meant."""
        is_blank = self._cells[:, self._target] == BLANK
        if not is_blank.any() or self._field.is_flag:
            return np.zeros_like(is_blank)
        if not self.evidence and is_blank.mean() > MOST_OFF_A_CONSTANT:
            return np.zeros_like(is_blank)
        contexts = [*self._ranking.for_blanks(self._target)]
        contexts += (each.context for each in self._predictor.tallies if each.context.fields)
        groupings = [context.group_of(self._cells) for context in contexts]
        rate = min(is_blank.mean(), MOST_GAPS)
        for _ in range(3):  # each round learns the rate from the rows that the last one left
            is_meant = np.zeros_like(is_blank)
            for groups in groupings:
                rows = np.bincount(groups)
                blanks = np.bincount(groups[is_blank], minlength=len(rows))
                chance = special.bdtrc(blanks - 2, np.maximum(rows - 1, 0), rate)  # of the others
                is_meant |= (chance < GATHERED)[groups]
            rate = is_blank[~is_meant].sum() / max(int((~is_meant).sum()), 1)
            if rate > MOST_GAPS:
                return np.zeros_like(is_blank)
        return is_blank & ~is_meant
