"""Starting a task's container, and following it to its end.

Between two looks the try is rescheduled, and `execute` is called again with the fields rendered anew.
That is also how each worker learns which secrets to mask, since the try's memo holds none.

A try goes on through 5 minutes of looks that fail, and the looks go on while its DAG is paused.
`execution_timeout` includes the wait for room only if the task holds its worker. Output that reaches
CloudWatch Logs over 15 s after the container's end is missed: the XCom is then an earlier line, and a
function's or a file's result fails the try.
"""

import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any

from stillair import limits
from stillair.engine.containers import ContainerSecrets, ContainerStatus
from stillair.engine.tries import CONTAINER, HANDED_OVER
from stillair.errors import LimitError, StillairError
from stillair.sdk.containers import earlier_secrets, returned_files
from stillair.sdk.containers.failures import why_failed
from stillair.sdk.containers.launches import ContainerKind, Launch
from stillair.sdk.containers.registries import login_for
from stillair.sdk.exceptions import AirflowException, AirflowFailException, AirflowRescheduleException
from stillair.sdk.execution.instance import TaskInstance
from stillair.sdk.execution.interrupts import timed_out, waiting_since
from stillair.sdk.timezone import utcnow

# The rest between two looks is this share of the time so far, within these bounds.
REST_SHARE, SHORTEST_REST_SECONDS, LONGEST_REST_SECONDS = 0.25, 2, 30
# This is the rest in a worker that is held anyway, and while the last of the output is on its way.
SHORT_REST_SECONDS = 5
# A container that writes without a pause must not keep its task's timeout from being seen.
LONGEST_LOOK_SECONDS = 60
LOOKS_THAT_MAY_FAIL = 10
# A failure's `logs` has so many of the last lines.
LINES_OF_FAILURE = 10_000

_log = logging.getLogger(__name__)


