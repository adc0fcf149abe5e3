"""Turn messages and minutes into invocations, as Lambda's SQS triggers and EventBridge do."""

import base64
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from stillair.errors import StillairError
from stillair.local.clock import Clock
from stillair.local.corrections import QueueContext, TimedQueue
from stillair.local.functions import InvocationError, LocalFunction, Resting
from stillair.local.processes import Log
from stillair.local.template import Trigger

TICK_SECONDS, REPORT_SECONDS = 60, 300
# The kinds of event that the scheduler's schedules send.
TICK, STATUS_REPORT = "tick", "survey"


@dataclass(eq=False)
class _Invocation:
    # The messages that it was given.
    receipts: list[tuple[TimedQueue, Any]] = field(default_factory=list)
    has_rested: bool = False
    # This is set only while the invocation rests, as a sensor does between pokes.
    rests_until: float | None = None
    wake: Callable[[], None] = lambda: None


@dataclass
class _Consumer:
    function: LocalFunction
    concurrency: int
    sources: deque[tuple[Trigger, TimedQueue]]
    running: set[_Invocation] = field(default_factory=set)
    # The events that schedules have sent it, each with the future of its result.
    ticks: deque[tuple[Any, Future[Any]]] = field(default_factory=deque)

    @property
    def has_room(self) -> bool:
        return len(self.running) < self.concurrency


