"""`stillair dags check`, `next` and `show`."""

import os
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from botocore.exceptions import BotoCoreError, ClientError

from stillair import schedules
from stillair.cli.commands.dags.inspecting import print_details
from stillair.cli.commands.dags.managing import summary_of
from stillair.cli.failures import explain
from stillair.cli.options import (
    EXISTING_PATH,
    TIME,
    account_options,
    connect_to,
    dag_folder,
    layout_for,
    stack_options,
)
from stillair.cli.render.graphs import print_graph
from stillair.cli.render.readiness import print_readiness
from stillair.cli.render.tables import problems_as_json
from stillair.cli.render.terminal import print_problems, print_table, say
from stillair.cli.results import json_option, print_json, print_listing, wants_json
from stillair.cli.stages import find_stages, load_dags, stage_of, usual_stage
from stillair.deploy.layouts import on_stage
from stillair.deploy.libraries import libraries_of
from stillair.deploy.stock import find_settings
from stillair.engine.serialized import SerializedDag
from stillair.errors import StillairError
from stillair.folders.reports import Problem
from stillair.operations.dags.drawing import task_flowchart
from stillair.operations.dags.schedules import describe_schedule
from stillair.operations.dags.state import all_heads, read_dag
from stillair.operations.events.lineage import ignored_assets
from stillair.operations.publishing import checking
from stillair.operations.publishing.layout import Layout
from stillair.operations.publishing.readiness import QueueFacts, Target, assess
from stillair.runtime import Runtime
from stillair.store.stack import Store
from stillair.yaml_reader import is_document

if TYPE_CHECKING:
    from stillair.deploy.settings import Stage

# A DAG is shown from its summary and its serialized DAG.
Shown = tuple[dict[str, Any], SerializedDag]


@click.command()
@dag_folder
@click.option("--env", help="Ask this environment's stack what it lacks.")
@click.option("--stack", help="Ask this stack, instead.")
@account_options
@click.option("--strict", is_flag=True, help="Exit with 1 also if a file loads and lacks something.")
@json_option
def check(path: Path, layout: Layout, strict: bool, **where: Any) -> None:
    """Load a file or folder of DAGs, and report what each needs. Exits with 1 if any fails to load.

    A stack is asked only if given --env or --stack.
    """
    stages = find_stages(path)
    store = None if where["stack"] is None and where["env"] is None else connect_to(**where, near=path).store
    stage = stage_of(stages, store.runtime.settings.stack) if store else usual_stage(stages, None)
    if sys.stderr.isatty():
        say("Loading each file in a process of its own.", stderr=True)
    runtime = store.runtime if store else Runtime()
    checked = checking.check(runtime, path, store is not None, on_stage(layout, stage), finds_needs=True)
    readiness = assess(checked, _target(path, stage, store))
    heads = all_heads(store) if store else []
    others = [head for head in heads if not head.is_retired and head.dag_id not in checked.definitions]
    checked.warnings += ignored_assets(checked, store, others)
    if wants_json():
        found = [
            {
                "dag_id": dag.serialized.dag_id,
                "file": dag.file,
                "tasks": [
                    {"task_id": task.task_id, "upstream": task.upstream} for task in dag.serialized.tasks
                ],
            }
            for dag in checked.dags
        ]
        errors, warnings = problems_as_json(checked.errors), problems_as_json(checked.warnings)
        print_json({"dags": found, "errors": errors, "warnings": warnings, **readiness.model_dump()})
    else:
        rows = (
            (dag.serialized.dag_id, dag.file, len(dag.serialized.tasks), describe_schedule(dag.serialized))
            for dag in checked.dags
        )
        print_table("DAGs", ("DAG", "File", "Tasks", "Schedule"), rows)
        print_problems(checked.errors, checked.warnings)
        print_readiness(readiness)
    raise SystemExit(1 if checked.errors or (strict and readiness.summary["blocked"]) else 0)


def _target(path: Path, stage: "Stage | None", store: Store | None) -> Target:
    settings = find_settings(path, Path.cwd())
    if not (stage and settings):
        return Target(store, libraries=libraries_of([]))
    files = (settings.parent / queue.requirements for queue in stage.queues.values() if queue.requirements)
    return Target(
        store,
        queues={
            name: QueueFacts(each.seconds, each.runs_on == "fargate") for name, each in stage.queues.items()
        },
        long_queues=stage.long_queues,
        routes=stage.routes,
        environment=stage.variables,
        libraries=libraries_of(filter(Path.is_file, files)),
        has_requirements=True,
    )


