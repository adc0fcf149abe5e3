"""Random DAGs, finished in random order and cleared at random, against a plain reading of the rules."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stillair.engine.graph import Graph, share_a_group
from stillair.engine.instances import node_of, split_node
from stillair.engine.progress import Progress, Result, begin, begin_again
from stillair.engine.ranges import Ranges
from stillair.engine.serialized import Expansion, Length, SerializedDag, SerializedTask
from stillair.engine.states import RunState, TaskState, TriggerRule
from stillair.engine.trigger_rules import Decision, Needs, Role, Tally, decide
from stillair.rules.runs import step as step_module
from stillair.rules.runs.dispatching import dispatch_ready
from stillair.rules.runs.step import Step

ENDINGS = [TaskState.SUCCESS] * 6 + [TaskState.FAILED, TaskState.SKIPPED]


class NoLimits:
    items_to_write = 0

    def try_take(self, claims, priority):
        return True


class Rehearsal:
    """A run in memory. Its progress goes through JSON between steps, as it does on a stack."""

    def __init__(self, dag):
        self.graph = Graph(dag)
        self.progress = begin(self.graph)
        self.tallies, self.results, self.sizes = {}, {}, {}
        self.starts = Counter()
        self.tallies_read = 0

    def tally(self, node, soon):
        self.tallies_read += 1
        return Tally.model_validate_json(self.tallies.get(node, "{}"))

    current_tally = tally

    def result(self, node, soon):
        return self.results[node]

    def allows(self, task):
        return True

    def next_try(self, node):
        return self.graph.task(node)

    def step(self, ended=()):
        self.progress = Progress.model_validate_json(self.progress.to_json())
        step = Step(self.graph, self.progress, self)
        for node, result in ended:
            self.results[node] = result
            step.take_result(node, result)
        step.do_bookkeeping(finishes_empty_tasks=True, past=self)
        if not step.is_full and step.stopped_by is None:
            dispatch_ready(step, NoLimits(), past=self, tasks=self)
        for node, change in step.changes.items():
            if change.tally:
                self.tallies[node] = change.tally.to_json()
            if change.size is not None:
                self.sizes[node] = change.size
            if change.state:
                assert node not in self.results, "it was decided twice"
                self.results[node] = Result(change.state)
                self.starts[node] += change.is_new_try
        assert len(self.progress.in_flight) <= self.graph.dag.max_active_tasks
        return step

    def run(self, chance, ending_of, steps=10_000):
        for _ in range(steps):
            if self.progress.outcome:
                return
            flying = list(self.progress.in_flight)
            nodes = chance.sample(flying, chance.randint(min(1, len(flying)), len(flying)))
            self.step([(node, ending_of(node)) for node in nodes])

    def clear(self, task_ids):
        """As an amendment does, which also decides a mapped group's own items again."""
        for node in list(self.results):
            task = self.graph.task(node)
            is_groups_own = task.expansion and task.expansion.group and split_node(node)[1] < 0
            if task.task_id in task_ids or is_groups_own:
                del self.results[node], self.starts[node]
        standing = {node: (self.progress.in_flight.get(node, 0), each) for node, each in self.results.items()}
        self.progress = begin_again(self.graph, self.progress, standing, {})

    def nodes(self, task_id):
        position = self.graph.positions[task_id]
        return [node_of(position, index) for index in range(self.sizes.get(position, 0))] or [position]


def random_dag(chance):
    tasks, group = [], None
    for number in range(chance.randint(1, 12)):
        earlier = [task.task_id for task in tasks]
        upstream = chance.sample(earlier, chance.randint(0, min(3, number)))
        length = Length(operator="literal", count=chance.randint(0, 3))
        if earlier and chance.random() < 0.5:
            length = Length(operator="result", task_id=chance.choice(earlier))
        if not (group and chance.random() < 0.7):
            group = Expansion(group=f"g{number}", length=length) if chance.random() < 0.2 else None
        expansion = group or (Expansion(length=length) if chance.random() < 0.2 else None)
        task = SerializedTask(
            task_id=f"t{number}", operator="", expansion=expansion, priority=chance.randint(1, 3)
        )
        if expansion and not any(share_a_group(task, tasks[earlier.index(each)]) for each in upstream):
            upstream = sorted({*upstream, *expansion.length.sources()})
        task.upstream, task.is_empty = upstream, chance.random() < 0.2
        task.trigger_rule = chance.choice([TriggerRule.ALL_SUCCESS] * 6 + list(TriggerRule))
        tasks.append(task)
    return SerializedDag(dag_id="d", tasks=tasks, max_active_tasks=chance.randint(1, 5))


