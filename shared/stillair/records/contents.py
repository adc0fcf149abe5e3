"""What a partition has and lacks, and so which events a run of it would take now."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from stillair import partitions
from stillair.engine.partitions.collecting import input_name
from stillair.engine.partitions.periods import date_writer
from stillair.engine.ranges import Ranges
from stillair.engine.serialized import AssetSchedule
from stillair.engine.tries import RunFacts
from stillair.errors import StillairError
from stillair.events.assets import AssetEvent, AssetSelector
from stillair.partitions import PartitionMapper, Placement, UnmappableKeyError
from stillair.records.assets import AssetDirectory, load_events
from stillair.records.backfills import LatestRun, latest_key
from stillair.records.dags import DagHead, dag_key, link_owner
from stillair.records.events import LogEntry
from stillair.records.keys import HIGHEST, Key, Kind
from stillair.records.partitions import (
    Arrival,
    Firing,
    Member,
    Partition,
    firing_prefix,
    member_prefix,
    partition_owner,
)
from stillair.records.reading import Reader
from stillair.records.runs import Cause, Consumed, Run

# A refresh takes the events of at most so many of a period's latest runs.
RUNS_INHERITED = 1_000

# The missing keys are listed by asset name. A list is empty where any one event will do.
Missing = dict[str, list[str]]
Latest = RunFacts | LatestRun | None


def has_its_earlier_date(partition: Partition, latest: Latest) -> bool:
    """Whether the open collection has the date of the last run or drop, so the key is not being reused."""
    date = partition.collection.date_verdict().date
    earlier = (latest and latest.partition_date, partition.dropped and partition.dropped.verdict.date)
    return date is not None and date in earlier


def is_waiting(schedule: AssetSchedule | None, partition: Partition, latest: Latest) -> bool:
    """Whether the partition waits for a first run. One that has run, or was given up, does not wait again."""
    if not (partition.collection.inputs or partition.superseded or partition.is_overdue):
        return False
    if latest is None and partition.dropped is None:
        return True
    return not (_has_periods(schedule) or has_its_earlier_date(partition, latest))


def still_waiting(store: Reader, found: Iterable[Partition]) -> list[tuple[Partition, DagHead]]:
    """The partitions that wait, each with its DAG's head, if that DAG is still scheduled on assets."""
    latest = [(each, each.partition_key and latest_key(each.dag_id, each.partition_key)) for each in found]
    read = store.db.read(key for each, run in latest for key in (dag_key(each.dag_id), run) if key)
    waiting = []
    for partition, key in latest:
        head = read.record(DagHead, dag_key(partition.dag_id))
        schedule = store.dag(head.version.dag_hash).assets if head and not head.is_retired else None
        latest_run = read.record(LatestRun, key) if key and schedule else None
        if head and schedule and is_waiting(schedule, partition, latest_run):
            waiting.append((partition, head))
    return waiting


def _has_periods(schedule: AssetSchedule | None) -> bool:
    """Whether the keys name periods. Other keys are reused, so their earlier collections do not count."""
    return date_writer(schedule, within_products=True) is not None


