"""A table in PostgreSQL, beside the queries that SQL profilers send."""

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Call, Command, benchmark
from tests.postgres import Postgres, execute, find_programs

SAPLENS = "saplens.steps.api saplens.connectors.databases.postgres"


def profile(url, in_place=False):
    import saplens

    assert saplens.profile(url, "LEDGER", in_place=in_place).run.complete


def two_queries_per_column(url, schema):
    """Counts, extremes and moments or lengths; then the ten most frequent values."""
    import psycopg

    with psycopg.connect(url) as connection:
        for column in schema:
            name = f'"{column.name}"'
            length = f"length({name})"
            is_text = column.type == pa.string()
            more = f"min({length}), max({length})" if is_text else f"avg({name}), stddev({name})"
            figures = f"count(*), count({name}), count(DISTINCT {name}), min({name}), max({name})"
            connection.execute(f'SELECT {figures}, {more} FROM "LEDGER"').fetchall()
            top = f'SELECT {name}, count(*) FROM "LEDGER" GROUP BY 1 ORDER BY 2 DESC LIMIT 10'
            connection.execute(top).fetchall()


@benchmark("PostgreSQL ledger", small=10_000, usual=1_000_000)
def ledger(data, rows):
    path = data.table("ledger", rows)
    with Postgres(find_programs()) as server:
        url = server.new_database({"LEDGER": pq.read_table(path)})
        execute(url, "VACUUM ANALYZE")
        yield {
            "saplens.profile": Call(profile, url, imports=SAPLENS),
            "saplens.profile, in place": Call(profile, url, True, imports=SAPLENS),
            "saplens profile, with workbook": Command("profile", url, "LEDGER"),
            "two queries per column": Call(
                two_queries_per_column, url, pq.read_schema(path), imports="psycopg"
            ),
        }
