"""The asset events that a consumer has yet to take in Airflow: finding them, and bringing them here.

These are the queued events of a condition such as `a & b`, and the events of its partitions that wait. They
go to that consumer alone, and only to the partitions that wait, so nothing runs again. A consumer that is
paused in Airflow gets its events too.

An event from a task that ended after the switch had paused its consumer is brought, though Airflow did not
queue it. One that the consumer missed while someone else had paused it is left out, since it does not count
in Airflow either. The API does not say which events came through an alias, so all of the queued asset's
count.

Waiting partitions are read from `/ui/partitioned_dag_runs`, which Airflow serves for its own pages and may
change. Airflow 2 gives its queue from 2.9 on. The events stay queued in Airflow, so they are still there if
you unpause the DAG there.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from itertools import takewhile

from stillair import exact_json, limits
from stillair.actions.evaluating import find_routes
from stillair.actions.stale_dependencies import new_replay
from stillair.documents import Document, JsonObject, Payload, digest
from stillair.engine.partitions.collecting import inputs_fed_by
from stillair.engine.serialized import AssetSchedule
from stillair.errors import NotFoundError, StillairError
from stillair.events.assets import AssetEvent, EventSource, SerializedAsset
from stillair.operations.cutover.airflow import Airflow
from stillair.operations.cutover.replies import TheirEvent, TheirPartition
from stillair.records.assets import AssetDirectory
from stillair.records.deliveries import Consumer, Route
from stillair.records.events import event_key, event_writes, stored_event
from stillair.records.keys import Kind
from stillair.records.messages import Wake
from stillair.records.partitions import Arrival, Partition, firing_prefix, partition_owner
from stillair.secrets.masking import MASK
from stillair.store.database import LostRaceError
from stillair.store.stack import Store

ID_PREFIX = "airflow-"
BEGINNING = datetime(1970, 1, 1, tzinfo=UTC)
# Airflow stores a partition's first event just before the partition.
FIRST_EVENT_LEAD = timedelta(minutes=10)

NO_EVENT = "Airflow counts these as arrived, and its API gives no event for them. Send them again here"
NO_INPUT = "The DAG's schedule here does not take these events, so they are left out"
MASKED = "Airflow's API hides values in the extras of these events, so they have *** in their place"
NO_EXTRA = "The extras of these events are past the limits, and are left out"
BY_ALIAS = "Airflow's API does not say which events came through an alias, so all of these count as its own"
NO_DATE = "The runs that emitted these events are gone from Airflow, so the events have no partition_date"

# How long the scheduler gets to admit the events, which is enough for it to make up for a lost wake.
ADMITTING_SECONDS = 180
LOOK_SECONDS = 0.2


class Waiting(Document):
    # Null for a consumer that is not partitioned, and for events that came after its pause.
    partition_key: str | None
    # How many events wait, by asset.
    events: dict[str, int]


@dataclass
class Owed:
    event: AssetEvent
    # The consumer's partitions that wait with the event; any other has had its run. None stands for all.
    keys: set[str] | None


class Backlog:
    def __init__(self, store: Store, airflow: Airflow, dag_id: str, schedule: AssetSchedule) -> None:
        self._airflow, self._dag_id, self._schedule = airflow, dag_id, schedule
        self._directory = AssetDirectory(store)
        self._asset = cache(airflow.asset)
        self._source_run = cache(airflow.run)
        self.owed: dict[str, Owed] = {}
        # The events that cannot be brought whole, by the sentence that says why.
        self.losses: dict[str, set[str]] = {}

    @property
    def waiting(self) -> list[Waiting]:
        counts: dict[str | None, Counter[str]] = {}
        for each in self.owed.values():
            for key in sorted(each.keys) if each.keys else [None]:
                counts.setdefault(key, Counter())[each.event.asset.name] += 1
        return [Waiting(partition_key=key, events=counts[key]) for key in sorted(counts, key=str)]

    def read_what_waits(self) -> None:
        if self._schedule.is_partitioned:
            self._read_partitions(self._airflow.pending_partitions(self._dag_id))
        else:
            self._read_queue()

    def read_missed(self, after: datetime) -> None:
        """Airflow queues nothing for a DAG that is paused, though a producer's last tasks still emit."""
        for theirs in self._since(after):
            is_of_a_kind = (theirs.partition_key is not None) == self._schedule.is_partitioned
            if is_of_a_kind and not theirs.runs_of(self._dag_id) and self._feeds(self._bare(theirs)):
                self._owe(theirs, None)

    def _read_queue(self) -> None:
        """The queue names only assets. A run would take their events since the last one."""
        queued = list(map(self._asset, self._airflow.queued_assets(self._dag_id)))
        last_run = self._airflow.last_asset_run_at(self._dag_id) if queued else None
        for asset in queued:
            floor = max(last_run or BEGINNING, asset.consumed_since(self._dag_id) or BEGINNING)
            untaken = takewhile(lambda each: not each.runs_of(self._dag_id), self._since(floor, asset.id))
            events = [each for each in untaken if each.partition_key is None]
            for theirs in events:
                self._owe(theirs, None)
            if not events:
                self._note(NO_EVENT, asset.label)

    def _read_partitions(self, partitions: list[TheirPartition]) -> None:
        wanted: dict[int, dict[str, list[TheirPartition]]] = {}
        for partition in partitions:
            for each in partition.assets:
                for key in each.received_keys:
                    wanted.setdefault(each.asset_id, {}).setdefault(key, []).append(partition)
                if each.mapper_error:
                    self._note(NO_EVENT, f"any of {each.asset_name} for {partition.partition_key}")
        for asset_id, by_key in wanted.items():
            asset = self._asset(asset_id)
            first = min(each.created_at for own in by_key.values() for each in own)
            lacking = {(key, each.partition_key) for key, own in by_key.items() for each in own}
            for theirs in self._since(first - FIRST_EVENT_LEAD, asset.id):
                taken_for = theirs.runs_of(self._dag_id)
                for partition in by_key.get(theirs.partition_key or "", ()):
                    is_in_time = theirs.timestamp > partition.created_at - FIRST_EVENT_LEAD
                    if is_in_time and partition.partition_key not in taken_for:
                        self._owe(theirs, partition.partition_key)
                        lacking.discard((str(theirs.partition_key), partition.partition_key))
            for key, _ in lacking:
                self._note(NO_EVENT, f"{asset.label} {key}")

    def _since(self, floor: datetime, asset_id: int | None = None) -> Iterable[TheirEvent]:
        return takewhile(lambda each: each.timestamp > floor, self._airflow.events(asset_id))

    def _owe(self, theirs: TheirEvent, key: str | None) -> None:
        event = self._bare(theirs)
        if not self._feeds(event):
            self._note(NO_INPUT, theirs.label)
            return
        if event.id not in self.owed:
            event.extra, event.partition_date = self._extra(theirs), self._partition_date(theirs)
            if not self._feeds(event.model_copy(update={"aliases": []})):
                self._note(BY_ALIAS, event.asset.name)
            self.owed[event.id] = Owed(event, None if key is None else set())
        if key and (keys := self.owed[event.id].keys) is not None:
            keys.add(key)

    def _feeds(self, event: AssetEvent) -> bool:
        return bool(inputs_fed_by(self._schedule.condition, event))

    def _bare(self, theirs: TheirEvent) -> AssetEvent:
        """The event without its extra. The id is derived, so each consumer and each repeat finds the same."""
        asset = self._asset(self._airflow.asset_of(theirs))
        try:
            known = self._directory.resolve(asset.label)
        except NotFoundError:
            known = SerializedAsset(name=asset.label, uri=asset.uri)
        source = theirs.model_dump(include={f"source_{name}" for name in EventSource.model_fields})
        named = {name.removeprefix("source_"): value for name, value in source.items() if value is not None}
        return AssetEvent(
            id=f"{ID_PREFIX}{theirs.id}-{digest(asset.uri, theirs.timestamp.isoformat(), length=8)}",
            asset=known,
            timestamp=theirs.timestamp,
            partition_key=theirs.partition_key,
            source=EventSource(**named) if named.keys() >= {"dag_id", "run_id", "task_id"} else None,
            aliases=[each.name for each in asset.aliases],
        )

    def _extra(self, theirs: TheirEvent) -> JsonObject:
        try:
            extra: JsonObject = exact_json.checked("extra", theirs.extra or {}, limits.EXTRA_BYTES)
        except StillairError:
            self._note(NO_EXTRA, theirs.label)
            return {}
        if _has_mask(extra):
            self._note(MASKED, theirs.label)
        return extra

    def _partition_date(self, theirs: TheirEvent) -> datetime | None:
        """An event that has its run's key has that run's date, which the API gives only with the run."""
        if not (theirs.partition_key and theirs.source_dag_id and theirs.source_run_id):
            return None
        if (run := self._source_run(theirs.source_dag_id, theirs.source_run_id)) is None:
            self._note(NO_DATE, theirs.label)
        return run.partition_date if run and run.partition_key == theirs.partition_key else None

    def _note(self, loss: str, name: str) -> None:
        self.losses.setdefault(loss, set()).add(name)


