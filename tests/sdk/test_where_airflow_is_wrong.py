"""Cases that Airflow 3.3.2 gets wrong, from the table in the conformance README."""

import pytest

from stillair import (
    DAG,
    Asset,
    EmptyOperator,
    IdentityMapper,
    PartitionedAssetTimetable,
    StartOfDayMapper,
    StartOfHourMapper,
    task,
)
from stillair.partitions import to_serialized
from stillair.sdk.execution.running import mapper_for
from stillair.sdk.loading.serializing import serialize_dag
from tests.sdk.support import Services, event, returned, run, run_all


@pytest.mark.parametrize(
    "key",
    [
        Asset.ref(uri="s3://lake/clicks"),
        Asset.ref(uri="S3://lake/clicks/"),
        Asset.ref(name="clicks"),
        Asset("clicks", "s3://lake/clicks"),
    ],
)
def test_mapper_config_is_honoured_however_its_key_names_the_asset(key):
    daily = StartOfDayMapper()
    assets = Asset("clicks", "s3://lake/clicks") & Asset("views")
    dag = DAG("d", schedule=PartitionedAssetTimetable(assets=assets, partition_mapper_config={key: daily}))
    stored = serialize_dag(dag).assets

    assert mapper_for(dag, "clicks", "s3://lake/clicks") is daily
    assert stored.mapper_for("clicks", "s3://lake/clicks") == to_serialized(daily)
    assert dag.timetable.get_partition_mapper(name="views") == IdentityMapper()
    assert stored.mapper_for("views", "views") == to_serialized(IdentityMapper())


def test_a_mapper_chosen_by_name_wins_over_one_chosen_by_uri():
    config = {Asset.ref(uri="s3://b/k"): StartOfDayMapper(), Asset.ref(name="k"): StartOfHourMapper()}
    timetable = PartitionedAssetTimetable(assets=Asset("k", "s3://b/k"), partition_mapper_config=config)

    assert timetable.get_partition_mapper(name="k", uri="s3://b/k") == StartOfHourMapper()
    assert timetable.get_partition_mapper(uri="s3://b/k") == StartOfDayMapper()


@pytest.mark.parametrize("key", [Asset.ref(name="clicks"), Asset.ref(uri="s3://lake/clicks")])
def test_triggering_events_are_found_under_a_reference(key):
    with DAG("d", schedule=[key]) as dag:
        task(task_id="t")(lambda triggering_asset_events: [e.extra for e in triggering_asset_events[key]])()
    events = [event("clicks", uri="s3://lake/clicks", extra={"n": 1}), event("other")]

    assert returned(run(dag, "t", Services(triggering=events))) == [{"n": 1}]


@pytest.mark.parametrize("kind, value", [(task.branch, "a"), (task.branch, ["a"]), (task.short_circuit, 0)])
def test_a_task_that_skips_others_keeps_its_return_value(kind, value):
    with DAG("d") as dag:
        kind(task_id="choose")(lambda: value)() >> [EmptyOperator(task_id="a"), EmptyOperator(task_id="b")]

    outcome = run(dag, "choose")

    assert "b" in outcome.skips
    assert returned(outcome) == value


def test_xcom_pull_gives_the_default_for_what_was_not_pushed():
    with DAG("d") as dag:

        @task
        def push(ti):
            ti.xcom_push("nothing", None)
            return 0

        @task
        def pull(ti):
            return [
                ti.xcom_pull("push", key="absent", default="d"),
                ti.xcom_pull("no_such_task", default="d"),
                ti.xcom_pull(["push", "no_such_task"], default="d"),
                ti.xcom_pull("push", key="nothing", default="d"),
            ]

        push() >> pull()

    assert returned(run_all(dag)["pull"]) == ["d", "d", [0, "d"], None]
