from airflow import DAG
from airflow.providers.databricks.operators.databricks import DatabricksSubmitRunOperator

with DAG("databricks", schedule=None):
    for name in ("waited", "deferred"):
        DatabricksSubmitRunOperator(
            task_id=name,
            existing_cluster_id="cluster",
            notebook_task={"notebook_path": "/{{ dag.dag_id }}"},
            deferrable=name == "deferred",
            polling_period_seconds=1,
        )
