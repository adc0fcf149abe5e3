"""Turning what a partition has collected into a run.

`why`, `partitions show` and the console count the events that `partitions fire` would give the run. A waiting
partition has those of its open collection. One that was given up, or has run, also has the earlier ones that
have not expired. It stays given up until it is fired or all that it needs has come anew. A period that has
run or been given up does not wait again, and meets no deadline.
"""

from dataclasses import dataclass, field
from functools import partial

from stillair.engine.claims import runs_gate
from stillair.engine.planning import asset_run
from stillair.engine.serialized import AssetSchedule
from stillair.engine.tries import RunFacts
from stillair.partitions import DateVerdict
from stillair.records.backfills import latest_run_of
from stillair.records.contents import PartitionContents
from stillair.records.dags import DagHead
from stillair.records.deliveries import Consumer, is_being_added_to
from stillair.records.gates import read_gate, with_its_shards
from stillair.records.items import Write
from stillair.records.logs import run_fields
from stillair.records.partitions import Firing, Partition, partition_key_of
from stillair.records.runs import Cause, Consumed, Run
from stillair.records.sources import version_in_force
from stillair.rules.known import Known, read_ahead
from stillair.rules.plan import Log, Plan
from stillair.rules.runs.creating import creation_writes

# The list of what a run lacks travels in each task's message, so only a short one is kept inline.
INLINE_MISSING_BYTES = 1024


@dataclass
class ForcedRun(Plan):
    run: RunFacts = field(init=False)


def schedule_for(consumer: Consumer, partition: Partition) -> AssetSchedule | None:
    """None if the partition cannot run: its DAG has been removed, or is no longer scheduled that way."""
    schedule = None if consumer.head.is_retired else consumer.dag.assets
    return schedule if schedule and schedule.is_partitioned == bool(partition.partition_key) else None


def awaits_rejudging(head: DagHead, partition: Partition) -> bool:
    """Whether the partition has events that were counted under an earlier mapper or condition."""
    return bool(partition.superseded or (partition.collection.inputs and partition.epoch != head.epoch))


def is_complete(consumer: Consumer, partition: Partition) -> bool:
    schedule = consumer.dag.assets
    if schedule is None or consumer.head.is_retired or partition.epoch != consumer.head.epoch:
        return False
    return bool(partition.collection.inputs) and schedule.condition.holds(partition.collection.is_met)


def is_left_to_refresh(consumer: Consumer, partition: Partition) -> bool:
    """A stale partition waits however complete it is, so that it runs once, after all its upstreams."""
    stale = partition.stale if partition.has_run else None
    return stale is not None and (stale.is_asked or consumer.dag.refresh_seconds is not None)


def is_ready(consumer: Consumer, partition: Partition) -> bool:
    return is_complete(consumer, partition) and not is_left_to_refresh(consumer, partition)


def fire(known: Known, plan: Plan, consumer: Consumer, partition: Partition, writes: list[Write]) -> None:
    """Make the writes, and with them the run, unless something holds the complete partition back."""
    if is_being_added_to(known, partition):
        partition.due_at = known.next_check
        plan.commit(partition.save(), *writes)
        if writes:
            # The batch may have passed this partition since it was read, before these writes completed it.
            plan.wake(partition.key)
        return
    gate = read_gate(known.db, runs_gate(partition.dag_id))
    most = consumer.dag.max_active_runs
    if partition.partition_key is None and not with_its_shards(known.db, gate).has_room(most):
        # An ordinary consumer goes on collecting, and one run takes it all when a slot is free.
        partition.due_at = known.next_check
        plan.commit(partition.save(), gate.check_unchanged(), *writes)
        if writes and gate.shards:
            # A run that ends leaves a spread gate unchanged, and its wake may have come before these writes.
            plan.wake(partition.key)
        return
    run = _new_run(known, consumer, partition, _verdict(partition))
    _commit(known, plan, consumer, partition, run, writes)
    if run.has_slot:
        plan.wake(run.key)


def plan_forced_run(
    known: Known,
    consumer: Consumer,
    partition: Partition,
    cause: Cause,
    writes: list[Write],
    user: str | None = None,
) -> ForcedRun:
    plan = ForcedRun()
    plan.run = fire_anyway(known, plan, consumer, partition.model_copy(deep=True), cause, writes, user)
    return plan


