"""Seeds whose tasks run in containers. They are a family of their own, beside those of `make sim`.

These seeds run on a stack with a long queue, a Spot queue, and a Lambda queue whose timeout is 120 s. The
launcher's handler and the container's are the real ones. ECS, Secrets Manager and CloudWatch Logs are
stand-ins that follow AWS's documentation, and `test_contract.py` does not cover them. A container's
start-up script and a `DockerOperator`'s own code are scripted.

The workload is a seed's first act, less its largest DAGs, with tasks and callbacks spread over the three
queues. Some tasks outlast Lambda or have a long `execution_timeout`, and operators move them there and
back. Operators also clear and mark tasks, and publish other queues for them, while their containers start.
Every odd seed has container tasks. There is no twin.

Seven seeds in ten have the faults of `weather.py`. Each has a random few of these.

- `RunTask`: No capacity, once or for 10 minutes; a refusal; a reply that is lost, with those to botocore's
  retries.
- ECS's reads: A new task, a stop or a definition shows up to 5 minutes late.
- The launcher: It crashes before any request or just after a launch, or stalls for up to 100 s.
- A container's start: Up to 10 minutes late; no capacity or network interface after all; a pull that fails
  or is throttled; no libraries, once or for 10 minutes.
- A container: It runs out of memory. Spot is taken back before or after the claim, with SIGTERM and then a
  kill.
- The event of a stop: Lost, repeated, or up to 10 minutes late.
"""

from collections import Counter
from copy import deepcopy
from operator import methodcaller
from random import Random

from tests.simulation.fargate.world import LAMBDA_SECONDS, LONG, SPOT, FargateWorld, QuestionedFargateWorld
from tests.simulation.folders import Folder
from tests.simulation.kernel import HOUR, MINUTE
from tests.simulation.ledger import launch_of
from tests.simulation.releases import CURRENT
from tests.simulation.seeds import AMENDMENTS, Verdict, Workload
from tests.simulation.weather import draw_rates

# As in `weather.py`, whose faults come too.
FARGATE_FAULTS = {
    "no capacity": 0.06,
    "launch refused": 0.05,
    "lost launch reply": 0.1,
    "launcher crashes": 0.04,
    "launcher stalls": 0.04,
    "ECS lags": 0.2,
    "slow start": 0.1,
    "no capacity at the start": 0.05,
    "no network interface": 0.03,
    "failed pull": 0.06,
    "throttled pull": 0.05,
    "no libraries": 0.06,
    "Spot taken back": 0.25,
    "out of memory": 0.1,
    "lost stop event": 0.2,
    "late stop event": 0.2,
    "repeated stop event": 0.2,
}
QUEUES = ["default", "default", LONG, SPOT, SPOT]
# Asking makes a seed several times as slow.
WHY_EVERY = 13


class FargateWorkload(Workload):
    """A seed's first act, less its largest DAGs, and with commands that meet containers as they start."""

    storm_seconds = 30 * MINUTE

    def __init__(self, seed):
        self._has_images = seed % 2 == 1
        super().__init__(f"fargate {seed}")
        random = self._random
        self.has_second_act, self.second_act = False, []
        self.limits = self.limits[0], random.choice([4, 32])
        self.outage = self.outage and (self.outage[0], 10 * MINUTE)
        for number in range(random.choice([0, 1, 2])):
            self.first_act.append(
                (random.uniform(0, 10 * MINUTE), self._amend(f"late {number}", random.choice(AMENDMENTS)))
            )
        if random.random() < 0.4:
            self.first_act.append((self._moment(), self._change_queues))
        self.first_act += self._moves()

    def _vary(self, dags):
        dags[:] = [dag for dag in dags if dag.id not in ("large", "gathers")]
        super()._vary(dags)
        for dag in dags:
            dag.timeout = dag.timeout and 5 * MINUTE
            for task in dag.tasks:
                self._vary_task(task)

    def _vary_task(self, task):
        random = self._random
        task.queue = random.choice(QUEUES)
        if self._has_images and task.kind == "plain" and random.random() < 0.6:
            task.kind, task.retries = "container", max(task.retries, random.choice([0, 1, 2]))
        if task.queue == "default" and task.kind == "plain" and random.random() < 0.5:
            task.seconds, task.retries = LAMBDA_SECONDS + 10, max(task.retries, random.choice([0, 1, 2]))
        if task.queue == "default" and task.kind != "empty" and random.random() < 0.15:
            task.timeout = HOUR

    def _moves(self):
        random = self._random
        for dag in self._dags.values():
            for task in (each for each in dag.tasks if each.queue == "default"):
                for _ in range(random.choice([0, 1, 2] if task.seconds or task.timeout else [0, 0, 0, 1])):
                    move = methodcaller("move", dag.id, task.id, random.random() < 0.7)
                    yield self._moment() + random.uniform(0, 6 * MINUTE), move

    def _busy_dags(self):
        return []

    def _change_queues(self, operator):
        """Clearing one task takes its run to the new version, while another task's container starts."""
        random, world = Random(f"queues {self._seed}"), operator.world
        dags = deepcopy(self.folder.dags)
        for task in (task for dag in dags for task in dag.tasks):
            task.queue = random.choice([each for each in QUEUES if each != task.queue])
        for _ in range(120):
            if any(row["state"] == "queued" and launch_of(row) for row in world.ledger.rows("TASK")):
                operator.republish(Folder(dags), self.folder)
                for _ in range(2):
                    operator.amend(random, "clear task")
                return
            world.kernel.sleep(5)


def draw_fargate_rates(random):
    share = random.choice([0.5, 0.8, 1])
    drawn = {name: rate * random.choice([0.5, 1, 3]) for name, rate in FARGATE_FAULTS.items()}
    rates = {name: rate for name, rate in drawn.items() if random.random() < share}
    return rates | (draw_rates(random) if random.random() < 0.7 else {})


def simulate_fargate(seed, release=None, write=None):
    workload, rates = FargateWorkload(seed), draw_fargate_rates(Random(f"fargate faults {seed}"))
    if write:
        write(f"{workload.folder.source}\nFaults: {', '.join(rates)}\n")
    world_type = QuestionedFargateWorld if seed % WHY_EVERY == 4 else FargateWorld
    options = {"releases": (release or CURRENT,), "write": write, "has_alerts": seed % 3 == 1}
    with world_type(seed, rates, **options).running() as world:
        workload.play(world, has_outage=True)
    counts = world.weather.seen + world.logged + Counter(requests=world.cloud.requests)
    return Verdict(seed, world.failures, counts, world.longest_silence)
