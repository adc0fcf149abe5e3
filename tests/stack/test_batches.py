"""What the handlers reply to a batch of SQS messages."""

import logging
from logging.handlers import BufferingHandler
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


def test_only_stillair_logs_a_failure_whatever_the_root_logger_takes(new_lab, caplog, monkeypatch):
    lab = new_lab(expect_errors=True)
    caplog.set_level(logging.DEBUG, "botocore")  # A test of the SDK may have raised it.
    caplog.set_level(logging.DEBUG)
    # Lambda's handler is on the root logger alone, and pytest's are on those that do not propagate too.
    lambdas = BufferingHandler(capacity=10_000)
    monkeypatch.setattr(logging.getLogger(), "handlers", [lambdas])

    assert failed_ids(lab, worker, only="hunter2") == ["only"]

    packages = {each.name.partition(".")[0] for each in lambdas.buffer}
    assert ("botocore" in packages, "aws_lambda_powertools" in packages) == (True, False)
    (logged,) = (each for each in lab.logs if each.get("action") == "message_failed")
    assert "hunter2" not in str(logged)
