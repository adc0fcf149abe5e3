"""`stillair verify`."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.message import Message
from functools import partial
from pathlib import Path

import click

from stillair.cli.hints import in_same_account
from stillair.cli.options import connected
from stillair.cli.render.findings import exit_by, print_finding
from stillair.cli.render.terminal import print_table, say
from stillair.cli.results import json_option, print_json, wants_json
from stillair.local.server import Request
from stillair.local.site import Signer
from stillair.operations import verifying
from stillair.operations.stack.connecting import Connection
from stillair.operations.verifying.report import as_seconds, report, summary
from stillair.operations.verifying.results import Outcome, Result

REPORT = "stillair-verify.md"


@click.command()
@click.option("--alert", is_flag=True, help="Send a test through each channel, and raise an alarm.")
@click.option(
    "--wait",
    type=click.IntRange(1, 3600),
    default=300,
    metavar="SECONDS",
    help="Seconds to wait for each run (300).",
)
@click.option(
    "--report",
    "report_path",
    type=click.Path(dir_okay=False, path_type=Path),
    default=REPORT,
    help=f"Where to write the report, which holds no name and no secret ({REPORT}).",
)
@click.option("--clean", is_flag=True, help="Check nothing, and only remove what a killed verify has left.")
@json_option
@connected
def verify(connection: Connection, alert: bool, wait: int, report_path: Path, clean: bool) -> None:
    """Try a deployed stack with DAGs of its own, time it, and remove them again.

    It is safe on a stack that is in use. Exits with 1 if there is a problem, or else with 2 if a check
    could not be tried.
    """
    store, context = connection.store, click.get_current_context()
    if not (clean or os.access(report_path if report_path.exists() else report_path.parent, os.W_OK)):
        raise click.BadParameter(f"{report_path} cannot be written. Give another.", param_hint="--report")
    tell = partial(_tell, context, threading.Lock(), store.runtime.stack)
    if clean:
        outcome = verifying.clean(store, wait, tell)
    else:
        say(f"Verifying {store.runtime.stack}. That takes a few minutes; Ctrl-C ends it tidily.", stderr=True)
        signer = Signer(connection.api_url, store.runtime.session, os.environ.get("AWS_CA_BUNDLE"))
        stop = context.with_resource(_stopping_tidily())
        outcome = verifying.verify(store, partial(_call, signer), wait, alert, tell, stop)
        report_path.write_text(report(outcome), encoding="utf-8")
    if wants_json():
        print_json(outcome)
    elif not clean:
        _print_times(outcome)
        say(summary(outcome), f"The report, which you can attach to an issue, is in {report_path}.")
    exit_by(each.status for each in outcome.results)


@contextmanager
def _stopping_tidily() -> Iterator[threading.Event]:
    """A signal only sets the event, since an exception could cut a request or the removal short."""
    stop, endings = threading.Event(), (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    # Under nohup, SIGHUP is ignored, and stays so.
    heeded = (each for each in endings if signal.getsignal(each) != signal.SIG_IGN)
    earlier = {each: signal.signal(each, lambda *_: stop.set()) for each in heeded}
    try:
        yield stop
    finally:
        for each, handler in earlier.items():
            signal.signal(each, handler)


def _call(signer: Signer, method: str, path: str, body: bytes) -> tuple[int, bytes]:
    headers = Message()
    headers["Accept"] = headers["Content-Type"] = "application/json"
    reply = signer.answer(Request(method, path, headers, body))
    return reply.status, reply.body if isinstance(reply.body, bytes) else reply.body.encode()


def _label(result: Result) -> str:
    return f"{result.check} ({result.subject})" if result.subject else result.check


def _tell(context: click.Context, printing: threading.Lock, stack: str, result: Result) -> None:
    """A terminal that has been closed must not keep the command from removing its DAGs."""
    with printing, context.scope(cleanup=False), suppress(OSError):
        if not wants_json():
            text = " ".join(filter(None, (result.text, result.cause)))
            print_finding(
                result.status, _label(result), text, result.fix and in_same_account(result.fix, stack)
            )


def _print_times(outcome: Outcome) -> None:
    rows = [
        (_label(each), timing.what, as_seconds(timing.seconds), as_seconds(timing.estimate))
        for each in outcome.results
        if (timing := each.timing)
    ]
    click.echo()
    if rows:
        print_table("Times", ["Check", "Time", "Measured", "Estimate"], rows)
