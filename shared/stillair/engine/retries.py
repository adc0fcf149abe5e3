"""What a task's state becomes when a try ends, and when the next try is due."""

import math
from datetime import datetime, timedelta

from stillair.documents import digest
from stillair.engine.serialized import RetryPolicy
from stillair.engine.states import TaskState
from stillair.engine.tries import PolicyDecision, TryOutcome

# Past this any backoff has reached its cap, and the power cannot overflow.
LARGEST_LOG_GROWTH = 50


def state_after(outcome: TryOutcome, policy: RetryPolicy, try_number: int) -> TaskState:
    """`try_number` counts from the task's last clear."""
    if outcome.result == "failed" and try_number <= policy.retries:
        return TaskState.UP_FOR_RETRY
    return TaskState.FAILED if outcome.result == "failed_for_good" else TaskState(outcome.result)


def next_try_at(
    policy: RetryPolicy,
    try_number: int,
    ended_at: datetime,
    task_identity: str,
    decision: PolicyDecision | None = None,
) -> datetime:
    if decision and decision.delay_seconds is not None:
        return ended_at + timedelta(seconds=decision.delay_seconds)
    delay = policy.delay_seconds
    if policy.backoff:
        growth = math.exp(min((try_number - 1) * math.log(policy.backoff), LARGEST_LOG_GROWTH))
        delay = max(1.0, delay * growth)
        # Jitter of up to double keeps tasks that failed together from all returning together.
        spread = int(digest(task_identity, str(try_number), length=4), 16) / 16**4
        delay = min(delay * (1 + spread), policy.max_backoff_seconds)
    if policy.max_delay_seconds is not None:
        delay = min(delay, policy.max_delay_seconds)
    return ended_at + timedelta(seconds=delay)
