"""`stillair doctor`."""

import click

from stillair.cli.options import on_stack
from stillair.cli.render.findings import conclude
from stillair.operations.doctor import examine
from stillair.store.stack import Store


@click.command()
@click.option("--no-probe", is_flag=True, help="Send nothing through the queues. The ReaderPolicy is enough.")
@click.option("--wait", type=click.IntRange(1, 900), default=60, help="Seconds to wait for the probes (60).")
@on_stack
def doctor(store: Store, no_probe: bool, wait: int) -> None:
    """Check a stack, and say how to fix what is wrong.

    Exits with 1 if there is a problem, or else with 2 if a check could not be made.
    """
    conclude(examine(store, None if no_probe else wait), store.runtime.stack)
