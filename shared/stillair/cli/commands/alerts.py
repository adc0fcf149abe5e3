"""`stillair alerts`."""

import re

import click

from stillair import limits, names
from stillair.cli.options import json_option, on_stack
from stillair.cli.render.terminal import badge, print_json, print_table
from stillair.errors import StillairError
from stillair.notifier.wording import counted
from stillair.operations.publishing.checking import suggestion
from stillair.operations.stack.alerts import await_trial, latest_messages, start_trial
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


@alerts.command("test")
@click.argument("channels", metavar="[CHANNEL]...", nargs=-1)
@click.option(
    "--email", "emails", metavar="ADDRESS", multiple=True, help="Also try tasks' email, to this address."
)
@click.option("--wait", type=click.IntRange(1, 900), default=90, help="Seconds for the answer (90).")
@json_option
@on_stack
def try_channels(
    connection: Connection, channels: tuple[str, ...], emails: tuple[str, ...], wait: int, as_json: bool
) -> None:
    """Have the stack send a test through these channels, or all. Exits with 1 if one fails."""
    for address in emails:
        if not re.fullmatch(names.EMAIL_PATTERN, address, re.ASCII):
            raise click.BadParameter("give an address such as ops@example.com.", param_hint="--email")
    for channel in channels:
        limits.check_id("channel's name", channel)
    started = start_trial(connection, list(dict.fromkeys(channels)) or None, list(emails))
    trial = await_trial(connection.store, started, wait)
    if trial is None or trial.results is None:
        raise StillairError(f"The stack's notifier did not answer within {wait} s. Run: stillair doctor")
    for name in set(channels) - set(trial.known_channels):
        trial.results[name] = (
            f"The deployed stack has no such channel.{suggestion(name, trial.known_channels)}"
        )
    if as_json:
        print_json([{"channel": name, "error": error} for name, error in trial.results.items()])
    else:
        rows = ((badge("failed" if error else "sent"), name, error) for name, error in trial.results.items())
        print_table("Channels", ("", "Channel", "Why"), rows)
    raise SystemExit(1 if any(trial.results.values()) else 0)
