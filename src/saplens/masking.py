"""Which columns show their values. docs/masking.md has the order of the rules."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from hashlib import scrypt

from saplens.results import ColumnProfile
from saplens.sap import catalogue, personal_values
from saplens.sap.catalogue import LETTERS, folded
from saplens.sap.conversion import Kind
from saplens.sap.definitions import name_key
from saplens.sap.meaning import CODES, PERSONAL, UNKNOWN, Category, Evidence, Meaning
from saplens.settings import Options

ON_REQUEST = "masked on request"
PERSONNEL_RECORD = "personnel record"
UNRECOGNISED = "unrecognised text"

MOST_CATEGORIES = 100
LONGEST_CATEGORY = 80
LONGEST_DESCRIPTION = 255
LONGEST_WORD_IN_CODE = 5
GUID = re.compile(r"\{?[0-9A-Fa-f]{8}(-?[0-9A-Fa-f]{4}){3}-?[0-9A-Fa-f]{12}\}?")
FULL_NAME = re.compile(r"(?:[^\W\d_a-z][^\W\d_]*[.,'-]?[ -]?){2,4}")
IDEOGRAPH = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
RUN_IN_PATTERN = re.compile(r"(.)\((\d+)\)")
NAMES_THINGS = (Category.DESCRIPTION, Category.MASTER, Category.ORG_UNIT, Category.ORGANISATION)
# Words can be wrong about these: "Due by" heads dates, and "Telephone" may head yes and no.
IDENTIFYING = (
    *(Category.NAME, Category.ADDRESS, Category.CONTACT, Category.USER, Category.STAFF),
    *(Category.BANK, Category.IDENTITY),
)


def names_field(pattern: str, table: str, field: str, meaning: Meaning = UNKNOWN) -> bool:
    """Whether a user's FIELD or TABLE-FIELD, with * for any text, means this column."""
    names = filter(None, (field, meaning.header, meaning.sap_field))
    spellings = (each for name in names for each in (name, f"{table}-{name}", f"{table}.{name}"))
    wanted = name_key(pattern)
    return any(key == wanted or fnmatchcase(key, wanted) for key in map(name_key, spellings))


class Masking:
    def __init__(self, options: Options) -> None:
        requests = ((options.mask, ON_REQUEST), (options.unmask, ""))
        self._requests = [(names, verdict) for names, verdict in requests if names]

    def requested(self, table: str, field: str, meaning: Meaning) -> str | None:
        """What the user asked for: a reason to mask, "" to show, or None."""
        for names, verdict in self._requests:
            if any(names_field(name, table, field, meaning) for name in names):
                return verdict
        return None

    def reason(self, table: str, field: str, meaning: Meaning) -> str:
        """Why a field is masked whatever its values are, or ""."""
        if (verdict := self.requested(table, field, meaning)) is not None:
            return verdict
        return PERSONAL.get(meaning.category) or PERSONNEL_RECORD * meaning.in_personnel_record

    def may_mask(self, table: str, field: str, meaning: Meaning) -> bool:
        """Before any value is seen: whether the field is masked, or nothing vouches for it."""
        if self.requested(table, field, meaning) == "":
            return False
        is_unknown = meaning.category in (Category.UNKNOWN, Category.ABOUT_PERSON)
        return is_unknown or bool(self.reason(table, field, meaning))

    def verdict(self, column: ColumnProfile, sign: str = "") -> str:
        """Why a column is masked, or "". `sign` is what a search of all its values found."""
        meaning = column.meaning
        if (verdict := self.requested(column.table, column.field, meaning)) is not None:
            return verdict
        if meaning.is_personal and not _is_misnamed(column):
            return PERSONAL[meaning.category]
        if not column.filled:
            return PERSONNEL_RECORD * meaning.in_personnel_record
        words = _words_among(column)
        if reason := sign or _personal_by_values(column, words):
            return reason
        if meaning.in_personnel_record and not _numbers_rows(column):
            return PERSONNEL_RECORD
        if _is_vouched_for(column) or not _has_text(column, words):
            return ""
        return "" if _are_categories(column, words) else UNRECOGNISED


