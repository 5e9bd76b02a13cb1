"""Runs one round under faults, and exits with 1 if a guarantee was broken."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from . import programs
from .report import report, write_faults
from .round import Round, Settings


def read_settings() -> Settings:
    kinds = list(programs.workers(Path()))
    parser = argparse.ArgumentParser("chaos", description=__doc__)
    add = parser.add_argument
    add("--build", type=lambda path: Path(path).resolve(), required=True, help="from `make build`")
    add("--seed", type=int, default=random.randrange(1_000_000))
    add("--jobs", type=int, default=100_000)
    add("--poisonous", type=int, default=8, help="how many of the jobs kill their process")
    add("--work-seconds", type=float, default=60, help="how long they would take without faults")
    add("--most-seconds", type=float, default=900, help="when to give up on the queues")
    add("--workers", nargs="+", choices=kinds, default=kinds)
    add("--keep", action="store_true", help="keep the ledger of a round that passes too")
    return Settings(**vars(parser.parse_args()))


def main() -> int:
    settings = read_settings()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="reapkit-chaos-"))
    print(f"Seed {settings.seed}: {settings.jobs:,} jobs, {settings.poisonous} of them poisonous.")
    print(f"The ledger and the logs are in {folder}, and stay if a check fails.", flush=True)

    began = time.monotonic()
    result = Round(settings, folder).play()
    write_faults(result.ledger, folder / "faults.log")
    passed = report(result)
    print(f"Seed {settings.seed} {'passed' if passed else 'FAILED'}", end=" ")
    print(f"after {time.monotonic() - began:.0f} s.")
    if passed and not settings.keep:
        shutil.rmtree(folder)
    return 0 if passed else 1


sys.exit(main())
