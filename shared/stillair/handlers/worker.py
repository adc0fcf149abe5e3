"""The worker function, invoked by one task queue."""

from typing import Any

from stillair.handlers.lambda_types import LambdaContext, LambdaEvent, handle_batch, seconds_left
from stillair.records.messages import JobMessage
from stillair.runtime import Runtime
from stillair.store.stack import Store
from stillair.worker.jobs import work_on


def handle(event: LambdaEvent, context: LambdaContext, *, runtime: Runtime) -> dict[str, Any]:
    store = Store(runtime)
    return handle_batch(
        store,
        event,
        JobMessage,
        lambda job: work_on(store, job, seconds_left(context), context.log_stream_name),
    )
