"""`stillair run`."""

import math
import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stillair.cli.options import TIME, confirm, dag_folder, json_option, local_options, yes_option
from stillair.cli.render.progress import Progress
from stillair.cli.render.terminal import print_json, print_problems, print_table, say
from stillair.cli.stages import choose_stage, find_stages
from stillair.deploy.layouts import on_stage
from stillair.errors import StillairError
from stillair.local.costs.ledger import Ledger
from stillair.local.stack import LocalStack
from stillair.operations.publishing.folders import Layout

if TYPE_CHECKING:
    from stillair.operations.publishing.checking import Checked

ASSUMED_TASK_SECONDS, LONGEST_TASK_SECONDS = 60, 900
NO_DAGS = "A DAG file ends in .py and imports from airflow or stillair, or is YAML or JSON with tasks."
GIVE_ANSWERS = 'Answer them in the file of --input: {"answers": [{"task_id": ..., "chosen_options": [...]}]}.'
NOTHING_DUE = "Nothing was due. Give triggers or events with --input, or move the clock on %s."
UNASKED_RUNS = 5
# Of each DAG.
COUNTED_RUNS = 100
OTHER_WAYS = (
    "Their tasks would run on this machine, and reach real systems. For fewer, pass --dag, or --from with an "
    "earlier time. With --no-execute no task runs, and --yes skips this question."
)


