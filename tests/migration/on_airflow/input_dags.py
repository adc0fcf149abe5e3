"""The DAG whose requests for input are answered through both APIs."""

from datetime import timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.hitl import (
    ApprovalOperator,
    HITLBranchOperator,
    HITLEntryOperator,
    HITLOperator,
)
from airflow.sdk import DAG, Param

SECOND = timedelta(seconds=1)


class Shouting(HITLOperator):
    def execute_complete(self, context, event):
        return {"keys": sorted(event), "chosen": super().execute_complete(context, event)["chosen_options"]}


with DAG("asks", params={"release": "4.2"}, is_paused_upon_creation=False):
    gate = ApprovalOperator(task_id="gate", subject="Ship {{ params.release }}?", body="**Now**")
    gate >> EmptyOperator(task_id="ship") >> EmptyOperator(task_id="tidy", trigger_rule="all_done")
    ApprovalOperator(task_id="strict", subject="Sure?", fail_on_reject=True)
    ApprovalOperator(task_id="theirs", subject="Yours?", assigned_users={"id": "ana", "name": "Ana"})
    HITLEntryOperator(task_id="form", subject="Rows", params={"rows": Param(1, type="integer"), "tag": "a"})
    HITLBranchOperator(
        task_id="route", subject="Where?", options=["Left", "right"], options_mapping={"Left": "left"}
    ) >> [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")]
    Shouting(task_id="own", subject="Which?", options=["a", "b", "c"], multiple=True)
    HITLOperator.partial(task_id="each", options=["a"]).expand(subject=["first", "second"])
    HITLOperator(
        task_id="lapses",
        subject="Quick",
        options=["a", "b"],
        defaults="b",
        params={"rows": 3},
        response_timeout=SECOND,
    )
    HITLOperator(task_id="fails", subject="Quick", options=["a"], response_timeout=SECOND)
