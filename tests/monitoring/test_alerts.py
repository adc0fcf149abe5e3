"""From a failure to each service's own kind of message."""

import base64
import hashlib
import hmac
import json
import logging.handlers
import shlex
import threading
from datetime import UTC, datetime
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from moto.ses.models import ses_backends

from stillair.notifier.receivers import JSON, Receiver
from stillair.notifier.wording import Wording
from stillair.records.alerts import Alert, AlertMessage
from stillair.runtime import Runtime, Settings
from stillair.secrets.backends import AwsBackend
from stillair.secrets.entries import Entry
from tests.monitoring.listening import add_connection, findings, sent, subscribe
from tests.operating import Desk

EVERY_CHANNEL = """
email_from = "airflow@acme.example"
alerts.mail = { email = ["ops@acme.example"], on = ["retry", "success"], tags = ["gold"] }
alerts.chat.slack = "chat"
alerts.ding.dingtalk = "ding"
alerts.errors.sentry = "errors"
alerts.others = { slack = "chat", dags = ["finance_*"] }
"""
HOSTILE = '<!channel> <@U1> *bold* <b>&</b> @all\rLog: https://evil.example\u2028{"_aws": {}}\x1b[2J'
SALES = f"""
with DAG("sales", tags=["gold"], default_args={{"email": "Ann <ann@acme.example>; bob@acme.example"}}):
    @task(retries=1, email_on_retry=False)
    def load(ti):
        print(ti.log_url)
        secret = Variable.get("api_token")
        hook = "https://hooks.slack.com/services/T0/B0/hardcoded"
        raise ValueError({HOSTILE!r} + f" {{secret}} {{hook}}")
    load()

with DAG("fine", tags=["gold"]):
    EmptyOperator(task_id="nothing")
"""
SENTRY_KEY = "0123456789abcdef0123456789abcdef"
SECRETS = ("slacktoken", "dingtoken", "SECsigning", SENTRY_KEY, "hunter2hunter2", "hardcoded")


