"""`stillair events rejected`, `resend`, `dismiss` and `replay`, and the offer that `dags unpause` makes."""

import sys
from collections.abc import Sequence

import click

from stillair.cli.hints import hint
from stillair.cli.options import confirm, dry_run_option, json_option, on_stack, yes_option
from stillair.cli.terminal import print_json, print_table, say
from stillair.operations.dags.dates import dates_of
from stillair.operations.events import replaying
from stillair.operations.events.events import RejectedView
from stillair.operations.events.events import dismiss as dismiss_events
from stillair.operations.events.replaying import PastEvent
from stillair.operations.stack.connecting import Connection
from stillair.store.stack import Store

ROWS_SHOWN = 20
dag_option = click.option("--dag", "dag_id", help="Only those that this DAG rejected.")


@click.command()
@dag_option
@json_option
@on_stack
def rejected(connection: Connection, dag_id: str | None, as_json: bool) -> None:
    """List the events that the stack or a consumer rejected, oldest first, with the reasons."""
    found = replaying.choose_rejected(connection.store, dag_id=dag_id)
    if as_json:
        print_json(found)
    else:
        _print_rejected("Rejected events", found, stderr=False)


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@dag_option
@dry_run_option
@yes_option
@json_option
@on_stack
def resend(
    connection: Connection, ids: tuple[str, ...], dag_id: str | None, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Try rejected events again, after a fix: those given, or all. One that still fails stays rejected."""
    found = replaying.choose_rejected(connection.store, ids, dag_id)
    _print_rejected(_title("Rejected events", found), found[:ROWS_SHOWN], stderr=True)
    if found and not dry_run:
        confirm(f"Try {_counted(found)} again?", yes)
        replaying.resend(connection.store, found)
    _conclude(found, dry_run, as_json)


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@dag_option
@dry_run_option
@yes_option
@json_option
@on_stack
def dismiss(
    connection: Connection, ids: tuple[str, ...], dag_id: str | None, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Take rejected events off the list: those given, or all. `events show` still tells of each."""
    found = replaying.choose_rejected(connection.store, ids, dag_id)
    _print_rejected(_title("Rejected events", found), found[:ROWS_SHOWN], stderr=True)
    if found and not dry_run:
        confirm(f"Dismiss {_counted(found)}?", yes)
        dismiss_events(connection.store, found)
    _conclude(found, dry_run, as_json, "dismissed")


@click.command()
@click.argument("dag_id")
@click.argument("asset", required=False)
@click.option("--missed", is_flag=True, help="The events that came while it was paused, in place of ASSET.")
@click.option("--from", "start", metavar="TIME", help="The earliest time of arrival.")
@click.option("--to", "end", metavar="TIME", help="The latest. A bare date is its whole day.")
@click.option("--from-key", help="The first partition key, compared as text.")
@click.option("--to-key", help="The last. Keys that begin with it count too.")
@dry_run_option
@yes_option
@json_option
@on_stack
def replay(
    connection: Connection,
    dag_id: str,
    asset: str | None,
    missed: bool,
    start: str | None,
    end: str | None,
    from_key: str | None,
    to_key: str | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Feed an asset's past events to one DAG. Any that already counts there is passed over."""
    store = connection.store
    if missed == (asset is not None) or (missed and any((start, end, from_key, to_key))):
        raise click.UsageError("Give either an ASSET, with a range if you like, or --missed.")
    times = dates_of(store, dag_id).bounds(start, end)
    events = (
        replaying.missed_events(store, dag_id)
        if asset is None
        else replaying.events_for(store, dag_id, asset, times, (from_key, to_key))
    )
    _print_events(events)
    if events and not dry_run:
        confirm(f"Feed {_counted(events)} to {dag_id}?", yes)
        replaying.replay(store, dag_id, [each.id for each in events])
    _conclude(events, dry_run, as_json)


def offer_missed(store: Store, dag_id: str, wanted: bool | None) -> dict[str, int]:
    """With no answer given, it asks in a terminal, and otherwise says how."""
    events = replaying.missed_events(store, dag_id)
    if events and wanted is None and sys.stdin.isatty():
        _print_events(events)
        wanted = click.confirm(f"It missed {_counted(events)} while paused. Replay?", err=True)
    if wanted:
        replaying.replay(store, dag_id, [each.id for each in events])
    if events:
        how = (
            "They are being replayed." if wanted else f"To feed it: {hint('events replay --missed', dag_id)}"
        )
        say(f"It missed {_counted(events)} while paused. {how}", stderr=True)
    return {"missed": len(events), "replayed": len(events) if wanted else 0}


def _counted(events: Sequence[object]) -> str:
    return f"{len(events):,} event{'s' * (len(events) != 1)}"


def _title(whole: str, events: Sequence[object]) -> str:
    return f"The first {ROWS_SHOWN} of {_counted(events)}" if len(events) > ROWS_SHOWN else whole


def _print_rejected(title: str, found: Sequence[RejectedView], stderr: bool) -> None:
    rows = ((each.id, each.dag_id, each.asset, each.partition_key, each.reason) for each in found)
    print_table(title, ("Event", "DAG", "Asset", "Partition key", "Why"), rows, stderr)


def _print_events(events: Sequence[PastEvent]) -> None:
    rows = ((each.received_at, each.asset, each.partition_key, each.id) for each in events[:ROWS_SHOWN])
    print_table(_title("Events", events), ("Received", "Asset", "Partition key", "Event"), rows, stderr=True)


def _conclude(events: Sequence[object], dry_run: bool, as_json: bool, done: str = "sent") -> None:
    if as_json:
        print_json({"dry_run": dry_run, "events": events})
    elif events:
        say(f"{_counted(events)} {'would be ' * dry_run}{done}.")
