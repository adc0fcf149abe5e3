"""`stillair dags check` as the migration report."""

import json
import textwrap

import psutil
import pytest

from stillair.runtime import Runtime
from stillair.worker.parsing import parse_files
from tests.cli.test_layouts import write
from tests.harness import PRELUDE, stillair_here, write_dag
from tests.operating import Desk

SETTINGS = """
name = "shop"
[environments.dev]
variables = { AIRFLOW_VAR_STAGE = "dev" }
[queues.default]
requirements = "requirements.txt"
[queues.heavy]
runs_on = "fargate"
image_uri = "registry.example/shop"
[[routes]]
queue = "heavy"
task = "routed"
"""
FILES = {
    "imports.py": """
        import absent_first
        from absent_second import thing
        from helpers import tools
        from include.dates import today
        from airflow.providers.microsoft.azure.hooks.wasb import WasbHook
        from airflow.no_such_module import Thing
        try:
            import absent_faster
        except ImportError:
            pass

        DAY = "{{ macros.ds_format_locale(ds, '%Y-%m-%d', 'EEEE', 'fr') }}"

        @task.virtualenv
        def apart():
            import absent_elsewhere

        if __name__ == "__main__":
            import absent_by_hand
    """,
    "helpers/tools.py": "from .deeper import x",
    "helpers/deeper.py": "def x():\n    import absent_deep, pendulum, rich, requests",
    "values.py": """
        regions = Variable.get("regions", deserialize_json=True)
        tries = int(Variable.get("tries"))
        login = BaseHook.get_connection("vault").login
        with DAG("values", schedule=None):
            for region in regions:
                BashOperator(task_id=f"t_{region}", bash_command="true", retries=tries, pool="warehouse")
            BashOperator(task_id="own", bash_command="true", pool=Variable.get("pool_name"))
    """,
    "tasks.py": """
        KEY = "constant"

        class Query(BaseOperator):
            template_fields, template_ext = ("sql",), (".sql",)
            def __init__(self, sql, db_conn_id="db_" + "default", **more):
                super().__init__(**more)
                self.sql, self.db_conn_id = sql, db_conn_id

        class Container(BaseOperator):
            cannot_run = "Use a Fargate queue."

        with DAG("tasks", schedule=None, description=Variable.get("stage")):
            Query(task_id="file", sql="totals.sql", queue="celery_gpu")
            Query(task_id="lost", sql="lost.sql", db_conn_id="aws_default")
            Query.partial(task_id="many", db_conn_id="replica").expand(sql=["1"])
            Container(task_id="container")

            @task
            def later():
                return Variable.get(KEY), Variable.get("spare", None), BaseHook.get_connection("crm")
    """,
    "totals.sql": "{{ var.json.limits.rows }} {{ var.value.get('tag', '') }} {{ conn['lake'].host }}",
    "long.py": """
        class Job(BaseOperator):
            def __init__(self, deferrable=False, **more):
                super().__init__(**more)
                self.deferrable, self.wait_for_completion = deferrable, True

        with DAG("long", schedule=None, default_args={"execution_timeout": timedelta(hours=2)}):
            for name in "slow", "routed":
                BashOperator(task_id=name, bash_command="true")
            BashSensor(task_id="sensor", bash_command="true")
            Job(task_id="deferred", deferrable=True)
            Job(task_id="waiting", execution_timeout=None)

        def alert(context):
            from airflow.configuration import conf
            conf.get("webserver", "base_url"), conf.get("core", "dags_folder"), conf.get("a", "b", fallback=1)
    """,
    "crashes.py": "import os\nos._exit(3)\nimport absent_after_crash",
    "fine.py": """
        try:
            Variable.get("guarded")
        except KeyError:
            pass
        fine = DAG("fine", schedule=None)
    """,
}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    top = tmp_path_factory.mktemp("repository")
    write(top, {"stillair.toml": SETTINGS, "requirements.txt": "responses", "include/dates.py": ""})
    for name, text in FILES.items():
        is_dag_file = name.endswith(".py") and "/" not in name
        write(top / "dags", {name: PRELUDE * is_dag_file + textwrap.dedent(text)})
    return top


@pytest.fixture(scope="module")
def report(repository):
    result = stillair_here("dags", "check", repository / "dags", "--json")
    assert result.returncode == 1
    return json.loads(result.stdout)


def needs(report, file):
    (found,) = (each for each in report["files"] if each["file"] == file)
    return {
        f"{need['kind']} {need['name']}": need["state"] + " optional" * need["is_optional"]
        for need in found["needs"]
    }


def test_each_file_has_a_state_and_the_summary_counts_them(report):
    assert {file["file"]: file["state"] for file in report["files"]} == {
        **dict.fromkeys(("crashes.py", "imports.py", "values.py"), "fails"),
        "tasks.py": "blocked",
        "long.py": "review",
        "fine.py": "ready",
    }
    assert report["summary"] == {
        "files": 6,
        "fails": 3,
        "blocked": 1,
        "review": 1,
        "ready": 1,
        "dags": 3,
        "tasks": 9,
    }
    assert [dag["dag_id"] for dag in report["dags"]] == ["fine", "long", "tasks"]


