"""The tables that more than one command prints."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from stillair.cli.hints import aimed
from stillair.cli.render.terminal import badge, print_table
from stillair.engine.instances import UNMAPPED
from stillair.engine.serialized import SerializedTask
from stillair.engine.states import TaskState
from stillair.folders.reports import Problem
from stillair.limits import shorten
from stillair.operations.partitions.waiting import WaitingView
from stillair.operations.publishing.publishing import Change
from stillair.operations.runs.views import RunDetail, RunView, TaskView

MISSING_KEYS_SHOWN = 24


def brief(value: object, characters: int = 80) -> str | None:
    return None if value is None else shorten(json.dumps(value, ensure_ascii=False), characters)


def problems_as_json(problems: Iterable[Problem]) -> list[dict[str, Any]]:
    return [{**problem.model_dump(), "message": str(problem)} for problem in problems]


def print_played_runs(runs: Iterable[RunDetail]) -> None:
    rows = (
        (
            run.dag_id,
            badge(run.state),
            run.partition_key,
            run.partition_date,
            run.logical_date,
            _tasks(run),
            _result(run),
        )
        for run in runs
    )
    print_table(
        "Runs", ("DAG", "State", "Partition key", "Partition date", "Logical date", "Tasks", "Result"), rows
    )


def print_runs(runs: Iterable[RunView]) -> None:
    rows = (
        (
            run.dag_id,
            run.run_id,
            badge(run.state),
            run.logical_date,
            run.partition_key,
            run.partition_date,
            aimed(run.reason),
        )
        for run in runs
    )
    print_table(
        "Runs", ("DAG", "Run", "State", "Logical date", "Partition key", "Partition date", "Why"), rows
    )


def print_instances(tasks: Iterable[TaskView]) -> None:
    rows = (
        (
            " ".join(filter(None, (instance_label(task.task_id, task.map_index), task.rendered_map_index))),
            badge(task.state),
            task.try_number,
            _took(task),
            brief(task.return_value),
            aimed(task.reason),
        )
        for task in tasks
    )
    print_table("Tasks", ("Task", "State", "Try", "Took", "Returned", "Why"), rows)


def print_task_forms(tasks: Iterable[SerializedTask]) -> None:
    rows = (
        (
            task.task_id + ("[]" if task.expansion else ""),
            task.operator,
            ", ".join(task.upstream) or None,
            task.trigger_rule,
            task.retry.retries,
            task.pool,
            task.queue,
        )
        for task in tasks
    )
    print_table("Tasks", ("Task", "Operator", "Upstream", "Trigger rule", "Retries", "Pool", "Queue"), rows)


def instance_label(task_id: str, map_index: int) -> str:
    return task_id if map_index == UNMAPPED else f"{task_id}[{map_index}]"


def print_waiting(waiting: Iterable[WaitingView]) -> None:
    rows = ((each.dag_id, each.partition_key, each.reason, _missing(each)) for each in waiting)
    print_table("Waiting", ("DAG", "Partition key", "Why", "Missing"), rows)


def print_changes(title: str, changes: Iterable[Change]) -> None:
    rows = (
        (
            badge(each.status),
            each.dag_id,
            each.file,
            each.version,
            badge("paused") if each.is_paused else None,
        )
        for each in changes
    )
    print_table(title, ("", "DAG", "File", "Version", ""), rows)


def _took(task: TaskView) -> str | None:
    last = task.tries[-1] if task.tries else None
    return f"{(last.ended_at - last.started_at).total_seconds():.1f} s" if last and last.ended_at else None


def _tasks(run: RunDetail) -> str:
    counts = Counter(task.state or "none" for task in run.tasks)
    return ", ".join(f"{count} {state}" for state, count in counts.items())


def _result(run: RunDetail) -> str | None:
    """Why the run's first failed task failed, or else what its last task returned."""
    for task in run.tasks:
        if task.state is TaskState.FAILED:
            return shorten(f"{task.task_id}: {task.reason}", 120)
    return brief(run.tasks[-1].return_value) if run.tasks else None


def _missing(waiting: WaitingView) -> str | None:
    keys = [key for keys in waiting.missing.values() for key in keys]
    more = f" and {len(keys) - MISSING_KEYS_SHOWN:,} more" if len(keys) > MISSING_KEYS_SHOWN else ""
    return ", ".join(keys[:MISSING_KEYS_SHOWN]) + more or None
