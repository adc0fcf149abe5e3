"""From a queued job to a container.

The job stays queued until its container claims it. Its run's check sends the message again when its deadline
passes, so waiting for capacity needs no loop of messages, and spends no try.
"""

import re
from contextlib import suppress
from datetime import timedelta

from botocore.exceptions import ClientError

from stillair import limits
from stillair.engine.states import TaskState
from stillair.engine.tries import TryOutcome
from stillair.launcher.fargate import Fargate, NotLaunchedError, Task, log_stream_of
from stillair.records.jobs import Job
from stillair.records.messages import JobMessage
from stillair.records.results import Launch, Workplace
from stillair.store.database import LostRaceError
from stillair.store.stack import Store
from stillair.worker.jobs import report

TRY_AGAIN_AFTER = timedelta(seconds=20)
# Also how long ECS may take to admit to a task that it has started.
TIME_TO_START = timedelta(minutes=3)
UNSTARTED = "Check the queue's image_uri, that the image was pushed, and that its subnets can reach AWS."
AWS_OWN_STOPS = ("SpotInterruption", "TerminationNotice", "InfrastructureHealth")
# At the start of a reason, since the rest can hold the image's name.
PASSING_TROUBLE = re.compile("Capacity is unavailable|Timeout waiting for network interface")


def launch(store: Store, fargate: Fargate, message: JobMessage) -> None:
    job, now = _read_job(store, message), store.runtime.now()
    if job is None or job.state is not TaskState.QUEUED:
        return
    earlier = job.launch or Launch(attempt=job.attempt, at=now)
    if earlier.task:
        task = fargate.describe(earlier.task)
        if task and task["lastStatus"] == "STOPPED":
            note_stop(store, message, task)  # Its event was lost.
        if task or now < earlier.at + TIME_TO_START:
            return
    number = earlier.number + bool(earlier.task)
    try:
        if fargate.count_running() >= fargate.queue.concurrency:
            _wait(store, job, number, f"Its queue runs {fargate.queue.concurrency} containers at once.")
            return
        started = Launch(attempt=job.attempt, number=number, at=now, task=fargate.run(message, number))
    except (NotLaunchedError, ClientError) as error:
        facts = {"action": "launch_refused", "reason": str(error), **message.fields(job.try_number)}
        store.runtime.log.warning("Fargate started nothing", extra=facts)
        _wait(store, job, number + 1, f"Fargate has not started it: {error}")
        return
    with suppress(LostRaceError):  # The container has claimed it already.
        store.db.commit(job.note_launch_if_queued(started, now + TIME_TO_START))


def note_stop(store: Store, message: JobMessage, task: Task) -> None:
    """A container has stopped. Usually it has written its result, and there is nothing to do."""
    job, stream = _read_job(store, message), log_stream_of(task["taskArn"])
    if job is None:
        return
    now, container = store.runtime.now(), (task.get("containers") or [{}])[0]
    status, reasons = (
        container.get("exitCode"),
        filter(None, (task.get("stoppedReason"), container.get("reason"))),
    )
    why = "; ".join([*reasons, *([f"exit status {status}"] if status is not None else [])])
    if job.state is TaskState.QUEUED and job.launch and job.launch.task == task["taskArn"]:
        if task.get("stopCode") in AWS_OWN_STOPS or PASSING_TROUBLE.match(why):
            _wait(store, job, job.launch.number + 1, f"Its container was stopped before it began: {why}.")
            return
        try:
            claim = job.claim_if_queued(Workplace(queue=message.queue, log_stream=stream), now)
            job = Job.from_item(store.db.update(claim))
        except LostRaceError:
            return
        fix = (
            UNSTARTED
            if status is None
            else f"See the log stream {stream} of its queue, and check its image_uri."
        )
    elif job.state is TaskState.RUNNING and job.running_attempt(now).worker == stream:
        fix = "Give its queue more memory." if "OutOfMemory" in why else "Give the task retries."
    else:
        return
    error = f"Its container stopped ({limits.shorten(why, 600)}). {fix}"
    report(store, message, job, TryOutcome(result="failed", error=error))


def _read_job(store: Store, message: JobMessage) -> Job | None:
    job = Job.found_in(store.db.read([message.job]), message.job)
    return job if job.attempt == message.attempt else None


def _wait(store: Store, job: Job, number: int, reason: str) -> None:
    now = store.runtime.now()
    waiting = Launch(attempt=job.attempt, number=number, at=now, reason=limits.shorten(reason, 400))
    with suppress(LostRaceError):
        store.db.commit(job.note_launch_if_queued(waiting, now + TRY_AGAIN_AFTER))
