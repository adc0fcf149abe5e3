"""What failures stop: the rest of a run with `fail_fast`, and a DAG with a limit on failed runs."""

from collections.abc import Iterable

from stillair.engine.graph import Graph
from stillair.engine.instances import UNMAPPED, split_name
from stillair.engine.progress import Progress
from stillair.engine.states import RunState, TaskState
from stillair.engine.tries import RunSummary
from stillair.fault_points import fault_point

# A task that waits, even one that has started and is deferred, is skipped.
STATES_AFTER_FAILURE = {state: TaskState.SKIPPED for state in TaskState if not state.is_finished} | {
    TaskState.RUNNING: TaskState.FAILED
}


def stops_run(graph: Graph, progress: Progress, state: TaskState) -> bool:
    """Whether a task that has just come to this state by itself stops the others."""
    return graph.dag.fail_fast and state is TaskState.FAILED and not progress.is_stopped


def why_stopped(failed_instance: str) -> str:
    task_id, index = split_name(failed_instance)
    label = task_id if index == UNMAPPED else f"{task_id}[{index}]"
    return f"Task {label} failed, and the DAG has fail_fast, which stopped the rest of the run."


@fault_point("pause_after_failures")
def why_to_pause(limit: int, runs: Iterable[RunSummary]) -> str | None:
    """Say why to pause the DAG, given its latest runs. As in Airflow, an unfinished one keeps it going."""
    latest = sorted(runs, key=lambda run: (run.run_after, run.run_id), reverse=True)[:limit]
    if len(latest) < limit or any(run.state is not RunState.FAILED for run in latest):
        return None
    which = "its last run" if limit == 1 else f"its last {limit} runs, up to"
    return (
        f"The scheduler paused the DAG after the failure of {which} {latest[0].run_id}, "
        f"since max_consecutive_failed_dag_runs is {limit}."
    )
