"""CSV in which users' text stays text."""

import csv
import io
from collections.abc import Iterable
from dataclasses import astuple, fields
from typing import Any

FORMULA_SIGNS = "=+-@\t\r"


def as_csv(records: Iterable[Any], kind: type[Any]) -> str:
    """Dataclasses of one kind, under the names of its fields."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(each.name for each in fields(kind))
    writer.writerows(map(no_formula, astuple(record)) for record in records)
    return text.getvalue()


def no_formula(value: object) -> object:
    """Spreadsheets evaluate a CSV cell that starts with one of these signs."""
    return (
        f"'{value}" if isinstance(value, str) and value.startswith(tuple(FORMULA_SIGNS)) else value
    )