def filled_values(column: ColumnProfile) -> list[str]:
    """A column's filled values or, past a thousand, the most frequent and the two extremes."""
    extremes = () if column.has_all_values else (column.minimum, column.maximum)
    values = (value for value in (*column.values.values, *extremes) if value)
    return [value for value in dict.fromkeys(values) if value.strip("0. ")]


def is_code(value: str) -> bool:
    """A number, a date, a flag or a short abbreviation, as opposed to words."""
    if value.isdecimal() or not (words := LETTERS.findall(IDEOGRAPH.sub("xxx", value))):
        return True
    if GUID.fullmatch(value) or folded(value).strip() in catalogue.listed("flag_values"):
        return True
    longest = max(map(len, words))
    if longest > LONGEST_WORD_IN_CODE or (" " in value and sum(len(w) > 2 for w in words) > 1):
        return False
    has_digits = any(map(str.isdecimal, value))
    return (
        has_digits
        or value.isupper()
        or (len(words) == 1 and longest < (4 if value.isascii() else 2))
    )


def has_only_digits(column: ColumnProfile) -> bool:
    """Whether the patterns alone show that no value has a letter."""
    patterns = column.patterns
    return sum(patterns.counts) == column.filled and not any("X" in p for p in patterns.values)


def _words_among(column: ColumnProfile) -> list[str]:
    if column.kind is Kind.BINARY:  # a GUID is a code; longer bytes may hold anything
        return [value for value in filled_values(column) if len(value) > 32]
    if (column.kind is not Kind.TEXT and not column.invalid) or has_only_digits(column):
        return []
    return [value for value in filled_values(column) if not is_code(value)]


def _is_misnamed(column: ColumnProfile) -> bool:
    """Whether the values show that a header's words were not meant as personal."""
    meaning = column.meaning
    if meaning.evidence is not Evidence.WORDS or not column.filled:
        return False
    if meaning.category is Category.FREE_TEXT:
        has_prose = any(" " in each and not is_code(each) for each in column.values.values)
        return not has_prose and not _has_text(column, _words_among(column))
    if meaning.category not in IDENTIFYING:
        return False
    flags = catalogue.listed("flag_values")
    is_flag = column.distinct <= 3 and flags.issuperset(map(folded, filled_values(column)))
    return is_flag or column.kind in (Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.PACKED_TIMESTAMP)


def _personal_by_values(column: ColumnProfile, words: Sequence[str]) -> str:
    meaning = column.meaning
    is_vouched_for = _is_vouched_for(column)
    if words and meaning.category is not Category.ORGANISATION:
        values = words if not is_vouched_for else filled_values(column)
        if personal_values.holds_names(values, is_vouched_for=is_vouched_for):
            return personal_values.NAMES
    if 1 < column.distinct <= 3 and meaning.category in (Category.UNKNOWN, Category.CODE):
        sexes = {folded(value) for value in filled_values(column)}
        if len(sexes) > 1 and sexes <= catalogue.listed("sexes") and not meaning.sap_field:
            return PERSONAL[Category.SENSITIVE]
    is_long = column.lengths.longest > 8 if column.lengths else len(column.maximum or "") > 8
    may_be_anything = meaning.category in (Category.UNKNOWN, Category.ABOUT_PERSON) or (
        meaning.category in (Category.REFERENCE, Category.FREE_TEXT) and not meaning.is_certain
    )
    is_padded = (column.maximum or "").startswith("00")
    if (
        is_long
        and may_be_anything
        and not is_padded
        and column.kind in (Kind.TEXT, Kind.DIGITS, Kind.NUMBER)
    ):
        if column.kind is Kind.NUMBER and "." in (column.maximum or ""):
            return ""
        values = filled_values(column)
        if personal_values.holds_identity_numbers(values):
            return personal_values.IDENTITY_NUMBERS
        if personal_values.holds_telephone_numbers(values):
            return personal_values.TELEPHONE
    return ""


