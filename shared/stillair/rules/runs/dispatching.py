"""Choosing which ready tasks start: by priority, as far as the limits allow."""

import heapq
from collections import Counter

from stillair.engine.claims import claims_of
from stillair.engine.graph import Graph
from stillair.engine.instances import split_node
from stillair.engine.progress import Progress
from stillair.engine.serialized import SerializedTask
from stillair.rules.runs.past import Past
from stillair.rules.runs.slots import Slots, fits
from stillair.rules.runs.step import Step
from stillair.rules.runs.tasks import CHANGES_PER_STEP, RunTasks

# The most tasks that one step passes over because their own pool is full. Each may cost a read.
MOST_PASSED_OVER = 16


def priority_at_gates(graph: Graph, progress: Progress, node: int, placed: SerializedTask) -> int:
    """`placed` is the task as a cluster policy has it for this try. A priority that the policy gives wins."""
    return progress.priority(graph, node) if placed.priority == graph.task(node).priority else placed.priority


def dispatch_ready(step: Step, slots: Slots, past: Past, tasks: RunTasks) -> bool:
    """Look at the best task of each lane, not at every one. False if the step filled up first."""
    graph, progress = step.graph, step.progress

    def head_at(position: int) -> tuple[int, int, int]:
        node = step.best_ready(position)
        return -progress.priority(graph, node), position, node

    heads = []
    position = progress.ready.first_from(0)
    while position is not None:
        heads.append(head_at(position))
        position = progress.ready.first_from(graph.lane_ends[position])
    heapq.heapify(heads)
    active = Counter(split_node(each)[0] for each in progress.in_flight)
    passed_over = 0

    while heads and fits(len(progress.in_flight), 1, graph.dag.max_active_tasks):
        if len(step.changes) + slots.items_to_write >= CHANGES_PER_STEP:
            return False
        _, position, node = heapq.heappop(heads)
        task = graph.tasks[position]
        is_capped = not fits(active[position], 1, task.max_active_in_run)
        if is_capped or (task.depends_on_past and not past.allows(task)):
            continue
        placed = tasks.next_try(node)
        claims = graph.lanes[position].claims if placed is task else claims_of(graph.dag, placed)
        if slots.try_take(claims, priority_at_gates(graph, progress, node, placed)):
            step.dispatch(node)
            active[position] += 1
            following = progress.ready.first_from(position)
        elif claims != graph.lanes[position].claims and passed_over < MOST_PASSED_OVER:
            # A cluster policy has put the task in another pool than the rest of its lane.
            passed_over += 1
            following = progress.ready.first_from(position + 1)
        else:
            continue
        if following is not None and following < graph.lane_ends[position]:
            heapq.heappush(heads, head_at(following))
    return True
