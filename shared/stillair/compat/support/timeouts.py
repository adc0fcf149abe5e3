"""`with timeout(seconds)`, which may be inside a task's own `execution_timeout`."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from stillair.sdk.exceptions import AirflowTaskTimeout

_SOONEST = 1e-6


@contextmanager
def timeout(seconds: float = 1, error_message: str = "Timeout") -> Iterator[None]:
    """A process has one timer. The limit that ends first gets it, and the other one has it back after."""

    def expire(number: int, frame: object) -> NoReturn:
        raise AirflowTaskTimeout(error_message)

    outer, started = signal.getitimer(signal.ITIMER_REAL)[0], time.monotonic()
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main:
        logging.getLogger(__name__).warning("timeout() has no effect outside the task's main thread.")
    if not is_main or not seconds or 0 < outer <= seconds:
        yield
        return
    handler = signal.signal(signal.SIGALRM, expire)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        if outer:
            signal.setitimer(signal.ITIMER_REAL, max(outer - (time.monotonic() - started), _SOONEST))
