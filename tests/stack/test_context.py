"""What task code reads of runs, task instances and assets, from a real stack."""

from datetime import UTC, datetime

from stillair.operations.runs.amending import apply_plans
from stillair.operations.runs.clearing import Clear, plan_clear
from stillair.operations.runs.selecting import RunFilter, TaskFilter
from tests.api.support import Client
from tests.harness import tasks_of

DAGS = """
import copy, os, pickle
from airflow.providers.standard.sensors.asset import AssetEventSensor, RunStart
from airflow.models import DagRun, TaskInstance as Model
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

orders = Asset("orders")

with DAG("producer"):
    @task(outlets=[orders], map_index_template="{{ name }}")
    def put(rows, asset_state_store, expanded_ti_count, ti):
        get_current_context()["name"] = f"{rows} of {expanded_ti_count}"
        if not rows:
            raise ValueError("no rows")
        asset_state_store.set("total", asset_state_store.get("total", 0) + rows)
        asset_state_store.set("gone", 1)
        asset_state_store[Asset.ref(name="orders")].delete("gone")
        return rows

    @task(trigger_rule="all_done")
    def look(ti, dag_run):
        (failed,) = dag_run.get_task_instances(state="failed")
        before = ti.get_previous_ti(state="success")
        return {
            "is_runtime": isinstance(ti, RuntimeTaskInstance) and isinstance(failed, Model),
            "id": str(ti.id),
            "run": [dag_run.note, dag_run.triggered_by, dag_run.clear_number],
            "was_queued": dag_run.queued_at <= dag_run.start_date,
            "failed": [failed.map_index, failed.rendered_map_index, failed.try_number, failed.operator_name],
            "has_span": failed.duration >= 0 and failed.end_date <= ti.start_date,
            "has_own_log": "put" in failed.log_url and "look" not in failed.log_url,
            "copies": [
                copy.deepcopy(failed).current_state(),
                copy.deepcopy(dag_run).get_dag().dag_id,
                pickle.loads(pickle.dumps(dag_run)).get_task_instance("put", map_index=0).state,
                failed.get_template_context()["ti"].map_index,
            ],
            "is_itself": dag_run.get_task_instance("look") is ti,
            "before": before and [before.logical_date.day, before.state, before.dag_run.conf],
            "never_failed": ti.get_previous_ti(state="failed"),
            "by_date": Model(ti.task.dag.get_task("put"), dag_run.logical_date, map_index=0).current_state(),
            "found": [run.logical_date.day for run in DagRun.find(dag_id="producer")],
            "since": len(DagRun.find("producer", execution_start_date=dag_run.logical_date)),
            "running": RuntimeTaskInstance.get_dr_count("producer", states=["running"]),
            "dag": ti.get_dag("consumer").relative_fileloc,
        }

    put.expand(rows=[5, 0]) >> look()

with DAG("consumer", schedule=[orders]):
    @task(inlets=[orders])
    def take(inlet_events, asset_state_store, run_id):
        event = inlet_events[orders][-1]
        source = event.source_task_instance
        return [
            event.source_dag_run.logical_date.day,
            [event.source_task_id, event.source_map_index, source.state, source.xcom_pull()],
            [run.run_id for run in event.created_dagruns] == [run_id],
            [asset_state_store.get("total"), asset_state_store.get("gone")],
        ]

    take()

mask_secret("open-sesame")

with DAG("more"):
    task(task_id="killed", map_index_template="key open-sesame")(lambda: os._exit(1))()
    AssetEventSensor(task_id="wait", asset=Asset("keyed"), partition_key="a", before=RunStart())
"""


def test_tasks_read_runs_instances_events_and_an_assets_state(lab):
    lab.publish(DAGS)
    api, runs = Client(lab), "/api/v2/dags/producer/dagRuns"
    first = tasks_of(lab.run("producer", datetime(2026, 3, 1, tzinfo=UTC), size=1))["look"]
    assert first.state == "success", first.reason
    api.ok("POST", runs, {"dag_run_id": "second", "logical_date": "2026-03-02T00:00:00Z", "note": "Why"})
    lab.settle()
    apply_plans(
        lab.store, plan_clear(lab.store, Clear(RunFilter("producer", run_id="second"), TaskFilter(("look",))))
    )
    lab.settle()

    shown = api.ok("GET", f"{runs}/second/taskInstances")["task_instances"]
    assert (first.return_value["before"], first.return_value["run"]) == (None, [None, None, 0])
    assert tasks_of(lab.show("producer", "second"))["look"].return_value == {
        "is_runtime": True,
        "id": next(each["id"] for each in shown if each["task_id"] == "look"),
        "run": ["Why", "rest_api", 1],
        "was_queued": True,
        "failed": [1, "0 of 2", 1, "@task"],
        "has_span": True,
        "has_own_log": True,
        "copies": ["failed", "producer", "success", 1],
        "is_itself": True,
        "before": [1, "success", {"size": 1}],
        "never_failed": None,
        "by_date": "success",
        "found": [1, 2],
        "since": 1,
        "running": 1,
        "dag": "dags.py",
    }
    assert {each["rendered_map_index"] for each in shown} == {"5 of 2", "0 of 2", None}
    found = api.ok("GET", f"{runs}/second/taskInstances", rendered_map_index_prefix_pattern="0")
    page = api.ok("GET", "/api/stillair/v1/console/task", dag_id="producer", run_id="second", task_id="put")
    assert [each["map_index"] for each in found["task_instances"]] == [1]
    assert [each["rendered_map_index"] for each in page["instances"]] == ["5 of 2", "0 of 2"]
    assert [run.tasks[0].return_value for run in lab.runs("consumer")] == [
        [1, ["put", 0, "success", 5], True, [5, None]],
        [2, ["put", 0, "success", 5], True, [10, None]],
    ]

    lab.send("keyed", "a", "a#2", "b")
    more = tasks_of(lab.run("more"))
    assert (more["killed"].state, more["killed"].rendered_map_index) == ("failed", "key ***")
    assert [each["partition_key"] for each in more["wait"].return_value] == ["a"]
