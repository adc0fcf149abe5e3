"""Recorded with one request answered and not yet taken up, and one waiting."""

from datetime import timedelta

from airflow.providers.standard.operators.hitl import ApprovalOperator

from stillair import DAG

with DAG("asking"):
    ApprovalOperator.partial(
        task_id="gate",
        defaults="Reject",
        response_timeout=timedelta(hours=1),
        params={"token": "to-be-masked"},
    ).expand(subject=["answered", "waiting"])
