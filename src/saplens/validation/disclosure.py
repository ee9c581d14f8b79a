"""Turns a raw result into a verdict without masked values. Nothing else of a result is kept."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError

from saplens.errors import reason_for
from saplens.results import Outcome, Verdict
from saplens.validation.suites import StoredExpectation
from saplens.wording import counted, listed

DUCKDB = Dialect.get_or_raise("duckdb")
BATCH = "{batch}"

EXAMPLES = 5
LONGEST_TEXT = 300
COLUMN_KEYS = ("column", "column_A", "column_B", "column_list")
QUERY_KEYS = ("unexpected_rows_query", "base_query")
ABOUT_COLUMNS = re.compile("expect_table_column|expect_column_to_exist")
OBSERVES_NO_VALUE = re.compile("row_count|unique_value_count|proportion_of|of_type|in_type_list")
# DuckDB raises these before it reads a row, so they cannot quote one.
ERROR_WITHOUT_DATA = re.compile(r"(Parser|Binder|Catalog) Error")
ERROR_NAME = re.compile(r"\b(?:[A-Z][a-z]+ )*[A-Z][a-z]+ Error\b|^\w+Error\b")


@dataclass(frozen=True)
class QueryReferences:
    """Names in upper case."""

    tables: tuple[str, ...] = ()
    names: frozenset[str] = frozenset()
    uses_unnamed_fields: bool = False  # by a pattern, by position or as a whole row

    def may_use(self, field: str) -> bool:
        return self.uses_unnamed_fields or field.upper() in self.names


@lru_cache(maxsize=1000)
def references(query: str) -> QueryReferences:
    # Great Expectations fills {batch} in with str.format, so other braces are doubled.
    sql = re.sub(r"\{batch}|\{\{|}}", lambda m: f'"{BATCH}"' if m[0] == BATCH else m[0][0], query)
    tokens = []
    try:
        tokens = DUCKDB.tokenize(sql)
        # In parentheses it cannot pass for a command, whose text SQLGlot would log.
        wrapped = f"SELECT 1 FROM ({sql.rstrip().rstrip(';')}\n)"
        [tree] = DUCKDB.parse_into(exp.Select, wrapped)
    except (SqlglotError, RecursionError, ValueError):
        # DuckDB may still understand it, and says what is wrong if not. Any word may be a table.
        return QueryReferences(
            tuple(dict.fromkeys(t.text.upper() for t in tokens)), frozenset(), True
        )
    assert tree
    tables = (each.name.upper() for each in tree.find_all(exp.Table) if each.name != BATCH)
    names = frozenset(each.name.upper() for each in tree.find_all(exp.Identifier))
    return QueryReferences(
        tuple(dict.fromkeys(filter(None, tables))), names, _uses_unnamed_fields(tree)
    )


def _uses_unnamed_fields(tree: exp.Expr) -> bool:
    """A star that only passes rows on uses none of their fields."""
    aliases = list(tree.find_all(exp.TableAlias))
    rows = {each.name.upper() for each in (*aliases, *tree.find_all(exp.Table))}
    has_star = any(not isinstance(each.parent, exp.Count) for each in tree.find_all(exp.Star))
    compares_rows = tree.find(exp.SetOperation, exp.Distinct, exp.Pivot) or any(
        group.args.get("all") for group in tree.find_all(exp.Group)
    )
    return bool(
        tree.find(exp.Columns, exp.PositionalColumn)
        or (has_star and compares_rows)
        or any(each.columns and not each.parent.find(exp.Values) for each in aliases if each.parent)
        or any(each.method == "NATURAL" for each in tree.find_all(exp.Join))
        or any(not c.table and c.name.upper() in rows for c in tree.find_all(exp.Column))
    )


@dataclass(frozen=True)
class RawResult:
    """What Great Expectations answered. It may hold masked values."""

    success: bool = False
    error: str = ""
    unexpected: int | None = None
    rows: int | None = None
    observed: Any = None
    examples: tuple[Any, ...] = ()

    @property
    def is_unmet(self) -> bool:
        return not self.success and not self.error


@dataclass(frozen=True)
class VerdictBuilder:
    table: str
    masked: Collection[str]  # fields, of this table and of those that its queries name

    def verdict(self, entry: StoredExpectation, result: RawResult) -> Verdict:
        if result.error:
            return self.without_result(entry, Outcome.ERROR, self._error(entry, result.error))
        if result.success:
            return self.without_result(entry, Outcome.PASSED)
        shows_values = bool(columns_of(entry)) and not self._touches_masked(entry)
        examples = dict.fromkeys(map(_spelled, result.examples)) if shows_values else {}
        is_query = entry.type == "unexpected_rows_expectation"
        return replace(
            self.without_result(entry, Outcome.FAILED if entry.is_critical else Outcome.WARNED),
            unexpected=int(result.observed) if is_query else _unexpected_rows(result),
            detail="" if is_query else _observed(entry, result, shows_values),
            examples=tuple(examples)[:EXAMPLES],
        )

    def without_result(
        self, entry: StoredExpectation, outcome: Outcome, detail: str = ""
    ) -> Verdict:
        field = entry.field or ", ".join(columns_of(entry))
        text = self._description(entry)
        return Verdict(self.table, field, entry.type, text, outcome, entry.rule, detail=detail)

    def _touches_masked(self, entry: StoredExpectation) -> bool:
        return bool(fields_named(entry, self.masked))

    def _description(self, entry: StoredExpectation) -> str:
        """What people wrote about a masked field may quote its values."""
        given = str(entry.stored.get("description") or "")
        if entry.untouched:
            return given
        plain = entry.type.replace("_", " ").capitalize()
        if self._touches_masked(entry):
            return f"{plain} (settings hidden: it names a masked field)."
        hidden = (*COLUMN_KEYS, "result_format")
        settings = ", ".join(f"{k}={v!r}" for k, v in entry.kwargs.items() if k not in hidden)
        if entry.rule:
            return _cut(f"{given or plain} Edited{': ' if settings else ''}{settings}.")
        return _cut(given or (f"{plain}: {settings}." if settings else f"{plain}."))

    def _error(self, entry: StoredExpectation, raw: str) -> str:
        message = re.sub(r"^\(\w*duckdb\.\w+\) ", "", raw.strip())
        if message.startswith("No provider found"):
            return "Great Expectations has no SQL form of this expectation."
        if "duckdb.OutOfMemoryException" in raw:
            return reason_for(MemoryError())
        is_query = any(key in entry.kwargs for key in QUERY_KEYS)
        if self._touches_masked(entry) or (is_query and not ERROR_WITHOUT_DATA.match(message)):
            name = ERROR_NAME.match(message)
            return f"{name[0] if name else 'Error'}. Its text is hidden, as it may quote a value."
        return _cut(" ".join(re.split(r"\n\s*(?:LINE \d|\[SQL)", message)[0].split()))


def columns_of(entry: StoredExpectation) -> list[str]:
    return [text for key in COLUMN_KEYS for text in _texts(entry.kwargs.get(key, []))]


def query_of(entry: StoredExpectation) -> str:
    return "\n".join(text for key in QUERY_KEYS for text in _texts(entry.kwargs.get(key, [])))


def references_of(entry: StoredExpectation) -> QueryReferences | None:
    if not (query := query_of(entry)):
        return None
    return references(query)


def fields_named(entry: StoredExpectation, fields: Iterable[str]) -> list[str]:
    """The fields that an expectation may read: its query uses them, or a setting mentions them."""
    if ABOUT_COLUMNS.match(entry.type):
        return []
    text, query = "\n".join(_texts(entry.kwargs)).upper(), references_of(entry)
    return [f for f in fields if _mentions(text, f.upper()) or (query and query.may_use(f))]


def _mentions(text: str, name: str) -> bool:
    """Settings and comments are free text, which has no syntax to go by."""
    return name in text and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))


def _unexpected_rows(result: RawResult) -> int | None:
    """Expectations of distinct values count values, and give no number of rows."""
    return result.unexpected if result.rows else None


def _observed(entry: StoredExpectation, result: RawResult, shows_values: bool) -> str:
    if result.unexpected is not None and result.rows:
        return f"{result.unexpected:,} of {result.rows:,} rows."
    if result.unexpected:
        return f"{counted(result.unexpected, 'unexpected value')}."
    if entry.type == "expect_table_columns_to_match_set":
        wanted, found = list(_texts(entry.kwargs.get("column_set"))), result.observed or []
        if missing := [field for field in wanted if field not in found]:
            return f"Missing: {listed(missing)}."
        return f"Also there: {listed([field for field in found if field not in wanted])}."
    harmless = ABOUT_COLUMNS.match(entry.type) or OBSERVES_NO_VALUE.search(entry.type)
    if result.observed is None or not (shows_values or harmless):
        return ""
    observed = result.observed
    return _cut(
        f"Observed: {f'{observed:,}' if isinstance(observed, int) else _spelled(observed)}."
    )


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, str):
        yield value


def _spelled(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={_spelled(each)}" for key, each in value.items())
    if isinstance(value, list | tuple):
        return listed([_spelled(each) for each in value])
    return "NULL" if value is None else _cut(str(value)) or "(blank)"


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…"
