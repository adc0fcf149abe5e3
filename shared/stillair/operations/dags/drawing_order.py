"""A DAG's tasks in the order in which to draw them, each within its groups."""

import re
from collections import defaultdict
from dataclasses import dataclass

from stillair.engine.serialized import SerializedDag, SerializedTask


@dataclass(frozen=True)
class Entry:
    task: SerializedTask
    # Outermost first.
    groups: tuple[str, ...]
    downstream: frozenset[str]

    @property
    def label(self) -> str:
        return within(self.task.task_id, self.groups) + "[]" * bool(self.task.expansion)


def within(node_id: str, groups: tuple[str, ...]) -> str:
    return node_id.removeprefix(f"{groups[-1]}.") if groups else node_id


def in_drawing_order(dag: SerializedDag) -> list[Entry]:
    """After its upstreams, and as near to them and to the rest of its group as can be."""
    groups, downstream = defaultdict(list), defaultdict(list)
    for group, task_ids in sorted(dag.groups.items(), key=lambda each: (-len(each[1]), each[0])):
        for task_id in task_ids:
            groups[task_id].append(group)
    last_first = sorted(dag.tasks, key=_by_number, reverse=True)
    for task in last_first:
        for upstream in task.upstream:
            downstream[upstream].append(task)
    awaited = {task.task_id: len(task.upstream) for task in dag.tasks}
    # By group, with "" for the whole DAG. A task is on the stack of each group that holds it.
    ready: dict[str, list[SerializedTask]] = defaultdict(list)
    entries: dict[str, Entry] = {}
    freed = [task for task in last_first if not task.upstream]
    around: list[str] = []
    while len(entries) < len(dag.tasks):
        for task in freed:
            for group in ("", *groups[task.task_id]):
                ready[group].append(task)
        for stack in (ready[group] for group in (*reversed(around), "")):
            while stack and stack[-1].task_id in entries:
                stack.pop()
            if stack:
                break
        task = stack.pop()
        around, after = groups[task.task_id], downstream[task.task_id]
        entries[task.task_id] = Entry(task, tuple(around), frozenset(each.task_id for each in after))
        for each in after:
            awaited[each.task_id] -= 1
        freed = [each for each in after if not awaited[each.task_id]]
    return list(entries.values())


def _by_number(task: SerializedTask) -> str:
    """So that part_2 comes before part_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), task.task_id)
