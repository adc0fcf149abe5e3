"""Answering `stillair doctor`, which wakes the scheduler itself and through each queue's worker."""

from stillair.records.health import ProbeAnswer
from stillair.records.messages import Wake
from stillair.release import library_digest
from stillair.scheduler.agenda import Agenda


def answer_probe(agenda: Agenda, wake: Wake) -> None:
    release = agenda.store.runtime.cached("release", library_digest)
    agenda.store.db.commit(ProbeAnswer(id=wake.key.owner, at=agenda.now(), release=release).put())
