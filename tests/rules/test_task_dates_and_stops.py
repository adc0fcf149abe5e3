"""`fail_fast`, tasks' own dates, held skips, varying weights and the pause, with no stack."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from stillair.engine.instances import node_of
from stillair.engine.progress import Result, begin
from stillair.engine.retries import next_try_at
from stillair.engine.serialized import Expansion, Length, RetryPolicy, SerializedDag, SerializedTask
from stillair.engine.states import RunState, RunType, TaskState
from stillair.engine.stopping import why_to_pause
from stillair.engine.tries import PolicyDecision, RunFacts, RunSummary
from tests.rules.test_step import Rehearsal

NOW = datetime(2026, 3, 1, tzinfo=UTC)
DAY = timedelta(days=1)
SUCCESS, FAILED, SKIPPED = (Result(TaskState(each)) for each in ("success", "failed", "skipped"))
THREE = Expansion(length=Length(operator="literal", count=3))


def task(task_id, *upstream, **fields):
    return SerializedTask(task_id=task_id, operator="", upstream=list(upstream), **fields)


def rehearsal(*tasks, logical_date=NOW, run_type=RunType.MANUAL, **fields):
    run = Rehearsal(SerializedDag(dag_id="d", tasks=list(tasks), **fields))
    facts = RunFacts(dag_id="d", run_id="r", run_type=run_type, run_after=NOW, logical_date=logical_date)
    run.progress = begin(run.graph, left_out=run.graph.left_out(facts))
    return run


def finish(run, **endings):
    run.run(random.Random(0), lambda node: endings.get(run.graph.task(node).task_id, SUCCESS), steps=20)
    return run.progress.outcome, {run.graph.name(node): each.state for node, each in run.results.items()}


def flying(run):
    return [run.graph.name(node) for node in run.progress.in_flight]


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, {"on_the_day"}),
        ({"logical_date": None}, {"on_the_day", "retired", "future"}),
        ({"run_type": RunType.BACKFILL}, {"on_the_day", "retired", "future"}),
    ],
)
def test_a_run_has_the_tasks_whose_dates_hold_its_own(facts, expected):
    first = task("on_the_day", start_date=NOW, end_date=NOW)
    others = task("retired", "on_the_day", end_date=NOW - DAY), task("future", start_date=NOW + DAY)
    assert finish(rehearsal(first, *others, **facts)) == ("success", dict.fromkeys(expected, "success"))


def test_a_task_that_needs_one_that_is_left_out_never_starts_and_fails_the_run():
    after = [
        task(rule, "kept", "retired", trigger_rule=rule) for rule in ("all_done", "one_success", "always")
    ]
    run = rehearsal(task("kept"), task("retired", end_date=NOW - DAY), *after, task("last", "all_done"))

    assert finish(run) == ("failed", dict.fromkeys(("kept", "one_success", "always"), "success"))
    assert [each.task_id for each in run.progress.first_stranded(run.graph)] == ["all_done", "retired"]


def test_a_failure_counts_when_all_that_follows_it_is_left_out():
    run = rehearsal(task("a"), task("retired", "a", end_date=NOW - DAY))
    assert finish(run, a=FAILED) == ("failed", {"a": "failed"})


def test_with_fail_fast_nothing_is_decided_after_a_failure_but_a_retry_stops_nothing():
    run = rehearsal(task("a"), task("b"), task("c"), task("after", "b"), fail_fast=True)
    run.step()
    a, b, c = (run.graph.positions[each] for each in "abc")

    assert run.step([(c, Result(TaskState.UP_FOR_RETRY, NOW))]).stopped_by is None
    step = run.step([(b, SUCCESS), (a, FAILED)])
    assert (step.stopped_by, step.changes) == (a, {})


@pytest.mark.parametrize("expansion", [None, THREE])
def test_a_skip_waits_for_the_past_and_so_does_all_after_it(expansion):
    load = task("load", "extract", depends_on_past=True, skip_waits_for_past=True, expansion=expansion)
    run = rehearsal(task("extract"), load, task("report", "load"))
    run.allows = lambda task: False
    assert finish(run, extract=SKIPPED) == (None, {"extract": "skipped"})

    run.allows = lambda task: True
    outcome, states = finish(run)
    assert (outcome, set(states.values()), "report" in states) == ("success", {"skipped"}, True)


def test_instances_start_by_the_weight_of_their_index_and_try():
    each = task("each", expansion=THREE, weights=[[1, 9, 7], [3]])
    run = rehearsal(each, task("other", priority=5), max_active_tasks=1)
    order, ended = [], []
    while run.step(ended) and flying(run):
        (node,) = run.progress.in_flight
        is_first = order == []
        order += flying(run)
        ended = [(node, SUCCESS)]
        if is_first:
            # As a retry whose time has come.
            del run.progress.in_flight[node], run.results[node]
            run.progress.add_ready(node)
            ended = []

    assert order == ["each#00001", "each#00002", "other", "each#00001", "each#00000"]
    assert run.progress.tries_of(node_of(run.graph.positions["each"], 1)) == 1


def test_a_policys_delay_replaces_the_backoff_and_its_cap():
    policy = RetryPolicy(delay_seconds=5, backoff=2, max_delay_seconds=10)
    assert next_try_at(policy, 3, NOW, "t", PolicyDecision(action="retry", delay_seconds=86_400)) == NOW + DAY
    assert next_try_at(policy, 3, NOW, "t", PolicyDecision(action="retry")) == NOW + timedelta(seconds=10)


@pytest.mark.parametrize(
    ("oldest_first", "pauses"),
    [
        ("success failed failed", True),
        ("running failed failed", True),
        ("failed", False),
        ("failed success failed", False),
        ("failed failed queued", False),
    ],
)
def test_a_dag_is_paused_when_its_latest_runs_have_all_failed(oldest_first, pauses):
    runs = [
        RunSummary(
            dag_id="d", run_id=str(at), run_type="manual", run_after=NOW + at * DAY, state=RunState(state)
        )
        for at, state in enumerate(oldest_first.split())
    ]
    assert bool(why_to_pause(2, runs)) is pauses
