"""Sending a step's OpenLineage events, in order."""

from dataclasses import dataclass
from datetime import timedelta

from stillair.errors import StillairError
from stillair.notifier.receivers import JSON, Receiver, as_json
from stillair.notifier.sending import LEASE
from stillair.records.alerts import LineageBatch
from stillair.records.keys import Key
from stillair.records.logs import SKEW
from stillair.store.database import LostRaceError
from stillair.store.stack import Store

# The waits between tries double up to the longest, so the last comes about 90 minutes after the first.
TRIES = 10
FIRST_WAIT, LONGEST_WAIT = timedelta(minutes=1), timedelta(minutes=15)
# No further event is sent after this many of the function's 60 seconds.
SENDING_SECONDS = 30
SLOW_SECONDS = 2
USUAL_PATH = "api/v1/lineage"


@dataclass
class _Outage:
    """After a slow failure the endpoint is left alone for a while, or one that hangs would hold up alerts."""

    until: float = float("-inf")
    error: str = ""


def send_lineage(store: Store, key: Key) -> None:
    batch, runtime = store.db.get(LineageBatch, key), store.runtime
    if batch is None or batch.send_at > runtime.now() + SKEW:
        return
    batch.tries, batch.send_at = batch.tries + 1, runtime.now() + LEASE
    try:
        store.db.commit(batch.save())
    except LostRaceError:
        return  # Another notifier has it.
    events = store.blobs.value(batch.events)
    error = (
        _post(store, batch, events)
        if batch.tries <= TRIES
        else "The notifier was stopped as it sent the events."
    )
    if batch.sent == len(events) or (error and batch.tries >= TRIES):
        store.db.commit(batch.delete())
    else:
        wait = min(FIRST_WAIT * 2 ** (batch.tries - 1), LONGEST_WAIT) if error else timedelta()
        batch.tries, batch.send_at = batch.tries if error else 0, runtime.now() + wait
        store.db.commit(batch.save())
        store.queues.send(batch.messages(runtime.now()))
    if error and batch.tries in (1, TRIES, TRIES + 1):
        run = events[0]["run"]["facets"]["stillair"]
        action = "lineage_retried" if batch.tries == 1 else "lineage_dropped"
        facts = {"channel": "lineage", "dag_id": run["dag_id"], "run_id": run["run_id"], "reason": error}
        runtime.log.warning("Lineage events were not delivered", extra={"action": action, **facts})


def _post(store: Store, batch: LineageBatch, events: list[object]) -> str | None:
    """Moves the batch's count on. Returns why it stopped short, unless that was for lack of time."""
    runtime, endpoint = store.runtime, store.monitoring.lineage
    outage, started_at = runtime.cached("lineage outage", _Outage), runtime.elapsed()
    if endpoint is None:
        return "The stack's settings no longer have [lineage]."
    if runtime.now().timestamp() < outage.until:
        return outage.error
    try:
        receiver = Receiver(runtime, endpoint.connection)
        path = str(receiver.connection.get_extra_dejson().get("endpoint", USUAL_PATH)).lstrip("/")
        headers = JSON | ({"Authorization": f"Bearer {receiver.password}"} if receiver.password else {})
        while batch.sent < len(events) and runtime.elapsed() - started_at < SENDING_SECONDS:
            receiver.post(f"{receiver.base_url()}/{path}", as_json(events[batch.sent]), headers)
            batch.sent += 1
    except StillairError as error:
        if runtime.elapsed() - started_at > SLOW_SECONDS:
            outage.until, outage.error = (runtime.now() + FIRST_WAIT).timestamp(), str(error)
        return str(error)
    return None
