"""`dags test`, `tasks render` and Airflow's ways of typing `tasks test`, with pdb at a real terminal."""

import fcntl
import json
import os
import pty
import re
import signal
import subprocess
import sys
import termios
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.cli.test_layouts import write
from tests.harness import stillair_here

SHOP = """
import os
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import DAG, Asset, PartitionedAssetTimetable, StartOfDayMapper, Variable, task
from shop_words import WORD

with DAG("shop", params={"rows": 1}) as dag:
    @task(retries=1)
    def count(params, ds=None):
        total = params["rows"] * 21
        print("Counting", ds, WORD, os.environ.get("GIVEN"))
        if params["rows"] == 2:
            breakpoint()
        return total / params["rows"]

    count() >> BashOperator(
        task_id="load",
        bash_command="touch ran {{ ds }}\\nlogin {{ var.value.api_key }} {{ params.get('password') }}",
        env={"LONG": "{{ 'x' * 50000 }}"},
    )

by_day = PartitionedAssetTimetable(Asset("in"), default_partition_mapper=StartOfDayMapper())
with DAG("daily", schedule=by_day):
    ApprovalOperator(task_id="gate", subject="Go?") >> BashOperator(
        task_id="day", bash_command="echo {{ partition_key }} {{ partition_date.day }}"
    )
"""
THEIR_TEST = """
from team.shop import dag

def test_it():
    run = dag.test(run_conf={"rows": 2}, mark_success_pattern="load")
    assert run.state == "failed"
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    files = {"dags/team/shop.py": SHOP, "dags/shop_words.py": "WORD = 'rows'", "test_theirs.py": THEIR_TEST}
    write(tmp_path, files)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AIRFLOW_VAR_API_KEY", "s3cr3t-key")
    for name in ("AIRFLOW_HOME", "AIRFLOW__CORE__DAGS_FOLDER", "PYTHONBREAKPOINT"):
        monkeypatch.delenv(name, raising=False)


class Terminal:
    def __init__(self, process, descriptor):
        self.process, self._descriptor, self._unread = process, descriptor, b""

    def until(self, text):
        while text.encode() not in self._unread:
            try:
                self._unread += os.read(self._descriptor, 65536)
            except OSError:
                pytest.fail(f"No {text!r} in {self._unread.decode()}")
        seen, _, self._unread = self._unread.partition(text.encode())
        return seen.decode()

    def type(self, text):
        os.write(self._descriptor, text.encode())

    def ask(self, command):
        self.type(f"{command}\n")
        return self.until("(Pdb) ")


def take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # A shell ignores Ctrl-C for what it starts in the background, as it may these tests.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def at_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", *arguments],
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        start_new_session=True,
        preexec_fn=take_terminal,
    ) as process:
        os.close(theirs)
        try:
            yield Terminal(process, ours)
        finally:
            process.kill()
            os.close(ours)


def test_dags_test_runs_a_dag_of_the_usual_folder():
    arguments = "shop", "2026-03-01", "-c", '{"rows": 3}', "--mark-success-pattern", "lo.*", "-B", "main"
    done = stillair_here("dags", "test", *arguments, "--json")

    run = json.loads(done.stdout)
    assert (done.returncode, run["logical_date"]) == (0, "2026-03-01T00:00:00+00:00")
    assert [(each["state"], each["return_value"]) for each in run["tasks"]] == [
        ("success", 21),
        ("success", None),
    ]
    assert "\nCounting 2026-03-01 rows None\n" in done.stderr and "--bundle-name has no effect" in done.stderr


@pytest.mark.long
@pytest.mark.parametrize("more", [[], ["--use-executor"]])
def test_dags_test_takes_a_partition_key_and_answers(more):
    arguments = "dags", "test", "daily", "-f", "dags/team/shop.py", "--partition-key", "2026-03-09", *more

    waiting = stillair_here(*arguments)
    answered = stillair_here(*arguments, "--answers", '{"gate": "Approve"}')

    assert waiting.returncode == 1 and """--answers '{"gate": "Approve"}'""" in waiting.stderr
    assert answered.returncode == 0 and '"2026-03-09 9"' in answered.stdout


def test_tasks_test_takes_airflows_arguments():
    options = "-t", '{"rows": 3}', "--env-vars", '{"GIVEN": 7}'
    done = stillair_here("tasks", "test", "shop", "count", "2026-03-01", *options)

    assert (done.returncode, done.stdout.split()) == (0, ["State", "success", "Returned", "21.0"])
    assert "Counting 2026-03-01 rows 7" in done.stderr and "GIVEN" not in os.environ


@pytest.mark.long
def test_task_params_are_not_in_the_conf_and_a_returned_secret_is_not_in_the_table(tmp_path):
    source = """
