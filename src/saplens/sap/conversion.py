r"""One conversion per field: from whatever type a source delivers to the form SAP stores.

Codes, dates and times stay text ("0001", "20240302", "134500"), so invalid ones survive, and
every spelling of the initial value becomes one. Numbers and packed timestamps become exact Arrow
numbers. Only an inverted date leaves its stored form: it becomes the date that it stands for.

These regular expressions mean the same to Python, RE2 and PostgreSQL: no look-ahead, \d or (?:.
"""

import re
from base64 import b16encode
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from enum import StrEnum
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from saplens.sap.definitions import INVERTED_DATE, PACKED_TIMESTAMP, FieldDefinition
from saplens.strings import packed, unpacked

Value = str | int | float | Decimal | date | time | datetime

INITIAL_DATE = "00000000"
OPEN_END = "99991231"
ISO_INSTANT = r"^\d{4}-(0[1-9]|1[0-2])-\d\d([ T]\d\d:\d\d:\d\d(\.\d{1,6})?)?$"

SPACE = r"[ \t\n\v\f\r]"

PLAIN_NUMBER = r"^[-+]?([0-9]{1,38}[.]?[0-9]{0,38}|[.][0-9]{1,38})$"
SCIENTIFIC_NUMBER = r"^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)[eE][-+]?[0-9]{1,3}$"
FLOAT_WORD = r"(?i)^[-+]?(nan|inf|infinity)$"

# How replicas spell what SAP stores as digits. Those digits are the groups from \1 on.
MIDNIGHT = "([ T]00:00:00([.]0+)?)?"
ISO_DATE = f"^([0-9]{{4}})-([0-9]{{2}})-([0-9]{{2}}){MIDNIGHT}$"
ISO_TIME = "^([0-9]{2}):([0-9]{2}):([0-9]{2})([.]0+)?$"
ISO_TIMESTAMP = (
    "^([0-9]{4})-([0-9]{2})-([0-9]{2})[ T]([0-9]{2}):([0-9]{2}):([0-9]{2})([.][0-9]+)?(Z|[+]00)?$"
)

# Inverted, the months are 87 to 98, so no date can be taken for an inverted one, nor the reverse.
INVERTED = "^[0-9]{4}[89][0-9]{3}$"

_YEAR = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_BY_FOUR = "(0[48]|[2468][048]|[13579][26])"
_DAY = "((0[1-9]|1[0-2])~(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])~(29|30)|(0[13578]|1[02])~31)"
_DATE = f"({_YEAR}~{_DAY}|([0-9]{{2}}{_BY_FOUR}|{_BY_FOUR}00)~02~29)"
_CLOCK = "([01][0-9]|2[0-3])~[0-5][0-9]~[0-5][0-9]"


class Kind(StrEnum):
    TEXT = "text"
    DIGITS = "digits"  # a code made of digits
    DATE = "date"
    TIME = "time"
    BINARY = "binary"  # shown in hexadecimal
    NUMBER = "number"  # an exact integer or decimal
    FLOAT = "float"
    TIMESTAMP = "timestamp"
    PACKED_TIMESTAMP = "packed timestamp"  # stored as a number, but no quantity

    @property
    def is_text(self) -> bool:
        return self not in NUMERIC_KINDS


STAY_TEXT = frozenset((Kind.TEXT, Kind.DIGITS, Kind.BINARY))
EXACT_KINDS = frozenset((Kind.NUMBER, Kind.PACKED_TIMESTAMP))  # held as integers or decimals
NUMERIC_KINDS = EXACT_KINDS | {Kind.FLOAT, Kind.TIMESTAMP}


SAP_TYPES = {
    Kind.DIGITS: "NUMC CLNT ACCP",
    Kind.DATE: "DATS DATN",
    Kind.TIME: "TIMS TIMN",
    Kind.BINARY: "RAW LRAW RSTR D16R D34R D16S D34S",
    Kind.NUMBER: "DEC CURR QUAN INT1 INT2 INT4 INT8 PREC D16D D34D D16N D34N",
    Kind.FLOAT: "FLTP",
}
KIND_OF = {name: kind for kind, names in SAP_TYPES.items() for name in names.split()}
KIND_OF_ARROW = (
    (pa.types.is_string, Kind.TEXT),
    (pa.types.is_integer, Kind.NUMBER),
    (pa.types.is_decimal, Kind.NUMBER),
    (pa.types.is_floating, Kind.FLOAT),
    (pa.types.is_date, Kind.DATE),
    (pa.types.is_time, Kind.TIME),
    (pa.types.is_timestamp, Kind.TIMESTAMP),
    (pa.types.is_binary, Kind.BINARY),
    (pa.types.is_large_binary, Kind.BINARY),
    (pa.types.is_fixed_size_binary, Kind.BINARY),
)