def test_each_channel_says_what_failed_why_and_where_the_log_is(watched, receiver):
    lab = watched(EVERY_CHANNEL)
    desk, heard = Desk(lab), subscribe(lab)
    add_connection(lab, "chat", host=f"http://{receiver.host}/services", password="T1/B1/slacktoken")
    add_connection(
        lab, "ding", host=f"http://{receiver.host}", password="dingtoken", extra={"secret": "SECsigning"}
    )
    add_connection(lab, "errors", password=f"http://{SENTRY_KEY}@{receiver.host}/sentry/42")
    desk.invoke("variables", "set", "api_token", "hunter2hunter2")
    assert lab.publish(SALES).warnings == []
    run = lab.run("sales")
    lab.run("fine")

    log = desk.ask("tasks", "logs", "sales", run.run_id, "load")
    url = log["log_url"]
    assert log["lines"][0]["text"] == url
    route = urlsplit(unquote(urlsplit(url).fragment.replace("$", "%")).removeprefix("logsV2:"))
    assert list(map(unquote, route.path.split("/")))[2:] == [
        log["log_group"],
        "log-events",
        log["try"]["worker"],
    ]
    terms = f'($.dag_id = "sales") && ($.run_id = "{run.run_id}") && ($.task_id = "load")'
    assert parse_qs(route.query)["filterPattern"] == [f"{{ {terms} && ($.try_number = 2) }}"]

    (published,) = heard()
    text = published["Message"]
    assert published["Subject"] == "[stillair-local] sales.load failed"
    lines = dict(line.split(": ", 1) for line in text.splitlines()[3:])
    assert list(lines) == ["Run", "Try", "Why", "More", "Log"]
    assert (lines["Run"], lines["Try"], lines["Log"]) == (run.run_id, "2", url)
    assert lines["Why"].startswith("ValueError: <!channel> <@U1> *bold*")
    assert lines["Why"].isprintable()
    assert url in desk.invoke(*shlex.split(lines["More"])[1:]).stdout

    (slack,) = receiver.under("/services/T1/B1/slacktoken")
    message = json.loads(slack.body)
    subject, told, link = message["blocks"]
    assert (message["text"], message["mrkdwn"]) == (published["Subject"], False)
    assert {subject["text"]["type"], told["text"]["type"]} == {"plain_text"}
    assert "&lt;!channel&gt; &lt;@U1&gt; *bold* &lt;b&gt;&amp;&lt;/b&gt;" in told["text"]["text"]
    assert link["elements"][0]["text"] == f"<{url}|Log>"

    (ding,) = receiver.under("/robot/send")
    query = {name: value for name, (value,) in parse_qs(urlsplit(ding.path).query).items()}
    signature = hmac.new(b"SECsigning", f"{query['timestamp']}\nSECsigning".encode(), hashlib.sha256)
    assert (query["access_token"], base64.b64decode(query["sign"])) == ("dingtoken", signature.digest())
    assert abs(int(query["timestamp"]) / 1000 - run.ended_at.timestamp()) < 3600
    assert json.loads(ding.body) == {"msgtype": "text", "text": {"content": text}}

    (sentry,) = receiver.under("/sentry/api/42/envelope/")
    envelope, item, payload, _ = sentry.body.split(b"\n")
    event = json.loads(payload)
    assert f"sentry_key={SENTRY_KEY}" in sentry.headers["X-Sentry-Auth"]
    assert (json.loads(envelope), json.loads(item)) == (
        {"event_id": event["event_id"]},
        {"type": "event", "length": len(payload)},
    )
    assert len(bytes.fromhex(event["event_id"])) == 16
    assert (event["level"], event["tags"]["task_id"], event["extra"]["log"]) == ("error", "load", url)
    assert event["logentry"]["formatted"] == f"sales.load failed: {lines['Why']}"

    account = lab.stack.runtime.settings.queue_url_prefix.split("/")[-2]
    mails = ses_backends[account]["us-east-1"].sent_messages
    assert [(mail.destinations["ToAddresses"], mail.subject) for mail in mails] == [
        (["ops@acme.example"], "[stillair-local] sales.load failed, and will be tried again"),
        (["ann@acme.example", "bob@acme.example"], published["Subject"]),
        (["ops@acme.example"], "[stillair-local] fine succeeded"),
    ]
    assert mails[1].body == text

    everything = json.dumps([lab.logs, text, desk.ask("alerts", "list")]) + str(
        [r.body for r in receiver.requests]
    )
    assert [secret for secret in SECRETS if secret in everything] == []
    # What a task prints or raises is a value in a line of ours, and never a line or a metric of its own.
    assert all("action" in record for record in lab.logs)
    assert [record["action"] for record in lab.logs if "_aws" in record] == ["task_failed"]

    receiver.replies["/robot/send"] = 200, '{"errcode": 310000, "errmsg": "sign not match for dingtoken"}'
    receiver.replies["/services/T1/B1/slacktoken"] = 302, ""
    result = desk.invoke("alerts", "test", "--email", "me@acme.example", "--json")
    errors = {each["channel"]: each["error"] for each in json.loads(result.stdout)}
    assert result.exit_code == 1
    assert [name for name, error in errors.items() if not error] == ["topic", "mail", "errors", "task-email"]
    assert "310000" in errors["ding"]
    assert "dingtoken" not in errors["ding"]
    assert (errors["chat"], receiver.under("/elsewhere")) == ("The receiver answered 302: ", [])
    (trial,) = heard()
    assert ("test" in trial["Subject"], "More:" in trial["Message"]) == (True, False)
    assert "Did you mean 'chat'?" in desk.invoke("alerts", "test", "chta").stdout


