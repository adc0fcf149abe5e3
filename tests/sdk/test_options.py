"""Airflow's options, from where they are set to what a DAG means."""

import json
import os
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from stillair.actions.installing import next_head
from stillair.deploy.layouts import find_layout, on_stage
from stillair.engine.retries import next_try_at
from stillair.errors import StillairError
from stillair.folders import bundles
from stillair.folders.queue_routes import Route, routed
from stillair.local.testing.imports import project_stage, stand_in_for_airflow
from stillair.operations.publishing.folders import read_folder
from stillair.records.dags import Version
from stillair.sdk.loading.files import load_file
from tests.sdk.recorded import options as recorded

EXPECTED = json.loads(Path(recorded.__file__).with_suffix(".json").read_bytes())
PROJECT = 'name = "shop"\n[environments.dev]\n'
START = "from datetime import datetime, timedelta\nfrom stillair import *\n"


@pytest.fixture
def read(tmp_path):
    """The project's DAG folder, as a command reads it."""

    def read(config="", files=(), settings=""):
        toml = f"{PROJECT}{settings}\n[dags.config]\n{config}"
        for name, text in {"stillair.toml": toml, "dags/dags.py": START, **dict(files)}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        root = tmp_path / "dags"
        return read_folder(root, on_stage(find_layout(root), project_stage(root)))

    return read


@pytest.fixture
def as_worker(tmp_path):
    """Load a file of the folder's bundle, with other variables than it was published with."""

    def load(folder, file="dags.py"):
        os.environ.update(recorded.variables(dict.fromkeys(recorded.CASES["all"], "1")))
        root = tmp_path / "worker/dags"
        bundles.unpack(bundles.pack(folder.files), root)
        report = load_file(root / file, root).report
        assert not report.errors
        return {dag.serialized.dag_id: dag.serialized for dag in report.dags}

    return load


def as_config(options):
    return "\n".join(f'{name} = "{text}"' for name, text in options.items())


@pytest.mark.parametrize("case", recorded.CASES)
@pytest.mark.parametrize("source", ["config", "variables", "shell"])
def test_options_mean_what_they_do_in_airflow(read, as_worker, case, source):
    options = recorded.CASES[case]
    variables = recorded.variables(options)
    os.environ.update(variables if source == "shell" else {})
    own = f"[environments.dev.variables]\n{as_config(variables)}" * (source == "variables")

    as_worker(read(as_config(options) * (source == "config"), settings=own))

    assert recorded.observe() == EXPECTED[case]


def test_a_test_that_imports_a_dag_file_sees_the_options(read, tmp_path):
    read(as_config(recorded.CASES["all"]))
    stand_in_for_airflow(tmp_path / "dags")
    assert recorded.observe() == EXPECTED["all"]


def test_the_environments_variables_come_first_then_the_shell_and_old_names_last(read, as_worker):
    os.environ.update(AIRFLOW__CORE__DEFAULT_TASK_RETRIES="2", AIRFLOW__CELERY__DEFAULT_QUEUE="shell")
    source = """
from airflow.configuration import conf
assert conf.getint("core", "default_task_retries") == 3
with DAG("d"): EmptyOperator(task_id="t")
"""
    config = "core.max_active_tasks_per_dag = 4\ncore.dag_concurrency = 9\ncore.default_task_retries = 1"
    folder = read(
        f'{config}\noperators.default_queue = "config"',
        {"dags/dags.py": START + source},
        'variables = { AIRFLOW__CORE__DEFAULT_TASK_RETRIES = "3" }',
    )

    form = as_worker(folder)["d"]

    assert (form.max_active_tasks, form.tasks[0].queue, form.tasks[0].retry.retries) == (4, "shell", 3)


def test_options_that_the_scheduler_acts_on_reach_the_form(read, as_worker):
    source = """
with DAG("d"):
    EmptyOperator(task_id="backs_off", retry_delay=100, retry_exponential_backoff=True)
    EmptyOperator(task_id="steady", retry_delay=300_000, queue="own")
DAG("own", is_paused_upon_creation=True).__enter__().__exit__()
"""
    config = "core.max_task_retry_delay = 200_000\ncore.dags_are_paused_at_creation = false"
    forms = as_worker(read(f'{config}\noperators.default_queue = "usual"', {"dags/dags.py": START + source}))

    now = datetime(2026, 3, 1, tzinfo=UTC)
    delays = [(next_try_at(task.retry, 30, now, "") - now).total_seconds() for task in forms["d"].tasks]
    assert delays == [200_000, 300_000]
    version = Version.model_construct()
    heads = [next_head(forms[each], version, "", "", pause_new=True, old=None) for each in ("d", "own")]
    assert [head.is_paused for head in heads] == [False, True]
    assert [task.queue for task in routed(forms["d"], [Route("routed", dag="d")]).tasks] == ["routed", "own"]


def test_a_yaml_dag_follows_the_options(read, as_worker):
    document = (
        "d:\n  schedule: 0 6 * * *\n  start_date: 2026-03-01\n"
        "  tasks:\n    t:\n      operator: stillair.EmptyOperator\n"
    )
    form = as_worker(read(as_config(recorded.CASES["all"]), {"dags/d.yaml": document}), "d.yaml")["d"]

    assert (form.timezone, form.start_date) == ("America/New_York", datetime(2026, 3, 1, 5, tzinfo=UTC))
    assert (form.catchup, form.max_active_runs, form.tasks[0].retry.retries) == (True, 2, 3)


