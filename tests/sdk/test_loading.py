import io
import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from stillair import limits
from stillair.engine.serialized import RetryPolicy
from stillair.sdk.loading.files import load_file
from tests.sdk.support import returned, run


def only_error(loaded):
    (error,) = loaded.report.errors
    return error


def only_form(loaded):
    assert loaded.report.errors == []
    (dag,) = loaded.report.dags
    return dag.serialized


def test_tasks_docs_are_stored_once_each_and_the_longest_give_way(load):
    loaded = load(
        """
        with DAG("d"):
            for number in range(100):
                EmptyOperator(task_id=f"same{number}", doc_md="Short " * 500)
                EmptyOperator(task_id=f"own{number}", doc_md=f"{number} " + "long " * 10_000)
        """
    )
    dag = only_form(loaded)
    assert len(dag.task_docs) == 101 and sum(map(len, dag.task_docs)) == limits.TASK_DOCS_CHARACTERS
    assert dag.docs_by_task["same7"] == "Short " * 500
    assert dag.docs_by_task["own7"].startswith("7 long") and dag.docs_by_task["own7"].endswith("…")


@pytest.mark.parametrize(
    ("given", "doc"),
    [
        ("about.md", "# Café\n"),
        ("dags/team/about.md", "# Café\n"),
        ("See x.md", "See x.md"),
        ("x" * 300 + ".md", None),
    ],
)
def test_a_dags_doc_may_be_a_markdown_file(load, tmp_path, given, doc):
    (tmp_path / "team").mkdir()
    (tmp_path / "team/about.md").write_text("# Café\r\n", encoding="utf-8-sig")
    assert only_form(load(f"dag = DAG('d', doc_md={given!r})", "team/d.py")).doc_md == (doc or given)


def test_dags_are_found_as_airflow_finds_them(load):
    loaded = load(
        """
        in_globals = DAG("global")
        with DAG("block"):
            pass
        @dag
        def called(): pass
        called()
        @dag
        def not_called(): pass
        @asset(schedule=None)
        def an_asset(): pass
        DAG("dropped")
        with DAG("unregistered", auto_register=False):
            pass
        """,
        name="team/dags.py",
    )

    lines = {each.serialized.dag_id: each.line for each in loaded.report.dags}
    assert lines == {"an_asset": 10, "block": 3, "called": 5, "global": 2}
    assert loaded.dags.keys() == lines.keys()
    assert loaded.report.file == "team/dags.py"


def test_importing_an_asset_from_another_dag_file_does_not_take_its_dag(load, tmp_path):
    (tmp_path / "producer.py").write_text(
        "from airflow.sdk import *\n@asset(schedule=None, deadline=5)\ndef raw(): pass\n"
        "def build(name):\n    with DAG(name): pass\n"
    )
    loaded = load("from producer import raw, build\nwith DAG('consumer', schedule=raw): pass\nbuild('made')")

    assert list(loaded.dags) == ["consumer", "made"]
    assert loaded.report.warnings == []
    assert not list(tmp_path.rglob("__pycache__"))


@pytest.mark.parametrize(
    "source, line, words",
    [
        ("x = (", 3, "SyntaxError"),
        ("def f():\n    1 / 0\nf()", 4, "ZeroDivisionError: division by zero"),
        ("import sys; sys.exit(3)", 3, "SystemExit: 3"),
        ("raise KeyboardInterrupt", 3, "KeyboardInterrupt"),
        ("class E(Exception):\n    def __str__(self): 1 / 0\nraise E", 5, "E: "),
        ("raise ValueError('a\\nb\\ud800' * 9999)", 3, "ValueError: a b"),
        ("DAG('a b')", 3, "'a b' is not usable"),
        ("DAG('d', shedule='@daily')", 3, "Did you mean 'schedule'?"),
        ("DAG('d', max_active_runs=0)", 3, "1 or more"),
        ("EmptyOperator(task_id='t', retrys=1)", 3, "Did you mean 'retries'?"),
        ("BashOperator(task_id='t', bash_command='', apend_env=1)", 3, "Did you mean 'append_env'?"),
        ("EmptyOperator(task_id='t', trigger_rule='any')", 3, "one_success"),
        ("EmptyOperator(task_id='t', queue='a b')", 3, "queue name"),
        ("EmptyOperator(task_id='t', retries=-1)", 3, "0 or more"),
        (
            "with DAG('d', default_args={'retry_policy': object()}):\n  EmptyOperator(task_id='t')",
            4,
            "Give an instance",
        ),
        ("with DAG('d'):\n  EmptyOperator(task_id='t')\n  EmptyOperator(task_id='t')", 5, "already has"),
        ("with DAG('d'):\n  EmptyOperator(task_id='t') >> task(print)", 4, "Call it first"),
        ("with DAG('d'):\n  task(lambda x: x, task_id='t')()", 4, "without its argument 'x'"),
        ("with DAG('d'):\n  task(lambda: 1, task_id='t')(x=1)", 4, "called wrongly"),
        ("with DAG('d'):\n  task(lambda ds='x': 1, task_id='t')()", 4, "context key"),
        ("@task.spark\ndef f(): pass", 3, "@task.spark is unknown"),
    ],
)
def test_an_error_at_import_fails_the_file(load, source, line, words):
    loaded = load(f"fine = DAG('fine')\n{source}")

    error = only_error(loaded)
    assert (error.file, error.line, error.dag_id) == ("dags.py", line, None)
    assert words in error.message
    assert (loaded.dags, loaded.report.dags) == ({}, [])
    assert len(loaded.report.to_json()) < 3 * limits.ERROR_CHARACTERS


