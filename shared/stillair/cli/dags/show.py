"""`stillair dags show` and `stillair dags details`."""

import os
from pathlib import Path
from typing import Any

import click
from botocore.exceptions import BotoCoreError, ClientError

from stillair.cli.dags.drawings import print_graph
from stillair.cli.events.lineage import load_dags
from stillair.cli.failures import explain
from stillair.cli.options import connect_to, json_option, on_stack
from stillair.cli.tables import brief, print_task_forms
from stillair.cli.terminal import badge, print_fields, print_json, print_problems
from stillair.engine.serialized import SerializedDag
from stillair.errors import StillairError
from stillair.folders.reports import Problem
from stillair.operations.dags.mermaid import task_flowchart
from stillair.operations.dags.schedules import describe_schedule
from stillair.operations.dags.state import read_head
from stillair.operations.stack.connecting import Connection
from stillair.records.dags import DagHead
from stillair.yaml_reader import is_document

DETAILS = (
    "description",
    "tags",
    "timezone",
    "start_date",
    "end_date",
    "catchup",
    "max_active_runs",
    "max_active_tasks",
    "concurrency",
    "timeout_seconds",
)
# A DAG's summary, and its form.
Shown = tuple[dict[str, Any], SerializedDag]


@click.command()
@click.argument("dag_id", metavar="[DAG_ID]")
@click.argument("path", metavar="[DAGS]", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--mermaid", is_flag=True, help="Print only the graph, as a Mermaid flowchart.")
@json_option
@click.option("--env", help="The project's environment: by default $STILLAIR_ENV, or its first.")
@click.option("--stack", help="The stack's name, instead: by default $STILLAIR_STACK.")
@click.option("--profile", help="The AWS profile.")
@click.option("--region", help="The AWS region.")
def show(
    dag_id: str, path: Path | None, mermaid: bool, as_json: bool, env: str | None, **where: str | None
) -> None:
    """Draw a DAG, with its settings and tasks: on a stack or, given DAGS, in that file or folder.

    DAGS alone shows all of its DAGs. Write a folder with a slash then, as in dags/.
    """
    if mermaid and as_json:
        raise click.UsageError("Give --mermaid or --json, not both.")
    is_path = path is None and _is_path(dag_id)
    path = Path(dag_id) if is_path else path
    if path and not os.path.exists(path):
        raise click.UsageError(f"There is no file or folder {dag_id!r}.")
    if path and any(where.values()):
        raise click.UsageError("Give DAGS or a stack, not both.")
    if path:
        found, errors = _in_files(path, None if is_path else dag_id, env)
    else:
        found, errors = [_by_id(dag_id, env=env, **where)], []
    if len(found) > 1 and (mermaid or as_json):
        known = ", ".join(form.dag_id for _, form in found)
        raise click.UsageError(f"{path} has several DAGs. Give one's id before it: {known}.")
    for summary, form in found:
        if mermaid:
            click.echo(task_flowchart(form))
        else:
            _print(summary, form, as_json, draws=True)
    print_problems(errors)
    raise SystemExit(1 if errors else 0)


@click.command()
@click.argument("dag_id")
@json_option
@on_stack
def details(connection: Connection, dag_id: str, as_json: bool) -> None:
    """Show a DAG's settings, and its tasks with their upstreams."""
    _print(*_on_stack(connection, dag_id), as_json, draws=False)


def summary_of(head: DagHead, dag: SerializedDag) -> dict[str, Any]:
    return {
        "dag_id": head.dag_id,
        "state": "removed" if head.is_retired else "paused" if head.is_paused else "active",
        "schedule": describe_schedule(dag),
        "next_run": head.next_run.run_after.isoformat() if head.next_run else None,
        "version": head.version.number,
        "source": head.source,
        "file": head.version.file,
    }


def _is_path(given: str) -> bool:
    """A folder's bare name is a DAG's id, which the folder may well be named after."""
    return (_names_a_file(given) and os.path.isfile(given)) or given == "." or "/" in given


def _names_a_file(given: str) -> bool:
    return given.endswith(".py") or is_document(given)


def _by_id(dag_id: str, **where: str | None) -> Shown:
    """An id may end as a file's name does, but a mistyped file is likelier."""
    try:
        return _on_stack(connect_to(near=None, **where), dag_id)
    except (StillairError, BotoCoreError, ClientError) as error:
        if not _names_a_file(dag_id):
            raise
        as_an_id = explain(error) or error
        raise StillairError(f"There is no file {dag_id!r} here. As a DAG's id: {as_an_id}") from None


def _on_stack(connection: Connection, dag_id: str) -> Shown:
    head = read_head(connection.store, dag_id)
    dag = connection.store.dag(head.version.dag_hash)
    return summary_of(head, dag), dag


def _in_files(path: Path, dag_id: str | None, env: str | None) -> tuple[list[Shown], list[Problem]]:
    checked = load_dags(path, None, (), env)
    if dag_id:
        checked.keep_only([dag_id])
    if not (checked.dags or checked.errors):
        raise StillairError(f"{path} has no DAG. `stillair dags check` shows what it holds.")
    unpublished = dict.fromkeys(("dag_id", "state", "schedule", "next_run", "version", "source"))
    return [
        (
            unpublished
            | {"dag_id": dag.form.dag_id, "schedule": describe_schedule(dag.form), "file": dag.file},
            dag.form,
        )
        for dag in checked.dags
    ], checked.errors


def _print(summary: dict[str, Any], dag: SerializedDag, as_json: bool, draws: bool) -> None:
    facts = summary | {name: getattr(dag, name) for name in DETAILS}
    if as_json:
        print_json(facts | {"params": dag.params, "tasks": dag.tasks})
        return
    defaults = {name: (param.default or {}).get("value") for name, param in dag.params.items()}
    facts |= {
        "state": facts["state"] and badge(facts["state"]),
        "tags": ", ".join(dag.tags) or None,
        "params": brief(defaults or None, 500),
    }
    print_fields({name.replace("_", " ").capitalize(): value for name, value in facts.items()})
    print_task_forms(dag.tasks)
    if draws:
        print_graph(dag)
