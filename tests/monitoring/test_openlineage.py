"""OpenLineage's events, at a loopback receiver."""

import json

import pytest
from openlineage.client import event_v2
from openlineage.client.facet_v2 import error_message_run, job_type_job, nominal_time_run, parent_run
from openlineage.client.generated.base import RunFacet
from openlineage.client.serde import Serde

from tests.monitoring.listening import add_connection
from tests.operating import Desk

SETTINGS = 'lineage = { connection = "marquez", namespace = "acme" }'
ROLLUP = """
raw, totals = Asset("raw", uri="s3://rides/raw/"), Asset("totals", uri="postgres://db:5432/shop/public/totals")
schedule = PartitionedAssetTimetable(assets=raw, default_partition_mapper=StartOfDayMapper())
with DAG("rollup", schedule=schedule):
    @task(inlets=[raw], outlets=[totals], retries=1)
    def add_up(ti):
        if ti.try_number == 1:
            raise ValueError("Refused " + Variable.get("api_token"))
    add_up()

with DAG("slow"):
    Job(task_id="job")
"""
FACETS = {
    "errorMessage": error_message_run.ErrorMessageRunFacet,
    "jobType": job_type_job.JobTypeJobFacet,
    "nominalTime": nominal_time_run.NominalTimeRunFacet,
    "parent": lambda run, job, producer: parent_run.ParentRunFacet(
        parent_run.Run(**run), parent_run.Job(**job), producer=producer
    ),
}


def as_the_official_client_writes(event):
    """Its classes are generated from the specification, and refuse a missing, unknown or ill-formed field."""

    def facets(part):
        return {
            name: FACETS[name](producer=each["_producer"], **{k: v for k, v in each.items() if k[0] != "_"})
            for name, each in part["facets"].items()
            if name != "stillair"
        }

    rebuilt = event_v2.RunEvent(
        eventType=event_v2.RunState(event["eventType"]),
        eventTime=event["eventTime"],
        producer=event["producer"],
        run=event_v2.Run(**event["run"] | {"facets": facets(event["run"])}),
        job=event_v2.Job(**event["job"] | {"facets": facets(event["job"])}),
        inputs=[event_v2.InputDataset(**each, facets=None, inputFacets=None) for each in event["inputs"]],
        outputs=[event_v2.OutputDataset(**each, facets=None, outputFacets=None) for each in event["outputs"]],
    )
    written, own = json.loads(Serde.to_json(rebuilt)), event["run"]["facets"]["stillair"]
    any_facet = json.loads(Serde.to_json(RunFacet(producer=event["producer"])))
    written["run"]["facets"]["stillair"] = {k: v for k, v in own.items() if k[0] != "_"} | any_facet
    return written


def start(watched, receiver):
    desk = Desk(watched(SETTINGS))
    add_connection(desk.lab, "marquez", host=f"http://{receiver.host}", password="bearer-secret")
    desk.invoke("variables", "set", "api_token", "hunter2hunter2")
    desk.publish(ROLLUP)
    return desk


def stories(requests):
    """By OpenLineage's run: its job, then what happened to it."""
    found = {}
    for event in sorted((json.loads(each.body) for each in requests), key=lambda event: event["eventTime"]):
        assert event == as_the_official_client_writes(event)
        found.setdefault(event["run"]["runId"], [event["job"]["name"]]).append(event["eventType"])
    return sorted(found.values())


def test_runs_and_tries_are_told_with_their_datasets_and_partition(watched, receiver):
    lab = start(watched, receiver).lab
    lab.send("raw", "2026-03-01T05:00:00")

    assert stories(receiver.requests) == [
        ["rollup", "START", "COMPLETE"],
        ["rollup.add_up", "START", "COMPLETE"],
        ["rollup.add_up", "START", "FAIL"],
    ]
    assert {(each.path, each.headers["Authorization"]) for each in receiver.requests} == {
        ("/api/v1/lineage", "Bearer bearer-secret")
    }
    events = [json.loads(each.body) for each in receiver.requests]
    last = {(event["job"]["name"], event["eventType"]): event for event in events}
    done, failed = last["rollup.add_up", "COMPLETE"], last["rollup.add_up", "FAIL"]
    assert done["inputs"] == [{"namespace": "s3://rides", "name": "raw"}]
    assert done["outputs"] == [{"namespace": "postgres://db:5432", "name": "shop.public.totals"}]
    facets = done["run"]["facets"]
    assert (facets["stillair"]["partition_key"], facets["stillair"]["try_number"]) == ("2026-03-01", 2)
    assert facets["nominalTime"]["nominalStartTime"] == "2026-03-01T00:00:00+00:00"
    assert facets["parent"]["run"]["runId"] == last["rollup", "START"]["run"]["runId"]
    assert failed["run"]["facets"]["errorMessage"]["message"] == "ValueError: Refused ***"
    assert "bearer-secret" not in json.dumps(lab.logs)


def test_an_outage_delays_no_task_and_loses_no_event(watched, receiver):
    desk = start(watched, receiver)
    receiver.replies["/api/v1/lineage"] = (503, "down")
    desk.set("go")
    run = desk.start("slow")
    desk.lab.stack.wait_until_idle()
    assert desk.state(run) == "success"
    assert "503" in next(each for each in desk.lab.logs if each.get("action") == "lineage_retried")["reason"]

    receiver.replies.clear()
    receiver.requests.clear()
    desk.lab.settle()
    assert stories(receiver.requests) == [["slow", "START", "COMPLETE"], ["slow.job", "START", "COMPLETE"]]


@pytest.mark.long
def test_a_try_that_is_stopped_is_aborted_and_each_start_has_one_end(watched, receiver):
    desk = start(watched, receiver)
    run = desk.start("slow")
    desk.await_note("start job 1")
    desk.ask("tasks", "clear", "slow", "--run-id", run.run_id, "--yes")
    desk.await_note("start job 2")
    desk.set("go")
    desk.lab.settle()
    desk.do("tasks", "clear", "slow", "--run-id", run.run_id)

    assert stories(receiver.requests) == [
        *[["slow", "START", "COMPLETE"]] * 2,
        ["slow.job", "START", "ABORT"],
        *[["slow.job", "START", "COMPLETE"]] * 2,
    ]
