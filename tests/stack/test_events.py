"""From the events queue to a run, and everything that can go wrong on the way."""

import itertools
import json
import random
from datetime import timedelta

import pytest

from stillair import limits
from stillair.operations.dags.state import set_paused
from stillair.operations.events.history import show_event
from stillair.operations.events.sending import send_event
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.duties import DUTIES
from tests.api.support import shared_lab
from tests.harness import hours

SEEN = """
@task
def seen(triggering_asset_events=None):
    return sorted(e.partition_key or e.extra["n"] for a, events in triggering_asset_events.items()
                  if isinstance(a, Asset) for e in events)
"""
ROLLUP = (
    SEEN
    + """
hourly = Asset(name="hourly", uri="s3://lake/hourly")
by_day = RollupMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow())
with DAG("daily", schedule=PartitionedAssetTimetable(assets=hourly, default_partition_mapper=by_day)):
    seen()
"""
)


@pytest.fixture(scope="module")
def rollup_lab(tmp_path_factory):
    with shared_lab(tmp_path_factory) as lab:
        lab.publish(ROLLUP)
        yield lab


@pytest.mark.sweep
@pytest.mark.parametrize("seed", [1, 2])
def test_a_day_sent_three_times_to_concurrent_schedulers_makes_one_run(new_lab, seed):
    lab = new_lab(schedulers=6)
    lab.publish(ROLLUP)
    keys = hours("2026-03-01") * 3
    random.Random(seed).shuffle(keys)
    with lab.stack.paused():
        for key in keys:
            lab.post("hourly", key, id=f"event-{key}")
    lab.settle()

    assert lab.results("daily") == [("2026-03-01", hours("2026-03-01"))]
    assert (lab.waiting(), lab.rejected(), lab.stack.dead_letters()) == ({}, [], {})


