"""One stream that several watchers' triggers read, and telling its broker what has been stored."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

_log = logging.getLogger(__name__)


class AckTimeout(Exception):
    """Never raised here: a stream goes on only when each trigger has dealt with its last message."""


@dataclass(frozen=True)
class AdvanceOutcome:
    """How many of the triggers took a message, failed on it and rejected it."""

    acked: int
    failed: int
    rejected: int = 0

    @property
    def is_clean(self) -> bool:
        return self.acked > 0 and not (self.failed or self.rejected)


class AdvanceItem(NamedTuple):
    broker_payload: Any
    outcome: AdvanceOutcome


class SharedStreamProducer(ABC):
    @abstractmethod
    def open_stream(self) -> AsyncIterator[tuple[Any, Any]]:
        """Yields each message, with what `advance` needs to acknowledge it."""

    @abstractmethod
    async def advance(self, batch: Sequence[AdvanceItem]) -> None:
        """Called once the events that these messages gave are stored."""

    def get_advance_lane(self, broker_payload: Any) -> Hashable:
        """Messages are advanced one at a time and in order, which keeps the order of every lane."""
        return None

    async def aclose(self) -> None:  # noqa: B027
        """Called at the end of each turn."""


class Subscription:
    """The stream as one trigger's filter sees it."""

    def __init__(self) -> None:
        self.has_rejected = False
        self.taken = 0
        # This is set while the filter has no message in hand.
        self.is_ready = asyncio.Event()
        self._offered: asyncio.Queue[Any] = asyncio.Queue()

    def offer(self, message: Any) -> None:
        self.has_rejected = False
        self.is_ready.clear()
        self._offered.put_nowait(message)

    async def messages(self) -> AsyncIterator[Any]:
        _subscription.set(self)
        while True:
            if self._offered.empty():
                self.is_ready.set()
            message = await self._offered.get()
            self.taken += 1
            yield message


_subscription: ContextVar[Subscription | None] = ContextVar("subscription", default=None)


def reject_shared_stream_event() -> None:
    """In `filter_shared_stream`: have the producer drop or dead-letter the message in hand."""
    if subscription := _subscription.get():
        subscription.has_rejected = True
    else:
        _log.warning("reject_shared_stream_event() has no effect outside filter_shared_stream.")
