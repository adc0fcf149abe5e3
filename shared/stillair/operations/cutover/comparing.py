"""Whether a DAG's schedule here goes on as Airflow's would have."""

from collections.abc import Iterator
from datetime import datetime

from stillair.engine.planning import bounds_of
from stillair.engine.serialized import SerializedDag
from stillair.operations.cutover.replies import TheirDag, TheirRun
from stillair.schedules import PlannedRun, Timetable

MEANINGS = "If the DAG was written for Airflow 2, set written_for = 2 under [dags] in stillair.toml."


def last_scheduled(runs: list[TheirRun]) -> PlannedRun | None:
    """Finished or not: its interval is Airflow's."""
    return next((run.planned for run in reversed(runs) if run.moves_schedule), None)


def differences(
    form: SerializedDag, timetable: Timetable | None, dag: TheirDag, runs: list[TheirRun], now: datetime
) -> Iterator[str]:
    last, upcoming = last_scheduled(runs), dag.next_run
    if timetable is None:
        if upcoming:
            yield f"Airflow would next run {_described(upcoming)}, and here it has no timetable."
        return
    if not timetable.has_ticks:
        return
    bounds = bounds_of(form)
    if dag.catchup not in (None, form.catchup):
        yield f"catchup is {dag.catchup} in Airflow and {form.catchup} here. Set it in the DAG."
    if (theirs := upcoming or last) is None:
        if (first := timetable.next_run(None, bounds, now)) and first.logical_date and not dag.is_gone:
            yield f"Airflow does not schedule it, and here its first run would be {_described(first)}."
        return
    ours = next(timetable.runs_from(theirs.date), None)
    if ours is None or _meaning(ours) != _meaning(theirs):
        is_shifted = ours and theirs.data_interval and ours.run_after == theirs.date != theirs.run_after
        yield (
            f"Its schedule means something else here. Airflow has a run {_described(theirs)}; the nearest "
            f"here is {_described(ours)}. {MEANINGS if is_shifted else 'Compare its schedule and its zone.'}"
        )
    # Airflow's next run is out of date for as long as the DAG is at its max_active_runs.
    elif form.catchup and dag.catchup and upcoming and (last is None or upcoming.date > last.date):
        taken, ours = {run.logical_date for run in runs}, timetable.next_run(last, bounds, now)
        while ours and ours.date < upcoming.date and ours.logical_date in taken:
            ours = timetable.next_run(ours, bounds, now)
        if ours is None or ours.date != upcoming.date:
            yield (
                f"Airflow would next run {_described(upcoming)}; the next here is {_described(ours)}. "
                "Compare its start_date and end_date."
            )


def _meaning(run: PlannedRun) -> tuple[object, ...]:
    return run.run_after, run.logical_date, run.data_interval, run.partition_key


def _described(run: PlannedRun | None) -> str:
    if run is None:
        return "none"
    return f"for {run.partition_key or run.date.isoformat()}, due at {run.run_after.isoformat()}"
