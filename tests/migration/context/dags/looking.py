"""Runs under Airflow 2 and 3. The task `look` returns what it can read."""

import os
from datetime import datetime, timedelta

from airflow import DAG
from airflow.decorators import task
from airflow.operators.python import get_current_context

FOR_2 = os.environ["WRITTEN_FOR"] == "2"

with DAG("unwanted", schedule=None):
    task(task_id="t")(lambda: 1)()

with DAG(
    "looking", schedule=None, start_date=datetime(2026, 1, 1), default_args={"retry_delay": timedelta(0)}
):

    @task(retries=1, do_xcom_push=False)
    def flaky(ti=None):
        if ti.try_number == 1:
            raise ValueError
        ti.xcom_push("rows", 12)

    @task(map_index_template="{{ name }}")
    def part(number, ti=None):
        ti.xcom_push("part", number)
        if number < 3:
            get_current_context()["name"] = f"part {number}"
        return 1 / (number - 2)

    @task(trigger_rule="all_done")
    def look(ti=None, dag=None, dag_run=None, **context):
        before = ti.get_previous_ti()
        seen = {
            "policies": [dag.doc_md, ti.task.priority_weight],
            "variables": [os.environ[f"AIRFLOW_CTX_{name}"] for name in ("CLUSTER", "DAG_ID")],
            "before": before
            and [before.logical_date.day, before.state, before.try_number, bool(before.end_date)],
            "run": [dag_run.clear_number, dag_run.conf, dag_run.state, dag_run.end_date],
            "ti": [ti.stats_tags, ti.max_tries, ti.rendered_map_index],
        }
        if FOR_2:
            failed = dag_run.get_task_instances(state=["failed"])
            return seen | {
                "failed": sorted(
                    [each.map_index, each.rendered_map_index, each.try_number] for each in failed
                ),
                "any key": ti.xcom_pull("flaky", key=None),
                "any task": [list(ti.xcom_pull(key="part")), ti.xcom_pull(key="part", map_indexes=1)],
                "found": [each.logical_date.day for each in dag_run.find(dag_id="looking")],
                "count": context["expanded_ti_count"],
            }
        crumbs = ti.get_task_breadcrumbs("looking", ti.run_id)
        return seen | {
            "crumbs": sorted([each["task_id"], each["map_index"], each["state"]] for each in crumbs),
            "counts": [ti.get_dr_count("looking"), ti.get_ti_count("looking", states=["failed"])],
            "states": ti.get_task_states("looking", task_ids=["part"], run_ids=[ti.run_id])[ti.run_id],
            "dag": [ti.get_dag("looking").relative_fileloc, ti.get_dag("looking").bundle_name],
            "store": "asset_state_store" in context,
        }

    [flaky(), part.expand(number=[1, 2, 3])] >> look()
