"""Ordinary DAGs, to which no checker may object. They load too."""

import sys
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Unpack, assert_type

import pendulum
from airflow.exceptions import AirflowSkipException
from airflow.providers.docker.operators.docker import DockerOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.hitl import ApprovalOperator, HITLEntryOperator
from airflow.providers.standard.operators.python import BranchPythonOperator, PythonOperator
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import (
    DAG,
    Asset,
    BaseNotifier,
    BaseOperator,
    BaseSensorOperator,
    Context,
    CronPartitionTimetable,
    DayWindow,
    Label,
    Param,
    PartitionedAssetTimetable,
    PokeReturnValue,
    RollupMapper,
    StartOfDayMapper,
    TaskGroup,
    TaskInstance,
    TriggerRule,
    Variable,
    XComArg,
    asset,
    chain,
    dag,
    get_current_context,
    literal,
    setup,
    task,
    task_group,
    teardown,
    timezone,
)
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable

orders, prices = Asset("orders"), Asset("s3://shop/prices", extra={"team": "a"})


class Greet(BaseOperator):
    template_fields: Sequence[str] = ("name",)
    ui_color = "#eee"

    def __init__(self, *, name: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.name = name

    def execute(self, context: Context) -> str:
        self.log.info("%s, try %d of %s", context["ds"], context["ti"].try_number, self.owner)
        return self.name


class Louder(BashOperator):
    def execute(self, context: Context) -> Any:
        return super().execute(context)


class Ready(BaseSensorOperator):
    template_fields = ("task_id",)

    def poke(self, context: dict[str, Any]) -> bool:
        return True


class Tell(BaseNotifier):
    def notify(self, context: Context) -> None:
        print(context["dag"].dag_id, context.get("exception"))


class Once(Timetable):
    def infer_manual_data_interval(self, run_after: pendulum.DateTime) -> DataInterval:
        return DataInterval(run_after.start_of("day"), datetime(2026, 1, 1))

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        if last_automated_data_interval or not restriction.earliest:
            return None
        return DagRunInfo.exact(restriction.earliest.add(days=1))


def test_greeting() -> None:
    assert Greet(task_id="greet", name="a").name == "a"
    EmptyOperator(task_id="empty").execute({})


with DAG(
    "classic",
    schedule="@daily",
    start_date=pendulum.datetime(2026, 1, 1),
    default_args={"retries": 2, "retry_delay": timedelta(minutes=1)},
    params={"size": Param(1, type="integer")},
    tags=["a"],
    doc_md=__doc__,
    on_failure_callback=[Tell()],
) as classic:
    start = EmptyOperator(task_id="start", owner="me", email=["a@example.com"])
    greet = Greet(task_id="greet", name="{{ ds }}", retries=1)
    echo = Louder(task_id="echo", bash_command=greet.output, env={"A": greet.output, "B": literal("{{")})
    pick = BranchPythonOperator(task_id="pick", python_callable=lambda: "end", op_kwargs={"a": 1})
    wait = PythonSensor(task_id="wait", python_callable=bool, op_args=[1], poke_interval=5, timeout=60)
    end = EmptyOperator(task_id="end", trigger_rule=TriggerRule.ALL_DONE)
    with TaskGroup("people", tooltip="Asks") as people:
        ApprovalOperator(task_id="approve", subject="Go?") >> HITLEntryOperator(task_id="fill", subject="?")
    start >> [greet, wait] >> Label("then") >> pick >> [people, end]
    [echo, Ready(task_id="ready", mode="reschedule")] >> end
    many = PythonOperator.partial(task_id="many", python_callable=print).expand(op_args=[[1], [2]])
    chain(start, [many, DockerOperator(task_id="box", image="a", command=["b"])], end)
    end.doc_md = "The end"


@dag(schedule=(orders & prices) | Asset("other"), start_date=datetime(2026, 1, 1), catchup=False)
def flow(size: int = 3) -> None:
    @task
    def numbers(count: int) -> list[int]:
        return list(range(count))

    @task(retries=2, outlets=[orders], multiple_outputs=True)
    def summary(values: list[int], ti: TaskInstance, ds: str) -> dict[str, int]:
        context = get_current_context()
        assert_type(context["dag_run"].run_id, str)
        assert_type(context["ti"].map_index, int)
        ti.xcom_push("day", context["logical_date"].add(days=1).to_date_string())
        if Variable.get("skip", default=None) or context["dag_run"].conf.get("skip"):
            raise AirflowSkipException(timezone.utcnow().isoformat())
        context["outlet_events"][orders].extra = {"day": ds}
        return {"total": sum(values)}

    @task()
    def add(x: int, y: int, **context: Unpack[Context]) -> int:
        return x + y + context["ti"].try_number

    @task.branch(task_id="choose")
    def branch() -> str:
        return "shell"

    @task.run_if(lambda context: context["ds"] > "2026")
    @task.bash(cwd="/", env={"A": "b"})
    def shell() -> str:
        return "true"

    @task.sensor(poke_interval=5, mode="reschedule")
    def sense() -> PokeReturnValue:
        return PokeReturnValue(is_done=True, xcom_value=1)

    @task.docker(image="python:3.12-slim", cpus=0.5)
    def boxed() -> None: ...

    @task.external_python(python=sys.executable)
    def elsewhere() -> None: ...

    @task.short_circuit(ignore_downstream_trigger_rules=False)
    def go_on() -> bool:
        return True

    @setup
    def make() -> str:
        return "cluster"

    @teardown(on_failure_fail_dagrun=True)
    def remove(name: str) -> None: ...

    @task_group(group_id="twice")
    def double(x: int) -> XComArg:
        return add(x, x)

    added = add.partial(y=1).expand(x=numbers(size))
    total = summary([add.override(task_id=f"add_{n}", retries=1)(n, y=added) for n in range(2)])
    assert_type(total["total"], XComArg)
    branch() >> [shell(), sense.override(timeout=5)(), double(total["total"])] >> boxed()
    go_on() >> elsewhere() >> double.expand(x=numbers(2).map(abs))
    with remove(made := make()).as_teardown(setups=made):
        add.expand_kwargs([{"x": 1, "y": 2}])
    assert_type(numbers.function(2), list[int])


assert_type(flow(size=4), DAG)


@asset(schedule=CronPartitionTimetable("0 * * * *", timezone="UTC"), uri="s3://shop/hours", tags=["a"])
def hours() -> None: ...


rollup = RollupMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow())
mappers = {hours: rollup}
with DAG("daily", schedule=PartitionedAssetTimetable(assets=hours, partition_mapper_config=mappers)):
    EmptyOperator(task_id="roll")

assets = [orders, hours]
with DAG("listening", schedule=assets):
    EmptyOperator(task_id="hear")
