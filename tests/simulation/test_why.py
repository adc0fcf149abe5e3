"""The quick part of the check on `stillair why`, and that the check can fail."""

from collections import Counter

import pytest

from tests.simulation.breakages import BREAKAGES
from tests.simulation.graphs import POOL
from tests.simulation.releases import CURRENT
from tests.simulation.scenes import scene, trigger
from tests.simulation.seeds import simulate
from tests.simulation.specs import Dag, Task
from tests.simulation.why.stops import QuestionedWorld

# The first is a pipeline.
QUICK_SEEDS = [2, 11]


@pytest.mark.long
def test_why_is_right_at_random_stops_and_its_remedies_work():
    verdicts = [simulate(seed, asks_why=True, has_twin=False) for seed in QUICK_SEEDS]
    counts = sum((verdict.counts for verdict in verdicts), Counter())

    assert [verdict.failures for verdict in verdicts] == [[], []]
    assert all(counts[f"why: {kind} explained"] for kind in ("runs", "tasks", "partitions"))
    assert counts["why: remedies tried"] and counts["why: waits seen to end"]


def test_asking_leaves_a_seed_as_it_is():
    plain, asked = [], []
    simulate(0, write=plain.append, has_twin=False)
    simulate(0, write=asked.append, has_twin=False, asks_why=True)
    assert [line for line in asked if not line.endswith("asks why")] == plain != asked


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "complaint"),
    [("why_seeing_a_full_limit", "it lacks"), ("why_making_room", "it still says: Task b waits for a slot")],
)
def test_a_wrong_cause_and_a_useless_remedy_are_caught(name, complaint):
    with scene(
        Dag("d", [Task(each, pool=POOL, seconds=60) for each in "ab"]), world_type=QuestionedWorld
    ) as world:
        world.now_do(trigger("d", "run"))
        world.kernel.run(world.kernel.now + 5)
        world.question(CURRENT)
        assert world.failures == []

        world.question(BREAKAGES[name])
        assert complaint in world.failures.pop()
