"""A Prefect server that can run schedules: the configured one, or a local one of our own."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prefect import get_client
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from saplens.errors import SaplensError

LOOPBACK = "127.0.0.1"
SECONDS_TO_START = 180  # the first start creates Prefect's database
SECONDS_TO_STOP = 15


@contextmanager
def prefect_server(port: int) -> Iterator[None]:
    """Prefect's own temporary server won't do: it runs no schedules."""
    if not get_current_settings().api.url:
        with local_server(port) as url, temporary_settings({PREFECT_API_URL: url}):
            yield
    elif _answers():
        yield
    else:
        raise SaplensError(
            "The Prefect server in PREFECT_API_URL doesn't answer. Start it, or unset that setting"
            " to have saplens start a local one."
        )


@contextmanager
def local_server(port: int) -> Iterator[str]:
    """Start a server that only this machine can reach, and give the address of its API."""
    _check_free(port)
    origin = f"http://{LOOPBACK}:{port}"
    log = get_current_settings().home / f"saplens-server-{port}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    start = ["--no-prompt", "server", "start", "--host", LOOPBACK, "--port", str(port)]
    # By default any web page in the user's browser could call the API, and so run code.
    own = {"PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": origin, "PREFECT_API_URL": f"{origin}/api"}
    with log.open("w") as output:
        server = subprocess.Popen(
            [sys.executable, "-m", "prefect", *start],
            env=own | os.environ,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # it outlives Ctrl-C long enough for schedules to be paused
        )
    try:
        with temporary_settings({PREFECT_API_URL: f"{origin}/api"}):
            _wait_for(server, log)
        yield f"{origin}/api"
    finally:
        _stop(server)


def _check_free(port: int) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        raise SaplensError(
            f"Port {port} is in use. Choose another with --port or, if a Prefect server runs there,"
            f" set PREFECT_API_URL to http://{LOOPBACK}:{port}/api."
        ) from None


def _wait_for(server: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + SECONDS_TO_START
    while not _answers():
        if server.poll() is not None or time.monotonic() > deadline:
            raise SaplensError(f"Prefect's server did not start. Its log is {log}.")
        time.sleep(0.3)


def _answers() -> bool:
    return get_client(sync_client=True).api_healthcheck() is None


def _stop(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    try:
        server.wait(SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()
