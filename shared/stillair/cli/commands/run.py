"""`stillair run`."""

import math
import sys
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stillair.cli.options import TIME, LocalOptions, confirm, dag_folder, local_options, yes_option
from stillair.cli.render.progress import Progress
from stillair.cli.render.terminal import counted, print_problems
from stillair.cli.results import json_option, print_json, wants_json
from stillair.cli.stages import choose_stage, find_stages
from stillair.cli.task_profile import task_profile_option
from stillair.deploy.layouts import on_stage
from stillair.errors import StillairError
from stillair.limits import LAMBDA_SECONDS
from stillair.local.costs.ledger import Ledger
from stillair.local.stack import LocalStack
from stillair.operations.publishing.layout import Layout

if TYPE_CHECKING:
    from stillair.deploy.settings import Stage
    from stillair.local.account.lending import TaskAccount
    from stillair.local.costs.quotes import Quoter
    from stillair.local.play import Script
    from stillair.operations.publishing.checking import Checked

ASSUMED_TASK_SECONDS = 60
NO_DAGS = "A DAG file ends in .py and imports from airflow or stillair, or is YAML or JSON with tasks."
UNASKED_RUNS = 5
# No more past runs than this are counted for one DAG.
COUNTED_RUNS = 100
OTHER_WAYS = (
    "The tasks of these runs would run on this machine, and reach real systems. For fewer, pass --dag, or "
    "--from with an earlier time. With --no-execute no task runs, and --yes skips this question."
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
    type=click.FloatRange(0),
    help=f"With --cost and --no-execute: how long each task is taken to last ({ASSUMED_TASK_SECONDS}).",
)
@local_options
@task_profile_option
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
    local: LocalOptions,
    account: "TaskAccount | None",
    yes: bool,
) -> None:
    """Run the DAGs of a file or folder on a local stack, until all has settled.

    At a terminal the command asks before it executes more than five runs from the past.
    Exits with 0 if every run succeeded, 1 if not or if a file failed to load, and 2 for unusable input.
    """
    if start and until and until < start:
        raise click.BadParameter("the time is before --from.", param_hint="--until")
    executes = not local.no_execute
    ledger = _ledger(cost, task_seconds, executes)
    stage = choose_stage(find_stages(path), local.env)
    _check_task_seconds(task_seconds or 0, stage)
    if ledger and stage:
        ledger.architecture = stage.architecture
    layout, progress = on_stage(layout, stage), Progress(local.quiet, stage)
    with (
        progress,
        LocalStack(
            start_at=start,
            workers=local.workers,
            execute=executes,
            on_log=progress,
            ledger=ledger,
            stage=stage,
            account=account,
        ) as stack,
    ):
        # These are imported while the stack's own processes start.
        from stillair.cli.render.local_run import outcome_as_json, print_outcome, print_quote
        from stillair.local.costs.quotes import Quoter
        from stillair.local.play import Script, play, set_limits

        script = Script.read(input_file) if input_file else Script()
        progress.announce(executes)
        set_limits(stack, dict(local.pools), local.parallelism)
        checked = _load(stack, path, layout, script, local.dag_ids)
        if executes and not yes:
            _ask_before_past_runs(stack, checked, layout, until, progress)
        quoter = ledger and Quoter(stack, ledger, start, until)
        prepare = partial(_prepare_quote, stack, quoter, ledger) if quoter and ledger else None
        outcome = play(stack, checked, script, until, prepare)
        quote = quoter and quoter.quote(executes=executes)

    print_problems([*outcome.refusals, *outcome.failures], outcome.warnings)
    if wants_json():
        print_json(outcome_as_json(outcome, checked.errors) | ({"cost": quote} if quote else {}))
    else:
        print_outcome(outcome, has_until=until is not None)
        if quote:
            print_quote(quote)
    raise SystemExit(0 if outcome.has_succeeded and not checked.errors else 1)


def _ledger(cost: bool, task_seconds: float | None, executes: bool) -> Ledger | None:
    if task_seconds is None:
        task_seconds = 0 if executes else ASSUMED_TASK_SECONDS
    elif math.isnan(task_seconds) or executes or not cost:
        raise click.BadParameter(
            "give a number, with both --cost and --no-execute.", param_hint="--task-seconds"
        )
    return Ledger(task_seconds) if cost else None


def _check_task_seconds(seconds: float, stage: "Stage | None") -> None:
    queues = stage.queues.values() if stage else ()
    most = max([LAMBDA_SECONDS, *(each.seconds for each in queues)])
    if seconds > most:
        raise click.BadParameter(
            f"no queue runs a task for over {most} s. To price longer ones, run this in a project "
            "with a queue for long tasks whose timeout allows them.",
            param_hint="--task-seconds",
        )


def _prepare_quote(stack: LocalStack, quoter: "Quoter", ledger: Ledger) -> None:
    """Tasks that would outlast Lambda are priced on the long queue, where they would soon be."""
    from stillair.operations.dags.long_tasks import assume_duration
    from stillair.store.stack import Store

    quoter.confine_to_period()
    assume_duration(Store(stack.runtime), ledger.assumed_task_seconds)


def _load(
    stack: LocalStack, path: Path, layout: Layout, script: "Script", dag_ids: tuple[str, ...]
) -> "Checked":
    """Load the DAGs and check the script against them. With --dag, both are cut down to those DAGs."""
    from stillair.operations.publishing.checking import check

    checked = check(stack.runtime, path, layout=layout)
    for answer in script.answers if checked.dags else ():
        answer.check_against(dag.serialized for dag in checked.dags)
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
    return checked


def _ask_before_past_runs(
    stack: LocalStack, checked: "Checked", layout: Layout, until: datetime | None, progress: Progress
) -> None:
    """Only runs from before the clock's start count, since the user has asked for those up to `until`."""
    from stillair.operations.publishing.checking import past_runs

    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return
    start = min(filter(None, (stack.clock.now(), until)))
    past, unknown = past_runs(stack.runtime, checked, layout, start, COUNTED_RUNS + 1)
    if sum(map(len, past.values())) <= UNASKED_RUNS and not unknown:
        return
    # The spinner would write over the question.
    progress.__exit__()
    for dag_id, runs in past.items():
        if runs:
            count = "over " * (len(runs) > COUNTED_RUNS) + counted(min(len(runs), COUNTED_RUNS), "past run")
            progress.show(f"{dag_id} has {count} due, from {runs[0].run_after:%Y-%m-%d}.")
        elif dag_id in unknown:
            progress.show(f"{dag_id} catches up, and its past runs could not be counted.")
    progress.show(OTHER_WAYS)
    confirm("Execute these past runs?", yes=False)
    progress.__enter__()
