"""Lists as SAP GUI saves them: "unconverted", framed with bars, and "text with tabs".

Neither quotes its cells. Lines that are no rows come as one cell, which makes them titles.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from saplens.connectors.files.grid import Line

RULE = re.compile(r"[\s|+:]*[-=]{3}[-=\s|+:]*")


def is_framed(head: Sequence[str]) -> bool:
    lines = [line.strip() for line in head]
    rows = sum(line.startswith("|") and line.endswith("|") for line in lines)
    return rows > 0 and any(map(RULE.fullmatch, lines))


def framed_lines(lines: Iterable[str]) -> Iterator[Line]:
    bars: list[int] = []
    after_rule = True
    for number, line in enumerate(lines, 1):
        text = line.strip()
        if not text or RULE.fullmatch(text):
            after_rule = True
            continue
        if not text.startswith("|"):
            yield Line(number, [text])
            continue
        cells = text[1:-1].split("|")
        if len(cells) >= len(bars) > 2 and _is_aligned(text, bars):  # a text with a bar in it
            cells = [text[left + 1 : right] for left, right in pairwise(bars)]
        elif after_rule and len(cells) >= len(bars):
            bars = [found.start() for found in re.finditer(r"\|", text)]
        after_rule = False
        yield Line(number, cells if text.endswith("|") else None)


def _is_aligned(text: str, bars: Sequence[int]) -> bool:
    return len(text) == bars[-1] + 1 and all(text[place] == "|" for place in bars)


def is_tabbed(head: Sequence[str]) -> bool:
    """Rows start with a tab, and an empty line follows the header."""
    rows = [index for index, line in enumerate(head) if _is_tabbed_row(line)]
    if not rows or 2 * len(rows) < sum("\t" in line for line in head):
        return False
    header, *below = head[rows[0] : rows[0] + 2]
    return any(map(str.isalpha, header)) and not "".join(below).strip()


def tabbed_lines(lines: Iterable[str], head: Sequence[str]) -> Iterator[Line]:
    """SAP leaves out the tabs of a row's last, empty cells."""
    width = max(line.count("\t") for line in head if _is_tabbed_row(line)) + 1
    for number, line in enumerate(lines, 1):
        text = line.rstrip("\r\n")
        if not _is_tabbed_row(text):
            yield from [Line(number, [text])] if text.strip() else []
            continue
        cells = text.split("\t")
        is_truncated = text == line and len(cells) < width
        yield Line(number, None if is_truncated else cells + [""] * (width - len(cells)))


def _is_tabbed_row(line: str) -> bool:
    return line.lstrip("* ").startswith("\t") and bool(line.strip())
