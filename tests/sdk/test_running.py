import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from datetime import timedelta

import pytest

from stillair import (
    DAG,
    AirflowFailException,
    AirflowSkipException,
    Asset,
    BaseOperator,
    BashOperator,
    PythonOperator,
    Variable,
    get_current_context,
    literal,
    task,
)
from stillair.sdk.execution.context import CONTEXT_KEYS, TASKS_OWN_KEYS
from tests.sdk.support import NOW, Services, returned, run


def outcome_of(function, *args, services=None, facts=None, **options):
    with DAG("d") as dag:
        task(function, task_id="t", **options)(*args)
    return run(dag, "t", services, **facts or {})


def bash(command, **options):
    with DAG("d") as dag:
        BashOperator(task_id="t", bash_command=command, **options)
    return run(dag, "t")


@pytest.mark.parametrize(
    "error, result, text",
    [
        (ValueError("two\nlines"), "failed", "ValueError: two lines"),
        (SystemExit(0), "failed", "SystemExit: 0"),
        (AirflowFailException("no"), "failed_for_good", "AirflowFailException: no"),
        (AirflowSkipException("later"), "skipped", None),
    ],
)
def test_a_try_that_raises_keeps_its_xcoms_and_emits_nothing(error, result, text):
    def body(ti):
        ti.xcom_push("progress", 1)
        raise error

    outcome = outcome_of(body, outlets=[Asset("a")])

    assert (outcome.result, outcome.error) == (result, text)
    assert (outcome.xcoms, outcome.emissions) == ({"progress": 1}, [])


def test_output_and_a_traceback_of_the_users_frames_reach_the_streams(capsys):
    def body(task):
        print("printed")
        logging.getLogger("mine").info("logged")
        logging.getLogger("mine").debug("hidden")
        task.log.warning("own log")
        raise KeyError("k")

    outcome_of(body)

    out, err = capsys.readouterr()
    assert out == "printed\nINFO logged\nWARNING own log\n"
    assert [line.split()[-1] for line in err.splitlines() if line.startswith("  File")] == ["body"]


def test_the_context_has_its_keys_and_asks_for_nothing_unread():
    def body(**context):
        assert get_current_context()["ti"] is context["ti"]
        return sorted(context)

    services = Services()
    dated = returned(outcome_of(body, services=services, facts={"logical_date": NOW}))
    undated = returned(outcome_of(body, services=services))

    assert dated == sorted(CONTEXT_KEYS - set(TASKS_OWN_KEYS))
    assert "ds" not in undated and "logical_date" not in undated
    assert services.calls == []
    assert (os.environ["AIRFLOW_CTX_DAG_ID"], os.environ["AIRFLOW_CTX_TRY_NUMBER"]) == ("d", "1")


def test_an_argument_wins_over_the_context_key_of_its_name():
    with DAG("d") as dag:
        PythonOperator(
            task_id="t",
            python_callable=lambda ds, run_id, templates_dict: [ds, run_id, templates_dict],
            op_args=["first"],
            op_kwargs={"run_id": "mine", "unnamed": 1},
            templates_dict={"day": "{{ ds }}"},
        )

    assert returned(run(dag, "t", logical_date=NOW)) == ["first", "mine", {"day": "2026-03-01"}]


def test_a_coroutine_is_awaited():
    async def body():
        return 1

    assert returned(outcome_of(body)) == 1


class Remote(BaseOperator):
    template_fields = ("query",)
    template_ext = (".sql",)

    def __init__(self, query="", work=None, **kwargs):
        super().__init__(**kwargs)
        self.query, self.work, self.steps = query, work, []

    def pre_execute(self, context):
        self.steps.append("pre")

    def execute(self, context):
        return self.work() if self.work else self.query

    def post_execute(self, context, result=None):
        self.steps.append(("post", result))

    def on_kill(self):
        self.steps.append("killed")


def stubborn():
    try:
        time.sleep(60)
    except Exception:
        return "swallowed"


@pytest.mark.parametrize(
    "work, timeout, kind",
    [
        (stubborn, timedelta(milliseconds=100), "AirflowTaskTimeout"),
        (lambda: signal.raise_signal(signal.SIGTERM), timedelta.max, "AirflowTaskTerminated"),
    ],
)
def test_an_interrupted_try_calls_on_kill(work, timeout, kind):
    with DAG("d") as dag:
        remote = Remote(task_id="t", work=work, execution_timeout=timeout)

    outcome = run(dag, "t")

    assert (outcome.result, outcome.error.partition(":")[0]) == ("failed", kind)
    assert remote.steps == ["pre", "killed"]


