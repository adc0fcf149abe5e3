"""Templates, the methods that subclasses override, and operators that are run by hand."""

import asyncio
import logging
import os
import sys
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from unittest import mock

from airflow.providers.standard.hooks.filesystem import FSHook
from airflow.providers.standard.hooks.package_index import PackageIndexHook
from airflow.providers.standard.hooks.subprocess import SubprocessHook, working_directory
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.datetime import BranchDateTimeOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import (
    BranchPythonOperator,
    ExternalPythonOperator,
    PythonOperator,
    ShortCircuitOperator,
)
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.operators.weekday import BranchDayOfWeekOperator
from airflow.providers.standard.sensors.bash import BashSensor
from airflow.providers.standard.sensors.date_time import DateTimeSensor, DateTimeSensorAsync
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.providers.standard.sensors.time import TimeSensor
from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor, WaitSensor
from airflow.providers.standard.sensors.weekday import DayOfWeekSensor
from airflow.providers.standard.triggers.external_task import DagStateTrigger, WorkflowTrigger
from airflow.sdk import DAG, BaseNotifier, BaseOperator, PokeReturnValue, literal, task
from airflow.sdk.exceptions import DagRunTriggerException, DownstreamTasksSkipped, TaskDeferred
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance
from calling import raised

PAST, FUTURE = datetime(2020, 3, 4, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)


class Query(BaseOperator):
    template_fields = ("sql", "options")
    template_ext = (".sql",)

    def __init__(self, sql, options=None, **kwargs):
        super().__init__(**kwargs)
        self.sql, self.options = sql, options


def a_task_in_no_dag_is_rendered():
    query = Query(
        task_id="a", sql="{{ ds }} {{ when | ds_nodash }}", options={"a": ["{{ n + 1 }}", literal("{{")]}
    )
    query.render_template_fields({"ds": "2026-03-04", "n": 1, "when": PAST})
    native = Query(task_id="a", sql="{{ [n] }}", render_template_as_native_obj=True)
    native.render_template_fields({"n": 1})
    return query.sql, query.options, native.sql, query.render_template("{{ unknown }}!", {})


def a_function_in_a_field_is_called():
    def make(context, jinja_env):
        return f"{context['ds']} {jinja_env.from_string('{{ 1 + 1 }}').render()} {{{{ kept }}}}"

    with DAG("functions"):
        query = Query(task_id="a", sql=make, options=[make])
    query.render_template_fields({"ds": "day"})
    return query.sql, query.options


def overrides_are_called_in_order():
    calls = []

    class Watching(Query):
        def get_template_env(self, dag=None):
            calls.append("get_template_env")
            environment = super().get_template_env(dag)
            environment.filters["loud"] = str.upper
            return environment

        def render_template(self, content, context, jinja_env=None, seen_oids=None):
            calls.append(content)
            return super().render_template(content, context, jinja_env, seen_oids)

    with DAG("overrides"):
        query = Watching(task_id="a", sql="{{ ds | loud }}", options={"a": ("{{ ds }}",)})
        Watching(task_id="b", sql="").render_template_fields({})
    query.render_template_fields({"ds": "day"})
    return calls, query.sql, query.options


def template_files_are_read():
    class Preparing(Query):
        def prepare_template(self):
            self.sql = f"-- prepared\n{self.sql}"

    Path("one.sql").write_text("select {{ ds }}\n")
    with DAG("files", template_searchpath=os.getcwd()) as built:
        plain = Query(task_id="plain", sql="one.sql", options=["one.sql", "select 2"])
        preparing = Preparing(task_id="preparing", sql="one.sql")
        absent = Query(task_id="absent", sql="absent.sql")
    built.resolve_template_files()
    read = [plain.sql, list(plain.options), preparing.sql, absent.sql]
    for each in (plain, preparing):
        each.render_template_fields({"ds": "day"})
    return read, plain.sql, plain.options, preparing.sql, raised(absent.render_template_fields, {})


def objects_with_fields_of_their_own():
    class Nested:
        template_fields = ("path",)

        def __init__(self, path):
            self.path = path

    shared = Nested("{{ '{{ ds }}' }}")
    query = Query(task_id="a", sql=[shared, shared], options=Nested(lambda context, jinja_env: "called"))
    query.render_template_fields({"ds": "day"})
    return shared.path, query.options.path


def environments():
    built = DAG("environments", render_template_as_native_obj=True, user_defined_macros={"two": 2})
    return [
        each.from_string("{{ two }}").render()
        for each in (built.get_template_env(), built.get_template_env(force_sandboxed=True))
    ]


def a_notifier():
    sent = []

    class Note(BaseNotifier):
        template_fields = ("text", "title")

        def __init__(self, text, title="title"):
            super().__init__()
            self.text, self.title = text, title

        def notify(self, context):
            sent.append((self.text, context["title"]))

        async def async_notify(self, context):
            sent.append(("async", self.text))

    async def wait_for(notifier):
        await notifier

    Note("{{ ds }} {{ title }}")({"ds": "day", "dag": DAG("noted")})
    Note("{{ ds }}")({"ds": "no dag"})
    awaited = Note("{{ ds }}")
    awaited.context = {"ds": "awaited"}
    asyncio.run(wait_for(awaited))
    return sent, Note("a").render_template("{{ ds }}", {"ds": "day"})


