"""One turn of an operator that starts a job on AWS and sleeps between polls.

Each turn calls the operator's plain `execute`. Requests that earlier turns made get the answers that they got
then, and sleeps that were served are passed. So the operator comes to where it was, with its job's id and its
count of attempts, and polls once more. Its next sleep ends the turn.

A turn costs about what a short task does, so a short interval grows to a tenth of the wait so far, up to a
minute. The polls that are left out count as attempts, so `waiter_max_attempts` is reached up to two minutes
late. Templates are rendered in each turn, but those that name the job keep their first values. A turn that
fails before its poll is tried again in a minute, and the fifth in a row fails the try and stops the job. A
kill does not wait for the job to stop. Answers are stored without the job's arguments, environment and query,
and without the secrets that the task has read.
"""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from types import FrameType
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from stillair.documents import digest
from stillair.sdk.exceptions import (
    AirflowException,
    AirflowRescheduleException,
    AirflowTaskTerminated,
    AirflowTaskTimeout,
    TaskDeferred,
)
from stillair.sdk.execution import deferring
from stillair.sdk.execution.interrupts import WAITING_SINCE, waiting_since
from stillair.sdk.execution.tracebacks import one_line, print_trimmed
from stillair.sdk.serializing import xcom
from stillair.sdk.timezone import utcnow
from stillair.sdk.triggers.job_logs import LogPositions, Reply, reads_forward
from stillair.sdk.triggers.job_progress import Answer, Progress, Step
from stillair.sdk.triggers.jobs import PROGRESS, JobPoll, StoppableJobPoll

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.execution.instance import TaskInstance

# A turn costs more than a few seconds' sleep. So a rest grows to this part of the wait so far, up to a limit.
REST_SHARE = 0.1
SHORTEST_REST_SECONDS = 1
LONGEST_STRETCH_SECONDS = 60
# A thread that forwards the job's log gets this long to finish at the end of a turn.
FORWARDING_SECONDS = 60
# The try fails when this many turns in a row have not come as far as their poll.
MOST_FAILED_TURNS = 5
_READS = ("Get", "Describe", "List", "BatchGet")
_STOPS = ("Stop", "BatchStop", "Cancel", "Terminate")
_UPDATES = ("Update", "Tag", "Untag")
# Only these modules' sleeps are between polls. Another may be a secrets backend's, between its retries.
_POLLERS = ("airflow.providers.amazon.aws.", "botocore.waiter")
_HOOK_ARGUMENTS = {"aws_conn_id": "aws_conn_id", "verify": "verify", "config": "botocore_config"}

_log = logging.getLogger(__name__)


class _Asleep(BaseException):
    """Ends the turn. The operator's `except Exception` must not see it."""

    def __init__(self, seconds: float, place: str) -> None:
        self.seconds, self.place = seconds, place


class _Asked(BaseException):
    """Takes the place of the request that `on_kill` makes."""


def take_turn(
    task: BaseOperator, ti: TaskInstance, service: str, earlier: str | None, execute: Callable[[], Any]
) -> Any:
    progress = Progress.unpacked(earlier) if earlier else Progress()
    _restore_names(task, progress.attributes)
    turn = _Turn(service, progress)
    with guarding_the_job(task, ti, progress, lambda: turn.has_lost_its_way), turn.in_force():
        result = turn.run(execute)
        if not (asleep := turn.asleep):
            return result
        turn.finish_forwarding()
        progress.stop = turn.stop_request_of(task)
    progress.attributes, progress.failed_turns = _names_of_job(task), 0
    ti.memo.setdefault(WAITING_SINCE, ti.request.started_at.isoformat())
    waited = (utcnow() - waiting_since(ti)).total_seconds()
    raise _deferred(ti, progress, timedelta(seconds=turn.keep(asleep, waited)), is_first=not earlier)


