"""Looking at a partition, or at a period with no event, when it is due: is it complete, or late?"""

from datetime import datetime
from typing import NamedTuple

from stillair.engine.partitions.periods import date_writer, period_end, periods_from
from stillair.partitions import anchor_of
from stillair.records.backfills import latest_key
from stillair.records.dags import DagHead, dag_key
from stillair.records.deliveries import Consumer, is_being_added_to
from stillair.records.keys import Key
from stillair.records.partitions import Partition, partition_key_of
from stillair.records.staleness import PeriodTimer, period_timer_key
from stillair.rules.events.deadlines import act_on_deadline, deadline_after, deadline_of
from stillair.rules.events.firing import fire, is_ready
from stillair.rules.known import Known
from stillair.rules.plan import Plan


class _Period(NamedTuple):
    key: str
    date: datetime
    end: datetime
    deadline: datetime


def plan_partition(known: Known, key: Key) -> Plan:
    plan, found = Plan(), known.db.read([key, dag_key(key.owner)])
    partition, head = found.record(Partition, key), found.record(DagHead, dag_key(key.owner))
    if partition and head:
        consumer = Consumer.of(known, head)
        if is_ready(consumer, partition):
            fire(known, plan, consumer, partition, [])
        else:
            _check_deadline(known, plan, consumer, partition)
    return plan


def _check_deadline(known: Known, plan: Plan, consumer: Consumer, partition: Partition) -> None:
    as_read = partition.due_at, partition.deadline_at
    if partition.deadline_at and partition.partition_key and not partition.has_run:
        # A backfill or a trigger makes its run without writing the partition.
        partition.has_run = bool(known.db.read([latest_key(partition.dag_id, partition.partition_key)]))
    partition.due_at, partition.deadline_at = None, deadline_of(known, consumer, partition)
    if partition.deadline_at and partition.deadline_at <= known.now:
        if not is_being_added_to(known, partition):
            act_on_deadline(known, plan, consumer, partition, partition.deadline_at)
            return
        partition.due_at, partition.deadline_at = known.next_check, None
    if (partition.due_at, partition.deadline_at) != as_read:
        plan.commit(partition.save())


def plan_period_timer(known: Known, timer_key: Key) -> Plan:
    """A period for which nothing at all has come has no partition to carry its deadline."""
    # The timer is read first. The two are written together, so the head is then at least as new.
    plan, timer = Plan(), known.db.get(PeriodTimer, timer_key)
    head = known.db.get(DagHead, dag_key(timer_key.owner))
    if timer is None:
        return plan
    consumer = Consumer.of(known, head) if head else None
    if consumer is None or (upcoming := _upcoming(consumer, timer.within)) is None:
        plan.commit(timer.delete())
        return plan
    key, date, end, deadline = upcoming
    if deadline <= known.now:
        timer.within, timer.due_at, timer.is_timer = end, known.next_check, False
        if known.db.read([partition_key_of(timer.dag_id, key), latest_key(timer.dag_id, key)]):
            plan.commit(timer.save())
        else:
            partition = Partition(
                dag_id=timer.dag_id, partition_key=key, epoch=consumer.head.epoch, date=date
            )
            act_on_deadline(known, plan, consumer, partition, deadline, [timer.save()])
        plan.wake(timer_key)
    elif (timer.due_at, timer.is_timer) != (deadline, True):
        timer.due_at, timer.is_timer = deadline, True
        plan.commit(timer.save())
        plan.set_timer(timer_key, deadline, known.now)
    return plan


def deadline_of_unseen(known: Known, consumer: Consumer, key: str) -> datetime | None:
    """A period with no event has a deadline only until the DAG's timer has passed it."""
    writer = date_writer(consumer.dag.assets)
    date = anchor_of(writer, key).date if writer else None
    if not (writer and date and period_end(writer, date)):
        return None
    timer = known.db.get(PeriodTimer, period_timer_key(consumer.head.dag_id))
    period = _upcoming(consumer, max(timer.within, date)) if timer else None
    return period.deadline if period and period.key == key else None


def _upcoming(consumer: Consumer, within: datetime) -> _Period | None:
    """The period that holds that time, or the first of the DAG's. None if that one has no deadline."""
    dag, writer = consumer.dag, date_writer(consumer.dag.assets)
    if writer is None or dag.partition_deadline is None:
        return None
    period = next(periods_from(writer, max(within, dag.start_date or within)))
    end = period_end(writer, period.run_after)
    deadline = end and deadline_after(consumer, end)
    if not (end and deadline and period.partition_key) or (dag.end_date and period.date > dag.end_date):
        return None
    return _Period(period.partition_key, period.date, end, deadline)
