"""Which of a DAG's tasks a run has. It lacks those whose own dates leave its logical date out."""

from stillair.engine.forms import DagForm, TaskForm
from stillair.engine.states import RunType
from stillair.engine.tries import RunFacts


def is_in_run(task: TaskForm, run: RunFacts) -> bool:
    """As in Airflow, a backfill's runs have every task."""
    date = run.logical_date
    if date is None or run.run_type is RunType.BACKFILL:
        return True
    return (task.start_date or date) <= date <= (task.end_date or date)


def tasks_in_run(form: DagForm, run: RunFacts) -> list[TaskForm]:
    return [task for task in form.tasks if is_in_run(task, run)]


def why_left_out(task: TaskForm, run: RunFacts) -> str:
    is_early = task.start_date and run.logical_date and run.logical_date < task.start_date
    side, date = (
        ("before its start_date", task.start_date) if is_early else ("after its end_date", task.end_date)
    )
    assert date
    return f"Task {task.task_id} is not in this run, whose logical date is {side}, {date.isoformat()}."


def why_stranded(waiting: TaskForm, absent: TaskForm, run: RunFacts) -> str:
    lead = f"Task {waiting.task_id} can never start, since it waits for {absent.task_id}."
    return f"{lead} {why_left_out(absent, run)}"
