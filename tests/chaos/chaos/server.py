"""The round's own Redis, and the driver's way to it, which no proxy stands in."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from random import SystemRandom
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .jobs import Job
from .limits import QUEUES

PATIENCE = 60.0
HEADROOM = 256 * 1024
BALLAST = b"x" * 16 * 1024


class Server:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._reservation = _reserve_port()
        self.port: int = self._reservation.getsockname()[1]
        self._client: Any = redis.Redis(
            "127.0.0.1",
            self.port,
            socket_timeout=PATIENCE,
            retry=Retry(NoBackoff(), 0),
            decode_responses=True,
        )
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        command = [os.environ.get("REAPKIT_TEST_SERVER", "redis-server")]
        command += ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        command += ["--appendonly", "yes", "--appendfsync", "always", "--logfile", "redis.log"]
        # Never rewritten, the file is the history of every move.
        command += ["--auto-aof-rewrite-percentage", "0"]
        self._process = subprocess.Popen(command, cwd=self._folder)
        deadline = time.monotonic() + PATIENCE
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(redis.ConnectionError):
                self._client.dbsize()
                return
            time.sleep(0.02)
        raise RuntimeError(f"Redis did not start: see {self._folder / 'redis.log'}")

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def enqueue(self, jobs: Sequence[Job]) -> None:
        for queue in QUEUES:
            self._client.sadd("queues", queue)
            self._client.lpush(
                f"queue:{queue}", *(job.payload for job in jobs if job.queue == queue)
            )

    def flush_scripts(self) -> None:
        self._client.script_flush()

    def limit_memory(self) -> None:
        self._client.config_set("maxmemory", self._client.info("memory")["used_memory"] + HEADROOM)

    def fill_memory(self) -> None:
        """Write until Redis refuses."""
        with suppress(redis.OutOfMemoryError):
            while True:
                self._client.rpush("ballast", BALLAST)

    def free_memory(self) -> None:
        self._client.config_set("maxmemory", 0)
        self._client.delete("ballast")

    def queued(self) -> int:
        """With those that wait for their last run."""
        lists = product(["queue:", "reapkit:1:aside:"], QUEUES)
        return sum(self._client.llen(prefix + queue) for prefix, queue in lists)

    def lists(self) -> list[str]:
        """Every list, at one instant. Whatever its name, it holds jobs that are not done."""
        script = """
            local lists = {}
            for _, key in ipairs(redis.call('KEYS', '*')) do
              if redis.call('TYPE', key).ok == 'list' then lists[#lists + 1] = key end
            end
            return lists
        """
        return sorted(self._client.eval(script, 0))

    def dead(self) -> dict[str, float]:
        members = self._client.zrange("dead", 0, -1, withscores=True)
        return {json.loads(payload)["jid"]: died_at for payload, died_at in members}


def _reserve_port() -> socket.socket:
    """As in the other tests: below the range of outgoing connections, locked by its UDP twin."""
    for port in SystemRandom().sample(range(10_000, 26_000), 1_000):
        lock = socket.socket(type=socket.SOCK_DGRAM)
        try:
            lock.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            lock.close()
        else:
            return lock
    raise RuntimeError("no port is free")
