"""`ti.xcom_pull`, with its meaning in Airflow 3 or 2. Each pull reads what is stored at that moment."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from stillair.documents import Payload
from stillair.engine import xcom_lines
from stillair.engine.instances import UNMAPPED, instance_name, split_name
from stillair.engine.tries import RETURN_VALUE, TaskServices
from stillair.sdk import airflow2
from stillair.sdk.aliases import in_a_thread
from stillair.sdk.authoring.graph import in_order
from stillair.sdk.authoring.values import NOTSET, as_list
from stillair.sdk.execution.xcom_backends import overriding, pulled

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.dag import DAG
    from stillair.sdk.execution.instance import TaskInstance


# The supervisor holds all the values of one read from the bucket at once, so these bound a read.
_FIRST_BATCH, _LARGEST_BATCH = 2, 100
_BATCH_BYTES = 32 * 1024 * 1024
# The values by task and map index. An instance has one value, unless every key was asked for.
Found = dict[str, dict[int, list[Any]]]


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
    """Yields the instance and the JSON text of each output that has the key, in order."""
    blobs = _from_bucket(services, [output.blob for output in outputs.values() if output.blob], key)
    for name, output in outputs.items():
        text = next(blobs) if output.blob else xcom_lines.find(io.BytesIO(str(output.text).encode()), key)
        if text:
            yield name, text


def _keyed_texts(
    services: TaskServices, outputs: Mapping[str, Payload], key: str | None
) -> Iterator[tuple[str, str, bytes]]:
    """Yields instance, key and text. With no key, it yields each instance's XComs in the order pushed."""
    if key is not None:
        yield from ((name, key, text) for name, text in texts_in(services, outputs, key))
        return
    for name, output in outputs.items():
        for each in services.xcom_keys(output):
            yield from ((name, each, text) for _, text in texts_in(services, {name: output}, each))


def value_in(services: TaskServices, output: Payload | None, key: str, default: Any = None) -> Any:
    return next(
        (pulled(text) for _, text in texts_in(services, {"": output} if output else {}, key)), default
    )


def all_texts(
    ti: TaskInstance, dag_id: str, run_id: str, task_ids: list[str], key: str | None
) -> Iterator[tuple[str, str, bytes]]:
    """Yields the instance, key and text of each XCom of these tasks. With no key, any key matches."""
    plain = ti.xcoms.outputs(dag_id, run_id, task_ids)
    for task_id in task_ids:
        if (dag_id, run_id, task_id) == (ti.dag_id, ti.run_id, ti.task_id):
            for each in [key] if key else ti.services.xcom_keys(None):
                if text := ti.services.pushed_xcom(each):
                    yield instance_name(task_id, ti.map_index), each, text
        outputs = {task_id: plain[task_id]} if task_id in plain else {}
        outputs = outputs or ti.xcoms.mapped_outputs(dag_id, run_id, task_id, None)
        yield from _keyed_texts(ti.services, outputs, key or None)


