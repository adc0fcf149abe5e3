"""The tables that more than one command prints."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from stillair.cli.hints import with_stack_options
from stillair.cli.masking import masked
from stillair.cli.render.terminal import badge, print_table
from stillair.engine.instances import UNMAPPED
from stillair.engine.long_tasks import Routing
from stillair.engine.serialized import SerializedTask
from stillair.limits import shorten
from stillair.operations.dags.long_tasks import TaskQueue, task_queue

if TYPE_CHECKING:
    from stillair.folders.reports import Problem
    from stillair.operations.publishing.publishing import Change
    from stillair.operations.runs.views import RunView, TaskView

if TYPE_CHECKING:
    from stillair.engine.human_input import InputQuestion
    from stillair.operations.runs.human_input import Request


def brief(value: object, characters: int = 80) -> str | None:
    if value is None:
        return None
    return str(masked(shorten(json.dumps(value, ensure_ascii=False), characters), is_for_table=True))


def problems_as_json(problems: Iterable[Problem]) -> list[dict[str, Any]]:
    return [{**problem.model_dump(), "message": str(problem)} for problem in problems]


def print_runs(runs: Iterable[RunView]) -> None:
    rows = (
        (
            run.dag_id,
            run.run_id,
            badge(run.state),
            run.logical_date,
            run.partition_key,
            run.partition_date,
            with_stack_options(run.reason),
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
            with_stack_options(task.reason),
        )
        for task in tasks
    )
    print_table("Tasks", ("Task", "State", "Try", "Took", "Returned", "Why"), rows)


def print_serialized_tasks(tasks: Iterable[SerializedTask], routing: Routing | None = None) -> None:
    tasks, routing = list(tasks), routing or Routing({})
    rows = (
        (
            task.task_id + ("[]" if task.expansion else ""),
            task.operator,
            ", ".join(task.upstream) or None,
            task.trigger_rule,
            task.retry.retries,
            task.pool,
            routing.queue_of(task),
        )
        for task in tasks
    )
    print_table("Tasks", ("Task", "Operator", "Upstream", "Trigger rule", "Retries", "Pool", "Queue"), rows)
    if moved := [task_queue(routing, task) for task in tasks if routing.cause_of(task)]:
        print_task_queues("Tasks that go to a long queue", moved)


def print_task_queues(title: str, tasks: Iterable[TaskQueue]) -> None:
    rows = (
        (each.task_id, each.queue, each.move and each.move.from_queue, each.move and each.move.reason)
        for each in tasks
    )
    print_table(title, ("Task", "Queue", "Moved from", "Why"), rows)


def instance_label(task_id: str, map_index: int) -> str:
    return task_id if map_index == UNMAPPED else f"{task_id}[{map_index}]"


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


def print_requests(requests: list[Request]) -> None:
    rows = [
        (
            *request.instance.name[:2],
            request.label,
            request.exchange.question.subject,
            ", ".join(request.exchange.question.options),
            assigned_users(request.exchange.question),
            request.exchange.asked_at,
            request.exchange.timeout_at,
        )
        for request in requests
    ]
    headings = "DAG", "Run", "Task", "Subject", "Options", "Assigned to", "Asked", "Times out"
    print_table("Waiting for an answer", headings, rows)


def assigned_users(question: InputQuestion) -> str | None:
    return ", ".join(each.id for each in question.assigned_users) or None
