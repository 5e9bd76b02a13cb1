"""What happened in a round. Times are seconds on the wall clock, which Redis uses too.

Each process appends lines to a file of its own, one write for each:

    TIME ready GROUP                   the group of its death handler
    TIME start JID
    TIME finish JID
    TIME ack JID true|false|error      Sidekiq does not tell
    TIME crash JID                     a poisonous job is about to kill the process
    TIME recovered JID OWNER COUNT
    TIME death JID OWNER COUNT GROUP
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product

REDIS = "redis"


@dataclass(frozen=True)
class Fault:
    kind: str
    victim: str
    """A process's name, or `REDIS`."""
    start: float
    end: float
    """It began no sooner than `start`, and was over by `end`."""
    bound: float = math.inf
    """How long it must last for its victim to count as dead: 0 for a kill."""
    stalls: bool = True
    """Whether it can hold up a request."""
    injected: bool = True
    """False for a crash by poison."""

    @property
    def is_fatal(self) -> bool:
        return self.end - self.start >= self.bound


@dataclass
class Run:
    jid: str
    process: str
    start: float
    finish: float | None = None
    ack: str | None = None
    ack_at: float | None = None


@dataclass(frozen=True)
class Notice:
    jid: str
    pid: int
    """Of the job's last holder."""
    count: int
    group: str


@dataclass(frozen=True)
class Life:
    process: str
    pid: int
    start: float


@dataclass
class Ledger:
    jobs: set[str] = field(default_factory=set)
    poisonous: set[str] = field(default_factory=set)
    lives: list[Life] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    groups: set[str] = field(default_factory=set)
    dead: dict[str, float] = field(default_factory=dict)
    """The dead set at the end: when each jid died."""
    private_lists: list[str] = field(default_factory=list)
    """The keys of those that were left at the end."""
    exits: list[str] = field(default_factory=list)
    """The processes that ended although no fault killed them."""

    def read(self, process: str, lines: Iterable[str]) -> None:
        """Add a process's file. A kill may have cut its last line short."""
        runs: dict[str, list[Run]] = {}
        for line in lines:
            if not line.endswith("\n"):
                break
            stamp, *words = line.split()
            time = float(stamp)
            match words:
                case ["ready", group]:
                    self.groups.add(group)
                case ["start", jid]:
                    self.runs.append(Run(jid, process, time))
                    runs.setdefault(jid, []).append(self.runs[-1])
                case ["finish", jid]:
                    next(run for run in runs[jid] if run.finish is None).finish = time
                case ["ack", jid, answer]:
                    run = next(run for run in runs[jid] if run.ack is None)
                    run.ack, run.ack_at = answer, time
                case ["death", jid, owner, count, group]:
                    self.notices.append(Notice(jid, int(owner.split(":")[-2]), int(count), group))
                case ["crash", _] | ["recovered", *_]:
                    pass
                case _:
                    raise ValueError(f"{process} wrote {line!r}")

    def untold(self) -> list[tuple[str, str]]:
        """Each dead job with each group that has not been told of it."""
        told = {(notice.jid, notice.group) for notice in self.notices}
        return sorted(set(product(self.dead, self.groups)) - told)

    def process_of(self, pid: int, time: float) -> str | None:
        """The latest to have had this pid by then; the system uses them again."""
        lives = [life for life in self.lives if life.pid == pid and life.start <= time]
        return max(lives, key=lambda life: life.start).process if lives else None