def _from_bucket(services: TaskServices, blobs: list[str], key: str) -> Iterator[bytes]:
    start, count = 0, _FIRST_BATCH
    while start < len(blobs):
        texts = services.read_xcoms(blobs[start : start + count], key)
        start += count
        count = max(1, min(_BATCH_BYTES // (1 + max(map(len, texts))), 4 * count, _LARGEST_BATCH))
        yield from texts


def _indexes_of(map_indexes: Any, is_old: bool) -> list[int] | None:
    """Returns None for all indexes. To Airflow 3, `map_indexes=None` means a task that is not mapped."""
    if map_indexes is None:
        return None if is_old else [UNMAPPED]
    return None if map_indexes is NOTSET else as_list(map_indexes)


def _wanted(by_index: dict[int, list[Any]], indexes: list[int] | None) -> list[int]:
    return (sorted(by_index) or [UNMAPPED]) if indexes is None else indexes


def _in_order(by_index: dict[int, list[Any]], indexes: list[int] | None, missing: list[Any]) -> list[Any]:
    return [value for index in _wanted(by_index, indexes) for value in by_index.get(index) or missing]


def _of_one_task(values: list[Any], is_mapped: bool) -> Any:
    if airflow2.has_meaning():
        return values if is_mapped else values[-1]
    return values[0] if len(values) == 1 else values


def _given_by(ask: Callable[..., Any], task_id: str, indexes: list[int] | None) -> dict[int, list[Any]]:
    """Asks an XCom backend's `get_all` or, for given indexes, its `get_one`."""
    if indexes is None:
        return {index: [value] for index, value in enumerate(ask(task_id=task_id) or ())}
    values = {
        index: ask(task_id=task_id, map_index=None if index == UNMAPPED else index) for index in indexes
    }
    return {index: [value] for index, value in values.items() if value is not None}


class Pulling:
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    services: TaskServices
    # This is true for the try that is running, whose XComs the supervisor still holds.
    is_running_here = False

    @property
    def loaded_dag(self) -> DAG | None:
        raise NotImplementedError

    @cached_property
    def xcoms(self) -> XComReader:
        return XComReader(self.services, self.dag_id, self.run_id)

    def xcom_pull(
        self,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str | None = RETURN_VALUE,
        include_prior_dates: bool = False,
        session: object = None,
        *,
        map_indexes: Any = NOTSET,
        default: Any = None,
        run_id: str | None = None,
    ) -> Any:
        """Returns a list, unless one task is named and has one value. No task means this one."""
        is_old = airflow2.has_meaning()
        if not isinstance(key, str) and not (key is None and is_old and not include_prior_dates):
            raise TypeError(f"The XCom key {key!r} is not text. Name the key to pull.")
        dag_id, run_id = dag_id or self.dag_id, run_id or self.run_id
        indexes = _indexes_of(map_indexes, is_old)
        if task_ids is None and is_old:
            task_ids = self._latest_to_push(dag_id, run_id, key, indexes)
        is_one_task = task_ids is None or isinstance(task_ids, str)
        names = as_list(self.task_id if task_ids is None else task_ids)
        found = self._found(dag_id, run_id, names, indexes, key, include_prior_dates)
        # Airflow 2 leaves out of a list the tasks that pushed nothing.
        missing = [default] if is_one_task or not is_old else []
        values = [value for name in names for value in _in_order(found[name], indexes, missing)]
        if not is_one_task or isinstance(map_indexes, Iterable):
            return values
        return _of_one_task(values, is_mapped=indexes is None and any(at >= 0 for at in found[names[0]]))

    axcom_pull = in_a_thread(xcom_pull)

    def stored_xcom(
        self, dag_id: str, run_id: str, task_id: str, index: int, key: str, or_earlier: bool
    ) -> Any:
        """Returns one instance's value or None, without calling the XCom backend's own reading methods."""
        outputs = self._outputs(dag_id, run_id, [task_id], [index])
        pushed = self._values(dag_id, run_id, [task_id], outputs, key)[task_id].get(index)
        return next(iter(pushed or (self._prior(dag_id, task_id, index, key) if or_earlier else [])), None)

    def _found(
        self,
        dag_id: str,
        run_id: str,
        task_ids: list[str],
        indexes: list[int] | None,
        key: str | None,
        or_earlier: bool,
    ) -> Found:
        # In Airflow 2, a pull calls neither of these methods of a backend.
        if not airflow2.has_meaning() and (read := overriding("get_all" if indexes is None else "get_one")):
            ask = partial(read, key=key, dag_id=dag_id, run_id=run_id, include_prior_dates=or_earlier)
            return {name: _given_by(ask, name, indexes) for name in task_ids}
        found = self._values(dag_id, run_id, task_ids, self._outputs(dag_id, run_id, task_ids, indexes), key)
        if or_earlier and key:
            for name, by_index in found.items():
                for index in _wanted(by_index, indexes):
                    by_index[index] = by_index.get(index) or self._prior(dag_id, name, index, key)
        return found

    def _prior(self, dag_id: str, task_id: str, index: int, key: str) -> list[Any]:
        prior = self.services.prior_output(dag_id, instance_name(task_id, index), key)
        value = value_in(self.services, prior, key, NOTSET)
        return [] if value is NOTSET else [value]

    def mapped_values(self, task_id: str, key: str) -> list[Any]:
        """Returns what the instances of a mapped task of this run pushed, in order."""
        outputs = self.xcoms.mapped_outputs(self.dag_id, self.run_id, task_id, None)
        found = self._values(self.dag_id, self.run_id, [task_id], outputs, key)[task_id]
        return [found[index][0] for index in sorted(found)]

    def _outputs(
        self, dag_id: str, run_id: str, task_ids: list[str], indexes: list[int] | None
    ) -> dict[str, Payload]:
        dag = self._dag_called(dag_id)
        mapped = {
            name for name in task_ids if dag and dag.has_task(name) and dag.task_dict[name].expand_input
        }
        outputs = self.xcoms.outputs(dag_id, run_id, [name for name in task_ids if name not in mapped])
        for name in dict.fromkeys(task_ids):
            # Only the stack knows whether a task that has not been loaded is mapped.
            if name in mapped or not ((dag and dag.has_task(name)) or name in outputs):
                outputs |= self.xcoms.mapped_outputs(dag_id, run_id, name, indexes)
        return outputs

    def _latest_to_push(
        self, dag_id: str, run_id: str, key: str | None, indexes: list[int] | None
    ) -> str | None:
        """Airflow 2 looks at every task. With no times to go by, the nearest upstream counts as latest."""
        dag = self._dag_called(dag_id)
        if dag is None or (self._is_own(dag_id, run_id, self.task_id) and self._own_texts(key)):
            return None
        own = dag.task_dict.get(self.task_id)
        upstream = own.get_flat_relative_ids(upstream=True) if own else set()
        last_first = in_order(dag)[::-1]
        tasks = sorted(last_first, key=lambda task: task.task_id not in upstream)
        wants_plain = indexes is None or UNMAPPED in indexes
        plain = self.xcoms.outputs(
            dag_id, run_id, [task.task_id for task in tasks if wants_plain and not task.expand_input]
        )
        for task in tasks:
            outputs = {task.task_id: plain[task.task_id]} if task.task_id in plain else {}
            if task.expand_input:
                outputs = self.xcoms.mapped_outputs(dag_id, run_id, task.task_id, indexes)
            if any(_keyed_texts(self.services, outputs, key)):
                return task.task_id
        return None

    def _values(
        self, dag_id: str, run_id: str, task_ids: list[str], outputs: dict[str, Payload], key: str | None
    ) -> Found:
        """The result includes what this try has pushed, which is not stored yet."""
        found: Found = {task_id: {} for task_id in task_ids}
        for name, _, text in _keyed_texts(self.services, outputs, key):
            task_id, index = split_name(name)
            found[task_id].setdefault(index, []).append(pulled(text))
        is_own = any(self._is_own(dag_id, run_id, task_id) for task_id in task_ids)
        if is_own and (texts := self._own_texts(key)):
            found[self.task_id][self.map_index] = list(map(pulled, texts))
        return found

    def _own_texts(self, key: str | None) -> list[bytes]:
        keys = self.services.xcom_keys(None) if key is None else [key]
        return list(filter(None, map(self.services.pushed_xcom, keys)))

    def _is_own(self, dag_id: str, run_id: str, task_id: str) -> bool:
        return self.is_running_here and (dag_id, run_id, task_id) == (self.dag_id, self.run_id, self.task_id)

    def _dag_called(self, dag_id: str) -> DAG | None:
        return self.loaded_dag if dag_id == self.dag_id else None
