"""Reviewing a stale partition: marking what was built from it, running it again, and calling it fresh.

`rules/events/refreshing.py` decides. A partition may have any number of dependents, so they are marked and
unmarked one by one, between its plans.
"""

from collections.abc import Iterator

from stillair.actions.downstream import Downstream, downstream_of
from stillair.actions.stale_dependencies import mark_downstream, unmark_downstream
from stillair.records.backfills import latest_run_of
from stillair.records.dags import DagHead, dag_key
from stillair.records.deliveries import Consumer
from stillair.records.keys import Key
from stillair.records.messages import Wake
from stillair.records.partitions import Partition
from stillair.records.staleness import Review
from stillair.rules.events.refreshing import plan_another_look, plan_freshness, plan_refresh, plan_update
from stillair.scheduler.agenda import Agenda


def review_partition(agenda: Agenda, wake: Wake) -> None:
    store = agenda.store
    # These are read in turn, since each is stored with those that follow it, and must be no newer than they.
    if (review := store.db.get(Review, wake.key)) is None:
        return
    partition = store.db.get(Partition, review.partition.key)
    head = store.db.get(DagHead, dag_key(partition.dag_id)) if partition and partition.stale else None
    if not (partition and head):
        store.db.commit(review.delete())
        return
    consumer, run = Consumer.of(store, head), latest_run_of(store.db, *review.partition)
    partition = agenda.follow(plan_update, consumer, partition, run).partition
    assert partition.stale

    downstream = downstream_of(store, run, review.key) if run else Downstream()
    if not partition.stale.is_over:
        _wake_each(agenda, mark_downstream(store, partition, downstream.partitions))
    if downstream.is_unsettled:
        agenda.follow(plan_another_look, run, review)
    elif partition.stale.is_over:
        _wake_each(agenda, unmark_downstream(store, partition, downstream))
        agenda.follow(plan_freshness, consumer, partition, review)
    else:
        agenda.follow(plan_refresh, consumer, partition, run, review)


def _wake_each(agenda: Agenda, keys: Iterator[Key]) -> None:
    for key in keys:
        agenda.wake(key)
        agenda.stop_if_out_of_time()
