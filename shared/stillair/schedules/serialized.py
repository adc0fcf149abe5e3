"""A serialized timetable: its `kind`, and its constructor's arguments as JSON."""

import warnings
from datetime import datetime, timedelta
from typing import Any

from dateutil.relativedelta import relativedelta, weekday
from pydantic import JsonValue

from stillair.documents import JsonObject
from stillair.errors import DefinitionError, IgnoredArgumentWarning, UnreadableFormatError
from stillair.limits import shorten
from stillair.schedules.base import OwnTimetable, Timetable
from stillair.schedules.intervals import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from stillair.schedules.partitioned import CronPartitionTimetable
from stillair.schedules.simple import ContinuousTimetable, EventsTimetable, OnceTimetable
from stillair.schedules.triggers import (
    CronTriggerTimetable,
    DeltaTriggerTimetable,
    MultipleCronTriggerTimetable,
)

_CLASSES: dict[str, type[Timetable]] = {
    "cron_trigger": CronTriggerTimetable,
    "multiple_cron_trigger": MultipleCronTriggerTimetable,
    "cron_data_interval": CronDataIntervalTimetable,
    "cron_partition": CronPartitionTimetable,
    "delta_trigger": DeltaTriggerTimetable,
    "delta_data_interval": DeltaDataIntervalTimetable,
    "events": EventsTimetable,
    "once": OnceTimetable,
    "continuous": ContinuousTimetable,
    "own": OwnTimetable,
}
_PLANNING_METHODS = ("next_dagrun_info", "next_dagrun_info_v2", "_plan")
# In Airflow, a subclass of a built-in timetable can change its run times by overriding these.
_AIRFLOWS_STEPS = ("_get_next", "_get_prev", "_align_to_next", "_align_to_prev", "_skip_to_latest")
_KINDS = {cls: kind for kind, cls in _CLASSES.items()}
_ADDED_FIELDS = ("years", "months", "days", "leapdays", "hours", "minutes", "seconds", "microseconds")
_FIXED_FIELDS = ("year", "month", "day", "hour", "minute", "second", "microsecond")


def is_own(timetable: Timetable) -> bool:
    """Whether the timetable is a user's class, which only a worker can run."""
    return type(timetable) not in _KINDS


def is_own_timetable(stored: JsonObject | None) -> bool:
    return stored is not None and stored["kind"] == _KINDS[OwnTimetable]


def to_serialized(timetable: Timetable) -> JsonObject:
    if is_own(timetable):
        timetable = _stand_in_for(timetable)
    arguments = {name: _encode(value) for name, value in timetable._arguments().items()}
    return {"kind": _KINDS[type(timetable)], **arguments}


def _stand_in_for(timetable: Timetable) -> OwnTimetable:
    kind = type(timetable)
    if all(getattr(kind, name) is getattr(Timetable, name) for name in _PLANNING_METHODS):
        raise DefinitionError(f"The timetable {kind.__name__} has no next_dagrun_info method. Define one.")
    name = next((each for each in _AIRFLOWS_STEPS if hasattr(kind, each)), None)
    if name and issubclass(kind, tuple(_KINDS)):
        raise DefinitionError(
            f"{kind.__name__}.{name} is never called by the built-in timetable here, so the DAG would run at "
            "other times than in Airflow. Override next_dagrun_info instead, or rename a helper of your own."
        )
    if hasattr(kind, "generate_run_id"):
        warnings.warn(IgnoredArgumentWarning(f"{kind.__name__}.generate_run_id has no effect."), stacklevel=2)
    timetable.validate()
    definer = next(base for base in kind.__mro__ if "summary" in vars(base))
    summary = timetable.caption if definer.__module__.startswith("stillair.") else timetable.summary
    return OwnTimetable(kind.__name__, shorten(str(summary), 200))


def from_serialized(stored: JsonObject) -> Timetable:
    try:
        arguments = {name: _decode(name, value) for name, value in stored.items()}
        return _CLASSES[arguments.pop("kind")](*arguments.pop("crons", ()), **arguments)
    except (KeyError, TypeError) as error:
        raise UnreadableFormatError(
            f"This release cannot read the stored timetable of kind {stored.get('kind')!r} ({error}). "
            "Upgrade Stillair, or publish the DAG again with this release."
        ) from error


def airflow_arguments(timetable: Timetable) -> dict[str, Any]:
    """Give the arguments as Airflow's `serialize` does: a cron is `expression`, and durations are seconds."""
    return {
        "expression" if name == "cron" else name: (
            value.total_seconds() if isinstance(value, timedelta) else _encode(value)
        )
        for name, value in timetable._arguments().items()
    }


def from_airflow_arguments(kind: Any, data: dict[str, Any]) -> Timetable:
    arguments: dict[str, Any] = {
        "cron" if name == "expression" else name: (
            timedelta(seconds=value) if isinstance(value, float) else _decode(name, value)
        )
        for name, value in data.items()
        if kind._arguments is not Timetable._arguments
    }
    timetable: Timetable = kind(*arguments.pop("crons", ()), **arguments)
    return timetable


def _encode(value: Any) -> JsonValue:
    match value:
        case list():
            return [_encode(item) for item in value]
        case datetime():
            return value.isoformat()
        case timedelta():
            return {"seconds": value.total_seconds()}
        case relativedelta():
            return {"relative": _relative_fields(value)}
    plain: JsonValue = value
    return plain


def _relative_fields(delta: relativedelta) -> JsonObject:
    fields = {name: value for name in _ADDED_FIELDS if (value := getattr(delta, name))}
    fields |= {name: value for name in _FIXED_FIELDS if (value := getattr(delta, name)) is not None}
    if delta.weekday is not None:
        fields["weekday"] = [delta.weekday.weekday, delta.weekday.n]
    return fields


def _decode(name: str, value: Any) -> Any:
    match value:
        case {"seconds": seconds}:
            return timedelta(seconds=seconds)
        case {"relative": fields}:
            day = {"weekday": weekday(*fields["weekday"])} if "weekday" in fields else {}
            return relativedelta(**(fields | day))
        case dict() if name != "partition_mapper_config":
            raise KeyError(name)
    return [datetime.fromisoformat(date) for date in value] if name == "event_dates" else value
