"""The addresses that a task instance has stored for its operator's extra links."""

from stillair.engine.serialized import SerializedTask
from stillair.operations.runs.xcoms import xcoms_of
from stillair.records.jobs import Job
from stillair.secrets.masking import masked
from stillair.store.stack import Store


def extra_links(store: Store, task: SerializedTask, job: Job) -> dict[str, str | None]:
    """By name. None for a link that has no address yet."""
    stored = {xcom.entry.key: xcom.stored for xcom in xcoms_of(store, job)} if task.extra_links else {}
    return {
        name: masked(address) if isinstance(address := stored.get(key), str) else None
        for name, key in task.extra_links.items()
    }