@contextmanager
def guarding_the_job(
    task: BaseOperator,
    ti: TaskInstance,
    progress: Progress,
    is_fault_of_turn: Callable[[], bool] = lambda: True,
) -> Iterator[None]:
    """A task that held its worker would not have read its templates and connections again.

    So an error there only puts the poll off. One that lasts stops the job, since a retry starts another.
    """
    try:
        yield
    except (AirflowTaskTimeout, AirflowTaskTerminated):
        _stop_job(task, progress)
        raise
    except Exception as error:
        if not is_fault_of_turn():
            raise
        progress.failed_turns += 1
        if progress.failed_turns >= MOST_FAILED_TURNS:
            _stop_job(task, progress)
            raise
        _log.warning("This turn could not poll the job, so the next one will. %s", one_line(error))
        raise _deferred(ti, progress, timedelta(seconds=LONGEST_STRETCH_SECONDS), is_first=False) from None


def _stop_job(task: BaseOperator, progress: Progress) -> None:
    if progress.stop:
        try:
            StoppableJobPoll(**xcom.decode(progress.stop)).stop_job(task)
        except Exception as error:
            print_trimmed(error)


def _deferred(ti: TaskInstance, progress: Progress, rest: timedelta, is_first: bool) -> Exception:
    """Stores the deferral, and returns what asks for the next turn."""
    trigger = StoppableJobPoll(**xcom.decode(progress.stop)) if progress.stop else JobPoll()
    asked = TaskDeferred(trigger=trigger, method_name="execute", kwargs={PROGRESS: progress.packed()})
    # That asks for a turn at once, and logs that the task is deferred.
    with suppress(AirflowRescheduleException), _quiet_while(lambda: not is_first):
        deferring.begin(ti, asked)
    limit = ti.task.execution_timeout
    due = utcnow() + rest
    return AirflowRescheduleException(min(due, waiting_since(ti) + limit) if limit else due)