def test_every_import_is_judged_and_not_only_the_first_that_fails(report):
    assert needs(report, "imports.py") == {
        "package absent_first": "missing",
        "package absent_second": "missing",
        "package absent_deep": "missing",
        "package absent_faster": "missing optional",
        "package apache-airflow-providers-microsoft-azure": "missing",
        "package pendulum": "present",
        # Both are installed here, and the requirements bring only the one.
        "package requests": "present",
        "package rich": "missing",
        "package babel": "missing",
        "folder include": "missing",
        "import airflow.no_such_module.Thing": "missing",
    }
    assert needs(report, "crashes.py") == {"package absent_after_crash": "missing"}


def test_a_file_that_lacks_a_variable_still_shows_the_rest(report):
    assert needs(report, "values.py") == dict.fromkeys(
        ("connection vault", "variable pool_name", "variable regions", "variable tries", "pool warehouse"),
        "unchecked",
    )
    assert needs(report, "fine.py") == {"variable guarded": "unchecked optional"}


def test_needs_come_from_operators_templates_and_calls(report):
    assert needs(report, "tasks.py") == {
        "cannot_run Container": "missing",
        "template lost.sql": "missing",
        "connection aws_default": "unchecked optional",
        **{f"connection {name}": "unchecked" for name in ("crm", "db_default", "lake", "replica")},
        **{f"variable {name}": "unchecked" for name in ("constant", "limits")},
        **{f"variable {name}": "unchecked optional" for name in ("spare", "tag")},
        "variable stage": "present",
        "queue celery_gpu": "missing",
    }


def test_an_option_that_a_callback_would_lack_is_told(report):
    (warning,) = report["warnings"]

    assert warning["file"] == "long.py" and "'base_url' of 'webserver' is not set" in warning["message"]


def test_only_tasks_that_hold_a_worker_for_long_need_fargate(report):
    assert needs(report, "long.py") == {
        "queue heavy": "present",
        "fargate long.routed": "present",
        "fargate long.slow": "missing",
        "fargate long.waiting": "missing",
    }


def test_the_text_names_each_need_with_its_place(repository):
    result = stillair_here("dags", "check", repository / "dags/tasks.py", "--strict")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert {
        "blocked tasks.py",
        "cannot run Container (task container)",
        "queue celery_gpu (task file)",
    } <= set(lines)
    assert result.returncode == 1
    assert stillair_here("dags", "check", repository / "dags/tasks.py").returncode == 0


def test_a_stack_says_what_it_lacks_and_gives_its_variables_to_publishing(lab):
    desk = Desk(lab)
    source = """
    Variable.setdefault("written", "at load")
    with DAG("shop", schedule=None):
        for name in Variable.get("tables").split():
            command = "{{ var.value.absent }} {{ conn.db.host }} {{ conn.lake.host }}"
            BashOperator(task_id=name, bash_command=command, pool=name, pool_slots=2)
    """
    write_dag(lab.folder, source)
    desk.invoke("variables", "set", "tables", "roomy small gone")
    desk.invoke("connections", "add", "db", "--conn-uri", "postgres://host/db")
    desk.ask("pools", "set", "roomy", 2)
    desk.ask("pools", "set", "small", 1)

    assert needs(desk.ask("dags", "check", lab.folder, "--stack", lab.stack.name), "dags.py") == {
        **dict.fromkeys(("connection db", "variable tables", "pool roomy"), "present"),
        **dict.fromkeys(("connection lake", "variable absent", "pool small", "pool gone"), "missing"),
        "variable written": "missing optional",
    }

    desk.invoke("variables", "set", "tables", "roomy")
    desk.ask("dags", "publish", lab.folder)
    assert [task["task_id"] for task in desk.ask("dags", "show", "shop")["tasks"]] == ["roomy"]


def test_a_file_that_misbehaves_stops_no_other_and_leaves_no_process(tmp_path):
    lingering = (
        f"if pid := os.fork(): open({str(tmp_path / 'pid')!r}, 'w').write(str(pid))\nelse: time.sleep(600)\n"
    )
    sources = {
        "exits": "sys.exit(0)",
        "kills_its_group": "os.killpg(0, 9)",
        "forks_and_exits": lingering + "os._exit(4)",
        "forks": "os.fork()",
        "floods": "for _ in range(200): print('x' * 2**20); os.write(2, b'y' * 2**20)",
        "asks": "input()",
    }
    for name, source in sources.items():
        write_dag(tmp_path, f"import os, sys, time\n{source}\nd = DAG('d', schedule=None)", f"{name}.py")

    reports = parse_files(Runtime(), tmp_path, [f"{name}.py" for name in sources], has_stack=False)

    found = [
        report.errors[0].message if report.errors else report.dags[0].serialized.dag_id for report in reports
    ]
    expected = ["SystemExit", "status -9", "status 4", "d", "d", "EOFError"]
    assert all(
        part == whole or (part != "d" and part in whole) for part, whole in zip(expected, found, strict=True)
    ), found
    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