class PartitionContents:
    """The events that a run of one partition would take, input by input. Each is read when first needed."""

    def __init__(
        self,
        store: Reader,
        schedule: AssetSchedule,
        partition: Partition,
        latest: Run | None,
        cause: Cause = "hand",
    ) -> None:
        self.store, self.schedule, self.partition = store, schedule, partition
        self.assets = AssetDirectory(store)
        facts = latest.facts if latest else None
        self.is_waiting = is_waiting(schedule, partition, facts)
        builds_on_past = cause == "refresh" or (
            cause == "hand" and not (self.is_waiting and partition.collection.inputs)
        )
        # A new run would also take the events of this run, and of the collections that were given up.
        self.earlier = latest if builds_on_past else None
        self.dropped = partition.dropped if builds_on_past else None
        self._inputs = {input_name(each): Input(self, each) for each in schedule.condition.selectors()}

    def of(self, selector: AssetSelector) -> "Input":
        return self._inputs[input_name(selector)]

    @cached_property
    def inherited(self) -> Ranges:
        """The earlier collections that a run would take. Under `MinimumCount` or `|`, a run took a part."""
        taken = Ranges()
        if self.earlier:
            taken = self.partition.inherited.model_copy(deep=True)
            runs = RUNS_INHERITED if _has_periods(self.schedule) else 1
            for item in self.store.db.items(Kind.FIRING, self.partition.owner, ascending=False, limit=runs):
                taken.add(Firing.from_item(item).firing)
        for firing in self.dropped.firings.members() if self.dropped else ():
            taken.add(firing)
        return taken

    @property
    def logged(self) -> list[Key] | None:
        """A run would also take the events that a backfill gave the earlier one."""
        taken = self.earlier.events_taken if self.earlier else None
        return taken.logged or None if taken else None

    @cached_property
    def events(self) -> list[AssetEvent]:
        """The events as the run's tasks would get them."""
        partition = self.partition
        taken = Consumed(
            partition_key=partition.partition_key,
            firing=partition.firing,
            inherited=self.inherited,
            logged=self.logged,
        )
        return consumed_events(self.store, partition.dag_id, taken)

    @cached_property
    def lacked_earlier(self) -> Missing | None:
        return lacked_by(self.store, self.earlier) if self.earlier else None

    @cached_property
    def unmet(self) -> list["Input"]:
        """The inputs that keep the DAG's asset condition from holding."""
        unmet = self.schedule.condition.unmet(lambda selector: self.of(selector).is_met)
        return list(dict.fromkeys(map(self.of, unmet)))

    @property
    def missing(self) -> Missing:
        return {each.asset: sorted(each.missing) for each in self.unmet}

    @property
    def progress(self) -> tuple[int, int] | None:
        """Count the keys present and needed in the incomplete windows or, with none, in those begun."""
        inputs = self.unmet or [each for each in self._inputs.values() if each.have]
        rollups = [each for each in inputs if each.window]
        return (sum(each.have for each in rollups), sum(each.needed for each in rollups)) if rollups else None

    @property
    def progress_as_counted(self) -> tuple[int, int] | None:
        """As `progress`, for a partition that waits. It reads no members, so a calendar can afford it."""
        counts = [each for each in (each.as_counted for each in self.unmet) if each]
        return (sum(have for have, _ in counts), sum(needed for _, needed in counts)) if counts else None

    def in_words(self) -> str:
        """Say what the partition lacks, or what a run would take. Empty if there is nothing to count."""
        if self.is_waiting:
            return self.partition.collection.shortfall(
                self.schedule.condition, lambda each: self.of(each).asset
            )
        parts = [
            f"{each.have:,} of the {len(each.window):,} keys of {each.asset}"
            if each.window
            else f"{'no' if each in self.unmet else 'an'} event of {each.asset}"
            for each in self._inputs.values()
            # A user's own window is known only from an event that no run has taken.
            if (each.have or each in self.unmet) and (each.window or not each.is_own_rollup)
        ]
        return f"{'Another' if self.earlier else 'A'} run would take {', and '.join(parts)}." if parts else ""


class Input:
    """What a partition has of one asset or alias in the DAG's condition."""

    def __init__(self, contents: PartitionContents, selector: AssetSelector) -> None:
        self.selector, self._contents, self._partition = selector, contents, contents.partition
        self._name = input_name(selector)
        self._count = contents.partition.collection.inputs.get(self._name)
        self._windows: dict[str, dict[str, str]] = {}

    @cached_property
    def _names(self) -> tuple[str, str]:
        asset = self._contents.assets.find(self.selector)
        return (asset.name, asset.uri) if asset else (self.selector.label, self.selector.label)

    @property
    def asset(self) -> str:
        return self._names[0]

    @cached_property
    def mapper(self) -> PartitionMapper | None:
        """None for a DAG that is not partitioned, and for a user's own mapper."""
        mapper = self._contents.schedule.built_in_mapper(*self._names)
        return None if self._partition.partition_key is None else mapper

    @property
    def is_own_rollup(self) -> bool:
        serialized = self._contents.schedule.mapper_for(*self._names)
        return serialized is not None and serialized["kind"] == "RollupMapper" and self.mapper is None

    def placement(self, upstream_key: str) -> Placement | None:
        """Where an event with that key would count here."""
        with suppress(UnmappableKeyError):
            found = partitions.place(self.mapper, upstream_key, None, self._windows) if self.mapper else []
            return next((each for each in found if each.key == self._partition.partition_key), None)
        return None

    @cached_property
    def _rollup(self) -> tuple[dict[str, str], int]:
        """Each window member's key by its identity, and how many members are needed."""
        contents = self._contents
        if self.mapper:
            # Another asset's mapper may have made this key, and this one never will.
            with suppress(UnmappableKeyError):
                members = partitions.members(self.mapper, self._partition.partition_key or "")
                placed = (self.placement(key) for key in list(members.values())[:2])
                if known := self._count or next(filter(None, placed), None):
                    return members, known.needed
            return {}, 1
        counts = (contents.dropped.inputs if contents.dropped else {}) | self._partition.collection.inputs
        # The window that a worker listed for one asset is that of any other with the same mapper.
        others = [] if contents.schedule.mappers else list(counts.values())
        alike = [counts[self._name]] if self._name in counts else others
        kept = ((contents.store.blobs.value(each.members), each.needed) for each in alike if each.members)
        return next(kept, ({}, 1))

    @cached_property
    def window(self) -> dict[str, str]:
        """A rollup's keys, in order, each with its identity: for a time, the instant. Empty if not known."""
        return {key: identity for identity, key in self._rollup[0].items()}

    @property
    def needed(self) -> int:
        return self._rollup[1]

    @property
    def as_counted(self) -> tuple[int, int] | None:
        """The keys that the open collection has and needs. None outside a rollup."""
        if self._count:
            return None if self._count.size is None else (self._count.have, self._count.needed)
        return (0, self.needed) if self.window else None

    @cached_property
    def _absent(self) -> set[str]:
        """The window's keys for which the run would have no event."""
        contents, taken = self._contents, set[str | None]()
        if contents.inherited and self.mapper:
            # Members would not tell of events that have expired, or that came under another mapper.
            for key in filter(None, self._keys_taken):
                placement = None if key in self.window else self.placement(key)
                taken.add(placement.member if placement else self.window.get(key))
        elif self.window and (contents.inherited or self._count):
            partition, prefix = self._partition, member_prefix(self._name)
            taken = {
                each.member
                for each in contents.store.db.records(Member, Kind.MEMBER, partition.owner, prefix)
                if each.firing == partition.firing or (each.firing or 0) in contents.inherited
            }
        return {key for key, identity in self.window.items() if identity not in taken}

    @property
    def _keys_taken(self) -> set[str | None]:
        events, selects = self._contents.events, self.selector.selects
        return {
            each.partition_key for each in events if selects(each.asset.name, each.asset.uri, each.aliases)
        }

    @property
    def have(self) -> int:
        """Outside a rollup, one event is as good as many."""
        if self.window:
            return len(self.window) - len(self._absent)
        return int(bool(self._count or (self._contents.inherited and self._keys_taken)))

    @cached_property
    def missing(self) -> set[str]:
        """What an earlier run had is not missing, even if its events have expired."""
        lacked = self._contents.lacked_earlier
        if lacked is not None and self.asset not in lacked:
            return set()
        before = set(lacked[self.asset] if lacked else ())
        if not self.window:
            return before if self.is_own_rollup else set()
        return self._absent & before if before else self._absent

    @cached_property
    def is_met(self) -> bool:
        contents = self._contents
        if self._count and self._count.is_met:
            return True
        if not (contents.earlier or contents.dropped):
            return False
        if contents.lacked_earlier is not None and self.asset not in contents.lacked_earlier:
            return True
        if self.window:
            return len(self.window) - len(self.missing) >= self.needed
        if self.is_own_rollup:
            return contents.dropped is not None and self._name in contents.dropped.met
        return bool(self.have)


