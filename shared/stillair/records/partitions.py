"""What each consumer has collected for each downstream key.

An ordinary consumer has one such record too, with no key. A record's arrivals are items of their own,
so a window of any size keeps it small, and they stay after it fires.
"""

from datetime import datetime, timedelta

from stillair.documents import Document, Instant, Payload, digest
from stillair.engine.partitions.collecting import Collection, InputCount
from stillair.engine.ranges import Ranges
from stillair.partitions import DateVerdict
from stillair.records.items import Due, Listing, Record
from stillair.records.keys import Key, Kind, part

WAITING = "WAITING"
# This group of the listing index has the stale partitions that have no events waiting.
STALE = "STALE"
BATCHES_REMEMBERED = 10
CORRECTIONS_NAMED = 5
# Corrections that never pause hold a refresh back for this many quiet periods.
MOST_QUIET_PERIODS = 10


class Correction(Document):
    asset: str
    partition_key: str


class Corrections(Document):
    """Events that came after a partition's run, and that no run has taken."""

    first_at: Instant
    last_at: Instant
    count: int = 0
    # Only the first few corrections are named.
    named: list[Correction] = []

    def quiet_at(self, seconds: float) -> datetime:
        quiet = timedelta(seconds=seconds)
        return min(self.last_at + quiet, self.first_at + quiet * MOST_QUIET_PERIODS)


class Staleness(Document):
    """Why a partition is out of date."""

    since: Instant
    corrections: Corrections | None = None
    # A run has taken corrections, and has yet to succeed.
    is_rerun: bool = False
    # These count the stale partitions that this one was built from, and those that were built from it.
    sources: int = 0
    dependents: int = 0
    # `partitions refresh` has asked for a run.
    is_asked: bool = False

    @property
    def is_over(self) -> bool:
        return not (self.corrections or self.is_rerun or self.sources)

    def note(self, correction: Correction, now: datetime) -> None:
        found = self.corrections = self.corrections or Corrections(first_at=now, last_at=now)
        found.last_at, found.count = max(found.last_at, now), found.count + 1
        if correction not in found.named:
            found.named = [*found.named, correction][:CORRECTIONS_NAMED]

    def hand_to_run(self) -> None:
        self.is_rerun |= self.corrections is not None
        self.corrections, self.is_asked = None, False


def partition_key_of(dag_id: str, partition_key: str | None) -> Key:
    return Key(Kind.PARTITION, dag_id, f"#{partition_key or ''}")


def partition_owner(dag_id: str, partition_key: str | None) -> str:
    return f"{dag_id}#{partition_key or ''}"


def waiting_prefix(dag_id: str) -> str:
    return f"{part(dag_id)}#"


def listing_order(partition: Key) -> str:
    return waiting_prefix(partition.owner) + part(partition.name)


def firing_prefix(firing: int) -> str:
    return f"{firing:010}#"


def member_prefix(input_name: str) -> str:
    return f"{digest(input_name, length=12)}#"


class OfPartition(Record):
    dag_id: str
    partition_key: str | None = None

    @property
    def owner(self) -> str:
        return partition_owner(self.dag_id, self.partition_key)


class Dropped(Document):
    """Collections that a deadline or a person has ended with no run."""

    at: Instant
    reason: str
    firings: Ranges = Ranges()
    # These inputs had all that they need.
    met: list[str] = []
    # The last counts are kept, since nothing else gives the window of a custom mapper.
    inputs: dict[str, InputCount] = {}
    verdict: DateVerdict


