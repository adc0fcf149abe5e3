"""The rules for an event and a partition: events go in, and runs come out."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from stillair import (
    DAG,
    Asset,
    DayWindow,
    EmptyOperator,
    PartitionDeadline,
    PartitionedAssetTimetable,
    RollupMapper,
    StartOfDayMapper,
)
from stillair.engine.partitions.periods import date_writer
from stillair.engine.tries import Emission
from stillair.events.assets import AssetSelector
from stillair.operations.dags.state import set_paused
from stillair.operations.partitions import by_hand
from stillair.records.backfills import latest_key
from stillair.records.deliveries import Delivery
from stillair.records.keys import Kind
from stillair.records.partitions import Partition, partition_key_of
from stillair.rules.runs import outlets
from stillair.sdk.loading.serializing import serialize_dag
from tests.rules.bench import Bench, dag, task

A, B = Asset("a"), Asset("b")
HOURS = [f"2026-03-02T{hour:02}:00:00" for hour in range(24)]


def consumer(schedule, **options):
    with DAG("d", schedule=schedule, **options) as made:
        EmptyOperator(task_id="t")
    return made


def by_key(assets=A):
    return consumer(PartitionedAssetTimetable(assets=assets))


def daily(**options):
    mapper = RollupMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow())
    return consumer(PartitionedAssetTimetable(assets=A, default_partition_mapper=mapper, **options))


def keys(bench):
    return sorted(run.facts.partition_key for run in bench.runs())


def outcomes(bench, event_id):
    return [each.outcome for each in bench.store.db.records(Delivery, Kind.DELIVERY, event_id)]


@pytest.mark.parametrize(("condition", "runs"), [(A & B, [0, 0, 1]), (A | B, [1, 2, 3])])
def test_a_run_is_made_when_the_condition_holds(condition, runs):
    bench = Bench(consumer(condition))
    assert [bench.send(asset) or len(bench.runs()) for asset in "aab"] == runs


def test_each_key_waits_for_its_own_events():
    bench = Bench(by_key(A & B))
    for asset, key in ("ax", "by", "bx"):
        bench.send(asset, key)
    assert keys(bench) == ["x"]


def test_an_event_that_is_sent_twice_counts_once():
    bench = Bench(consumer([A]))
    bench.send("a", id="one")
    bench.send("a", id="one")
    assert len(bench.runs()) == 1


@pytest.mark.parametrize(
    ("made", "key", "outcome"),
    [(lambda: consumer([A]), "k", "ignored"), (by_key, None, "ignored"), (daily, "no date", "rejected")],
)
def test_an_event_that_a_consumer_cannot_take_has_its_outcome_stored(made, key, outcome):
    bench = Bench(made())
    bench.send("a", key, id="one")
    assert (outcomes(bench, "one"), bench.runs()) == ([outcome], [])


def test_a_paused_consumer_misses_an_event():
    bench = Bench(consumer([A]))
    set_paused(bench.store, "d", True)
    bench.send("a", id="one")
    assert (outcomes(bench, "one"), bench.runs()) == (["missed"], [])


def test_events_that_come_while_max_active_runs_is_full_go_into_one_run():
    made = dag("d", task("t"), assets=serialize_dag(consumer([A])).assets, max_active_runs=1)
    bench = Bench(made)
    for _ in range(3):
        bench.send("a")
    assert len(bench.runs()) == 1
    bench.finish_all()
    assert len(bench.runs()) == 2


@pytest.mark.parametrize("seed", range(5))
def test_a_rollup_fires_with_its_last_missing_member_in_any_order_and_with_any_repeats(seed):
    chance, bench, seen = random.Random(seed), Bench(daily()), set()
    for key in chance.sample(HOURS + chance.choices(HOURS, k=8), 32):
        bench.send("a", key)
        seen.add(key)
        assert len(bench.runs()) == (len(seen) == 24)
    assert bench.runs()[0].facts.partition_date == datetime(2026, 3, 2, tzinfo=UTC)


def test_an_event_after_the_run_makes_the_partition_stale():
    bench = Bench(daily())
    for key in [*HOURS, HOURS[3]]:
        bench.send("a", key)
    stale = bench.store.db.get(Partition, partition_key_of("d", "2026-03-02")).stale
    assert ([each.partition_key for each in stale.corrections.named], len(bench.runs())) == ([HOURS[3]], 1)


@pytest.mark.parametrize(("action", "runs"), [("alert", []), ("run", ["2026-03-02"]), ("give_up", [])])
def test_a_partition_that_is_incomplete_at_its_deadline_is_reported_once(action, runs):
    bench = Bench(daily(deadline=PartitionDeadline(timedelta(hours=2), then=action)))
    bench.send("a", HOURS[0])
    bench.wait(hours=13, minutes=59)
    assert bench.logged("deadline_missed") == []
    bench.wait(hours=2)
    assert ([line["partition_key"] for line in bench.logged("deadline_missed")], keys(bench)) == (
        ["2026-03-02"],
        runs,
    )


def test_a_tasks_events_all_arrive_even_if_they_take_several_plans(monkeypatch):
    monkeypatch.setattr(outlets, "EVENTS_PER_PLAN", 2)
    bench = Bench(by_key(), dag("producer", task("emit")))
    bench.trigger("producer")
    emissions = [Emission(target=AssetSelector(name="a"), partition_key=key) for key in "vwxyz"]
    bench.finish("emit", emissions=emissions)
    assert (keys(bench), bench.run("producer").state) == (list("vwxyz"), "success")


def tear_reads(bench, monkeypatch, key):
    """One request is no snapshot: it may find a partition after its run was made, and the rest before."""
    read = bench.store.db.read

    def torn(keys):
        found = read(keys := list(keys))
        if partition_key_of("d", key) in keys:
            found.pop(latest_key("d", key), None)
        return found

    monkeypatch.setattr(bench.store.db, "read", torn)


def test_an_event_corrects_a_run_that_was_made_while_the_partition_was_being_read(monkeypatch):
    both = PartitionedAssetTimetable(assets=A & B, default_partition_mapper=StartOfDayMapper())
    bench = Bench(consumer(both))
    bench.send("a", HOURS[0])
    by_hand.fire(bench.store, by_hand.plan_firing(bench.store, "d", "2026-03-02"))
    tear_reads(bench, monkeypatch, "2026-03-02")
    bench.send("b", HOURS[0])
    stale = bench.store.db.get(Partition, partition_key_of("d", "2026-03-02")).stale
    assert [each.asset for each in stale.corrections.named] == ["b"]


def test_no_deadline_is_set_for_a_date_that_ran_while_the_partition_was_being_read(monkeypatch):
    bench = Bench(consumer(PartitionedAssetTimetable(assets=A & B, deadline=PartitionDeadline(timedelta(1)))))
    for asset in "ab":
        bench.send(asset, "k", partition_date="2026-03-02T00:00:00Z")
    tear_reads(bench, monkeypatch, "k")
    bench.send("a", "k", partition_date="2026-03-02T00:00:00Z")
    partition = bench.store.db.get(Partition, partition_key_of("d", "k"))
    assert (len(partition.collection.inputs), partition.deadline_at) == (1, None)


def test_the_mapper_that_writes_a_consumers_dates_is_built_once():
    schedule = serialize_dag(daily()).assets
    assert isinstance(first := date_writer(schedule), StartOfDayMapper)
    assert date_writer(schedule) is first
