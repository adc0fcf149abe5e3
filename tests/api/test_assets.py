"""Assets and their events through `/api/v2`."""

import pytest
from airflow_client.client import models

from stillair import limits
from stillair.operations.events.history import show_event
from tests.api.support import USER, Client, shared_lab

DAGS = """
raw = Asset("raw", uri="s3://lake/raw", extra={"owner": "ops", "token": "hunter22"})
left, right, hours, ticks = Asset("left"), Asset("right"), Asset("hours"), Asset("ticks")
with DAG("producer"):
    @task(outlets=[raw, AssetAlias("found")])
    def emit(outlet_events):
        outlet_events[AssetAlias("found")].add(Asset("unnamed"))
    emit()
with DAG("reader", schedule=[raw]): EmptyOperator(task_id="read", inlets=[raw, ticks])
with DAG("both", schedule=left & right): EmptyOperator(task_id="join")
with DAG("keyed", schedule=PartitionedAssetTimetable(assets=hours)): EmptyOperator(task_id="load")
"""
EVENTS = "/api/v2/assets/events"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with shared_lab(tmp_path_factory) as lab:
        lab.publish(DAGS)
        lab.run("producer")
        yield Client(lab)


@pytest.fixture(scope="module")
def ids(api):
    return {asset["name"]: asset["id"] for asset in api.get("/api/v2/assets")["assets"]}


def names(api, **query):
    return [
        each.name
        for each in models.AssetCollectionResponse.from_dict(api.get("/api/v2/assets", **query)).assets
    ]


def events(api, **query):
    return models.AssetEventCollectionResponse.from_dict(api.get(EVENTS, **query)).asset_events


def test_an_asset_has_its_dags_and_tasks_and_no_secret(api, ids):
    raw = models.AssetResponse.from_dict(api.get(f"/api/v2/assets/{ids['raw']}"))

    assert (raw.uri, raw.extra) == ("s3://lake/raw", {"owner": "ops", "token": "***"})
    assert [each.dag_id for each in raw.scheduled_dags] == ["reader"]
    assert [each.task_id for each in (*raw.producing_tasks, *raw.consuming_tasks)] == ["emit", "read"]
    assert raw.last_asset_event.id == events(api, asset_id=ids["raw"])[-1].id
    assert api.call("GET", "/api/v2/assets/7").status == 404


def test_assets_and_aliases_are_searched_and_paged(api):
    assert names(api, order_by="-name", limit=2, offset=1) == ["right", "raw"]
    assert names(api, dag_ids=["both"]) == ["left", "right"]
    assert names(api, uri_pattern="LAKE") == names(api, name_prefix_pattern="ra") == ["raw"]
    (alias,) = models.AssetAliasCollectionResponse.from_dict(api.get("/api/v2/assets/aliases")).asset_aliases
    assert api.get(f"/api/v2/assets/aliases/{alias.id}")["name"] == "found"


def test_events_name_their_task_and_their_runs_even_through_an_alias(api):
    emitted = {each.name: each for each in events(api, source_dag_id="producer", source_task_id="emit")}

    assert set(emitted) == {"raw", "unnamed"}
    assert [(run.dag_id, run.state) for run in emitted["raw"].created_dagruns] == [("reader", "success")]
    assert [each.name for each in events(api, asset_id=emitted["unnamed"].asset_id)] == ["unnamed"]


def test_a_posted_event_starts_its_partition_and_says_who_sent_it(api, ids):
    body = models.CreateAssetEventsBody(
        asset_id=ids["hours"], partition_key="05", extra={"password": "x", "n": 1}
    )
    reply = api.ok("POST", EVENTS, body.to_dict())
    api.lab.settle()

    shown = show_event(api.lab.store, reply["event_id"])
    assert shown.sender.endswith(f" for {USER}")
    assert shown.content["extra"] == {"password": "x", "n": 1, "from_rest_api": True}
    (listed,) = events(api, asset_id=ids["hours"])
    posted = models.AssetEventResponse.from_dict(reply)
    assert (listed.id, listed.timestamp, listed.extra) == (
        posted.id,
        posted.timestamp,
        {"password": "***", "n": 1, "from_rest_api": True},
    )
    assert [run.partition_key for run in listed.created_dagruns] == ["05"]


def test_an_event_is_queued_until_the_last_one_triggers_the_run(api, ids):
    queued = "/api/v2/dags/both/assets/queuedEvents"
    api.ok("POST", EVENTS, {"asset_id": ids["left"]})
    (waiting,) = models.QueuedEventCollectionResponse.from_dict(api.get(queued)).queued_events
    assert waiting.asset_id == ids["left"]
    assert api.get(f"/api/v2/assets/{ids['left']}/queuedEvents")["total_entries"] == 1
    assert api.get(f"/api/v2/dags/both/assets/{ids['left']}/queuedEvents")["dag_id"] == "both"
    assert api.call("GET", f"/api/v2/dags/both/assets/{ids['right']}/queuedEvents").status == 404
    assert api.get(queued, before="2000-01-01T00:00:00Z")["total_entries"] == 0

    api.ok("POST", EVENTS, {"asset_id": ids["right"]})
    api.lab.settle()
    assert api.get(queued)["total_entries"] == 0
    found = events(api, name_pattern="left|right")
    assert [(each.name, each.created_dagruns[0].triggering) for each in found] == [
        ("left", False),
        ("right", True),
    ]


def test_the_list_looks_at_the_latest_events_within_the_times(api, ids, monkeypatch):
    for key in "abc":
        api.lab.send("ticks", key)
    assert api.get("/api/v2/assets/events")["total_entries_limit"] is None
    monkeypatch.setattr(limits, "LISTED_EVENTS", 2)
    assert api.get("/api/v2/assets/events", source_run_id="old")["total_entries_limit"] == 2

    second, third = events(api)
    assert (second.partition_key, third.partition_key) == ("b", "c")
    earlier = events(
        api, asset_id=ids["ticks"], timestamp_lt=third.timestamp.isoformat(), order_by="-timestamp"
    )
    assert [each.partition_key for each in earlier] == ["b", "a"]
    assert [each.id for each in events(api, timestamp_gt=second.timestamp.isoformat())] == [third.id]


@pytest.mark.parametrize(
    ("field", "value"),
    [("partition_key", ""), ("extra", {"big": "x" * limits.EXTRA_BYTES}), ("access_control", {})],
)
def test_a_bad_event_is_refused_by_its_field(api, ids, field, value):
    answer = api.call("POST", EVENTS, {"asset_id": ids["ticks"], field: value})
    assert (answer.status, answer.json["detail"][0]["loc"]) == (422, ["body", field])
