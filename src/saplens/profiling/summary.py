"""What the summaries of text and of numbers have in common."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import neg
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saplens.checks import Check, Effect
from saplens.engine.counts import BatchedValueCounts, ValueCounts, rows_of
from saplens.engine.hashing import text_hashes
from saplens.engine.workspace import Workspace
from saplens.profiling.shapes import are_guids
from saplens.profiling.value_checks import checks_for
from saplens.results import ColumnProfile, Frequencies
from saplens.sap.conversion import OPEN_END, Conversion, Kind
from saplens.sap.dates import days_of
from saplens.sap.definitions import FieldDefinition
from saplens.sap.meaning import Meaning
from saplens.sap.personal_values import SIGNS, Sign

ALL_VALUES_UP_TO = 1000  # drift needs complete counts of codes
TOP_VALUES = 50
EXAMPLES = 5
MOST_CANDIDATES = 200

DATE, TIME, INTEGER, DECIMAL, STRING = "Date", "Time", "Integer", "Decimal", "String"
SHAPES = {
    DATE: r"^(99999999|9999-99-99|99\.99\.9999)$",
    INTEGER: r"^[-+]?9{1,38}$",
    DECIMAL: r"^[-+]?(9{1,38}\.?9*|\.9+)$",
}
LEAST_SHARE = 0.9
EARLIEST, LATEST = np.datetime64("1900-01-01"), np.datetime64("2199-12-31")


@dataclass(frozen=True)
class FlaggedRows:
    rows: int
    examples: tuple[str, ...]


NONE_FLAGGED = FlaggedRows(0, ())


class ColumnBasics(TypedDict):
    """What a profile says about a column without looking at its values."""

    table: str
    field: str
    kind: Kind
    definition: FieldDefinition | None
    rows: int
    nulls: int
    meaning: Meaning
    unreliable: str
    amount_form: str


class Summary(ABC):
    """Takes one field's counts, without nulls, and derives its profile."""

    def __init__(self, conversion: Conversion, workspace: Workspace) -> None:
        self.conversion = conversion
        self.workspace = workspace
        self.value_checks = checks_for(conversion)
        self.flagged_rows: dict[Check, FlaggedRows] = {}
        self._personal_candidates: dict[Sign, pa.Array] = {}

    @abstractmethod
    def add(self, counts: ValueCounts) -> None: ...

    @abstractmethod
    def finish(self, basics: ColumnBasics) -> ColumnProfile: ...

    @property
    def invalid(self) -> int:
        if not self.flagged_rows:
            return 0
        flagged = self.flagged_rows.items()
        return sum(found.rows for check, found in flagged if check.effect is Effect.BREAKS_TYPE)

    def conforming_share(self, filled: int) -> float | None:
        return 1 - self.invalid / filled if filled and self.conversion.definition else None

    def record(self, check: Check, flagged: ValueCounts) -> None:
        """Count flagged rows. Examples are the first in sort order, the same in all sources."""
        if len(flagged.values):
            earlier = self.flagged_rows.get(check, NONE_FLAGGED)
            values = flagged.values.unique()
            first = values.take(pc.bottom_k_unstable(values, EXAMPLES)).cast(pa.string())
            examples = sorted({*earlier.examples, *first.to_pylist()})[:EXAMPLES]
            self.flagged_rows[check] = FlaggedRows(earlier.rows + rows_of(flagged), tuple(examples))

    def look_for(self, sign: Sign, values: pa.Array) -> None:
        """Search every value for a sign of personal data, and keep some matches to verify later.

        GUIDs are passed over: many look like IBANs, and would crowd out the real ones.
        """
        found = values.filter(pc.match_substring_regex(values, sign.form))
        if len(found) and len(found := found.filter(~are_guids(found))):
            earlier = self._personal_candidates.get(sign, found[:0])
            self._personal_candidates[sign] = _sample(pa.concat_arrays([earlier, found]))

    @property
    def personal(self) -> str:
        """Why the values look personal, if they do."""
        suspected = (sign for sign in SIGNS if sign in self._personal_candidates)
        return next(
            (s.reason for s in suspected if s.confirms(self._personal_candidates[s].to_pylist())),
            "",
        )


def _sample(texts: pa.Array) -> pa.Array:
    """The distinct texts with the lowest hashes, so that the rows' order makes no difference."""
    texts = texts.unique()
    if len(texts) <= MOST_CANDIDATES:
        return texts
    return texts.take(np.argpartition(text_hashes(texts), MOST_CANDIDATES)[:MOST_CANDIDATES])


def values_kept(distinct: int) -> int:
    return distinct if distinct <= ALL_VALUES_UP_TO else TOP_VALUES


def with_others(ranked: Frequencies, others: Sequence[tuple[str, int]], limit: int) -> Frequencies:
    """Ranked values, joined by those counted apart, such as the initial value."""
    values, counts = ranked.values, ranked.counts
    for value, count in others:
        index = bisect_right(counts, -count, key=neg)
        values = (*values[:index], value, *values[index:])
        counts = (*counts[:index], count, *counts[index:])
    return Frequencies(values[:limit], counts[:limit])


def rows_with_dates(candidates: BatchedValueCounts) -> list[int]:
    """Rows that hold a plausible date and, if there are any, those with SAP's two placeholders."""
    values = candidates.values
    if pc.ascii_is_decimal(values).false_count:
        values = pc.replace_substring_regex(values, r"^(..)\.(..)\.(....)$", r"\3\2\1")
        values = pc.replace_substring(values, "-", "")
    days = days_of(values)
    real = candidates.sums(candidates.counts * ((days >= EARLIEST) & (days <= LATEST)))
    is_placeholder = pc.is_in(values, pa.array(["00000000", OPEN_END])).to_numpy(False)
    placeholders = candidates.sums(candidates.counts * is_placeholder)
    return [rows and rows + more for rows, more in zip(real, placeholders, strict=True)]


def likeliest_type(rows_by_type: Mapping[str, int], filled: int) -> tuple[str, float | None]:
    """The narrowest type that nearly all filled rows have, and their share."""
    if not filled:
        return "", None
    whole_only = rows_by_type.get(INTEGER) == rows_by_type.get(DECIMAL)
    for name in (DATE, TIME, INTEGER if whole_only else DECIMAL):
        if (share := rows_by_type.get(name, 0) / filled) >= LEAST_SHARE:
            return name, share
    return STRING, 1.0
