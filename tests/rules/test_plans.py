"""A rule is pure, and deciding again after each read stays cheap."""

import pickle
from datetime import timedelta

import pytest

from stillair.actions.runs import amend
from stillair.records.jobs import task_key
from stillair.records.runs import Amendment
from stillair.rules.known import Known, LookUp, NeedError
from stillair.rules.runs import advance
from stillair.rules.runs.advance import plan_run
from stillair.store.executor import Executor
from tests.rules.bench import START, Bench, dag, task

CHAIN = dag("d", task("a"), task("b", "a"))


@pytest.fixture
def after_a():
    bench = Bench(CHAIN)
    bench.trigger()
    return bench, bench.finish("a", settle=False)


@pytest.fixture
def decisions(monkeypatch):
    """Counts how often a step is begun."""
    begun, decide = [], advance.RunStep.decide
    monkeypatch.setattr(advance.RunStep, "decide", lambda *arguments: begun.append(1) or decide(*arguments))
    return begun


def as_data(plan):
    return [
        [(each.key, str(each.condition), str(each.actions)) for each in writes]
        for writes in plan.transactions
    ]


def test_a_rule_that_lacks_something_names_it(after_a):
    bench, wake = after_a
    with pytest.raises(NeedError) as need:
        plan_run(Known(START, "", bench.store.monitoring, "", ""), wake)
    assert need.value.needed == [LookUp("graph", (wake.dag_hash,))]


def test_a_step_is_one_read_and_a_plan_of_one_transaction_and_one_message(after_a, decisions):
    bench, wake = after_a
    bench.requests.clear()
    plan = bench.ask(plan_run, wake)
    assert (dict(bench.requests), len(decisions)) == ({"BatchGetItem": 1}, 1)
    assert [[each.key for each in writes] for writes in plan.transactions] == [
        [wake.key, task_key("d", "r", "b")]
    ]
    assert [each.queue for each in plan.messages] == ["tasks-default"]


def test_what_is_known_is_plain_data_from_which_the_same_plan_comes_again(after_a):
    bench, wake = after_a
    executor = Executor(bench.store)
    first = executor.ask(plan_run, wake)
    again = plan_run(pickle.loads(pickle.dumps(executor.known)), wake)
    assert (as_data(again), again.messages) == (as_data(first), first.messages)
    assert first.transactions


def test_a_replay_of_many_results_starts_over_only_a_few_times(decisions):
    bench = Bench(dag("d", *(task(f"t{number}", is_empty=True) for number in range(1000)), task("last")))
    bench.trigger()
    amend(bench.store, bench.run().key, Amendment())
    decisions.clear()
    bench.settle()
    assert (bench.run().progress.generation, bool(bench.run().progress.replay)) == (1, False)
    assert len(decisions) <= 8


def test_many_tasks_that_depend_on_the_past_start_the_step_over_only_a_few_times(decisions):
    bench = Bench(dag("d", *(task(f"t{number}", depends_on_past=True) for number in range(200))))
    bench.trigger(run_id="first", logical_date=START - timedelta(days=2))
    decisions.clear()
    bench.trigger(run_id="second", logical_date=START - timedelta(days=1))
    assert (len(bench.queued(run_id="first")), bench.queued(run_id="second")) == (16, [])
    assert len(decisions) <= 14
