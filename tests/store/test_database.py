"""What real DynamoDB and SQS do and moto does not: lost replies, conflicts and partial batches."""

import json

import pytest
from botocore.exceptions import ClientError

from stillair.errors import UnreadableFormatError
from stillair.local.stack import LocalStack
from stillair.records.gates import Gate, gate_key
from stillair.records.items import Item, Write
from stillair.records.keys import Kind
from stillair.records.messages import Wake
from stillair.store.database import LostRaceError
from stillair.store.stack import Store


@pytest.fixture
def store():
    with LocalStack(deliver=False) as stack:
        yield Store(stack.runtime)


def intercept(monkeypatch, client, method, replacement):
    """Replace the next call alone. The replacement is given the real method and the request."""
    real, pending = getattr(client, method), [replacement]

    def once(**request):
        return pending.pop()(real, request) if pending else real(**request)

    monkeypatch.setattr(client, method, once)


def stored_gate(store, name="d"):
    return store.db.get(Gate, gate_key(name))


def test_of_two_writers_that_read_the_same_revision_one_loses_all_its_writes(store):
    store.db.commit(Gate(name="d").save())
    first, second = stored_gate(store), stored_gate(store)
    first.waiting = 1
    store.db.commit(first.save())

    with pytest.raises(LostRaceError):
        store.db.commit(second.save(), Gate(name="other").save())
    assert (stored_gate(store).waiting, stored_gate(store, "other")) == (1, None)


@pytest.mark.parametrize(("method", "names"), [("update_item", "d"), ("transact_write_items", "de")])
def test_a_write_that_the_sdk_sent_twice_is_recognised_by_its_token(store, monkeypatch, method, names):
    intercept(
        monkeypatch, store.runtime.client("dynamodb"), method, lambda real, it: real(**it) and real(**it)
    )
    gates = [Gate(name=name) for name in names]
    store.db.commit(*(gate.save() for gate in gates))
    assert stored_gate(store).revision == gates[0].revision != ""


def test_a_record_that_was_deleted_and_made_again_is_not_the_one_that_was_read(store):
    store.db.commit(Gate(name="d").save())
    stale = stored_gate(store)
    store.db.commit(stale.delete())
    store.db.commit(Gate(name="d").save())

    with pytest.raises(LostRaceError):
        store.db.commit(stale.save())


def test_a_transaction_conflict_is_tried_again_and_not_taken_for_a_lost_race(store, monkeypatch):
    def conflict(real, request):
        reasons = [{"Code": "None"}, {"Code": "TransactionConflict"}]
        reply = {"Error": {"Code": "TransactionCanceledException"}, "CancellationReasons": reasons}
        raise ClientError(reply, "TransactWriteItems")

    intercept(monkeypatch, store.runtime.client("dynamodb"), "transact_write_items", conflict)
    store.db.commit(Gate(name="d").save(), Gate(name="e").save())
    assert stored_gate(store, "e")


def test_unprocessed_keys_and_short_pages_are_followed_up(store, monkeypatch):
    client = store.runtime.client("dynamodb")
    store.db.commit(Gate(name="d").save())
    intercept(
        monkeypatch,
        client,
        "batch_get_item",
        lambda _, it: {"Responses": {}, "UnprocessedKeys": it["RequestItems"]},
    )
    assert stored_gate(store)

    owner = gate_key("d").owner
    empty_page = {"Items": [], "LastEvaluatedKey": {"pk": {"S": gate_key("d").pk}, "sk": {"S": "!"}}}
    intercept(monkeypatch, client, "query", lambda _, it: empty_page)
    assert len(list(store.db.items(Kind.GATE, owner, limit=1))) == 1


def test_entries_that_sqs_failed_are_sent_again(store, monkeypatch):
    def take_only_the_first(real, request):
        real(**request | {"Entries": request["Entries"][:1]})
        return {"Failed": [{"Id": entry["Id"], "Code": "InternalError"} for entry in request["Entries"][1:]]}

    sqs = store.runtime.client("sqs")
    intercept(monkeypatch, sqs, "send_message_batch", take_only_the_first)
    store.queues.wake(Wake(key=gate_key(name)) for name in "abc")

    reply = sqs.receive_message(QueueUrl=store.runtime.settings.queue_url("wake"), MaxNumberOfMessages=10)
    assert [Wake.from_body(message["Body"]).key for message in reply["Messages"]] == list(
        map(gate_key, "abc")
    )


def test_fields_from_a_newer_release_survive_a_rewrite(store):
    body = json.dumps({"name": "d", "added_later": {"a": 1}})
    store.db.commit(Write(gate_key("d"), None, [Item.body.set(body)]))
    gate = stored_gate(store)
    gate.waiting = 2
    store.db.commit(gate.save())

    assert stored_gate(store).model_extra == {"added_later": {"a": 1}}


def test_an_item_or_message_in_a_newer_format_is_refused(store):
    item = {"pk": {"S": gate_key("d").pk}, "sk": {"S": "-"}, "format": {"N": "99"}}
    store.runtime.client("dynamodb").put_item(TableName=store.runtime.settings.table("runs"), Item=item)

    with pytest.raises(UnreadableFormatError, match="format 99"):
        stored_gate(store)
    with pytest.raises(UnreadableFormatError):
        Wake.from_body('{"format": 99}')
