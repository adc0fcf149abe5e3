"""Kubernetes, Docker, Google and other providers at work, with no Airflow, against `provider_servers.py`."""

import json
from pathlib import Path

import pytest

from tests.migration.installs import environment
from tests.migration.offline import offline
from tests.migration.provider_servers import TOKEN

HERE = Path(__file__).parent


@pytest.fixture
def run(tmp_path):
    def run(file, dag_id):
        command = environment("providers") / "python", HERE / "provider_servers.py"
        return json.loads(offline(*command, HERE / "with_providers" / file, dag_id, home=tmp_path))

    return run


def each(field, done):
    return {name: task.get(field) for name, task in done["tasks"].items()}


def turns(done, name):
    (only,) = done["tasks"][name]["tries"]
    return only["reschedules"]


def count(done, method, ending):
    return sum(each[0] == method and each[1].endswith(ending) for each in done["requests"])


def test_pods_run_once_give_their_results_and_are_deleted(run):
    done = run("pods.py", "pods")

    results = {"waited": {"rows": 3}, "deferred": {"rows": 3}, "first": {"rows": 4}, "decorated": 5}
    assert each("return_value", done) == results
    assert (count(done, "POST", "/pods"), done["pods"]) == (4, [])
    assert turns(done, "deferred") > 1 and turns(done, "waited") == 0
    assert "from waited and a policy" in done["log"] and "from deferred and a policy" in done["log"]
    assert {authorization for *_, authorization in done["requests"]} == {f"Bearer {TOKEN}"}
    assert TOKEN not in done["log"]


def test_deferred_pods_that_fail_or_never_end_are_deleted(run):
    done = run("pods.py", "bad_pods")

    states = {"failing": "failed", "skipping": "skipped", "endless": "failed", "pending": "failed"}
    assert each("state", done) == states
    assert "execution_timeout" in done["tasks"]["endless"]["reason"]
    assert "took too long to be scheduled" in done["log"]
    assert done["pods"] == []


def test_docker_tasks_run_on_the_daemon_that_they_name(run):
    done = run("containers.py", "containers")

    results = {"said": "in containers", "decorated": {"loud": "IN CONTAINERS"}, "mapped": "one"}
    assert each("return_value", done) == results | {"no_daemon": None, "own_socket": None}
    for name in ("no_daemon", "own_socket"):
        assert "have no Docker daemon" in done["tasks"][name]["reason"]
        assert done["tasks"][name]["try_number"] == 1


def test_the_check_lists_only_the_docker_tasks_with_no_daemon(tmp_path):
    script = (
        "import sys; from pathlib import Path; from stillair.sdk.migration_check.needs import find_needs;"
        "file = Path(sys.argv[1]); needs = find_needs(file, file.parent, 'load').migration.needs;"
        "print(*(need.task_id for need in needs if need.kind == 'cannot_run'))"
    )
    command = environment("providers") / "python", "-c", script, HERE / "with_providers" / "containers.py"

    assert offline(*command, home=tmp_path).split() == ["no_daemon", "own_socket"]
    assert offline(*command, home=tmp_path, DOCKER_HOST="tcp://127.0.0.1:9").split() == ["own_socket"]


def test_cloud_storage_and_bigquery(run):
    done = run("google_cloud.py", "google")

    results = each("return_value", done)
    assert set(each("state", done).values()) == {"success"}
    assert results["listed"] == ["in/google"] and results["outcome"]["is_whole"]
    assert "/storage/browser/lake" in results["outcome"]["bucket"]
    assert results["deferred"] in results["outcome"]["job"]
    assert count(done, "POST", "/jobs") == 2 and turns(done, "deferred") > 0


def test_sqlite_spark_databricks_and_a_file_transfer(run):
    done = run("others.py", "others")

    results = each("return_value", done)
    assert set(each("state", done).values()) == {"success"}
    assert [int(number) for (number,) in results["read"]] == [10, 20]
    assert results["outcome"]["submitted"][:2] == ["--master", "local"]
    assert results["outcome"]["submitted"][-1] == "others.py"
    assert results["outcome"]["link"].startswith("https://databricks.example/runs/")
    assert results["outcome"]["facet"] == "copy"
    assert count(done, "POST", "/runs/submit") == 2 and turns(done, "deferred") > 0
