"""The step that a worker takes as its task ends, so that it can go straight on to the next.

It is `plan_run`'s step, decided as if the task's result were stored already. The result, the step and the
claim of one readied task then go in one transaction. A step that a worker cannot take is left whole to the
scheduler.

Every step reads the DAG's head and the gates, so a pause, a hold and a better waiter count as they do in
the scheduler. A worker writes its result alone, and wakes the scheduler, in these cases.

- The step logs a failure or a missed deadline. The dashboard reads only the scheduler's log.
- The step writes a kind of item that `WRITTEN_BY` in `records/keys.py` does not give a worker, or queues a
  task on another queue. Task code has the worker's rights.
- The task has outlet events, the run has an amendment, or a job needs repair or a callback. Each takes
  several writes.
- The message lacks the present monitoring settings. The step would drop alerts, deadlines and lineage.
- The serialized DAG is over 1 MB, deciding takes over 2 s, or the function has under 30 s left. The result
  comes first.
- The run is crowded, or the worker loses a race or meets any error. A scheduler takes many results in one
  step, and tries again.
- It is a Fargate container. It does one job.

A worker's 4 KB of variables are mostly its queue's own, so the monitoring settings come in each task's
message. The worker has only their digest, which a deploy changes. They hold addresses and connection ids,
and no secret.

A kept task gets the queue's whole `timeout` less 15 s, so a worker keeps one only in an invocation's first
3 s. That leaves 12 s to stop the task and report. The kept task's time and lease count from the start of
the step, and the worker renews that lease while it sends the step's messages.

A transaction can land although it reports failure. If the result is then refused, the worker reads the task
that it meant to keep, and runs it if the claim is its own.
"""

from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from pynamodb.expressions.update import Action, AddAction, RemoveAction

from stillair import names
from stillair.engine.states import TaskState
from stillair.fault_points import fault_point
from stillair.records.gates import PARALLELISM_KEY, suspension_in
from stillair.records.items import ITEMS_PER_TRANSACTION, Item, Write
from stillair.records.jobs import Job
from stillair.records.keys import WRITTEN_BY, Key, Kind
from stillair.records.messages import JobMessage, Wake
from stillair.records.results import Workplace
from stillair.records.runs import Run
from stillair.rules.known import Known
from stillair.rules.runs.advance import RunPlan, plan_run
from stillair.rules.runs.polling import WIDTHS, is_crowded, is_left_to_poller

# A larger run may be stored in parts, so its item is not just what was written.
REMEMBERED_CHARACTERS = 1_500


class Claimed(NamedTuple):
    message: JobMessage
    # The job's item, as the claim leaves it.
    item: Item


class Ending(NamedTuple):
    """A task whose result is yet to be stored, and its worker's situation."""

    wake: Wake
    result: Write
    workplace: Workplace
    may_keep: bool
    # The task was short and came in a message, so others that were sent with it may be ending just now.
    may_have_rivals: bool


@dataclass
class WorkerStep:
    # Without a plan, the step is the scheduler's.
    plan: RunPlan | None = None
    kept: Claimed | None = None
    is_polled: bool = False
    has_rivals: bool = False


def plan_worker_step(known: Known, ending: Ending) -> WorkerStep:
    """`known` holds the task's item as its result will leave it."""
    wake = ending.wake
    # Until the run has been read, it is `plan_run` that knows what to read with it.
    run = known.db.get(Run, wake.key) if wake.key in known.items else None
    if run and (run.amendments or is_crowded(run, known.now)):
        return WorkerStep(is_polled=is_left_to_poller(wake, run, known.now))
    if run and ending.may_have_rivals and _has_rivals(known, run, ending.result.key):
        return WorkerStep(has_rivals=True)
    plan = plan_run(known, wake)
    if run is None or not _is_for_a_worker(plan, ending.result, ending.workplace.queue):
        return WorkerStep()
    if suspension_in(known.items.get(PARALLELISM_KEY), known.now):
        return WorkerStep()
    kept = _keep_one(known, run, plan, ending.workplace) if ending.may_keep else None
    plan.transactions[0].append(ending.result)
    return WorkerStep(plan, kept)


