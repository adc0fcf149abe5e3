"""Which stale partitions were built from which, and the items that have partitions checked in time.

An arrival that corrects a partition marks it stale and stores a `REVIEW`, in its own transaction. A review
finds the partitions that this one's run fed, and stores a *stale dependency* for each, which calls for
their reviews in turn. Adding or removing a dependency writes both partitions, so neither is decided on
without it. A stale partition that nobody refreshes costs nothing.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Literal, NamedTuple, Self

from pydantic import Field

from stillair.documents import Instant
from stillair.fault_points import fault_point
from stillair.records.items import Due, Record, Write
from stillair.records.keys import Key, Kind, part
from stillair.records.partitions import (
    STALE,
    WAITING,
    Partition,
    partition_key_of,
    partition_owner,
    waiting_prefix,
)
from stillair.records.reading import Tables

Side = Literal["source", "dependent"]


class PartitionRef(NamedTuple):
    """One partition of one DAG."""

    dag_id: str
    partition_key: str

    @classmethod
    def of(cls, partition: Partition) -> Self:
        return cls(partition.dag_id, partition.partition_key or "")

    @property
    def key(self) -> Key:
        return partition_key_of(*self)


class StaleDependency(Record):
    """`other` is a stale source of `partition`, or its dependent. Each end has an item for the other."""

    partition: PartitionRef = Field(alias="place")
    side: Side
    other: PartitionRef

    @classmethod
    def pair(cls, source: PartitionRef, dependent: PartitionRef) -> tuple[Self, Self]:
        return (
            cls(partition=source, side="dependent", other=dependent),
            cls(partition=dependent, side="source", other=source),
        )

    @property
    def key(self) -> Key:
        name = f"{self.side}#{part(self.other.dag_id)}#{part(self.other.partition_key)}"
        return Key(Kind.STALE_DEPENDENCY, partition_owner(*self.partition), name)


def neighbours(db: Tables, partition: PartitionRef, side: Side) -> list[PartitionRef]:
    return [
        each.other
        for each in db.records(
            StaleDependency, Kind.STALE_DEPENDENCY, partition_owner(*partition), f"{side}#"
        )
    ]


def reachable(db: Tables, starts: list[PartitionRef], side: Side) -> Iterator[PartitionRef]:
    """Yield these partitions, and then all of their stale sources or dependents, nearest first."""
    partitions = list(dict.fromkeys(starts))
    seen = set(partitions)
    for partition in partitions:
        yield partition
        partitions += (new := [other for other in neighbours(db, partition, side) if other not in seen])
        seen.update(new)


def stale_partitions(db: Tables, dag_id: str | None = None) -> list[Partition]:
    """The stale partitions that have run, as far as the index shows."""
    low = waiting_prefix(dag_id) if dag_id else ""
    keys = [key for group in (WAITING, STALE) for key in db.listed_under("partitions", group, low)]
    return [each for each in db.get_all(Partition, sorted(set(keys))) if each.is_stale]


def review_key(dag_id: str, partition_key: str) -> Key:
    return Key(Kind.REVIEW, dag_id, partition_key)


class Review(Record):
    """Has the scheduler check whether a partition's dependents are stale, or it may run or be fresh again."""

    partition: PartitionRef = Field(alias="place")
    due_at: Instant
    is_timer: bool = False

    @property
    def key(self) -> Key:
        return review_key(*self.partition)

    @property
    def due(self) -> Due:
        return Due(self.due_at, self.is_timer)


@fault_point("due_time_of_a_review")
def call_for_review(partition: PartitionRef, check_at: datetime) -> Write:
    """A blind write, for the transaction that gives cause. A review that is under way then starts again."""
    return replace(Review(partition=partition, due_at=check_at).save(), condition=None, record=None)


def period_timer_key(dag_id: str) -> Key:
    return Key(Kind.PERIOD_TIMER, dag_id)


class PeriodTimer(Record):
    """The consumer's next period to be checked at its deadline, in case no event has come for it."""

    dag_id: str
    # This is any time in that period.
    within: Instant
    due_at: Instant
    is_timer: bool = False

    @property
    def key(self) -> Key:
        return period_timer_key(self.dag_id)

    @property
    def due(self) -> Due:
        return Due(self.due_at, self.is_timer)
