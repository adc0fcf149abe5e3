"""Showing which of a DAG's tasks go to a long queue, and moving them there or back by hand.

The queue is chosen for each try, after routes and policies, so a deploy that adds or removes a long queue
needs no publication, and moves are kept meanwhile. A task that the limit or a cutover moved comes back once
its queue's `timeout` fits it. A renamed or removed task's move is dropped at publication. A task that moves
in the middle of a try shows only the log that it has written since.
"""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from stillair.documents import Document, Instant
from stillair.engine.long_tasks import (
    MoveCause,
    Routing,
    TaskMove,
    how_to_add_a_long_queue,
    seconds_for_a_task,
)
from stillair.engine.serialized import SerializedDag, SerializedTask
from stillair.errors import NotFoundError, StillairError
from stillair.operations.dags.state import all_heads, read_dag
from stillair.operations.wording import duration, instant, suggestion
from stillair.records.dags import DagHead
from stillair.store.stack import Store


class MoveView(Document):
    from_queue: str
    cause: MoveCause
    # A move for an `execution_timeout` has no time. Only a try or a cutover gives a run.
    at: Instant | None
    run_id: str | None
    reason: str


class TaskQueue(Document):
    task_id: str
    queue: str
    move: MoveView | None


def routing_of(store: Store, head: DagHead) -> Routing:
    return Routing(store.long_queues, head.moves)


def queues_with_a_long_one(store: Store) -> set[str]:
    return set(store.long_queues)


def task_queue(routing: Routing, task: SerializedTask) -> TaskQueue:
    return TaskQueue(task_id=task.task_id, queue=routing.queue_of(task), move=move_of(routing, task))


def move_of(routing: Routing, task: SerializedTask) -> MoveView | None:
    if (cause := routing.cause_of(task)) is None:
        return None
    view, limit = (
        partial(MoveView, from_queue=task.queue, cause=cause),
        routing.long_queues[task.queue].seconds,
    )
    if cause == "timeout":
        timeout = _span(task.timeout_seconds)
        reason = f"Its execution_timeout of {timeout} is over the {limit} s of the queue {task.queue!r}."
        return view(at=None, run_id=None, reason=reason)
    move = routing.moves[task.task_id]
    reason = {
        "limit": f"Lambda's limit ended a try of it at {instant(move.at)}, in the run {move.run_id}.",
        "cutover": f"It took {_span(move.seconds)} in Airflow, in the run {move.run_id}.",
        "hand": f"An operator moved it at {instant(move.at)}.",
    }[cause]
    return view(at=move.at, run_id=move.run_id, reason=reason)


def move_tasks(store: Store, dag_id: str, names: Sequence[str], is_back: bool) -> list[TaskQueue]:
    """Each name is of a task or a task group. A try that has begun stays where it is."""
    return store.db.until_won(partial(_move_tasks, store, dag_id, names, is_back))


def assume_duration(store: Store, seconds: float) -> None:
    """For a local stack that runs no task: route every task as if it had been seen to take so long."""
    if all(seconds <= seconds_for_a_task(each.seconds) for each in store.long_queues.values()):
        return
    move = TaskMove(cause="limit", at=store.runtime.now(), seconds=seconds)
    for head in all_heads(store):
        head.moves = dict.fromkeys(store.dag(head.version.dag_hash).task_positions, move)
        store.db.commit(head.save())


def _move_tasks(store: Store, dag_id: str, names: Sequence[str], is_back: bool) -> list[TaskQueue]:
    head, dag = read_dag(store, dag_id)
    now, tasks = store.runtime.now(), _named(dag, names)
    for task in tasks:
        if is_back:
            head.moves[task.task_id] = TaskMove(cause="back", at=now, timeout_seconds=task.timeout_seconds)
        else:
            _check_movable(store, task)
            head.moves[task.task_id] = TaskMove(cause="hand", at=now)
    store.db.commit(head.save())
    return [task_queue(routing_of(store, head), task) for task in tasks]


def _named(dag: SerializedDag, names: Sequence[str]) -> list[SerializedTask]:
    tasks: dict[str, SerializedTask] = {}
    for name in names:
        if name not in dag.task_positions and name not in dag.groups:
            known = [*dag.task_positions, *dag.groups]
            raise NotFoundError(f"The DAG has no task or task group {name!r}.{suggestion(name, known)}")
        members = map(dag.task, [name] if name in dag.task_positions else dag.groups[name])
        if not (working := {task.task_id: task for task in members if not task.is_empty}):
            raise StillairError(f"{name!r} needs no worker, so it runs on no queue. Leave it out.")
        tasks |= working
    return list(tasks.values())


def _check_movable(store: Store, task: SerializedTask) -> None:
    long_queues = store.long_queues
    if any(each.queue in long_queues for each in task.placings):
        return
    if any(each.name == task.queue for each in long_queues.values()):
        raise StillairError(
            f"The task {task.task_id!r} is on the queue {task.queue!r} already. Leave it out."
        )
    raise StillairError(
        f"The task {task.task_id!r} is on the queue {task.queue!r}, which has no queue for long tasks. "
        f"If that is a Lambda queue, {how_to_add_a_long_queue(task.queue)}."
    )


def _span(seconds: float | None) -> str:
    """`timedelta.max` does not survive being a float."""
    return duration(timedelta(seconds=min(seconds or 0, timedelta.max.days * 86_400)))
