"""The notifier function, invoked by the alerts queue."""

from typing import Any

from stillair.handlers.lambda_types import LambdaContext, LambdaEvent, handle_batch
from stillair.notifier.lineage import send_lineage
from stillair.notifier.sending import send_next, try_channels
from stillair.records.keys import Kind
from stillair.records.messages import Wake
from stillair.runtime import Runtime
from stillair.store.stack import Store

DUTIES = {Kind.OUTBOX: send_next, Kind.TRIAL: try_channels, Kind.LINEAGE: send_lineage}


def handle(event: LambdaEvent, context: LambdaContext, *, runtime: Runtime) -> dict[str, Any]:
    store = Store(runtime)
    return handle_batch(store, event, Wake, lambda wake: DUTIES[wake.key.kind](store, wake.key))
