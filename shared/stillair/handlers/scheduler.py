"""The scheduler function, invoked by the tick, the sweep, the survey, the events queue and the wake queue."""

from typing import Any

from stillair import names
from stillair.handlers.lambda_types import (
    LambdaContext,
    LambdaEvent,
    batch_reply,
    first_message_id,
    seconds_left,
    sender_of,
)
from stillair.records.assets import AssetDirectory
from stillair.records.keys import Key
from stillair.records.messages import Wake
from stillair.runtime import Runtime
from stillair.scheduler.agenda import Agenda, log_error
from stillair.scheduler.duties import DUTIES
from stillair.scheduler.events.intake import take_in
from stillair.scheduler.retention.sweep import sweep
from stillair.scheduler.survey import survey
from stillair.scheduler.tick import note_tick, tick
from stillair.store.stack import Store

# New work starts in this share of the invocation's time. The rest is for finishing and passing on.
WORKING_SHARE = 1 / 3
CHORES = {"sweep": sweep, "survey": survey}


def handle(event: LambdaEvent, context: LambdaContext, *, runtime: Runtime) -> dict[str, Any]:
    store = Store(runtime)
    agenda = Agenda(store, DUTIES, seconds_left(context) * WORKING_SHARE)
    directory = AssetDirectory(store)
    events_queue = names.resource(runtime.settings.stack, names.EVENTS_QUEUE)
    failed: dict[str, Exception] = {}
    woken: dict[str, Key] = {}
    chore = CHORES.get(event.get("kind", ""))
    is_tick = not chore and "Records" not in event
    if chore:
        chore(store)
    elif is_tick:
        tick(agenda)
    for record in event.get("Records", []):
        message_id = record["messageId"]
        try:
            if record["eventSourceARN"].endswith(f":{events_queue}"):
                take_in(agenda, directory, first_message_id(record), record["body"], sender_of(record))
            else:
                wake = Wake.from_body(record["body"])
                woken[message_id] = wake.key
                agenda.add(wake)
        except Exception as error:
            log_error(store, "A message failed", "message_failed", error, message_id=message_id)
            failed[message_id] = error
    agenda.work()
    if is_tick:
        note_tick(agenda)
    failed |= {message_id: agenda.failed[key] for message_id, key in woken.items() if key in agenda.failed}
    return batch_reply(store, failed)