def test_in_airflow_2_the_limit_spans_runs_and_a_delta_keeps_its_interval(read, as_worker):
    source = 'cron, delta = DAG("cron", schedule="@daily"), DAG("delta", schedule=timedelta(1))'
    config = "scheduler = { catchup_by_default = false, create_cron_data_intervals = false }"
    folder = read(
        f"{config}\ncore.dag_concurrency = 3", {"dags/dags.py": START + source}, "[dags]\nwritten_for = 2"
    )

    cron, delta = as_worker(folder).values()

    assert [form.timetable["kind"] for form in (cron, delta)] == ["cron_trigger", "delta_data_interval"]
    assert (cron.catchup, cron.concurrency) == (False, 3)


@pytest.mark.parametrize(
    ("name", "text", "fix"),
    [
        ("core.default_timezone", "Europe/Pariss", "Give a zone such as Europe/Paris"),
        ("core.default_timezone", "system", "Give a zone"),
        ("core.default_timezone", "../etc", "Give a zone"),
        ("core.default_task_retries", "-1", "Give a whole number of 0 or more"),
        ("core.default_task_retry_delay", "5m", "Give a number of seconds"),
        ("sensors.default_timeout", "nan", "Give a number of seconds"),
        ("core.dag_concurrency", "0", "Give a whole number of 1 or more"),
        ("core.default_task_weight_rule", "heaviest", "Give downstream, upstream, absolute or"),
        ("operators.default_queue", "a b", "Give the name of a queue"),
        ("scheduler.catchup_by_default", "maybe", "Give True or False"),
        ("core.catchup_by_default", "True", "Write scheduler.catchup_by_default"),
        ("core.default_time_zone", "Europe/Paris", "Write core.default_timezone"),
        ("core.xcom_backend", "ours/backend.py", "Give a class's dotted path"),
        ("core.multi_team", "True", "results would differ"),
        ("core.max_map_length", "10001", "Give a whole number from 1 to 10000"),
        ("secrets.backend_kwargs", "['a-token']", "is '...'. Give a JSON object"),
    ],
)
def test_a_bad_or_unsupported_option_is_an_error_that_says_where_it_was_set(read, name, text, fix):
    (in_config,) = read(as_config({name: text})).options.errors
    os.environ.update(variables := recorded.variables({name: text}))
    (in_shell,) = read().options.errors

    assert str(in_config).startswith(f"stillair.toml: The option {name}, which is set under [dags.config]")
    assert f"by {next(iter(variables))} in this shell" in in_shell.message
    assert fix in in_config.message and fix in in_shell.message


def test_options_for_airflows_servers_and_usual_values_are_harmless(read):
    config = """
        webserver = { default_ui_timezone = "Asia/Tokyo", workers = 2 }
        core = { executor = "CeleryExecutor", max_map_length = 1024, parallelism = 8 }
        secrets.backend = ""
        team.default_owner = "ours"
    """
    folder = read(config)

    assert not folder.options.errors
    (warning,) = folder.warnings
    assert "core.parallelism" in warning.message and "stillair parallelism" in warning.message


def test_files_that_only_airflow_reads_cannot_differ_unnoticed(read):
    files = {
        "airflow.cfg": "[core]\ndefault_timezone = Asia/Tokyo\ndefault_task_retry_delay = 300\n"
        "default_task_execution_timeout =\ndags_are_paused_at_creation = True\n[secrets]\nbackend = a.B\n",
        ".env": "# AIRFLOW__CORE__DAG_CONCURRENCY=1\nexport AIRFLOW__CORE__DEFAULT_TASK_RETRIES='2'\n",
        "compose.yaml": "  AIRFLOW__OPERATORS__DEFAULT_OWNER: ann\n  AIRFLOW__CORE__DAG_CONCURRENCY: ${N}\n",
    }
    folder = read(files=files)

    zone, backend = folder.options.errors
    assert (backend.file, 'Put secrets.backend = "a.B"' in backend.message) == ("../airflow.cfg", True)
    assert 'Put core.default_timezone = "Asia/Tokyo" under [dags.config]' in zone.message
    retries, owner = (each.message for each in folder.warnings)
    assert 'core.default_task_retries = "2"' in retries and 'operators.default_owner = "ann"' in owner
    assert not read('core.default_timezone = "UTC"\nsecrets.backend = ""').options.errors


def test_each_option_of_a_line_is_found_with_its_own_value(read):
    files = {
        "Dockerfile": "ENV AIRFLOW__CORE__DEFAULT_TASK_RETRIES=2 AIRFLOW__CORE__DEFAULT_TIMEZONE=Asia/Tokyo\n"
        "ENV AIRFLOW__OPERATORS__DEFAULT_OWNER ann\n",
        ".env": "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY = 60 # AIRFLOW__CORE__DAG_CONCURRENCY=1\r\n",
    }
    advised = [re.search("Put (.*) under", each.message)[1] for each in read(files=files).warnings]

    assert advised == [
        'core.default_task_retry_delay = "60"',
        'core.default_timezone = "Asia/Tokyo"',
        'core.default_task_retries = "2"',
        'operators.default_owner = "ann"',
    ]


def test_an_options_name_may_be_in_quotes_as_mwaa_has_it(read):
    options = read('"core.default_task_retries" = "2"\ncore.dag_concurrency = 3').options.options

    assert (options.default_task_retries, options.max_active_tasks_per_dag) == (2, 3)
    with pytest.raises(StillairError, match="is given twice"):
        read('"core.dag_concurrency" = 2\ncore.dag_concurrency = 3')
