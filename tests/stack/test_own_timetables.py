"""A timetable of the user's own, which only a worker can ask."""

import json
import textwrap
from datetime import UTC, datetime

import pytest

from tests.harness import stillair_here, write_dag
from tests.monitoring.listening import findings
from tests.operating import Desk

WORKDAYS = """
from airflow.timetables.base import DagRunInfo, DataInterval, Timetable
DAY = timedelta(days=1)

class Workdays(Timetable):
    summary = "after each workday"

    def infer_manual_data_interval(self, *, run_after):
        start = run_after.start_of("day").subtract(days=1)
        return DataInterval(start, start + DAY)

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        last = last_automated_data_interval
        start = last.start + DAY if last else restriction.earliest
        while start.weekday() > 4:
            start += DAY
        CHECK
        if restriction.latest and start > restriction.latest:
            return None
        return DagRunInfo.interval(start=start, end=start + DAY)

dates = {"start_date": datetime(2025, 1, 2), "end_date": datetime(2025, 1, 7), "catchup": True}
with DAG("books", schedule=Workdays(), max_active_runs=1, **dates):
    BashOperator(task_id="t", bash_command="echo {{ data_interval_start | ds }} {{ data_interval_end | ds }}")
"""
SOUND = WORKDAYS.replace("CHECK", "")
WORKED = ["2025-01-02", "2025-01-03", "2025-01-06", "2025-01-07"]


def intervals(lab):
    return [value for _, value in lab.results("books")]


def test_the_last_success_has_its_inferred_interval_though_it_was_run_by_hand(lab):
    source = SOUND.replace("{{ data_interval_start | ds }}", "{{ prev_data_interval_start_success | ds }}")
    lab.publish(source.replace("datetime(2025, 1, 7)", "datetime(2025, 1, 2)"))
    lab.settle()
    *_, later = (lab.run("books", datetime(2025, 1, day, 15, tzinfo=UTC)) for day in (5, 9))

    assert later.tasks[0].return_value == "2025-01-04 2025-01-09"


def test_it_schedules_catches_up_infers_and_backfills(lab):
    desk = Desk(lab)
    lab.publish(SOUND)
    lab.settle()

    ends = ["2025-01-03", "2025-01-04", "2025-01-07", "2025-01-08"]
    assert intervals(lab) == [f"{start} {end}" for start, end in zip(WORKED, ends, strict=True)]
    (listed,) = desk.ask("dags", "list")
    assert (listed["schedule"], listed["next_run"]) == ("after each workday", None)

    by_hand = lab.run("books", datetime(2025, 1, 5, 15, tzinfo=UTC))
    assert by_hand.tasks[0].return_value == "2025-01-04 2025-01-05"

    dates = ("--from-date", "2024-12-27", "--to-date", "2024-12-30")
    desk.do("backfill", "create", "--dag-id", "books", *dates)
    assert intervals(lab)[:3] == ["2024-12-27 2024-12-28", "2024-12-30 2024-12-31", "2025-01-02 2025-01-03"]


@pytest.mark.long
def test_one_that_raises_is_named_by_doctor_and_goes_on_where_it_stopped(new_lab):
    lab = new_lab(expect_errors=True)
    desk = Desk(lab)
    desk.publish(WORKDAYS.replace("CHECK", "assert start.day < 6 or is_set('mended'), 'no calendar'"))
    lab.pass_minutes(1)

    assert [each[:10] for each in intervals(lab)] == WORKED[:2]
    assert "no calendar" in findings(lab)["DAG code"].model_dump_json()
    assert {each["action"] for each in lab.errors()} == {"timetable_failed"}

    desk.set("mended")
    lab.pass_minutes(5)
    assert [each[:10] for each in intervals(lab)] == WORKED
    assert "DAG code" not in findings(lab)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("", None),
        ("return start", "Workdays gave a DateTime. Return a DagRunInfo, or None."),
        ("start = restriction.earliest", "Return a later one."),
    ],
)
def test_it_is_previewed_with_no_stack(tmp_path, fault, complaint):
    result = stillair_here("dags", "next", write_dag(tmp_path, WORKDAYS.replace("CHECK", fault)), "--json")

    dates = [run["logical_date"][:10] for run in json.loads(result.stdout)["books"]]
    assert (result.returncode, dates) == ((1, []) if complaint else (0, WORKED))
    assert (complaint or "") in " ".join(result.stderr.split())


def test_one_that_has_no_next_run_is_asked_again_by_the_stacks_clock(new_lab):
    lab = new_lab(start_at=datetime(2025, 1, 4, tzinfo=UTC))
    waiting = "if datetime.now() < datetime(2025, 1, 4, 0, 10): return None"
    lab.publish(WORKDAYS.replace("CHECK", waiting))
    lab.settle()
    assert lab.runs() == []

    lab.pass_minutes(16)
    assert [each[:10] for each in intervals(lab)] == WORKED[:2]


def test_overriding_what_a_built_in_timetable_never_calls_is_an_error(tmp_path):
    source = """
    class NoHolidays(CronDataIntervalTimetable):
        def _get_next(self, current): ...

    class Helped(Workdays):
        def _get_next(self, current): ...

    skipping = DAG("skipping", schedule=NoHolidays("@daily", "UTC"))
    helped = DAG("helped", schedule=Helped())
    """
    file = write_dag(tmp_path, SOUND + textwrap.dedent(source))
    report = json.loads(stillair_here("dags", "check", file, "--json").stdout)

    (error,) = report["errors"]
    assert (error["dag_id"], report["warnings"]) == ("skipping", [])
    assert "NoHolidays._get_next is never called" in error["message"]
