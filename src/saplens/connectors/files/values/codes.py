"""Codes and texts, which spreadsheets and pandas damage by taking them for numbers."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from saplens.connectors.files.values.base import ValueFormat, holds, mapped, shapes, trimmed
from saplens.sap.conversion import pad_digits
from saplens.sap.definitions import SAP_LANGUAGE, FieldDefinition

ZEROS_RESTORED = "Restored leading zeros"
POINT_REMOVED = "Removed the .0 that pandas adds to codes"
MARKS_REMOVED = "Removed the marks between thousands from codes"
FLOATED = r"^(\d+)[.,]0$"
GROUPED = "^[1-9][0-9]{0,2}([., \xa0\u202f][0-9]{3})+$"
BELOW_THOUSAND = r"^[1-9]?\d{1,2}$"
EXPONENT = r"^[1-9]([.,]\d+)?(E\+(0[89]|[1-9]\d)|e\+(1[5-9]|[2-9]\d))$"
ROUNDED_THEN_FLOATED = r"^\d{6,}0{6}\.0$"  # 2.02E+13, saved again by pandas
FLAGS = {"TRUE": "X", "FALSE": "", "WAHR": "X", "FALSCH": ""}


class CodeFormat(ValueFormat):
    """A text field of the dictionary. Only what is certain is repaired; spaces are data."""

    field: FieldDefinition

    def __init__(self, field: FieldDefinition) -> None:
        super().__init__(field)
        self._has_zeros = False  # then a short value didn't lose its own
        self._all_floated = True
        self._longest = 0
        self._may_be_grouped = True
        self._is_too_long = False

    def observe(self, values: pa.Array) -> None:
        if self.field.conversion_exit == "ALPHA" and not self._has_zeros:
            self._has_zeros = _has_leading_zeros(values)
        if self._all_floated:
            floated = f"{FLOATED}|{EXPONENT}"
            self._all_floated = holds(values, "0") and _all_match(values, floated)
            self._longest = max(self._longest, pc.max(pc.binary_length(values)).as_py())
        if self._may_be_grouped:  # certain once a code fits the field only without its marks
            is_number = _all_match(values, f"{GROUPED}|{BELOW_THOUSAND}")
            self._may_be_grouped = is_number and self._fits(_without_marks(values))
            self._is_too_long |= is_number and not self._fits(values)

    def restore(self, values: pa.Array) -> pa.Array:
        field = self.field
        if self._may_be_grouped and self._is_too_long:
            values = self._repair(values, _without_marks(values), MARKS_REMOVED)
        if self._is_floated or field.conversion_exit == "ALPHA":
            values = self._repair(values, _without_point(values), POINT_REMOVED)
        if field.conversion_exit == "ALPHA" and not self._has_zeros:
            values = self._repair(values, pad_digits(values, field.length), ZEROS_RESTORED)
        if field.length == 1 or field.fixed_values:
            values = mapped(values, self._code)
        return values

    def damaged(self, values: pa.Array) -> pa.Array | None:
        if not (self._is_floated or holds(values, "+")):
            return None
        return pc.match_substring_regex(values, f"{EXPONENT}|{ROUNDED_THEN_FLOATED}")

    @property
    def _is_floated(self) -> bool:
        """Whether pandas added .0 to every code. Short versions such as 1.0 are left alone."""
        has_room = self._longest + 2 <= self.field.length
        return self._all_floated and self._longest > 0 and (self._longest > 4 or not has_room)

    def _fits(self, values: pa.Array) -> bool:
        return bool(pc.max(pc.utf8_length(values)).as_py() <= self.field.length)

    def _code(self, text: str) -> str:
        field, word = self.field, text.strip().upper()
        if field.datatype == "LANG" and word in SAP_LANGUAGE:
            self.repairs.add("Read two-letter languages as SAP's one-letter codes")
            return SAP_LANGUAGE[word]
        if field.length == 1 and word in FLAGS:
            self.repairs.add("Read True and False as X and blank")
            return FLAGS[word]
        padded = text.zfill(field.length) if text.isdecimal() else text
        if self._is_allowed(padded) and not self._is_allowed(text):
            self.repairs.add(ZEROS_RESTORED)
            return padded
        return text

    def _is_allowed(self, text: str) -> bool:
        return any(text == each.low for each in self.field.fixed_values)

    def _repair(self, before: pa.Array, after: pa.Array, repair: str) -> pa.Array:
        if not after.equals(before):
            self.repairs.add(repair)
        return after


class DigitsFormat(CodeFormat):
    """NUMC and similar types always fill their length, so their leading zeros are certain."""

    def observe(self, values: pa.Array) -> None:
        if self.field.has_built_in_type and not self._has_zeros:  # the length may be another
            self._has_zeros = _has_leading_zeros(values)

    def restore(self, values: pa.Array) -> pa.Array:
        values = trimmed(values)
        if not all(each.isdecimal() for each in shapes(values).dictionary.to_pylist() if each):
            values = self._repair(values, _without_point(values), POINT_REMOVED)
            values = self._repair(values, _without_marks(values), MARKS_REMOVED)
        if self._has_zeros:
            return values
        return self._repair(values, pad_digits(values, self.field.length), ZEROS_RESTORED)


def _has_leading_zeros(values: pa.Array) -> bool:
    return bool(pc.match_substring_regex(values, r"^0\d+$").true_count)


def _all_match(values: pa.Array, pattern: str) -> bool:
    """The first value nearly always decides."""
    first_fits = re.search(pattern, values[0].as_py())
    return bool(first_fits) and not pc.match_substring_regex(values, pattern).false_count


def _without_point(values: pa.Array) -> pa.Array:
    has_mark = holds(values, ".") or holds(values, ",")
    return pc.replace_substring_regex(values, FLOATED, r"\1") if has_mark else values


def _without_marks(values: pa.Array) -> pa.Array:
    bare = pc.replace_substring_regex(values, r"\D", "")
    return pc.if_else(pc.match_substring_regex(values, GROUPED), bare, values)
