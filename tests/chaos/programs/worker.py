"""A worker in Python."""

import json
import os
import signal
import threading
import time

import reapkit
from notes import GROUP, OPTIONS, note


def perform(job: reapkit.Job) -> None:
    fields = json.loads(job.payload)
    jid, (sleep_ms, poisonous) = fields["jid"], fields["args"]
    note("start", jid)
    time.sleep(sleep_ms / 1000)
    if poisonous:
        note("crash", jid)
        os.kill(os.getpid(), signal.SIGKILL)
    note("finish", jid)
    try:
        note("ack", jid, str(job.ack()).lower())
    except reapkit.Error:
        note("ack", jid, "error")


def consume(worker: reapkit.Worker) -> None:
    try:
        for job in worker:
            perform(job)
    except Exception as error:
        # The driver sees a process that has ended, and not a thread.
        print(repr(error), flush=True)
        os._exit(1)


worker = reapkit.Worker(None, dict.fromkeys(os.environ["CHAOS_QUEUES"].split(","), 1), **OPTIONS)
note("ready", GROUP)
for _ in range(int(os.environ["CHAOS_THREADS"]) - 1):
    threading.Thread(target=consume, args=(worker,)).start()
consume(worker)
