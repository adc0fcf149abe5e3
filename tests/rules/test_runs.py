"""The rules for a run: results go in, and states and messages come out."""

import random
from datetime import timedelta

import pytest
from pydantic import ValidationError

from stillair.actions.runs import amend
from stillair.engine.serialized import Expansion, Length, RetryPolicy
from stillair.engine.states import RunState, TaskState
from stillair.operations.dags.state import set_paused
from stillair.operations.stack.pools import get_parallelism, get_pool, set_parallelism, set_pool
from stillair.records.dags import DagHead, dag_key
from stillair.records.history import all_jobs
from stillair.records.runs import CLEAR_ALL, TIMED_OUT, UNFINISHED, Amendment
from tests.rules.bench import START, Bench, dag, task

CHAIN = dag("d", task("a"), task("b", "a"))
DAY = timedelta(days=1)


def started(*dags, **options):
    bench = Bench(*dags, **options)
    bench.trigger()
    return bench


def change(bench, **fields):
    amend(bench.store, bench.run().key, Amendment(**fields))
    bench.settle()


def test_a_task_is_queued_when_its_upstream_succeeds_and_the_last_ends_the_run():
    bench = started(CHAIN)
    assert (bench.run().state, bench.queued()) == ("running", ["a"])
    bench.finish("a")
    assert bench.queued() == ["b"]
    bench.finish("b")
    run = bench.run()
    assert (run.state, run.holds, run.due) == ("success", {}, None)


def test_a_failure_is_passed_down_and_fails_the_run():
    bench = started(CHAIN)
    bench.finish("a", "failed", error="Boom")
    assert (bench.run().state, bench.states()) == ("failed", {"a": "failed", "b": "upstream_failed"})
    assert [line["error"] for line in bench.logged("task_failed")] == ["Boom"]


def test_a_retry_waits_for_its_delay():
    bench = started(dag("d", task("a", retry=RetryPolicy(retries=1, delay_seconds=600))))
    bench.finish("a", "failed")
    bench.wait(seconds=599)
    assert (bench.states(), bench.queued()) == ({"a": "up_for_retry"}, [])
    bench.wait(seconds=1)
    assert bench.queued() == ["a"]


def test_a_lost_message_is_sent_again_for_the_same_attempt():
    bench = started(CHAIN)
    lost = bench.sent.pop()
    bench.wait(seconds=100)
    assert [each.attempt for each in bench.sent] == [lost.attempt]


def test_a_zombie_fails_like_any_other_try_and_its_callback_is_sent_to_a_worker():
    bench = started(dag("d", task("a", callbacks=["failure"])))
    bench.start("a")
    bench.wait(seconds=61)
    assert (bench.run().state, len(bench.logged("worker_lost"))) == ("failed", 1)
    assert [(each.order.callback.kind, each.order.task_id) for each in bench.sent] == [("failure", "a")]


def test_a_callback_whose_worker_dies_is_sent_again():
    bench = started(dag("d", task("a"), callbacks=["success"]))
    bench.finish("a")
    first = bench.claim(bench.sent[0])
    bench.wait(seconds=61)
    assert [(each.job, each.attempt) for each in bench.sent] == [(first.job, first.attempt + 1)]


def test_dagrun_timeout_skips_what_has_not_ended_and_fails_the_run():
    bench = started(dag("d", *CHAIN.tasks, timeout_seconds=30))
    bench.wait(seconds=30)
    run = bench.run()
    assert (run.state, run.end_reason, run.holds) == ("failed", TIMED_OUT, {})
    assert bench.states() == {"a": "skipped", "b": "skipped"}


def test_fail_fast_waits_until_the_running_task_has_stopped():
    bench = started(dag("d", task("a"), task("b"), task("c", "b"), fail_fast=True))
    running = bench.start("b")
    bench.finish("a", "failed")
    assert bench.run().state == "running"
    bench.finish(running)
    assert (bench.run().state, bench.states()) == ("failed", {"a": "failed", "b": "failed", "c": "skipped"})


def test_a_paused_dag_queues_nothing_more_until_it_is_unpaused():
    bench = started(CHAIN)
    set_paused(bench.store, "d", True)
    bench.finish("a")
    assert bench.queued() == []
    set_paused(bench.store, "d", False)
    bench.settle()
    assert bench.queued() == ["b"]


def test_a_clear_queues_the_run_again_and_a_mark_ends_it():
    bench = started(CHAIN)
    bench.finish_all()
    bench.wait(hours=1)
    change(bench, others=CLEAR_ALL)
    run = bench.run()
    assert (run.state, run.clear_number, run.ended_at) == ("running", 1, None)
    assert (run.queued_at, bench.queued()) == (bench.time, ["a"])
    change(bench, others=dict.fromkeys(UNFINISHED, TaskState.SUCCESS), outcome=RunState.SUCCESS)
    assert (bench.run().state, bench.states()) == ("success", {"a": "success", "b": "success"})


def test_max_active_runs_holds_a_run_back_until_another_ends():
    bench = started(dag("d", task("a"), max_active_runs=1))
    bench.trigger(run_id="later")
    assert bench.run(run_id="later").state == "queued"
    bench.finish("a")
    assert bench.queued(run_id="later") == ["a"]


