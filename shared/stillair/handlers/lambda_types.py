"""The parts of Lambda's interface that the handlers use."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

from stillair import limits, names
from stillair.records.messages import Message
from stillair.store.failures import record_failures
from stillair.store.stack import Store

LambdaEvent = dict[str, Any]
M = TypeVar("M", bound=Message)

MESSAGE_ID_CHARACTERS = 100


class LambdaContext(Protocol):
    @property
    def log_stream_name(self) -> str: ...

    def get_remaining_time_in_millis(self) -> int: ...


def seconds_left(context: LambdaContext) -> float:
    return context.get_remaining_time_in_millis() / 1000


def first_message_id(record: dict[str, Any]) -> str:
    attribute = record.get("messageAttributes", {}).get(names.FIRST_ID_ATTRIBUTE, {})
    given = attribute.get("stringValue") or ""
    return given if 0 < len(given) <= MESSAGE_ID_CHARACTERS else str(record["messageId"])


def sender_of(record: dict[str, Any]) -> str | None:
    """SQS's own word stays first, since any producer could set the attribute."""
    sender: str | None = record.get("attributes", {}).get("SenderId")
    caller = record.get("messageAttributes", {}).get(names.SENT_FOR_ATTRIBUTE, {}).get("stringValue")
    return f"{sender} for {limits.shorten(caller, limits.ID_CHARACTERS)}" if sender and caller else sender


def handle_batch(
    store: Store, event: LambdaEvent, kind: type[M], work: Callable[[M], None]
) -> dict[str, Any]:
    """A message that fails stops no other."""
    failed = {}
    for record in event["Records"]:
        try:
            work(kind.from_body(record["body"]))
        except Exception as error:
            message_id = record["messageId"]
            store.runtime.log.exception("A message failed", action="message_failed", message_id=message_id)
            failed[message_id] = error
    return batch_reply(store, failed)


def batch_reply(store: Store, failed: Mapping[str, Exception]) -> dict[str, Any]:
    """SQS delivers these messages again, and deletes the rest."""
    record_failures(store, failed)
    return {"batchItemFailures": [{"itemIdentifier": each} for each in failed]}
