"""A DAG with each scheduling argument that is stored."""

from datetime import datetime, timedelta

from airflow.providers.standard.sensors.external_task import ExternalTaskMarker
from airflow.sdk import DAG, ExceptionRetryPolicy, RetryRule, task
from airflow.task.priority_strategy import PriorityWeightStrategy


class ByTry(PriorityWeightStrategy):
    def get_weight(self, ti):
        return min(ti.try_number, 1)


with DAG("guarded", fail_fast=True, max_consecutive_failed_dag_runs=2, allowed_run_types="manual"):

    @task(
        retries=1,
        retry_policy=ExceptionRetryPolicy([RetryRule(ZeroDivisionError, retry_delay=timedelta(seconds=1))]),
        weight_rule=ByTry,
        depends_on_past=True,
        ignore_first_depends_on_past=False,
        wait_for_past_depends_before_skipping=True,
    )
    def flaky(ti=None):
        return 1 / (ti.try_number - 1)

    dates = {"start_date": datetime(2020, 1, 1), "end_date": datetime(2020, 2, 1)}
    flaky() >> ExternalTaskMarker(
        task_id="retired", external_dag_id="daily", external_task_id="echo", **dates
    )