class Partition(OfPartition):
    # Each collection of events has a number, its *firing*. This is that of the one in progress.
    firing: int = 0
    collection: Collection = Collection()
    # The collection began in this epoch of the DAG's head.
    epoch: int = 0
    # A change of mapper ended these collections, and their arrivals are still to be admitted again.
    superseded: list[int] = []
    # These have an arrival that the new mapper refused. They are kept, as the next change may accept it.
    refused: list[int] = []
    # These batches added to the collection lately. No run starts while one is still adding.
    batches: list[str] = []
    # The partition is due while it is complete, and a batch or `max_active_runs` holds it back.
    due_at: Instant | None = None
    deadline_at: Instant | None = None
    # The partition has been reported late, and goes on waiting.
    is_overdue: bool = False
    # A period that has had no event gets its partition date from here.
    date: Instant | None = None
    # Collections that were given up are remembered until the partition's next run.
    dropped: Dropped | None = None
    # False may also mean that the partition has a `LatestRun` that it has not noted yet.
    has_run: bool = False
    # The partition's last run took these earlier collections as well.
    inherited: Ranges = Ranges()
    # A partition that has not run has this too, while it holds an event from a stale partition.
    stale: Staleness | None = None

    @property
    def key(self) -> Key:
        return partition_key_of(self.dag_id, self.partition_key)

    @property
    def due(self) -> Due | None:
        times = [(self.due_at, False), (self.deadline_at, True)]
        return min((Due(at, is_timer) for at, is_timer in times if at), default=None)

    @property
    def is_open(self) -> bool:
        return bool(self.collection.inputs or self.superseded or self.refused)

    @property
    def is_stale(self) -> bool:
        return self.has_run and self.stale is not None

    @property
    def listing(self) -> Listing | None:
        group = WAITING if self.is_open else STALE if self.is_stale else None
        return Listing(group, listing_order(self.key)) if group else None

    def collect_afresh(self) -> None:
        self.firing += 1
        self.collection = Collection()
        self.batches, self.due_at, self.deadline_at, self.is_overdue = [], None, None, False

    def date_verdict(self) -> DateVerdict:
        if self.collection.inputs:
            return self.collection.date_verdict()
        if self.dropped:
            return self.dropped.verdict
        return DateVerdict(date=self.date, why="anchor" if self.date else "none")

    def hand_to_run(self, inherited: Ranges) -> None:
        self.collect_afresh()
        self.has_run, self.inherited, self.dropped = self.partition_key is not None, inherited, None
        if self.stale:
            self.stale.hand_to_run()

    def drop(self, now: datetime, reason: str) -> None:
        dropped = self.dropped = self.dropped or Dropped(at=now, reason=reason, verdict=self.date_verdict())
        met = (name for name, count in self.collection.inputs.items() if count.is_met)
        dropped.at, dropped.reason, dropped.met = now, reason, sorted({*dropped.met, *met})
        dropped.inputs = dropped.inputs | self.collection.inputs
        dropped.firings.add(self.firing)
        self.collect_afresh()

    def mark_stale(self, now: datetime) -> Staleness:
        self.stale = self.stale or Staleness(since=now)
        return self.stale

    def note_batch(self, batch: str) -> None:
        if batch not in self.batches:
            self.batches = [*self.batches, batch][-BATCHES_REMEMBERED:]

    def enter_epoch(self, epoch: int) -> None:
        if self.epoch >= epoch:
            return
        self.superseded, self.refused = sorted({*self.superseded, *self.refused}), []
        if self.collection.inputs:
            self.superseded = [*self.superseded, self.firing]
            self.collect_afresh()
        self.epoch = epoch


def arrival_key(dag_id: str, partition_key: str | None, firing: int, event_id: str) -> Key:
    return Key(Kind.ARRIVAL, partition_owner(dag_id, partition_key), firing_prefix(firing) + part(event_id))


class Arrival(OfPartition):
    firing: int
    event_id: str
    event: Payload

    @property
    def key(self) -> Key:
        return arrival_key(self.dag_id, self.partition_key, self.firing, self.event_id)


class Member(OfPartition):
    """One member of a window, and the latest collection that counted it."""

    input_name: str
    member: str
    firing: int | None = None

    @property
    def key(self) -> Key:
        return Key(Kind.MEMBER, self.owner, member_prefix(self.input_name) + part(self.member))


def firing_key(dag_id: str, partition_key: str | None, firing: int) -> Key:
    return Key(Kind.FIRING, partition_owner(dag_id, partition_key), firing_prefix(firing))


class Firing(OfPartition):
    """The run that one collection became."""

    firing: int
    run_id: str

    @property
    def key(self) -> Key:
        return firing_key(self.dag_id, self.partition_key, self.firing)