from stillair import DAG, Param, Variable, task
with DAG("own", params={"rows": Param(type="integer")}):
    @task
    def show(number, params, dag_run):
        return [params["rows"], dag_run.conf, Variable.get("api_key")]
    show.expand(number=[1])
"""
    write(tmp_path, {"dags/own.py": source})
    options = "--map-index", "0", "-t", '{"rows": 3}', "--conf", '{"a": 1}'

    done = stillair_here("tasks", "test", "own", "show", *options)

    assert '[3, {"a": 1}, "***"]' in done.stdout, done.stdout + done.stderr


def test_render_prints_whole_fields_without_secrets_and_runs_nothing(tmp_path):
    conf = json.dumps({"password": "hunter-two"})
    done = stillair_here("tasks", "render", "shop", "load", "2026-03-01", "--conf", conf)

    rule = "# " + "-" * 58
    assert done.stdout.splitlines() == [
        *(rule, "# property: bash_command", rule, "touch ran 2026-03-01", "login *** ***"),
        *(rule, "# property: env", rule, str({"LONG": "x" * 50000})),
        *(rule, "# property: cwd", rule, "None"),
    ]
    assert done.returncode == 0 and "not found" not in done.stderr


@pytest.mark.long
def test_render_says_why_it_cannot():
    done = stillair_here("tasks", "render", "shop", "load")

    assert (done.returncode, done.stdout) == (1, "")
    assert "'ds' is undefined" in done.stderr and "Give a date" in done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tasks test shop", "Give a DAG's id, a task's id"),
        ("tasks test dags/team/shop.py shop", "give both a DAG's id"),
        ("tasks test sh\udcffop count", "not UTF-8"),
        ("tasks test no/such.py shop count", "does not exist"),
        ("tasks test shop count manual__x", "has no run that an id could name"),
        ("tasks test dags shop count -S dags", "Give one."),
        ('tasks test shop count --env-vars {"AWS_PROFILE":"prod"}', "use --task-profile"),
        ('tasks test shop count --env-vars {"A=B":""}', "cannot be set"),
        ("dags test shop --save-dagrun run.png", "--save-dagrun is not supported"),
        ("dags test shop --mark-success-pattern (", "not a regular expression"),
        pytest.param("dags test shoop", "Did you mean 'shop'?", marks=pytest.mark.long),
        pytest.param("dags test shop -f dags/shop_words.py", "but in team/shop.py", marks=pytest.mark.long),
    ],
)
def test_unusable_input_is_refused(line, message):
    done = stillair_here(*line.split())

    assert done.returncode == 2 and message in done.stderr


NEIGHBOURS = {
    "dags/asks.py": """
from stillair import *
with DAG("asks"):
    @task(outlets=[Asset.ref(uri="s3://lake/rows")])
    def emit(): ...
    TriggerDagRunOperator(task_id="start", trigger_dag_id="made_1")
    TriggerDagRunOperator(task_id="lost", trigger_dag_id="broken")
    emit()
""",
    "dags/factory.py": """
from stillair import *
for number in range(2):
    with DAG(f"made_{number}"):
        EmptyOperator(task_id="t", outlets=[Asset("rows", uri="s3://lake/rows")])
