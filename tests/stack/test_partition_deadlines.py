"""What happens to a partition that waits too long, by its deadline or by hand."""

from datetime import UTC, datetime, timedelta

import pytest

from stillair import PartitionDeadline, PartitionedAssetTimetable
from stillair.errors import DefinitionError
from stillair.operations.dags import state as dags
from stillair.operations.doctor import examine
from stillair.operations.partitions import by_hand
from stillair.sdk.assets.assets import Asset
from tests.harness import stillair
from tests.monitoring.listening import findings
from tests.operating import Desk

START = datetime(2026, 3, 7, 12, tzinfo=UTC)
# New York's clocks go forward on the 8th, so its day ends at 04:00 UTC, and the one before at 05:00.
SHIFTS = """
by_day = StartOfDayMapper(timezone="America/New_York", input_format="%Y-%m-%dT%H")
class Shifts(Window):
    expected_decoded_type = datetime
    def to_upstream(self, day):
        return [day.replace(hour=hour) for hour in (6, 14, 22)]
mapper = RollupMapper(upstream_mapper=by_day, window=Shifts())
with DAG("day", schedule=PartitionedAssetTimetable(Asset("shift"), None, mapper, deadline=DEADLINE)):
    @task
    def add_up(dag_run):
        return len(dag_run.consumed_asset_events), dag_run.missing_partition_keys
    add_up()
"""


def start(new_lab, then):
    desk = Desk(new_lab(start_at=START))
    desk.publish(
        SHIFTS.replace("DEADLINE", f"PartitionDeadline(timedelta(hours=2), {then!r})" if then else "None")
    )
    desk.lab.send("shift", "2026-03-07T06", "2026-03-07T14")
    return desk, desk.lab


def go_to(lab, day, hour, minute=0):
    lab.stack.clock.jump_to(datetime(2026, 3, day, hour, minute, tzinfo=UTC) - timedelta(minutes=1))
    lab.pass_minutes()


def fire(lab, dag_id, key):
    """By the stack's clock: the command would date the run today, and all deadlines till then would pass."""
    by_hand.fire(lab.store, by_hand.plan_firing(lab.store, dag_id, key))
    lab.settle()


def missed(lab):
    return [each["partition_key"] for each in lab.logs if each.get("action") == "deadline_missed"]


def test_it_runs_with_what_has_come_and_a_late_key_heals_it(new_lab):
    desk, lab = start(new_lab, "run")
    go_to(lab, 8, 6, 58)
    assert lab.runs() == []
    go_to(lab, 8, 7)
    assert lab.results("day") == [("2026-03-07", [2, {"shift": ["2026-03-07T22"]}])]

    lab.send("shift", "2026-03-07T22")
    go_to(lab, 9, 5, 58)
    desk.do("partitions", "refresh")
    assert (lab.runs()[-1].tasks[0].return_value, missed(lab)) == ([3, {}], ["2026-03-07"])

    go_to(lab, 9, 6)
    empty = next(run for run in lab.runs() if run.partition_key == "2026-03-08")
    assert (empty.tasks[0].return_value, empty.partition_date) == (
        [0, {"shift": []}],
        datetime(2026, 3, 8, 5, tzinfo=UTC),
    )


def test_an_alert_comes_once_and_stands_until_the_wait_is_over(new_lab):
    desk, lab = start(new_lab, "alert")
    go_to(lab, 9, 6)
    go_to(lab, 9, 7)
    assert sorted(missed(lab)) == ["2026-03-07", "2026-03-08"]
    found = examine(lab.store, None)
    late = " ".join(each.model_dump_json() for each in found if each.check == "deadlines")
    assert "stillair why day 2026-03-07 " in late
    assert "shift has 2 of the 3 keys needed" in late
    assert "shift has no event yet" in late

    lab.send("shift", "2026-03-07T22")
    desk.do("partitions", "drop", "day", "2026-03-08")
    assert lab.results("day") == [("2026-03-07", [3, {}])]
    assert "deadlines" not in findings(lab)


def test_one_that_is_given_up_never_runs_unless_it_is_fired(new_lab):
    desk, lab = start(new_lab, "give_up")
    event_id = lab.send("shift", "2026-03-07T06")
    go_to(lab, 8, 7)
    assert (lab.waiting(), lab.fates(event_id)) == ({}, {("day", "dropped")})

    lab.send("shift", "2026-03-07T22")
    go_to(lab, 8, 9)
    assert (lab.runs(), missed(lab)) == ([], ["2026-03-07"])

    fire(lab, "day", "2026-03-07")
    assert (lab.results("day"), lab.fates(event_id)) == ([("2026-03-07", [3, {}])], {("day", "consumed")})
    assert "has nothing waiting" in desk.refusal("partitions", "fire", "day", "2026-03-07")


def test_a_new_deadline_applies_to_what_waits_and_none_passes_during_a_pause(new_lab):
    desk, lab = start(new_lab, None)
    desk.publish(SHIFTS.replace("DEADLINE", "PartitionDeadline(timedelta(hours=2), 'run')"))
    desk.ask("dags", "pause", "day")
    go_to(lab, 10, 12)
    dags.set_paused(lab.store, "day", False)
    lab.pass_minutes(4)
    assert lab.runs() == []

    lab.pass_minutes(2)
    assert [run.partition_key for run in lab.runs()] == missed(lab) == ["2026-03-07"]


def test_a_run_that_is_fired_with_no_date_says_so_apart_from_the_commands_answer(lab):
    lab.publish("""
        a, b, c = map(Asset, "abc")
        days = {a: StartOfDayMapper(), b: StartOfDayMapper(timezone="Asia/Tokyo")}
        with DAG("both", schedule=PartitionedAssetTimetable(a & b & c, days)):
            EmptyOperator(task_id="t")
    """)
    for asset in "ab":
        lab.send(asset, "2026-03-07T01:00:00")

    done = stillair("partitions", "fire", "both", "2026-03-07", "--yes", env=lab.stack.environment)
    assert done.returncode == 0, done.stderr
    assert "date_undecided" in done.stderr and "date_undecided" not in done.stdout


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: PartitionDeadline(3600), "Give a timedelta"),
        (lambda: PartitionDeadline(timedelta(hours=-1)), "not negative"),
        (lambda: PartitionDeadline(timedelta(), "skip"), "'alert', 'run' or 'give_up'"),
        (lambda: PartitionedAssetTimetable(Asset("a"), deadline=timedelta()), "Give PartitionDeadline"),
        (lambda: PartitionedAssetTimetable(Asset("a"), refresh_after=True), "refresh_after is True"),
    ],
)
def test_a_wrong_setting_is_refused_with_the_fix(build, words):
    with pytest.raises(DefinitionError, match=words):
        build()
