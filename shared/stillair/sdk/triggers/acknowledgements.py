"""Holding back what a trigger tells its broker, until the event that it took is stored.

Providers' triggers delete or commit a message before they yield it. Those calls are noted (see
`brokers.py`), answered as if they had gone well, and made later in the same order.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from stillair.documents import digest

SLEEPS_TO_FILTER = 2


@dataclass
class _Held:
    # This call may return an awaitable.
    send: Callable[[], Any]
    messages: list[str]
    # The trigger's sleeps since it made the call. One under a second counts as that fraction of one.
    sleeps: float = 0
    # The trigger is yielding its messages one by one, so no single event is known to hold them.
    is_spread: bool = False


@dataclass(frozen=True)
class Taken:
    """A message that the trigger was given, and that can be given to it again."""

    id: str
    queue: str
    message: dict[str, Any]


def message_id(*parts: object) -> str:
    """From the broker, the queue and the broker's own id for the message."""
    return digest(*map(str, parts))


class Acknowledgements:
    def __init__(
        self, stored_among: Callable[[list[str]], list[str]] | None = None, stays: bool = True
    ) -> None:
        """`stored_among` finds the messages that events already hold. Polls are short unless `stays`."""
        self.stays = stays
        self.has_polled = False
        self._stored_among = stored_among
        self._held: list[_Held] = []
        # The messages that the trigger has got since it last yielded or slept.
        self.taken: list[Taken] = []
        # The trigger failed on the suspects together, so it gets each again alone. One that it fails on alone
        # moves to `failed_on`, and is not given to it again.
        self.suspects: list[Taken] = []
        self.failed_on: list[Taken] = []

    @property
    def are_held(self) -> bool:
        return bool(self._held)

    @property
    def messages(self) -> list[str]:
        return [message for each in self._held for message in each.messages]

    def hold(self, send: Callable[[], Any], messages: Iterable[str] = ()) -> None:
        self._held.append(_Held(send, list(messages)))

    def repeats_among(self, messages: Iterable[str]) -> set[str]:
        """Returns those that were stored but never acknowledged. The trigger must not see them again."""
        self.has_polled = True
        for each in self._held:
            each.sleeps = SLEEPS_TO_FILTER if each.is_spread else each.sleeps
        listed = list(messages)
        return set(self._stored_among(listed) if listed and self._stored_among else ())

    def spread(self) -> None:
        """What is held stays so until the trigger polls again, sleeps twice or ends."""
        for each in self._held:
            each.is_spread = True

    def note_sleep(self, seconds: float) -> "Acknowledgements":
        """Takes out and returns the acknowledgements of the messages that the trigger has filtered out.

        A trigger may sleep once between taking a message and yielding it, but not twice.
        """
        for each in self._held:
            each.sleeps += min(seconds, 1)
        filtered = Acknowledgements()
        filtered._held = [each for each in self._held if each.sleeps >= SLEEPS_TO_FILTER]
        self._held = self._held[len(filtered._held) :]
        return filtered

    async def send(self) -> None:
        held, self._held = self._held, []
        for each in held:
            if inspect.isawaitable(sent := each.send()):
                await sent

    def drop(self) -> None:
        """The broker will deliver those messages again."""
        self._held = []

    def blame_taken(self) -> None:
        """Called when the trigger has raised, to find out which of its messages was to blame."""
        taken, self.taken = self.taken, []
        if len(taken) > 1:
            self.suspects = taken + self.suspects
        elif taken:
            self.failed_on += taken
            if taken[0].queue.endswith(".fifo"):
                # The suspects may be in that message's group, and must not overtake it.
                self.suspects = []

    @contextmanager
    def in_force(self) -> Iterator[None]:
        global current
        current = self
        try:
            yield
        finally:
            current = None


# This is set while a turn runs. It is no context variable, since libraries call from their own threads.
current: Acknowledgements | None = None


def acknowledge(send: Callable[[], None], message: str) -> None:
    if current:
        current.hold(send, [message])
    else:
        send()
