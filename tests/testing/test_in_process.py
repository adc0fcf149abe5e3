"""`dag.test()` runs tries in the caller's process, and leaves that as it was."""

import asyncio
import bdb
import importlib
import io
import logging
import multiprocessing
import os
import pdb
import runpy
import signal
import subprocess
import sys
import threading
import time
import uuid
from datetime import UTC, datetime, timedelta
from functools import cache
from unittest import mock

import boto3
import pytest
from botocore.client import BaseClient
from botocore.stub import Stubber

from stillair import DAG, BaseSensorOperator, BashOperator, TimeDeltaSensor, Variable, task
from stillair.errors import NotFoundError
from stillair.local.debugging import tries
from stillair.sdk.loading import folder
from tests import harness
from tests.cli.test_layouts import write

FOLDER = {
    "dags/ip_helpers.py": "def fetch():\n    return 'real'",
    "dags/ip_first.py": """
from dataclasses import dataclass
from stillair import DAG, TriggerDagRunOperator, task
from ip_helpers import fetch

@dataclass
class Row:
    word: str

with DAG("first") as dag:
    @task
    def read():
        return Row(fetch())
    read() >> TriggerDagRunOperator(task_id="start", trigger_dag_id="second", wait_for_completion=True)
""",
    "dags/ip_second.py": """
import os
from stillair import DAG, task
os.environ["SET_AT_LOAD"] = "set"

with DAG("second"):
    @task
    def note(word):
        import ip_helpers
        print(word, os.environ["SET_AT_LOAD"], ip_helpers.fetch(), __file__)
    note("one") >> note("two")
""",
}


def one_task(function, **arguments):
    with DAG("d") as dag:
        task(function, task_id="t", **arguments)()
    return dag


def type_into_pdb(*commands):
    prompt = pdb.Pdb(stdin=io.StringIO("\n".join(commands) + "\n"), stdout=io.StringIO(), readrc=False)
    prompt.use_rawinput = False
    prompt.set_trace(sys._getframe(1))


def process_state():
    return {
        "variables": dict(os.environ),
        "directory": os.getcwd(),
        "handlers": {number: signal.getsignal(number) for number in signal.valid_signals()},
        "logging": (list(logging.root.handlers), logging.root.level),
        "streams": (sys.stdout, sys.stderr, os.fstat(1).st_ino, os.fstat(2).st_ino),
        "paths": (list(sys.path), sys.dont_write_bytecode),
        "patched": (threading.Thread.start, bdb.Bdb.reset, BaseClient._make_api_call, boto3.DEFAULT_SESSION),
        "zone": time.tzname,
    }


def test_mocks_reach_a_dag_made_in_the_test_and_the_process_is_left_as_it_was(
    monkeypatch, tmp_path, capsys, caplog
):
    hook, called_back, threads = mock.Mock(**{"rows.return_value": [1, 2]}), mock.Mock(), set()
    monkeypatch.setenv("WORD", "patched")
    monkeypatch.setenv("AIRFLOW_VAR_API_KEY", "s3cr3t-value")
    with DAG("d", on_success_callback=called_back) as dag:

        @task(retries=1, retry_delay=timedelta(days=2))
        def fetch(ti):
            assert ti.try_number == 2 and "LEFT" not in os.environ
            print(os.environ["WORD"], Variable.get("api_key"))
            logging.getLogger("mine").info("Fetched")
            subprocess.run(["sh", "-c", "echo child $AIRFLOW_VAR_API_KEY"], check=True)
            return hook.rows(datetime.now(UTC))

        @task
        def spoil(number):
            threads.add(threading.current_thread())
            os.environ["LEFT"] = "behind"
            os.chdir(tmp_path)
            signal.signal(signal.SIGUSR1, signal.SIG_IGN)
            sys.stdout = io.StringIO()
            return number * 2

        spoil.expand(number=fetch())
    before, began = process_state(), datetime.now(UTC)

    run = dag.test()

    assert process_state() == before and datetime.now(UTC) - began < timedelta(days=1)
    assert run.xcom_pull("spoil") == [2, 4] and threads == {threading.main_thread()}
    assert hook.rows.call_args.args[0] - began > timedelta(days=2)
    assert called_back.call_args.args[0]["dag"] is dag and dag.fileloc == __file__
    assert "Fetched" in caplog.messages
    printed = capsys.readouterr()
    assert printed.out == "patched ***\nchild ***\n" and "\nINFO Fetched\n" in printed.err
    assert "patched ***\nINFO Fetched\nchild ***" in run.get_task_instance("fetch").log


