"""Hours of clicks roll up into a day."""

from datetime import timedelta

from stillair import (
    DAG,
    Asset,
    DayWindow,
    PartitionDeadline,
    PartitionedAssetTimetable,
    RollupMapper,
    StartOfDayMapper,
    task,
)

hourly_clicks = Asset(name="hourly_clicks", uri="s3://shop/clicks/hourly")
daily_sessions = Asset(name="daily_sessions", uri="s3://shop/sessions/daily")
by_day = RollupMapper(upstream_mapper=StartOfDayMapper(input_format="%Y-%m-%dT%H"), window=DayWindow())

with DAG(
    "sessions_daily",
    schedule=PartitionedAssetTimetable(
        assets=hourly_clicks, default_partition_mapper=by_day, deadline=PartitionDeadline(timedelta(hours=3))
    ),
    tags=["web"],
):

    @task(outlets=[daily_sessions])
    def build_sessions(triggering_asset_events=None):
        return len(triggering_asset_events[hourly_clicks])

    build_sessions()


with DAG("conversion_report", schedule=PartitionedAssetTimetable(assets=daily_sessions), tags=["web"]):

    @task
    def write_report(partition_key=None):
        return f"s3://shop/reports/{partition_key}.html"

    write_report()