def test_a_repeated_key_does_not_fill_a_window_and_a_fired_key_collects_from_nothing(lab):
    lab.publish(ROLLUP)
    lab.send("hourly", *hours("2026-03-01", skip=[13]), "2026-03-01T05:00:00")
    assert lab.waiting() == {("daily", "2026-03-01"): {"hourly": ["2026-03-01T13:00:00"]}}

    last = lab.send("s3://lake/hourly", "2026-03-01T13:00:00")
    late = lab.send("hourly", "2026-03-01T00:00:00")

    (run,) = lab.runs()
    assert len(run.tasks[0].return_value) == 25
    assert show_event(lab.store, last).consumers[0].run_id == run.run_id
    (fate,) = show_event(lab.store, late).consumers
    assert (fate.outcome, lab.waiting()) == ("waiting", {})
    assert "Another run would take 24 of the 24 keys of hourly." in fate.reason


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("not json", ["not JSON", '{"asset"']),
        ("[1, 2]", ["JSON object", '{"asset"']),
        ("[" * 50_000, ["not JSON"]),
        ('{"partition_key": "x"}', ["asset: it is required"]),
        ('{"asset": "hourly", "partitionKey": "x"}', ["partitionKey: no such field", '"partition_key"']),
        ('{"asset": "hourly", "partition_key": ""}', ["partition_key", "empty"]),
        ('{"asset": "hourly", "partition_key": "\\ud800"}', ["partition_key"]),
        ('{"asset": "hourly", "partition_date": "March"}', ["partition_date", "2026-03-01T05:00:00+00:00"]),
        ('{"asset": "hourly", "extra": [1]}', ["extra"]),
        ('{"asset": "hourly", "extra": {"a": "\\ud800"}}', ["extra", "surrogate"]),
        (json.dumps({"asset": "hourly", "partition_key": "k" * 251}), ["too long", "250"]),
        (json.dumps({"asset": "hourly", "id": "k" * 5000}), ["id", "too long"]),
        (json.dumps({"asset": "hourly", "extra": {"a": "x" * limits.EXTRA_BYTES}}), ["extra", "65,536"]),
        (json.dumps({"asset": "hourly", "extra": {"a": json.loads("[" * 40 + "]" * 40)}}), ["nested"]),
        (json.dumps({"asset": "x" * 200_000}), ["131,072"]),
        (json.dumps({"asset": "x" * 20_000}), ["No published DAG names"]),
        ('{"asset": "hourlee"}', ["'hourlee'", "name or URI"]),
        ('{"asset": "hourly", "partition_key": "01/03/2026"}', ["%Y-%m-%dT%H:%M:%S"]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_event_is_kept_with_its_reason_and_blocks_nothing(rollup_lab, body, words):
    lab, earlier = rollup_lab, {each.id for each in rollup_lab.rejected()}
    with lab.stack.paused():
        event_id = send_event(lab.store, body)
        good = lab.post("hourly", "2026-03-01T00:00:00")
    lab.stack.wait_until_idle()

    (rejected,) = (each for each in lab.rejected() if each.id not in earlier)
    assert rejected.id == event_id
    assert [word for word in words if word not in rejected.reason] == []
    assert rejected.dag_id or show_event(lab.store, event_id).content == body
    assert lab.fates(good) == {("daily", "waiting")}
    assert lab.stack.next_message_time() is None
    assert (lab.store.db.due(), lab.errors()) == ([], [])


def test_bodies_as_producers_really_write_them(lab):
    lab.publish(
        """
        with DAG("each", schedule=PartitionedAssetTimetable(assets=Asset("a"))):
            EmptyOperator(task_id="t")
        """
    )
    send_event(lab.store, '\ufeff{\r\n "asset": "a", "partition_key": "bom", "extra": null, "id": null}\r\n')
    lab.send("a", 20260301, id=7, partition_date="2026-03-01")
    lab.send("a", "é#/ \x1b\U0001f600", partition_date="2026-03-01T01:00:00+01:00")

    dates = {run.partition_key: run.partition_date and run.partition_date.isoformat() for run in lab.runs()}
    midnight = "2026-03-01T00:00:00+00:00"
    assert dates == {"bom": None, "20260301": midnight, "é#/ \x1b\U0001f600": midnight}


def test_a_refused_event_can_be_sent_again_under_its_id(lab):
    lab.send("hourly", "2026-03-01T00:00:00", id="early")
    lab.send("hourly", "2026-03-01T00:00:00", id="early")
    assert [each.id for each in lab.rejected()] == ["early"]

    lab.publish(ROLLUP)
    lab.send("hourly", "2026-03-01T00:00:00", id="early")

    assert lab.rejected() == []
    assert lab.fates("early") == {("daily", "waiting")}


def test_an_id_reused_for_another_event_counts_once_and_says_so(lab):
    lab.publish(ROLLUP)
    lab.send("hourly", "2026-03-01T00:00:00", "2026-03-01T01:00:00", id="same")

    assert lab.waiting() == {("daily", "2026-03-01"): {"hourly": hours("2026-03-01", skip=[0])}}
    assert "T01:00:00" in show_event(lab.store, "same").differing_repeat


def test_keyed_and_unkeyed_events_reach_different_consumers_and_a_paused_one_misses_them(lab):
    lab.publish(
        SEEN
        + """
a = Asset("a")
with DAG("plain", schedule=a): seen()
with DAG("keyed", schedule=PartitionedAssetTimetable(assets=a)): seen()
with DAG("resting", schedule=PartitionedAssetTimetable(assets=a), is_paused_upon_creation=True): seen()
"""
    )
    keyed, unkeyed = lab.send("a", "k"), lab.send("a", extra={"n": 1})
    set_paused(lab.store, "resting", False)
    lab.settle()

    assert lab.fates(keyed) == {("plain", "ignored"), ("keyed", "consumed"), ("resting", "missed")}
    assert lab.fates(unkeyed) == {("plain", "consumed"), ("keyed", "ignored"), ("resting", "ignored")}
    assert sorted(run.dag_id for run in lab.runs()) == ["keyed", "plain"]


def test_events_that_one_task_emits_are_judged_together(lab):
    lab.publish(
        SEEN
        + """
a, b, hourly = Asset("a"), Asset("b"), Asset("hourly")
with DAG("producer", schedule=None):
    @task(outlets=[a, b, hourly])
    def emit(outlet_events=None):
        outlet_events[a].extra, outlet_events[b].extra = {"n": 1}, {"n": 2}
        keys = [f"2026-03-0{day}T{hour:02}:00:00" for day in (1, 2, 3) for hour in range(24)]
        outlet_events[hourly].add_partitions(keys)
    emit()
with DAG("either", schedule=a | b): seen()
by_day = PartitionedAssetTimetable(assets=hourly, default_partition_mapper=StartOfDayMapper())
with DAG("by_day", schedule=by_day): seen()
"""
    )
    lab.run("producer")

    assert lab.results("either") == [(None, [1, 2])]
    assert lab.results("by_day") == [(f"2026-03-0{day}", hours(f"2026-03-0{day}")) for day in (1, 2, 3)]
    assert lab.store.db.due() == []


def test_references_and_aliases_reach_their_consumers(lab):
    lab.publish(
        SEEN
        + """
real, alias = Asset(name="real", uri="s3://lake/real"), AssetAlias("any")
with DAG("direct", schedule=None):
    @task(outlets=[real])
    def emit(outlet_events=None): outlet_events[real].extra = {"n": 1}
    emit()
with DAG("aliased", schedule=None):
    @task(outlets=[alias])
    def emit(outlet_events=None): outlet_events[alias].add(real, extra={"n": 2})
    emit()
with DAG("by_name", schedule=Asset.ref(name="real")): seen()
with DAG("by_uri", schedule=Asset.ref(uri="s3://lake/real")): seen()
with DAG("by_alias", schedule=alias): seen()
with DAG("history", schedule=None):
    @task(inlets=[real, alias])
    def read(inlet_events=None):
        return [[e.extra["n"] for e in inlet_events[each]] for each in (real, alias)]
    read()
"""
    )
    lab.run("direct")
    lab.run("aliased")
    lab.send("s3://lake/real", extra={"n": 3, "large": "x" * 60_000})

    assert lab.results("by_name") == lab.results("by_uri") == [(None, [1]), (None, [2]), (None, [3])]
    assert lab.results("by_alias") == [(None, [2])]
    assert lab.run("history").tasks[0].return_value == [[1, 2, 3], [2]]


def test_an_ordinary_consumer_at_max_active_runs_takes_what_came_meanwhile_in_one_run(lab):
    lab.publish(
        SEEN
        + """
with DAG("one_at_a_time", schedule=Asset("a"), max_active_runs=1): seen()
with DAG("keyed", schedule=PartitionedAssetTimetable(assets=Asset("b")), max_active_runs=1): seen()
"""
    )
    lab.stack.drop_messages = lambda queue, body: queue.startswith("tasks-")
    for n in (1, 2, 3):
        lab.post("a", extra={"n": n})
        lab.post("b", f"k{n}")
        lab.stack.wait_until_idle()
    assert [run.state for run in lab.runs("keyed")] == ["running", "queued", "queued"]
    assert "max_active_runs" in lab.runs("keyed")[1].reason
    lab.stack.drop_messages = None
    lab.settle()

    assert lab.results("one_at_a_time") == [(None, [1]), (None, [2, 3])]
    first, second, third = lab.runs("keyed")
    assert first.ended_at <= second.started_at <= second.ended_at <= third.started_at


def test_the_four_verdicts_on_partition_date(lab):
    lab.publish(
        """
        a, b = Asset("a"), Asset("b")
        def consumer(name, for_a, for_b):
            timetable = PartitionedAssetTimetable(assets=a & b, partition_mapper_config={a: for_a, b: for_b})
            with DAG(name, schedule=timetable): EmptyOperator(task_id="t")
        def day(zone): return StartOfDayMapper(timezone=zone, input_format="%Y-%m-%d")
        consumer("anchor", day("Asia/Tokyo"), IdentityMapper())
        consumer("carried", IdentityMapper(), IdentityMapper())
        consumer("conflict", day("Asia/Tokyo"), day("UTC"))
        consumer("none", FixedKeyMapper("x"), FixedKeyMapper("x"))
        """
    )
    for asset in "ab":
        lab.send(asset, "2026-03-01", partition_date="2020-01-01T00:00:00+00:00")

    dates = {run.dag_id: run.partition_date and run.partition_date.isoformat() for run in lab.runs()}
    assert dates == {
        "anchor": "2026-02-28T15:00:00+00:00",
        "carried": "2020-01-01T00:00:00+00:00",
        "conflict": None,
        "none": None,
    }
    assert all(run.date_verdict.why == run.dag_id for run in lab.runs())
    assert [record["dag_id"] for record in lab.logs if record.get("action") == "date_undecided"] == [
        "conflict"
    ]


def test_what_is_missing_of_an_asset_that_has_sent_nothing(lab):
    lab.publish(
        """
        a, b, c = Asset("a"), Asset("b"), Asset("c")
        by_day = RollupMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow())
        timetable = PartitionedAssetTimetable(assets=a & b & c, partition_mapper_config={b: by_day})
        with DAG("three", schedule=timetable): EmptyOperator(task_id="t")
        """
    )
    lab.send("a", "2026-03-01")
    assert lab.waiting() == {("three", "2026-03-01"): {"b": hours("2026-03-01"), "c": []}}


@pytest.mark.parametrize("uri", ["s3://lake/prefix/", "s3://lake", "postgres://u:pw@db/a/b/c?z=1&a=2"])
def test_an_event_may_give_a_uri_as_the_dag_writes_it(lab, uri):
    lab.publish(f'with DAG("d", schedule=Asset(name="x", uri="{uri}")): EmptyOperator(task_id="t")')
    assert lab.fates(lab.send(uri)) == {("d", "consumed")}


TWO_PRODUCERS = (
    SEEN
    + """
a, b = Asset("a"), Asset("b")
with DAG("producer", schedule=None):
    for asset, minutes in [(a, 1), (b, 5)]:
        @task(outlets=[asset])
        def emit(name, minutes, outlet_events=None):
            keys = [f"2026-03-01T{hour:02}:{minute:02}:00" for hour in range(24) for minute in range(minutes)]
            outlet_events[Asset(name)].add_partitions(keys)
        emit(asset.name, minutes)
both = PartitionedAssetTimetable(assets=a & b, default_partition_mapper=StartOfDayMapper())
with DAG("both", schedule=both): seen()
"""
)


@pytest.mark.long
def test_a_partition_does_not_fire_halfway_through_one_tasks_events(new_lab):
    lab = new_lab(schedulers=3)
    lab.publish(TWO_PRODUCERS)
    lab.run("producer")

    assert [len(keys) for _, keys in lab.results("both")] == [24 + 120]


@pytest.mark.long
def test_schedulers_that_keep_running_out_of_time_still_get_through_a_tasks_events(lab, monkeypatch):
    lab.publish(TWO_PRODUCERS)
    lab.stack.drop_messages = lambda queue, body: queue == "wake"
    lab.trigger("producer")
    lab.pass_minutes(1)
    lab.stack.clock.jump_to(lab.stack.clock.now() + timedelta(minutes=1))
    # Each look at the clock takes a second, of the eight that an invocation has.
    monkeypatch.setattr(lab.stack.runtime, "elapsed", itertools.count().__next__)

    for _ in range(150):
        agenda = Agenda(lab.store, DUTIES, seconds=8)
        for _, key in lab.store.db.due():
            agenda.wake(key)
        agenda.work()
        if lab.runs("both"):
            break
    lab.stack.drop_messages = None
    monkeypatch.undo()
    assert len(lab.runs("both")) == 1
    lab.settle()

    assert [len(keys) for _, keys in lab.results("both")] == [24 + 120]
