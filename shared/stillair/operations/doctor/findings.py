"""The stack that each of doctor's checks is given, and the findings that a check gives."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Literal

from botocore.exceptions import BotoCoreError, ClientError

from stillair.documents import Document
from stillair.limits import shorten
from stillair.operations.stack.queues import Depth, QueueTrigger, all_queues, depths, trigger_of
from stillair.store.activity import QueueActivity, activity
from stillair.store.stack import Store


class Finding(Document):
    check: str = ""
    status: Literal["ok", "warning", "problem", "unchecked"]
    text: str
    fix: str | None = None


def ok(text: str) -> Finding:
    return Finding(status="ok", text=text)


def warning(text: str, fix: str) -> Finding:
    return Finding(status="warning", text=text, fix=fix)


def problem(text: str, fix: str) -> Finding:
    return Finding(status="problem", text=text, fix=fix)


def or_else(findings: Iterable[Finding], all_is_well: str) -> list[Finding]:
    return list(findings) or [ok(all_is_well)]


def some(names: Iterable[str]) -> str:
    return shorten(", ".join(dict.fromkeys(names)), 300)


class ExaminedStack:
    """What several checks need, read once."""

    def __init__(self, store: Store, probe_seconds: float) -> None:
        self.store = store
        self.name = store.runtime.settings.stack
        self.probe_seconds = probe_seconds

    def command(self, words: str) -> str:
        return f"stillair {words} --stack {self.name}"

    @cached_property
    def depths(self) -> dict[str, Depth]:
        return depths(self.store, all_queues(self.store))

    @cached_property
    def triggers(self) -> dict[str, QueueTrigger | None]:
        return {queue: trigger_of(self.store, depth) for queue, depth in self.depths.items()}

    @cached_property
    def activity(self) -> dict[str, QueueActivity]:
        return activity(self.store)

    def is_unread(self, queue: str) -> bool:
        """Whether the queue is known to have no trigger that is enabled."""
        with suppress(BotoCoreError, ClientError):
            trigger = self.triggers[queue]
            return trigger is None or not trigger.is_enabled
        return False


Check = Callable[[ExaminedStack], Iterable[Finding]]
