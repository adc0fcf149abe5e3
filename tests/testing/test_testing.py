"""The `stillair` fixture and `dag.test()`, used as a team would use them."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from stillair import DAG
from stillair.actions.runs import create_run
from stillair.errors import ConflictError, StillairError
from stillair.folders.settings import FolderSettings
from stillair.sdk.loading import folder
from tests import harness
from tests.cli.test_layouts import write

DAGS = """
with DAG("land", schedule="@hourly", start_date=datetime(2026, 3, 1), catchup=True):
    EmptyOperator(task_id="land", outlets=[Asset("raw")])

with DAG("never", schedule="* * * * *", start_date=datetime(2020, 1, 1), catchup=True):
    @task(pool="unmade", retries=1)
    def fetch(ti=None, params=None):
        import boto3
        assert ti.try_number == 2
        print("Reading", Connection.get("db").host)
        boto3.client("s3").put_object(Bucket="lake", Key=params["key"], Body=b"")
        return Variable.get("sizes", deserialize_json=True)
    task(lambda size: (size, size), task_id="pair").expand(size=fetch())

both = Asset("a") & Asset("b")
by_day = PartitionedAssetTimetable(assets=both, default_partition_mapper=StartOfDayMapper())
with DAG("join", schedule=by_day):
    EmptyOperator(task_id="join")
"""
SCRIPT = """
from airflow.sdk import DAG, Connection, Variable, task
from airflow.operators.team import Idle
from common import GREETING

with DAG("hello") as dag:
    @task
    def greet(ds=None, params=None):
        return [GREETING, Variable.get("name"), Connection.get("db").host, ds, params["n"]]
    Idle(task_id="wait_for_ever") >> greet()

def run():
    from datetime import datetime
    files = {"variable_file_path": "variables.yaml", "conn_file_path": "connections.env"}
    date = datetime(2026, 3, 1)
    return dag.test(None, date, {"n": 1}, mark_success_pattern="wait.*", **files)

if __name__ == "__main__":
    print(run().get_task_instance("greet").xcom_pull())
"""
PLUGIN = """
from airflow.models import BaseOperator
from airflow.plugins_manager import AirflowPlugin

class Idle(BaseOperator): ...

class Team(AirflowPlugin):
    name, operators = "team", [Idle]
"""
THEIR_TESTS = """
import sys

def test_nothing_is_loaded_unasked():
    assert not {"boto3", "moto", "pydantic", "airflow", "stillair.sdk"} & sys.modules.keys()

def test_a_dag_file_is_imported():
    from dags.team.hello import dag
    assert sorted(dag.task_ids) == ["greet", "wait_for_ever"]
