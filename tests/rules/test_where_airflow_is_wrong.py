"""The faults of Airflow's scheduler. Those of its mappers, timetables and SDK are tested beside ours."""

import pytest

from stillair import (
    DAG,
    Asset,
    DayWindow,
    EmptyOperator,
    FanOutMapper,
    IdentityMapper,
    MinimumCount,
    PartitionedAssetTimetable,
    RollupMapper,
    StartOfDayMapper,
    StartOfWeekMapper,
    WeekWindow,
)
from stillair.operations.events.history import rejected_events
from tests.harness import hours
from tests.rules.bench import Bench
from tests.rules.support import LossyBench, outcomes, run_states, send, taken, waiting

A, B, C = map(Asset, "abc")


def consumer(mapper, assets=A):
    with DAG("d", schedule=PartitionedAssetTimetable(assets=assets, default_partition_mapper=mapper)) as made:
        EmptyOperator(task_id="t")
    return made


def daily(**policy):
    return consumer(RollupMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow(), **policy))


def requests_to_fire(bench, key):
    send(bench, "a", key)
    bench.requests.clear()
    send(bench, "b", key)
    bench.finish_all()
    return dict(bench.requests)


@pytest.mark.slow
def test_500_partitions_that_never_complete_do_not_delay_one_that_does():
    bench = Bench(consumer(IdentityMapper(), A & B))
    requests_to_fire(bench, "warm")
    alone = requests_to_fire(bench, "alone")
    send(bench, "a", *(f"never{number}" for number in range(500)))
    assert len(waiting(bench)) == 500

    assert requests_to_fire(bench, "crowded") == alone
    assert run_states(bench) == ["success"] * 3


def test_the_25_hour_day_waits_for_both_one_oclocks_however_they_are_written():
    day = StartOfDayMapper(timezone="America/New_York", input_format="%Y-%m-%dT%H%z")
    bench = Bench(consumer(RollupMapper(upstream_mapper=day, window=DayWindow())))
    in_utc = [f"2024-11-{3 + hour // 24:02}T{hour % 24:02}+0000" for hour in range(4, 29)]
    send(bench, "a", *(key for key in in_utc if key != "2024-11-03T06+0000"))
    assert waiting(bench) == {"2024-11-03": {"a": ["2024-11-03T01-0500"]}}

    send(bench, "a", "2024-11-03T01-0500")

    assert taken(bench) == [("2024-11-03", 25)]


def test_progress_survives_a_change_of_mapper():
    bench = Bench(daily())
    send(bench, "a", *hours("2026-03-01", skip=[3, 4]), *hours("2026-03-02")[:2])

    bench.publish(daily(wait_policy=MinimumCount(-2)))

    assert taken(bench) == [("2026-03-01", 22)]
    assert waiting(bench) == {"2026-03-02": {"a": hours("2026-03-02")[2:]}}
    bench.finish_all()
    bench.wait(hours=1)
    assert len(bench.runs()) == 1


def test_a_change_and_its_undoing_lose_nothing_and_consumed_events_stay_consumed():
    bench = Bench(daily())
    last = send(bench, "a", *hours("2026-02-28"), *hours("2026-03-01", skip=[0]))

    bench.publish(consumer(RollupMapper(upstream_mapper=StartOfWeekMapper(), window=WeekWindow())))
    assert list(waiting(bench)) == ["2026-02-23 (W09)"]
    bench.publish(daily())
    send(bench, "a", "2026-03-01T00:00:00")

    assert taken(bench) == [("2026-02-28", 24), ("2026-03-01", 24)]
    assert outcomes(bench, last) == ["consumed", "superseded"]


def test_an_event_that_arrives_before_the_rejudging_joins_the_earlier_ones():
    bench = LossyBench(daily(wait_policy=MinimumCount(20)))
    send(bench, "a", *hours("2026-03-01")[:10] * 6)
    bench.loses_wakes = True
    bench.publish(daily(wait_policy=MinimumCount(11)))
    send(bench, "a", "2026-03-01T23:00:00")
    assert bench.runs() == []

    bench.loses_wakes = False
    bench.wait(minutes=2)

    assert taken(bench) == [("2026-03-01", 61)]


def test_a_mistyped_mapper_that_is_put_right_loses_nothing():
    bench = Bench(daily())
    send(bench, "a", *hours("2026-03-01", skip=[0]))
    bench.publish(consumer(StartOfDayMapper(input_format="%d/%m/%Y")))
    assert len(rejected_events(bench.store)) == 23

    bench.publish(daily())
    send(bench, "a", "2026-03-01T00:00:00")

    assert (taken(bench), rejected_events(bench.store)) == ([("2026-03-01", 24)], [])


def test_judging_a_fan_out_again_costs_in_proportion_to_its_keys():
    fan_out = FanOutMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow())
    bench = Bench(consumer(fan_out, A & B))
    send(bench, "a", "2026-03-01T00:00:00")
    bench.requests.clear()

    bench.publish(consumer(fan_out, A & C))

    assert bench.requests.total() < 24 * 13
    assert len(waiting(bench)) == 24
