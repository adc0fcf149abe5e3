"""One turn of a trigger: it runs from its start until it fires or goes to sleep.

A coroutine cannot be stored, so a later turn meets the same sleeps again. One that was served between
turns is passed, if the trigger holds what it held before it. Then going on is the same as having woken.
"""

import asyncio
import inspect
import logging
import math
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from types import FrameType
from typing import Any

from stillair.documents import JsonObject, digest
from stillair.engine.tries import Deferral, ServedSleep
from stillair.sdk.exceptions import TaskDeferralError
from stillair.sdk.execution.tracebacks import is_ours, print_trimmed
from stillair.sdk.serializing import xcom
from stillair.sdk.timezone import utcnow
from stillair.sdk.triggers import brokers
from stillair.sdk.triggers.acknowledgements import Acknowledgements
from stillair.sdk.triggers.base import MUST_STAY, BaseTrigger, TriggerEvent

# A shorter sleep costs less than another turn, until such sleeps add up.
SHORT_SLEEP_SECONDS = 1
SHORT_SLEEPS_SECONDS = 3
# The rest after a turn that was all short sleeps or all work.
BUSY_REST_SECONDS = 5
# This ends the turn of a trigger that waits on a call. The next turn makes the call again.
LONGEST_TURN_SECONDS = 600
# A trigger may go on this long after an asyncio task that it started has gone to sleep.
GRACE_SECONDS = 10
REPLAY_SECONDS = 30
# `on_kill` and `cleanup` each get this long, which is what Airflow gives `on_kill`.
ENDING_SECONDS = 30
# Once this many turns in a row could not pass a sleep, it is now and then waited out in the worker.
STUCK_TURNS = 4
# The number that stands for each of Stillair's own lines in a sleep's name, as the first release stored it.
_OUR_LINE = 75

# Unfinished triggers are kept until the process ends. Collecting one would run its `finally` blocks, which
# may stop a remote job.
_abandoned: list[object] = []


@dataclass
class _Arrival:
    """The trigger as it came to a sleep."""

    arguments: JsonObject
    held: str
    seconds_passed: float = 0


class SleepingLoop(asyncio.SelectorEventLoop):
    """Decides how long each of a trigger's sleeps takes, and holds back its acknowledgements."""

    def __init__(self, acknowledgements: Acknowledgements) -> None:
        super().__init__()
        self.acknowledgements = acknowledgements
        self._is_ending = False
        # These send the acknowledgements of the messages that the trigger has filtered out.
        self._sending: list[asyncio.Task[None]] = []

    def run_forever(self) -> None:
        brokers.intercept()
        with self.acknowledgements.in_force():
            super().run_forever()

    def call_later(self, delay: float, callback: Callable[..., object], *args: Any, **options: Any) -> Any:  # type: ignore[override]
        caller = sys._getframe(1)
        # Other timers are the timeouts of calls that are under way.
        if caller.f_code is asyncio.sleep.__code__ and not self._is_ending:
            delay = self._seconds_to_wait(delay, list(_coroutines(caller.f_back)))
        return super().call_later(delay, callback, *args, **options)

    def _seconds_to_wait(self, delay: float, frames: list[FrameType]) -> float:
        raise NotImplementedError

    def _holds_a_message(self, delay: float) -> bool:
        """If so, the turn cannot end at this sleep, since the trigger may yet yield that message."""
        filtered = self.acknowledgements.note_sleep(delay)
        if filtered.are_held:
            self._sending.append(self.create_task(filtered.send()))
        return self.acknowledgements.are_held


