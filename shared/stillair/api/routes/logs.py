"""A try's log."""

import json
from datetime import datetime
from typing import Annotated, Any

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.event_handler.middlewares import NextMiddleware
from aws_lambda_powertools.event_handler.openapi.params import Path, Query

from stillair.api.routing import AIRFLOW, TASK, Routes, ThisCall
from stillair.api.shapes import MapIndex, PathId, Reply
from stillair.operations.logs.pages import TOKEN_CHARACTERS, read_page
from stillair.operations.logs.reading import TaskLog

routes = Routes(AIRFLOW, "Task Instance")

JSON = "application/json"
NDJSON = "application/x-ndjson"
TOKEN_HEADER = "Airflow-Continuation-Token"

TryNumber = Annotated[int, Path(ge=0, le=2**31)]


class StructuredLogMessage(Reply):
    timestamp: datetime
    event: str


class TaskInstancesLogResponse(Reply):
    content: list[StructuredLogMessage]
    continuation_token: str | None


class ExternalLogUrlResponse(Reply):
    url: str


def _as_lines_if_asked(app: APIGatewayHttpResolver, next_middleware: NextMiddleware) -> Response[Any]:
    """This is a middleware so that the reply is first checked against the model of its JSON."""
    response, accepted = next_middleware(app), app.current_event.headers.get("accept", "")
    if NDJSON not in accepted or JSON in accepted:
        return response
    page: Any = response.body
    headers = {TOKEN_HEADER: page["continuation_token"]} if page["continuation_token"] else {}
    return Response(200, NDJSON, "".join(f"{json.dumps(line)}\n" for line in page["content"]), headers)


CONTENT_TYPES = {JSON: {"model": TaskInstancesLogResponse}, NDJSON: {"schema": {"type": "string"}}}


@routes.get(
    f"{TASK}/logs/<try_number>",
    middlewares=[_as_lines_if_asked],
    responses={200: {"description": "A page", "content": CONTENT_TYPES}},
)
def get_log(
    call: ThisCall,
    dag_id: PathId,
    dag_run_id: PathId,
    task_id: PathId,
    try_number: TryNumber,
    map_index: MapIndex = -1,
    token: Annotated[str | None, Query(max_length=TOKEN_CHARACTERS)] = None,
    full_content: Annotated[bool, Query(description="Every page is as full as it can be.")] = False,
) -> TaskInstancesLogResponse:
    """A page of a try's log

    Send `continuation_token` back as `token` until it is null, and each line comes once. Any page may be
    empty, so wait a moment after one. Following relies on CloudWatch making lines searchable in order and
    within 10 minutes, which has not been seen on real AWS; a read with no token does not.

    The token becomes null when the worker's last line has arrived or, if the worker died, 30 s after the try
    ended. A token that is damaged, or is another try's, gets a 400. `full_content` does not make a page
    longer. A crash or a kill is told in the try's error, and not in its log.

    With `Accept: application/x-ndjson` the lines come one to a line, and the token is in the header
    Airflow-Continuation-Token. Unlike Airflow's, that reply is a page too, and not a stream.
    """
    instance = dag_id, dag_run_id, task_id, map_index
    page = read_page(call.store, instance, try_number, token, call.ends_at)
    content = [StructuredLogMessage(timestamp=line.time, event=line.text) for line in page.lines]
    return TaskInstancesLogResponse(content=content, continuation_token=page.token)


@routes.get(f"{TASK}/externalLogUrl/<try_number>")
def get_external_log_url(
    call: ThisCall,
    dag_id: PathId,
    dag_run_id: PathId,
    task_id: PathId,
    try_number: TryNumber,
    map_index: MapIndex = -1,
) -> ExternalLogUrlResponse:
    """Where a try's log is in CloudWatch's console"""
    log = TaskLog(call.store, dag_id, dag_run_id, task_id, map_index, try_number)
    return ExternalLogUrlResponse(url=log.url(log.find_try()))
