"""Queues, rejected events and dead letters."""

import json

import pytest

from stillair import limits
from stillair.operations.events.sending import send_event
from tests.api.support import Client, shared_lab

OWN = "/api/stillair/v1"
DAGS = """
with DAG("broken"):
    @task
    def fall():
        raise ValueError("no route to postgres://me:hunter22@db")

    fall()
"""


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with shared_lab(tmp_path_factory) as lab:
        lab.publish(DAGS)
        yield Client(lab)


def kill(lab, queue, body):
    runtime = lab.stack.runtime
    url = runtime.settings.queue_url(f"dead-{queue}")
    return runtime.client("sqs").send_message(QueueUrl=url, MessageBody=body)["MessageId"]


def test_a_queue_shows_a_failure_once_however_often_it_is_asked(api):
    run_id = api.lab.run("broken").run_id
    for _ in range(2):
        reply = api.get(f"{OWN}/queues")
        (queue,) = reply["task_queues"]
        assert (queue["name"], queue["depth"], queue["failures"]) == ("default", 0, 1)
    (failure,) = queue["recent_failures"]
    assert (failure["run_id"], "postgres://me:***@db" in failure["error"]) == (run_id, True)
    assert [each["name"] for each in reply["stack_queues"]] == ["events", "wake", "alerts"]


def test_rejected_events_are_listed_and_sent_again_after_a_fix(api, monkeypatch):
    def rejected():
        return [each["id"] for each in api.get(f"{OWN}/rejectedEvents")["events"]]

    known = set(rejected())
    for name in ("old", "new"):
        api.lab.send("orders", id=name)
    assert rejected()[:2] == ["new", "old"]
    with monkeypatch.context() as patch:
        patch.setattr(limits, "LISTED_REJECTIONS", 1)
        assert rejected() == ["new"]
    api.lab.publish('with DAG("user", schedule=Asset("orders")): EmptyOperator(task_id="t")', "user.py")
    resend = f"{OWN}/rejectedEvents/resend"
    assert len(api.ok("POST", resend, {"dry_run": True})["events"]) == len(known) + 2
    assert api.call("POST", resend, {"ids": ["old", "odl"]}).status == 404
    assert api.call("POST", resend, {"ids": []}).status == 422
    api.ok("POST", resend, {"ids": ["old"]})
    api.lab.settle()
    assert (set(rejected()) - known, api.lab.fates("old")) == ({"new"}, {("user", "consumed")})


def test_dead_letters_hide_secrets_and_go_only_when_named(api):
    bodies = {
        json.dumps({"extra": {"token": "hunter22"}}): '{"extra": {"token": "***"}}',
        '{"password": "hunter22"': "***",
        "[" * 900 + "]" * 900: None,
    }
    ids = [kill(api.lab, "wake", body) for body in bodies]
    reply = api.get(f"{OWN}/deadLetters")
    shown = {each["id"]: each["body"] for each in reply["dead_letters"]}
    assert ([shown[each] for each in ids[:2]], reply["total_entries"]) == (list(bodies.values())[:2], 3)

    api.ok("POST", f"{OWN}/deadLetters/discard", {"ids": ids, "dry_run": True})
    api.ok("POST", f"{OWN}/deadLetters/discard", {"ids": ids[1:]})
    assert api.lab.stack.dead_letters() == {"wake": list(bodies)[:1]}
    event = kill(api.lab, "events", '{"asset": "unheard_of", "id": "revived"}')
    api.ok("POST", f"{OWN}/deadLetters/resend", {"ids": [event], "queue": "events"})
    api.lab.stack.wait_until_idle()
    assert api.get(f"{OWN}/events/detail", id="revived")["status"] == "rejected"
    assert "Did you mean 'wake'" in api.call("GET", f"{OWN}/deadLetters", queue="wak").text


@pytest.mark.parametrize(
    "body", ['{"asset": "a", "extra": {"password": "hunter22"', '{"asset": "postgres://me:hunter22@db/a"}']
)
def test_a_rejected_message_shows_no_secret(api, body):
    event_id = send_event(api.lab.store, body)
    api.lab.stack.wait_until_idle()
    shown = api.get(f"{OWN}/events/detail", id=event_id)
    assert (shown["status"], "***" in shown["content"]) == ("rejected", True)
    assert "hunter22" not in json.dumps([shown, api.get(f"{OWN}/rejectedEvents")])