@pytest.mark.parametrize("helper, kind", [("x = 1\n{}['k']", "KeyError"), ("x = 1\ndef (", "SyntaxError")])
def test_an_error_in_a_helper_names_both_places(load, tmp_path, helper, kind):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "helper.py").write_text(helper)

    error = only_error(load("x = 1\nimport lib.helper"))

    assert error.line == 3
    assert error.message.startswith(kind)
    assert error.message.endswith("(in lib/helper.py, line 2)")


CYCLE = """with DAG('bad'):
    a, b, c, d = (EmptyOperator(task_id=name) for name in 'abcd')
    d >> a >> b >> c
    c >> a"""
NEVER_FIRES = (
    "PartitionedAssetTimetable(assets=Asset('a'), default_partition_mapper=ChainMapper(IdentityMapper(), "
    "RollupMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow())))"
)
DAILY_SINCE_2020 = "schedule='@daily', start_date='2020-01-01'"


@pytest.mark.slow
@pytest.mark.parametrize(
    "source, line, words",
    [
        (CYCLE, 6, "a >> b >> c >> a"),
        ("with DAG('bad'):\n  a = EmptyOperator(task_id='a')\n  a >> a", 5, "a >> a"),
        ("a = DAG('bad')\nb = DAG('bad')", 4, "also used at line 3"),
        ("d = DAG('bad', schedule='61 * * * *')", 3, "61 * * * *"),
        ("d = DAG('bad', schedule=5)", 3, "not a schedule"),
        ("d = DAG('bad', schedule=['s3://b'])", 3, "Asset(name)"),
        ("d = DAG('bad', schedule='@continuous')", 3, "max_active_runs=1"),
        ("d = DAG('bad', schedule='@daily', catchup=True)", 3, "needs a start_date"),
        (f"d = DAG('bad', schedule={NEVER_FIRES})", 3, "rollup inside"),
        ("d = DAG('bad', schedule=[Asset(f'a{n}') for n in range(201)])", 3, "201 assets"),
        ("d = DAG('bad', schedule=Asset('a' * 251))", 3, "too long"),
        ("d = DAG('bad', schedule=Asset('a', extra={'k': {1}}))", 3, "not JSON"),
        ("d = DAG('bad', schedule='@daily', params={'n': Param()})", 3, "'n' has no default"),
        ("d = DAG('bad', schedule=Asset('a'), params={'n': Param(0, minimum=1)})", 3, "'n' is not valid"),
        ("d = DAG('bad', params={'n': object()})", 3, "param 'n' is not JSON"),
        ("d = DAG('bad', catchup='maybe')", 3, "catchup is 'maybe'"),
        ("d = DAG('bad', tags=['\\ud800'])", 3, "surrogate"),
        ("with DAG('bad'):\n  EmptyOperator(task_id='t' * 251)", 4, "too long"),
        ("with DAG('bad'):\n  EmptyOperator(task_id='t').retry_policy = object()", 4, "Give an instance"),
        ("with DAG('bad'):\n  EmptyOperator(task_id='t').queue = 'a b'", 4, "queue name"),
        ("with DAG('bad'):\n  EmptyOperator(task_id='t', outlets=['s3://b'])", 4, "not an Asset"),
        ("with DAG('bad'):\n  [EmptyOperator(task_id=f't{n}') for n in range(10_001)]", 3, "10,001 tasks"),
    ],
)
def test_a_fault_of_one_dag_fails_that_dag_alone(load, source, line, words):
    loaded = load(f"fine = DAG('fine')\n{source}")

    error = only_error(loaded)
    assert (error.dag_id, error.line) == ("bad", line)
    assert words in error.message
    assert list(loaded.dags) == [each.serialized.dag_id for each in loaded.report.dags] == ["fine"]


