"""Fetching other tasks' XComs. Each pull reads what is stored now, and only a few values at a time."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from stillair.documents import Payload
from stillair.engine import xcom_lines
from stillair.engine.instances import UNMAPPED, instance_name
from stillair.engine.tries import TaskServices
from stillair.sdk.backends.xcoms import pulled

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.execution.instance import TaskInstance

# Of one call for values in the bucket. The supervisor reads them side by side, and holds them meanwhile.
_FIRST_BATCH, _LARGEST_BATCH = 2, 100
_BATCH_BYTES = 32 * 1024 * 1024


class XComReader:
    def __init__(self, services: TaskServices, dag_id: str, run_id: str) -> None:
        self._services = services
        self._run = dag_id, run_id
        self._read: dict[str, Payload | None] = {}

    @contextmanager
    def read_together(self, sources: Sequence[BaseOperator]) -> Iterator[None]:
        """While a task's arguments are resolved, one read serves for all of their unmapped sources."""
        task_ids = sorted({source.task_id for source in sources if not source.expand_input})
        self._read = dict.fromkeys(task_ids) | self.outputs(*self._run, task_ids)
        try:
            yield
        finally:
            self._read = {}

    def outputs(self, dag_id: str, run_id: str, instances: list[str]) -> dict[str, Payload]:
        read = self._read if (dag_id, run_id) == self._run else {}
        unread = [name for name in dict.fromkeys(instances) if name not in read]
        found = self._services.outputs(dag_id, run_id, unread) if unread else {}
        return found | {name: output for name in instances if (output := read.get(name))}

    def mapped_outputs(
        self, dag_id: str, run_id: str, task_id: str, indexes: list[int] | None
    ) -> dict[str, Payload]:
        if indexes is None:
            return self._services.mapped_outputs(dag_id, run_id, task_id)
        return self.outputs(dag_id, run_id, [instance_name(task_id, at) for at in indexes if at != UNMAPPED])


def texts_in(services: TaskServices, outputs: Mapping[str, Payload], key: str) -> Iterator[tuple[str, bytes]]:
    """In their order, the JSON text of those outputs that have the key."""
    blobs = _from_bucket(services, [output.blob for output in outputs.values() if output.blob], key)
    for name, output in outputs.items():
        text = next(blobs) if output.blob else xcom_lines.find(io.BytesIO(str(output.text).encode()), key)
        if text:
            yield name, text


def value_in(services: TaskServices, output: Payload | None, key: str, default: Any = None) -> Any:
    return next(
        (pulled(text) for _, text in texts_in(services, {"": output} if output else {}, key)), default
    )


def all_texts(
    ti: TaskInstance, dag_id: str, run_id: str, task_ids: list[str], key: str | None
) -> Iterator[tuple[str, str, bytes]]:
    """The instance, key and text of each XCom of these tasks, mapped or not. With no key, under any."""
    plain = ti.xcoms.outputs(dag_id, run_id, task_ids)
    for task_id in task_ids:
        if (dag_id, run_id, task_id) == (ti.dag_id, ti.run_id, ti.task_id):
            for each in [key] if key else ti.services.xcom_keys(None):
                if text := ti.services.pushed_xcom(each):
                    yield instance_name(task_id, ti.map_index), each, text
        outputs = (
            {task_id: plain[task_id]}
            if task_id in plain
            else ti.xcoms.mapped_outputs(dag_id, run_id, task_id, None)
        )
        if key:
            yield from ((name, key, text) for name, text in texts_in(ti.services, outputs, key))
            continue
        for name, output in outputs.items():
            for each in ti.services.xcom_keys(output):
                yield from ((name, each, text) for _, text in texts_in(ti.services, {name: output}, each))


def _from_bucket(services: TaskServices, blobs: list[str], key: str) -> Iterator[bytes]:
    start, count = 0, _FIRST_BATCH
    while start < len(blobs):
        texts = services.read_xcoms(blobs[start : start + count], key)
        start += count
        count = max(1, min(_BATCH_BYTES // (1 + max(map(len, texts))), 4 * count, _LARGEST_BATCH))
        yield from texts
