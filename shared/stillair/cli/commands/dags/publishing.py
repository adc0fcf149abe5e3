"""`stillair dags publish`, `versions`, `rollback`, `delete` and `reparse`."""

from pathlib import Path

import click

from stillair.cli.options import (
    confirm,
    connected,
    dag_folder,
    dry_run_option,
    on_stack,
    wait_option,
    yes_option,
)
from stillair.cli.render.tables import print_changes, problems_as_json
from stillair.cli.render.terminal import badge, counted, print_problems, print_table, say
from stillair.cli.results import json_option, print_json, print_listing, report, wants_json
from stillair.cli.stages import find_stages, reparse_options, stage_of
from stillair.deploy.layouts import on_stage
from stillair.errors import StillairError
from stillair.folders.queue_routes import Route
from stillair.operations.dags.deleting import apply_deletion, plan_deletion
from stillair.operations.publishing import checking, publishing, sources
from stillair.operations.publishing.layout import Layout, only_in_shell
from stillair.operations.publishing.rollback import (
    apply_rollback,
    list_versions,
    plan_rollback,
    plan_source_rollback,
)
from stillair.operations.publishing.sources import SOURCE_PREFIX
from stillair.operations.stack.connecting import Connection
from stillair.store.stack import Store


@click.command()
@dag_folder
@dry_run_option
@click.option(
    "--source",
    help="The name that owns these DAGs (the folder's git origin and its path there). It cannot begin with "
    "api: or dry-run:.",
)
@click.option("--no-routes", is_flag=True, help="Leave each task on the queue that its DAG gives it.")
@json_option
@connected
def publish(
    connection: Connection, path: Path, layout: Layout, dry_run: bool, source: str | None, no_routes: bool
) -> None:
    """Publish a file or folder of DAGs to a stack. Exits with 1 if any fails; the others are published.

    A DAG is `changed` if its own file changed, or what it loads as, and `rebundled` if only other files that
    it uses did. Both give it a new version. An `unchanged` DAG keeps its version, and its new runs still get
    the folder as it is now.

    A new DAG starts paused, unless is_paused_upon_creation, or else the option
    core.dags_are_paused_at_creation, or else the stack's PauseNewDags is false. A lone file is bundled with
    the neighbours that it imports or names. A zip archive that cannot be read gives a warning, and its DAGs
    keep their last version. To move a DAG that was sent to the API into the folder, with its history, delete
    its definition and then publish.
    """
    routes = [] if no_routes else _routes(connection, path)
    runtime = connection.store.runtime
    stage = stage_of(find_stages(path), runtime.settings.stack)
    checked = checking.check(runtime, path, layout=on_stage(layout, stage))
    checked.route(routes)
    checked.warnings += only_in_shell(checked.folder.options)
    options = publishing.Options(
        source, dry_run, connection.pauses_new_dags, is_strict=True, **reparse_options(stage)
    )
    result = publishing.publish(connection.store, checked, options)
    if wants_json():
        problems = {"errors": problems_as_json(result.errors), "warnings": problems_as_json(result.warnings)}
        print_json({"source": result.source, "dry_run": dry_run, "changes": result.changes, **problems})
    else:
        print_changes(f"{'Would publish' if dry_run else 'Published'} from {result.source}", result.changes)
        print_problems(result.errors, result.warnings)
    raise SystemExit(1 if result.errors else 0)


def _routes(connection: Connection, path: Path) -> list[Route]:
    stages, stack = find_stages(path).values(), connection.store.runtime.settings.stack
    routes = next((stage.routes for stage in stages if connection.has_routes or stage.stack == stack), [])
    if connection.has_routes and not routes:
        raise StillairError(
            f"The stack {stack!r} routes tasks to queues, and no stillair.toml above {path} or the working "
            "directory has routes. Publish from the project's folder, or pass --no-routes."
        )
    return routes


@click.command()
@click.argument("dag_id")
@on_stack
def versions(store: Store, dag_id: str) -> None:
    """List a DAG's versions, newest first.

    A version is `changed` if the DAG's own file changed, or what it loads as. It is `rebundled` if only
    other files that it uses did, such as a helper module. A change to another DAG's file makes no version.
    """
    found = list_versions(store, dag_id)
    rows = (
        (
            each.version,
            "current" if each.is_current else None,
            f"restored {each.restores}" if each.restores else badge(each.change),
            each.published_at,
            each.removed_at,
            each.file,
        )
        for each in found
    )
    print_listing(found, "Versions", ("Version", "", "Change", "Published", "Removed", "File"), rows)


