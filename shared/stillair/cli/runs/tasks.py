"""`stillair tasks`."""

import click

from stillair.cli.options import json_option, on_stack
from stillair.cli.runs.plans import (
    Manner,
    carry_out,
    original_version_option,
    plan_options,
    recursive_option,
    run_filter_options,
)
from stillair.cli.runs.task_logs import logs
from stillair.cli.tables import print_instances, print_task_forms
from stillair.cli.terminal import badge, print_json, say
from stillair.engine.instances import UNMAPPED
from stillair.engine.states import TaskState
from stillair.operations.dags.state import read_head
from stillair.operations.runs.clearing import Clear, plan_clear
from stillair.operations.runs.marking import TASK_MARKS, plan_task_mark
from stillair.operations.runs.selecting import RunFilter, TaskFilter, find_run
from stillair.operations.runs.tasks import task_views, tries_of
from stillair.operations.stack.connecting import Connection

map_indexes_option = click.option(
    "--map-index",
    "map_indexes",
    type=click.IntRange(0),
    multiple=True,
    metavar="N",
    help="Only this instance of a mapped task. Repeatable.",
)
upstream_option = click.option("--upstream", "-u", is_flag=True, help="Also all that comes before them.")
downstream_option = click.option("--downstream", "-d", is_flag=True, help="Also all that follows them.")


class _Commands(click.Group):
    """Imports `test` only when it is used, as it loads the local stack."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*super().list_commands(ctx), "test"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name != "test":
            return super().get_command(ctx, cmd_name)
        from stillair.cli.project.task_test import test

        return test


@click.group(cls=_Commands, commands=[logs])
def tasks() -> None:
    """Look at, test, clear and mark tasks."""


@tasks.command("list")
@click.argument("dag_id")
@json_option
@on_stack
def list_tasks(connection: Connection, dag_id: str, as_json: bool) -> None:
    """List the tasks of a DAG's latest version."""
    found = connection.store.dag(read_head(connection.store, dag_id).version.dag_hash).tasks
    (print_json if as_json else print_task_forms)(found)


@tasks.command("state")
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("run_id")
@click.option("--map-index", type=click.IntRange(-1), default=UNMAPPED, metavar="N", help="Which instance.")
@json_option
@on_stack
def task_state(
    connection: Connection, dag_id: str, task_id: str, run_id: str, map_index: int, as_json: bool
) -> None:
    """Print a task's state in a run, given the run's id or its logical date."""
    run = find_run(connection.store, dag_id, run_id)
    views = {(view.task_id, view.map_index): view for view in task_views(connection.store, run)}
    if (task_id, map_index) not in views:
        tries_of(connection.store, dag_id, run.facts.run_id, task_id, map_index)  # It says what is wrong.
    view = views[task_id, map_index]
    if as_json:
        print_json(view)
    else:
        say(badge(view.state))


@tasks.command("states-for-dag-run")
@click.argument("dag_id")
@click.argument("run_id")
@json_option
@on_stack
def states_for_dag_run(connection: Connection, dag_id: str, run_id: str, as_json: bool) -> None:
    """List the task instances of a run, given its id or its logical date."""
    views = task_views(connection.store, find_run(connection.store, dag_id, run_id))
    (print_json if as_json else print_instances)(views)


@tasks.command()
@run_filter_options
@click.option("--task", "task_ids", metavar="ID", multiple=True, help="This task or task group. Repeatable.")
@click.option("--task-regex", "-t", metavar="REGEX", help="Tasks in whose id this is found.")
@map_indexes_option
@upstream_option
@downstream_option
@click.option("--only-failed", "-f", is_flag=True, help="Only those that are failed or upstream_failed.")
@click.option("--only-running", "-r", is_flag=True, help="Only those that are running.")
@original_version_option
@recursive_option
@plan_options
@on_stack
def clear(
    connection: Connection,
    *,
    wanted: RunFilter,
    task_ids: tuple[str, ...],
    task_regex: str | None,
    map_indexes: tuple[int, ...],
    upstream: bool,
    downstream: bool,
    manner: Manner,
    **flags: bool,
) -> None:
    """Run tasks again, with the DAG's latest version. One that is running is stopped first."""
    chosen = TaskFilter(task_ids, task_regex, map_indexes, upstream, downstream)
    carry_out(connection.store, plan_clear(connection.store, Clear(wanted, chosen, **flags)), "Clear", manner)


@tasks.command()
@click.argument("dag_id")
@click.argument("run_id")
@click.argument("task_id")
@click.argument("state", type=click.Choice([state.value for state in TASK_MARKS]))
@map_indexes_option
@upstream_option
@downstream_option
@plan_options
@on_stack
def mark(
    connection: Connection,
    *,
    dag_id: str,
    run_id: str,
    task_id: str,
    state: str,
    map_indexes: tuple[int, ...],
    upstream: bool,
    downstream: bool,
    manner: Manner,
) -> None:
    """Give a task or task group a final state without running it. Failed tasks after it are cleared."""
    chosen = TaskFilter((task_id,), None, map_indexes, upstream, downstream)
    plans = plan_task_mark(connection.store, dag_id, run_id, chosen, TaskState(state))
    carry_out(connection.store, plans, "Mark", manner)
