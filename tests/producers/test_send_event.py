"""`stillair.send_event`, and the schema for producers in other languages."""

import json
import subprocess
import sys
from datetime import date, datetime
from pathlib import Path

import boto3
import pytest
from botocore.exceptions import ConnectionClosedError
from jsonschema import Draft202012Validator

from stillair import Asset, send_event
from stillair.errors import StillairError
from stillair.local.session import LocalSession
from stillair.operations.events import history, sending
from tests.harness import stillair_here
from tests.operating import Desk

CONSUMER = (
    'with DAG("use", schedule=PartitionedAssetTimetable(assets=Asset("raw"))): EmptyOperator(task_id="t")\n'
)
PRODUCER = """
with DAG("make"):
    @task(retries=1, retry_delay=timedelta(0))
    def announce(ti=None):
        ids = [send_event("raw", key) for key in ("a", "b")]
        assert ti.try_number > 1
        return ids
    announce()
"""
GOOD = [
    {},
    {"partition_key": None, "partition_date": None, "extra": None, "id": None},
    {"partition_key": 5, "id": 7, "extra": {"a": [1, {"b": None}]}},
    {"partition_key": "k" * 250, "id": "i" * 250},
    *({"partition_date": f"2026-03-01{time}"} for time in ("", "T05:00", " 05:00:00.5Z", "T05:00:00-0330")),
]
BAD = [
    *({"asset": value} for value in ("", None, 5, ["raw"])),
    *({field: value} for field in ("partition_key", "id") for value in ("", "k" * 251, 1.5, True, {})),
    *(
        {"partition_date": value}
        for value in ("", "yesterday", "01/03/2026", "2026-13-01", "2026-03-01T25:00", 5)
    ),
    *({"extra": value} for value in ([], "{}", 1)),
    {"key": "k"},
]


def keys(lab):
    lab.settle()
    return sorted(run.partition_key for run in lab.runs("use"))


def test_a_producer_finds_the_stack_and_a_lost_reply_counts_once(lab, monkeypatch):
    lab.publish(CONSUMER)
    session, stack = LocalSession(lab.stack.endpoint), lab.stack.name
    url = lab.stack.runtime.settings.queue_url("events")

    event_id = send_event(
        "raw", "a", partition_date=date(2026, 3, 1), extra={"n": 1}, stack=stack, session=session
    )
    assert send_event(Asset("raw"), "b", id="mine", queue_url=url, client=session.client("sqs")) == "mine"

    for name, value in lab.stack.environment.items():
        monkeypatch.setenv(name, value)
    sqs, sends = boto3.Session().client("sqs"), []

    def lose_the_first_reply(request, **_):
        sends.append(request)
        if len(sends) == 1:
            sending.send_event(lab.store, json.loads(request.body)["MessageBody"])
            raise ConnectionClosedError(endpoint_url=url)

    sqs.meta.events.register("before-send.sqs.SendMessage", lose_the_first_reply)
    send_event("raw", "c", client=sqs)

    assert (keys(lab), len(sends)) == (["a", "b", "c"], 2)
    stored = history.show_event(lab.store, event_id).content
    assert (stored["extra"], stored["partition_date"]) == ({"n": 1}, "2026-03-01T00:00:00+00:00")
    with pytest.raises(StillairError, match="no Stillair stack called 'prod'"):
        send_event("raw", stack="prod", client=sqs)


def test_a_tasks_retry_counts_once_and_a_cleared_task_sends_anew(lab):
    lab.publish(CONSUMER + PRODUCER)
    run = lab.run("make")
    assert (run.tasks[0].try_number, keys(lab)) == (2, ["a", "b"])
    assert [lab.fates(each) for each in run.tasks[0].return_value] == [{("use", "consumed")}] * 2

    Desk(lab).do("runs", "clear", "make", "--run-id", run.run_id)
    assert keys(lab) == ["a", "a", "b", "b"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"partition_key": datetime(2026, 3, 1)}, "partition_key"),
        ({"partition_date": "yesterday"}, "ISO 8601"),
        ({"extra": {"at": datetime(2026, 3, 1)}}, "extra is not JSON"),
        ({"extra": {"text": "x" * 70_000}}, "the limit is 65,536"),
        ({"extra": {"text": "é" * 30_000}}, "the limit is 131,072"),
        ({"stack": "a", "queue_url": "b"}, "not both"),
        ({"session": object()}, "not both"),
        ({}, "needs a stack"),
    ],
)
def test_a_mistake_raises_before_any_request(arguments, words, monkeypatch):
    monkeypatch.delenv("STILLAIR_STACK", raising=False)
    with pytest.raises(StillairError, match=words):
        send_event("raw", client=object(), **arguments)


def test_importing_it_loads_no_sdk_and_no_boto3():
    heavy = {"boto3", "pendulum", "stillair.sdk", "stillair.store", "stillair.partitions"}
    script = f"import sys; from stillair import send_event; print(list({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_the_schema_in_the_docs_is_the_commands_and_agrees_with_the_stack(new_lab):
    printed = stillair_here("events", "schema").stdout
    assert (Path(__file__).parents[2] / "docs/reference/event.schema.json").read_text() == printed
    Draft202012Validator.check_schema(json.loads(printed))
    validator, lab = Draft202012Validator(json.loads(printed)), new_lab(execute=False)
    lab.publish('with DAG("make"): EmptyOperator(task_id="t", outlets=[Asset("raw")])')
    good = [{"asset": "raw"} | fields for fields in GOOD]
    bad = [*({"asset": "raw"} | fields for fields in BAD), {}, [], "raw"]

    for body in good + bad:
        sending.send_event(lab.store, json.dumps(body))
    lab.settle()

    refused = [json.loads(history.show_event(lab.store, each.id).content) for each in lab.rejected()]
    assert sorted(map(repr, refused)) == sorted(map(repr, bad))
    assert [body for body in good + bad if not validator.is_valid(body)] == bad
