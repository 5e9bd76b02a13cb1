"""What a Reclaimer and a Worker share: waiting for calls, running handlers, and closing."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import ClosedError, Error
from ._host import log, start
from ._options import check_callable
from ._results import Death, Recovery

if TYPE_CHECKING:
    from typing_extensions import Self

# `close` may be called under a lock that a handler is waiting for, so it cannot wait for ever.
_LAST_EVENTS_SECONDS = 5.0


class Client:
    _core: _native.Reclaimer | _native.Worker

    def __init__(
        self,
        on_recovered: Callable[[Recovery], object] | None,
        on_death: Callable[[Death], object] | None,
    ) -> None:
        check_callable("on_recovered", on_recovered)
        check_callable("on_death", on_death)
        self._handlers = {"on_recovered": on_recovered, "on_death": on_death}
        self._listeners: dict[int, threading.Thread] = {}
        self._weak = weakref.ref(self)

    def counters(self) -> dict[str, int]:
        """Running totals of what this object has done in this process, also after `close`."""
        return self._core.counters()

    def close(self) -> None:
        """Stop the background work and close the connection. Closing twice is harmless."""
        self._finish(self._core.close())
        listener = self._listeners.get(_native.generation())
        if listener is None:
            _listen(self._weak, background=False)
        elif listener.is_alive() and listener is not threading.current_thread():
            listener.join(_LAST_EVENTS_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self.close()
        except Error as failure:
            if error is None:
                raise
            log.warning("could not close cleanly: %s", failure)

    def __repr__(self) -> str:
        return f"<reapkit.{type(self).__name__} {self._core.url()}>"

    def _finish(self, call: _native.Call) -> Any:
        return _finish(call, self._weak, background=False)

    def _keep_listening(self) -> None:
        """Start this process's thread for events. A lock here could be held across a fork."""
        process = _native.generation()
        if process in self._listeners:
            return
        thread = threading.Thread(
            target=_listen, args=(self._weak, True), name="reapkit-events", daemon=True
        )
        if self._listeners.setdefault(process, thread) is thread and not start(thread):
            del self._listeners[process]


# These take the client weakly, so that a waiting thread keeps neither it nor its handlers alive.


def _finish(call: _native.Call, client: weakref.ref[Client], background: bool) -> Any:
    """Wait for a call's result, and handle its events on this thread."""
    try:
        while True:
            match call.step(not background):
                case "done", result:
                    return result
                case "info", line:
                    log.info("%s", line)
                case "warning", line:
                    log.warning("%s", line)
                case "recovered", job:
                    _notify(client, "on_recovered", Recovery(*job), background)
                case "death", (job, notice_id, died_at):
                    if _notify(client, "on_death", Death(*(*job, notice_id, died_at)), background):
                        _confirm(call, client, background)
    finally:
        call.abandon()


def _notify(client: weakref.ref[Client], name: str, job: Recovery, background: bool) -> bool:
    """False if there is nobody left to tell."""
    if (owner := client()) is None:
        return False
    handler: Any = owner._handlers[name]
    try:
        handler(job)
    except BaseException as error:
        if not (background or isinstance(error, Exception)):
            raise
        log.exception("%s raised for job %r", name, job.jid)
    return True


def _confirm(call: _native.Call, client: weakref.ref[Client], background: bool) -> None:
    try:
        if confirmation := call.confirm():
            _finish(confirmation, client, background)
    except Error as error:
        log.warning("a death notice was not confirmed, and may come again: %s", error)


def _listen(client: weakref.ref[Client], background: bool) -> None:
    """Handle the events that no call is waiting for, until the client is closed or collected."""
    while (owner := client()) is not None:
        call = owner._core.next_event()
        del owner
        try:
            _finish(call, client, background)
        except ClosedError:
            return