def as_written(item: Item, write: Write) -> Item:
    """What an update makes of the item. A transaction, unlike a single update, does not tell."""
    written = copy(item)
    values = written.attribute_values = dict(item.attribute_values)
    for action in write.actions:
        name = _attribute(action)
        if isinstance(action, RemoveAction):
            values.pop(name, None)
            continue
        ((kind, text),) = action.values[1].values[0].items()
        value = int(text) if kind == "N" else text
        values[name] = values.get(name, 0) + value if isinstance(action, AddAction) else value
    return written


def run_as_committed(plan: RunPlan) -> Item | None:
    """The run's item once the plan's transaction has landed, unless others are likely to write it next."""
    write = plan.transactions[0][0]
    run = write.record
    if not isinstance(run, Run) or len(run.progress.in_flight) != 1 or run.waits or run.callbacks:
        return None
    item = as_written(Item(run.key.pk, run.key.name, token=run.revision, format=write.format), write)
    return item if len(item.body) <= REMEMBERED_CHARACTERS else None


def _has_rivals(known: Known, run: Run, own: Key) -> bool:
    """Whether another worker has the wide run's oldest task. Asking costs far less than a lost race."""
    in_flight = run.progress.in_flight
    if len(in_flight) < WIDTHS.start:
        return False
    oldest = own._replace(
        name=known.graph(run.version.dag_hash).name(min(in_flight, key=in_flight.__getitem__))
    )
    return oldest != own and Job.found_in(known.db.read([oldest]), oldest).state is not TaskState.QUEUED


def _is_for_a_worker(plan: RunPlan, result: Write, queue: str) -> bool:
    if len(plan.transactions) != 1 or plan.decides_again or plan.job_moves:
        return False
    (writes,), queues = plan.transactions, {names.task_queue(queue), names.WAKE_QUEUE, names.ALERTS_QUEUE}
    return (
        # A transaction names an item once, so a task cannot end and start again in it.
        len(writes) < ITEMS_PER_TRANSACTION
        and all(write.key != result.key for write in writes)
        # Task code has the worker's rights, so those reach neither a DAG's item nor another task queue.
        and all(write.key.kind in WRITTEN_BY["worker"] for write in writes)
        and all(message.queue in queues for message in plan.messages)
        # The dashboard looks for failures and lateness in the scheduler's log alone.
        and all(write.key.kind is not Kind.FAILURE for write in writes)
        and all(log.level == "info" for log in plan.logs)
    )


def _keep_one(known: Known, run: Run, plan: RunPlan, workplace: Workplace) -> Claimed | None:
    """Claim the task that the step has queued first, which is its best, instead of sending its message."""
    own = [each for each in plan.messages if each.queue == names.task_queue(workplace.queue)]
    if not own:
        return None
    sent = ((JobMessage.from_body(each.body), each) for each in own)
    message, outgoing = min(sent, key=lambda pair: pair[0].attempt)
    writes, key = plan.transactions[0], message.job
    at = next(at for at, write in enumerate(writes) if write.key == key)
    is_resumed = not any(isinstance(each, AddAction) for each in writes[at].actions)
    if is_resumed or run.progress.generation:
        known.db.read([key])
    writes[at], item = _with_claim(writes[at], known.items.get(key), message, workplace, known.now)
    plan.messages.remove(outgoing)
    return Claimed(message, item)


@fault_point("tries_of_a_kept_task")
def _with_claim(
    queuing: Write, item: Item | None, message: JobMessage, workplace: Workplace, now: datetime
) -> tuple[Write, Item]:
    """The worker must know the task's earlier tries. An item that was not read is taken to have none."""
    key = message.job
    claim = Job(key, attempt=message.attempt).claim_if_queued(workplace, now)
    # An update sets an attribute once, so the claim's action takes the place of the step's.
    actions = {_attribute(each): each for each in (*queuing.actions, *claim.actions)}
    is_new = Item.state.does_not_exist() & Item.body.does_not_exist()
    condition = queuing.condition & (Item.token == item.token if item else is_new)
    write = replace(queuing, condition=condition, actions=list(actions.values()))
    return write, as_written(item or Item(key.pk, key.name), write)


def _attribute(action: Action) -> str:
    name: str = action.values[0].values[0][0]
    return name