def deliver(store: Store, dag_id: str, owed: Collection[Owed]) -> bool:
    """Give this DAG alone the events, and say whether all count by now. A repeat adds nothing."""
    if not owed:
        return True
    runtime, events = store.runtime, sorted((each.event for each in owed), key=lambda each: each.timestamp)
    stored = store.db.read(event_key(each.id) for each in events)
    runtime.parallel([partial(_keep, store, each) for each in events if event_key(each.id) not in stored])
    batch = new_replay(store, dag_id, [each.id for each in events])
    if keys := {each.event.id: sorted(each.keys) for each in owed if each.keys}:
        batch.only_keys = store.blobs.of(batch.key).pack(keys)
    store.db.transact(batch.save())
    store.queues.wake([Wake(key=batch.key)])
    give_up_at = runtime.elapsed() + ADMITTING_SECONDS
    while store.db.read([batch.key]):
        if runtime.elapsed() > give_up_at:
            return False
        runtime.sleep(LOOK_SECONDS)
    return True


def misplaced(store: Store, consumer: Consumer, owed: Collection[Owed]) -> set[str]:
    """Events that the mapper here does not send where Airflow's did. A custom mapper is not asked."""
    routes = [Route(each.event, Payload()) for each in owed]
    find_routes(store, consumer, routes, None, is_first_delivery=False)
    return {
        f"{each.event.asset.name} {each.event.partition_key}"
        for each, route in zip(owed, routes, strict=True)
        if route.answer.refusal
        or (route.answer.placements and (each.keys or set()) - {one.key for one in route.answer.placements})
    }


def outdated(store: Store, dag_id: str, owed: Collection[str]) -> list[Partition]:
    """The partitions that wait with an event from an earlier switch which Airflow has taken since."""

    def is_outdated(partition: Partition) -> bool:
        owner, prefix = partition_owner(dag_id, partition.partition_key), firing_prefix(partition.firing)
        ids = (each.event_id for each in store.db.records(Arrival, Kind.ARRIVAL, owner, prefix))
        return any(each.startswith(ID_PREFIX) and each not in owed for each in ids)

    partitions = store.db.records(Partition, Kind.PARTITION, dag_id)
    return [each for each in partitions if each.collection.inputs and is_outdated(each)]


def _has_mask(value: object) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return (isinstance(value, str) and MASK in value) or any(map(_has_mask, inner))


def _keep(store: Store, event: AssetEvent) -> None:
    stored = stored_event(store.blobs, event)
    stored.kept_since = store.runtime.now()
    with suppress(LostRaceError):  # Another consumer's move has stored it.
        store.db.commit(*event_writes(event, stored))
