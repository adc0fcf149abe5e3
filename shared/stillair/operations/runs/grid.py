"""A DAG's groups, and the states of its tasks in several runs."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from itertools import groupby
from typing import NamedTuple

from stillair.engine.human_input import ShownState, WaitState
from stillair.engine.instances import UNMAPPED
from stillair.engine.serialized import SerializedDag
from stillair.engine.states import TaskState
from stillair.operations.runs.reading import Instance, instances_of
from stillair.records.keys import Key
from stillair.records.runs import Run
from stillair.store.stack import Store

# No further run is read after this many task instances.
INSTANCES_READ = 2_500
RUNS_AT_ONCE = 5
# A mapped task is shown in the first of these states that any of its instances has.
PRECEDENCE = (
    TaskState.FAILED,
    TaskState.UPSTREAM_FAILED,
    TaskState.UP_FOR_RETRY,
    WaitState.AWAITING_INPUT,
    TaskState.RUNNING,
    TaskState.UP_FOR_RESCHEDULE,
    TaskState.QUEUED,
    TaskState.SCHEDULED,
    TaskState.NONE,
    TaskState.SUCCESS,
    TaskState.SKIPPED,
)


class Cell(NamedTuple):
    """One task in one run."""

    state: ShownState
    started_at: datetime | None
    ended_at: datetime | None
    tries: int
    # The first instance in that state and, for an expanded task, how many instances are in each state.
    map_index: int
    counts: dict[ShownState, int] | None


def enclosing_groups(dag: SerializedDag) -> dict[str, str]:
    """The innermost group around each task or group that lies in one."""
    enclosing: dict[str, str] = {}
    for group, members in sorted(dag.groups.items(), key=lambda each: (-len(each[1]), len(each[0]))):
        if members and members[0] in enclosing:
            enclosing[group] = enclosing[members[0]]
        enclosing |= dict.fromkeys(members, group)
    return enclosing


def cells_of_runs(store: Store, runs: Sequence[Run]) -> dict[Key, dict[str, Cell]]:
    """By task id, for the first run and as many more as `INSTANCES_READ` allows."""
    found: dict[Key, dict[str, Cell]] = {}
    read = 0
    while len(found) < len(runs) and read < INSTANCES_READ:
        # The first run is read alone, to learn how large the runs are.
        at_once = min(RUNS_AT_ONCE, (INSTANCES_READ - read) * len(found) // max(read, 1))
        batch = runs[len(found) : len(found) + max(1, at_once)]
        lists = store.runtime.parallel([partial(instances_of, store, run) for run in batch])
        for run, instances in zip(batch, lists, strict=True):
            by_task = groupby(instances, lambda each: each.task.task_id)
            found[run.key] = {task_id: _cell(list(own)) for task_id, own in by_task}
            read += len(instances)
    return found


def _cell(instances: list[Instance]) -> Cell:
    shown = min(instances, key=lambda each: PRECEDENCE.index(each.shown_state))
    spans = [each.span for each in instances if each.present_try]
    ends = [end for _, end in spans if end]
    return Cell(
        shown.shown_state,
        min((start for start, _ in spans if start), default=None),
        max(ends) if ends and len(ends) == len(spans) else None,
        max(each.job.try_number for each in instances),
        shown.map_index,
        None if shown.map_index == UNMAPPED else dict(Counter(each.shown_state for each in instances)),
    )
