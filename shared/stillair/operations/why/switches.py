"""What an operator has turned off: a DAG that is paused or removed, and a stack on hold."""

from stillair.engine.claims import PARALLELISM
from stillair.operations.why.causes import Cause, Code, Subject
from stillair.operations.why.commands import suggest
from stillair.operations.why.inquiry import Inquiry
from stillair.operations.why.wording import counted
from stillair.records.events import Delivery, missed_by

MISSED_COUNTED = 100


def removed(inquiry: Inquiry, dag_id: str) -> list[Cause]:
    head = inquiry.head(dag_id)
    if not head.is_retired:
        return []
    message = (
        f"The DAG is gone from {head.source}, so it gets no new runs. "
        f"Put it back in {head.version.file}, and publish."
    )
    commands = suggest("fix", "Restore its last version", "dags rollback", dag_id, to=head.version.number)
    details = {"source": head.source, "file": head.version.file}
    subject = Subject(dag_id=dag_id)
    return [Cause(code=Code.REMOVED, subject=subject, message=message, details=details, commands=commands)]


def paused(inquiry: Inquiry, dag_id: str) -> list[Cause]:
    if not inquiry.head(dag_id).is_paused:
        return []
    missed = [] if inquiry.is_brief else missed_deliveries(inquiry, dag_id)
    cause = Cause(
        code=Code.PAUSED,
        subject=Subject(dag_id=dag_id),
        message="The DAG is paused, so it starts no run and no task.",
        details={"missed_events": len(missed)},
        commands=suggest("fix", "Unpause it", "dags unpause", dag_id),
    )
    if reason := inquiry.head(dag_id).pause_reason:
        cause.message += f" {reason}"
        cause.details["reason"] = reason
    if missed:
        cause.message += f" It has missed {_missed_in_words(inquiry, missed)}."
        cause.commands = [
            *suggest("fix", "Unpause it, with those", "dags unpause", dag_id, replay=True),
            *suggest("override", "Or without them", "dags unpause", dag_id, no_replay=True),
        ]
    return [cause]


def missed_while_paused(inquiry: Inquiry, dag_id: str) -> list[Cause]:
    """For a DAG that has been unpaused since."""
    missed = [] if inquiry.head(dag_id).is_paused else missed_deliveries(inquiry, dag_id)
    if not missed:
        return []
    cause = Cause(
        code=Code.EVENTS_MISSED,
        subject=Subject(dag_id=dag_id),
        message=f"While it was paused it missed {_missed_in_words(inquiry, missed)}.",
        details={"event_ids": [each.event_id for each in missed]},
        commands=suggest("fix", "Replay them", "events replay", dag_id, missed=True),
    )
    return [cause]


def on_hold(inquiry: Inquiry) -> list[Cause]:
    if not inquiry.gate(PARALLELISM).is_held:
        return []
    message, commands = "The stack is on hold, so no task starts.", suggest("fix", "End the hold", "release")
    return [Cause(code=Code.ON_HOLD, subject=None, message=message, commands=commands)]


def missed_deliveries(inquiry: Inquiry, dag_id: str) -> list[Delivery]:
    """The oldest."""

    def read() -> list[Delivery]:
        keys = inquiry.db.listed("partitions", missed_by(dag_id), limit=MISSED_COUNTED)
        return [each for each in inquiry.db.get_all(Delivery, keys) if each.outcome == "missed"]

    return inquiry.once(missed_by(dag_id), read)


def _missed_in_words(inquiry: Inquiry, missed: list[Delivery]) -> str:
    first = ", the first" * (len(missed) > 1)
    return f"{counted(len(missed), 'event', MISSED_COUNTED)}{first} at {inquiry.when(missed[0].at)}"
