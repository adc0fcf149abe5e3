"""`stillair tasks`."""

import json
import os
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

import click
from rich.text import Text

from stillair.cli.clearing import (
    PlanOptions,
    carry_out,
    original_version_option,
    plan_options,
    recursive_option,
    run_filter_options,
)
from stillair.cli.commands.replay import replay
from stillair.cli.masking import hidden_in_tables
from stillair.cli.naming import run_to_read
from stillair.cli.options import (
    JSON_OBJECT,
    combined,
    grouped,
    instance_arguments,
    map_index_option,
    on_stack,
    partition_key_option,
    run_arguments,
)
from stillair.cli.render.airflow_rows import instance_rows
from stillair.cli.render.progress import TaskTestProgress
from stillair.cli.render.tables import brief, print_instances, print_serialized_tasks, print_task_queues
from stillair.cli.render.terminal import (
    badge,
    plain,
    print_fields,
    print_status,
    print_table,
    say,
)
from stillair.cli.results import json_option, print_item, print_json, print_result, wants_json
from stillair.cli.trying import Mock, Source, quitting_as_abort, source_options
from stillair.documents import JsonObject
from stillair.engine.human_input import WaitState
from stillair.engine.states import TaskState
from stillair.operations.dags.long_tasks import move_tasks, routing_of, task_queue
from stillair.operations.dags.state import read_dag
from stillair.operations.logs.reading import TaskLog
from stillair.operations.runs.clearing import Clear, plan_clear
from stillair.operations.runs.marking import TASK_MARKS, plan_task_mark
from stillair.operations.runs.selecting import RunFilter, TaskFilter
from stillair.operations.runs.views import task_state, task_view, task_views
from stillair.store.stack import Store
from stillair.times import parse_time

if TYPE_CHECKING:
    from stillair.local.debugging.stack import Manner
    from stillair.local.task_test import TaskTestResult

task_filter_options = grouped(
    "chosen",
    TaskFilter,
    click.option(
        "--map-index",
        "map_indexes",
        type=click.IntRange(0),
        multiple=True,
        metavar="N",
        help="Only this instance of a mapped task. Repeatable.",
    ),
    click.option("--upstream", "-u", is_flag=True, help="Also all that comes before the chosen tasks."),
    click.option("--downstream", "-d", is_flag=True, help="Also all that follows the chosen tasks."),
)
NO_UPSTREAMS = "The task's upstream tasks do not run, so it finds no XComs of theirs."
UNFINISHED = {
    TaskState.UP_FOR_RESCHEDULE: "The sensor poked once, and would poke again later.",
    WaitState.AWAITING_INPUT: "The task has asked for input. To answer it, use `stillair dags test`.",
}
NO_DATE = "A run without a logical date has no ds or data interval. Give a date after the task's id."
NO_RUN_ID = "The local stack is new, so it has no run that an id could name."
RETURNED_CHARACTERS = 2_000
# Airflow's, so that what reads its output reads this too.
RULE = "# " + "-" * 58


@click.group()
def tasks() -> None:
    """Look at, test, render, clear, mark and move tasks."""


tasks.add_command(replay)


@tasks.command("list")
@click.argument("dag_id")
@on_stack
def list_tasks(store: Store, dag_id: str) -> None:
    """List the tasks of a DAG's latest version, and why any goes to a long queue."""
    head, dag = read_dag(store, dag_id)
    routing = routing_of(store, head)
    if wants_json():
        print_json([task.model_dump() | dict(task_queue(routing, task)) for task in dag.tasks])
    else:
        print_serialized_tasks(dag.tasks, routing)


@tasks.command("state")
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("run_id")
@map_index_option
@on_stack
def state_of_task(store: Store, dag_id: str, task_id: str, run_id: str, map_index: int) -> None:
    """Print a task's state in a run, given the run's id, partition key or date."""
    run = run_to_read(store, dag_id, run_id)
    if wants_json():
        print_json(task_view(store, run, task_id, map_index))
    else:
        say(badge(task_state(store, run, task_id, map_index)))


@tasks.command("states-for-dag-run")
@run_arguments
@on_stack
def states_for_dag_run(store: Store, dag_id: str, run_id: str) -> None:
    """List the task instances of a run, given its id, partition key or date."""
    run = run_to_read(store, dag_id, run_id)
    views = task_views(store, run)
    print_result(views, print_instances, lambda: instance_rows(run.facts, views))


