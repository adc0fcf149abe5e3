"""`DeadlineAlert`: by when a run should have succeeded, and what is called if it has not."""

import inspect
import pkgutil
from collections.abc import Callable
from datetime import datetime, timedelta
from types import SimpleNamespace
from typing import Any

from stillair import limits
from stillair.engine.serialized import SerializedDeadline
from stillair.errors import DefinitionError
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.authoring.values import LONGEST_DURATION, as_list, as_utc_time, checked_count
from stillair.sdk.execution.calls import finish, keywords_for
from stillair.sdk.execution.context import Context

AVERAGED_RUNS = 10
_NO_OWN_REFERENCE = (
    "A deadline reference of your own has no effect, since the scheduler runs no code of yours. "
    "Use one of DeadlineReference's."
)


class BaseDeadlineReference:
    cannot_run = _NO_OWN_REFERENCE


def deadline_reference(deadline_reference_type: object = None) -> Callable[[type], type]:
    """This decorator works with parentheses or without."""
    register = DeadlineReference.register_custom_reference
    return register(deadline_reference_type) if isinstance(deadline_reference_type, type) else register


vars(deadline_reference)["cannot_run"] = _NO_OWN_REFERENCE


class DeadlineReference:
    """What a deadline counts from."""

    TYPES = SimpleNamespace(DAGRUN_CREATED="created", DAGRUN_QUEUED="queued", DAGRUN="either")

    DAGRUN_LOGICAL_DATE = SerializedDeadline(reference="logical_date")
    DAGRUN_QUEUED_AT = SerializedDeadline(reference="queued_at")

    @staticmethod
    def FIXED_DATETIME(dt: datetime) -> SerializedDeadline:
        return SerializedDeadline(reference="fixed", at=as_utc_time("The deadline's datetime", dt))

    @staticmethod
    def AVERAGE_RUNTIME(max_runs: int = 0, min_runs: int | None = None) -> SerializedDeadline:
        most = checked_count("max_runs", max_runs or AVERAGED_RUNS, 1)
        least = most if min_runs is None else checked_count("min_runs", min_runs, 1)
        if not least <= most <= limits.AVERAGED_RUNS:
            raise DefinitionError(
                f"Give a min_runs up to max_runs, and a max_runs up to {limits.AVERAGED_RUNS}."
            )
        return SerializedDeadline(reference="average_runtime", max_runs=most, min_runs=least)

    @classmethod
    def register_custom_reference(cls, reference_class: type, deadline_reference_type: object = None) -> type:
        setattr(cls, reference_class.__name__, reference_class())
        return reference_class

    register_custom_reference.__func__.cannot_run = _NO_OWN_REFERENCE  # type: ignore[attr-defined]


class AsyncCallback:
    """A function, a notifier's class, or the dotted path of either. A worker calls it, async or not."""

    def __init__(
        self, callback_callable: Callable[..., Any] | str, kwargs: dict[str, Any] | None = None
    ) -> None:
        if not (callable(callback_callable) or isinstance(callback_callable, str)):
            raise DefinitionError(
                f"The callback {callback_callable!r} is neither callable nor a dotted path."
            )
        if "context" in (kwargs or {}):
            raise DefinitionError("A callback is given its context. Remove 'context' from its kwargs.")
        self.callback_callable = callback_callable
        self.kwargs = kwargs or {}

    def __call__(self, context: Context) -> Any:
        given = self.callback_callable
        target = pkgutil.resolve_name(given) if isinstance(given, str) else given
        if inspect.isclass(target):
            notifier: Any = target(**self.kwargs)
            return finish(notifier(context), context)
        return finish(target(**self.kwargs, **keywords_for(target, (), {}, {"context": context})), context)


class SyncCallback(AsyncCallback):
    def __init__(
        self,
        callback_callable: Callable[..., Any] | str,
        kwargs: dict[str, Any] | None = None,
        executor: str | None = None,
    ) -> None:
        super().__init__(callback_callable, kwargs)
        if executor:
            warn_ignored(
                "The callback argument 'executor' has no effect: it runs on the default queue.", None
            )


class DeadlineAlert:
    """A deadline for each run. With no callback, missing it only marks the run as late."""

    def __init__(
        self,
        reference: SerializedDeadline,
        interval: timedelta,
        callback: AsyncCallback | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(reference, SerializedDeadline | BaseDeadlineReference):
            raise DefinitionError(f"The reference is {reference!r}. Give one of DeadlineReference's.")
        if not isinstance(interval, timedelta) or abs(interval) > LONGEST_DURATION:
            raise DefinitionError(f"The deadline's interval is {interval!r}. Give a timedelta.")
        if not isinstance(callback, AsyncCallback | None):
            raise DefinitionError(f"The callback is {callback!r}. Wrap it in SyncCallback or AsyncCallback.")
        self.reference, self.interval, self.callback, self.name = reference, interval, callback, name

    def to_serialized(self) -> SerializedDeadline:
        own = {
            "seconds": self.interval.total_seconds(),
            "name": self.name and limits.shorten(str(self.name), 100),
            "has_callback": self.callback is not None,
        }
        return self.reference.model_copy(update=own)


def deadlines_among(given: object) -> list[DeadlineAlert]:
    return [
        each for each in as_list(given) if isinstance(getattr(each, "reference", None), SerializedDeadline)
    ]


def serialized_deadlines(given: object, dag_id: str, line: int | None) -> list[SerializedDeadline]:
    deadlines = deadlines_among(given)
    if any(isinstance(getattr(each, "reference", None), BaseDeadlineReference) for each in as_list(given)):
        warn_ignored(_NO_OWN_REFERENCE, dag_id, line)
    elif len(deadlines) < len(as_list(given or None)):
        warn_ignored("The DAG argument 'deadline' has no effect unless it is a DeadlineAlert.", dag_id, line)
    if len(deadlines) > limits.DEADLINES:
        raise DefinitionError(f"The DAG has {len(deadlines)} deadlines; the limit is {limits.DEADLINES}.")
    return [each.to_serialized() for each in deadlines]


def call_back(number: int, missed_at: datetime, context: Context) -> None:
    """As in Airflow, the run and the deadline come as plain data."""
    ran, alert = context["dag_run"], deadlines_among(context["dag"].deadline)[number]
    names = "logical_date data_interval_start data_interval_end run_after start_date partition_date"
    run = {
        **{name: getattr(ran, name) for name in ("dag_id", "run_type", "state", "conf", "partition_key")},
        **{name: (time := getattr(ran, name)) and time.isoformat() for name in names.split()},
        "dag_run_id": ran.run_id,
    }
    deadline = {"id": f"{ran.dag_id}/{ran.run_id}/{number}", "deadline_time": missed_at}
    if alert.callback:
        alert.callback({"dag": context["dag"], "dag_run": run, "deadline": deadline})
