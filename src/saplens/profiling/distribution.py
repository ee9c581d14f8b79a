"""Numbers as sorted counts, spilled to disk if need be, and exact statistics from those.

Decimals are held as whole numbers of their last place: int64, or Python's own integers past that.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from operator import mul
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from saplens.engine.counts import SpillBuffer, Weights, concatenated
from saplens.engine.workspace import Workspace
from saplens.sap.conversion import common_type

Number = int | float
Array = npt.NDArray[Any]

BINS = 20
OUTLIER_REACH = Fraction(3, 2)
STRIDE = 2**15  # temporaries of this length stay in the processor's cache
INT64_ROOM = 2**62

INTERPOLATED_PLACES = 2  # a percentile lies some hundredths of the way between two values

CHUNK = 2**17  # numbers; a merge holds one chunk of every run


class SortedCounts(NamedTuple):
    """Distinct numbers in ascending order, with their rows."""

    values: Array
    counts: Weights

    @classmethod
    def of(cls, values: Array, counts: Weights | None) -> Self:
        """Sorting is several times faster than hashing, and quantiles need the order anyway."""
        if counts is None:
            values = np.sort(values)
        else:
            order = np.argsort(values)
            values, counts = values[order], counts[order]
        is_first = np.ones(len(values) + 1, bool)
        np.not_equal(values[1:], values[:-1], out=is_first[1:-1])
        if is_first.all():
            return cls(values, np.ones(len(values), np.int64) if counts is None else counts)
        starts = np.flatnonzero(is_first)
        counts = (
            starts[1:] - starts[:-1] if counts is None else np.add.reduceat(counts, starts[:-1])
        )
        return cls(values[starts[:-1]], counts)

    def strides(self) -> Iterator[tuple[Array, Weights]]:
        for start in range(0, len(self.values), STRIDE):
            yield self.values[start : start + STRIDE], self.counts[start : start + STRIDE]


class Moments(NamedTuple):
    std: float | None
    skew: float | None
    kurtosis: float | None


class Distribution:
    def __init__(self, parts: Callable[[], Iterable[SortedCounts]]) -> None:
        """`parts` gives ascending, non-empty parts, as often as it is called."""
        self._parts = parts
        self.rows = 0
        ends: list[Number] = []
        for values, counts in parts():
            self.rows += int(counts.sum())
            ends += (values.item(0), values.item(-1))
        self.lowest, self.highest = ends[0], ends[-1]
        self._is_float = isinstance(self.lowest, float)
        self._largest = max(-self.lowest, self.highest)
        # Floats are divided by a power of two, which is exact, so that no power overflows.
        self._exponent = math.frexp(self._largest)[1] if self._is_float else 0

    @cached_property
    def total(self) -> Fraction:
        add_up = self._float_sum if self._is_float else self._whole_sum
        sums = (add_up(*stride) for part in self._parts() for stride in part.strides())
        return Fraction(sum(sums))

    def _whole_sum(self, values: Array, counts: Weights) -> int:
        if self._largest * self.rows < INT64_ROOM:
            return int(values @ counts)
        if values.dtype == object or self.rows >= 2**30:
            return int(values.astype(object) @ counts.astype(object))
        return (int((values >> 32) @ counts) << 32) + int((values & 0xFFFFFFFF) @ counts)

    def _float_sum(self, values: Array, counts: Weights) -> Fraction:
        """The leading digits add up without any rounding; only the remainders round."""
        scaled, weights = np.ldexp(values, -self._exponent), counts.astype(float)
        shifter = 2.0 ** (self.rows.bit_length() + 1)
        leading = (scaled + shifter) - shifter
        both = Fraction(_dot(leading, weights)) + Fraction(_dot(scaled - leading, weights))
        return both * Fraction(2) ** self._exponent

    def moments(self, unit: int) -> Moments:
        """The sample deviation in `unit`s, and skew and excess kurtosis as Excel defines them."""
        n = self.rows
        if self.lowest == self.highest:
            return Moments(0.0 if n > 1 else None, None, None)
        squares, cubes, fourths = self._central_sums()
        variance = squares / (n - 1)
        std = float(np.ldexp(math.sqrt(variance) / unit, self._exponent))
        if n < 3:
            return Moments(std, None, None)
        skew = n / ((n - 1) * (n - 2)) * cubes / variance**1.5
        if n < 4:
            return Moments(std, skew, None)
        peak = n * (n + 1) / (n - 1) * fourths / variance**2
        return Moments(std, skew, (peak - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3)))

    def _central_sums(self) -> list[float]:
        """Centred first: a plain sum of squares loses every digit of 1e9 + 0.1, 1e9 + 0.2."""
        mean = self.total / (
            self.rows * Fraction(2) ** self._exponent if self._is_float else self.rows
        )
        centre = float(mean) if self._is_float else round(mean)
        remainder = float(mean - Fraction(centre))
        sums = []
        for part in self._parts():
            for values, counts in part.strides():
                if self._is_float:
                    values = np.ldexp(values, -self._exponent)
                elif self._largest >= INT64_ROOM:
                    values = values.astype(object)
                off = (values - centre).astype(float, copy=False) - remainder
                square = off * off
                weighted = square * counts
                sums.append((weighted.sum(), _dot(weighted, off), _dot(weighted, square)))
        return [math.fsum(each) for each in zip(*sums, strict=True)]

    def percentiles(self, percents: Sequence[int]) -> list[Fraction]:
        """Interpolated linearly between the rows on either side."""
        places = [divmod((self.rows - 1) * percent, 100) for percent in percents]
        value_at = self._at({each for rank, way in places for each in (rank, rank + (way > 0))})
        exact = Fraction if self._is_float else int
        sides = (
            (exact(value_at[rank]), exact(value_at[rank + (way > 0)]), way) for rank, way in places
        )
        return [Fraction(below * (100 - way) + above * way, 100) for below, above, way in sides]

    def _at(self, ranks: set[int]) -> dict[int, Number]:
        found: dict[int, Number] = {}
        before = 0
        for values, counts in self._parts():
            ends = counts.cumsum()
            rows = ends.item(-1)
            here = [rank for rank in ranks if 0 <= rank - before < rows]
            places = ends.searchsorted([rank - before for rank in here], "right")
            found.update(zip(here, values[places].tolist(), strict=True))
            before += rows
        return found

    def outliers(self, q1: Fraction, q3: Fraction) -> int:
        """Rows more than one and a half interquartile ranges beyond the quartiles."""
        if self.lowest == self.highest:
            return 0
        reach = (q3 - q1) * OUTLIER_REACH
        low, high = max(q1 - reach, self.lowest), min(q3 + reach, self.highest)
        first, last = (
            (float(low), float(high)) if self._is_float else (math.ceil(low), math.floor(high))
        )
        return sum(
            int(counts[: values.searchsorted(first)].sum())
            + int(counts[values.searchsorted(last, "right") :].sum())
            for values, counts in self._parts()
        )

    def histogram(self) -> tuple[int, ...]:
        """Rows in bins of equal width; a few whole numbers get a bin each."""
        low, high = self.lowest, self.highest
        if low == high:
            return (self.rows,)
        if self._is_float:
            edges = [min(low + (high / BINS - low / BINS) * step, high) for step in range(1, BINS)]
        else:
            bins = min(BINS, int(high - low) + 1)
            edges = [low - (low - high) * step // bins for step in range(1, bins)]
        rows = np.zeros(len(edges) + 1, np.int64)
        for values, counts in self._parts():
            inner = values.searchsorted(np.array(edges, values.dtype))
            cuts = np.r_[0, inner, len(values)].tolist()
            used = [place for place, (start, end) in enumerate(pairwise(cuts)) if start < end]
            rows[used] += np.add.reduceat(counts, [cuts[place] for place in used])
        return tuple(rows.tolist())


def _dot(left: Array, right: Array) -> float:
    """Not through BLAS, whose own threads would compete with ours."""
    return float(np.einsum("i,i", left, right))


def as_numpy(values: pa.Array) -> Array:
    """Floats, or whole numbers of the last decimal place or the timestamp's unit."""
    if pa.types.is_floating(values.type):
        return values.to_numpy()
    if pa.types.is_decimal(values.type):
        return _unscaled(values)
    if values.type == pa.uint64() and (unsigned := values.to_numpy()).max() >= 2**63:
        return unsigned.astype(object)
    return values.cast(pa.int64()).to_numpy()


