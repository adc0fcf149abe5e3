"""`stillair partitions`."""

from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stillair.cli.hints import STACK_OPTIONS, hint
from stillair.cli.options import TIME, combined, confirm, dag_folder, dry_run_option, on_stack, yes_option
from stillair.cli.render.calendars import print_calendar
from stillair.cli.render.partitions import print_partition
from stillair.cli.render.terminal import counted, print_table, say
from stillair.cli.results import json_option, print_json, print_result, report, wants_json
from stillair.cli.stages import find_stages, usual_stage
from stillair.errors import NotFoundError
from stillair.operations.partitions import by_hand
from stillair.operations.partitions.calendars import key_for_date, read_calendar
from stillair.operations.partitions.details import show_partition
from stillair.operations.partitions.states import Standing
from stillair.operations.partitions.subjects import Subject, SubjectKind, find_subject
from stillair.operations.why import names_to_ask
from stillair.runtime import Runtime
from stillair.store.stack import Store

if TYPE_CHECKING:
    from stillair.operations.publishing.layout import Layout

FLAGS_WITH_VALUES = [*(f"--{name}" for name in STACK_OPTIONS), "--output", "-o"]

all_option = click.option("--all", "shows_all", is_flag=True, help="Do not shorten long lists.")
name_options = combined(
    click.argument("name"),
    click.option("--dag", "is_dag", is_flag=True, help="NAME is a DAG's, not an asset's."),
    click.option("--asset", "is_asset", is_flag=True, help="NAME is an asset's, not a DAG's."),
)


class _ListByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The options that all of the subcommands take may also come before the subcommand's name."""
        at = 0
        while at < len(args) and args[at].partition("=")[0] in (*FLAGS_WITH_VALUES, "--json"):
            at += 2 if args[at] in FLAGS_WITH_VALUES else 1
        if at < len(args) and args[at] in self.commands:
            args = [args[at], *args[:at], *args[at + 1 :]]
        elif args and args[0] not in ctx.help_option_names:
            args = ["list", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_ListByDefault, subcommand_metavar="NAME | COMMAND [ARGS]...")
def partitions() -> None:
    """See which partitions have run, wait or are stale, and move them on.

    `stillair partitions NAME` is short for `stillair partitions list NAME`.
    """


def _find(store: Store, name: str, is_dag: bool, is_asset: bool) -> Subject:
    if is_dag and is_asset:
        raise click.UsageError("Give --dag or --asset, and not both.")
    kind: SubjectKind | None = "dag" if is_dag else "asset" if is_asset else None
    return find_subject(store, name, kind)


def _for_why(store: Store, subject: Subject, partition: Standing) -> list[str]:
    """Return the arguments with which `why` explains the partition, or none if no DAG makes it."""
    if partition.dag_id:
        return [partition.dag_id, partition.partition_key]
    return names_to_ask(store, [dag.dag_id for dag in subject.producers], partition.partition_key)


@partitions.command("list", context_settings={"allow_extra_args": True})
@name_options
@click.option(
    "--from", "start", metavar="WHEN", help="The first year, month, date, time or key, in the keys' zone."
)
@click.option("--to", "end", metavar="WHEN", help="The last one. All of a year, month or date counts.")
@click.option("--keys", "as_list", is_flag=True, help="List the stored keys, with --from and --to as text.")
@on_stack
def list_partitions(
    store: Store, name: str, is_dag: bool, is_asset: bool, start: str | None, end: str | None, as_list: bool
) -> None:
    """Draw the calendar of a DAG's or an asset's partitions."""
    try:
        subject = _find(store, name, is_dag, is_asset)
    except NotFoundError as error:
        for command in get_close_matches(name, list(partitions.commands), n=1, cutoff=0.7):
            raise NotFoundError(f"{error} Or is it the command `partitions {command}`?") from None
        raise
    if click.get_current_context().args:
        raise click.UsageError("Give one name. For one partition: stillair partitions show NAME KEY")
    calendar = read_calendar(store, subject, start, end, as_list)
    for_why = partial(_for_why, store, subject)
    print_result(calendar, lambda _: print_calendar(calendar, subject.has_namesake, for_why))


