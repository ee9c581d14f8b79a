"""Put on PYTHONPATH, this notes every address that a process turns to, and allows only loopback."""

import os
import sys


def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host, port = arguments[1][:2]
    elif event == "socket.getaddrinfo":
        host, port = arguments[:2]
    elif event == "socket.gethostbyname":
        host, port = arguments[0], None
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    with open(os.environ["CONNECTIONS_LOG"], "a") as log:  # noqa: PTH123
        log.write(f"{host}:{port}\n")
    if host != "127.0.0.1":
        raise PermissionError(f"{host} is neither the source nor Prefect's server")


sys.addaudithook(watch)