@dataclass(frozen=True, slots=True)
class Conversion:
    kind: Kind
    definition: FieldDefinition | None = None

    @classmethod
    def of(cls, definition: FieldDefinition | None, delivered: pa.DataType) -> Self:
        """The declared type wins; without one, the source's own type does."""
        declared = definition.datatype if definition else ""
        stored_as, delivered = definition.stored_as if definition else "", value_type(delivered)
        if stored_as == INVERTED_DATE or (stored_as and pa.types.is_date(delivered)):
            return cls(Kind.DATE, definition)
        if stored_as == PACKED_TIMESTAMP:
            return cls(Kind.PACKED_TIMESTAMP, definition)
        is_typed_stamp = declared == "DEC" and pa.types.is_timestamp(delivered)  # by a replica
        if declared not in ("", "UTCL") and not is_typed_stamp:
            return cls(KIND_OF.get(declared, Kind.TEXT), definition)
        definition = definition if declared else None
        for matches, kind in KIND_OF_ARROW:
            if matches(delivered):
                return cls(kind, definition)
        return cls(Kind.TEXT, definition)

    @property
    def initial(self) -> str:
        """SAP's empty value. A column that the dictionary doesn't know has only the blank."""
        if not self.definition:
            return ""
        if self.kind is Kind.DIGITS:
            return "0" * self.definition.length
        if self.kind in EXACT_KINDS or self.kind is Kind.FLOAT:
            return "0"
        return {Kind.DATE: "00000000", Kind.TIME: "000000"}.get(self.kind, "")

    @property
    def inverts(self) -> bool:
        field = self.definition
        return self.kind is Kind.DATE and field is not None and field.stored_as == INVERTED_DATE

    @property
    def pads_text(self) -> bool:
        """Whether digits that arrive as text get leading zeros. A built-in length may be wrong."""
        is_presumed = self.definition is not None and self.definition.has_built_in_type
        return self.kind is Kind.DIGITS and not is_presumed

    def is_stored(self, delivered: pa.DataType) -> bool:
        """Whether numbers or timestamps of this type need no conversion."""
        if self.kind in EXACT_KINDS:
            return pa.types.is_integer(delivered) or pa.types.is_decimal(delivered)
        if self.kind is Kind.TIMESTAMP:
            return pa.types.is_timestamp(delivered)
        return self.kind is Kind.FLOAT and delivered == pa.float64()

    def is_filled(self, stored: pa.Array) -> pa.BooleanArray:
        """Row for row, whether a stored value is other than the initial one."""
        if not self.kind.is_text:
            return pc.not_equal(stored, 0) if self.initial else stored.is_valid()
        if self.initial:
            return pc.not_equal(stored, self.initial)
        return pc.and_not(pc.not_equal(stored, ""), pc.ascii_is_space(stored))

    def __call__(self, raw: pa.Array) -> pa.Array:
        """Stored values, row for row. Text that is no number becomes null in a number field."""
        if pa.types.is_dictionary(raw.type):
            return self(raw.dictionary).take(raw.indices)
        if self.is_stored(raw.type):
            return raw
        if self.kind is Kind.TIMESTAMP:
            return _timestamps(as_text(raw))
        return self._codes(raw) if self.kind.is_text else self._numbers(raw)

    def _codes(self, raw: pa.Array) -> pa.Array:
        text = as_text(raw, self.kind)
        if pa.types.is_decimal(raw.type):
            text = pc.replace_substring_regex(text, r"^(\d+)\.0+$|^(0)E-\d+$", r"\1\2")
        blank = pc.ascii_is_space(text)
        if blank.true_count:
            text = pc.if_else(blank, "", text)
        if self.kind is Kind.DATE:
            text = pc.replace_substring_regex(text, ISO_DATE, r"\1\2\3")
        elif self.kind is Kind.TIME:
            text = pc.replace_substring_regex(text, ISO_TIME, r"\1\2\3")
        elif self.kind is Kind.BINARY and self.definition:
            text = _zeros_as("", text)
        if initial := self.initial:
            lost_zeros = self.pads_text or _is_number(raw)
            text = pad_digits(text, len(initial)) if lost_zeros else text
            text = _zeros_as(initial, text)
        elif self.definition and self.definition.conversion_exit == "ALPHA" and _is_number(raw):
            text = pad_digits(text, self.definition.length)
        return _uninverted(text) if self.inverts else text

    def _numbers(self, raw: pa.Array) -> pa.Array:
        if self.kind is Kind.FLOAT and pa.types.is_floating(raw.type):
            return raw.cast(pa.float64())
        decimals = self.definition.decimals if self.definition else 0
        if pa.types.is_boolean(raw.type):
            raw = raw.cast(pa.int8())
        elif pa.types.is_floating(raw.type):
            raw = _without_float_noise(raw, decimals)
        elif pa.types.is_timestamp(raw.type):
            raw = raw.cast(pa.timestamp(raw.type.unit))  # in UTC, as SAP has them
        text = pc.ascii_trim_whitespace(as_text(raw, Kind.TEXT))
        if self.kind is Kind.PACKED_TIMESTAMP:
            text = pc.replace_substring_regex(text, ISO_TIMESTAMP, r"\1\2\3\4\5\6\7")
        if self.initial:
            text = pc.if_else(pc.equal(text, ""), self.initial, text)
        return _floats(text) if self.kind is Kind.FLOAT else _decimals(text, decimals)