@tasks.command()
@run_filter_options
@click.option("--task", "task_ids", metavar="ID", multiple=True, help="This task or task group. Repeatable.")
@click.option(
    "--task-regex", "-t", metavar="REGEX", help="The tasks in whose id this regular expression is found."
)
@task_filter_options
@click.option("--only-failed", "-f", is_flag=True, help="Only tasks that are failed or upstream_failed.")
@click.option("--only-running", "-r", is_flag=True, help="Only tasks that are running.")
@original_version_option
@recursive_option
@plan_options
@on_stack
def clear(store: Store, wanted: RunFilter, chosen: TaskFilter, options: PlanOptions, **flags: Any) -> None:
    """Run tasks again, with the DAG's latest version. A task that is running is stopped first.

    With no option, every task of every run is chosen.
    """
    chosen = replace(chosen, regex=flags.pop("task_regex"))
    carry_out(store, plan_clear(store, Clear(wanted, chosen, **flags)), "Clear", options)


@tasks.command()
@run_arguments
@click.argument("task_id")
@click.argument("state", type=click.Choice([state.value for state in TASK_MARKS]))
@task_filter_options
@plan_options
@on_stack
def mark(
    store: Store, dag_id: str, run_id: str, task_id: str, state: str, chosen: TaskFilter, options: PlanOptions
) -> None:
    """Give a task or task group a final state without running it. Failed tasks after it are cleared."""
    plans = plan_task_mark(store, dag_id, run_id, replace(chosen, task_ids=(task_id,)), TaskState(state))
    carry_out(store, plans, "Mark", options)


@tasks.command()
@click.argument("dag_id")
@click.argument("task_ids", metavar="TASK_ID...", nargs=-1, required=True)
@click.option("--back", is_flag=True, help="Back to Lambda, until its limit next ends a try.")
@on_stack
def move(store: Store, dag_id: str, task_ids: tuple[str, ...], back: bool) -> None:
    """Send tasks or task groups to their queue's long queue, on Fargate, from their next try on."""
    moved = move_tasks(store, dag_id, task_ids, back)
    print_result(moved, partial(print_task_queues, "From their next try on"))


@tasks.command()
@instance_arguments
@click.option("--try", "number", type=click.IntRange(1), metavar="N", help="Which try (the latest).")
@click.option("--follow", "-f", is_flag=True, help="Wait for the try, and print its lines until it is over.")
@on_stack
def logs(
    store: Store, dag_id: str, run_id: str, task_id: str, map_index: int, number: int | None, follow: bool
) -> None:
    """Print the output of one try of a task.

    With both --follow and --json, each line is a JSON object of its own.
    """
    run_id = run_to_read(store, dag_id, run_id).facts.run_id
    log = TaskLog(store, dag_id, run_id, task_id, map_index, number)
    if follow and log.is_yet_to_start():
        say("Waiting for the try to start.", stderr=True)
        log.wait_for_start()
    record = log.find_try()
    if wants_json() and not follow:
        place = {"log_group": log.group(record), "log_url": log.url(record)}
        print_json({"try": record, **place, "lines": list(log.read(record))})
        return
    is_empty = True
    for line in log.follow(record) if follow else log.read(record):
        is_empty = False
        if wants_json():
            print_item(line)
        else:
            click.echo(plain(line.text))
    if is_empty:
        causes = "The try printed none, or they have expired or are yet to arrive."
        say(f"No lines in {log.group(record)}. {causes}", stderr=True)
    if follow:
        record = log.find_try()
    print_status(f"Try {record.number}:", record.state, record.error)


instance_to_try = combined(
    click.argument("words", metavar="[DAGS] DAG_ID TASK_ID [LOGICAL_DATE]", nargs=-1, type=click.UNPROCESSED),
    click.option("--conf", type=JSON_OBJECT, default="{}", help="The run's conf, as a JSON object."),
    map_index_option,
    partition_key_option,
    source_options,
)


@tasks.command()
@instance_to_try
@click.option(
    "--task-params", "-t", type=JSON_OBJECT, default="{}", help="The task's params, as a JSON object."
)
@click.option(
    "--env-vars",
    type=JSON_OBJECT,
    default="{}",
    help="Environment variables for the file's load and for the task, as a JSON object.",
)
@click.option("--post-mortem", "-m", is_flag=True, help="Open pdb where the task raises an exception.")
@json_option
def test(task_params: JsonObject, env_vars: JsonObject, post_mortem: bool, **instance: Any) -> None:
    """Run one task once, whatever its upstreams, limits and retries.

    The task runs in this process, where a debugger reaches it, against a local stack.
    Exits with 0 if the task succeeded or skipped itself, 1 if not, and 2 for unusable input.
    """
    from stillair.local.debugging.stack import Manner

    manner = Manner(has_post_mortem=post_mortem, variables=_variables(env_vars), secrets=hidden_in_tables())
    verdict = _try_alone(manner, task_params, **instance)
    print_result(verdict, print_verdict)
    raise SystemExit(0 if verdict.state in (TaskState.SUCCESS, TaskState.SKIPPED) else 1)


