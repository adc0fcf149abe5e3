from airflow.providers.standard.triggers.file import FileDeleteTrigger
from airflow.sdk import DAG, Asset, AssetWatcher

from stillair import EmptyOperator

with DAG("watching", schedule=[Asset("flag", watchers=[AssetWatcher("flag", FileDeleteTrigger("absent"))])]):
    EmptyOperator(task_id="t")
