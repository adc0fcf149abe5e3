"""Recording who asks for each change. The record comes first, so no change is made without one."""

import json
from datetime import datetime
from typing import Any

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.event_handler.middlewares import NextMiddleware
from botocore.exceptions import BotoCoreError, ClientError
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from stillair.api.calls import Call
from stillair.api.refusals import status_of
from stillair.errors import StillairError
from stillair.secrets.masking import redacted
from stillair.store.changes import Change
from stillair.store.stack import Store

DETAIL_CHARACTERS = 2_000
# By the names that routes give them.
SUBJECTS = {"dag_id": "dag_id", "dag_run_id": "run_id", "run_id": "run_id", "task_id": "task_id"}
# A variable's. A DAG's text is not among its route's arguments.
NEVER_RECORDED = "value"


def number_at(time: datetime) -> int:
    return round(time.timestamp() * 1e6)


def record_change(app: APIGatewayHttpResolver, next_middleware: NextMiddleware) -> Response[Any]:
    call: Call = app.context["call"]
    arguments = dict(app.context["_route_args"])
    body, filters = arguments.pop("body", None), arguments.pop("filters", None)
    if arguments.get("dry_run") or getattr(body, "dry_run", False):
        return next_middleware(app)
    store, now = call.store, call.store.runtime.now()
    change = Change(number=0, at=now, user=call.user, operation=app.context["_route"].operation_id)
    _describe(change, _given(body) | _given(filters) | arguments)
    store.db.until_won(lambda: _begin(store, change))
    try:
        response = next_middleware(app)
        change.status = response.status_code
    except Exception as error:
        change.status = status_of(error)
        raise
    finally:
        _describe(change, call.facts)
        _end(store, change)
    return response


def _given(model: BaseModel | None) -> dict[str, Any]:
    return model.model_dump(exclude_unset=True, by_alias=True, exclude={NEVER_RECORDED}) if model else {}


def _describe(change: Change, facts: dict[str, Any]) -> None:
    for name, value in redacted(to_jsonable_python(facts, inf_nan_mode="strings")).items():
        if name in SUBJECTS and isinstance(value, str):
            setattr(change, SUBJECTS[name], value)
        elif name == "map_index" and isinstance(value, int):
            change.map_index = value
        elif value is not None:
            fits = len(json.dumps(value)) <= DETAIL_CHARACTERS
            change.details = change.details | {name: value if fits else "(too long to record)"}


def _begin(store: Store, change: Change) -> None:
    change.number = max(change.number + 1, number_at(change.at))
    store.db.commit(change.keep_for(store.runtime.settings.run_retention_days))


def _end(store: Store, change: Change) -> None:
    """The change has been made, so its caller must hear of that whatever happens here."""
    facts = change.model_dump(mode="json", exclude={"at", "details"}, exclude_none=True)
    store.runtime.log.info("A change was asked for", extra={"action": "api_change", **facts})
    try:
        store.db.commit(change.save())
    except (BotoCoreError, ClientError, StillairError):
        store.runtime.log.warning("A change's outcome was not stored", action="outcome_not_stored")
