"""The faults. Each victim has a lane, which makes one at a time from a seeded sequence."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from random import Random

from .ledger import REDIS, Fault, Ledger
from .limits import CRASH, LEASE, TIMEOUT
from .seat import Seat
from .server import Server

MOST_PER_LANE = 500
PAST_LEASE = (LEASE + 1, LEASE + 2.5)
WITHIN_LEASE = (CRASH + 0.3, CRASH + 0.8)
PAST_CRASH = (CRASH + 1, CRASH + 2)
WITHIN_CRASH = (0.1, 0.5)

# Text that only these requests contain.
CLAIM, BEAT, ACK_OR_DRAIN = "last-run-turn", "reapkit:1:owners", "super_fetch:recovered:"

Span = tuple[float, float]
Deck = dict[str, Callable[[], None]]


class Lane:
    rest: Span
    """Between two faults, so that two that are within a bound do not add up to pass it."""

    def __init__(self, random: Random, ledger: Ledger, over: threading.Event) -> None:
        self._random = random
        self._ledger = ledger
        self._over = over
        self._kind = ""

    def deck(self) -> Deck:
        raise NotImplementedError

    def is_ready(self) -> bool:
        return True

    def run(self, first: int) -> None:
        """Go through the deck once from `first`, so that lanes soon cover it.

        Then draw at random, and rest twice as long, which leaves more time for jobs.
        """
        deck = self.deck()
        kinds = list(islice(cycle(deck), first, first + len(deck)))
        kinds += self._random.choices(list(deck), k=MOST_PER_LANE - len(deck))
        for number, self._kind in enumerate(kinds):
            self._wait_for(self.is_ready)
            rest = self._random.uniform(*self.rest)
            if self._over.wait(rest if number < len(deck) else 2 * rest):
                return
            deck[self._kind]()

    def _wait_for(self, condition: Callable[[], bool], patience: float = math.inf) -> bool:
        deadline = time.monotonic() + patience
        while not condition():
            if self._over.wait(0.01) or time.monotonic() > deadline:
                return False
        return True

    def _sleep(self, span: Span) -> None:
        time.sleep(self._random.uniform(*span))

    @contextmanager
    def _recorded(
        self, victim: str, bound: float = math.inf, stalls: bool = True
    ) -> Iterator[None]:
        start = time.time()
        yield
        self._ledger.faults.append(Fault(self._kind, victim, start, time.time(), bound, stalls))


class SeatLane(Lane):
    def __init__(self, seat: Seat, random: Random, ledger: Ledger, over: threading.Event) -> None:
        super().__init__(random, ledger, over)
        self._seat = seat
        self._proxy = seat.proxy

    def is_ready(self) -> bool:
        return self._seat.is_ready()

    def _kill(self) -> None:
        process = self._seat.process
        if not process.has_ended():
            with self._recorded(process.name, bound=0):
                process.kill()

    def _pause(self, span: Span) -> None:
        process = self._seat.process
        with self._recorded(process.name, LEASE):
            process.signal(signal.SIGSTOP)
            self._sleep(span)
            process.signal(signal.SIGCONT)


class WorkerLane(SeatLane):
    rest = (1.0, 2.0)

    def deck(self) -> Deck:
        # Long and short ones alternate, so that each lane's share takes about as long.
        return {
            "worker killed": self._kill,
            "connection cut before a request": partial(self._cut, "cut-before"),
            "worker paused past its lease": partial(self._pause, PAST_LEASE),
            "connection cut after a request": partial(self._cut, "cut-after"),
            "worker paused within its lease": partial(self._pause, WITHIN_LEASE),
            "worker disconnected past crash_ms": partial(self._disconnect, PAST_CRASH),
            "worker disconnected within crash_ms": partial(self._disconnect, WITHIN_CRASH),
            "worker partitioned past its lease": partial(self._partition, PAST_LEASE),
            "request delayed past its deadline": self._delay,
            "worker partitioned within its lease": partial(self._partition, WITHIN_LEASE),
        }

    def _partition(self, span: Span) -> None:
        with self._recorded(self._seat.process.name, LEASE):
            self._proxy.send("silence")
            self._sleep(span)
            self._proxy.send("resume")

    def _disconnect(self, span: Span) -> None:
        with self._recorded(self._seat.process.name, CRASH):
            self._proxy.send("refuse")
            self._proxy.send("cut")
            self._sleep(span)
            self._proxy.send("accept")

    def _cut(self, command: str) -> None:
        for request in self._random.choices([CLAIM, ACK_OR_DRAIN, BEAT], weights=[3, 3, 1], k=4):
            if self._spring(command, request):
                with self._recorded(self._seat.process.name):
                    self._sleep((0.05, 0.2))

    def _delay(self) -> None:
        if self._spring("hold-request", self._random.choice([CLAIM, ACK_OR_DRAIN])):
            with self._recorded(self._seat.process.name):
                self._sleep((TIMEOUT + 0.3, TIMEOUT + 1))
                self._proxy.send("release")

    def _spring(self, command: str, request: str) -> bool:
        if self._over.is_set():
            return False
        self._proxy.send(f"{command} {request}")
        return self._wait_for(self._proxy.has_sprung)


class SweeperLane(SeatLane):
    """A sweeper mostly waits, so each fault first lies in wait for it to move jobs."""

    rest = (0.2, 1.0)
    PATIENCE = 5.0
    _trap: str | None = None

    def deck(self) -> Deck:
        return {
            "sweeper killed": partial(self._in_mid_sweep, self._kill),
            "sweeper paused": partial(self._in_mid_sweep, partial(self._pause, PAST_CRASH)),
        }

    def _in_mid_sweep(self, fault: Callable[[], None]) -> None:
        trap = self._random.choice(["hold-request", "hold-reply", "cut-before", "cut-after"])
        # A trap cannot be taken back, so one that has not sprung serves again.
        if self._trap is None:
            self._trap = trap
            self._proxy.send(f"{trap} {ACK_OR_DRAIN}")
        sprung = self._wait_for(self._proxy.has_sprung, self.PATIENCE)
        if self._over.is_set():
            return
        if sprung and self._trap.startswith("cut"):
            self._sleep((0.0, 0.02))
        fault()
        if sprung:
            if self._trap.startswith("hold"):
                self._proxy.send("release")
            self._trap = None


class RedisLane(Lane):
    rest = (2.0, 4.0)

    def __init__(
        self, server: Server, random: Random, ledger: Ledger, over: threading.Event
    ) -> None:
        super().__init__(random, ledger, over)
        self._server = server

    def deck(self) -> Deck:
        return {
            "scripts flushed": self._flush,
            "Redis killed and restarted": partial(self._restart, (0.0, 0.5)),
            "Redis's memory filled": self._fill,
            "Redis killed, and away past the lease": partial(self._restart, PAST_LEASE),
        }

    def _flush(self) -> None:
        for _ in range(5):
            with self._recorded(REDIS, stalls=False):
                self._server.flush_scripts()
            self._sleep((0.0, 0.5))

    def _fill(self) -> None:
        with self._recorded(REDIS, stalls=False):
            self._server.limit_memory()
            # Each job that ends makes room.
            for _ in range(self._random.randint(60, 120)):
                self._server.fill_memory()
                time.sleep(0.03)
            self._server.free_memory()

    def _restart(self, span: Span) -> None:
        with self._recorded(REDIS):
            self._server.kill()
            self._sleep(span)
            self._server.start()
        # Each worker now has a whole lease to come back, in which no other fault would show.
        self._over.wait(LEASE)
