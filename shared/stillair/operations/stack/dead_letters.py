"""Messages that ran out of tries: why each failed, and sending them again."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from stillair import limits, names
from stillair.documents import Document, Instant
from stillair.errors import NotFoundError, UnreadableFormatError
from stillair.operations.events.sending import send_event
from stillair.operations.stack.queues import all_queues
from stillair.operations.wording import suggestion
from stillair.records.items import Snapshot
from stillair.store.failures import Failure, failure_key
from stillair.store.queues import MESSAGES_PER_SEND
from stillair.store.stack import Store

# While one command holds a dead letter, no other sees it. SQS takes it back after this if the command dies.
HOLD_SECONDS = 120
NO_REASON = (
    "No error was stored: the function was throttled, timed out or crashed, or could not reach DynamoDB. "
    "Look for this id in its log."
)


class DeadLetter(Document):
    id: str
    # The queue that it was sent to: "events", "wake", "alerts" or "tasks-NAME".
    queue: str
    sent_at: Instant
    failed_at: Instant | None
    reason: str
    body: str


class _Held(NamedTuple):
    queue: str
    message: dict[str, Any]


class DeadLetters:
    """Dead letters that have been taken from SQS. Those that are not resent or discarded are put back."""

    def __init__(self, store: Store, wanted_ids: Collection[str] = ()) -> None:
        self._store = store
        self._wanted_ids = set(wanted_ids)
        self._sqs = store.runtime.client("sqs")
        self._held: dict[str, _Held] = {}

    @property
    def is_partial(self) -> bool:
        return not self._wanted_ids and len(self._held) >= limits.DEAD_LETTERS

    def take_from(self, queue: str, is_enough: Callable[[int], bool]) -> None:
        """SQS hands them out in any order, so a wanted one may come after all the others."""
        while not (self._held.keys() >= self._wanted_ids if self._wanted_ids else self.is_partial):
            if is_enough(len(self._held)):
                return
            # A short poll asks only some of SQS's servers, and can miss messages.
            reply = self._sqs.receive_message(
                QueueUrl=self._dead_url(queue),
                MaxNumberOfMessages=MESSAGES_PER_SEND,
                VisibilityTimeout=HOLD_SECONDS,
                WaitTimeSeconds=1,
                MessageSystemAttributeNames=["SentTimestamp", "MessageGroupId"],
                MessageAttributeNames=[names.FIRST_ID_ATTRIBUTE],
            )
            if not reply.get("Messages"):
                return
            self._held |= {each["MessageId"]: _Held(queue, each) for each in reply["Messages"]}

    def select(self, ids: Collection[str] = ()) -> list[DeadLetter]:
        """Those with these ids or, with no ids, all that are held. The oldest comes first."""
        if unknown := [each for each in ids if each not in self._held]:
            raise NotFoundError(
                f"No dead letter has the id {limits.shorten(unknown[0], 100)!r}. The message may have been "
                "sent again, or another command may hold it. See: stillair dead-letters list"
            )
        wanted = list(dict.fromkeys(ids or self._held))
        failures = self._store.db.read(map(failure_key, wanted))
        letters = (_view(self._held[each], failures) for each in wanted)
        return sorted(letters, key=lambda letter: letter.sent_at)

    def resend(self, letters: list[DeadLetter]) -> None:
        self._store.runtime.parallel([partial(self._resend, letter.id) for letter in letters])

    def discard(self, letters: list[DeadLetter]) -> None:
        self._store.runtime.parallel([partial(self._discard, letter.id) for letter in letters])

    def put_back(self) -> None:
        show = partial(self._sqs.change_message_visibility, VisibilityTimeout=0)
        self._store.runtime.parallel([partial(show, **self._address(each)) for each in self._held.values()])

    def _resend(self, message_id: str) -> None:
        queue, message = self._held[message_id]
        given = message.get("MessageAttributes", {}).get(names.FIRST_ID_ATTRIBUTE, {})
        group = message["Attributes"].get("MessageGroupId")
        send_event(self._store, message["Body"], given.get("StringValue", message_id), queue, group)
        self._discard(message_id)

    def _discard(self, message_id: str) -> None:
        self._sqs.delete_message(**self._address(self._held[message_id]))
        del self._held[message_id]

    def _address(self, held: _Held) -> dict[str, str]:
        return {"QueueUrl": self._dead_url(held.queue), "ReceiptHandle": held.message["ReceiptHandle"]}

    def _dead_url(self, queue: str) -> str:
        return self._store.runtime.settings.queue_url(names.dead_letter_queue(queue))


def dead_letters(
    store: Store, queue: str | None = None, ids: Collection[str] = ()
) -> AbstractContextManager[DeadLetters]:
    return holding(store, queues_named(store, queue), ids)


def queues_named(store: Store, queue: str | None) -> list[str]:
    """The queue that is named, or all of them if none is."""
    queues = all_queues(store)
    if queue is not None and queue not in queues:
        raise NotFoundError(f"The stack has no queue {queue!r}.{suggestion(queue, queues)}")
    return [queue] if queue else queues


@contextmanager
def holding(
    store: Store, queues: list[str], ids: Collection[str], is_enough: Callable[[int], bool] = lambda _: False
) -> Iterator[DeadLetters]:
    """`is_enough` is asked before each request, with how many are held."""
    letters = DeadLetters(store, ids)
    try:
        for each in queues:
            letters.take_from(each, is_enough)
        yield letters
    finally:
        letters.put_back()


def _view(held: _Held, failures: Snapshot) -> DeadLetter:
    message, failure = held.message, None
    try:
        failure = failures.record(Failure, failure_key(message["MessageId"]))
        reason = failure.reason if failure else NO_REASON
    except UnreadableFormatError as error:
        reason = f"The dead letter's reason was stored, and cannot be read. {error}"
    return DeadLetter(
        id=message["MessageId"],
        queue=held.queue,
        sent_at=datetime.fromtimestamp(int(message["Attributes"]["SentTimestamp"]) / 1000, UTC),
        failed_at=failure.at if failure else None,
        reason=reason,
        body=message["Body"],
    )
