"""Each incident is staged, named, and ended by what `docs/how-to/operate.md` says."""

import json
import re
import socket
from datetime import UTC, datetime

import pytest
from botocore.exceptions import EndpointConnectionError

from stillair.operations.stack.queues import Workers
from stillair.records.messages import Outgoing
from stillair.store.database import Database
from tests.harness import stillair_here
from tests.monitoring.listening import findings, sent, subscribe
from tests.operating import Desk

START = datetime(2026, 3, 1, 0, 50, tzinfo=UTC)
HOURLY = """
with DAG("hourly", schedule="@hourly", start_date=datetime(2026, 3, 1, 1)):
    PythonOperator(
        task_id="load", python_callable=lambda: 1 / (not is_set("fail")), retries=1, retry_delay=timedelta()
    )
"""


@pytest.fixture
def desk(watched):
    desk = Desk(watched(start_at=START, expect_errors=True))
    desk.publish(HOURLY)
    desk.lab.pass_minutes()
    assert findings(desk.lab) == {}
    return desk


def switch(lab, name, state):
    scheduler = lab.stack.runtime.client("scheduler")
    schedule = scheduler.get_schedule(Name=name)
    kept = {part: schedule[part] for part in ("ScheduleExpression", "FlexibleTimeWindow", "Target")}
    scheduler.update_schedule(Name=name, State=state, **kept)


def test_a_stopped_status_report_or_sweep(desk):
    lab = desk.lab

    def ends_of_reports():
        before = len(lab.logs)
        lab.stack.survey()
        lab.settle()
        return [line["Ticks"] for line in lab.logs[before:] if line.get("action") == "survey_ended"]

    for name, lack, ends in [("survey", "dead letters", []), ("sweep", "not removed", [[0]])]:
        switch(lab, f"stillair-local-{name}", "DISABLED")
        (finding,) = findings(lab).values()
        assert (finding.status, lack in finding.text, ends_of_reports()) == ("problem", True, ends)
        switch(lab, re.search(r"enable (\S+)\.", finding.fix)[1], "ENABLED")
    assert findings(lab) == {}


@pytest.mark.long
def test_a_stopped_tick_and_then_a_poisoned_message(desk):
    lab = desk.lab
    switch(lab, "stillair-local-tick", "DISABLED")
    lab.pass_minutes(20)
    found = findings(lab)
    assert (set(found), lab.runs()) == ({"tick", "overdue work"}, [])
    assert "20 min ago" in found["tick"].text
    assert "hourly" in found["overdue work"].text
    switch(lab, re.search(r"enable (\S+)\.", found["tick"].fix)[1], "ENABLED")
    lab.pass_minutes()
    assert (findings(lab), [run.state for run in lab.runs()]) == ({}, ["success"])

    lab.store.queues.send([Outgoing("wake", "poison")])
    lab.pass_minutes(22)
    assert set(findings(lab)) == {"queue ages"}
    lab.pass_minutes(10)
    (finding,) = findings(lab).values()
    assert finding.text == "The queue wake has 1 dead letter."
    command = re.search("`stillair (.+?)`", finding.fix)[1]
    assert "cannot be read" in desk.ask(*command.split())[0]["reason"]
    desk.do(*command.replace("list", "discard").split())
    assert findings(lab) == {}


def test_a_queue_with_no_worker(desk):
    lab, lambdas = desk.lab, desk.lab.stack.runtime.client("lambda")
    source = "arn:aws:sqs:us-east-1:0:stillair-local-tasks-default"
    (trigger,) = lambdas.list_event_source_mappings(EventSourceArn=source)["EventSourceMappings"]
    lambdas.update_event_source_mapping(UUID=trigger["UUID"], Enabled=False)
    lab.pass_minutes(21)
    found = findings(lab, probe_seconds=60)
    assert set(found) == {"triggers", "queue ages"}
    assert "The queue tasks-default has no worker" in found["triggers"].text
    assert re.match(r"hourly.load has waited 1\d min for a worker", found["queue ages"].text)
    watching = Workers(lab.store)
    (queue,) = watching.look()
    assert (queue.depth > 0, queue.oldest.task_id, queue.running, queue.failures) == (True, "load", [], 0)

    desk.set("fail")
    uuid = re.fullmatch(
        r"aws lambda update-event-source-mapping --uuid (\S+) --enabled", found["triggers"].fix
    )[1]
    lambdas.update_event_source_mapping(UUID=uuid, Enabled=True)
    lab.pass_minutes()
    assert (findings(lab), [run.state for run in lab.runs()]) == ({}, ["failed"])
    for _ in range(2):
        (queue,) = watching.look()
        assert (queue.depth, queue.oldest, queue.failures) == (0, None, 2)
    (latest,) = queue.recent_failures
    assert (latest.count, latest.try_number, "ZeroDivisionError" in latest.error) == (2, 2, True)


