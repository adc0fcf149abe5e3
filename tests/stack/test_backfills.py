"""Backfills on the whole stack."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from stillair.engine.tries import RunFacts
from stillair.errors import LimitError, NotFoundError, StillairError
from stillair.operations.dags import deleting
from stillair.operations.dags.state import read_head, set_paused
from stillair.operations.runs import backfills
from stillair.operations.runs.backfills import BackfillOptions
from stillair.operations.stack import pools
from stillair.records.backfills import Backfill, Counts
from stillair.records.gates import Gate, with_its_shards
from stillair.records.keys import Kind
from stillair.records.messages import Wake
from stillair.records.runs import Run
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.backfills import CANCEL, advance_backfill
from tests.harness import hours, states_of

NOW = datetime(2026, 3, 1, 11, 57, 20, tzinfo=UTC)
# The schedule itself starts nothing while a test runs.
LATER = "start_date=datetime(2030, 1, 1)"
DAILY = f'schedule="@daily", {LATER}'


@pytest.fixture
def lab(new_lab):
    return new_lab(start_at=NOW, schedulers=3)


def dag(arguments=DAILY, task='EmptyOperator(task_id="t")', name="d"):
    return f'with DAG("{name}", {arguments}): {task}\n'


def returning(expression, arguments=""):
    return f'PythonOperator(task_id="t", python_callable=lambda **c: {expression}, {arguments})'


def plan(lab, first, last, dag_id="d", conf=None, **options):
    return backfills.plan_backfill(lab.store, dag_id, first, last, BackfillOptions(**options), conf or {})


def start(lab, *arguments, **options):
    return backfills.start_backfill(lab.store, plan(lab, *arguments, **options)).id


def backfill(lab, *arguments, **options):
    """Wakes alone must see it through: the clock does not move."""
    number = start(lab, *arguments, **options)
    lab.stack.wait_until_idle()
    return backfills.show_backfill(lab.store, number)


def progress(view):
    counts = ("created", "redone", "passed_over", "succeeded", "failed", "active")
    return {"state": view.state} | {name: count for name in counts if (count := getattr(view, name))}


def stored_runs(lab):
    return sorted(lab.store.db.records(Run, Kind.RUN, "d"), key=lambda run: run.facts.run_after)


def most_at_once(runs):
    return max(sum(other.started_at <= run.started_at < other.ended_at for other in runs) for run in runs)


def assert_nothing_is_held(lab):
    table = lab.stack.runtime.settings.table("runs")
    pages = lab.stack.runtime.client("dynamodb").get_paginator("scan").paginate(TableName=table)
    items = [(item["pk"]["S"].partition("#")[0], item) for page in pages for item in page["Items"]]
    gates = [Gate.model_validate_json(item["body"]["S"]) for kind, item in items if kind == Kind.GATE]
    gates = [with_its_shards(lab.store.db, gate) for gate in gates]
    assert gates and [gate for gate in gates if gate.used or gate.waiting] == []
    assert Kind.WAITER not in dict(items)
    assert [key for _, key in lab.store.db.due() if key.kind is not Kind.DAG] == []


@pytest.mark.long
def test_a_year_of_a_daily_dag_gives_one_run_for_each_day_of_its_zone(lab):
    in_berlin = 'start_date=pendulum.datetime(2030, 1, 1, tz="Europe/Berlin")'
    lab.publish("import pendulum\n" + dag(f'schedule="@daily", max_active_runs=1, {in_berlin}'))
    head = read_head(lab.store, "d")

    view = backfill(lab, "2025-01-01", "2025-12-31")

    assert progress(view) == {"state": "success", "created": 365, "succeeded": 365}
    new_year = datetime(2025, 1, 1, tzinfo=ZoneInfo("Europe/Berlin"))
    days = [(new_year + timedelta(days=day)).astimezone(UTC) for day in range(365)]
    assert [(run.facts.run_id, run.facts.logical_date, run.facts.run_type) for run in stored_runs(lab)] == [
        (f"backfill__{day.isoformat()}", day, "backfill") for day in days
    ]
    assert read_head(lab.store, "d") == head
    assert_nothing_is_held(lab)


@pytest.mark.long
def test_cancelling_a_year_midway_stops_its_tasks_and_leaves_no_slot_held(lab, tmp_path):
    pools.set_pool(lab.store, "narrow", 2)
    command = f"touch {tmp_path}/started{{{{ ds }}}}; [[ {{{{ ds }}}} < 2025-01-04 ]] || sleep 600"
    tasks = (
        f'BashOperator(task_id="t", bash_command="{command}", pool="narrow") >> EmptyOperator(task_id="u")'
    )
    lab.publish(dag(f"{DAILY}, concurrency=3", tasks))
    number = start(lab, "2025-01-01", "2025-12-31", max_active_runs=5)
    while len(list(tmp_path.glob("started*"))) < 5 or backfills.show_backfill(lab.store, number).created < 8:
        time.sleep(0.05)

    assert backfills.cancel_backfill(lab.store, number).state == "cancelling"
    lab.settle()

    view = backfills.show_backfill(lab.store, number)
    assert progress(view) == {"state": "cancelled", "created": 8, "succeeded": 3, "failed": 5}
    assert [run.state for run in lab.runs()] == ["success"] * 3 + ["failed"] * 5
    assert states_of(lab.runs()[3])["t"] == "failed"
    assert {run.reason for run in lab.runs()[3:]} == {"The run's backfill was cancelled."}
    assert_nothing_is_held(lab)


@pytest.mark.parametrize("reason", [CANCEL.reason, "Its backfill was cancelled."])
def test_a_run_that_either_release_has_cancelled_is_not_cancelled_again(lab, reason):
    lab.publish(dag())
    facts = RunFacts(dag_id="d", run_id="r", run_type="backfill", run_after=NOW)
    cancel = CANCEL.model_copy(update={"reason": reason})
    run = Run(facts=facts, version=read_head(lab.store, "d").version, amendments=[cancel])
    backfill = Backfill(
        id=1,
        dag_id="d",
        plan="",
        options=BackfillOptions(),
        counts=Counts(planned=1, created=1),
        active=["r"],
        is_cancelled=True,
        **dict.fromkeys(("from_date", "to_date", "created_at"), NOW),
    )
    with lab.stack.paused():
        lab.store.db.commit(run.save(), backfill.save())
        advance_backfill(Agenda(lab.store, {}, seconds=60), Wake(key=backfill.key))

        assert lab.store.db.get(Backfill, backfill.key).due_at
        assert lab.store.db.get(Run, run.key).amendments == [cancel]


@pytest.mark.long
def test_a_cancelled_run_still_has_its_teardown(lab, tmp_path):
    work = f'BashOperator(task_id="work", bash_command="touch {tmp_path}/started; sleep 600")'
    lab.publish(dag(task=f"{work} >> {returning('time.sleep(0.5)')}.as_teardown()") + "import time")
    number = start(lab, "2025-01-01", "2025-01-09", max_active_runs=1)
    while not (tmp_path / "started").exists():
        time.sleep(0.05)
    while not backfills.cancel_backfill(lab.store, number).ended_at:
        time.sleep(0.1)

    assert [(run.state, states_of(run)) for run in lab.runs()] == [
        ("failed", {"work": "failed", "t": "success"})
    ]


def test_with_every_wake_dropped_ticks_finish_one_backfill_and_cancel_another(lab):
    lab.publish(dag(task=returning("c['ds']")))
    lab.stack.drop_messages = lambda queue, body: queue == "wake"
    first = start(lab, "2025-01-01", "2025-01-05", max_active_runs=2)
    lab.settle()
    second = start(lab, "2025-01-01", "2025-01-05", max_active_runs=2, reprocess_behavior="completed")
    # A task that reached its worker would end its run before the backfill is cancelled.
    lab.stack.drop_messages = lambda *_: True
    lab.pass_minutes(1)
    backfills.cancel_backfill(lab.store, second)
    lab.settle()

    assert [(view.id, progress(view)) for view in backfills.list_backfills(lab.store, None, 10)] == [
        (second, {"state": "cancelled", "redone": 2, "failed": 2}),
        (first, {"state": "success", "created": 5, "succeeded": 5}),
    ]
    assert_nothing_is_held(lab)


@pytest.mark.long
def test_its_own_cap_is_reached_and_never_passed_by_new_or_redone_runs(lab):
    lab.publish(dag(f"{DAILY}, max_active_runs=1", 'BashOperator(task_id="t", bash_command="sleep 0.5")'))
    backfill(lab, "2025-01-01", "2025-01-07", max_active_runs=3)
    assert most_at_once(stored_runs(lab)) == 3

    backfill(lab, "2025-01-01", "2025-01-08", max_active_runs=2, reprocess_behavior="completed")
    assert most_at_once(stored_runs(lab)) == 2


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("behavior", "counts", "results"),
    [
        ("none", {"passed_over": 2, "succeeded": 1}, ["old", None, "new"]),
        ("failed", {"redone": 1, "passed_over": 1, "succeeded": 2}, ["old", "new", "new"]),
        ("completed", {"redone": 2, "succeeded": 3}, ["new", "new", "new"]),
    ],
)
def test_what_is_redone_runs_the_fix(lab, behavior, counts, results):
    lab.publish(dag(task=returning("'old' if c['ds'] < '2025-01-02' else 1 / 0")))
    by_hand = [lab.run("d", datetime(2025, 1, day, tzinfo=UTC)).run_id for day in (1, 2)]
    lab.publish(dag(task=returning("c['dag_run'].conf['word']")))

    view = backfill(lab, "2025-01-01", "2025-01-03", reprocess_behavior=behavior, conf={"word": "new"})

    assert progress(view) == {"state": "success", "created": 1, **counts}
    runs = sorted(lab.runs(), key=lambda run: run.logical_date)
    assert [run.tasks[0].return_value for run in runs] == results
    assert [run.run_id for run in runs[:2]] == by_hand
    assert [run.run_type == "backfill" for run in runs] == [result == "new" for result in results]


def test_a_redone_run_can_keep_its_version_and_its_conf(lab):
    lab.publish(dag(task=returning("1 / 0")))
    lab.run("d", datetime(2025, 1, 1, tzinfo=UTC), word="own")
    lab.publish(dag(task=returning("'fixed'")))

    view = backfill(lab, "2025-01-01", "2025-01-02", reprocess_behavior="failed", run_on_latest_version=False)

    assert progress(view) == {"state": "failed", "created": 1, "redone": 1, "succeeded": 1, "failed": 1}
    assert [(run.version, run.state, run.conf) for run in lab.runs()] == [
        (2, "success", {}),
        (1, "failed", {"word": "own"}),
    ]


def test_a_paused_dag_holds_its_backfill_and_an_unfinished_run_is_not_redone(lab):
    lab.publish(dag(), pause_new=True)
    lab.trigger("d", datetime(2025, 1, 4, tzinfo=UTC))
    options = {"max_active_runs": 2, "reprocess_behavior": "completed", "run_backwards": True}

    view = backfill(lab, "2025-01-01", "2025-01-05", **options)

    assert progress(view) == {"state": "running", "created": 2, "passed_over": 1, "active": 2}
    assert [run_id[10:20] for run_id in view.active_runs] == ["2025-01-05", "2025-01-03"]
    assert "paused" in view.reason
    set_paused(lab.store, "d", False)
    lab.stack.wait_until_idle()
    assert backfills.show_backfill(lab.store, view.id).succeeded == 4


def test_a_dag_takes_one_backfill_at_a_time(lab):
    lab.publish(dag() + dag(name="other"), pause_new=True)
    plans = [plan(lab, "2025-01-01", "2025-01-02", dag_id) for dag_id in ("d", "d", "d", "other")]
    with ThreadPoolExecutor(4) as threads:
        tries = [threads.submit(backfills.start_backfill, lab.store, each) for each in plans]

    assert sorted(each.result().id for each in tries if not each.exception()) == [1, 2]
    assert ["one at a time" in str(each.exception()) for each in tries if each.exception()] == [True, True]


def test_depends_on_past_redoes_runs_in_order_and_refuses_what_would_never_end(lab):
    lab.publish(dag(task=returning("1 / (c['ds'] < '2025-01-04')", "depends_on_past=True")))
    assert backfill(lab, "2025-01-01", "2025-01-04").failed == 1
    with pytest.raises(StillairError, match="Leave out --run-backwards"):
        plan(lab, "2025-01-01", "2025-01-05", run_backwards=True)
    with pytest.raises(StillairError, match="would wait on the failed run backfill__2025-01-04"):
        plan(lab, "2025-01-01", "2025-01-05")
    lab.publish(dag(task=returning("1", "depends_on_past=True")))

    number = start(lab, "2025-01-01", "2025-01-05", reprocess_behavior="completed")
    lab.settle()

    assert backfills.show_backfill(lab.store, number).succeeded == 5
    tries = [run.tasks[0].tries[-1] for run in lab.runs()]
    assert all(earlier.ended_at <= later.started_at for earlier, later in pairwise(tries))


def test_the_schedule_and_a_backfill_recognise_each_others_dates(lab):
    lab.publish(dag('schedule="@daily", start_date=datetime(2026, 2, 25), catchup=True'), pause_new=True)
    backfill(lab, "2026-02-26", "2026-02-27")
    set_paused(lab.store, "d", False)
    lab.stack.wait_until_idle()

    view = backfill(lab, "2026-02-24", "2027-01-01")

    assert progress(view) == {"state": "success", "created": 1, "passed_over": 5, "succeeded": 1}
    assert [run.run_type[0] for run in lab.runs()] == list("bsbbss")


def test_a_run_id_that_another_timetable_used_does_not_hide_a_date(lab):
    lab.publish(dag())
    backfill(lab, "2025-01-02", "2025-01-02")
    lab.publish(dag(f'schedule=CronDataIntervalTimetable("@daily", "UTC"), {LATER}'))

    assert backfill(lab, "2025-01-01", "2025-01-01").succeeded == 1
    assert sorted(run.logical_date.day for run in lab.runs()) == [1, 2]


def test_bounds_are_exact_and_name_the_logical_date_under_every_timetable(lab):
    berlin = 'start_date=pendulum.datetime(2030, 1, 1, tz="Europe/Berlin")'
    schedules = {
        "interval": 'CronDataIntervalTimetable("@daily", "UTC")',
        "looks_back": 'CronTriggerTimetable("@daily", timezone="UTC", interval=timedelta(days=2))',
        "several": 'MultipleCronTriggerTimetable("0 1 * * *", "0 5 * * *", timezone="UTC")',
        "delta": "timedelta(hours=7)",
        "events": "EventsTimetable([datetime(2025, 1, day, 9) for day in (3, 4, 6)])",
    }
    others = (dag(f"schedule={schedule}, {LATER}", name=name) for name, schedule in schedules.items())
    lab.publish("import pendulum\n" + dag(f'schedule="@hourly", {berlin}') + "".join(others))

    def dates(*arguments):
        return [f"{view.logical_date:%d %H}" for view in plan(lab, *arguments).views]

    assert dates("2025-01-04T06:00", "2025-01-04T08:00") == ["04 05", "04 06", "04 07"]
    assert dates("2025-01-04T05:00:01Z", "2025-01-04T07:59Z") == ["04 06", "04 07"]
    assert [len(dates(day, day)) for day in ("2025-03-30", "2025-06-01", "2025-10-26")] == [23, 24, 25]
    assert {name: dates("2025-01-04", "2025-01-05T05:00", name) for name in schedules} == {
        "interval": ["04 00", "05 00"],
        "looks_back": ["04 00", "05 00"],
        "several": ["04 01", "04 05", "05 01", "05 05"],
        # In step with its start_date.
        "delta": ["04 02", "04 09", "04 16", "04 23"],
        "events": ["04 09"],
    }
    assert dates("2026-02-28", "2026-03-09", "interval") == ["28 00"]  # The next has not ended.
    assert lab.runs() == []


def partition_cron(offset, arguments=LATER):
    timetable = f'"0 6 * * *", timezone="Asia/Tokyo", run_offset={offset}, key_format="%Y-%m-%d"'
    return dag(f"schedule=CronPartitionTimetable({timetable}), {arguments}", returning("c['partition_key']"))


@pytest.mark.parametrize("offset", [-2, 0, 1])
def test_a_partition_cron_is_bounded_by_partition_date_in_its_own_zone(lab, offset):
    lab.publish(partition_cron(offset))
    backfill(lab, "2025-01-02", "2025-01-03")

    assert lab.results("d") == [(key, key) for key in ("2025-01-02", "2025-01-03")]
    dates = [datetime(2025, 1, day, 21, tzinfo=UTC) for day in (1, 2)]
    assert [(run.partition_date, run.run_after, run.logical_date) for run in lab.runs()] == [
        (date, date - timedelta(days=offset), None) for date in dates
    ]


def test_a_partition_is_not_doubled_by_the_schedule_or_a_backfill_even_after_a_change_of_offset(lab):
    lab.publish(partition_cron(-1, "start_date=datetime(2026, 2, 25), catchup=True"), pause_new=True)
    backfill(lab, "2026-02-26", "2026-02-26")
    set_paused(lab.store, "d", False)
    lab.stack.wait_until_idle()
    lab.publish(partition_cron(-2))

    view = backfill(lab, "2026-02-24", "2026-02-27", reprocess_behavior="failed")

    assert progress(view) == {"state": "success", "created": 1, "passed_over": 3, "succeeded": 1}
    assert sorted((run.partition_key[-2:], run.run_type[0]) for run in lab.runs()) == [
        *zip(("24", "25", "26", "27", "28"), "bsbss", strict=True)
    ]
    assert backfill(lab, "2026-02-24", "2026-02-27", reprocess_behavior="completed").redone == 4


def consumer(mapper, name="d", task='EmptyOperator(task_id="t")'):
    return dag(f'schedule=PartitionedAssetTimetable(assets=Asset("a"), {mapper})', task, name)


def test_a_rollup_consumer_gets_one_run_for_each_key_with_no_events(lab):
    rollup = "RollupMapper(upstream_mapper=StartOfDayMapper(timezone='America/New_York'), window=DayWindow())"
    events = returning("sum(map(len, c['triggering_asset_events'].values()))")
    lab.publish(consumer(f"default_partition_mapper={rollup}", task=events))
    lab.send("a", *hours("2025-03-08"))

    view = backfill(lab, "2025-03-08", "2025-03-10")

    assert progress(view) == {"state": "success", "created": 2, "passed_over": 1, "succeeded": 2}
    assert lab.results("d") == [("2025-03-08", 24), ("2025-03-09", 0), ("2025-03-10", 0)]
    assert sorted(f"{run.partition_date:%d %H}" for run in lab.runs()) == ["08 05", "09 05", "10 04"]


def test_keys_come_from_whichever_temporal_mapper_writes_them(lab):
    mappers = {
        "hour": "StartOfHourMapper(timezone='Europe/Berlin')",
        "week": "ChainMapper(IdentityMapper(), StartOfWeekMapper())",
        "month": "FanOutMapper(upstream_mapper=StartOfYearMapper(), window=YearWindow())",
    }
    lab.publish(
        "".join(consumer(f"partition_mapper_config={{Asset('a'): {m}}}", n) for n, m in mappers.items())
    )

    def keys(*arguments):
        return [view.partition_key for view in plan(lab, *arguments).views]

    assert keys("2025-03-30T00:30", "2025-03-30T04:00", "hour") == [f"2025-03-30T0{hour}" for hour in "134"]
    assert keys("2025-10-26T01:00", "2025-10-26T03:00", "hour") == [f"2025-10-26T0{hour}" for hour in "123"]
    assert keys("2025-01-01", "2025-01-13", "week") == ["2025-01-06 (W02)", "2025-01-13 (W03)"]
    assert keys("2026-01-01", "2026-12-31", "month") == ["2026-01", "2026-02", "2026-03"]


@pytest.mark.long
def test_what_cannot_be_backfilled_is_refused_with_the_reason(lab):
    clashing = "default_partition_mapper=StartOfDayMapper(), partition_mapper_config={b: StartOfHourMapper()}"
    lab.publish(
        'b = Asset("b")\n'
        + dag(f"{DAILY}, params={{'n': Param(1, type='integer')}}")
        + dag("schedule=None", name="manual")
        + dag(f'schedule="@once", {LATER}', name="once")
        + dag(f'schedule="* * * * *", {LATER}', name="minutely")
        + consumer("default_partition_mapper=ChainMapper(IdentityMapper(), IdentityMapper())", "chained")
        + dag(f'schedule=PartitionedAssetTimetable(assets=Asset("a") | b, {clashing})', name="clash")
    )
    january = ("2025-01-01", "2025-01-31")
    for arguments, options, reason in [
        ((*january, "manual"), {}, "no time schedule"),
        ((*january, "once"), {}, "the schedule @once"),
        ((*january, "chained"), {}, r"IdentityMapper\(\)\): that takes a built-in StartOf mapper"),
        ((*january, "clash"), {}, "different ways"),
        (january, {"conf": {"n": "one"}}, "param 'n' is not valid"),
        (january, {"max_active_runs": 0}, "from 1 to 500"),
        (january[::-1], {}, "is after the end"),
        (("2027-01-01", "2027-01-31"), {}, "due by now"),
    ]:
        with pytest.raises(StillairError, match=reason):
            plan(lab, *arguments, **options)
    with pytest.raises(LimitError, match=r"more than 10,000 runs.*End it at 2000-01-07T22:39"):
        plan(lab, "2000-01-01", "9999-01-01", "minutely")


def test_a_publish_midway_gives_later_runs_the_new_code_and_keeps_the_dates(lab):
    lab.publish(dag(task=returning("'old'")), pause_new=True)
    backfill(lab, "2025-01-01", "2025-01-03", max_active_runs=1)
    lab.publish(dag("schedule=None", returning("'new'")))
    set_paused(lab.store, "d", False)
    lab.stack.wait_until_idle()

    assert [run.tasks[0].return_value for run in lab.runs()] == ["old", "new", "new"]


def test_removing_the_dag_midway_lets_active_runs_finish_and_starts_no_more(lab):
    lab.publish(dag(task=returning("1")))
    pools.set_hold(lab.store, True)
    number = backfill(lab, "2025-01-01", "2025-01-09", max_active_runs=2).id
    lab.publish(dag(name="other"))
    pools.set_hold(lab.store, False)
    lab.settle()

    view = backfills.show_backfill(lab.store, number)
    assert progress(view) == {"state": "failed", "created": 2, "succeeded": 2}
    assert view.reason == "The backfill's DAG was removed."
    assert_nothing_is_held(lab)


def test_deleting_the_dag_midway_takes_its_backfill_with_it(lab):
    lab.publish(partition_cron(0), pause_new=True)
    number = backfill(lab, "2025-01-01", "2025-01-09", max_active_runs=2).id
    assert deleting.apply_deletion(lab.store, deleting.plan_deletion(lab.store, "d"), seconds=120)
    lab.settle()

    with pytest.raises(NotFoundError, match="no backfill 1"):
        backfills.show_backfill(lab.store, number)
    assert list(lab.store.db.items(Kind.LATEST, "d")) == []
    assert_nothing_is_held(lab)
    lab.publish()
    again = backfill(lab, "2025-01-01", "2025-01-02")
    assert (again.id, again.succeeded) == (number + 1, 2)


@pytest.mark.parametrize("schedule", ["timedelta(days=1)", "DeltaDataIntervalTimetable(timedelta(days=1))"])
def test_bare_dates_keep_to_the_times_at_which_a_delta_runs(lab, schedule):
    lab.publish(dag(f"schedule={schedule}, start_date=datetime(2026, 2, 27, 6), catchup=True"))
    views = plan(lab, "2026-02-26", "2026-02-27").views

    assert [(view.logical_date.isoformat()[:16], view.action) for view in views] == [
        ("2026-02-26T06:00", "create"),
        ("2026-02-27T06:00", "pass_over"),
    ]
