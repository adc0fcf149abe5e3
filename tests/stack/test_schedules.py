from datetime import UTC, datetime, timedelta
from itertools import pairwise

from stillair.operations.dags.state import set_paused

START = datetime(2026, 3, 1, 11, 57, 20, tzinfo=UTC)


def dag(name, arguments):
    return f'with DAG("{name}", {arguments}): EmptyOperator(task_id="t")\n'


def logical_times(lab, dag_id):
    return [run.logical_date.strftime("%d %H:%M") for run in lab.runs(dag_id)]


def test_a_cron_run_starts_at_its_time_and_not_at_the_next_tick(new_lab):
    lab = new_lab(start_at=START, schedulers=3)
    in_berlin = 'start_date=pendulum.datetime(2026, 3, 1, tz="Europe/Berlin")'
    lab.publish("import pendulum\n" + dag("noon", f'schedule="0 13 * * *", {in_berlin}'))
    lab.pass_minutes(2)
    lab.stack.tick()
    assert lab.runs() == []

    lab.stack.clock.jump_to(lab.stack.next_message_time())
    assert lab.stack.clock.now() < datetime(2026, 3, 1, 12, 0, 10, tzinfo=UTC)
    lab.stack.wait_until_idle()

    assert logical_times(lab, "noon") == ["01 12:00"]
    lab.pass_minutes(2)
    assert len(lab.runs()) == 1


def test_after_an_outage_catchup_decides_what_is_made_up(new_lab):
    lab = new_lab(start_at=START)
    hourly = 'schedule="@hourly", start_date=datetime(2026, 3, 1, 12)'
    lab.publish(dag("all", f"{hourly}, catchup=True, max_active_runs=2") + dag("latest", hourly))
    lab.stack.clock.jump_to(START + timedelta(hours=4))
    lab.pass_minutes(1)

    assert logical_times(lab, "all") == ["01 12:00", "01 13:00", "01 14:00", "01 15:00"]
    assert logical_times(lab, "latest") == ["01 15:00"]


def test_a_timedelta_schedule_does_not_drift_when_ticks_are_late(new_lab):
    lab = new_lab(start_at=START)
    lab.publish(dag("d", "schedule=timedelta(minutes=5)"))
    lab.stack.drop_messages = lambda queue, body: True
    lab.pass_minutes(17)

    dates = [run.logical_date for run in lab.runs()]
    assert [date - dates[0] for date in dates] == [timedelta(minutes=minutes) for minutes in (0, 5, 10, 15)]


def test_catchup_keeps_to_max_active_runs_and_passes_over_a_date_that_was_run_by_hand(new_lab):
    lab = new_lab(start_at=START)
    lab.publish(
        """
        with DAG("d", schedule="@daily", start_date=datetime(2026, 2, 24), end_date=datetime(2026, 2, 28),
                 catchup=True, max_active_runs=1, is_paused_upon_creation=True):
            BashOperator(task_id="t", bash_command="true")
        """
    )
    lab.trigger("d", datetime(2026, 2, 26, tzinfo=UTC))
    set_paused(lab.store, "d", False)
    lab.stack.wait_until_idle()

    runs = sorted(lab.runs(), key=lambda run: run.started_at)
    assert [(run.logical_date.day, run.run_type) for run in runs] == [
        (26, "manual"),
        *((day, "scheduled") for day in (24, 25, 27, 28)),
    ]
    assert all(earlier.ended_at <= later.started_at for earlier, later in pairwise(runs))
    assert lab.store.db.due() == []


def test_a_schedule_on_assets_or_time_runs_for_both(new_lab):
    lab = new_lab(start_at=START)
    cron = 'CronTriggerTimetable("0 12 * * *", timezone="UTC")'
    schedule = f'AssetOrTimeSchedule(timetable={cron}, assets=Asset("a"))'
    lab.publish(dag("d", f"schedule={schedule}, start_date=datetime(2026, 3, 1)"))
    lab.send("a")
    lab.pass_minutes(3)

    assert [run.run_type for run in lab.runs()] == ["asset_triggered", "scheduled"]


def test_republishing_keeps_a_tick_and_a_new_schedule_takes_over(new_lab):
    lab = new_lab(start_at=START)
    lab.publish(dag("d", 'schedule="0 12 * * *", start_date=datetime(2026, 3, 1)'))
    lab.stack.clock.jump_to(START + timedelta(minutes=10))
    lab.publish(dag("d", 'schedule="0 12 * * *", start_date=datetime(2026, 3, 1), tags=["edited"]'))
    lab.publish(dag("d", 'schedule="10 12 * * *", start_date=datetime(2026, 3, 1)'))
    lab.pass_minutes(4)

    assert logical_times(lab, "d") == ["01 12:00", "01 12:10"]
