"""A deploy over the last release, or a rollback to it: its real handlers and today's on one stack.

`releases.py` loads the handlers of f2b3b9a from git, so the tests are skipped in a clone that lacks the
commit. Either release must finish what the other left. Where each invocation is of either release, all
invariants hold, and the only error besides the faults is f2b3b9a's refusal of an item in format 2.

These seeds have no twin, no second act, and none of the DAG arguments that f2b3b9a lacks. That release does
not stop a task whose lease has run out, so its tasks are checked for overlap only during their first lease.
"""

import re
from collections import Counter
from functools import cache
from operator import methodcaller
from random import Random
from types import SimpleNamespace
from unittest import mock

from tests.simulation import specs
from tests.simulation.graphs import POOL
from tests.simulation.kernel import MINUTE, seconds_at
from tests.simulation.lambdas import Lambdas
from tests.simulation.releases import CURRENT, LAST
from tests.simulation.seeds import Verdict, Workload
from tests.simulation.specs import Dag, Task
from tests.simulation.weather import SKEW_SECONDS, draw_rates
from tests.simulation.world import World

REFUSAL = re.compile(rf"{LAST.package}\.errors\.UnreadableFormatError: .* is in format 2, and this release")
SIDE_BY_SIDE_SECONDS = 12 * MINUTE


class _EarlierView:
    """The world as the last release's stand-ins see it. Its own SDK loads the DAG files."""

    def __init__(self, world):
        self._world, self._loaded = world, {}

    def __getattr__(self, name):
        return getattr(self._world, name)

    @property
    def folders(self):
        for source in self._world.folders.keys() - self._loaded.keys():
            self._loaded[source] = _earlier_folder(self._world.folders[source])
        return self._loaded

    @property
    def watch(self):
        watch = self._world.watch
        return SimpleNamespace(
            **vars(watch) | {"body_started": self._body_started}, run_was_promised=watch.run_was_promised
        )

    def _body_started(self, body):
        """That release did not stop a try whose lease had run out, so only its first lease counts."""
        job = self._world.ledger.get(*body.job)
        is_its_own = job["state"] == "running" and job["attempt"] == body.attempt
        body.held_until = seconds_at(job["deadline"]) - SKEW_SECONDS if is_its_own else float("-inf")
        _teach_liveness()
        self._world.watch.body_started(body)


@cache
def _teach_liveness():
    def is_live(body):
        is_running = not body.is_over and body.process.died_at is None and not body.process.dead
        return is_running and body._world.kernel.now < body.held_until

    LAST.stand_in("bodies").Body.is_live = property(is_live)


def _earlier_folder(folder):
    with mock.patch.object(specs, "PRELUDE", specs.PRELUDE.replace("stillair", LAST.package)):
        earlier = LAST.stand_in("folders").Folder(folder.dags)
    # The bundle is this text, by which hosts of both releases find their folder.
    earlier.source = folder.source
    return earlier


class DeployLambdas(Lambdas):
    def _environment(self, function):
        runtime, release, is_cold = super()._environment(function)
        if release is LAST and is_cold:
            runtime = LAST.stand_in("runtime").SimulatedRuntime(self._world.earlier_view)
        self._kernel.current.release = release
        return runtime, release, is_cold


class DeployWorld(World):
    """Set `releases` to deploy. Invocations that have begun end on the code that they began with."""

    lambdas_type = DeployLambdas
    most_requests = 100_000

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.earlier_view = _EarlierView(self)
        self.earlier_operator = LAST.stand_in("operators").Operator(self.earlier_view)
        # By release: the items that its handlers have written.
        self.writes = Counter()

    def do_as_last_release(self, action):
        self.now_do(lambda _: action(self.earlier_operator))

    def publish_as_last_release(self, folder):
        self.folders[folder.source] = folder
        self.do_as_last_release(methodcaller("publish", self.earlier_view.folders[folder.source]))

    def unexpected(self, traceback):
        if self.releases != (LAST,) and REFUSAL.match(traceback.splitlines()[-1]):
            self.logged["refusals of format 2 by the last release"] += 1
        else:
            super().unexpected(traceback)

    def _on_change(self, changes):
        author = self.cloud.author
        self.writes[release := getattr(author, "release", None)] += len(changes)
        for _, before, item in changes if len(self.releases) > 1 else ():
            for name in _news_in(before, item, author.role) if item and release is CURRENT else ():
                self.logged[f"side by side: {name}"] += 1
        super()._on_change(changes)


