"""Queues, and what their workers are doing."""

from functools import partial

from pydantic import Field

from stillair import limits
from stillair.api.calls import ThisCall
from stillair.api.routing import OWN, Routes
from stillair.api.shapes import Reply
from stillair.operations.stack.pools import LimitView, get_parallelism
from stillair.operations.stack.queues import all_queues, depths, task_queue_of
from stillair.operations.stack.workers import QueueView, RecentFailure, Workers
from stillair.secrets.masking import redacted
from stillair.store.activity import ActiveTask

routes = Routes(OWN, "Queue")


class QueueResponse(Reply):
    name: str
    depth: int = Field(description="Messages that no function has taken, by SQS's estimate.")
    dead_letters: int


class TaskQueueResponse(QueueResponse):
    oldest: ActiveTask | None = Field(description="The task that has waited longest for a worker.")
    running_count: int
    running: list[ActiveTask] = Field(description="The 100 that have run longest.")
    failures: int = Field(description="Tries that failed in the last hour.")
    recent_failures: list[RecentFailure] = Field(description="The latest of each task of each run, up to 20.")


class QueuesResponse(Reply):
    task_queues: list[TaskQueueResponse]
    stack_queues: list[QueueResponse] = Field(description="Events, the scheduler's wakes, and alerts.")
    parallelism: LimitView


@routes.get("/queues")
def get_queues(call: ThisCall) -> QueuesResponse:
    """Each queue's depth, oldest waiting task, running tasks and recent failures"""
    store = call.store
    # A warm environment then reads only the log's new lines.
    workers = store.runtime.cached("workers", partial(Workers, store))
    own = depths(store, [queue for queue in all_queues(store) if not task_queue_of(queue)])
    return QueuesResponse(
        task_queues=list(map(_response, workers.look(call.ends_at))),
        stack_queues=[
            QueueResponse(name=name, depth=it.waiting, dead_letters=it.dead) for name, it in own.items()
        ],
        parallelism=get_parallelism(store),
    )


def _response(queue: QueueView) -> TaskQueueResponse:
    return TaskQueueResponse(
        **queue.model_dump(include={"name", "depth", "dead_letters", "failures"}),
        oldest=queue.oldest,
        running_count=len(queue.running),
        running=queue.running[: limits.PAGE_ENTRIES],
        recent_failures=[
            each.model_copy(update={"error": redacted(each.error)}) for each in queue.recent_failures
        ],
    )
