"""What a rule has decided, as data. `store/executor.py` carries it out, in the order of its fields."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from stillair.records.items import Write
from stillair.records.keys import Key
from stillair.records.logs import Fields
from stillair.records.messages import Outgoing, Wake, near_timer
from stillair.rules.known import Known, KnownBucket


class Log(NamedTuple):
    level: Literal["info", "warning"]
    message: str
    action: str
    fields: Fields
    # The CloudWatch metric to which the line adds one.
    metric: str | None = None


class JobMove(NamedTuple):
    """A write to one job, and what follows from it. If another writer gets in first, all of it is dropped."""

    write: Write
    message: Outgoing | None = None
    log: Log | None = None


@dataclass
class Plan:
    # Objects for the bucket, by name.
    uploads: dict[str, bytes] = field(default_factory=dict)
    # If one loses a race, the rest of the plan is dropped, and the rule decides again on fresh reads.
    transactions: list[list[Write]] = field(default_factory=list)
    logs: list[Log] = field(default_factory=list)
    # The items to look at next, which the scheduler does in the same invocation.
    wakes: list[Wake] = field(default_factory=list)
    messages: list[Outgoing] = field(default_factory=list)
    job_moves: list[JobMove] = field(default_factory=list)
    # Rivals write the same items: see `Database.commit`.
    is_contested: bool = False
    # These writes only prepare the decision, so the rule is to be called again once they are made.
    decides_again: bool = False

    def blobs(self, known: Known) -> KnownBucket:
        """Pack values with this, so that the large ones are uploaded before the writes that name them."""
        return KnownBucket(known, self.uploads)

    def commit(self, *writes: Write) -> None:
        """Add one transaction."""
        self.transactions.append(list(writes))

    def wake(self, *keys: Key) -> None:
        self.wakes += [Wake(key=key) for key in keys]

    def set_timer(self, key: Key, at: datetime, now: datetime) -> None:
        self.messages += near_timer(key, at, now)
