"""Starting a Fargate container for each job of a queue, and reporting those that stop without a result.

A job stays queued until its container claims it. Its run's check sends the message again when its deadline
passes, so waiting for capacity needs no loop of messages, and spends no try.

`RunTask` gets a token made from the request and a launch number. A rule on stopped tasks gives the launcher
the reason for one that ends with no result; if that event is lost, the next message or the lease finds out.
A request that gets no answer keeps its number, so the next finds the same container. The container carries
that number, so its stop counts even if no launcher has noted it.
"""

import json
import os
import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from stillair import limits, names
from stillair.documents import digest
from stillair.engine.states import TaskState
from stillair.engine.tries import TryOutcome
from stillair.fault_points import fault_point
from stillair.records.bucket import content_name
from stillair.records.jobs import Job
from stillair.records.messages import JobMessage, TaskOrder
from stillair.records.results import Launch, Workplace
from stillair.store.database import LostRaceError
from stillair.store.stack import Store
from stillair.worker.reporting import Report, report

MESSAGE_VARIABLE = "STILLAIR_MESSAGE"
# A stop's event repeats this, and so says which of its attempt's launches it ends.
NUMBER_VARIABLE = "STILLAIR_LAUNCH"
# A task's overrides may have 8,192 characters, in which the message is quoted.
INLINE_CHARACTERS = 3_000
# A container exits with this, before it has claimed its job, if it cannot fetch the queue's libraries.
NO_LIBRARIES_STATUS = 75

Task = dict[str, Any]

TRY_AGAIN_AFTER = timedelta(seconds=20)
# A container gets this long to claim its job. ECS may take as long to list a task that it has started.
TIME_TO_START = timedelta(minutes=3)
# An attempt is launched again so many times after a container that got no libraries, or a throttled pull.
MOST_FALSE_STARTS = 3
UNSTARTED = (
    "Check that the queue's subnets can reach AWS and the image's registry and, if the queue has an "
    "image_uri, that the image was pushed."
)
NO_LIBRARIES = (
    f"It was started {MOST_FALSE_STARTS + 1} times, and could not fetch the queue's libraries. See the "
    "queue's log stream {stream}. The queue's subnets need a route to Lambda's API and S3."
)
PULLS_TOO_OFTEN = (
    f"It was started {MOST_FALSE_STARTS + 1} times, and the image's registry still limits pulls. Lower the "
    "queue's concurrency, or give the queue an image_uri in ECR."
)
AWS_OWN_STOPS = ("SpotInterruption", "TerminationNotice", "InfrastructureHealth")
# This is matched at the start of a reason, since the rest can hold the image's name.
PASSING_TROUBLE = re.compile("Capacity is unavailable|Timeout waiting for network interface")
# An image's name holds no space.
THROTTLED_PULL = re.compile("429 Too Many Requests| toomanyrequests: ")


class NotLaunchedError(Exception):
    """ECS answered, and started nothing."""


class Fargate:
    """The queue's containers, as the launcher's variables describe them. Make one for each invocation."""

    def __init__(self, store: Store) -> None:
        self.concurrency = int(os.environ["STILLAIR_CONCURRENCY"])
        self._cluster = os.environ["STILLAIR_CLUSTER"]
        self._task_definition = os.environ["STILLAIR_TASK_DEFINITION"]
        self._store = store
        self._ecs = store.runtime.client("ecs")
        # ECS may not list these containers yet.
        self._just_started: set[str] = set()

    def count_running(self) -> int:
        family = self._task_definition.rpartition("/")[2].partition(":")[0]
        pages = self._ecs.get_paginator("list_tasks").paginate(cluster=self._cluster, family=family)
        return len({*pages.search("taskArns"), *self._just_started} - {None})

    def run(self, message: JobMessage, number: int) -> str:
        """The same message and number start one container, however often they are given. Returns its ARN."""
        given = {MESSAGE_VARIABLE: _pack(self._store, message), NUMBER_VARIABLE: str(number)}
        variables = [{"name": name, "value": value} for name, value in given.items()]
        request = {
            **placement(),
            "taskDefinition": self._task_definition,
            "overrides": {"containerOverrides": [{"name": names.CONTAINER, "environment": variables}]},
        }
        try:
            reply = self._ecs.run_task(**request, clientToken=self._token(request))
        except ClientError as error:
            if _is_refusal(error):
                raise NotLaunchedError(str(error)) from error
            raise
        if not reply.get("tasks"):
            raise NotLaunchedError("; ".join(each.get("reason", "") for each in reply.get("failures", [])))
        arn: str = reply["tasks"][0]["taskArn"]
        self._just_started.add(arn)
        return arn

    def describe(self, arn: str) -> Task | None:
        found = self._ecs.describe_tasks(cluster=self._cluster, tasks=[arn]).get("tasks")
        return found[0] if found else None

    @fault_point("launch_token")
    def _token(self, request: Task) -> str:
        """It is made from the whole request, since ECS refuses a token that it has seen with another."""
        return digest(str(request), length=64)


