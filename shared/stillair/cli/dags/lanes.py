"""A DAG's edges as lines down the page, beside one task to a row.

A lane carries the way to a set of tasks. Tasks with the same downstreams share one, so that a fan of any
width takes two.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from stillair.operations.dags.drawing_order import Entry


@dataclass
class _Lane:
    targets: set[str]
    sources: set[str]
    has_branched: bool = False


@dataclass
class Row:
    entry: Entry
    # The lanes as they come to the row, the row itself, and the lanes as they leave it.
    above: str
    drawing: str
    below: str
    # It is right under another task, so only a row between them shows whether a line joins the two.
    needs_gap: bool
    # The upstreams for which there was no lane.
    undrawn: list[str] = field(default_factory=list)


def rows_of(entries: Sequence[Entry], most_lanes: int) -> list[Row]:
    lanes = _Lanes(entries, most_lanes)
    return [lanes.row(entry) for entry in entries]


class _Lanes:
    def __init__(self, entries: Sequence[Entry], most: int) -> None:
        # The column after these is kept for tasks.
        self._most = most
        self._open: dict[int, _Lane] = {}
        self._to_come = Counter(entry.downstream for entry in entries)
        self._last_column = -1

    def row(self, entry: Entry) -> Row:
        task_id, above = entry.task.task_id, self._passing()
        inputs = sorted(at for at, lane in self._open.items() if task_id in lane.targets)
        drawn = {source for at in inputs for source in self._open[at].sources}
        ending = {at for at in inputs if self._open[at].targets == {task_id}}
        self._to_come[entry.downstream] -= 1
        shared = [at for at, lane in self._open.items() if lane.targets == entry.downstream]
        is_fan = bool(entry.downstream and (shared or self._to_come[entry.downstream]))
        column = self._column(inputs, ending, is_fan)
        outlet = self._outlet(column, shared, is_fan) if entry.downstream else None
        drawing = self._draw(column, inputs, ending, outlet)
        for at in inputs:
            self._open[at].targets.remove(task_id)
            self._open[at].has_branched = True
        for at in ending:
            del self._open[at]
        if outlet is not None:
            self._open.setdefault(outlet, _Lane(set(entry.downstream), set())).sources.add(task_id)
        needs_gap = column == self._last_column and (column in inputs or (not inputs and outlet == column))
        self._last_column = column
        undrawn = [upstream for upstream in entry.task.upstream if upstream not in drawn]
        return Row(entry, above, drawing, self._passing(), needs_gap, undrawn)

    def _column(self, inputs: list[int], ending: set[int], is_fan: bool) -> int:
        """A line to the right of a task leaves it, unless that line ends there."""
        to_the_left = [at for at in inputs if at not in ending or (is_fan and self._open[at].has_branched)]
        first = max([at + 1 for at in to_the_left] + inputs[-1:] * is_fan, default=0)
        return next(at for at in range(first, self._most + 1) if at not in self._open or at in ending)

    def _outlet(self, column: int, shared: list[int], is_fan: bool) -> int | None:
        free = [at for at in range(column + 1, self._most) if at not in self._open] if is_fan else []
        choices = [*(at for at in shared if at > column), *free, *[column] * (column < self._most)]
        return choices[0] if choices else None

    def _draw(self, column: int, inputs: list[int], ending: set[int], outlet: int | None) -> str:
        touched = [column, *inputs, column if outlet is None else outlet]
        left, right = min(touched), max(touched)

        def mark(at: int) -> str:
            if at == column:
                return "●"
            if at in ending:
                return "└" if at == left else "┘" if at == right else "┴"
            if at in inputs:
                return "├" if at == left else "┼"
            if at == outlet:
                return "┤" if at in self._open else "┐"
            return "│" if at in self._open else "─" if left < at < right else " "

        columns = range(max([right, *self._open]) + 1)
        return "".join(mark(at) + ("─" if left <= at < right else " ") for at in columns).rstrip()

    def _passing(self) -> str:
        return " ".join("│" if at in self._open else " " for at in range(max(self._open, default=-1) + 1))
