"""Finds fields by the words of their texts, in a local copy that `indexing` has made.

It imports DuckDB and little else, because loading libraries would take longer than searching.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Self

import duckdb

from saplens.errors import SaplensError

FORMAT = 1
MOST_WORDS = 12
FILLERS = re.compile("an?|the|of|for|in|on|to|and|or|de[rs]?|die|das|und|fur|von|im|du|la")

# A word counts 1 if the text has it, and less if it only begins or lies within one of the text's
# words, as in German compounds. Fields of the last run rank by fill, the never filled last.
SEARCH = """
WITH hits AS (
    SELECT stem, unnest(texts) AS text, CASE
        WHEN word IN (stem, stem || 's', stem || 'es') THEN 1.0
        WHEN starts_with(word, stem) THEN 0.9 ELSE 0.8 END AS quality
    FROM words, (SELECT unnest(string_split($stems, ' ')) AS stem)
    WHERE contains(word, stem) AND (
        strlen(stem) > 3 OR strlen(stem) > length(stem) OR word IN (stem, stem || 's')
        OR (strlen(stem) = 3 AND starts_with(word, stem))
    )
), by_text AS (
    SELECT text, count(*) AS found, sum(quality) / $count AS match
    FROM (SELECT text, max(quality) AS quality FROM hits GROUP BY text, stem)
    GROUP BY text
), by_subject AS (
    SELECT subject, max(match) AS match, min(size) AS size
    FROM by_text JOIN texts ON texts.id = by_text.text
    WHERE found = (SELECT max(found) FROM by_text) AND 2 * found > $count
    GROUP BY subject
), matches AS (
    SELECT fields.*, match, size FROM fields JOIN by_subject USING (subject)
    WHERE $name = '' OR $name NOT IN (field, element)
    UNION ALL
    SELECT *, 1.0, 0 FROM fields WHERE $name <> '' AND (field = $name OR element = $name)
)
SELECT "table", field, subject, element, type, match::DOUBLE, filled
FROM matches LEFT JOIN profiled USING ("table", field)
ORDER BY match DESC, coalesce(nullif(filled, 0), -1 * (filled IS NOT NULL)::INTEGER) DESC,
    size, is_view, "table", field
LIMIT $limit
"""
BEST_TEXT = """
SELECT {key}, first(text ORDER BY language <> ?, language <> 'E', language)
FROM {texts} WHERE {key} IN ({marks}) GROUP BY {key}
"""


@dataclass(frozen=True)
class Match:
    table: str
    field: str
    business_name: str
    table_description: str
    element: str
    type: str
    match: float  # 1 where the text has every word
    filled: float | None  # the share of rows in the latest run


@dataclass(frozen=True)
class Origin:
    source: str  # without its password
    signature: str  # changes with the source
    copied: date


class SearchIndex:
    def __init__(self, connection: duckdb.DuckDBPyConnection, origin: Origin) -> None:
        self._connection = connection
        self.origin = origin

    @classmethod
    def open(cls, path: Path) -> Self | None:
        """None where a copy must be made: there is none, it is damaged, or its format is old."""
        config = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        try:
            # Not connect(path): DuckDB would answer from an older file while that is still open.
            connection = duckdb.connect(config={**config, "temp_directory": ""})
            connection.execute(f"ATTACH {literal(path)} AS copy (READ_ONLY); USE copy")
            [(version, *origin)] = connection.execute("FROM origin").fetchall()
        except duckdb.Error:
            return None
        return cls(connection, Origin(*origin)) if version == FORMAT else None

    def close(self) -> None:
        self._connection.close()

    def find(self, text: str, language: str, limit: int, profiled: Path | None) -> list[Match]:
        """`language` is SAP's code; `profiled` a Parquet file of a run's columns."""
        stems = self._stems(text)
        self._load_profiled(profiled)
        name = text.strip().upper() if len(text.split()) == 1 else ""
        given = {"stems": " ".join(stems), "count": len(stems), "name": name, "limit": limit}
        rows = self._connection.execute(SEARCH, given).fetchall()
        tables = self._texts("table_texts", '"table"', [row[0] for row in rows], language)
        labels = self._texts("texts", "subject", [row[2] for row in rows], language)
        return [
            Match(table, field, labels.get(subject, ""), tables.get(table, ""), *rest)
            for table, field, subject, *rest in rows
        ]

    def _stems(self, text: str) -> list[str]:
        [(words,)] = self._connection.execute("SELECT words_of(?)", [text]).fetchall()
        if not 0 < len(words) <= MOST_WORDS:
            raise SaplensError(f'Search for 1 to {MOST_WORDS} words, such as "payment terms".')
        telling = [word for word in words if not FILLERS.fullmatch(word)] or words
        return sorted({re.sub(r"(?<=...)(?<![su])s$", "", word) for word in telling})

    def _load_profiled(self, path: Path | None) -> None:
        rows = "(SELECT '' AS \"table\", '' AS field, 0 AS filled, 0 AS rows LIMIT 0)"
        if path:
            pattern = re.sub(r"([\[*?])", r"[\1]", literal(path))
            rows = f"read_parquet({pattern}, hive_partitioning = false)"
        try:
            self._connection.execute(
                'CREATE OR REPLACE TEMP TABLE profiled AS SELECT "table", field,'
                f" filled / greatest(rows, 1) AS filled FROM {rows}"
            )
        except duckdb.Error:
            raise SaplensError(f"Cannot read {path}. Move its run's folder away.") from None

    def _texts(
        self, texts: str, key: str, keys: Sequence[object], language: str
    ) -> dict[object, str]:
        if not (wanted := list(set(keys))):
            return {}
        statement = BEST_TEXT.format(texts=texts, key=key, marks=", ".join("?" * len(wanted)))
        return dict(self._connection.execute(statement, [language, *wanted]).fetchall())


def literal(path: Path) -> str:
    """ATTACH takes no parameter."""
    return "'" + str(path.absolute()).replace("'", "''") + "'"
