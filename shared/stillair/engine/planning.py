"""Which run a DAG's schedule makes next, and what a new run is called."""

import re
from datetime import datetime

from stillair import schedules
from stillair.documents import digest
from stillair.engine.serialized import SerializedDag
from stillair.engine.states import RunType
from stillair.engine.tries import RunFacts, RunRequest
from stillair.errors import LimitError, StillairError
from stillair.limits import YEARS
from stillair.schedules import Bounds, PlannedRun

# Ids are restricted as in Airflow, since DAGs put `{{ run_id }}` in commands, and a caller may only trigger.
RUN_ID = re.compile(r"[A-Za-z0-9_.~:+-]+")
# In a URL of the API, these would mean "any run" or a step in the path.
UNADDRESSABLE_IDS = ("~", ".", "..")


def bounds_of(dag: SerializedDag) -> Bounds:
    return Bounds(dag.start_date, dag.end_date, dag.catchup)


def next_run(
    dag: SerializedDag, last: PlannedRun | None, promised: PlannedRun | None, now: datetime
) -> PlannedRun | None:
    """The run that was `promised` earlier stays next, unless `catchup` is off and a later one is due too."""
    if dag.timetable is None or not allows(dag, RunType.SCHEDULED):
        return None
    if schedules.is_own_timetable(dag.timetable):
        return promised  # Only a worker can tell of another.
    timetable, bounds = schedules.from_serialized(dag.timetable), bounds_of(dag)
    if promised is None:
        return timetable.next_run(last, bounds, now)
    if dag.catchup or promised.run_after > now:
        return promised
    following = timetable.next_run(promised, bounds._replace(catchup=True), now)
    if following is None or following.run_after > now:
        return promised
    latest = timetable.next_run(promised, bounds, now)
    return latest if latest and latest.run_after <= now else promised


def scheduled_run(dag_id: str, planned: PlannedRun) -> RunFacts:
    start, end = planned.data_interval or (None, None)
    return RunFacts(
        dag_id=dag_id,
        run_id=f"scheduled__{planned.run_after.isoformat()}",
        run_type=RunType.SCHEDULED,
        run_after=planned.run_after,
        logical_date=planned.logical_date,
        data_interval_start=start,
        data_interval_end=end,
        partition_key=planned.partition_key,
        partition_date=planned.partition_date,
    )


def requested_run(
    dag: SerializedDag, request: RunRequest, run_type: RunType, token: str, now: datetime
) -> RunFacts:
    """A run that a person or a task asks for. The same token and time give the same id."""
    for name, time in (("logical date", request.logical_date), ("run_after", request.run_after)):
        if time and time.year not in YEARS:
            raise LimitError(f"The {name} is in {time.year}. Give a year from {YEARS[0]} to {YEARS[-1]}.")
    start = end = request.logical_date
    if request.logical_date and dag.timetable:
        start, end = schedules.from_serialized(dag.timetable).manual_interval(request.logical_date)
    return RunFacts(
        dag_id=dag.dag_id,
        run_id=request.run_id or f"{run_type}__{now.isoformat(timespec='seconds')}_{digest(token, length=8)}",
        run_type=run_type,
        run_after=request.run_after or now,
        logical_date=request.logical_date,
        data_interval_start=start,
        data_interval_end=end,
    )


def why_id_is_invalid(dag: SerializedDag, facts: RunFacts) -> str | None:
    """Why a run that someone asks for cannot have its id."""
    if not RUN_ID.fullmatch(facts.run_id):
        return "Use only letters, digits and _ . ~ : + -"
    if facts.run_id in UNADDRESSABLE_IDS:
        return "No address of the API could name that run. Give another id."
    for run_type in _reserved_types(dag, facts.run_type):
        if facts.run_id.startswith(f"{run_type}__"):
            return (
                f"Ids that start with {run_type}__ are kept for {run_type} runs, and this one could stop "
                "one of those from being made. Give another id."
            )
    return None


def _reserved_types(dag: SerializedDag, asked_as: RunType) -> list[RunType]:
    """As in Airflow, a task may reuse its own run's id, unless the triggered DAG makes such ids itself."""
    if asked_as is RunType.MANUAL:
        return [each for each in RunType if each is not RunType.MANUAL]
    is_made = {
        RunType.SCHEDULED: dag.timetable,
        RunType.ASSET_TRIGGERED: dag.assets,
        RunType.BACKFILL: dag.timetable or (dag.assets and dag.assets.is_partitioned),
    }
    return [each for each in is_made if is_made[each]]


def asset_run(dag_id: str, key: str | None, date: datetime | None, firing: int, now: datetime) -> RunFacts:
    suffix = digest(key or "", str(firing), length=12)
    return RunFacts(
        dag_id=dag_id,
        run_id=f"asset_triggered__{now.isoformat(timespec='seconds')}_{suffix}",
        run_type=RunType.ASSET_TRIGGERED,
        run_after=now,
        partition_key=key,
        partition_date=date,
    )


_DEEDS = {
    RunType.SCHEDULED: "be run by its schedule",
    RunType.MANUAL: "be triggered by hand",
    RunType.ASSET_TRIGGERED: "be started by assets",
    RunType.OPERATOR_TRIGGERED: "be triggered by a task",
    RunType.BACKFILL: "be backfilled",
}


def allows(dag: SerializedDag, run_type: RunType) -> bool:
    return dag.allowed_run_types is None or run_type in dag.allowed_run_types


def refusal_of(dag: SerializedDag, run_type: RunType) -> str | None:
    if allows(dag, run_type):
        return None
    return (
        f"The DAG {dag.dag_id!r} cannot {_DEEDS[run_type]}, since its allowed_run_types are "
        f"{', '.join(dag.allowed_run_types or [])}. To allow it, add {run_type.value!r} there and publish."
    )


def refuse_unless_allowed(dag: SerializedDag, run_type: RunType) -> None:
    if refusal := refusal_of(dag, run_type):
        raise StillairError(refusal)
