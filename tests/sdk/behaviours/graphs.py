"""DAGs, groups, edges and tasks, as objects."""

import copy
import pickle
from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import BranchPythonOperator, ShortCircuitOperator
from airflow.sdk import DAG, Asset, BaseOperator, Label, Param, TaskGroup, XComArg, dag, task, task_group
from calling import raised


def _shop():
    with DAG("shop", params={"rate": 2}) as built:
        start, end = EmptyOperator(task_id="start"), EmptyOperator(task_id="end")
        with TaskGroup("load") as load:
            first = BashOperator(task_id="first", bash_command="true")
            with TaskGroup("inner") as inner:
                EmptyOperator(task_id="deep")
            first >> inner
        with TaskGroup("check") as check:
            EmptyOperator(task_id="rows")
        start >> Label("go") >> load >> check >> end
    return built


def _edges(built):
    return {each.task_id: each.downstream_task_ids for each in built.tasks}


def the_root_group():
    shop = _shop()
    root = shop.task_group
    return [
        (root.group_id, root.is_root, root.parent_group, root.label, list(root.children), root.dag_id),
        shop.get_task("start").task_group is root,
        shop.task_group_dict["load.inner"].parent_group.group_id,
        sorted(root.get_task_group_dict(), key=str),
        sorted(shop.task_group_dict),
        {each for each in root.used_group_ids if "join" not in each},
        [each.task_id for each in root],
        root.get_child_by_label("load"),
    ]


def groups_know_their_neighbours():
    return {
        name: [
            (group.upstream_group_ids, group.downstream_group_ids),
            (group.upstream_task_ids, group.downstream_task_ids),
            (group.upstream_join_id, group.downstream_join_id, group.task_group, group.has_dag()),
            (group.roots, group.leaves),
        ]
        for name, group in sorted(_shop().task_group_dict.items())
    }


def groups_sort_their_children():
    root = _shop().task_group
    return root.topological_sort(), root.hierarchical_alphabetical_sort()


def a_task_is_added_to_a_group():
    with DAG("adding") as built:
        group, other = TaskGroup("group"), TaskGroup("other")
        inside = EmptyOperator(task_id="inside", task_group=other)
        at_top = EmptyOperator(task_id="at_top")
    loose = EmptyOperator(task_id="loose")
    group.add(loose)
    return [
        raised(group.add, inside),
        raised(group.add, at_top),
        list(group.children),
        list(built.task_group.children),
        built.task_ids,
        loose.task_group,
    ]


def labels_are_kept():
    with DAG("labels") as built:
        a, b, c, d = (EmptyOperator(task_id=name) for name in "abcd")
        a >> Label("yes") >> [b, c]
        d << Label("then") << b
        c.set_downstream(d, Label("given"))
    built.set_edge_info("a", "d", {"label": "by hand"})
    return built.edge_info, built.get_edge_info("a", "b"), built.get_edge_info("b", "a")


def part_of_a_dag():
    shop = _shop()
    parts = [
        shop.partial_subset("load.first", include_upstream=False),
        shop.partial_subset("load", include_upstream=False),
        shop.partial_subset(["load.first"]),
        shop.partial_subset(["check.rows"], include_downstream=True, include_upstream=False),
        shop.partial_subset(["check.rows"], include_upstream=False, include_direct_upstream=True),
    ]
    shown = [
        (part.partial, _edges(part), sorted(part.task_group_dict), all(t.dag is part for t in part.tasks))
        for part in parts
    ]
    return shown, _edges(shop), shop.partial


def copies_of_a_dag():
    shop = _shop()
    other = copy.deepcopy(shop)
    first = other.get_task("load.first")
    with DAG("plain") as plain:
        EmptyOperator(task_id="a") >> EmptyOperator(task_id="b")
    return [
        (_edges(other), first.dag is other, first is shop.get_task("load.first"), first.task_group),
        _edges(pickle.loads(pickle.dumps(plain))),
    ]


