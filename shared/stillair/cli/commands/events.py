"""`stillair events`."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import click
from botocore.exceptions import BotoCoreError, ClientError

from stillair import limits
from stillair.cli.failures import explain, is_denied
from stillair.cli.hints import hint, shell_word
from stillair.cli.options import (
    JSON_OBJECT,
    combined,
    confirm,
    dry_run_option,
    ids_argument,
    on_stack,
    yes_option,
)
from stillair.cli.render.tables import brief
from stillair.cli.render.terminal import (
    badge,
    console,
    counted,
    print_fields,
    print_problems,
    print_table,
    say,
)
from stillair.cli.results import json_option, print_json, print_result, report, wants_json
from stillair.errors import NotFoundError, StillairError
from stillair.events.bodies import EventBody, event_schema
from stillair.operations.dags.dates import dates_of
from stillair.operations.events import replaying
from stillair.operations.events.history import RejectedView, show_event
from stillair.operations.events.history import dismiss as dismiss_events
from stillair.operations.events.replaying import PastEvent
from stillair.operations.events.s3_objects import notifications_for, show_objects, split_address
from stillair.operations.events.sending import (
    check_assets,
    read_events,
    send_bodies,
    send_event,
    why_all_ignore,
)
from stillair.store.stack import Store

# With no terminal to draw a bar on, progress is printed after this many events.
EVENTS_BETWEEN_LINES = 1_000
ROWS_SHOWN = 20
dag_option = click.option("--dag", "dag_id", help="Only those that this DAG rejected.")
rejected_options = combined(ids_argument, dag_option, dry_run_option, yes_option, on_stack)


@click.group()
def events() -> None:
    """Send asset events, and see what became of them."""


@events.command()
@click.argument("event_id", metavar="ID")
@on_stack
def show(store: Store, event_id: str) -> None:
    """Show an event, and what became of it at each consumer."""
    event = show_event(store, event_id)
    if wants_json():
        print_json(event)
        return
    is_refused = event.status == "rejected"
    label, content = ("Body", event.content) if is_refused else ("Extra", event.content.get("extra"))
    print_fields(
        {
            "Event": event.id,
            "Status": badge(event.status),
            "Why": event.reason,
            "Dismissed": event.dismissed_at,
            "Received": event.received_at,
            "Sender": event.sender,
            "Asset": event.asset,
            "Partition key": event.partition_key,
            label: brief(content, 500),
            "Ignored repeat": brief(event.differing_repeat, 500),
        }
    )
    if not is_refused:
        rows = (
            (
                each.dag_id,
                each.partition_key,
                badge(each.outcome),
                each.dismissed_at,
                each.run_id,
                each.reason,
            )
            for each in event.consumers
        )
        print_table("Consumers", ("DAG", "Partition key", "Outcome", "Dismissed", "Run", "Why"), rows)


@events.command()
@click.argument("asset", required=False)
@click.option("--partition-key", "--key", help="The upstream partition that is ready.")
@click.option("--partition-date", metavar="TIME", help="The date that an identity mapper carries on.")
@click.option("--extra", type=JSON_OBJECT, help="A JSON object for the consumers.")
@click.option("--id", help="Events with the same id count once. With --file, how the missing ids begin.")
@click.option("--file", type=click.File("rb"), help="Events as JSON lines, instead; - is standard input.")
@click.option("--no-check", is_flag=True, help="Do not check that published DAGs name the assets.")
@on_stack
def send(store: Store, file: BinaryIO | None, no_check: bool, **fields: Any) -> None:
    """Send an event for an asset, given by name or URI, or a file of events. Prints the event's id.

    A file is checked whole before any of it is sent, and its events arrive in no fixed order. A line with no
    id gets PREFIX-N, so a file that is sent again with the same --id PREFIX counts once.
    """
    if file is None and fields["asset"] is None:
        raise click.UsageError("Give an ASSET, or --file.")
    if file is None:
        _send_one(store, EventBody.from_fields(fields), no_check)
    elif any(value is not None for name, value in fields.items() if name != "id"):
        raise click.UsageError("With --file, each line gives its own asset, key, date and extra.")
    else:
        _send_file(store, file, fields["id"], no_check)


def _send_one(store: Store, event: EventBody, no_check: bool) -> None:
    body = event.to_body()
    message_id = send_event(store, body)
    try:
        if not no_check and _check_if_allowed(store, {event.asset: ""}):
            _warn_if_ignored(store, event.asset, event.partition_key is not None)
    except StillairError as error:
        print_problems([], [f"{error} The event will be rejected, and can be resent once a DAG names it."])
    event_id = event.id or message_id
    report({"id": event_id}, "Sent. See what became of it with:", hint("events show", event_id))


def _send_file(store: Store, file: BinaryIO, prefix: str | None, no_check: bool) -> None:
    prefix = f"file-{store.runtime.token()[:12]}" if prefix is None else prefix
    limits.check_id("id", prefix and f"{prefix}-{limits.EVENTS_PER_FILE}")
    name = getattr(file, "name", "<stdin>")
    lines = read_events(file, "Standard input" if name == "<stdin>" else name, prefix)
    if not no_check:
        places: dict[str, str] = {}
        for line in lines:
            places.setdefault(line.asset, line.place)
        try:
            if not _check_if_allowed(store, places):
                print_problems([], ["This role cannot read the stack, so the assets' names are not checked."])
            else:
                for (asset, has_key), place in {
                    (each.asset, each.has_key): each.place for each in reversed(lines)
                }.items():
                    _warn_if_ignored(store, asset, has_key, f"{place}: ")
        except NotFoundError as error:
            raise NotFoundError(f"{error} To send the file all the same, give --no-check.") from None
    _send_all(store, [line.body for line in lines], f"Send the file again with --id {shell_word(prefix)}")
    if ids := [line.id for line in lines]:
        report({"ids": ids}, f"Sent {len(ids):,}. See the first with:", hint("events show", ids[0]))
    else:
        report({"ids": ids}, "The file holds no event.")


def _warn_if_ignored(store: Store, asset: str, has_key: bool, place: str = "") -> None:
    if reason := why_all_ignore(store, asset, has_key):
        print_problems([], [place + reason])


def _check_if_allowed(store: Store, places: Mapping[str, str]) -> bool:
    try:
        check_assets(store, places)
    except ClientError as error:
        # The ProducerPolicy may send, and read nothing.
        if not is_denied(error):
            raise
        return False
    return True


def _send_all(store: Store, bodies: Sequence[str], how_to_resume: str) -> None:
    terminal, sent = console(stderr=True), 0
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    try:
        with Progress(*columns, console=terminal, transient=True, disable=not terminal.is_terminal) as bar:
            sending = bar.add_task("Sending", total=len(bodies))
            for sent in send_bodies(store, bodies):
                bar.update(sending, completed=sent)
                if not terminal.is_terminal and sent % EVENTS_BETWEEN_LINES == 0:
                    say(f"Sent {sent:,} of {len(bodies):,}.", stderr=True)
    except (StillairError, BotoCoreError, ClientError, KeyboardInterrupt) as error:
        cause = "Interrupted." if isinstance(error, KeyboardInterrupt) else explain(error) or error
        raise StillairError(
            f"{cause} At least {sent:,} of {len(bodies):,} were sent. {how_to_resume}, and those count once."
        ) from None


@events.command()
@click.argument("address", metavar="s3://BUCKET[/KEY]")
@on_stack
def objects(store: Store, address: str) -> None:
    """Show a bucket's watchers and the objects that matched none, or what one key would give."""
    bucket, key = split_address(address)
    view = show_objects(store, bucket, key)
    if wants_json():
        print_json(view)
        return
    watchers = ((each.asset, each.pattern, each.partition_key) for each in view.watchers)
    print_table("Watchers", ("Asset", "Pattern", "Partition key"), watchers)
    rows: list[tuple[object, ...]] = []
    for each in view.objects:
        rows += [(each.key, each.unmatched_at, one.asset, one.partition_key, None) for one in each.events]
        rows += [(each.key, each.unmatched_at, None, None, each.reason)] if each.reason else []
    title = "Object" if key else "Examples of objects that matched no watcher"
    print_table(title, ("Key", "Reported", "Now matches", "Partition key", "Why not"), rows)


