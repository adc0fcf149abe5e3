"""A shop's nightly loads. The tasks only pretend, and some go wrong on `BAD_DAY`."""

import random
import time
from datetime import datetime, timedelta

from stillair import (
    DAG,
    Asset,
    DeadlineAlert,
    DeadlineReference,
    EmptyOperator,
    Param,
    SyncCallback,
    TaskGroup,
    task,
)

START = datetime(2026, 3, 1)
BAD_DAY = "2026-03-10"
orders = Asset(name="orders", uri="s3://shop/warehouse/orders")

DOCS = """\
## Orders

Loads a day of orders, payments and refunds into the warehouse.

If `check_totals` fails, compare the payment provider's export with the ledger, then clear the task.
"""


def work(*seed):
    chance = random.Random(str(seed))
    rows = chance.randint(2_000, 90_000)
    time.sleep(chance.uniform(0.1, 0.6))
    print(f"Read {rows:,} rows")
    return rows


with DAG(
    "orders_nightly",
    description="Loads the day's orders into the warehouse",
    schedule="0 2 * * *",
    start_date=START,
    catchup=True,
    tags=["shop", "finance"],
    doc_md=DOCS,
    default_args={"owner": "data-platform"},
    params={"full_refresh": Param(False, type="boolean", description="Load every day again")},
):

    @task(retries=2, retry_delay=timedelta(seconds=2))
    def fetch(table, ds=None, ti=None):
        if (table, ti.try_number) == ("payments", 1) and ds[-1] in "07":
            raise ConnectionError("The payment provider closed the connection")
        return work(table, ds)

    @task
    def list_regions():
        return ["emea", "americas", "apac"]

    @task
    def load_region(region, ds=None):
        return work(region, ds)

    @task
    def check_totals(ds=None):
        rows = work(ds)
        if ds in (BAD_DAY, "2026-03-05"):
            raise ValueError("Payments exceed orders by 1,204.50 EUR")
        return rows

    @task(outlets=[orders])
    def publish(ds=None):
        return work("publish", ds)

    with TaskGroup("extract") as extract:
        for table in ("orders", "payments", "refunds"):
            fetch.override(task_id=table)(table)
    with TaskGroup("load") as load:
        load_region.expand(region=list_regions())
    extract >> load >> check_totals() >> publish()


with DAG("revenue_dashboard", schedule=[orders], tags=["finance"]):

    @task.branch
    def choose():
        return "refresh_changed"

    @task
    def refresh(run_id=None):
        return work(run_id)

    choose() >> [refresh.override(task_id=name)() for name in ("refresh_changed", "refresh_all")]


def tell_suppliers():
    print("The stock file is late")


with DAG(
    "supplier_stock",
    schedule="0 6 * * *",
    start_date=START,
    tags=["shop"],
    deadline=DeadlineAlert(
        DeadlineReference.DAGRUN_QUEUED_AT, timedelta(hours=1), SyncCallback(tell_suppliers)
    ),
):

    @task.sensor(mode="reschedule", poke_interval=4 * 3600)
    def wait_for_file(ds=None):
        return ds != BAD_DAY

    wait_for_file() >> EmptyOperator(task_id="update_stock")


with DAG("churn_model", schedule="@weekly", start_date=datetime(2026, 3, 15), tags=["ml"]):
    EmptyOperator(task_id="build_features") >> EmptyOperator(task_id="train")


with DAG(
    "partner_export",
    dag_display_name="Partner <b>export</b>",
    description="<img src=x onerror=alert(1)> is only text here",
    doc_md="<script>alert(1)</script>",
    tags=["<i>partners</i>"],
):

    @task(task_display_name="Send <u>files</u>")
    def send():
        print("<script>alert(1)</script>")
        raise PermissionError("<h1>403 Forbidden</h1>")

    send()