def copies_of_a_task():
    class Holding(BaseOperator):
        shallow_copy_attrs = ("client",)

        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.client, self.rows = [[1]], [[1]]

    one = Holding(task_id="one")
    other, ready = copy.deepcopy(one), one.prepare_for_execution()
    return [
        (other.client is one.client, other.client[0] is one.client[0], other.rows[0] is one.rows[0]),
        (ready is one, ready.rows is one.rows),
    ]


def equality():
    def one(**kwargs):
        return BashOperator(**{"task_id": "one", "bash_command": "true"} | kwargs)

    return one() == one(), one() == one(task_id="two"), one() == one(retries=3), len({one(), one()})


def dags_that_are_alike():
    return DAG("a") == DAG("a")


def relatives():
    shop = _shop()
    start, end = shop.get_task("start"), shop.get_task("end")
    return [
        [start.get_flat_relative_ids(depth=depth) for depth in (0, 1, 2, None)],
        set(end.get_flat_relatives(upstream=True, depth=2)),
        raised(start.get_flat_relative_ids, depth=-1),
    ]


def setups_and_teardowns():
    with DAG("cluster") as built:
        create, work, more, delete, other = (
            EmptyOperator(task_id=name) for name in ("create", "work", "more", "delete", "other")
        )
        create >> work >> more >> delete.as_teardown(setups=create)
        create >> other
    built.validate_setup_teardown()
    return [
        (built.teardowns, set(built.tasks_upstream_of_teardowns)),
        [set(each.get_upstreams_follow_setups()) for each in (more, other)],
        [set(each.get_upstreams_only_setups()) for each in (more, other)],
        [set(each.get_upstreams_only_setups_and_teardowns()) for each in (more, other)],
    ]


def a_task_in_no_dag():
    alone = BashOperator(task_id="alone", bash_command="true", owner="ana")
    return [
        (alone.dag_id, alone.has_dag(), alone.get_dag(), alone.task_group, alone.label),
        raised(lambda: alone.dag),
        raised(BashOperator, bash_command="true"),
        raised(BashOperator, task_id="a", bash_command="true", unknown=1),
        raised(BashOperator, "a"),
    ]


def what_a_task_says_of_itself():
    with DAG("kinds", on_failure_callback=print) as built:
        BashOperator(task_id="bash", bash_command="true", on_retry_callback=print, logger_name="mine")
        EmptyOperator(task_id="empty", on_success_callback=[print])
        BranchPythonOperator(task_id="branch", python_callable=print)
        ShortCircuitOperator(task_id="short", python_callable=print)
        BashOperator.partial(task_id="mapped", on_failure_callback=print).expand(bash_command=["a", "b"])
        EmptyOperator.partial(task_id="hollow").expand(doc=["a"])
    names = (
        "is_mapped inherits_from_empty_operator inherits_from_skipmixin has_on_retry_callback is_async "
        "has_on_success_callback has_on_failure_callback template_fields template_ext operator_name"
    )
    return [
        {
            each.task_id: [each.operator_class.__name__, *(getattr(each, name) for name in names.split())]
            for each in built.tasks
        },
        (built.has_on_failure_callback, built.has_on_success_callback),
    ]


def assets_by_comparison():
    one = EmptyOperator(task_id="one")
    _ = [Asset("in")] > one
    _ = one > [Asset("out")]
    return [each.name for each in one.inlets], [each.name for each in one.outlets]


def a_mixins_constructor_runs():
    from airflow.sdk import BaseHook, BaseNotifier, BaseSensorOperator

    class Counting:
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.seen = "ready"

    def made(*bases, **kwargs):
        return getattr(type(bases[0])("Mixed", bases, {})(**kwargs), "seen", None)

    return [
        made(BaseOperator, Counting, task_id="a"),
        made(BashOperator, Counting, task_id="a", bash_command="true"),
        made(BaseSensorOperator, Counting, task_id="a"),
        made(BranchPythonOperator, Counting, task_id="a", python_callable=print),
        made(BaseHook, Counting),
        made(BaseNotifier, Counting),
    ]


