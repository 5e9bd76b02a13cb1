"""The limits that every worker is given, in seconds.

A fault ends either well within its bound or well past it, so that a slow machine cannot blur the
two. Starvation is therefore never an excuse.
"""

LEASE = 5.0
CRASH = 2.0
CONFIRM = 1.0
TIMEOUT = 1.0
THRESHOLD = 2
THREADS = 8
QUEUES = ("mail", "default")
# Less than a worker holds, so that a sweep has steps to be interrupted between.
BATCH_SIZE = 3

SWEEPER_OPTIONS = {"timeout_ms": int(TIMEOUT * 1000), "batch_size": BATCH_SIZE}
WORKER_OPTIONS = SWEEPER_OPTIONS | {
    "lease_ms": int(LEASE * 1000),
    "crash_ms": int(CRASH * 1000),
    "confirm_ms": int(CONFIRM * 1000),
    "threshold": THRESHOLD,
}
