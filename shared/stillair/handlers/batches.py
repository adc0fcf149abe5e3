"""Working through a batch of SQS messages, in which one that fails stops no other."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

# Handlers import this module first. Once pydantic is loaded, Powertools loads its parser's models too,
# which doubles what it adds to a cold start.
from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType
from aws_lambda_powertools.utilities.data_classes import SQSRecord

from stillair.handlers import LambdaEvent
from stillair.store.failures import reason_of, record_failures
from stillair.store.stack import Store


def handle_batch(
    store: Store,
    event: LambdaEvent,
    work: Callable[[SQSRecord], None],
    *,
    finish: Callable[[], Iterable[tuple[SQSRecord, Exception]]] = list,
    metric: str | None = None,
) -> Mapping[str, Any]:
    """The reply lists the messages that failed, which SQS delivers again.

    `finish` is called after the last message, and gives those that fail only then. `metric` counts the
    errors of `work`.
    """
    errors: dict[str, Exception] = {}

    def work_or_log(record: SQSRecord) -> None:
        try:
            work(record)
        except Exception as error:
            errors[record.message_id] = error
            fields = {"message_id": record.message_id, **(store.runtime.counted(metric) if metric else {})}
            store.runtime.log.exception(
                "A message failed", action="message_failed", error=reason_of(error), **fields
            )
            raise

    batch = BatchProcessor(EventType.SQS, raise_on_entire_batch_failure=False)
    with batch(event.get("Records", []), work_or_log):
        batch.process()
        for record, error in finish():
            errors[record.message_id] = error
            batch.failure_handler(record, (type(error), error, error.__traceback__))
    record_failures(store, errors)
    return batch.response()
