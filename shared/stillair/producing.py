"""`send_event`, for producers written in Python. It loads neither the SDK nor, until it must, boto3."""

import os
import re
import sys
import uuid
from datetime import date
from typing import TYPE_CHECKING, Any

from stillair import names
from stillair.documents import digest
from stillair.errors import NotFoundError, StillairError
from stillair.events.bodies import EventBody

if TYPE_CHECKING:
    from stillair.sdk.assets.assets import Asset


def send_event(
    asset: "str | Asset",
    partition_key: str | None = None,
    *,
    partition_date: date | str | None = None,
    extra: dict[str, Any] | None = None,
    id: str | None = None,
    stack: str | None = None,
    queue_url: str | None = None,
    client: Any = None,
    session: Any = None,
) -> str:
    """Send an event for an asset, given by name or URI, and return its id.

    It goes to the events queue at `queue_url`, or to that of `stack`, which defaults to $STILLAIR_STACK.
    `client` is boto3's for SQS; without one, `session` or boto3's default session makes it.

    Events with the same `id` count once. Without one, boto3's retries count once, and so do a task's.
    A body that the stack could not read raises `ValueError`, and nothing is sent.

    So does an `extra` that would not arrive as it is: one with NaN, a date, a Decimal, a set, bytes or a key
    that is not text. Whether the asset exists is not checked, since a producer's role cannot see that.

    A stack's name costs one more request, and works within one account. For many events, give a `client`. A
    task needs no argument or permission for its own stack, and after a clear its events count anew.
    """
    if stack is not None and queue_url is not None:
        raise StillairError("Give send_event a stack or a queue_url, not both.")
    if client is not None and session is not None:
        raise StillairError("Give send_event a client or a session, not both.")
    fields = {"partition_key": partition_key, "partition_date": partition_date, "extra": extra, "id": id}
    event = EventBody.from_fields({"asset": getattr(asset, "name", asset), **fields})
    event.id = event.id or _id_within_task(event) or str(uuid.uuid4())
    body = event.to_body()
    stack = os.environ.get("STILLAIR_STACK") if stack is None else stack
    if not (queue_url or stack):
        raise StillairError("send_event needs a stack: give stack= or queue_url=, or set $STILLAIR_STACK.")
    sqs = _local_client(stack, queue_url) or client or _new_client(session, queue_url)
    sqs.send_message(QueueUrl=queue_url or _find_queue(sqs, stack or ""), MessageBody=body)
    return event.id


def _id_within_task(event: EventBody) -> str | None:
    """An id that is the same in each retry of a task, and new after a clear, which makes its data anew."""
    contexts = sys.modules.get("stillair.sdk.execution.context")
    try:
        ti = contexts.get_current_context()["ti"] if contexts else None
    except (RuntimeError, KeyError):
        return None
    if ti is None:
        return None
    # A clear raises `max_tries`. The start tells a run from a deleted one that had its id.
    turn = (ti.dag_id, ti.run_id, ti.request.run_started_at, ti.task_id, ti.map_index, ti.max_tries)
    return f"task-{digest(*map(str, turn), event.to_body())}"


def _local_client(stack: str | None, queue_url: str | None) -> Any:
    """A task whose own clients reach a real account still sends to its local stack."""
    if not (endpoint := os.environ.get(names.ENDPOINT_VARIABLE)):
        return None
    from stillair.stack_session import local_session

    is_own = queue_url.startswith(f"{endpoint}/") if queue_url else stack == os.environ.get("STILLAIR_STACK")
    return session.client("sqs") if is_own and (session := local_session()) else None


def _new_client(session: Any, queue_url: str | None) -> Any:
    import boto3

    region = re.match(r"https://sqs\.([a-z0-9-]+)\.amazonaws\.", queue_url or "")
    return (session or boto3).client("sqs", region_name=region[1] if region else None)


def _find_queue(sqs: Any, stack: str) -> str:
    queue = names.resource(stack, names.EVENTS_QUEUE)
    # A task is told where its own stack's queues are, and may not ask.
    prefix = os.environ.get("STILLAIR_QUEUE_URL_PREFIX")
    if prefix and stack == os.environ.get("STILLAIR_STACK"):
        return prefix + queue
    try:
        return str(sqs.get_queue_url(QueueName=queue)["QueueUrl"])
    except sqs.exceptions.QueueDoesNotExist:
        raise NotFoundError(
            f"There is no Stillair stack called {stack!r} at {sqs.meta.endpoint_url}. Check its name, and "
            "the AWS profile and region. For a stack in another account, give queue_url=."
        ) from None
