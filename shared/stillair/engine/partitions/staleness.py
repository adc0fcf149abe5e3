"""Why a partition is out of date, and when it may run again."""

from datetime import datetime, timedelta

from stillair.documents import Document, Instant

CORRECTIONS_NAMED = 5
# Corrections that never pause hold a refresh back for this many quiet periods.
MOST_QUIET_PERIODS = 10


class Correction(Document):
    asset: str
    partition_key: str


class Corrections(Document):
    """Events that came after a partition's run, and that no run has taken."""

    first_at: Instant
    last_at: Instant
    count: int = 0
    # The first few.
    named: list[Correction] = []

    def quiet_at(self, seconds: float) -> datetime:
        quiet = timedelta(seconds=seconds)
        return min(self.last_at + quiet, self.first_at + quiet * MOST_QUIET_PERIODS)


class Staleness(Document):
    since: Instant
    corrections: Corrections | None = None
    # A run has taken corrections, and has yet to succeed.
    is_rerun: bool = False
    # How many stale partitions it was built from, and how many were built from it.
    sources: int = 0
    dependents: int = 0
    # By `partitions refresh`.
    is_asked: bool = False

    @property
    def is_over(self) -> bool:
        return not (self.corrections or self.is_rerun or self.sources)

    def note(self, correction: Correction, now: datetime) -> None:
        found = self.corrections = self.corrections or Corrections(first_at=now, last_at=now)
        found.last_at, found.count = max(found.last_at, now), found.count + 1
        if correction not in found.named:
            found.named = [*found.named, correction][:CORRECTIONS_NAMED]

    def hand_to_run(self) -> None:
        self.is_rerun |= self.corrections is not None
        self.corrections, self.is_asked = None, False