def placement() -> dict[str, Any]:
    """The part of a `RunTask` request that says where the queue's containers run, and tags them."""
    network = {
        "subnets": os.environ["STILLAIR_SUBNETS"].split(","),
        "securityGroups": os.environ["STILLAIR_SECURITY_GROUPS"].split(","),
        "assignPublicIp": os.environ["STILLAIR_PUBLIC_IP"],
    }
    # Only Spot needs the cluster to have capacity providers.
    spot = {"capacityProviderStrategy": [{"capacityProvider": "FARGATE_SPOT", "weight": 1}]}
    tags = [
        {"key": key, "value": value} for key, value in json.loads(os.getenv("STILLAIR_TAGS", "{}")).items()
    ]
    return {
        **({"tags": tags} if tags else {}),
        "cluster": os.environ["STILLAIR_CLUSTER"],
        "networkConfiguration": {"awsvpcConfiguration": network},
        **(spot if os.environ["STILLAIR_CAPACITY"] == "FARGATE_SPOT" else {"launchType": "FARGATE"}),
    }


def message_of(store: Store, task: Task) -> JobMessage | None:
    """None for a container that someone started by hand."""
    variables = _variables_of(task)
    return unpack(store, variables[MESSAGE_VARIABLE]) if MESSAGE_VARIABLE in variables else None


def unpack(store: Store, text: str) -> JobMessage:
    return JobMessage.from_body(text if text.startswith("{") else store.blobs.get(text).decode())


def launch(store: Store, fargate: Fargate, message: JobMessage) -> None:
    job, now = _read_job(store, message), store.runtime.now()
    if job is None or job.state is not TaskState.QUEUED:
        return
    earlier = _launch_of(job, now)
    task = fargate.describe(earlier.task) if earlier.task else None
    if task and task["lastStatus"] == "STOPPED":
        # ECS's event of the stop was lost. The container may be of a queue that the task has since left.
        note_stop(store, message_of(store, task) or message, task)
    elif task or (earlier.task and now < earlier.at + TIME_TO_START):
        with suppress(LostRaceError):  # The scheduler's own wait grows to an hour.
            store.db.commit(job.note_launch_if_queued(earlier, now + TIME_TO_START))
    else:
        _start(store, fargate, message, job, earlier.number + bool(earlier.task))


def note_stop(store: Store, message: JobMessage, task: Task) -> None:
    """A container has stopped. Usually it has written its result, and there is nothing to do."""
    stop = _Stop(task)

    def read_decide_write() -> None:
        job, now = _read_job(store, message), store.runtime.now()
        if job and job.state is TaskState.QUEUED and stop.is_of_latest(_launch_of(job, now)):
            _note_stop_before_claim(store, message, job, stop)
        elif job and job.state is TaskState.RUNNING and job.running_attempt(now).worker == stop.stream:
            report(store, message, job, stop.outcome("Give the task retries."))

    store.db.until_won(read_decide_write)


def _start(store: Store, fargate: Fargate, message: JobMessage, job: Job, number: int) -> None:
    try:
        if fargate.count_running() < fargate.concurrency:
            arn = fargate.run(message, number)
        else:
            arn, reason = None, f"The queue {message.queue} runs {fargate.concurrency} containers at once."
    except (NotLaunchedError, ClientError, BotoCoreError) as error:
        facts = {"action": "launch_refused", "reason": str(error), **message.fields(job.try_number)}
        store.runtime.log.warning("Fargate gave no container", extra=facts)
        # Without an answer a container may have started, which the same number will find.
        if isinstance(error, NotLaunchedError):
            arn, reason, number = None, f"Fargate has not started the container: {error}", number + 1
        else:
            arn, reason = None, f"The request for a container has failed: {error}"
    with suppress(LostRaceError):  # The job has been claimed, or another launcher has later news.
        if arn:
            _note_start(store, message, job, number, arn)
        else:
            _wait(store, job, number, reason)


def _note_start(store: Store, message: JobMessage, job: Job, number: int, arn: str) -> None:
    def write(job: Job | None) -> None:
        now = store.runtime.now()
        if job and job.state is TaskState.QUEUED and _is_unnoted(number, earlier := _launch_of(job, now)):
            started = earlier.model_copy(update={"number": number, "at": now, "task": arn, "reason": None})
            store.db.commit(job.note_launch_if_queued(started, now + TIME_TO_START))

    try:
        write(job)
    except LostRaceError:
        # Another launcher may have noted that the queue is full, with this very container.
        write(_read_job(store, message))