def narrowed(values: pa.Array) -> pa.Array:
    """SAP's amounts fit in half of the 16 bytes that they arrive in."""
    if not pa.types.is_decimal128(values.type) or values.type.precision > 18:
        return values
    narrow = pa.decimal64(values.type.precision, values.type.scale)
    words = np.ascontiguousarray(_unscaled(values))
    return pa.Array.from_buffers(narrow, len(values), [None, pa.py_buffer(words)])


def _unscaled(decimals: pa.Array) -> Array:
    width = decimals.type.byte_width
    data = decimals.buffers()[1][decimals.offset * width :][: len(decimals) * width]
    words = np.frombuffer(data, f"<i{min(width, 8)}").reshape(len(decimals), -1)
    if decimals.type.precision <= 18 or (words[:, 1:] == words[:, :1] >> 63).all():
        return words[:, 0].astype(np.int64, copy=False)
    raw = data.to_pybytes()
    pieces = (raw[start : start + width] for start in range(0, len(raw), width))
    return np.array([int.from_bytes(each, "little", signed=True) for each in pieces], object)


def to_float(number: Fraction | Number) -> float:
    try:
        return float(number) + 0.0  # -0.0 is the same value as 0.0
    except OverflowError:
        return math.inf if number > 0 else -math.inf


