"""`stillair events send`, with a file and without."""

import io
import json
import re

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from stillair import limits
from stillair.errors import StillairError
from stillair.operations.events.history import show_event
from stillair.operations.events.sending import read_events
from stillair.store.database import Database
from tests.operating import Desk

LINES = [
    '{"asset": "orders", "partition_key": "é\u2028a"}',
    '{"asset": "orders", "id": "mine"}',
    '{"asset": "a"}',
]
CLEAN = "\n".join(LINES) + "\n"
ORDERS = 'with DAG("make"): EmptyOperator(task_id="t", outlets=[Asset("orders", "s3://shop/orders")])'


def read(content):
    return [json.loads(line.body) for line in read_events(io.BytesIO(content), "f", "p")]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\ufeff\r\n" + CLEAN.replace("\n", " \r\n\t\r\n\r\n"),
    ],
)
def test_a_file_gives_the_same_events_however_it_was_saved(text):
    assert read(text.encode()) == [
        {"asset": "orders", "partition_key": "é\u2028a", "id": "p-1"},
        {"asset": "orders", "id": "mine"},
        {"asset": "a", "id": "p-3"},
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "line 1: this is not UTF-8"),
        (b'\xef\xbb\xbf{"asset": "a"}\r\n\r\n{"asset": "\xe9"}', "line 3: this is not UTF-8"),
        (b'\r\n{"asset": "a"},\r\n', "line 2: this is not JSON (Extra data, at column 15)"),
        (b'[\n{"asset": "a"}\n]', "line 1: this is not JSON"),
        (b"[" * 100_000, "line 1: this is not JSON"),
        (b'[{"asset": "a"}]', "line 1: Wrong content: it must be a JSON object"),
        (b'{"asset": "a"}\n{"asset": "a", "key": 1}', "line 2: key: no such field"),
        (
            b'{"asset": "a", "id": 1}\n{"asset": "b", "id": 1}',
            "line 2: the id '1' is that of another event (f, line 1)",
        ),
        (b"x\n" * 100_001, "100,001 events; the limit is 100,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_line_and_cause(content, message):
    with pytest.raises(StillairError, match=re.escape(message)):
        read(content)


def test_a_file_that_is_too_large_is_refused():
    with pytest.raises(StillairError, match="over 50 MB"):
        read(bytes(limits.INPUT_BYTES + 1))


def test_nothing_is_sent_until_all_is_known_to_be_good(new_lab, tmp_path, monkeypatch):
    lab = new_lab(execute=False)
    desk, file = Desk(lab), tmp_path / "events.jsonl"
    lab.publish(ORDERS)
    sent = []
    lab.stack.drop_messages = lambda queue, body: queue == "events" and sent.append(body)
    file.write_text('{"asset": "s3://shop/orders/"}\n\n{"asset": "ordres\\u001b"}\n')

    refusal = desk.refusal("events", "send", "--file", file)
    assert r"line 3: No published DAG names the asset 'ordres\x1b'. Did you mean 'orders'?" in refusal
    assert "each line gives its own" in desk.refusal("events", "send", "orders", "--file", file)
    assert "Give an ASSET, or --file" in desk.refusal("events", "send")
    assert sent == []

    warned = desk.invoke("events", "send", "order", "--json")
    assert (warned.exit_code, "Did you mean 'orders'?" in warned.stderr) == (0, True)
    unknown = json.loads(warned.stdout)["id"]
    piped = desk.invoke(
        "events", "send", "--file", "-", answer='{"asset": "orders", "id": "\\u001b[2J[red]"}'
    )
    lab.settle()
    assert r"\x1b[2J[red]" in piped.stdout
    assert [show_event(lab.store, each).status for each in (unknown, "\x1b[2J[red]")] == [
        "rejected",
        "delivered",
    ]

    def deny(*_, **__):
        raise ClientError({"Error": {"Code": "AccessDeniedException"}}, "Query")

    with lab.stack.paused(), monkeypatch.context() as as_a_producer:
        as_a_producer.setattr(Database, "records", deny)
        result = desk.invoke("events", "send", "--file", file)
    assert (result.exit_code, len(sent)) == (0, 4) and "names are not checked" in result.stderr


def test_entries_that_sqs_fails_are_sent_again_and_a_file_can_be_resumed(new_lab, monkeypatch):
    lab = new_lab(deliver=False)
    desk, call = Desk(lab), BaseClient._make_api_call
    arrived, failures_left = [], {"3": 1, "1050": 4}
    lab.stack.drop_messages = lambda queue, body: not arrived.append(json.loads(body))

    def fail_some(client, operation, request):
        if operation != "SendMessageBatch":
            return call(client, operation, request)
        taken, failed = [], []
        for entry in request["Entries"]:
            key = json.loads(entry["MessageBody"])["partition_key"]
            failures_left[key] = failures_left.get(key, 0) - 1
            (failed if failures_left[key] >= 0 else taken).append(entry)
        reply = call(client, operation, request | {"Entries": taken}) if taken else {}
        return reply | {"Failed": [{"Id": entry["Id"], "Code": "InternalError"} for entry in failed]}

    monkeypatch.setattr(BaseClient, "_make_api_call", fail_some)
    lines = "".join(json.dumps({"asset": "orders", "partition_key": number}) + "\n" for number in range(1105))
    command = ("events", "send", "--file", "-", "--no-check")

    first = desk.invoke(*command, answer=lines)
    assert first.exit_code == 2 and "Sent 1,000 of 1,105." in first.stderr
    assert "InternalError. At least 1,000 of 1,105 were sent" in first.stderr
    assert sorted(int(each["partition_key"]) for each in arrived) == [*range(1050), *range(1051, 1100)]

    again = desk.invoke(*command, "--id", re.search(r"--id (\S+),", first.stderr)[1], "--json", answer=lines)
    ids = json.loads(again.stdout)["ids"]
    assert {(each["id"], int(each["partition_key"])) for each in arrived} == set(
        zip(ids, range(1105), strict=True)
    )