def joined_texts(parts: Iterable[pa.Array]) -> pa.Array:
    """A key of several fields as one text for each row."""
    return pc.binary_join_element_wise(*map(as_text, parts), "\x1f", null_handling="replace")


def as_text(raw: pa.Array, kind: Kind = Kind.TEXT) -> pa.Array:
    delivered = raw.type
    if delivered == pa.string():
        return raw
    if pa.types.is_boolean(delivered):
        return pc.if_else(raw, "X", "")
    if pa.types.is_timestamp(delivered) and kind in (Kind.DATE, Kind.TIME):
        raw = raw.cast(pa.date32() if kind is Kind.DATE else pa.time64("ns"), safe=False)
    elif pa.types.is_floating(delivered):
        whole = pc.and_(pc.equal(pc.trunc(raw), raw), pc.less(pc.abs(raw), 2.0**53))
        digits = raw.cast(pa.int64(), safe=False).cast(pa.string())
        return pc.if_else(whole, digits, raw.cast(pa.string()))
    elif Conversion.of(None, delivered).kind is Kind.BINARY:
        return _hexadecimal(raw.cast(pa.binary()))
    elif not _casts_to_text(delivered):
        return pa.array(map(_spelled_out, raw.to_pylist()), pa.string())
    return raw.cast(pa.string())


def pad_digits(text: pa.Array, length: int) -> pa.Array:
    """SAP's ALPHA rule: all-digit values get leading zeros, others stay as they are."""
    return pc.if_else(pc.ascii_is_decimal(text), pc.ascii_lpad(text, length, "0"), text)


def typed(stored: str, kind: Kind) -> Value:
    """A stored value as a Python date or number. One that doesn't fit its type stays text."""
    if kind in STAY_TEXT or not stored.isascii():  # Python reads the digits of any script
        return stored
    try:
        if kind is Kind.NUMBER and stored.lstrip("-").replace(".", "", 1).isdecimal():
            return Decimal(stored) if "." in stored else int(stored)
        if kind is Kind.FLOAT and "_" not in stored:
            return float(stored)
        if kind is Kind.TIMESTAMP:
            return datetime.fromisoformat(stored)
        if kind is Kind.PACKED_TIMESTAMP:
            return _unpacked_timestamp(stored)
        if kind is Kind.DATE and len(stored) == 8 and stored.isdecimal():
            return date.fromisoformat(stored)
        if kind is Kind.TIME and len(stored) == 6 and stored.isdecimal():
            return time.fromisoformat(stored) if stored != "240000" else "24:00:00"
    except (ValueError, InvalidOperation):
        pass
    return stored


def _unpacked_timestamp(stored: str) -> datetime | str:
    """Python keeps six of the seven places."""
    whole, _, fraction = stored.partition(".")
    if not (whole + fraction).isdecimal() or len(whole := whole.zfill(14)) > 14 or whole[8:] > "24":
        return stored
    return datetime.fromisoformat(f"{whole[:8]}T{whole[8:]}.{fraction or 0}")


def _uninverted(text: pa.Array) -> pa.Array:
    """The real date of an inverted one, unless a replica has converted it already."""
    digits = pc.if_else(pc.match_substring_regex(text, INVERTED), text, None).cast(pa.int32())
    return pc.coalesce(pad_digits(pc.subtract(99_999_999, digits).cast(pa.string()), 8), text)


def _zeros_as(initial: str, text: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(pc.ascii_ltrim(text, "0"), ""), initial, text)


def _is_number(raw: pa.Array) -> bool:
    return Conversion.of(None, raw.type).kind in (Kind.NUMBER, Kind.FLOAT)


def _casts_to_text(delivered: pa.DataType) -> bool:
    opaque = isinstance(delivered, pa.BaseExtensionType) or pa.types.is_binary_view(delivered)
    is_span = pa.types.is_interval(delivered) or pa.types.is_duration(delivered)
    return not (opaque or is_span or pa.types.is_nested(delivered))


def _hexadecimal(raw: pa.BinaryArray) -> pa.Array:
    data, offsets = unpacked(raw)
    text = packed(b16encode(data.data), 2 * offsets)
    return pc.if_else(raw.is_valid(), text, None) if raw.null_count else text


