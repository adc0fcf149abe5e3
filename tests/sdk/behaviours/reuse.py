"""Operators, functions and groups that are subclassed, wrapped and reused, as bug reports show teams do."""

import abc
import copy
import dataclasses
import functools
import inspect
import pickle
from collections import OrderedDict, defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Generic, TypedDict, TypeVar

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.hitl import HITLEntryOperator
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.providers.standard.triggers.temporal import DateTimeTrigger
from airflow.providers.standard.utils.hitl import AnswerLog, answer_log_var
from airflow.sdk import (
    DAG,
    BaseDeadlineReference,
    BaseOperator,
    BaseSensorOperator,
    DeadlineReference,
    Label,
    Param,
    TaskGroup,
    chain,
    dag,
    deadline_reference,
    setup,
    task,
    task_group,
    teardown,
)
from calling import raised

DAY = datetime(2026, 3, 4, tzinfo=UTC)


class Echo(BaseOperator):
    template_fields = ("text",)

    def __init__(self, text=None, region="eu", **kwargs):
        super().__init__(**kwargs)
        self.text, self.region = text, region


def _edges(built):
    return {each.task_id: each.upstream_task_ids for each in built.tasks}


def _rendered(text, **options):
    with DAG("d", **options):
        echo = Echo(task_id="a", text=text)
    echo.render_template_fields({"ds": "2026-03-04", "n": 1})
    return echo.text


def positional_arguments_of_a_subclass():
    class Load(BaseOperator):
        def __init__(self, table, *args, **kwargs):
            super().__init__(*args, **kwargs)

    return raised(Load, "t", task_id="a") != "nothing", raised(Load, task_id="a")


def a_subclass_makes_its_own_id():
    class Load(BashOperator):
        def __init__(self, table, **kwargs):
            super().__init__(task_id=f"load_{table}", bash_command=table, **kwargs)

    with DAG("d", default_args={"table": "t", "retries": 2}) as built, TaskGroup("g"):
        Load() >> Load(table="u")
    return _edges(built), [each.retries for each in built.tasks]


def a_subclass_looks_into_its_kwargs():
    class Load(BaseOperator):
        def __init__(self, **kwargs):
            self.given = sorted(kwargs)
            self.bucket = kwargs.get("default_args", {}).get("bucket")
            self.table = kwargs.get("params", {}).get("table")
            super().__init__(**kwargs)

    with DAG("d", default_args={"bucket": "b", "retries": 2}, params={"table": "t"}):
        load = Load(task_id="a")
    return load.given, load.bucket, load.table


def a_subclass_names_default_args_and_params():
    class Load(BaseOperator):
        def __init__(self, params=None, default_args=None, **kwargs):
            super().__init__(params=params, default_args=default_args, **kwargs)
            self.seen = params and dict(params), default_args

    with DAG("d", default_args={"bucket": "b"}, params={"table": "t"}):
        return Load(task_id="a", params={"own": 1}).seen


def a_subclass_sets_defaults():
    class Patient(BashOperator):
        def __init__(self, retries=7, **kwargs):
            kwargs.setdefault("pool", "slow")
            super().__init__(retries=retries, **kwargs)

    with DAG("d", default_args={"retries": 2, "pool": "p"}):
        patient = Patient(task_id="a", bash_command="x")
    return patient.retries, patient.pool


def a_subclass_reads_what_its_base_set():
    class Load(BaseOperator):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.seen = (
                self.dag.dag_id,
                self.start_date,
                self.owner,
                self.params["p"],
                self.task_group.group_id,
            )

    with DAG("d", start_date=DAY, params={"p": 1}):
        return Load(task_id="a").seen


def a_subclass_has_an_argument_named_follow():
    class Tail(Echo):
        def __init__(self, follow, **kwargs):
            super().__init__(**kwargs)
            self.follow = follow

    with DAG("d") as built:
        Tail(task_id="b", follow=True, text=Echo(task_id="a").output) >> Tail(task_id="c", follow=False)
    return _edges(built)


def a_mapped_subclass_knows_its_dag():
    class Load(Echo):
        def __init__(self, **kwargs):
            self.given = kwargs["dag"].dag_id, dict(kwargs["params"])
            super().__init__(**kwargs)
            self.seen = self.dag.dag_id, self.task_id, self.task_group.group_id

    with DAG("d", start_date=DAY, params={"a": 1, "b": 1}) as built, TaskGroup("g"):
        mapped = Load.partial(task_id="a", params={"b": 2}).expand(text=["x"])
    one = mapped.unmap({"text": "x"})
    return (
        one.given,
        one.seen,
        one.start_date,
        dict(one.params),
        _edges(built),
        built.get_task("g.a") is mapped,
    )


