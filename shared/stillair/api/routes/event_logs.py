"""Who changed what, as Airflow's event log."""

import json
from collections.abc import Sequence
from datetime import datetime
from operator import attrgetter
from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Path, Query

from stillair.api.routing import AIRFLOW, Routes, ThisCall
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
from stillair.operations.stack.audit_log import LAST_NUMBER, Change, find_changes, read_change

routes = Routes(AIRFLOW, "Event Log")

BY_NUMBER = ("id", "event_log_id", "when", "dttm")
ORDERS = {
    name: attrgetter(field)
    for name, field in {
        **dict.fromkeys(BY_NUMBER, "number"),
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
    """The changes that were asked for through the API or with a command

    This route looks at the latest 2,000 of the DAG, or of the stack, between `after` and `before`.
    """
    order_by = order_by or ["id"]
    is_by_number = all(field.removeprefix("-") in BY_NUMBER for field in order_by)

    def to_read(numbers: list[int]) -> Sequence[int]:
        """In the order of their numbers, only the page's entries have to be read."""
        if is_by_number:
            return page(ordered(numbers, order_by, dict.fromkeys(BY_NUMBER, int)), limit, offset)
        return numbers

    read, total = find_changes(call.store, to_read, dag_id, run_id, owner, event, after, before, task_id)
    shown = read if is_by_number else page(ordered(read, order_by, ORDERS), limit, offset)
    return EventLogCollectionResponse(event_logs=list(map(_response, shown)), total_entries=total)


@routes.get("/eventLogs/<event_log_id>")
def get_event_log(
    call: ThisCall, event_log_id: Annotated[int, Path(ge=0, le=LAST_NUMBER)]
) -> EventLogResponse:
    """One change"""
    change = read_change(call.store, event_log_id)
    if change is None:
        raise NotFoundError(f"No change has the event_log_id {event_log_id}. The entry may have expired.")
    return _response(change)


def _response(change: Change) -> EventLogResponse:
    return EventLogResponse(
        event_log_id=change.number,
        when=change.at,
        event=change.operation,
        owner=change.user,
        extra=json.dumps(change.extra),
        **change.model_dump(include={"dag_id", "run_id", "task_id", "map_index"}),
    )