def python_operators_by_hand():
    class Choosing(PythonOperator):
        def determine_kwargs(self, context):
            return {**super().determine_kwargs(context), "b": "chosen"}

        def execute_callable(self):
            return super().execute_callable(), dict(self.op_kwargs)

    async def later(a):
        return a

    def add(a, b=None, ds=None):
        return a, b, ds

    with DAG("by_hand"):
        decorated = task(add)(1, b=2).operator
        said = task.bash(lambda a: f"echo {a}", task_id="said")(1).operator
    return [
        PythonOperator(task_id="a", python_callable=add, op_args=[1], op_kwargs={"b": 2}).execute({"ds": 3}),
        PythonOperator(task_id="a", python_callable=lambda **kwargs: kwargs["ds"]).execute({"ds": 1}),
        PythonOperator(task_id="a", python_callable=add, op_args=[1]).execute(context={}),
        Choosing(task_id="a", python_callable=add, op_args=[1]).execute({"ds": "day"}),
        PythonOperator(task_id="a", python_callable=later, op_args=[1]).execute({}),
        [PythonOperator(task_id="a", python_callable=each).is_async for each in (add, later)],
        decorated.execute({"ds": 3}),
        said.execute({"ti": mock.MagicMock()}),
    ]


def another_python_by_hand():
    def double(a):
        return a * 2

    one = ExternalPythonOperator(
        task_id="a",
        python=sys.executable,
        python_callable=double,
        op_args=[2],
        expect_airflow=False,
        dag=DAG("a"),
    )
    return (
        one.get_python_source(),
        one.serializer,
        one.pickling_library.__name__,
    )


def bash_by_hand():
    def run(command, **kwargs):
        return BashOperator(task_id="a", bash_command=command, **kwargs).execute(context={})

    one = BashOperator(task_id="a", bash_command="echo real")
    with mock.patch.object(one.subprocess_hook, "run_command") as run_command:
        run_command.return_value = mock.Mock(exit_code=0, output="mocked")
        mocked = one.execute({})
    return [
        (run("echo a; echo b"), run("echo $A", env={"A": "given"}), run("echo 2", output_processor=int)),
        (raised(run, "exit 99"), raised(run, "exit 1"), mocked, run_command.call_args.kwargs["command"][1:]),
        EmptyOperator(task_id="a").execute({}),
    ]


def branches_by_hand():
    days = {"follow_task_ids_if_true": "yes", "follow_task_ids_if_false": "no", "use_task_logical_date": True}
    with DAG("branches"):
        branch = BranchPythonOperator(task_id="branch", python_callable=lambda: "yes")
        day = BranchDayOfWeekOperator(task_id="day", week_day="Wednesday", **days)
        moment = BranchDateTimeOperator(task_id="moment", target_lower=FUTURE, target_upper=None, **days)
        last = ShortCircuitOperator(task_id="last", python_callable=lambda: 0)
        for each in (branch, day, moment):
            each >> EmptyOperator(task_id=f"after_{each.task_id}")
        branch >> EmptyOperator(task_id="yes")
    context = {"logical_date": PAST, "ti": mock.MagicMock(task=branch)}
    with mock.patch.object(branch, "skip_all_except") as skipping:
        chosen = branch.execute(context)
    return [
        (chosen, skipping.call_args.args[1], branch.choose_branch({})),
        (day.choose_branch(context), moment.choose_branch(context), last.execute({})),
        ShortCircuitOperator(task_id="a", python_callable=lambda: "go").execute({}),
    ]


def skips_by_hand():
    def skipped(one):
        ti = mock.MagicMock(task=one, task_id=one.task_id, map_index=-1)
        try:
            one.execute({"ti": ti, "task": one, "dag_run": mock.Mock()})
        except DownstreamTasksSkipped as asked:
            return sorted(asked.tasks), ti.xcom_push.call_args.kwargs["key"]
        return None

    with DAG("skips"):
        branch = BranchPythonOperator(task_id="branch", python_callable=lambda: "yes")
        short = ShortCircuitOperator(task_id="short", python_callable=lambda: False)
        branch >> [EmptyOperator(task_id="yes"), EmptyOperator(task_id="no")]
        short >> EmptyOperator(task_id="next") >> EmptyOperator(task_id="last")
    return skipped(branch), skipped(short)


