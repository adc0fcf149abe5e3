"""`BaseXCom`, which backends subclass, and `XCom`. They work inside a task, and change only its own XComs."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, wraps
from itertools import chain, islice
from typing import Any, NoReturn

from stillair import limits
from stillair.engine.instances import UNMAPPED, split_name
from stillair.engine.tries import RETURN_VALUE
from stillair.sdk import airflow2
from stillair.sdk.aliases import in_a_thread
from stillair.sdk.authoring.values import as_list
from stillair.sdk.exceptions import AirflowFailException
from stillair.sdk.execution import xcom_backends as backends
from stillair.sdk.execution.context import get_current_context
from stillair.sdk.execution.instance import TaskInstance
from stillair.sdk.execution.xcom_backends import Stored
from stillair.sdk.execution.xcom_pull import all_texts
from stillair.sdk.serializing import xcom
from stillair.sdk.serializing.serde import deserialize
from stillair.sdk.serializing.tags import Parts
from stillair.sdk.unavailable import NO_DATABASE, Model

# Providers refuse to push a file's content that is larger than this limit of Airflow 2's.
MAX_XCOM_SIZE = 49_344


class Row:
    def __init__(self, text: bytes, key: str, instance: str, dag_id: str, run_id: str) -> None:
        self.text, self.key, self.dag_id, self.run_id = text, key, dag_id, run_id
        self.task_id, self.map_index = split_name(instance)

    @cached_property
    def _loaded(self) -> Any:
        return xcom.load(self.text)

    @property
    def is_backends(self) -> bool:
        return type(self._loaded) is Parts or backends.configured() is not None

    @property
    def value(self) -> Any:
        """What the XCom backend stored or, without a backend, the value itself."""
        return backends.as_given(self._loaded).value if self.is_backends else self._loaded

    def __repr__(self) -> str:
        return f"<XCom {self.key!r} of {self.task_id}[{self.map_index}] in {self.run_id}>"


@dataclass(eq=False)
class Rows:
    """The result of `XCom.get_many`, latest run first. Like a query, it reads only when and what it must."""

    _read: Callable[[], Iterator[Row]]

    def all(self) -> list[Row]:
        return list(self._all)

    def first(self) -> Row | None:
        return next(self._read(), None)

    def count(self) -> int:
        return len(self._all)

    def __iter__(self) -> Iterator[Row]:
        return self._read()

    def __getitem__(self, position: Any) -> Any:
        return self._all[position]

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"The result of XCom.get_many has no {name} here. {NO_DATABASE}")

    @cached_property
    def _all(self) -> list[Row]:
        return list(self._read())


def _run_ids(
    ti: TaskInstance, dag_id: str, named: str | None, date: datetime | None, with_earlier: bool
) -> Iterator[str]:
    if run_id := run_id_of(ti, dag_id, named, date):
        yield run_id
    if not with_earlier:
        return
    if run_id and (named or date is None):
        dates = (run.logical_date or run.run_after for run in ti.services.runs(dag_id, [run_id], []))
        # Another DAG need not have a run with this one's id.
        date = next(dates, ti.logical_date if run_id == ti.run_id else None)
    while date and (run := ti.services.previous_run(None, dag_id, date)):
        yield run.run_id
        date = run.logical_date


class BaseXCom(Stored):
    """As `core.xcom_backend`, a subclass has the signatures of Airflow 2 or 3, and only workers load it.

    - `set` and `serialize_value` are called for each push, and people are shown what the second returns.
    - `deserialize_value` is called for each pull, also of a value from before the backend was set.
    - `purge` is called as a try starts, for what the try before it pushed, and by `delete` and `clear`.
    - `get_one` and `get_all` serve `xcom_pull` and a task's arguments, except for a mapped task's results and
      with `written_for = 2`. `get_value`, `clear` and `delete` are called only through `XCom`.
    - `orm_deserialize_value` is never called. Overriding `get_many` fails each task.

    A value remembers its backend, so it can be pulled after the option is removed, while the class is there.
    """

    XCOM_RETURN_KEY = RETURN_VALUE

    @staticmethod
    def serialize_value(
        value: Any,
        *,
        key: str | None = None,
        task_id: str | None = None,
        dag_id: str | None = None,
        run_id: str | None = None,
        map_index: int | None = None,
    ) -> Any:
        return backends.in_airflows_format(value)

    @staticmethod
    def deserialize_value(result: Any) -> Any:
        if isinstance(result, Row) and not result.is_backends:
            return xcom.load(result.text)
        return deserialize(json.loads(result.value) if isinstance(result.value, bytes) else result.value)

    def orm_deserialize_value(self) -> Any:
        """Airflow 2 shows this. Stillair shows what is stored, and runs none of a backend's code for it."""
        return deserialize(
            json.loads(self.value) if isinstance(self.value, bytes) else self.value, full=False
        )

    @staticmethod
    def purge(xcom: Any, session: object = None) -> None:
        """A backend removes here what it has stored elsewhere."""

    @classmethod
    def set(
        cls,
        key: str,
        value: Any,
        task_id: str | None = None,
        dag_id: str | None = None,
        execution_date: datetime | None = None,
        session: object = None,
        *,
        run_id: str | None = None,
        map_index: int = UNMAPPED,
        dag_result: bool = False,
    ) -> None:
        ti = _own("set", task_id, dag_id, run_id, map_index, execution_date)
        limits.check_id("XCom key", key)
        backends.store(ti, key, value)

    @classmethod
    def delete(
        cls, key: str, task_id: str, dag_id: str, run_id: str | None = None, map_index: int | None = None
    ) -> None:
        _remove(_own("delete", task_id, dag_id, run_id, map_index), [key])

    @staticmethod
    def clear(
        execution_date: datetime | None = None,
        dag_id: str | None = None,
        task_id: str | None = None,
        session: object = None,
        *,
        run_id: str | None = None,
        map_index: int | None = None,
    ) -> None:
        ti = _own("clear", task_id, dag_id, run_id, map_index, execution_date)
        _remove(ti, ti.services.xcom_keys(None))

    @classmethod
    def get_one(
        cls,
        execution_date: datetime | None = None,
        key: str | None = RETURN_VALUE,
        task_id: str | None = None,
        dag_id: str | None = None,
        include_prior_dates: bool = False,
        session: object = None,
        *,
        run_id: str | None = None,
        map_index: int | None = None,
    ) -> Any:
        ti = _current()
        if map_index is None and not airflow2.has_meaning():
            map_index = UNMAPPED
        is_own_run = run_id in (None, ti.run_id) and execution_date in (None, ti.logical_date)
        if key and task_id and map_index is not None and (is_own_run or not include_prior_dates):
            dag_id = dag_id or ti.dag_id
            if run := run_id_of(ti, dag_id, run_id, execution_date):
                return ti.stored_xcom(dag_id, run, task_id, map_index, key, include_prior_dates)
        rows = cls.get_many(
            execution_date, key, task_id, dag_id, map_index, include_prior_dates, run_id=run_id
        )
        return backends.pulled(row.text) if (row := rows.first()) else None

    @classmethod
    def get_value(cls, *, ti_key: Any, key: str | None = RETURN_VALUE, session: object = None) -> Any:
        place = {name: getattr(ti_key, name) for name in ("dag_id", "run_id", "task_id", "map_index")}
        return cls.get_one(key=key, **place)

    @classmethod
    def get_all(
        cls, *, key: str, dag_id: str, task_id: str, run_id: str, include_prior_dates: bool = False
    ) -> list[Any] | None:
        """Returns the value of each of a task's instances, in order."""
        found = cls.get_many(None, key, task_id, dag_id, None, include_prior_dates, run_id=run_id)
        return [backends.pulled(row.text) for row in found] or None

    @staticmethod
    def get_many(
        execution_date: datetime | None = None,
        key: str | None = None,
        task_ids: str | Iterable[str] | None = None,
        dag_ids: str | Iterable[str] | None = None,
        map_indexes: int | Iterable[int] | None = None,
        include_prior_dates: bool = False,
        limit: int | None = None,
        session: object = None,
        *,
        run_id: str | None = None,
    ) -> Rows:
        """With no DAG named, this reads the running task's DAG."""
        ti = _current()
        indexes = None if map_indexes is None else {*as_list(map_indexes)}
        tasks, dags = None if task_ids is None else as_list(task_ids), as_list(dag_ids or ti.dag_id)

        def read(dag_id: str) -> Iterator[Row]:
            names = tasks
            if names is None:
                names = dag.task_ids if (dag := ti.services.dag_summary(dag_id)) else []
            for run in _run_ids(ti, dag_id, run_id, execution_date, include_prior_dates):
                for name, own_key, text in all_texts(ti, dag_id, run, names, key):
                    if indexes is None or split_name(name)[1] in indexes:
                        yield Row(text, own_key, name, dag_id, run)

        return Rows(lambda: islice(chain.from_iterable(map(read, dags)), limit or None))

    aset, aget_one, aget_value, aget_all = map(in_a_thread, (set, get_one, get_value, get_all))