def an_abstract_operator_cannot_be_made():
    from abc import abstractmethod

    class Base(BaseOperator):
        @abstractmethod
        def load(self): ...

    return raised(Base, task_id="a")


def mapping():
    with DAG("mapping", params={"env": "dev"}) as built:

        @task
        def names():
            return []

        @task_group
        def lane(name):
            EmptyOperator(task_id="inside")

        source = names()
        each = BashOperator.partial(task_id="each", cwd="/", params={"a": 1}).expand(bash_command=source)
        lane.expand(name=source)
    inside, one = built.get_task("lane.inside"), each.unmap({"bash_command": "true"})
    return [
        {each.node_id for each in source.operator.iter_mapped_dependants()},
        (list(each.iter_mapped_dependencies()), list(inside.iter_mapped_task_groups())),
        (inside.get_closest_mapped_task_group(), type(inside.task_group).__name__),
        [task.get_needs_expansion() for task in (source.operator, each, inside)],
        (type(one).__name__, one.task_id, one.bash_command, one.cwd, dict(one.params), one.upstream_task_ids),
        (each.partial_kwargs["cwd"], list(each.expand_input.value), built.task_ids),
    ]


def results_as_arguments():
    with DAG("results"):
        a, b, c = (BashOperator(task_id=name, bash_command="true") for name in "abc")
    zipped = a.output.zip(b.output["key"])
    XComArg.apply_upstream_relationship(c, {"x": [zipped]})
    return [
        list(zipped.iter_references()),
        list(XComArg.iter_xcom_references({"x": [a.output.map(str)], "y": 1})),
        c.upstream_task_ids,
        (a.output == XComArg(a), a.output == a.output["key"], repr(a.output["key"])),
        [type(each).__name__ for each in (a.output.map(str), zipped, a.output.concat(b.output))],
    ]


def a_result_assigned_later_is_waited_for():
    with DAG("later"):
        a, b = (BashOperator(task_id=name, bash_command="true") for name in "ab")
        b.bash_command = a.output
    return b.upstream_task_ids


def params():
    from airflow.sdk.definitions.param import ParamsDict, process_params

    rate = Param(2, "A rate", type="integer", minimum=1)
    several = ParamsDict({"rate": copy.copy(rate), "name": "a", "open": Param(type="string")})
    with DAG("params", params={"a": 1, "b": 1, "c": 1}) as built:
        one = EmptyOperator(task_id="one", params={"b": 2, "c": 2})
    return [
        (rate.serialize(), Param.deserialize(rate.serialize(), 1).value),
        {key: value for key, value in rate.dump().items() if key != "__class"},
        (rate.resolve(0, suppress_exception=True), rate.resolve(5), rate.value),
        (raised(rate.resolve, 0), raised(several.validate), raised(several.__setitem__, "rate", 0)),
        (several.dump(), several.serialize(), ParamsDict({"a": 1}) == {"a": 1}),
        ParamsDict({"open": Param(type="string")}, suppress_exception=True)["open"],
        dict(ParamsDict.deserialize({"a": 1}, 1)),
        dict(ParamsDict.filter_params_by_source(one.params, "task")),
        process_params(built, one, {"c": 3}, suppress_exception=False),
    ]


def a_decorated_dag():
    @dag(start_date=datetime(2026, 1, 1, tzinfo=UTC), dagrun_timeout=timedelta(hours=1), tags=["a"])
    def orders(rate=2):
        """Loads orders."""

        @task.bash
        def say(rate):
            return "true"

        @task
        def count():
            """Counts."""

        say(rate) >> count()

    built = orders()
    say, count = built.tasks
    return [
        (built.doc_md, built.tags, dict(built.params), built.owner),
        [(each.task_type, each.operator_name, each.doc_md) for each in (say, count)],
        count.get_python_source().split(),
    ]
