"""Alerts that have been sent or are on their way, and trying the channels."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from stillair import limits, names
from stillair.documents import Document, Instant
from stillair.errors import StillairError
from stillair.operations.filling import filled
from stillair.operations.wording import suggestion
from stillair.records.alerts import Alert, Outbox, PastAlertMessage, Trial, trial_key
from stillair.records.keys import Kind
from stillair.records.messages import Outgoing, Wake
from stillair.store.stack import Store

POLL_SECONDS = 0.25


class MessageView(Document):
    status: Literal["waiting", "retrying", "sent", "undelivered"]
    # When the message was sent or given up on, or is next to be tried.
    at: Instant | None
    channel: str
    # The addresses, if this is a task's own email.
    emails: list[str]
    error: str | None
    alerts: list[Alert]
    left_out: int


def latest_messages(store: Store, limit: int) -> list[MessageView]:
    """The messages that are on their way, and then those of the past, newest first."""
    views = []
    for outbox in store.db.records(Outbox, Kind.OUTBOX, ""):
        view = partial(filled, MessageView, at=outbox.send_at)
        if sending := outbox.sending:
            views.append(view(sending, outbox, status="retrying" if sending.error else "waiting"))
        if outbox.waiting:
            views.append(view(outbox, status="waiting", error=None, alerts=outbox.waiting))
    items = store.db.items(Kind.DISPATCH, "", ascending=False, limit=limit)
    for past in map(PastAlertMessage.from_item, items):
        status = "undelivered" if past.dispatch.error else "sent"
        views.append(filled(MessageView, past, past.dispatch, status=status))
    return views


def try_channels(
    store: Store, channels: Sequence[str], emails: Sequence[str], seconds: int
) -> dict[str, str | None]:
    """Have the notifier send a test through these channels, or all, and return each one's error."""
    for channel in channels:
        limits.check_id("channel's name", channel)
    started = start_trial(store, list(dict.fromkeys(channels)) or None, list(emails))
    trial = await_trial(store, started, seconds)
    if trial is None or trial.results is None:
        raise StillairError(f"The stack's notifier did not answer within {seconds} s. Run: stillair doctor")
    return trial.results | {
        name: f"The deployed stack has no such channel.{suggestion(name, trial.known_channels)}"
        for name in channels
        if name not in trial.known_channels
    }


def start_trial(store: Store, channels: list[str] | None, emails: list[str]) -> str:
    trial = Trial(id=store.runtime.token(), at=store.runtime.now(), channels=channels, emails=emails)
    store.db.commit(trial.put())
    store.queues.send([Outgoing(names.ALERTS_QUEUE, Wake(key=trial.key).to_body())])
    return trial.id


def await_trial(store: Store, trial_id: str, seconds: float) -> Trial | None:
    """None if the notifier has not answered in that time."""
    give_up_at = store.runtime.elapsed() + seconds
    while (trial := store.db.get(Trial, trial_key(trial_id))) and trial.results is None:
        if store.runtime.elapsed() >= give_up_at:
            # The trial is closed, so that a notifier which comes back sends no stale test.
            store.db.commit(trial.model_copy(update={"results": {}}).put())
            return None
        store.runtime.sleep(POLL_SECONDS)
    return trial
