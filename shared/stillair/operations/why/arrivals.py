"""Events that were sent, and that a partition has not counted: missed, rejected, or on their way."""

from collections import defaultdict
from datetime import datetime
from functools import partial

from stillair.engine.instances import instance_name
from stillair.events.assets import AssetEvent
from stillair.operations.why import switches
from stillair.operations.why.causes import Cause, Code
from stillair.operations.why.commands import suggest
from stillair.operations.why.inquiry import Inquiry
from stillair.operations.why.needs import Need
from stillair.operations.why.rejections import Rejection, is_meant_for, rejection_causes
from stillair.operations.why.wording import counted, listed
from stillair.records.assets import latest_entries
from stillair.records.events import (
    Delivery,
    EventBatch,
    LogEntry,
    StoredEvent,
    batch_key,
    batch_of,
    delivery_key,
    event_key,
    history_by_key,
)
from stillair.records.keys import part
from stillair.records.partitions import firing_key

RECENT_EVENTS = 25


def recent_events(inquiry: Inquiry, need: Need) -> list[LogEntry]:
    """Newest first."""
    return inquiry.once(need.history, partial(latest_entries, inquiry.store, need.history, RECENT_EVENTS))


def events_with_keys(inquiry: Inquiry, need: Need, keys: list[str]) -> list[LogEntry]:
    """The newest for each key that has one."""
    recent, db = recent_events(inquiry, need), inquiry.db
    newest = {each.partition_key: each for each in reversed(recent)}
    if len(recent) == RECENT_EVENTS:
        look = partial(db.listed_under, "partitions", history_by_key(need.history), ascending=False, limit=1)
        found = inquiry.store.runtime.parallel(
            [partial(look, f"{part(key)}#") for key in keys if key not in newest]
        )
        older = db.get_all(LogEntry, [key for each in found for key in each])
        newest = {each.partition_key: each for each in older} | newest
    return [newest[key] for key in keys if key in newest]


def uncounted(inquiry: Inquiry, need: Need, entries: list[LogEntry]) -> tuple[list[Cause], set[str | None]]:
    """What became of those that no run has taken, and the keys that this accounts for."""
    dag_id, key = need.partition.dag_id, need.partition.partition_key
    names = [(each.event_id, batch_of(each.event_id)) for each in entries]
    found = inquiry.db.read(
        item
        for event_id, batch in names
        for item in (
            event_key(event_id),
            batch_key(batch, dag_id),
            delivery_key(event_id, dag_id),
            delivery_key(event_id, dag_id, key),
        )
    )
    by_code: dict[Code, list[LogEntry]] = defaultdict(list)
    rejected, checks = [], []
    for entry, (event_id, batch) in zip(entries, names, strict=True):
        stored = found.record(StoredEvent, event_key(event_id))
        here = found.record(Delivery, delivery_key(event_id, dag_id, key))
        delivery = here or found.record(Delivery, delivery_key(event_id, dag_id))
        handover = found.record(EventBatch, batch_key(batch, dag_id))
        if stored is None or not stored.is_usable or (here and _is_used_up(inquiry, need, here)):
            continue
        if delivery and delivery.outcome == "rejected":
            if delivery.is_open_rejection and is_meant_for(need, entry.partition_key):
                rejected.append(Rejection(stored, dag_id, delivery.reason or ""))
        elif delivery and delivery.outcome == "missed":
            by_code[Code.EVENTS_MISSED].append(entry)
        elif not here and (
            due_at := handover.due_at if handover else stored.due_at or _run_check(inquiry, entry)
        ):
            by_code[Code.EVENTS_ON_THEIR_WAY].append(entry)
            checks.append(due_at)
        elif need.window or need.mapper:
            by_code[Code.EVENTS_NOT_COUNTED].append(entry)
    causes = [_sent(inquiry, need, code, each) for code, each in by_code.items()]
    for cause in causes:
        if cause.code is Code.EVENTS_ON_THEIR_WAY:
            turn = inquiry.schedulers_turn(cause.code, need.subject, cause.message, min(checks))
            cause.message, cause.until, cause.commands = turn.message, turn.until, turn.commands
    accounted = {each.partition_key for group in by_code.values() for each in group}
    return causes + rejection_causes(need.subject, rejected), accounted | {
        each.event.partition_key for each in rejected
    }


def _is_used_up(inquiry: Inquiry, need: Need, delivery: Delivery) -> bool:
    partition = need.partition
    if delivery.firing is None:
        return delivery.outcome == "admitted"
    if delivery.firing >= partition.firing or delivery.firing in partition.inherited:
        return True
    if partition.dropped and delivery.firing in partition.dropped.firings:
        return False
    fired = firing_key(partition.dag_id, partition.partition_key, delivery.firing)
    return inquiry.once(fired, lambda: bool(inquiry.db.read([fired])))


def _run_check(inquiry: Inquiry, entry: LogEntry) -> datetime | None:
    """A task's events are stored before their handovers, while its run still has it in flight."""
    source = inquiry.store.blobs.document(AssetEvent, entry.event).source
    run = source and inquiry.run(source.dag_id, source.run_id)
    if not (source and run):
        return None
    node = inquiry.store.graph(run.version.dag_hash).node(instance_name(source.task_id, source.map_index))
    return run.check_at if node in run.progress.in_flight else None


def _sent(inquiry: Inquiry, need: Need, code: Code, entries: list[LogEntry]) -> Cause:
    dag_id = need.partition.dag_id
    keys = list(dict.fromkeys(each.partition_key for each in entries if each.partition_key))
    named = (need.in_words(keys) if need.window else listed(keys)) or counted(len(entries), "event")
    details = {"asset": need.asset, "keys": keys, "event_ids": [each.event_id for each in entries]}
    cause = Cause(code=code, subject=need.subject, message="", details=details)
    if code is Code.EVENTS_ON_THEIR_WAY:
        cause.message = f"{named} came, and the scheduler is about to deliver that."
    elif code is Code.EVENTS_MISSED:
        cause.message = f"{named} came while the DAG was paused."
        is_paused = switches.paused(inquiry, dag_id)
        cause.commands = (
            suggest("fix", "Unpause it, with those", "dags unpause", dag_id, replay=True)
            if is_paused
            else suggest("fix", "Replay what it missed", "events replay", dag_id, missed=True)
        )
    else:
        cause.message = f"{named} came before the DAG had this schedule, or before the partition was dropped."
        if need.selector.alias is None:
            bounds = {"from_key": min(keys), "to_key": max(keys)}
            cause.commands = suggest("fix", "Feed it those", "events replay", dag_id, need.asset, **bounds)
    if keys and not (need.window or need.mapper):
        cause.message += " Only its own mapper can tell whether that counts here."
    return cause
