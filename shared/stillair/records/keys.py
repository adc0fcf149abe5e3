"""Where each kind of item lives. `docs/internals/architecture.md` has the same as a table."""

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
    SERIALIZED_DAG = "FORM"
    VERSION = "VERSION"
    LINK = "LINK"
    READMISSION = "REJUDGE"
    BACKFILL = "BACKFILL"
    SOURCE = "SOURCE"

    RUN = "RUN"
    TASK = "TASK"
    DATE = "DATE"
    GATE = "GATE"
    SHARD = "SHARD"
    WAITER = "WAITER"
    EVALUATION = "EVALUATION"
    CALLBACK = "CALLBACK"
    CONTAINER = "CONTAINER"

    EVENT = "EVENT"
    DELIVERY = "DELIVERY"
    EVENT_BATCH = "HANDOVER"
    LOG = "LOG"
    PARTITION = "PARTITION"
    ARRIVAL = "ARRIVAL"
    MEMBER = "MEMBER"
    FIRING = "FIRING"
    LATEST = "LATEST"
    STALE_DEPENDENCY = "TAINT"
    REVIEW = "REVIEW"
    PERIOD_TIMER = "VIGIL"
    FAILURE = "FAILURE"
    WATCHER = "WATCHER"
    STATE = "STATE"

    NOTICE = "NOTICE"
    OUTBOX = "OUTBOX"
    DISPATCH = "DISPATCH"
    TRIAL = "TRIAL"
    LINEAGE = "LINEAGE"
    LATE = "LATE"
    DEADLINE_CHECK = "AUDIT"
    HEARTBEAT = "PULSE"
    PROBE = "PROBE"
    CHANGE = "CHANGE"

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
