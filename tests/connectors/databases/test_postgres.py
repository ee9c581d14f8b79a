"""What is particular to a database server, on a real PostgreSQL."""

import os
import pty
import select
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
import sqlalchemy as sa

import saplens
from saplens.connectors.databases import connections
from saplens.connectors.databases import postgres as copy
from saplens.connectors.registry import open_source
from saplens.connectors.selection import Request
from saplens.engine.workspace import Workspace
from saplens.errors import SaplensError, TransientError
from saplens.settings import Options
from tests.connectors.databases.places import Place, dictionary, values
from tests.postgres import PASSWORD, execute, load

ROWS = pa.table({"ID": ["1", "2", "3"]})
OURS = "FROM pg_stat_activity WHERE application_name = 'saplens' AND datname = current_database()"
RUNNING = f"{OURS} AND wait_event = 'PgSleep'"


@pytest.fixture
def url(postgres):
    url = postgres.new_database({"T1": ROWS})
    execute(url, "CREATE VIEW slow AS SELECT 'x' || pg_sleep(60)::text AS x")
    return url


@contextmanager
def opened(url, **options):
    with Workspace() as workspace:
        source = open_source(url, Options(**options), workspace)
        try:
            yield source
        finally:
            source.close()


def wait_for(url, number, sessions=RUNNING):
    deadline = time.monotonic() + 30
    while execute(url, f"SELECT count(*) {sessions}") != [(number,)]:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def read(url, table, **options):
    with opened(url, **options) as source:
        dataset = source.read(Request(table))
        return pa.concat_tables(dataset.batches(dataset.fields)).to_pydict()


def test_copy_keeps_every_text_apart(url):
    texts = ["\ufeffa", None, "", " ", "a ", '"', ",", "a\nb", "\r", "\\N", "\\.", "NULL", "日本"]
    texts += ["\\", "\\n", "\\\n", "\b\f\t\v"]
    texts.append("long" * 10**6)
    load(url, {"TEXTS": pa.table({"X": texts})})
    with opened(url) as source:
        counts = list(source.read(Request("TEXTS")).counts("X"))
    found = {v: n for each in counts for v, n in zip(each[0].to_pylist(), each[1], strict=True)}
    assert found == dict.fromkeys(texts, 1)


@pytest.mark.parametrize("in_place", [False, True])
def test_types(url, in_place):
    execute(
        url,
        """CREATE TABLE kinds (
            padded char(5), bare numeric, odd numeric(5, 2), wide numeric(31, 2), bytes bytea,
            flag boolean, day date, clock time, instant timestamptz, ratio float8,
            list int[], document json, id uuid);
        INSERT INTO kinds VALUES
            ('a', 0.1234567890123456789012345, 'NaN', 12345678901234567890123456789.01, '\\x00ff',
             true, '2024-02-29', '13:45', '2024-01-01 12:00+02', 0.1::float8 + 0.2,
             '{1,2}', '{"a": 1}', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'),
            ('', 100, 1.5, 1, NULL, false, 'infinity', NULL, NULL, 'NaN', NULL, NULL, NULL)""",
    )
    table = Place(url).table("KINDS", in_place=in_place)
    assert values(table, "PADDED") == {"a": 1, "": 1}
    assert table.column("BARE").numbers.sum == "100.1234567890123456789012345"
    assert table.column("WIDE").numbers.sum == "12345678901234567890123456790.01"
    assert (table.column("ODD").filled, Decimal(table.column("ODD").maximum)) == (2, 1.5)
    assert values(table, "BYTES") == {"00FF": 1}
    assert values(table, "FLAG") == {"X": 1, "": 1}
    assert values(table, "DAY") == {"20240229": 1, "infinity": 1}
    assert values(table, "CLOCK") == {"134500": 1}
    assert table.column("INSTANT").minimum.startswith("2024-01-01T10:00")
    assert table.column("RATIO").maximum == "0.30000000000000004"
    assert table.column("RATIO").not_finite == 1
    assert (values(table, "LIST"), values(table, "DOCUMENT")) == ({"{1,2}": 1}, {'{"a": 1}': 1})


