"""Each line that ends in `# wrong` has a mistake that both checkers must find."""

from airflow.operators.dummy import DummyOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import (
    DAG,
    Asset,
    BaseOperator,
    CronTriggerTimetable,
    PartitionedAssetTimetable,
    RollupMapper,
    StartOfDayMapper,
    TaskGroup,
    Variable,
    asset,
    dag,
    get_current_context,
    task,
    task_group,
)
from airflow.sdk.definitions.asset import Assset  # wrong
from airflow.sdk.nothing import anything  # wrong

DAG("d", schedul="@daily")  # wrong
DAG("d", schedule=5)  # wrong
DAG("d", catchup="no")  # wrong
DAG("d", doc_md=anything, dag_display_name=1)  # wrong
Asset("a", extras={})  # wrong
TaskGroup("g", tool_tip="a")  # wrong
BashOperator(task_id="a", bash_command="b", retrys=1)  # wrong
BashOperator(task_id="a", bash_command="b", retries="1")  # wrong
BashOperator(task_id="a", bash_command=1)  # wrong
BashOperator(bash_command="b")  # wrong
PythonOperator(task_id="a")  # wrong
DummyOperator(task_id="a", ownr=Assset)  # wrong
FileSensor(task_id="a", filepath="b", poke_intervall=1)  # wrong
PythonSensor(task_id="a", python_callable=bool, timeout="1h")  # wrong
CronTriggerTimetable("0 * * * *", time_zone="UTC")  # wrong
PartitionedAssetTimetable(assets="orders")  # wrong
RollupMapper(upstream_mapper=StartOfDayMapper(), window="day")  # wrong
Variable.get("a", defualt=1)  # wrong
Asset("a") & "b"  # wrong
dag(schedul="@daily")  # wrong
dag(max_active_runs="1")  # wrong
task(retrys=1)  # wrong
task(retries="1")  # wrong
task(poke_interval=1)  # wrong
task.bash(cwd=1)  # wrong
task.sensor(poke_intervall=1)  # wrong
task.docker(imag="a")  # wrong
task_group(group_idd="a")  # wrong
asset(schedule=None, urii="a")  # wrong
asset(schedule=5)  # wrong
get_current_context()["logical_dat"]  # wrong
get_current_context()["ti"].xcom_pul("a")  # wrong
get_current_context()["dag_run"].run_idd.upper()  # wrong


@task
def count() -> None: ...


@dag
def sized(size: int) -> None: ...


class Own(BaseOperator): ...


count.override(task_idd="a")  # wrong
Own(task_id="a") >> count  # wrong
sized("large")  # wrong
Own(task_id="a", queu="b")  # wrong
