"""The faults of Airflow's scheduler. Those of its mappers, timetables and SDK are tested beside ours."""

import pytest

from stillair.operations.events.history import show_event
from tests.harness import hours


def consumer(mapper, assets='Asset("a")'):
    return f"""
class Mine(StartOfDayMapper):
    pass
def rollup(**policy):
    return RollupMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow(), **policy)
with DAG("c", schedule=PartitionedAssetTimetable(assets={assets}, default_partition_mapper={mapper})):
    @task
    def count(triggering_asset_events=None): return sum(map(len, triggering_asset_events.values()))
    count()
"""


def requests_to_fire(lab, key):
    lab.send("a", key)
    lab.stack.requests.clear()
    lab.post("b", key)
    lab.stack.wait_until_idle()
    return dict(lab.stack.requests)


@pytest.mark.long
def test_500_partitions_that_never_complete_do_not_delay_one_that_does(lab):
    lab.publish(
        consumer("IdentityMapper()", 'Asset("a") & Asset("b")')
        + """
with DAG("flood", schedule=None):
    @task(outlets=[Asset("a")])
    def emit(outlet_events=None): outlet_events[Asset("a")].add_partitions([f"never{n}" for n in range(500)])
    emit()
"""
    )
    requests_to_fire(lab, "warm")
    alone = requests_to_fire(lab, "alone")
    lab.run("flood")
    assert len(lab.waiting()) == 500

    assert requests_to_fire(lab, "crowded").keys() == alone.keys()
    assert lab.stack.requests.total() <= sum(alone.values()) + 2  # A cold worker fetches the bundle.
    assert [run.state for run in lab.runs("c")] == ["success"] * 3


def test_the_25_hour_day_waits_for_both_one_oclocks_however_they_are_written(lab):
    day = 'StartOfDayMapper(timezone="America/New_York", input_format="%Y-%m-%dT%H%z")'
    lab.publish(consumer(f"RollupMapper(upstream_mapper={day}, window=DayWindow())"))
    in_utc = [f"2024-11-{3 + hour // 24:02}T{hour % 24:02}+0000" for hour in range(4, 29)]
    lab.send("a", *(key for key in in_utc if key != "2024-11-03T06+0000"))
    assert lab.waiting() == {("c", "2024-11-03"): {"a": ["2024-11-03T01-0500"]}}

    lab.send("a", "2024-11-03T01-0500")

    assert lab.results("c") == [("2024-11-03", 25)]


def test_progress_survives_a_change_of_mapper(lab):
    lab.publish(consumer("rollup()"))
    lab.send("a", *hours("2026-03-01", skip=[3, 4]), *hours("2026-03-02")[:2])

    lab.publish(consumer("rollup(wait_policy=MinimumCount(-2))"))

    assert lab.results("c") == [("2026-03-01", 22)]
    assert lab.waiting() == {("c", "2026-03-02"): {"a": hours("2026-03-02")[2:]}}
    lab.settle()
    assert len(lab.runs()) == 1


@pytest.mark.long
def test_waiting_events_move_to_their_new_keys_and_make_one_run_for_each(lab):
    lab.publish(consumer("IdentityMapper()", 'Asset("a") & Asset("b")'))
    keys = hours("2026-03-01") + hours("2026-03-02") + hours("2026-03-03")[:5]
    unreadable = lab.send("a", *keys, "eu")

    lab.publish(consumer("Mine()"))
    lab.settle()

    assert lab.results("c") == [("2026-03-01", 24), ("2026-03-02", 24), ("2026-03-03", 5)]
    assert lab.fates(unreadable) == {("c", "rejected")}
    assert lab.waiting() == {}


@pytest.mark.long
def test_a_change_and_its_undoing_lose_nothing_and_consumed_events_stay_consumed(lab):
    lab.publish(consumer("rollup()"))
    last = lab.send("a", *hours("2026-02-28"), *hours("2026-03-01", skip=[0]))
    weekly = "RollupMapper(upstream_mapper=StartOfWeekMapper(), window=WeekWindow())"

    lab.publish(consumer(weekly))
    assert [key for _, key in lab.waiting()] == ["2026-02-23 (W09)"]
    lab.publish(consumer("rollup()"))
    lab.send("a", "2026-03-01T00:00:00")

    assert lab.results("c") == [("2026-02-28", 24), ("2026-03-01", 24)]
    assert sorted(fate.outcome for fate in show_event(lab.store, last).consumers) == [
        "consumed",
        "superseded",
    ]


@pytest.mark.long
def test_an_event_that_arrives_before_the_rejudging_joins_the_earlier_ones(lab):
    lab.publish(consumer("rollup(wait_policy=MinimumCount(20))"))
    lab.send("a", *hours("2026-03-01")[:10] * 6)
    lab.stack.drop_messages = lambda queue, body: queue == "wake"
    lab.publish(consumer("rollup(wait_policy=MinimumCount(11))"))
    lab.post("a", "2026-03-01T23:00:00")
    lab.stack.wait_until_idle()
    assert lab.runs() == []

    lab.stack.drop_messages = None
    lab.settle()

    assert lab.results("c") == [("2026-03-01", 61)]


@pytest.mark.long
def test_a_mistyped_mapper_that_is_put_right_loses_nothing(lab):
    lab.publish(consumer("rollup()"))
    lab.send("a", *hours("2026-03-01", skip=[0]))
    lab.publish(consumer('StartOfDayMapper(input_format="%d/%m/%Y")'))
    assert len(lab.rejected()) == 23

    lab.publish(consumer("rollup()"))
    lab.send("a", "2026-03-01T00:00:00")

    assert (lab.results("c"), lab.rejected()) == ([("2026-03-01", 24)], [])


def test_judging_a_fan_out_again_costs_in_proportion_to_its_keys(lab):
    fan_out = "FanOutMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow())"
    lab.publish(consumer(fan_out, 'Asset("a") & Asset("b")'))
    lab.send("a", "2026-03-01T00:00:00")
    lab.stack.requests.clear()

    lab.publish(consumer(fan_out, 'Asset("a") & Asset("c")'))

    assert lab.stack.requests.total() < 24 * 13
    assert len(lab.waiting()) == 24