def test_a_process_that_the_task_forks_dies_of_sigterm():
    def body():
        child = multiprocessing.get_context("fork").Process(target=signal.raise_signal, args=[signal.SIGTERM])
        child.start()
        child.join()
        return child.exitcode

    assert returned(outcome_of(body)) == -signal.SIGTERM


def test_template_files_are_found_beside_the_dag_and_on_its_search_path(tmp_path):
    (tmp_path / "sql").mkdir()
    (tmp_path / "near.sql").write_text("\ufeffselect '{{ ds }}' {% include 'far.sql' %}\n", encoding="utf-8")
    (tmp_path / "sql" / "far.sql").write_text("from {{ params.table }}")
    with DAG("d", template_searchpath="sql", params={"table": "t"}) as dag:
        found = Remote(task_id="found", query=["near.sql", literal("{{ x }}.sql")])
        Remote(task_id="lost", query="lost.sql")
    dag.fileloc = str(tmp_path / "dags.py")

    rendered = ["select '2026-03-01' from t", "{{ x }}.sql"]
    assert returned(run(dag, "found", logical_date=NOW)) == rendered
    assert found.steps == ["pre", ("post", rendered)]
    assert run(dag, "lost").error.startswith("TemplateNotFound: 'lost.sql'")


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize(
    "template, words",
    [
        ("{{ nope }}", "'nope' is undefined"),
        ("{{ ds }}", "'ds' is undefined"),
        ("{{ ti.__class__.__mro__ }}", "SecurityError"),
        ("{{ var.value.unset }}", "AIRFLOW_VAR_UNSET"),
        ("{{ conn.db.host }}", "AIRFLOW_CONN_DB"),
        ("{% if %}", "TemplateSyntaxError"),
    ],
)
def test_a_bad_template_fails_the_task_and_names_its_field(template, words, native):
    outcome = outcome_of(lambda value: None, template, render_template_as_native_obj=native)

    assert words in outcome.error
    assert "'op_args'" in outcome.error


def test_variables_come_from_the_environment():
    os.environ["AIRFLOW_VAR_SETTINGS"] = '{"n": 1}'

    def body(text):
        return [text, Variable.get("settings", deserialize_json=True), Variable.get("unset", None)]

    template = "{{ var.json.settings.n }} {{ var.value.settings }}"
    assert returned(outcome_of(body, template)) == ['1 {"n": 1}', {"n": 1}, None]


def test_bash_prints_its_output_and_returns_the_last_line(capsys, tmp_path):
    outcome = bash(r"printf 'caf\xe9\n' >&2; pwd", cwd=str(tmp_path), output_processor=os.path.basename)

    assert returned(outcome) == tmp_path.name
    assert capsys.readouterr().out == f"caf\\xe9\n{tmp_path.resolve()}\n"


@pytest.mark.parametrize("append_env, expected", [(False, ",1,t"), (True, "outer,1,t")])
def test_bash_env_replaces_the_environment_unless_appended(append_env, expected):
    os.environ["OUTER"] = "outer"

    assert (
        returned(bash("echo $OUTER,$OWN,$AIRFLOW_CTX_TASK_ID", env={"OWN": 1}, append_env=append_env))
        == expected
    )


@pytest.mark.parametrize(
    "command, options, words",
    [
        ("exit 99", {"skip_on_exit_code": None}, "code 99"),
        ("kill -9 $$", {}, "signal 9"),
        ("true", {"cwd": "/no/such/folder"}, "not a folder"),
    ],
)
def test_a_failed_command_says_why(command, options, words):
    assert words in bash(command, **options).error


@pytest.mark.slow
@pytest.mark.timeout(60)
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_commands_children_end_with_its_task(tmp_path, stop):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    command = f"(trap '' TERM; echo up; exec sleep 600) > {pipe} & wait"
    script = f"from tests.sdk.test_running import bash; bash({command!r})"
    repository = os.path.join(os.path.dirname(__file__), "..", "..")
    with subprocess.Popen([sys.executable, "-c", script], cwd=repository) as process, pipe.open() as held:
        assert held.readline() == "up\n"
        process.send_signal(stop)
        # The pipe ends only when the last process that holds it has ended.
        assert held.read() == ""
