"""`stillair events`."""

import click

from stillair.cli.events.replay import dismiss, rejected, replay, resend
from stillair.cli.events.sending import objects, schema, send, send_objects
from stillair.cli.options import json_option, on_stack
from stillair.cli.tables import brief
from stillair.cli.terminal import badge, print_fields, print_json, print_table
from stillair.operations.events.events import show_event
from stillair.operations.stack.connecting import Connection


@click.group()
def events() -> None:
    """Send asset events, and see what became of them."""


for command in (send, send_objects, objects, schema, rejected, resend, dismiss, replay):
    events.add_command(command)


@events.command()
@click.argument("event_id", metavar="ID")
@json_option
@on_stack
def show(connection: Connection, event_id: str, as_json: bool) -> None:
    """Show an event, and what became of it at each consumer."""
    event = show_event(connection.store, event_id)
    if as_json:
        print_json(event)
        return
    is_refused = event.status == "rejected"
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
            "Body" if is_refused else "Extra": brief(
                event.content if is_refused else event.content.get("extra"), 500
            ),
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
