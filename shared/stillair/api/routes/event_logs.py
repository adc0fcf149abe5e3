"""Who changed what, as Airflow's event log."""

import json
from datetime import datetime
from operator import attrgetter
from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Path, Query

from stillair import limits
from stillair.api.calls import ThisCall
from stillair.api.recording import number_at
from stillair.api.routing import AIRFLOW, Routes
from stillair.api.shapes import (
    PAGE_DEFAULT,
    Limit,
    MaybeId,
    MaybeMoment,
    Offset,
    OrderBy,
    Reply,
    ordered,
    page,
)
from stillair.errors import NotFoundError
from stillair.store.changes import Change, change_key, changes_group
from stillair.store.keys import Kind
from stillair.store.stack import Store

routes = Routes(AIRFLOW, "Event Log")

LAST_NUMBER = 2**63
ORDERS = {
    name: attrgetter(field)
    for name, field in {
        **dict.fromkeys(("id", "event_log_id", "when", "dttm"), "number"),
        "event": "operation",
        "owner": "user",
        **{name: name for name in ("dag_id", "run_id", "task_id")},
    }.items()
}


class EventLogResponse(Reply):
    event_log_id: int
    when: datetime
    event: str
    owner: str
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    map_index: int | None
    try_number: int | None = None
    logical_date: datetime | None = None
    extra: str


class EventLogCollectionResponse(Reply):
    event_logs: list[EventLogResponse]
    total_entries: int


@routes.get("/eventLogs")
def get_event_logs(
    call: ThisCall,
    limit: Limit = PAGE_DEFAULT,
    offset: Offset = 0,
    order_by: OrderBy = None,
    dag_id: MaybeId = None,
    run_id: MaybeId = None,
    task_id: MaybeId = None,
    owner: Annotated[str | None, Query()] = None,
    event: MaybeId = None,
    after: MaybeMoment = None,
    before: MaybeMoment = None,
) -> EventLogCollectionResponse:
    """The changes that were asked for through the API

    It looks at the latest 2,000 of the DAG, or of the stack, between `after` and `before`.
    """
    wanted = {"run_id": run_id, "task_id": task_id, "user": owner, "operation": event}
    changes = [
        change
        for change in _latest(call.store, dag_id, after, before)
        if all(value in (None, getattr(change, field)) for field, value in wanted.items())
    ]
    shown = page(ordered(changes, order_by or ["id"], ORDERS), limit, offset)
    return EventLogCollectionResponse(event_logs=list(map(_response, shown)), total_entries=len(changes))


@routes.get("/eventLogs/<event_log_id>")
def get_event_log(
    call: ThisCall, event_log_id: Annotated[int, Path(ge=0, le=LAST_NUMBER)]
) -> EventLogResponse:
    """One change"""
    change = call.store.db.get(Change, change_key(event_log_id))
    if change is None:
        raise NotFoundError(f"No change has the event_log_id {event_log_id}. It may have expired.")
    return _response(change)


def _latest(
    store: Store, dag_id: str | None, after: datetime | None, before: datetime | None
) -> list[Change]:
    first = max(number_at(after) + 1, 0) if after else 0
    last = number_at(before) - 1 if before else LAST_NUMBER
    if last < first:
        return []
    within = change_key(first).name, change_key(last).name, False, limits.LISTED_CHANGES
    if dag_id:
        return store.db.get_all(Change, store.db.listed(Kind.CHANGE.table, changes_group(dag_id), *within))
    return list(map(Change.from_item, store.db.items(Kind.CHANGE, "", *within)))


def _response(change: Change) -> EventLogResponse:
    return EventLogResponse(
        event_log_id=change.number,
        when=change.at,
        event=change.operation,
        owner=change.user,
        extra=json.dumps(change.details | {"status": change.status}),
        **change.model_dump(include={"dag_id", "run_id", "task_id", "map_index"}),
    )
