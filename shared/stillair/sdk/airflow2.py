"""What the same DAG file meant in Airflow 2. `written_for` says whether it has that meaning here."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from dateutil.relativedelta import relativedelta

from stillair.engine.tries import TryRequest
from stillair.errors import DefinitionError
from stillair.folders.reports import NOT_PUBLISHED
from stillair.schedules import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.authoring.values import NOTSET
from stillair.sdk.configuration import conf
from stillair.sdk.loading import folder

if TYPE_CHECKING:
    from stillair.sdk.authoring.dag import DAG

DEFAULT_SCHEDULE = timedelta(days=1)
_GIVES = "it gives"
_SETTING = "under [dags] in stillair.toml"


def has_meaning() -> bool:
    return folder.current.settings.written_for == 2


def looks_written_for() -> int | None:
    """Airflow 3 still has many of the old import paths, and Airflow 2 has no `airflow.sdk`."""
    return max(folder.current.signs, default=None)


def has_names() -> bool:
    """Whether tasks get the old context keys, whose names other files may use for their own arguments."""
    return (folder.current.settings.written_for or looks_written_for()) == 2


def catches_up_by_default() -> bool:
    if (chosen := folder.options().catchup_by_default) is not None:
        return chosen
    # A bundle from before `options` was stored has this one only in `conf`.
    return has_meaning() and conf.getboolean("scheduler", "catchup_by_default", True)


def _has_data_intervals(schedule: object) -> bool:
    """Airflow 3 lets the option for crons decide for deltas too. In Airflow 2 a delta always has them."""
    chosen = folder.options().create_cron_data_intervals
    if has_meaning():
        return chosen is not False or not isinstance(schedule, str)
    return bool(chosen)


def _is_shorthand(schedule: object) -> bool:
    return isinstance(schedule, str | timedelta | relativedelta) and schedule not in ("@once", "@continuous")


def _has_start(dag: DAG) -> bool:
    return bool(dag.start_date or any(task.start_date for task in dag.tasks))


def meant_schedule(dag: DAG) -> Any:
    schedule = dag.schedule
    if not (_is_shorthand(schedule) and _has_data_intervals(schedule)):
        return schedule
    if isinstance(schedule, str):
        return CronDataIntervalTimetable(schedule, dag.timezone)
    if "schedule" in dag.left_out and dag.catchup and not _has_start(dag):
        # Airflow loads such a DAG, and never schedules it.
        return None
    return DeltaDataIntervalTimetable(schedule)


def with_logical_date(dag: DAG, request: TryRequest) -> TryRequest:
    """In Airflow 2 every run has a logical date. Only task code sees this one: the stored run has none."""
    run = request.run
    if run.logical_date or not has_meaning():
        return request
    timetable = dag.clock_timetable if run.run_type != "asset_triggered" else None
    date = run.partition_date or run.run_after
    start, end = timetable.manual_interval(date) if timetable else (date, date)
    dates = {"logical_date": date, "data_interval_start": start, "data_interval_end": end}
    return request.model_copy(update={"run": run.model_copy(update=dates)})


def warn_of_other_meaning(dags: Iterable[DAG]) -> None:
    chosen, looks = folder.current.settings.written_for, looks_written_for()
    if looks is None or (chosen, looks) not in ((None, 2), (2, 3)):
        return
    fix = f"Write out its timetable and catchup, or change written_for {_SETTING}."
    if chosen is None:
        fix = f"Set written_for = 2 {_SETTING}, or 3 to keep this meaning."
        # Old imports leave a doubt, since Airflow 3 has them too.
        fix += f" {NOT_PUBLISHED}" if folder.current.signs[2].startswith(_GIVES) else ""
    for dag in dags:
        if difference := _difference(dag):
            warn_ignored(
                f"The file looks written for Airflow {looks} ({folder.current.signs[looks]}), and is read as "
                f"Airflow {chosen or 3}'s. In {dag.dag_id!r}, {difference}. {fix}",
                None,
                dag.source_line,
            )
            return


def _difference(dag: DAG) -> str | None:
    if "schedule" in dag.left_out:
        runs_daily = _has_start(dag) or not ("catchup" in dag.left_out or dag.catchup)
        return "a missing schedule means daily in Airflow 2 and none in 3" if runs_daily else None
    options = folder.options()
    if _is_shorthand(dag.schedule) and options.create_cron_data_intervals is None:
        return "a run's logical date is one interval before it starts in Airflow 2, and when it starts in 3"
    is_left_out = "catchup" in dag.left_out and options.catchup_by_default is None
    if is_left_out and dag.clock_timetable and dag.clock_timetable.has_ticks:
        return "a missing catchup means True in Airflow 2 and False in 3"
    return None


def one_schedule(given: dict[str, Any]) -> Any:
    """Returns the schedule, under whichever of its three argument names it was given."""
    used = [name for name, value in given.items() if value is not NOTSET]
    if len(used) > 1:
        raise DefinitionError(f"The DAG has both {used[0]} and {used[1]}. Remove one.")
    if used and used != ["schedule"]:
        # Airflow 3 refuses these, whatever the file imports.
        folder.current.signs = {2: f"{_GIVES} {used[0]}"}
    return given[used[0]] if used else NOTSET
