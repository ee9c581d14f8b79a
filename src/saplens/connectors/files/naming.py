"""From the headers of a file to the fields of a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from saplens.definitions import TableDefinition, find_name, name_key

NAMELESS = re.compile(r"(unnamed: \d+(\.\d+)?|__index_level_\d+__)?", re.I)  # as pandas writes it


@dataclass(frozen=True)
class Naming:
    fields: tuple[str, ...]  # by position, all different
    notes: tuple[str, ...] = ()


def is_nameless(header: str) -> bool:
    return bool(NAMELESS.fullmatch(header.strip()))


def name_columns(headers: Sequence[str], definition: TableDefinition | None) -> Naming:
    spellings: dict[str, list[str]] = {}
    for field in definition.fields if definition else ():
        spellings.setdefault(name_key(field.name), []).append(field.name)
    names: dict[str, None] = {}
    notes = []
    for position, header in enumerate(headers, 1):
        name = header.strip().upper() or f"COLUMN{position}"
        if spellings:
            name = find_name(name, spellings.get(name_key(name), ())) or name
        if name in names:
            notes.append(f"Column {position} is also named {name}.")
            name = f"{name}_{position}"
        names[name] = None
    return Naming(tuple(names), tuple(notes))