""",
    "dags/broken.py": "from stillair import DAG\n1 / 0",
}


def test_only_files_that_name_the_dag_are_loaded(tmp_path):
    write(tmp_path, {"dags/other.py": f"from stillair import DAG\nopen({str(tmp_path / 'loaded')!r}, 'w')"})

    assert stillair_here("tasks", "test", "shop", "count").returncode == 0
    assert not (tmp_path / "loaded").exists()


@pytest.mark.long
@pytest.mark.parametrize(
    ("task_id", "status", "said"),
    [("start", 0, "success"), ("emit", 0, '"asset": "rows"'), ("lost", 1, "broken.py, line 2: ZeroDivision")],
)
def test_other_dags_are_published_when_a_task_needs_them(tmp_path, task_id, status, said):
    write(tmp_path, NEIGHBOURS)

    done = stillair_here("tasks", "test", "asks", task_id, "--json")

    assert done.returncode == status and said in done.stdout + done.stderr


def test_with_no_dag_folder_the_option_is_named(tmp_path):
    (tmp_path / "dags").rename(tmp_path / "flows")

    assert "with -S" in stillair_here("dags", "test", "shop").stderr


@pytest.mark.long
@pytest.mark.parametrize(
    ("command", "last", "said", "status"),
    [
        ("tasks test shop count --conf", "total = 8; print('Go')\nc\n", "4.0", 0),
        ("dags test shop --conf", "q\n", "Aborted!", 1),
    ],
)
def test_pdb_stops_in_the_working_copy(tmp_path, command, last, said, status):
    with at_a_terminal("stillair", *command.split(), '{"rows": 2}') as terminal:
        assert f"{tmp_path}/dags/team/shop.py(" in terminal.until("(Pdb) ")
        assert "(42, 's3cr3t-key')" in terminal.ask("p total, Variable.get('api_key')")
        terminal.type(last)
        assert "Traceback" not in terminal.until(said)
        assert terminal.process.wait() == status


@pytest.mark.long
def test_post_mortem_opens_where_the_task_raised():
    with at_a_terminal("stillair", "tasks", "test", "shop", "count", "-m", "-t", '{"rows": 0}') as terminal:
        assert "-> return total / params" in terminal.until("(Pdb) ")
        assert "{'rows': 0}" in terminal.ask("p params")
        terminal.type("q\n")
        terminal.until("failed")
        assert terminal.process.wait() == 1


@pytest.mark.long
def test_ctrl_c_ends_a_command_and_the_program_that_its_task_runs(tmp_path):
    bash = 'BashOperator(task_id="t", bash_command="echo Pid $$ is up; exec sleep 600", retries=3)'
    write(tmp_path, {"dags/slow.py": f'from stillair import *\nwith DAG("slow"): {bash}'})
    with at_a_terminal("stillair", "dags", "test", "slow") as terminal:
        pid = terminal.until(" is up").split()[-1]
        terminal.type("\x03")
        assert "Traceback" not in terminal.until("Aborted!")
        assert terminal.process.wait() == 1
    assert not os.path.exists(f"/proc/{int(pid)}")


@pytest.mark.long
def test_under_pytest_a_task_and_then_a_failed_test_each_get_the_prompt():
    options = "--disable-plugin-autoload", "-p", "stillair", "--pdb"
    with at_a_terminal("pytest", *options) as terminal:
        assert "shop.py(" in terminal.until("(Pdb) ")
        assert "4200" in terminal.ask("p total * 100")
        assert "Counting" in terminal.ask("c")
        assert "'success'" in terminal.ask("p run.state")
        terminal.type("c\n")
        terminal.until("1 failed")


RIDES = """
from airflow.sdk import DAG, task

def fetch(city):
    return []

with DAG("rides", params={"city": "Bergen"}) as dag:
    @task
    def count(params):
        return len(fetch(params["city"]))
    count()
"""


@pytest.mark.long
def test_the_manuals_mock_and_launch_configuration_run(tmp_path):
    page = (Path(__file__).parents[2] / "docs/how-to/test-and-debug.md").read_text()
    test, settings, launch = (
        re.search(f"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("python", "toml", "json")
    )
    write(tmp_path, {"dags/rides.py": RIDES, "test_rides.py": test, "pyproject.toml": settings})
    (configuration,) = json.loads(launch)["configurations"]

    for arguments in (
        ["pytest", "--disable-plugin-autoload", "-p", "stillair", "test_rides.py"],
        [configuration["module"], *configuration["args"]],
    ):
        done = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
