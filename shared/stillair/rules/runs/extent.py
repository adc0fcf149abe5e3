"""Which tasks a clear or a mark of named tasks concerns, so that no others are read.

A task that has not ended is in hand on the run's progress, or downstream of one that is. Every other task
has ended, and stays as it is. It matters only as the upstream of a task that is to be decided, and for
what the progress has noted of it, which is carried over.

All of the run's tasks are read instead if the change moves the run to another version or touches a task
that a branch skipped, or if the run was marked, stopped or imported, lacks a task by its dates, or has over
20 failed leaves. A mapped task is read with all of its instances.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

from stillair.engine.graph import Graph
from stillair.engine.instances import split_name, split_node
from stillair.engine.progress import Progress
from stillair.engine.states import RunState
from stillair.fault_points import fault_point
from stillair.records.history import is_cheaper_by_query, jobs_of_task
from stillair.records.jobs import Job, task_key
from stillair.records.runs import Amendment, Run
from stillair.rules.known import Known


class Extent(NamedTuple):
    # The positions of the tasks whose progress is built afresh, and their stored items by name.
    positions: set[int]
    jobs: dict[str, Job]


def extent_of(known: Known, run: Run, amendment: Amendment) -> Extent | None:
    """None if the whole run has to be read, or is cheaper to read."""
    if not (amendment.tasks and _names_all_it_changes(run, amendment) and _is_told_by_progress(run)):
        return None
    graph = known.graph(run.version.dag_hash)
    named = (split_name(name)[0] for name in known.blobs.value(amendment.tasks))
    undecided = _undecided(
        graph, run.progress, {graph.positions[each] for each in named if each in graph.positions}
    )
    # The run does not note which branch skipped a task, nor so whether that choice still stands.
    if any(split_node(node)[0] in undecided for node in run.progress.skipped.members()):
        return None
    positions = undecided.union(*(graph.awaited[at] for at in undecided))
    if is_cheaper_by_query(graph.dag, len(positions)):
        return None
    tasks = [graph.tasks[at] for at in sorted(positions)]
    grouped = [
        task
        for at, task in enumerate(graph.tasks)
        if task.expansion and task.expansion.group and at not in positions
    ]
    by_key = [*(task for task in tasks if not task.expansion), *grouped]
    own = _own_items(known, run, [task.task_id for task in by_key])
    # Any amendment has a mapped group that has not expanded decided again.
    if not all(task.task_id in own and own.pop(task.task_id).size for task in grouped):
        return None
    mapped = known.parallel(
        [partial(jobs_of_task, known, run.key, task.task_id) for task in tasks if task.expansion]
    )
    return Extent(positions, own | {name: job for jobs in mapped for name, job in jobs.items()})


def carried_over(graph: Graph, before: Progress, positions: set[int]) -> Progress:
    """The progress of the tasks that are not at these positions, which have all ended."""
    progress = Progress(skipped=before.skipped.model_copy(deep=True))
    edges = [-1, *sorted(positions), len(graph.tasks)]
    progress.kept.root = [(low + 1, high - 1) for low, high in pairwise(edges) if high - low > 1]
    progress.lengths = {
        name: n for name, n in before.lengths.items() if graph.positions[name] not in positions
    }
    progress.first_failed_leaves = [at for at in before.first_failed_leaves if at not in positions]
    progress.failed_leaves = len(progress.first_failed_leaves)
    return progress


def _names_all_it_changes(run: Run, amendment: Amendment) -> bool:
    is_same_dag = (amendment.version or run.version).dag_hash == run.version.dag_hash
    return is_same_dag and not (amendment.others or amendment.outcome)


def _is_told_by_progress(run: Run) -> bool:
    """Whether the progress shows which tasks have yet to end, and which fail the run."""
    progress = run.progress
    has_begun = run.state is not RunState.QUEUED or bool(progress.generation or run.times_given_way)
    # A run that was marked, stopped or imported has a reason, and its tasks may be in any state.
    is_cut_short = run.end_reason or run.remains or progress.is_stopped or progress.left_out
    has_all_failures = progress.failed_leaves == len(progress.first_failed_leaves)
    # The run itself does not name the tasks whose timers are in pages.
    is_untold = progress.has_bookkeeping or progress.timer_pages
    return has_begun and not (is_cut_short or is_untold) and has_all_failures


def _undecided(graph: Graph, progress: Progress, named: set[int]) -> set[int]:
    """The tasks that may be decided anew. A mapped one beside any of them is too, since it expands again."""
    in_hand = set(_in_hand(progress))
    found = named | in_hand | graph.downstream_of(in_hand)
    groups: dict[str | None, list[int]] = defaultdict(list)
    for at, task in enumerate(graph.tasks):
        if task.expansion and task.expansion.group:
            groups[task.expansion.group].append(at)
    pending = list(found)
    while pending:
        at = pending.pop()
        expansion = graph.tasks[at].expansion
        beside = (*graph.awaited[at], *(edge.follower for edge in graph.outer[at]))
        fresh = {each for each in beside if graph.tasks[each].expansion}
        fresh = fresh.union(groups.pop(expansion.group if expansion else None, ())) - found
        found |= fresh
        pending += fresh
    return found


@fault_point("tasks_beside_a_clear")
def _in_hand(progress: Progress) -> Iterator[int]:
    nodes = chain(progress.in_flight, progress.timers, progress.held_skips.members())
    return chain((split_node(node)[0] for node in nodes), progress.ready.members(), progress.expanded)


def _own_items(known: Known, run: Run, task_ids: list[str]) -> dict[str, Job]:
    """An item that was read with the run could be older than it."""
    keys = [task_key(run.facts.dag_id, run.facts.run_id, task_id) for task_id in task_ids]
    known.parallel([partial(known.read_after, key, run.key) for key in keys])
    return {key.name: Job.from_item(item) for key, item in known.db.read(keys).items()}
