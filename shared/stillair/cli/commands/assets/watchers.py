"""`stillair watchers`."""

from datetime import timedelta

import click

from stillair.cli.options import on_stack
from stillair.cli.render.terminal import badge, plain, print_status, say
from stillair.cli.results import print_json, print_listing, wants_json
from stillair.operations.events.watchers import find_watchers, list_watchers
from stillair.operations.logs.reading import watcher_log
from stillair.store.stack import Store

# This outlasts a failing watcher's longest pause, so its last error is always shown.
USUAL_MINUTES = 20
MOST_MINUTES = 366 * 24 * 60


@click.group()
def watchers() -> None:
    """See the triggers that watch assets, and read their logs."""


@watchers.command("list")
@on_stack
def list_all(store: Store) -> None:
    """List each asset's watchers, with their state and their last error."""
    found = list_watchers(store)
    headings = ("Asset", "Watcher", "Trigger", "State", "Last event", "Last turn", "Next turn", "Error")
    rows = (
        (
            each.asset,
            each.name,
            each.trigger.rpartition(".")[2],
            badge(each.state),
            each.last_event_at,
            each.last_turn_at,
            each.next_turn_at,
            each.error,
        )
        for each in found
    )
    print_listing(found, "Watchers", headings, rows)
    if any(each.state == "off" for each in found):
        say("A watcher is off while no unpaused DAG is scheduled on its asset.", stderr=True)


@watchers.command()
@click.argument("name")
@click.option(
    "--minutes",
    type=click.IntRange(1, MOST_MINUTES),
    default=USUAL_MINUTES,
    metavar="N",
    help=f"How far back to read ({USUAL_MINUTES}).",
)
@on_stack
def logs(store: Store, name: str, minutes: int) -> None:
    """Print the output of a watcher's trigger. NAME is the watcher's or its asset's."""
    since = store.runtime.now() - timedelta(minutes=minutes)
    found = [
        (each, list(watcher_log(store, each.id, each.queue, since))) for each in find_watchers(store, name)
    ]
    if wants_json():
        print_json([{"watcher": each, "lines": lines} for each, lines in found])
        return
    for watcher, lines in found:
        for line in lines:
            click.echo(plain(f"{line.time:%Y-%m-%d %H:%M:%S} {line.text}"))
        if not lines:
            say(f"No lines in the last {minutes:,} minutes. Read further back with --minutes.", stderr=True)
        print_status(f"{watcher.name} of {watcher.asset}:", watcher.state, watcher.error)
