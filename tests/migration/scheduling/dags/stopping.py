from datetime import timedelta
from time import sleep

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import DAG, task

# The two tasks that hold their workers take all of Airflow's, so these must go before them.
FIRST = {"priority_weight": 9}


def bash(task_id, command="true", **arguments):
    return BashOperator(task_id=task_id, bash_command=command, **arguments)


with DAG("fails_fast", fail_fast=True):

    @task
    def fails(ti):
        """Once the others are each in the state that they are named for."""
        wanted = {"running": "running", "retrying": "up_for_retry", "resting": "up_for_reschedule"}
        while any(ti.get_ti_count(ti.dag_id, task_ids=[name], states=[wanted[name]]) == 0 for name in wanted):
            sleep(1)
        raise ValueError("bad")

    up, down = bash("up"), bash("down")
    work = [
        fails(),
        bash("running", "sleep 600", retries=1),
        bash("retrying", "false", retries=1, retry_delay=timedelta(hours=1), **FIRST),
        PythonSensor(
            task_id="resting", python_callable=lambda: False, mode="reschedule", poke_interval=3600, **FIRST
        ),
    ]
    up >> work >> bash("after") >> down.as_teardown(setups=up)

with DAG("mapped_fails_fast", fail_fast=True, max_active_tasks=1):
    commands = ["false", "true", "true"]
    BashOperator.partial(task_id="each").expand(bash_command=commands) >> bash("after")

with DAG("teardown_fails_fast", fail_fast=True):
    up, work = bash("up"), bash("work")
    up >> work >> bash("down", "false").as_teardown(setups=up)
