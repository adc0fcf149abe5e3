"""Who changed what, as Airflow's event log."""

import json
from datetime import datetime
from operator import attrgetter
from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Path, Query

from stillair.api.routing import AIRFLOW, Routes, ThisCall
from stillair.api.searches import Listing
from stillair.api.shapes import (
    Id,
    Moment,
    Reply,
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


class EventLogFilters(Listing):
    dag_id: Id | None = None
    run_id: Id | None = None
    task_id: Id | None = None
    owner: str | None = None
    event: Id | None = None
    after: Moment | None = None
    before: Moment | None = None


class EventLogResponse(Reply):
    """One change, with its caller as the `owner`.

    The `event` is the operation's id, such as `trigger_dag_run`, or `cli_` and the command, such as
    `cli_dags_trigger`. `extra` has the arguments and the reply's `status`, or the `command` and its
    `exit_status`. A DAG that pauses itself gets the event `paused`, with the owner `scheduler` and a
    `reason`. A command that changes several DAGs is listed under each.

    An entry has no variable's value, no value of a connection's field and no DAG's text. Dry runs, malformed
    requests, commands that stop before they write, and `events send` with only the `ProducerPolicy` are not
    recorded. Nor is a request that is refused for its route or for the DAG that it names, but one that is
    refused for what it would reach is, with the status 403.
    """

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
    call: ThisCall, filters: Annotated[EventLogFilters, Query()]
) -> EventLogCollectionResponse:
    """The changes that were asked for through the API or with a command

    This route looks at the latest 2,000 of the DAG, or of the stack, between `after` and `before`.
    """
    is_by_number = all(field.removeprefix("-") in BY_NUMBER for field in filters.order_by or ())

    def to_read(numbers: list[int]) -> list[int]:
        """In the order of their numbers, only the page's entries have to be read."""
        return filters.page_of(numbers, dict.fromkeys(BY_NUMBER, int), "id") if is_by_number else numbers

    read, total = find_changes(call.store, to_read, **filters.model_dump(exclude=set(Listing.model_fields)))
    shown = read if is_by_number else filters.page_of(read, ORDERS, "id")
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
