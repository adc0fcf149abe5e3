"""Why something waits or has failed."""

from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Query

from stillair import limits
from stillair.api.routing import OWN, Routes, ThisCall
from stillair.api.shapes import MaybeId, QueryId
from stillair.operations.why import Explanation, explain

routes = Routes(OWN, "Why")


@routes.get("/why")
def get_why(
    call: ThisCall,
    dag_id: QueryId,
    run_id: MaybeId = None,
    partition_key: MaybeId = None,
    task_id: MaybeId = None,
    map_index: Annotated[int | None, Query(ge=-1, lt=limits.MAPPED_INSTANCES)] = None,
) -> Explanation:
    """Why a DAG, partition, run or task waits or has failed, and what would move it

    The reply is that of `stillair why --json`. `run_id` may also be a logical date.
    """
    index = None if map_index == -1 else map_index
    return explain(
        call.store, dag_id, task_id=task_id, map_index=index, run_id=run_id, partition_key=partition_key
    )
