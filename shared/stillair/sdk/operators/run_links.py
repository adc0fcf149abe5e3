"""The standard provider's links to another DAG's run, for an operator of your own that lists one.

The console has no address that others can open, so each leads to what the scheduler logged of that run.
"""

from typing import Any

from stillair.sdk.authoring.values import as_list
from stillair.sdk.execution.context import get_current_context
from stillair.sdk.operators.extra_links import BaseOperatorLink
from stillair.sdk.operators.trigger_run import XCOM_RUN_ID
from stillair.sdk.sensors.external import XCOM_EXTERNAL_RUN_IDS


class TriggerDagRunLink(BaseOperatorLink):
    name = "Triggered DAG"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return _address(operator.trigger_dag_id, XCOM_RUN_ID)


class ExternalDagLink(BaseOperatorLink):
    name = "External DAG"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return _address(operator.external_dag_id, XCOM_EXTERNAL_RUN_IDS)


def _address(dag_id: str, key: str) -> str:
    ti = get_current_context()["ti"]
    run_ids = as_list(ti.xcom_pull(ti.task_id, key=key, map_indexes=ti.map_index))
    # No task has a try 0, so the address is the run's.
    return str(ti.services.log_url(dag_id, run_ids[0], ti.task_id, 0)) if run_ids else ""