def test_a_late_dag_whose_next_run_cannot_even_be_created(watched):
    lab = watched("deadlines = [{ minutes = 5 }]", start_at=START)
    desk, heard = Desk(lab), subscribe(lab)
    desk.publish("""
        with DAG("stuck", schedule="0,10 1 * * *", start_date=datetime(2026, 3, 1), max_active_runs=1):
            @task.sensor(mode="reschedule", poke_interval=600)
            def wait(logical_date):
                return logical_date.minute == 10
            wait()
    """)
    lab.pass_minutes(14)
    assert heard() == []
    lab.pass_minutes(3)
    first = "scheduled__2026-03-01T01:00:00+00:00"
    (alert,) = heard()
    assert alert["Subject"] == "[stillair-local] stuck is late"
    assert (
        "The run's deadline was 2026-03-01 01:05 UTC. The run waits for the next try or poke of wait."
        in alert["Message"]
    )
    assert findings(lab)["deadlines"].text.startswith(f"stuck {first} is late.")

    lab.pass_minutes(16)
    assert (
        "01:15 UTC. The run has not started, as earlier runs fill max_active_runs." in heard()[0]["Message"]
    )
    assert "01:10:00" in findings(lab)["deadlines"].text
    desk.do("runs", "mark", "stuck", first, "failed")
    lab.pass_minutes()
    assert (findings(lab), [run.state for run in lab.runs()]) == ({}, ["failed", "success"])
    # Neither the mark, nor the late run's creation, is news.
    assert [alert.count for alert in sent(lab)] == [1, 1]


@pytest.mark.long
def test_the_commands_on_a_well_stack_and_what_a_probe_that_gets_only_so_far_shows(watched):
    lab = watched('queues.far = { runs_on = "fargate", image_uri = "registry.example/worker" }')
    desk = Desk(lab)
    desk.publish('with DAG("d"): Job(task_id="slow", queue="far")')
    lab.stack.tick()
    well = desk.invoke("doctor", "--json")
    assert well.exit_code == 0
    assert [each["check"] for each in json.loads(well.stdout) if each["status"] != "ok"] == ["subscribers"]
    assert sum("A worker of the queue" in each["text"] for each in json.loads(well.stdout)) == 2
    assert json.loads(well.stdout)[-1]["check"] == "versions"

    lab.trigger("d")
    desk.await_note("start slow 1")
    assert re.search(r"far +d\.slow +manual__\S+ +1 +\d+ s", desk.invoke("workers").stdout)
    desk.set("go")
    lab.settle()

    wakes = []

    def cut_off(queue, body):
        """One queue's workers reach nothing, and the other's all but SQS."""
        is_wake = queue == "wake" and not wakes.append(body)
        return queue == "tasks-far" or (is_wake and len(wakes) > 1)

    lab.stack.drop_messages = cut_off
    sqs = lab.stack.runtime.client("sqs")
    unwell = desk.invoke("doctor", "--wait", 5)
    assert unwell.exit_code == 1
    assert re.search(r"default ran, but its worker could not tell.*\n.*endpoint for SQS", unwell.stdout)
    assert re.search(r"far was claimed by no worker.*\n.*endpoint for DynamoDB", unwell.stdout)

    for name in ("tasks-far", "dead-tasks-far"):
        sqs.delete_queue(QueueUrl=lab.stack.runtime.settings.queue_url(name))
    assert "no queue 'far', which d uses" in desk.invoke("doctor", "--no-probe").stdout
    assert desk.refusal("doctor", "--stack", "other").count("\n") == 1


def test_checks_that_cannot_be_made_are_no_clean_bill(lab, monkeypatch):
    def cut_off(*_, **__):
        raise EndpointConnectionError(endpoint_url="https://dynamodb")

    monkeypatch.setattr(Database, "read", cut_off)
    result = Desk(lab).invoke("doctor", "--no-probe")
    assert result.exit_code == 2
    assert re.search(r"unchecked tick: Could not connect.*\n.*network", result.stdout)
    assert "Problems: 0. Checks that could not be made: " in result.stdout


def test_a_stack_that_cannot_be_reached_is_one_line(monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        result = stillair_here(
            "doctor", env={"AWS_ENDPOINT_URL": f"http://127.0.0.1:{unheard.getsockname()[1]}"}
        )
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "Could not connect" in result.stderr
