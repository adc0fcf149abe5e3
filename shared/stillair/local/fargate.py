"""Stands in for ECS, whose mock runs nothing: each task is the container's entry point, as a process."""

import json
import uuid
from collections import deque
from contextlib import closing
from functools import partial
from typing import Any

from stillair.launcher import Task, log_stream_of
from stillair.local.corrections import LOCK
from stillair.local.functions import InvocationError, LocalFunction, Resting
from stillair.local.pollers import Pollers
from stillair.local.processes import ForkedProcess
from stillair.local.server import LoopbackServer, Response

OVERRIDES_CHARACTERS = 8192
SIGNALLED = 128


class LocalFargate:
    """The hub asks it under its lock. Tests fill the lists, to stage what only AWS would do."""

    def __init__(self, pollers: Pollers) -> None:
        self.tasks: dict[str, Task] = {}
        # Reasons for which the next `RunTask` calls start nothing.
        self.refusals: deque[str] = deque()
        # The `stopCode` and `stoppedReason` of the next tasks, which stop before their process starts.
        self.failed_starts: deque[Task] = deque()
        self.sends_events = True
        self._pollers = pollers
        # By family: its container, and the launcher that hears of each stop.
        self.definitions: dict[str, tuple[LocalFunction, LocalFunction]] = {}
        self._replies: dict[str, dict[str, Any]] = {}
        self._processes: dict[str, ForkedProcess] = {}

    def answer(self, cluster: str, operation: str, body: bytes) -> Response | None:
        """Returns None for a request that is not about the stack's own cluster."""
        request = json.loads(body)
        if request.get("cluster") != cluster:
            return None
        match operation:
            case "RunTask" if len(json.dumps(request["overrides"])) > OVERRIDES_CHARACTERS:
                error = {"__type": "InvalidParameterException", "message": "The overrides are too long."}
                return Response(400, {}, json.dumps(error))
            case "RunTask":
                if request["clientToken"] not in self._replies:
                    self._replies[request["clientToken"]] = self._run(request)
                reply = self._replies[request["clientToken"]]
            case "ListTasks":
                wanted = f"family:{request['family']}", "RUNNING"
                found = (
                    each for each in self.tasks.values() if (each["group"], each["lastStatus"]) == wanted
                )
                reply = {"taskArns": [each["taskArn"] for each in found]}
            case "DescribeTasks":
                reply = {"tasks": [self.tasks[arn] for arn in request["tasks"] if arn in self.tasks]}
            case _:
                return None
        return Response(200, {}, json.dumps(reply))

    def process_of(self, arn: str) -> ForkedProcess:
        return self._processes[arn]

    def _run(self, request: dict[str, Any]) -> dict[str, Any]:
        if self.refusals:
            return {"tasks": [], "failures": [{"reason": self.refusals.popleft()}]}
        family, arn = request["taskDefinition"], f"arn:aws:ecs:::task/{request['cluster']}/{uuid.uuid4().hex}"
        task = {
            "taskArn": arn,
            "group": f"family:{family}",
            "lastStatus": "RUNNING",
            "overrides": request["overrides"],
        }
        self.tasks[arn] = task
        failure = self.failed_starts.popleft() if self.failed_starts else None
        self._pollers.run(family, partial(self._live, family, task, failure))
        return {"tasks": [dict(task)], "failures": []}

    def _live(self, family: str, task: Task, failure: Task | None, resting: Resting) -> None:
        container, launcher = self.definitions[family]
        ending = failure or self._run_process(container, task, resting)
        with LOCK:
            task |= {"lastStatus": "STOPPED", **ending}
        if self.sends_events:
            event = {"source": "aws.ecs", "detail-type": "ECS Task State Change", "detail": task}
            launcher.invoke(event, resting)

    def _run_process(self, container: LocalFunction, task: Task, resting: Resting) -> Task:
        arn, (overrides,) = task["taskArn"], task["overrides"]["containerOverrides"]
        variables = {each["name"]: each["value"] for each in overrides["environment"]}
        try:
            with closing(LoopbackServer()) as metadata:
                metadata.start(lambda request: Response(200, {}, json.dumps({"TaskARN": arn})))
                variables["ECS_CONTAINER_METADATA_URI_V4"] = metadata.endpoint
                container.run_once(
                    variables, log_stream_of(arn), resting, partial(self._processes.__setitem__, arn)
                )
            status = 0
        except InvocationError:
            code = self._processes[arn].exitcode or 1
            status = code if code > 0 else SIGNALLED - code
        finally:
            self._processes.pop(arn, None)
        return {
            "stopCode": "EssentialContainerExited",
            "stoppedReason": "Essential container in task exited",
            "containers": [{"exitCode": status}],
        }