def test_a_column_s_type_may_change_between_batches(url, monkeypatch):
    monkeypatch.setattr(copy, "ROWS_PER_BATCH", 2)
    execute(
        url,
        """CREATE TABLE late AS SELECT a::numeric, b::numeric(5, 1) FROM
        (VALUES ('1', '1'), ('2', '2'), ('0.125', 'NaN'), (NULL, NULL), ('3', '3')) AS _(a, b)""",
    )
    table = Place(url).table("LATE")
    assert (table.column("A").numbers.sum, table.column("B").filled) == ("6.125", 4)


def test_a_copy_that_outgrows_memory_gives_the_same_rows(url):
    numbers = "SELECT n, n::text AS t, n::numeric(9, 2) AS d FROM generate_series(1, 70000) n"
    execute(url, f"CREATE TABLE big AS {numbers}")
    with Workspace("1MB") as workspace:
        source = open_source(url, Options(), workspace)
        rows = pa.concat_tables(source.read(Request("BIG")).batches(["N", "T", "D"])).to_pydict()
        source.close()
        assert list(workspace.folder.glob("*.parquet"))
    assert rows["N"] == list(map(int, rows["T"])) == rows["D"] == list(range(1, 70_001))


@pytest.mark.parametrize("options", [{}, {"in_place": True}])
def test_a_column_with_more_values_than_a_batch_has_rows(url, options):
    load(url, {"DD03L": dictionary(BIG="*ID CHAR 5, TWIN CHAR 5, AMOUNT DEC 9 2")})
    numbers = "SELECT n::text AS id, n::text AS twin, n::numeric(9, 2) AS amount"
    execute(url, f"CREATE TABLE big AS {numbers} FROM generate_series(1, 70000) n")
    execute(url, "INSERT INTO big VALUES ('7', '7', 0)")
    table = Place(url).table("BIG", **options)
    assert [column.distinct for column in table.columns] == [70_000, 70_000, 70_001]
    assert table.column("TWIN").copy_of == "ID"
    assert [each.count for each in table.findings if each.check == "duplicate_key"] == [1]


def test_the_sap_schema_is_found_beside_its_shadow(url):
    for schema in ("SAPSR3", "SAPSR3SHD"):
        load(url, {"DD03L": dictionary(T1="*ID CHAR 1"), "T1": pa.table({"ID": [schema]})}, schema)
    assert read(url, "T1") == {"ID": ["SAPSR3"]}
    assert read(url, "T1", schema="PUBLIC") == ROWS.to_pydict()
    load(url, {"dd03l": dictionary(T1="*ID CHAR 1")}, "replica")
    with pytest.raises(SaplensError, match=r"SAPSR3, replica. Choose one with --schema"):
        read(url, "T1")
    with pytest.raises(SaplensError, match=r"no schema SAPSR2. Closest"):
        read(url, "T1", schema="SAPSR2")


def test_a_transaction_cannot_write(url):
    execute(url, "CREATE SEQUENCE numbers")
    with pytest.raises(SaplensError, match="25006"):  # read_only_sql_transaction
        Place(url).table("T1", where="nextval('numbers') > 0")
    assert execute(url, "SELECT is_called FROM numbers") == [(False,)]


def test_nested_loops_are_off_only_for_a_join(url):
    with opened(url, in_place=True) as source:
        dataset = source.read(Request("T1"))
        one, other = (dataset.relation(["ID"]).alias() for _ in range(2))
        setting = sa.func.current_setting("enable_nestloop").label("setting")
        joined = sa.select(one.c.ID).join(other, one.c.ID == other.c.ID).subquery()
        for rows, expected in ((joined, "off"), (one, "on")):
            statement = sa.select(setting).where(rows.c.ID != " JOIN ")
            assert dataset.query(statement).read_all()[0].to_pylist() == [expected] * 3


