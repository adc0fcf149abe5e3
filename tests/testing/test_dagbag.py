"""A team's own tests, written for Airflow, under pytest and unittest."""

import subprocess
import sys

import pytest

from stillair.folders import bundles
from stillair.folders.bundles import BundledFile
from tests import harness
from tests.cli.test_layouts import write

HEAD = "from airflow.sdk import DAG, Variable\nfrom airflow.operators.empty import EmptyOperator as Task\n"
ZIPPED = """
import inspect
from airflow.sdk import DAG, get_parsing_context, task
from packed_library import GREETING

loaded_for = get_parsing_context()
with DAG("zipped"):
    @task
    def greet():
        return [GREETING, *loaded_for, *get_parsing_context(), inspect.getsource(greet.function).split()[2]]
    greet()
"""
FILES = {
    "dags/good.py": HEAD
    + "with DAG('good', tags=[Variable.get('team')]) as dag: Task(task_id='a', pool='p')",
    "dags/later/again.py": HEAD + "with DAG('good'): pass",
    "dags/loops.py": HEAD + "with DAG('loops'): a = Task(task_id='a'); a >> Task(task_id='b') >> a",
    "dags/raises.py": HEAD + "raise ValueError('boo')",
    "dags/warns.py": HEAD + "import warnings; warnings.warn('old', DeprecationWarning)",
    "dags/own_folder.py": "from airflow.models import DagBag\nassert not DagBag(__file__).dags",
    "dags/ignored.py": HEAD + "oops",
    "dags/.airflowignore": "ignored.py",
    "dags/script.py": "import airflow; oops",
    "dags/plain.dag.yaml": "plain:\n  tasks:\n    a:\n      operator: airflow.operators.empty.EmptyOperator",
    # As a provider's package installs itself.
    "site/airflow/providers/acme/__init__.py": "from airflow.sdk import BaseHook\nclass Hook(BaseHook): ...",
    "config/airflow_local_settings.py": """
def dag_policy(dag):
    assert dag.dag_id != "refused"

def task_policy(task):
    task.retries += 3
""",
    "pytest.ini": "[pytest]\npythonpath = site",
    "test_by_unittest.py": """
import unittest, airflow.models

class Dags(unittest.TestCase):
    def test_one_file(self):
        self.assertEqual(airflow.models.DagBag("dags/plain.dag.yaml").dag_ids, ["plain"])
""",
    "test_theirs.py": """
from pathlib import Path
from unittest import mock
import pytest
from airflow.dag_processing.dagbag import DagBag as NewDagBag
from airflow.exceptions import AirflowDagCycleException, AirflowTimetableInvalid
from airflow.models import DAG, Connection, DagBag, DagRun, TaskInstance
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.providers.acme import Hook
from airflow.sdk import timezone
from airflow.utils import db
from airflow.utils.dag_cycle_tester import check_cycle
from airflow.utils.file import list_py_file_paths

@mock.patch("airflow.sdk.Variable.get", return_value="data")
def test_the_bag(get):
    bag = DagBag(include_examples=False)
    assert NewDagBag is DagBag and sorted(bag.dag_ids) == ["good", "plain", "zipped"] and bag.size() == 3
    assert bag.get_dag("good").tags == {"data"} and bag.get_dag("loops") is None
    assert bag.dags["zipped"].fileloc.endswith("dags/packed.zip/hello.py")
    errors = {Path(file).name: error for file, error in bag.import_errors.items()}
    assert errors.keys() == {"again.py", "loops.py", "raises.py"}
    assert errors["raises.py"].endswith("raises.py:3: ValueError: boo")
    assert "also used in" in errors["again.py"] and "cycle" in errors["loops.py"]
    assert "DeprecationWarning: old" in bag.captured_warnings[str(Path("dags/warns.py").absolute())][0]
    assert {each.file: each.task_num for each in bag.dagbag_stats}["packed.zip"] == 1
    assert bag.process_file(bag.dags["good"].fileloc) == []
    assert bag.process_file(bag.dags["good"].fileloc, only_if_updated=False) == [bag.dags["good"]]
    assert [each.dag_id for each in DagBag("dags/good.py", known_pools={"q"}).dag_warnings] == ["good"]
    assert "NameError" in DagBag("dags/script.py", safe_mode=False).import_errors["dags/script.py"]
    assert len(list_py_file_paths("dags")) == 7
    with pytest.warns(RuntimeWarning, match="there is no dasg"):
        DagBag("dasg")

def test_policies():
    bag = DagBag("dags/plain.dag.yaml")
    assert bag.dags["plain"].tasks[0].retries == 3
    pytest.raises(AssertionError, bag.bag_dag, DAG("refused"))
    with mock.patch("airflow.settings.task_policy") as policy:
        assert DagBag("dags/plain.dag.yaml").dags["plain"].tasks[0].retries == 0 < policy.call_count

def test_records_made_by_hand(caplog):
    with DAG("d", params={"n": 1}):
        first = EmptyOperator(task_id="first", retries=2)
        text = "{{ ds }} {{ params.n }} {{ dag_run.conf.n }} {{ ti.xcom_pull('first') }} {{ var.value.v }}"
        second = BashOperator(task_id="second", bash_command=text)
    date = timezone.datetime(2024, 1, 2)
    one, two = TaskInstance(task=first, execution_date=date), TaskInstance(second, date)
    assert (one.state, one.try_number, one.max_tries, one.pool) == (None, 0, 2, "default_pool")
    one.xcom_push("return_value", "pushed")
    two.dag_run.conf = {"n": 5}
    with mock.patch("airflow.models.Variable.get", side_effect=lambda key, default=None, **_: key):
        two.render_templates()
    assert second.bash_command == "2024-01-02 5 5 pushed v" and two.get_template_context()["ti"] is two
    run = DagRun(dag_id="d", run_id="r", data_interval=(date, date), conf=None)
    assert (run.conf, run.state, run.logical_date, run.data_interval_end) == ({}, None, None, date)
    assert two.run_id == DagRun.generate_run_id("manual", date) == "manual__2024-01-02T00:00:00+00:00"
    ti = mock.create_autospec(TaskInstance, instance=True)
    ti.xcom_push(key=ti.task_id, value=mock.MagicMock(spec=DagRun).run_id)
    pytest.raises(TypeError, ti.xcom_push)
    second.log.info("heard")
    assert "heard" in caplog.text

def test_checks():
    with DAG("d") as dag:
        a, b = EmptyOperator(task_id="a"), EmptyOperator(task_id="b")
    a >> b
    check_cycle(dag), dag.validate()
    b >> a
    for check in (lambda: check_cycle(dag), dag.check_cycle):
        pytest.raises(AirflowDagCycleException, check)
    pytest.raises(AirflowTimetableInvalid, DAG("d", schedule="x y").validate)

def test_mocks():
    db.initdb()
    for host in ("first", "second"):
        db.merge_conn(Connection(conn_id="c", conn_type="http", host=host))
    with mock.patch("airflow.hooks.base.BaseHook.get_connection", return_value=1):
        assert Hook.get_connection("c") == 1
    for name in ("models.Connection.get_connection_from_secrets", "sdk.Connection.get"):
        with mock.patch(f"airflow.{name}", return_value=name):
            assert Hook.get_connection("c") == name
    assert Hook.get_connection("c").host == "first"
    with mock.patch("airflow.sdk.timezone.utcnow", return_value=2):
        assert timezone.utcnow() == 2
    with mock.patch("airflow.operators.python", autospec=True) as module:
        assert module.PythonOperator and not hasattr(module, "Other")
""",
}


