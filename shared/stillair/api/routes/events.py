"""Stillair's own routes for events: sending, showing and replaying them, and those that were rejected."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

from aws_lambda_powertools.event_handler.openapi.params import Query
from pydantic import Field, GetJsonSchemaHandler
from pydantic_core import CoreSchema

from stillair import limits
from stillair.api.refusals import FieldError
from stillair.api.routing import OWN, Call, Routes, ThisCall
from stillair.api.shapes import (
    PAGE_DEFAULT,
    Body,
    Id,
    Limit,
    MaybeId,
    Offset,
    Reply,
    page,
)
from stillair.errors import NotFoundError
from stillair.events.bodies import BadEventError, EventBody
from stillair.operations.dags.dates import dates_of
from stillair.operations.events import replaying
from stillair.operations.events.history import EventView, RejectedView, dismiss, show_event, times_received
from stillair.operations.events.previews import EventsPreview, preview_events
from stillair.operations.events.replaying import PastEvent, choose_rejected, resend
from stillair.operations.events.sending import Line, check_assets, check_repeat, send_bodies
from stillair.secrets.masking import redacted, redacted_message
from stillair.store.stack import Store

routes = Routes(OWN, "Event")

ARRIVAL = "A date or time of arrival, in the zone of the DAG's partitions, or its own."

SENT_AT_ONCE = 25
DISMISSED_AT_ONCE = 100


class SentEvent(EventBody):
    """The body that the events queue takes."""

    @classmethod
    def __get_pydantic_json_schema__(
        cls, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        found = handler(schema)
        _split_types(handler.resolve_ref_schema(found))
        return found


class SendEventsBody(Body):
    events: list[SentEvent] = Field(min_length=1, max_length=limits.EVENTS_PER_REQUEST)
    dry_run: bool = False


class SendEventsResponse(Reply):
    """A dry run's `preview` has `repeats`, the ids that have counted already, and up to 200 `effects`.

    An effect says how many `events` go to one `partition_key` of one consumer. Its `outcome` is `admitted`,
    `rejected`, `missed` or `ignored`, or `unknown` for your own mapper, which the API does not run. An
    admitted event has a `reason` if its key is outside the window. `completes` says whether the events would
    complete the partition, and `have_after` and `needed_after` what its windows would have and need. `state`,
    `have` and `needed` are the partition as it is now, or null.
    """

    dry_run: bool
    ids: list[str] = Field(description="In the events' order. Empty for a dry run.")
    preview: EventsPreview | None = Field(description="For a dry run.")


class ReplayBody(Body):
    dag_id: Id
    asset: Id | None = None
    missed: bool = Field(
        False, description="The events that came while the DAG was paused, in place of `asset`."
    )
    start: Id | None = Field(None, alias="from", description=ARRIVAL)
    end: Id | None = Field(None, alias="to", description=ARRIVAL)
    from_key: Id | None = None
    to_key: Id | None = Field(None, description="Keys that begin with it count too.")
    dry_run: bool = False


class ReplayResponse(Reply):
    dry_run: bool
    events: list[PastEvent]


class RejectedEvent(Reply):
    id: str
    received_at: datetime | None
    dag_id: str | None = Field(description="The consumer that rejected it. Null if the stack did.")
    asset: str | None
    partition_key: str | None
    reason: str | None


class RejectedEventCollection(Reply):
    events: list[RejectedEvent]
    total_entries: int


class ResendEventsBody(Body):
    ids: list[Id] | None = Field(None, min_length=1, max_length=limits.LISTED_REJECTIONS)
    dag_id: Id | None = None
    dry_run: bool = False


class ResendEventsResponse(Reply):
    """`left` counts the events that the request had no time for."""

    dry_run: bool
    events: list[RejectedEvent]
    left: int = Field(description="How many there was no time to send.")


class DismissEventsBody(ResendEventsBody):
    pass


class DismissEventsResponse(ResendEventsResponse):
    left: int = Field(description="How many there was no time to dismiss.")


@routes.post("/events")
def send_events(call: ThisCall, body: SendEventsBody) -> SendEventsResponse:
    """Put events on the queue, as a producer would

    All are checked before any is sent. A dry run says which partitions of which DAGs they would reach. An
    operator of tags cannot send events, since an asset belongs to no one DAG.

    An asset that no published DAG names is a 404, and two different events with one id are a 422.
    `/events/detail` knows an id a moment later.
    """
    lines = _checked(call.store, body.events)
    if body.dry_run:
        return SendEventsResponse(dry_run=True, ids=[], preview=preview_events(call.store, body.events))
    call.facts |= {"count": len(lines), "first_id": lines[0].id}
    list(send_bodies(call.store, [line.body for line in lines], sent_for=call.user))
    return SendEventsResponse(dry_run=False, ids=[line.id for line in lines], preview=None)


@routes.get("/events/detail")
def get_event(call: ThisCall, event_id: Annotated[Id, Query(alias="id")]) -> EventView:
    """One event, and what became of it at each consumer

    The reply is that of `stillair events show --json`, with secrets masked.
    """
    event = show_event(call.store, event_id).model_dump()
    messages = {
        name: redacted_message(text)
        for name in ("content", "differing_repeat")
        if isinstance(text := event[name], str)
    }
    return EventView(**redacted(event | messages))


@routes.post("/events/replay")
def replay_events(call: ThisCall, body: ReplayBody) -> ReplayResponse:
    """Feed an asset's past events to one DAG, or those that it missed

    Any that already counts there is passed over.
    """
    store, keys = call.store, (body.from_key, body.to_key)
    if body.missed == (body.asset is not None) or (body.missed and any((body.start, body.end, *keys))):
        raise FieldError(
            ("body", "asset"), "Choose either an asset, with a range if you like, or the missed events."
        )
    times = dates_of(store, body.dag_id).bounds(body.start, body.end)
    events = (
        replaying.missed_events(store, body.dag_id)
        if body.asset is None
        else replaying.events_for(store, body.dag_id, body.asset, times, keys)
    )
    if not body.dry_run:
        call.facts["count"] = len(events)
        replaying.replay(store, body.dag_id, [each.id for each in events])
    return ReplayResponse(dry_run=body.dry_run, events=events)


@routes.get("/rejectedEvents")
def get_rejected_events(
    call: ThisCall, dag_id: MaybeId = None, limit: Limit = PAGE_DEFAULT, offset: Offset = 0
) -> RejectedEventCollection:
    """The latest 1,000 rejections, newest first

    An event that several consumers rejected is listed for each.
    """
    found = choose_rejected(call.store, dag_id=dag_id, most=limits.LISTED_REJECTIONS)[::-1]
    shown = _responses(call.store, page(found, limit, offset))
    return RejectedEventCollection(events=shown, total_entries=len(found))


@routes.post("/rejectedEvents/resend", finds_dags=True)
def resend_rejected_events(call: ThisCall, body: ResendEventsBody) -> ResendEventsResponse:
    """Try rejected events again, after a fix

    Those with these `ids` are taken, or else the latest 1,000. One that still fails stays rejected. If one of
    the `ids` is not found, nothing is changed.

    An operator of tags gives `dag_id` if another DAG, or the stack, rejected one of them too.
    """
    store = call.store
    found = _chosen(call, body)
    # The events that consumers rejected go together, so that each judges a partition once it has them all.
    sent, left = [each for each in found if each.dag_id], [each for each in found if not each.dag_id]
    if body.dry_run:
        return ResendEventsResponse(dry_run=True, events=_responses(store, [*sent, *left]), left=0)
    resend(store, sent)
    while left and call.seconds_left:
        batch, left = left[:SENT_AT_ONCE], left[SENT_AT_ONCE:]
        resend(store, batch)
        sent += batch
    call.facts["count"] = len(sent)
    return ResendEventsResponse(dry_run=False, events=_responses(store, sent), left=len(left))


@routes.post("/rejectedEvents/dismiss", finds_dags=True)
def dismiss_rejected_events(call: ThisCall, body: DismissEventsBody) -> DismissEventsResponse:
    """Take rejected events off the list

    Those with these `ids` are taken, or else the latest 1,000. Each keeps its fate, and can be resent by id.
    """
    store, count = call.store, 0
    found = _chosen(call, body)
    if body.dry_run:
        return DismissEventsResponse(dry_run=True, events=_responses(store, found), left=0)
    while (batch := found[count : count + DISMISSED_AT_ONCE]) and call.seconds_left:
        dismiss(store, batch)
        count += len(batch)
    call.facts["count"] = count
    return DismissEventsResponse(
        dry_run=False, events=_responses(store, found[:count]), left=len(found) - count
    )


def _chosen(call: Call, body: ResendEventsBody) -> list[RejectedView]:
    found = choose_rejected(call.store, body.ids or (), body.dag_id, limits.LISTED_REJECTIONS)
    call.check_dags({each.dag_id for each in found}, "Choose the events that one of those rejected.")
    return found


def _split_types(schema: dict[str, Any]) -> None:
    """Powertools takes no list of types."""
    for child in (*schema.get("properties", {}).values(), *schema.get("anyOf", ())):
        _split_types(child)
    if isinstance(schema.get("type"), list):
        schema["anyOf"] = [{"type": each} for each in schema.pop("type")]


def _checked(store: Store, events: list[SentEvent]) -> list[Line]:
    """Each event gets an id before it is sent, so that a retry within boto3 counts once."""
    prefix, lines, first_with_id, assets = f"api-{store.runtime.token()}", [], dict[str, Line](), set[str]()
    for number, event in enumerate(events):
        event_id = event.id or f"{prefix}-{number + 1}"
        try:
            body = event.model_copy(update={"id": event_id}).to_body()
            lines.append(line := Line(f"event {number}", event.asset, event_id, body))
            check_repeat(line, first_with_id.setdefault(event_id, line))
            check_assets(store, {} if event.asset in assets else {event.asset: ""})
        except BadEventError as error:
            raise FieldError(("body", "events", number), str(error)) from None
        except NotFoundError as error:
            raise FieldError(("body", "events", number, "asset"), str(error), status=404) from None
        assets.add(event.asset)
    return lines


def _responses(store: Store, found: Sequence[RejectedView]) -> list[RejectedEvent]:
    times = times_received(store, [each.id for each in found])
    return [RejectedEvent(**redacted(each.model_dump()), received_at=times.get(each.id)) for each in found]