def _news_in(before, item, role):
    """What today's code has written that the last release never would."""
    kind = item["pk"]["S"].partition("#")[0]
    if item["format"]["N"] != "1":
        yield f"{kind} in format 2"
    if kind == "RUN" and item["body"]["S"].startswith("["):
        yield "runs kept mostly in the bucket"
    if kind == "RUN" and role == "worker" and before:
        yield "steps by workers"
    if re.fullmatch("due.+", item.get("gsi1pk", {}).get("S", "")):
        yield "due entries in further shards"


class DeployWorkload(Workload):
    """A seed's workload, less what the last release lacks, and with more that presses on the limits."""

    def __init__(self, seed):
        super().__init__(seed)
        random = Random(f"deploy {seed}")
        self.limits = (
            self.limits[0],
            random.choice([24, 32] if {"many", "retrying"} & {*self._dags} else [2, 4, 12]),
        )
        at = self._moment()
        self.first_act += [(at, methodcaller("trigger", "chain", f"run{number}")) for number in range(4)]
        if seed % 3 == 2 or random.random() < 0.3:
            self.first_act.append((at + random.choice([0.5, 2, 5]), methodcaller("spread")))
        if "many" in self._dags:
            # Long ids fill a gate's item sooner.
            self.first_act += [(at, methodcaller("trigger", "many", f"{n}_{'x' * 150}")) for n in range(40)]
        if "retrying" in self._dags:
            self.first_act.append((at, methodcaller("trigger", "retrying", "run")))

    def _vary(self, dags):
        links = [
            Task(f"t{at}", [f"t{at - 1}"] * (at > 0), retries=2, seconds=0, pool=POOL) for at in range(5)
        ]
        dags.append(Dag("chain", links, max_active_runs=2))
        if self._seed % 3 == 0:
            dags.append(Dag("many", [Task("t", retries=2, seconds=8)], max_active_runs=30))
        if self._seed % 6 == 1:
            # So many timers are too large for the run's item.
            each = Task("each", ["root"], source="root", retries=1, retry_delay=360, fails=True, seconds=0)
            dags.append(Dag("retrying", [Task("root", kind="list", length=180, retries=2, seconds=0), each]))

    def play(self, world, release):
        """The last release sets the stack up. The deploy lasts as long as the faults do."""
        world.do_as_last_release(methodcaller("resize", POOL, self.limits[0]))
        world.do_as_last_release(methodcaller("set_parallelism", self.limits[1]))
        world.publish_as_last_release(self.folder)
        for time, action in self.first_act:
            world.at(time, action)
        world.storm_until(min(time for time, _ in self.first_act))
        world.releases = (LAST, release)
        world.storm_until(SIDE_BY_SIDE_SECONDS)
        world.releases = (release,)
        world.finish()


def simulate_deploy(seed, release=CURRENT, write=None):
    workload, rates = DeployWorkload(seed), draw_rates(Random(f"faults {seed}"))
    if write:
        write(f"{workload.folder.source}\nFaults: {', '.join(rates)}\n")
    with DeployWorld(seed, rates, releases=(LAST,), write=write, has_alerts=seed % 2 == 1).running() as world:
        workload.play(world, release)
    counts = world.weather.seen + world.logged + Counter(requests=world.cloud.requests)
    counts += {"writes by the last release": world.writes[LAST], "writes by today's": world.writes[CURRENT]}
    return Verdict(seed, world.failures, counts, world.longest_silence)
