"""`stillair why`."""

import click

from stillair.cli.hints import stack_words
from stillair.cli.options import json_option, on_stack
from stillair.cli.render.terminal import print_json
from stillair.cli.render.why import print_explanation
from stillair.operations.stack.connecting import Connection
from stillair.operations.why import explain
from stillair.operations.why.causes import add_options


@click.command()
@click.argument("dag_id")
@click.argument("names", metavar="[RUN_OR_KEY [TASK]]", nargs=-1)
@click.option("--run", "run_id", metavar="RUN", help="A run id or logical date, in place of RUN_OR_KEY.")
@click.option("--partition", "partition_key", metavar="KEY", help="A partition key, in place of RUN_OR_KEY.")
@click.option("--map-index", type=click.IntRange(0), metavar="N", help="One instance of a mapped task.")
@json_option
@on_stack
def why(
    connection: Connection,
    dag_id: str,
    names: tuple[str, ...],
    run_id: str | None,
    partition_key: str | None,
    map_index: int | None,
    as_json: bool,
) -> None:
    """Say why a DAG, partition, run or task waits or has failed, and what would move it on.

    RUN_OR_KEY is a run id, a partition key or a logical date. The command changes nothing.
    """
    words = list(names) if run_id is None and partition_key is None else [None, *names]
    if len(words) > 2:
        raise click.UsageError("Give at most one run or partition, and one task.")
    run_or_key, task_id = [*words, None, None][:2]
    answer = explain(
        connection.store,
        dag_id,
        run_or_key,
        task_id,
        map_index=map_index,
        run_id=run_id,
        partition_key=partition_key,
    )
    # The suggested commands get the stack options, so that they reach the same stack.
    for command in {id(each): each for cause in answer.every_cause() for each in cause.commands}.values():
        add_options(command, stack_words())
    (print_json if as_json else print_explanation)(answer)