class NumberScale:
    """Turns the numbers that `as_numpy` made of one Arrow type back into text."""

    def __init__(self, stored: pa.DataType) -> None:
        self._is_float = pa.types.is_floating(stored)
        self._time_unit = stored.unit if pa.types.is_timestamp(stored) else None
        self.places = stored.scale if pa.types.is_decimal(stored) else 0
        self.unit = 10**self.places

    def are_whole(self, values: Array) -> bool:
        if self._is_float:
            return bool((values == np.trunc(values)).all())
        if self.unit >= 2**63:
            values = values.astype(object)
        return not self.places or not (values % self.unit).any()

    def texts(self, values: Array) -> list[str]:
        if self._is_float or self._time_unit:
            return list(map(self.text, values.tolist()))
        return [_decimal_text(each, self.places) for each in values.tolist()]

    def text(self, number: Fraction | Number) -> str:
        if self._is_float:
            return repr(to_float(number))
        if self._time_unit:
            return str(np.datetime_as_string(np.datetime64(int(number), self._time_unit), "auto"))
        whole, parts = number.as_integer_ratio()
        if parts == 1:
            return _decimal_text(whole, self.places)
        finer = whole * 10**INTERPOLATED_PLACES // parts
        return _decimal_text(finer, self.places + INTERPOLATED_PLACES).rstrip("0")


def _decimal_text(unscaled: int, places: int) -> str:
    if not places:
        return str(unscaled)
    digits = str(abs(unscaled)).zfill(places + 1)
    return f"{'-' if unscaled < 0 else ''}{digits[:-places]}.{digits[-places:]}"


class NumberBuffer(SpillBuffer):
    """Returns its counts in ascending order: sorted in memory, or merged from sorted runs on disk.

    With DuckDB's GROUP BY and ORDER BY in its place, profiling 10 million spilled numbers takes
    2.3 to 6 times as long.
    """

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._types: list[pa.DataType] = []  # of each run
        self._magnitudes: list[Number] = []
        self._in_memory: list[SortedCounts] = []

    def finish_sorting(self) -> NumberScale:
        """Call after the last `add`. Returns how to read the numbers of `parts`."""
        if not self._spilled:
            self._in_memory = [self._sorted()] if self._pieces else []
            return NumberScale(self._types[0] if self._types else pa.int64())
        if self._pieces:
            self._spill()
        scale = NumberScale(common_type(self._types))
        factors = [scale.unit // NumberScale(each).unit for each in self._types]
        widest = max(map(mul, self._magnitudes, factors))
        is_wide = isinstance(widest, int) and widest >= INT64_ROOM
        runs = [
            _rescaled(_read(path), factor, is_wide)
            for path, factor in zip(self._spilled, factors, strict=True)
        ]
        merged = self._write(_merged(runs))
        self.discard()
        self._spilled.append(merged)
        return scale

    def parts(self) -> Iterable[SortedCounts]:
        return _read(self._spilled[0]) if self._spilled else self._in_memory

    def _sorted(self) -> SortedCounts:
        values, counts = concatenated(self._taken())
        self._types.append(values.type)
        return SortedCounts.of(as_numpy(values), counts)

    def _spill(self) -> None:
        run = self._sorted()
        self._magnitudes.append(max(-run.values.item(0), run.values.item(-1), 1))
        self._spilled.append(self._write([run]))

    def _write(self, parts: Iterable[SortedCounts]) -> Path:
        path = self._workspace.new_path(".npy")
        with path.open("wb") as file:
            for part in parts:
                for start in range(0, len(part.values), CHUNK):
                    for array in part:
                        np.save(file, array[start : start + CHUNK])
        return path


def _read(path: Path) -> Iterator[SortedCounts]:
    """Numbers past int64 are pickled, which is safe in the run's private folder."""
    size = path.stat().st_size
    with path.open("rb") as file:
        while file.tell() < size:
            yield SortedCounts(np.load(file, allow_pickle=True), np.load(file))


def _rescaled(run: Iterator[SortedCounts], factor: int, is_wide: bool) -> Iterator[SortedCounts]:
    """Runs may differ in their decimal places, and in whether int64 holds them."""
    for values, counts in run:
        yield SortedCounts((values.astype(object) if is_wide else values) * factor, counts)


def _merged(runs: list[Iterator[SortedCounts]]) -> Iterator[SortedCounts]:
    """Merge sorted runs. All values up to the lowest last value of the chunks are in memory."""
    heads = {run: next(run) for run in runs}
    while heads:
        limit = min(head.values.item(-1) for head in heads.values())
        taken = []
        for run, (values, counts) in list(heads.items()):
            if values.item(0) > limit:
                continue
            cut = values.searchsorted(limit, "right")
            taken.append((values[:cut], counts[:cut]))
            if (
                rest := SortedCounts(values[cut:], counts[cut:])
                if cut < len(values)
                else next(run, None)
            ):
                heads[run] = rest
            else:
                del heads[run]
        yield SortedCounts.of(*map(np.concatenate, zip(*taken, strict=True)))
