"""One round: enqueue, make faults while jobs are queued, let the rest settle, read the ledger."""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import redis

from . import programs
from .faults import Lane, RedisLane, SweeperLane, WorkerLane
from .jobs import make_jobs
from .ledger import Ledger
from .limits import THREADS
from .proxy import Proxy
from .seat import Seat
from .server import Server

# Room for a poisonous job's crashes, and for a notice whose taker was killed to be free again.
SETTLING = 60.0
TICK = 0.1


@dataclass(frozen=True)
class Settings:
    seed: int
    jobs: int
    poisonous: int
    work_seconds: float
    """How long the jobs would take with no faults and no overhead."""
    most_seconds: float
    workers: list[str]
    build: Path
    keep: bool


@dataclass
class Result:
    ledger: Ledger = field(default_factory=Ledger)
    kinds: list[str] = field(default_factory=list)
    """Of the faults that must have been made."""
    seats: list[str] = field(default_factory=list)
    """Of the workers, each of which must have finished jobs."""
    longest_stall: float = 0.0
    """How late the driver woke at worst, which shows a machine too busy for the limits."""


class Round:
    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings = settings
        self._folder = folder
        self._server = Server(folder)
        self._result = Result()
        self._ledger = self._result.ledger
        self._seats: list[Seat] = []
        self._over = threading.Event()

    def play(self) -> Result:
        with ExitStack() as running:
            running.callback(self._server.kill)
            self._server.start()
            self._enqueue()
            self._make_faults(self._start_lanes(running))
            self._settle()
        self._read(self._ledger)
        return self._result

    def _random(self, purpose: str) -> Random:
        return Random(f"{self._settings.seed} {purpose}")

    def _enqueue(self) -> None:
        settings = self._settings
        seconds = settings.work_seconds * THREADS * len(settings.workers)
        jobs = make_jobs(self._random("jobs"), settings.jobs, settings.poisonous, seconds)
        self._server.enqueue(jobs)
        self._ledger.jobs = {job.jid for job in jobs}
        self._ledger.poisonous = {job.jid for job in jobs if job.poisonous}

    def _start_lanes(self, running: ExitStack) -> list[list[Lane]]:
        """Grouped by the deck that they share."""
        build, ledger, over = self._settings.build, self._ledger, self._over

        def seat(name: str, program: programs.Program) -> Seat:
            proxy = Proxy(build / "fault-proxy", self._server.port)
            running.callback(proxy.stop)
            self._seats.append(Seat(name, program, proxy, self._folder, ledger))
            running.callback(self._seats[-1].stop)
            return self._seats[-1]

        workers: list[Lane] = []
        for number, kind in enumerate(self._settings.workers):
            name = f"{kind}.{number}"
            program = programs.workers(build)[kind]
            workers.append(WorkerLane(seat(name, program), self._random(name), ledger, over))
            self._result.seats.append(name)
        sweepers: list[Lane] = [
            SweeperLane(seat(name, program), self._random(name), ledger, over)
            for name, program in programs.sweepers(build).items()
        ]
        return [workers, sweepers, [RedisLane(self._server, self._random("redis"), ledger, over)]]

    def _make_faults(self, groups: list[list[Lane]]) -> None:
        deadline = time.monotonic() + self._settings.most_seconds
        with ThreadPoolExecutor(sum(map(len, groups)) + 1) as threads:
            tasks = [threads.submit(self._time_stalls)]
            for lanes in groups:
                kinds = list(lanes[0].deck())
                self._result.kinds += kinds
                first = self._random("first").randrange(len(kinds))
                for number, lane in enumerate(lanes):
                    tasks.append(
                        threads.submit(lane.run, first + number * len(kinds) // len(lanes))
                    )
            try:
                while time.monotonic() < deadline and self._has_queued_jobs():
                    if any(task.done() and task.exception() for task in tasks):
                        break
                    time.sleep(TICK)
            finally:
                self._over.set()
        for task in tasks:
            task.result()

    def _has_queued_jobs(self) -> bool:
        with suppress(redis.ConnectionError):
            return self._server.queued() > 0
        return True

    def _time_stalls(self) -> None:
        while not self._over.is_set():
            due = time.monotonic() + TICK
            time.sleep(TICK)
            self._result.longest_stall = max(self._result.longest_stall, time.monotonic() - due)

    def _settle(self) -> None:
        """Look before the workers are stopped: nothing may need a restart to be put right."""
        deadline = time.monotonic() + SETTLING
        while True:
            lists, dead = self._server.lists(), self._server.dead()
            if time.monotonic() > deadline or not (lists or self._read(Ledger(dead=dead)).untold()):
                break
            time.sleep(5 * TICK)
        self._ledger.dead = dead
        self._ledger.private_lists = [key for key in lists if not key.startswith("queue:")]

    def _read(self, ledger: Ledger) -> Ledger:
        for seat in self._seats:
            for process in seat.processes:
                ledger.read(process.name, process.lines())
        return ledger