class Turn(SleepingLoop):
    """Updates the deferral with what the next turn needs."""

    def __init__(self, trigger: BaseTrigger, deferral: Deferral) -> None:
        super().__init__(Acknowledgements())
        self.rest_seconds: float = BUSY_REST_SECONDS
        self._trigger = trigger
        self._deferral = deferral
        self._given, self._as_built = deferral.trigger_arguments, _arguments_of(trigger)
        self._arrivals: dict[str, _Arrival] = {}
        self._short_sleeps = 0.0
        self._began, self._began_by_clock = self.time(), time.time()
        # The task that the turn stays for, since it keeps a timeout of its own.
        self._timing: asyncio.Task[Any] | None = None
        self._main = self.create_task(self._first_event())

    def take(self) -> TriggerEvent | None:
        """Returns None if the trigger has not fired. It is not cancelled, since some take that as a kill."""
        _abandoned.append(self)
        self._main.add_done_callback(lambda _: self.stop())
        timeout_at = self._deferral.timeout_at
        left = (timeout_at - utcnow()).total_seconds() if timeout_at else math.inf
        limit = self.call_later(min(LONGEST_TURN_SECONDS, max(left, GRACE_SECONDS)), self.stop)
        self.run_forever()
        limit.cancel()
        for sending in self._sending:
            self.run_until_complete(sending)
        return self._main.result() if self._main.done() else None

    def acknowledge(self) -> None:
        """Once the event is safe, the broker hears what the trigger said to it."""
        self._is_ending = True
        self.run_until_complete(self.acknowledgements.send())

    async def _first_event(self) -> TriggerEvent:
        """The names of this method and of its locals are in each stored sleep, so they must stay."""
        events = self._trigger.run()
        _abandoned.append(events)
        async for event in events:
            if not isinstance(event, TriggerEvent):
                raise TaskDeferralError(
                    f"The trigger yielded a {type(event).__name__}. Yield a TriggerEvent."
                )
            return event
        raise TaskDeferralError("The trigger ended without yielding a TriggerEvent.")

    def _seconds_to_wait(self, delay: float, frames: list[FrameType]) -> float:
        if delay < SHORT_SLEEP_SECONDS and self._short_sleeps < SHORT_SLEEPS_SECONDS:
            self._short_sleeps += delay
            return delay
        if self._deferral.trigger in MUST_STAY:
            # What waits in its connection would be lost with the turn.
            self.rest_seconds = 0
            return min(delay, SHORT_SLEEP_SECONDS)
        if asyncio.current_task() is self._main and self._holds_a_message(delay):
            return delay if delay < SHORT_SLEEP_SECONDS else 0
        place = place_of(frames)
        served = self._deferral.sleeps.setdefault(place, ServedSleep())
        if not self._timing or self._timing.done() or self._timing is asyncio.current_task():
            self._timing = asyncio.current_task() if self._may_time_out_soon(served, delay, frames) else None
        return delay if self._timing else self._pass_or_end_turn(place, delay, frames)

    def _pass_or_end_turn(self, place: str, delay: float, frames: list[FrameType]) -> float:
        """Passes a sleep that was served between turns. Any other becomes the rest before the next turn."""
        served = self._deferral.sleeps[place]
        now = _Arrival(self._arguments_now(), _held_in(frames))
        first = self._arrivals.setdefault(place, now)
        state, owed = digest(first.held, repr(now.arguments), length=12), delay
        if first is not now:
            may_pass = self._has_count_to_catch_up(served, first, now)
        elif may_pass := state == served.state:
            served.stuck_turns, owed = 0, delay - served.seconds
        elif served.turns:
            served.stuck_turns += 1
            if served.stuck_turns >= STUCK_TURNS and served.stuck_turns.bit_count() == 1:
                # The trigger's locals differ in each turn, as when one is a reading of the clock.
                return delay if delay < LONGEST_TURN_SECONDS / 2 else 0
        if may_pass and first.seconds_passed + delay <= served.seconds + 1e-6:
            first.seconds_passed += delay
            return 0
        if served.turns:
            # The next turn starts with the trigger's attributes of one step ago, which lead to this sleep
            # again.
            self._deferral.trigger_arguments = first.arguments
        self.rest_seconds = owed if delay >= SHORT_SLEEP_SECONDS else BUSY_REST_SECONDS
        served.state = state
        served.turns += 1
        served.seconds += self.rest_seconds
        self._is_ending = True
        self.call_later(0 if asyncio.current_task() is self._main else GRACE_SECONDS, self.stop)
        return LONGEST_TURN_SECONDS

    def _may_time_out_soon(self, served: ServedSleep, delay: float, frames: list[FrameType]) -> bool:
        """A timeout that counts from a reading of the clock in a local starts again in each turn.

        So each time the turns have doubled, one lasts as long as the timeouts among the trigger's arguments.
        """
        if served.turns < STUCK_TURNS or served.turns.bit_count() != 1:
            return False
        spans = (self._began, self.time()), (self._began_by_clock, time.time())
        floats = [value for frame in frames for value in frame.f_locals.values() if type(value) is float]
        longest = LONGEST_TURN_SECONDS - GRACE_SECONDS - delay
        timeouts = [
            value
            for name, value in self._given.items()
            if "timeout" in name and isinstance(value, int | float) and 0 < value < longest
        ]
        has_reading = any(start <= value <= end for value in floats for start, end in spans)
        is_early = self.time() - self._began < min(sum(timeouts) + GRACE_SECONDS, longest)
        return has_reading and bool(timeouts) and is_early

    def _arguments_now(self) -> JsonObject:
        """Only what the run has changed is taken, since some wrap an argument again in each `serialize`."""
        now = _arguments_of(self._trigger)
        return self._given | {name: value for name, value in now.items() if value != self._as_built.get(name)}

    def _has_count_to_catch_up(self, served: ServedSleep, first: _Arrival, now: _Arrival) -> bool:
        """A count of attempts in a local starts again in each turn. It rises by passing all that was served.

        That repeats the trigger's calls, so it is done only where a limit is likely: at a number among
        the trigger's arguments and, failing that, each time the turns have doubled.
        """
        counts_in_a_local = now.held != first.held and now.arguments == first.arguments
        is_due = served.turns.bit_count() == 1 or served.turns in now.arguments.values()
        return counts_in_a_local and is_due and self.time() < self._began + REPLAY_SECONDS


