"""One turn of a watcher: its trigger runs for as long as events come, and stops where it would sleep.

A trigger goes on past a `yield`, and its broker hears of it, only once that event is stored.

A turn lasts up to 5 minutes, and ends after 10 s with neither an event nor a sleep. The trigger is then
cancelled and its `cleanup` is called. An SQS poll waits for 1 s, whatever `wait_time_seconds` says.

The next turn comes after the interval or, soon after an event, after as long as has passed since that event,
from 5 s. The trigger's own sleep counts if it is longer. After a failure it comes in 10 s, doubling up to 15
minutes, or at once when a change is published. An SQS batch that fails is given again one message at a time,
and 20 bad messages in a row fail the turn.
"""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack
from types import FrameType
from typing import Any

from stillair import limits
from stillair.engine.watchers import Memory, TurnReport, TurnRequest, trigger_id
from stillair.errors import DefinitionError
from stillair.sdk.assets.assets import Asset
from stillair.sdk.assets.state_store import AssetStateStores
from stillair.sdk.connections import secrets
from stillair.sdk.execution.tracebacks import one_line, print_trimmed
from stillair.sdk.serializing import xcom
from stillair.sdk.triggers.acknowledgements import Acknowledgements
from stillair.sdk.triggers.base import MUST_STAY, BaseEventTrigger, TriggerEvent
from stillair.sdk.triggers.shared_streams import AdvanceItem, AdvanceOutcome, Subscription
from stillair.sdk.triggers.turns import (
    GRACE_SECONDS,
    SHORT_SLEEP_SECONDS,
    SHORT_SLEEPS_SECONDS,
    SleepingLoop,
    place_of,
)
from stillair.sdk.watchers.cursors import Cursors, Outline
from stillair.sdk.watchers.declaring import rebuilt
from stillair.secrets.masking import secrets_in

# This ends the turn of a trigger that neither sleeps nor fires, as Kafka's on an empty topic.
LISTENING_SECONDS = 10
# A trigger that has ended starts again at once, so many times, if no broker says that its events are new.
# The pause then makes it once a second, which is about what Airflow's triggerer does.
QUICK_RUNS = 20
RESTART_SECONDS = 1
LOOK_SECONDS = 0.5
# After this many bad messages in a row, the trigger itself is taken to be at fault.
BAD_MESSAGES = 20

_log = logging.getLogger(__name__)


