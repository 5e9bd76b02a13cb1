"""Idle connections."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from inspect import iscoroutine
from typing import TYPE_CHECKING, Any, TypeVar

from . import _native
from ._errors import ClosedError
from ._host import log, start
from ._options import check_callable

if TYPE_CHECKING:
    from typing_extensions import Self

_Connection = TypeVar("_Connection")


class IdleReaper(_native.Table):
    """Closes connections that have gone unused, by a sweep every `tick_ms`.

    `close(conn)` runs on one of the reaper's threads; None calls `conn.close()`. Keys are any
    hashable. It is thread-safe. A forked child forgets the parent's connections without closing.
    """

    def __new__(
        cls, close: Callable[[Any], object] | None = None, tick_ms: int = _native.DEFAULT_TICK_MS
    ) -> Self:
        return super().__new__(cls, tick_ms)

    def __init__(
        self, close: Callable[[Any], object] | None = None, tick_ms: int = _native.DEFAULT_TICK_MS
    ) -> None:
        check_callable("close", close)
        self._close_with = close

    @contextmanager
    def connection(
        self, key: Hashable, open: Callable[[], _Connection], idle_ms: int
    ) -> Iterator[_Connection]:
        """Find the key's connection or `open()` one, and keep it open while the block runs.

        Callers that ask together share one `open()`. The idle time starts when the last leaves;
        with 0 the connection is kept for good. What is opened here is the reaper's to close.
        """
        while isinstance(hold := self._hold(key, idle_ms), _native.Wait):
            if hold.is_for_this_thread():
                raise ValueError("open asked for the connection that it is opening")
            hold.wait(True)
        try:
            self._keep_ticking()
            if hold.must_open():
                if (conn := open()) is None:
                    raise ValueError("open must return a connection")
                hold.opened(conn)
            yield hold.connection()
        finally:
            self._await(hold.release())

    def discard(self, key: Hashable, conn: object) -> bool:
        """Take out this exact connection, so that the next use opens a new one.

        If `connection` opened it, it is closed after its last holder. False if the key has
        another connection, or none.
        """
        batch = self._discard(key, conn)
        if batch is not None:
            self._await(batch)
        return batch is not None

    def sweep(self) -> list[Hashable]:
        """Close what has been idle for its time, and return those keys."""
        batch = self._sweep()
        self._await(batch)
        return batch.keys()

    def close(self) -> None:
        """Stop sweeping, and close what `connection` opened, each after its last holder."""
        self._await(self._close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.close()

    def __bool__(self) -> bool:
        """True also when empty, or `idle or IdleReaper()` would make a second one."""
        return True

    def __repr__(self) -> str:
        return f"<reapkit.IdleReaper with {len(self)} connections>"

    def _await(self, batch: _native.Batch) -> None:
        self._keep_ticking()
        while not batch.wait():
            pass

    def _keep_ticking(self) -> None:
        if self._claim_ticker():
            self._start_ticker()

    def _start_ticker(self) -> None:
        """The native `touch` calls this too."""
        started = False
        try:
            args = (weakref.ref(self),)
            started = start(
                threading.Thread(target=_tick, args=args, name="reapkit-idle", daemon=True)
            )
        finally:
            if not started:
                self._resign_ticker()

    def _work_until_idle(self) -> _native.Wait | None:
        """Do the ticker's duties. Returns what to sleep on, or None when it is time to stop."""
        while True:
            match self._next_duty():
                case "sweep", _:
                    with suppress(ClosedError):
                        self._sweep()
                case "close", closer:
                    self._start_closer(closer)
                case "hung", key:
                    log.warning("closing the connection %s is taking long", _masked(key))
                case "sleep", _native.Wait() as wait:
                    return wait
                case _:
                    return None

    def _start_closer(self, closer: _native.Closer) -> None:
        thread = threading.Thread(
            target=self._run_closer, args=(closer,), name="reapkit-close", daemon=True
        )
        if not start(thread):
            # Python 3.12 starts no threads for `atexit`, which is a natural place for `close`.
            self._run_closer(closer)

    def _run_closer(self, closer: _native.Closer) -> None:
        try:
            for key, conn in iter(closer.next, None):
                self._close_one(key, conn)
        finally:
            closer.finish()

    def _close_one(self, key: Hashable, conn: Any) -> None:
        try:
            result = conn.close() if self._close_with is None else self._close_with(conn)
            if iscoroutine(result):
                result.close()
                raise TypeError("it is asynchronous; give IdleReaper a close= that schedules it")
        except BaseException as error:
            # No traceback, since a client's error can quote its URL.
            cause = f"{type(error).__name__}: {_masked(error)}"
            log.warning("closing the connection %s raised %s", _masked(key), cause)
        else:
            log.info("closed the connection %s", _masked(key))


def _tick(weak: weakref.ref[IdleReaper]) -> None:
    while (reaper := weak()) is not None and (wait := reaper._work_until_idle()) is not None:
        del reaper  # Collecting it ends the wait.
        wait.wait(False)


def _masked(value: object) -> str:
    try:
        return _native.mask(str(value))
    except Exception:
        return f"<{type(value).__name__}>"
