"""Waking the tasks whose requests for input have been answered."""

from datetime import datetime

from stillair.engine.graph import Graph
from stillair.records.runs import Run
from stillair.rules.runs.step import Step, TaskChange


def resume_answered(run: Run, graph: Graph, now: datetime) -> None:
    progress = run.progress
    for node in map(graph.node, run.answered):
        if node in progress.timers and node in progress.resuming:
            progress.timers[node] = now


def forget_resumed(run: Run, step: Step) -> None:
    """Not before a task is queued again: its worker may yet have to leave, or a clear set its timer anew."""

    def is_still_to_resume(node: int | None) -> bool:
        if node is None or step.changes.get(node, TaskChange()).attempt:
            return False
        return node in run.progress.in_flight or node in run.progress.resuming

    run.answered = [name for name in run.answered if is_still_to_resume(step.graph.node(name))]
