"""Workers whose jobs survive a crash."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from . import _native
from ._client import Client
from ._errors import ClosedError, Error, OutcomeUnknownError, RedisError, UnavailableError
from ._host import log
from ._options import WorkerOptions, settings
from ._results import Death, Recovery

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_RETRY_SECONDS = 0.25


class Worker(Client):
    """Claims jobs so that they survive this process, and recovers those of workers that died.

        with reapkit.Worker(url, ["default"]) as worker:
            for job in worker:
                with job:
                    perform(job.payload)

    A list of queues is strict order; a mapping of name to weight is weighted. With None for a URL
    it takes `REDIS_URL`, else localhost. It is thread-safe, and a new owner in a forked child.
    """

    _core: _native.Worker

    def __init__(
        self,
        url: str | None,
        queues: Sequence[str] | Mapping[str, int],
        *,
        on_recovered: Callable[[Recovery], object] | None = None,
        on_death: Callable[[Death], object] | None = None,
        **options: Unpack[WorkerOptions],
    ) -> None:
        super().__init__(on_recovered, on_death)
        self._core = _native.Worker(
            url, _plain(queues), on_recovered is not None, on_death is not None, settings(options)
        )
        self._keep_listening()

    def claim(self, wait_ms: int = _native.DEFAULT_WAIT_MS) -> Job | None:
        """The next job, or None if none comes within `wait_ms`. It can be retried after errors."""
        self._keep_listening()
        claimed = self._finish(self._core.claim(wait_ms))
        return None if claimed is None else Job(self, claimed)

    def __iter__(self) -> Iterator[Job]:
        """Claim jobs until the worker is closed. An outage is logged and waited out."""
        return iter(self._next_job, None)

    def close(self) -> None:
        """Put every unfinished job back uncounted, running ones too, and unregister.

        If Redis is out of reach this raises, and the jobs are recovered as after a crash.
        """
        super().close()

    def _next_job(self) -> Job | None:
        failing = False
        while True:
            try:
                job = self.claim()
            except ClosedError:
                return None
            except (UnavailableError, OutcomeUnknownError, RedisError) as error:
                if not failing:
                    log.warning("cannot claim a job, and will keep trying: %s", error)
                failing = True
                time.sleep(_RETRY_SECONDS)
                continue
            if failing:
                log.info("claiming jobs again")
                failing = False
            if job is not None:
                return job


def _plain(queues: Sequence[str] | Mapping[str, int]) -> list[str] | dict[str, int]:
    is_collection = isinstance(queues, Sequence | Mapping) and not isinstance(queues, str)
    if not is_collection or not all(isinstance(name, str) for name in queues):
        raise TypeError("queues must be a list of names, or a mapping of name to weight")
    return dict(queues) if isinstance(queues, Mapping) else list(queues)


class Job:
    """A claimed job. It is held while this object is reachable.

    `ack`, `fail` and `release` return False if the job had been ended already, or was taken from
    a worker that was declared dead. If Redis is out of reach they raise, and the worker keeps
    trying in the background.

    `with job:` acks when the block ends. If that raises, it fails the job and logs the exception;
    but `KeyboardInterrupt`, `sys.exit(0)` and a cancellation release it. An `Exception` is
    swallowed, and any other is raised again.
    In a forked child it does nothing, since only the parent can end the job.
    """

    __slots__ = ("__weakref__", "_core", "_payload", "_process", "_worker")

    def __init__(self, worker: Worker, core: _native.Job) -> None:
        self._worker = worker
        self._core = core
        self._payload = core.payload()
        self._process = _native.generation()

    @property
    def payload(self) -> bytes:
        """The job as it was enqueued."""
        return self._payload

    @property
    def queue(self) -> str:
        """The bare name of its queue."""
        return self._core.queue()

    def ack(self) -> bool:
        """The job is done: remove it, and clear its count."""
        return bool(self._worker._finish(self._core.ack()))

    def fail(self) -> bool:
        """Count a recovery now: back to its queue, or past `threshold` to the dead set."""
        return bool(self._worker._finish(self._core.fail()))

    def release(self) -> bool:
        """Put the job back at the front of its queue, uncounted."""
        return bool(self._worker._finish(self._core.release()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if self._process != _native.generation():
            return False
        if error is None:
            end = self.ack
        elif _is_request_to_stop(error):
            end = self.release
        else:
            log.error("a job from queue %r raised", self.queue, exc_info=error)
            end = self.fail
        try:
            end()
        except Error as failure:
            log.warning("could not %s a job from queue %r: %s", end.__name__, self.queue, failure)
        return isinstance(error, Exception)

    def __repr__(self) -> str:
        return f"<reapkit.Job from {self.queue!r}, {len(self.payload)} bytes>"


def _is_request_to_stop(error: BaseException) -> bool:
    """Anything else is counted, or a job that ends its worker would do so for ever."""
    if isinstance(error, SystemExit):
        return error.code in (None, 0)
    if (asyncio := sys.modules.get("asyncio")) and isinstance(error, asyncio.CancelledError):
        return True
    return isinstance(error, KeyboardInterrupt | GeneratorExit)
