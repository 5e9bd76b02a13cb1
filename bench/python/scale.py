"""How a sweep grows with its work, and the longest that one script blocks Redis."""

import statistics
import subprocess
import sys

import redis
from servers import figure, job, redis_server

ROUNDS = 3
Shape = tuple[int, int, int]  # lists, jobs in each, bytes in a job
# The usual size, then ten times each.
SHAPES = [(1_000, 20, 200), (10_000, 20, 200), (1_000, 200, 200), (1_000, 20, 2_000)]
SHAPES += [(1, 20_000, 200), (1, 200_000, 200)]

# A process of its own, so that its peak memory is that of one sweep.
SWEEPER = """
import re, reapkit, sys, time
def kilobytes(field):
    return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
reclaimer = reapkit.Reclaimer(sys.argv[1], grace_ms=0, threshold=int(sys.argv[2]))
reclaimer.reclaim("warm", "up", "")
before, began = kilobytes("VmRSS"), time.perf_counter()
report = reclaimer.sweep()
print(report.requeued + report.killed, time.perf_counter() - began, kilobytes("VmHWM") - before)
"""


def sweep(url: str, client: redis.Redis, shape: Shape, threshold: int) -> list[float]:
    lists, jobs, size = shape
    client.flushall()
    for pid in range(lists):
        payloads = (job(pid * jobs + number, size) for number in range(jobs))
        client.lpush(f"queue:default|web|{pid + 1}|aaaaaaaaaaaa|0", *payloads)
    client.slowlog_reset()
    client.slowlog_reset()  # the log would keep the time that emptying it took
    output = subprocess.check_output([sys.executable, "-c", SWEEPER, url, str(threshold)])
    moved, seconds, kilobytes = map(float, output.split())
    arrived = client.llen("queue:default") if threshold else client.zcard("dead")
    assert moved == arrived == lists * jobs
    slowest_us = max(entry["duration"] for entry in client.slowlog_get(100_000))
    return [seconds * 1e3, kilobytes / 1024, slowest_us / 1e3]


def measure(url: str, client: redis.Redis, shape: Shape, threshold: int = 3) -> None:
    rounds = [sweep(url, client, shape, threshold) for _ in range(ROUNDS)]
    times_ms, megabytes, slowest_ms = zip(*rounds, strict=True)
    name = "Sweep of {:,} x {:,} jobs of {:,} B".format(*shape)
    name += "" if threshold else ", all killed"
    figure(f"{name}: time", statistics.median(times_ms), "ms")
    figure(f"{name}: memory", statistics.median(megabytes), "MiB")
    figure(f"{name}: longest command", max(slowest_ms), "ms")


def main() -> None:
    with redis_server() as (url, client):
        client.config_set("slowlog-log-slower-than", 100)
        client.config_set("slowlog-max-len", 100_000)
        for shape in SHAPES:
            measure(url, client, shape)
        measure(url, client, (1, 20_000, 200), threshold=0)


main()
