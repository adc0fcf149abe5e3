"""Recording who asks for each change. The record comes first, so no change is made without one."""

from collections.abc import Iterable
from typing import Any

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.event_handler.middlewares import NextMiddleware
from botocore.exceptions import BotoCoreError, ClientError
from pydantic import BaseModel

from stillair.api.calls import Call
from stillair.api.refusals import status_of
from stillair.runtime import Runtime
from stillair.store.audit_log import AuditLog, Change

# A variable's. A DAG's text is not among its route's arguments.
NEVER_RECORDED = "value"


def record_change(app: APIGatewayHttpResolver, next_middleware: NextMiddleware) -> Response[Any]:
    call: Call = app.context["call"]
    arguments = dict(app.context["_route_args"])
    body, filters = arguments.pop("body", None), arguments.pop("filters", None)
    if arguments.get("dry_run") or getattr(body, "dry_run", False):
        return next_middleware(app)
    log, now = AuditLog(call.store), call.store.runtime.now()
    change = Change(number=0, at=now, user=call.user, operation=app.context["_route"].operation_id)
    change.describe(_given(body) | _given(filters) | arguments)
    log.begin(change)
    try:
        response = next_middleware(app)
        change.status = response.status_code
    except Exception as error:
        change.status = status_of(error)
        raise
    finally:
        change.describe(call.facts)
        changed = call.facts.get("changed_dags")
        _end(call.store.runtime, log, change, map(str, changed) if isinstance(changed, list) else ())
    return response


def _given(model: BaseModel | None) -> dict[str, Any]:
    return model.model_dump(exclude_unset=True, by_alias=True, exclude={NEVER_RECORDED}) if model else {}


def _end(runtime: Runtime, log: AuditLog, change: Change, dag_ids: Iterable[str]) -> None:
    """The change has been made, so its caller must hear of that whatever happens here."""
    facts = change.model_dump(mode="json", exclude={"at", "details"}, exclude_none=True)
    runtime.log.info("A change was asked for", extra={"action": "api_change", **facts})
    try:
        log.end(change, dag_ids)
    except (BotoCoreError, ClientError):
        runtime.log.warning("A change's outcome was not stored", action="outcome_not_stored")