def _of_the_backend(name: str) -> Any:
    @wraps(getattr(BaseXCom, name))
    def call(*args: Any, **kwargs: Any) -> Any:
        return getattr(resolve_xcom_backend(), name)(*args, **kwargs)

    return staticmethod(call)


class XCom(BaseXCom, metaclass=Model):
    """In Airflow, the backend's class. Here importing it loads no backend, which may itself import it.

    In a task, `set`, `delete` and `clear` change only that task instance's XComs.

    `get_many` gives rows to loop over, with `all()`, `first()` and `count()`. With `include_prior_dates` it
    reads earlier runs one by one, so use `first()` or `limit`.
    """

    serialize_value, deserialize_value = map(_of_the_backend, ("serialize_value", "deserialize_value"))
    get_one, get_value, get_all = map(_of_the_backend, ("get_one", "get_value", "get_all"))
    set, delete, clear, purge = map(_of_the_backend, ("set", "delete", "clear", "purge"))


def resolve_xcom_backend() -> Any:
    return backends.configured() or BaseXCom


def _current() -> TaskInstance:
    ti: TaskInstance = get_current_context()["ti"]
    return ti


def _own(
    method: str,
    task_id: str | None,
    dag_id: str | None,
    run_id: str | None,
    map_index: int | None,
    date: datetime | None = None,
) -> TaskInstance:
    ti = _current()
    named = (
        task_id,
        dag_id,
        run_id_of(ti, dag_id or ti.dag_id, run_id, date),
        ti.map_index if map_index is None else map_index,
    )
    if named != (ti.task_id, ti.dag_id, ti.run_id, ti.map_index):
        raise AirflowFailException(
            f"XCom.{method} changes only the XComs of the task instance that calls it, {ti.task_id}, and not "
            f"those of {task_id}. Push the value from that task, or keep it in a Variable. Old XComs expire "
            "with their runs."
        )
    return ti


def _remove(ti: TaskInstance, keys: list[str]) -> None:
    for key in keys:
        if text := ti.services.pushed_xcom(key):
            backends.purge(text)
            ti.services.push_xcom(key, b"")


def run_id_of(ti: TaskInstance, dag_id: str, run_id: str | None, date: datetime | None) -> str | None:
    """Given neither an id nor a date, this returns the task's own run id."""
    if run_id or date is None or (dag_id, date) == (ti.dag_id, ti.logical_date):
        return run_id or ti.run_id
    return next((run.run_id for run in ti.services.runs(dag_id, [], [date])), None)
