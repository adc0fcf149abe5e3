"""The Slack provider at 7.x, as DAGs of that time call it."""

import os

from airflow import DAG
from airflow.exceptions import AirflowSkipException
from airflow.operators.python import PythonOperator
from airflow.providers.slack.hooks.slack_webhook import SlackWebhookHook
from airflow.providers.slack.operators.slack_webhook import SlackWebhookOperator


def alert(context):
    message = f"{context['task_instance'].task_id} was skipped"
    SlackWebhookOperator(task_id="alert", http_conn_id="slack", message=message).execute(context=context)


def skip():
    SlackWebhookHook(http_conn_id="slack", message="by the hook").execute()
    raise AirflowSkipException


with DAG("old_slack", schedule_interval=None):
    PythonOperator(task_id="load", python_callable=skip, on_skipped_callback=alert)
    SlackWebhookOperator(
        task_id="post",
        http_conn_id="slack",
        webhook_token=os.environ["WEBHOOK_TOKEN"],
        message="from {{ dag.dag_id }}",
        username="airflow",
        link_names=True,
    )
