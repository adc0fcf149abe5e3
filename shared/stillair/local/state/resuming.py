"""Getting a remembered stack's work going at once. Left alone, it would wait for its checks and leases."""

from datetime import datetime
from functools import partial

from stillair.local.containers.docker import Docker
from stillair.operations.backups.suspending import change_parallelism
from stillair.operations.dags.state import live_heads, runs_due_at_unpause
from stillair.operations.publishing.sources import stop_reparsing
from stillair.records.containers.record import Container
from stillair.records.gates import Gate
from stillair.records.keys import Key, Kind
from stillair.records.messages import Wake
from stillair.records.runs import Run
from stillair.records.sources import Source, files_of, source_key
from stillair.store.stack import Store


def resume(store: Store) -> None:
    """Call this while nothing is delivered."""
    now = store.runtime.now()
    change_parallelism(store, _without_a_backups_lease)
    keys = [key for due, key in store.db.due() if key.kind is Kind.RUN or not due.is_timer or due.at <= now]
    preparations = {Kind.RUN: _check_run, Kind.GATE: _end_granting, Kind.CONTAINER: _forget_container}
    for key in keys:
        if prepare := preparations.get(key.kind):
            store.db.until_won(partial(prepare, store, key, now))
    store.queues.wake(Wake(key=key) for key in keys)


def missed_runs(store: Store) -> dict[str, tuple[int, bool]]:
    """By DAG, how many runs its schedule is about to catch up on, and whether that is all of them."""
    now = store.runtime.now()
    late = [head for head in live_heads(store) if head.takes_new_runs and head.due_at and head.due_at <= now]
    due = {head.dag_id: runs_due_at_unpause(store, head) or ([], True) for head in late}
    return {dag_id: (len(runs), is_all) for dag_id, (runs, is_all) in due.items() if len(runs) > 1}


def forget_files(store: Store, source: str) -> None:
    """Publishing only some DAGs leaves the source's earlier files, whose next parse would bring old code."""
    if stored := store.db.get(Source, source_key(source)):
        stop_reparsing(store, source, {file.name for file in files_of(store, stored)})


def _without_a_backups_lease(gate: Gate) -> Gate | None:
    is_leased = gate.suspension and not gate.suspension.is_for_a_restore
    return gate.model_copy(update={"suspension": None}) if is_leased else None


def _check_run(store: Store, key: Key, now: datetime) -> None:
    """Only at its check does a run look at the tasks whose messages or wakes were lost."""
    run = store.db.get(Run, key)
    if run and run.check_at and run.check_at > now:
        run.check_at, run.polled_until = now, None
        store.db.commit(run.save())


def _end_granting(store: Store, key: Key, now: datetime) -> None:
    """Wakes are dropped for as long as a scheduler says that it admits the gate's waiters."""
    gate = store.db.get(Gate, key)
    if gate and gate.is_being_granted(now):
        gate.granting_until = None
        store.db.commit(gate.save())


def _forget_container(store: Store, key: Key, now: datetime) -> None:
    """The stand-in for ECS remembers nothing. One that had ended keeps its result, and others start anew."""
    if not (container := store.db.get(Container, key)):
        return
    if container.state != "stopped":
        if container.task:
            # A kill leaves it running, with nobody to hear how it ends.
            Docker(f"stillair-{container.task.rpartition('/')[2]}", {}).remove()
        container.state, container.task, container.launches = "waiting", None, container.launches + 1
    container.definition = container.look_at = None
    container.is_held, container.is_asked_for, container.due_at = False, False, now
    store.db.commit(container.save())
