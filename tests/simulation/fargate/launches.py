"""What must hold between a queued job and its container. It is judged by what ECS really did.

- One container at most runs an attempt. No second one starts beside it unless the task's queue or version
  has changed, ECS has not shown the first for 3 minutes, or a request lands after its refusal.
- A wait for capacity spends no try. A lack of libraries or a throttled pull spends one only the fourth
  time.
- A try that the launcher fails has ECS's reason, the right advice and its container's log stream. The
  reason that `why` gives for a wait is what ECS did.
- At the end no task is queued or running, and no container runs.
"""

import json
import re
from collections import defaultdict
from typing import NamedTuple

from tests.simulation.aws.ecs import LONGEST_LAG, NO_CAPACITY, REFUSAL
from tests.simulation.fargate.containers import message_text
from tests.simulation.invariants.base import Invariant
from tests.simulation.kernel import MINUTE
from tests.simulation.ledger import IN_FLIGHT, JOB_KINDS, launch_of
from tests.simulation.weather import SKEW_SECONDS

# A container that one of these ends before its claim was only a wait for capacity.
WAITS = ("no capacity at the start", "no network interface", "Spot taken back")
# These may pass, so an attempt is launched again after so many of them.
FALSE_STARTS, MOST_FALSE_STARTS = ("no libraries", "throttled pull"), 3
# What the error of a try must advise, if its container ended in that way.
ADVICE = {
    "failed pull": "subnets can reach",
    "throttled pull": "registry",
    "no libraries": "Lambda's API and S3",
    "out of memory": "more memory",
}
# A launcher's whole life, and then a request that lands late.
OLDEST_NOTE = 2 * MINUTE + 30


class _Container(NamedTuple):
    task: object
    queue: str
    version: dict

    @property
    def is_given_up(self):
        """ECS had still not shown it after three minutes, or had forgotten it."""
        return (self.task.missed_at or float("-inf")) >= self.task.made_at + 3 * MINUTE - 2 * SKEW_SECONDS


class Launches(Invariant):
    def __init__(self, world):
        super().__init__(world)
        self._ecs = world.cloud.ecs
        self._ecs.listeners.append(self._launched)
        # By job and attempt.
        self._containers, self._claimants = defaultdict(list), {}

    def changed(self, before, job):
        if not (before and job and job.kind in JOB_KINDS):
            return
        attempt, author = (job.key, job.get("attempt")), self.world.cloud.author
        if job["state"] == "running" != before["state"]:
            self._claimants[attempt] = author
            self.world.logged["attempts claimed by containers"] += hasattr(author, "task")
        elif before["state"] == "running" != job["state"] and author.role == "launcher":
            self._failed(job, self._containers[attempt], self._claimants[attempt])
        elif before["state"] == "running" != job["state"]:
            self.require(self._claimants[attempt].role != "launcher", f"{job} lost a lease that nobody had")
        elif before["state"] == job["state"] == "queued" and launch_of(job) != launch_of(before):
            self._noted(job, launch_of(before), launch_of(job), self._containers[attempt])

    def audit(self):
        for task in self._ecs.tasks.values():
            self.require(task.stopped_at <= self.now, f"{task.id} is left running")
        for job in self.ledger.rows("TASK") + self.ledger.rows("CALLBACK"):
            self.require(job["state"] not in IN_FLIGHT, f"{job} is {job['state']} for ever")
        for name, queue in self.world.cloud.sqs.queues.items():
            is_left = "-tasks-" in name and queue.dead_letters and queue.messages
            self.require(not is_left, f"{name} never empties")

    def _launched(self, task):
        """Only a move to another queue or version may give an attempt two containers at once."""
        if task.definition:
            return
        message = json.loads(message_text(self.world, task))
        containers = self._containers[tuple(message["job"]), message["attempt"]]
        containers.append(new := _Container(task, message["queue"], message["version"]))
        name = f"attempt {message['attempt']} of {' '.join(message['job'])}"
        self.world.trace.detail(f"{task.id} is for {name}")
        self.world.logged["containers"] += 1
        if any(each[1:] != new[1:] for each in containers):
            self.world.logged["attempts launched again after a move"] += 1
            return
        if any(each.task.follows_refusal for each in containers):
            return  # A request that was held up has landed after the launcher had gone on.
        earlier = [each.task for each in containers[:-1] if not each.is_given_up]
        for each in earlier:
            self.require(each.cause, f"{task.id} is a second container for {name}, beside {each.id}")
            self.require(each.cause in (*WAITS, *FALSE_STARTS), f"{name} starts again after {each.cause}")
        false_starts = sum(each.cause in FALSE_STARTS for each in earlier)
        self.require(false_starts <= MOST_FALSE_STARTS, f"{name} goes on after {false_starts} false starts")

    def _failed(self, job, containers, claimant):
        record, has_begun = job["tries"][-1], claimant.role != "launcher"
        found = [each for each in containers if record["worker"].endswith(f"/{each.task.id}")]
        self.require(found, f"{job} failed for the container of another attempt")
        for task, queue, _ in found:
            error = record["error"]
            self.world.logged[f"tries failed by the launcher: {task.cause}"] += 1
            self.require(task.stopped_at <= self.now, f"{job} failed while {task.id} ran")
            self.require(not has_begun or claimant is task.process, f"{job} ran, but not in {task.id}")
            self.require(has_begun or task.cause not in WAITS, f"{job} spent a try on {task.cause}")
            self.require(record["queue"] == queue, f"{job} has its log under {record['queue']}, not {queue}")
            is_true = task.ending["stoppedReason"] in error and ADVICE.get(task.cause, "") in error
            self.require(is_true, f"after {task.cause}, {job} says: {error}")
            false_starts = sum(each.task.cause in FALSE_STARTS for each in containers)
            is_early = task.cause in FALSE_STARTS and false_starts <= MOST_FALSE_STARTS
            self.require(not is_early, f"{job} spent a try after {false_starts} false starts")

    def _noted(self, job, earlier, launch, containers):
        """`why` repeats this note, so it must be true."""
        tasks, reason = [each.task for each in containers], launch.get("reason", "")
        steps = [(each.get("number", 0), "task" in each) for each in (earlier, launch)]
        self.require(steps == sorted(steps), f"the note of {job} went back from {earlier} to {launch}")
        if "task" in launch:
            is_true = any(task.arn == launch["task"] for task in tasks)
        elif full := re.search(r"The queue (\w+) runs (\d+) containers", reason):
            self.world.logged["waits for a full queue"] += 1
            family = (each for each in self._ecs.tasks.values() if each.family.endswith(f"-{full[1]}"))
            lately = self.now - LONGEST_LAG - OLDEST_NOTE
            is_true = sum(each.stopped_at >= lately for each in family) >= int(full[2])
        elif "has not started" in reason:
            is_true = NO_CAPACITY in reason or REFUSAL in reason
        elif "has failed" in reason:
            is_true = self.world.weather.seen or self.world.cloud.down_until["ecs"] > float("-inf")
        else:
            is_true = any(task.cause and task.ending.get("stoppedReason", "\0") in reason for task in tasks)
        self.require(is_true, f"{job} is said to wait for this: {launch}")
