"""Backfilling a DAG that keeps its assets' keys."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from stillair.errors import LimitError, StillairError
from stillair.operations.dags.state import set_paused
from stillair.operations.partitions import by_hand, input_keys
from stillair.operations.runs import backfills
from stillair.operations.why import explain
from stillair.records.assets import latest_entries
from stillair.records.dags import link_owner
from stillair.records.events import StoredEvent, event_key
from stillair.records.keys import Kind
from stillair.records.runs import Run
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.retention import expire_event, expire_run
from tests.api.support import Client, shared_lab
from tests.operating import Desk
from tests.stack.test_backfills import NOW, backfill, plan, progress, start

CONSUMER = """
with DAG("{name}", schedule=PartitionedAssetTimetable(assets={assets}, {more})):
    @task
    def read(triggering_asset_events=None, dag_run=None):
        events = [each for own in triggering_asset_events.values() for each in own]
        date = dag_run.partition_date
        return [date and date.isoformat(), [each.extra for each in events]]
    read()
"""
PRODUCER = """
daily = CronPartitionTimetable("0 0 * * *", timezone="Asia/Tokyo", key_format="%d.%m.%Y")
with DAG("producer", schedule=daily, start_date=datetime(2030, 1, 1)):
    EmptyOperator(task_id="write", outlets=[Asset("a")])
