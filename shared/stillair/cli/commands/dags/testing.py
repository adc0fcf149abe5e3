"""`stillair dags test`."""

import json
import re
import shlex
from datetime import UTC, datetime
from functools import partial
from typing import Any

import click

from stillair.cli.masking import hidden_in_tables
from stillair.cli.options import JSON_OBJECT, TIME, partition_key_option
from stillair.cli.render.progress import Progress
from stillair.cli.render.tables import print_instances
from stillair.cli.render.terminal import print_status, say
from stillair.cli.results import json_option, print_result
from stillair.cli.trying import (
    Mock,
    Source,
    quitting_as_abort,
    source_options,
    without_effect,
)
from stillair.documents import JsonObject
from stillair.engine.states import RunState
from stillair.operations.runs.views import RunDetail, show_run
from stillair.store.stack import Store

NO_DIAGRAM = "The command lists the tasks' states instead, and `stillair dags show` draws the DAG."


def _pattern(context: click.Context, _: click.Parameter, text: str | None) -> re.Pattern[str] | None:
    try:
        return None if text is None else re.compile(text)
    except re.error as error:
        raise click.BadParameter(f"this is not a regular expression: {error}.") from None


@click.command()
@click.argument("dag_id")
@click.argument("logical_date", type=TIME, required=False)
@click.option("--conf", "-c", type=JSON_OBJECT, default="{}", help="The run's conf, as a JSON object.")
@partition_key_option
@click.option(
    "--mark-success-pattern",
    "marked",
    metavar="REGEX",
    callback=_pattern,
    help="Tasks whose whole id matches succeed without running.",
)
@click.option(
    "--answers",
    type=JSON_OBJECT,
    default="{}",
    help="""By task id, the answer to its request for input, such as '{"gate": "Approve"}'.""",
)
@click.option("--use-executor", is_flag=True, help="Run tasks side by side, in processes of their own.")
@source_options
@without_effect("--show-dagrun", "--imgcat-dagrun", is_flag=True, why=NO_DIAGRAM)
@without_effect("--save-dagrun", is_refused=True, why=NO_DIAGRAM)
@json_option
def test(
    source: Source,
    dag_id: str,
    logical_date: datetime | None,
    conf: JsonObject,
    partition_key: str | None,
    marked: re.Pattern[str] | None,
    answers: dict[str, Any],
    use_executor: bool,
) -> None:
    """Run a DAG once on a local stack, with its tasks in this process, where a debugger reaches them.

    LOGICAL_DATE is by default now, unless the run has a partition key.
    Exits with 0 if the run succeeded, 1 if not, and 2 for unusable input.
    """
    from stillair.local.debugging.stack import CallersStack, Manner
    from stillair.local.stack import LocalStack

    output = Progress(quiet=False)
    manner = Manner(names_tries=True, secrets=hidden_in_tables())
    new_stack = LocalStack if use_executor else partial(CallersStack, manner=manner)
    with quitting_as_abort(), new_stack(on_log=output, **source.stack_options) as stack:
        # Imported while the stack's own processes start.
        from stillair.local.testing.one_run import OneRun

        mock = Mock(stack, output, executes=True)
        tester = OneRun(stack, dag_id, answers)
        tester.publish_for_test(source.load(stack, dag_id), marked)
        date = logical_date or (datetime.now(UTC) if partition_key is None else None)
        run_id = tester.run(date, conf, partition_key=partition_key)
        for waiting, example in tester.unanswered():
            say(f"{waiting} Give one: --answers {shlex.quote(json.dumps(example))}", stderr=True)
        run = show_run(Store(stack.runtime), dag_id, run_id)
        if run.state is not RunState.SUCCESS:
            mock.explain_failure()

    print_result(run, _print_run)
    raise SystemExit(0 if run.state is RunState.SUCCESS else 1)


def _print_run(run: RunDetail) -> None:
    print_instances(run.tasks)
    print_status(f"Run {run.run_id}:", run.state, run.reason)
