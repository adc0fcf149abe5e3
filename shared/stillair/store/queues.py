"""Sending to the stack's SQS queues."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from stillair import names
from stillair.errors import StillairError
from stillair.runtime import Runtime
from stillair.store.messages import JobMessage, Wake

MESSAGES_PER_SEND = 10
BYTES_PER_SEND = 1_000_000
LONGEST_DELAY_SECONDS = 900
SEND_TRIES = 4


class Letter(NamedTuple):
    queue: str
    body: str
    delay_seconds: int = 0
    # Of an event: the caller for whom the API sends it.
    sent_for: str | None = None

    @property
    def attributes(self) -> dict[str, Any]:
        caller = {names.SENT_FOR_ATTRIBUTE: {"DataType": "String", "StringValue": self.sent_for}}
        return {"MessageAttributes": caller} if self.sent_for else {}


def job_letter(message: JobMessage) -> Letter:
    return Letter(names.task_queue(message.queue), message.to_body())


def wake_letter(wake: Wake) -> Letter:
    return Letter(names.WAKE_QUEUE, wake.to_body())


def timer_letters(wake: Wake, at: datetime, now: datetime) -> list[Letter]:
    """A delayed wake, if SQS can hold one that long. Otherwise the tick sends it when the time is near."""
    delay = max(0, math.ceil((at - now).total_seconds()))
    return [Letter(names.WAKE_QUEUE, wake.to_body(), delay)] if delay <= LONGEST_DELAY_SECONDS else []


class Queues:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._client = runtime.client("sqs")

    def send(self, letters: Iterable[Letter]) -> None:
        self._runtime.parallel([partial(self._send_batch, batch) for batch in _batches(letters)])

    def wake(self, wakes: Iterable[Wake]) -> None:
        self.send(map(wake_letter, wakes))

    def tags(self, queue: str) -> dict[str, str] | None:
        """None if there is no such queue."""
        name = names.resource(self._runtime.settings.stack, queue)
        try:
            url = self._client.get_queue_url(QueueName=name)["QueueUrl"]
        except self._client.exceptions.QueueDoesNotExist:
            return None
        return dict(self._client.list_queue_tags(QueueUrl=url).get("Tags", {}))

    def _send_batch(self, letters: Sequence[Letter]) -> None:
        url = self._runtime.settings.queue_url(letters[0].queue)
        entries: list[dict[str, Any]] = [
            {"Id": str(number), "MessageBody": letter.body, "DelaySeconds": letter.delay_seconds}
            | letter.attributes
            for number, letter in enumerate(letters)
        ]
        for tried in range(SEND_TRIES):
            # A reply of 200 can still list entries that were not taken.
            failed = self._client.send_message_batch(QueueUrl=url, Entries=entries).get("Failed")
            if not failed:
                return
            entries = [entry for entry in entries if entry["Id"] in {each["Id"] for each in failed}]
            self._runtime.sleep(self._runtime.jitter() * 0.05 * 2**tried)
        raise StillairError(f"SQS refused {len(entries)} messages for {url}: {failed[0]['Code']}.")


def _batches(letters: Iterable[Letter]) -> list[list[Letter]]:
    by_queue: dict[str, list[list[Letter]]] = {}
    for letter in letters:
        batches = by_queue.setdefault(letter.queue, [[]])
        size = sum(len(each.body) for each in (*batches[-1], letter))
        if len(batches[-1]) == MESSAGES_PER_SEND or size > BYTES_PER_SEND:
            batches.append([])
        batches[-1].append(letter)
    return [batch for batches in by_queue.values() for batch in batches]
