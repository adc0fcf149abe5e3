import json
from datetime import datetime

import pytest

from stillair.errors import StillairError
from stillair.operations.dags.dates import bounds_in_zone
from tests.api.support import Client
from tests.operating import Desk


@pytest.mark.parametrize(
    ("given", "zone", "first", "last"),
    [
        ("2026-03-01", "UTC", "2026-03-01T00:00Z", "2026-03-01T23:59:59.999999Z"),
        ("2026-03-01", "+05:30", "2026-02-28T18:30Z", "2026-03-01T18:29:59.999999Z"),
        ("2026-03-29", "Europe/Paris", "2026-03-28T23:00Z", "2026-03-29T21:59:59.999999Z"),
        ("2026-09-06", "America/Santiago", "2026-09-06T04:00Z", "2026-09-07T02:59:59.999999Z"),
        ("2026-03-01T00:00", "Asia/Tokyo", "2026-02-28T15:00Z", "2026-02-28T15:00Z"),
        ("2026-03-01T06:00+01:00", "Asia/Tokyo", "2026-03-01T05:00Z", "2026-03-01T05:00Z"),
        ("2026-10-25T02:30", "Europe/Paris", "2026-10-25T00:30Z", "2026-10-25T01:30Z"),
    ],
)
def test_bounds_are_read_in_the_zone(given, zone, first, last):
    assert bounds_in_zone(given, given, zone) == (datetime.fromisoformat(first), datetime.fromisoformat(last))


def test_either_bound_may_be_left_out():
    assert bounds_in_zone(None, None, "UTC") == (None, None)


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ("yesterday", None, "'yesterday' cannot be read"),
        ("", None, "'' cannot be read"),
        (None, "9999-12-31", "cannot be read"),
        ("2026-03-02", "2026-03-01", "is after the end"),
    ],
)
def test_bad_bounds_are_refused(start, end, message):
    with pytest.raises(StillairError, match=message):
        bounds_in_zone(start, end, "UTC")


PARTITIONED = """
def partitioned(dag_id, schedule):
    with DAG(dag_id, schedule=schedule):
        EmptyOperator(task_id="work")

def consumer(dag_id, asset, mapper):
    partitioned(dag_id, PartitionedAssetTimetable(assets=Asset(asset), default_partition_mapper=mapper))

partitioned("cron", CronPartitionTimetable("0 0 * * *", timezone="Asia/Taipei", key_format="%Y-%m-%d"))
consumer("mapped", "hours", StartOfDayMapper(timezone="Europe/Paris"))
consumer("same", "days", IdentityMapper())
"""


@pytest.mark.long
def test_a_date_names_the_same_partition_in_every_command_and_route(new_lab):
    lab = new_lab(start_at=datetime.fromisoformat("2026-04-10T00:00Z"), execute=False)
    desk, api, days = Desk(lab), Client(lab), ["2026-03-28", "2026-03-29", "2026-03-30"]
    lab.publish(PARTITIONED)
    for dag_id in ("cron", "mapped"):
        desk.do("backfill", "create", "--dag-id", dag_id, "--from-date", days[0], "--to-date", days[-1])
    lab.send("days", days[0])
    for day in days[1:]:
        lab.send("days", day, partition_date=f"{day}T00:00+09:00")

    for dag_id in ("cron", "mapped", "same"):
        ids, address = {run.partition_key: run.run_id for run in lab.runs(dag_id)}, f"/api/v2/dags/{dag_id}"
        # Paris's clocks change on the 29th.
        for day in days:
            clear = {"start_date": day, "end_date": day, "only_failed": False}
            planned = [
                *desk.ask("runs", "clear", dag_id, "-s", day, "-e", day, "--dry-run")["runs"],
                *desk.ask("tasks", "clear", dag_id, "-s", day, "-e", day, "--dry-run")["runs"],
                *desk.ask("runs", "mark", dag_id, day, "failed", "--dry-run")["runs"],
            ]
            listed = [
                *api.get(f"{address}/dagRuns", partition_date_gte=day, partition_date_lte=day)["dag_runs"],
                *api.ok("POST", f"{address}/clearTaskInstances", clear)["task_instances"],
            ]
            found = [each["run_id"] for each in planned] + [each["dag_run_id"] for each in listed]
            assert found == [ids[day]] * 5, (dag_id, day)

    assert desk.ask("why", "cron", "20260329")["subject"]["partition_key"] == "2026-03-29"

    lab.stack.clock.jump_to(datetime.fromisoformat("2026-04-10T22:30Z"))
    event_id = lab.send("hours", "2026-04-10T23:00:00")
    arrived = desk.ask("events", "replay", "mapped", "hours", "--from", "2026-04-11", "--dry-run")["events"]
    assert [each["id"] for each in arrived] == [event_id]


