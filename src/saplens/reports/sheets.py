"""A report as plain data. It says what to show; a renderer, such as `workbook`, decides how."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum, auto
from functools import cached_property
from math import floor
from operator import itemgetter
from types import NoneType
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class NumberStyle:
    places: int | None = None  # after the point; None for as many as each value needs
    percent: bool = False  # shows 0.5 as 50%
    thousands: bool = False  # with a separator
    signed: bool = False  # a change: a plus before a rise, and a dash for none


PERCENT = NumberStyle(1, percent=True)
DECIMAL = NumberStyle(2, thousands=True)
PLAIN = NumberStyle(0)  # for years and positions


def rounded_down(score: float) -> float:
    """For two places of a percentage: one bad row in a million is not 100.00%."""
    return floor(round(score * 10_000, 8)) / 10_000


@dataclass(frozen=True, slots=True)
class Link:
    """Leads to a sheet of the same report, by its name, and there to one of its `rows`."""

    text: str
    sheet: str
    row: int | None = None


@dataclass(frozen=True, slots=True)
class Sparkline:
    """A small bar chart in a cell."""

    heights: Sequence[float]
    span: tuple[str, str] | None = None  # where the bars start and end, if they lie on a scale


Cell = str | int | float | Decimal | date | time | datetime | Link | Sparkline | None
Row = Sequence[Cell]
# Equal values of one of these types look alike. Decimal("1.0") and Decimal("1.00") do not.
LOOK_ALIKE = frozenset((str, int, float, date, NoneType))


class Cells(list[Any]):
    """One column's cells, with what every renderer asks about them."""

    @cached_property
    def types(self) -> set[type]:
        return set(map(type, self))

    @cached_property
    def distinct(self) -> list[Any]:
        """Without sparklines, and with one of 1 and 1.0."""
        if Sparkline in self.types:
            return Cells(each for each in self if not isinstance(each, Sparkline)).distinct
        return list(dict.fromkeys(self))


class Tone(Enum):
    """What a value means to the reader. A renderer gives each tone its colours."""

    GOOD = auto()
    WARNING = auto()
    BAD = auto()
    MUTED = auto()


@dataclass(frozen=True)
class Column:
    header: str
    meaning: str = ""  # its line in the legend
    format: NumberStyle | None = None  # by default each value's type chooses one
    width: float | None = None  # in characters; by default fitted to the values
    align: Literal["left", "center", "right"] | None = None
    wrap: bool = False
    group: str = ""  # a caption above neighbouring columns
    hidden: bool = False
    editable: bool = False
    choices: tuple[str, ...] = ()  # a drop-down
    bar: bool = False  # a bar from 0 to 1 behind the number
    tones: Mapping[str, Tone] = field(default_factory=dict)  # of the cells with these texts
    divides: bool = False  # a line shows where this column's value changes
    span: int = 1  # on a `Page`: how many of its columns this one covers
    tone: Tone | None = None  # of all its values


@dataclass(frozen=True)
class Chart:
    """Drawn beside a sheet's table, from the columns with these headers."""

    kind: Literal["line", "bar", "column", "scatter", "curve"]  # a curve has x to scale
    title: str
    x: str
    y: tuple[str, ...]
    by: str = ""  # neighbouring rows with the same value in this column make a series
    rows: range | None = None  # by default all
    section: str = ""  # on a `Page`: the title of the section that has the columns
    shares: bool = False  # both axes run from 0 to 1
    diagonal: bool = False  # with `shares`: marks where the two are equal


@dataclass(frozen=True)
class LookupTable:
    """Offers a sheet's rows for looking up, where a renderer has a means for that."""

    name: str
    key: int  # the position of the column to search
    results: Sequence[str]  # what the columns after it hold
    sought: Sequence[int]  # the profile's columns whose values, joined by "-", make a key


@dataclass(frozen=True)
class Sheet:
    """One table that can be sorted and filtered."""

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    note: str = ""
    warning: str = ""  # stands out, under the note
    frozen: int = 0  # columns that stay in view
    charts: Sequence[Chart] = ()
    lookup: LookupTable | None = None
    leads: bool = False  # comes right after the Overview

    @cached_property
    def by_column(self) -> list[Cells]:
        return [Cells(map(itemgetter(index), self.rows)) for index in range(len(self.columns))]

    @property
    def holds_points(self) -> bool:
        """Its rows are there to be drawn, so printing ends below the charts."""
        return any(chart.kind in ("curve", "scatter") for chart in self.charts)


@dataclass(frozen=True)
class Section:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    headers: bool = True
    conventions: bool = False  # a renderer adds its own here, each as a subject and a text
    charts: Sequence[Chart] = ()  # side by side, below the rows


@dataclass(frozen=True)
class Page:
    """Small tables one below the other, for reading. Each ends at the page's right edge."""

    name: str
    title: str
    sections: Sequence[Section]
    widths: Sequence[float] = (30, 90)  # in characters
    note: str = ""
    warning: str = ""


@dataclass(frozen=True)
class Report:
    title: str
    sheets: Sequence[Sheet | Page]  # in reading order
    warning: str = ""  # holds for every sheet
