"""What the benchmarks that need Redis share."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator

import redis


@contextlib.contextmanager
def redis_server() -> Iterator[tuple[str, redis.Redis]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    binary = os.environ.get("REAPKIT_TEST_SERVER", "redis-server")
    with tempfile.TemporaryDirectory() as folder:
        options = ["--port", str(port), "--bind", "127.0.0.1", "--save", "", "--dir", folder]
        with subprocess.Popen([binary, *options], stdout=subprocess.DEVNULL) as server:
            try:
                yield f"redis://127.0.0.1:{port}", connect(port)
            finally:
                server.kill()


def connect(port: int) -> redis.Redis:
    client = redis.Redis("127.0.0.1", port)
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        with contextlib.suppress(redis.ConnectionError):
            client.ping()
            return client
        time.sleep(0.01)
    raise TimeoutError("redis-server did not start")


def job(number: int, size: int = 200) -> bytes:
    fields = {"class": "Billing::SendInvoiceJob", "args": [""], "jid": f"{number:024x}"}
    fields["args"] = ["x" * (size - len(json.dumps(fields)))]
    return json.dumps(fields).encode()


def figure(name: str, value: float, unit: str) -> None:
    """Prints a row that has no baseline."""
    print(name, "-", f"{value:.4g}", unit, "-", "-", "-", sep="\t", flush=True)
