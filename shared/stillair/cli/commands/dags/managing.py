"""`stillair dags list`, `state`, `pause`, `unpause` and `trigger`."""

from typing import Any

import click

from stillair.cli.hints import hint
from stillair.cli.options import JSON_OBJECT, on_stack, run_arguments
from stillair.cli.render.terminal import badge, say
from stillair.cli.results import print_listing, report, wants_json
from stillair.engine.serialized import SerializedDag
from stillair.operations.dags.dates import dates_of
from stillair.operations.dags.loading import old_code_warning
from stillair.operations.dags.schedules import describe_schedule
from stillair.operations.dags.serialized import read_dags
from stillair.operations.dags.state import all_heads, read_head, set_paused
from stillair.operations.runs.selecting import find_run
from stillair.operations.runs.triggering import trigger
from stillair.records.dags import DagHead
from stillair.store.stack import Store


@click.command("list")
@on_stack
def list_dags(store: Store) -> None:
    """List a stack's DAGs."""
    heads = all_heads(store)
    found = list(map(summary_of, heads, read_dags(store, heads)))
    rows = (list((dag | {"state": badge(dag["state"])}).values()) for dag in found)
    print_listing(found, "DAGs", ("DAG", "State", "Schedule", "Next run", "Version", "Source", "File"), rows)


@click.command()
@run_arguments
@on_stack
def state(store: Store, dag_id: str, run_id: str) -> None:
    """Print the state of a run, given its id or its logical date."""
    run = find_run(store, dag_id, run_id)
    report({"dag_id": dag_id, "run_id": run.facts.run_id, "state": run.state}, badge(run.state))


@click.command()
@click.argument("dag_id")
@on_stack
def pause(store: Store, dag_id: str) -> None:
    """Start no more runs or tasks of a DAG. Tasks that have started finish."""
    _report_paused(set_paused(store, dag_id, True))


@click.command()
@click.argument("dag_id")
@click.option(
    "--replay/--no-replay", default=None, help="Feed the DAG the asset events that it missed, or do not."
)
@on_stack
def unpause(store: Store, dag_id: str, replay: bool | None) -> None:
    """Let a DAG run again. Asset events that came while it was paused reach it only if they are replayed."""
    from stillair.cli.commands.events import offer_missed

    head = set_paused(store, dag_id, False)
    counts = offer_missed(store, dag_id, bool(replay) if wants_json() else replay)
    _report_paused(head, **({} if replay is None else counts))


@click.command("trigger")
@click.argument("dag_id")
@click.option("--logical-date", "-l", metavar="TIME", help="In the DAG's zone (none).")
@click.option("--run-id", "-r", help="The run's id (a new one).")
@click.option("--conf", "-c", type=JSON_OBJECT, default="{}", help="The run's conf, as a JSON object.")
@on_stack
def trigger_dag(
    store: Store, dag_id: str, logical_date: str | None, conf: dict[str, Any], run_id: str | None
) -> None:
    """Create a run of a DAG."""
    date = None if logical_date is None else dates_of(store, dag_id).instant(logical_date)
    run = trigger(store, dag_id, date, conf, run_id)
    report(run, "Created. Follow it with:", hint("runs show", dag_id, run.run_id))
    head = read_head(store, dag_id)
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


def _report_paused(head: DagHead, **counts: int) -> None:
    sentence = f"{head.dag_id} is {'paused' if head.is_paused else 'unpaused'}."
    report({"dag_id": head.dag_id, "is_paused": head.is_paused, **counts}, sentence)