def call_on_own_loop(method: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """A trigger's `cleanup` or `on_kill`. As in Airflow, a failure in one does not change the result."""
    try:
        asyncio.run(asyncio.wait_for(method(), ENDING_SECONDS))
    except Exception as error:
        print_trimmed(error)


def _arguments_of(trigger: BaseTrigger) -> JsonObject:
    return {name: xcom.encode(name, value) for name, value in trigger.serialize()[1].items()}


def _coroutines(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        if frame.f_code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            yield frame
        frame = frame.f_back


def place_of(frames: list[FrameType]) -> str:
    """Names a sleep by the calls that led to it. The name is stored, so our own lines must not change it."""
    lines = (_OUR_LINE if is_ours(frame.f_code.co_filename) else frame.f_lineno for frame in frames)
    calls = (f"{frame.f_code.co_qualname}:{line}" for frame, line in zip(frames, lines, strict=True))
    return digest(*calls, length=12)


def _held_in(frames: list[FrameType]) -> str:
    """Describes the counts, names and sizes among the locals. Floats and objects differ each time."""
    return repr([{name: _plain(value) for name, value in frame.f_locals.items()} for frame in frames])


def _plain(value: object) -> object:
    if isinstance(value, list | tuple | set | frozenset):
        return sorted(repr(item) if isinstance(item, int | str) else "" for item in value)
    return value if isinstance(value, int | str) else None


@contextmanager
def without_repeats(logged: dict[str, tuple[int, str]]) -> Iterator[None]:
    """Drops what the last turn logged too, as when a trigger forwards a job's log from its top each time.

    `logged` has, for each line of code, the number and the digest of its messages in the last turn.
    """
    buffer = BufferingHandler(sys.maxsize)
    handlers, logging.root.handlers = logging.root.handlers, [buffer]
    try:
        yield
    finally:
        logging.root.handlers = handlers
        for record in _new_among(buffer.buffer, logged):
            logging.root.handle(record)


def _new_among(
    records: list[logging.LogRecord], logged: dict[str, tuple[int, str]]
) -> list[logging.LogRecord]:
    by_place: dict[str, list[logging.LogRecord]] = {}
    for record in records:
        by_place.setdefault(f"{record.module}:{record.lineno}", []).append(record)
    repeats: set[logging.LogRecord] = set()
    for place, found in by_place.items():
        messages = [ascii(record.msg) + ascii(_arguments(record)) for record in found]
        count, before = logged.get(place, (0, ""))
        if digest(*messages[:count], length=12) == before:
            repeats.update(found[:count])
        logged[place] = len(messages), digest(*messages, length=12)
    return [record for record in records if record not in repeats]


def _arguments(record: logging.LogRecord) -> object:
    # `getMessage` would raise for a bad format, where logging only complains.
    return list(map(str, record.args)) if isinstance(record.args, tuple) else record.args