def _note_stop_before_claim(store: Store, message: JobMessage, job: Job, stop: "_Stop") -> None:
    now = store.runtime.now()
    earlier = _launch_of(job, now)
    number = max(stop.number, earlier.number) + 1
    if stop.is_for_capacity:
        _wait(store, job, number, f"The task's container was stopped before it began: {stop.why}.")
    elif stop.false_start and _may_start_again(earlier):
        reason = f"The task's container could not {stop.false_start}, and another is asked for: {stop.why}."
        _wait(store, job, number, reason, is_false_start=True)
    else:
        claimed = job.as_claimed(Workplace(queue=message.queue, log_stream=stop.stream), now)
        ending = Report(store, message, claimed, stop.outcome(stop.fix_before_claim))
        # This is one write. A crash after a claim would leave the try to its lease, and lose the reason.
        ending.write = job.write_if_unmoved(list(ending.write.actions))
        if ending.store_result():
            ending.announce(is_polled=False)


class _Stop:
    """What ECS says of a stopped container."""

    def __init__(self, task: Task) -> None:
        container = (task.get("containers") or [{}])[0]
        self._task, self._status = task, container.get("exitCode")
        self.stream = names.log_stream_of(task["taskArn"])
        self.number = int(_variables_of(task).get(NUMBER_VARIABLE, -1))
        reasons = filter(None, (task.get("stoppedReason"), container.get("reason")))
        self.why = "; ".join([*reasons, *([] if self._status is None else [f"exit status {self._status}"])])

    @fault_point("launch_that_stopped")
    def is_of_latest(self, noted: Launch) -> bool:
        """A launcher that got no reply, or crashed, has left its container unnoted."""
        return noted.task == self._task["taskArn"] or _is_unnoted(self.number, noted)

    @property
    @fault_point("launch_waiting_for_capacity")
    def is_for_capacity(self) -> bool:
        return self._task.get("stopCode") in AWS_OWN_STOPS or bool(PASSING_TROUBLE.match(self.why))

    @property
    def false_start(self) -> str | None:
        """What it could not do, if another container soon may."""
        if self._status == NO_LIBRARIES_STATUS:
            return "fetch the queue's libraries"
        return "pull its image" if THROTTLED_PULL.search(self.why) else None

    @property
    def fix_before_claim(self) -> str:
        if self._status == NO_LIBRARIES_STATUS:
            return NO_LIBRARIES.format(stream=self.stream)
        if self._status is not None:
            return f"See the queue's log stream {self.stream}, and check its image_uri if it has one."
        return PULLS_TOO_OFTEN if self.false_start else UNSTARTED

    def outcome(self, fix: str) -> TryOutcome:
        fix = "Give the queue more memory." if "OutOfMemory" in self.why else fix
        error = f"The task's container stopped ({limits.shorten(self.why, 600)}). {fix}"
        return TryOutcome(result="failed", error=error)


def _launch_of(job: Job, now: datetime) -> Launch:
    return job.launch or Launch(attempt=job.attempt, at=now)


def _is_unnoted(number: int, noted: Launch) -> bool:
    """Whether the container of that number is later news than the job's note."""
    return number >= noted.number + bool(noted.task)


@fault_point("launch_after_false_starts")
def _may_start_again(earlier: Launch) -> bool:
    return earlier.false_starts < MOST_FALSE_STARTS


@fault_point("launch_without_an_answer")
def _is_refusal(error: ClientError) -> bool:
    """Throttling or a server's error may answer botocore's second request, when its first has landed."""
    is_throttled = error.response["Error"]["Code"] == "ThrottlingException"
    return error.response["ResponseMetadata"]["HTTPStatusCode"] < 500 and not is_throttled


def _variables_of(task: Task) -> dict[str, str]:
    containers = task.get("overrides", {}).get("containerOverrides", [])
    return {each["name"]: each["value"] for one in containers for each in one.get("environment", [])}


def _pack(store: Store, message: JobMessage) -> str:
    """Overrides show in ECS's console and events, so users' values are kept out of them."""
    # A message that is sent again can differ in these, and must make the same request.
    body = message.model_copy(update={"monitoring": None, "is_polled": False}).to_body()
    if (
        len(body) <= INLINE_CHARACTERS
        and isinstance(message.order, TaskOrder)
        and not (message.order.conf or message.order.callback)
    ):
        return body
    name = content_name("launches", body.encode())
    store.blobs.put(name, body.encode())
    return name


def _read_job(store: Store, message: JobMessage) -> Job | None:
    job = Job.found_in(store.db.read([message.job]), message.job)
    return job if job.attempt == message.attempt else None


def _wait(store: Store, job: Job, number: int, reason: str, is_false_start: bool = False) -> None:
    now = store.runtime.now()
    waiting = Launch(attempt=job.attempt, number=number, at=now, reason=limits.shorten(reason, 400))
    waiting.false_starts = _launch_of(job, now).false_starts + is_false_start
    store.db.commit(job.note_launch_if_queued(waiting, now + TRY_AGAIN_AFTER))
