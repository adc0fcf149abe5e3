"""`stillair doctor`."""

import click
from rich.text import Text

from stillair.cli.hints import in_same_account
from stillair.cli.options import on_stack
from stillair.cli.render.terminal import badge, plain, say
from stillair.cli.results import print_json, wants_json
from stillair.operations.doctor import examine
from stillair.store.stack import Store

STATUS_WIDTH = len("unchecked")


@click.command()
@click.option("--no-probe", is_flag=True, help="Send nothing through the queues. The ReaderPolicy is enough.")
@click.option("--wait", type=click.IntRange(1, 900), default=60, help="Seconds for the probes (60).")
@on_stack
def doctor(store: Store, no_probe: bool, wait: int) -> None:
    """Check a stack, and say how to fix what is wrong.

    Exits with 1 if there is a problem, or else with 2 if a check could not be made.
    """
    findings = examine(store, None if no_probe else wait)
    problems = sum(finding.status == "problem" for finding in findings)
    unchecked = sum(finding.status == "unchecked" for finding in findings)
    if wants_json():
        print_json(findings)
    else:
        stack = store.runtime.settings.stack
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