def complete_events(store: Reader, dag_id: str, consumed: Consumed) -> list[AssetEvent]:
    """The run's events, for a task. It refuses if some have expired, as the task could not tell."""
    events = [] if consumed.lacks_expired_events else consumed_events(store, dag_id, consumed)
    had = {link_owner(event.asset.name) for event in events}
    lacks_logged = consumed.logged == [] or any(key.owner not in had for key in consumed.logged or ())
    if consumed.lacks_expired_events or lacks_logged:
        raise StillairError(
            f"Events of the partition {consumed.partition_key!r} have expired, so this "
            "run's triggering_asset_events would be incomplete. Send all of the partition's events again. To "
            "keep events for longer, raise the stack's EventRetentionDays."
        )
    return events


def consumed_events(store: Reader, dag_id: str, consumed: Consumed) -> list[AssetEvent]:
    """A run's events, oldest first. One that inherits collections gets only the newest event of each key."""
    owner, first = partition_owner(dag_id, consumed.partition_key), consumed.inherited.first_from(0)
    low, high = firing_prefix(consumed.firing if first is None else first), firing_prefix(consumed.firing)
    arrivals = map(Arrival.from_item, store.db.items(Kind.ARRIVAL, owner, low, high + HIGHEST))
    taken = (each for each in arrivals if each.firing == consumed.firing or each.firing in consumed.inherited)
    events = load_events(store, (arrival.event for arrival in taken))
    if consumed.logged:
        logged = load_events(store, (each.event for each in store.db.get_all(LogEntry, consumed.logged)))
        events += [each for each in logged if not any(_replaces(event, each) for event in events)]
    events.sort(key=lambda event: (event.timestamp, event.id))
    if first is None:
        return events
    newest = {(event.asset.name, event.partition_key): event for event in events}
    return sorted(newest.values(), key=lambda event: (event.timestamp, event.id))


def _replaces(event: AssetEvent, other: AssetEvent) -> bool:
    return event.asset.name == other.asset.name and (event.timestamp, event.id) >= (other.timestamp, other.id)


def lacked_by(store: Reader, run: Run) -> Missing:
    """The keys that a run went without, if it was made before its partition was complete."""
    packed = run.consumed.missing if run.consumed else None
    lacked: Missing = store.blobs.value(packed) if packed and not (run.remains and packed.blob) else {}
    return lacked
