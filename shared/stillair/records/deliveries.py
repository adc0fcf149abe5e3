"""An event on its way to one consumer, and what became of it there."""

from dataclasses import dataclass, field
from typing import Literal, Self

from stillair.documents import Instant, Payload
from stillair.engine.partitions.evaluation import Answer
from stillair.engine.serialized import SerializedDag
from stillair.events.assets import AssetEvent
from stillair.records.dags import DagHead
from stillair.records.events import REJECTED, EventBatch, batch_key
from stillair.records.items import Listing, Record
from stillair.records.keys import Key, Kind, part, stamp
from stillair.records.partitions import Partition
from stillair.records.reading import Reader


@dataclass(frozen=True)
class Consumer:
    head: DagHead
    dag: SerializedDag

    @classmethod
    def of(cls, store: Reader, head: DagHead) -> Self:
        return cls(head, store.dag(head.version.dag_hash))


@dataclass
class Route:
    """One event at one consumer."""

    event: AssetEvent
    # The content is the event as it is stored, to be copied into arrivals.
    content: Payload
    inputs: list[str] = field(default_factory=list)
    answer: Answer = field(default_factory=Answer)
    # A refusal in the answer is recorded as this outcome.
    refused_as: Literal["rejected", "missed", "ignored"] = "rejected"

    @classmethod
    def of(cls, store: Reader, content: Payload) -> Self:
        return cls(store.blobs.document(AssetEvent, content), content)


def missed_by(dag_id: str) -> str:
    return f"MISSED#{dag_id}"


def delivery_key(event_id: str, dag_id: str, downstream_key: str | None = None) -> Key:
    return Key(Kind.DELIVERY, event_id, f"{part(dag_id)}#{part(downstream_key or '')}")


class Delivery(Record):
    """An event's outcome at one consumer and downstream key. This item makes the event count once there."""

    event_id: str
    dag_id: str
    at: Instant
    # A paused consumer misses an event. One ignores it if only one of the two has a partition key.
    outcome: Literal["admitted", "rejected", "missed", "ignored"]
    reason: str | None = None
    # An operator has taken the rejection off the list.
    dismissed_at: Instant | None = None
    downstream_key: str | None = None
    firing: int | None = None
    # These collections held the event until a change of mapper ended them.
    superseded: list[int] = []
    epoch: int = 0
    # A change of mapper, or a replay, has admitted the event again at other keys.
    has_moved: bool = False

    @property
    def key(self) -> Key:
        return delivery_key(self.event_id, self.dag_id, self.downstream_key)

    @property
    def firings(self) -> list[int]:
        """Every collection in which the event left an arrival."""
        return self.superseded if self.firing is None else [*self.superseded, self.firing]

    @property
    def is_open_rejection(self) -> bool:
        return self.outcome == "rejected" and not self.dismissed_at

    @property
    def listing(self) -> Listing | None:
        if self.is_open_rejection:
            return Listing(REJECTED, stamp(self.at))
        return Listing(missed_by(self.dag_id), stamp(self.at)) if self.outcome == "missed" else None


def is_being_added_to(store: Reader, partition: Partition) -> bool:
    """Whether a batch of events is still being admitted, and may yet add to the partition."""
    keys = [batch_key(batch, partition.dag_id) for batch in partition.batches]
    return any(batch.phase == "admit" for batch in store.db.get_all(EventBatch, keys))