class _Turn:
    def __init__(self, service: str, progress: Progress) -> None:
        self._service, self._progress = service, progress
        # The SDK has no AWS client of its own. It wraps the library that the provider has loaded.
        self._clients = sys.modules["botocore.client"].BaseClient
        self._send, self._sleep = self._clients._make_api_call, time.sleep
        self._thread, self._threads_before = threading.current_thread(), set(threading.enumerate())
        self._logs = LogPositions(progress.log_positions)
        self._is_over = threading.Event()
        self.asleep: _Asleep | None = None
        self._is_sending = self._is_asking = self._must_stay = self._has_failed = self._was_refused = False
        # While the turn catches up, it is in this step, and has been through it this often.
        self._step, self._times = 0, 0
        self._passed_seconds: float | None = None
        self._given: Counter[str] = Counter()
        self._replies: dict[str, dict[str, Any]] = {}
        # These are the requests since it caught up.
        self._requests: list[str] = []
        self._answers: list[tuple[str, dict[str, Any], bool]] = []

    @property
    def _is_catching_up(self) -> bool:
        return self._step < len(self._progress.steps)

    @property
    def has_lost_its_way(self) -> bool:
        """An error after the first sleep may be the operator's own, when its attempts run out."""
        return self._was_refused or (self._is_catching_up and self._passed_seconds is None)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        def is_repeat() -> bool:
            return threading.current_thread() is self._thread and (self._is_catching_up or self._is_asking)

        def call(client: Any, operation_name: str, api_params: dict[str, Any]) -> Reply:
            return self._call(client, operation_name, api_params)

        self._clients._make_api_call, time.sleep = call, self._pass_or_end_turn  # type: ignore[assignment]
        try:
            with _quiet_while(is_repeat):
                yield
        finally:
            self._clients._make_api_call, time.sleep = self._send, self._sleep

    def run(self, execute: Callable[[], Any]) -> Any:
        """What follows the sleep is ignored. Older hooks of Athena go on, by `return` in a `finally`."""
        try:
            return execute()
        except (_Asleep, Exception):
            if not self.asleep:
                raise
            return None

    def _call(self, client: Any, operation: str, given: dict[str, Any]) -> Reply:
        service, is_own = client.meta.service_model.service_name, threading.current_thread() is self._thread
        if service == "logs" and reads_forward(operation, given):
            if is_own and self._is_catching_up:
                return {"events": []}
            return self._logs.read(given, lambda changed: self._sent(client, operation, changed))
        if service != self._service or not is_own:
            return self._sent(client, operation, given)
        if self._is_asking:
            raise _Asked(client.meta.region_name, operation, given)
        if self.asleep:
            raise self.asleep
        if answer := self._earlier_answer(operation):
            return self._repeated(client, answer)
        if self._is_catching_up:
            return self._unforeseen(client, operation, given)
        return self._recorded(client, operation, given)

    def _unforeseen(self, client: Any, operation: str, given: dict[str, Any]) -> Reply:
        """No earlier turn made this request here. It is not stored, so each later turn would send it too."""
        if operation.startswith((*_READS, *_STOPS)):
            return self._sent(client, operation, given)
        if operation.startswith(_UPDATES):
            # The job's definition was right when it started.
            return {}
        self._was_refused = True
        raise AirflowException(
            f"The task's job has started, and its operator now asks for {operation}, which it did not then. "
            "Its arguments or its provider have changed since. Clear the task to start again."
        )

    def _repeated(self, client: Any, answer: Answer) -> Reply:
        if answer.reply not in self._replies:
            self._replies[answer.reply] = answer.rebuilt()
        reply = self._replies[answer.reply]
        if answer.is_error:
            raise client.exceptions.from_code(reply["Error"].get("Code"))(reply, answer.operation)
        return reply

    def _earlier_answer(self, operation: str) -> Answer | None:
        steps = self._progress.steps
        answers = steps[self._step].answers if self._is_catching_up else []
        if found := [each for each in answers if each.operation == operation]:
            self._given[operation] += 1
            return found[min(self._given[operation], len(found)) - 1]
        # Whichever way the operator takes this time, it starts no second job.
        done = (each for step in steps for each in step.answers if not each.is_error)
        is_read = operation.startswith(_READS)
        return None if is_read else next((each for each in done if each.operation == operation), None)

    def _sent(self, client: Any, operation: str, given: dict[str, Any]) -> Reply:
        is_own, was_sending = threading.current_thread() is self._thread, self._is_sending
        if is_own:
            self._is_sending = True
        try:
            reply: Reply = self._send(client, operation, given)
            return reply
        finally:
            if is_own:
                self._is_sending = was_sending

    def _recorded(self, client: Any, operation: str, given: dict[str, Any]) -> Reply:
        self._must_stay = _is_beyond_local_stack(client.meta.endpoint_url)
        self._has_failed = True
        try:
            reply = self._sent(client, operation, given)
        except client.exceptions.ClientError as error:
            self._requests.append(f"{operation} {given}")
            self._answers.append((operation, dict(error.response), True))
            raise
        self._has_failed = False
        self._requests.append(f"{operation} {given}")
        self._answers.append((operation, reply, False))
        return reply

    def _pass_or_end_turn(self, seconds: float) -> None:
        caller = sys._getframe(1)
        if threading.current_thread() is not self._thread:
            # A thread that forwards the log must not sleep through the turn's end.
            self._is_over.wait(seconds)
        elif self._is_sending or seconds <= 0:
            self._sleep(seconds)
        elif (
            self._has_failed
            or self._must_stay
            or not caller.f_globals.get("__name__", "").startswith(_POLLERS)
        ):
            # A request that failed is about to be made again, and later turns need only its next answer.
            while self._answers and self._answers[-1][2]:
                del self._answers[-1], self._requests[-1]
            self._sleep(seconds)
        elif self._is_catching_up:
            self._given.clear()
            self._times, self._passed_seconds = self._times + 1, seconds
            if self._times == self._progress.steps[self._step].times:
                self._step, self._times = self._step + 1, 0
        else:
            self._is_over.set()
            self.asleep = _Asleep(seconds, _place_of(caller))
            raise self.asleep

    def finish_forwarding(self) -> None:
        for thread in set(threading.enumerate()) - self._threads_before:
            if type(thread).__name__ == "AwsTaskLogFetcher":
                thread.join(FORWARDING_SECONDS)

    def stop_request_of(self, task: BaseOperator) -> Any:
        """Finds what `on_kill` would ask of the service now, and sends nothing."""
        self._is_asking = True
        try:
            task.on_kill()
        except _Asked as asked:
            region, operation, parameters = asked.args
            hook = {"client_type": self._service, "region_name": region}
            for name, attribute in _HOOK_ARGUMENTS.items():
                value = getattr(task, attribute, None)
                # A botocore `Config` is stored as its arguments, which the hook takes too.
                hook[name] = getattr(value, "_user_provided_options", value)
            return xcom.encode("stop", {"hook": hook, "operation": operation, "parameters": parameters})
        except Exception as error:
            # It would fail in the same way at a kill, which is no reason to end the wait.
            print_trimmed(error)
        finally:
            self._is_asking = False
        return None

    def keep(self, asleep: _Asleep, waited: float) -> float:
        """Adds this turn to the progress. Returns the seconds until the next."""
        progress, polls = self._progress, 1
        name = digest(progress.place, asleep.place, *self._requests, length=12)
        step = Step(name=name, answers=[Answer.of(*each) for each in self._answers])
        rest = max(SHORTEST_REST_SECONDS, min(waited * REST_SHARE, LONGEST_STRETCH_SECONDS))
        if progress.steps and progress.steps[-1].name == name:
            # The job still runs, so the polls that were left out would have found that too.
            step.times += progress.steps.pop().times + progress.polls_left_out
            # Batch's sleeps grow, so a rest could not tell how many of them it stands for.
            if asleep.seconds == self._passed_seconds:
                polls = max(1, int(rest / asleep.seconds))
        progress.steps.append(step)
        progress.place, progress.polls_left_out = asleep.place, polls - 1
        progress.log_positions = self._logs.now
        return max(SHORTEST_REST_SECONDS, polls * asleep.seconds)


