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
from stillair.records.dags import Version
from stillair.records.gates import WaitPosition
from stillair.records.items import Due, Listing, Record
from stillair.records.keys import Key, Kind, stamp

# What made a run of a partition, if not its being complete.
Cause = Literal["refresh", "deadline", "hand"]


class Consumed(Document):
    """Names the arrivals that an asset-triggered run took."""

    partition_key: str | None = None
    firing: int
    cause: Cause | None = None
    # Earlier collections that it takes as well.
    inherited: Ranges = Ranges()
    # JSON: by asset, the keys that it had to do without.
    missing: Payload | None = None
    # It builds on an earlier run whose events have expired.
    lacks_expired_events: bool = False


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
TIMED_OUT = "The run passed its dagrun_timeout."
MARKED = "It was marked so."
UNFINISHED = [state for state in TaskState if not state.is_finished]
# For `Amendment.others`.
CLEAR_ALL = dict.fromkeys(TaskState, TaskState.NONE)


class Amendment(Document):
    """A clear, a mark, a timeout or `fail_fast`. The running tasks that it touches are stopped first."""

    # JSON: the new state by task id, or by instance name for one instance. "none" clears.
    tasks: Payload | None = None
    # For the instances that are not named: the new state by the present one.
    others: dict[TaskState, TaskState] = {}
    # Ends the run in this state. Without it the run goes on, or is queued again.
    outcome: RunState | None = None
    # A run that has started then ends only once its teardowns have run.
    spares_teardowns: bool = False
    is_timeout: bool = False
    # With `fail_fast`: the task whose failure stops the others.
    failed_task: str | None = None
    # Shown on the run that it ends, and on the tasks that it sets.
    reason: str = MARKED
    version: Version | None = None
    # Applied only to a run that had finished.
    backfill: BackfillShare | None = None
    # When a task starts the run again. See `engine/loops.py`.
    depth: int = 0


class PendingCallback(Document):
    number: int
    kind: CallbackKind
    reason: str
    instance: str = ""
    try_number: int = 0
    # With the kind "dag_failure". A release that lacks this field cannot load the DAG's file either.
    deadline: MissedDeadline | None = None
    # The listeners are told that the run has entered this state. It has the kind "retry" and no instance, so
    # a release that lacks this field finds no callback to call.
    entered: RunState | None = None

    @property
    def name(self) -> str:
        if self.entered:
            return RUN_HOOKS[self.entered]
        return "deadline" if self.deadline else self.kind


class PendingDeadline(Document):
    # Its position among the form's.
    number: int
    at: Instant
    name: str | None = None
    has_callback: bool = False


class RetainedStates(Document):
    """What an expired run keeps of its tasks, for `depends_on_past` and sensors."""

    # JSON, by task id: its state or, if it expanded, its instances'. One that is absent succeeded.
    states: Payload
    # JSON, by unmapped task: the keys of its XComs, so that `include_prior_dates` does not pass over one.
    xcom_keys: Payload | None = None
    # Its task items and values are gone.
    is_swept: bool = False


def run_key(dag_id: str, run_id: str) -> Key:
    return Key(Kind.RUN, dag_id, run_id)


def runs_group(dag_id: str) -> str:
    return f"RUNS#{dag_id}"


class Run(Record):
    facts: RunFacts
    version: Version
    # Only `move_to` changes it.
    state: RunState = Field(default=RunState.QUEUED, frozen=True)
    conf: Payload | None = None
    consumed: Consumed | None = None
    date_verdict: DateVerdict | None = None
    # When it was created or last queued again, and how often that has happened after it had ended.
    queued_at: Instant | None = None
    clear_number: int = 0
    started_at: Instant | None = None
    ended_at: Instant | None = None
    backfill: BackfillShare | None = None
    progress: Progress = Progress()
    # By gate: its slots, and its places among the waiters. A run that only waits has no due time.
    holds: dict[str, int] = {}
    waits: dict[str, WaitPosition] = {}
    amendments: list[Amendment] = []
    callbacks: list[PendingCallback] = []
    # The instances whose requests for input have been answered, until they are queued again.
    answered: list[str] = []
    # Why it ended, or is marked, if not by its tasks' states.
    end_reason: str | None = None
    # It has been marked with this state, and takes it when its teardowns are done.
    marked: RunState | None = None
    check_at: Instant | None = None
    timer_at: Instant | None = None
    # Its DAG's own that are yet to pass; the next of those and the settings'; and the last reported missed.
    deadlines: list[PendingDeadline] = []
    deadline_at: Instant | None = None
    late_since: Instant | None = None
    # Until then one scheduler takes all of its tasks' results. See `rules/runs/watch.py`.
    watched_until: Instant | None = None
    # How often it has given its slot to an earlier run that it depends on. It waits behind those.
    times_given_way: int = 0
    # By attempt: the claims of tasks in flight, where a clear or a cluster policy makes them not the form's.
    earlier_claims: dict[int, list[Claim]] = {}
    # By name, the tests of a cluster policy that its conf passes; and a digest of that conf and the form.
    conf_passes: list[str] = []
    conf_tested: str | None = None
    # See `engine/loops.py`.
    depth: int = 0
    slowed_until: Instant | None = None
    # Something still needed it when its time was up, so its retention counts from here.
    kept_since: Instant | None = None
    remains: RetainedStates | None = None
    # Its partition is stale, and has to hear of its end.
    calls_for_review: bool = False
    # The ARN of whoever triggered it through the API.
    user: str | None = None
    note: str | None = None

    @property
    def key(self) -> Key:
        return run_key(self.facts.dag_id, self.facts.run_id)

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
        return "rest_api" if self.user else _TRIGGERED_BY.get(self.facts.run_type)

    @property
    def own_values(self) -> list[str]:
        """The objects in S3 without which this item cannot be read."""
        payloads = self.conf, *((self.remains.states, self.remains.xcom_keys) if self.remains else ())
        return [payload.blob for payload in payloads if payload and payload.blob]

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