def test_a_missing_file_is_reported(tmp_path):
    assert only_error(load_file(tmp_path / "gone.py", tmp_path)).message.startswith("FileNotFoundError")


def test_ignored_arguments_warn_once_for_each_dag(load):
    loaded = load(
        """
        quiet = {"depends_on_past": False, "email": [], "email_on_failure": False, "pool": "default_pool"}
        with DAG("d", deadline=5, default_args={**quiet, "sla": 3}, start_date="2020-01-01"):
            EmptyOperator(task_id="a", owner="me")
            EmptyOperator(task_id="b", run_as_user="me", start_date="2021-01-01")
        config = {Asset("typo"): IdentityMapper()}
        p = DAG("p", schedule=PartitionedAssetTimetable(Asset("a"), config))
        """
    )

    expected = [
        ("d", 4, "'sla'"),
        ("d", 5, "'run_as_user'"),
        ("d", 3, "'deadline'"),
        ("p", 7, "'typo'"),
    ]
    for warning, (dag_id, line, words) in zip(loaded.report.warnings, expected, strict=True):
        assert (warning.dag_id, warning.line) == (dag_id, line)
        assert words in warning.message
    assert loaded.dags["d"].get_task("a").owner == "me"


@pytest.mark.parametrize("head, encoding", [("\ufeff", "utf-8"), ("# coding: latin-1\r\n", "latin-1")])
def test_a_bom_crlf_and_a_coding_line_are_read_as_python_reads_them(tmp_path, head, encoding):
    source = f"{head}from airflow import DAG\r\nd = DAG('d', description='café')\r\n"
    (tmp_path / "d.py").write_bytes(source.encode(encoding))

    assert only_form(load_file(tmp_path / "d.py", tmp_path)).description == "café"


def test_the_form_holds_what_the_scheduler_needs(load):
    form = only_form(
        load(
            """
            from datetime import timedelta as td
            class Busy(EmptyOperator):
                def execute(self, context): print("work")
            schedule = AssetOrTimeSchedule(
                timetable=CronTriggerTimetable("0 1 * * *", timezone="UTC"),
                assets=Asset("a") & Asset.ref(name="b") & (Asset("c") | AssetAlias("e")),
            )
            with DAG("d", schedule=schedule, params={"none": None}, max_active_runs=2):
                Busy(task_id="busy", retries="3", retry_delay=7, retry_exponential_backoff=True,
                     max_retry_delay=td(hours=1), execution_timeout=td(minutes=2),
                     queue="heavy", trigger_rule="all_done")
                EmptyOperator(task_id="empty")
                EmptyOperator(task_id="emits", outlets=Asset("out"))
            """
        )
    )

    busy = form.task("busy")
    assert busy.retry == RetryPolicy(retries=3, delay_seconds=7, backoff=2, max_delay_seconds=3600)
    assert (busy.timeout_seconds, busy.queue, busy.trigger_rule) == (120, "heavy", "all_done")
    assert [task.task_id for task in form.tasks if task.is_empty] == ["empty"]
    assert str(form.assets.condition) == "a & b & (c | e)"
    assert form.timetable is not None
    assert (form.params["none"].default, form.max_active_runs) == ({"value": None}, 2)


@pytest.mark.parametrize(
    "zone", ["pendulum.timezone('Europe/Paris')", "ZoneInfo('Europe/Paris')", "gettz('Europe/Paris')"]
)
def test_bounds_and_zone_come_from_default_args(load, zone):
    form = only_form(
        load(
            f"""
            import pendulum; from datetime import datetime; from zoneinfo import ZoneInfo
            from dateutil.tz import gettz
            dates = dict(start_date=datetime(2024, 1, 1, tzinfo={zone}), end_date=datetime(2024, 2, 1))
            with DAG("d", schedule="@daily", catchup=True, default_args=dates):
                EmptyOperator(task_id="t")
            """
        )
    )

    assert form.start_date == datetime(2023, 12, 31, 23, tzinfo=UTC)
    assert form.end_date == datetime(2024, 2, 1, tzinfo=UTC)
    assert form.timetable["timezone"] == "Europe/Paris"