def _spelled_out(value: object) -> str | None:
    if isinstance(value, bytes):
        return value.hex().upper()
    if isinstance(value, timedelta):  # how MySQL and pandas hold a time of day
        return str(value).removeprefix("0 days ").zfill(8)
    return None if value is None else str(value)


def _without_float_noise(floats: pa.Array, decimals: int) -> pa.Array:
    """0.30000000000000004 in a two-decimal field is 0.30; 0.305 is not."""
    tolerance = 2e-7 if floats.type == pa.float32() else 1e-15
    floats = floats.cast(pa.float64())
    rounded = pc.round(floats, decimals)
    noise = pc.less_equal(
        pc.abs(pc.subtract(floats, rounded)), pc.multiply(pc.abs(floats), tolerance)
    )
    return pc.if_else(noise, rounded, floats)


def _timestamps(text: pa.Array) -> pa.Array:
    """What is no instant, such as PostgreSQL's infinity, becomes null."""
    with suppress(pa.ArrowInvalid):
        return _null_if_blank(text).cast(pa.timestamp("us"))
    text = pc.replace_substring_regex(text, r"(Z|\+00)$", "")
    fits = pc.match_substring_regex(text, ISO_INSTANT)
    return pc.if_else(fits, text, None).cast(pa.timestamp("us"))


def _floats(text: pa.Array) -> pa.Array:
    with suppress(pa.ArrowInvalid):  # its cast checks a number's form far faster than a regex
        return _null_if_blank(text).cast(pa.float64())
    fits = pc.match_substring_regex(text, f"{PLAIN_NUMBER}|{SCIENTIFIC_NUMBER}|{FLOAT_WORD}")
    return pc.if_else(fits, text, None).cast(pa.float64())


def _null_if_blank(text: pa.Array) -> pa.Array:
    blank = pc.equal(text, "")
    return pc.if_else(blank, None, text) if blank.true_count else text


def _decimals(text: pa.Array, decimals: int) -> pa.Array:
    """Exact decimals, with more places than declared where the values have them."""
    if _longest(text) <= 38 and not _longest(pc.ascii_trim(text, "+-.0123456789")):
        with suppress(pa.ArrowInvalid):
            return _plain_decimals(_null_if_blank(text), decimals)
    scientific = pc.fill_null(pc.match_substring_regex(text, SCIENTIFIC_NUMBER), False)
    plain = [format(Decimal(each), "f") for each in text.filter(scientific).to_pylist()]
    text = pc.replace_with_mask(text, scientific, pa.array(plain, pa.string()))
    text = pc.replace_substring_regex(text, r"(\.[0-9]+?)0+$", r"\1")  # they would widen the type
    fits = pc.match_substring_regex(text, PLAIN_NUMBER)
    return _plain_decimals(pc.if_else(fits, text, None), decimals)


def _plain_decimals(text: pa.Array, decimals: int) -> pa.Array:
    fractions = pc.ascii_rtrim(pc.ascii_ltrim(text, "+-0123456789"), "0")  # ".5", "." or ""
    return text.cast(decimal_type(_longest(text), max(decimals, _longest(fractions) - 1)))


def _longest(text: pa.Array) -> int:
    return pc.max(pc.binary_length(text)).as_py() or 0


def value_type(arrow_type: pa.DataType) -> pa.DataType:
    return arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type


def decimal_type(whole_digits: int, scale: int) -> pa.DataType:
    return pa.decimal128(38, scale) if whole_digits + scale <= 38 else pa.decimal256(76, scale)


def common_type(types: Sequence[pa.DataType]) -> pa.DataType:
    """One type for batches of a field, whose decimals may differ in their places."""
    if all(each == types[0] for each in types):
        return types[0]
    scale = max(getattr(each, "scale", 0) for each in types)
    wide = any(map(pa.types.is_decimal256, types))
    return decimal_type(76 if wide else 0, scale)


def real_date(separator: str = "") -> str:
    return _DATE.replace("~", separator)


def real_time(separator: str = "") -> str:
    """SAP accepts 240000 as the end of a day."""
    return f"({_CLOCK}|24~00~00)".replace("~", separator)


def real_timestamp() -> str:
    return f"{real_date()}{_CLOCK.replace('~', '')}([.][0-9]+)?"


def real_inverted_date() -> str:
    """`real_date` with each digit taken from 9. A range turns round, and a count stays."""

    def complement(part: re.Match[str]) -> str:
        return part[0] if part[0][0] == "{" else nines_complement(part[0][::-1])

    return re.sub(r"\{\d\}|\d-\d|\d", complement, real_date())


def nines_complement(text: str) -> str:
    return text.translate(str.maketrans("0123456789", "9876543210"))
