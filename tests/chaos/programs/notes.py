"""Writes a Python process's ledger file."""

import json
import logging
import os
import time
from typing import Any

GROUP = "default"
_FILE = os.open(os.environ["CHAOS_LEDGER"], os.O_WRONLY | os.O_APPEND)
logging.basicConfig(format="%(created).3f %(message)s", level=logging.INFO)


def note(*words: object) -> None:
    os.write(_FILE, f"{time.time():.6f} {' '.join(map(str, words))}\n".encode())


OPTIONS: dict[str, Any] = json.loads(os.environ["CHAOS_OPTIONS"]) | {
    "group": GROUP,
    "on_recovered": lambda job: note("recovered", job.jid, job.owner, job.count),
    "on_death": lambda job: note("death", job.jid, job.owner, job.count, GROUP),
}
