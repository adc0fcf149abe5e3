"""A partition's deadline: when it is, and what happens then."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from stillair.engine.partitions.periods import date_writer, period_end
from stillair.records.backfills import LatestRun, latest_key
from stillair.records.contents import has_its_earlier_date
from stillair.records.deliveries import Consumer
from stillair.records.health import Late
from stillair.records.items import Write
from stillair.records.partitions import Partition
from stillair.rules.alerts import AlertBuffer
from stillair.rules.events.firing import fire_anyway, is_left_to_refresh
from stillair.rules.known import Known
from stillair.rules.plan import Plan
from stillair.times import as_minute

# For events that are sent late and together, or replayed, to come in.
GRACE = timedelta(minutes=5)
ACTIONS = {
    "alert": "The partition goes on waiting.",
    "run": "The partition runs with what has come.",
    "give_up": "The partition is given up.",
}


def deadline_of(known: Known, consumer: Consumer, partition: Partition) -> datetime | None:
    head, collection = consumer.head, partition.collection
    if consumer.dag.partition_deadline is None or partition.partition_key is None:
        return None
    if not collection.inputs or partition.is_overdue or partition.epoch != head.epoch:
        return None
    writer = date_writer(consumer.dag.assets, within_products=True)
    verdict, opened_at = collection.date_verdict(), collection.opened_at or head.deadlines_from
    # What comes for a period that is settled is a correction, or too late.
    if writer and verdict.date:
        since = None if partition.has_run or partition.dropped else period_end(writer, verdict.date)
    elif verdict.why == "carried":
        latest = _latest_run(known, partition, partition.partition_key) if partition.has_run else None
        since = None if has_its_earlier_date(partition, latest) else opened_at
    else:
        since = opened_at
    return since and deadline_after(consumer, since, opened_at)


def _latest_run(known: Known, partition: Partition, partition_key: str) -> LatestRun | None:
    known.read_after(key := latest_key(partition.dag_id, partition_key), partition.key)
    return known.db.get(LatestRun, key)


def deadline_after(consumer: Consumer, since: datetime, opened_at: datetime | None = None) -> datetime | None:
    head, deadline = consumer.head, consumer.dag.partition_deadline
    if deadline is None or not head.takes_new_runs:
        return None
    graces = (time + GRACE for time in (opened_at, head.deadlines_from) if time)
    try:
        at = max([since + timedelta(seconds=deadline.seconds), *graces])
    except OverflowError:
        return None
    return None if head.horizon and at > head.horizon else at


def act_on_deadline(
    known: Known,
    plan: Plan,
    consumer: Consumer,
    partition: Partition,
    deadline: datetime,
    writes: Sequence[Write] = (),
) -> None:
    dag, alerts = consumer.dag, AlertBuffer(known, plan)
    assert dag.assets
    assert dag.partition_deadline
    action, key = dag.partition_deadline.action, partition.partition_key
    outcome = ACTIONS[action]
    if action == "run" and is_left_to_refresh(consumer, partition):
        action, outcome = "alert", "The partition is stale, and waits for its refresh."
    lack = partition.collection.shortfall(dag.assets.condition)
    reason = f"At the deadline of {key}, {as_minute(deadline)}, {lack} {outcome}"
    alerts.deadline_missed(dag, Late(dag_id=dag.dag_id, partition_key=key, deadline=deadline, reason=reason))
    writes = [*writes, *alerts.writes()]
    if action == "run":
        fire_anyway(known, plan, consumer, partition, "deadline", writes)
        return
    if action == "give_up":
        partition.drop(known.now, reason)
    else:
        partition.is_overdue, partition.deadline_at = True, None
    plan.commit(partition.save(), *writes)
