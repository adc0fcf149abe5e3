"""Mappers that hold users' code, which workers evaluate."""

import pytest

from tests.harness import hours

CONSUMER = """
import os, time
def consumer(name, mapper):
    with DAG(name, schedule=PartitionedAssetTimetable(assets=Asset("a"), default_partition_mapper=mapper)):
        @task
        def count(triggering_asset_events=None): return len(triggering_asset_events[Asset("a")])
        count()
"""


@pytest.mark.long
def test_a_temporal_subclass_inside_a_rollup(lab):
    lab.publish(
        CONSUMER
        + """
class ShiftDay(StartOfDayMapper):
    def normalize(self, time):
        return super().normalize(time - timedelta(hours=6)) + timedelta(hours=6)
consumer("shifts", RollupMapper(upstream_mapper=ShiftDay(output_format="%Y-%m-%d %H"), window=DayWindow()))
"""
    )
    shift = hours("2026-03-01")[6:] + hours("2026-03-02")[:6]
    lab.send("a", *shift[1:])
    assert lab.waiting() == {("shifts", "2026-03-01 06"): {"a": shift[:1]}}

    lab.send("a", shift[0])

    assert lab.results("shifts") == [("2026-03-01 06", 24)]
    assert lab.runs()[0].partition_date.isoformat() == "2026-03-01T06:00:00+00:00"


@pytest.mark.sweep(every=4)
@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("raise KeyError('no region')", "no region"),
        ("raise SystemExit(3)", "SystemExit"),
        ("os._exit(3)", "status 3"),
        ("return 5", "5"),
        ("return []", "no downstream key"),
        ("return map(str, range(10**9))", "max_downstream_keys"),
        pytest.param("time.sleep(600)", "took over", marks=pytest.mark.long),
    ],
)
def test_a_mapper_that_fails_affects_its_own_consumer_only(lab, statement, words):
    lab.publish(
        CONSUMER
        + f"""
class Picky(PartitionMapper):
    def to_downstream(self, key):
        if key == "bad":
            {statement}
        return key.upper()
consumer("picky", Picky())
consumer("easy", IdentityMapper())
"""
    )
    bad = lab.send("a", "bad")
    lab.send("a", "good")

    assert lab.fates(bad) == {("picky", "rejected"), ("easy", "consumed")}
    assert words in lab.rejected()[0].reason
    assert lab.results("picky") == [("GOOD", 1)]


def test_an_evaluation_whose_message_or_wake_is_lost_is_made_again(lab):
    lab.publish(
        CONSUMER
        + """
class Upper(PartitionMapper):
    def to_downstream(self, key): return key.upper()
consumer("upper", Upper())
"""
    )
    lab.stack.drop_messages = lambda queue, body: queue != "events"
    lab.post("a", "k")
    lab.pass_minutes(1)
    assert lab.runs() == []

    lab.stack.drop_messages = lambda queue, body: queue == "wake"
    lab.pass_minutes(6)

    assert [(run.partition_key, run.state) for run in lab.runs()] == [("K", "success")]
