"""`stillair tasks test`."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click
from rich.text import Text

from stillair.cli.options import JSON_OBJECT, TIME, dag_folder, json_option
from stillair.cli.project.progress import Progress
from stillair.cli.stages import choose_stage, find_stages
from stillair.cli.terminal import badge, print_fields, print_json, print_problems, print_table
from stillair.deploy.layouts import on_stage
from stillair.engine.human_input import WaitState
from stillair.engine.states import TaskState
from stillair.local.stack import LocalStack
from stillair.operations.publishing.folders import Layout

NO_UPSTREAMS = "Its upstream tasks do not run, so it finds no XComs of theirs."
RESTING = {
    TaskState.UP_FOR_RESCHEDULE: "It poked once, and would poke again later.",
    WaitState.AWAITING_INPUT: "The task has asked for input. To answer it, use `stillair run` or dag.test().",
}
RETURNED_CHARACTERS = 2_000


class _Output(Progress):
    """The one task's lines need no label, and its end is reported apart."""

    def __call__(self, record: dict[str, Any]) -> None:
        if record.get("action") == "task_output":
            for line in record["output"].split("\n"):
                self.show(line)
        elif record.get("action") != "task_finished":
            super().__call__(record)


@click.command()
@dag_folder
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("logical_date", type=TIME, required=False)
@click.option("--conf", type=JSON_OBJECT, default="{}", help="The run's conf, as a JSON object.")
@click.option(
    "--map-index", type=click.IntRange(-1), default=-1, metavar="N", help="A mapped task's instance."
)
@click.option("--partition-key", metavar="KEY", help="The run's partition key.")
@click.option("--env", envvar="STILLAIR_ENV", help="In a project: whose variables (the first).")
@json_option
def test(
    path: Path,
    layout: Layout,
    dag_id: str,
    task_id: str,
    logical_date: datetime | None,
    conf: dict[str, Any],
    map_index: int,
    partition_key: str | None,
    env: str | None,
    as_json: bool,
) -> None:
    """Run one task once on a local stack, whatever its upstreams, limits and retries.

    Exits with 0 if it succeeded or skipped itself, 1 if not, and 2 for unusable input.
    """
    output, stage = _Output(quiet=False), choose_stage(find_stages(path), env)
    with LocalStack(on_log=output, stage=stage) as stack:
        # Imported while the stack's own processes start.
        from stillair.cli.tables import brief
        from stillair.local.trial import Trial, run_alone
        from stillair.operations.publishing.checking import check

        output.announce(executes=True)
        checked = check(stack.runtime, path, layout=on_stage(layout, stage))
        print_problems(checked.errors, [each for each in checked.warnings if each.dag_id in (None, dag_id)])
        trial = Trial(dag_id, task_id, map_index, logical_date, conf, partition_key)
        if trial.task_in(checked).upstream:
            output.show(Text(NO_UPSTREAMS, "dim"))
        verdict = run_alone(stack, checked, trial)

    if as_json:
        print_json(verdict)
    else:
        print_fields(
            {
                "State": badge(verdict.state),
                "Why": RESTING.get(verdict.state, verdict.error),
                "Partition date": verdict.partition_date,
                "Returned": brief(verdict.return_value, RETURNED_CHARACTERS),
            }
        )
        rows = [
            (each.asset, each.partition_key, brief(each.extra or None), ", ".join(each.aliases) or None)
            for each in verdict.events
        ]
        if rows:
            print_table("Events that it would emit", ("Asset", "Partition key", "Extra", "Aliases"), rows)
    raise SystemExit(0 if verdict.state in (TaskState.SUCCESS, TaskState.SKIPPED) else 1)
