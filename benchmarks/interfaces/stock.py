"""A stack with a usual team's DAGs and past, times a scale."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks import filling
from benchmarks.interfaces.calling import Caller
from stillair.local.play import publish_locally
from stillair.local.stack import LocalStack
from stillair.operations.events.sending import send_event
from stillair.operations.publishing.checking import check
from stillair.operations.publishing.publishing import Options
from stillair.store.stack import Store

NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
RUN = "scheduled__2026-06-01T00:00:00+00:00"
FIRST_HOUR = datetime(2026, 3, 1)


def fill(stack: LocalStack, folder: Path, scale: int) -> None:
    store, api = Store(stack.runtime), Caller(stack)
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("dags.py"), folder / f"dags_{scale}.py")
    (folder / "broken.py").write_text("import airflow, a_missing_dag_library\n", encoding="utf-8")
    publish_locally(stack, check(stack.runtime, folder), Options(force_unpaused=True))
    stack.tick()
    api("POST", "/api/v2/dags/asking/dagRuns", {"dag_run_id": "mine", "logical_date": None})
    send_event(store, json.dumps({"asset": "hours", "partition_key": "2026-01-01T00:00:00"}))
    stack.wait_until_idle()
    filling.add_waiting_partitions(store, "daily", range(50 * scale))
    # The last day lacks an hour, and the first is corrected.
    for hour in (*range(96 * scale - 1), 0):
        key = (FIRST_HOUR + timedelta(hours=hour)).isoformat()
        send_event(store, json.dumps({"asset": "hours", "partition_key": key}))
        if hour % 24 == 23:
            stack.wait_until_idle()
    for number in range(20 * scale):
        send_event(store, json.dumps({"id": f"e{number}", "asset": "hours", "partition_key": f"no {number}"}))
        api("POST", "/api/v2/variables", {"key": f"v{number}", "value": "x"})
        api("POST", "/api/v2/connections", {"connection_id": f"c{number}", "conn_type": "http"})
    for number in range(5 * scale):
        api("POST", "/api/v2/pools", {"name": f"p{number}", "slots": 2})
    stack.wait_until_idle()
    filling.add_old_runs(store, "wide", range(200 * scale))
