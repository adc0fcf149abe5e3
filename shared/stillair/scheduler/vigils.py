"""Noticing a period for which nothing at all has come."""

from datetime import datetime

from stillair.engine.partitions.periods import date_writer, period_end, periods_from
from stillair.engine.serialized import SerializedDag
from stillair.records.backfills import latest_key
from stillair.records.dags import DagHead, Rejudge, dag_key, rejudge_key
from stillair.records.items import CHECK_AFTER, Record
from stillair.records.messages import Wake
from stillair.records.partitions import Partition, partition_key_of
from stillair.records.staleness import PeriodTimer, period_timer_key
from stillair.rules.events.routing import Consumer
from stillair.rules.partitions.deadlines import deadline_after, meet_deadline
from stillair.scheduler.agenda import Agenda
from stillair.store.stack import Store


def begin_watching(store: Store, head: DagHead, dag: SerializedDag) -> list[Record]:
    """After a change of a consumer's settings, or a pause. Save them with the head, and wake them."""
    now = store.runtime.now()
    found = store.db.read([rejudge_key(head.dag_id), period_timer_key(head.dag_id)])
    work = Rejudge(dag_id=head.dag_id, changed_at=now, due_at=now)
    work.replace(found.record(Rejudge, work.key))
    if dag.partition_deadline is None:
        return [work]
    head.deadlines_from = now
    vigil = found.record(PeriodTimer, period_timer_key(head.dag_id)) or PeriodTimer(
        dag_id=head.dag_id, within=now, due_at=now
    )
    vigil.due_at, vigil.is_timer = now + CHECK_AFTER, False
    return [work, vigil]


def keep_vigil(agenda: Agenda, wake: Wake) -> None:
    store = agenda.store
    # In this order, since a vigil is stored with its head.
    vigil, head = store.db.get(PeriodTimer, wake.key), store.db.get(DagHead, dag_key(wake.key.owner))
    if vigil is None:
        return
    consumer = Consumer(head, store.dag(head.version.dag_hash)) if head else None
    if consumer is None or (upcoming := _upcoming(consumer, vigil.within)) is None:
        store.db.commit(vigil.delete())
        return
    key, date, end, deadline = upcoming
    if deadline > agenda.now():
        if (vigil.due_at, vigil.is_timer) != (deadline, True):
            vigil.due_at, vigil.is_timer = deadline, True
            store.db.commit(vigil.save())
            agenda.set_timer(vigil.key, deadline)
        return
    vigil.within, vigil.due_at, vigil.is_timer = end, agenda.next_check(), False
    if store.db.read([partition_key_of(vigil.dag_id, key), latest_key(vigil.dag_id, key)]):
        store.db.commit(vigil.save())
    else:
        partition = Partition(dag_id=vigil.dag_id, partition_key=key, epoch=consumer.head.epoch, date=date)
        meet_deadline(agenda, consumer, partition, deadline, [vigil.save()])
    agenda.add(wake)


def _upcoming(consumer: Consumer, within: datetime) -> tuple[str, datetime, datetime, datetime] | None:
    """A period's key, date, end and deadline."""
    dag, writer = consumer.dag, date_writer(consumer.dag.assets)
    if writer is None or dag.partition_deadline is None:
        return None
    period = next(periods_from(writer, max(within, dag.start_date or within)))
    end = period_end(writer, period.run_after)
    deadline = end and deadline_after(consumer, end)
    if not (end and deadline and period.partition_key) or (dag.end_date and period.date > dag.end_date):
        return None
    return period.partition_key, period.date, end, deadline
