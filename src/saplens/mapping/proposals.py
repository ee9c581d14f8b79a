"""What is proposed for each column in the warehouse: its type, its conversion and its name."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache
from itertools import chain, count
from typing import NamedTuple

from saplens.joins.currency import UnitSource
from saplens.mapping.decisions import LONGEST_NAME
from saplens.results import ColumnProfile
from saplens.sap import catalogue
from saplens.sap.conversion import Conversion, Kind

MOST_DIGITS = 38  # of a decimal, in DuckDB and Oracle
CURRENCY_PLACES = 5  # the most that TCURX gives a currency
UNKNOWN_PLACES = 10
CHECKBOX_DOMAINS = ("XFELD", "XFLAG", "CHECKBOX", "FLAG", "BOOLE")
CHECKBOX_VALUES = {"", "X"}
INTEGERS = ("INT1", "INT2", "INT4", "INT8", "PREC")

SPELLED_OUT = str.maketrans(
    {"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "æ": "ae", "ł": "l", "ı": "i", "'": "", "’": ""}
    | {"%": " percent ", "&": " and "}
)
# Labels that would need quotes in every query, or that a database keeps for its own columns.
RESERVED = frozenset(
    re.findall(
        r"\w+",
        """access all and as case check column comment ctid current date default desc end file from
        group in index is key level limit mode not number of on option or order position primary
        range references resource row rowid rownum rows select session size start table tableoid
        time timestamp to type user value values view where xmax xmin""",
    )
)


class BaseType(StrEnum):
    TEXT = "text"
    BOOLEAN = "boolean"
    DATE = "date"
    TIME = "time"
    TIMESTAMP = "timestamp"
    INTEGER = "integer"
    BIGINT = "bigint"
    DECIMAL = "decimal"
    DOUBLE = "double"
    BINARY = "binary"


class ConversionRule(StrEnum):
    """A conversion, in the words of the Mapping sheet."""

    NONE = "as stored"
    KEY = "as stored, a blank too"
    TEXT = "blank to NULL"
    DIGITS = "keep leading zeros"
    CHECKBOX = "X to true, blank to false"
    DATE = "initial and invalid dates to NULL"
    INVERTED_DATE = "inverted date to date; initial and invalid ones to NULL"
    TIME = "invalid times to NULL"
    PACKED_TIMESTAMP = "to a timestamp in UTC; 0 and invalid ones to NULL"
    NUMBER = "to a number"
    AMOUNT = "currency shift"
    DISPLAYED_AMOUNT = "not shifted, as the source holds it as displayed"
    UNKNOWN_AMOUNT = "not shifted, as the source's form is unknown: see --amounts"
    STORED_AMOUNT = "not shifted, as its currency was not found"


class TargetType(NamedTuple):
    base: BaseType
    rule: ConversionRule = ConversionRule.NONE
    length: int = 0  # characters or digits; 0 for no limit
    scale: int = 0
    currency: UnitSource | None = None
    form: str = "stored"  # of an amount in the source

    @property
    def type(self) -> str:
        if self.base is BaseType.DECIMAL:
            return f"decimal({self.length},{self.scale})"
        return f"varchar({self.length})" if self.length else str(self.base)

    @property
    def conversion(self) -> str:
        if self.currency and self.rule is ConversionRule.AMOUNT:
            return f"{self.rule} by {self.currency.table}-{self.currency.field}"
        return str(self.rule)


BY_KIND = {
    Kind.DATE: TargetType(BaseType.DATE, ConversionRule.DATE),
    Kind.TIME: TargetType(BaseType.TIME, ConversionRule.TIME),
    Kind.TIMESTAMP: TargetType(BaseType.TIMESTAMP),
    Kind.PACKED_TIMESTAMP: TargetType(BaseType.TIMESTAMP, ConversionRule.PACKED_TIMESTAMP),
    Kind.FLOAT: TargetType(BaseType.DOUBLE, ConversionRule.NUMBER),
    Kind.BINARY: TargetType(BaseType.BINARY),
}


def target_of(column: ColumnProfile, currency: UnitSource | None = None) -> TargetType:
    """The declared type, widened where the profile found values that exceed it."""
    if column.kind is Kind.DATE and Conversion(column.kind, column.declared).inverts:
        return TargetType(BaseType.DATE, ConversionRule.INVERTED_DATE)
    if column.kind in BY_KIND:
        return BY_KIND[column.kind]
    if column.kind is Kind.NUMBER:
        return _number(column, currency)
    if is_checkbox(column) and not is_key(column):
        return TargetType(BaseType.BOOLEAN, ConversionRule.CHECKBOX)
    declared = _documented_length(column)
    length = max(declared, column.lengths.longest if column.lengths else 0) if declared else 0
    if column.kind is Kind.DIGITS and declared:
        return TargetType(BaseType.TEXT, ConversionRule.DIGITS, length)
    return TargetType(
        BaseType.TEXT, ConversionRule.KEY if is_key(column) else ConversionRule.TEXT, length
    )


def _documented_length(column: ColumnProfile) -> int:
    """0 where a limit could cut a value off: a built-in one, or one that masked values exceed."""
    field = column.declared
    if not field or (column.invalid and not column.lengths):
        return 0
    return 0 if field.has_built_in_type else field.length


def amount_target(column: ColumnProfile, currency: UnitSource | None, form: str) -> TargetType:
    """Whatever the source's form, an extract of it has stored amounts, which need `currency`."""
    target = target_of(column, None if form == "displayed" else currency)
    if target.base is not BaseType.DECIMAL or form == "stored":
        return target
    if form == "displayed":
        return target._replace(rule=ConversionRule.DISPLAYED_AMOUNT, currency=currency, form=form)
    if currency or (column.declared and column.declared.has_built_in_type):
        return target._replace(rule=ConversionRule.UNKNOWN_AMOUNT, form=form)
    return target


