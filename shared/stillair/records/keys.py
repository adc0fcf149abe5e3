"""Where each kind of item lives. `make docs` puts each kind's docstring in the manual."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple, Self

from stillair.documents import as_utc, digest
from stillair.names import Table

KEY_PART_BYTES = 200
# This sorts above every character that a key can hold.
HIGHEST = "\U0010ffff"


class Kind(StrEnum):
    """Each value is the stored spelling, which never changes."""

    DAG = "DAG"
    """A DAG's head: its current version, whether it is paused, its long tasks, and its last and next run."""
    SERIALIZED_DAG = "FORM"
    """A serialized DAG, under its hash."""
    VERSION = "VERSION"
    """One publication in a DAG's history."""
    LINK = "LINK"
    """That a DAG names or consumes an asset, watches a bucket, or declares a trigger."""
    READMISSION = "REJUDGE"
    """How far a DAG's waiting events have been admitted again after a change of mapper."""
    BACKFILL = "BACKFILL"
    """A backfill, and how far it has got in creating its runs."""
    SOURCE = "SOURCE"
    """A published folder's files and load errors, or a document that was sent to the API."""

    RUN = "RUN"
    """A run, its slots, and its tasks that are in flight, ready or on a timer."""
    TASK = "TASK"
    """A task's state, attempt, lease, tries and output and, for a join, the tally of its upstreams."""
    DATE = "DATE"
    """The one run of a logical date."""
    GATE = "GATE"
    """A limit, and the slots that each run holds of it."""
    SHARD = "SHARD"
    """Part of a busy limit: counts of free slots, returned slots and waiters."""
    WAITER = "WAITER"
    """A run that waits at a limit, by priority."""
    EVALUATION = "EVALUATION"
    """A job that asks a user's own mapper or timetable."""
    CALLBACK = "CALLBACK"
    """A job that calls a callback."""
    CONTAINER = "CONTAINER"
    """What a container task's try asked for, without secrets, and how far the launcher has got."""

    EVENT = "EVENT"
    """An event, under its id."""
    DELIVERY = "DELIVERY"
    """An event's fate at one consumer and key, which makes it count once."""
    EVENT_BATCH = "HANDOVER"
    """Events on their way to one consumer together."""
    LOG = "LOG"
    """An event in its asset's history, by time and by key."""
    PARTITION = "PARTITION"
    """A consumer's counts for one key, with its date, its deadline and why it is stale."""
    ARRIVAL = "ARRIVAL"
    """One event that a partition has collected."""
    MEMBER = "MEMBER"
    """One key of a rollup's window that has arrived."""
    FIRING = "FIRING"
    """The run that a partition's events became."""
    LATEST = "LATEST"
    """A partition's newest run, by which a backfill and the schedule recognise each other's."""
    STALE_DEPENDENCY = "TAINT"
    """That a partition waits for the refresh of one that it was built from. Each end has one."""
    REVIEW = "REVIEW"
    """When next to look at a stale partition that has changed."""
    PERIOD_TIMER = "VIGIL"
    """When next to look for a period that has had no event."""
    FAILURE = "FAILURE"
    """The last error of a message or a step, a failed run, or what was seen of an S3 object."""
    WATCHER = "WATCHER"
    """A trigger that watches assets, the job of its turn, or the receipt for one of its messages."""
    STATE = "STATE"
    """A value of `asset_state_store`."""

    NOTICE = "NOTICE"
    """The alerts of one step."""
    OUTBOX = "OUTBOX"
    """The alerts that wait for one channel."""
    DISPATCH = "DISPATCH"
    """A message of alerts, which is kept for 14 days."""
    TRIAL = "TRIAL"
    """The answer to `alerts test`."""
    LINEAGE = "LINEAGE"
    """A step's OpenLineage events, until the notifier has sent them."""
    LATE = "LATE"
    """Why a run, a partition or a DAG is late."""
    DEADLINE_CHECK = "AUDIT"
    """When a DAG's deadline is next checked."""
    HEARTBEAT = "PULSE"
    """The scheduler's last tick."""
    PROBE = "PROBE"
    """The answer to one of `doctor`'s probes."""
    CHANGE = "CHANGE"
    """An audit entry that the first release stored. No task or command can write one."""

    @property
    def table(self) -> Table:
        if self in (
            Kind.DAG,
            Kind.SERIALIZED_DAG,
            Kind.VERSION,
            Kind.LINK,
            Kind.READMISSION,
            Kind.BACKFILL,
            Kind.SOURCE,
        ):
            return "dags"
        if self in (Kind.RUN, Kind.TASK, Kind.DATE, Kind.EVALUATION, Kind.CALLBACK):
            return "runs"
        if self in (Kind.GATE, Kind.SHARD, Kind.WAITER, Kind.CONTAINER):
            return "runs"
        return "partitions"


_JOBS = {Kind.TASK, Kind.CALLBACK, Kind.EVALUATION, Kind.WATCHER}
# A task can trigger or clear a run, keep an asset's state and start a container. A watcher stores events.
_OF_TASKS = {Kind.RUN, Kind.DATE, Kind.LATEST, Kind.GATE, Kind.SHARD, Kind.WAITER, Kind.STATE, Kind.CONTAINER}
_OF_WORKERS = {*_JOBS, *_OF_TASKS, Kind.EVENT, Kind.LOG, Kind.FAILURE}
# All that the role of each of `functions/` may write. The scheduler and the API write every kind.
WRITTEN_BY = {
    # A worker on Lambda also takes a run's step, with its alerts and lineage.
    "worker": {*_OF_WORKERS, Kind.NOTICE, Kind.LINEAGE},
    "container": _OF_WORKERS,
    "launcher": {*_JOBS, Kind.CONTAINER, Kind.FAILURE},
    "notifier": {Kind.OUTBOX, Kind.DISPATCH, Kind.TRIAL, Kind.LINEAGE, Kind.FAILURE},
}


class Key(NamedTuple):
    """Items of one kind and owner share a DynamoDB partition, sorted by name."""

    kind: Kind
    owner: str
    name: str = "-"

    @property
    def pk(self) -> str:
        return f"{self.kind}#{self.owner}"

    @classmethod
    def parse(cls, pk: str, sk: str) -> Self:
        kind, _, owner = pk.partition("#")
        return cls(Kind(kind), owner, sk)


def part(text: str) -> str:
    """Shorten a user's text, so that several parts fit in one key."""
    return text if len(text.encode()) <= KEY_PART_BYTES else f"{text[:40]}~{digest(text)}"


def stamp(time: datetime) -> str:
    """Write a time at a fixed width, so that text order is time order."""
    return as_utc(time).isoformat(timespec="microseconds")
