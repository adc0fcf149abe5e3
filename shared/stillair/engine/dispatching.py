"""Choosing which ready tasks start: by priority, as far as the limits allow."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Protocol

from stillair.engine.claims import Claim, claims_of
from stillair.engine.forms import TaskForm
from stillair.engine.instances import split_node
from stillair.engine.step import CHANGES_PER_STEP, Step


class Gates(Protocol):
    def try_take(self, claims: Sequence[Claim], priority: int) -> bool:
        """Take all of the claims' slots, or none and a place among the waiters."""

    @property
    def items_to_write(self) -> int: ...


def dispatch_ready(
    step: Step,
    gates: Gates,
    past_allows: Callable[[TaskForm], bool],
    next_try: Callable[[int], TaskForm] | None = None,
) -> bool:
    """Look at the best task of each lane, not at every one. False if the step filled up first."""
    graph, progress = step.graph, step.progress
    heads: list[tuple[int, int]] = []
    position = progress.ready.first_from(0)
    while position is not None:
        heads.append((-graph.tasks[position].priority, position))
        position = progress.ready.first_from(graph.lane_ends[position])
    heapq.heapify(heads)
    active = Counter(split_node(node)[0] for node in progress.in_flight)

    while heads and len(progress.in_flight) < graph.form.max_active_tasks:
        if len(step.changes) + gates.items_to_write >= CHANGES_PER_STEP:
            return False
        _, position = heapq.heappop(heads)
        task = graph.tasks[position]
        is_capped = task.max_active_in_run is not None and active[position] >= task.max_active_in_run
        if is_capped or (task.depends_on_past and not past_allows(task)):
            continue
        placed = next_try(position) if next_try else task
        claims = graph.lanes[position].claims if placed is task else claims_of(graph.form, placed)
        if not gates.try_take(claims, placed.priority):
            continue
        step.dispatch(position)
        active[position] += 1
        following = progress.ready.first_from(position)
        if following is not None and following < graph.lane_ends[position]:
            heapq.heappush(heads, (-graph.tasks[following].priority, following))
    return True
