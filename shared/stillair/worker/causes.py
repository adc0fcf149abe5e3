"""Why a try ended badly when its code cannot say, and the fix for what a worker lacks."""

import re
import signal

from stillair import limits
from stillair.sdk.execution.shortages import FIXES
from stillair.worker.lease import SAFE_SECONDS

RUNAWAY = (
    f"The task printed over {limits.RUNAWAY_OUTPUT_BYTES // 2**30} GB of log, and was stopped. Print less."
)
UNWANTED = "The task was stopped by a clear, a mark or its run's timeout."
INTERRUPTED = (
    "The task's container was told to stop, as when Spot capacity is taken back. Give the task retries."
)
LEASE_RAN_OUT = (
    f"The worker could not renew its lease in DynamoDB for {SAFE_SECONDS} s, and stopped the task so that "
    "no retry can overlap it. Look for heartbeat_failed in the worker's log, check the queue's network "
    "route to DynamoDB, and give the task retries."
)


def slow_load(seconds: float) -> str:
    return f"The DAG file took over {seconds:g} s to load. Move slow work from its top level into a task."


def death(status: int) -> str:
    if -status not in signal.valid_signals():
        return f"The task's process exited with status {status} before it finished. Return or raise instead."
    hint = " It may have run out of memory: give its queue more." if -status == signal.SIGKILL else ""
    return f"The task's process was ended by signal {-status} ({signal.strsignal(-status)}).{hint}"


def with_fix(error: str) -> str:
    fix = next((fix for sign, fix in FIXES.items() if re.search(sign, error)), "")
    if fix in error:
        return error
    return f"{limits.shorten(error, limits.ERROR_CHARACTERS - len(fix) - 2).rstrip('.')}. {fix}"
