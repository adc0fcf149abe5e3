"""The XComs that tasks have stored, as people and programs may see them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from pydantic import JsonValue

from stillair import limits
from stillair.engine.instances import split_name
from stillair.errors import LimitError, NotFoundError
from stillair.operations.checking import suggestion
from stillair.sdk.xcom import plain_value
from stillair.secrets.masking import redacted
from stillair.store.jobs import Job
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

    @property
    def size(self) -> int:
        return len(json.dumps(self.stored, separators=(",", ":")))

    def shown(self) -> JsonValue:
        """Made with none of the user's code, and without what is under a sensitive name."""
        value: JsonValue = redacted(plain_value(self.stored), self.entry.key)
        return value


def xcoms_of(store: Store, job: Job) -> list[XCom]:
    result = job.result
    if result.output is None:
        return []
    stored_at = result.tries[-1].ended_at if result.tries else None
    task_id, map_index = split_name(job.key.name)
    return [
        XCom(XComEntry(task_id, map_index, key, stored_at), value)
        for key, value in store.blobs.value(result.output).items()
    ]


def find_xcom(store: Store, job: Job, key: str) -> XCom:
    by_key = {xcom.entry.key: xcom for xcom in xcoms_of(store, job)}
    if key not in by_key:
        hint = suggestion(key, by_key) if by_key else " A try's XComs are stored when it ends."
        raise NotFoundError(f"The task instance has no XCom {key!r}.{hint}")
    return by_key[key]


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
