"""Queues: what their workers are doing, and their dead letters."""

from collections.abc import Callable
from datetime import datetime
from functools import partial

from pydantic import Field

from stillair import limits
from stillair.api.routing import OWN, Call, Routes, ThisCall
from stillair.api.shapes import Body, Id, MaybeId, Reply
from stillair.operations.filling import filled
from stillair.operations.stack.dead_letters import DeadLetter, DeadLetters, holding, queues_named
from stillair.operations.stack.pools import LimitView, get_parallelism
from stillair.operations.stack.queues import (
    ActiveTask,
    QueueView,
    RecentFailure,
    Workers,
    all_queues,
    depths,
    task_queue_of,
)
from stillair.secrets.masking import redacted, redacted_message

routes = Routes(OWN, "Queue")

# Reading a dead letter hides it from others meanwhile, so all of these routes are for operators.
dead_letter_routes = Routes(OWN, "Dead Letter")

# This long is kept for acting on the dead letters that were taken, and for putting the rest back.
SECONDS_KEPT = 10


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


class DeadLetterResponse(Reply):
    id: str
    queue: str
    sent_at: datetime
    failed_at: datetime | None
    reason: str
    body: str = Field(description="The body's first 2,000 characters, with secrets hidden.")


class DeadLetterCollection(Reply):
    dead_letters: list[DeadLetterResponse]
    total_entries: int = Field(description="SQS's estimate of how many those queues had.")


class DeadLettersBody(Body):
    ids: list[Id] | None = Field(None, min_length=1, max_length=limits.PAGE_ENTRIES)
    queue: Id | None = None
    dry_run: bool = False


class DeadLettersOutcome(DeadLetterCollection):
    dry_run: bool


@routes.get("/queues")
def get_queues(call: ThisCall) -> QueuesResponse:
    """Each queue's depth, oldest waiting task, running tasks and recent failures"""
    store = call.store
    # With this kept, a warm environment reads only the log's new lines.
    workers = store.runtime.cached("workers", partial(Workers, store))
    own = depths(store, [queue for queue in all_queues(store) if not task_queue_of(queue)])
    return QueuesResponse(
        task_queues=list(map(_response, workers.look(call.ends_at))),
        stack_queues=[
            QueueResponse(name=name, depth=it.waiting, dead_letters=it.dead) for name, it in own.items()
        ],
        parallelism=get_parallelism(store),
    )


@dead_letter_routes.get("/deadLetters")
def get_dead_letters(call: ThisCall, queue: MaybeId = None) -> DeadLetterCollection:
    """Up to 100 dead letters, with why each failed

    SQS chooses which. `queue` is `events`, `wake`, `alerts` or `tasks-NAME`. SQS hides a message from others
    while it is read, so listing needs an operator, and two requests at once may each miss some.

    Without `queue`, the queues that SQS counts as empty are passed over, and its counts can lag by a minute.
    A body is cut at 2,000 characters, with its secrets hidden. One that is not JSON, and has a sensitive name
    in it, is hidden whole.
    """
    return filled(DeadLetterCollection, _take(call, DeadLettersBody(queue=queue), None))


@dead_letter_routes.post("/deadLetters/resend")
def resend_dead_letters(call: ThisCall, body: DeadLettersBody) -> DeadLettersOutcome:
    """Send dead letters to their queues again

    Those with these `ids` are taken, or else up to 100. Nothing counts twice.

    The `ids` are looked for among the first 1,000, and if one is not found nothing is changed. What is sent
    is the original, with its secrets.
    """
    return _take(call, body, DeadLetters.resend)


@dead_letter_routes.post("/deadLetters/discard")
def discard_dead_letters(call: ThisCall, body: DeadLettersBody) -> DeadLettersOutcome:
    """Delete dead letters

    Those with these `ids` are taken, or else up to 100. A discarded event is lost.
    """
    return _take(call, body, DeadLetters.discard)


def _response(queue: QueueView) -> TaskQueueResponse:
    failures = [each.model_copy(update={"error": redacted(each.error)}) for each in queue.recent_failures]
    count, running = len(queue.running), queue.running[: limits.PAGE_ENTRIES]
    return filled(TaskQueueResponse, queue, running_count=count, running=running, recent_failures=failures)


def _take(
    call: Call, body: DeadLettersBody, act: Callable[[DeadLetters, list[DeadLetter]], None] | None
) -> DeadLettersOutcome:
    store, ids = call.store, body.ids or ()
    counts = {name: each.dead for name, each in depths(store, queues_named(store, body.queue)).items()}
    # An empty queue takes a second to say so. The counts lag, so one that is named is asked all the same.
    queues = [name for name, count in counts.items() if count or body.queue]
    most = limits.DEAD_LETTERS if ids else limits.PAGE_ENTRIES
    with holding(store, queues, ids, lambda held: held >= most or call.seconds_left < SECONDS_KEPT) as taken:
        letters = taken.select(ids)[: limits.PAGE_ENTRIES]
        if act and not body.dry_run:
            call.facts["count"] = len(letters)
            act(taken, letters)
    return DeadLettersOutcome(
        dead_letters=list(map(_dead_letter_response, letters)),
        total_entries=max(sum(counts.values()), len(letters)),
        dry_run=body.dry_run,
    )


def _dead_letter_response(letter: DeadLetter) -> DeadLetterResponse:
    body = limits.shorten(redacted_message(letter.body))
    return filled(DeadLetterResponse, letter, reason=redacted(letter.reason), body=body)