"""
EVENTS = {
    "hours": ["2026-02-01T22", "2026-02-01T23", "2026-02-02T01", "2026-02-03T00", "junk"],
    "others": ["2026-02-01T23", "2026-02-02T00"],
    "shops": ["eu|2026-02-01", "eu|2026-02-02", "us|2026-02-02", "us|2026-02-03"],
    "quarters": ["2026-02-01T23:15", "2026-02-01T23:30", "2026-02-01T23:45", "2026-02-02T00:15"],
    "regions": ["eu", "us"],
}


def consumer(assets='Asset("a")', name="d", more=""):
    return CONSUMER.format(name=name, assets=assets, more=more)


@pytest.fixture
def lab(new_lab):
    return new_lab(start_at=NOW)


@pytest.fixture(scope="module")
def planning(tmp_path_factory):
    """Its DAGs were paused when the events came, so no key has a run."""
    with shared_lab(tmp_path_factory, start_at=NOW) as lab:
        dags = [consumer(f'Asset("{name}")', name) for name in (*EVENTS, "nothing")]
        dags += [
            consumer(f'Asset("hours") {sign} Asset("others")', name)
            for name, sign in (("both", "&"), ("any", "|"))
        ]
        dags += [consumer('Asset("regions")', "allowed", 'default_partition_mapper=AllowedKeyMapper(["us"])')]
        lab.publish("".join(dags), pause_new=True)
        for asset, keys in EVENTS.items():
            for key in keys:
                lab.post(asset, key)
        lab.post("regions", "asia", partition_date="2026-02-02T00:00:00Z")
        lab.settle()
        yield lab


@pytest.mark.parametrize(
    "dag_id, first, last, keys, noted",
    [
        (
            "hours",
            "2026-02-01T23:00",
            "2026-02-02T01:00",
            ["2026-02-01T23", "2026-02-02T01"],
            "hours: 2026-02-02T00.",
        ),
        ("hours", "0001-01-02", "9999-01-01", EVENTS["hours"][:-1], "such as 'junk'"),
        ("both", "2026-02-01T22:00", "2026-02-02T01:00", ["2026-02-01T23"], "3 keys are left out"),
        ("any", "2026-02-02", "2026-02-02T01:00", ["2026-02-02T00", "2026-02-02T01"], "'junk'"),
        ("shops", "2026-02-02", "2026-02-03", EVENTS["shops"][1:], "1 key is left out"),
        ("quarters", "2026-02-01T23:20", "2026-02-01", EVENTS["quarters"][1:3], ""),
        ("regions", "2026-03-01", "2026-03-01", ["eu", "us"], "The keys hold no time"),
        ("regions", "2026-02-02", "2026-02-02", ["asia"], "The keys hold no time"),
        ("allowed", "2026-01-01", "2026-12-31", ["us"], "The keys hold no time"),
    ],
)
def test_the_keys_are_those_that_meet_the_condition_in_the_range(planning, dag_id, first, last, keys, noted):
    made = plan(planning, first, last, dag_id)
    planned = [run.partition_key for run in made.runs]
    assert (sorted(planned) if dag_id == "regions" else planned) == keys
    assert noted in " ".join(made.notes) if noted else made.notes == []


def test_a_range_with_no_key_or_too_many_is_refused(planning, monkeypatch):
    with pytest.raises(StillairError, match=r"has none in that range\. Its keys include 2026-02-01T23 and"):
        plan(planning, "2025-01-01", "2025-01-02", "others")
    with pytest.raises(StillairError, match=r"has none in that range\. Give another"):
        plan(planning, "2025-01-01", "2027-01-02", "nothing")
    monkeypatch.setattr(input_keys, "KEYS_READ", 2)
    with pytest.raises(LimitError, match="Narrow it"):
        plan(planning, "2026-02-01", "2026-02-03", "hours")
    with pytest.raises(LimitError, match="events replay"):
        plan(planning, "2026-02-01", "2026-02-03", "regions")


def test_the_command_the_api_and_the_dialog_plan_alike(planning):
    api, first, last = Client(planning), "2026-02-01T23:00", "2026-02-02T01:00"
    body = {"dag_id": "hours", "from_date": first, "to_date": last, "run_backwards": True}
    reply = api.ok("POST", "/api/v2/backfills/dry_run", body)
    typed = Desk(planning).invoke(
        "backfill", "create", "--dag-id", "hours", "--from-date", first, "--to-date", last, "--dry-run"
    )
    form = api.get("/api/stillair/v1/console/dags/hours/runForm")

    assert [each["partition_key"] for each in reply["backfills"]] == ["2026-02-02T01", "2026-02-01T23"]
    assert (typed.stderr.splitlines(), "2 to create" in typed.stdout) == (reply["notes"], True)
    assert (form["backfill_zone"], form["backfill_refusal"]) == ("UTC", None)


def test_why_takes_an_empty_period_for_no_typo(lab):
    lab.publish(consumer())
    lab.send("a", "2026-02-01T00", "2026-02-01T01", "2026-02-01T04")
    by_hand.fire(lab.store, by_hand.plan_firing(lab.store, "d", "2026-02-01T02"))
    lab.settle()

    def said(key):
        return " ".join(each.message for each in explain(lab.store, "d", key).every_cause())

    assert "Did you mean" not in said("2026-02-01T02") + said("2026-02-01T03") + said("2090-02-01T03")
    assert "Did you mean '2026-02-01T0" in said("2026-02-01T0x")


def test_a_new_consumer_gets_its_producers_keys_dates_and_zone(lab):
    lab.publish(PRODUCER)
    backfill(lab, "2026-01-30", "2026-02-02", "producer")
    lab.publish(PRODUCER + consumer())

    view = backfill(lab, "2026-01-31", "2026-02-01", max_active_runs=1)

    assert progress(view) == {"state": "success", "created": 2, "succeeded": 2}
    assert backfills.zones_of(lab.store, [view]) == {"d": "Asia/Tokyo"}
    assert dict(lab.results("d")) == {
        "31.01.2026": ["2026-01-30T15:00:00+00:00", [{}]],
        "01.02.2026": ["2026-01-31T15:00:00+00:00", [{}]],
    }
    first, second = lab.runs("d")
    assert (first.partition_key, first.ended_at <= second.started_at) == ("31.01.2026", True)


def test_keys_that_ran_or_wait_and_the_events_that_each_run_sees(lab):
    lab.publish(consumer('Asset("a") & Asset("b")'))
    lab.send("a", "2026-02-01", "2026-02-02", "2026-02-03", extra={"n": 1})
    lab.send("b", "2026-02-01", extra={"n": 2})
    set_paused(lab.store, "d", True)
    lab.send("b", "2026-02-01", "2026-02-02", extra={"n": 3})
    set_paused(lab.store, "d", False)

    view = backfill(lab, "2026-02-01", "2026-02-03")

    assert progress(view) == {"state": "success", "created": 1, "passed_over": 1, "succeeded": 1}
    assert list(lab.waiting()) == [("d", "2026-02-03")]
    seen = {"2026-02-01": [None, [{"n": 1}, {"n": 2}]], "2026-02-02": [None, [{"n": 1}, {"n": 3}]]}
    assert dict(lab.results("d")) == seen

    assert backfill(lab, "2026-02-01", "2026-02-01", reprocess_behavior="completed").redone == 1
    assert dict(lab.results("d"))["2026-02-01"] == seen["2026-02-02"]
    (redone,) = (run for run in lab.runs("d") if run.partition_key == "2026-02-01")
    upstream = Client(lab).get(f"/api/v2/dags/d/dagRuns/{redone.run_id}/upstreamAssetEvents")
    assert [each["extra"] for each in upstream["asset_events"]] == seen["2026-02-02"][1]


def test_a_run_gets_every_event_whose_wait_it_ends(lab):
    lab.publish(consumer('Asset("a") & Asset("b")'), pause_new=True)
    lab.send("b", "2026-02-01", extra={"n": 1})
    set_paused(lab.store, "d", False)
    lab.send("a", "2026-02-01", extra={"n": 2})
    lab.send("a", "2026-02-01", extra={"n": 3})

    backfill(lab, "2026-02-01", "2026-02-01")

    ((_, (_, extras)),) = lab.results("d")
    assert (sorted(extra["n"] for extra in extras), list(lab.waiting())) == ([1, 2, 3], [])


def test_a_corrected_key_keeps_the_events_that_its_backfill_had(lab):
    lab.publish(consumer('Asset("a") & Asset("b")'), pause_new=True)
    lab.send("a", "2026-02-01", extra={"n": 1}, partition_date="2026-02-01T00:00:00Z")
    lab.send("b", "2026-02-01", extra={"n": 2}, partition_date="2026-02-01T00:00:00Z")
    set_paused(lab.store, "d", False)
    backfill(lab, "2026-02-01", "2026-02-01")

    lab.send("a", "2026-02-01", extra={"n": 3}, partition_date="2026-02-01T00:00:00Z")
    by_hand.fire(lab.store, by_hand.plan_firing(lab.store, "d", "2026-02-01"))
    lab.settle()

    seen = [sorted(extra["n"] for extra in extras) for _, (_, extras) in lab.results("d")]
    assert sorted(seen) == [[1, 2], [2, 3]]


def test_a_run_gets_no_event_whose_key_its_mapper_refuses(lab):
    only = 'partition_mapper_config={Asset("b"): AllowedKeyMapper(["us"])}'
    lab.publish(consumer('Asset("a") | Asset("b")', more=only), pause_new=True)
    lab.send("a", "eu", extra={"n": 1})
    lab.send("b", "eu", extra={"n": 2})
    set_paused(lab.store, "d", False)

    backfill(lab, "2026-01-01", "2026-12-31")

    assert dict(lab.results("d")) == {"eu": [None, [{"n": 1}]]}


def test_cancelling_starts_no_more(planning):
    number = start(planning, "2026-02-01", "2026-02-03", "any", max_active_runs=1)
    planning.stack.wait_until_idle()
    backfills.cancel_backfill(planning.store, number)
    planning.settle()
    view = backfills.show_backfill(planning.store, number)
    assert progress(view) == {"state": "cancelled", "created": 1, "failed": 1}


@pytest.mark.long
def test_a_key_whose_events_and_run_have_expired_runs_anew_and_refuses_its_events(lab):
    lab.publish(PRODUCER + consumer())
    # An asset's newest event never expires, so there are two.
    backfill(lab, "2026-02-01", "2026-02-02", "producer", max_active_runs=1)
    lab.settle()
    runtime, db = lab.stack.runtime, lab.store.db
    lab.stack.clock.jump_to(NOW + timedelta(days=3))
    brief = replace(runtime.settings, run_retention_days=1, event_retention_days=1)
    with mock.patch.object(runtime, "_settings", brief):
        for run in [*db.records(Run, Kind.RUN, "producer"), *db.records(Run, Kind.RUN, "d")]:
            expire_run(Agenda(lab.store, {}, 60), run)
        _, entry = latest_entries(lab.store, link_owner("a"), 2)
        expire_event(Agenda(lab.store, {}, 60), db.get(StoredEvent, event_key(entry.event_id)))

    view = backfill(lab, "2026-02-01", "2026-02-01", reprocess_behavior="completed")

    assert progress(view) == {"state": "failed", "created": 1, "failed": 1}
    (run,) = (run for run in lab.runs("d") if run.run_type == "backfill")
    assert run.partition_date == datetime(2026, 1, 31, 15, tzinfo=UTC)
    assert "triggering_asset_events would be incomplete" in run.tasks[0].reason
