"""Evaluates expectations about single values on a column's value counts.

Great Expectations writes the condition and gives the verdict. Only the counting is done here, once
per distinct value and without a copy of the table. With stock Great Expectations on DuckDB instead,
validating 120 columns takes 2.3 times as long for 20,000 rows, and 3 times for a million.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import sqlalchemy as sql
from great_expectations.expectations.registry import get_metric_kwargs
from great_expectations.validator.metric_configuration import MetricConfiguration
from great_expectations.validator.metrics_calculator import MetricsCalculator

from saplens.engine.counts import weights
from saplens.engine.dataset import Dataset
from saplens.engine.workspace import ROWS_PER_GROUP
from saplens.sap.conversion import Kind, common_type

BY_VALUE = (
    "column_values.between",
    "column_values.in_set",
    "column_values.match_regex",
    "column_values.match_regex_list",
    "column_values.nonnull",
    "column_values.not_in_set",
    "column_values.not_match_regex",
    "column_values.not_match_regex_list",
    "column_values.null",
    "column_values.value_length.between",
    "column_values.value_length.equals",
)
UNIQUE = ("column_values.unique", "compound_columns.unique")
SQL_TYPES = ("VARCHAR", "TIMESTAMP", "DOUBLE")
COUNTS, ROWS = "saplens_counts", sql.column("rows", sql.BigInteger)

Condition = sql.ColumnElement[bool]


class CountedColumns:
    """A column is named after its type here, so that one condition serves all columns alike."""

    def __init__(
        self, dataset: Dataset, cursor: duckdb.DuckDBPyConnection, open_batch: Callable[[str], Any]
    ) -> None:
        self._dataset, self._cursor = dataset, cursor
        columns = (f"CAST(NULL AS {name}) AS {name.lower()}_value" for name in SQL_TYPES)
        cursor.execute(f"CREATE OR REPLACE TEMP VIEW {COUNTS}_types AS SELECT {', '.join(columns)}")
        batch = open_batch(f"{COUNTS}_types")
        self._engine = batch.datasource.get_execution_engine()
        self._engine.load_batch_data(batch.id, batch.data)

    def met(self, expectations: Mapping[int, Any], most_bytes: int) -> set[int]:
        """The indices of those that counts or hashes show to be met. Any other needs the rows."""
        by_field: dict[str, dict[int, Condition]] = {}
        for index, condition in self._conditions(expectations).items():
            by_field.setdefault(expectations[index].column, {})[index] = condition
        met = {index for index, each in expectations.items() if self._is_surely_unique(each)}
        for field, conditions in by_field.items():
            with suppress(sql.exc.DBAPIError, duckdb.Error):  # on the rows, its cause is traced
                nulls, *unexpected = self._rows_where(field, conditions.values(), most_bytes)
                counted = zip(conditions, unexpected, strict=True)
                met |= {n for n, rows in counted if self._is_met(expectations[n], nulls, rows)}
        return met

    def _is_surely_unique(self, expectation: Any) -> bool:
        """Hashes of the rows can show it in far less memory than a GROUP BY of their values."""
        if not _is_unconditional(expectation, UNIQUE):
            return False
        fields = unique_fields(expectation)
        are_known = set(fields) <= self._dataset.conversions.keys()
        return are_known and not self._dataset.may_repeat(list(dict.fromkeys(fields)))

    def _conditions(self, expectations: Mapping[int, Any]) -> dict[int, Condition]:
        """What makes a value unexpected, where Great Expectations can say."""
        metrics: dict[str, MetricConfiguration] = {}
        wanted = {}
        for index, each in expectations.items():
            if _is_unconditional(each, BY_VALUE):
                alike = each.copy(update={"column": self._name(each.column), "mostly": 1})
                key = repr([each.map_metric, alike.dict(exclude={"meta"}, exclude_defaults=True)])
                wanted[index] = metrics[key] = metrics.get(key) or condition_of(alike)
        found, _ = MetricsCalculator(self._engine, False).compute_metrics([*metrics.values()])
        return {index: found[each.id][0] for index, each in wanted.items() if each.id in found}

    def _name(self, field: str) -> str:
        return f"{sql_type(self._dataset.conversions[field].kind).lower()}_value"

    def _rows_where(self, field: str, conditions: Iterable[Condition], most: int) -> list[int]:
        """The rows that are NULL, and then those that meet each condition."""
        name = self._name(field)
        sums = [sql.func.sum(ROWS).filter(c) for c in (sql.column(name).is_(None), *conditions)]
        query, totals = sql.select(*sums).select_from(sql.table(COUNTS)), np.zeros(len(sums), int)
        for counts in _stored_counts(self._dataset, field, most):
            self._cursor.register(COUNTS, counts.rename_columns([name, ROWS.name]))
            totals += [rows or 0 for rows in self._engine.execute_query(query).one()]
        return totals.tolist()

    def _is_met(self, expectation: Any, nulls: int, unexpected: int) -> bool:
        metrics = {
            "table.row_count": self._dataset.rows,
            "column_values.nonnull.unexpected_count": nulls,
            f"{expectation.map_metric}.unexpected_count": unexpected,
        }
        return bool(expectation._validate(metrics, {"result_format": "BOOLEAN_ONLY"})["success"])


def sql_type(kind: Kind) -> str:
    """As much of a type as a condition depends on."""
    return "VARCHAR" if kind.is_text else "TIMESTAMP" if kind is Kind.TIMESTAMP else "DOUBLE"


def is_stock(expectation: Any) -> bool:
    """Whether it is Great Expectations' own. A user's class may read and judge in any way."""
    return type(expectation).__module__.startswith("great_expectations.")


def unique_fields(expectation: Any) -> list[str]:
    return list(getattr(expectation, "column_list", None) or [expectation.column])


def _is_unconditional(expectation: Any, metrics: Sequence[str]) -> bool:
    return (
        is_stock(expectation)
        and getattr(expectation, "map_metric", None) in metrics
        and not expectation.row_condition
        and not expectation.suite_parameter_options
    )


def condition_of(expectation: Any) -> MetricConfiguration:
    name = f"{expectation.map_metric}.condition"
    kwargs = get_metric_kwargs(name, expectation.configuration)
    return MetricConfiguration(name, kwargs["metric_domain_kwargs"], kwargs["metric_value_kwargs"])


def _stored_counts(dataset: Dataset, field: str, most_bytes: int) -> Iterator[pa.Table]:
    """Stored values beside their numbers of rows. Short batches are joined, to save queries."""
    parts: list[pa.Table] = []
    rows = size = 0
    for counts in dataset.counts(field):
        stored = dataset.conversions[field](counts.values)
        parts.append(pa.table({"value": stored, "rows": weights(counts)}))
        rows, size = rows + len(stored), size + parts[-1].nbytes
        if rows >= ROWS_PER_GROUP or size >= most_bytes:
            yield _joined(parts)
            parts, rows, size = [], 0, 0
    if parts:
        yield _joined(parts)


def _joined(parts: Sequence[pa.Table]) -> pa.Table:
    """Numbers that arrive as text have more places in some batches than in others."""
    schema = {"value": common_type([each["value"].type for each in parts]), "rows": pa.int64()}
    return pa.concat_tables(each.cast(pa.schema(schema)) for each in parts)
