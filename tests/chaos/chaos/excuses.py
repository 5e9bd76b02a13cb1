"""Ties a second run or a death to the one fault that hit the job's holder while it held it."""

from __future__ import annotations

import math
from collections import defaultdict

from .ledger import REDIS, Fault, Ledger, Notice, Run

# The tolerances, in seconds.
ACK_LAG = 1.0
"""An ack whose answer is not known has reached Redis after this much time without a fault."""
START_LAG = 1.0
"""A job that was claimed before a pause or a partition starts this soon after its end."""
BEAT_LAG = 0.5
"""A worker's silence can begin this long before its fault, if its last beat was late."""


def takes_effect(fault: Fault) -> float:
    """The earliest that its victim's jobs may be taken."""
    return fault.start + max(0.0, fault.bound - BEAT_LAG)


class Excuses:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._faults: dict[str, list[Fault]] = defaultdict(list)
        self.runs_of: dict[str, list[Run]] = defaultdict(list)
        for fault in sorted(ledger.faults, key=lambda fault: fault.start):
            self._faults[fault.victim].append(fault)
        for run in sorted(ledger.runs, key=lambda run: run.start):
            self.runs_of[run.jid].append(run)

    def losses(self, run: Run) -> list[Fault]:
        """The faults that killed its worker, or cut it off past its bound, while it was held."""
        if run.ack == "true":
            return []
        held_until = self._held_until(run)
        return [
            fault
            for fault in self._faults[run.process]
            if fault.is_fatal
            and run.start <= fault.end + (START_LAG if fault.bound else 0.0)
            and fault.start <= held_until
        ]

    def each_follows_a_loss(self, runs: list[Run], after: float = -math.inf) -> bool:
        """Whether each run but one was lost, and the next began only then.

        A paused worker can start its run after the job's next holder has, so any order will do.
        """
        if any(run.start < after for run in runs):
            return False
        return len(runs) == 1 or any(
            self.each_follows_a_loss([other for other in runs if other is not run], lost_at)
            for run in runs
            for lost_at in map(takes_effect, self.losses(run)[:1])
        )

    def lone_last_run_was_hit(self, notice: Notice, died_at: float) -> bool:
        """Whether an injected fault took the job from its last holder, which ran no other."""
        holder = self._ledger.process_of(notice.pid, died_at)
        faults = [
            fault
            for fault in self._faults[holder or ""]
            if fault.is_fatal and takes_effect(fault) <= died_at
        ]
        # Only the holder's last fault can have been the cause, but for a crash while cut off.
        if faults and not faults[-1].injected:
            crash = faults.pop()
            faults = [fault for fault in faults if fault.end >= crash.start]
        if not faults:
            return False

        fault, runs = faults[-1], self.runs_of[notice.jid]
        if runs and fault in self.losses(last := runs[-1]):
            until = min(last.finish or math.inf, fault.start)
            return self._was_alone(notice.jid, fault.victim, min(last.start, until), until)
        # It was claimed, and the fault came before it could start.
        return all(
            any(takes_effect(loss) <= fault.start for loss in self.losses(run)) for run in runs
        ) and self._was_alone(notice.jid, fault.victim, fault.start, fault.start)

    def _was_alone(self, jid: str, process: str, start: float, end: float) -> bool:
        return not any(
            run.process == process
            and run.jid != jid
            and run.start <= end
            and (run.finish or math.inf) > start
            for run in self._ledger.runs
        )

    def _held_until(self, run: Run) -> float:
        if run.finish is None:
            return math.inf
        if run.ack == "false" and run.ack_at is not None:
            return run.ack_at
        until = run.finish + ACK_LAG
        faults = self._faults[run.process] + self._faults[REDIS]
        for fault in sorted(faults, key=lambda fault: fault.start):
            if fault.stalls and fault.start <= until:
                until = max(until, fault.end + ACK_LAG)
        return until
