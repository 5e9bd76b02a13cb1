"""Orphaned jobs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _native
from ._client import Client
from ._options import ReclaimerOptions, settings
from ._results import Death, ListError, Orphan, Outcome, Owner, Recovery, Report, Status

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Reclaimer(Client):
    """Moves the jobs of dead workers back to their queues.

    It connects on first use; with no URL, to `REDIS_URL`, else to localhost. It is thread-safe,
    and carries on in a forked child.
    """

    _core: _native.Reclaimer

    def __init__(
        self,
        url: str | None = None,
        *,
        on_recovered: Callable[[Recovery], object] | None = None,
        on_death: Callable[[Death], object] | None = None,
        **options: Unpack[ReclaimerOptions],
    ) -> None:
        super().__init__(on_recovered, on_death)
        self._started = False
        self._core = _native.Reclaimer(
            url, on_recovered is not None, on_death is not None, settings(options)
        )

    def reclaim(self, private_list: str, public_queue: str, payload: bytes | str) -> Outcome:
        """Move one copy of `payload` to its queue, or past `threshold` to the dead set.

        The two keys are whole names. The caller vouches that nobody is working on the job.
        """
        if isinstance(payload, str):
            payload = payload.encode()
        elif not isinstance(payload, bytes):
            raise TypeError(f"payload must be bytes or str, not {type(payload).__name__}")
        return Outcome(*self._finish(self._core.reclaim(private_list, public_queue, payload)))

    def sweep(self, dry_run: bool = False) -> Report:
        """Recover the jobs of every dead owner. A dry run reports the same and writes nothing."""
        requeued, killed, waiting, errors = self._finish(self._core.sweep(dry_run))
        return Report(requeued, killed, waiting, [ListError(*error) for error in errors])

    def status(self) -> Status:
        """Owners, what they hold, orphans and undelivered notices. It writes nothing."""
        owners, orphans, notices, errors = self._finish(self._core.status())
        return Status(
            [Owner(*owner) for owner in owners],
            [Orphan(*orphan) for orphan in orphans],
            notices,
            [ListError(*error) for error in errors],
        )

    def start(self) -> None:
        """Sweep and run the handlers in the background, until this is closed or collected."""
        self._core.start()
        self._started = True
        self._keep_listening()

    def _finish(self, call: _native.Call) -> Any:
        # In a forked child, the call has just resumed the background sweeps.
        if self._started:
            self._keep_listening()
        return super()._finish(call)
