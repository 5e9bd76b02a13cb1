"""What calls return and handlers are given. Fields are in the order of `src/convert.rs`."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of one `reclaim`. It is false when the job was gone."""

    verdict: Literal["requeued", "killed", "gone"]
    count: int
    """The recovery count; 0 if the job is gone or has no usable jid."""

    def __bool__(self) -> bool:
        return self.verdict != "gone"


@dataclass(frozen=True, slots=True)
class ListError:
    """A list that could not be read or moved. This is a record, not an exception."""

    key: str
    message: str


@dataclass(frozen=True, slots=True)
class Report:
    """How many jobs a sweep moved, or in a dry run would move."""

    requeued: int
    killed: int
    waiting: int
    """Jobs whose owner's heartbeat is missing, but not yet for `grace_ms`."""
    errors: list[ListError]


@dataclass(frozen=True, slots=True)
class Owner:
    """A process that private lists belong to."""

    id: str
    layout: str
    state: Literal["alive", "missing", "dead"]
    silent_ms: int
    holds: dict[str, int]
    """How many jobs it holds, by queue."""


@dataclass(frozen=True, slots=True)
class Orphan:
    """A job whose owner is not alive."""

    owner: str
    queue: str
    jid: str | None
    job_class: str | None
    count: int
    age_ms: int


@dataclass(frozen=True, slots=True)
class Status:
    """What is in Redis now."""

    owners: list[Owner]
    orphans: list[Orphan]
    """A long list is cut short; `owners` has the full numbers."""
    notices: dict[str, int]
    """For each group, how many death notices it has not confirmed."""
    errors: list[ListError]


@dataclass(frozen=True, slots=True)
class Recovery:
    """A job that has left a private list."""

    payload: bytes = field(repr=False)
    jid: str | None
    job_class: str | None
    queue: str
    count: int
    owner: str | None
    """The process that held it, if the list's name tells."""


@dataclass(frozen=True, slots=True)
class Death(Recovery):
    """A job that is now in the dead set."""

    id: str
    """The same at each delivery, so that a handler can tell a repeat."""
    died_at: float
    """Seconds since 1970, by Redis's clock."""
