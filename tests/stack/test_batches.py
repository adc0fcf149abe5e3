"""What the handlers reply to a batch of SQS messages."""

from types import SimpleNamespace

from stillair.handlers import notifier, scheduler, worker
from stillair.store.failures import Failure, failure_key

CONTEXT = SimpleNamespace(get_remaining_time_in_millis=lambda: 29_000, log_stream_name="stream")


def failed_ids(lab, handler, **bodies):
    records = [
        {"messageId": name, "body": body, "eventSourceARN": "arn:wake"} for name, body in bodies.items()
    ]
    reply = handler.handle({"Records": records}, CONTEXT, runtime=lab.stack.runtime)
    return [each["itemIdentifier"] for each in reply["batchItemFailures"]]


def test_a_batch_that_fails_wholly_is_answered_item_by_item_with_stored_reasons(new_lab):
    lab = new_lab(expect_errors=True)
    for handler in (notifier, scheduler, worker):
        ids = [f"{handler.__name__}-{number}" for number in (1, 2)]
        assert failed_ids(lab, handler, **dict.fromkeys(ids, "no JSON")) == ids
        assert [each.message_id for each in lab.store.db.get_all(Failure, list(map(failure_key, ids)))] == ids