def params_keep_their_order_through_a_subclass():
    with DAG("d", params=dict.fromkeys("abcd", "dag")):
        echo = Echo(task_id="a", params=dict.fromkeys("cd", "own"), default_args={"params": {"d": "last"}})
    return dict(echo.params), [echo.params.get_param(each).source for each in "ac"]


def a_deadline_reference_is_decorated_bare():
    @deadline_reference
    class Noon(BaseDeadlineReference):
        pass

    return Noon.__name__, isinstance(DeadlineReference.Noon, Noon)


def an_operator_is_generic_and_abstract():
    class Base(BaseOperator, abc.ABC, Generic[TypeVar("T")]):
        @abc.abstractmethod
        def rows(self): ...

    class Load(Base[int]):
        def rows(self):
            return [1]

    return Load(task_id="a").rows(), raised(Base, task_id="a")


def a_metaclass_extends_the_operators():
    class Meta(type(BaseOperator)):
        pass

    class Load(Echo, metaclass=Meta):
        pass

    return Load(task_id="a", text="x").text


def two_operators_are_mixed():
    class Both(BashOperator, BaseSensorOperator):
        template_fields = (*BashOperator.template_fields, "extra")

        def __init__(self, extra, **kwargs):
            super().__init__(**kwargs)
            self.extra = extra

    both = Both(task_id="a", bash_command="x", extra="e", poke_interval=3)
    return both.poke_interval, both.bash_command, both.template_fields


def template_fields_of_other_shapes():
    class AsProperty(Echo):
        @property
        def template_fields(self):
            return ["region"]

    class AsKeys(Echo):
        template_fields = {"region": 1}.keys()

    class Frozen(Echo):
        template_fields = frozenset(["region"])

    found = [kind(task_id="a", region="{{ n }}") for kind in (AsProperty, AsKeys, Frozen, Echo)]
    found[-1].template_fields = (*found[-1].template_fields, "region")
    for each in found:
        each.render_template_fields({"n": 1})
    return [each.region for each in found]


def base_arguments_are_templated():
    class Loud(Echo):
        template_fields = ("email", "doc_md", "params", "pool", "queue")

    with DAG("d"):
        return raised(Loud, task_id="a", email="{{ n }}", doc_md="{{ n }}", params={"a": "{{ n }}"})


def containers_in_fields():
    @dataclasses.dataclass
    class Plain:
        path: str

    given = [OrderedDict(a="{{ n }}"), defaultdict(list, a="{{ n }}"), frozenset(["{{ n }}"]), b"{{ n }}"]
    given += [{"{{ n }}": 1}, Path("{{ n }}"), Plain("{{ n }}"), "a\n", "{{ n }}\n\n", "{# a #}"]
    return [(type(each).__name__, str(each)[-30:]) for each in _rendered(given)]


def native_values():
    texts = [
        "{{ '007' }}",
        "{{ none }}",
        "1",
        "[1]",
        "{{ ds }}",
        "{{ n }}{{ n }}",
        " {{ n }}",
        "",
        "true",
        "1_0",
    ]
    return [repr(each) for each in _rendered(texts, render_template_as_native_obj=True)]


def macros_and_includes():
    Path("part.sql").write_text("{% macro twice(x) %}{{ x }}{{ x }}{% endmacro %}p{{ n | default(0) }}\n")
    texts = [
        "{% include 'part.sql' %}",
        "{% from 'part.sql' import twice %}{{ twice(n) }}",
        "{{ ds }}{{ m }}",
    ]
    macros = {"ds": "mine", "m": "{{ n }}"}
    return _rendered(texts, template_searchpath=str(Path.cwd()), user_defined_macros=macros)


def a_shared_value_is_not_changed_by_rendering():
    shared = {"a": ["{{ n }}"]}
    return _rendered(shared), shared


def default_args_are_not_shared():
    shared = {"retries": 1, "params": {"a": 1}, "start_date": DAY}
    with DAG("d", default_args=shared, params={"b": 2}) as built:
        first = Echo(task_id="a")
        built.default_args["retries"] = 5
        second = Echo(task_id="b")
    return first.retries, second.retries, sorted(shared), dict(built.params), sorted(built.default_args)


def default_args_of_odd_types():
    found = []
    for given in (
        {"retries": "3"},
        {"retry_delay": 30},
        {"email": "a@example.com", "owner": None},
        {"execution_timeout": None, "pool": None, "priority_weight": 0},
        {"start_date": "2026-03-04"},
        {"on_failure_callback": [], "catchup": False, "schedule_interval": "@daily", "tags": ["a"]},
        {"trigger_rule": "all_done", "task_id": "z"},
        {"retry_exponential_backoff": True, "max_retry_delay": 60},
    ):

        def build(given=given):
            with DAG("d", default_args=given):
                Echo(task_id="a")

        found.append(raised(build) == "nothing")
    return found


