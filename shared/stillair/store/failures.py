"""Why a message last failed. SQS keeps no reason with a dead letter."""

from collections.abc import Mapping

from botocore.exceptions import BotoCoreError, ClientError

from stillair.errors import StillairError
from stillair.limits import shorten
from stillair.records.items import ExpiringRecord
from stillair.records.keys import Key, Kind
from stillair.store.stack import Store

REASON_CHARACTERS = 500


def failure_key(message_id: str) -> Key:
    return Key(Kind.FAILURE, message_id)


class Failure(ExpiringRecord):
    message_id: str
    reason: str

    @property
    def key(self) -> Key:
        return failure_key(self.message_id)


def record_failures(store: Store, errors: Mapping[str, Exception]) -> None:
    """Store each message's error, if possible. DynamoDB may be what failed, and the log has them too."""
    failures = [
        Failure(message_id=message_id, at=store.runtime.now(), reason=reason_of(error))
        for message_id, error in errors.items()
    ]
    try:
        if failures:
            store.db.commit(*(failure.put() for failure in failures))
    except (BotoCoreError, ClientError, StillairError):
        store.runtime.log.warning("Why messages failed was not stored", action="failure_not_stored")


def reason_of(error: Exception) -> str:
    text = str(error) if isinstance(error, StillairError) else f"{type(error).__name__}: {error}"
    return shorten(text, REASON_CHARACTERS)
