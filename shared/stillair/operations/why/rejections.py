"""Events that the stack or a mapper rejected, and which of them bear on what a partition lacks."""

import re
from datetime import datetime
from typing import NamedTuple

from stillair.operations.why.causes import Cause, Code, Subject
from stillair.operations.why.commands import suggest
from stillair.operations.why.inquiry import Inquiry
from stillair.operations.why.needs import Need
from stillair.operations.why.wording import counted, listed, sentence
from stillair.records.events import REJECTED, Delivery, StoredEvent, event_key
from stillair.records.keys import Kind

REJECTIONS_READ = 100
IDS_IN_A_COMMAND = 3


class Rejection(NamedTuple):
    event: StoredEvent
    # None if the stack refused it before any consumer saw it.
    dag_id: str | None
    reason: str


def rejections(inquiry: Inquiry) -> list[Rejection]:
    """The stack's latest, newest first."""

    def read() -> list[Rejection]:
        keys = inquiry.db.listed("partitions", REJECTED, ascending=False, limit=REJECTIONS_READ)
        found, latest = inquiry.db.read([*keys, *(event_key(key.owner) for key in keys)]), []
        for key in keys:
            stored = found.record(StoredEvent, event_key(key.owner))
            delivery = found.record(Delivery, key) if key.kind is Kind.DELIVERY else None
            if stored and delivery and delivery.is_open_rejection:
                latest.append(Rejection(stored, delivery.dag_id, delivery.reason or ""))
            elif stored and stored.refusal and stored.is_open_rejection:
                latest.append(Rejection(stored, None, stored.refusal))
        return [each for each in latest if not each.event.has_expired]

    return inquiry.once(REJECTED, read)


def rejection_causes(subject: Subject, rejected: list[Rejection]) -> list[Cause]:
    """One for those that the stack refused, and one for the DAG's own."""
    causes = []
    for dag_id in dict.fromkeys(each.dag_id for each in rejected):
        group = list({each.event.id: each for each in rejected if each.dag_id == dag_id}.values())
        first, ids = group[0], [each.event.id for each in group]
        named = listed(
            [" ".join(filter(None, (each.event.asset, each.event.partition_key))) for each in group]
        )
        who, how = (
            ("Its mapper", "Once the mapper is fixed") if dag_id else ("The stack", "Once that is fixed")
        )
        one = "" if len(group) == 1 else f"Of {first.event.partition_key or first.event.id}: "
        chosen = ids if len(ids) <= IDS_IN_A_COMMAND or dag_id is None else []
        cause = Cause(
            code=Code.EVENTS_REJECTED,
            subject=subject,
            message=f"{who} rejected {counted(len(group), 'event')}: {named}. {one}{sentence(first.reason)}",
            details={"event_ids": ids, "reason": first.reason},
            commands=[
                *suggest("inspect", "See the event", "events show", ids[0]),
                *suggest("fix", f"{how}, try again", "events resend", *chosen, dag=dag_id),
                *suggest(
                    "override", "If it can never be valid, dismiss it", "events dismiss", ids[0], dag=dag_id
                ),
            ],
        )
        causes.append(cause)
    return causes


def is_meant_for(need: Need, key: str | None) -> bool:
    """Whether an event with this key would count here, as it is."""
    if key is None or need.partition.partition_key is None:
        return key == need.partition.partition_key
    if need.mapper is None:
        return key in need.window if need.window else key == need.partition.partition_key
    return need.placement(key) is not None


def bearing_on(
    inquiry: Inquiry, need: Need, lacking: list[str], last_sent_at: datetime | None
) -> list[Rejection]:
    """Those that may be what it lacks. `lacking` is empty where any one event will do."""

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
        for each in rejections(inquiry)
        if each.dag_id in (None, need.partition.dag_id) and each.event.asset == need.asset
        if bears(each.event)
    ]


def _resembles(sent: str, key: str) -> bool:
    """Whether it is that key, or a time within it, in another format: 20260301T05 for 2026-03-01."""
    words, digits = re.findall(r"[^\W\d_]{2,}", key.casefold()), re.sub(r"\D", "", key)
    if not (words or digits) or not {*words} <= {*re.findall(r"[^\W\d_]+", sent.casefold())}:
        return False
    orders = [numbers := re.findall(r"\d+", sent)]
    if len(numbers) >= 3 and len(numbers[2]) == 4:
        first, second, year, *time = numbers
        orders = [[year, second, first, *time], [year, first, second, *time]]
    return any("".join(each).ljust(len(digits), "0").startswith(digits) for each in orders)
