"""Waiting inside a try, which may outlast its worker. Time is read from the stack's clock."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from stillair.engine.tries import HANDED_OVER
from stillair.sdk.exceptions import AirflowRescheduleException, AirflowTaskTimeout
from stillair.sdk.timezone import utcnow

if TYPE_CHECKING:
    from stillair.sdk.execution.instance import TaskInstance

WAITING_SINCE = "waiting_since"


def waiting_since(ti: TaskInstance) -> datetime:
    """Returns when this try first waited, in whichever worker that was."""
    return datetime.fromisoformat(str(ti.memo.setdefault(WAITING_SINCE, utcnow().isoformat())))


def pause(ti: TaskInstance, seconds: float, frees_worker: bool) -> None:
    """Return after that long, or raise so that the try is run again then."""
    if not frees_worker:
        # The process's own timer starts again in each worker, and does not see a local clock's jumps.
        limit = ti.task.execution_timeout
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
