"""Scheduled runs: what Prefect adds to the plain command, nightly reuse, and the run store."""

import json
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import Call, Command, Timing, benchmark

RUN_FLOW = "from saplens.flows.pipeline import run_settings; run_settings(fresh=True)"
START_ONLY = "import saplens.flows.pipeline, prefect; prefect.flow(lambda: None, name='empty')()"


def write_settings(folder: Path, source: Path) -> Path:
    path = folder / "saplens.toml"
    path.write_text(f"source = {json.dumps(str(source.absolute()))}")
    return path


class Flow:
    """A whole process that runs a flow against the server, until its last event is sent."""

    def __init__(self, script: str, source: Path, api: str):
        self.script, self.source, self.api = script, source, api

    def run(self) -> Timing:
        write_settings(Path.cwd(), self.source)
        environment = os.environ | {"PREFECT_API_URL": self.api}
        start = time.perf_counter()
        command = [sys.executable, "-c", self.script]
        subprocess.run(command, env=environment, capture_output=True, check=True)
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
        time.sleep(seconds / 2)  # the server records tasks afterwards, which would slow the next
        return Timing(seconds, peak)


@benchmark("flow", small=20, usual=200, large=1000)
def flow(data, count):
    """The aim: the flow takes at most 1.5 times the plain command, plus an empty flow."""
    source = data.small_tables(count)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        os.environ["PREFECT_HOME"] = home
        from saplens.flows.server import local_server

        with local_server(port) as api:
            yield {
                "saplens profile": Command("profile", source),
                "the same as a flow": Flow(RUN_FLOW, source, api),
                "an empty flow (start-up)": Flow(START_ONLY, source, api),
            }


@benchmark("nightly reuse", small=10_000, usual=1_000_000, large=10_000_000)
def nightly(data, rows):
    with tempfile.TemporaryDirectory() as folder:
        settings = write_settings(Path(folder), data.table("ledger", rows))
        Command("run", settings).run()
        yield {
            "saplens run, file unchanged": Command("run", settings),
            "saplens run --fresh": Command("run", settings, "--fresh"),
        }


class Save:
    def __init__(self, out: str):
        self.out = out

    def run(self) -> Timing:
        from saplens.store.runs import RunStore

        return Call(RunStore("copy").save, RunStore(self.out).load()).run()


def load(out: str):
    from saplens.store.runs import RunStore

    return f"{len(RunStore(out).load().columns):,} columns"


@benchmark("run store", small=300, usual=30_000, large=300_000)
def store(_, columns):
    import saplens
    from saplens.demo import generate
    from saplens.store.runs import RunStore

    run = saplens.profile(generate()).run
    run = replace(run, tables=run.tables * -(-columns // len(run.columns)))
    with tempfile.TemporaryDirectory() as out:
        RunStore(out).save(run)
        yield {
            "saplens save": Save(out),
            "saplens load": Call(load, out, imports="saplens.store.runs"),
        }
