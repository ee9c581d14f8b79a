"""Personal data told by its values: e-mail, IBANs, cards, telephone numbers and people's names.

Every value is searched for a `Sign`. The rest is judged by a column's most frequent values.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from itertools import accumulate, pairwise
from math import sqrt
from pkgutil import iter_modules
from typing import NamedTuple

from saplens.sap import catalogue
from saplens.sap.catalogue import LETTERS, folded
from saplens.sap.vocabulary import vocabulary

TELEPHONE = "holds telephone numbers"
NAMES = "holds people's names"
IDENTITY_NUMBERS = "holds identity numbers"
MOST_EXAMINED = 200  # values of one column
NATIONAL = re.compile(r"\(?\d(?:[ ()./-]{0,2}\d){8,12}")
# Where most of SAP's users are. Any few numbers would be valid somewhere in the world.
REGIONS = "US DE GB FR IT ES PT NL BE CH AT PL CZ SE RU TR IN CN JP KR BR MX AR CO CL AU ZA".split()  # noqa: SIM905
# Modules of python-stdnum, with the spelling that sets each number apart from a document's.
IDENTITIES = {
    "us.ssn": r"\d{3}-\d\d-\d{4}",
    "br.cpf": r"\d{3}\.?\d{3}\.?\d{3}-?\d\d",
    "es.dni": r"\d{8}-?[A-Z]",
    "cl.rut": r"\d\d?\.?\d{3}\.?\d{3}-[\dK]",
    "it.codicefiscale": r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",
    "pl.pesel": r"\d{11}",
    "tr.tckimlik": r"\d{11}",
    "cn.ric": r"\d{17}[\dX]",
    "kr.rrn": r"\d{6}-\d{7}",
}
INITIALS = re.compile(r"(?:[^\W\d_]\. ?)+[^\W\d_]{3,}$|[^\W\d_]{3,},? (?:[^\W\d_]\. ?)+$")  # A. Lee
UNSPACED_NAME = re.compile(
    "[\u3400-\u9fff\uac00-\ud7af][\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]{1,5}"
)


@dataclass(frozen=True, eq=False)
class Sign:
    """Personal data told by its values."""

    reason: str
    clue: str  # what the shape of each such value holds; see profiling.shapes.with_clue
    shape: str  # a regex that finds suspects among shapes such as XX99 9999
    form: str  # a regex, for Arrow and Python alike, whose group is the candidate
    is_real: Callable[[str], bool] = bool
    chance: float = 0  # that something else of this form passes `is_real`

    def confirms(self, texts: Sequence[str]) -> bool:
        """Whether most candidates are real, or far more than would be by chance."""
        verdicts = [self.is_real(found) for text in texts for found in re.findall(self.form, text)]
        expected = self.chance * len(verdicts)
        return sum(verdicts) > min(len(verdicts) / 2, expected + 4 * sqrt(expected) + 2)


GAP = "[ \u00a0-]"
IBAN = f"(?:^|[^A-Za-z0-9])([A-Za-z]{{2}}[0-9]{{2}}(?:{GAP}?[A-Za-z0-9]){{11,30}})"
ISSUED_CARDS = (  # by their issuers' prefixes and lengths; _ is where a gap may be
    "4[0-9]{3}(?:_[0-9]{4}){3}(?:_[0-9]{3})?",
    "(?:5[1-5]|2[2-7]|35)[0-9]{2}(?:_[0-9]{4}){3}",
    "3[47][0-9]{2}_[0-9]{6}_[0-9]{5}",
    "3[068][0-9]{2}_[0-9]{6}_[0-9]{4}",
    "6[0245][0-9]{2}(?:_[0-9]{4}){3}[0-9]{0,3}",
)
INTERNATIONAL = r"(?:^|[^0-9A-Za-z])(\+\(?[1-9](?:[ ()./-]{0,2}[0-9]){7,14})(?:$|[^0-9])"
CARD_START = "(?:^|[^0-9.]|[^0-9][.])"  # not the decimals of a float
CARD = f"{CARD_START}({'|'.join(ISSUED_CARDS)})(?:$|[^0-9])".replace("_", f"{GAP}?")


def _is_iban(text: str) -> bool:
    """Words may follow the number, so it may end at any gap."""
    from stdnum.iso7064 import mod_97_10

    numbers = accumulate(re.split(GAP, text))
    return any(mod_97_10.is_valid(each[4:] + each[:4]) for each in numbers if len(each) >= 15)


def _passes_luhn(text: str) -> bool:
    from stdnum import luhn

    return luhn.is_valid(re.sub(GAP, "", text))


def _is_telephone_number(text: str) -> bool:
    import phonenumbers

    return phonenumbers.PhoneNumberMatcher(text, None, phonenumbers.Leniency.POSSIBLE).has_next()


CARD_NUMBERS = Sign("holds card numbers", "_" * 14, f"(9{GAP}?){{14}}", CARD, _passes_luhn, 1 / 10)
SIGNS = (
    Sign("holds e-mail addresses", "@", r"\S@\S+\.XX", r"([^ @]@[^ @/,;]+\.[^\x00-@]{2})"),
    Sign("holds IBANs", "XX99", f"(^|[^X9])XX99({GAP}?[X9]){{11}}", IBAN, _is_iban, 1 / 97),
    CARD_NUMBERS,
    Sign(TELEPHONE, "+", r"\+\(?9([ ()./-]{0,2}9){7}", INTERNATIONAL, _is_telephone_number),
)


def holds_telephone_numbers(values: Sequence[str]) -> bool:
    """Without a country code: nearly all valid in one country, and no range of numbers."""
    numbers = _most_with_form(values, NATIONAL)
    digits = sorted(int(re.sub(r"\D", "", each)) for each in numbers)
    if len(digits) < 3 or digits[-1] - digits[0] < 20 * len(digits):
        return False
    is_bare = all(each.isdecimal() and not re.fullmatch(r"0[1-9]\d{9,}", each) for each in numbers)
    if is_bare and len({each[:4] for each in numbers}) < min(len(numbers), 8):  # a number range
        return False
    return any(_nearly_all(numbers, partial(_is_valid_in, region)) for region in REGIONS)


def _is_valid_in(region: str, text: str) -> bool:
    """Written as people there write it. Bare digits count only as a mobile's, which are fewer."""
    import phonenumbers as phones

    found = next(
        iter(phones.PhoneNumberMatcher(text, region, phones.Leniency.EXACT_GROUPING)), None
    )
    if not found or found.raw_string != text:
        return False
    mobile = (phones.PhoneNumberType.MOBILE, phones.PhoneNumberType.FIXED_LINE_OR_MOBILE)
    return not text.isdecimal() or phones.number_type(found.number) in mobile