def test_a_replica_is_scanned_once(url):
    rows = {"id": ["1", "1"], "_fivetran_deleted": [False, True], "_fivetran_synced": [1, 2]}
    load(url, {"DD03L": dictionary(COPIED="*ID CHAR 1"), "copied": pa.table(rows)})
    assert dict(Place(url).table("COPIED").set_aside) == {"deleted": 1, "superseded": 1}
    scans = "SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'copied'"
    wait_for(url, 0, OURS)  # a session reports its statistics as it ends
    assert execute(url, scans) == [(1,)]


def test_a_slow_query_is_cancelled_and_not_retried(url):
    with pytest.raises(SaplensError, match=r"after 1 s. Raise --timeout") as raised:
        read(url, "SLOW", timeout=1)
    assert not isinstance(raised.value, TransientError)
    wait_for(url, 0)


def test_connections_are_capped_and_closing_cancels_their_queries(url):
    with opened(url) as source, ThreadPoolExecutor(4) as threads:
        reads = [threads.submit(source.read, Request("SLOW")) for _ in range(4)]
        wait_for(url, 2)
        assert execute(url, f"SELECT count(*) {OURS}") == [(2,)]
        source.close()
        assert all("cancelled" in str(each.exception(30)) for each in reads)
    wait_for(url, 0)


def test_ctrl_c_cancels_the_query_and_removes_the_copies(url, tmp_path):
    command = [sys.executable, "-m", "saplens", "profile", url, "T1", "SLOW"]
    with tempfile.TemporaryDirectory() as scratch:
        process = subprocess.Popen(
            command,
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": scratch},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        wait_for(url, 1)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert not list(Path(scratch).iterdir())
    wait_for(url, 0)


def test_a_table_starts_afresh_when_the_connection_is_lost_halfway(url):
    execute(
        url,
        """CREATE TABLE pause AS SELECT 60 AS seconds;
        CREATE VIEW halting AS SELECT n FROM generate_series(1, 100000) n
        WHERE n <> 90000 OR pg_sleep((SELECT seconds FROM pause))::text = ''""",
    )
    with ThreadPoolExecutor(1) as thread:
        reading = thread.submit(read, url, "HALTING")
        wait_for(url, 1)
        execute(url, "UPDATE pause SET seconds = 0")
        execute(url, f"SELECT pg_terminate_backend(pid) {RUNNING}")
        assert reading.result(30)["N"] == list(range(1, 100_001))


def test_a_server_that_stays_down_is_a_transient_error(postgres, url, monkeypatch):
    monkeypatch.setattr(connections, "RETRY_AFTER", (0.01,))
    with opened(url) as source:
        postgres.stop()
        try:
            with pytest.raises(TransientError, match="Cannot connect"):
                source.read(Request("T1"))
        finally:
            postgres.start()
        assert source.read(Request("T1")).rows == 3


def test_a_large_table_is_refused_with_the_ways_forward(url):
    execute(url, "CREATE TABLE big AS SELECT n FROM generate_series(1, 5000) n; ANALYZE big")
    execute(url, "CREATE VIEW unknown AS SELECT * FROM big")
    place = Place(url, {"max_rows": 100})
    with pytest.raises(SaplensError, match=r"about 5,000 rows.*--max-rows 100.*--in-place"):
        place.table("BIG")
    with pytest.raises(SaplensError, match="--max-disk 1KB"):
        Place(url).table("BIG", max_disk="1KB")
    with pytest.raises(SaplensError, match="at least 101 rows"):
        place.table("BIG", where="N > 10")
    with pytest.raises(SaplensError, match="at least 5,000 rows"):
        place.table("UNKNOWN")
    assert place.table("BIG", where="N <= 100").rows == 100
    assert place.table("BIG", sample=100).rows == 100
    assert place.table("BIG", in_place=True).rows == 5000


def test_the_password_may_come_from_the_environment_and_is_never_shown(url, monkeypatch):
    bare = url.replace(f":{PASSWORD}", "")
    assert Place(url).run("T1").source == bare
    monkeypatch.setenv("SAPLENS_PASSWORD", PASSWORD)
    assert Place(bare).table("T1").rows == 3
    monkeypatch.setenv("SAPLENS_PASSWORD", "wr0ng")
    with pytest.raises(SaplensError, match="SAPLENS_PASSWORD") as raised:
        Place(bare).table("T1")
    assert "wr0ng" not in str(raised.value)
    assert not isinstance(raised.value, TransientError)


def test_a_terminal_is_asked_for_the_password(url):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "saplens", "check", url.replace(f":{PASSWORD}", "")]
    process = subprocess.Popen(
        command, stdin=theirs, stdout=subprocess.PIPE, stderr=theirs, start_new_session=True
    )
    shown = b""
    while b"Password for" not in shown:
        assert select.select([ours], [], [], 60)[0]
        shown += os.read(ours, 1000)
    os.write(ours, f"{PASSWORD}\n".encode())
    assert b"schema public" in process.communicate(timeout=60)[0]
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_finding_names_fractions_of_a_second(url, in_place):
    times = pa.array(["10:00:00.25", "10:00:01"])
    load(url, {"DD03L": dictionary(T2="AT TIMS 6"), "T2": pa.table({"AT": times})}, "SAPSR3")
    [found] = Place(url).table("T2", in_place=in_place).findings
    assert (found.check, found.count) == ("invalid_time", 1)
    assert "fractions of a second" in found.message


