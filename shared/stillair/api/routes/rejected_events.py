"""Events that the stack or a consumer rejected, and trying them again or dismissing them."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import Field

from stillair import limits
from stillair.api.calls import ThisCall
from stillair.api.routing import OWN, Routes
from stillair.api.shapes import PAGE_DEFAULT, Body, Id, Limit, MaybeId, Offset, Reply, page
from stillair.operations.events.events import RejectedView, dismiss
from stillair.operations.events.replaying import choose_rejected, resend
from stillair.records.events import StoredEvent, event_key
from stillair.secrets.masking import redacted
from stillair.store.stack import Store

routes = Routes(OWN, "Event")

SENT_AT_ONCE = 25
DISMISSED_AT_ONCE = 100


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
    dry_run: bool
    events: list[RejectedEvent]
    left: int = Field(description="How many there was no time to send.")


class DismissEventsBody(ResendEventsBody):
    pass


class DismissEventsResponse(ResendEventsResponse):
    left: int = Field(description="How many there was no time to dismiss.")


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


@routes.post("/rejectedEvents/resend")
def resend_rejected_events(call: ThisCall, body: ResendEventsBody) -> ResendEventsResponse:
    """Try rejected events again, after a fix

    It takes those with these `ids`, or all, of the latest 1,000. One that still fails stays rejected.
    """
    store = call.store
    found = choose_rejected(store, body.ids or (), body.dag_id, limits.LISTED_REJECTIONS)
    # A consumer's go together, so that it judges a partition once it has them all.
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


@routes.post("/rejectedEvents/dismiss")
def dismiss_rejected_events(call: ThisCall, body: DismissEventsBody) -> DismissEventsResponse:
    """Take rejected events off the list

    It takes those with these `ids`, or all of the latest 1,000. Each keeps its fate, and can be resent by id.
    """
    store, count = call.store, 0
    found = choose_rejected(store, body.ids or (), body.dag_id, limits.LISTED_REJECTIONS)
    if body.dry_run:
        return DismissEventsResponse(dry_run=True, events=_responses(store, found), left=0)
    while (batch := found[count : count + DISMISSED_AT_ONCE]) and call.seconds_left:
        dismiss(store, batch)
        count += len(batch)
    call.facts["count"] = count
    return DismissEventsResponse(
        dry_run=False, events=_responses(store, found[:count]), left=len(found) - count
    )


def _responses(store: Store, found: Sequence[RejectedView]) -> list[RejectedEvent]:
    stored = store.db.get_all(StoredEvent, [event_key(each.id) for each in found])
    times = {each.id: each.received_at for each in stored}
    return [RejectedEvent(**redacted(each.model_dump()), received_at=times.get(each.id)) for each in found]
