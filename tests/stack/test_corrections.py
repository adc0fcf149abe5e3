"""A corrected key makes stale all that was built from it, and a refresh heals that."""

import pytest

from tests.operating import Desk
from tests.stack.pipelines import FIRST, SECOND, finished, stale

DAY, MONTH = (1, "day", FIRST), (2, "month", "2026-03")
REPORT = """
both = {hourly: by_day, daily: IdentityMapper()}
with DAG("report", schedule=PartitionedAssetTimetable(hourly & daily, both)):
    PythonOperator(task_id="t", python_callable=lambda partition_key: note("report", partition_key))

with DAG("copy", schedule=PartitionedAssetTimetable(daily)):
    PythonOperator(task_id="t", python_callable=lambda partition_key: note("copy", partition_key))
"""
QUIET = "refresh_after=timedelta(minutes=3)"


def correct(lab, day=FIRST, hour=5, rides=10):
    return lab.send("hourly", f"{day}T{hour:02}:00:00", extra={"rides": rides})


@pytest.mark.long
def test_one_corrected_hour_makes_one_day_and_one_month_stale_and_a_refresh_two_runs(lab):
    desk = finished(lab)
    assert stale(desk) == []
    event_id = correct(lab)

    assert stale(desk) == [DAY, MONTH]
    assert lab.waiting() == {}
    assert desk.journal() == []

    desk.do("partitions", "refresh")
    assert desk.journal() == [f"day {FIRST}", "month 2026-03 57"]
    assert (stale(desk), lab.waiting(), lab.fates(event_id)) == ([], {}, {("day", "consumed")})
    first, _, again = lab.runs("day")
    assert (again.partition_date, again.date_verdict) == (first.partition_date, first.date_verdict)

    # The next refresh keeps the first correction, and a day that fails holds the month until it is cleared.
    correct(lab, hour=6, rides=100)
    desk.set("broken")
    desk.do("partitions", "refresh")
    assert (stale(desk), len(desk.journal())) == ([DAY, MONTH], 2)
    (desk.here / "broken").unlink()
    desk.do("tasks", "clear", "day", "--only-failed")
    assert desk.journal()[2:] == [f"day {FIRST}", "month 2026-03 156"]
    assert (stale(desk), lab.store.db.due()) == ([], [])


