"""Which DAGs produce, read and are started by which assets."""

from typing import Annotated, Literal

from aws_lambda_powertools.event_handler.openapi.params import Query

from stillair.api.calls import ThisCall
from stillair.api.refusals import FieldError
from stillair.api.routing import OWN, Routes
from stillair.api.shapes import MaybeId
from stillair.limits import OBJECT_KEY_BYTES
from stillair.operations.events.lineage import Lineage, stack_lineage, with_events

routes = Routes(OWN, "Lineage")


@routes.get("/lineage")
def get_lineage(
    call: ThisCall,
    dag_id: MaybeId = None,
    asset: Annotated[
        str | None, Query(min_length=1, max_length=2 * OBJECT_KEY_BYTES, description="A name, URI or alias.")
    ] = None,
    direction: Annotated[Literal["both", "upstream", "downstream"], Query()] = "both",
    depth: Annotated[
        int | None, Query(ge=1, description="In edges. From one DAG to the next is two.")
    ] = None,
) -> Lineage:
    """The graph of DAGs and assets: all of it, or what is around one of them"""
    if dag_id and asset:
        raise FieldError(("query", "asset"), "Give dag_id or asset, not both.")
    if not (dag_id or asset) and (depth or direction != "both"):
        raise FieldError(("query", "depth" if depth else "direction"), "It needs dag_id or asset.")
    graph = stack_lineage(call.store)
    centre = graph.dag(dag_id) if dag_id else graph.asset(asset) if asset else None
    shown = (
        graph.around(centre, direction != "downstream", direction != "upstream", depth) if centre else graph
    )
    return with_events(call.store, graph, shown)
