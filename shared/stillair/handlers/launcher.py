"""The launcher function, invoked by one Fargate queue and by the rule on its stopped tasks."""

from functools import partial
from typing import Any

from stillair.handlers.lambda_types import LambdaContext, LambdaEvent, handle_batch
from stillair.launcher import Fargate, FargateQueue, launch, message_of, note_stop
from stillair.records.messages import JobMessage
from stillair.runtime import Runtime
from stillair.store.stack import Store


def handle(event: LambdaEvent, context: LambdaContext, *, runtime: Runtime) -> dict[str, Any]:
    store = Store(runtime)
    if "detail" in event:
        if message := message_of(store, event["detail"]):
            note_stop(store, message, event["detail"])
        return {}
    return handle_batch(
        store, event, JobMessage, partial(launch, store, Fargate(store, FargateQueue.from_environment()))
    )
