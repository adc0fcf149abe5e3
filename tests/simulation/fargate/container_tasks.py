"""A task that runs an image, as a `DockerOperator` does: its scripted body, and its invariants.

A task has at most one container running, across tries, clears and marks, and a try runs its image once. The
task is told its container's true exit code and output. No secret reaches ECS or the container's record. No
record, definition or secret is left at the end, and no output of a container that a launcher has noted.
"""

import json
from collections import defaultdict
from datetime import timedelta

from stillair.engine.containers import ContainerStatus
from stillair.engine.tries import TryOutcome
from tests.simulation.bodies import SCRIPTED_ERROR, call
from tests.simulation.fargate.containers import OUTPUT, Script
from tests.simulation.fargate.launches import WAITS
from tests.simulation.invariants.base import Invariant
from tests.simulation.kernel import time_at

SECRET = "not-for-ECS-or-the-tables"
LOOK_SECONDS = 15


def run_image(world, body, request, seconds, fails):
    """Returns the try's outcome, or None once the image has succeeded. Some tasks defer between looks."""
    random = world.draw(*body.job, request.try_number)
    script = Script(*body.job[1:], request.try_number, seconds or random.choice([1, 30, 200]), int(fails))
    defers, ends_it = random.random() < 0.6 or bool(seconds), random.random() < 0.7
    seen = {"cursor": None, "lines": []} | request.memo.get("seen", {})
    if not request.reschedule_count:
        spec = {"image": "registry.example/job:1", "command": [json.dumps(script)]}
        for _ in range(random.choice([1, 2])):
            yield from call("start_container", spec, {"environment": {"TOKEN": SECRET}})
    while True:
        status = ContainerStatus(**(yield from call("container_status", seen["cursor"]))).model_dump()
        seen = {"cursor": status["cursor"], "lines": seen["lines"] + status["lines"]}
        if status["state"] == "stopped" and not status["has_more"]:
            break
        if defers:
            resume_at = time_at(world.kernel.now) + timedelta(seconds=4 * LOOK_SECONDS)
            return TryOutcome(result="up_for_reschedule", resume_at=resume_at, memo={"seen": seen})
        yield LOOK_SECONDS
    world.container_tasks.saw_stop(script, status, seen["lines"])
    if ends_it:
        yield from call("end_container")
    if status["exit_code"] != 0:
        return TryOutcome(result="failed", error=status["reason"] or SCRIPTED_ERROR)
    return None


class ContainerTasks(Invariant):
    """An image whose try has ended runs until it is stopped, so one that is forgotten is seen at the end."""

    def __init__(self, world):
        super().__init__(world)
        # By task instance.
        self._tasks = defaultdict(list)
        self._noted = set()
        world.cloud.ecs.listeners.append(self._launched)

    def changed(self, before, row):
        if row and row.kind == "CONTAINER":
            self.require(SECRET not in json.dumps(row), f"{row} holds a secret")
            self._noted.add(row.get("task", "").rpartition("/")[2])

    def began(self, task):
        script = Script.of(task)
        self.world.logged["images run"] += 1
        for other in (each for each in self._tasks[script[:2]] if each is not task):
            self.require(not other.is_running, f"{task.id} runs beside {other.id}, both for {script[:2]}")
            has_run = Script.of(other).try_number == script.try_number and other.started_at is not None
            self.require(not has_run, f"{script} runs again in {task.id}, after {other.id}")

    def saw_stop(self, script, status, lines):
        """What the task is told must be so. It may be told anything once its try has ended."""
        if not script.is_wanted(self.ledger):
            return
        tasks = [each for each in self._tasks[script[:2]] if Script.of(each).try_number == script.try_number]
        self.require(tasks and tasks[-1].ending, f"{script} is told of a stop that has not come: {status}")
        for task in tasks[-1:] if not self.world.failures else ():
            self.world.logged[f"container tasks told of: {task.cause}"] += 1
            is_wait = task.cause in WAITS and task.started_at is None
            self.require(not is_wait, f"{script} spent a try on {task.cause}")
            if task.cause == "exit":
                is_true = (status["exit_code"], lines) == (Script.of(task).status, OUTPUT)
            else:
                words = task.ending["containers"][0].get("reason", task.ending["stoppedReason"])
                is_true = status["exit_code"] != 0 and words.rstrip(".") in status["reason"]
            self.require(is_true, f"after {task.cause}, {script} is told {status} and {lines}")

    def audit(self):
        cloud = self.world.cloud
        left = {
            "records": list(map(str, self.ledger.rows("CONTAINER"))),
            "definitions": list(cloud.ecs.definitions),
            "secrets": list(cloud.secretsmanager.secrets),
            # The output of a container that stopped before any launcher had noted it is left to expire.
            "log streams": [name for _, name in cloud.logs.streams if name.rpartition("/")[2] in self._noted],
        }
        for kind, names in left.items():
            self.require(not names, f"these {kind} are left: {names}")

    def _launched(self, task):
        if task.definition:
            script = Script.of(task)
            self._tasks[script[:2]].append(task)
            self.world.trace.detail(f"{task.id} is for {script}")
            self.require(
                SECRET not in json.dumps([task.definition, task.request]), f"{task.id} shows a secret"
            )