def is_key(column: ColumnProfile) -> bool:
    return bool(column.definition and column.definition.key)


def is_amount(column: ColumnProfile) -> bool:
    return bool(column.definition and column.definition.datatype == "CURR")


def is_checkbox(column: ColumnProfile) -> bool:
    """Both the dictionary and the data must say so: EKPO-LOEKZ looks like one, but holds L or S."""
    field = column.definition
    if not field or field.length != 1 or column.kind is not Kind.TEXT:
        return False
    fixed = {each.low for each in field.fixed_values}
    declared = (fixed | {""}) == CHECKBOX_VALUES or field.domain in CHECKBOX_DOMAINS
    found = column.has_all_values and set(column.values.values) <= CHECKBOX_VALUES
    return declared and (found or not column.filled)


def _number(column: ColumnProfile, currency: UnitSource | None) -> TargetType:
    whole, scale = _digits_found(column)
    field = column.declared
    if field and field.has_built_in_type and field.datatype not in INTEGERS:
        scale = max(scale, field.decimals)
        whole = max(whole, MOST_DIGITS - scale - CURRENCY_PLACES)
    elif field and field.length and field.datatype not in INTEGERS:
        whole, scale = max(whole, field.length - field.decimals), max(scale, field.decimals)
    elif not field and column.masked:  # which hides how many digits it has
        whole, scale = MOST_DIGITS - UNKNOWN_PLACES, UNKNOWN_PLACES
    elif not scale and whole <= 18:
        small = (
            field
            and not field.has_built_in_type
            and field.datatype in INTEGERS
            and field.datatype != "INT8"
        )
        bounds = [abs(each) for each in _numbers_found(column)]
        base = BaseType.INTEGER if small and max(bounds, default=0) < 2**31 else BaseType.BIGINT
        return TargetType(base, ConversionRule.NUMBER)
    else:
        whole = max(whole, MOST_DIGITS - scale)
    if not field or not is_amount(column):
        return _decimal(ConversionRule.NUMBER, whole, scale)
    if not currency:
        return _decimal(ConversionRule.STORED_AMOUNT, whole, scale)
    places = CURRENCY_PLACES + scale - field.decimals
    return _decimal(ConversionRule.AMOUNT, whole + field.decimals, places, currency)


def _decimal(
    rule: ConversionRule, whole: int, scale: int, currency: UnitSource | None = None
) -> TargetType:
    if whole + scale > MOST_DIGITS:  # text loses no digit
        return TargetType(BaseType.TEXT, ConversionRule.TEXT)
    return TargetType(BaseType.DECIMAL, rule, whole + scale, scale, currency)


