"""A team's own tests, written for Airflow, under pytest and unittest."""

import subprocess
import sys

from stillair import bundles
from stillair.bundles import BundledFile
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
from airflow.models import DAG, Connection, DagBag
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
    assert Hook.get_connection("c").host == "first"
    with mock.patch("airflow.sdk.timezone.utcnow", return_value=2):
        assert timezone.utcnow() == 2
    with mock.patch("airflow.operators.python", autospec=True) as module:
        assert module.PythonOperator and not hasattr(module, "Other")
""",
}


def write_archive(folder):
    files = {"hello.py": ZIPPED, "packed_library/__init__.py": "GREETING = 'from the zip'"}
    packed = bundles.pack({name: BundledFile(text.encode()) for name, text in files.items()})
    (folder / "packed.zip").write_bytes(packed)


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
    assert "3 passed" in tests.stdout, tests.stdout + tests.stderr
    assert (
        "Ran 1 test" in harness.stillair("python", "-m", "unittest", "test_by_unittest", cwd=tmp_path).stderr
    )


def test_a_zipped_dag_runs_and_knows_what_it_is_loaded_for(stillair, tmp_path):
    write_archive(tmp_path)
    assert stillair.publish(tmp_path) == ["zipped"]
    result = stillair.trigger("zipped").xcom_pull("greet")
    assert result == ["from the zip", "zipped", "greet", None, None, "greet():"]