class WatcherTurn(SleepingLoop):
    def __init__(self, declared: Sequence[Any], request: TurnRequest, services: Any) -> None:
        """`declared` has the trigger that the DAG's file gives for each of the request's."""
        super().__init__(Acknowledgements(services.stored_messages, request.stays))
        self.report = TurnReport()
        self._declared, self._request, self._services = declared, request, services
        self._cursors: Cursors | None = None
        self._outline = Outline(None)
        # The error about the latest message that the trigger failed on, and how many failed since an event.
        self.complaint: str | None = None
        self._bad_messages = 0
        self._served, self._passed = set(request.memory.served), set[str]()
        self._may_pass_any = request.is_asked_for
        self._short_sleeps = 0.0
        self._began = self.time()
        # This counts from the last event. It leaves out time for which the loop is blocked, as by an import.
        self._quiet_seconds = 0.0
        self._last_payload: list[Any] = []
        # These describe the events since the trigger last slept or started: whether there are any, whether
        # one was a broker's message, and whether the last was the same as the one before it.
        self._has_fired = self._has_consumed = self._has_repeated = False
        self._is_delivering = False
        self._must_stay = declared[0].serialize()[0] in MUST_STAY
        self._main = self.create_task(self._watch())

    def take(self) -> None:
        """Raises what the trigger raised."""
        self.add_signal_handler(signal.SIGTERM, self._end)
        self._main.add_done_callback(lambda _: self.stop())
        self._look_at_clock()
        try:
            self.run_forever()
        finally:
            self.remove_signal_handler(signal.SIGTERM)
        for sending in self._sending:
            self.run_until_complete(sending)
        if not self._is_ending:
            self._main.result()
        elif self._main.done() and not self._main.cancelled() and (error := self._main.exception()):
            print_trimmed(error)

    async def _watch(self) -> None:
        quick_runs = 0
        while not self._is_ending:
            events_before = self.report.events
            is_over = await self._run_past_bad_message()
            self._served, self._may_pass_any, self._cursors = set(), False, None
            if not is_over and not self._is_out_of_time:
                continue
            quick_runs += not self._has_consumed
            is_idle = self.report.events == events_before or (self._has_repeated and not self._has_consumed)
            self._has_fired = self._has_consumed = self._has_repeated = False
            if self._is_out_of_time:
                self.report.has_more = True
                return
            if self._request.stays:
                await asyncio.sleep(RESTART_SECONDS * (is_idle or quick_runs >= QUICK_RUNS))
            elif is_idle:
                return
            elif quick_runs >= QUICK_RUNS:
                self.report.has_more, self.report.rest_seconds = True, quick_runs * RESTART_SECONDS
                return

    async def _run_past_bad_message(self) -> bool:
        """Returns False if a message made the trigger fail. Backing off would only meet that one again."""
        held = self.acknowledgements
        try:
            await self._run()
        except Exception as error:
            self._bad_messages += len(held.taken) == 1
            if not held.taken or self._is_ending or self._bad_messages >= BAD_MESSAGES:
                raise
            if len(held.taken) == 1:
                print_trimmed(error)
                self.complaint = (
                    f"The trigger failed on the message {held.taken[0].message['MessageId']}, which stays in "
                    f"its queue. A dead-letter queue would take such messages away. {one_line(error)}"
                )
            held.blame_taken()
            return False
        held.taken = []
        return True

    async def _run(self) -> None:
        """Runs the trigger until it ends by itself."""
        async with AsyncExitStack() as closing:
            first = self._build(0)
            if isinstance(first, BaseEventTrigger) and first.shared_stream_key() is not None:
                await self._read_shared_stream(first, closing)
                return
            closing.push_async_callback(self._clean_up, first)
            closing.callback(self.acknowledgements.drop)
            async for event in self._remembering(first, first.run()):
                await self._store(0, event)
            await self._acknowledge()

    async def _read_shared_stream(self, first: BaseEventTrigger, closing: AsyncExitStack) -> None:
        """Each message goes to every filter before the next is read."""
        owner, arguments = type(first), first.serialize()[1]
        usual = vars(BaseEventTrigger)["create_shared_stream_producer"].__func__
        acknowledges = getattr(owner.create_shared_stream_producer, "__func__", None) is not usual
        producer = owner.create_shared_stream_producer(arguments) if acknowledges else None
        if producer:
            closing.push_async_callback(producer.aclose)
        subscriptions = [Subscription() for _ in self._declared]
        filters = [self.create_task(self._filter(number, each)) for number, each in enumerate(subscriptions)]
        closing.push_async_callback(_cancel, filters)
        closing.callback(self.acknowledgements.drop)
        stream = producer.open_stream() if producer else owner.open_shared_stream(arguments)
        async for read in self._remembering(first, stream):
            message, receipt = read if producer else (read, None)
            self._is_delivering = True
            for subscription, task in zip(subscriptions, filters, strict=True):
                subscription.offer(message)
                await subscription.is_ready.wait()
                if task.done():
                    task.result()
            if producer:
                rejected = sum(each.has_rejected for each in subscriptions)
                outcome = AdvanceOutcome(acked=len(subscriptions) - rejected, failed=0, rejected=rejected)
                await producer.advance([AdvanceItem(receipt, outcome)])
                self._has_consumed = True
            if not self._is_spread():
                await self._acknowledge()
            self._is_delivering = False
        raise DefinitionError(
            f"The shared stream of {owner.__name__} ended. Have it yield for ever, or raise."
        )

    async def _filter(self, number: int, subscription: Subscription) -> None:
        try:
            while not self._is_ending:
                trigger, taken = self._build(number), subscription.taken
                try:
                    async for event in trigger.filter_shared_stream(subscription.messages()):
                        await self._store(number, event)
                finally:
                    await self._clean_up(trigger)
                if subscription.taken == taken:
                    raise DefinitionError(
                        f"The filter of {type(trigger).__name__} ended before it read a message."
                    )
        finally:
            subscription.is_ready.set()

    def _build(self, number: int) -> Any:
        trigger = rebuilt(self._declared[number])
        secrets.report(secrets_in(trigger.serialize()[1], is_secret=False))
        trigger.trigger_id = trigger_id(self._request.watcher_id)
        assets = [Asset.ref(name=name) for name in self._request.triggers[number].assets]
        trigger.asset_state_store = AssetStateStores(list(assets), self._services)
        return trigger

    def _remembering(self, trigger: Any, generator: AsyncIterator[Any]) -> AsyncIterator[Any]:
        self._outline = Outline(generator)
        self._cursors = Cursors(trigger, self._outline)
        # A later run in this turn is a new one, as it would be in Airflow.
        self._cursors.restore(self._request.memory.variables)
        self._request.memory.variables = {}
        return generator

    async def _store(self, number: int, event: object) -> None:
        if self._is_ending:
            # Some yield an error when they are cancelled.
            raise asyncio.CancelledError
        if not isinstance(event, TriggerEvent):
            raise DefinitionError(f"The trigger yielded a {type(event).__name__}. Yield a TriggerEvent.")
        payload = xcom.plain_value(xcom.encode("payload", event.payload))
        limits.check_json("payload of the trigger's event", payload, limits.TRIGGER_PAYLOAD_BYTES)
        held = self.acknowledgements
        self._acknowledge_filtered()
        # Another filter of the stream may have yet to store its event.
        is_whole = not self._is_spread() and len(self._declared) == 1
        held.taken, self._bad_messages = [], 0
        self._services.store_event(number, payload, held.messages if is_whole else [])
        if self._cursors:
            self._cursors.note_event()
        _log.info("Stored an event of %s.", ", ".join(self._request.triggers[number].assets))
        self.report.events += 1
        self._short_sleeps = 0
        self._has_fired, self._quiet_seconds = True, 0
        self._has_consumed |= bool(held.messages)
        self._has_repeated, self._last_payload = self._last_payload == [payload], [payload]
        if is_whole:
            await self._acknowledge()
        # This lets `_look_at_clock` run, even if the trigger itself awaits nothing.
        await asyncio.sleep(0)

    def _is_spread(self) -> bool:
        """Whether the trigger acknowledged several messages at once, and may not have yielded them all."""
        if is_spread := bool(self._outline.batch) and len(set(self.acknowledgements.messages)) > 1:
            self.acknowledgements.spread()
        return is_spread

    def _acknowledge_filtered(self) -> None:
        self._holds_a_message(0)

    async def _acknowledge(self) -> None:
        if not self._is_ending:
            self.acknowledgements.taken = []
            # What is held may close the client that these use.
            for sending in self._sending:
                await asyncio.shield(sending)
            await self.acknowledgements.send()

    async def _clean_up(self, trigger: Any) -> None:
        """As in Airflow, a failure here changes nothing."""
        try:
            await trigger.cleanup()
        except Exception as error:
            print_trimmed(error)

    def _seconds_to_wait(self, delay: float, frames: list[FrameType]) -> float:
        if self._is_delivering or asyncio.current_task() is not self._main:
            return delay
        request, is_short = self._request, delay < SHORT_SLEEP_SECONDS
        if self._outline.sleeps_between_items():
            self._quiet_seconds = 0
            return delay if is_short or request.stays else 0
        sent = len(self._sending)
        holds = self._holds_a_message(delay)
        self._has_consumed |= len(self._sending) > sent
        if holds:
            self._quiet_seconds = 0
            return delay if is_short else 0
        self.acknowledgements.taken = []
        if self.acknowledgements.suspects and self.acknowledgements.has_polled and not self._is_out_of_time:
            self.acknowledgements.has_polled = False
            return 0
        if self._must_stay:
            # What waits in its connection would be lost with the turn.
            delay = min(delay, SHORT_SLEEP_SECONDS)
        if request.stays and self.time() + delay < self._began + request.seconds:
            return delay
        if is_short and self._short_sleeps < SHORT_SLEEPS_SECONDS and not self._is_out_of_time:
            self._short_sleeps += delay
            return delay
        return self._pass_or_end_turn(place_of(frames), delay)

    def _pass_or_end_turn(self, place: str, delay: float) -> float:
        # A trigger that looks only after its sleep has to get past it once. One with a backlog need not wait.
        request, has_consumed = self._request, self._has_consumed
        has_looked = self._has_fired or self.acknowledgements.has_polled
        is_served = (self._may_pass_any or place in self._served) and place not in self._passed
        self._has_fired = self._has_consumed = self.acknowledgements.has_polled = False
        if (has_consumed or (is_served and not has_looked)) and not self._is_out_of_time:
            self._passed.add(place)
            return 0
        self.report.has_more = has_consumed or (request.stays and delay < request.seconds)
        self.report.rest_seconds = 0 if self.report.has_more else delay
        self._end(Memory(served=sorted(self._served | {place}), seconds_to_sleep=self._quiet_seconds))
        return GRACE_SECONDS

    @property
    def _is_out_of_time(self) -> bool:
        return self.time() >= self._began + self._request.seconds

    def _look_at_clock(self) -> None:
        """A trigger that has yet to sleep may only be slow, so now and then it gets twice as long."""
        memory, request = self._request.memory, self._request
        self._acknowledge_filtered()
        turns = memory.cut_offs + 1
        listening = max(
            LISTENING_SECONDS * (turns if turns.bit_count() == 1 else 1), 3 * memory.seconds_to_sleep
        )
        is_quiet = not request.stays and self._quiet_seconds >= listening
        if is_quiet or self.time() >= self._began + request.seconds + GRACE_SECONDS:
            self.report.has_more = not is_quiet
            self._end(Memory(served=sorted(self._served), cut_offs=0 if self.report.events else turns))
        else:
            self._quiet_seconds += LOOK_SECONDS
            self.call_later(LOOK_SECONDS, self._look_at_clock)

    def _end(self, memory: Memory | None = None) -> None:
        """The trigger is cancelled, as when Airflow's triggerer restarts."""
        if not (self._is_ending or self._main.done()):
            self._is_ending = True
            self.report.memory = memory or Memory()
            self.report.memory.variables = self._cursors.saved() if self._cursors else {}
            if pending := [each for each in self._sending if not each.done()]:
                # Cancelling closes the client that they use.
                pending[-1].add_done_callback(lambda _: self._main.cancel())
            else:
                self._main.cancel()
            self.call_later(GRACE_SECONDS, self.stop)


async def _cancel(tasks: list["asyncio.Task[None]"]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