class Follower:
    def __init__(self, ti: TaskInstance, kind: ContainerKind, launch: Launch, frees_worker: bool) -> None:
        self._ti, self._kind, self._launch, self._frees_worker = ti, kind, launch, frees_worker
        self._last_line: str | None = None

    def run(self) -> Any:
        ti = self._ti
        if CONTAINER not in ti.memo:
            self._start()
        elif not (self._frees_worker and CONTAINER in ti.request.memo):
            raise AirflowFailException(
                "This try has already run a container, and a try has only one. Give each container a task "
                "of its own, and use `retries` to run one again."
            )
        goes_on = False
        try:
            while (status := self._look()).state != "stopped" or status.has_more:
                self._rest(self._seconds_to_rest(status))
            return self._result(status)
        except AirflowRescheduleException:
            goes_on = True
            raise
        finally:
            # The stack ends the container after the try in any case, so a refusal changes no result.
            with suppress(StillairError):
                if not goes_on:
                    ti.services.end_container()

    def _start(self) -> None:
        launch, known = self._launch, earlier_secrets.fingerprints()
        username, password = login_for(launch.spec.image, launch.registry_conn_id)
        secrets = ContainerSecrets(environment=launch.environment, username=username, password=password)
        waiting_since(self._ti)
        _log.info("Starting a container from %s.", launch.spec.image)
        self._ti.services.start_container(launch.spec, secrets)
        self._ti.memo[CONTAINER] = {"secrets": known}

    def _look(self) -> ContainerStatus:
        seen, began = self._ti.memo[CONTAINER], time.monotonic()
        while True:
            status = self._status(seen.get("cursor"))
            news = status.state, status.reason if status.state == "waiting" else None
            if status.state != "stopped" and list(news) != [seen.get("state"), seen.get("reason")]:
                _log.info("%s", f"The container is {status.state}. {news[1] or ''}".rstrip())
            self._show(status.lines)
            if status.lines:
                seen["last_page"] = seen.get("cursor")
            seen.update(cursor=status.cursor, state=news[0], reason=news[1])
            if not (status.has_more and status.lines) or time.monotonic() - began > LONGEST_LOOK_SECONDS:
                return status

    def _status(self, cursor: str | None) -> ContainerStatus:
        """Hours of a container's work are worth waiting out a fault of DynamoDB or CloudWatch Logs."""
        for _ in range(LOOKS_THAT_MAY_FAIL):
            try:
                return self._ti.services.container_status(cursor)
            except StillairError as error:
                _log.warning("A look at the container has failed, and will be repeated. %s", error)
                if not self._ti.services.sleep(LONGEST_REST_SECONDS):
                    break
        return self._ti.services.container_status(cursor)

    def _show(self, lines: list[str]) -> None:
        if own := self._own(lines):
            self._last_line = own[-1]
            if self._launch.shows_output:
                earlier_secrets.report_in(own, self._ti.memo[CONTAINER]["secrets"])
                print("\n".join(own), flush=True)

    def _own(self, lines: list[str]) -> list[str]:
        own = returned_files.without_file(lines) if self._launch.result == "file" else lines
        return [line.rstrip() for line in own]

    def _seconds_to_rest(self, status: ContainerStatus) -> float:
        if status.state == "stopped":
            # A container that has stopped in time is not failed for output that is on its way.
            return SHORT_REST_SECONDS
        seen, spent = self._ti.memo[CONTAINER], (utcnow() - waiting_since(self._ti)).total_seconds()
        if status.state == "waiting":
            # Many containers may stand in line. As for a queued task in Airflow, that uses up no timeout.
            seen["waited"] = spent
        longest = LONGEST_REST_SECONDS if self._frees_worker else SHORT_REST_SECONDS
        usual = max(0 if status.has_more else round(spent * REST_SHARE), SHORTEST_REST_SECONDS)
        return min([usual, longest, *self._seconds_left(spent - seen.get("waited", 0))])

    def _rest(self, seconds: float) -> None:
        ti = self._ti
        if self._frees_worker:
            ti.memo[HANDED_OVER] = True
            raise AirflowRescheduleException(utcnow() + timedelta(seconds=seconds))
        if not ti.services.sleep(seconds):
            # The worker is near its limit, and no other can take over. The container may yet end in time.
            time.sleep(SHORTEST_REST_SECONDS)

    def _seconds_left(self, spent: float) -> Iterator[float]:
        """Yields what is left of each limit, or raises."""
        if limit := self._ti.task.execution_timeout:
            if spent >= limit.total_seconds():
                raise timed_out(limit)
            yield limit.total_seconds() - spent
        if deadline := self._launch.deadline_seconds:
            if spent >= deadline:
                raise AirflowException(f"The container ran past its active deadline of {deadline:g} s.")
            yield deadline - spent

    def _result(self, status: ContainerStatus) -> Any:
        launch, code = self._launch, status.exit_code
        is_skip = code is not None and code in launch.skipped_codes
        if is_skip or code != 0:
            lines = self._own(list(deque(self._output(), LINES_OF_FAILURE)))
            # A callback may print them.
            earlier_secrets.report_in(lines, self._ti.memo[CONTAINER]["secrets"])
            message = why_failed(status, launch.spec.image, self._kind, lines)
            raise self._kind.ended_badly(message, is_skip, lines)
        if launch.result == "file":
            content = returned_files.file_in(self._output())
            return launch.read_file(content) if content else None
        if launch.result == "all_lines":
            return list(_within_limit(self._output())) or None
        if launch.result == "last_line" and self._last_line is None:
            last_page = self._output(self._ti.memo[CONTAINER].get("last_page"))
            self._last_line = next(iter(deque(last_page, 1)), None)
        return self._last_line if launch.result else None

    def _output(self, cursor: str | None = None) -> Iterator[str]:
        """The output is read again, since what an earlier worker saw may hold secrets and was not kept."""
        status = ContainerStatus(state="stopped", cursor=cursor, has_more=True)
        while status.has_more:
            status = self._status(status.cursor)
            yield from (line.rstrip() for line in status.lines)
            if status.has_more and not status.lines and not self._ti.services.sleep(1):
                time.sleep(1)


def _within_limit(lines: Iterator[str]) -> Iterator[str]:
    size = 0
    for line in lines:
        if (size := size + len(line) + 1) > limits.XCOM_BYTES:
            megabytes = limits.XCOM_BYTES // 2**20
            raise LimitError(f"The output is over the {megabytes} MB that an XCom holds. Leave out xcom_all.")
        yield line
