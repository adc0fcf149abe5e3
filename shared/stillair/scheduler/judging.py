"""Looking at one partition: is it complete, or past its deadline?"""

from stillair.records.backfills import latest_key
from stillair.records.dags import DagHead, dag_key
from stillair.records.messages import Wake
from stillair.records.partitions import Partition
from stillair.records.staleness import PartitionRef, call_for_review
from stillair.rules.events.routing import Consumer
from stillair.rules.partitions.deadlines import deadline_of, meet_deadline
from stillair.rules.partitions.firing import fire, is_being_added_to, is_ready
from stillair.scheduler.agenda import Agenda


def judge_partition(agenda: Agenda, wake: Wake) -> None:
    store, head_key = agenda.store, dag_key(wake.key.owner)
    found = store.db.read([wake.key, head_key])
    partition, head = found.record(Partition, wake.key), found.record(DagHead, head_key)
    if partition is None or head is None:
        return
    consumer = Consumer(head, store.dag(head.version.dag_hash))
    if is_ready(consumer, partition):
        fire(agenda, consumer, partition, [])
        return
    as_read = partition.due_at, partition.deadline_at
    if partition.deadline_at and partition.partition_key and not partition.has_run:
        # A backfill or a trigger makes its run without writing the partition.
        partition.has_run = bool(store.db.read([latest_key(partition.dag_id, partition.partition_key)]))
    partition.due_at, partition.deadline_at = None, deadline_of(store, consumer, partition)
    if partition.deadline_at and partition.deadline_at <= agenda.now():
        if not is_being_added_to(store, partition):
            meet_deadline(agenda, consumer, partition, partition.deadline_at)
            return
        partition.due_at, partition.deadline_at = agenda.next_check(), None
    if (partition.due_at, partition.deadline_at) != as_read:
        store.db.commit(partition.save())


def judge_under_new_settings(agenda: Agenda, wake: Wake) -> None:
    judge_partition(agenda, wake)
    partition = agenda.store.db.get(Partition, wake.key)
    if partition and partition.stale and partition.stale.corrections:
        review = call_for_review(PartitionRef.of(partition), agenda.next_check())
        agenda.store.db.commit(review)
        agenda.wake(review.key)
