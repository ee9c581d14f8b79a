"""Regular expressions that Python, RE2 and POSIX read alike: no look-ahead, no \\d, no (?:."""

import re
from collections import Counter
from typing import NamedTuple

from saplens.results import Frequencies

_YEAR = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_DAY = "((0[1-9]|1[0-2])(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])(29|30)|(0[13578]|1[02])31)"
_BY_FOUR = "(0[48]|[2468][048]|[13579][26])"

DATE = f"^( *|00000000|{_YEAR}{_DAY}|([0-9]{{2}}{_BY_FOUR}|{_BY_FOUR}00)0229)$"
TIME = "^( *|240000|([01][0-9]|2[0-3])[0-5][0-9][0-5][0-9])$"
DIGITS = "^( *|[0-9]+)$"
STRAY_SPACE = "^ +[^ ]|[^ ] +$"

# A pattern's X is a letter of any alphabet, which only a negated class says in every dialect.
_REGEX_OF = {"9": "[0-9]+", "X": "[^0-9 ]+", "b": " +", "p": "[(]+", "q": "[)]+", "T": "\t+"}


class Format(NamedTuple):
    pattern: str
    regex: str
    rows: int


def usual_format(patterns: Frequencies) -> Format | None:
    """The most frequent pattern with digits in it, lengths aside, since numbers grow."""
    rows: Counter[str] = Counter()
    for pattern, count in patterns:
        rows[_without_lengths(pattern)] += count
    if not rows or "9" not in (outline := rows.most_common(1)[0][0]) or outline.endswith("…"):
        return None
    regex = "".join(_REGEX_OF.get(symbol, f"{re.escape(symbol)}+") for symbol in outline)
    example = next(each for each in patterns.values if _without_lengths(each) == outline)
    return Format(example, f"^( *|{regex})$", rows[outline])


def _without_lengths(pattern: str) -> str:
    return re.sub(r"(?s)(.)\1+", r"\1", re.sub(r"\(\d+\)", "", pattern))
