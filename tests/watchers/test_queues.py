"""Turns of triggers that read SQS, on queues and messages that are out of the ordinary."""

import asyncio
import json
import re

import pytest

from stillair.local.stack import LocalStack
from stillair.sdk.triggers import brokers
from stillair.sdk.triggers.base import BaseEventTrigger, TriggerEvent
from tests.watchers.test_turns import Watch

CLIENT = []


@pytest.fixture(scope="module")
def sqs():
    with LocalStack(deliver=False) as stack, pytest.MonkeyPatch.context() as patch:
        patch.setattr(brokers, "SQS_WAIT_SECONDS", 0)
        CLIENT[:] = [stack.runtime.client("sqs")]
        yield CLIENT[0]


class Reading(BaseEventTrigger):
    """As the Amazon provider's, it parses a whole batch and deletes it before it yields."""

    def __init__(self, url, batches=1):
        self.url, self.batches = url, batches

    def serialize(self):
        return f"{__name__}.{type(self).__name__}", {"url": self.url, "batches": self.batches}

    def take(self):
        messages = CLIENT[0].receive_message(QueueUrl=self.url, MaxNumberOfMessages=3).get("Messages", [])
        bodies = [json.loads(each["Body"]) for each in messages]
        if entries := [{"Id": m["MessageId"], "ReceiptHandle": m["ReceiptHandle"]} for m in messages]:
            CLIENT[0].delete_message_batch(QueueUrl=self.url, Entries=entries)
        return bodies

    async def run(self):
        while True:
            if bodies := [body for _ in range(self.batches) for body in self.take()]:
                yield TriggerEvent(bodies)
                return
            await asyncio.sleep(20)


class OneByOne(Reading):
    async def run(self):
        while True:
            for body in self.take():
                yield TriggerEvent([body])
            await asyncio.sleep(20)


class Queue:
    """It stands for the stack too."""

    def __init__(self, sqs, name, *bodies, visibility=30):
        fifo = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
        attributes = {"VisibilityTimeout": str(visibility)} | fifo
        self.sqs, self.url = sqs, sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
        self.events, self.receipts, self.dies_at = [], set(), None
        for number, body in enumerate(bodies):
            place = {"MessageGroupId": "g", "MessageDeduplicationId": str(number)} if fifo else {}
            sqs.send_message(QueueUrl=self.url, MessageBody=body, **place)

    def store_event(self, trigger, payload, messages):
        if len(self.events) == self.dies_at:
            raise OSError("The worker died.")
        self.events.append(payload)
        self.receipts.update(messages)

    def stored_messages(self, messages):
        return list(self.receipts.intersection(messages))

    def watch(self, kind, **arguments):
        watch = Watch(kind(self.url, **arguments))
        watch.services = self
        return watch

    @property
    def left(self):
        names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        counts = self.sqs.get_queue_attributes(QueueUrl=self.url, AttributeNames=names)["Attributes"]
        return sum(int(counts[name]) for name in names)


@pytest.mark.parametrize(("name", "visibility"), [("brief", 0), ("ordered.fifo", 30)])
def test_equal_bodies_are_two_messages_and_a_second_delivery_is_none(sqs, name, visibility):
    queue = Queue(sqs, name, *"11234", visibility=visibility)
    queue.watch(Reading, batches=2).turn()
    assert ([body for each in queue.events for body in each], queue.left) == ([1, 1, 2, 3, 4], 0)


@pytest.mark.parametrize(
    ("name", "stored", "left"),
    [("spoilt", [1, 3, 4, 5], 1), ("spoilt.fifo", [1], 4)],
    ids=["any", "in order"],
)
def test_a_message_that_the_trigger_fails_on_holds_up_only_its_group(sqs, name, stored, left):
    queue = Queue(sqs, name, "1", "not JSON", "3", "4", "5")
    (watch := queue.watch(Reading)).turn()
    assert re.search(r"failed on the message [-\w]{36}, which stays .* JSONDecodeError", watch.complaint)
    assert ([body for each in queue.events for body in each], queue.left) == (stored, left)


def test_a_batch_that_is_yielded_one_by_one_is_kept_until_its_last_event_is_stored(sqs):
    queue = Queue(sqs, "spread", *"12345", visibility=0)
    queue.dies_at = 1
    with pytest.raises(OSError, match="died"):
        queue.watch(OneByOne).turn()
    assert queue.left == 5
    queue.dies_at = None
    queue.watch(OneByOne).turn()
    assert (sorted(queue.events), queue.left) == ([[1], [1], [2], [3], [4], [5]], 0)
