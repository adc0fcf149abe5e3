"""From a seed to a workload, to its simulation with and without faults, to a verdict.

The workload is up to seven DAGs: random graphs with trigger rules, branches, retries, mapped tasks and
groups, sensors, setups, callbacks, pools, caps, `fail_fast`, tasks' own dates and pauses after failed runs;
on a cron, a partition cron, assets or a mapper. Operators trigger, clear, mark, pause, hold, resize,
backfill and republish in mid-run. One seed in six has a wide, quick run, for whose results schedulers race.
One in ten has a crowd of small runs, and in one in four an operator spreads the gates, as races would. One
in three has alerts and a deadline, and must tell of each failed try exactly once. One in seven is instead a
pipeline of rollups with corrections, refreshes, deadlines and replays: just what is out of date must be
stale, and a last refresh must run each of those once, after its sources. Three in ten go on five months
later, past both limits of retention. About one in six runs a copy of the product with tiny thresholds, so
that its small runs and partitions are stored as large ones are.
"""

import json
from collections import Counter
from dataclasses import dataclass, field
from operator import methodcaller
from random import Random

from tests.simulation.bodies import PADDING
from tests.simulation.folders import Folder
from tests.simulation.graphs import POOL, add_stops, draw_crowd, draw_dags, draw_sleepy, draw_wide, revise
from tests.simulation.kernel import DAY, HOUR, MINUTE, seconds_at, time_at
from tests.simulation.lambdas import SWEEP_MINUTE
from tests.simulation.outcomes import compare
from tests.simulation.pipelines import Pipeline
from tests.simulation.releases import CRAMPED, CURRENT, NEXT
from tests.simulation.specs import MONTHS, TICKS
from tests.simulation.weather import draw_rates
from tests.simulation.why.stops import QuestionedWorld
from tests.simulation.world import World

BUSY_SECONDS = 4 * MINUTE
SECOND_ACT = seconds_at(TICKS[6].isoformat())
# At 151 days, what the first act left expires in the middle of the second.
RETENTIONS = [(90, 90), (30, 90), (90, 14), (151, 151), (151, 151), (1, 151)]
AMENDMENTS = ["clear run", "clear task", "clear task", "clear failed", "mark task", "mark run"]