def test_mocks_of_the_stacks_own_libraries_reach_only_the_task(monkeypatch):
    def work():
        Variable.set("kept", "in the stack")
        time.sleep(3600)
        with open("/no/such/file") as file:
            text = file.read()
        answer = boto3.client("s3").list_buckets()
        return [text, uuid.uuid4(), subprocess.Popen(["rm"]), answer, Variable.get("kept")]

    monkeypatch.setattr(uuid, "uuid4", lambda: "same")
    with (
        mock.patch("subprocess.Popen", return_value="not started") as popen,
        mock.patch("time.sleep") as sleep,
        mock.patch("builtins.open", mock.mock_open(read_data="text")),
        mock.patch("boto3.client") as client,
        mock.patch.object(BaseClient, "_make_api_call") as call,
    ):
        client().list_buckets.return_value = "buckets"
        run = one_task(work).test()
        assert subprocess.Popen is popen

    assert run.xcom_pull("t") == ["text", "same", "not started", "buckets", "in the stack"]
    assert (popen.call_count, sleep.mock_calls, call.call_count) == (1, [mock.call(3600)], 0)


@pytest.mark.long
def test_a_folders_dags_run_from_the_working_copy_and_one_may_wait_for_another(monkeypatch, tmp_path, capsys):
    write(tmp_path, FOLDER)
    monkeypatch.syspath_prepend(tmp_path / "dags")
    module, before = importlib.import_module("ip_first"), set(sys.modules)
    try:
        with mock.patch("ip_first.fetch", return_value="fake"), mock.patch("ip_helpers.fetch", lambda: "too"):
            run = module.dag.test()
        left = [name for name in sys.modules.keys() - before if name.startswith(("stillair_dag", "ip_"))]
        apart = module.dag.test(use_executor=True)
    finally:
        del sys.modules["ip_first"], sys.modules["ip_helpers"]

    assert (run.state, run.xcom_pull("read"), left) == ("success", {"word": "fake"}, [])
    file = tmp_path / "dags/ip_second.py"
    assert capsys.readouterr().out.count(f" set too {file}\n") == 2
    assert (apart.state, apart.xcom_pull("read")) == ("success", {"word": "real"})


@pytest.mark.long
def test_sensors_that_wait_for_each_other_and_for_time_all_finish():
    done = []
    with DAG("d") as dag:

        @task.sensor(poke_interval=60, timeout=3600)
        def wait(word):
            done.append(f"poked for {word}")
            return word in done

        @task
        def note(word):
            done.append(word)

        wait("late") >> note("last")
        wait("last")
        wait("last")
        TimeDeltaSensor(task_id="time", delta=timedelta(minutes=5), deferrable=True) >> note("late")

    assert set(dag.test().states.values()) == {"success"}
    assert done.count("poked for late") > 3 and done.count("poked for last") > 6


@pytest.mark.long
def test_each_of_two_sensors_keeps_what_its_pokes_have_set():
    class Counting(BaseSensorOperator):
        pokes = 0

        def poke(self, context):
            self.pokes += 1
            return self.pokes == 4

    with DAG("d") as dag:
        for name in "ab":
            Counting(task_id=name, poke_interval=60, timeout=600)

    assert dag.test().states == {"a": "success", "b": "success"}


