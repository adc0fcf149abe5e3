"""The minute tick, which finds what is overdue and sets the near timers; and the scheduler's heartbeat.

The tick queries the due index's shards side by side: four in the runs table, four in the partitions table
and one in the dags table. A timer is meant to fire on time, and a check only repairs.
"""

from stillair.records.health import Heartbeat, ProbeAnswer
from stillair.records.items import TICK_LOOKAHEAD
from stillair.records.messages import Wake, outgoing_timer, outgoing_wake
from stillair.release import library_digest
from stillair.scheduler.agenda import Agenda

# The tick handles the oldest items itself, so that a stack moves on even while its wake queue is broken.
# The rest are spread over other invocations.
HANDLED_BY_THE_TICK = 25


def tick(agenda: Agenda) -> None:
    now = agenda.now()
    entries = agenda.store.db.due(now + TICK_LOOKAHEAD)
    overdue = [Wake(key=key) for due, key in entries if due.at <= now]
    for wake in overdue[:HANDLED_BY_THE_TICK]:
        agenda.add(wake)
    messages = [outgoing_wake(wake) for wake in overdue[HANDLED_BY_THE_TICK:]]
    for due, key in entries:
        if due.is_timer and due.at > now:
            messages += outgoing_timer(Wake(key=key), due.at, now)
    agenda.store.queues.send(messages)


def note_tick(agenda: Agenda) -> None:
    """Call this last, so that the heartbeat shows a tick that got through its work, and cannot stop one."""
    store = agenda.store
    store.db.commit(Heartbeat(at=agenda.now(), can_be_suspended=True).put())
    store.runtime.log.info("Tick", extra={"action": "tick", **store.runtime.counted("Ticks")})


def answer_probe(agenda: Agenda, wake: Wake) -> None:
    """`stillair doctor` wakes the scheduler itself, and through each queue's worker."""
    release = agenda.store.runtime.cached("release", library_digest)
    agenda.store.db.commit(ProbeAnswer(id=wake.key.owner, at=agenda.now(), release=release).put())
