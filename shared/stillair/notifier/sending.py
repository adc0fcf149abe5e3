"""Emptying an outbox: claim a message, send it, and note how that went."""

from datetime import timedelta
from functools import partial

from stillair.engine.monitoring import QUIET_MINUTES
from stillair.notifier.channels import channel_named, deliver
from stillair.records.alerts import GAP, Dispatch, Outbox, PastDispatch
from stillair.records.keys import Key
from stillair.records.logs import SKEW
from stillair.store.stack import Store

# Longer than the function's timeout.
LEASE = timedelta(seconds=75)
# The waits between them double from `GAP`, so the last is a quarter of an hour after the first.
TRIES = 6
UNHEARD = "The notifier was stopped while it waited for the receiver."


def send_next(store: Store, key: Key) -> None:
    outbox = store.db.until_won(partial(_claim, store, key))
    if outbox is None or outbox.sending is None:
        return
    dispatch, channel = outbox.sending, channel_named(store, outbox.channel, outbox.emails)
    error = deliver(store, channel, dispatch) if dispatch.tries <= TRIES else dispatch.error or UNHEARD
    store.db.until_won(partial(_note_outcome, store, key, dispatch, error))
    first, runtime = dispatch.alerts[0], store.runtime
    fields = {"channel": outbox.channel, **first.model_dump(include={"dag_id", "run_id", "task_id"})}
    if error is None:
        runtime.log.info("Alert sent", extra={"action": "alert_sent", **fields})
    elif dispatch.tries < TRIES:
        runtime.log.warning("An alert will be sent again", action="alert_retried", reason=error, **fields)
    else:
        fields |= runtime.counted("AlertsUndelivered")
        runtime.log.warning("An alert was given up on", action="alert_undelivered", reason=error, **fields)


def _claim(store: Store, key: Key) -> Outbox | None:
    """A try is counted before it is made, so that one which never returns counts too."""
    outbox, now = store.db.get(Outbox, key), store.runtime.now()
    if outbox is None or outbox.send_at is None or outbox.send_at > now + SKEW:
        return None
    now = max(now, outbox.send_at)
    channel = channel_named(store, outbox.channel, outbox.emails)
    quiet = timedelta(minutes=channel.quiet_minutes if channel else QUIET_MINUTES)
    dispatch = outbox.sending or outbox.take_ready(store.runtime.token(), now, quiet)
    dispatch.tries += 1
    outbox.not_before = now + LEASE
    store.db.commit(outbox.save())
    return outbox


def _note_outcome(store: Store, key: Key, sent: Dispatch, error: str | None) -> None:
    outbox, now = store.db.get(Outbox, key), store.runtime.now()
    if outbox is None or outbox.sending is None or outbox.sending.id != sent.id:
        return
    outbox.sending.error, writes = error, []
    if error and sent.tries < TRIES:
        outbox.not_before = now + GAP * 2 ** (sent.tries - 1)
    else:
        past = PastDispatch(at=now, channel=outbox.channel, emails=outbox.emails, dispatch=outbox.sending)
        outbox.sending, outbox.not_before, writes = None, now + GAP, [past.put()]
    store.db.commit(outbox.save(), *writes)
    store.queues.send(outbox.letters(now))