def write_archive(folder):
    files = {"hello.py": ZIPPED, "packed_library/__init__.py": "GREETING = 'from the zip'"}
    files["._hello.py"] = "\0 What macOS adds for an airflow dag"
    packed = bundles.pack({name: BundledFile(text.encode()) for name, text in files.items()})
    (folder / "packed.zip").write_bytes(packed)


@pytest.mark.long
def test_a_teams_own_tests_pass(tmp_path):
    write(tmp_path, FILES)
    write_archive(tmp_path / "dags")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--disable-plugin-autoload",
        "-p",
        "stillair",
        "test_theirs.py",
    ]
    tests = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "5 passed" in tests.stdout, tests.stdout + tests.stderr
    assert (
        "Ran 1 test" in harness.stillair("python", "-m", "unittest", "test_by_unittest", cwd=tmp_path).stderr
    )


def test_a_zipped_dag_runs_and_knows_what_it_is_loaded_for(stillair, tmp_path):
    write_archive(tmp_path)
    assert stillair.publish(tmp_path) == ["zipped"]
    result = stillair.trigger("zipped").xcom_pull("greet")
    assert result == ["from the zip", "zipped", "greet", None, None, "greet():"]


ONE_TASK_AT_A_TIME = """
from airflow.models import DagBag
from airflow.sdk import DAG, get_parsing_context, task

wanted = get_parsing_context().task_id
with DAG("parts"):
    each = task(task_id="each")(lambda x: x).expand(x=[1, 2]) if wanted != "all" else []
    each >> task(task_id="all")(lambda ti: list(ti.xcom_pull("each")))()
globals().update(DagBag("/opt/airflow/dags/more").dags, **DagBag("/opt/airflow/absent").dags)
"""


def test_files_that_make_only_their_task_or_fill_a_bag_and_an_archive_that_is_cut_short(lab):
    more = HEAD + "with DAG('more'): Task(task_id='a')"
    write(lab.folder, {"parts.py": ONE_TASK_AT_A_TIME, "more/more.py": more, ".airflowignore": "more/"})
    write_archive(lab.folder)
    first = lab.publish()
    run = lab.run("parts")
    archive = lab.folder / "packed.zip"
    archive.write_bytes(archive.read_bytes()[:-30])
    second = lab.publish()

    assert [each.dag_id for each in first.changes] == ["more", "parts", "zipped"]
    assert "absent is not published with the DAG folder" in first.warnings[0].message
    assert harness.tasks_of(run)["all"].return_value == [1, 2]
    assert "other tasks or edges" not in str(lab.logs)
    assert "removed" not in [each.status for each in second.changes]
    assert "packed.zip: The file cannot be read as a zip archive" in str(list(map(str, second.warnings)))