@partitions.command()
@name_options
@click.argument("key")
@all_option
@on_stack
def show(store: Store, name: str, is_dag: bool, is_asset: bool, key: str, shows_all: bool) -> None:
    """Show one partition, given its key or its date: its state, events, runs and descendants."""
    subject = _find(store, name, is_dag, is_asset)
    try:
        detail = show_partition(store, subject, key)
    except NotFoundError:
        if (dated := key_for_date(store, subject, key)) is None:
            raise
        detail = show_partition(store, subject, dated)
    print_result(detail, lambda _: print_partition(detail, shows_all, _for_why(store, subject, detail)))


@partitions.command()
@dag_folder
@click.argument("dag_id")
@click.argument("key")
@click.option("--asset", metavar="NAME", help="The event's asset (each of the DAG's).")
@click.option("--partition-date", "date", type=TIME, help="The date that the event carries.")
@click.option("--env", help="Whose environment variables the files get ($STILLAIR_ENV, or the first).")
@all_option
@json_option
def preview(
    path: Path, layout: "Layout", dag_id: str, key: str, env: str | None, shows_all: bool, **event: Any
) -> None:
    """Show what a DAG's mappers make of a key, with no stack.

    Exits with 1 if every mapper would reject the key.
    """
    # These load the SDK, which the other commands do without.
    from stillair.cli.render.mapper_previews import print_preview
    from stillair.deploy.layouts import on_stage
    from stillair.operations.partitions.mapper_previews import preview_key
    from stillair.operations.publishing import checking

    runtime, layout = Runtime(), on_stage(layout, usual_stage(find_stages(path), env))
    checked = checking.check(runtime, path, has_stack=False, layout=layout)
    found = preview_key(runtime, checked, layout, dag_id, key, event["asset"], event["date"])
    print_result(found, lambda _: print_preview(found, shows_all))
    raise SystemExit(1 if all(each.refusal for each in found.assets) else 0)


@partitions.command()
@click.argument("dag_id", required=False)
@click.argument("keys", metavar="[KEY]...", nargs=-1)
@dry_run_option
@yes_option
@on_stack
def refresh(store: Store, dag_id: str | None, keys: tuple[str, ...], dry_run: bool, yes: bool) -> None:
    """Run stale partitions again, in order and each once: all, a DAG's, or those given.

    Stale partitions that are upstream or downstream of the chosen ones run too.
    """
    plan = by_hand.plan_refresh(store, dag_id, keys)
    if not (wants_json() and (dry_run or yes)):
        rows = ((each.step, each.dag_id, each.partition_key, each.reason, each.note) for each in plan)
        print_table(
            "To run again", ("Step", "DAG", "Partition key", "Why", "Note"), rows, stderr=wants_json()
        )
    if plan and not dry_run:
        confirm(f"Refresh {counted(len(plan), 'partition')}?", yes)
        by_hand.start_refresh(store, plan)
    if wants_json():
        print_json({"dry_run": dry_run, "partitions": plan})
    elif plan and not dry_run:
        say("The stack takes it from here. See what is left with:", hint("partitions refresh --dry-run"))


@partitions.command()
@click.argument("dag_id")
@click.argument("key", required=False)
@yes_option
@on_stack
def fire(store: Store, dag_id: str, key: str | None, yes: bool) -> None:
    """Run a partition that waits, was given up or has had no event, with what has come.

    Leave the key out for a DAG that is not partitioned.
    """
    wait = by_hand.plan_firing(store, dag_id, key)
    say(wait.reason, stderr=True)
    confirm("Run the partition now?", yes)
    run = by_hand.fire(store, wait)
    report(run, "Created. Follow it with:", hint("runs show", dag_id, run.run_id))


@partitions.command()
@click.argument("dag_id")
@click.argument("key", required=False)
@yes_option
@on_stack
def drop(store: Store, dag_id: str, key: str | None, yes: bool) -> None:
    """End a partition's wait with no run. One that has run is taken as it is, and is no longer stale."""
    wait = by_hand.plan_dropping(store, dag_id, key)
    say(wait.reason, stderr=True)
    keeping = "Keep the partition's last run, and ignore what has come since?"
    confirm(keeping if wait.has_run else "Give the partition up?", yes)
    by_hand.drop(store, wait)
    undoing = hint("partitions fire", dag_id, key)
    report({"dag_id": dag_id, "partition_key": key}, "Dropped. To run it after all:", undoing)
