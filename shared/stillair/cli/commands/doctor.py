"""`stillair doctor`."""

import click
from rich.text import Text

from stillair.cli.hints import in_same_account
from stillair.cli.options import json_option, on_stack
from stillair.cli.render.terminal import badge, plain, print_json, say
from stillair.operations.doctor import examine
from stillair.operations.stack.connecting import Connection

STATUS_WIDTH = len("unchecked")


@click.command()
@click.option("--no-probe", is_flag=True, help="Send nothing through the queues. The ReaderPolicy is enough.")
@click.option("--wait", type=click.IntRange(1, 900), default=60, help="Seconds for the probes (60).")
@json_option
@on_stack
def doctor(connection: Connection, no_probe: bool, wait: int, as_json: bool) -> None:
    """Check a stack, and say how to fix what is wrong.

    Exits with 1 if there is a problem, or else with 2 if a check could not be made.
    """
    findings = examine(connection.store, None if no_probe else wait)
    problems = sum(finding.status == "problem" for finding in findings)
    unchecked = sum(finding.status == "unchecked" for finding in findings)
    if as_json:
        print_json(findings)
    else:
        stack = connection.store.runtime.settings.stack
        for finding in findings:
            status = badge(finding.status)
            status.align("left", STATUS_WIDTH)
            say(status, Text(plain(f"{finding.check}:"), "bold"), finding.text)
            if finding.fix:
                say(" " * STATUS_WIDTH, Text("Fix:", "bold"), in_same_account(finding.fix, stack))
        if unchecked:
            say(f"Problems: {problems}. Checks that could not be made: {unchecked}.")
        else:
            say(f"Problems: {problems}." if problems else "No problem was found.")
    raise SystemExit(1 if problems else 2 if unchecked else 0)
