"""The Postgres and common SQL providers, as DAGs for Airflow 2 call them."""

from airflow import DAG
from airflow.decorators import task
from airflow.providers.common.sql.sensors.sql import SqlSensor
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.postgres.operators.postgres import PostgresOperator

with DAG("old_sql", schedule=None, params={"table": "orders"}):

    @task
    def frame():
        hook = PostgresHook()
        hook.insert_rows("orders", [(1, "tea")], ["id", "item"])
        assert hook.get_sqlalchemy_engine().connect()
        return hook.get_pandas_df("select id, item from orders").to_dict("list")

    (
        PostgresOperator(task_id="create", sql="sql/create.sql")
        >> frame()
        >> SqlSensor(task_id="filled", conn_id="postgres_default", sql="select count(*) from orders")
    )
    PostgresOperator(
        task_id="show", sql="show statement_timeout", runtime_parameters={"statement_timeout": "7s"}
    )
