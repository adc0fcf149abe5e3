"""The minute tick: it finds what is overdue, and sets the timers that end before the next tick."""

from stillair.records.health import Heartbeat
from stillair.records.items import TICK_LOOKAHEAD
from stillair.records.messages import Wake, outgoing_timer, outgoing_wake
from stillair.scheduler.agenda import Agenda

# The oldest are handled here, so that a stack moves on even while its wake queue is broken.
# The rest are spread over other invocations.
HANDLED_BY_THE_TICK = 25


def tick(agenda: Agenda) -> None:
    now = agenda.now()
    entries = agenda.store.db.due(now + TICK_LOOKAHEAD)
    overdue = [Wake(key=key) for due, key in entries if due.at <= now]
    for wake in overdue[:HANDLED_BY_THE_TICK]:
        agenda.add(wake)
    letters = [outgoing_wake(wake) for wake in overdue[HANDLED_BY_THE_TICK:]]
    for due, key in entries:
        if due.is_timer and due.at > now:
            letters += outgoing_timer(Wake(key=key), due.at, now)
    agenda.store.queues.send(letters)


def note_tick(agenda: Agenda) -> None:
    """Last, so that it shows a tick that got through its work, and cannot stop one."""
    store = agenda.store
    store.db.commit(Heartbeat(at=agenda.now()).put())
    store.runtime.log.info("Tick", extra={"action": "tick", **store.runtime.counted("Ticks")})
