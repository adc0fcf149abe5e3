from pathlib import Path

from airflow.providers.google.cloud.hooks.gcs import GCSHook
from airflow.providers.google.cloud.operators.bigquery import BigQueryInsertJobOperator
from airflow.providers.google.cloud.operators.gcs import GCSCreateBucketOperator, GCSListObjectsOperator
from airflow.providers.google.cloud.sensors.gcs import GCSObjectExistenceSensor
from airflow.providers.google.cloud.transfers.local_to_gcs import LocalFilesystemToGCSOperator
from airflow.sdk import DAG, task

QUERY = {"query": {"query": "select '{{ task.task_id }}'", "useLegacySql": False}}

with DAG("google", default_args={"bucket": "lake", "location": "EU"}):
    made = GCSCreateBucketOperator(task_id="made", bucket_name="lake", project_id="acme")
    sent = LocalFilesystemToGCSOperator(task_id="sent", src=__file__, dst="in/{{ dag.dag_id }}")
    seen = GCSObjectExistenceSensor(task_id="seen", object="in/google")
    listed = GCSListObjectsOperator(task_id="listed")
    jobs = [
        BigQueryInsertJobOperator(task_id=name, configuration=QUERY, deferrable=name == "deferred")
        for name in ("waited", "deferred")
    ]

    @task
    def outcome(ti):
        return {
            "is_whole": GCSHook().download("lake", "in/google") == Path(__file__).read_bytes(),
            "bucket": ti.xcom_pull("made", key="storage_conf"),
            "job": ti.xcom_pull("deferred", key="bigquery_job_detail"),
        }

    made >> sent >> seen >> listed >> jobs >> outcome()
