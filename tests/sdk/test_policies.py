"""Cluster policies, listeners and installed plugins, as one process loads and runs them."""

import os
import sys
import textwrap
import zipfile
from itertools import product
from types import SimpleNamespace

import pytest

from stillair.engine.serialized import LaterTries, SerializedTask
from stillair.engine.states import RunType
from stillair.folders import bundles
from stillair.operations.publishing.folders import read_folder
from stillair.sdk.configuration import conf
from stillair.sdk.loading.files import load_file
from stillair.sdk.models.dag_run import DagRun
from tests.sdk.support import returned, run

TWO_DAGS = """
with DAG("a", tags=["kept"]):
    BashOperator(task_id="plain", bash_command="true")
    task(task_id="mapped")(lambda x, task: task.retries).expand(x=[1])
with DAG("b"):
    BashOperator(task_id="plain", bash_command="true")
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")


@pytest.fixture
def under(load, tmp_path):
    def under(policies, dags=TWO_DAGS):
        write(tmp_path / "airflow_local_settings.py", policies)
        return load(dags)

    return under


@pytest.fixture
def install(tmp_path):
    def install(group, module, source, target=""):
        site = tmp_path / f"site-{module}"
        name = module.partition(".")[0]
        write(site / f"{name}-1.dist-info/entry_points.txt", f"[{group}]\n{name} = {module}{target}\n")
        write(site / f"{module.replace('.', '/')}.py", source)
        sys.path.append(str(site))

    return install


def messages(problems):
    return [each.message for each in problems]


def test_policies_change_the_stored_form_and_the_try_alike(under, install, tmp_path):
    install(
        "airflow.policy",
        "company",
        """
        from airflow.policies import hookimpl

        @hookimpl
        def task_policy(task):
            task.retries *= 2
        """,
    )
    loaded = under("""
        def dag_policy(dag):
            dag.max_active_runs = 2

        def task_policy(any_name):
            any_name.retries = 3

        def get_airflow_context_vars(context):
            return {"cluster": context["ti"].task_id, "dag_id": "not this"}
    """)
    in_try = load_file(tmp_path / "dags.py", tmp_path, only="a").dags["a"]

    form = loaded.report.dags[0].serialized
    assert (form.max_active_runs, {task.retry.retries for task in form.tasks}) == (2, {6})
    assert returned(run(in_try, "mapped", map_index=0)) == 6
    assert (os.environ["AIRFLOW_CTX_CLUSTER"], os.environ["AIRFLOW_CTX_DAG_ID"]) == ("mapped", "a")


@pytest.mark.parametrize(
    "error, expected",
    [
        ("AirflowClusterPolicySkipDag", []),
        (
            "AirflowClusterPolicyViolation",
            [
                "The cluster's dag_policy refuses the DAG 'b'. AirflowClusterPolicyViolation: no tags "
                "(in airflow_local_settings, line 5)"
            ],
        ),
    ],
)
def test_a_dag_that_a_policy_refuses_or_skips_is_left_out_alone(under, error, expected):
    loaded = under(f"""
        from airflow.exceptions import {error}
        def dag_policy(dag):
            if not dag.tags:
                raise {error}("no tags")
    """)

    assert list(loaded.dags) == ["a"]
    assert messages(loaded.report.errors) == expected


def test_no_dag_loads_while_the_policies_do_not(under):
    loaded = under("import absent_module")

    assert not loaded.dags
    assert "No DAG can load until the cluster policies in airflow_local_settings do" in str(
        loaded.report.errors
    )


def test_banners_and_a_pods_policy_load_beside_the_rest(under):
    loaded = under("""
        from airflow.www.utils import UIAlert
        DASHBOARD_UIALERTS = [UIAlert("Welcome")]
        def pod_mutation_hook(pod):
            pod["namespace"] = "team"
    """)
    from airflow.settings import pod_mutation_hook

    pod_mutation_hook(pod := {})

    assert pod == {"namespace": "team"}
    assert list(map(str, loaded.report.warnings)) == ["airflow_local_settings.py: A UIAlert has no effect."]


def test_the_mutation_hook_is_asked_for_each_try(under):
    loaded = under("""
        def task_instance_mutation_hook(task_instance):
            task_instance.pool = task_instance.task_id
            task_instance.max_tries = 4
            if task_instance.try_number in (1, 2):
                task_instance.queue = "retries"
                task_instance.priority_weight += 10
    """)

    task = loaded.report.dags[1].serialized.task("plain")
    assert (task.queue, task.pool, task.retry.retries, loaded.report.warnings) == ("default", "plain", 4, [])
    assert task.later_tries == [LaterTries(first=2, queue="retries", priority=11), LaterTries(first=4)]
    assert [task.for_try(each).queue for each in (1, 3, 4)] == ["default", "retries", "default"]


@pytest.mark.parametrize(
    "body, words",
    [
        ("ti.queue = ti.run_id", "reads run_id, which is not known"),
        ("ti.queue = dag_run.conf.get('q', 'a')", "reads dag_run.conf['q'], which is not known"),
        ("ti.queue = dag_run.conf['q']", "fails for some run ids or confs"),
        ("__import__('re').match('a', ti.run_id)", "fails for some run ids or confs"),
        ("str(ti.run_id).startswith('a')", "reads run_id, which is not known"),
        ("isinstance(dag_run.conf.get('q'), str)", "reads dag_run.conf['q'], which is not known"),
        ("any(str(n) in ti.run_id for n in range(30))", "reads too many things of a run"),
        ("ti.logical_date", "reads dag_run.logical_date"),
        ("ti.map_index", "reads map_index"),
        ("ti.executor_config['size'] = 1", "sets executor_config, which has no effect"),
        ("ti.max_tries = ti.try_number", "sets max_tries by the try"),
    ],
)
def test_what_the_mutation_hook_cannot_do_is_a_warning(under, body, words):
    loaded = under(f"def task_instance_mutation_hook(ti, dag_run):\n    {body}")

    assert list(loaded.dags) == ["a", "b"]
    assert words in loaded.report.warnings[0].message


BY_RUN = """
def task_instance_mutation_hook(ti, dag_run):
    conf = dag_run.conf or {}
    if dag_run.run_type == "backfill" and not ti.try_number:
        ti.pool = "backfills"
    elif ti.run_id.startswith(("manual__", "adhoc")) or "urgent" in ti.run_id:
        ti.priority_weight = 9
    elif not dag_run.external_trigger:
        ti.priority_weight = 2
    elif conf.get("size") in ("big", 10) or conf.get("gpu") is True:
        ti.queue = "heavy"