def fire_anyway(
    known: Known,
    plan: Plan,
    consumer: Consumer,
    partition: Partition,
    cause: Cause,
    writes: list[Write],
    user: str | None = None,
) -> RunFacts:
    """Make a run of the partition whether it is complete or not."""
    schedule, key = consumer.dag.assets, partition.partition_key
    assert schedule
    latest = latest_run_of(known.db, partition.dag_id, key) if key and cause != "deadline" else None
    contents = PartitionContents(known, schedule, partition, latest, cause)
    inputs = list(map(contents.of, schedule.condition.selectors()))
    # Each read starts the decision over, so all inputs make theirs at once.
    unmet = read_ahead(lambda: contents.unmet, (partial(getattr, each, "is_met") for each in inputs))
    known.parallel([partial(getattr, each, "missing") for each in unmet])
    earlier, missing = contents.earlier, contents.missing

    verdict = _verdict(partition)
    if earlier and not is_complete(consumer, partition):
        date = earlier.facts.partition_date
        verdict = earlier.date_verdict or DateVerdict(date=date, why="anchor" if date else "none")
    run = _new_run(known, consumer, partition, verdict)
    assert run.consumed
    run.user = user
    run.consumed.cause, run.consumed.inherited = cause, contents.inherited
    run.consumed.logged = contents.logged
    run.consumed.lacks_expired_events = read_ahead(
        partial(_lacks_expired_events, contents), (partial(getattr, each, "have") for each in inputs)
    )
    run.consumed.missing = (
        plan.blobs(known).of(run.key).pack(missing, INLINE_MISSING_BYTES) if missing else None
    )
    _commit(known, plan, consumer, partition, run, writes)
    plan.wake(run.key)
    return run.facts


def take_over_wait(known: Known, head: DagHead, run: Run) -> list[Write]:
    """End the wait of a partition that a backfill runs with its assets' events, as if that had fired it."""
    dag_id, key = head.dag_id, run.facts.partition_key
    partition = known.db.get(Partition, partition_key_of(dag_id, key))
    if partition is None or not partition.collection.inputs or awaits_rejudging(head, partition):
        return []
    partition = partition.model_copy(deep=True)
    # The run gets what has waited as well, since an event may have come after its assets' were looked up.
    run.consumed = Consumed(partition_key=key, firing=partition.firing, logged=run.logged_events)
    run.calls_for_review = partition.stale is not None
    fired = Firing(dag_id=dag_id, partition_key=key, firing=partition.firing, run_id=run.facts.run_id)
    partition.hand_to_run(run.consumed.inherited)
    return [partition.save(), fired.save()]


def _lacks_expired_events(contents: PartitionContents) -> bool:
    """Whether events that the run inherits have expired, so that those left do not meet the condition."""
    earlier, condition = contents.earlier, contents.schedule.condition
    if not (earlier and earlier.consumed and (earlier.remains or earlier.consumed.lacks_expired_events)):
        return False
    return not condition.holds(lambda each: contents.of(each).have >= contents.of(each).needed) and any(
        each.have < (len(each.window) - len(each.missing) if each.window else each.is_met)
        for each in map(contents.of, condition.selectors())
    )


def _verdict(partition: Partition) -> DateVerdict | None:
    return partition.date_verdict() if partition.partition_key else None


def _new_run(known: Known, consumer: Consumer, partition: Partition, verdict: DateVerdict | None) -> Run:
    key, firing = partition.partition_key, partition.firing
    return Run(
        facts=asset_run(partition.dag_id, key, verdict.date if verdict else None, firing, known.now),
        version=version_in_force(known, consumer.head),
        consumed=Consumed(partition_key=key, firing=firing),
        date_verdict=verdict,
        depth=partition.collection.depth,
        calls_for_review=partition.stale is not None,
    )


def _commit(
    known: Known, plan: Plan, consumer: Consumer, partition: Partition, run: Run, writes: list[Write]
) -> None:
    assert run.consumed
    fired = Firing(
        dag_id=partition.dag_id,
        partition_key=partition.partition_key,
        firing=partition.firing,
        run_id=run.facts.run_id,
    )
    partition.hand_to_run(run.consumed.inherited)
    creation = creation_writes(known, plan, run, consumer.dag.max_active_runs)
    plan.commit(partition.save(), fired.save(), *creation, *writes)
    if (verdict := run.date_verdict) and verdict.date is None and verdict.detail:
        fields = run_fields(run.facts) | {"reason": verdict.detail}
        plan.logs.append(Log("warning", "No partition_date", "date_undecided", fields))