@pytest.mark.long
def test_a_burst_makes_the_same_two_runs_by_itself(lab):
    desk = finished(lab, day=QUIET, month=QUIET)
    for hour in range(10):
        correct(lab, hour=hour // 2, rides=hour + 1)
        lab.pass_minutes(hour % 2)
    assert (stale(desk), desk.journal()) == ([DAY, MONTH], [])

    lab.settle(with_future_ticks=True)
    assert desk.journal() == [f"day {FIRST}", f"month 2026-03 {43 + 2 + 4 + 6 + 8 + 10}"]
    assert stale(desk) == []


@pytest.mark.long
def test_each_runs_once_however_many_ways_lead_to_it(lab):
    desk = finished(lab, more=REPORT)
    correct(lab)
    correct(lab, SECOND)
    assert stale(desk, "day", SECOND) == [
        (1, "day", SECOND),
        (2, "copy", SECOND),
        MONTH,
        (2, "report", SECOND),
    ]

    desk.do("partitions", "refresh", "day", SECOND)
    assert sorted(desk.journal()) == [f"{name} {SECOND}" for name in ("copy", "day", "report")]
    assert stale(desk, "month") == [DAY, MONTH]

    desk.do("partitions", "refresh", "month")
    assert sorted(desk.journal()[3:]) == [f"copy {FIRST}", f"day {FIRST}", "month 2026-03 66"]
    assert stale(desk) == [(1, "report", FIRST)]
    assert "is not stale" in desk.refusal("partitions", "refresh", "day", FIRST)
    assert f"Did you mean '{SECOND}'" in desk.refusal("partitions", "refresh", "day", "2026-3-02")


@pytest.mark.long
def test_staleness_also_ends_by_a_clear_a_drop_or_a_delete(lab):
    desk = finished(lab)
    correct(lab)
    assert "stale only through" in desk.refusal("partitions", "drop", "month", "2026-03")
    desk.do("partitions", "drop", "day", FIRST)
    assert (stale(desk), desk.journal(), lab.waiting()) == ([], [], {})

    correct(lab)
    desk.do("runs", "clear", "day", "--partition-key", FIRST)
    assert stale(desk) == [(1, "month", "2026-03")]

    # The month misses the day's new event, and is stale for that.
    desk.do("partitions", "drop", "month", "2026-03")
    correct(lab)
    desk.ask("dags", "pause", "month")
    desk.do("partitions", "fire", "day", FIRST)
    assert stale(desk) == [(1, "month", "2026-03")]

    desk.do("partitions", "drop", "month", "2026-03")
    correct(lab, SECOND)
    assert stale(desk) == [(1, "day", SECOND), MONTH]
    desk.do("dags", "delete", "day")
    assert stale(desk) == []


def test_a_new_key_is_no_correction_where_many_keys_map_to_one(lab):
    lab.publish("""
        schedule = PartitionedAssetTimetable(Asset("a") & Asset("b"), None, StartOfDayMapper())
        with DAG("pair", schedule=schedule):
            EmptyOperator(task_id="t")
    """)
    for asset, hour in (("a", 1), ("b", 1), ("a", 2), ("a", 2)):
        lab.send(asset, f"{FIRST}T0{hour}:00:00")
    assert stale(Desk(lab)) == []

    lab.send("a", f"{FIRST}T01:00:00")
    assert stale(Desk(lab)) == [(1, "pair", FIRST)]

    # But it is one for a run that went without its asset.
    lab.send("a", f"{SECOND}T01:00:00")
    Desk(lab).do("partitions", "fire", "pair", SECOND)
    lab.send("b", f"{SECOND}T02:00:00")
    assert stale(Desk(lab)) == [(1, "pair", FIRST), (1, "pair", SECOND)]


@pytest.mark.long
def test_a_refresh_gives_a_paused_consumer_its_sources_new_events(lab):
    desk = finished(lab)
    correct(lab)
    desk.ask("dags", "pause", "month")
    desk.ask("partitions", "refresh", "--yes")
    desk.await_note(f"day {FIRST}")
    lab.stack.wait_until_idle()
    assert desk.ask("dags", "unpause", "month", "--no-replay")["missed"] == 0
    lab.settle()
    assert (desk.journal(), stale(desk)) == ([f"day {FIRST}", "month 2026-03 57"], [])

    # What it missed outside a refresh is for a person to replay.
    correct(lab, rides=20)
    desk.ask("dags", "pause", "month")
    desk.do("partitions", "fire", "day", FIRST)
    (month,) = desk.ask("partitions", "refresh", "--dry-run")["partitions"]
    assert "Replay them first" in month["note"]


def test_a_refresh_has_the_members_that_any_of_the_periods_runs_took(lab):
    lab.publish("""
        weeks = StartOfWeekMapper(input_format="%Y-%m-%d")
        mapper = RollupMapper(upstream_mapper=weeks, window=WeekWindow(), wait_policy=MinimumCount(2))
        with DAG("week", schedule=PartitionedAssetTimetable(Asset("a"), None, mapper)):
            @task
            def add_up(dag_run):
                return {each.partition_key[-1]: each.extra["n"] for each in dag_run.consumed_asset_events}
            add_up()
    """)
    lab.send("a", *(f"2026-03-0{day}" for day in (2, 3, 4, 5)), extra={"n": 1})
    lab.send("a", "2026-03-02", extra={"n": 9})
    desk = Desk(lab)
    assert "DAG id is empty" in desk.refusal("partitions", "refresh", "", "--yes")

    desk.do("partitions", "refresh")
    assert [run.tasks[0].return_value for run in lab.runs()] == [
        {"2": 1, "3": 1},
        {"4": 1, "5": 1},
        {"2": 9, "3": 1, "4": 1, "5": 1},
    ]
