"""`stillair dags list`, `state`, `pause`, `unpause` and `trigger`."""

from datetime import datetime
from typing import Any

import click

from stillair.cli.columns import chosen, columns_option, print_columns
from stillair.cli.hints import hint
from stillair.cli.naming import run_to_read
from stillair.cli.options import (
    JSON_OBJECT,
    combined,
    confirm,
    on_stack,
    partition_key_option,
    run_arguments,
    yes_option,
)
from stillair.cli.render.airflow_rows import LISTED_OF_A_DAG, dag_row, new_run_row
from stillair.cli.render.terminal import badge, counted, say
from stillair.cli.results import Row, print_listing, print_result, report, wants_json
from stillair.engine.partitions.keying import keys_emitted
from stillair.engine.serialized import SerializedDag
from stillair.errors import NotFoundError
from stillair.operations.dags.dates import dates_of
from stillair.operations.dags.loading import old_code_warning
from stillair.operations.dags.schedules import describe_schedule
from stillair.operations.dags.serialized import Outline, read_dags
from stillair.operations.dags.state import all_heads, read_head, set_paused
from stillair.operations.publishing.sources import load_errors
from stillair.operations.runs.selecting import RunFilter, select_heads
from stillair.operations.runs.triggering import trigger
from stillair.operations.wording import suggestion
from stillair.records.dags import DagHead
from stillair.records.keys import Kind
from stillair.records.sources import Source
from stillair.store.stack import Store

sources_option = click.option(
    "--source",
    "--bundle-name",
    "-B",
    "sources",
    metavar="NAME",
    multiple=True,
    help="Only what was published from this source, which is Airflow's bundle. Repeatable.",
)
pausing_options = combined(
    click.argument("dag_id"),
    click.option(
        "--treat-dag-id-as-regex",
        "is_regex",
        is_flag=True,
        help="Choose each DAG in whose id DAG_ID, a regular expression, is found, after asking.",
    ),
    yes_option,
)


@click.command("list")
@sources_option
@columns_option
@on_stack
def list_dags(store: Store, sources: tuple[str, ...], columns: list[str] | None) -> None:
    """List a stack's DAGs, each with its state, schedule, next run and version."""
    check_sources(store, sources)
    heads = [head for head in all_heads(store) if not sources or head.source in sources]
    dags = read_dags(store, heads)
    found, airflows = list(map(summary_of, heads, dags)), map(dag_row, heads, map(Outline.of, dags))
    if broken := {
        (source, each.file) for source, each in load_errors(store) if not sources or source in sources
    }:
        say(
            f"{counted(len(broken), 'file')} failed to load. See why with:",
            hint("dags list-import-errors"),
            stderr=True,
        )
    if columns:
        whole = [ours | theirs for ours, theirs in zip(found, airflows, strict=True)]
        print_columns("DAGs", whole, columns, whole[0] if whole else columns)
        return
    headings = "DAG", "State", "Schedule", "Next run", "Version", "Source", "File"
    rows = (list((dag | {"state": badge(dag["state"])}).values()) for dag in found)
    print_listing(found, "DAGs", headings, rows, lambda: chosen(airflows, LISTED_OF_A_DAG))


@click.command()
@run_arguments
@on_stack
def state(store: Store, dag_id: str, run_id: str) -> None:
    """Print the state of a run, given its id, partition key or date."""
    run = run_to_read(store, dag_id, run_id)
    report({"dag_id": dag_id, "run_id": run.facts.run_id, "state": run.state}, badge(run.state))


@click.command()
@pausing_options
@on_stack
def pause(store: Store, dag_id: str, is_regex: bool, yes: bool) -> None:
    """Start no more runs or tasks of a DAG. Tasks that have started finish.

    A paused DAG misses asset events. `dags unpause` offers to replay them.
    """
    dag_ids = _matching(store, dag_id, True, yes) if is_regex else [dag_id]
    _report_paused([_state_of(set_paused(store, each, True)) for each in dag_ids], is_regex)


