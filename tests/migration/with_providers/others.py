import os
import tempfile
from pathlib import Path

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.common.compat.openlineage.facet import Dataset
from airflow.providers.common.io.operators.file_transfer import FileTransferOperator
from airflow.providers.common.sql.operators.generic_transfer import GenericTransfer
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.databricks.operators.databricks import DatabricksSubmitRunOperator
from airflow.sdk import DAG, task

HOME = Path.home()


def stand_in_for_spark(context):
    program = Path(tempfile.mkdtemp(dir=HOME), "spark-submit")
    program.write_text(f'#!/bin/sh\necho "$@" > {HOME}/submitted\n')
    program.chmod(0o700)
    os.environ["PATH"] = f"{program.parent}:{os.environ['PATH']}"


with DAG("others"):
    filled = SQLExecuteQueryOperator(
        task_id="filled",
        conn_id="sqlite_default",
        sql=["create table a (n)", "create table b (n)", "insert into a values (1), (2)"],
    )
    moved = GenericTransfer(
        task_id="moved",
        sql="select n * 10 from a",
        destination_table="b",
        source_conn_id="sqlite_default",
        destination_conn_id="sqlite_default",
    )
    (
        filled
        >> moved
        >> SQLExecuteQueryOperator(task_id="read", conn_id="sqlite_default", sql="select n from b")
    )

    runs = [
        DatabricksSubmitRunOperator(
            task_id=name,
            existing_cluster_id="cluster",
            notebook_task={"notebook_path": "/{{ dag.dag_id }}"},
            deferrable=name == "deferred",
            polling_period_seconds=1,
        )
        for name in ("waited", "deferred")
    ]
    spark = SparkSubmitOperator(
        task_id="spark", application="{{ dag.dag_id }}.py", pre_execute=stand_in_for_spark
    )
    copied = FileTransferOperator(task_id="copied", src=f"file://{HOME}/submitted", dst=f"file://{HOME}/copy")

    @task
    def outcome(ti):
        return {
            "submitted": (HOME / "copy").read_text().split(),
            "link": ti.xcom_pull("deferred", key="_link_DatabricksJobRunLink"),
            "facet": Dataset(namespace="file", name="copy").name,
        }

    spark >> copied >> runs >> outcome()
