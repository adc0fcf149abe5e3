"""Events that were sent, and that a partition has not counted: rejected, missed, or on their way."""

import re
from collections import defaultdict
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from stillair.engine.instances import instance_name
from stillair.events.assets import AssetEvent
from stillair.operations.why.causes import Cause, Code, Subject, suggest
from stillair.operations.why.needs import Need
from stillair.operations.why.tracer import Tracer
from stillair.operations.wording import counted, listed, sentence
from stillair.records.assets import latest_entries
from stillair.records.deliveries import Delivery, delivery_key
from stillair.records.events import (
    REJECTED,
    EventBatch,
    LogEntry,
    StoredEvent,
    batch_key,
    batch_of,
    event_key,
    history_by_key,
)
from stillair.records.items import Snapshot
from stillair.records.keys import Key, Kind, part
from stillair.rules.events.admission import still_counts

RECENT_EVENTS = 25
REJECTIONS_READ = 100
IDS_IN_A_COMMAND = 3


class Rejection(NamedTuple):
    event: StoredEvent
    # None if the stack refused it before any consumer saw it.
    dag_id: str | None
    reason: str


class _Fate(NamedTuple):
    code: Code
    rejection: Rejection | None = None
    check_at: datetime | None = None


def rejections(tracer: Tracer) -> list[Rejection]:
    """The stack's latest rejections, newest first."""

    def read() -> list[Rejection]:
        keys = tracer.db.listed("partitions", REJECTED, ascending=False, limit=REJECTIONS_READ)
        found, latest = tracer.db.read([*keys, *(event_key(key.owner) for key in keys)]), []
        for key in keys:
            stored = found.record(StoredEvent, event_key(key.owner))
            delivery = found.record(Delivery, key) if key.kind is Kind.DELIVERY else None
            if stored and delivery and delivery.is_open_rejection:
                latest.append(Rejection(stored, delivery.dag_id, delivery.reason or ""))
            elif stored and stored.refusal and stored.is_open_rejection:
                latest.append(Rejection(stored, None, stored.refusal))
        return [each for each in latest if not each.event.has_expired]

    return tracer.once(REJECTED, read)


def rejection_causes(subject: Subject, rejected: list[Rejection]) -> list[Cause]:
    """One cause for the events that the stack refused, and one for those that the DAG's mapper did."""
    causes = []
    for dag_id in dict.fromkeys(each.dag_id for each in rejected):
        group = list({each.event.id: each for each in rejected if each.dag_id == dag_id}.values())
        first, ids = group[0], [each.event.id for each in group]
        named = listed(
            [" ".join(filter(None, (each.event.asset, each.event.partition_key))) for each in group]
        )
        who, how = (
            ("The mapper", "Once the mapper is fixed") if dag_id else ("The stack", "Once that is fixed")
        )
        one = "" if len(group) == 1 else f"Of {first.event.partition_key or first.event.id}: "
        chosen = ids if len(ids) <= IDS_IN_A_COMMAND or dag_id is None else []
        message = f"{who} rejected {counted(len(group), 'event')}: {named}. {one}{sentence(first.reason)}"
        commands = [
            *suggest("inspect", "See the event", "events show", ids[0]),
            *suggest("fix", f"{how}, try again", "events resend", *chosen, dag=dag_id),
            *suggest(
                "override", "If it can never be valid, dismiss it", "events dismiss", ids[0], dag=dag_id
            ),
        ]
        causes.append(
            subject.cause(Code.EVENTS_REJECTED, message, commands, event_ids=ids, reason=first.reason)
        )
    return causes


def is_meant_for(need: Need, key: str | None) -> bool:
    """Whether an event with this key would count here, as it is."""
    if key is None or need.partition.partition_key is None:
        return key == need.partition.partition_key
    if need.mapper is None:
        return key in need.window if need.window else key == need.partition.partition_key
    return need.placement(key) is not None


def bearing_on(
    tracer: Tracer, need: Need, lacking: list[str], last_sent_at: datetime | None
) -> list[Rejection]:
    """The rejected events that may be what is lacking. `lacking` is empty where any one event will do."""

    def bears(event: StoredEvent) -> bool:
        key = event.partition_key
        if key is None or need.partition.partition_key is None:
            # With no key to go by, any later event has taken its place.
            return is_meant_for(need, key) and (last_sent_at is None or event.received_at > last_sent_at)
        if is_meant_for(need, key):
            meant = need.placement(key)
            return (
                not lacking or key in lacking or bool(meant and meant.member in map(need.window.get, lacking))
            )
        if need.is_readable(key):
            return False
        if members := [each for each in need.window if _resembles(key, each)]:
            return not {*members}.isdisjoint(lacking)
        return any(_resembles(key, each) for each in (need.partition.partition_key, need.example) if each)

    return [
        each
        for each in rejections(tracer)
        if each.dag_id in (None, need.partition.dag_id) and each.event.asset == need.asset
        if bears(each.event)
    ]


def _resembles(sent: str, key: str) -> bool:
    """Whether `sent` is that key, or a time within it, in another format: 20260301T05 for 2026-03-01."""
    words, digits = re.findall(r"[^\W\d_]{2,}", key.casefold()), re.sub(r"\D", "", key)
    if not (words or digits) or not {*words} <= {*re.findall(r"[^\W\d_]+", sent.casefold())}:
        return False
    orders = [numbers := re.findall(r"\d+", sent)]
    if len(numbers) >= 3 and len(numbers[2]) == 4:
        first, second, year, *time = numbers
        orders = [[year, second, first, *time], [year, first, second, *time]]
    return any("".join(each).ljust(len(digits), "0").startswith(digits) for each in orders)


