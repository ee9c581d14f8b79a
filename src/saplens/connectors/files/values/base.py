"""The base class of value formats, and quick operations on text that they share."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saplens.sap.conversion import Kind
from saplens.sap.definitions import FieldDefinition
from saplens.sap.meaning import Category
from saplens.strings import packed, unpacked

SPACES = " \t\u00a0\u202f"
STARTS_SPACE, ENDS_SPACE = (
    np.isin(np.arange(256), [each.encode()[place] for each in SPACES]) for place in (0, -1)
)
ZERO, NINE = np.frombuffer(b"09", np.uint8)
ENDS_SIGN = np.isin(np.arange(256), list("+-/( \u2212".encode()))
EXCEL_EXPONENT = r"^-?[1-9]([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)$"  # how it shows 12 digits or more
LOST_DIGITS = "a spreadsheet rounded long numbers, and their last digits are lost"


class ValueFormat:
    """How a column writes its values. The base class leaves them as they are."""

    kind = Kind.TEXT
    option_name = ""  # the option that decides, where the values are ambiguous
    choices: frozenset[str] = frozenset()
    damage = LOST_DIGITS

    def __init__(self, field: FieldDefinition | None = None) -> None:
        self.field = field
        self.fits = True  # whether every filled value has this format
        self.possible = set(self.choices)  # the choices that no value rules out
        self.is_ambiguous = False  # whether some value reads differently under another choice
        self.choice: str | None = None
        self.repairs: set[str] = set()  # what `restore` did, in words

    def observe(self, values: pa.Array) -> None:
        """Gather evidence from values that are filled and trimmed, and that seldom repeat."""

    def restore(self, values: pa.Array) -> pa.Array:
        return values

    def damaged(self, values: pa.Array) -> pa.Array | None:
        """Which of the values, as they were saved, cannot be repaired."""
        return pc.match_substring_regex(values, EXCEL_EXPONENT) if holds(values, "+") else None

    def finalized(self) -> "ValueFormat":
        """The format to restore with, once every value has been seen."""
        return self

    def for_meaning(self, category: Category) -> "ValueFormat":
        """The format adjusted to what the column means, such as a creation date."""
        return self

    @property
    def is_punctuated(self) -> bool:
        """Whether the values have this format's own marks, such as a fraction or a colon."""
        return False

    @property
    def is_undecided(self) -> bool:
        return self.is_ambiguous and self.choice is None


def trimmed(values: pa.Array) -> pa.Array:
    is_bare = isinstance(values, pa.Array) and not _may_be_padded(values)
    return values if is_bare else pc.utf8_trim(values, SPACES)


def _may_be_padded(values: pa.Array) -> bool:
    text, offsets = unpacked(values)
    if text.view(np.int8).min(initial=127) > 32:  # all printable ASCII
        return False
    firsts, lasts = text.take(offsets, mode="clip"), text.take(offsets - 1, mode="clip")
    return bool(STARTS_SPACE.take(firsts).any() or ENDS_SPACE.take(lasts).any())


def holds(values: pa.Array, character: str) -> bool:
    """Whether an ASCII character occurs at all. Far quicker than a search per value."""
    return bool((unpacked(values).data == ord(character)).any())


def shapes(values: pa.Array) -> pa.DictionaryArray:
    """Each value with 9 for every digit but a leading zero. Millions of values have few shapes."""
    text, offsets = unpacked(values)
    shaped = np.maximum(text, (text - ZERO < 10) * NINE)
    starts = offsets[: offsets.searchsorted(len(text))]
    shaped[starts[text[starts] == ZERO]] = ZERO
    marks = np.flatnonzero((text[1:] == ZERO) & (text[:-1].view(np.int8) < ZERO))  # or not ASCII
    shaped[marks[ENDS_SIGN[text[marks]]] + 1] = ZERO
    return packed(shaped, offsets).dictionary_encode()


def mapped(values: pa.Array, restore: Callable[[str], str]) -> pa.Array:
    """Apply a Python function once per distinct value. For days and times, which are few."""
    encoded = values.dictionary_encode()
    return pa.array(map(restore, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)
