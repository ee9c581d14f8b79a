"""The checks that judge each filled, stored value by itself."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saplens import checks
from saplens.checks import Check, Severity
from saplens.profiling.shapes import with_clue, with_odd_ends
from saplens.sap.conversion import Conversion, Kind, common_type, decimal_type
from saplens.sap.dates import days_of, is_time, moments_of
from saplens.sap.definitions import FieldDefinition, FixedValue
from saplens.strings import Marks

PACKED = ("DEC", "CURR", "QUAN")


@dataclass(frozen=True, eq=False)
class ValueCheck:
    check: Check
    applies: Callable[[Kind, FieldDefinition | None], object]
    flags: Callable[[pa.Array, Conversion], pa.BooleanArray]  # true for the values that it finds
    suspects: Callable[[pa.Array], Marks] | None = None  # marks their shapes, to skip the others


def severity_in(field: FieldDefinition | None, check: Check) -> Severity:
    """SAP's releases differ, so a built-in type gives no error, and built-in values no warning."""
    if field and check is checks.OUTSIDE_DOMAIN and "values" in field.built_in:
        return Severity.INFO
    is_presumed = field and field.has_built_in_type and check.severity is Severity.ERROR
    return Severity.WARNING if is_presumed else check.severity


def _too_long(values: pa.Array, conversion: Conversion) -> pa.BooleanArray:
    assert conversion.definition
    length = conversion.definition.length
    if conversion.kind is Kind.NUMBER:
        limit = pa.scalar(Decimal(10 ** max(length - conversion.definition.decimals, 0)))
        digits = limit.type.precision + getattr(values.type, "scale", 0)
        if digits > 38:  # Arrow would not widen the type by itself
            limit = limit.cast(pa.decimal256(limit.type.precision))
        return pc.greater_equal(pc.abs(values), limit)
    too_long = pc.greater(pc.utf8_length(values), length)
    if conversion.kind is Kind.DIGITS:  # the others count as non-digits
        return pc.and_(too_long, pc.ascii_is_decimal(values))
    return too_long


def _has_length(kind: Kind, field: FieldDefinition | None) -> object:
    if not field or not field.length or field.has_built_in_type:
        return False
    if field.datatype in PACKED:
        return kind is Kind.NUMBER  # and not left as text
    return kind is Kind.DIGITS or kind is Conversion.of(field, pa.string()).kind is Kind.TEXT


def stored_fixed_values(conversion: Conversion) -> list[FixedValue]:
    """The domain's fixed values as a text field stores them: 1 is 01 in a NUMC of two."""
    fixed = conversion.definition.fixed_values if conversion.definition else ()
    lows, highs = _bounds(conversion)
    return [
        FixedValue(str(low), str(high) if each.high else "", each.text)
        for each, low, high in zip(fixed, lows.to_pylist(), highs.to_pylist(), strict=True)
    ]


@lru_cache(maxsize=1024)
def _bounds(conversion: Conversion) -> tuple[pa.Array, pa.Array]:
    fixed = conversion.definition.fixed_values if conversion.definition else ()
    texts = [each.low for each in fixed] + [each.high or each.low for each in fixed]
    stored = conversion(pa.array(texts, pa.string()))
    return stored[: len(fixed)], stored[len(fixed) :]


def _outside_domain(values: pa.Array, conversion: Conversion) -> pa.BooleanArray:
    lows, highs = _bounds(conversion)
    if conversion.kind is Kind.NUMBER:
        common = common_type([values.type, lows.type, decimal_type(0, 0)])
        values, lows, highs = (each.cast(common) for each in (values, lows, highs))
    intervals = (
        pc.and_(pc.greater_equal(values, low), pc.less_equal(values, high))
        for low, high in zip(lows, highs, strict=True)
        if low != high and low.is_valid and high.is_valid
    )
    return pc.invert(reduce(pc.or_, intervals, pc.is_in(values, lows)))


# The summaries find invalid numbers and rare patterns themselves, as those need more than a value.
VALUE_CHECKS = (
    ValueCheck(
        checks.INVALID_DATE,
        lambda kind, _: kind is Kind.DATE,
        lambda values, _: pa.array(np.isnat(days_of(values))),
    ),
    ValueCheck(
        checks.INVALID_TIME,
        lambda kind, _: kind is Kind.TIME,
        lambda values, _: pa.array(~is_time(values)),
    ),
    ValueCheck(
        checks.INVALID_TIMESTAMP,
        lambda kind, _: kind is Kind.PACKED_TIMESTAMP,
        lambda values, _: pa.array(np.isnat(moments_of(values))),
    ),
    ValueCheck(
        checks.NON_DIGITS,
        lambda kind, _: kind is Kind.DIGITS,
        lambda values, _: pc.invert(pc.ascii_is_decimal(values)),
    ),
    ValueCheck(checks.TOO_LONG, _has_length, _too_long),
    ValueCheck(
        checks.OUTSIDE_DOMAIN,
        lambda kind, field: field and field.fixed_values and (kind.is_text or kind is Kind.NUMBER),
        _outside_domain,
    ),
    ValueCheck(
        checks.STRAY_SPACES,
        lambda kind, _: kind is Kind.TEXT,
        lambda values, _: pc.not_equal(pc.utf8_trim_whitespace(values), values),
        with_odd_ends,
    ),
    ValueCheck(
        checks.BAD_ENCODING,
        lambda kind, _: kind is Kind.TEXT,
        lambda values, _: pc.match_substring(values, "\ufffd"),
        lambda shapes: with_clue(shapes, "\ufffd"),
    ),
)


@lru_cache(maxsize=4096)
def checks_for(conversion: Conversion) -> tuple[ValueCheck, ...]:
    return tuple(
        each for each in VALUE_CHECKS if each.applies(conversion.kind, conversion.definition)
    )
