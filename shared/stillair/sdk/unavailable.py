"""What loads but cannot work here. Each such thing has `cannot_run`, a message that names the replacement."""

import inspect
from functools import cached_property
from typing import Any, NoReturn

from stillair.sdk.exceptions import AirflowFailException

NO_DATABASE = (
    "Stillair has no Airflow database to query. In a task, use ti.xcom_pull, ti.get_task_states, "
    "ti.get_previous_dagrun, Variable or Connection; elsewhere, the `stillair` commands. "
    "Old runs expire by themselves."
)

_COLUMNS = {"dag_id", "task_id", "run_id", "run_type", "key", "state", "external_trigger"}
_COLUMNS |= {"execution_date", "logical_date", "start_date", "end_date", "timestamp", "dttm"}
_QUERY_METHODS = {"asc", "between", "desc", "in_", "is_", "is_not", "isnot", "label", "like", "notin_"}

_imported: dict[str, str] = {}


def imported() -> dict[str, str]:
    """Each such name that DAG code has imported in this process, with its message."""
    return dict(_imported)


def note_import(name: str, value: object) -> None:
    if isinstance(message := inspect.getattr_static(value, "cannot_run", None), str):
        _imported[name] = message


class _Column:
    """Part of a query. Files that clean Airflow's database build these as they load, and run them later."""

    def __call__(self, *args: object, **kwargs: object) -> "_Column":
        return self

    __lt__ = __le__ = __gt__ = __ge__ = __and__ = __or__ = __invert__ = __call__

    def __getattr__(self, name: str) -> "_Column":
        if name not in _QUERY_METHODS:
            raise AttributeError(f"A column has no {name} here. {NO_DATABASE}")
        return self


class Model(type):
    """The metaclass of a class that is also a table in Airflow, where `DagRun.state` is a column."""

    def __getattribute__(cls, name: str) -> Any:
        found = inspect.getattr_static(cls, name, None) if name in _COLUMNS else name
        if found is None or isinstance(found, property | cached_property):
            return _Column()
        return super().__getattribute__(name)

    def __dir__(cls) -> list[str]:
        """Adds what only instances have, so that a mock with the class as its `spec` has that too."""
        return sorted(
            {*super().__dir__(), *(name for each in cls.__mro__ for name in inspect.get_annotations(each))}
        )


class Unavailable(type):
    """Stands for a function or a class. It and its attributes can be named, and fail when called."""

    cannot_run: str

    def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
        # No retry would help.
        raise AirflowFailException(cls.cannot_run)

    def __getattr__(cls, name: str) -> Any:
        # Python, Jinja and the SDK look for these on any value.
        if name.startswith("_") or name == "template_fields":
            raise AttributeError(name)
        return _Column() if name in _QUERY_METHODS or name in _COLUMNS else cls


def unavailable(name: str, message: str) -> Any:
    return Unavailable(name, (), {"cannot_run": message})
