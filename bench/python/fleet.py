"""What idle workers cost Redis. Each waits in a claim, as a process with nothing to do does."""

import contextlib
import resource
import threading
import time

import reapkit
import redis
from servers import figure, redis_server

SECONDS = 10


def wait_for_jobs(worker: reapkit.Worker) -> None:
    with contextlib.suppress(reapkit.ClosedError):
        while True:
            worker.claim()


def totals(client: redis.Redis) -> tuple[float, int]:
    info = client.info()
    return info["used_cpu_sys"] + info["used_cpu_user"], info["total_reads_processed"]


def measure(size: int) -> None:
    with redis_server() as (url, client), contextlib.ExitStack() as fleet:
        for _ in range(size):
            worker = fleet.enter_context(reapkit.Worker(url, ["critical", "default"]))
            threading.Thread(target=wait_for_jobs, args=[worker], daemon=True).start()
            time.sleep(2 / size)  # real workers do not beat in step
        time.sleep(3)
        cpu_before, requests_before = totals(client)
        time.sleep(SECONDS)
        cpu, requests = totals(client)
        assert client.zcard("reapkit:1:owners") == size
    name = f"{size:,} idle workers"
    figure(f"{name}: Redis's CPU", (cpu - cpu_before) / SECONDS * 100, "% of a core")
    figure(f"{name}: socket reads", (requests - requests_before) / SECONDS / size, "a second each")


most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
measure(100)
measure(1_000)