@click.command()
@dag_folder
@click.option(
    "--input",
    "input_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help='JSON with the "trigger" and "events" to carry out, in order, and "answers" for tasks that ask.',
)
@click.option("--from", "start", type=TIME, help="Where the clock starts (now).")
@click.option("--until", type=TIME, help="Go on through the schedules' ticks up to this time.")
@click.option(
    "--cost", is_flag=True, help="Estimate what this would cost on AWS and, with --until, a month of it."
)
@click.option(
    "--task-seconds",
    type=click.FloatRange(0, LONGEST_TASK_SECONDS),
    help=f"With --cost and --no-execute: how long each task is taken to last ({ASSUMED_TASK_SECONDS}).",
)
@local_options
@yes_option
@json_option
def run(
    path: Path,
    layout: Layout,
    input_file: Path | None,
    start: datetime | None,
    until: datetime | None,
    cost: bool,
    task_seconds: float | None,
    env: str | None,
    dag_ids: tuple[str, ...],
    no_execute: bool,
    pools: tuple[tuple[str, int], ...],
    parallelism: int | None,
    workers: int,
    quiet: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Run the DAGs of a file or folder on a local stack, until all has settled.

    At a terminal it asks before it executes more than five runs from the past.
    Exits with 0 if every run succeeded, 1 if not or if a file failed to load, and 2 for unusable input.
    """
    if start and until and until < start:
        raise click.BadParameter("it is before --from.", param_hint="--until")
    if task_seconds is not None and (math.isnan(task_seconds) or not (cost and no_execute)):
        raise click.BadParameter(
            "give a number, with both --cost and --no-execute.", param_hint="--task-seconds"
        )
    assumed_seconds = ASSUMED_TASK_SECONDS if task_seconds is None else task_seconds
    ledger = Ledger(assumed_seconds if no_execute else 0) if cost else None
    stage = choose_stage(find_stages(path), env)
    layout, progress = on_stage(layout, stage), Progress(quiet)
    with (
        progress,
        LocalStack(
            start_at=start,
            workers=workers,
            execute=not no_execute,
            on_log=progress,
            ledger=ledger,
            stage=stage,
        ) as stack,
    ):
        # Imported while the stack's own processes start.
        from stillair.cli.commands.hitl import print_requests
        from stillair.cli.render.local_run import print_quote
        from stillair.cli.render.tables import print_played_runs, print_waiting, problems_as_json
        from stillair.local.costs.quotes import Quoter
        from stillair.local.play import Script, play, set_limits
        from stillair.operations.publishing.checking import check
        from stillair.operations.runs.human_input import view_of

        script = Script.read(input_file) if input_file else Script()
        progress.announce(executes=not no_execute)
        set_limits(stack, dict(pools), parallelism)
        checked = check(stack.runtime, path, layout=layout)
        for answer in script.answers if checked.dags else ():
            answer.check_against(dag.form for dag in checked.dags)
        if dag_ids:
            passed_over = checked.definitions.keys() - dag_ids
            script.trigger = [request for request in script.trigger if request.dag_id not in passed_over]
            checked.keep_only(dag_ids)
        print_problems(checked.errors, checked.warnings)
        if not checked.dags:
            raise StillairError(
                f"No DAG loaded from {path}. {'Fix the errors above.' if checked.errors else NO_DAGS}"
            )
        script.check_against(checked)
        if not (yes or no_execute) and sys.stdin.isatty() and sys.stderr.isatty():
            ask_before_past_runs(stack, checked, layout, until, progress)
        quoter = ledger and Quoter(stack, ledger, start, until)
        outcome = play(stack, checked, script, until, quoter.confine_to_period if quoter else None)
        quote = quoter and quoter.quote(executes=not no_execute)

    print_problems([*outcome.refusals, *outcome.failures], outcome.warnings)
    if as_json:
        print_json(
            {
                "runs": outcome.runs,
                "waiting": [each for each in outcome.waiting if each.partition_key is not None],
                "waiting_unpartitioned": [each for each in outcome.waiting if each.partition_key is None],
                "rejected": outcome.rejected,
                "awaiting_input": list(map(view_of, outcome.unanswered)),
                "stale": outcome.stale,
                "errors": problems_as_json([*checked.errors, *outcome.refusals]),
                "failures": outcome.failures,
                **({"cost": quote} if quote else {}),
            }
        )
    else:
        print_played_runs(outcome.runs)
        if outcome.waiting:
            print_waiting(outcome.waiting)
        if outcome.unanswered:
            print_requests(outcome.unanswered)
            say(GIVE_ANSWERS, stderr=True)
        if outcome.stale:
            reasons = ((each.dag_id, each.partition_key, each.reason) for each in outcome.stale)
            print_table("Stale partitions", ("DAG", "Partition key", "Why"), reasons)
        if outcome.rejected:
            rows = ((each.dag_id, each.asset, each.partition_key, each.reason) for each in outcome.rejected)
            print_table("Rejected events", ("DAG", "Asset", "Partition key", "Why"), rows)
        if not (outcome.runs or outcome.waiting or outcome.rejected):
            say(NOTHING_DUE % ("further" if until else "with --until"), stderr=True)
        if quote:
            print_quote(quote)
    raise SystemExit(0 if outcome.has_succeeded and not checked.errors else 1)


def ask_before_past_runs(
    stack: LocalStack, checked: "Checked", layout: Layout, until: datetime | None, progress: Progress
) -> None:
    """Those between the clock's start and `until` have been asked for."""
    from stillair.operations.publishing.previews import next_runs

    start = min(filter(None, (stack.clock.now(), until)))
    # A copy, which takes the errors of users' own timetables.
    foreseen = replace(checked, load_errors=[], warnings=[])
    planned = next_runs(stack.runtime, foreseen, layout, start, COUNTED_RUNS + 1)
    past = {dag_id: [run for run in runs if run.run_after <= start] for dag_id, runs in planned.items()}
    unknown = [
        dag.form.dag_id
        for dag in checked.dags
        if dag.form.catchup and any(error.file == dag.file for error in foreseen.load_errors)
    ]
    if sum(map(len, past.values())) <= UNASKED_RUNS and not unknown:
        return
    # The spinner would write over the question.
    progress.__exit__()
    for dag_id, runs in past.items():
        if runs:
            count = f"over {COUNTED_RUNS}" if len(runs) > COUNTED_RUNS else len(runs)
            noun = "run" if count == 1 else "runs"
            progress.show(f"{dag_id} has {count} past {noun} due, from {runs[0].run_after:%Y-%m-%d}.")
        elif dag_id in unknown:
            progress.show(f"{dag_id} catches up, and its past runs could not be counted.")
    progress.show(OTHER_WAYS)
    confirm("Execute these past runs?", yes=False)
    progress.__enter__()
