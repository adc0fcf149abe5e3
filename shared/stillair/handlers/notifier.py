"""The notifier function, invoked by the alerts queue."""

from collections.abc import Mapping
from typing import Any

from aws_lambda_powertools.utilities.data_classes import SQSRecord

from stillair.handlers import LambdaContext, LambdaEvent
from stillair.handlers.batches import handle_batch
from stillair.notifier.lineage import send_lineage
from stillair.notifier.sending import send_next, try_channels
from stillair.records.keys import Kind
from stillair.records.messages import Wake
from stillair.runtime import Runtime
from stillair.store.stack import Store

DUTIES = {Kind.OUTBOX: send_next, Kind.TRIAL: try_channels, Kind.LINEAGE: send_lineage}


def handle(event: LambdaEvent, context: LambdaContext, *, runtime: Runtime) -> Mapping[str, Any]:
    store = Store(runtime)

    def send(record: SQSRecord) -> None:
        key = Wake.from_body(record.body).key
        DUTIES[key.kind](store, key)

    return handle_batch(store, event, send)