def _numbers_rows(column: ColumnProfile) -> bool:
    """Whether the values are 1, 2, 3 and so on, which says nothing about anybody."""
    low, high = column.minimum or "", column.maximum or ""
    is_unknown = column.meaning.category in (Category.UNKNOWN, Category.REFERENCE)
    is_serial = low.lstrip("0") == "1" and high.lstrip("0") == str(column.rows)
    return is_unknown and is_serial and column.once == column.rows > MOST_CATEGORIES / 10


def _is_vouched_for(column: ColumnProfile) -> bool:
    """Whether the column's meaning says that its text is harmless."""
    meaning = column.meaning
    if meaning.is_certain:
        return meaning.category not in (Category.UNKNOWN, Category.ABOUT_PERSON)
    longest = column.lengths.longest if column.lengths else 0
    if meaning.category is Category.MASTER and meaning.evidence is Evidence.LABEL:
        return meaning.sap_field not in catalogue.listed("accounts")
    if meaning.category in NAMES_THINGS:
        return longest <= LONGEST_DESCRIPTION
    if meaning.category in CODES:
        repeats = column.distinct <= max(MOST_CATEGORIES / 4, column.filled / 2)
        return repeats and longest <= LONGEST_CATEGORY
    return meaning.evidence is Evidence.LABEL and meaning.category is Category.REFERENCE


def _has_text(column: ColumnProfile, words: Sequence[str]) -> bool:
    """Whether there are words, other than an odd "unknown" among codes or numbers."""
    if any(" " in word.strip() for word in words):
        return True
    if column.kind not in (Kind.TEXT, Kind.BINARY):
        return False
    if column.has_all_values and not words:
        return False
    if column.has_all_values:
        codes = len(filled_values(column)) - len(words)
        return len(words) > (max(1, codes // 10) if codes else 0)
    shapes = ((_example_of(pattern), rows) for pattern, rows in column.patterns)
    counted = dict(column.values)
    rows = sum(rows for example, rows in shapes if not is_code(example))
    rows = max(rows, sum(counted.get(word, 1) for word in words))
    return 100 * rows > column.filled or 2 * len(words) > len(counted)


def _example_of(pattern: str) -> str:
    """A text that has the pattern: AAAA 99 for X(4)b99."""
    shape = RUN_IN_PATTERN.sub(lambda run: run[1] * int(run[2]), pattern)
    return shape.translate(str.maketrans("XbpqT", "A () "))


def _are_categories(column: ColumnProfile, words: Sequence[str]) -> bool:
    """A few texts that each come again and again, and are not written as people's names are."""
    if not column.has_all_values or column.kind is Kind.BINARY:
        return False
    if column.meaning.category in (Category.PARTNER, Category.ABOUT_PERSON) and not all(
        word.islower() and " " not in word for word in words
    ):
        return False
    counts = dict(column.values)
    rows, rare = sum(counts[word] for word in words), sum(counts[word] == 1 for word in words)
    full_names = sum(" " in word and bool(FULL_NAME.fullmatch(word)) for word in words)
    return (
        len(words) <= MOST_CATEGORIES
        and rows >= len(words) * max(2, len(words) / 4)
        and 3 * rare <= len(words)
        and max(map(len, words)) <= LONGEST_CATEGORY
        and full_names < max(5, 0.85 * len(words))
    )


def slow_digest(condition: str, salt: str, cost: int = 2**14, size: int = 8) -> str:
    """A filter may hold a masked value, and names and account numbers are easy to guess."""
    return scrypt(condition.encode(), salt=salt.encode(), n=cost, r=8, p=1, dklen=size).hex()