def test_a_pools_slot_goes_to_the_highest_priority_of_any_dag():
    bench = Bench(*(dag(f"p{each}", task(f"t{each}", pool="one", priority=each)) for each in (1, 2, 3)))
    set_pool(bench.store, "one", 1)
    for dag_id in ("p1", "p2", "p3"):
        bench.trigger(dag_id)
    bench.finish("t1")
    assert bench.queued() == ["t3"]


def test_depends_on_past_waits_for_the_same_task_of_the_run_before():
    bench = Bench(dag("d", task("a", depends_on_past=True), task("b")))
    bench.trigger(run_id="first", logical_date=START - 2 * DAY)
    bench.trigger(run_id="second", logical_date=START - DAY)
    assert bench.queued(run_id="second") == ["b"]
    bench.finish("a", run_id="first")
    assert bench.queued(run_id="second") == ["b", "a"]


def test_a_run_gives_its_slot_to_the_earlier_run_that_it_depends_on():
    bench = Bench(dag("d", task("a", depends_on_past=True), max_active_runs=1))
    bench.trigger(run_id="second", logical_date=START - DAY, settle=False)
    bench.trigger(run_id="first", logical_date=START - 2 * DAY)
    assert (bench.run(run_id="second").state, bench.queued(run_id="first")) == ("queued", ["a"])
    bench.finish_all()
    assert [run.state for run in bench.runs()] == ["success", "success"]


def test_a_mapped_task_expands_to_the_length_of_its_source():
    each = Expansion(length=Length(operator="result", task_id="a"))
    bench = started(dag("d", task("a"), task("b", "a", expansion=each), task("c", "b")))
    bench.finish("a", length=2)
    assert bench.queued() == ["b#00000", "b#00001"]
    bench.finish("b#00001")
    assert bench.queued() == ["b#00000"]
    bench.finish("b#00000")
    assert bench.queued() == ["c"]


def test_a_task_that_cannot_expand_after_a_clear_keeps_its_earlier_tries():
    bench = started(CHAIN)
    bench.finish_all()
    bench.publish(
        dag(
            "d", task("a"), task("b", "a", expansion=Expansion(length=Length(operator="result", task_id="a")))
        )
    )
    change(bench, others=CLEAR_ALL, version=bench.store.db.get(DagHead, dag_key("d")).version)
    bench.finish("a")
    result = all_jobs(bench.store, bench.run().key)["b"].result
    assert ([each.state for each in result.tries], "no list or dict" in result.note) == (["success"], True)


@pytest.mark.parametrize(
    ("state", "is_amended"), [(RunState.SUCCESS, False), (RunState.QUEUED, False), (RunState.RUNNING, True)]
)
def test_a_runs_state_changes_only_as_its_table_allows(state, is_amended):
    bench = Bench(CHAIN)
    bench.trigger(settle=False)
    run = bench.run()
    with pytest.raises(ValueError, match=f"cannot move from queued to {state}"):
        run.move_to(state, START, is_amended)
    with pytest.raises(ValidationError, match="frozen"):
        run.state = state


def random_dag(chance, dag_id):
    tasks = []
    for number in range(chance.randint(1, 6)):
        upstream = chance.sample([each.task_id for each in tasks], chance.randint(0, min(2, number)))
        pool = chance.choice(["default_pool", "small"])
        tasks.append(task(f"t{number}", *upstream, pool=pool, pool_slots=chance.randint(1, 2)))
    return dag(dag_id, *tasks, max_active_runs=chance.randint(1, 2), max_active_tasks=chance.randint(1, 3))


@pytest.mark.parametrize("seed", range(15))
def test_in_any_order_and_with_wakes_repeated_no_limit_is_passed_or_left_idle_and_no_task_runs_twice(seed):
    chance = random.Random(seed)
    dags = {name: random_dag(chance, name) for name in "xy"}
    bench, wakes, ran = Bench(*dags.values()), [], []
    set_pool(bench.store, "small", 2)
    set_parallelism(bench.store, 3)
    for dag_id, run_id in ("x1", "y1", "x2", "y2", "x3"):
        bench.trigger(dag_id, run_id)
    while bench.sent:
        tasks = [dags[each.order.run.dag_id].task(each.job.name) for each in bench.sent]
        assert len(tasks) <= 3
        assert sum(each.pool_slots for each in tasks if each.pool == "small") <= 2
        for each in dags.values():
            assert sum(run.state == "running" for run in bench.runs(each.dag_id)) <= each.max_active_runs
        message = bench.claim(chance.choice(bench.sent))
        ran.append(message.job)
        wakes.append(bench.finish(message, chance.choice(["success"] * 4 + ["failed", "skipped"])))
        bench.settle(chance.choice(wakes))

    assert len(ran) == len(set(ran))
    assert [run.state.is_finished for name in dags for run in bench.runs(name)] == [True] * 5
    assert (get_pool(bench.store, "small").used, get_parallelism(bench.store).used) == (0, 0)
