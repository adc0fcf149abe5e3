"""Limits under concurrent schedulers, judged by the tasks' own clocks."""

import json
from datetime import UTC, datetime

import pytest

from stillair.engine.claims import PARALLELISM, pool_gate
from stillair.operations.stack.pools import get_pool, set_hold, set_parallelism, set_pool
from stillair.records.gates import read_gate
from stillair.records.keys import Kind
from tests.harness import states_of, stillair_here, write_dag

NAP = """
import time
@task
def nap(seconds=0.6):
    start = time.time(); time.sleep(seconds); return [start, time.time()]
"""


def spans_of(runs):
    return [task.return_value for run in runs for task in run.tasks if task.return_value]


def most_at_once(spans):
    return max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)


def assert_gates_are_empty(lab, *names):
    for name in (PARALLELISM, pool_gate("default_pool"), *names):
        gate = read_gate(lab.store.db, name)
        assert (gate.holders, gate.waiting, gate.due_at) == ({}, 0, None)
        assert list(lab.store.db.items(Kind.WAITER, name)) == []


def start_together(lab, dag_ids):
    with lab.stack.paused():
        for dag_id in dag_ids:
            lab.trigger(dag_id)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("dag_arguments", "task_arguments", "parallelism", "limit", "gate"),
    [
        ("", "", 3, 3, PARALLELISM),
        ("", "pool='p'", 32, 4, "pool:p"),
        ("", "pool='p', pool_slots=2", -1, 2, "pool:p"),
        ("concurrency=3", "", 32, 3, "tasks:d"),
        ("dag_concurrency=5", "pool='p'", 3, 3, "tasks:d"),
        ("", "max_active_tis_per_dag=2", 32, 2, "task:d:nap"),
        ("max_active_runs=1", "max_active_tis_per_dagrun=2", 32, 2, "runs:d"),
        ("max_active_runs=3, max_active_tasks=1", "", 32, 3, "runs:d"),
    ],
)
def test_a_limit_is_reached_and_never_passed(
    new_lab, dag_arguments, task_arguments, parallelism, limit, gate
):
    lab = new_lab(schedulers=4)
    set_pool(lab.store, "p", 4)
    set_parallelism(lab.store, parallelism)
    lab.publish(
        NAP + f"with DAG('d', {dag_arguments}): nap.override({task_arguments}).expand(seconds=[0.6] * 3)"
    )
    start_together(lab, "dddd")
    lab.stack.wait_until_idle()  # With no tick, a lost wake-up would show.

    assert [run.state for run in lab.runs()] == ["success"] * 4
    assert most_at_once(spans_of(lab.runs())) == limit
    assert_gates_are_empty(lab, gate, "pool:p")


@pytest.mark.sweep
@pytest.mark.parametrize("gate", ["pool", "parallelism"])
def test_waiters_of_many_runs_start_in_priority_order(new_lab, gate):
    lab = new_lab(schedulers=4)
    set_pool(lab.store, "p", 0 if gate == "pool" else 10)
    set_parallelism(lab.store, 32 if gate == "pool" else 0)
    lab.publish(
        NAP
        + """
for name, weights in {"a": (5, 1, 9), "b": (2, 8, -3), "c": (7, 4, 6)}.items():
    with DAG(name):
        for weight in weights:
            nap.override(task_id=f"w{weight}", priority_weight=weight, pool="p")(0)
"""
    )
    start_together(lab, "abc")
    lab.stack.wait_until_idle()
    assert {task.state for run in lab.runs() for task in run.tasks} == {"scheduled"}

    set_pool(lab.store, "p", 1) if gate == "pool" else set_parallelism(lab.store, 1)
    lab.stack.wait_until_idle()

    started = sorted((task.return_value, task.task_id) for run in lab.runs() for task in run.tasks)
    assert [task_id for _, task_id in started] == [f"w{weight}" for weight in (9, 8, 7, 6, 5, 4, 2, 1, -3)]
    assert_gates_are_empty(lab, "pool:p")


def test_1000_tasks_waiting_on_a_full_pool_delay_no_task_of_an_empty_one(lab):
    set_pool(lab.store, "full", 1)
    set_pool(lab.store, "empty", 2)
    lab.publish(
        NAP
        + """
with DAG("crowd", concurrency=10):
    for number in range(1001):
        nap.override(task_id=f"t{number}", pool="full", priority_weight=100, queue="stalled")()
    nap.override(task_id="same_run", pool="empty")(0)
with DAG("other"): nap.override(pool="empty")(0)
"""
    )
    lab.stack.drop_messages = lambda queue, body: queue == "tasks-stalled"
    crowd = lab.trigger("crowd")
    lab.stack.wait_until_idle()
    lab.stack.requests.clear()
    other = lab.trigger("other")
    lab.stack.wait_until_idle()
    assert lab.stack.requests.total() < 25

    assert lab.show("other", other).state == "success"
    run = lab.show("crowd", crowd)
    assert (states_of(run)["same_run"], list(states_of(run).values()).count("scheduled")) == ("success", 1000)
    assert "the pool 'full': 1 of 1 taken" in run.tasks[5].reason


