"""The DAGs that `interfaces` asks about. The file's name ends with the scale."""

from datetime import datetime
from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import (
    DAG,
    Asset,
    AssetAlias,
    DayWindow,
    PartitionedAssetTimetable,
    RollupMapper,
    StartOfDayMapper,
    TaskGroup,
    task,
)

SCALE = int(Path(__file__).stem.rpartition("_")[2])
START = datetime(2026, 1, 1)


@task(outlets=[Asset("orders"), AssetAlias("latest")])
def talk():
    for number in range(1_000 * SCALE):
        print(f"Row {number} has been read.")
    return list(range(10 * SCALE))


@task
def each(number):
    return number


@task
def fail():
    raise ValueError("A column is missing")


with DAG("wide", schedule="@daily", start_date=START, end_date=START.replace(year=2040), tags=["wide"]):
    with TaskGroup("models") as models:
        for number in range(50 * SCALE):
            EmptyOperator(task_id=f"model_{number}")
    each.expand(number=talk()) >> models >> fail()

with DAG("asking"):
    ApprovalOperator(task_id="approve", subject="Ship it?")

by_day = RollupMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow())
with DAG("daily", schedule=PartitionedAssetTimetable(assets=Asset("hours"), default_partition_mapper=by_day)):
    EmptyOperator(task_id="add_up")

with DAG("joined", schedule=[Asset("orders"), Asset("hours_late")]):
    EmptyOperator(task_id="join")

for number in range(100 * SCALE):
    with DAG(
        f"sync_{number}", schedule="@yearly", start_date=START.replace(year=2030), tags=[f"team_{number % 5}"]
    ):
        EmptyOperator(task_id="read") >> EmptyOperator(task_id="write", outlets=[Asset(f"table_{number}")])
