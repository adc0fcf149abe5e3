"""The DAGs that both APIs are asked about."""

from datetime import UTC, datetime

from airflow.sdk import (
    DAG,
    Asset,
    CronPartitionTimetable,
    Param,
    PartitionedAssetTimetable,
    StartOfDayMapper,
    TaskGroup,
    task,
)

START = datetime(2026, 1, 1, tzinfo=UTC)
ORDERS, STOCK, HOURS = Asset("orders"), Asset("stock", uri="s3://shop/stock"), Asset("hours")


@task
def count(params=None):
    return {"rows": params["rows"]}


@task
def check(params=None):
    if params["rows"] < 0:
        raise ValueError("negative")


@task
def double(number):
    return number * 2


@task
def rest():
    pass


with DAG(
    "shop",
    dag_display_name="The shop",
    description="Counts, then checks",
    tags=["sales", "daily"],
    params={"rows": Param(3, type="integer", description="How many")},
    default_args={"owner": "ana"},
    is_paused_upon_creation=False,
):
    with TaskGroup("after") as after:
        rest()
    count() >> check() >> after
    double.expand(number=[1, 2])

with DAG("nightly", schedule="@daily", start_date=START, tags=["daily"], is_paused_upon_creation=True):
    rest()

with DAG("both", schedule=ORDERS & STOCK, is_paused_upon_creation=False):
    rest()

with DAG(
    "hourly", schedule=CronPartitionTimetable("0 * * * *", timezone="UTC"), is_paused_upon_creation=True
):
    rest.override(outlets=[HOURS])()

with DAG(
    "by_day",
    schedule=PartitionedAssetTimetable(assets=HOURS, default_partition_mapper=StartOfDayMapper()),
    is_paused_upon_creation=False,
):
    rest()