@events.command("send-objects")
@click.argument("address", metavar="s3://BUCKET[/PREFIX]")
@dry_run_option
@yes_option
@on_stack
def send_objects(store: Store, address: str, dry_run: bool, yes: bool) -> None:
    """Send events for the objects that are in a bucket already, and that a watcher matches."""
    found = notifications_for(store, *split_address(address))
    if found and not dry_run:
        confirm(f"Send {len(found):,} objects? Any that has given its event already is passed over.", yes)
        _send_all(store, list(found.values()), "Run this again")
    if wants_json():
        print_json({"keys": list(found), "dry_run": dry_run})
    elif not found:
        say("No object there matches a watcher.")
    elif dry_run:
        print_table("Would send", ("Key",), ((key,) for key in found))
    else:
        say(f"Sent {len(found):,}. Any that has given its event already is passed over.")


@events.command()
@json_option
def schema() -> None:
    """Print the JSON Schema of an event's body."""
    print_json(event_schema())


@events.command()
@dag_option
@on_stack
def rejected(store: Store, dag_id: str | None) -> None:
    """List the events that the stack or a consumer rejected, oldest first, with the reasons."""
    found = replaying.choose_rejected(store, dag_id=dag_id)
    print_result(found, lambda _: _print_rejected("Rejected events", found, stderr=False))


