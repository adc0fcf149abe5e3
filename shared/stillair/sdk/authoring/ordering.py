"""A DAG's tasks in topological order, or the cycle that prevents one."""

import heapq
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from stillair.errors import DefinitionError
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.exceptions import AirflowDagCycleException

_TASKS_SHOWN = 20


class LocatedError(DefinitionError):
    """A fault of one DAG, at a more exact line than the DAG's own."""

    def __init__(self, message: str, line: int | None) -> None:
        super().__init__(message)
        self.line = line


class CycleFound(LocatedError, AirflowDagCycleException): ...


def check_cycle(dag: DAG) -> None:
    in_order(dag)


def in_order(dag: DAG) -> list[BaseOperator]:
    """Ties go by task id, so the order does not depend on the order in which a file makes its tasks."""
    graph = {task_id: sorted(dag.task_dict[task_id].upstream_task_ids) for task_id in sorted(dag.task_dict)}
    sorter = TopologicalSorter(graph)
    try:
        sorter.prepare()
    except CycleError as error:
        raise _cycle_error(dag, error.args[1]) from None
    ordered: list[BaseOperator] = []
    ready: list[str] = []
    while sorter.is_active():
        for task_id in sorter.get_ready():
            heapq.heappush(ready, task_id)
        ordered.append(dag.get_task(heapq.heappop(ready)))
        sorter.done(ordered[-1].task_id)
    return ordered


def _cycle_error(dag: DAG, cycle: list[str]) -> CycleFound:
    lines = [dag.get_task(after).upstream_lines.get(before) for before, after in pairwise(cycle)]
    shown = cycle if len(cycle) <= _TASKS_SHOWN else [*cycle[: _TASKS_SHOWN - 2], "...", *cycle[-2:]]
    return CycleFound(
        f"The tasks form a cycle: {' >> '.join(shown)}. Remove one of these dependencies.",
        max(filter(None, lines), default=None),
    )