class Workload:
    """A first act on 1 January and, for some seeds, a second on 1 June, after things have expired."""

    storm_seconds = 15 * MINUTE

    def __init__(self, seed):
        self._seed, self._random = seed, (random := Random(f"workload {seed}"))
        self.has_second_act = random.random() < 0.3
        self.retention = random.choice(RETENTIONS)
        dags = draw_dags(random, TICKS[7 if self.has_second_act else 5])
        self._vary(dags)
        self.folder = Folder(dags + self._busy_dags())
        self.limits = random.choice([2, 2, 3]), random.choice([2, 4, 32, 32])
        self.outage = (
            (random.uniform(0, BUSY_SECONDS), random.choice([10 * MINUTE, DAY]))
            if random.random() < 0.08
            else None
        )
        self._moments = [random.uniform(0, BUSY_SECONDS) for _ in range(3)]
        self._dags = {dag.id: dag for dag in self.folder.dags}
        self._events = []
        self.first_act = [*self._triggers(), *self._sends(), *self._interventions()]
        self.first_act += self._crowds(Random(f"spreading {seed}"))
        self.second_act = list(self._months_later()) if self.has_second_act else []

    def _vary(self, dags):
        add_stops(Random(f"stops {self._seed}"), dags)

    def _busy_dags(self):
        seed = self._seed
        dags = [draw_wide(self._random)] if seed % 6 == 2 else []
        if seed % 10 == 3:
            dags += [draw_sleepy(Random(f"sleepy {seed}")), *draw_crowd(Random(f"crowd {seed}"))]
        return dags

    def _moment(self):
        """Things happen in bursts, so that they race."""
        return (
            self._random.choice(self._moments) + self._random.choice([0, 0.1, 2, 30]) * self._random.random()
        )

    def _triggers(self):
        random = self._random
        for dag_id in ("large", "wide", "sleepy"):
            if dag_id in self._dags:
                yield self._moment(), methodcaller("trigger", dag_id, "run")
        for number in range(random.randint(1, 3) if "by_hand" in self._dags else 0):
            date, conf = (
                random.choice([None, time_at(number - HOUR)]),
                random.choice([{}, {"large": PADDING}]),
            )
            yield self._moment(), methodcaller("trigger", "by_hand", f"run{number}", date, conf)

    def _crowds(self, random):
        crowd, moment = (
            [each for each in self._dags if each.startswith("crowd")],
            random.choice(self._moments),
        )
        for number in range(12 if crowd else 0):
            yield moment + random.random(), methodcaller("trigger", random.choice(crowd), f"run{number}")
        if crowd and random.random() < 0.6:
            yield max(0, moment - 1), methodcaller("hold", 8)
        if random.random() < (0.7 if crowd else 0.25):
            yield max(0, moment - 5), methodcaller("spread", "parallelism", f"pool:{POOL}")
            yield moment + random.choice([0.5, 5]), methodcaller("spread")

    def _sends(self):
        random = self._random
        for dag in (dag for dag in self._dags.values() if dag.inputs):
            keys = [*MONTHS[:3], *random.choices([*MONTHS, "junk"], k=2)][: random.choice([2, 3, 5])]
            for key in keys if dag.mapper else [None] * random.randint(1, 3):
                for asset in dag.inputs if dag.needs_all else [random.choice(dag.inputs)]:
                    event_id = random.choice([None, *[f"event{len(self._events)}"] * 3])
                    extra = random.choice([{}, {}, {}, {"large": PADDING}])
                    body = json.dumps({"asset": asset, "partition_key": key, "id": event_id, "extra": extra})
                    self._events.append(methodcaller("send", body, event_id))
                    repeats = random.choice([1, 1, 2]) if event_id else 1
                    yield from [(self._moment(), self._events[-1]) for _ in range(repeats)]
        if random.random() < 0.15:
            yield self._moment(), methodcaller("send", random.choice(["no JSON", '{"asset": "unknown"}']))

    def _interventions(self):
        random = self._random
        for number in range(random.choice([0, 0, 1, 1, 2, 3])):
            yield self._moment() + random.choice([0, 1, 20]), self._amend(number, random.choice(AMENDMENTS))
        if random.random() < 0.25:
            yield (
                self._moment(),
                methodcaller("pause", random.choice(list(self._dags)), random.choice([1, 30, 200])),
            )
        if random.random() < 0.1:
            yield self._moment(), methodcaller("hold", random.choice([5, 200]))
        if random.random() < 0.15:
            yield self._moment(), methodcaller("resize", POOL, random.choice([2, 3, 5]))
        if random.random() < 0.35:
            yield (
                self._moment(),
                methodcaller("republish", Folder(revise(random, self.folder.dags)), self.folder),
            )
        if "timed" in self._dags and random.random() < 0.35:
            cancel_after = None if self._looks_back else random.choice([None, None, 0.5, 20])
            yield self._moment(), self._backfill("2026-06-01", "2026-06-01", cancel_after)

    def _months_later(self):
        random = self._random
        self._moments = [SECOND_ACT + SWEEP_MINUTE * MINUTE + random.uniform(0, MINUTE) for _ in range(2)]
        for send in random.sample(self._events, min(len(self._events), 3)):
            yield random.choice([self._moment(), 13 * DAY]), send
        if "timed" in self._dags and random.random() < 0.7:
            yield self._moment(), self._backfill("2026-06-01", "2027-01-01")
        elif random.random() < 0.7:
            yield self._moment(), self._amend("later", random.choice(["clear run", *AMENDMENTS]))

    @property
    def _looks_back(self):
        return any(task.depends_on_past for task in self._dags["timed"].tasks)

    def _amend(self, name, how):
        return lambda operator: operator.amend(Random(f"{self._seed} {name}"), how)

    def _backfill(self, first, last, cancel_after=None):
        redo, cap = self._random.choice(["none", "failed", "completed"]), self._random.choice([1, 3])
        return methodcaller("backfill", "timed", first, f"{last}T01:00", redo, cap, cancel_after)

    def play(self, world, has_outage):
        world.now_do(methodcaller("resize", POOL, self.limits[0]))
        world.now_do(methodcaller("set_parallelism", self.limits[1]))
        world.now_do(methodcaller("publish", self.folder))
        for time, action in [*self.first_act, *self.second_act]:
            world.at(time, action)
        starts_at, seconds = self.outage if self.outage and has_outage else (0, 0)
        if seconds:
            world.kernel.at(starts_at, lambda: world.lambdas.go_down(seconds))
        world.storm_until(self.storm_seconds + seconds)
        world.finish()
        if self.has_second_act:
            world.storm_until(SECOND_ACT + HOUR)
            world.finish()


@dataclass
class Verdict:
    seed: int
    failures: list[str]
    # Requests, runs and the faults that happened.
    counts: Counter = field(default_factory=Counter)
    longest_silence: float = 0


def simulate(seed, release=None, write=None, write_twin=None, asks_why=False, has_twin=True):
    workload, random = (Pipeline if seed % 7 == 2 else Workload)(seed), Random(f"faults {seed}")
    rates = draw_rates(random)
    # In the middle of a deploy, or of its rollback, each invocation may be of either release.
    releases = (release,) if release else (CURRENT, NEXT) if random.random() < 0.15 else (CURRENT,)
    if releases == (CURRENT,) and seed % 5 == 3:
        releases = (CRAMPED,)
    if write:
        write(f"{workload.folder.source}\nFaults: {', '.join(rates)}\n")
    world_type = QuestionedWorld if asks_why else World
    with world_type(
        seed, rates, workload.retention, releases, write, has_alerts=seed % 3 == 1
    ).running() as world:
        workload.play(world, has_outage=True)
    runs = sum(map(len, world.outcomes.results.values()))
    counts = world.weather.seen + world.logged + Counter(requests=world.cloud.requests, runs=runs)
    verdict = Verdict(seed, world.failures, counts, world.longest_silence)
    if has_twin and not verdict.failures:
        with World(seed, releases=releases[:1], write=write_twin).running() as twin:
            workload.play(twin, has_outage=False)
        differences, counts["runs compared"] = ([], 0) if twin.failures else compare(world, twin)
        verdict.failures += [f"Without faults: {each}" for each in twin.failures]
        verdict.failures += [f"Against its twin without faults: {each}" for each in differences]
    return verdict
