from datetime import timedelta

import pytest

from stillair import DAG, Asset, AssetAlias, EmptyOperator, Metadata, asset, limits, task
from stillair.events.assets import EventSource, SerializedAsset
from stillair.sdk.execution.running import outcome_without_running
from tests.sdk.support import NOW, Services, event, request, returned, run

TABLE = Asset("table", "s3://b/table")
TABLE_FORM = SerializedAsset(name="table", uri="s3://b/table")
ALIAS = AssetAlias("latest")


def outcome_of(function, services=None, **options):
    with DAG("d") as dag:
        task(function, task_id="t", **options)()
    return run(dag, "t", services)


def emitted(outcome):
    assert outcome.result == "success", outcome.error
    return [(each.target.label, each.partition_key, each.extra, each.aliases) for each in outcome.emissions]


def test_each_runtime_key_is_one_event_with_the_extra():
    def body(outlet_events):
        outlet_events[TABLE].add_partitions(["b", "a", "b"])
        outlet_events[Asset.ref(name="table")].add_partitions("cd")
        outlet_events.for_asset(uri="s3://b/table").extra = {"n": (1,)}

    expected = [("table", key, {"n": [1]}, []) for key in ("a", "b", "cd")]
    assert emitted(outcome_of(body, outlets=[TABLE, Asset("plain"), TABLE])) == [
        *expected,
        ("plain", None, {}, []),
    ]


@pytest.mark.parametrize("key", [TABLE, Asset.ref(name="table"), Asset.ref(uri="s3://b/table")])
def test_an_outlet_that_is_a_reference_is_found_by_any_name(key):
    def body():
        yield Metadata(key, {"n": 1})
        return "done"

    outcome = outcome_of(body, Services(assets=[TABLE_FORM]), outlets=[Asset.ref(uri="s3://b/table")])

    assert (emitted(outcome), returned(outcome)) == ([("s3://b/table", None, {"n": 1}, [])], "done")


def test_an_alias_emits_what_is_added_to_it(capsys):
    other = AssetAlias("other")

    def body(outlet_events):
        outlet_events[ALIAS].add(TABLE, extra={"n": 1})
        yield Metadata(TABLE, {"n": 1}, alias=other)
        yield Metadata(TABLE, {"n": 2}, alias=other)
        outlet_events[AssetAlias("undeclared")].add(TABLE)

    assert emitted(outcome_of(body, outlets=[ALIAS, other, AssetAlias("unused")])) == [
        ("table", None, {"n": 1}, ["latest", "other"]),
        ("table", None, {"n": 2}, ["other"]),
    ]
    assert "No event is emitted for AssetAlias(name='undeclared'" in capsys.readouterr().out


@pytest.mark.parametrize(
    "act, words",
    [
        (lambda events: events[TABLE].add_partitions([1]), "partition key 1"),
        (lambda events: events[TABLE].add_partitions(" "), "not blank"),
        (lambda events: events[TABLE].add_partitions("k" * 251), "too long"),
        (lambda events: events[TABLE].add_partitions(map(str, range(10_001))), "10,001 asset events"),
        (lambda events: events[TABLE].extra.update(at=NOW), "not JSON"),
        (lambda events: events[TABLE].extra.update(big="x" * limits.EXTRA_BYTES), "the limit is"),
        (lambda events: setattr(events[TABLE], "extra", [1]), "Give a dict"),
        (lambda events: events[ALIAS].add_partitions("k"), "cannot take partition keys"),
        (lambda events: events["table"], "found by Asset"),
    ],
)
def test_a_bad_event_fails_its_task_with_the_reason(act, words):
    outcome = outcome_of(lambda outlet_events: act(outlet_events), outlets=[TABLE, ALIAS])

    assert (outcome.result, outcome.emissions) == ("failed", [])
    assert words in outcome.error


def test_a_task_that_is_not_executed_still_emits_its_outlets():
    with DAG("d") as dag:
        EmptyOperator(task_id="t", outlets=[TABLE, ALIAS, Asset.ref(name="far")])

    outcome = outcome_without_running(dag, request(dag, "t"))

    assert emitted(outcome) == [("table", None, {}, []), ("far", None, {}, [])]


@pytest.mark.parametrize(
    "read, minutes",
    [
        (lambda events: events, [0, 1, 2, 3]),
        (lambda events: events[1:3], [1, 2]),
        (lambda events: events.ascending(False).limit(2), [3, 2]),
        (lambda events: [events.limit(2)[-1]], [1]),
        (lambda events: [events.ascending(False)[-1]], [0]),
        (lambda events: events.after("2026-03-01T12:35:56Z").before(NOW + timedelta(minutes=2)), [1, 2]),
    ],
)
def test_inlet_events_can_be_narrowed(read, minutes):
    history = [event("table", minute, extra={"minute": minute}) for minute in range(4)]

    def body(inlet_events):
        return [each.extra["minute"] for each in read(inlet_events[TABLE])]

    assert returned(outcome_of(body, Services(history=[*history, event("x")]), inlets=[TABLE])) == minutes


def test_the_latest_inlet_event_is_fetched_alone_and_leads_to_its_xcoms():
    source = EventSource(dag_id="up", run_id="r", task_id="write")
    services = Services(history=[event("table"), event("table", 1, source=source)])
    services.stored["up", "r", "write"] = {"return_value": 7}

    def body(inlet_events):
        return inlet_events[0][-1].source_task_instance.xcom_pull()

    assert returned(outcome_of(body, services, inlets=[TABLE])) == 7
    assert services.calls == [("past_events", False, 1), ("outputs", ["write"])]


def test_only_inlets_have_inlet_events():
    assert "not an inlet" in outcome_of(lambda inlet_events: inlet_events[TABLE]).error


def test_triggering_events_are_under_their_assets_and_aliases():
    services = Services(triggering=[event("table", aliases=["latest"]), event("table", 1)])

    def body(triggering_asset_events):
        events = triggering_asset_events
        assert TABLE in events and Asset("absent") not in events
        return [
            {key.name: len(found) for key, found in events.items()},
            len(events[ALIAS]),
            events[Asset("absent")],
        ]

    assert returned(outcome_of(body, services)) == [{"table": 2, "latest": 1}, 1, []]
    assert services.calls == [("triggering_events",)]


def test_asset_functions_name_their_dag_task_inlets_and_outlets(load):
    loaded = load(
        """
        @asset(schedule=None, name="clean", uri="s3://b/clean", tags=["x"])
        @task(retries=3)
        def make_clean(self, table, rows=5):
            return [self.uri, table.uri, rows]
        @asset.multi(schedule=make_clean, outlets=[Asset("left"), Asset("right")])
        def split(): pass
        """
    )
    clean, split = (each.serialized for each in loaded.report.dags)

    assert (clean.dag_id, clean.tags, clean.task("make_clean").retry.retries) == ("clean", ["x"], 3)
    assert [inlet.name for inlet in clean.task("make_clean").inlets] == ["table"]
    assert str(split.assets.condition) == "clean"
    assert [name for name, *_ in emitted(run(loaded.dags["split"], "split"))] == ["left", "right"]
    found = run(loaded.dags["clean"], "make_clean", Services(assets=[TABLE_FORM]))
    assert returned(found) == ["s3://b/clean", "s3://b/table", 5]
    assert "'table' names an asset that no DAG defines" in run(loaded.dags["clean"], "make_clean").error


def test_an_asset_function_takes_named_parameters_only():
    with pytest.raises(ValueError, match="named parameters"):
        asset(schedule=None, name="a")(lambda **context: None)
