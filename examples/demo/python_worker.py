"""Runs the demo's jobs, each of which also publishes on a connection that is closed when idle."""

import json
import logging
import os
import socket
import sys
import time
from urllib.parse import urlsplit

import reapkit

URL = os.environ["REDIS_URL"]
logging.basicConfig(stream=sys.stdout)


def connect() -> socket.socket:
    broker = urlsplit(URL)
    conn = socket.create_connection((broker.hostname, broker.port))
    conn.sendall(b"CLIENT SETNAME publisher\r\n")
    return conn


with (
    reapkit.IdleReaper(tick_ms=100) as idle,
    reapkit.Worker(URL, [sys.argv[1]], **json.loads(os.environ["OPTIONS"])) as worker,
):
    print("ready", flush=True)
    for job in worker:
        with job, idle.connection("broker", connect, idle_ms=1_000) as conn:
            fields = json.loads(job.payload)
            print("started", fields["jid"], flush=True)
            time.sleep(*fields["args"])
            conn.sendall(b"PUBLISH done 1\r\n")
            print("finished", fields["jid"], flush=True)
