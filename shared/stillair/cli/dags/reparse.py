"""`stillair dags reparse`."""

import click

from stillair.cli.options import json_option, on_stack
from stillair.cli.tables import problems_as_json
from stillair.cli.terminal import badge, print_json, print_problems, print_table, say
from stillair.operations.publishing import sources
from stillair.operations.stack.connecting import Connection


@click.command()
@click.option("--source", help="Only the files of this source, as `dags list` names it.")
@click.option("--wait", type=click.IntRange(0), default=300, help="Seconds to wait for the result (300).")
@json_option
@on_stack
def reparse(connection: Connection, source: str | None, wait: int, as_json: bool) -> None:
    """Have the stack load its published files again, as after a variable has changed.

    Exits with 1 if a file fails to load. Its DAGs keep their last versions.
    """
    found = sources.reparse(connection.store, source, wait)
    rounds = [each.round for each in found if each.round]
    changes = {dag_id: change for each in rounds for dag_id, change in each.changes.items()}
    errors = [problem for each in rounds for problem in each.errors]
    is_pending = any(each.is_parsing for each in found)
    if as_json:
        print_json({"changes": changes, "errors": problems_as_json(errors), "is_pending": is_pending})
    else:
        print_table("Changes", ("", "DAG"), ((badge(change), dag_id) for dag_id, change in changes.items()))
        print_problems(errors)
        if is_pending:
            say("The stack is still at it, and needs nothing more from you.", stderr=True)
    raise SystemExit(1 if errors else 0)
