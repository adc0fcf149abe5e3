"""Loads the providers' examples, with Airflow if this Python has it. Give a folder and a file to write."""

import json
import os
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

IS_AIRFLOW = Path(sysconfig.get_path("purelib"), "airflow", "__init__.py").exists()


def stand_in_for_test_helpers():
    """The examples import these from Airflow's repository, to run as tests. No release has today's."""
    from airflow.sdk import BaseOperator, task

    class OpenLineageTestOperator(BaseOperator):
        def __init__(self, *, task_id, trigger_rule="all_success", **expected):
            super().__init__(task_id=task_id, trigger_rule=trigger_rule)

    @task(trigger_rule="one_failed", retries=0)
    def watcher(): ...

    helpers = ModuleType("tests_common")
    calls = """get_test_run create_airflow_connection delete_airflow_connection
        make_authenticated_rest_api_request"""
    vars(helpers).update(
        dict.fromkeys(calls.split(), lambda *args, **kwargs: None),
        watcher=watcher,
        get_test_env_id=lambda: "test",
        AIRFLOW_V_3_0_PLUS=True,
        EmptyOperator=__import__("airflow.providers.standard.operators.empty", fromlist=["*"]).EmptyOperator,
        OpenLineageTestOperator=OpenLineageTestOperator,
    )
    for name in ("api_client_helpers", "compat", "system_tests", "version_compat", "watcher"):
        sys.modules[f"tests_common.test_utils.{name}"] = helpers
    sys.modules["system.openlineage.operator"] = helpers


def with_airflow(path, folder):
    from airflow.dag_processing.dagbag import DagBag

    bag = DagBag(path, safe_mode=False)
    graphs = {
        name: {task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks}
        for name, dag in bag.dags.items()
    }
    return {
        "errors": [text.strip().splitlines()[-1] for text in bag.import_errors.values()],
        "graphs": graphs,
    }


def with_stillair(path, folder):
    from stillair.sdk.loading.files import load_file

    report = load_file(path, folder).report
    return {
        "errors": [f"{error.message} (line {error.line})" for error in report.errors],
        "warnings": [warning.message for warning in report.warnings],
        "graphs": {
            dag.serialized.dag_id: {task.task_id: task.upstream for task in dag.serialized.tasks}
            for dag in report.dags
        },
    }


if __name__ == "__main__":
    folder, out = map(Path, sys.argv[1:])
    os.environ.update(SYSTEM_TESTS_ENV_ID="test", SYSTEM_TESTS_GCP_PROJECT="project")
    sys.path.insert(0, str(folder))
    if not IS_AIRFLOW:
        __import__("stillair.compat").compat.install()
    stand_in_for_test_helpers()
    load = with_airflow if IS_AIRFLOW else with_stillair
    found = {
        str(path.relative_to(folder)): load(path, folder) for path in sorted(folder.rglob("example_*.py"))
    }
    out.write_text(json.dumps(found, indent=1))
