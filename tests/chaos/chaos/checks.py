"""The guarantees. Each check yields one line for each breach."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from .excuses import Excuses
from .ledger import Ledger, Run
from .limits import THRESHOLD


def lost_jobs(ledger: Ledger) -> Iterator[str]:
    finished = {run.jid for run in ledger.runs if run.finish is not None}
    for jid in sorted(ledger.jobs - finished - ledger.dead.keys()):
        yield f"{jid} neither finished nor is dead"


def wrong_deaths(ledger: Ledger) -> Iterator[str]:
    excuses = Excuses(ledger)
    notices = {notice.jid: notice for notice in ledger.notices}
    for jid in sorted(ledger.poisonous - ledger.dead.keys()):
        yield f"{jid} is poisonous, but not dead"
    for jid in sorted(notices.keys() - ledger.dead.keys()):
        yield f"{jid} is not dead, but its death was notified"
    for jid, group in ledger.untold():
        yield f"{jid} is dead, and no handler of the group {group} was told"
    for jid in sorted(notices.keys() & ledger.dead.keys()):
        notice, died_at = notices[jid], ledger.dead[jid]
        if notice.count <= THRESHOLD:
            yield f"{jid} died at recovery {notice.count}, before its last run"
        elif jid not in ledger.poisonous and not excuses.lone_last_run_was_hit(notice, died_at):
            holder = ledger.process_of(notice.pid, died_at)
            runs = _describe(excuses.runs_of[jid])
            yield f"{jid} is healthy, but was taken dead from {holder} at {died_at:.3f}: {runs}"


def second_runs(ledger: Ledger) -> Iterator[str]:
    excuses = Excuses(ledger)
    for jid, runs in excuses.runs_of.items():
        if not excuses.each_follows_a_loss(runs):
            yield f"{jid} ran {len(runs)} times: {_describe(runs)}"


def lists_left(ledger: Ledger) -> Iterator[str]:
    for key in ledger.private_lists:
        yield f"{key} is left"


def false_acks(ledger: Ledger) -> Iterator[str]:
    excuses = Excuses(ledger)
    for run in ledger.runs:
        if run.ack == "false" and not any(fault.bound for fault in excuses.losses(run)):
            yield f"the ack of {run.jid} gave false: {_describe([run])}"


def own_exits(ledger: Ledger) -> Iterator[str]:
    for process in ledger.exits:
        yield f"{process} ended by itself"


def _describe(runs: list[Run]) -> str:
    return "; ".join(
        f"in {run.process} from {run.start:.3f}"
        + (f" to {run.finish:.3f}" if run.finish else "")
        + (f", ack {run.ack}" if run.ack else "")
        for run in runs
    )


CHECKS: dict[str, Callable[[Ledger], Iterator[str]]] = {
    "every job finished or is in the dead set": lost_jobs,
    "poisonous jobs died and were notified; others only by a fault in a lone last run": (
        wrong_deaths
    ),
    "a job ran twice only if its holder was killed or cut off past its bound": second_runs,
    "no private list is left": lists_left,
    "an ack gave false only to a worker that was cut off past its bound": false_acks,
    "no process ended but by a kill or by poison": own_exits,
}