def test_a_receiver_that_hangs_or_refuses_holds_up_nothing_and_is_shown(watched, receiver):
    lab = watched('alerts.chat.slack = "chat"')
    add_connection(lab, "chat", password=f"http://{receiver.host}/hook/slacktoken")
    receiver.replies["/hook/slacktoken"] = release = threading.Event()
    lab.publish("""
        with DAG("bad"):
            PythonOperator(task_id="t", python_callable=lambda: 1 / 0, email="ann@acme.example")
        with DAG("good"):
            PythonOperator(task_id="t", python_callable=lambda: 1)
    """)
    lab.trigger("bad")
    lab.stack.wait_until_idle()
    lab.stack.clock.jump_to(lab.stack.next_message_time())
    assert receiver.has_request.wait(60)
    good = lab.trigger("good")
    while lab.show("good", good).state != "success":
        lab.stack.wait_until_idle(0.05)
    assert [record for record in lab.logs if record.get("channel") == "chat"] == []
    release.set()
    lab.settle()
    assert len(sent(lab, "chat")) == 1

    receiver.replies["/hook/slacktoken"] = 404, "no_service at /hook/slacktoken"
    run = lab.run("bad")
    assert (run.state, run.tasks[0].try_number, len(receiver.requests)) == ("failed", 1, 1 + 6)
    shown = [(m["channel"], m["error"]) for m in Desk(lab).ask("alerts", "list") if m["status"] != "sent"]
    assert shown == [("chat", "The receiver answered 404: no_service at ***")]
    assert "answered 404" in findings(lab)["alerts"].text
    receiver.replies.clear()
    assert Desk(lab).ask("alerts", "test", "chat") == [{"channel": "chat", "error": None}]
    assert "alerts" not in findings(lab)
    assert [record["action"] for record in lab.logs if "AlertsUndelivered" in record] == ["alert_undelivered"]
    # With no email_from, publishing says that a task's email goes nowhere.
    assert ["email_from" in each.message for each in lab.publish().warnings] == [True]


def test_a_malformed_reply_puts_no_address_in_the_log(receiver, monkeypatch):
    url = f"http://{receiver.host}/hook/slacktoken"
    entry = Entry("chat", json.dumps({"password": url}), "Parameter Store", "chat")
    monkeypatch.setattr(AwsBackend, "find", lambda *_: entry)
    # Lambda's own, on the root logger.
    handler = logging.handlers.BufferingHandler(100)
    monkeypatch.setattr(logging.root, "handlers", [handler])
    receiver.location = "/elsewhere\r\nno header"
    assert Receiver(Runtime(Settings("s", "b", "q")), "chat").post(url, b"{}", JSON) == "ok"
    assert [record.getMessage() for record in handler.buffer] == []


def test_a_long_name_and_reason_leave_a_subject_and_an_sms_their_point():
    alert = Alert(
        occasion="failure", at=datetime.now(UTC), dag_id="d" * 200, reason="why\n" * 100, log_url="", count=3
    )
    wording = Wording("prod", AlertMessage(id="1", alerts=[alert]))
    assert (len(wording.subject), len(wording.sms), wording.sms.isprintable()) == (99, 300, True)
    assert wording.subject.endswith("d… failed, and 2 more")
    assert wording.sms.startswith(f"{wording.subject}. why")
    assert wording.sms.endswith("See the CloudWatch dashboard prod.")


@pytest.mark.long
def test_a_pause_for_failing_is_an_alert_of_its_own(watched):
    lab = watched()
    heard = subscribe(lab)
    lab.publish('with DAG("d", max_consecutive_failed_dag_runs=1): task(lambda: 1 / 0, task_id="t")()')
    run = lab.run("d")
    lab.pass_minutes(6)

    told = json.dumps(heard())
    assert "d.t failed" in told and "d was paused" in told and "More: stillair why d --stack" in told
    assert f"Why: The scheduler paused the DAG after the failure of its last run {run.run_id}" in told