@click.command()
@pausing_options
@click.option(
    "--replay/--no-replay", default=None, help="Feed the DAG the asset events that it missed, or do not."
)
@on_stack
def unpause(store: Store, dag_id: str, is_regex: bool, yes: bool, replay: bool | None) -> None:
    """Let a DAG run again. Asset events that came while it was paused reach it only if they are replayed.

    At a terminal the command asks whether to replay them.
    """
    from stillair.cli.commands.events import offer_missed

    changed = []
    for each in _matching(store, dag_id, False, yes) if is_regex else [dag_id]:
        head = set_paused(store, each, False)
        counts = offer_missed(store, each, bool(replay) if wants_json() or yes else replay)
        changed.append(_state_of(head) | ({} if replay is None else counts))
    _report_paused(changed, is_regex)


@click.command("trigger")
@click.argument("dag_id")
@click.option(
    "--logical-date", "-l", metavar="TIME", help="The run's logical date, in the DAG's zone (none)."
)
@click.option("--run-id", "-r", help="The run's id (a new one).")
@click.option("--conf", "-c", type=JSON_OBJECT, default="{}", help="The run's conf, as a JSON object.")
@partition_key_option
@on_stack
def trigger_dag(
    store: Store,
    dag_id: str,
    logical_date: str | None,
    conf: dict[str, Any],
    run_id: str | None,
    partition_key: str | None,
) -> None:
    """Create a run of a DAG. A run with a future logical date waits for that date."""
    date = None if logical_date is None else dates_of(store, dag_id).instant(logical_date)
    trigger_and_report(store, dag_id, date, conf, run_id, partition_key)


def trigger_and_report(
    store: Store,
    dag_id: str,
    date: datetime | None,
    conf: dict[str, Any],
    run_id: str | None,
    partition_key: str | None,
) -> None:
    run = trigger(store, dag_id, date, conf, run_id, partition_key=partition_key)
    following = hint("runs show", dag_id, run.run_id)
    report(run, "Created. Follow it with:", following, airflow=lambda: [new_run_row(run, conf)])
    head = read_head(store, dag_id)
    dag = store.dag(head.version.dag_hash)
    if run.partition_key is None and keys_emitted(dag) == "of_run":
        fix = "give --partition-key"
        if dag.assets and dag.assets.is_partitioned:
            fix = f"send its events, or run `{hint('partitions fire', dag_id, 'KEY')}`"
        problem = f"{dag_id} is partitioned, but this run has no partition key, so its tasks see None."
        say(badge("warning"), f"{problem} To run a partition, {fix}.", stderr=True)
    if warning := old_code_warning(store, head):
        say(warning, stderr=True)
    if run.not_before > store.runtime.now():
        say("The run waits until its logical date:", run.not_before, stderr=True)
    if head.is_paused:
        say(f"The DAG {dag_id} is paused, so the run waits for:", hint("dags unpause", dag_id), stderr=True)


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


def check_sources(store: Store, sources: tuple[str, ...]) -> None:
    """A mistyped source would otherwise pass for one with nothing to list."""
    known = [each.name for each in store.db.records(Source, Kind.SOURCE, "")] if sources else []
    if unknown := next((each for each in sources if each not in known), None):
        fix = suggestion(unknown, known) or " `stillair dags list` shows each DAG's source."
        raise NotFoundError(f"Nothing is published from {unknown!r}.{fix}")


def _matching(store: Store, pattern: str, pauses: bool, yes: bool) -> list[str]:
    heads = select_heads(store, RunFilter(pattern, is_regex=True))
    dag_ids = [head.dag_id for head in heads if head.is_paused != pauses]
    if dag_ids:
        confirm(
            f"{'Pause' if pauses else 'Unpause'} {counted(len(dag_ids), 'DAG')}: {', '.join(dag_ids)}?", yes
        )
    return dag_ids


def _state_of(head: DagHead) -> Row:
    return {"dag_id": head.dag_id, "is_paused": head.is_paused}


def _report_paused(changed: list[Row], is_regex: bool) -> None:
    def draw(_: object) -> None:
        for each in changed:
            say(f"{each['dag_id']} is {'paused' if each['is_paused'] else 'unpaused'}.")
        if not changed:
            say("Each DAG that matches is that way already.")

    print_result(changed if is_regex else changed[0], draw, lambda: chosen(changed, ("dag_id", "is_paused")))
