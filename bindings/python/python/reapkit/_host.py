"""What reapkit takes from its host: a logger and threads."""

import logging
import sys
import threading

log = logging.getLogger("reapkit")


def start(thread: threading.Thread) -> bool:
    """False if there are no threads to be had, as while the interpreter exits."""
    # Before 3.12, `start` would then wait for ever.
    if sys.is_finalizing():
        return False
    try:
        thread.start()
    except RuntimeError as error:
        log.warning("cannot start the thread %s: %s", thread.name, error)
        return False
    return True
