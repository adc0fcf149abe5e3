"""The same, in Airflow 2's spellings."""

from datetime import timedelta
from typing import Any

from airflow import DAG, Dataset
from airflow.configuration import getboolean
from airflow.decorators import task, task_group
from airflow.models import BaseOperator, Variable
from airflow.operators.bash_operator import BashOperator
from airflow.operators.dummy import DummyOperator
from airflow.operators.python import PythonOperator
from airflow.utils import timezone
from airflow.utils.context import Context
from airflow.utils.dates import days_ago
from airflow.utils.decorators import apply_defaults


class Old(BaseOperator):
    @apply_defaults
    def __init__(self, name: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.name = name


def report(context: Context) -> None:
    print(context["execution_date"], Variable.get("a", default_var=1), timezone.utcnow())
    print(getboolean("core", "load_examples"))


with DAG("old", schedule_interval=timedelta(days=1), start_date=days_ago(1), concurrency=2):

    @task(outlets=[Dataset("s3://a/b")])
    def count() -> int:
        return 1

    @task_group
    def both() -> None:
        count() >> BashOperator(task_id="echo", bash_command="true", skip_exit_code=3)

    call = PythonOperator(task_id="call", python_callable=print, provide_context=True)
    (
        DummyOperator(task_id="start", on_failure_callback=report)
        >> both()
        >> call
        >> Old(task_id="old", name="a")
    )