def _digits_found(column: ColumnProfile) -> tuple[int, int]:
    """Before and after the point. A sum has as many places as the longest of its terms."""
    bounds = _numbers_found(column)
    whole = max((each.adjusted() + 1 for each in bounds), default=0)
    texts = [*map("{:f}".format, bounds), column.numbers.sum if column.numbers else ""]
    return whole, max(len(text.partition(".")[2]) for text in texts)


def _numbers_found(column: ColumnProfile) -> list[Decimal]:
    bounds = map(column.typed, (column.minimum, column.maximum))
    return [Decimal(each) for each in bounds if isinstance(each, int | Decimal)]


def names_by_field(tables: Sequence[Sequence[ColumnProfile]]) -> dict[str, str]:
    """One name per field, for all its tables. Fields that share a label get their SAP names too."""
    by_field: dict[str, list[ColumnProfile]] = {}
    for column in chain.from_iterable(tables):
        by_field.setdefault(column.field, []).append(column)
    plain = {field: _common_name(field, columns) for field, columns in by_field.items()}
    suffixed: set[str] = set()
    for columns in tables:
        by_name: dict[str, list[str]] = {}
        for column in columns:
            by_name.setdefault(plain[column.field], []).append(column.field)
        for fields in (each for each in by_name.values() if len(each) > 1):
            first, second, *_ = sorted(fields, key=lambda field: -len(by_field[field]))
            is_commonest = len(by_field[first]) > len(by_field[second])  # it keeps the label
            suffixed.update(field for field in fields if not (field == first and is_commonest))
    return {
        field: _with_suffix(name, slug(field)) if field in suffixed else name
        for field, name in plain.items()
    }


def _common_name(field: str, columns: Sequence[ColumnProfile]) -> str:
    """VBELN is a sales document in one table and a delivery in another, so neither will do."""
    names = {_readable(each.business_name, field) for each in columns if each.business_name}
    if len(names) == 1:
        return names.pop()
    has_one_meaning = len({column.meaning.category for column in columns}) == 1
    standard = catalogue.field_named(field) if names and has_one_meaning else None
    return _readable(catalogue.definition(standard).label if standard else "", field)


def proposed_names(plain: Mapping[str, str], unshifted: Iterable[str] = ()) -> dict[str, str]:
    """One table's names. An unshifted amount is wrong for yen, so its name says so."""
    names = dict(plain)
    names |= {field: _with_suffix(names[field], "as_stored") for field in unshifted}
    taken: set[str] = set()
    return {
        field: unique_name(f"{name}_field" if name in RESERVED else name, taken)
        for field, name in names.items()
    }


def final_names(proposed: Mapping[str, str], decided: Mapping[str, str]) -> dict[str, str]:
    """A name for each field of `proposed`. Where two want one name, a decided one goes first."""
    wanted = {field: decided[field] for field in proposed if decided.get(field)}
    wanted |= {field: name for field, name in proposed.items() if field not in wanted}
    owners = {name.lower(): field for field, name in reversed(wanted.items())}
    taken = set(owners)
    return {
        field: name
        if owners[name.lower()] == field
        else unique_name(_with_suffix(name, slug(field)), taken)
        for field, name in wanted.items()
    }


def unique_name(name: str, taken: set[str]) -> str:
    """`name`, numbered if it is taken in any letter case. The result is added to `taken`."""
    free, numbers = name, count(2)
    while free.lower() in taken:
        free = _with_suffix(name, str(next(numbers)))
    taken.add(free.lower())
    return free


@lru_cache(maxsize=50_000)
def slug(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold().translate(SPELLED_OUT))
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return re.sub(r"[^a-z0-9]+", "_", bare).strip("_")[:LONGEST_NAME].rstrip("_")


@lru_cache(maxsize=50_000)
def _readable(label: str, field: str) -> str:
    """A label in another script leaves too little, so the field's own name is used."""
    name = slug(label)
    if 2 * sum(map(str.isalpha, name)) <= min(sum(map(str.isalpha, label)), LONGEST_NAME // 2):
        name = slug(field)
    return name if name[:1].isalpha() else slug(f"field {name}")


def _with_suffix(name: str, suffix: str) -> str:
    suffix = suffix[: LONGEST_NAME // 2]
    if not suffix or suffix == name:
        return name
    return f"{name[: LONGEST_NAME - len(suffix) - 1].rstrip('_')}_{suffix}"
