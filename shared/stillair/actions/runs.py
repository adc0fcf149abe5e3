"""Asking for a run, or for a change to one. The scheduler, operators and tasks all come through here."""

from datetime import datetime
from functools import partial

from stillair import exact_json, limits
from stillair.documents import JsonObject
from stillair.engine.params import check_conf
from stillair.engine.planning import refuse_unless_allowed, why_id_is_invalid
from stillair.engine.serialized import SerializedDag
from stillair.engine.states import RunType
from stillair.engine.tries import RunFacts
from stillair.errors import NotFoundError, StillairError
from stillair.records.dags import DagHead
from stillair.records.items import CHECK_AFTER, Write
from stillair.records.keys import Key
from stillair.records.messages import Wake
from stillair.records.runs import CLEAR_ALL, Amendment, DateClaim, Run, date_key, run_key
from stillair.records.sources import version_in_force
from stillair.rules.known import Known
from stillair.rules.plan import Plan
from stillair.rules.runs.creating import creation_writes
from stillair.store.executor import Executor
from stillair.store.stack import Store

# A run's item is written at every step, so only a small conf is kept in it.
INLINE_CONF_BYTES = 512
PENDING_AMENDMENTS = 20


class RunIdError(StillairError):
    """A run cannot be given that id."""


def _run_in_the_way(store: Store, facts: RunFacts) -> str | None:
    """The id of a run that has this one's id or logical date."""
    own = run_key(facts.dag_id, facts.run_id)
    claims = [date_key(facts.dag_id, facts.logical_date)] if facts.logical_date else []
    found = store.db.read([own, *claims])
    if own in found:
        return facts.run_id
    return next((DateClaim.from_item(found[key]).run_id for key in claims if key in found), None)


def create_run(
    store: Store,
    head: DagHead,
    facts: RunFacts,
    conf: JsonObject,
    depth: int = 0,
    *,
    is_id_given: bool,
    user: str | None = None,
    note: str | None = None,
) -> str | None:
    """Create and wake a run that someone asked for. Returns the id of another run in its way, if any.

    An id that was not given was made for this request, so a run that has it is this very one: the request
    is a repeat, or its write landed and the reply was lost.
    """
    dag = store.dag(head.version.dag_hash)
    if head.is_retired:
        raise StillairError(f"The DAG {head.dag_id!r} has been removed. Publish it again to run it.")
    refuse_unless_allowed(dag, facts.run_type)
    _check_id(store, dag, facts)
    conf = exact_json.checked("conf", conf, limits.CONF_BYTES)
    check_conf(dag.params, conf)
    blobs = store.blobs.of(run_key(facts.dag_id, facts.run_id))
    packed = blobs.pack(conf, INLINE_CONF_BYTES) if conf else None

    def plan_creation(known: Known) -> Plan:
        version = version_in_force(known, head)
        run = Run(facts=facts, version=version, conf=packed, depth=depth, user=user, note=note)
        run.note_by = user if note else None
        # Even a run that waits for a slot gets a check, as only the scheduler has the settings' deadlines.
        run.check_at = known.next_check
        plan = Plan(wakes=[Wake(key=run.key)])
        plan.commit(*creation_writes(known, plan, run, dag.max_active_runs))
        return plan

    def create() -> str | None:
        if not (other := _run_in_the_way(store, facts)):
            Executor(store).follow(plan_creation)
        return None if other == facts.run_id and not is_id_given else other

    return store.db.until_won(create)


def _check_id(store: Store, dag: SerializedDag, facts: RunFacts) -> None:
    limits.check_id("run id", facts.run_id)
    if not (fault := why_id_is_invalid(dag, facts)):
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
    """Store a change for the scheduler to apply. The run's `amendments` is empty once that is done."""
    store.db.until_won(partial(_add_amendment, store, key, amendment))
    store.queues.wake([Wake(key=key)])


def _add_amendment(store: Store, key: Key, amendment: Amendment) -> None:
    run = store.db.get(Run, key)
    if run is None:
        raise NotFoundError(f"The DAG {key.owner!r} has no run {key.name!r}.")
    store.db.transact(amendment_write(run, amendment, store.runtime.now()))