@click.command("next")
@dag_folder
@click.option("--now", type=TIME, help="The time at which the clock is held (now).")
@click.option("--count", type=click.IntRange(1, 10_000), default=5, help="How many runs of each DAG (5).")
@click.option("--env", help="Whose environment variables the files get ($STILLAIR_ENV, or the first).")
@json_option
def next_runs(path: Path, layout: Layout, now: datetime | None, count: int, env: str | None) -> None:
    """Preview the first runs that each DAG's schedule would make, from files and with no stack."""
    runtime, layout = Runtime(), on_stage(layout, usual_stage(find_stages(path), env))
    checked = checking.check(runtime, path, has_stack=False, layout=layout)
    planned = checking.next_runs(runtime, checked, layout, now, count)
    headings = "DAG", "Run after", "Logical date", "Interval start", "Interval end", "Key", "Partition date"
    rows = (
        (dag_id, run.run_after, run.logical_date, *_span(run), run.partition_key, run.partition_date)
        for dag_id, runs in planned.items()
        for run in runs
    )
    print_listing(planned, "Next runs", headings, rows)
    print_problems(checked.errors, checked.warnings)
    raise SystemExit(1 if checked.errors else 0)


def _span(run: schedules.PlannedRun) -> tuple[datetime | None, datetime | None]:
    has_length = run.data_interval and run.data_interval[0] != run.data_interval[1]
    return run.data_interval if run.data_interval and has_length else (None, None)


@click.command()
@click.argument("dag_id", metavar="[DAG_ID]", type=click.UNPROCESSED)  # A path here may be any bytes.
@click.argument("path", metavar="[DAGS]", required=False, type=EXISTING_PATH)
@click.option("--mermaid", is_flag=True, help="Print only the graph, as a Mermaid flowchart.")
@json_option
@stack_options
def show(dag_id: str, path: Path | None, mermaid: bool, env: str | None, **where: str | None) -> None:
    """Draw a DAG, with its settings and tasks: on a stack or, given DAGS, in that file or folder.

    DAGS alone shows all of its DAGs. Write a folder with a slash then, as in dags/.

    Lines run down the page. In a row, ├ ┼ ┴ └ and ┘ lead into its task, and ┐ and ┤ lead out of it. ▾ begins
    a group, and [] marks a mapped task. Past 16 lines side by side, or half of the terminal's width, a task
    names its other upstreams after <-.
    """
    if mermaid and wants_json():
        raise click.UsageError("Give --mermaid or else --json or --output, not both.")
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
    if len(found) > 1 and (mermaid or wants_json()):
        known = ", ".join(dag.dag_id for _, dag in found)
        raise click.UsageError(f"{path} has several DAGs. Give one's id before it: {known}.")
    for summary, dag in found:
        if mermaid:
            click.echo(task_flowchart(dag))
        else:
            print_details(summary, dag)
            if not wants_json():
                print_graph(dag)
    print_problems(errors)
    raise SystemExit(1 if errors else 0)


def _is_path(given: str) -> bool:
    """A bare name counts as a DAG's id even if a folder has it, since folders are often named after DAGs."""
    return (_names_a_file(given) and os.path.isfile(given)) or given == "." or "/" in given


def _names_a_file(given: str) -> bool:
    return given.endswith(".py") or is_document(given)


def _by_id(dag_id: str, **where: Any) -> Shown:
    """An id may end as a file's name does, but a mistyped file is likelier."""
    try:
        return _on_stack(connect_to(**where).store, dag_id)
    except (StillairError, BotoCoreError, ClientError) as error:
        if not _names_a_file(dag_id):
            raise
        as_an_id = explain(error) or error
        raise StillairError(f"There is no file {dag_id!r} here. As a DAG's id: {as_an_id}") from None


def _on_stack(store: Store, dag_id: str) -> Shown:
    head, dag = read_dag(store, dag_id)
    return summary_of(head, dag), dag


def _in_files(path: Path, dag_id: str | None, env: str | None) -> tuple[list[Shown], list[Problem]]:
    checked = load_dags(path, layout_for(path), env)
    if dag_id:
        checked.keep_only([dag_id])
    if not (checked.dags or checked.errors):
        raise StillairError(f"{path} has no DAG. `stillair dags check` shows what it holds.")
    return [_unpublished(found.serialized, found.file) for found in checked.dags], checked.errors


def _unpublished(dag: SerializedDag, file: str) -> Shown:
    summary = dict.fromkeys(("dag_id", "state", "schedule", "next_run", "version", "source"))
    return summary | {"dag_id": dag.dag_id, "schedule": describe_schedule(dag), "file": file}, dag
