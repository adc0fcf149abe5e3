"""The standard provider's triggers for times and files, and Airflow's two for tests."""

import asyncio
import os
from collections.abc import AsyncIterator, Hashable
from datetime import datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from stillair.errors import DefinitionError
from stillair.sdk.authoring.arguments import ArgumentError
from stillair.sdk.authoring.values import as_time
from stillair.sdk.class_paths import path_of
from stillair.sdk.sensors.local import matches_a_file
from stillair.sdk.timezone import utcnow
from stillair.sdk.triggers.acknowledgements import acknowledge, message_id
from stillair.sdk.triggers.base import BaseEventTrigger, BaseTrigger, TaskSuccessEvent, TriggerEvent


class DateTimeTrigger(BaseTrigger):
    def __init__(
        self,
        moment: datetime | None = None,
        *,
        target_time: datetime | str | None = None,
        end_from_trigger: bool = False,
    ) -> None:
        if (moment is None) == (target_time is None):
            raise ArgumentError("A DateTimeTrigger needs either moment or target_time. Give one of them.")
        if moment is not None and (not isinstance(moment, datetime) or moment.utcoffset() is None):
            raise DefinitionError(f"moment is {moment!r}. Give a datetime that has a zone.")
        self.target_time = target_time
        self._moment = moment
        self.end_from_trigger = end_from_trigger

    @cached_property
    def moment(self) -> datetime:
        """This is worked out on first use, since `target_time` may be a template until then."""
        return as_time("target_time", self._moment or self.target_time).in_timezone("UTC")

    def serialize(self) -> tuple[str, dict[str, Any]]:
        is_known = self._moment or "moment" in vars(self)
        when = {"moment": self.moment} if is_known else {"target_time": self.target_time}
        return path_of(DateTimeTrigger), {**when, "end_from_trigger": self.end_from_trigger}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while (left := self.moment.timestamp() - utcnow().timestamp()) > 0:
            await asyncio.sleep(left)
        yield TaskSuccessEvent() if self.end_from_trigger else TriggerEvent(self.moment)


class TimeDeltaTrigger(DateTimeTrigger):
    def __init__(self, delta: timedelta, *, end_from_trigger: bool = False) -> None:
        super().__init__(utcnow() + delta, end_from_trigger=end_from_trigger)


class FileTrigger(BaseTrigger):
    def __init__(self, filepath: str, recursive: bool = False, poke_interval: float = 5.0) -> None:
        self.filepath = filepath
        self.recursive = recursive
        self.poke_interval = poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("filepath", "recursive", "poke_interval")
        return path_of(FileTrigger), {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while not matches_a_file(self.filepath, self.recursive):
            await asyncio.sleep(self.poke_interval)
        yield TriggerEvent(True)


class FileDeleteTrigger(BaseEventTrigger):
    """Fires when the file is there, and deletes it."""

    def __init__(self, filepath: str, poke_interval: float = 5.0) -> None:
        self.filepath = filepath
        self.poke_interval = poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return path_of(FileDeleteTrigger), {"filepath": self.filepath, "poke_interval": self.poke_interval}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while not _take(self.filepath):
            await asyncio.sleep(self.poke_interval)
        yield TriggerEvent(True)


class DirectoryFileDeleteTrigger(BaseEventTrigger):
    """Like `FileDeleteTrigger`, for watchers that share one listing of a directory."""

    def __init__(self, *, directory: str, filename: str, poke_interval: float = 5.0) -> None:
        self.directory = directory
        self.filename = filename
        self.poke_interval = poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("directory", "filename", "poke_interval")
        return path_of(DirectoryFileDeleteTrigger), {name: getattr(self, name) for name in names}

    def shared_stream_key(self) -> Hashable | None:
        return "directory-scan", os.path.normpath(self.directory), self.poke_interval

    @classmethod
    async def open_shared_stream(cls, kwargs: dict[str, Any]) -> AsyncIterator[Any]:
        directory = kwargs["directory"]
        while True:
            names = set(os.listdir(directory) if os.path.exists(directory) else ())
            yield {"directory": directory, "names": names}
            await asyncio.sleep(kwargs["poke_interval"])

    async def filter_shared_stream(self, shared_stream: AsyncIterator[Any]) -> AsyncIterator[TriggerEvent]:
        async for listing in shared_stream:
            path = os.path.join(self.directory, self.filename)
            if self.filename in listing["names"] and _take(path):
                yield TriggerEvent({"filepath": path})
                return

    async def run(self) -> AsyncIterator[TriggerEvent]:
        async for event in self.filter_shared_stream(self.open_shared_stream(self.serialize()[1])):
            yield event


def _take(path: str) -> bool:
    """The file is deleted once its event is stored."""
    if not os.path.isfile(path):
        return False
    facts = os.stat(path)
    acknowledge(
        partial(Path(path).unlink, missing_ok=True), message_id("file", path, facts.st_ino, facts.st_ctime_ns)
    )
    return True


class SuccessTrigger(BaseTrigger):
    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "airflow.triggers.testing.SuccessTrigger", {}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        yield TriggerEvent(True)


class FailureTrigger(BaseTrigger):
    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "airflow.triggers.testing.FailureTrigger", {}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        raise ValueError("A FailureTrigger always fails.")
        yield