def test_resizing_takes_effect_at_once_and_a_task_too_large_for_its_pool_blocks_no_other(lab):
    set_pool(lab.store, "p", 3)
    lab.publish(
        NAP
        + """
with DAG("large"): nap.override(pool="p", pool_slots=3, priority_weight=9)(0)
with DAG("small"): nap.override(pool="p")(0)
"""
    )
    set_pool(lab.store, "p", 2)
    start_together(lab, ["large", "small"])
    lab.stack.wait_until_idle()
    assert {run.dag_id: run.state for run in lab.runs()} == {"large": "running", "small": "success"}
    assert get_pool(lab.store, "p").waiting_runs == 1

    set_pool(lab.store, "p", 3)
    lab.stack.wait_until_idle()

    assert lab.runs("large")[0].state == "success"


def test_a_run_whose_best_task_no_longer_fits_goes_on_with_its_smaller_ones(lab):
    set_pool(lab.store, "p", 0)
    lab.publish(
        NAP
        + """
with DAG("d", default_args={"pool": "p"}):
    nap.override(task_id="large", pool_slots=3, priority_weight=9)(0), nap.override(task_id="small")(0)
"""
    )
    run_id = lab.trigger("d")
    lab.stack.wait_until_idle()

    set_pool(lab.store, "p", 2)
    lab.stack.wait_until_idle()

    assert states_of(lab.show("d", run_id)) == {"large": "scheduled", "small": "success"}
    assert lab.store.db.due() == []


def test_waiters_get_their_turn_on_ticks_alone(lab):
    set_pool(lab.store, "p", 1)
    set_hold(lab.store, True)
    lab.publish(NAP + 'with DAG("d", max_active_runs=2): nap.override(pool="p")(0)')
    lab.stack.drop_messages = lambda queue, body: queue == "wake"
    start_together(lab, "dddd")
    lab.pass_minutes(2)
    assert "hold" in lab.runs()[0].tasks[0].reason

    set_hold(lab.store, False)
    lab.pass_minutes(6)

    assert [run.state for run in lab.runs()] == ["success"] * 4
    assert_gates_are_empty(lab, "pool:p", "runs:d")


def test_a_rescheduled_sensor_holds_no_slot_and_a_poking_one_does(lab):
    set_pool(lab.store, "p", 1)
    lab.publish(
        NAP
        + """
for mode in ("reschedule", "poke"):
    with DAG(mode, default_args={"pool": "p"}):
        @task.sensor(mode=mode, poke_interval=60, timeout=150, soft_fail=True, priority_weight=9)
        def never(): return False
        never(), nap(0)
"""
    )
    for mode, is_beside in (("reschedule", True), ("poke", False)):
        tasks = {task.task_id: task for task in lab.run(mode).tasks}
        assert tasks["never"].state == "skipped"
        assert (tasks["nap"].tries[0].started_at < tasks["never"].tries[0].ended_at) == is_beside


@pytest.mark.long
def test_more_gates_than_one_transaction_holds(lab):
    lab.publish(
        NAP
        + """
with DAG("d", max_active_tasks=100, default_args={"max_active_tis_per_dag": 1}):
    for number in range(45): nap.override(task_id=f"t{number}")(0)
"""
    )
    set_parallelism(lab.store, -1)
    start_together(lab, "dd")
    lab.stack.wait_until_idle()

    assert [run.state for run in lab.runs()] == ["success"] * 2
    assert_gates_are_empty(lab, *(f"task:d:t{number}" for number in range(45)))


@pytest.mark.sweep
@pytest.mark.parametrize("option", ["depends_on_past", "wait_for_downstream"])
def test_a_task_waits_for_its_past(lab, option):
    lab.publish(
        NAP
        + f"""
days = dict(start_date=datetime(2026, 3, 1), end_date=datetime(2026, 3, 4))
with DAG("d", schedule="@daily", catchup=True, **days):
    nap.override(task_id="first", {option}=True)(0) >> nap.override(task_id="second")(1)
"""
    )
    runs = lab.runs()
    assert [run.state for run in runs] == ["success"] * 4
    assert most_at_once([run.tasks[0].return_value for run in runs]) == 1
    assert (most_at_once(spans_of(runs)) == 1) == (option == "wait_for_downstream")


def test_a_failed_past_holds_its_task_back_and_says_so(lab):
    lab.publish(
        """
        with DAG("d"):
            BashOperator(task_id="t", bash_command="test {{ ds }} != 2026-03-01", depends_on_past=True)
        """
    )
    first = lab.run("d", datetime(2026, 3, 1, tzinfo=UTC))
    second = lab.trigger("d", datetime(2026, 3, 2, tzinfo=UTC))
    lab.pass_minutes(2)

    assert f"t of the run before, {first.run_id}, has not" in lab.show("d", second).tasks[0].reason


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ([], 2, "--pool p=SLOTS"),
        (["--pool", "p=1"], 2, "needs 2 slots"),
        (["--pool", "p=0"], 1, "2 slots of the pool 'p', which has 0"),
        (["--pool", "p=2", "--parallelism", "off"], 0, "success"),
    ],
)
def test_run_with_a_pool_that_is_missing_small_closed_or_right(tmp_path, options, status, words):
    path = write_dag(tmp_path, NAP + 'with DAG("d"): nap.override(pool="p", pool_slots=2)(0)')
    (tmp_path / "input.json").write_text(json.dumps({"trigger": [{"dag_id": "d"}]}))

    result = stillair_here("run", path, "--input", tmp_path / "input.json", *options)

    assert (result.returncode, words in result.stderr) == (status, True), result.stderr
