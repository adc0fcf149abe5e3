"""moto's SQS, with standard queues that follow the stack's clock and cost the same at any depth."""

import copy
import heapq
import itertools
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from moto.sqs.exceptions import InvalidParameterValue, ReceiptHandleIsInvalid
from moto.sqs.models import MAXIMUM_MESSAGE_DELAY, Message, Queue, SQSBackend, _filter_message_attributes

# FIFO queues stay moto's own, and announce nothing, so a long poll looks again this often.
LONG_POLL_STEP = 0.1


@dataclass
class QueueContext:
    """What all the queues of one hub share."""

    now: Callable[[], float]
    # This is notified whenever a queue changes.
    changed: threading.Condition
    loses: Callable[[str, str], bool] = lambda queue, body: False
    # It is told of each message that comes to a queue or leaves it, by the queue's name and its id.
    touch: Callable[[str, str], None] = lambda queue, message_id: None


class TimedQueue(Queue):
    """Keeps its messages in a heap, by the time at which each can next be received."""

    def __init__(self, context: QueueContext, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._context = context
        self.held: dict[str, Message] = {}
        # An entry is stale once its message has gone or has another time.
        self._times: list[tuple[float, int, Message]] = []
        self._arrivals = itertools.count()

    def hold(self, message: Message, seconds: float) -> None:
        self.hold_until(message, self._context.now() + seconds)

    def hold_until(self, message: Message, visible_at: float) -> None:
        if message.id not in self.held:
            self._context.touch(self.name, message.id)
        message.visible_at = visible_at
        self.held[message.id] = message
        heapq.heappush(self._times, (message.visible_at, next(self._arrivals), message))
        self._context.changed.notify_all()

    def drop(self, message_id: str) -> Message:
        self._context.touch(self.name, message_id)
        return self.held.pop(message_id)

    def add_message(self, message: Message) -> None:
        self.hold(message, 0)

    def next_time(self) -> float | None:
        while self._times:
            due, _, message = self._times[0]
            if message.id in self.held and message.visible_at == due:
                return due
            heapq.heappop(self._times)
        return None

    def receive(self, count: int, visibility: float | None = None) -> list[Message]:
        now = self._context.now()
        taken: dict[str, Message] = {}
        while len(taken) < count and (due := self.next_time()) is not None and due <= now:
            message = heapq.heappop(self._times)[2]
            if self.dead_letter_queue and self._is_spent(message):
                self.dead_letter_queue.add_message(self.drop(message.id))
            else:
                taken[message.id] = message
        for message in taken.values():
            message.approximate_receive_count += 1
            first = message.approximate_first_receive_timestamp
            message.approximate_first_receive_timestamp = first or int(now * 1000)
            message.receipt_handle = f"{message.id}#{message.approximate_receive_count}"
            self.hold(message, vars(self)["visibility_timeout"] if visibility is None else visibility)
        return [copy.copy(message) for message in taken.values()]

    def _is_spent(self, message: Message) -> bool:
        return bool(message.approximate_receive_count >= vars(self)["redrive_policy"]["maxReceiveCount"])

    def find(self, receipt_handle: str) -> Message | None:
        message_id, separator, _ = receipt_handle.partition("#")
        if not separator:
            raise ReceiptHandleIsInvalid
        return self.held.get(message_id)

    def keep_hidden(self, receipt_handle: str, until: float) -> None:
        """Start a received message's visibility timeout again, from a time to come."""
        if message := self.find(receipt_handle):
            self.hold(message, until - self._context.now() + vars(self)["visibility_timeout"])

    def delete_message(self, receipt_handle: str) -> None:
        if message := self.find(receipt_handle):
            self.drop(message.id)
            self._context.changed.notify_all()

    def _waiting(self) -> list[Message]:
        now = self._context.now()
        return [message for message in self.held.values() if message.visible_at > now]

    @property
    def approximate_number_of_messages(self) -> int:
        return len(self.held) - len(self._waiting())

    @property
    def approximate_number_of_messages_delayed(self) -> int:
        return sum(not message.approximate_receive_count for message in self._waiting())

    @property
    def approximate_number_of_messages_not_visible(self) -> int:
        return sum(bool(message.approximate_receive_count) for message in self._waiting())


class CorrectedSQS(SQSBackend):
    context: QueueContext

    def create_queue(self, name: str, tags: dict[str, str] | None = None, **kwargs: Any) -> Queue:
        kwargs.pop("region", None)
        if name not in self.queues and not name.endswith(".fifo"):
            queue = TimedQueue(self.context, name, self.region_name, self.account_id, **kwargs)  # type: ignore[abstract]
            self.queues[name] = queue
        return super().create_queue(name, tags, **kwargs)

    def send_message(self, queue_name: str, message_body: str, *args: Any, **options: Any) -> Message:
        queue = self.get_queue(queue_name)
        if not isinstance(queue, TimedQueue):
            return super().send_message(queue_name, message_body, *args, **options)
        delay = options.get("delay_seconds")
        delay = int(vars(queue)["delay_seconds"] if delay is None else delay)
        self._validate_message(queue, message_body, delay)
        if not 0 <= delay <= MAXIMUM_MESSAGE_DELAY:
            # A batch knows this failure by its words, and fails the one entry.
            raise InvalidParameterValue(
                f"DelaySeconds is invalid: {delay} is not from 0 to {MAXIMUM_MESSAGE_DELAY}."
            )
        message = Message(str(uuid.uuid4()), message_body, options.get("system_attributes"))
        message.message_attributes = options.get("message_attributes") or {}
        message.group_id = options.get("group_id")
        message.sent_timestamp = int(self.context.now() * 1000)  # type: ignore[assignment]
        if not self.context.loses(queue_name, message_body):
            queue.hold(message, delay)
        return message

    def receive_message(
        self,
        queue_name: str,
        count: int,
        wait_seconds_timeout: int,
        visibility_timeout: int,
        message_attribute_names: list[str] | None = None,
    ) -> list[Message]:
        deadline = time.monotonic() + wait_seconds_timeout
        while True:
            messages = self._receive_now(queue_name, count, visibility_timeout, message_attribute_names or [])
            remaining = deadline - time.monotonic()
            if messages or remaining <= 0:
                return messages
            # This gives up the lock, which moto's own wait would keep from every other request.
            self.context.changed.wait(min(remaining, LONG_POLL_STEP))

    def _receive_now(
        self, queue_name: str, count: int, visibility: int, attributes: list[str]
    ) -> list[Message]:
        queue = self.get_queue(queue_name)
        if not isinstance(queue, TimedQueue):
            return super().receive_message(queue_name, count, 0, visibility, attributes)
        messages = queue.receive(count, visibility)
        for message in messages:
            _filter_message_attributes(message, attributes)
        return messages

    def change_message_visibility(
        self, queue_name: str, receipt_handle: str, visibility_timeout: int
    ) -> None:
        queue = self.get_queue(queue_name)
        if not isinstance(queue, TimedQueue):
            super().change_message_visibility(queue_name, receipt_handle, visibility_timeout)
        elif message := queue.find(receipt_handle):
            queue.hold(message, visibility_timeout)
        else:
            raise ReceiptHandleIsInvalid

    def purge_queue(self, queue_name: str) -> None:
        super().purge_queue(queue_name)
        if isinstance(queue := self.get_queue(queue_name), TimedQueue):
            for message_id in list(queue.held):
                queue.drop(message_id)
            self.context.changed.notify_all()
