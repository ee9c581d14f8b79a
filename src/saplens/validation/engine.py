"""Runs Great Expectations on the workspace's DuckDB, which spills to disk when it must."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import duckdb
import duckdb_engine
import great_expectations as gx
import pyarrow as pa
from great_expectations.data_context.data_context.context_factory import project_manager
from great_expectations.data_context.data_context.ephemeral_data_context import EphemeralDataContext
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.exceptions.exceptions import DataContextRequiredError
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.util import get_sqlalchemy_selectable
from great_expectations.validator.metrics_calculator import MetricsCalculator
from sqlalchemy import (
    BinaryExpression,
    ColumnClause,
    Connection,
    Select,
    StaticPool,
    column,
    func,
    literal_column,
    select,
    text,
    types,
)
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql.base import PGCompiler
from sqlalchemy.sql.operators import custom_op

from saplens.engine.dataset import Dataset
from saplens.engine.workspace import Workspace
from saplens.errors import SaplensError
from saplens.sql.quoting import identifier
from saplens.validation.counted import (
    CountedColumns,
    condition_of,
    is_stock,
    sql_type,
    unique_fields,
)
from saplens.validation.disclosure import EXAMPLES, RawResult, fields_named, query_of
from saplens.validation.suites import StoredExpectation

# One scan serves a whole suite as long as no values are asked for; each list of them is a query.
PASS_OR_FAIL = {"result_format": "BOOLEAN_ONLY"}
WITH_COUNTS = {"result_format": "BASIC", "partial_unexpected_count": 10 * EXAMPLES}
SET_BY_SAPLENS = ("result_format", "catch_exceptions", "batch_id")
BATCH, UNEXPECTED = "saplens_batch", "saplens_unexpected"

_ONE_AT_A_TIME = threading.Lock()

URL = "saplensduckdb://"
TYPES = {
    "VARCHAR": types.VARCHAR,
    "DECIMAL": types.NUMERIC,
    "DOUBLE": types.DOUBLE_PRECISION,
    "BIGINT": types.BIGINT,
    "TIMESTAMP": types.TIMESTAMP,
}


@contextmanager
def private_context(**settings: Any) -> Iterator[EphemeralDataContext]:
    """A context that stores nothing and logs nothing, since its logs and warnings quote values."""
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        analytics_enabled=None if "GX_ANALYTICS_ENABLED" in os.environ else False,
        progress_bars=ProgressBarsConfig(globally=False),
        **settings,
    )
    with _ONE_AT_A_TIME, _silence():
        theirs = None
        with suppress(DataContextRequiredError):
            theirs = project_manager.get_current_project()
        try:
            yield gx.get_context(project_config=config, mode="ephemeral")
        finally:
            project_manager.set_project(theirs)  # the context is global, and may be a notebook's


@contextmanager
def _silence() -> Iterator[None]:
    logger = logging.getLogger("great_expectations")
    handlers, propagate = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [logging.NullHandler()], False
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.handlers, logger.propagate = handlers, propagate


class SuiteRunner:
    """Runs expectations on one table's stored values. `create_view` adds tables for their SQL."""

    def __init__(self, context: EphemeralDataContext, workspace: Workspace) -> None:
        self._workspace, self._cursor = workspace, workspace.cursor()
        connection = duckdb_engine.ConnectionWrapper(self._cursor)
        self._source = context.data_sources.add_sql(  # type: ignore[call-arg]
            "saplens",
            connection_string=URL,
            kwargs={"creator": lambda: connection, "poolclass": StaticPool},
        )
        self._copies: list[Path] = []
        self._batch: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cursor.close()
        for path in self._copies:  # so that the disk holds one table's copy at a time
            path.unlink()

    def create_view(self, name: str, dataset: Dataset, fields: Sequence[str]) -> None:
        """Copy these fields into a view. The validated table gets its other fields as NULL."""
        rows, copied = f"range({dataset.rows})", {field: f"c{n}" for n, field in enumerate(fields)}
        if fields:
            self._copies.append(self._workspace.write(dataset.batches(fields)))
            rows = f"memory.main.{self._workspace.relation(self._copies[-1:]).description}"
        shown = dataset.fields if name == BATCH else fields
        columns = (
            copied.get(field) or f"CAST(NULL AS {sql_type(dataset.conversions[field].kind)})"
            for field in shown
        )
        self._cursor.execute(
            f"CREATE OR REPLACE TEMP VIEW {identifier(name)} ({', '.join(map(identifier, shown))})"
            f" AS SELECT {', '.join(columns)} FROM {rows}"
        )

    def run(
        self, dataset: Dataset, entries: Sequence[StoredExpectation], parameters: Mapping[str, Any]
    ) -> list[RawResult]:
        """A result for each entry. Rows are copied only for what the value counts leave open."""
        results, runnable = {}, {}
        for index, entry in enumerate(entries):
            try:
                runnable[index] = _expectation(entry, index)
            except Exception as error:  # pydantic's, or whatever an expectation's class raises
                results[index] = RawResult(error=f"{type(error).__name__}: {error}")
        counted = CountedColumns(dataset, self._cursor, self._open_batch)
        for index in counted.met(runnable, self._workspace.batch_bytes):
            results[index] = RawResult(success=True)
            del runnable[index]
        read = {f for n, each in runnable.items() for f in _fields_read(entries[n], each, dataset)}
        self.create_view(BATCH, dataset, [field for field in dataset.fields if field in read])
        pa.default_memory_pool().release_unused()  # DuckDB cannot reuse what Arrow keeps
        self._batch = self._open_batch(BATCH)
        results |= self._isolating_errors(runnable, PASS_OR_FAIL, parameters)
        unmet = {index: runnable[index] for index in runnable if results[index].is_unmet}
        results |= self._isolating_errors(unmet, WITH_COUNTS, parameters)
        return [results[index] for index in range(len(entries))]

    def unexpected_rows(
        self, dataset: Dataset, entry: StoredExpectation, parameters: Mapping[str, Any]
    ) -> duckdb.DuckDBPyRelation:
        """Whole rows, with masked values. Great Expectations itself would list at most 200."""
        self.create_view(BATCH, dataset, dataset.fields)
        if query := query_of(entry):
            return self._rows_matching(self._cursor.sql(query.format(batch=BATCH)), dataset)
        expectation = _expectation(entry, 0).configuration
        expectation.process_suite_parameters(dict(parameters))
        statement = _unexpected_rows(expectation.to_domain_obj(), self._batch)
        compiled = statement.compile(
            dialect=DuckDbDialect(paramstyle="qmark"), compile_kwargs={"render_postcompile": True}
        )
        values = [compiled.params[name] for name in compiled.positiontup or ()]
        self._cursor.execute(f"CREATE TEMP TABLE {UNEXPECTED} AS {compiled}", values)
        return self._cursor.table(UNEXPECTED)

    def _rows_matching(
        self, found: duckdb.DuckDBPyRelation, dataset: Dataset
    ) -> duckdb.DuckDBPyRelation:
        """A query may give any columns, so its rows are looked up in the table by their fields."""
        given = set(map(str.upper, found.columns))
        if not (common := [identifier(f) for f in dataset.fields if f.upper() in given]):
            raise SaplensError("To list this expectation's rows, let its query select their key.")
        same = " AND ".join(f"b.{each} IS NOT DISTINCT FROM f.{each}" for each in common)
        return self._cursor.view(BATCH).set_alias("b").join(found.set_alias("f"), same, "semi")

    def _isolating_errors(
        self,
        expectations: dict[int, Any],
        result_format: Mapping[str, Any],
        parameters: Mapping[str, Any],
    ) -> dict[int, RawResult]:
        """Expectations share queries, so one error fails several. Bisect those to find it."""
        results = self._validate(expectations, result_format, parameters) if expectations else {}
        broken = [index for index, result in results.items() if result.error]
        if len(expectations) > 1:
            for half in (broken[: len(broken) // 2], broken[len(broken) // 2 :]):
                again = {index: expectations[index] for index in half}
                results |= self._isolating_errors(again, result_format, parameters)
        return results

    def _validate(
        self,
        expectations: dict[int, Any],
        result_format: Mapping[str, Any],
        parameters: Mapping[str, Any],
    ) -> dict[int, RawResult]:
        suite = gx.ExpectationSuite(BATCH, [each.copy() for each in expectations.values()])
        try:
            outcome = self._batch.validate(
                suite, result_format=dict(result_format), expectation_parameters=dict(parameters)
            )
        except Exception as error:  # it catches those of metrics, but not those of parameters
            return dict.fromkeys(expectations, RawResult(error=f"{type(error).__name__}: {error}"))
        found = {each.expectation_config.meta["index"]: _result(each) for each in outcome.results}
        return {index: found.get(index, RawResult(error="No result")) for index in expectations}

    def _open_batch(self, view: str) -> Any:
        asset = self._source.add_table_asset(view, table_name=view)
        return asset.add_batch_definition_whole_table(view).get_batch()


def _expectation(entry: StoredExpectation, index: int) -> Any:
    kwargs = {key: value for key, value in entry.kwargs.items() if key not in SET_BY_SAPLENS}
    return ExpectationConfiguration(entry.type, kwargs, meta={"index": index}).to_domain_obj()


def _unexpected_rows(expectation: Any, batch: Any) -> Select[Any]:
    """Great Expectations' own query for them ignores a row condition, and is wrong for keys."""
    if not (metric := getattr(expectation, "map_metric", None)):
        raise SaplensError(f"{expectation.expectation_type} is not about particular rows.")
    engine = batch.datasource.get_execution_engine()
    engine.load_batch_data(batch.id, batch.data)
    wanted = condition_of(expectation)
    rows: Select[Any] = select(literal_column("*")).select_from(
        get_sqlalchemy_selectable(engine.get_domain_records(wanted.metric_domain_kwargs))
    )
    if metric.endswith(".unique"):
        key: list[ColumnClause[Any]] = [column(name) for name in unique_fields(expectation)]
        repeated = func.count().over(partition_by=key) > 1
        if len(key) == 1:
            rows = rows.where(key[0].is_not(None))
        return rows.suffix_with(text("QUALIFY"), repeated)
    found, _ = MetricsCalculator(engine, False).compute_metrics([wanted])
    return rows.where(found[wanted.id][0])


def _fields_read(entry: StoredExpectation, expectation: Any, dataset: Dataset) -> Sequence[str]:
    """People's own SQL may read fields without naming them, by * or a natural join."""
    is_open_ended = query_of(entry) or expectation.suite_parameter_options
    if not is_stock(expectation) or (is_open_ended and not entry.untouched):
        return dataset.fields
    return fields_named(entry, dataset.fields)


def _result(found: Any) -> RawResult:
    info = found.exception_info or {}
    raised = [info] if "raised_exception" in info else list(info.values())
    if errors := [each["exception_message"] for each in raised if each["raised_exception"]]:
        return RawResult(error=errors[0] or "Error")
    result = found.result or {}
    return RawResult(
        success=bool(found.success),
        unexpected=result.get("unexpected_count"),
        rows=result.get("element_count"),
        observed=result.get("observed_value"),
        examples=tuple(result.get("partial_unexpected_list") or ()),
    )


class DuckDbCompiler(PGCompiler):
    def visit_custom_op_binary(
        self, element: BinaryExpression[Any], operator: custom_op[Any], **options: Any
    ) -> str:
        """DuckDB's ~ must match the whole text; PostgreSQL's, like Python's search, any part."""
        if operator.opstring not in ("~", "!~"):
            return super().visit_custom_op_binary(element, operator, **options)
        matches = func.regexp_matches(element.left, element.right)
        return self.process(matches if operator.opstring == "~" else ~matches, **options)


class DuckDbDialect(duckdb_engine.Dialect):
    name = "postgresql"  # by which Great Expectations chooses its SQL
    statement_compiler = DuckDbCompiler
    supports_statement_cache = False

    def initialize(self, connection: Connection) -> None:
        """PostgreSQL's settings and catalogue, which this would read, are not DuckDB's."""

    def do_begin(self, *_: Any, **__: Any) -> None:
        """Great Expectations nests transactions, which DuckDB refuses. Nothing is written."""

    do_commit = do_rollback = do_begin

    def has_table(self, *_: Any, **__: Any) -> bool:
        return True

    def get_pk_constraint(self, *_: Any, **__: Any) -> Any:
        return {"constrained_columns": []}

    def get_columns(self, connection: Connection, table_name: str, *_: Any, **__: Any) -> Any:
        table = self.identifier_preparer.quote_identifier(table_name)
        return [
            {"name": name, "type": TYPES.get(spelled.split("(")[0].split()[0], types.INTEGER)()}
            for name, spelled, *_ in connection.exec_driver_sql(f"DESCRIBE {table}")
        ]


registry.register(URL.removesuffix("://"), __name__, DuckDbDialect.__name__)
