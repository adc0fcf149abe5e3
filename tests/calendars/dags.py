"""A DAG for each shape of key. No test runs their tasks."""

import os
import time
from datetime import datetime, timedelta

from stillair import (
    DAG,
    AllowedKeyMapper,
    Asset,
    CronPartitionTimetable,
    DayWindow,
    FanOutMapper,
    FixedKeyMapper,
    IdentityMapper,
    MinimumCount,
    MonthWindow,
    PartitionDeadline,
    PartitionedAssetTimetable,
    PartitionedAtRuntime,
    PartitionMapper,
    ProductMapper,
    RollupMapper,
    SegmentWindow,
    StartOfDayMapper,
    StartOfHourMapper,
    StartOfMonthMapper,
    StartOfWeekMapper,
    WeekWindow,
    Window,
    task,
)

HOUR, DAY, WITH_OFFSET = "%Y-%m-%dT%H", "%Y-%m-%d", "%Y-%m-%dT%H:%M:%S%z"


def define(dag_id, schedule, emits=None, **options):
    with DAG(dag_id, schedule=schedule, **options):
        task(lambda: None, task_id="t", outlets=[Asset(emits)] if emits else [])()


def consume(dag_id, asset, mapper, emits=None, **options):
    schedule = PartitionedAssetTimetable(assets=Asset(asset), default_partition_mapper=mapper, **options)
    define(dag_id, schedule, emits)


def by_day(**options):
    return RollupMapper(upstream_mapper=StartOfDayMapper(**options), window=DayWindow())


class EachStation(PartitionMapper):
    def to_downstream(self, key):
        if key == "exit":
            os._exit(1)
        if key == "hang":
            time.sleep(60)
        if key == "closed":
            raise ValueError("No station is open.")
        return [f"{key}|{station}" for station in ("harbour", "museum")]

    def carry_partition_date(self, date):
        return date


class WorkingDays(Window):
    expected_decoded_type = datetime

    def to_upstream(self, monday):
        return [monday + timedelta(days=day) for day in range(5)]


week = StartOfWeekMapper(input_format=DAY)
month = StartOfMonthMapper(input_format=DAY)
late = PartitionDeadline(timedelta(hours=2), then="run")

consume("hour", "ticks", StartOfHourMapper())
consume("day", "rides", by_day(timezone="Europe/Berlin", input_format=HOUR), "totals", deadline=late)
consume("new_york", "trades", by_day(timezone="America/New_York", input_format=WITH_OFFSET))
consume(
    "month", "sums", RollupMapper(upstream_mapper=month, window=MonthWindow(), wait_policy=MinimumCount(20))
)
consume("european", "stock", StartOfDayMapper(output_format="%d.%m.%Y"))
consume("billing", "invoices", StartOfDayMapper(input_format="%d.%m.%Y"))
consume("time_of_day", "calls", StartOfHourMapper(output_format="%H"))
consume("fan", "weeks", FanOutMapper(upstream_mapper=week, window=WeekWindow()))
consume("shop", "sales", ProductMapper(IdentityMapper(), StartOfDayMapper(input_format=DAY)))
consume("region", "regions", IdentityMapper())
consume(
    "world",
    "regions",
    RollupMapper(upstream_mapper=FixedKeyMapper("all"), window=SegmentWindow(["eu", "us"])),
)
consume("station", "totals", EachStation())
consume("working_week", "shifts", RollupMapper(upstream_mapper=week, window=WorkingDays()))
consume("twin", "twin", IdentityMapper())

define("cron", CronPartitionTimetable("0 */6 * * *", timezone="Asia/Tokyo"), start_date=datetime(2026, 3, 9))
define("plain", "@daily")
define("lands", PartitionedAtRuntime(), "landed")
consume("lander", "landed", StartOfDayMapper(input_format=DAY))

east, west, allowed = Asset("east"), Asset("west"), Asset("allowed")
mappers = {
    east: StartOfDayMapper(timezone="Asia/Tokyo"),
    west: StartOfDayMapper(),
    allowed: AllowedKeyMapper(["x"]),
}
define("joined", PartitionedAssetTimetable((east & west) | allowed, mappers))
define("torn", PartitionedAssetTimetable(east & west, {east: mappers[east], west: mappers[west]}))
