"""From SIGKILL until the job is back on its queue, with default options."""

import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import reapkit
import redis
from servers import figure, job, redis_server

TRIALS = 20
VICTIM = """
import reapkit, sys
worker = reapkit.Worker(sys.argv[1], ["default"], prefix=sys.argv[2])
job = worker.claim(wait_ms=30_000)
print("claimed", flush=True)
sys.stdin.read()
"""


def trial(url: str, client: redis.Redis, number: int) -> float:
    """Each trial has its own prefix, and so its own single survivor."""
    prefix = f"trial{number}:"
    client.lpush(f"{prefix}queue:default", job(number))
    with (
        reapkit.Worker(url, ["other"], prefix=prefix),
        subprocess.Popen(
            [sys.executable, "-c", VICTIM, url, prefix],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as victim,
    ):
        assert victim.stdout and victim.stdout.readline()
        time.sleep(2 + random.Random(number).random())  # anywhere between two beats
        victim.kill()
        killed_at = time.monotonic()
        if not client.brpop([f"{prefix}queue:default"], timeout=60):
            raise TimeoutError("the job did not come back")
        return time.monotonic() - killed_at


def main() -> None:
    with redis_server() as (url, client), ThreadPoolExecutor(TRIALS) as pool:
        seconds = list(pool.map(lambda number: trial(url, client, number), range(TRIALS)))
    figure(f"SIGKILL to requeued, median of {TRIALS}", statistics.median(seconds), "s")
    figure(f"SIGKILL to requeued, worst of {TRIALS}", max(seconds), "s")


main()
