"""Reading what producers send: an event's body, or a notification from S3."""

from contextlib import suppress

from stillair import limits
from stillair.errors import LimitError, NotFoundError
from stillair.events.assets import AssetEvent
from stillair.events.bodies import BadEventError, EventBody, read_json
from stillair.events.s3_notifications import open_envelope, read_notification
from stillair.records.assets import AssetDirectory
from stillair.records.events import StoredEvent, event_key
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.events.delivery import Received, keep_event, keep_refusal
from stillair.scheduler.events.s3_uploads import take_in_notification
from stillair.store.stack import Store


def take_in(
    agenda: Agenda, directory: AssetDirectory, message_id: str, text: str, sender: str | None
) -> None:
    message = Received(message_id, text, sender)
    fields: object = None
    try:
        fields, published_id = open_envelope(read_json(text))
        # SNS may deliver one publication as several messages.
        message_id = _usable_id(published_id) or message_id
        notification = read_notification(fields, message_id)
        if notification is None:
            event = _event(agenda, directory, EventBody.from_fields(fields), message_id)
    except (BadEventError, NotFoundError) as error:
        _refuse(agenda.store, message, message_id, fields if isinstance(fields, dict) else {}, str(error))
        return
    if notification is None:
        keep_event(agenda, directory, message, event)
    else:
        take_in_notification(agenda, directory, message, notification)


def _event(agenda: Agenda, directory: AssetDirectory, body: EventBody, default_id: str) -> AssetEvent:
    return AssetEvent(
        id=body.id or default_id,
        asset=directory.resolve(body.asset),
        timestamp=agenda.now(),
        partition_key=body.partition_key,
        partition_date=body.partition_date,
        extra=body.extra,
    )


def _refuse(store: Store, message: Received, default_id: str, fields: dict[str, object], reason: str) -> None:
    asset, partition_key = _text(fields.get("asset")), _text(fields.get("partition_key"))
    # The refusal goes under the sender's id, where they will look, unless an earlier message has that id.
    for event_id in dict.fromkeys([_usable_id(fields.get("id")) or default_id, message.id]):
        if keep_refusal(store, message, event_id, reason, asset, partition_key):
            return
        earlier = store.db.get(StoredEvent, event_key(event_id))
        if earlier and not earlier.has_expired and store.blobs.value(earlier.content) == message.text:
            return


def _text(value: object) -> str | None:
    return limits.shorten(str(value), limits.ID_CHARACTERS) if isinstance(value, str | int) else None


def _usable_id(value: object) -> str | None:
    if isinstance(value, str | int):
        with suppress(LimitError):
            limits.check_id("id", str(value))
            return str(value)
    return None
