"""Between Arrow's numbers and timestamps, NumPy's plain ones, and their stored text."""

import math
from fractions import Fraction

import numpy as np
import pyarrow as pa

from saplens.profiling.distribution import Array, Number

INTERPOLATED_PLACES = 2  # a percentile lies some hundredths of the way between two values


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


class Scale:
    """Reads what `as_numpy` made of one Arrow type."""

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
