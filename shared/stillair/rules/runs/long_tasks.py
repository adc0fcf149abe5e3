"""Learning that a task is long, from a try that Lambda's limit has ended.

The task moves even if it catches the signal. If Lambda kills the worker before it reports, the task moves if
the last heartbeat came within 20 s of the limit.

A try's queue is chosen as its message is made, from the stack's long queues and the `moves` on the DAG's
head, which every step reads anyway. A worker notes on the try that Lambda's limit ended it. The scheduler's
step that takes that result writes the head in the same transaction, so even a retry with no delay follows
the move. A message that is sent again may go to the other queue, and the first claim wins. An operator's
`--back` is stored too, so that no older try or cutover undoes it.
"""

from datetime import timedelta

from stillair.engine.long_queues import LongQueues
from stillair.engine.long_tasks import TaskMove, at_the_limit, is_news, moves_by_itself
from stillair.engine.serialized import SerializedTask
from stillair.engine.states import TaskState
from stillair.engine.tries import TryOutcome
from stillair.records.dags import DagHead
from stillair.records.items import Item, Write
from stillair.records.jobs import HEARTBEAT_SECONDS, LEASE, Job
from stillair.records.keys import stamp
from stillair.rules.known import Known
from stillair.rules.plan import Plan

# A kept task is claimed a little after its function began, and a renewal may come late.
SLACK_SECONDS = 5


def note_if_long(head: DagHead, run_id: str, task: SerializedTask, job: Job) -> bool:
    """Returns whether the head has changed. A try counts even if its task has been cleared meanwhile."""
    if job.state is TaskState.SUCCESS or not moves_by_itself(task):
        return False
    tries = job.result.tries
    if not (tries and (last := tries[-1]).outlasted and last.ended_at):
        return False
    move = TaskMove(cause="limit", at=last.ended_at, seconds=last.outlasted, run_id=run_id)
    if not is_news(move, head.moves.get(task.task_id)):
        return False
    head.moves[task.task_id] = move
    return True


def lose_at_the_limit(known: Known, plan: Plan, task: SerializedTask, job: Job) -> Write | None:
    """For a silent worker whose heartbeats went on until its function's end: Lambda has killed it."""
    if job.state is not TaskState.RUNNING or not (job.since and job.deadline):
        return None
    queue, heard_for = job.running_attempt(known.now).queue or "", job.deadline - LEASE - job.since
    if (seconds := _limit_reached(known.long_queues, queue, heard_for)) is None:
        return None
    error = at_the_limit(queue, seconds, known.long_queues, moves_by_itself(task))
    outcome = TryOutcome(result="failed", error=error, outlasted=seconds)
    _, ending = job.end_if_running(outcome, task.retry, plan.blobs(known), known.now)
    return job.write_if_unmoved(list(ending.actions), also=Item.deadline == stamp(job.deadline))


def _limit_reached(long_queues: LongQueues, queue: str, heard_for: timedelta) -> int | None:
    if (long := long_queues.get(queue)) is None:
        return None
    last_beat = max(long.seconds - HEARTBEAT_SECONDS - SLACK_SECONDS, long.seconds / 2)
    return long.seconds if heard_for.total_seconds() >= last_beat else None