def test_a_run_is_found_by_the_date_that_it_was_triggered_for(new_lab):
    lab = new_lab(start_at=datetime.fromisoformat("2026-11-10T00:00Z"), execute=False)
    desk = Desk(lab)
    lab.publish("""
        import pendulum
        for dag_id, zone in (("west", "America/New_York"), ("east", "Asia/Tokyo")):
            with DAG(dag_id, start_date=pendulum.datetime(2026, 1, 1, tz=zone)):
                EmptyOperator(task_id="work")
        """)

    for dag_id, given, logical_date in [
        # Either way, `ds` is the date that was given.
        ("west", "2026-03-01", "2026-03-01T05:00Z"),
        ("east", "2026-03-01", "2026-03-01T00:00Z"),
        ("west", "2026-03-02T06:00", "2026-03-02T11:00Z"),
    ]:
        run = desk.ask("dags", "trigger", dag_id, "-l", given)
        assert datetime.fromisoformat(run["logical_date"]) == datetime.fromisoformat(logical_date)
        assert desk.ask("dags", "state", dag_id, given)["run_id"] == run["run_id"]
        cleared = desk.ask("runs", "clear", dag_id, "-s", given, "-e", given, "--dry-run")["runs"]
        assert [each["run_id"] for each in cleared] == [run["run_id"]]
        assert (
            Client(lab).call("POST", f"/api/v2/dags/{dag_id}/dagRuns", {"logical_date": given}).status == 409
        )

    desk.ask("dags", "trigger", "west", "-l", "2026-03-02T07:00")
    assert "has 2 runs for 2026-03-02" in desk.refusal("runs", "mark", "west", "2026-03-02", "failed")
    desk.ask("dags", "trigger", "west", "-l", "2026-11-01T01:30-05:00", "-r", "repeated_hour")
    assert desk.ask("dags", "state", "west", "2026-11-01T01:30")["run_id"] == "repeated_hour"
    for far in ("0001-01-01T00:00Z", "9999-12-31T23:00Z"):
        assert "year from 1900 to 2999" in desk.refusal("dags", "trigger", "west", "-l", far)


def test_a_partition_is_named_by_its_key_or_its_date_in_every_command(new_lab):
    lab = new_lab(start_at=datetime.fromisoformat("2026-12-30T00:00Z"), execute=False)
    desk, key, day = Desk(lab), "2026-12-21 (W52)", "2026-12-21"
    lab.publish("""
        mapper = StartOfWeekMapper(input_format="%Y-%m-%d")
        schedule = PartitionedAssetTimetable(assets=Asset("days"), default_partition_mapper=mapper)
        with DAG("weekly", schedule=schedule):
            EmptyOperator(task_id="work")
        """)
    lab.send("days", "2026-12-22", extra={"rows": 1})
    (first,) = (run.run_id for run in lab.runs("weekly"))
    assert desk.ask("runs", "mark", "weekly", key, "failed", "--dry-run")["runs"][0]["run_id"] == first
    lab.send("days", "2026-12-22")
    (second,) = {run.run_id for run in lab.runs("weekly")} - {first}

    for name in (key, day):
        shown = desk.invoke("runs", "show", "weekly", name, "--json")
        assert json.loads(shown.stdout)["run_id"] == second
        assert "This is the newest" in shown.stderr
        refusal = " ".join(desk.refusal("runs", "mark", "weekly", name, "failed").split())
        assert f"{second} (success) and {first} (success)" in refusal
        assert desk.ask("why", "weekly", name)["subject"]["partition_key"] == key
        assert desk.ask("why", "weekly", "--run", name)["subject"]["run_id"] == second
        assert desk.ask("partitions", "show", "weekly", name)["partition_key"] == key


@pytest.mark.long
def test_a_missing_or_needless_key_is_warned_of(new_lab):
    lab = new_lab(start_at=datetime.fromisoformat("2026-04-10T01:00Z"), execute=False)
    desk = Desk(lab)
    lab.publish("""
        with DAG("cron", schedule=CronPartitionTimetable("0 0 * * *", timezone="UTC", key_format="%Y-%m-%d")):
            EmptyOperator(task_id="work", outlets=[Asset("made")])
        with DAG("keyed", schedule=PartitionedAssetTimetable(assets=Asset("days"))):
            EmptyOperator(task_id="work")
        with DAG("plain", schedule=[Asset("whole")]):
            EmptyOperator(task_id="work")
        """)

    def said(*words):
        result = desk.invoke(*words)
        assert result.exit_code == 0, result.output
        return " ".join(result.stderr.split())

    for words, key in [
        (("dags", "trigger", "cron"), "2026-03-01"),
        (("assets", "materialize", "made"), "2026-03-02"),
    ]:
        assert "give --partition-key" in said(*words)
        assert "warning" not in said(*words, "--partition-key", key)
        assert desk.ask("runs", "show", "cron", key)["partition_key"] == key
    assert "partitions fire keyed KEY" in said("dags", "trigger", "keyed")
    assert "warning" not in said("dags", "trigger", "plain")

    assert "Give it a key" in said("events", "send", "days")
    assert "Leave the key out" in said("events", "send", "whole", "--key", "a")
    for words in (["days", "--key", "a"], ["whole"], ["made"]):
        assert "warning" not in said("events", "send", *words)
    (file := desk.here / "events").write_text('{"asset": "days", "partition_key": "b"}\n{"asset": "days"}')
    assert "line 2: Each of days's consumers (keyed)" in said("events", "send", "--file", file)

    assert said("dags", "list") == ""
    lab.publish("import no_such_module", file="broken.py", allow_errors=True)
    assert "1 file failed to load. See why with: stillair dags list-import-errors" in said("dags", "list")