@tasks.command()
@instance_to_try
@json_option
def render(**instance: Any) -> None:
    """Print a task's templated fields as a try would have them, with secrets masked. No task runs.

    Exits with 0 if the fields were rendered, 1 if not, and 2 for unusable input.
    """
    from stillair.local.debugging.rendering import Rendering
    from stillair.local.debugging.stack import Manner

    rendering = Rendering()
    verdict = _try_alone(Manner(instead_of_task=rendering), {}, **instance)
    if rendering.fields is None:
        is_undated = verdict.logical_date is None and "UndefinedError" in (verdict.error or "")
        raise click.ClickException(plain(f"{verdict.error} {NO_DATE if is_undated else ''}".rstrip()))
    print_result(rendering.fields, _print_rendered)


def _try_alone(
    manner: "Manner",
    params: JsonObject,
    source: Source,
    words: tuple[str, ...],
    conf: JsonObject,
    **more: Any,
) -> "TaskTestResult":
    # Only these commands need the local stack.
    from stillair.local.debugging.stack import CallersStack

    source, dag_id, task_id, date = _read_words(source, words)
    output = TaskTestProgress(quiet=False)
    with quitting_as_abort(), CallersStack(manner=manner, on_log=output, **source.stack_options) as stack:
        # Imported while the stack's own processes start.
        from stillair.local.task_test import TaskTest, give_params, run_alone

        mock = Mock(stack, output, manner.instead_of_task is None, manner.variables)
        checked = source.load(stack, dag_id, manner.variables)
        if params:
            manner.before_task = partial(give_params, params, conf)
        # The stored run has them too, since a param that has no default would refuse the run.
        task_test = TaskTest(dag_id, task_id, logical_date=date, conf=params | conf, **more)
        if task_test.task_in(checked).upstream:
            output.show(Text(NO_UPSTREAMS, "dim"))
        result = run_alone(stack, checked, task_test)
        if result.state not in (TaskState.SUCCESS, TaskState.SKIPPED):
            mock.explain_failure()
        return result


def _read_words(source: Source, words: tuple[str, ...]) -> tuple[Source, str, str, datetime | None]:
    """Of three words, the first is the DAGs if it is spelled as a path, or if the last is no time."""
    if not 2 <= len(words) <= 4:
        raise click.UsageError("Give a DAG's id, a task's id and, if the task needs one, a logical date.")
    first = words[0]
    is_path = "/" in first or (os.path.exists(first) and (os.path.isfile(first) or not _is_time(words[-1])))
    if len(words) == 4 or (len(words) == 3 and is_path):
        source, words = source.with_argument(first), words[1:]
    elif "/" in first:
        raise click.UsageError(f"After {first}, give both a DAG's id and a task's id.")
    # Only a path may be any bytes.
    if any("\ud800" <= letter <= "\udfff" for letter in "".join(words)):
        raise click.UsageError("An id or the date is not UTF-8. Use valid Unicode text.")
    dag_id, task_id, *date = words
    try:
        return source, dag_id, task_id, parse_time(date[0]) if date else None
    except ValueError as error:
        raise click.BadParameter(f"{error} {NO_RUN_ID}", param_hint="LOGICAL_DATE") from None


def _is_time(text: str) -> bool:
    try:
        return bool(parse_time(text))
    except ValueError:
        return False


def _variables(given: JsonObject) -> dict[str, str]:
    from stillair.local.variables import NOWHERE, confined

    variables = {name: each if isinstance(each, str) else json.dumps(each) for name, each in given.items()}
    kept = confined(variables, NOWHERE)
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name + value:
            raise click.BadParameter(f"{name!r} cannot be set in an environment.", param_hint="--env-vars")
        if name.startswith(("AWS_", "BOTO_")) and kept.get(name) != value:
            advice = "The local stack sets that. To reach an account, use --task-profile."
            raise click.BadParameter(f"leave out {name}. {advice}", param_hint="--env-vars")
    return variables


def _print_rendered(fields: JsonObject) -> None:
    if not fields:
        say("The task has no templated fields.", stderr=True)
    for name, value in fields.items():
        for line in (RULE, f"# property: {name}", RULE, *str(value).split("\n")):
            click.echo(plain(line))


def print_verdict(verdict: "TaskTestResult", first: dict[str, object] | None = None) -> None:
    print_fields(
        {
            **(first or {}),
            "State": badge(verdict.state),
            "Why": UNFINISHED.get(verdict.state, verdict.error),
            "Partition date": verdict.partition_date,
            "Returned": brief(verdict.return_value, RETURNED_CHARACTERS),
        }
    )
    rows = [
        (each.asset, each.partition_key, brief(each.extra or None), ", ".join(each.aliases) or None)
        for each in verdict.events
    ]
    if rows:
        print_table("Events that the task would emit", ("Asset", "Partition key", "Extra", "Aliases"), rows)
