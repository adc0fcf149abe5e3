"""Jobs whose message was lost or whose worker died."""

from collections.abc import Callable, Iterable
from datetime import datetime

from stillair.engine.serialized import RetryPolicy
from stillair.engine.states import TaskState
from stillair.records.jobs import SIDE_JOB_RETRIES, Job
from stillair.records.messages import JobMessage, outgoing_job
from stillair.rules.runs.step import TaskChange
from stillair.store.database import LostRaceError
from stillair.store.stack import Store


def repair(store: Store, job: Job, policy: RetryPolicy, message: JobMessage) -> Job:
    """Send an overdue queued job again, or end the try of a silent worker. Returns the job as it now is."""
    now = store.runtime.now()
    try:
        if job.state is TaskState.QUEUED:
            store.db.commit(job.postpone_if_queued(now))
            store.queues.send([outgoing_job(message)])
            return job
        lost = Job.from_item(store.db.update(job.lose_if_silent(policy, store.blobs, now)))
    except LostRaceError:
        return job  # Its worker, or another scheduler, moved it first.
    store.runtime.log.warning(
        "A worker stopped reporting", extra={"action": "worker_lost", **message.fields(job.try_number)}
    )
    return lost


def first_lease_end(jobs: Iterable[Job]) -> datetime | None:
    return min(
        (job.deadline for job in jobs if job.state is TaskState.RUNNING and job.deadline), default=None
    )


def see_through(store: Store, job: Job, message: Callable[[int], JobMessage], repairs: bool = True) -> Job:
    """Queue, repair or retry a callback or an evaluation. Whoever waits for it has the due time."""
    now = store.runtime.now()
    if repairs and job.is_overdue(now):
        job = repair(store, job, SIDE_JOB_RETRIES, message(job.attempt))
    if job.state in (TaskState.NONE, TaskState.UP_FOR_RETRY):
        store.db.commit(job.change(TaskChange(TaskState.QUEUED, job.attempt + 1, is_new_try=True), now))
        store.queues.send([outgoing_job(message(job.attempt + 1))])
    return job
