"""Numbers as people save them: 1.234,56-, (1,234.56), and /3.74340 for an indirect quotation."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from saplens.connectors.files.values.base import ValueFormat, holds, mapped, shapes, trimmed
from saplens.sap.conversion import FLOAT_WORD, Kind
from saplens.sap.definitions import FieldDefinition
from saplens.sap.meaning import Category

GAPS = " \u00a0\u202f'\u2019"  # between thousands in France and Switzerland
SIGNS = "+-\u2212/() "
SIGNED = re.compile(r"\+?([\d.,].*[\d.,]|\d)|(?:[-\u2212/] ?(.+)|(.+?) ?[-\u2212]|\((.+)\))")
MARKS = {"point": (".", ","), "comma": (",", ".")}  # the decimal mark, then that of thousands
EXTREME = r"[eE][-+]?0*([2-9]\d|[1-9]\d\d)$"  # no exact decimal type reaches so far
MOST_DIGITS = 38
FLOAT_DIGITS = 15  # any number with no more digits than this survives as a float
FRACTION = r"[.,](\d\d+|[1-9])[-) ]*$"
LONG_FRACTION = re.compile(r"[.,]\d{12}")
TWO_WAY = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
# Excel's zero for accountants, and its errors, which are counted as invalid.
NO_FIGURE = re.compile(r"^(-|#(N/A|NV|N/D|DIV/\d!|[A-Z¡¿]+[!?]))$")
DOTTED = re.compile(r"\d\d?(\.\d{1,3})?")
# As a float prints: 15 digits or more, of which several are decimals, or next to nothing.
NOISY = re.compile(r"^-?(\d*[.,]\d{12,}|\d{3,}[.,]\d{8,}|\d{8,}[.,]\d{5,}|\d[.,]\d{9,}[eE]-\d\d)$")
MONEY_DECIMALS = 3
NOISE, RELATIVE_NOISE = Decimal("1e-9"), Decimal("1e-13")
UNSIGNED = {
    name: re.compile(
        rf"(?=.*\d)(\d*|9\d{{0,2}}([{thousands}{GAPS}]\d{{3}})+|9\d?(,\d\d)+,\d{{3}}(?![,\d]))"
        rf"([{mark}]\d*)?([eE][-+]?\d{{1,3}})?"
    )
    for name, (mark, thousands) in MARKS.items()
}
# Without a dictionary: 0001, 12E3, a telephone number, an IP address and 1. are no numbers.
CODE = re.compile(r"0\d+(\.\d*)?|\d+[eE]\d+|\+[\d ]{8,}|\d{1,3}(\.\d{3}){3}|.*[.,]|[.,]?[eE].*")


class NumberShape(NamedTuple):
    marks: frozenset[str]  # the decimal marks under which it is a number
    negative: bool = False
    two_way: bool = False  # like 1.100
    plain: bool = False  # as SAP's databases write it, if the mark is a point


@lru_cache(maxsize=4096)
def read_shape(shape: str) -> NumberShape:
    if re.match(FLOAT_WORD, shape):
        return NumberShape(frozenset(MARKS), plain=True)
    if not (signed := SIGNED.fullmatch(shape)):
        return NumberShape(frozenset())
    digits = next(filter(None, signed.groups()))
    marks = frozenset(
        name for name, value_format in UNSIGNED.items() if value_format.fullmatch(digits)
    )
    two_way = len(marks) == 2 and ("." in digits or "," in digits)
    plain = bool(re.fullmatch(r"-?\d*\.?\d*([eE][-+]?\d+)?", shape))
    return NumberShape(marks, negative=not signed[1], two_way=two_way, plain=plain)


class NumberFormat(ValueFormat):
    kind = Kind.NUMBER
    option_name = "decimal_mark"
    choices = frozenset(MARKS)

    def __init__(self, field: FieldDefinition | None = None) -> None:
        super().__init__(field)
        self._has_fractions = False
        self._has_real_fractions = False  # other than the .0 that pandas adds to codes
        self._shapes: set[NumberShape] = set()
        self._has_long_fractions = False
        self._all_are_floats = field is None
        self._has_noise = self._has_float_words = self._has_dashes = False
        self._all_long_are_noise = True
        self._has_short_values = False
        self._dotted: set[str] | None = None if field else set()  # while all are like 1.10

    def observe(self, values: pa.Array) -> None:
        shaped = shapes(values)
        spelled = shaped.dictionary.to_pylist()
        if any(map(NO_FIGURE.fullmatch, spelled)):
            self._has_dashes |= "-" in spelled
            values = values.filter(pc.invert(pc.match_substring_regex(values, NO_FIGURE.pattern)))
            if len(values):
                self.observe(values)
            return
        for text in spelled:
            self._shapes.add(shape := read_shape(text))
            self.fits &= bool(shape.marks) and _is_surely_number(text)
            self.possible &= shape.marks or self.choices
            self.is_ambiguous |= shape.two_way
            self._has_fractions |= "E+" not in text and not text.lstrip("-").isdecimal()
            self._has_long_fractions |= bool(LONG_FRACTION.search(text))
            if re.match(FLOAT_WORD, text):
                self.kind, self._has_float_words = Kind.FLOAT, True
        self._observe_noise(values, spelled)
        if self._dotted is not None and all(map(DOTTED.fullmatch, spelled)):
            self._dotted.update(values.filter(pc.match_substring(values, ".")).unique().to_pylist())
        else:
            self._dotted = None
        if self._all_are_floats and self.fits and max(map(len, spelled)) > FLOAT_DIGITS:
            self._all_are_floats = _are_floats(values)
        if self._has_fractions and not self._has_real_fractions and self.fits:
            self._has_real_fractions = pc.any(pc.match_substring_regex(values, FRACTION)).as_py()
        if self.kind is not Kind.FLOAT and any(has_e := ["e" in each.lower() for each in spelled]):
            scientific = values.filter(pa.array(has_e).take(shaped.indices))
            if pc.match_substring_regex(scientific, EXTREME).true_count:
                self.kind = Kind.FLOAT

    def _observe_noise(self, values: pa.Array, spelled: list[str]) -> None:
        self._has_short_values |= any(not NOISY.search(e) and e.strip("0.,") for e in spelled)
        if any(map(NOISY.search, spelled)):
            self._has_noise = True
            if self._all_long_are_noise and not self.field:
                long_ones = values.filter(pc.match_substring_regex(values, NOISY.pattern))
                self._all_long_are_noise = all(
                    not NOISY.search(_without_noise(each.as_py(), MONEY_DECIMALS))
                    for each in long_ones
                )

    @property
    def _decimals(self) -> int | None:
        """The number of decimals to round to, if the column has floating-point noise."""
        if not self._has_noise or (self.field and self.field.datatype == "FLTP"):
            return None
        if self.field:  # a displayed amount may have more decimals than the stored one
            return max(self.field.decimals, MONEY_DECIMALS)
        return MONEY_DECIMALS if self._all_long_are_noise and self._has_short_values else None

    def for_meaning(self, category: Category) -> ValueFormat:
        """1.1 beside 1.10 are two codes, unless the header says that they measure something."""
        dotted = [each for each in self._dotted or () if each.rstrip("0")[-1] != "."]
        is_measure = category in (Category.AMOUNT, Category.QUANTITY, Category.NUMBER)
        are_codes = len({each.rstrip("0") for each in dotted}) < len(dotted) and not is_measure
        return ValueFormat() if are_codes else self

    @property
    def is_punctuated(self) -> bool:
        return self._has_real_fractions

    def finalized(self) -> ValueFormat:
        """0.30000000000000004 was a float before it was saved, and is far quicker as one."""
        if not (self._shapes or self.field):
            return ValueFormat()
        if self._decimals is not None and not self._has_float_words:
            self.kind = Kind.NUMBER
        elif self._has_long_fractions and self._all_are_floats and self.fits:
            self.kind = Kind.FLOAT
        return self

    def restore(self, values: pa.Array) -> pa.Array:
        text = trimmed(values)
        if self._has_dashes:
            self.repairs.add("Read a lone dash as an empty cell")
            text = pc.if_else(pc.equal(text, "-"), "", text)
        if (decimals := self._decimals) is not None:
            is_long = pc.match_substring_regex(text, NOISY.pattern)
            exact = mapped(text.filter(is_long), lambda each: _without_noise(each, decimals))
            if not exact.equals(text.filter(is_long)):
                self.repairs.add("Rounded away a float's noise")
            return self._with_point(pc.replace_with_mask(text, is_long, exact))
        return self._with_point(text)

    def _with_point(self, text: pa.Array) -> pa.Array:
        if self._shapes and not any(map(self._mark, self._shapes)):
            return text
        shaped = shapes(text)
        spelled = shaped.dictionary.to_pylist()
        found = list(map(read_shape, spelled))
        marks = list(map(self._mark, found))
        self._record([each for each, mark in zip(spelled, marks, strict=True) if mark], marks)
        digits = restored = pc.utf8_trim(text, SIGNS)
        for name in MARKS.keys() & marks:
            chosen = pa.array([mark == name for mark in marks]).take(shaped.indices)
            restored = pc.if_else(chosen, _with_point(digits, name), restored)
        signs = pa.array(["-" if shape.negative else "" for shape in found]).take(shaped.indices)
        changed = pa.array([bool(mark) for mark in marks]).take(shaped.indices)
        return pc.if_else(changed, pc.binary_join_element_wise(signs, restored, ""), text)

    def damaged(self, values: pa.Array) -> pa.Array | None:
        """Among measurements, 1.5E+15 is how the number was meant."""
        measured = self.field.datatype == "FLTP" if self.field else self._has_fractions
        return None if measured else super().damaged(values)

    def _mark(self, shape: NumberShape) -> str:
        """The decimal mark of the values that need restoring."""
        if not shape.marks:
            return ""
        mark = self.choice if shape.two_way and self.choice else max(shape.marks)
        return "" if shape.plain and mark == "point" else mark

    def _record(self, changed: list[str], marks: list[str]) -> None:
        if "comma" in marks:
            self.repairs.add("Read numbers with a decimal comma")
        elif any("," in shape for shape in changed):
            self.repairs.add("Read numbers with commas between thousands")
        if any(shape.startswith("/") for shape in changed):
            self.repairs.add("Read rates quoted with a slash as negative, as SAP stores them")


def _is_surely_number(shape: str) -> bool:
    return not CODE.fullmatch(shape) and len(shape) <= MOST_DIGITS


def _without_noise(text: str, decimals: int) -> str:
    """0.30000000000000004 is 0.3. A value with real digits beyond `decimals` stays as it is."""
    try:
        number = Decimal(text.replace(",", "."))
        rounded = round(number, decimals)
    except ArithmeticError:
        return text
    if abs(number - rounded) > min(
        NOISE + abs(number) * RELATIVE_NOISE, Decimal(10) ** -decimals / 5
    ):
        return text
    plain = unambiguous(f"{rounded.normalize() + 0:f}")
    return plain.replace(".", ",") if "," in text else plain


def unambiguous(number: str) -> str:
    """For a number whose point is known to be decimal: 1.125 could be read as 1125."""
    return f"{number}0" if TWO_WAY.fullmatch(number) else number


def _are_floats(values: pa.Array) -> bool:
    """Whether each value comes back from a float with every digit."""
    long_ones = values.filter(pc.greater(pc.binary_length(values), FLOAT_DIGITS))
    if holds(long_ones, ","):
        long_ones = pc.replace_substring(long_ones, ",", ".")
    try:
        again = long_ones.cast(pa.float64()).cast(pa.string())
    except pa.ArrowInvalid:
        return False
    differ = pc.not_equal(again, long_ones)  # perhaps only in spelling: 1e-05 and 0.00001
    pairs = zip(again.filter(differ), long_ones.filter(differ), strict=True)
    return all(Decimal(one.as_py()) == Decimal(other.as_py()) for one, other in pairs)


def _with_point(digits: pa.Array, name: str) -> pa.Array:
    mark, thousands = MARKS[name]
    digits = pc.replace_substring_regex(digits, f"[{thousands}{GAPS}]", "")
    return pc.replace_substring(digits, mark, ".")
