"""The launcher function, invoked by one Fargate queue and by the rule on its stopped tasks."""

from collections.abc import Mapping
from typing import Any

from stillair.handlers import LambdaContext, LambdaEvent
from stillair.handlers.batches import handle_batch
from stillair.launcher import Fargate, launch, message_of, note_stop
from stillair.records.messages import JobMessage
from stillair.runtime import Runtime
from stillair.store.stack import Store


def handle(event: LambdaEvent, context: LambdaContext, *, runtime: Runtime) -> Mapping[str, Any]:
    store = Store(runtime)
    if "detail" in event:
        if message := message_of(store, event["detail"]):
            note_stop(store, message, event["detail"])
        return {}
    fargate = Fargate(store)
    return handle_batch(
        store, event, lambda record: launch(store, fargate, JobMessage.from_body(record.body))
    )
