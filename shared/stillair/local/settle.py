"""Letting a local stack run until nothing is left to do, jumping its clock over every wait."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta

from stillair.folders.reports import Problem
from stillair.local.answering import People
from stillair.local.stack import LocalStack
from stillair.operations.dags.state import all_heads, read_head
from stillair.operations.events.watchers import list_watchers
from stillair.records.items import Due
from stillair.records.keys import Key, Kind
from stillair.scheduler.watchers import ask_for_turns
from stillair.store.stack import Store

# An item that has been checked this often in a row waits for something else, so the clock goes on to that.
CHECKS_BEFORE_PASSING_OVER = 4
# An item that has been checked this often, with nothing else left to happen, is never going to move.
CHECKS_BEFORE_GIVING_UP = 25
# SQS delays are whole seconds, so a timer's wake comes a little after it.
WAKE_LAG = timedelta(seconds=1.5)
# Timers of these kinds are not work in hand: a deadline or a quiet period must not pass between two events.
BY_THE_CLOCK = (
    Kind.DAG,
    Kind.DEADLINE_CHECK,
    Kind.SOURCE,
    Kind.PARTITION,
    Kind.REVIEW,
    Kind.PERIOD_TIMER,
    Kind.WATCHER,
)


class Settler:
    def __init__(self, stack: LocalStack, store: Store, people: People | None = None) -> None:
        self._people = people or People()
        self._stack = stack
        self._store = store
        self._checks: Counter[Key] = Counter()
        self._last_due: dict[Key, Due] = {}

    @property
    def stuck(self) -> list[Key]:
        return [key for _, key in self._store.db.due() if self._checks[key] >= CHECKS_BEFORE_GIVING_UP]

    def settle(self, with_future_ticks: bool = False) -> None:
        stack, turnover = self._stack, None
        while True:
            stack.wait_until_idle()
            # A sensor that pokes and rests again changes nothing, and may do so thousands of times.
            if turnover != stack.turnover:
                turnover, index = stack.turnover, self._store.db.due()
                if self._people.answer(self._store):
                    turnover = None
                    continue
                held = self._people.timeouts_held(self._store, index)
                index = [entry for entry in index if entry not in held]
            entries = [entry for entry in index if self._count(*entry) < CHECKS_BEFORE_GIVING_UP]
            message_at, now = stack.next_message_time(), stack.clock.now()
            is_due = message_at is not None and message_at <= now
            if is_due or not stack.wait_until_idle(0) or turnover != stack.turnover:
                continue  # A delay ended while the index was read.
            has_more = _has_work(entries, now) or (with_future_ticks and (entries or message_at))
            if not has_more or (held and not entries):
                return
            self._move_on(entries, message_at)

    def _move_on(self, entries: list[tuple[Due, Key]], message_at: datetime | None) -> None:
        """Jump to the next message, or tick at the next due item, whichever comes first."""
        lively = [entry for entry in entries if self._count(*entry) < CHECKS_BEFORE_PASSING_OVER]
        if message_at and not (lively and lively[0][0].at + WAKE_LAG < message_at):
            self._stack.clock.jump_to(message_at)
        else:
            self._tick_at((lively or entries)[0][0].at, entries)

    def _count(self, due: Due, key: Key) -> int:
        """How often in a row the item has been checked. A timer that has not been tried yet is progress."""
        return 0 if due.is_timer and self._last_due.get(key) != due else self._checks[key]

    def _tick_at(self, time: datetime, entries: list[tuple[Due, Key]]) -> None:
        self._stack.clock.jump_to(time + timedelta(milliseconds=1))
        for due, key in entries:
            if due.at <= time:
                self._checks[key] = self._count(due, key) + 1
                self._last_due[key] = due
        self._stack.tick()


def _has_work(entries: list[tuple[Due, Key]], now: datetime) -> bool:
    return any(key.kind not in BY_THE_CLOCK or not due.is_timer or due.at <= now for due, key in entries)


# A watcher that fires whenever it runs would never let the stack rest.
MOST_TURNS = 10


class Watchers:
    """On a stack that must come to rest, watchers take turns when asked, and none by the clock."""

    def __init__(self, store: Store) -> None:
        """Make it after publishing, before any message is delivered."""
        self._store, self._heads = store, all_heads(store)
        self._last = {each.id: each.last_event_at for each in list_watchers(store, self._heads)}
        self._ask(0)

    @property
    def exist(self) -> bool:
        return bool(self._last)

    def drain(self, settle: Callable[[], None]) -> list[Problem]:
        """Give turns until no watcher fires, since a run may give any of them more. Returns warnings."""
        if not self.exist:
            return []
        for _ in range(MOST_TURNS):
            self._ask(1)
            settle()
            watchers = list_watchers(self._store, self._heads)
            firing = [each for each in watchers if each.last_event_at != self._last[each.id]]
            self._last = {each.id: each.last_event_at for each in watchers}
            if not firing:
                break
        endless = f"still fired in the last of {MOST_TURNS} turns, and got no more."
        messages = [(each, each.trouble) for each in watchers if each.state == "failing"]
        messages += [(each, f"The watcher {each.name} of {each.asset} {endless}") for each in firing]
        return [
            Problem(
                file=read_head(self._store, each.dag_ids[0]).version.file,
                message=text,
                dag_id=each.dag_ids[0],
            )
            for each, text in messages
        ]

    def _ask(self, turns: int) -> None:
        for watcher_id in self._last:
            ask_for_turns(self._store, watcher_id, turns)
