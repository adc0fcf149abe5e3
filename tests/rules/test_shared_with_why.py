"""The rules that `why` asks about what has yet to happen."""

from datetime import timedelta

import pytest

from stillair import DAG, Asset, EmptyOperator, PartitionDeadline, PartitionedAssetTimetable, StartOfDayMapper
from stillair.engine.graph import Graph
from stillair.engine.progress import Progress
from stillair.operations.why import explain
from stillair.rules.runs.dispatching import priority_at_gates
from tests.rules.bench import Bench, dag, task


def test_a_period_with_no_event_has_the_deadline_that_why_gives_it_until_that_passes():
    deadline = PartitionDeadline(timedelta(hours=1), "alert")
    schedule = PartitionedAssetTimetable(Asset("a"), None, StartOfDayMapper(), deadline=deadline)
    with DAG("d", schedule=schedule) as made:
        EmptyOperator(task_id="t")
    bench = Bench(made)

    def deadlines(key):
        causes = explain(bench.store, "d", partition_key=key).causes
        return [each.until for each in causes if each.code == "deadline"]

    assert deadlines("2026-02-01") == deadlines("9999-12-31") == []
    (at,) = deadlines("2026-03-02")
    assert deadlines("2026-03-04") == [at + timedelta(days=2)]
    bench.wait(seconds=(at - bench.time).total_seconds() - 1)
    assert bench.logged("deadline_missed") == []
    bench.wait(seconds=1)
    assert [line["partition_key"] for line in bench.logged("deadline_missed")] == ["2026-03-02"]
    assert deadlines("2026-03-02") == []


@pytest.mark.parametrize(("by_policy", "priority"), [(1, 7), (3, 3)])
def test_a_priority_from_a_cluster_policy_wins_over_the_weight_rule(by_policy, priority):
    weighted = task("t", priority=1, weights=[[7]])
    placed = weighted.model_copy(update={"priority": by_policy})
    assert priority_at_gates(Graph(dag("d", weighted)), Progress(), 0, placed) == priority
