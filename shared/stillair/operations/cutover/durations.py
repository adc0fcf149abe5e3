"""Finding the tasks that ran in Airflow for longer than their queue allows here.

Only tries that succeeded count, since a failed one may have hung, and a mapped task's slowest instance
counts for it. A task that gives its worker up, or was deferred or rescheduled, stays where it is: Airflow's
times include the waiting, and do not say how much that was. A user's operator that defers without
`deferrable=True` may still be moved. A task that has been moved back stays.
"""

from collections.abc import Iterable
from functools import cache, partial

from stillair import names
from stillair.actions.installing import seconds_of_queue
from stillair.documents import Document
from stillair.engine.long_tasks import moves_by_itself, seconds_for_a_task
from stillair.engine.serialized import SerializedDag
from stillair.operations.cutover.replies import TheirInstance, TheirRun
from stillair.store.stack import Store

WAITING = ("deferred", "up_for_reschedule", "awaiting_input")


class LongTask(Document):
    task_id: str
    # Of its longest success, and that one's run.
    seconds: float
    run_id: str
    # Where it goes here.
    queue: str


def long_tasks_among(
    store: Store, dag: SerializedDag, runs: Iterable[tuple[TheirRun, list[TheirInstance]]]
) -> list[LongTask]:
    """Only a success counts, since a failure may have hung.

    Airflow's times include what a task spent deferred or rescheduled, and do not say how much that was.
    So a task that waits in such a way is left out whole.
    """
    longest: dict[str, tuple[float, str]] = {}
    waiting = set()
    for run, instances in runs:
        for each in instances:
            if each.state in WAITING:
                waiting.add(each.task_id)
            elif each.state == "success" and each.start_date and each.end_date:
                took = round((each.end_date - each.start_date).total_seconds()), run.run_id
                longest[each.task_id] = max(took, longest.get(each.task_id, took))
    allowed, found = cache(partial(seconds_allowed, store)), []
    for task in (each for each in dag.tasks if moves_by_itself(each) and each.task_id not in waiting):
        seconds, run_id = longest.get(task.task_id, (0, ""))
        if seconds and seconds > allowed(task.queue):
            found.append(LongTask(task_id=task.task_id, seconds=seconds, run_id=run_id, queue=task.queue))
    return found


def seconds_allowed(store: Store, queue: str) -> float:
    return seconds_for_a_task(seconds_of_queue(store.queues.tags(names.task_queue(queue))))