def holds_identity_numbers(values: Sequence[str]) -> bool:
    for module, form in IDENTITIES.items():
        numbers = _most_with_form(values, re.compile(form))
        if len(numbers) > 2 and _nearly_all(numbers, import_module(f"stdnum.{module}").is_valid):
            return True
    return False


def _most_with_form(values: Sequence[str], form: re.Pattern[str]) -> list[str]:
    """The values that match the pattern, if they are the majority."""
    examined = values[: MOST_EXAMINED // 4]
    found = list(filter(form.fullmatch, examined))
    return found if 2 * len(found) > len(examined) else []


def _nearly_all(values: Sequence[str], passes: Callable[[str], bool]) -> bool:
    allowed = len(values) // 8
    failures = accumulate(not passes(value) for value in values)
    return all(count <= allowed for count in failures)


class KnownNames(NamedTuple):
    given: set[str]
    family: set[str]


def holds_names(values: Sequence[str], *, is_vouched_for: bool) -> bool:
    """Whether the values are people's names. A harmless header calls for more evidence."""
    examined = values[:: len(values) // MOST_EXAMINED + 1]
    found = Counter(_name_in(value, whole_only=is_vouched_for) for value in examined)
    whole, given, single = (found[each] / len(examined) for each in ("whole", "given", "single"))
    if is_vouched_for:
        return whole >= 0.4 and found["whole"] > 1
    if found["whole"] + found["surname first"] >= max(3, 0.85 * len(examined)):
        return True  # most Chinese and Korean surnames also begin ordinary words
    if found["whole"] + found["given"] + found["single"] < 2:
        return whole > 0.3
    is_often = found["whole"] > 1 and whole >= 0.1
    return is_often or whole + given >= 0.4 or (single >= 0.6 and found["single"] > 1)


def _name_in(value: str, whole_only: bool) -> str:
    """ "whole" for Ann Lee, "given" for Ann Xyzzy, "single" for Ann, Lee or the user ALEE."""
    letters = max(re.split(r"\d+", folded(value)), key=len)  # a number may stand before or after
    words = [word for word in LETTERS.findall(letters) if len(word) > 1 or not word.isascii()]
    if not words or (whole_only and len(words) == 1 and words[0].isascii()):
        return ""
    given, family = known_names()
    if UNSPACED_NAME.fullmatch(joined := "".join(words)):
        cuts = [cut for cut in range(1, min(len(joined), 4)) if joined[:cut] in family]
        if any(joined[cut:] in given for cut in cuts):
            return "whole"
        return "surname first" if cuts and len(joined) <= max(cuts) + 2 else ""
    if len(words) == 1 and INITIALS.match(value):
        return "whole"
    if len(words) == 1:
        [word] = words
        spellings = (word, word[1:], word[:-1]) if len(word) > 4 else (word,)
        return (
            "single" if len(word) > 2 and (word in given or family.intersection(spellings)) else ""
        )
    if words[0] in catalogue.listed("titles") and len(words) <= 4 and value[0].isupper():
        return "whole" if words[-1] in family else "given"
    words = [word for word in words if len(word) > 2]
    pairs = [*pairwise(words), *pairwise(reversed(words))]
    if any(first in given and last in family for first, last in pairs):
        return "whole"
    is_capitalised = all(each[0].isupper() for each in LETTERS.findall(value) if len(each) > 3)
    is_short = 1 < len(words) <= 4
    return "given" if is_short and is_capitalised and given & {words[0], words[-1]} else ""


@cache
def known_names() -> KnownNames:
    """Faker's lists, of some eighty countries."""
    from faker.providers import person

    names: dict[str, list[str]] = {"first": [], "last": []}
    for locale in iter_modules(person.__path__):
        provider = import_module(f"{person.__name__}.{locale.name}").Provider
        for attribute, listed in vars(provider).items():
            for part, found in names.items():
                if part in attribute and isinstance(listed, tuple | list | dict):
                    found += (name for name in listed if isinstance(name, str))
    # Field, Price and Long are names too, but more often just words.
    english = vocabulary().kinds["en"].keys() | catalogue.listed("not_names")
    given, family = (set(folded("\n".join(set(each))).split("\n")) for each in names.values())
    return KnownNames(given - english, family - english)
