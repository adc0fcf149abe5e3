import typing
from collections.abc import Mapping

import pytest

from stillair import (
    DAG,
    Asset,
    BaseOperator,
    EmptyOperator,
    Label,
    Param,
    TaskGroup,
    chain,
    chain_linear,
    cross_downstream,
    dag,
    task,
    task_group,
)
from stillair.engine.params import check_conf
from stillair.engine.serialized import SerializedParam
from stillair.errors import DefinitionError, StillairError
from tests.sdk.support import returned, run, run_all, upstream


def empty(name, **kwargs):
    return EmptyOperator(task_id=name, **kwargs)


@pytest.mark.parametrize(
    "wire, edges",
    [
        (lambda a, b, c, d: a >> [b, c] >> d, "ab ac bd cd"),
        (lambda a, b, c, d: d << [b, c] << a, "ab ac bd cd"),
        (lambda a, b, c, d: a.output >> b >> c.output, "ab bc"),
        (lambda a, b, c, d: a >> Label("x") >> [b, c], "ab ac"),
        (lambda a, b, c, d: d << Label("x") << [b, c], "bd cd"),
        (lambda a, b, c, d: chain([a, b], [c, d]), "ac bd"),
        (lambda a, b, c, d: chain(a, [Label("1"), Label("2")], [b, c], d), "ab ac bd cd"),
        (lambda a, b, c, d: chain_linear([a, b], [c, d]), "ac ad bc bd"),
        (lambda a, b, c, d: cross_downstream([a, b], [c, d]), "ac ad bc bd"),
        (lambda a, b, c, d: a >> TaskGroup("nothing") >> b, "ab"),
    ],
)
def test_ways_to_order_tasks(wire, edges):
    with DAG("d") as built:
        wire(*map(empty, "abcd"))

    assert sorted(up + name for name, ups in upstream(built).items() for up in ups) == edges.split()


def test_chain_refuses_lists_that_do_not_pair():
    with DAG("d"), pytest.raises(DefinitionError, match="chain_linear"):
        chain([empty("a"), empty("b")], [empty("c")])


def test_a_task_with_no_dag_joins_its_neighbours_and_cannot_be_in_two():
    first, second = DAG("first"), DAG("second")
    a = empty("a", dag=first)
    empty("before") >> a >> empty("after")

    assert upstream(first) == {"before": [], "a": ["before"], "after": ["a"]}
    with pytest.raises(DefinitionError, match="cannot be in two"):
        a >> empty("a", dag=second)


def test_repeated_calls_are_numbered():
    step = task(task_id="step")(lambda: None)

    @task_group
    def group():
        step()
        step()

    with DAG("d") as built:
        step()
        step.override(task_id="step__7")()
        step()
        group() >> group()

    in_groups = ["group.step", "group.step__1", "group__1.step", "group__1.step__1"]
    assert built.task_ids == ["step", "step__7", "step__8", *in_groups]
    assert upstream(built)["group__1.step"] == in_groups[:2]


def test_default_args_reach_a_subclass_and_the_nearest_wins():
    class Load(BaseOperator):
        def __init__(self, *, table, mode="append", **kwargs):
            super().__init__(**kwargs)
            self.table, self.mode = table, mode

    class Child(Load):
        pass

    with DAG("d", default_args={"table": "dag", "mode": "dag", "retries": 1, "for_another": 0}):
        outside = Child(task_id="outside")
        with TaskGroup("g", default_args={"table": "group", "retries": 2}), TaskGroup("inner"):
            inside = Load(task_id="inside", default_args={"retries": 3}, mode="own")

    assert (outside.table, outside.mode, outside.retries) == ("dag", "dag", 1)
    assert (inside.task_id, inside.table, inside.mode, inside.retries) == (
        "g.inner.inside",
        "group",
        "own",
        3,
    )


class Row(typing.TypedDict):
    count: int


@pytest.mark.parametrize(
    "annotation, expected",
    [
        (dict, True),
        ("dict[str, int]", True),
        (Mapping[str, int], True),
        (Row, True),
        (dict | None, False),
        (list, False),
        ("NotImported", False),
    ],
)
def test_multiple_outputs_is_inferred_from_the_annotation(annotation, expected):
    def function():
        pass

    function.__annotations__ = {"return": annotation, "other": "NotImported"}

    assert task(function)().operator.multiple_outputs is expected
    assert task(function, multiple_outputs=not expected)().operator.multiple_outputs is not expected


def test_a_dag_functions_arguments_are_params():
    @dag
    def report(region="eu", limit=Param(1, type="integer")):  # noqa: B008
        task(task_id="t")(lambda *values: list(values))(region, limit)

    built = report("us")

    assert returned(run(built, "t")) == ["us", 1]
    assert returned(run(built, "t", conf={"limit": 5})) == ["us", 5]
    assert "'limit' is not valid" in run(built, "t", conf={"limit": "x"}).error


def test_a_method_can_be_a_task():
    class Job:
        factor = 3

        @task
        def scale(self, value):
            return value * self.factor

    with DAG("d") as built:
        Job().scale(2)

    assert returned(run_all(built)["scale"]) == 6


@pytest.mark.parametrize(
    "written, normal",
    [
        ("plain name/", "plain name/"),
        ("s3://b", "s3://b/"),
        ("S3://B/k/", "s3://B/k"),
        ("foo://u:p@H:1/k//?b=2&a=1&c=#f", "foo://H:1/k?a=1&b=2"),
        ("foo://u@h", "foo://u@h/"),
        ("file:///tmp/a/", "file:///tmp/a"),
        ("x-foo://h/a/?b=1&a=2", "x-foo://h/a/?b=1&a=2"),
    ],
)
def test_uris_are_normalised_as_in_airflow(written, normal):
    assert (Asset(written).name, Asset(written).uri) == (written, normal)


@pytest.mark.parametrize(
    "build",
    [
        Asset,
        lambda: Asset(" "),
        lambda: Asset("airflow://x"),
        Asset.ref,
        lambda: Asset.ref(name="a", uri="b"),
    ],
)
def test_an_unusable_asset_is_refused(build):
    with pytest.raises(DefinitionError):
        build()


@pytest.mark.parametrize(
    "param, conf, words",
    [
        (SerializedParam(), {}, "'p' has no default"),
        (SerializedParam(default={"value": 0}, json_schema={"minimum": 1}), {}, "'p' is not valid"),
        (SerializedParam(json_schema={"format": "date"}), {"p": "soon"}, "'p' is not valid"),
        (SerializedParam(json_schema={"type": "whole"}), {"p": 1}, "schema of the param 'p'"),
        (SerializedParam(json_schema={"$ref": "#/nowhere"}), {"p": 1}, "schema of the param 'p'"),
        (SerializedParam(json_schema={"$ref": "urn:elsewhere"}), {"p": 1}, "schema of the param 'p'"),
    ],
)
def test_a_bad_conf_names_its_param(param, conf, words):
    fine = {
        "null": SerializedParam(default={"value": None}),
        "given": SerializedParam(json_schema={"type": "integer"}),
    }

    with pytest.raises(StillairError, match=words):
        check_conf({**fine, "p": param}, {"given": 1, "free": 2, **conf})
