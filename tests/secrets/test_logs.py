"""No secret that user code has read reaches a log record, a task's error or a load error."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stillair import limits
from stillair.operations.events.history import show_event
from stillair.secrets.backends import AwsBackend
from stillair.secrets.masking import SENSITIVE_WORDS
from stillair.worker.output import LINE_CHARACTERS
from tests.harness import states_of, stillair, tasks_of, write_dag

# Either half is a leak. Neither is in a DAG's source, which tracebacks quote.
SECRET = "QZQZQZ/'\"\\é-XJXJXJ"
PAGE = (Path(__file__).resolve().parents[2] / "docs" / "how-to/connections.md").read_text(encoding="utf-8")

READ = 'secret = Variable.get("api_token")'
WAYS = {
    "printed": "print('saw', secret)",
    "on_stderr": "os.write(2, f'saw {secret}'.encode())",
    "logged": "logging.warning('saw %r', {'a': secret})",
    "by_a_child": "subprocess.run(['echo', 'saw', secret])",
    "by_pprint": "print('saw'); pprint.pprint(secret.encode(), width=8)",
    "as_yaml": "print('saw', yaml.dump({'a': secret}))",
    "in_two_writes": "print('saw', secret[:9], end='', flush=True); time.sleep(0.1); print(secret[9:])",
    "across_a_long_line": f"print('saw', '.' * {LINE_CHARACTERS - 12} + secret)",
    "across_an_unfinished_line": (
        f"print('saw', '.' * {LINE_CHARACTERS} + secret[:9], end='', flush=True); "
        "time.sleep(0.1); print(secret[9:])"
    ),
    "before_a_crash": "print('saw', secret, flush=True); os._exit(3)",
    "raised": "raise KeyError('saw ' + secret)",
    "raised_at_the_cut": f"raise OSError('saw ' + '.' * {limits.ERROR_CHARACTERS - 23} + secret * 9)",
    "skipped": "raise AirflowSkipException('saw ' + secret)",
}
IMPORTS = "import logging, multiprocessing, os, pprint, subprocess, time, warnings, yaml\n"


def leaks(*things):
    return re.findall(".{0,60}(?:QZQZ|XJXJ).{0,20}", repr(things))


def output_of(lab, task_id):
    return "\n".join(
        each["output"] for each in lab.logs if each.get("task_id") == task_id and "output" in each
    )


@pytest.fixture
def backend(lab):
    backend = AwsBackend("airflow", lab.stack.runtime.client)
    backend.put("variable", "api_token", SECRET)
    return backend


@pytest.mark.sweep
@pytest.mark.parametrize("when", ["at load", "in the task"])
def test_every_way_of_showing_a_secret_is_masked(lab, backend, when):
    at_load, in_task = (READ, "pass") if when == "at load" else ("", READ)
    tasks = "".join(
        f"    @task\n    def {name}():\n        {in_task}\n        {line}\n    {name}()\n"
        for name, line in WAYS.items()
    )
    lab.publish(f'{IMPORTS}{at_load}\nwith DAG("d"):\n{tasks}')

    run = lab.run("d")

    assert leaks(lab.logs, run) == []
    assert [name for name in WAYS if not re.search(r"(?s)saw.*\*\*\*", output_of(lab, name))] == []
    assert "saw ***" in tasks_of(run)["raised"].reason


def test_templates_callbacks_forks_and_secrets_of_several_lines(lab, backend):
    backend.put("connection", "db", "postgres://u:QZQZQZ%2FXJXJXJ@h?private_key=QZQZ1%0AXJXJ2")
    lab.publish(
        IMPORTS
        + """
def show(*_):
    print("saw", Variable.get("api_token"), flush=True)

def fail():
    raise OSError(BaseHook.get_connection("db").extra_dejson["private_key"])

def fork():
    child = multiprocessing.get_context("fork").Process(target=show)
    child.start()
    child.join()

def own():
    mask_secret(word := "QZ" * 3)
    print("saw", word)

with DAG("d", on_failure_callback=show):
    BashOperator(task_id="bash", bash_command="echo saw {{ conn.db.password }} '{{ conn.db.get_uri() }}'")
    PythonOperator(task_id="fail", python_callable=fail, on_failure_callback=show)
    PythonOperator(task_id="fork", python_callable=fork)
    PythonOperator(task_id="own", python_callable=own)