def a_wrapper_supplies_an_argument():
    def with_client(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function("client", *args, **kwargs)

        return wrapper

    @task
    @with_client
    def load(client, table):
        return client, table

    with DAG("d"):
        return raised(load, "t") == "nothing", raised(load, table="t") == "nothing"


def what_a_decorated_function_says():
    @task(retries=2)
    def load(x: int = 1) -> dict:
        """Loads."""

    load.team = "a"
    names = load.__name__, load.__doc__, load.__wrapped__.__name__, load.function.__name__
    return (
        names,
        load.multiple_outputs,
        load.kwargs,
        str(inspect.signature(load)),
        load.is_setup,
        load.is_teardown,
    )


def a_functions_own_attributes_are_kept():
    def load():
        pass

    load.team = "a"
    return (
        getattr(task(load), "team", None),
        getattr(task_group(load), "team", None),
        getattr(dag(load), "team", None),
    )


def ids_of_a_reused_function():
    @task
    def load(x=None):
        pass

    with DAG("d") as built:
        load(), load(), load.override(task_id="load__7")(), load()
        load.override(task_id="a")(), load.override(task_id="a")()
        with TaskGroup("g"):
            load(), load(), load.expand(x=[1])
        with TaskGroup("h", prefix_group_id=False):
            load()
    return built.task_ids


def several_outputs_are_inferred():
    class Row(TypedDict):
        a: int

    found = []
    for hint in (dict, dict[str, int], Row, "dict[str, int]", dict | None, list, OrderedDict, "Unknown"):

        def load():
            pass

        load.__annotations__["return"] = hint
        with DAG("d"):
            found.append(task(load)().operator.multiple_outputs)
    return found


def context_names_as_arguments():
    def a(ds, x): ...
    def b(x, ds="today"): ...
    def c(x, params=None, /): ...
    def d(ti, *, run_id, x=1): ...

    with DAG("d"):
        calls = (a, (), {"x": 1}), (b, (1,), {}), (c, (1,), {}), (d, (), {})
        return [raised(task(each), *args, **kwargs) == "nothing" for each, args, kwargs in calls]


def results_pass_on_what_their_task_has():
    @task
    def load():
        pass

    with DAG("d") as built:
        first, second = load(), load()
        first.set_downstream(second)
        [first, second] >> Label("x") >> load()
        first["a"] >> EmptyOperator(task_id="e")
        return _edges(built), raised(list, first), raised(lambda: first[0])


def a_group_is_subclassed():
    class Steps(TaskGroup):
        def __init__(self, table, **kwargs):
            super().__init__(group_id=f"steps_{table}", **kwargs)
            self.table = table

            @task(task_group=self)
            def read():
                pass

            Echo(task_id="write", text=read(), task_group=self)

    with DAG("d") as built, TaskGroup("outer", default_args={"region": "us"}):
        Steps("a") >> Steps("b")
    return _edges(built), built.get_task("outer.steps_a.write").region


def what_a_group_function_returns():
    @task_group
    def nothing():
        Echo(task_id="a") >> Echo(task_id="b")

    @task_group
    def first():
        (a := Echo(task_id="a")) >> Echo(task_id="b")
        return a

    @task_group
    def several():
        return [Echo(task_id="a"), Echo(task_id="b")]

    with DAG("d") as built:
        nothing() >> first() >> several() >> nothing() >> nothing.override(group_id="own")()
    return _edges(built)


def empty_groups_and_late_tasks():
    with DAG("d") as built:
        a, b, c = (Echo(task_id=each) for each in "abc")
        a >> TaskGroup("empty") >> b
        late = TaskGroup("late")
        b >> late >> c
        Echo(task_id="x", task_group=late)
        with TaskGroup("open") as group:
            a >> group
            Echo(task_id="y")
    return _edges(built)


def a_group_is_entered_again():
    with DAG("d") as built:
        group = TaskGroup("g")
        for name in "ab":
            with group:
                Echo(task_id=name)
        again = raised(TaskGroup, "g"), TaskGroup("g", add_suffix_on_collision=True).group_id
        return built.task_ids, again, raised(Echo, task_id="g"), raised(TaskGroup, "a.b") == "nothing"


def chains_of_mixed_things():
    with DAG("d") as built:
        a, b, c, d, e = (Echo(task_id=each) for each in "abcde")
        chain(a, (b, c), [Label("x"), Label("y")], [d, e])
        odd = raised(lambda: a >> []), raised(lambda: a >> None) == "nothing", raised(chain, a, [], e)
        more = raised(lambda: a >> {d}) == "nothing", raised(lambda: a >> (each for each in [e])) == "nothing"
    return _edges(built), odd, more


def a_mapped_task_says_what_it_was_given():
    with DAG("d", default_args={"region": "us", "retries": 3, "custom": 1}):
        mapped = Echo.partial(task_id="a", pool="p").expand(text=["x"])
        sensor = PythonSensor.partial(task_id="s", python_callable=bool, timeout=5).expand(op_args=[[1]])
    given = mapped.partial_kwargs
    return (
        given["pool"],
        given.get("region"),
        given.get("retries"),
        mapped.expand_input.value,
        sensor.task_type,
    )


def what_can_be_mapped_over():
    found = []
    for value in ((1, 2), {"a": 1}, range(2), {1}, "ab", {"a": 1}.keys(), [], iter([1]), None):
        with DAG("d"):
            found.append(raised(Echo.partial(task_id="a").expand, text=value) == "nothing")
    return found


def a_partial_is_made_outside_and_reused():
    with DAG("d") as built:
        with TaskGroup("g", default_args={"retries": 4}):
            shared = Echo.partial(task_id="a")
        mapped = shared.expand(text=[1])
    return built.task_ids, mapped.retries


def a_mapped_subclass_takes_only_kwargs():
    class Load(BaseOperator):
        def __init__(self, **kwargs):
            self.table = kwargs.pop("table")
            super().__init__(**kwargs)

    class Named(Echo):
        def __init__(self, table, **kwargs):
            super().__init__(text=table, **kwargs)

    with DAG("d"):
        return (
            raised(lambda: Load.partial(task_id="a").expand(table=[1])) == "nothing",
            raised(lambda: Named.partial(task_id="b").expand(table=[1])) == "nothing",
            raised(lambda: Named.partial(task_id="c", table=1).expand()) == "nothing",
        )


def a_dag_is_subclassed():
    class TeamDag(DAG):
        def __init__(self, name, team, **kwargs):
            super().__init__(f"{team}_{name}", tags=[team], default_args={"owner": team}, **kwargs)
            self.team = team

        def add_task(self, task):
            task.retries = 9
            super().add_task(task)

    with TeamDag("d", "a") as built:
        echo = Echo(task_id="a")
    built.tags.add("b")
    return built.dag_id, built.tags, echo.owner, echo.retries, copy.deepcopy(built).team


def a_dag_function_is_reused():
    @dag(params={"p": Param(1, type="integer")})
    def flow(table="t", limit: int = 5):
        """Flows."""
        Echo(task_id="a", text=table)

    first, second = flow(), flow("u", limit=6)
    return dict(first.params), dict(second.params), first.doc_md, flow.__name__


def params_of_other_kinds():
    found = []
    for given in (
        {"a": None, "b": (1, 2)},
        {"a": Param(None, type=["null", "string"])},
        {"a": Param("x", enum=["y"])},
        {"a": Param(type="string")},
        {"a": Param("2026-03-04", type="string", format="date", section="s", values_display={})},
        {"a": Param([], type="array", items={"type": "string"}, examples=["a"])},
    ):
        found.append(raised(lambda given=given: DAG("d", params=given).validate()) == "nothing")
    return found


def an_operator_is_pickled():
    with DAG("d"):
        echo = Echo(task_id="a", text="x", execution_timeout=timedelta(1))
    other = pickle.loads(pickle.dumps(echo))
    return other.text, other.dag_id, other.execution_timeout


def a_task_is_copied_under_another_id():
    with DAG("d") as built:
        first = Echo(task_id="a")
    other = copy.copy(first)
    other.task_id = "b"
    built.add_task(other)
    return built.task_ids


def setups_are_overridden():
    @setup
    def up():
        pass

    @teardown(on_failure_fail_dagrun=True)
    def down():
        pass

    with DAG("d") as built, up.override(task_id="u")() >> down.override(task_id="d")():
        Echo(task_id="a")
    return _edges(built), up.is_setup, down.is_teardown, down.on_failure_fail_dagrun


def a_trigger_is_given_a_target_time():
    trigger = DateTimeTrigger(target_time="2026-03-04T00:00:00+01:00")
    plain = DateTimeTrigger(DAY)
    odd = raised(DateTimeTrigger), raised(DateTimeTrigger, DAY, target_time="x")
    return (
        trigger.moment,
        trigger.target_time,
        trigger.template_fields,
        trigger.serialize()[1],
        plain.target_time,
        odd,
    )


def answers_are_taken_once():
    log = AnswerLog({"Go?": {"chosen_options": ["Yes"]}}, "Go?")
    unread = raised(log.check_latest_read), raised(log.take, "Other?")
    answer = log.take("Go?")
    return unread, answer, log.take("Other?"), raised(log.take, "Go?"), answer_log_var.get()


def a_subclass_asks_a_person_for_its_own_params():
    class Ask(HITLEntryOperator):
        def __init__(self, **kwargs):
            super().__init__(subject="s", **kwargs)

    with DAG("d", params={"a": 1, "b": 1}):
        return dict(Ask(task_id="a", params={"b": 2, "c": 3}).params)