def test_check_names_the_grants_that_open_a_table(url, saplens_command):
    load(url, {"DD03L": dictionary(T1="*ID CHAR 1"), "T1": ROWS}, "SAPSR3")
    execute(url, "CREATE ROLE guest LOGIN PASSWORD 'guest-pw'")
    guest = url.replace(f"owner:{PASSWORD}", "guest:guest-pw")
    done = saplens_command("check", guest, "T1")
    assert done.returncode == 1
    assert "failed  T1        not granted" in done.stdout
    assert "guest-pw" not in done.stdout + done.stderr
    execute(url, done.stdout.split("Ask the administrator for:")[1])
    states = {each.subject: each.state for each in saplens.check(guest, ["T1"])}
    assert (states["DD03L"], states["T1"], states["DD04T"]) == ("ok", "ok", "absent")
    execute(url, 'REVOKE SELECT ON "SAPSR3"."T1" FROM guest')
    asked = [each.grant for each in saplens.check(guest, ["T1"]) if each.grant]
    assert asked == ['GRANT SELECT ON "SAPSR3"."T1" TO guest']


def test_a_dry_run_prints_the_sql_that_a_run_sends(postgres, url, saplens_command, tmp_path):
    execute(url, f"ALTER DATABASE {url.rsplit('/')[-1]} SET log_statement = 'all'")
    printed = saplens_command("profile", url, "T1", "--where", "id LIKE '1%'", "--dry-run").stdout
    statement = printed[printed.index("COPY") :].rstrip(";\n")

    def was_sent():
        return " ".join(statement.split()) in " ".join(postgres.log.read_text().split())

    assert not was_sent()
    assert not list(tmp_path.iterdir())
    Place(url).table("T1", where="id LIKE '1%'")
    assert was_sent()


def test_a_dry_run_hides_the_values_for_a_masked_field(postgres_demo_url, saplens_command):
    where = "NAME1 = 'Meier' OR STCD1 = 4711"
    done = saplens_command("profile", postgres_demo_url, "KNA1", "--where", where, "--dry-run")
    assert "\"NAME1\" = '***'" in done.stdout
    assert not any(secret in done.stdout for secret in ("Meier", "4711", PASSWORD))