@pytest.mark.long
def test_clients_from_before_the_test_or_from_an_earlier_one_reach_this_stack(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_ENDPOINT_URL")]:
        monkeypatch.delenv(name)
    session = boto3.Session("testing", "testing", region_name="us-east-1")
    early, table = session.client("s3"), session.resource("dynamodb").Table("rows")
    stubbed, kept = session.client("sts"), cache(lambda: boto3.client("s3"))
    for client in (early, table.meta.client, stubbed):
        # Were the redirection to fail, nothing would leave this process.
        client.meta.events.register("before-send", mock.Mock(side_effect=AssertionError("It went to AWS.")))

    def work():
        early.create_bucket(Bucket="lake")
        boto3.client("dynamodb").create_table(
            TableName="rows",
            KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
        )
        table.put_item(Item={"id": "a"})
        kept().head_bucket(Bucket="lake")
        with Stubber(stubbed) as stubber:
            stubber.add_response("get_caller_identity", {"Account": "stub"})
            return [table.get_item(Key={"id": "a"})["Item"], stubbed.get_caller_identity()["Account"]]

    assert [one_task(work).test().xcom_pull("t") for _ in range(2)] == [[{"id": "a"}, "stub"]] * 2


@pytest.mark.long
def test_an_hour_at_a_breakpoint_ends_neither_the_try_nor_its_run():
    with DAG("d", dagrun_timeout=timedelta(minutes=1)) as dag:

        @task(execution_timeout=timedelta(seconds=0.3))
        def stopped():
            type_into_pdb("continue")
            clock = tries._begun[-1]._stack.clock
            clock.advance(clock.timestamp() + 3600)
            time.sleep(0.6)

        stopped() >> BashOperator(task_id="after", bash_command="true")

    run = dag.test()

    assert [(each.state, each.try_number) for each in run.task_instances] == [("success", 1)] * 2


def test_with_no_debugger_a_timeout_still_ends_the_task():
    run = one_task(lambda: time.sleep(60), execution_timeout=timedelta(seconds=0.1)).test()

    assert "execution_timeout" in run.get_task_instance("t").reason


def quit_debugger():
    type_into_pdb("quit")
    return "went on"


def swallow_quitting():
    try:
        quit_debugger()
    except Exception:
        return "went on"


@pytest.mark.parametrize(
    ("work", "error"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
        (quit_debugger, bdb.BdbQuit),
        pytest.param(swallow_quitting, bdb.BdbQuit, marks=pytest.mark.long),
    ],
)
def test_an_interruption_ends_the_test_and_is_no_failure_of_the_task(work, error):
    called_back, before = mock.Mock(), process_state()
    dag = one_task(work, retries=2, on_retry_callback=called_back, on_failure_callback=called_back)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)

    with pytest.raises(error):
        dag.test()

    signal.signal(signal.SIGINT, usual)
    assert process_state() == before and not called_back.called


def read_variable(key):
    print("In a fork")
    return Variable.get(key)


@pytest.mark.long
def test_a_task_may_fork_and_run_a_loop_while_the_caller_has_one():
    async def work():
        Variable.set("word", "yes")
        await asyncio.sleep(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            return pool.map(read_variable, ["word"] * 2)

    async def in_a_notebook():
        return one_task(work).test(), asyncio.get_running_loop()

    run, _ = asyncio.run(in_a_notebook())

    assert run.xcom_pull("t") == ["yes", "yes"]
    assert run.get_task_instance("t").log.count("In a fork") == 2


@pytest.mark.long
def test_off_the_main_thread_tasks_run_in_workers(tmp_path, monkeypatch, capsys):
    file = harness.write_dag(tmp_path, 'import os\nwith DAG("d") as dag: task(os.getpid, task_id="t")()')
    scope, runs = {}, []
    exec(compile(file.read_text(), str(file), "exec"), scope)
    thread = threading.Thread(target=lambda: runs.append(scope["dag"].test()))
    thread.start()
    thread.join()

    assert runs[0].xcom_pull("t") not in (None, os.getpid())
    assert "not on the main thread" in capsys.readouterr().err


def test_use_executor_needs_a_file():
    dag = DAG("d")
    dag.fileloc = "<stdin>"

    with pytest.raises(NotFoundError, match="define the DAG at the file's top level"):
        dag.test(use_executor=True)


POLICED = {
    "config/airflow_local_settings.py": "def task_policy(task):\n    task.owner += '!'",
    "dags/ip_policed.py": """
from stillair import DAG, task
with DAG("policed") as dag:
    task(lambda task: task.owner, task_id="t", owner="me")()
""",
}


@pytest.mark.long
def test_a_cluster_policy_sees_the_callers_dag_once(tmp_path, monkeypatch):
    write(tmp_path, POLICED)
    monkeypatch.setattr(folder, "current", folder.Folder())
    dag = runpy.run_path(str(tmp_path / "dags/ip_policed.py"))["dag"]

    assert [dag.test().xcom_pull("t") for _ in range(2)] == ["me!", "me!"]
    assert "airflow_local_settings" not in sys.modules


@pytest.mark.long
def test_a_resting_sensor_is_stopped_when_its_run_fails_fast():
    with DAG("d", fail_fast=True) as dag:
        task.sensor(lambda: False, task_id="wait", poke_interval=30)()
        TimeDeltaSensor(task_id="time", delta=timedelta(minutes=2), deferrable=True) >> BashOperator(
            task_id="fail", bash_command="false"
        )

    assert dag.test().states == {"wait": "failed", "time": "success", "fail": "failed"}


@pytest.mark.long
def test_a_suite_of_tests_keeps_no_closed_stack():
    script = (
        "import gc, time; from stillair import DAG, task\n"
        "with DAG('d') as dag: task(lambda: 1, task_id='t')()\n"
        "dag.test()\n"
        "while any(type(each).__name__ == 'CallersStack' for each in gc.get_objects()):\n"
        "    time.sleep(0.1); gc.collect()"
    )

    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
