"""Timetables, assets, macros, states and exceptions."""

import os
from datetime import UTC, datetime, timedelta
from unittest import mock

import pendulum
from airflow import exceptions
from airflow.providers.standard.operators.datetime import target_times_as_dates
from airflow.providers.standard.utils.weekday import WeekDay
from airflow.sdk import DAG, Asset, SecretCache, asset
from airflow.sdk.definitions.asset import Dataset, Model
from airflow.sdk.execution_time import macros
from airflow.task.trigger_rule import TriggerRule
from airflow.task.weight_rule import WeightRule
from airflow.timetables import assets, events, interval, simple, trigger
from airflow.timetables.base import TimeRestriction
from airflow.utils.state import State
from airflow.utils.types import DagRunType
from calling import raised

DAY = pendulum.datetime(2020, 3, 4)


def _timetables():
    daily = trigger.CronTriggerTimetable("30 6 * * 1-5", timezone="Europe/Berlin")
    return [
        daily,
        trigger.DeltaTriggerTimetable(timedelta(hours=2)),
        trigger.MultipleCronTriggerTimetable("0 1 * * *", "0 2 * * *", timezone="UTC"),
        trigger.CronPartitionTimetable("0 0 * * *", timezone="UTC", run_offset=-1),
        interval.CronDataIntervalTimetable("@daily", "UTC"),
        interval.DeltaDataIntervalTimetable(timedelta(days=1)),
        events.EventsTimetable([DAY]),
        simple.OnceTimetable(),
        simple.NullTimetable(),
        simple.PartitionedAtRuntime(),
        simple.AssetTriggeredTimetable(Asset("a")),
        assets.AssetOrTimeSchedule(timetable=daily, assets=Asset("a")),
    ]


def what_timetables_say_of_themselves():
    names = ("periodic", "can_be_scheduled", "partitioned", "partitioned_at_runtime", "active_runs_limit")
    return {type(each).__name__: [getattr(each, name) for name in names] for each in _timetables()}


def summaries():
    return {type(each).__name__: each.summary for each in _timetables() if not hasattr(each, "event_dates")}


def descriptions():
    return {type(each).__name__: each.description for each in _timetables()}


def first_runs():
    limits = TimeRestriction(DAY, None, True)
    return [each.next_dagrun_info_v2(last_dagrun_info=None, restriction=limits) for each in _timetables()]


def manual_intervals():
    return [each.infer_manual_data_interval(run_after=DAY) for each in _timetables()]


def timetables_are_rebuilt_from_what_they_serialize():
    limits = TimeRestriction(DAY, None, True)
    return [
        type(each)
        .deserialize(each.serialize())
        .next_dagrun_info_v2(last_dagrun_info=None, restriction=limits)
        for each in _timetables()[:9]
    ]


def partitions_of_a_range():
    timetable = _timetables()[3]
    return list(timetable.iter_partition_dagrun_infos(earliest=DAY, latest=DAY.add(days=1)))


def a_dags_timetable():
    schedules = (None, "@once", "0 0 * * *", timedelta(1), [Asset("a")])
    return [
        (type(each).__name__, each.can_be_scheduled)
        for each in (DAG("a", schedule=schedule).timetable for schedule in schedules)
    ]


def kinds_of_asset():
    orders = Asset("orders", "S3://shop/orders/", extra={"a": 1})
    return [
        (orders.asset_type, orders.uri),
        [(each.asset_type, each.group) for each in (Dataset("a"), Model("a"))],
        (orders & Asset("b")).agg_func([1, 0]),
        (orders & Asset("b")) == (orders & Asset("b")),
    ]


def _orders():
    pass


def an_asset_function():
    defined = asset(schedule="@daily", name="orders", uri="s3://shop/orders", tags=["a"], dag_id="load")(
        _orders
    )
    return defined.name, defined.uri, defined.group, isinstance(defined, Asset)


def dates_in_a_locale():
    return [
        macros.ds_format_locale("2026-03-01", "%Y-%m-%d", "EEEE", "de_DE"),
        macros.ds_format_locale("1/3/2026", "%d/%m/%Y", "EEEE dd MMMM yyyy", "fr_BE"),
        macros.ds_format_locale("2026-03-01", "%Y-%m-%d", "yyyy-MM-dd HH:mm MMM", "en_US"),
    ]


def enumerations():
    return [
        (WeekDay.get_weekday_number("friday"), WeekDay.convert("Monday"), WeekDay.convert(WeekDay.SUNDAY)),
        (WeekDay.validate_week_day(["monday", WeekDay.FRIDAY]), WeekDay.validate_week_day("Sunday")),
        (TriggerRule.is_valid("all_done"), TriggerRule.is_valid("no"), TriggerRule.all_triggers()),
        (WeightRule.is_valid("upstream"), WeightRule.is_valid("no"), WeightRule.all_weight_rules()),
        (State.color("success"), State.color("unknown"), State.color_fg("success"), State.finished_dr_states),
        (DagRunType.from_run_id("scheduled__x"), DagRunType.from_run_id("mine"), DagRunType.BACKFILL_JOB),
        DagRunType.MANUAL.generate_run_id(suffix="x"),
    ]


def times_as_dates():
    late, early = datetime(2020, 1, 1, 22).time(), datetime(2020, 1, 1, 2).time()
    day = datetime(2020, 3, 4, tzinfo=UTC)
    return target_times_as_dates(day, late, early), target_times_as_dates(day, None, early)


def errors():
    from airflow.sdk.exceptions import XComNotFound

    absent = XComNotFound("dag", "task", "key")
    return [
        (absent.dag_id, absent.task_id, absent.key),
        [
            int(each.status_code)
            for each in (exceptions.AirflowException, exceptions.AirflowNotFoundException)
        ],
        raised(DAG("a").get_task, "absent"),
    ]


def the_cache_of_secrets():
    SecretCache.save_variable("a", "before")
    absent = raised(SecretCache.get_variable, "a")
    with mock.patch.dict(os.environ, AIRFLOW__SECRETS__USE_CACHE="True"):
        SecretCache.init()
    SecretCache.save_variable("a", "kept")
    SecretCache.save_connection_uri("a", "fs://")
    kept = SecretCache.get_variable("a"), SecretCache.get_connection_uri("a")
    SecretCache.invalidate_variable("a")
    gone = raised(SecretCache.get_variable, "a")
    SecretCache.reset()
    return absent, kept, gone
