"""Deleting a DAG and its history.

Each item goes before the one through which it is found, and the head goes last, so a delete that is cut
short can be repeated.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import chain, islice

from stillair.actions.downstream import Downstream
from stillair.actions.ending import is_stuck, mark_run
from stillair.actions.installing import Installer
from stillair.actions.stale_dependencies import unmark_downstream
from stillair.documents import Document
from stillair.engine.states import RunState
from stillair.errors import ConflictError, StillairError
from stillair.operations.dags.state import read_head
from stillair.operations.publishing.sources import note_change
from stillair.operations.runs.amending import await_runs
from stillair.records.contents import still_waiting
from stillair.records.dags import DagHead, readmission_key
from stillair.records.deliveries import delivery_key, missed_by
from stillair.records.events import REJECTED
from stillair.records.health import failed_run_keys
from stillair.records.history import job_keys
from stillair.records.items import ITEMS_PER_TRANSACTION
from stillair.records.keys import Key, Kind
from stillair.records.messages import Wake
from stillair.records.partitions import Arrival, Partition
from stillair.records.runs import Amendment, Run, date_key, states_when_ended
from stillair.records.staleness import period_timer_key
from stillair.store.blobs import FRESH_VALUE
from stillair.store.stack import Store

FAIL = Amendment(
    others=states_when_ended(RunState.FAILED),
    outcome=RunState.FAILED,
    reason="The run was marked failed by an operator who deleted its DAG.",
)


class Deletion(Document):
    dag_id: str
    source: str
    versions: int
    runs: int
    unfinished_runs: int
    backfills: int
    waiting_partitions: int


def plan_deletion(store: Store, dag_id: str) -> Deletion:
    head = read_head(store, dag_id)
    states = [run.state for run in store.db.records(Run, Kind.RUN, dag_id)]
    partitions = store.db.records(Partition, Kind.PARTITION, dag_id)
    return Deletion(
        dag_id=dag_id,
        source=head.source,
        versions=len(_keys(store, Kind.VERSION, dag_id)),
        runs=len(states),
        unfinished_runs=sum(not state.is_finished for state in states),
        backfills=len(_keys(store, Kind.BACKFILL, dag_id)),
        waiting_partitions=len(still_waiting(store, (each for each in partitions if each.is_open))),
    )


def delete_small_dag(store: Store, dag_id: str, most: int, seconds: float) -> None:
    """To be quick, this refuses a DAG with a running run, or with over `most` runs or partitions."""
    fix = f"run: stillair dags delete {dag_id}"
    runs, partitions = (
        list(store.db.items(kind, dag_id, limit=most + 1)) for kind in (Kind.RUN, Kind.PARTITION)
    )
    for name, items in {"runs": runs, "partitions": partitions}.items():
        if len(items) > most:
            raise ConflictError(f"The DAG has over {most} {name}, too many to delete from here, so {fix}")
    if any(Run.from_item(item).state is RunState.RUNNING for item in runs):
        raise ConflictError(f"The DAG has a run that is running. Mark that as failed, or {fix}")
    if not apply_deletion(store, plan_deletion(store, dag_id), seconds):
        raise ConflictError("The DAG is removed, and its runs are still ending. Delete it again soon.")


def apply_deletion(store: Store, deletion: Deletion, seconds: float) -> bool:
    """Returns False if tasks are still running after that time. The DAG is then retired, with its runs."""
    dag_id = deletion.dag_id
    store.db.until_won(partial(Installer(store).retire, dag_id))
    note_change(store, deletion.source)
    remove = partial(_remove, store, dag_id)
    backfills = list(store.db.items(Kind.BACKFILL, dag_id))
    remove([*(item.key for item in backfills), readmission_key(dag_id)])
    store.blobs.delete_bases(item.stored_base for item in backfills)
    # A run may yet come to need any value that is newer than this, so those go only after its item.
    fresh_from = store.runtime.now() - FRESH_VALUE
    # This repeats, because a scheduler that read the head before it was retired may still add a run.
    while runs := list(store.db.records(Run, Kind.RUN, dag_id)):
        if not _bring_to_rest(store, runs, seconds):
            return False
        _remove_runs(store, dag_id, runs, fresh_from)
    for partition in store.db.records(Partition, Kind.PARTITION, dag_id):
        if partition.stale:
            store.db.until_won(partial(_drop_stale_dependencies, store, partition.key))
    remove([period_timer_key(dag_id), *_keys(store, Kind.REVIEW, dag_id)])
    partitions = list(store.db.records(Partition, Kind.PARTITION, dag_id))
    remove(_event_keys(store, dag_id, partitions))
    store.blobs.delete_bases(partition.stored_base for partition in partitions)
    remove([*_keys(store, Kind.LATEST, dag_id), *failed_run_keys(store, dag_id)])
    remove(_keys(store, Kind.VERSION, dag_id))
    store.db.until_won(lambda: store.db.commit(_retired_head(store, dag_id).delete()))
    note_change(store, deletion.source)
    return True


def _bring_to_rest(store: Store, runs: list[Run], seconds: float) -> bool:
    """A run that is deleted with its slots would never give them back."""
    live = [run for run in runs if not _will_have_ended(run) or is_stuck(store, run)]
    store.runtime.parallel([partial(mark_run, store, run.key, FAIL) for run in live])
    return not await_runs(store, [run.key for run in runs if run.is_busy], lambda run: run.is_busy, seconds)


def _will_have_ended(run: Run) -> bool:
    """Whether the run has ended, or an earlier deletion has already asked for that."""
    if not run.amendments:
        return run.state.is_finished
    return run.amendments[-1].model_copy(update={"reason": FAIL.reason}) == FAIL


def _drop_stale_dependencies(store: Store, key: Key) -> None:
    """Partitions that were built from this one then stay stale only for their other sources."""
    partition = store.db.get(Partition, key)
    if partition and partition.stale:
        store.queues.wake([Wake(key=key) for key in unmark_downstream(store, partition, Downstream())])


def _remove_runs(store: Store, dag_id: str, runs: list[Run], fresh_from: datetime) -> None:
    # A few runs go at a time, so that a delete which is cut short leaves few values behind.
    for start in range(0, len(runs), ITEMS_PER_TRANSACTION):
        batch = runs[start : start + ITEMS_PER_TRANSACTION]
        jobs: list[list[Key]] = store.parallel([partial(list, job_keys(store, run.key)) for run in batch])
        _remove(store, dag_id, chain.from_iterable(jobs))
        left = store.parallel(
            [partial(store.blobs.of(run.key).delete_older_than, fresh_from, run.own_values) for run in batch]
        )
        _remove(store, dag_id, (key for run in batch for key in _own_keys(run)))
        for run, values in zip(batch, left, strict=True):
            store.blobs.of(run.key).delete(values)


def _own_keys(run: Run) -> Iterator[Key]:
    if run.facts.logical_date:
        yield date_key(run.facts.dag_id, run.facts.logical_date)
    yield run.key


def _event_keys(store: Store, dag_id: str, partitions: list[Partition]) -> Iterator[Key]:
    """The DAG's deliveries and partitions. The events themselves belong to their assets, and stay."""
    yield from store.db.listed("partitions", missed_by(dag_id))
    ours = delivery_key("", dag_id).name
    rejected = store.db.listed("partitions", REJECTED)
    yield from (key for key in rejected if key.kind is Kind.DELIVERY and key.name.startswith(ours))
    for partition in partitions:
        for arrival in store.db.records(Arrival, Kind.ARRIVAL, partition.owner):
            yield from (delivery_key(arrival.event_id, dag_id, partition.partition_key), arrival.key)
        yield from _keys(store, Kind.STALE_DEPENDENCY, partition.owner)
        yield from _keys(store, Kind.MEMBER, partition.owner)
        yield from _keys(store, Kind.FIRING, partition.owner)
        yield partition.key


def _keys(store: Store, kind: Kind, owner: str) -> list[Key]:
    return [item.key for item in store.db.items(kind, owner)]


def _remove(store: Store, dag_id: str, keys: Iterable[Key]) -> None:
    def commit(batch: set[Key]) -> None:
        store.db.delete_all(sorted(batch), _retired_head(store, dag_id))

    remaining = iter(keys)
    while batch := set(islice(remaining, ITEMS_PER_TRANSACTION - 1)):
        store.db.until_won(partial(commit, batch))


def _retired_head(store: Store, dag_id: str) -> DagHead:
    head = read_head(store, dag_id)
    if not head.is_retired:
        raise StillairError(
            f"The DAG {dag_id!r} was published again during its deletion, which has stopped part of the way. "
            "Remove it from its folder, and delete it again."
        )
    return head
