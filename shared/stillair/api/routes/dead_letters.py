"""Messages that ran out of tries. Reading one hides it from others meanwhile, so all is for operators."""

from collections.abc import Callable
from datetime import datetime

from pydantic import Field

from stillair import limits
from stillair.api.calls import Call, ThisCall
from stillair.api.routing import OWN, Routes
from stillair.api.shapes import Body, Id, MaybeId, Reply
from stillair.operations.stack.dead_letters import DeadLetter, DeadLetters, holding, queues_named
from stillair.operations.stack.queues import depths
from stillair.secrets.masking import redacted, redacted_message

routes = Routes(OWN, "Dead Outgoing")

# For acting on the letters that were taken, and putting the rest back.
SECONDS_KEPT = 10


class DeadLetterResponse(Reply):
    id: str
    queue: str
    sent_at: datetime
    failed_at: datetime | None
    reason: str
    body: str = Field(description="Its first 2,000 characters, with secrets hidden.")


class DeadLetterCollection(Reply):
    dead_letters: list[DeadLetterResponse]
    total_entries: int = Field(description="SQS's estimate of how many those queues had.")


class DeadLettersBody(Body):
    ids: list[Id] | None = Field(None, min_length=1, max_length=limits.PAGE_ENTRIES)
    queue: Id | None = None
    dry_run: bool = False


class DeadLettersOutcome(DeadLetterCollection):
    dry_run: bool


@routes.get("/deadLetters")
def get_dead_letters(call: ThisCall, queue: MaybeId = None) -> DeadLetterCollection:
    """Up to 100 dead letters, with why each failed

    SQS chooses which. `queue` is `events`, `wake`, `alerts` or `tasks-NAME`.
    """
    outcome = _take(call, DeadLettersBody(queue=queue), None)
    return DeadLetterCollection(dead_letters=outcome.dead_letters, total_entries=outcome.total_entries)


@routes.post("/deadLetters/resend")
def resend_dead_letters(call: ThisCall, body: DeadLettersBody) -> DeadLettersOutcome:
    """Send dead letters to their queues again

    It takes those with these `ids`, or up to 100. Nothing counts twice.
    """
    return _take(call, body, DeadLetters.resend)


@routes.post("/deadLetters/discard")
def discard_dead_letters(call: ThisCall, body: DeadLettersBody) -> DeadLettersOutcome:
    """Delete dead letters

    It takes those with these `ids`, or up to 100. A discarded event is lost.
    """
    return _take(call, body, DeadLetters.discard)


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
        dead_letters=list(map(_response, letters)),
        total_entries=max(sum(counts.values()), len(letters)),
        dry_run=body.dry_run,
    )


def _response(letter: DeadLetter) -> DeadLetterResponse:
    return DeadLetterResponse(
        **letter.model_dump(include={"id", "queue", "sent_at", "failed_at"}),
        reason=redacted(letter.reason),
        body=limits.shorten(redacted_message(letter.body)),
    )
