"""`stillair why`."""

from typing import Any

import click

from stillair.cli.hints import stack_words
from stillair.cli.options import on_stack
from stillair.cli.render.why import print_explanation
from stillair.cli.results import print_result
from stillair.operations.why import explain
from stillair.operations.why.causes import add_options
from stillair.store.stack import Store


@click.command()
@click.argument("dag_id")
@click.argument("names", metavar="[RUN_OR_KEY [TASK]]", nargs=-1)
@click.option("--run", "run_id", metavar="RUN", help="A run's id, key or date, in place of RUN_OR_KEY.")
@click.option("--partition", "partition_key", metavar="KEY", help="A partition key, in place of RUN_OR_KEY.")
@click.option("--map-index", type=click.IntRange(0), metavar="N", help="One instance of a mapped task.")
@on_stack
def why(store: Store, dag_id: str, names: tuple[str, ...], **named: Any) -> None:
    """Say why a DAG, partition, run or task waits or has failed, and what would move it on.

    RUN_OR_KEY is a run id, a partition key or a date. The command changes nothing.
    """
    words = list(names) if named["run_id"] is None and named["partition_key"] is None else [None, *names]
    if len(words) > 2:
        raise click.UsageError("Give at most one run or partition, and one task.")
    answer = explain(store, dag_id, *words, **named)
    # The suggested commands get the stack options, so that they reach the same stack.
    for command in {id(each): each for cause in answer.every_cause() for each in cause.commands}.values():
        add_options(command, stack_words())
    print_result(answer, print_explanation)
