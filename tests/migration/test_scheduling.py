"""The scheduling arguments under Airflow 3's own scheduler, and here."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from stillair.engine.backfills import Reprocess
from stillair.operations.dags.state import read_head
from stillair.operations.runs import backfills
from stillair.records.backfills import BackfillOptions
from tests.api.support import shared_lab
from tests.migration.serving import Airflow, wait_for

DAGS = Path(__file__).parent / "scheduling" / "dags"
DATE = datetime(2026, 3, 1, tzinfo=UTC)
BACKFILLED = "2026-01-02T00:00:00+00:00"
DATED = (
    "fails_fast",
    "mapped_fails_fast",
    "teardown_fails_fast",
    "left_out",
    "stranded",
    "last_left_out",
    "all_left_out",
    "widened",
)
TRIGGERS = [
    *((each, DATE) for each in DATED),
    *((each, None) for each in ("left_out", "policies", "pauses", "pauses")),
]
# Airflow looks only at a run's last tasks, which in these are skipped or absent, and so misses a failure.
SUCCEED_ONLY_IN_AIRFLOW = ("fails_fast", "mapped_fails_fast", "last_left_out")


@pytest.fixture(scope="module")
def on_airflow(tmp_path_factory):
    airflow = Airflow(3, tmp_path_factory.mktemp("airflow") / "home", page_limit=100)
    shutil.copytree(DAGS, airflow.dags, dirs_exist_ok=True)
    dag_ids = {"backfilled", *(dag_id for dag_id, _ in TRIGGERS)}

    def ended_runs():
        runs = airflow.call("dags/~/dagRuns")["dag_runs"]
        return all(run["state"] in ("success", "failed") for run in runs) and runs

    def tasks_of(run):
        found = airflow.call(f"dags/{run['dag_id']}/dagRuns/{run['dag_run_id']}/taskInstances")
        return {
            (ti["task_id"], ti["map_index"]): (ti["state"], ti["try_number"])
            for ti in found["task_instances"]
        }

    with airflow.serving():
        wait_for(lambda: dag_ids <= {dag["dag_id"] for dag in airflow.call("dags")["dags"]})
        for dag_id in dag_ids:
            airflow.call(f"dags/{dag_id}", {"is_paused": False}, "PATCH")
        for dag_id, date in TRIGGERS:
            airflow.call(f"dags/{dag_id}/dagRuns", {"logical_date": date and date.isoformat()})
        dates = {"from_date": BACKFILLED, "to_date": BACKFILLED}
        airflow.call("backfills", {"dag_id": "backfilled", "reprocess_behavior": "completed", **dates})
        runs = [
            (run["dag_id"], run["logical_date"] is None, run["state"], tasks_of(run))
            for run in wait_for(ended_runs)
        ]
        return runs, {dag_id for dag_id in dag_ids if airflow.call(f"dags/{dag_id}")["is_paused"]}


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    with shared_lab(tmp_path_factory) as lab:
        shutil.copytree(DAGS, lab.folder, dirs_exist_ok=True)
        lab.publish()
        for dag_id, date in TRIGGERS:
            lab.run(dag_id, date)
        options = BackfillOptions(reprocess_behavior=Reprocess("completed"))
        plan = backfills.plan_backfill(lab.store, "backfilled", BACKFILLED, BACKFILLED, options, {})
        backfills.start_backfill(lab.store, plan)
        lab.settle()
        runs = [
            (
                run.dag_id,
                run.logical_date is None,
                run.state,
                {(task.task_id, task.map_index): (task.state, task.try_number) for task in run.tasks},
            )
            for run in lab.runs()
        ]
        return runs, {run[0] for run in runs if read_head(lab.store, run[0]).is_paused}


@pytest.mark.parametrize("dag_id", [*DATED, "policies", "pauses", "backfilled"])
def test_the_tasks_have_the_same_states_and_tries(on_airflow, here, dag_id):
    theirs, ours = (
        sorted((run[1:] for run in runs if run[0] == dag_id), key=lambda run: run[0])
        for runs, _ in (on_airflow, here)
    )
    if dag_id in SUCCEED_ONLY_IN_AIRFLOW:
        ((is_undated, state, tasks),) = theirs
        assert state == "success"
        theirs = [(is_undated, "failed", tasks)]
    assert ours == theirs != []


def test_the_same_dag_is_paused(on_airflow, here):
    assert here[1] == on_airflow[1] == {"pauses"}
