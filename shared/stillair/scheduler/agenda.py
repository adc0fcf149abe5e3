"""The wakes that one invocation has to handle, and those that its work gives rise to.

Follow-up work is done in the same invocation while there is time, which saves a trip through SQS.
Nothing depends on that: each item on the agenda has a due time, or waits on one that has.

After a third of the invocation's time, the rest goes to the wake queue. One run's wakes in a batch share
one read, one transaction and one send.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, Concatenate, TypeVar

from stillair.records.gates import PARALLELISM_KEY, Suspension, gate_named_by, suspension_in
from stillair.records.items import CHECK_AFTER, Item
from stillair.records.keys import Key, Kind
from stillair.records.logs import item_fields
from stillair.records.messages import Outgoing, Wake, near_timer, outgoing_wake
from stillair.rules.gates.spreading import plan_spread
from stillair.rules.known import Known, LookUp
from stillair.rules.plan import Plan
from stillair.store.database import LostRaceError
from stillair.store.executor import AnyPlan, Executor, P
from stillair.store.failures import PassingError, reason_of
from stillair.store.stack import Store

T = TypeVar("T")

# With these two, work that never ends is left to the tick, and cannot keep Lambdas busy without pause.
TURNS_PER_ITEM = 200
HOPS = 10
# A gate is spread when one invocation has lost so many races for its item. One race for a shard is enough.
RACES_TO_SPREAD = 3
# While a backup has the scheduler suspended, messages come back after so long.
PUT_OFF_SECONDS = 10

Duty = Callable[["Agenda", Wake], object]


class LaterError(PassingError):
    """The work cannot be finished now. What is done is stored, and its wake is sent again."""


class SuspendedError(PassingError):
    """A backup or a restore needs the tables to stand still."""


def log_error(store: Store, message: str, action: str, error: Exception, **fields: Any) -> None:
    counted = store.runtime.counted("SchedulerErrors")
    store.runtime.log.exception(message, action=action, error=reason_of(error), **fields, **counted)


class Agenda:
    def __init__(self, store: Store, duties: Mapping[Kind, Duty], seconds: float) -> None:
        self.store = store
        self.failed: dict[Key, Exception] = {}
        self.lost_races: Counter[Key] = Counter()
        self.races_for_gates: Counter[Key] = Counter()
        self._duties = duties
        self._stop_at = store.runtime.elapsed() + seconds
        self._wakes: dict[Key, Wake] = {}
        self._passed_on: dict[str, Outgoing] = {}
        self._turns: Counter[Key] = Counter()
        # How often the wake in hand has been passed on. The work that it gives rise to inherits the count.
        self._hops = 0
        self.suspension: Suspension | None = None
        self._has_seen_parallelism = False

    def now(self) -> datetime:
        return self.store.runtime.now()

    def next_check(self) -> datetime:
        return self.now() + CHECK_AFTER

    def is_suspended(self) -> bool:
        """An invocation looks once, when it first has work to do."""
        if not self._has_seen_parallelism:
            self._see_parallelism(self.store.db.read([PARALLELISM_KEY]).get(PARALLELISM_KEY))
        return self.suspension is not None

    def stop_if_suspended(self, known: Known) -> None:
        """A run's step reads that gate anyway, so its wake needs no request to find out."""
        if not self._has_seen_parallelism and PARALLELISM_KEY in known.items:
            self._see_parallelism(known.items[PARALLELISM_KEY])
            if self.suspension:
                raise SuspendedError

    def _see_parallelism(self, item: Item | None) -> None:
        self.suspension, self._has_seen_parallelism = suspension_in(item, self.now()), True

    def add(self, wake: Wake) -> None:
        """Wakes for one item merge, so that a run's results are taken in one step."""
        earlier = self._wakes.get(wake.key, wake)
        self._wakes[wake.key] = Wake(
            key=wake.key,
            tasks=list(dict.fromkeys(earlier.tasks + wake.tasks)),
            dag_hash=wake.dag_hash or earlier.dag_hash,
            poll=wake.poll or earlier.poll,
            lost_races=wake.lost_races + (earlier is not wake) * earlier.lost_races,
            hops=max(wake.hops, earlier.hops, self._hops),
        )

    def wake(self, key: Key) -> None:
        self.add(Wake(key=key))

    def set_timer(self, key: Key, at: datetime) -> None:
        self.store.queues.send(near_timer(key, at, self.now()))

    def follow(
        self, rule: Callable[Concatenate[Known, P], AnyPlan], *args: P.args, **options: P.kwargs
    ) -> AnyPlan:
        return AgendaExecutor(self).follow(rule, *args, **options)

    def stop_if_out_of_time(self) -> None:
        if self.store.runtime.elapsed() > self._stop_at:
            raise LaterError

    def while_there_is_time(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self.stop_if_out_of_time()
            yield item

    def work(self) -> None:
        while self._wakes:
            wake = self._wakes.pop(next(iter(self._wakes)))
            self._hops = wake.hops
            self.attempt(wake, partial(self._do_duty, wake))
        self.store.queues.send(self._passed_on.values())
        self._passed_on = {}

    def attempt(self, wake: Wake, work: Callable[[], None]) -> None:
        """Do one item's work so that its failure stops no other."""
        try:
            self.stop_if_out_of_time()
            work()
        except SuspendedError:
            self._put_off(wake)
        except (LaterError, LostRaceError):
            self._pass_on(wake)
        except Exception as error:
            self.failed[wake.key] = error
            log_error(self.store, "A wake failed", "wake_failed", error, **item_fields(wake.key))

    def _pass_on(self, wake: Wake) -> None:
        if self._hops < HOPS:
            message = outgoing_wake(wake.model_copy(update={"hops": self._hops + 1}))
            self._passed_on[message.body] = message
        else:
            self.store.runtime.log.warning(
                "Work is left to the tick", action="wakes_cut_off", **item_fields(wake.key)
            )

    def _put_off(self, wake: Wake) -> None:
        """A restore may stay unreleased for days, and its release wakes whatever is due."""
        if self.suspension and not self.suspension.is_for_a_restore:
            message = outgoing_wake(wake)._replace(delay_seconds=PUT_OFF_SECONDS)
            self._passed_on[message.body] = message

    def _do_duty(self, wake: Wake) -> None:
        kind = wake.key.kind
        # A probe of `stillair doctor` is answered all the same.
        if kind is not Kind.EVALUATION and (self.suspension if kind is Kind.RUN else self.is_suspended()):
            raise SuspendedError
        self._turns[wake.key] += 1
        if self._turns[wake.key] > TURNS_PER_ITEM:
            raise LaterError
        self.store.db.until_won(partial(self._duties[kind], self, wake))


class AgendaExecutor(Executor):
    """The scheduler's executor, whose wakes join the agenda instead of going through SQS."""

    def __init__(self, agenda: Agenda) -> None:
        super().__init__(agenda.store)
        self._agenda = agenda

    def carry_out(self, plan: Plan) -> None:
        try:
            super().carry_out(plan)
        except LostRaceError as lost:
            # Two steps of one run race for its gates too, however quiet those are.
            if all(map(gate_named_by, lost.keys)):
                self._spread_gates(lost.keys)
            raise

    def _read(self, needed: list[Key | LookUp]) -> None:
        super()._read(needed)
        self._agenda.stop_if_suspended(self.known)

    def _spread_gates(self, keys: Sequence[Key]) -> None:
        races = self._agenda.races_for_gates
        races.update(keys)
        busy = (key for key in keys if key.kind is Kind.SHARD or races[key] >= RACES_TO_SPREAD)
        for name in dict.fromkeys(filter(None, map(gate_named_by, busy))):
            with suppress(LostRaceError):
                Executor(self._store).follow(plan_spread, name)

    def _wake(self, plan: Plan) -> None:
        for wake in plan.wakes:
            self._agenda.add(wake)

    def _stop_if_out_of_time(self) -> None:
        self._agenda.stop_if_out_of_time()
