"""The XComs that tasks have stored, and the extra links among them, as people and programs see them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from pydantic import JsonValue

from stillair import limits
from stillair.engine.instances import split_name
from stillair.engine.serialized import SerializedTask
from stillair.engine.tries import RETURN_VALUE
from stillair.errors import LimitError, NotFoundError
from stillair.operations.wording import suggestion
from stillair.records.jobs import Job
from stillair.secrets.masking import masked, redacted
from stillair.store.stack import Store


@dataclass(frozen=True)
class XComEntry:
    task_id: str
    map_index: int
    key: str
    # A try's XComs are all stored as it ends, or is rescheduled. A cutover may bring XComs with no try.
    stored_at: datetime | None


@dataclass(frozen=True)
class XCom:
    entry: XComEntry
    stored: JsonValue

    @cached_property
    def _plain(self) -> JsonValue:
        return _as_json(self.stored)

    @property
    def size(self) -> int:
        """The size of what is shown, which for a DataFrame is only a description."""
        return len(json.dumps(self._plain, separators=(",", ":")))

    def shown(self) -> JsonValue:
        """No user code runs for this, and values under sensitive names are hidden."""
        value: JsonValue = redacted(self._plain, self.entry.key)
        return value


def xcoms_of(store: Store, job: Job) -> list[XCom]:
    stored = store.blobs.value(job.result.output) if job.result.output else {}
    return [XCom(_entry(job, key), value) for key, value in stored.items()]


def find_xcom(store: Store, job: Job, key: str) -> XCom:
    if text := _text(store, job, key):
        return XCom(_entry(job, key), json.loads(text))
    keys = [xcom.entry.key for xcom in xcoms_of(store, job)]
    hint = suggestion(key, keys) if keys else " A try's XComs are stored when it ends."
    raise NotFoundError(f"The task instance has no XCom {key!r}.{hint}")


def returned_by(store: Store, job: Job) -> JsonValue:
    """The return value as plain JSON. The task's other XComs are not parsed."""
    return _as_json(json.loads(_text(store, job, RETURN_VALUE) or b"null"))


def _as_json(stored: JsonValue) -> JsonValue:
    # Imported here, so that a command which shows no XCom does not load the SDK.
    from stillair.sdk.serializing.xcom import plain_value

    return plain_value(stored)


def _text(store: Store, job: Job, key: str) -> bytes:
    return store.blobs.xcom(job.result.output, key) if job.result.output else b""


def _entry(job: Job, key: str) -> XComEntry:
    tries = job.result.tries
    return XComEntry(*split_name(job.key.name), key, tries[-1].ended_at if tries else None)


def list_xcoms(store: Store, jobs: list[Job], has_time: Callable[[], bool]) -> list[XComEntry]:
    """Keys are stored with their values, so each instance whose XComs are in S3 takes a request."""
    too_many = LimitError(
        f"One request lists the XComs in S3 of up to {limits.OPENED_XCOMS} task instances, or fewer if "
        "they are very large. Name one task, or one map index."
    )
    if sum(bool((output := job.result.output) and output.blob) for job in jobs) > limits.OPENED_XCOMS:
        raise too_many
    entries = []
    for job in jobs:
        if not has_time():
            raise too_many
        entries += [xcom.entry for xcom in xcoms_of(store, job)]
    return entries


def extra_links(store: Store, task: SerializedTask, job: Job) -> dict[str, str | None]:
    """Each link's address by its name, or None if it has no address yet."""
    stored = {xcom.entry.key: xcom.stored for xcom in xcoms_of(store, job)} if task.extra_links else {}
    return {
        name: masked(address) if isinstance(address := stored.get(key), str) else None
        for name, key in task.extra_links.items()
    }
