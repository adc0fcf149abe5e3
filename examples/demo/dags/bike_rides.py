"""Bike rides: hourly files roll up into a day, and the day fans out into a report for each station."""

import csv
import io
import json
import os
import random
from collections import Counter
from datetime import datetime
from typing import Any

import boto3

from stillair import (
    DAG,
    Asset,
    DayWindow,
    PartitionedAssetTimetable,
    PartitionMapper,
    RollupMapper,
    StartOfDayMapper,
    task,
)

STATIONS = ("harbour", "museum", "university")

hourly_rides = Asset(name="hourly_rides", uri="s3://bike-rides/hourly")
daily_totals = Asset(name="daily_totals", uri="s3://bike-rides/daily")


def place(name: str) -> dict[str, str]:
    """In the stack's own bucket, where any task may keep files for a month."""
    return {"Bucket": os.environ["STILLAIR_BUCKET"], "Key": f"scratch/bike-rides/{name}"}


# Stands in for the system that writes the files. Their events come through the events queue.
with DAG("land_files", schedule=None):

    @task
    def write_hourly_files(dag_run: Any = None) -> int:
        s3 = boto3.client("s3")
        for day, hours in dag_run.conf["hours"].items():
            for hour in hours:
                key = f"{day}T{hour:02}"
                chance = random.Random(key + dag_run.conf.get("revision", ""))
                rides = [
                    f"{chance.choice(STATIONS)},{chance.randint(3, 45)}" for _ in range(chance.randint(5, 40))
                ]
                s3.put_object(**place(f"hourly/{key}.csv"), Body="\n".join(["station,minutes", *rides]))
        return sum(map(len, dag_run.conf["hours"].values()))

    write_hourly_files()


# Runs once all 24 hours of a Berlin day have come, in whatever order.
with DAG(
    "daily_rollup",
    schedule=PartitionedAssetTimetable(
        assets=hourly_rides,
        default_partition_mapper=RollupMapper(
            upstream_mapper=StartOfDayMapper(timezone="Europe/Berlin", input_format="%Y-%m-%dT%H"),
            window=DayWindow(),
        ),
    ),
):

    @task(outlets=[daily_totals])
    def add_up(partition_key: Any = None, triggering_asset_events: Any = None) -> dict[str, int]:
        s3 = boto3.client("s3")
        minutes: Counter[str] = Counter()
        for hour in {event.partition_key for event in triggering_asset_events[hourly_rides]}:
            text = s3.get_object(**place(f"hourly/{hour}.csv"))["Body"].read().decode()
            for ride in csv.DictReader(io.StringIO(text)):
                minutes[ride["station"]] += int(ride["minutes"])
        s3.put_object(**place(f"daily/{partition_key}.json"), Body=json.dumps(minutes))
        return dict(sorted(minutes.items()))

    add_up()


class EachStation(PartitionMapper):
    """Fans a day out to one key for each station, and passes the day's date on."""

    def to_downstream(self, key: str) -> list[str]:
        return [f"{key}|{station}" for station in STATIONS]

    def carry_partition_date(self, source_partition_date: datetime | None) -> datetime | None:
        return source_partition_date


with DAG(
    "station_report",
    schedule=PartitionedAssetTimetable(assets=daily_totals, default_partition_mapper=EachStation()),
):

    @task
    def share_of_day(partition_key: Any = None) -> str:
        day, station = partition_key.split("|")
        minutes = json.load(boto3.client("s3").get_object(**place(f"daily/{day}.json"))["Body"])
        return f"{minutes[station] / sum(minutes.values()):.0%} of the day's minutes"

    share_of_day()
