"""Prints what a round did, and whether it passed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .checks import CHECKS
from .ledger import Ledger
from .round import Result

MOST_SHOWN = 5


def report(result: Result) -> bool:
    ledger = result.ledger
    print("\nFaults")
    made = Counter(fault.kind for fault in ledger.faults)
    for kind in dict.fromkeys([*result.kinds, *made]):
        print(f"{made[kind]:8,}  {kind}")

    print("\nJobs")
    for seat, count in _finished(result).items():
        print(f"{count:8,}  runs finished in {seat}")
    runs = Counter(run.jid for run in ledger.runs)
    print(f"{sum(count > 1 for count in runs.values()):8,}  ran more than once")
    print(f"{len(ledger.dead.keys() & ledger.poisonous):8,}  poisonous and dead")
    print(f"{len(ledger.dead.keys() - ledger.poisonous):8,}  healthy and dead")

    print("\nChecks")
    breaches = {title: list(check(ledger)) for title, check in CHECKS.items()}
    breaches["every kind of fault was made, and every worker ran jobs"] = list(gaps(result))
    for title, lines in breaches.items():
        print(f"{'FAILED' if lines else 'ok':>8}  {title}")
        for line in lines[:MOST_SHOWN]:
            print(f"{'':12}{line}")
        if len(lines) > MOST_SHOWN:
            print(f"{'':12}and {len(lines) - MOST_SHOWN:,} more")
    print(f"\nThe machine held the driver up for {result.longest_stall:.2f} s at most.")
    return not any(breaches.values())


def gaps(result: Result) -> Iterator[str]:
    made = {fault.kind for fault in result.ledger.faults}
    yield from (f"never made: {kind}" for kind in result.kinds if kind not in made)
    yield from (f"{seat} finished no job" for seat, count in _finished(result).items() if not count)


def write_faults(ledger: Ledger, path: Path) -> None:
    with path.open("w") as file:
        for fault in sorted(ledger.faults, key=lambda fault: fault.start):
            print(f"{fault.start:.3f} to {fault.end:.3f} {fault.victim}: {fault.kind}", file=file)


def _finished(result: Result) -> dict[str, int]:
    seats = Counter(run.process.rpartition("-")[0] for run in result.ledger.runs if run.finish)
    return {seat: seats[seat] for seat in result.seats}
