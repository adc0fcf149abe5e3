"""Runs, the changes that operators ask of them, and the logical dates that they hold."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from stillair.documents import Document, Instant, Payload
from stillair.engine.claims import Claim, runs_gate
from stillair.engine.progress import Progress
from stillair.engine.ranges import Ranges
from stillair.engine.serialized import RunTest
from stillair.engine.states import RUN_HOOKS, RunState, RunType, TaskState, check_run_move
from stillair.engine.tries import CallbackKind, MissedDeadline, RunFacts
from stillair.fault_points import fault_point
from stillair.partitions import DateVerdict
from stillair.records.bucket import INLINE_BYTES
from stillair.records.dags import Version
from stillair.records.gates import WaitPosition
from stillair.records.items import Due, Listing, Record
from stillair.records.keys import Key, Kind, stamp

# A partition's run has a cause if something other than being complete started it.
Cause = Literal["refresh", "deadline", "hand"]


class Consumed(Document):
    """Names the arrivals that an asset-triggered run took."""

    partition_key: str | None = None
    firing: int
    cause: Cause | None = None
    # The run takes these earlier collections as well.
    inherited: Ranges = Ranges()
    # JSON: the keys that the run had to do without, by asset.
    missing: Payload | None = None
    # The run builds on an earlier one whose events have expired.
    lacks_expired_events: bool = False
    # The run takes these entries of the assets' histories too, unless a later event has arrived.
    logged: list[Key] | None = None


class BackfillShare(Document):
    """A backfill's runs count against its own cap, and not the DAG's `max_active_runs`."""

    id: str
    max_active_runs: int


_TRIGGERED_BY = {
    RunType.SCHEDULED: "timetable",
    RunType.ASSET_TRIGGERED: "asset",
    RunType.OPERATOR_TRIGGERED: "operator",
    RunType.BACKFILL: "backfill",
}
# An older release would give back the slots of tasks that have yet to stop after a forced mark, and end a run
# that has only paged timers left.
LATER_FORMAT = 2
TIMED_OUT = "The run passed its dagrun_timeout."
# This is a stored default, so it never changes. `operations/runs/reading.py` words it for people.
MARKED = "It was marked so."
UNFINISHED = [state for state in TaskState if not state.is_finished]
# As an amendment's `others`, this clears every task.
CLEAR_ALL = dict.fromkeys(TaskState, TaskState.NONE)


class Amendment(Document):
    """A clear, a mark, a timeout or `fail_fast`. The running tasks that it touches are stopped first."""

    # JSON: the new state by task id, or by instance name for one instance. "none" clears.
    tasks: Payload | None = None
    # An instance that is not named gets the state that this gives for its present one.
    others: dict[TaskState, TaskState] = {}
    # The run ends in this state. Without one it goes on, or is queued again.
    outcome: RunState | None = None
    # A run that has started then ends only once its teardowns have run.
    spares_teardowns: bool = False
    is_timeout: bool = False
    # Under `fail_fast`, this task's failure is what stops the others.
    failed_task: str | None = None
    # The reason is shown on the run that the amendment ends, and on the tasks that it sets.
    reason: str = MARKED
    version: Version | None = None
    # A run joins the backfill only if it had finished.
    backfill: BackfillShare | None = None
    # A task that starts the run again passes on its loop depth: see `engine/loops.py`.
    depth: int = 0
    # The mark is applied without the run's step, which keeps failing: see `rules/runs/ending.py`.
    is_forced: bool = False
    # These attempts were in flight when a forced mark dropped the run's progress.
    unreported: Ranges = Ranges()


def states_when_ended(outcome: RunState) -> dict[TaskState, TaskState]:
    """A mark's `others`: tasks that have started get the run's state, and the rest are skipped."""
    started = dict.fromkeys((TaskState.RUNNING, TaskState.UP_FOR_RESCHEDULE), TaskState(outcome))
    return dict.fromkeys(UNFINISHED, TaskState.SKIPPED) | started


class PendingCallback(Document):
    number: int
    kind: CallbackKind
    reason: str
    instance: str = ""
    try_number: int = 0
    # A deadline's callback has the kind "dag_failure".
    deadline: MissedDeadline | None = None
    # The listeners are told that the run has entered this state. Such a callback has the kind "retry" and no
    # instance, so release f2b3b9a, which lacks this field, finds nothing to call.
    entered: RunState | None = None

    @property
    def name(self) -> str:
        if self.entered:
            return RUN_HOOKS[self.entered]
        return "deadline" if self.deadline else self.kind


class PendingDeadline(Document):
    # The number is the deadline's position among the DAG's.
    number: int
    at: Instant
    name: str | None = None
    has_callback: bool = False


class RetainedStates(Document):
    """What an expired run keeps of its tasks, for `depends_on_past` and sensors."""

    # JSON: each task's state or, if it expanded, its instances' states. A task that is absent succeeded.
    states: Payload
    # JSON: each unmapped task's XCom keys, so that `include_prior_dates` does not pass over an expired one.
    xcom_keys: Payload | None = None
    # The run's task items and values have been deleted.
    is_swept: bool = False


def run_key(dag_id: str, run_id: str) -> Key:
    return Key(Kind.RUN, dag_id, run_id)


def runs_group(dag_id: str) -> str:
    return f"RUNS#{dag_id}"


class Run(Record):
    facts: RunFacts
    version: Version
    # Only `move_to` changes the state.
    state: RunState = Field(default=RunState.QUEUED, frozen=True)
    conf: Payload | None = None
    consumed: Consumed | None = None
    # A backfill from the assets' keys has given the run these events instead. Empty if they had expired.
    logged_events: list[Key] | None = None
    date_verdict: DateVerdict | None = None
    # The run was created or last queued again then. `clear_number` counts the clears after it had ended.
    queued_at: Instant | None = None
    clear_number: int = 0
    started_at: Instant | None = None
    ended_at: Instant | None = None
    backfill: BackfillShare | None = None
    progress: Progress = Progress()
    # These are the run's slots and its waiting positions, by gate. A run that only waits has no due time.
    holds: dict[str, int] = {}
    waits: dict[str, WaitPosition] = {}
    amendments: list[Amendment] = []
    callbacks: list[PendingCallback] = []
    # An instance whose request for input has been answered is here until it is queued again.
    answered: list[str] = []
    # This says why the run ended, or is marked, unless its tasks' states decided that.
    end_reason: str | None = None
    # The run has been marked with this state, and takes it when its teardowns are done.
    marked: RunState | None = None
    check_at: Instant | None = None
    timer_at: Instant | None = None
    # The DAG's own deadlines stay here until they pass. `deadline_at` is the next of those and of the
    # settings', and `late_since` the last that was reported missed.
    deadlines: list[PendingDeadline] = []
    deadline_at: Instant | None = None
    late_since: Instant | None = None
    # Until then one scheduler takes all of its tasks' results. See `rules/runs/polling.py`.
    polled_until: Instant | None = Field(default=None, alias="watched_until")
    # Its steps have lately raced one another, so until then workers leave them to the scheduler.
    crowded_until: Instant | None = None
    # The run has so often given its slot to an earlier run that it depends on. It waits behind those.
    times_given_way: int = 0
    # A task in flight has its claims here, by attempt, if a clear or a cluster policy makes them unusual.
    claims_by_attempt: dict[int, list[Claim]] = Field(default={}, alias="earlier_claims")
    # The conf passes these tests of a cluster policy. `conf_tested` is a digest of that conf and the DAG.
    conf_passes: list[str] = []
    conf_tested: str | None = None
    # `engine/loops.py` explains these two.
    depth: int = 0
    slowed_until: Instant | None = None
    # The run was still needed when its retention ended, so that now counts from here.
    kept_since: Instant | None = None
    remains: RetainedStates | None = None
    # The run's partition is stale, and is to be reviewed when the run ends.
    calls_for_review: bool = False
    # This is the ARN or the name of whoever triggered, backfilled or fired the run through the API.
    user: str | None = None
    note: str | None = None
    # This is who wrote the note, if that was through the API.
    note_by: str | None = None

    @property
    def events_taken(self) -> Consumed | None:
        """What the run's tasks get as `triggering_asset_events`."""
        if self.logged_events is None or (self.consumed and self.consumed.logged == self.logged_events):
            return self.consumed
        # No partition has this firing, so an older worker finds no events.
        return Consumed(partition_key=self.facts.partition_key, firing=-1, logged=self.logged_events)

    @property
    def key(self) -> Key:
        return run_key(self.facts.dag_id, self.facts.run_id)

    @property
    def format(self) -> int:
        return LATER_FORMAT if self.forced_mark or self.progress.timer_pages else super().format

    @property
    def inline_bytes(self) -> int:
        """A busy run pays for its item's size at every step. An expired one's values are being deleted."""
        return INLINE_BYTES if self.is_busy and not self.remains else super().inline_bytes

    def move_to(self, state: RunState, now: datetime, is_amended: bool = False) -> None:
        check_run_move(self.state, state, is_amended)
        if state.is_finished:
            self.ended_at = now
        elif state is RunState.RUNNING:
            self.started_at = now
        else:
            self.started_at = self.ended_at = None
            if self.state.is_finished:
                self.queued_at, self.clear_number = now, self.clear_number + 1
        vars(self)["state"] = state

    def passes(self, test: RunTest) -> bool:
        if test.subject == "conf":
            return test.name in self.conf_passes
        return test.passes(getattr(self.facts, test.subject))

    @property
    def gate(self) -> str:
        return runs_gate(self.facts.dag_id, self.backfill.id if self.backfill else None)

    @property
    def triggered_by(self) -> str | None:
        return _TRIGGERED_BY.get(self.facts.run_type, "rest_api" if self.user else None)

    @property
    def own_values(self) -> list[str]:
        """The objects in S3 without which this item cannot be read."""
        payloads = self.conf, *((self.remains.states, self.remains.xcom_keys) if self.remains else ())
        return list(filter(None, [self.stored_base, *(payload.blob for payload in payloads if payload)]))

    @property
    def is_holding(self) -> bool:
        return bool(self.holds)

    @property
    def forced_mark(self) -> Amendment | None:
        return next((each for each in self.amendments[:1] if each.is_forced), None)

    @property
    def has_slot(self) -> bool:
        return self.gate in self.holds

    @property
    @fault_point("due_time")
    def due(self) -> Due | None:
        times = [Due(self.check_at)] if self.check_at else []
        times += [Due(at, is_timer=True) for at in (self.timer_at, self.deadline_at) if at]
        return min(times, default=None)

    @property
    def is_under_way(self) -> bool:
        return self.state is RunState.RUNNING or (
            self.state is RunState.QUEUED and bool(self.times_given_way)
        )

    @property
    def is_busy(self) -> bool:
        is_winding_up = self.amendments or self.holds or self.waits or self.callbacks
        return bool(is_winding_up) or not self.state.is_finished

    @property
    def idle_since(self) -> datetime | None:
        if self.is_busy or self.due or (self.remains and self.remains.is_swept):
            return None
        return max(filter(None, (self.ended_at, self.kept_since)))

    @property
    def listing(self) -> Listing:
        return Listing(runs_group(self.facts.dag_id), stamp(self.facts.run_after))


def date_key(dag_id: str, logical_date: datetime) -> Key:
    return Key(Kind.DATE, dag_id, stamp(logical_date))


class DateClaim(Record):
    """A DAG has at most one run for a logical date."""

    dag_id: str
    logical_date: Instant
    run_id: str

    @property
    def key(self) -> Key:
        return date_key(self.dag_id, self.logical_date)
