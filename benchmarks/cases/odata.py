"""A ledger served by SAP's CAP server, beside pyodata with pandas.

CAP takes most of the time, and takes it from both alike. So the second case serves CAP's replies
again from a recording, which leaves the clients' own work.
"""

import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch
from urllib.parse import urlsplit

import pyarrow.parquet as pq

from benchmarks.harness import Call, benchmark, measure
from benchmarks.interfaces import profile
from tests.cap import cap_server

SAPLENS = (
    "saplens.pipeline.api saplens.connectors.odata.source saplens.connectors.databases.database"
)
PYODATA = "pyodata==1.12.1"
KEY = ("BUKRS", "BELNR", "GJAHR", "BUZEI")
EVERY_NTH_COLUMN = 5  # of the others, since CAP holds its rows in memory


def pyodata_with_pandas(url, rows):
    """Statistics and the ten most frequent values. No patterns, checks or masking."""
    import pandas as pd
    import pyodata
    import requests

    service = pyodata.Client(url, requests.Session())
    ledger, kind = service.entity_sets.LEDGER, service.schema.entity_type("LEDGER")
    names = [each.name for each in kind.proprties()]
    records, request = [], ledger.get_entities()
    while request:
        page = request.execute()
        records += ([getattr(row, name) for name in names] for row in page)
        query = urlsplit(page.next_url or "").query  # CAP's link spells the host as localhost
        request = query and ledger.get_entities().next_url(f"{url}/LEDGER?{query}")
    frame = pd.DataFrame(records, columns=names)
    assert len(frame) == rows
    for each in kind.proprties():
        if each.typ.name == "Edm.Decimal":
            frame[each.name] = pd.to_numeric(frame[each.name])
        frame[each.name].value_counts().head(10)
    frame.describe(include="all")


def install_pyodata(folder):
    """Apart from the environment, because its wheel has a package that would hide our tests."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([*pip, PYODATA], check=True)
    shutil.rmtree(folder / "tests")


@contextmanager
def served(data, rows):
    with_pyodata = [*sys.path, str(data.made("pyodata", install_pyodata))]
    path = data.table("ledger", rows)
    others = [name for name in pq.read_schema(path).names if name not in KEY]
    ledger = pq.read_table(path, columns=[*KEY, *others[::EVERY_NTH_COLUMN]])
    with (
        patch.object(sys, "path", with_pyodata),  # a contender's process inherits it
        cap_server({"LEDGER": ledger}, keys={"LEDGER": KEY}) as urls,
    ):
        yield urls


def contenders(urls, rows):
    """pyodata reads only V2."""
    return {
        "saplens, V2": Call(profile, urls["v2"], imports=SAPLENS),
        "saplens, V4": Call(profile, urls["v4"], imports=SAPLENS),
        "pyodata with pandas, V2": Call(
            pyodata_with_pandas, urls["v2"], rows, imports="pandas pyodata requests"
        ),
    }


@contextmanager
def recorded(urls):
    """The same service at an address that asks CAP only once for each URL."""
    import requests

    cap = f"http://{urlsplit(urls['v2']).netloc}"

    @cache
    def reply(path, accept):
        found = requests.get(cap + path, headers={"Accept": accept})
        found.raise_for_status()
        return found.headers["Content-Type"], found.content

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            content_type, content = reply(self.path, self.headers["Accept"])
            self.send_response(200)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        own = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {version: url.replace(cap, own) for version, url in urls.items()}
        finally:
            server.shutdown()


@benchmark("OData ledger from CAP", small=2_000, usual=20_000, large=200_000)
def from_cap(data, rows):
    with served(data, rows) as urls:
        yield contenders(urls, rows)


@benchmark("OData ledger from a recording", small=2_000, usual=20_000, large=200_000)
def from_a_recording(data, rows):
    with served(data, rows) as urls, recorded(urls) as replayed:
        calls = contenders(replayed, rows)
        for each in calls.values():
            measure(each)  # which records its replies
        yield calls