"""


def test_the_stored_form_places_a_try_where_the_hook_would_in_that_run(under):
    loaded, hook = under(BY_RUN, "with DAG('a'): BashOperator(task_id='t', bash_command='')"), {}
    exec(BY_RUN, hook)
    task = SerializedTask.model_validate_json(loaded.report.dags[0].serialized.task("t").to_json())
    confs = [{}, {"x": 1}, {"size": "big"}, {"size": 10, "gpu": None}, {"size": [], "gpu": True}, {"gpu": 1}]

    assert loaded.report.warnings == []
    assert {each.pool for each in task.placings} == {"default_pool", "backfills"}
    for kind, run_id, given, made in product(RunType, ["s", "adhoc1", "an urgent one"], confs, [0, 1]):
        run = DagRun(run_type=kind, run_id=run_id, conf=given)
        ti = SimpleNamespace(
            run_id=run_id, try_number=made, queue="default", pool="default_pool", priority_weight=1
        )
        hook["task_instance_mutation_hook"](ti, run)
        placed = task.in_run(lambda test, run=run: test.passes(getattr(run, test.subject))).for_try(made + 1)
        assert (placed.queue, placed.pool, placed.priority) == (ti.queue, ti.pool, ti.priority_weight), (
            run,
            made,
        )


def test_a_mutation_hook_that_gives_a_bad_value_is_an_error(under):
    loaded = under("def task_instance_mutation_hook(ti):\n    ti.pool_slots = 0")

    assert not loaded.dags
    assert "fails on the task 'plain'. pool_slots is 0" in loaded.report.errors[1].message


@pytest.mark.parametrize("place", ["config", "plugins", "dags", "dags/config", "."])
@pytest.mark.parametrize("given", ["dags", "dags/d.py"])
def test_the_policies_are_bundled_from_wherever_airflow_finds_them(tmp_path, place, given):
    home, worker = tmp_path / "home", tmp_path / "worker/dags"
    write(home / "dags/d.py", "from stillair import DAG\ndag = DAG('d')")
    write(home / "config/airflow.cfg", "[database]\nsql_alchemy_conn = secret")
    write(home / "config/webserver_config.py", "SECRET = 'secret'")
    write(home / place / "rules.py", "MOST = 3")
    write(
        home / place / "airflow_local_settings.py",
        "import rules\ndef dag_policy(dag):\n    dag.max_active_runs = rules.MOST",
    )

    folder = read_folder(home / given)
    bundles.unpack(bundles.pack(folder.files), worker)

    assert folder.dag_files == ["d.py"]
    assert not any(b"secret" in file.content for file in folder.files.values())
    assert load_file(worker / "d.py", worker).dags["d"].max_active_runs == 3


def test_policies_that_would_not_run_are_named(tmp_path):
    write(tmp_path / "dags/d.py", "")
    with zipfile.ZipFile(tmp_path / "plugins.zip", "w") as archive:
        archive.writestr("airflow_local_settings.py", "")
    (error,) = read_folder(tmp_path / "dags").options.errors
    for place in ("config", "plugins"):
        write(tmp_path / place / "airflow_local_settings.py", "")
    (warning,) = read_folder(tmp_path / "dags").warnings

    assert "Unzip it into plugins/" in error.message
    assert str(warning).startswith(
        "../plugins/airflow_local_settings.py: The file has no effect, since ../config/"
    )


def test_the_plugins_of_cosmos_and_of_providers_that_add_nothing_are_not_imported(load, install, monkeypatch):
    install("airflow.plugins", "cosmos.plugin", "raise SystemExit('imported')", ":CosmosPlugin")
    install("airflow.policy", "cosmos.policy", "raise SystemExit('imported')")
    install("airflow.plugins", "airflow.providers.openlineage.plugin", "raise SystemExit('imported')")

    assert load(TWO_DAGS).report.warnings == load(TWO_DAGS).report.errors == []
    monkeypatch.setenv("OPENLINEAGE_URL", "http://127.0.0.1:9")
    assert "Stillair sends OpenLineage events itself" in load(TWO_DAGS).report.warnings[0].message
    monkeypatch.setenv("AIRFLOW__COSMOS__WATCHER_DBT_EXECUTION_QUEUE", "big")
    assert "SystemExit: imported" in load(TWO_DAGS).report.errors[0].message


def test_an_option_whose_fallback_is_the_text_false_turns_no_listener_on():
    assert conf.getboolean("kafka_event_producer", "dag_run_events_enabled", fallback="False") is False
    assert conf.getint("kafka_event_producer", "topic_check_retry_interval", fallback="60") == 60
