"""`stillair alerts`."""

import re

import click

from stillair import limits, names
from stillair.cli.options import json_option, on_stack
from stillair.cli.render.terminal import badge, print_json, print_table
from stillair.notifier.wording import counted
from stillair.operations.stack.alerts import latest_messages, try_channels
from stillair.operations.stack.connecting import Connection


@click.group()
def alerts() -> None:
    """See the alerts that were sent, and try the channels."""


@alerts.command("list")
@click.option("--limit", type=click.IntRange(1, 1_000), default=20, help="How many past messages (20).")
@json_option
@on_stack
def list_alerts(connection: Connection, limit: int, as_json: bool) -> None:
    """List the alerts that are on their way, and those of the last 14 days, undelivered ones included."""
    messages = latest_messages(connection.store, limit)
    if as_json:
        print_json(messages)
        return
    rows = (
        (
            badge(message.status),
            message.at,
            " ".join([message.channel, *message.emails]),
            counted(alert),
            alert.run_id,
            limits.shorten(alert.reason, 120) or None,
            message.error,
        )
        for message in messages
        for alert in message.alerts
    )
    print_table("Alerts", ("", "At", "Channel", "What", "Run", "Why", "Not delivered because"), rows)


@alerts.command()
@click.argument("channels", metavar="[CHANNEL]...", nargs=-1)
@click.option(
    "--email", "emails", metavar="ADDRESS", multiple=True, help="Also try tasks' email, to this address."
)
@click.option("--wait", type=click.IntRange(1, 900), default=90, help="Seconds for the answer (90).")
@json_option
@on_stack
def test(
    connection: Connection, channels: tuple[str, ...], emails: tuple[str, ...], wait: int, as_json: bool
) -> None:
    """Have the stack send a test through these channels, or all. Exits with 1 if one fails."""
    for address in emails:
        if not re.fullmatch(names.EMAIL_PATTERN, address, re.ASCII):
            raise click.BadParameter("give an address such as ops@example.com.", param_hint="--email")
    errors = try_channels(connection.store, channels, emails, wait)
    if as_json:
        print_json([{"channel": name, "error": error} for name, error in errors.items()])
    else:
        rows = ((badge("failed" if error else "sent"), name, error) for name, error in errors.items())
        print_table("Channels", ("", "Channel", "Why"), rows)
    raise SystemExit(1 if any(errors.values()) else 0)
