"""Mapping, groups, branches, teardowns and sensors from end to end, beside what Airflow does with them."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.harness import tasks_of

RECORDED = Path(__file__).parents[1] / "sdk" / "recorded"
SKIPPED = ["skipped", None]

# Where Airflow fails or ignores what the DAG plainly asks for. None: there is no such instance.
CORRECTIONS = {
    "combinations": {"literal_sets[0]": ["success", ["a", "b"]]},
    "groups": {
        "over_group[-1]": None,
        "over_group[0]": ["success", [1, 2]],
        "over_group[1]": ["success", [3, 4]],
    },
    "branch_in_group": {"route.right[0]": SKIPPED, "route.left[1]": SKIPPED, "route.gated[1]": SKIPPED},
}
CORRECT_STATES = {"combinations": "success", "groups": "success"}


@pytest.mark.long
def test_unusual_dags_end_as_in_airflow(lab):
    recorded = json.loads((RECORDED / "expected.json").read_bytes())
    (lab.folder / "dags.py").write_bytes((RECORDED / "dags.py").read_bytes())
    lab.publish()
    run_ids = {dag_id: lab.trigger(dag_id) for dag_id in recorded}
    lab.settle()

    actual, expected = {}, {}
    for dag_id, record in recorded.items():
        run = lab.show(dag_id, run_ids[dag_id])
        actual[dag_id], expected[dag_id] = run.state, CORRECT_STATES.get(dag_id, record["state"])
        actual |= {
            (dag_id, f"{each.task_id}[{each.map_index}]"): [each.state, each.return_value]
            for each in run.tasks
        }
        instances = record["instances"] | CORRECTIONS.get(dag_id, {})
        expected |= {(dag_id, name): ending for name, ending in instances.items() if ending}
    assert actual == expected


def test_a_task_reads_what_earlier_runs_left(lab):
    lab.publish(
        """
        with DAG("d"):
            @task
            def count(ti, prev_data_interval_end_success):
                before = ti.xcom_pull(include_prior_dates=True, default=[0])
                return [before[0] + 1, prev_data_interval_end_success]
            count()
        """
    )
    first, second = (datetime(2026, 3, day, tzinfo=UTC) for day in (1, 2))

    results = [lab.run("d", day).tasks[0].return_value for day in (first, second)]

    assert results == [[1, None], [2, first.isoformat()]]


@pytest.mark.long
def test_waits_outlast_a_worker_within_one_try(lab):
    lab.publish(
        """
        with DAG("parent"):
            TriggerDagRunOperator(
                task_id="launch", trigger_dag_id="child", wait_for_completion=True, poke_interval=600
            )
        with DAG("child"):
            WaitSensor(task_id="wait", time_to_wait=timedelta(minutes=40))
            task.sensor(task_id="never", poke_interval=600, timeout=2000, soft_fail=True)(lambda: False)()
        """
    )

    parent = lab.run("parent")

    (child,) = lab.runs("child")
    endings = {
        name: (each.state, each.try_number) for name, each in (tasks_of(parent) | tasks_of(child)).items()
    }
    assert endings == {"launch": ("success", 1), "wait": ("success", 1), "never": ("skipped", 1)}
