"""The quick part of `make sim`, and the checks on the simulation itself."""

import os
import re
import subprocess
import sys
from collections import Counter

import pytest

from tests.simulation.breakages import BREAKAGES, first_to_notice
from tests.simulation.busy_gates import simulate_busy_gates
from tests.simulation.releases import ADDED_FIELD, CURRENT, NEXT, SOURCE
from tests.simulation.scenes import scene, send, states, trigger
from tests.simulation.seeds import simulate
from tests.simulation.specs import MONTHS, Dag, Task
from tests.simulation.weather import FAULTS

# In the last two, schedulers race for a wide run, and one polls it.
QUICK_SEEDS = [*range(24), 52, 80]
# Add each seed that fails. A change to the workloads or to the order of requests changes what a seed
# does, so give a fault of the product a test of its own too.
ONCE_FAILED = [229, 258, 336, 490, 539, 655, 745, 832, 1126, 1363, 1381, 1465, 1663]
SOON_CAUGHT = [
    "write_condition",
    "claim_condition",
    "due_time",
    "slot_release",
    "limit_check",
    "trigger_rule",
    "counts_of_a_folded_shard",
    "order_of_a_grant",
]


@pytest.mark.long
def test_the_quick_seeds_pass_and_meet_every_fault():
    verdicts = list(map(simulate, QUICK_SEEDS))
    counts = sum((verdict.counts for verdict in verdicts), Counter())

    assert {verdict.seed: verdict.failures for verdict in verdicts if verdict.failures} == {}
    assert FAULTS.keys() <= counts.keys()
    assert counts["alert_sent"] and counts["deadline_missed"]
    assert counts["steps of watched runs"]
    assert counts["writes with a base"] and counts["writes with timer pages"]
    assert counts["task_finished"] > counts["steps by workers"] > counts["tasks kept by workers"] > 0
    assert counts["step_failed"]
    assert counts["runs compared"] > counts["runs"] / 2 > len(verdicts)


@pytest.mark.long
@pytest.mark.parametrize("seed", ONCE_FAILED)
def test_a_seed_that_once_failed_passes(seed):
    assert simulate(seed).failures == []


@pytest.mark.long
def test_a_seed_replays_exactly_in_another_process():
    command = [sys.executable, "-m", "tests.simulation", "replay", "5"]
    first, second = (
        subprocess.run(
            command, env=os.environ | {"PYTHONHASHSEED": each}, capture_output=True, check=True
        ).stdout
        for each in "12"
    )
    assert first == second
    assert b"FAULT" in first
    assert b"queued -> running" in first


@pytest.mark.long
@pytest.mark.parametrize("seed", range(6))
def test_runs_that_queue_at_spread_gates_break_no_invariant(seed):
    verdict = simulate_busy_gates(seed)
    assert (verdict.failures, bool(verdict.counts["gate_spread"])) == ([], True)


@pytest.mark.long
@pytest.mark.parametrize("name", SOON_CAUGHT)
def test_a_broken_product_is_caught(name):
    assert first_to_notice(name, seeds=40)


def test_each_breakage_has_one_fault_point():
    source = "".join(path.read_text() for path in SOURCE.rglob("*.py"))
    assert sorted(re.findall(r'@fault_point\("(\w+)"\)', source)) == sorted(BREAKAGES)


@pytest.mark.parametrize("releases", [[(NEXT,), (CURRENT,)], [(CURRENT,), (CURRENT, NEXT), (NEXT,)]])
def test_work_goes_on_through_a_deploy_or_a_rollback_and_newer_fields_are_kept(releases):
    chain = [
        Task("a", seconds=40, retries=1),
        Task("b", ["a"], seconds=40),
        Task("c", ["b"], outlets=["out"]),
    ]
    with scene(Dag("d", chain), Dag("rollup", [Task("t")], inputs=["in"], mapper="rollup")) as world:
        world.at(0, trigger("d", "run"))
        for number, month in enumerate(MONTHS[:3]):
            world.at(30 * number + 1, send("in", month))
        for number, in_service in enumerate(releases):
            world.releases = in_service
            world.kernel.run(30 * number + 30)
        world.finish()

    assert states(world, "d") | states(world, "rollup") == {"run": "success", "2026-Q1": "success"}
    for kind in ("RUN", "TASK", "PARTITION"):
        assert any(ADDED_FIELD in row for row in world.ledger.rows(kind)), kind
