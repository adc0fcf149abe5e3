"""Waking the tasks whose requests for input have been answered."""

from datetime import datetime

from stillair.engine.graph import Graph
from stillair.store.runs import Run


def resume_answered(run: Run, graph: Graph, now: datetime) -> None:
    """An answer may come before its task's worker has left, and is then kept until that has."""
    progress, kept = run.progress, []
    for name in run.answered:
        node = graph.node(name)
        if node in progress.in_flight:
            kept.append(name)
        elif node in progress.timers and node in progress.resuming:
            progress.timers[node] = now
    run.answered = kept
