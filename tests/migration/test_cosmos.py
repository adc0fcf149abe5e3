"""Cosmos and dbt on DuckDB, on the local stack, in an environment that has no Airflow."""

import json
import os
import shutil
from hashlib import sha256
from pathlib import Path

import pytest

from tests.cli.test_layouts import write
from tests.migration.installs import environment
from tests.migration.offline import offline

# dbt is slow to start on a busy machine.
VARIABLES = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "120"}
PROBE = """
from airflow.sdk import DAG, Variable, task

with DAG("probe"):
    task(lambda: [len(whole.tasks), Variable.get("cosmos_cache__whole", None)], task_id="look")()
"""


@pytest.fixture
def shell(tmp_path):
    """In a copy of the repository. Gives all that the command printed, whatever its status."""
    shutil.copytree(Path(__file__).parent / "with_cosmos", tmp_path, dirs_exist_ok=True)
    variables = VARIABLES | {
        "PATH": f"{environment('cosmos')}{os.pathsep}{os.environ['PATH']}",
        "AIRFLOW_CONN_WAREHOUSE": json.dumps({"conn_type": "duckdb", "host": str(tmp_path / "shop.duckdb")}),
    }
    return lambda command: offline("sh", "-c", f"exec 2>&1; {command}; true", home=tmp_path, **variables)


@pytest.fixture
def run(shell, tmp_path):
    """Gives the log, and each task of each run."""

    def run(dag_id):
        write(tmp_path, {"input.json": json.dumps({"trigger": [{"dag_id": dag_id}]})})
        log = shell("python -m stillair run dags --beside dbt --input input.json --json >out.json")
        out = (tmp_path / "out.json").read_text()
        assert out, log
        report = json.loads(out)
        assert report["errors"] == []
        runs = report["runs"]
        return log, {f"{run['dag_id']}.{task['task_id']}": task for run in runs for task in run["tasks"]}

    return run


def keep_only(tmp_path, *names):
    write(tmp_path, {"dags/.airflowignore": "*.py\n" + "".join(f"!{name}\n" for name in names)})


def test_a_dbt_dag_builds_its_models_and_starts_the_dag_that_waits_for_one(run, tmp_path):
    keep_only(tmp_path, "shop.py", "report.py")

    log, tasks = run("whole")

    assert {name: task["state"] for name, task in tasks.items()} == dict.fromkeys(
        [
            "whole.raw_orders_seed",
            "whole.orders.run",
            "whole.orders.test",
            "whole.totals_run",
            "report.totals",
        ],
        "success",
    ), log
    assert tasks["report.totals"]["return_value"] == {"tea": 7, "rye": 5}
    # Publishing ran dbt ls, so no task did.
    assert log.count("using LoadMode.DBT_LS_CACHE") == 4


def test_a_failing_dbt_test_stops_the_models_after_it_in_a_task_group(run, shell, tmp_path):
    keep_only(tmp_path, "grouped.py")
    write(tmp_path, {"profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb}}}"})
    shell("dbt parse --project-dir dbt/shop --profiles-dir .")

    log, tasks = run("grouped")

    assert {name.removeprefix("grouped."): task["state"] for name, task in tasks.items()} == {
        "copies": "success",
        "shop.raw_orders_seed": "success",
        "shop.orders.run": "success",
        "shop.orders.test": "failed",
        "shop.totals_run": "upstream_failed",
    }, log
    assert "unique_orders_id" in tasks["grouped.shop.orders.test"]["reason"]
    assert log.count("using LoadMode.DBT_MANIFEST") == 4


def test_a_project_whose_listing_is_too_large_for_a_variable_still_loads(run, tmp_path):
    keep_only(tmp_path, "shop.py")
    names = [f"m{sha256(bytes(number)).hexdigest()}" for number in range(100)]
    write(tmp_path, {f"dbt/shop/models/{name}.sql": "select 1" for name in names})
    with (tmp_path / "dags/shop.py").open("a") as file:
        file.write(PROBE)

    _, tasks = run("probe")

    assert tasks["probe.look"]["return_value"] == [104, None]
