"""One partition. The first two tests read what the real scheduler has stored."""

import pytest

from stillair import FanOutMapper, StartOfWeekMapper, WeekWindow
from stillair.operations.partitions.states import keys_fed_by
from tests.calendars.archive import NOW
from tests.operating import Desk
from tests.stack.pipelines import FIRST, SECOND, pipeline, send_hours

RUNTIME = """
with DAG("lands", schedule=PartitionedAtRuntime()):
    @task(outlets=[Asset("files")])
    def land(outlet_events):
        outlet_events[Asset("files")].add_partitions(["eu", "us"])
    land()

picky = PartitionedAssetTimetable(Asset("files"), default_partition_mapper=AllowedKeyMapper(["eu"]))
with DAG("picky", schedule=picky):
    EmptyOperator(task_id="t")
"""


def family(detail):
    return [
        (each["parent"] and each["parent"]["dag_id"], each["dag_id"], each["partition_key"], each["state"])
        for each in detail["descendants"]
    ]


@pytest.mark.long
def test_a_day_that_waits_is_fired_corrected_and_refreshed(lab):
    desk = Desk(lab)
    desk.publish(pipeline())

    def show(name, key):
        return desk.ask("partitions", "show", name, key)

    send_hours(lab, FIRST, skip=range(2, 24))
    waiting = show("day", FIRST)
    assert (waiting["state"], waiting["have"], waiting["needed"], waiting["runs"]) == ("waiting", 2, 24, [])
    assert waiting["missing"]["hourly"][::21] == [f"{FIRST}T02:00:00", f"{FIRST}T23:00:00"]
    assert [each["outcome"] for each in waiting["events"]] == ["waiting"] * 2

    lab.send("hourly", f"{SECOND}T00:00:00", "2026-03-03T00:00:00")
    for verb, key in (("fire", FIRST), ("fire", SECOND), ("drop", "2026-03-03")):
        desk.do("partitions", verb, "day", key)
    assert show("day", FIRST)["missing"] == waiting["missing"]
    assert [each["outcome"] for each in show("day", "2026-03-03")["events"]] == ["dropped"]

    hour = f"{FIRST}T01:00:00"
    lab.send("hourly", hour)
    calendar = desk.ask("partitions", "day", "--from", FIRST, "--to", "2026-03-04")["partitions"]
    assert [each["state"] for each in calendar] == ["stale", "done", "given_up", "never_seen"]
    corrected = show("hourly", hour)
    assert [each["is_correction"] for each in corrected["events"]] == [False, True]
    assert family(corrected) == [(None, "day", FIRST, "stale"), ("day", "month", "2026-03", "stale")]
    assert (
        f"Descendants (2)\n  ~ day {FIRST}   stale\n    ~ month 2026-03  stale\n"
        in desk.invoke("partitions", "show", "hourly", hour).stdout
    )

    desk.do("partitions", "refresh")
    healed = show("day", FIRST)
    first, again = (each["run_id"] for each in healed["runs"])
    assert [(each["cause"], each["state"]) for each in healed["runs"]] == [
        ("hand", "success"),
        ("refresh", "success"),
    ]
    assert [(each["run_id"], each["is_correction"]) for each in healed["events"]] == [
        *[(first, False)] * 2,
        (again, True),
    ]
    assert (healed["state"], family(healed)) == ("done", [(None, "month", "2026-03", "done")])
    assert [each["source_run_id"] for each in show("daily", FIRST)["events"]] == [first, again]
    text = desk.invoke("partitions", "show", "day", FIRST).stdout
    assert all(part in text for part in ("in run 2  correction", "1  success, fired by hand", again))


def test_a_dag_that_chooses_keys_as_it_runs_has_those_that_it_emitted(lab):
    desk = Desk(lab)
    desk.publish(RUNTIME)
    run = lab.run("lands")
    lab.send("files", "uk")
    assert [each["partition_key"] for each in desk.ask("partitions", "lands")["partitions"]] == ["eu", "us"]

    taken = desk.ask("partitions", "show", "lands", "eu")
    assert [each["run_id"] for each in taken["runs"]] == [run.run_id]
    assert family(taken) == [(None, "picky", "eu", "done")]
    assert "picky rejected " in desk.invoke("partitions", "show", "files", "us").stdout


def test_a_period_with_no_event_lacks_its_whole_window(archive):
    assert archive.draw("show", "day", "2026-03-01").splitlines()[:7] == [
        "DAG day, partition 2026-03-01",
        "  State   ○ never seen",
        "  Starts  2026-03-01 00:00 Europe/Berlin",
        "",
        "Missing",
        "  rides: 24 keys",
        "    2026-03-01T00  2026-03-01T01  2026-03-01T02  2026-03-01T03  2026-03-01T04",
    ]
    assert archive.ask("show", "day", "2026-03-29")["state"] == "not_due"


def test_a_key_whose_events_have_expired_still_has_its_descendants(archive):
    archive.ran("day", "2025-08-01", at=NOW.replace(year=2025), has_expired=True)
    detail = archive.ask("show", "rides", "2025-08-01T05")
    assert (detail["state"], detail["events"]) == ("done", [])
    assert family(detail) == [(None, "day", "2025-08-01", "done")]


def test_long_lists_are_shortened_and_say_so(archive, monkeypatch):
    monkeypatch.setattr("stillair.operations.partitions.events.MOST_EMITTED_EVENTS", 10)
    for minute in range(12):
        archive.emitted("regions", "eu", at=NOW.replace(minute=minute))
    assert archive.ask("show", "regions", "eu")["truncated"] == ["events"]
    assert "Events (the newest 10)\n  2 earlier: add --all\n" in archive.draw("show", "regions", "eu")
    assert archive.draw("show", "regions", "eu", "--all").count("2026-03-10 12:") == 10


def test_a_key_that_fans_out_past_its_limit_feeds_no_partition():
    def days(most):
        week = StartOfWeekMapper(input_format="%Y-%m-%d")
        mapper = FanOutMapper(upstream_mapper=week, window=WeekWindow(), max_downstream_keys=most)
        return keys_fed_by(mapper, "2026-03-02")

    assert (len(days(7)), days(6)) == (7, [])
