"""The scheduler's part in an alert's way: from its notice to the outboxes. The notifier does the sending."""

from stillair.engine.monitoring import TASK_EMAIL
from stillair.records.alerts import Addressed, LineageBatch, Notice, Outbox, outbox_key
from stillair.records.keys import Kind
from stillair.records.messages import Wake
from stillair.scheduler.agenda import Agenda


def post_notice(agenda: Agenda, wake: Wake) -> None:
    store = agenda.store
    notice = store.db.get(Notice, wake.key)
    if notice is None:
        return
    posts = [
        (channel, emails, each.alert)
        for each in map(Addressed.model_validate, store.blobs.value(notice.alerts))
        for channel, emails in _destinations(each)
    ]
    found = store.db.read(outbox_key(channel, emails) for channel, emails, _ in posts)
    outboxes = {key: Outbox.from_item(item) for key, item in found.items()}
    as_read = {key: outbox.send_at for key, outbox in outboxes.items()}
    for channel, emails, alert in posts:
        outboxes.setdefault(outbox_key(channel, emails), Outbox(channel=channel, emails=emails)).add(alert)
    store.db.commit(notice.delete(), *(outbox.save() for outbox in outboxes.values()))
    moved = (outbox for key, outbox in outboxes.items() if outbox.send_at != as_read.get(key))
    store.queues.send(letter for outbox in moved for letter in outbox.letters(agenda.now()))


def call_notifier(agenda: Agenda, wake: Wake) -> None:
    """The item's own message to the notifier was lost, or its time was too far off for one."""
    db = agenda.store.db
    if due := db.get(Outbox, wake.key) if wake.key.kind is Kind.OUTBOX else db.get(LineageBatch, wake.key):
        agenda.store.queues.send(due.letters(agenda.now()))


def _destinations(addressed: Addressed) -> list[tuple[str, list[str]]]:
    named: list[tuple[str, list[str]]] = [(channel, []) for channel in addressed.channels]
    return [*named, (TASK_EMAIL, addressed.emails)] if addressed.emails else named
