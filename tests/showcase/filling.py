"""Filling a `Lab`'s stack. Its clock must start at `START`."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

from stillair.operations.dags import state as dags
from stillair.operations.runs.triggering import trigger
from tests.api.support import Client

START = datetime(2026, 3, 10, 7, tzinfo=UTC)
MISSING_HOUR = "2026-03-09T14"
FAILED_RUN = "scheduled__2026-03-10T02:00:00+00:00"
MARKUP_RUN = "<b>rerun</b> & more"

BROKEN = "import warehouse_client\nDAG('legacy_import')"
LARGE = """
    import random
    from contextlib import nullcontext

    @task
    def fail():
        raise ValueError("A column is missing")

    chance = random.Random(1)
    for dag_id in ("warehouse_models", "warehouse_flat"):
        with DAG(dag_id, tags=["warehouse"]):
            layers = []
            for layer in range(10):
                with TaskGroup(f"layer_{layer}") if dag_id == "warehouse_models" else nullcontext():
                    names = [f"model_{layer}_{number:02}" for number in range(50)]
                    layers.append([
                        fail.override(task_id=name)() if name == "model_6_20" else EmptyOperator(task_id=name)
                        for name in names
                    ])
            for before, after in zip(layers, layers[1:]):
                for number, each in enumerate(after):
                    for near in {number, min(49, max(0, number + chance.randint(-3, 3)))}:
                        before[near] >> each
"""
MANY = """
    for number in range({count}):
        team = ("billing", "growth", "logistics", "search", "support")[number % 5]
        name = f"{{team}}_sync_{{number:04}}" + "_with_a_very_long_name" * 9 * (number == 5)
        with DAG(name, schedule=f"{{number % 60}} 23 * * *", start_date=datetime(2026, 3, 11), tags=[team]):
            EmptyOperator(task_id="sync")
"""


def fill(lab):
    shutil.copytree(Path(__file__).with_name("dags"), lab.folder, dirs_exist_ok=True)
    lab.publish(BROKEN, "legacy.py", allow_errors=True)
    bring_to_life(lab)


def bring_to_life(lab):
    """Once its DAGs are published."""
    client = Client(lab)
    client.ok("PATCH", "/api/v2/dags/churn_model", {"is_paused": True})
    days = {"from_date": "2026-03-04T00:00:00Z", "to_date": "2026-03-10T00:00:00Z"}
    client.ok("POST", "/api/v2/backfills", {"dag_id": "supplier_stock", **days})
    lab.post("hourly_clicks", "<b>yesterday</b>")
    # Such an id is refused now, but a stack may hold one from an earlier release.
    with mock.patch("stillair.actions.runs.why_id_is_invalid", return_value=None):
        trigger(lab.store, "partner_export", None, {}, MARKUP_RUN)
    for key in (f"2026-03-{day:02}T{hour:02}" for day in (8, 9) for hour in range(24)):
        if key != MISSING_HOUR:
            lab.post("hourly_clicks", key)
    # Settling would jump over the sensor's wait.
    for minutes in (1, 1, 75):
        _pass(lab, minutes)
    client.ok("PATCH", f"/api/v2/dags/orders_nightly/dagRuns/{FAILED_RUN}", {"note": "Finance is looking"})


def enlarge(lab, total=1000):
    """To so many DAGs, two of them with 500 tasks."""
    lab.publish(LARGE, "warehouse.py", allow_errors=True)
    for dag_id in ("warehouse_models", "warehouse_models", "warehouse_flat"):
        lab.trigger(dag_id)
    _pass(lab, 1)
    lab.publish(MANY.format(count=total - len(dags.all_heads(lab.store))), "many.py", allow_errors=True)


def _pass(lab, minutes):
    lab.stack.wait_until_idle()
    lab.stack.clock.jump_to(lab.stack.clock.now() + timedelta(minutes=minutes))
    lab.stack.tick()
    lab.stack.wait_until_idle()