def recent_events(tracer: Tracer, need: Need) -> list[LogEntry]:
    """Newest first."""
    return tracer.once(need.history, partial(latest_entries, tracer.store, need.history, RECENT_EVENTS))


def events_with_keys(tracer: Tracer, need: Need, keys: list[str]) -> list[LogEntry]:
    """The newest event for each key that has one."""
    recent, db = recent_events(tracer, need), tracer.db
    newest = {each.partition_key: each for each in reversed(recent)}
    if len(recent) == RECENT_EVENTS:
        look = partial(db.listed_under, "partitions", history_by_key(need.history), ascending=False, limit=1)
        found = tracer.store.runtime.parallel(
            [partial(look, f"{part(key)}#") for key in keys if key not in newest]
        )
        older = db.get_all(LogEntry, [key for each in found for key in each])
        newest = {each.partition_key: each for each in older} | newest
    return [newest[key] for key in keys if key in newest]


def uncounted(tracer: Tracer, need: Need, entries: list[LogEntry]) -> tuple[list[Cause], set[str | None]]:
    """What became of the events that no run has taken, and the keys that this accounts for."""
    found = tracer.db.read(key for entry in entries for key in _keys_about(need, entry))
    fates = [(entry, fate) for entry in entries if (fate := _fate(tracer, need, entry, found))]
    by_code: dict[Code, list[LogEntry]] = defaultdict(list)
    for entry, fate in fates:
        if not fate.rejection:
            by_code[fate.code].append(entry)
    check_at = min((fate.check_at for _, fate in fates if fate.check_at), default=None)
    causes = [_sent(tracer, need, code, each, check_at) for code, each in by_code.items()]
    causes += rejection_causes(need.subject, [fate.rejection for _, fate in fates if fate.rejection])
    return causes, {entry.partition_key for entry, _ in fates}


def _keys_about(need: Need, entry: LogEntry) -> tuple[Key, Key, Key, Key]:
    """The event, its batch, its delivery to this partition, and its delivery to the DAG as a whole."""
    event_id, dag_id = entry.event_id, need.partition.dag_id
    here = delivery_key(event_id, dag_id, need.partition.partition_key)
    return event_key(event_id), batch_key(batch_of(event_id), dag_id), here, delivery_key(event_id, dag_id)


def _fate(tracer: Tracer, need: Need, entry: LogEntry, found: Snapshot) -> _Fate | None:
    event_at, batch_at, here_at, dag_at = _keys_about(need, entry)
    stored, here = found.record(StoredEvent, event_at), found.record(Delivery, here_at)
    if stored is None or not stored.is_usable or (here and _is_used_up(tracer, need, here)):
        return None
    delivery, batch = here or found.record(Delivery, dag_at), found.record(EventBatch, batch_at)
    if delivery and delivery.outcome == "rejected":
        rejection = Rejection(stored, need.partition.dag_id, delivery.reason or "")
        is_ours = delivery.is_open_rejection and is_meant_for(need, entry.partition_key)
        return _Fate(Code.EVENTS_REJECTED, rejection) if is_ours else None
    if delivery and delivery.outcome == "missed":
        return _Fate(Code.EVENTS_MISSED)
    if not here and (due_at := batch.due_at if batch else stored.due_at or _run_check(tracer, entry)):
        return _Fate(Code.EVENTS_ON_THEIR_WAY, check_at=due_at)
    return _Fate(Code.EVENTS_NOT_COUNTED) if need.window or need.mapper else None


def _is_used_up(tracer: Tracer, need: Need, delivery: Delivery) -> bool:
    if delivery.firing is None:
        return delivery.outcome == "admitted"
    # The delivery was read after the partition, and may be of a later collection.
    return delivery.firing > need.partition.firing or tracer.ask(still_counts, delivery, need.partition)


def _run_check(tracer: Tracer, entry: LogEntry) -> datetime | None:
    """A task's events are stored before their batches, while its run still has it in flight."""
    source = tracer.store.blobs.document(AssetEvent, entry.event).source
    run = source and tracer.run(source.dag_id, source.run_id)
    if not (source and run):
        return None
    node = tracer.store.graph(run.version.dag_hash).node(instance_name(source.task_id, source.map_index))
    return run.check_at if node in run.progress.in_flight else None


def _sent(
    tracer: Tracer, need: Need, code: Code, entries: list[LogEntry], check_at: datetime | None
) -> Cause:
    dag_id = need.partition.dag_id
    keys = list(dict.fromkeys(each.partition_key for each in entries if each.partition_key))
    named = (need.in_words(keys) if need.window else listed(keys)) or counted(len(entries), "event")
    ids = [each.event_id for each in entries]
    details: dict[str, Any] = {"asset": need.asset, "keys": keys, "event_ids": ids}
    doubt = " Only the DAG's own mapper can tell whether that counts here." * bool(
        keys and not (need.window or need.mapper)
    )
    if code is Code.EVENTS_ON_THEIR_WAY:
        message = f"{named} came, and the scheduler is about to deliver that.{doubt}"
        return tracer.awaits_scheduler(code, need.subject, message, check_at, **details)
    commands = []
    if code is Code.EVENTS_MISSED:
        message = f"{named} came while the DAG was paused."
        if tracer.head(dag_id).is_paused:
            commands = suggest("fix", "Unpause it, with those", "dags unpause", dag_id, replay=True)
        else:
            commands = suggest("fix", "Replay what it missed", "events replay", dag_id, missed=True)
    else:
        message = f"{named} came before the DAG had this schedule, or before the partition was dropped."
        if need.selector.alias is None:
            bounds = {"from_key": min(keys), "to_key": max(keys)}
            commands = suggest("fix", "Feed it those", "events replay", dag_id, need.asset, **bounds)
    return need.subject.cause(code, message + doubt, commands, **details)