"""


def test_the_fixture_runs_dags(stillair, tmp_path):
    stillair.start(at="2026-03-01T01:30")
    stillair.set_variable("sizes", [1, 2])
    stillair.set_connection("db", {"conn_type": "postgres", "host": "db.example.com"})
    stillair.client("s3").create_bucket(Bucket="lake")
    assert stillair.publish(harness.write_dag(tmp_path, DAGS), scheduled=["land"]) == [
        "join",
        "land",
        "never",
    ]

    run = stillair.trigger("never", conf={"key": "k"})
    assert run.states == {"fetch": "success", "pair[0]": "success", "pair[1]": "success"}
    assert run.xcom_pull("pair") == [(1, 1), (2, 2)]
    assert "Reading db.example.com" in run.get_task_instance("fetch").log
    assert stillair.client("s3").list_objects_v2(Bucket="lake")["KeyCount"] == 1

    assert len(stillair.runs("land")) == 2
    stillair.advance(timedelta(hours=2))
    assert [run.logical_date.hour for run in stillair.runs("land")] == [0, 1, 2, 3]
    assert stillair.now > datetime(2026, 3, 1, 3, 30, tzinfo=UTC) and len(stillair.runs("never")) == 1

    stillair.send("a", "2026-03-01T05:00:00")
    assert stillair.waiting("join") == {"2026-03-01": {"b": []}}
    stillair.send("b", "2026-03-01T06:00:00")
    assert [(run.partition_key, run.state) for run in stillair.runs("join")] == [("2026-03-01", "success")]
    with pytest.raises(StillairError, match=r"rejected\. join"):
        stillair.send("a", "no date")
    with pytest.raises(StillairError, match="line 3: NameError"):
        stillair.publish(harness.write_dag(tmp_path, "oops", "broken.py"))


def test_the_fixture_tells_its_own_run_from_one_that_is_in_the_way(stillair, tmp_path, monkeypatch):
    def create_and_lose_the_reply(*arguments, **options):
        create_run(*arguments, **options)
        return create_run(*arguments, **options)

    stillair.publish(harness.write_dag(tmp_path, 'with DAG("d"): EmptyOperator(task_id="t")'))
    monkeypatch.setattr("stillair.operations.runs.triggering.create_run", create_and_lose_the_reply)
    assert stillair.trigger("d", "2026-03-01").state == "success"
    with pytest.raises(ConflictError, match=r"already has the run manual__\S+ with that logical date"):
        stillair.trigger("d", "2026-03-01")


@pytest.mark.long
def test_a_dag_file_is_run_as_a_script_and_imported_by_a_test(tmp_path):
    files = {
        "dags/team/hello.py": SCRIPT,
        "dags/common.py": "import os\nGREETING = os.environ['GREETING']",
        "stillair.toml": 'name = "shop"\n[environments.dev]\nvariables = { GREETING = "hi" }',
        "plugins/team.py": PLUGIN,
        "variables.yaml": "name: Ada",
        "connections.env": "db=postgres://h",
        "test_theirs.py": THEIR_TESTS,
    }
    write(tmp_path, files)

    script = harness.stillair("python", "dags/team/hello.py", cwd=tmp_path)
    assert script.stdout == "['hi', 'Ada', 'h', '2026-03-01', 1]\n", script.stderr
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "stillair"]
    tests = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "2 passed" in tests.stdout, tests.stdout + tests.stderr


def test_what_dag_test_cannot_honour_is_refused():
    with pytest.raises(StillairError, match="cannot honour session"):
        DAG("any").test(session=object())


@pytest.mark.parametrize("written_for, first", [(2, "execution_date"), (3, "run_after")])
def test_dag_test_takes_arguments_in_the_order_of_the_folders_airflow(monkeypatch, written_for, first):
    monkeypatch.setattr(folder, "current", folder.Folder(settings=FolderSettings(written_for=written_for)))
    date = datetime(2026, 3, 1)

    with pytest.raises(StillairError, match=f"once, in this order: {first}, "):
        DAG("any").test(date, **{first: date})


def test_a_task_and_the_lineage_see_the_environments_variables(tmp_path):
    source = """
    import os
    from words import WORD
    with DAG(os.environ["STAGE"], schedule="@daily", catchup=False):
        BashOperator(task_id="t", bash_command=f"echo {WORD} $STAGE")
    """
    environments = '[environments.dev]\n[environments.prod]\nvariables = { STAGE = "live" }'
    write(tmp_path, {"stillair.toml": f'name = "shop"\n{environments}', "words.py": "WORD = 'on'"})
    (tmp_path / "dags").mkdir()
    path = harness.write_dag(tmp_path / "dags", source)
    flags = ["--beside", tmp_path / "words.py", "--written-for", 2, "--env", "prod", "--json"]

    tried = harness.stillair_here("tasks", "test", path, "live", "t", *flags)
    graph = harness.stillair_here("lineage", path, *flags)

    assert tried.returncode == 0, tried.stderr
    assert json.loads(tried.stdout)["return_value"] == "on live"
    (node,) = json.loads(graph.stdout)["nodes"]
    assert node["name"] == "live" and node["timetable"].startswith("intervals of @daily")