@events.command()
@rejected_options
def resend(store: Store, ids: tuple[str, ...], dag_id: str | None, dry_run: bool, yes: bool) -> None:
    """Try rejected events again, after a fix: those given, or all. One that still fails stays rejected."""
    if (found := _show_chosen(store, ids, dag_id)) and not dry_run:
        confirm(f"Try {counted(len(found), 'event')} again?", yes)
        replaying.resend(store, found)
    _conclude(found, dry_run)


@events.command()
@rejected_options
def dismiss(store: Store, ids: tuple[str, ...], dag_id: str | None, dry_run: bool, yes: bool) -> None:
    """Take rejected events off the list: those given, or all.

    `events show` still tells of each, and `events resend ID` still tries it.
    """
    if (found := _show_chosen(store, ids, dag_id)) and not dry_run:
        confirm(f"Dismiss {counted(len(found), 'event')}?", yes)
        dismiss_events(store, found)
    _conclude(found, dry_run, "dismissed")


def _show_chosen(store: Store, ids: tuple[str, ...], dag_id: str | None) -> list[RejectedView]:
    found = replaying.choose_rejected(store, ids, dag_id)
    _print_rejected(_title("Rejected events", found), found[:ROWS_SHOWN], stderr=True)
    return found


@events.command()
@click.argument("dag_id")
@click.argument("asset", required=False)
@click.option(
    "--missed", is_flag=True, help="The events that came while the DAG was paused, in place of ASSET."
)
@click.option("--from", "start", metavar="TIME", help="The earliest time of arrival.")
@click.option("--to", "end", metavar="TIME", help="The latest time of arrival. A bare date is its whole day.")
@click.option("--from-key", help="The first partition key, compared as text.")
@click.option("--to-key", help="The last key. Keys that begin with it count too.")
@dry_run_option
@yes_option
@on_stack
def replay(
    store: Store, dag_id: str, asset: str | None, missed: bool, dry_run: bool, yes: bool, **span: str | None
) -> None:
    """Feed an asset's past events to one DAG. Any that already counts there is passed over."""
    if missed == (asset is not None) or (missed and any(span.values())):
        raise click.UsageError("Give either an ASSET, with a range if you like, or --missed.")
    times = dates_of(store, dag_id).bounds(span["start"], span["end"])
    events = (
        replaying.missed_events(store, dag_id)
        if asset is None
        else replaying.events_for(store, dag_id, asset, times, (span["from_key"], span["to_key"]))
    )
    _print_events(events)
    if events and not dry_run:
        confirm(f"Feed {counted(len(events), 'event')} to {dag_id}?", yes)
        replaying.replay(store, dag_id, [each.id for each in events])
    _conclude(events, dry_run)


def offer_missed(store: Store, dag_id: str, wanted: bool | None) -> dict[str, int]:
    """Replay what a DAG missed while paused. If `wanted` is None, ask at a terminal, or else say how to."""
    events = replaying.missed_events(store, dag_id)
    news = f"{dag_id} missed {counted(len(events), 'event')} while paused."
    if events and wanted is None and sys.stdin.isatty():
        _print_events(events)
        wanted = click.confirm(f"{news} Replay?", err=True)
    if wanted:
        replaying.replay(store, dag_id, [each.id for each in events])
    if events:
        how = "The replay has begun." if wanted else f"To replay: {hint('events replay --missed', dag_id)}"
        say(news, how, stderr=True)
    return {"missed": len(events), "replayed": len(events) if wanted else 0}


def _title(whole: str, events: Sequence[object]) -> str:
    return f"The first {ROWS_SHOWN} of {counted(len(events), 'event')}" if len(events) > ROWS_SHOWN else whole


def _print_rejected(title: str, found: Sequence[RejectedView], stderr: bool) -> None:
    rows = ((each.id, each.dag_id, each.asset, each.partition_key, each.reason) for each in found)
    print_table(title, ("Event", "DAG", "Asset", "Partition key", "Why"), rows, stderr)


def _print_events(events: Sequence[PastEvent]) -> None:
    rows = ((each.received_at, each.asset, each.partition_key, each.id) for each in events[:ROWS_SHOWN])
    print_table(_title("Events", events), ("Received", "Asset", "Partition key", "Event"), rows, stderr=True)


def _conclude(events: Sequence[object], dry_run: bool, done: str = "sent") -> None:
    if wants_json():
        print_json({"dry_run": dry_run, "events": events})
    elif events:
        say(f"{counted(len(events), 'event')} {'would be ' * dry_run}{done}.")
