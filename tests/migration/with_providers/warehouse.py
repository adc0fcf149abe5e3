"""The Snowflake provider of Airflow 2.10, whose connection cannot name a server."""

import os
from functools import partial

from airflow import DAG
from airflow.decorators import task
from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook
from airflow.providers.snowflake.hooks.snowflake_sql_api import SnowflakeSqlApiHook
from airflow.providers.snowflake.operators.snowflake import (
    SnowflakeOperator,
    SnowflakeSqlApiOperator,
    SnowflakeValueCheckOperator,
)
from airflow.providers.snowflake.transfers.copy_into_snowflake import CopyFromExternalStageToSnowflakeOperator
from snowflake import connector

PORT = int(os.environ["SNOWFLAKE_PORT"])
connector.connect = partial(connector.connect, host="127.0.0.1", port=PORT, protocol="http")
SnowflakeSqlApiHook.account_identifier = f"http://127.0.0.1:{PORT}/acme"

with DAG("snowflake", schedule=None):

    @task
    def frame():
        return SnowflakeHook().get_pandas_df("select 'frame'").to_dict("list")

    frame()
    SnowflakeOperator(task_id="query", sql="select '{{ task.task_id }}'", warehouse="large")
    SnowflakeValueCheckOperator(task_id="check", sql="select 'check'", pass_value="check")
    CopyFromExternalStageToSnowflakeOperator(task_id="copy", table="orders", stage="lake", file_format="csv")
    SnowflakeSqlApiOperator(
        task_id="deferred", sql="call slow()", statement_count=1, deferrable=True, poll_interval=600
    )
