"""Asking before `stillair run` executes a schedule's history."""

from dataclasses import replace
from datetime import datetime

from stillair.cli.options import confirm
from stillair.cli.project.progress import Progress
from stillair.local.stack import LocalStack
from stillair.operations.publishing.checking import Checked
from stillair.operations.publishing.folders import Layout
from stillair.operations.publishing.previews import next_runs

UNASKED_RUNS = 5
# Of each DAG.
COUNTED_RUNS = 100
OTHER_WAYS = (
    "Their tasks would run on this machine, and reach real systems. For fewer, pass --dag, or --from with an "
    "earlier time. With --no-execute no task runs, and --yes skips this question."
)


def ask_before_past_runs(
    stack: LocalStack, checked: Checked, layout: Layout, until: datetime | None, progress: Progress
) -> None:
    """Those between the clock's start and `until` have been asked for."""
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
