"""What a deadline does to a partition whose key is no date, or that waits for a refresh."""

from datetime import timedelta

import pytest

from stillair import (
    DAG,
    Asset,
    EmptyOperator,
    FixedKeyMapper,
    PartitionDeadline,
    PartitionedAssetTimetable,
    RollupMapper,
    SegmentWindow,
    task,
)
from stillair.engine.tries import Emission
from stillair.events.assets import AssetSelector
from stillair.operations.partitions import by_hand
from tests.rules.bench import Bench
from tests.rules.support import lacked, send

A, B = Asset("a"), Asset("b")


def both_regions():
    return RollupMapper(upstream_mapper=FixedKeyMapper("all"), window=SegmentWindow(["eu", "us"]))


def within_an_hour(dag_id, assets, then="run", **options):
    deadline = PartitionDeadline(timedelta(hours=1), then)
    with DAG(dag_id, schedule=PartitionedAssetTimetable(assets, deadline=deadline, **options)) as made:
        EmptyOperator(task_id="t")
    return made


def missed(bench):
    return [line["partition_key"] for line in bench.logged("deadline_missed")]


def pass_time(bench, hours):
    """Let each run end within the hour."""
    for _ in range(hours):
        bench.wait(hours=1)
        bench.finish_all()


def test_keys_that_are_no_dates_wait_from_their_first_event_each_time():
    bench = Bench(within_an_hour("d", A, default_partition_mapper=both_regions()))
    for earlier_runs, region in enumerate(("eu", "us")):
        pass_time(bench, hours=12)
        send(bench, "a", region)
        bench.wait(minutes=59)
        assert len(bench.runs()) == earlier_runs
        bench.wait(minutes=2)
        bench.finish_all()
    assert lacked(bench) == [("all", {"a": ["us"]}), ("all", {"a": ["eu"]})]


def test_a_key_that_comes_again_with_the_same_date_has_no_second_deadline():
    bench = Bench(*(within_an_hour(then, A & B, then) for then in ("run", "give_up")))
    for asset in "ab":
        send(bench, asset, "eu", partition_date="2026-03-02")
        pass_time(bench, hours=12)
    assert (lacked(bench, "run"), missed(bench)) == ([("eu", {"b": []})], ["eu"] * 2)

    for dag_id in ("run", "give_up"):
        by_hand.fire(bench.store, by_hand.plan_firing(bench.store, dag_id, "eu"))
    bench.settle()
    bench.finish_all()
    assert (lacked(bench, "run"), lacked(bench, "give_up")) == ([("eu", {"b": []}), ("eu", {})], [("eu", {})])

    send(bench, "b", "eu", partition_date="2026-03-03")
    pass_time(bench, hours=12)
    assert ("eu", {"a": []}) in lacked(bench, "run")


@pytest.mark.parametrize(("ending", "lacks"), [("success", {}), ("skipped", {"b": []})])
def test_a_deadline_leaves_a_partition_to_the_refresh_that_it_waits_for(ending, lacks):
    with DAG("source", schedule=PartitionedAssetTimetable(Asset("raw"), None, both_regions())) as source:
        task(task_id="add_up", outlets=[B], retries=1, retry_delay=timedelta(hours=6))(lambda: None)()
    bench = Bench(source, within_an_hour("d", A & B, default_partition_mapper=FixedKeyMapper("all")))
    emissions = [Emission(target=AssetSelector(name="b"))]
    send(bench, "raw", "eu", "us")
    bench.finish("add_up", emissions=emissions)
    send(bench, "a", "first")
    bench.finish_all()
    send(bench, "a", "second")
    send(bench, "raw", "eu")
    by_hand.start_refresh(bench.store, by_hand.plan_refresh(bench.store, None, []))
    bench.settle()
    bench.finish("add_up", "failed")

    bench.wait(hours=6)
    assert (missed(bench), len(bench.runs())) == (["all"], 1)

    bench.finish("add_up", ending, emissions=emissions if ending == "success" else [])
    bench.wait(minutes=1)
    assert lacked(bench) == [("all", {}), ("all", lacks)]
