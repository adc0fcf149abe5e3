"""After a change of mapper or condition, the events that were waiting are admitted under the new one.

A pass first admits every superseded arrival again, and only then starts runs (the phase "judge"), so that
events which now share a key make one run. A second pass picks up what an invocation with the old mapper, or
a lagging index, kept from the first.
"""

from datetime import timedelta
from functools import partial

from stillair.actions.evaluating import find_routes
from stillair.records.dags import DagHead, Readmission, dag_key
from stillair.records.deliveries import Consumer, Delivery, Route, delivery_key
from stillair.records.keys import HIGHEST, Key, Kind
from stillair.records.messages import Wake
from stillair.records.partitions import (
    WAITING,
    Arrival,
    Partition,
    firing_prefix,
    listing_order,
    partition_key_of,
    waiting_prefix,
)
from stillair.records.staleness import PartitionRef, call_for_review
from stillair.rules.events.judging import plan_partition
from stillair.scheduler.agenda import Agenda, LaterError
from stillair.scheduler.events.delivery import EVENTS_PER_STEP, admit, record_refusal

# This is longer than any scheduler invocation.
SECOND_PASS_AFTER = timedelta(minutes=5)
PARTITIONS_PER_STEP = 25


class _EvaluatingError(Exception):
    """A worker is evaluating the DAG's mapper, and will wake this work."""


def advance_readmission(agenda: Agenda, wake: Wake) -> None:
    store, head_key = agenda.store, dag_key(wake.key.owner)
    found = store.db.read([wake.key, head_key])
    work, head = found.record(Readmission, wake.key), found.record(DagHead, head_key)
    if work is None or head is None or work.due_at is None:
        return
    if work.is_last_pass and agenda.now() < work.changed_at + SECOND_PASS_AFTER:
        return
    work.due_at = agenda.next_check()
    try:
        goes_on = _do_page(agenda, Consumer.of(store, head), work)
    except (LaterError, _EvaluatingError) as interruption:
        goes_on = isinstance(interruption, LaterError)
    store.db.commit(work.save())
    if goes_on:
        agenda.add(wake)


def _do_page(agenda: Agenda, consumer: Consumer, work: Readmission) -> bool:
    """Do one page of a pass, moving the cursors as it goes. Returns whether the pass has more to do."""
    db, prefix = agenda.store.db, waiting_prefix(work.dag_id)
    keys = db.listed(
        "partitions", WAITING, work.from_partition or prefix, prefix + HIGHEST, limit=PARTITIONS_PER_STEP + 1
    )
    for number, key in enumerate(keys):
        if listing_order(key) != work.from_partition:
            work.from_partition, work.from_arrival = listing_order(key), ""
        if number == PARTITIONS_PER_STEP:
            return True
        agenda.stop_if_out_of_time()
        if work.phase == "judge":
            db.until_won(partial(_fire_if_ready, agenda, key))
        else:
            _readmit_partition(agenda, consumer, work, key)
    work.from_partition = work.from_arrival = ""
    if work.phase == "readmit":
        work.phase = "judge"
        return True
    work.due_at = None if work.is_last_pass else work.changed_at + SECOND_PASS_AFTER
    work.phase, work.is_last_pass = "readmit", True
    return False


def _fire_if_ready(agenda: Agenda, key: Key) -> None:
    agenda.follow(plan_partition, key)
    partition = agenda.store.db.get(Partition, key)
    if partition and partition.stale and partition.stale.corrections:
        review = call_for_review(PartitionRef.of(partition), agenda.next_check())
        agenda.store.db.commit(review)
        agenda.wake(review.key)


def _readmit_partition(agenda: Agenda, consumer: Consumer, work: Readmission, key: Key) -> None:
    db = agenda.store.db
    partition = db.get(Partition, key)
    if partition is None:
        return
    if partition.epoch < consumer.head.epoch:
        partition.enter_epoch(consumer.head.epoch)
        db.commit(partition.save())
    read_page = partial(db.items, Kind.ARRIVAL, partition.owner, limit=EVENTS_PER_STEP)
    for firing in partition.superseded:
        prefix = firing_prefix(firing)
        if not work.from_arrival.startswith(prefix):
            work.from_arrival = prefix
        while arrivals := list(map(Arrival.from_item, read_page(work.from_arrival, prefix + HIGHEST))):
            _readmit(agenda, consumer, work, arrivals)
        db.until_won(partial(_note_on_partition, agenda, key, firing, is_done=True))


def _readmit(agenda: Agenda, consumer: Consumer, work: Readmission, arrivals: list[Arrival]) -> None:
    store = agenda.store
    keys = [delivery_key(each.event_id, each.dag_id, each.partition_key) for each in arrivals]
    found = store.db.read(keys)

    def still_here(arrival: Arrival, delivery: Delivery | None) -> bool:
        return delivery is not None and delivery.firing == arrival.firing and not delivery.has_moved

    routes = {
        key: Route.of(store, arrival.event)
        for arrival, key in zip(arrivals, keys, strict=True)
        if still_here(arrival, found.record(Delivery, key))
    }
    if not find_routes(store, consumer, list(routes.values()), work.key, is_first_delivery=False):
        raise _EvaluatingError
    for arrival, key in zip(arrivals, keys, strict=True):
        agenda.stop_if_out_of_time()
        if route := routes.get(key):
            _move(agenda, consumer, route, arrival, Delivery.from_item(found[key]))
        work.from_arrival = arrival.key.name + "\0"


def _move(agenda: Agenda, consumer: Consumer, route: Route, arrival: Arrival, old: Delivery) -> None:
    db = agenda.store.db
    if not route.answer.placements:
        key = partition_key_of(arrival.dag_id, arrival.partition_key)
        db.until_won(partial(_note_on_partition, agenda, key, arrival.firing, is_done=False))
        record_refusal(agenda.store, old, route)
        return
    admit(agenda, consumer, route, is_readmission=True)
    if all((each.key or None) != arrival.partition_key for each in route.answer.placements):
        old.outcome, old.reason, old.has_moved = "admitted", None, True
        db.commit(old.save())


def _note_on_partition(agenda: Agenda, key: Key, firing: int, is_done: bool) -> None:
    """Note that a superseded collection has been gone through, or that an arrival in it was refused."""
    partition = agenda.store.db.get(Partition, key)
    if partition is None or (not is_done and firing in partition.refused):
        return
    if is_done:
        partition.superseded = [each for each in partition.superseded if each != firing]
    else:
        partition.refused = [*partition.refused, firing]
    agenda.store.db.commit(partition.save())
