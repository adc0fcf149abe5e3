"""How a run moves on when tasks finish.

A `Step` takes in results and looks only at the tasks that follow them. It makes no more changes than one
transaction holds, and leaves the rest in `Progress` for the next step.

A `position` is a task's place in the `Graph`. A `node` is one instance: a position and a map index. A `Tally`
counts the results that an instance has had from its upstream tasks, for its trigger rule.

A mapped task's instances are counted on the run, and its followers hear only of the first instance to end
in each state and of the last. If tasks are mapped over it, its own item then gets a bit for each instance
with no result, by which each of theirs finds its value in one more read.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import chain, islice

from stillair import limits
from stillair.engine.gaps import Gaps
from stillair.engine.graph import Graph
from stillair.engine.instances import UNMAPPED, node_of, split_node
from stillair.engine.progress import Expanded, PendingResult, Progress, Result
from stillair.engine.states import TaskState
from stillair.engine.stopping import stops_run
from stillair.engine.trigger_rules import Decision, Needs, Tally, decide, has_failure, passed_on
from stillair.fault_points import fault_point
from stillair.records.jobs import TaskChange
from stillair.rules.known import read_ahead
from stillair.rules.runs.past import Past
from stillair.rules.runs.tasks import CHANGES_PER_STEP, RunTasks


def _needs(graph: Graph, node: int) -> Needs:
    position, index = split_node(node)
    outer = graph.outer_needs[position]
    return outer if index == UNMAPPED else outer.plus(graph.inner_needs[position])


def still_needed(graph: Graph, progress: Progress, node: int, tally: Tally) -> Needs:
    """For `why`: of the tasks that an instance needs, those that can still keep it from being decided."""
    (position, index), task, needs = split_node(node), graph.task(node), _needs(graph, node)
    if task.expansion and (index == UNMAPPED or position not in progress.expanded):
        return needs  # A task is expanded only once all that it needs has ended.
    if decide(task.trigger_rule, tally, needs) is not Decision.WAIT:
        return Needs()
    is_rule_met = decide(task.trigger_rule, tally, Needs(needs.direct)) is Decision.RUN
    return needs._replace(direct=0) if is_rule_met else needs


class Step:
    """Changes `progress` in place, and collects what must be written to task items with it."""

    def __init__(self, graph: Graph, progress: Progress, tasks: RunTasks) -> None:
        self.graph = graph
        self.progress = progress
        self.changes: dict[int, TaskChange] = {}
        self.has_finished_any = False
        # With `fail_fast`: the instance whose failure stops the run. Nothing more is decided after it.
        self.stopped_by: int | None = None
        self._ranked: dict[int, list[int]] = {}
        self._tasks = tasks

    @property
    def is_full(self) -> bool:
        return len(self.changes) >= CHANGES_PER_STEP

    def take_result(self, node: int, result: Result) -> None:
        del self.progress.in_flight[node]
        if result.resume_at is None:
            if self.graph.dag.callbacks:
                self.progress.note_ending(node, result.state)
            self._stop_if_failed(node, result.state)
            self._finished(node, result)
            return
        self.progress.timers[node] = result.resume_at
        if result.state is TaskState.UP_FOR_RESCHEDULE:
            self.progress.resuming.add(node)

    def take_due_timers(self, now: datetime, answered: Iterable[str] = ()) -> None:
        """`answered` names the instances whose wait for a person is over."""
        progress, resumed = self.progress, set(map(self.graph.node, answered))
        for node, due in list(progress.timers.items()):
            if due <= now or (node in resumed and node in progress.resuming):
                del progress.timers[node]
                progress.add_ready(node)

    def is_yet_to_resume(self, node: int | None) -> bool:
        """Until the task is queued again, its worker may have yet to leave, or a clear set its timer anew."""
        if node is None or self.changes.get(node, TaskChange()).attempt:
            return False
        return node in self.progress.in_flight or node in self.progress.resuming

    def do_bookkeeping(self, finishes_empty_tasks: bool, past: Past) -> None:
        """Do all that needs no worker: pass results on, expand mapped tasks, end empty and skipped ones."""
        progress = self.progress
        while not self.is_full and self.stopped_by is None:
            first_ready = progress.ready.first_from(0)
            if progress.pending_results:
                self._pass_to_next_follower(progress.pending_results.pop())
            elif (node := progress.replay.first_from(0)) is not None:
                result = self._tasks.result(node, progress.replay.members())
                progress.replay.discard(node)
                self._finished(node, result)
            elif (root := progress.mapped_roots.first_from(0)) is not None:
                progress.mapped_roots.discard(root)
                self._expand(root, Tally())
            elif judging := [at for at, each in progress.expanded.items() if each.next_to_judge < each.size]:
                self._judge_next_instance(judging[0])
            elif (
                finishes_empty_tasks
                and first_ready is not None
                and not self.graph.lanes[first_ready].needs_worker
            ):
                node = next(progress.ready_nodes(first_ready))
                progress.take_ready(node)
                self._finish_unrun(node, TaskState.SUCCESS)
            elif (node := self._first_skip_allowed(past)) is not None:
                progress.held_skips.discard(node)
                self._set_state(node, TaskState.SKIPPED)
            else:
                return

    def best_ready(self, position: int) -> int:
        """Of the task's ready instances, the one to start first. Call this after `do_bookkeeping`."""
        if not self.graph.tasks[position].weights:
            return next(self.progress.ready_nodes(position))
        if position not in self._ranked:
            self._ranked[position] = sorted(
                self.progress.ready_nodes(position),
                key=lambda node: (self.progress.priority(self.graph, node), -node),
            )
        ranked = self._ranked[position]
        while not self.progress.is_ready(ranked[-1]):
            ranked.pop()
        return ranked[-1]

    def dispatch(self, node: int) -> None:
        progress = self.progress
        progress.take_ready(node)
        progress.last_attempt += 1
        progress.in_flight[node] = progress.last_attempt
        change = self._change(node)
        change.state, change.attempt = TaskState.QUEUED, progress.last_attempt
        change.is_new_try = not progress.resuming.discard(node)
        progress.note_tries(self.graph, node, progress.tries_of(node) + change.is_new_try)

    @fault_point("stop_after_a_failure")
    def _stop_if_failed(self, node: int, state: TaskState) -> None:
        if self.stopped_by is None and stops_run(self.graph, self.progress, state):
            self.stopped_by = node

    def _first_skip_allowed(self, past: Past) -> int | None:
        held = self._held_skips()
        for passed_over, node in enumerate(held):
            ahead = map(self.graph.task, islice(held, passed_over + len(self.changes)))
            allows = partial(past.allows, self.graph.task(node))
            if read_ahead(allows, (partial(past.allows, each) for each in ahead)):
                return node
        return None

    def _held_skips(self) -> Iterator[int]:
        """One instance of each task, since its others wait for the same."""
        held = self.progress.held_skips
        node = held.first_from(0)
        while node is not None:
            yield node
            position, index = split_node(node)
            node = held.first_from(node + 1 if index == UNMAPPED else node_of(position + 1, 0))

    def _pass_to_next_follower(self, pending: PendingResult) -> None:
        """One follower at a time, so that a step can stop at any of them and the next go on from there."""
        graph, told = self.graph, pending.next_follower
        edges, index = graph.followers(pending.node), split_node(pending.node)[1]
        if told + 1 < len(edges):
            self.progress.pending_results.append(pending.model_copy(update={"next_follower": told + 1}))
        position, role = edges[told]
        node = node_of(position, index)
        if node in self.progress.kept or position in self.progress.left_out:
            return
        # A task with one upstream is decided by its one result, so it stores no tally.
        is_stored = index != UNMAPPED or position in graph.joins
        before = self._tally(node, self._joins_ahead(pending)) if is_stored else Tally()
        if before.is_decided:
            return
        tally = before.with_result(role, pending.states, pending.is_finished)
        if is_stored:
            self._change(node).tally = tally
        if index != UNMAPPED:
            self._judge_instance(node, tally)
        elif graph.tasks[position].expansion is None:
            self._act_on(self._decision(node, tally), node, tally)
        elif tally.finished == graph.outer_needs[position]:
            tally.is_decided = True
            self._expand(position, tally)

    def _joins_ahead(self, pending: PendingResult) -> Iterator[int]:
        """The followers whose stored tallies this result, and those that await their turn, will touch."""
        progress, seen = self.progress, set()
        others = (each for each in reversed(progress.pending_results) if each.node != pending.node)
        results = ((each.node, each.next_follower) for each in chain([pending], others))
        for node, told in chain(results, ((node, 0) for node in progress.replay.members())):
            for join in self.graph.joins_after(node, told):
                if join not in seen and join not in progress.kept:
                    seen.add(join)
                    yield join

    def _expand(self, position: int, heard: Tally) -> None:
        """Give a mapped task its instances or, if it can have none, end the task as a whole."""
        expansion, lengths = self.graph.tasks[position].expansion, self.progress.lengths
        assert expansion
        sources = expansion.length.sources()
        size = expansion.length.given(lengths) if sources <= lengths.keys() else None
        decision = self._decision(position, heard)
        is_refused = decision in (Decision.SKIPPED, Decision.UPSTREAM_FAILED)
        change, kept_size = self._change(position), self.progress.kept_sizes.pop(position, 0)
        change.size = 0
        if not size or (is_refused and sources and expansion.group is None):
            lacking = Decision.SKIPPED if size == 0 else passed_on(heard.sources)
            refusal = TaskState(decision if is_refused else lacking)
            if kept_size and size != 0:
                # A clear kept some instances, so the task stays expanded, and only the others end so.
                change.size = kept_size
                self.progress.expanded[position] = Expanded(size=kept_size, heard=heard, refusal=refusal)
                return
            if size is None and heard.sources == [TaskState.SUCCESS]:
                change.error = (
                    f"Task {self.graph.tasks[position].task_id} is mapped over a task that has no "
                    "list or dict as its result. Clear that task."
                )
            self._finish_unrun(position, refusal)
        elif size > limits.MAPPED_INSTANCES:
            change.error = (
                f"Task {self.graph.tasks[position].task_id} would expand to {size:,} instances; "
                f"the limit is {limits.MAPPED_INSTANCES:,}. Map over batches instead."
            )
            self._finish_unrun(position, TaskState.FAILED)
        else:
            change.size = size
            self.progress.expanded[position] = Expanded(size=size, heard=heard)

    def _judge_next_instance(self, position: int) -> None:
        """After an expansion, the trigger rule is applied to each instance in turn."""
        progress = self.progress
        expanded = progress.expanded[position]
        node = node_of(position, expanded.next_to_judge)
        expanded.next_to_judge += 1
        if progress.parked.discard(node):
            progress.replay.add(node)
        if node in progress.kept:
            return
        if not sum(self.graph.inner_needs[position]):
            self._judge_instance(node, Tally())
            return
        change, rest = self.changes.get(node), range(node, node_of(position, expanded.size))
        tally = (
            change.tally if change and change.tally else self._current(self._tasks.current_tally(node, rest))
        )
        if not tally.is_decided and self._judge_instance(node, tally):
            self._change(node).tally = tally

    def _judge_instance(self, node: int, tally: Tally) -> bool:
        expanded = self.progress.expanded.get(split_node(node)[0])
        if expanded is None:
            return False
        decision = Decision(expanded.refusal or self._decision(node, tally.plus(expanded.heard)))
        return self._act_on(decision, node, tally)

    def _decision(self, node: int, tally: Tally) -> Decision:
        if node in self.progress.skipped or split_node(node)[0] in self.progress.skipped:
            return Decision.SKIPPED
        return decide(self.graph.task(node).trigger_rule, tally, _needs(self.graph, node))

    def _act_on(self, decision: Decision, node: int, tally: Tally) -> bool:
        """False if the instance has to go on waiting."""
        tally.is_decided = decision is not Decision.WAIT
        if decision is Decision.RUN:
            self.progress.add_ready(node)
        elif tally.is_decided:
            self._finish_unrun(node, TaskState(decision.value))
        return tally.is_decided

    def _finish_unrun(self, node: int, state: TaskState) -> None:
        if state is TaskState.SKIPPED and self.graph.task(node).skip_waits_for_past:
            self.progress.held_skips.add(node)
        else:
            self._stop_if_failed(node, state)
            self._set_state(node, state)

    def _set_state(self, node: int, state: TaskState) -> None:
        change = self._change(node)
        change.state, change.is_new_try = state, state is TaskState.SUCCESS
        self._finished(node, Result(state))

    def _finished(self, node: int, result: Result) -> None:
        position, index = split_node(node)
        self.has_finished_any = True
        self.progress.note_skips(self.graph, node, result)
        if index == UNMAPPED:
            self._task_finished(position, [result.state], result.length)
            return
        expanded = self.progress.expanded.get(position)
        if expanded is None or index >= expanded.size:
            self.progress.parked.add(node)
            return
        self._pass_on(PendingResult(node=node, states=[result.state]))
        expanded.finished += 1
        expanded.with_values += result.has_value
        if position in self.graph.sources and not result.has_value:
            expanded.without_values.add(index)
        is_first_in_state = result.state not in expanded.states
        expanded.states = sorted({*expanded.states, result.state})
        if expanded.finished == expanded.size:
            del self.progress.expanded[position]
            change = self._change(position)
            change.with_values, change.gaps = (
                expanded.with_values,
                Gaps.of(expanded, self.progress.generation),
            )
            self._task_finished(position, expanded.states, expanded.with_values)
        elif is_first_in_state:
            self._pass_on(PendingResult(node=position, states=[result.state], is_finished=False))

    def _task_finished(self, position: int, states: list[TaskState], length: int | None) -> None:
        if position in self.graph.sources and length is not None:
            self.progress.lengths[self.graph.tasks[position].task_id] = length
        self.progress.stranded.discard(position)
        if has_failure(states) and self.graph.fails_run(position, self.progress.left_out):
            self.progress.note_failed_leaf(position)
        self._pass_on(PendingResult(node=position, states=states))

    def _pass_on(self, pending: PendingResult) -> None:
        if self.graph.followers(pending.node):
            self.progress.pending_results.append(pending)

    def _tally(self, node: int, soon: Iterable[int]) -> Tally:
        change = self.changes.get(node)
        return change.tally if change and change.tally else self._current(self._tasks.tally(node, soon))

    def _current(self, tally: Tally) -> Tally:
        """A tally from before the latest clear counts as empty."""
        generation = self.progress.generation
        return tally if tally.generation == generation else Tally(generation=generation)

    def _change(self, node: int) -> TaskChange:
        return self.changes.setdefault(node, TaskChange())
