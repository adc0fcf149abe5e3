"""A task's request for input, and its answer.

Each is an attribute of the task's item, so they go with their run. The worker writes the request, and whoever
finds no answer there first writes that. A request is open for as long as its try goes on, so a clear, a mark
or a retry closes it without knowing of it.

A person's answer is one transaction with the run, which notes the task and gets a due time. The run's next
step ends that task's timer.
"""

from collections.abc import Iterator
from datetime import datetime

from stillair.documents import Payload
from stillair.engine.human_input import Exchange, InputAnswer, InputQuestion, InputRequest
from stillair.engine.states import TaskState
from stillair.records.items import Item, Write
from stillair.records.jobs import OTHER_REQUESTS, Job
from stillair.records.keys import Key, stamp
from stillair.store.blobs import Blobs
from stillair.store.stack import Store

UNDER_WAY = (TaskState.RUNNING, TaskState.UP_FOR_RESCHEDULE, TaskState.QUEUED)


def read_job(store: Store, key: Key) -> Job:
    return Job.found_in(store.db.read([key]), key)


def exchange_of(blobs: Blobs, job: Job) -> Exchange | None:
    """The job's latest exchange, whichever try it was of."""
    if (request := job.request) is None:
        return None
    answer = Payload.model_validate_json(job.stored_answer) if job.stored_answer else None
    return Exchange(
        try_number=request.try_number,
        asked_at=request.asked_at,
        timeout_at=request.timeout_at,
        question=blobs.document(InputQuestion, request.question),
        answer=blobs.document(InputAnswer, answer) if answer else None,
    )


def exchanges_of(blobs: Blobs, job: Job) -> list[Exchange]:
    """An exchange for each try that asked, oldest first."""
    request, latest = job.request, exchange_of(blobs, job)
    return [*blobs.documents(Exchange, request.earlier), latest] if request and latest else []


def is_open(job: Job, now: datetime) -> bool:
    request = job.request
    is_late = request and request.timeout_at and request.timeout_at <= now
    return job.is_unanswered and job.state in UNDER_WAY and not (job.stop or is_late)


def ask_if_running(blobs: Blobs, job: Job, question: InputQuestion, now: datetime) -> Write:
    """The write that replaces the job's last request, and that request's answer."""
    own, last = blobs.of(job.key), job.request
    request = InputRequest(try_number=job.try_number, asked_at=now, question=own.pack(question))
    if last and last.try_number == job.try_number:
        request.earlier = last.earlier
    elif last:
        request.earlier = own.pack_documents(exchanges_of(blobs, job), inline_bytes=0)
    listing = [Item.gsi2pk.set(OTHER_REQUESTS), Item.gsi2sk.set(stamp(now))]
    return job.write_if_unmoved([Item.request.set(request.to_json()), Item.answer.remove(), *listing])


def set_timeout_if_running(job: Job, at: datetime) -> Write:
    assert job.request
    request = job.request.model_copy(update={"timeout_at": at})
    return job.write_if_unmoved([Item.request.set(request.to_json())])


def answer_if_first(blobs: Blobs, job: Job, answer: InputAnswer) -> Write:
    is_first = (Item.request == job.stored_request) & Item.answer.does_not_exist()
    stored = blobs.of(job.key).pack(answer).to_json()
    return job.write_if_unmoved([Item.answer.set(stored)], is_first)


def listed_requests(store: Store, group: str) -> Iterator[Key]:
    """The tasks that the index lists, the latest to ask first. Pages are read only as they are needed."""
    found = store.db.query("runs", Item.gsi2pk == group, None, IndexName="gsi2", ScanIndexForward=False)
    return (item.key for item in found)
