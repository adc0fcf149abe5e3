"""Asking for a run, or for a change to one. The scheduler, operators and tasks all come through here."""

from datetime import datetime
from functools import partial

from stillair import exact_json, limits
from stillair.documents import JsonObject
from stillair.engine.claims import Claim
from stillair.engine.params import check_conf
from stillair.engine.planning import fault_in_id
from stillair.engine.run_types import refuse_unless_allowed
from stillair.engine.serialized import SerializedDag
from stillair.engine.states import RunType, TaskState
from stillair.engine.tries import RunFacts
from stillair.errors import NotFoundError, StillairError
from stillair.records.backfills import LatestRun, latest_run_write
from stillair.records.dags import DagHead
from stillair.records.gates import Gate
from stillair.records.items import CHECK_AFTER, Write
from stillair.records.keys import Key
from stillair.records.messages import Wake
from stillair.records.runs import Amendment, DateClaim, Run, date_key, run_key
from stillair.rules.runs.deadlines import plan_deadlines
from stillair.rules.runs.slots import ITEMS_PER_GATE, Slots
from stillair.store.stack import Store

# A run's item is written at every step, so only a small conf is kept in it.
INLINE_CONF_BYTES = 512
PENDING_AMENDMENTS = 20
# For `Amendment.others`.
CLEAR_ALL = dict.fromkeys(TaskState, TaskState.NONE)


class RunIdError(StillairError):
    """A run cannot be given that id."""


def run_claim(run: Run, max_active_runs: int) -> Claim:
    return Claim(run.gate, limit=run.backfill.max_active_runs if run.backfill else max_active_runs)


def creation_writes(
    store: Store, run: Run, max_active_runs: int, gate: Gate | None = None, latest: LatestRun | None = None
) -> list[Write]:
    """Store a new run with a slot, or among the waiters. They fail if its id or logical date is taken.

    Given its partition's `latest` as read, they also fail if that partition has had another run since.
    """
    facts, check_at = run.facts, store.runtime.now() + CHECK_AFTER
    run.queued_at = store.runtime.now()
    # From the clock, so that nothing meant for a deleted run of the same id can pass for this one's.
    run.progress.last_attempt = int(check_at.timestamp() * 1000)
    plan_deadlines(store, run, store.runtime.now())
    slots = Slots(store, run, [gate] if gate else [])
    if slots.try_take([run_claim(run, max_active_runs)], priority=0):
        run.check_at = check_at
    writes = slots.writes(ITEMS_PER_GATE, check_at)
    if facts.logical_date:
        writes.append(
            DateClaim(dag_id=facts.dag_id, logical_date=facts.logical_date, run_id=facts.run_id).save()
        )
    if facts.partition_key:
        writes.append(latest_run_write(facts, latest))
    return [run.save(), *writes]


def run_in_the_way(store: Store, run: Run) -> str | None:
    """The id of a run that has this one's id or logical date."""
    date = run.facts.logical_date
    claims = [date_key(run.facts.dag_id, date)] if date else []
    found = store.db.read([run.key, *claims])
    if run.key in found:
        return run.facts.run_id
    return next((DateClaim.from_item(found[key]).run_id for key in claims if key in found), None)


def create_run(
    store: Store,
    head: DagHead,
    facts: RunFacts,
    conf: JsonObject,
    depth: int = 0,
    *,
    user: str | None = None,
    note: str | None = None,
) -> str | None:
    """Create and wake a run that someone asked for. Returns the id of a run that is in the way, if any."""
    dag = store.dag(head.version.dag_hash)
    if head.is_retired:
        raise StillairError(f"The DAG {head.dag_id!r} has been removed. Publish it again to run it.")
    refuse_unless_allowed(dag, facts.run_type)
    _check_id(store, dag, facts)
    conf = exact_json.checked("conf", conf, limits.CONF_BYTES)
    check_conf(dag.params, conf)
    blobs = store.blobs.of(run_key(facts.dag_id, facts.run_id))
    packed = blobs.pack(conf, INLINE_CONF_BYTES) if conf else None

    def create() -> str | None:
        run = Run(facts=facts, version=head.version, conf=packed, depth=depth, user=user, note=note)
        if other := run_in_the_way(store, run):
            return other
        # Even if it only waits: the scheduler alone knows the settings' deadlines.
        run.check_at = store.runtime.now() + CHECK_AFTER
        store.db.commit(*creation_writes(store, run, dag.max_active_runs))
        store.queues.wake([Wake(key=run.key)])
        return None

    return store.db.until_won(create)


def _check_id(store: Store, dag: SerializedDag, facts: RunFacts) -> None:
    limits.check_id("run id", facts.run_id)
    if not (fault := fault_in_id(dag, facts)):
        return
    # A task may name any run that exists, to clear it or to skip.
    if facts.run_type is RunType.MANUAL or not store.db.get(Run, run_key(facts.dag_id, facts.run_id)):
        raise RunIdError(f"The run id {facts.run_id!r} cannot be used. {fault}")


def refuse_if_expired(run: Run) -> None:
    if run.remains:
        fix = "Send its events again." if run.consumed else "Clear the whole run to run it again."
        raise StillairError(f"The run {run.facts.run_id} has expired, and its tasks' results are gone. {fix}")


def amendment_write(run: Run, amendment: Amendment, now: datetime) -> Write:
    if len(run.amendments) >= PENDING_AMENDMENTS:
        raise StillairError(
            f"The run {run.facts.run_id} has many changes still to be applied. Try again shortly."
        )
    if (amendment.others != CLEAR_ALL or run.consumed) and not run.amendments:
        refuse_if_expired(run)
    run.amendments = [*run.amendments, amendment]
    run.check_at = min(run.check_at or now + CHECK_AFTER, now + CHECK_AFTER)
    return run.save()


def amend(store: Store, key: Key, amendment: Amendment) -> None:
    """Store a change for the scheduler to apply. It is done when the run's `amendments` is empty again."""
    store.db.until_won(partial(_add_amendment, store, key, amendment))
    store.queues.wake([Wake(key=key)])


def _add_amendment(store: Store, key: Key, amendment: Amendment) -> None:
    run = store.db.get(Run, key)
    if run is None:
        raise NotFoundError(f"The DAG {key.owner!r} has no run {key.name!r}.")
    store.db.transact(amendment_write(run, amendment, store.runtime.now()))
