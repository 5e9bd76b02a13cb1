"""Measures `IdleReaper.touch` against a method with a Lock, a dict and `time.monotonic`.

Prints: name, baseline, reapkit, unit, and the median, lowest and highest ratio of the rounds.
The times include the loop around the call. A ratio above 1 means that reapkit is faster.
"""

import statistics
import threading
import time
import timeit
from collections.abc import Hashable

import reapkit

ROUNDS = 41
CALLS = 200_000
ROWS = 100
IDLE_MS = 600_000


class Baseline:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rows: dict[Hashable, tuple[object, float, int]] = {}

    def touch(self, key: Hashable, conn: object, idle_ms: int) -> None:
        with self._lock:
            self._rows[key] = (conn, time.monotonic(), idle_ms)


def timer(idle: Baseline | reapkit.IdleReaper, key: Hashable) -> timeit.Timer:
    for row in range(ROWS):
        idle.touch(row, object(), IDLE_MS)
    setup = "idle, key, conn, idle_ms = arguments"
    arguments = (idle, key, object(), IDLE_MS)
    return timeit.Timer("idle.touch(key, conn, idle_ms)", setup, globals={"arguments": arguments})


def one_round(timers: list[timeit.Timer], number: int) -> list[float]:
    """The sides take turns to go first."""
    order = -1 if number % 2 else 1
    return [each.timeit(CALLS) / CALLS * 1e9 for each in timers[::order]][::order]


def measure(name: str, key: Hashable) -> None:
    with reapkit.IdleReaper() as idle:
        timers = [timer(Baseline(), key), timer(idle, key)]
        rounds = [one_round(timers, number) for number in range(ROUNDS)]
    baseline, ours = (statistics.median(times) for times in zip(*rounds, strict=True))
    ratios = [theirs / mine for theirs, mine in rounds]
    spread = (f"{pick(ratios):.2f}" for pick in (statistics.median, min, max))
    print(name, f"{baseline:.0f}", f"{ours:.0f}", "ns", *spread, sep="\t")


if __name__ == "__main__":
    measure("Python touch", "nats://broker:4222")
    measure("Python touch, tuple key", ("nats", "broker", 4222))
