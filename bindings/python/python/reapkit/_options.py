"""The options' types. Their defaults and limits are the core's."""

import os
from collections.abc import Mapping, Sequence
from inspect import iscoroutinefunction
from typing import TypedDict


class ReclaimerOptions(TypedDict, total=False):
    layouts: Sequence[str]
    prefix: str
    threshold: int
    grace_ms: int
    scan_interval_ms: int
    batch_size: int
    timeout_ms: int
    group: str
    dead_max_jobs: int | None
    dead_timeout_ms: int | None
    tls_ca: str | os.PathLike[str] | None
    tls_cert: str | os.PathLike[str] | None
    tls_key: str | os.PathLike[str] | None
    tls_insecure: bool
    sentinel_username: str | None
    sentinel_password: str | None


class WorkerOptions(ReclaimerOptions, total=False):
    lease_ms: int
    crash_ms: int
    confirm_ms: int


def settings(options: Mapping[str, object]) -> list[tuple[str, object]]:
    return [
        (name, os.fspath(value) if isinstance(value, os.PathLike) else value)
        for name, value in options.items()
    ]


def check_callable(name: str, value: object) -> None:
    """A coroutine function would pass for a callable, and then never run."""
    if value is not None and (not callable(value) or iscoroutinefunction(value)):
        raise TypeError(f"{name} must be a synchronous callable or None")
