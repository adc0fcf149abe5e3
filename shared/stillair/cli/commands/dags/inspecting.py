"""`stillair dags details`, `list-import-errors` and `next-execution`."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from stillair.cli.commands.dags.managing import check_sources, sources_option, summary_of
from stillair.cli.options import (
    EXISTING_PATH,
    connect_to,
    layout_for,
    layout_options,
    on_stack,
    stack_options,
)
from stillair.cli.render.airflow_rows import dag_row
from stillair.cli.render.tables import brief, print_serialized_tasks
from stillair.cli.render.terminal import badge, print_fields, print_table, say
from stillair.cli.results import AirflowRows, Row, json_option, print_json, print_result, wants_json
from stillair.deploy.stock import find_settings
from stillair.engine.serialized import SerializedDag
from stillair.folders.reports import Problem
from stillair.operations.dags.schedules import coming_runs
from stillair.operations.dags.serialized import Outline
from stillair.operations.dags.state import read_dag, read_head
from stillair.operations.publishing.sources import load_errors
from stillair.schedules import PlannedRun
from stillair.secrets.masking import redacted
from stillair.store.stack import Store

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
USUAL_FOLDER = "dags"
FIELDS = (
    *("logical_date", "data_interval.start", "data_interval.end"),
    *("partition_key", "partition_date", "run_after"),
)


@click.command()
@click.argument("dag_id")
@on_stack
def details(store: Store, dag_id: str) -> None:
    """Show a DAG's settings, and its tasks with their upstreams."""
    head, dag = read_dag(store, dag_id)
    print_details(summary_of(head, dag), dag, airflow=lambda: [dag_row(head, Outline.of(dag))])


def print_details(summary: dict[str, Any], dag: SerializedDag, airflow: AirflowRows | None = None) -> None:
    facts = summary | {name: getattr(dag, name) for name in DETAILS}
    if wants_json():
        print_json(facts | {"params": dag.params, "tasks": dag.tasks}, airflow)
        return
    defaults = {name: (param.default or {}).get("value") for name, param in dag.params.items()}
    facts |= {
        "state": facts["state"] and badge(facts["state"]),
        "tags": ", ".join(dag.tags) or None,
        "params": brief(defaults or None, 500),
    }
    print_fields({name.replace("_", " ").capitalize(): value for name, value in facts.items()})
    print_serialized_tasks(dag.tasks)


@click.command("list-import-errors")
@click.argument("path", metavar="[DAGS]", required=False, type=EXISTING_PATH)
@click.option("--local", "-l", is_flag=True, help="Load the project's dags folder here, as if it were DAGS.")
@sources_option
@layout_options
@json_option
@stack_options
def list_import_errors(
    path: Path | None,
    local: bool,
    sources: tuple[str, ...],
    written_for: int | None,
    beside: tuple[Path, ...],
    env: str | None,
    **where: Any,
) -> None:
    """List the files that fail to load: those published to a stack or, given DAGS, those in that folder.

    Exits with 1 if there are any.
    """
    path = path or (_usual_folder() if local else None)
    if path and (sources or any(where.values())):
        raise click.UsageError("Give DAGS or --local, or else a stack and its sources, not both.")
    if not path and (written_for or beside):
        raise click.UsageError("--written-for and --beside need DAGS.")
    if path:
        from stillair.cli.stages import load_dags

        errors = load_dags(path, layout_for(path, written_for, beside), env).errors
        found = _by_file((None, each) for each in errors)
    else:
        found = _by_file(_of_stack(connect_to(env=env, **where).store, sources))
    print_result(found, _print_errors, lambda: found)
    raise SystemExit(1 if found else 0)


def _usual_folder() -> Path:
    settings = find_settings(Path.cwd())
    folder = (settings.parent if settings else Path.cwd()) / USUAL_FOLDER
    if not folder.is_dir():
        raise click.UsageError(f"There is no folder {folder}. Give your DAGs' folder in place of --local.")
    return folder


def _of_stack(store: Store, sources: tuple[str, ...]) -> list[tuple[str, Problem]]:
    check_sources(store, sources)
    return [(source, error) for source, error in load_errors(store) if not sources or source in sources]


def _by_file(errors: Iterable[tuple[str | None, Problem]]) -> list[Row]:
    messages = defaultdict(list)
    for source, error in errors:
        messages[source, error.file].append(str(error))
    return [
        {**({"bundle_name": source} if source else {}), "filepath": file, "error": redacted("\n".join(each))}
        for (source, file), each in messages.items()
    ]


def _print_errors(found: list[Row]) -> None:
    has_several_sources = len({each.get("bundle_name") for each in found}) > 1
    for each in found:
        for line in each["error"].splitlines():
            say(badge("error"), *[f"{each.get('bundle_name')}:"] * has_several_sources, line)
    if not found:
        say("Every file loads.")


@click.command("next-execution")
@click.argument("dag_id")
@click.option("--num-executions", "-n", type=click.IntRange(1, 10_000), default=1, help="How many runs (1).")
@click.option("--field", type=click.Choice(FIELDS), help="Print this of each run instead.")
@click.option("--table", "as_table", is_flag=True, help="Print all that is known of each run.")
@on_stack
def next_execution(store: Store, dag_id: str, num_executions: int, field: str | None, as_table: bool) -> None:
    """Print the logical date, or else the partition key, of the next run that a DAG's schedule will make.

    It prints None if the schedule has no more runs. For files that are not published, use `dags next`.
    """
    if field and as_table:
        raise click.UsageError("Give --field or --table, not both.")
    head = read_head(store, dag_id)
    runs = coming_runs(store, head, num_executions)
    if head.is_paused:
        say(f"The DAG {dag_id} is paused, so its schedule makes no run until it is unpaused.", stderr=True)
    rows = list(map(_fields_of, runs))
    if wants_json():
        print_json(runs)
    elif as_table:
        print_table("Next runs", FIELDS, (list(row.values()) for row in rows))
    else:
        for row in rows:
            value = row[field] if field else row["logical_date"] or row["partition_key"] or row["run_after"]
            say(value.isoformat() if isinstance(value, datetime) else str(value))
        if len(rows) < num_executions:
            say("None")


def _fields_of(run: PlannedRun) -> Row:
    span = run.data_interval or (None, None)
    values = run.logical_date, *span, run.partition_key, run.partition_date, run.run_after
    return dict(zip(FIELDS, values, strict=True))
