"""What `XCom.get_many` gives in place of a query of Airflow's database."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any, NoReturn

from stillair.engine.instances import split_name
from stillair.sdk.backends import xcoms as backends
from stillair.sdk.execution import xcom
from stillair.sdk.execution.instance import TaskInstance
from stillair.sdk.execution.xcom_reading import all_texts
from stillair.sdk.serializing.tags import Parts
from stillair.sdk.unavailable import NO_DATABASE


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
        """Without a backend, the value itself."""
        return backends.as_given(self._loaded).value if self.is_backends else self._loaded

    def __repr__(self) -> str:
        return f"<XCom {self.key!r} of {self.task_id}[{self.map_index}] in {self.run_id}>"


@dataclass(eq=False)
class Rows:
    """The latest run's come first. Like a query, it reads when it is used, and no further back than asked."""

    _ti: TaskInstance
    _dag_ids: list[str]
    _run_id: str | None
    _date: datetime | None
    _with_earlier: bool
    _task_ids: list[str] | None
    _indexes: set[int] | None
    _key: str | None
    _limit: int | None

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

    def _read(self) -> Iterator[Row]:
        return islice((row for dag_id in self._dag_ids for row in self._of(dag_id)), self._limit or None)

    def _of(self, dag_id: str) -> Iterator[Row]:
        ti, task_ids = self._ti, self._task_ids
        if task_ids is None:
            task_ids = dag.task_ids if (dag := ti.services.dag_summary(dag_id)) else []
        for run_id in self._run_ids(dag_id):
            for name, key, text in all_texts(ti, dag_id, run_id, task_ids, self._key):
                if self._indexes is None or split_name(name)[1] in self._indexes:
                    yield Row(text, key, name, dag_id, run_id)

    def _run_ids(self, dag_id: str) -> Iterator[str]:
        ti, date = self._ti, self._date
        if run_id := run_id_of(ti, dag_id, self._run_id, date):
            yield run_id
        if not self._with_earlier:
            return
        if run_id and (self._run_id or date is None):
            dates = (run.logical_date or run.run_after for run in ti.services.runs(dag_id, [run_id], []))
            # Another DAG need not have a run with this one's id.
            date = next(dates, ti.logical_date if run_id == ti.run_id else None)
        while date and (run := ti.services.previous_run(None, dag_id, date)):
            yield run.run_id
            date = run.logical_date


def run_id_of(ti: TaskInstance, dag_id: str, run_id: str | None, date: datetime | None) -> str | None:
    """With neither an id nor a date, the task's own."""
    if run_id or date is None or (dag_id, date) == (ti.dag_id, ti.logical_date):
        return run_id or ti.run_id
    return next((run.run_id for run in ti.services.runs(dag_id, [], [date])), None)
