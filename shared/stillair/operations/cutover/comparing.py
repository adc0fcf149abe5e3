"""Whether a DAG's schedule here goes on as Airflow's would have."""

from collections.abc import Iterator
from datetime import datetime

from stillair.engine.planning import bounds_of
from stillair.engine.serialized import SerializedDag
from stillair.operations.cutover.replies import TheirDag, TheirRun
from stillair.schedules import PlannedRun, Timetable

MEANINGS = "If the DAG was written for Airflow 2, set written_for = 2 under [dags] in stillair.toml."


def last_scheduled(runs: list[TheirRun]) -> PlannedRun | None:
    """The run need not have finished, since Airflow has taken its interval either way."""
    return next((run.planned for run in reversed(runs) if run.moves_schedule), None)


def differences(
    dag: SerializedDag, timetable: Timetable | None, theirs: TheirDag, runs: list[TheirRun], now: datetime
) -> Iterator[str]:
    last, upcoming = last_scheduled(runs), theirs.next_run
    if timetable is None:
        if upcoming:
            yield f"Airflow would next run {_described(upcoming)}, and here the DAG has no timetable."
        return
    if not timetable.has_ticks:
        return
    if theirs.catchup not in (None, dag.catchup):
        yield f"catchup is {theirs.catchup} in Airflow and {dag.catchup} here. Set it in the DAG."
    if (known := upcoming or last) is None:
        if (
            (first := timetable.next_run(None, bounds_of(dag), now))
            and first.logical_date
            and not theirs.is_gone
        ):
            yield f"Airflow does not schedule the DAG, and here its first run would be {_described(first)}."
    elif difference := _other_meaning(timetable, known):
        yield difference
    # Airflow's next run is out of date for as long as the DAG is at its max_active_runs.
    elif dag.catchup and theirs.catchup and upcoming and (last is None or upcoming.date > last.date):
        yield from _other_next_run(dag, timetable, upcoming, runs, now)


def _other_meaning(timetable: Timetable, theirs: PlannedRun) -> str | None:
    ours = next(timetable.runs_from(theirs.date), None)
    if ours and _meaning(ours) == _meaning(theirs):
        return None
    is_shifted = ours and theirs.data_interval and ours.run_after == theirs.date != theirs.run_after
    return (
        f"The DAG's schedule means something else here. Airflow has a run {_described(theirs)}; the nearest "
        f"here is {_described(ours)}. {MEANINGS if is_shifted else 'Compare the schedules and their zones.'}"
    )


def _other_next_run(
    dag: SerializedDag, timetable: Timetable, theirs: PlannedRun, runs: list[TheirRun], now: datetime
) -> Iterator[str]:
    taken, bounds = {run.logical_date for run in runs}, bounds_of(dag)
    ours = timetable.next_run(last_scheduled(runs), bounds, now)
    while ours and ours.date < theirs.date and ours.logical_date in taken:
        ours = timetable.next_run(ours, bounds, now)
    if ours is None or ours.date != theirs.date:
        yield (
            f"Airflow would next run {_described(theirs)}; the next here is {_described(ours)}. "
            "Compare the DAG's start_date and end_date."
        )


def _meaning(run: PlannedRun) -> tuple[object, ...]:
    return run.run_after, run.logical_date, run.data_interval, run.partition_key


def _described(run: PlannedRun | None) -> str:
    if run is None:
        return "none"
    return f"for {run.partition_key or run.date.isoformat()}, due at {run.run_after.isoformat()}"
