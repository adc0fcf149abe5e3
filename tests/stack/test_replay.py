"""Rejected, missed and past events get another chance."""

import json
import subprocess

import pytest

from tests.operating import Desk

CONSUMER = """
with DAG("{name}", schedule=PartitionedAssetTimetable(Asset("{asset}"), None, {mapper})):
    PythonOperator(task_id="t", python_callable=lambda dag_run: len(dag_run.consumed_asset_events))
"""
BY_DAY = "StartOfDayMapper(input_format='%Y-%m-%dT%H')"
KEYS = ["2026-03-01T05", "2026-03-01T06", "2026-03-02T05", "2026-03-03T05"]


def consumer(name, mapper="IdentityMapper()", asset="rides"):
    return CONSUMER.format(name=name, mapper=mapper, asset=asset)


def test_rejected_events_are_listed_and_count_once_after_the_fix(lab):
    desk = Desk(lab)
    lab.publish(consumer("day", "StartOfDayMapper()") + consumer("copy"))
    misread, unknown = lab.send("rides", KEYS[0]), lab.send("trips", "a")
    hopeless = lab.send("rides", "\x1b[2J[bold]junk")
    listed = [(each["id"], each["dag_id"]) for each in desk.ask("events", "rejected")]
    assert listed == [(misread, "day"), (unknown, None), (hopeless, "day")]
    assert "\x1b" not in (shown := desk.invoke("events", "rejected").stdout)
    assert "[bold]junk" in shown

    lab.publish(consumer("day", BY_DAY) + consumer("copy") + consumer("trips", asset="trips"))
    assert len(desk.ask("events", "resend", "--dag", "day", "--dry-run")["events"]) == 2
    for _ in range(2):
        desk.do("events", "resend")

    assert (lab.results("day"), lab.results("trips")) == ([("2026-03-01", 1)], [("a", 1)])
    assert len(lab.runs("copy")) == 2
    assert lab.fates(misread) == {("copy", "consumed"), ("day", "consumed")}
    (left,) = lab.rejected()
    assert (left.id, "'%Y-%m-%dT%H'" in left.reason) == (hopeless, True)
    assert "No rejected event has the id" in desk.refusal("events", "resend", misread)
    assert f"Did you mean '{hopeless}'" in desk.refusal("events", "resend", hopeless[:-1])


@pytest.mark.long
def test_a_range_of_the_past_feeds_a_new_consumer_alone(lab):
    desk = Desk(lab)
    lab.publish(consumer("copy"))
    lab.send("rides", *KEYS)
    lab.publish(consumer("copy") + consumer("day", BY_DAY) + consumer("other", asset="trips"))

    desk.do("events", "replay", "day", "rides", "--from-key", "2026-03-01", "--to-key", "2026-03-02")
    assert lab.results("day") == [("2026-03-01", 2), ("2026-03-02", 1)]
    assert desk.do("events", "replay", "day", "rides", "--to", "2020-01-01")["events"] == []
    desk.do("events", "replay", "day", "rides", "--from", "2020-01-01")
    assert lab.results("day")[2:] == [("2026-03-03", 1)]
    assert len(lab.runs()) == 7

    rest = desk.ask(
        "events", "replay", "day", "rides", "--from-key=2026-03-02", "--to-key=2026-03", "--dry-run"
    )
    assert [each["partition_key"] for each in rest["events"]] == KEYS[2:]

    assert "other is not scheduled on rides" in desk.refusal("events", "replay", "other", "rides")
    assert "day is not scheduled on trips" in desk.refusal("events", "replay", "day", "trips")
    assert "Did you mean 'rides'" in desk.refusal("events", "replay", "day", "ride")
    assert "either an ASSET" in desk.refusal("events", "replay", "day")


@pytest.mark.long
def test_what_was_dropped_is_fired_by_the_hint_and_then_counts_in_a_replay(lab):
    desk, stack = Desk(lab), lab.stack.environment["STILLAIR_STACK"]
    lab.publish("""
        both = Asset("a") & Asset("b")
        for name, schedule in (("keyed", PartitionedAssetTimetable(both)), ("plain", both)):
            with DAG(name, schedule=schedule):
                EmptyOperator(task_id="t")
    """)
    keys = ["-it's [b]$HOME", "\x1b[2J\\é'"]
    lab.send("a", None, *keys)
    for names in (["plain"], *(["keyed", key] for key in keys)):
        said = desk.invoke("partitions", "drop", "--yes", "--stack", stack, "--", *names).stdout
        assert "\x1b" not in said
        echo = ["bash", "-c", "printf '%s\\0' " + said.partition("stillair ")[2]]
        words = subprocess.run(echo, capture_output=True, encoding="utf-8", check=True).stdout.split("\0")[
            :-1
        ]
        assert words[words.index("--stack") + 1] == stack
        assert desk.invoke(*words, answer="y").exit_code == 0
    lab.settle()

    for dag_id in ("keyed", "plain"):
        desk.do("events", "replay", dag_id, "a")
    assert sorted(run.partition_key or "" for run in lab.runs()) == sorted(["", *keys])
    assert (lab.waiting(), desk.ask("partitions", "refresh", "--dry-run")["partitions"]) == ({}, [])
    assert "not scheduled on partitioned assets" in desk.refusal("partitions", "fire", "plain", "k")


def test_unpause_offers_what_was_missed(lab):
    desk = Desk(lab)
    lab.publish(
        consumer("day", BY_DAY) + "with DAG('plain', schedule=Asset('rides')): EmptyOperator(task_id='t')"
    )
    for dag_id in ("day", "plain"):
        desk.ask("dags", "pause", dag_id)
    event_id = lab.send("rides", *KEYS[:2])
    lab.send("rides", None, None)

    offered = desk.invoke("dags", "unpause", "day", "--json")
    assert (json.loads(offered.stdout), lab.runs()) == ({"dag_id": "day", "is_paused": False}, [])
    assert desk.ask("dags", "unpause", "day", "--no-replay")["missed"] == 2
    assert "stillair events replay --missed day" in offered.stderr

    desk.do("events", "replay", "day", "--missed")
    assert desk.ask("dags", "unpause", "plain", "--replay")["replayed"] == 2
    lab.settle()
    assert (lab.results("day"), len(lab.runs("plain"))) == ([("2026-03-01", 2)], 1)
    assert lab.fates(event_id) == {("day", "consumed"), ("plain", "ignored")}
    assert [desk.ask("dags", "unpause", each, "--no-replay")["missed"] for each in ("day", "plain")] == [0, 0]