@click.command()
@click.argument("dag_id", required=False)
@click.option(
    "--to", type=click.IntRange(1, 10**8), metavar="N", help="The version to restore (the one before)."
)
@click.option("--source", metavar="NAME", help="Instead of one DAG, undo this source's last publication.")
@dry_run_option
@yes_option
@on_stack
def rollback(
    store: Store, dag_id: str | None, to: int | None, source: str | None, dry_run: bool, yes: bool
) -> None:
    """Publish earlier code again, as a new version. Runs keep their versions until they are cleared."""
    if dag_id is not None and source is None:
        plan = plan_rollback(store, dag_id, to)
    elif source is not None and dag_id is None and to is None:
        plan = plan_source_rollback(store, source)
    else:
        raise click.UsageError("Give either DAG_ID, with or without --to, or --source.")
    if plan and not (wants_json() and (yes or dry_run)):
        rows = (
            (
                each.action,
                each.dag_id,
                each.version,
                f"{each.to}, in the folder before" if each.bundle else each.to,
            )
            for each in plan
        )
        print_table("Rollback", ("", "DAG", "From version", "To version"), rows, stderr=wants_json())
    if plan and not dry_run:
        confirm(f"Roll back {counted(len(plan), 'DAG')}?", yes)
        apply_rollback(store, plan)
    verb = "Would roll" if dry_run else "Rolled"
    report({"dry_run": dry_run, "changes": plan}, f"{verb} back {counted(len(plan), 'DAG')}.")


@click.command()
@click.argument("dag_id")
@dry_run_option
@yes_option
@wait_option(120)
@on_stack
def delete(store: Store, dag_id: str, dry_run: bool, yes: bool, wait: int) -> None:
    """Stop a DAG's runs, and delete it with all of its history. Exits with 1 if the runs have yet to stop."""
    plan = plan_deletion(store, dag_id)
    extent = (
        f"{dag_id} with {counted(plan.versions, 'version')}, {counted(plan.runs, 'run')} "
        f"({plan.unfinished_runs:,} unfinished), {counted(plan.backfills, 'backfill')} "
        f"and {counted(plan.waiting_partitions, 'waiting partition')}"
    )
    if not dry_run:
        confirm(f"Delete {extent}? This cannot be undone.", yes)
    is_deleted = not dry_run and apply_deletion(store, plan, wait)
    if wants_json():
        print_json({"dry_run": dry_run, "is_deleted": is_deleted, **plan.model_dump()})
    elif dry_run:
        say(f"Would delete {extent}.")
    elif is_deleted:
        again = "sending that again" if plan.source.startswith(SOURCE_PREFIX) else "the next publish"
        say(f"Deleted {extent}. If the DAG is still in {plan.source}, {again} adds it afresh.")
    if not (dry_run or is_deleted):
        say(f"{dag_id} is removed, and its runs are still stopping. Repeat this to finish.", stderr=True)
        raise SystemExit(1)


@click.command()
@click.option("--source", help="Only the files of this source, as `dags list` names it.")
@click.option("--wait", type=click.IntRange(0), default=300, help="Seconds to wait for the result (300).")
@on_stack
def reparse(store: Store, source: str | None, wait: int) -> None:
    """Have the stack load its published files again, as after a variable has changed.

    Exits with 1 if a file fails to load. That file's DAGs keep their last versions.
    """
    found = sources.reparse(store, source, wait)
    rounds = [each.round for each in found if each.round]
    changes = {dag_id: change for each in rounds for dag_id, change in each.changes.items()}
    errors = [problem for each in rounds for problem in each.errors]
    is_pending = any(each.is_parsing for each in found)
    if wants_json():
        print_json({"changes": changes, "errors": problems_as_json(errors), "is_pending": is_pending})
    else:
        print_table("Changes", ("", "DAG"), ((badge(change), dag_id) for dag_id, change in changes.items()))
        print_problems(errors)
        if is_pending:
            say("The stack is still parsing, and needs nothing more from you.", stderr=True)
    raise SystemExit(1 if errors else 0)
