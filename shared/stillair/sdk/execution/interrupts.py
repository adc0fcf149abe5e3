"""What interrupts a task's code: its timeout, the order to stop, and a wait that may outlast its worker."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from stillair.engine.tries import HANDED_OVER
from stillair.sdk.exceptions import AirflowRescheduleException, AirflowTaskTerminated, AirflowTaskTimeout
from stillair.sdk.timezone import utcnow

if TYPE_CHECKING:
    from stillair.sdk.execution.instance import TaskInstance

WAITING_SINCE = "waiting_since"
# Some systems refuse a timer that is longer than about three years.
_LONGEST_TIMER_SECONDS = 10**8
# A deferred try whose time ran out between turns gets this long, so that its trigger can clean up.
_LAST_SECONDS = 5
_RESEND_SECONDS = 0.005

_listeners: list[Callable[[BaseException], None]] = []
# A task that is being debugged is not timed out.
is_debugged: Callable[[], bool] = bool


@contextmanager
def told_to(listener: Callable[[BaseException], None]) -> Iterator[None]:
    """The listener is called with each interruption just before that is raised."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


class Interrupts:
    # This is noted because task code may catch the exception and raise another.
    was_told_to_stop = False
    _timeout: timedelta | None = None
    _raised: tuple[BaseException, int] | None = None
    _resending: threading.Timer | None = None

    def __call__(self, number: int, frame: object) -> None:
        error: BaseException = AirflowTaskTerminated("The task was told to stop (SIGTERM).")
        if self._timeout and number == signal.SIGALRM:
            if is_debugged():
                return
            error = timed_out(self._timeout)
        else:
            self.was_told_to_stop = True
        self._raised = error, number
        for listener in _listeners:
            listener(error)
        raise error

    def _send_again(self, usual_hook: Callable[[Any], object], ignored: Any) -> None:
        """Python ignores an exception in a finalizer or a fork's hook, and the task would go on."""
        if not (self._raised and ignored.exc_value is self._raised[0]):
            usual_hook(ignored)
            return
        arguments = threading.main_thread().ident, self._raised[1]
        self._resending = threading.Timer(_RESEND_SECONDS, signal.pthread_kill, arguments)
        self._resending.start()

    @contextmanager
    def raised(self, timeout: timedelta | None, seconds_spent: float = 0) -> Iterator[None]:
        self._timeout = timeout
        spare_forks()
        numbers = [signal.SIGTERM, signal.SIGALRM] if timeout else [signal.SIGTERM]
        before = {number: signal.signal(number, self) for number in numbers}
        usual_hook = sys.unraisablehook
        sys.unraisablehook = partial(self._send_again, usual_hook)
        try:
            if timeout:
                left = max(timeout.total_seconds() - seconds_spent, _LAST_SECONDS if seconds_spent else 0)
                signal.setitimer(signal.ITIMER_REAL, min(left, _LONGEST_TIMER_SECONDS))
            yield
            if self._resending:
                self._resending.join()
        finally:
            sys.unraisablehook = usual_hook
            if self._resending:
                self._resending.cancel()
            if timeout:
                signal.setitimer(signal.ITIMER_REAL, 0)
            for number, handler in before.items():
                signal.signal(number, handler)


@cache
def spare_forks() -> None:
    """A process that the task forks, such as a pool's worker, just ends at SIGTERM.

    With a handler in Python it could miss the signal as it starts to wait, and hang its pool.
    """
    numbers, thread = {signal.SIGTERM, signal.SIGALRM}, threading.local()

    def hold() -> None:
        # The mask is noted first, since a signal that is already on its way raises in the next call.
        thread.blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        signal.pthread_sigmask(signal.SIG_BLOCK, numbers)

    def release() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, getattr(thread, "blocked", ()))

    def reset() -> None:
        for number in numbers:
            if isinstance(signal.getsignal(number), Interrupts):
                signal.signal(number, signal.SIG_DFL)
        release()

    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=reset)


def time_limit(ti: TaskInstance) -> timedelta | None:
    return None if is_debugged() else ti.task.execution_timeout


def waiting_since(ti: TaskInstance) -> datetime:
    """Returns when this try first waited, in whichever worker that was."""
    return datetime.fromisoformat(str(ti.memo.setdefault(WAITING_SINCE, utcnow().isoformat())))


def pause(ti: TaskInstance, seconds: float, frees_worker: bool) -> None:
    """Returns after that long by the stack's clock, or raises so that the try is run again then."""
    if not frees_worker:
        # The process's own timer starts again in each worker, and does not see a local clock's jumps.
        limit = time_limit(ti)
        left = (waiting_since(ti) + limit - utcnow()).total_seconds() if limit else seconds
        if limit and left <= 0:
            raise timed_out(limit)
        seconds = min(seconds, left)
        if ti.services.sleep(seconds):
            return
        ti.memo[HANDED_OVER] = True
    raise AirflowRescheduleException(utcnow() + timedelta(seconds=seconds))


def timed_out(limit: timedelta) -> AirflowTaskTimeout:
    return AirflowTaskTimeout(f"The task ran past its execution_timeout of {limit.total_seconds():g} s.")