def descendants(dag, task_id):
    found = {task_id}
    for task in dag.tasks:
        if found & {*task.upstream, *(task.expansion.length.sources() if task.expansion else ())}:
            found.add(task.task_id)
    return found


def assert_follows_the_rules(rehearsal):
    dag = rehearsal.graph.dag
    for task in dag.tasks:
        for node in rehearsal.nodes(task.task_id):
            assert rehearsal.results[node].state.is_finished
            index, tally = split_node(node)[1], Tally()
            for upstream in task.upstream:
                nodes = rehearsal.nodes(upstream)
                if index >= 0 and share_a_group(task, dag.task(upstream)):
                    nodes = [nodes[index]]
                tally = tally.with_result(Role(), [rehearsal.results[each].state for each in nodes], True)
            may_run = decide(task.trigger_rule, tally, Needs(len(task.upstream))) is Decision.RUN
            assert rehearsal.starts[node] == (may_run and (index >= 0 or not task.expansion))
    leaves = {task.task_id for task in dag.tasks} - {each for task in dag.tasks for each in task.upstream}
    ends = {rehearsal.results[node].state for leaf in leaves for node in rehearsal.nodes(leaf)}
    has_failed = bool(ends & {TaskState.FAILED, TaskState.UPSTREAM_FAILED})
    assert rehearsal.progress.outcome is (RunState.FAILED if has_failed else RunState.SUCCESS)


@pytest.mark.parametrize("changes_per_step", [2, 70])
def test_every_instance_runs_once_if_its_rule_allows_and_else_never(monkeypatch, changes_per_step):
    monkeypatch.setattr(step_module, "CHANGES_PER_STEP", changes_per_step)
    for seed in range(600):
        chance = random.Random(seed)
        rehearsal = Rehearsal(random_dag(chance))

        def ending_of(node, chance=chance):
            state = chance.choice(ENDINGS)
            length = chance.randint(0, 3) if state is TaskState.SUCCESS else None
            return Result(state, length=length, has_value=state is TaskState.SUCCESS)

        for _ in range(chance.randint(0, 2)):
            rehearsal.run(chance, ending_of, steps=chance.randint(0, 12))
            dag = rehearsal.graph.dag
            rehearsal.clear(descendants(dag, chance.choice(dag.tasks).task_id))
        rehearsal.run(chance, ending_of)

        assert_follows_the_rules(rehearsal)


def test_a_result_reads_one_tally_however_wide_its_join_and_the_progress_stays_small():
    wide = [SerializedTask(task_id=f"t{number}", operator="") for number in range(1000)]
    join = SerializedTask(task_id="join", operator="", upstream=[task.task_id for task in wide])
    rehearsal = Rehearsal(SerializedDag(dag_id="d", tasks=[*wide, join]))
    rehearsal.step()
    assert len(rehearsal.progress.to_json()) < 250

    rehearsal.step([(0, Result(TaskState.SUCCESS))])

    assert rehearsal.tallies_read == 1


def test_ready_tasks_start_by_priority_across_pools():
    tasks = [
        SerializedTask(task_id=f"t{priority}", operator="", priority=priority, pool=f"p{priority % 3}")
        for priority in (4, 9, 1, 7, 3, 8)
    ]
    rehearsal = Rehearsal(SerializedDag(dag_id="d", tasks=tasks, max_active_tasks=4))
    started = map(rehearsal.graph.name, rehearsal.step().changes)
    assert list(started) == ["t9", "t8", "t7", "t4"]


@settings(max_examples=150)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 12))))
def test_ranges_behave_as_a_set(moves):
    ranges, plain = Ranges(), set()
    for adds, number in moves:
        (ranges.add if adds else ranges.discard)(number)
        (plain.add if adds else plain.discard)(number)
        assert list(ranges.members()) == sorted(plain)
        assert len(ranges.root) == sum(each - 1 not in plain for each in plain)
        assert ranges.first_from(number) == min((each for each in plain if each >= number), default=None)
