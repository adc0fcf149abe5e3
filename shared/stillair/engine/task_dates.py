"""Which of a DAG's tasks a run is given. It lacks those whose own dates leave its logical date out.

A run keeps a task that it already has, whatever a later version's dates say: see `records/history.py`.
"""

from datetime import datetime

from stillair.engine.serialized import SerializedTask
from stillair.engine.states import RunType
from stillair.engine.tries import RunFacts


def dates_admit(task: SerializedTask, run: RunFacts) -> bool:
    """As in Airflow, a backfill's runs have every task."""
    date = _date_of(run, task)
    if date is None or run.run_type is RunType.BACKFILL:
        return True
    return (task.start_date or date) <= date <= (task.end_date or date)


def _date_of(run: RunFacts, task: SerializedTask) -> datetime | None:
    goes_by_run_after = task.dates_bound_every_run and run.partition_key is None
    return run.logical_date or (run.run_after if goes_by_run_after else None)


def why_left_out(task: SerializedTask, run: RunFacts) -> str:
    is_early = task.start_date and (own := _date_of(run, task)) and own < task.start_date
    side, date = (
        ("before its start_date", task.start_date) if is_early else ("after its end_date", task.end_date)
    )
    assert date
    return f"Task {task.task_id} is not in this run, whose logical date is {side}, {date.isoformat()}."


def why_empty(first: SerializedTask, run: RunFacts) -> str:
    return f"No task ran, since the tasks' own dates leave them all out. {why_left_out(first, run)}"


def why_stranded(waiting: SerializedTask, absent: SerializedTask, run: RunFacts) -> str:
    lead = f"Task {waiting.task_id} can never start, since it waits for {absent.task_id}."
    return f"{lead} {why_left_out(absent, run)}"