"""
    )

    run = lab.run("d")

    assert leaks(lab.logs, [(task.reason, task.tries) for task in run.tasks]) == []
    assert states_of(run) == {"bash": "success", "fail": "failed", "fork": "success", "own": "success"}
    assert [name for name in states_of(run) if "saw ***" not in output_of(lab, name)] == []


@pytest.mark.parametrize("way", ["raised", "raised_at_the_cut", "before_a_crash"])
def test_a_load_error_is_masked(lab, backend, way):
    source = f"{IMPORTS}{READ}\nprint(secret)\nwarnings.warn(secret)\n{WAYS[way]}\nDAG('d')"
    result = lab.publish(source, allow_errors=True)
    assert result.errors
    assert leaks(lab.logs, result) == []


def test_a_file_that_fails_only_in_the_worker_is_masked(lab, backend):
    broken = "if Variable.get('broken', None): raise OSError('saw ' + secret)"
    lab.publish(f'{READ}\n{broken}\nwith DAG("d"): BashOperator(task_id="t", bash_command="true")')
    backend.put("variable", "broken", "yes")

    run = lab.run("d")

    assert "saw ***" in run.tasks[0].reason
    assert leaks(lab.logs, run) == []


def test_a_mappers_error_is_masked(lab, backend):
    lab.publish(
        f"""
class Leaky(PartitionMapper):
    def to_downstream(self, key):
        {READ}
        raise OSError("saw " + secret)
with DAG("d", schedule=PartitionedAssetTimetable(assets=Asset("a"), default_partition_mapper=Leaky())):
    EmptyOperator(task_id="t")
"""
    )

    event = show_event(lab.store, lab.send("a", "key"))

    assert leaks(lab.logs, event) == []
    assert "saw ***" in event.consumers[0].reason


@pytest.mark.long
def test_a_forked_process_cannot_print_a_secret_before_it_is_known(lab):
    lab.publish(
        IMPORTS
        + """
def show():
    for number in range(300):
        time.sleep(0.003)
        print("working")
        mask_secret(word := "QZ" * 2 + f"{number:03}")
        print("saw", word)

def fork():
    child = multiprocessing.get_context("fork").Process(target=show)
    child.start()
    child.join()

with DAG("d"): PythonOperator(task_id="t", python_callable=fork)
"""
    )
    lab.run("d")
    assert output_of(lab, "t").count("saw ***") == 300


def test_check_masks_what_it_reads_from_the_environment(tmp_path):
    write_dag(tmp_path, f"{READ}\nprint(secret)\nraise OSError('saw ' + secret)\nDAG('d')")
    result = stillair("dags", "check", tmp_path, env=os.environ | {"AIRFLOW_VAR_API_TOKEN": SECRET})
    assert "saw ***" in result.stderr + result.stdout
    assert leaks(result.stdout, result.stderr) == []


def test_a_long_log_keeps_its_traceback_and_the_teams_level_is_only_for_its_own_logger(new_lab):
    os.environ["LOG_LEVEL"] = "ERROR"
    lab = new_lab()
    lab.publish(
        """
        from aws_lambda_powertools import Logger

        with DAG("d"):
            @task
            def t():
                own = Logger(service="team")
                own.info("unwanted")
                own.error("wanted")
                for number in range(40_000): print(number)
                raise OSError("the cause")
            t()
        """
    )

    lab.run("d")

    printed = output_of(lab, "t")
    assert '"message":"wanted"' in printed and "unwanted" not in printed
    assert "\n".join(map(str, range(40_000))) in printed and "OSError: the cause" in printed


def test_a_task_reads_the_value_of_now_not_of_load_time(lab, backend):
    backend.put("variable", "n", "1")
    lab.publish(
        """
        Variable.get("n")
        with DAG("d"): PythonOperator(task_id="t", python_callable=lambda: Variable.get("n"))
        """
    )
    first = lab.run("d")
    backend.put("variable", "n", "2")
    assert [run.tasks[0].return_value for run in (first, lab.run("d"))] == ["1", "2"]


@pytest.mark.long
def test_the_page(lab):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | lab.stack.environment | {"PATH": path}
    subprocess.run(["bash", "-ec", blocks["sh"]], env=environment, check=True, capture_output=True)
    lab.publish(blocks["python"])

    lab.run("report")

    printed = f"{output_of(lab, 'load')}\n{output_of(lab, 'announce')}".splitlines()
    assert [line for line in blocks["text"].splitlines() if line not in printed] == []
    assert [word for word in SENSITIVE_WORDS if f"`{word}`" not in PAGE] == []