@contextmanager
def _quiet_while(is_quiet: Callable[[], bool]) -> Iterator[None]:
    def is_shown(_: logging.LogRecord) -> bool:
        return not is_quiet()

    with ExitStack() as stack:
        for handler in logging.root.handlers:
            handler.addFilter(is_shown)
            stack.callback(handler.removeFilter, is_shown)
        yield


def _place_of(frame: FrameType | None) -> str:
    """Names a sleep by the operator's calls that led to it."""
    calls = []
    while frame and frame.f_code is not take_turn.__code__:
        calls.append(f"{frame.f_code.co_qualname}:{frame.f_lineno}")
        frame = frame.f_back
    return digest(*calls, length=12)


def _is_beyond_local_stack(endpoint: str) -> bool:
    """A local stack's clock jumps over rests, which would use up the attempts of a real job at once."""
    stacks, own = (urlsplit(url).hostname for url in (os.environ.get("AWS_ENDPOINT_URL", ""), endpoint))
    return stacks == "127.0.0.1" and own not in ("127.0.0.1", "localhost")


def _restore_names(task: Any, names: dict[str, str]) -> None:
    vars(task).update(names)
    if "crawler_name" in names and isinstance(config := vars(task).get("config"), dict):
        task.config = config | {"Name": names["crawler_name"]}


def _names_of_job(task: Any) -> dict[str, str]:
    """What says which job is meant. A template may give another value in a later turn, so these are kept."""
    names = (
        *("aws_conn_id", "region_name", "cluster", "container_name", "awslogs_group", "awslogs_region"),
        *("awslogs_stream_prefix", "job_name", "crawler_name", "job_flow_id", "job_flow_name"),
        *("application_id", "virtual_cluster_id", "script_location"),
    )
    found = {name: value for name in names if isinstance(value := vars(task).get(name), str)}
    if isinstance(config := vars(task).get("config"), dict) and "Name" in config:
        found["crawler_name"] = config["Name"]
    script = found.get("script_location")
    if script and not script.startswith("s3://"):
        # Glue's script has been uploaded to here, and a second upload would be refused.
        key = task.s3_artifacts_prefix + os.path.basename(script)
        found["script_location"] = f"s3://{task.s3_bucket}/{key}"
    return found