@pytest.mark.slow
def test_a_deep_chain_loads_and_runs(load):
    loaded = load(
        """
        @task
        def step(n): return n
        with DAG("d"):
            value = 0
            for _ in range(5000):
                value = step(value)
        """
    )

    tasks = only_form(loaded).tasks
    assert [task.task_id for task in tasks] == ["step", *(f"step__{n}" for n in range(1, 5000))]
    assert returned(run(loaded.dags["d"], "step")) == 0


@pytest.mark.slow
def test_the_form_is_the_same_for_any_hash_seed_and_folder(tmp_path):
    source = """
from airflow.sdk import *
names = set("abcdefgh")
class Mine(PartitionMapper):
    def to_downstream(self, key): return key
schedule = PartitionedAssetTimetable({Asset(n) for n in names}, default_partition_mapper=Mine())
with DAG("d", tags=names, schedule=schedule):
    first = [task(print, task_id=n, outlets=[Asset(m) for m in names]).override()() for n in names]
    first >> task(print, task_id="last")()
""".replace("print", "lambda: 1")
    script = (
        "import sys, pathlib; from stillair.sdk.loading.files import load_file;"
        "root = pathlib.Path(sys.argv[1]);"
        "report = load_file(root / 'd.py', root).report; assert report.dags, report; print(report.to_json())"
    )
    outputs = []
    for seed in "12":
        (tmp_path / seed).mkdir()
        (tmp_path / seed / "d.py").write_text(source)
        command = [sys.executable, "-c", script, tmp_path / seed]
        outputs.append(subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}))

    assert outputs[0] == outputs[1]


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("retires", "retries"),
        ("onwer", "owner"),
        ("depend_on_past", "depends_on_past"),
        ("Retries", "retries"),
    ],
)
def test_a_misspelt_default_is_warned_of(load, key, meant):
    (warning,) = load(
        f"with DAG('d', default_args={{{key!r}: 1}}): EmptyOperator(task_id='a')"
    ).report.warnings
    assert f"{key!r} from default_args, so it has no effect. Did you mean {meant!r}?" in warning.message


def test_defaults_for_other_operators_or_for_own_code_are_left_alone(load):
    report = load("""
        usual = "aws_conn_id provide_context catchup retry max_retries resource email_on_success start_time"
        usual += " schedule_interval queue_url on_kill_callback execution_timeout_secs tags owners pools"
        class Own(BaseOperator):
            def __init__(self, pools, **kwargs):
                super().__init__(**kwargs)
        with DAG("d", default_args=dict.fromkeys(usual.split(), 1)) as dag:
            Own(task_id="a", doc=str(dag.default_args["owners"]))
        """).report
    assert (report.errors, report.warnings) == ([], [])


def test_a_misspelt_required_argument_is_named(load):
    (error,) = load("with DAG('d'): BashOperator(task_id='a', bash_comand='true')").report.errors
    assert "'bash_comand' is unknown. Did you mean 'bash_command'?" in error.message


def test_a_decorators_arguments_are_reported_at_its_line(load):
    source = "@dag({})\ndef d():\n    EmptyOperator(task_id={!r})\nd()"
    assert [each.line for each in load(source.format("tag=['a']", "a")).report.errors] == [2]
    assert [each.line for each in load(source.format("access_control={'a': 1}", "a")).report.warnings] == [2]
    assert [each.line for each in load(source.format("", "a b")).report.errors] == [4]


def test_an_environment_variable_is_told_from_a_variable(load, monkeypatch):
    monkeypatch.setenv("STAGE", "s3cr3t")
    (error,) = load("Variable.get('STAGE')").report.errors
    assert "An environment variable has that name" in error.message and "s3cr3t" not in error.message
    (error,) = load("Variable.get('NO_SUCH_STAGE')").report.errors
    assert "An environment variable" not in error.message


def test_a_forgotten_breakpoint_fails_the_task_and_says_why(load, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    loaded = load("""
        def work():
            import pdb
            pdb.Pdb(nosigint=True).set_trace()
            return 1
        with DAG("d"):
            PythonOperator(task_id="a", python_callable=work)
        """)
    outcome = run(loaded.dags["d"], "a")
    assert outcome.result == "failed"
    assert "no terminal here" in outcome.error and "stillair tasks test" in outcome.error
