"""`stillair alerts`."""

import re

import click

from stillair import limits, names
from stillair.cli.options import on_stack
from stillair.cli.render.terminal import badge
from stillair.cli.results import print_listing
from stillair.notifier.wording import counted
from stillair.operations.stack.alerts import latest_messages, try_channels
from stillair.store.stack import Store


@click.group()
def alerts() -> None:
    """See the alerts that were sent, and try the channels."""


@alerts.command("list")
@click.option("--limit", type=click.IntRange(1, 1_000), default=20, help="How many past messages (20).")
@on_stack
def list_alerts(store: Store, limit: int) -> None:
    """List the alerts that are on their way, and those of the last 14 days, undelivered ones included."""
    messages = latest_messages(store, limit)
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
    headings = "", "At", "Channel", "What", "Run", "Why", "Not delivered because"
    print_listing(messages, "Alerts", headings, rows)


@alerts.command()
@click.argument("channels", metavar="[CHANNEL]...", nargs=-1)
@click.option(
    "--email", "emails", metavar="ADDRESS", multiple=True, help="Also try tasks' email, to this address."
)
@click.option("--wait", type=click.IntRange(1, 900), default=90, help="Seconds to wait for the answer (90).")
@on_stack
def test(store: Store, channels: tuple[str, ...], emails: tuple[str, ...], wait: int) -> None:
    """Have the stack send a test through these channels, or all. Exits with 1 if one fails."""
    for address in emails:
        if not re.fullmatch(names.EMAIL_PATTERN, address, re.ASCII):
            raise click.BadParameter("give an address such as ops@example.com.", param_hint="--email")
    errors = try_channels(store, channels, emails, wait)
    rows = ((badge("failed" if error else "sent"), name, error) for name, error in errors.items())
    outcomes = [{"channel": name, "error": error} for name, error in errors.items()]
    print_listing(outcomes, "Channels", ("", "Channel", "Why"), rows)
    raise SystemExit(1 if any(errors.values()) else 0)
