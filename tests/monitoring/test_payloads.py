"""The largest messages keep within what each receiver documents. See `docs/how-to/alerts.md`.

The limits were read from these:
- Slack: Block Kit's page on text objects, and the blocks and the webhook client of `slack_sdk` 3.53.
- DingTalk: the signature and the text message of `DingtalkChatbot` 1.5.7, and the service's errors as its
  users quote them.
- Sentry: its published event schema, Relay's limits, and the DSN and the header of `sentry-sdk` 3.1.
- SES and SNS: botocore's models of `SendEmail` and `Publish`.
"""

import json
import re
from datetime import UTC, datetime
from email.header import decode_header, make_header
from types import SimpleNamespace
from uuid import UUID

import pytest
from botocore.session import get_session
from botocore.validate import validate_parameters

from stillair import limits, names
from stillair.engine.monitoring import Channel
from stillair.notifier.receivers import Webhook
from stillair.notifier.sending import deliver
from stillair.records.alerts import KINDS_IN_A_MESSAGE, Alert, AlertMessage
from stillair.records.logs import scheduler_url
from stillair.runtime import Runtime, Settings
from stillair.secrets.backends import AwsBackend
from stillair.secrets.entries import Entry

STACK = "s" * names.STACK_CHARACTERS
# Each grows when it is escaped or encoded, in a way of its own.
FILLERS = ["a", ":", "&", '"', "\\", "\u2028", "語", "🙂"]


@pytest.fixture(params=["", "https://airflow.acme.example"], ids=["no console", "console"])
def send(request, monkeypatch):
    """Gives the requests for as many alerts as a message takes, with every text at its longest."""
    requests = []
    entry = Entry("hook", json.dumps({"password": "https://key@hook.example/1"}), "Parameter Store", "hook")
    monkeypatch.setattr(AwsBackend, "find", lambda *_: entry)
    monkeypatch.setattr(
        Webhook, "post", lambda _, url, body, headers: requests.append(body) or '{"errcode": 0}'
    )
    runtime = Runtime(Settings(STACK, "b", "q", topic="arn", console_url=request.param))

    def record(**parameters):
        requests.append(parameters)

    runtime.client = lambda _: SimpleNamespace(publish=record, send_email=record)
    store = SimpleNamespace(runtime=runtime, monitoring=SimpleNamespace(email_from="from@acme.example"))

    def send(service, filler):
        longest = filler * min(limits.ID_CHARACTERS, limits.ID_BYTES // len(filler.encode()))
        name = longest if filler.isalpha() else "d" * limits.ID_CHARACTERS
        ids = {"dag_id": name, "task_id": name, "run_id": longest, "partition_key": longest, "try_number": 1}
        url = scheduler_url(SimpleNamespace(stack=STACK, region="ap-southeast-2"), ids, datetime.now(UTC))
        alert = Alert(occasion="failure", at=datetime.now(UTC), reason=filler * 500, log_url=url, **ids)
        message = AlertMessage(id="1", alerts=[alert] * KINDS_IN_A_MESSAGE, left_out=9)
        requests.clear()
        assert deliver(store, Channel(service=service, to=["hook"]), message) is None
        return requests

    return lambda service: [each for filler in FILLERS for each in send(service, filler)]


def as_botocore_takes(service, operation, parameters):
    model = get_session().get_service_model(service).operation_model(operation)
    validate_parameters(parameters, model.input_shape)


def test_slack(send):
    bodies = send("slack")
    # Fewer alerts are told in full, and none is cut.
    assert 1 <= bodies[0].count(b'"verbatim"') < 5
    for body in bodies:
        blocks = json.loads(body)["blocks"]
        texts = [each for block in blocks for each in block.get("elements") or [block["text"]]]
        assert len(body) <= 12_000 and len(blocks) <= 50
        assert all(1 <= len(each["text"]) <= 3_000 for each in texts)
        assert {(each["type"], *sorted(each.keys() - {"type", "text"})) for each in texts} <= {
            ("plain_text", "emoji"),
            ("mrkdwn", "verbatim"),
        }
        assert all(
            re.fullmatch(r"<https://[^<>| ]+\|\w+>", each["text"]) for each in texts if "verbatim" in each
        )


def test_dingtalk(send):
    for body in send("dingtalk"):
        assert len(body) <= 20_000
        assert json.loads(body)["text"]["content"].endswith(f"The dashboard {STACK} has them all.")


def test_sentry(send):
    for body in send("sentry"):
        _, item, payload, _ = body.split(b"\n")
        event = json.loads(payload)
        assert json.loads(item)["length"] == len(payload)
        assert (UUID(event["event_id"]).hex, UUID(event["event_id"]).version) == (event["event_id"], 4)
        assert all(len(value) < 200 and "\n" not in value for value in event["tags"].values())
        assert len(event["logentry"]["formatted"]) <= 8_192 and len(event["environment"]) <= 64


def test_sns(send):
    for request in send("sns"):
        assert len(request["Subject"]) < 100 and request["Subject"].isprintable()
        assert len(request["Message"].encode()) <= 262_144
        assert len(json.loads(request["Message"])["sms"]) <= 1_600
    as_botocore_takes("sns", "Publish", request)


def test_ses(send):
    for request in send("email"):
        mail = request["Content"]["Simple"]
        subject = mail["Subject"]["Data"]
        assert subject.isascii() and subject.isprintable()
        assert str(make_header(decode_header(subject))) == mail["Body"]["Text"]["Data"].partition("\n")[0]
    as_botocore_takes("sesv2", "SendEmail", request)


def test_an_address_for_which_ses_would_refuse_the_whole_message_is_none():
    addresses = ["a.b@c.example", ".a@c.example", "a..b@c.example", "a.@c.example", "é@c.example"]
    assert [each for each in addresses if re.fullmatch(names.EMAIL_PATTERN, each, re.ASCII)] == addresses[:1]