def other_dags_by_hand():
    def poked(count, **kwargs):
        ti = mock.MagicMock(**{"get_dr_count.return_value": count, "get_ti_count.return_value": count})
        return ExternalTaskSensor(task_id="a", external_dag_id="b", **kwargs).poke(
            {"logical_date": PAST, "ti": ti}
        )

    def asked(one):
        try:
            one.execute({"logical_date": PAST})
        except (DagRunTriggerException, TaskDeferred) as error:
            return error
        return None

    starter = TriggerDagRunOperator(task_id="a", trigger_dag_id="b", trigger_run_id="r", logical_date=PAST)
    sensor = ExternalTaskSensor(
        task_id="a", external_dag_id="b", deferrable=True, execution_delta=timedelta(1)
    )
    ends = [("", {"run_ids": ["r"], "r": state}) for state in ("success", "failed")]
    return [
        (
            poked(0),
            poked(1),
            poked(1, external_task_ids=["x", "y"]),
            raised(poked, 1, failed_states=["failed"]),
        ),
        (vars(asked(starter)), [raised(starter.execute_complete, {}, event) for event in ends]),
        (asked(sensor).trigger.serialize(), asked(sensor).timeout),
    ]


def triggers_on_other_dags():
    async def first(trigger):
        return (await anext(trigger.run())).payload

    lookups = sys.modules[WorkflowTrigger.__module__].__dict__.get("Lookups") or RuntimeTaskInstance
    with mock.patch.multiple(
        lookups, get_dr_count=mock.Mock(return_value=1), get_dagrun_state=lambda *a, **k: "success"
    ):
        return [
            asyncio.run(first(each))
            for each in (
                WorkflowTrigger("a", logical_dates=[PAST], allowed_states=["success"]),
                WorkflowTrigger("a", run_ids=["r"], allowed_states=["success"], failed_states=["failed"]),
                DagStateTrigger("a", ["success"], run_ids=["r"]),
            )
        ]


def hooks():
    connections = {
        "AIRFLOW_CONN_INDEX": '{"host": "https://index.test/simple", "login": "a@b", "password": "word"}',
        "AIRFLOW_CONN_FS_DEFAULT": '{"conn_type": "fs", "extra": {"path": "/"}}',
    }
    with mock.patch.dict(os.environ, connections), working_directory() as folder:
        return [
            PackageIndexHook("index").get_connection_url(),
            (FSHook().get_path(), FSHook().test_connection()[0], os.listdir(folder)),
            SubprocessHook().run_command(["sh", "-c", "echo a; exit 3"]),
        ]


def sensors_by_hand():
    answers = iter([False, False, PokeReturnValue(True, "third")])
    quick = {"task_id": "a", "poke_interval": 0.01}
    never = {"python_callable": lambda: False, **quick}
    Path("there").touch()
    with mock.patch.dict(os.environ, AIRFLOW_CONN_FS_DEFAULT="fs://"):
        found = [FileSensor(filepath=os.path.abspath(name), **quick).poke({}) for name in ("there", "not")]
    run = mock.Mock(run_after=PAST, data_interval_end=PAST)
    with DAG("sensors"):
        midnight = TimeSensor(target_time=time(0), **quick)
    return [
        PythonSensor(python_callable=lambda: next(answers), **quick).execute({}),
        raised(PythonSensor(timeout=0.02, **never).execute, {}),
        raised(PythonSensor(timeout=0.02, soft_fail=True, **never).execute, {}),
        raised(PythonSensor(timeout=0.02, exponential_backoff=True, max_wait=0.01, **never).execute, {}),
        [BashSensor(bash_command=each, **quick).poke({}) for each in ("true", "false")],
        [DateTimeSensor(target_time=each, **quick).poke({}) for each in (PAST, FUTURE.isoformat())],
        DateTimeSensor(target_time=PAST, **quick).execute({}),
        TimeDeltaSensor(delta=timedelta(1), **quick).poke({"data_interval_end": PAST, "dag_run": run}),
        DayOfWeekSensor(week_day="Wednesday", use_task_logical_date=True, **quick).poke(
            {"logical_date": PAST}
        ),
        (midnight.poke({}), midnight.target_datetime.time().isoformat(), found),
        WaitSensor(time_to_wait=timedelta(0), task_id="a").execute({}),
    ]


def deferrable_sensors_by_hand():
    def deferral(sensor, context):
        try:
            sensor.execute(context)
        except TaskDeferred as asked:
            return type(asked.trigger).__name__, asked.method_name, getattr(asked.trigger, "moment", None)
        return None

    late = DateTimeSensorAsync(task_id="a", target_time=FUTURE)
    file = FileSensor(task_id="a", filepath="/absent", deferrable=True)
    with mock.patch.dict(os.environ, AIRFLOW_CONN_FS_DEFAULT="fs://"):
        return [
            (deferral(late, {}), late.execute_complete({}, FUTURE)),
            deferral(
                TimeDeltaSensor(task_id="a", delta=timedelta(1), deferrable=True),
                {"data_interval_end": FUTURE},
            ),
            (deferral(file, {}), file.execute_complete({}, True), raised(file.execute_complete, {}, False)),
        ]


def logging_with_fields():
    log = BashOperator(task_id="a", bash_command="true").log
    log.info("Loaded %s", "rows", table="orders")
    log.bind(table="orders").unbind("table").new(rows=3).warning("Bound", exc_info=False)
    log.log(logging.INFO, "By level", rows=3)
    log.info(event="By name")
    return log.isEnabledFor(logging.ERROR), log.name.rpartition(".")[2]