class Pollers:
    """One thread that sleeps until a queue changes or a time comes, and a thread for each invocation.

    All state is guarded by the queues' own lock, so "idle" is never seen between a receive and its
    invocation, or between a send and the end of the invocation that made it.
    """

    def __init__(self, queue_context: QueueContext, clock: Clock, log: Log) -> None:
        self._clock = clock
        self._now = clock.timestamp
        self._changed = queue_context.changed
        self._log = log
        self._consumers: list[_Consumer] = []
        # The invocations that no queue or schedule starts, such as containers.
        self._others: set[_Invocation] = set()
        self._pauses = 0
        self._jumps = 0
        self.turnover = 0
        # Queues that are not polled, and schedules that do not fire.
        self.switched_off: set[str] = set()
        self._next_tick: float | None = None
        self._stopped = False
        threading.Thread(target=self._poll, name="stillair-pollers", daemon=True).start()

    def add(self, function: LocalFunction, concurrency: int, queue: Callable[[str], TimedQueue]) -> None:
        with self._change():
            sources = deque((trigger, queue(trigger.queue)) for trigger in function.definition.triggers)
            self._consumers.append(_Consumer(function, concurrency, sources))

    def run(self, name: str, work: Callable[[Resting], None]) -> None:
        """Start work, such as a container, that keeps the stack busy as an invocation does."""
        with self._change():
            if not self._stopped:
                self._start(name, self._others, _Invocation(), work)

    def jump(self, target: float) -> None:
        """Move the clock, stopping at the end of each rest until that invocation rests again or ends.

        That renews its lease on the way. Nothing is started meanwhile, as the jump would pass its lease.
        """
        with self._change():
            self._jumps += 1
            try:
                while (left := target - self._now()) > 0:
                    if any(each.has_rested and each.rests_until is None for each in self._invocations()):
                        self._changed.wait(min(left, threading.TIMEOUT_MAX))
                    else:
                        self._clock.advance(min([target, *self._rest_ends()]))
                        self._end_rests()
            finally:
                self._jumps -= 1

    def switch(self, name: str, is_on: bool) -> None:
        with self._change():
            self.switched_off = self.switched_off - {name} if is_on else self.switched_off | {name}

    def tick(self, kind: str = TICK) -> None:
        with self._change():
            if self._stopped:
                raise _closed()
            ticks = self._queue_ticks(kind)
        for tick in ticks:
            tick.result()

    def start_ticking(self, at_once: bool = False) -> None:
        with self._change():
            if at_once:
                self._queue_ticks(TICK)
            self._next_tick = self._next_tick or self._next_minute()

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._change():
            self._pauses += 1
        try:
            yield
        finally:
            with self._change():
                self._pauses -= 1

    def wait_until_idle(self, timeout: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self._stopped or self._is_idle(), timeout)

    def wait_until_finished(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._stopped or (self._is_idle() and not self._invocations()))

    def next_message_time(self) -> float | None:
        with self._changed:
            if not self._is_idle():
                return self._now()
            return min([*self._message_times(), *self._rest_ends()], default=None)

    def stop(self) -> None:
        """Start nothing more."""
        with self._change():
            self._stopped = True
            for consumer in self._consumers:
                while consumer.ticks:
                    consumer.ticks.pop()[1].set_exception(_closed())

    def join(self) -> None:
        """Wait for the invocations that were running, once their processes have been ended."""
        with self._changed:
            self._changed.wait_for(lambda: not self._invocations())
        for consumer in self._consumers:
            consumer.function.close()

    @contextmanager
    def _change(self) -> Iterator[None]:
        with self._changed:
            try:
                yield
            finally:
                self._changed.notify_all()

    def _is_idle(self) -> bool:
        if self._jumps or any(consumer.ticks for consumer in self._consumers):
            return False
        if any(each.rests_until is None for each in self._invocations()):
            return False
        due = self._first_time(self._message_times())
        return due is None or due > self._now()

    def _invocations(self) -> list[_Invocation]:
        return [*self._others, *(each for consumer in self._consumers for each in consumer.running)]

    def _rest_ends(self) -> list[float]:
        return [each.rests_until for each in self._invocations() if each.rests_until is not None]

    def _message_times(self) -> list[float]:
        """A function with no room gets some only when an invocation ends, so its queues set no time."""
        queues = (
            queue
            for consumer in self._consumers
            if consumer.has_room
            for trigger, queue in consumer.sources
            if trigger.queue not in self.switched_off
        )
        return [time for queue in queues if (time := queue.next_time()) is not None]

    def _first_time(self, message_times: list[float]) -> float | None:
        return min([*message_times, *self._rest_ends(), *filter(None, [self._next_tick])], default=None)

    @contextmanager
    def _resting(self, invocation: _Invocation, until: float, wake: Callable[[], None]) -> Iterator[None]:
        with self._change():
            invocation.has_rested, invocation.rests_until, invocation.wake = True, until, wake
            # On AWS a function times out before its messages return. Here timeouts are in real time, so
            # a jump must not bring the messages back.
            for queue, receipt in invocation.receipts:
                queue.keep_hidden(receipt, until)
        try:
            yield
        finally:
            with self._changed:
                invocation.rests_until = None

    def _end_rests(self) -> None:
        for each in self._invocations():
            if each.rests_until is not None and each.rests_until <= self._now():
                each.rests_until = None
                each.wake()

    def _next_minute(self) -> float:
        return (self._now() // TICK_SECONDS + 1) * TICK_SECONDS

    def _queue_ticks(self, kind: str) -> list[Future[Any]]:
        outcomes: list[Future[Any]] = []
        for consumer in self._consumers if kind not in self.switched_off else ():
            if event := consumer.function.definition.schedules.get(kind):
                outcomes.append(Future())
                consumer.ticks.append((event, outcomes[-1]))
        return outcomes

    def _poll(self) -> None:
        with self._changed:
            while not self._stopped:
                if self._jumps:
                    self._changed.wait()
                    continue
                self._end_rests()
                if self._next_tick and self._next_tick <= self._now():
                    last_tick, self._next_tick = self._next_tick - TICK_SECONDS, self._next_minute()
                    self._queue_ticks(TICK)
                    if last_tick // REPORT_SECONDS < self._now() // REPORT_SECONDS:
                        self._queue_ticks(STATUS_REPORT)
                for consumer in self._consumers:
                    while consumer.has_room and self._start_next(consumer):
                        pass
                due = self._first_time([] if self._pauses else self._message_times())
                self._changed.wait(None if due is None else due - self._now())

    def _start_next(self, consumer: _Consumer) -> bool:
        function = consumer.function
        start = partial(self._start, function.definition.name, consumer.running)
        if consumer.ticks:
            start(_Invocation(), partial(_deliver_tick, function, *consumer.ticks.popleft()))
            return True
        for _ in range(0 if self._pauses else len(consumer.sources)):
            # The queues take turns, so that a flood of events cannot starve the wakes.
            consumer.sources.rotate(-1)
            trigger, queue = consumer.sources[-1]
            if trigger.queue not in self.switched_off and (messages := queue.receive(trigger.batch_size)):
                invocation = _Invocation([(queue, message.receipt_handle) for message in messages])
                start(invocation, partial(self._deliver, function, trigger, queue, messages))
                return True
        return False

    def _start(
        self, name: str, running: set[_Invocation], invocation: _Invocation, work: Callable[[Resting], None]
    ) -> None:
        def run() -> None:
            try:
                work(partial(self._resting, invocation))
            except Exception as error:
                if not self._stopped:
                    self._log.emit({"level": "ERROR", "message": str(error), "function_name": name})
            finally:
                with self._change():
                    running.remove(invocation)
                    self.turnover += 1

        running.add(invocation)
        self.turnover += 1
        threading.Thread(target=run, daemon=True).start()

    def _deliver(
        self,
        function: LocalFunction,
        trigger: Trigger,
        queue: TimedQueue,
        messages: list[Any],
        resting: Resting,
    ) -> None:
        result = function.invoke({"Records": [_record(queue, message) for message in messages]}, resting)
        failed = _failed_ids(result, {each.id for each in messages}) if trigger.reports_failures else set()
        with self._changed:
            for message in messages:
                if message.id not in failed:
                    queue.delete_message(message.receipt_handle)


def _closed() -> StillairError:
    return StillairError("The local stack has closed. Use it inside its `with` block.")


def _deliver_tick(function: LocalFunction, event: Any, outcome: Future[Any], resting: Resting) -> None:
    try:
        outcome.set_result(function.invoke(event, resting))
    except Exception as error:
        outcome.set_exception(error)
        raise


def _failed_ids(result: Any, delivered: set[str]) -> set[str]:
    """As on Lambda, an answer that cannot be read, or that names another message, fails the batch."""
    try:
        failed = {failure["itemIdentifier"] for failure in (result or {}).get("batchItemFailures") or []}
    except (AttributeError, KeyError, TypeError):
        failed = {None}
    if not failed <= delivered:
        raise InvocationError(
            f"The answer {result!r} does not list messages of its batch, so all have failed."
        )
    return failed


def _record(queue: TimedQueue, message: Any) -> dict[str, Any]:
    return {
        "messageId": message.id,
        "receiptHandle": message.receipt_handle,
        "body": message.body,
        "attributes": {
            "ApproximateReceiveCount": str(message.approximate_receive_count),
            "SentTimestamp": str(message.sent_timestamp),
            "SenderId": message.sender_id,
            "ApproximateFirstReceiveTimestamp": str(message.approximate_first_receive_timestamp),
            **({"MessageGroupId": message.group_id} if message.group_id else {}),
        },
        "messageAttributes": {name: _attribute(value) for name, value in message.message_attributes.items()},
        "md5OfBody": message.body_md5,
        "eventSource": "aws:sqs",
        "eventSourceARN": queue.queue_arn,
        "awsRegion": queue.region,
    }


def _attribute(value: dict[str, Any]) -> dict[str, Any]:
    if "BinaryValue" in value:
        content = {"binaryValue": base64.b64encode(value["BinaryValue"]).decode()}
    else:
        content = {"stringValue": value["StringValue"]}
    return {**content, "stringListValues": [], "binaryListValues": [], "dataType": value["DataType"]}
