"""A table's rows, once they are out of their file."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from saplens.connectors.dataset import Reading
from saplens.connectors.workspace import Rows


@dataclass(frozen=True)
class Loaded:
    rows: Rows
    columns: Mapping[str, str]  # each field's name in `rows`
    reading: Reading = field(default_factory=Reading)
