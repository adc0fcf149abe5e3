"""Finding the partitions that were built from a partition's runs."""

from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from stillair.actions.evaluating import find_routes
from stillair.documents import Payload
from stillair.engine.states import RunState, TaskState
from stillair.events.assets import AssetEvent
from stillair.records.assets import AssetDirectory
from stillair.records.dags import DagHead, dag_key
from stillair.records.deliveries import Consumer, Delivery, Route
from stillair.records.events import EventBatch, StoredEvent, batch_for, emitted_id, event_key
from stillair.records.history import all_jobs
from stillair.records.keys import Key, Kind
from stillair.records.partitions import Firing, partition_owner
from stillair.records.runs import Run, run_key
from stillair.records.staleness import PartitionRef
from stillair.store.stack import Store

# While the latest run has not succeeded, the partitions downstream were built from an earlier one.
RUNS_SEARCHED = 5


@dataclass
class Downstream:
    partitions: set[PartitionRef] = field(default_factory=set)
    # The DAGs that missed or rejected one of the events.
    not_reached: set[str] = field(default_factory=set)
    # By DAG, the ids of the events that it missed.
    missed: dict[str, list[str]] = field(default_factory=dict)
    # Some events are still on their way, or a worker has yet to say where they go.
    is_unsettled: bool = False


def downstream_of(store: Store, latest: Run, asker: Key | None) -> Downstream:
    """A user's own mapper is run by a worker, which then wakes `asker`. With none, it is not run."""
    found, facts = Downstream(), latest.facts
    if not any(task.outlets for task in store.dag(latest.version.dag_hash).tasks):
        return found
    for run in [latest] if latest.state is RunState.SUCCESS else [latest, *_earlier_runs(store, latest)]:
        if run.remains is None:
            _add_deliveries(store, run, found)
        if run.remains or (run.progress.generation and run.state is not RunState.SUCCESS):
            # An expired or cleared run no longer says what it emitted, so the mappers are asked.
            _add_by_mappers(store, run, found, asker)
        if run.state is RunState.SUCCESS:
            break
    found.partitions.discard(PartitionRef(facts.dag_id, facts.partition_key or ""))
    return found


def _earlier_runs(store: Store, latest: Run) -> list[Run]:
    facts = latest.facts
    owner = partition_owner(facts.dag_id, facts.partition_key)
    firings = map(Firing.from_item, store.db.items(Kind.FIRING, owner, ascending=False, limit=RUNS_SEARCHED))
    keys = [run_key(facts.dag_id, each.run_id) for each in firings if each.run_id != facts.run_id]
    return store.db.get_all(Run, keys)


def _add_deliveries(store: Store, run: Run, found: Downstream) -> None:
    db, event_ids = store.db, []
    for job in all_jobs(store, run.key).values():
        if job.state is TaskState.SUCCESS and (emissions := job.result.emissions):
            batch, count = batch_for(run.facts, job.key.name, job.attempt), len(store.blobs.value(emissions))
            event_ids += [emitted_id(batch, number) for number in range(count)]
            # This is read before the deliveries, so that one made in between is not overlooked.
            if count == 1:
                stored = db.get(StoredEvent, event_key(event_ids[-1]))
                found.is_unsettled |= bool(stored and stored.due_at)
            else:
                batches = db.records(EventBatch, Kind.EVENT_BATCH, batch)
                found.is_unsettled |= any(each.phase == "admit" for each in batches)

    def deliveries_of(event_id: str) -> list[Delivery]:
        return list(db.records(Delivery, Kind.DELIVERY, event_id))

    for each in chain(*store.parallel([partial(deliveries_of, event_id) for event_id in event_ids])):
        if each.outcome == "missed":
            found.missed.setdefault(each.dag_id, []).append(each.event_id)
        if each.outcome in ("missed", "rejected"):
            found.not_reached.add(each.dag_id)
        elif each.downstream_key and not each.has_moved:
            found.partitions.add(PartitionRef(each.dag_id, each.downstream_key))


def _add_by_mappers(store: Store, run: Run, found: Downstream, asker: Key | None) -> None:
    directory, facts = AssetDirectory(store), run.facts
    outlets = (
        directory.find(each) for task in store.dag(run.version.dag_hash).tasks for each in task.outlets
    )
    for asset in {asset.name: asset for asset in outlets if asset}.values():
        event = AssetEvent(
            id="",
            asset=asset,
            timestamp=facts.run_after,
            partition_key=facts.partition_key,
            partition_date=facts.partition_date,
        )
        for head in store.db.get_all(DagHead, list(map(dag_key, directory.consumers(event)))):
            route, consumer = Route(event, Payload()), Consumer.of(store, head)
            if not find_routes(store, consumer, [route], asker, is_first_delivery=False):
                found.is_unsettled |= asker is not None
            found.partitions |= {
                PartitionRef(head.dag_id, each.key) for each in route.answer.placements if each.key
            }
