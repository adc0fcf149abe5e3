"""The audit log: recording a change that is asked for through the API, and finding those of the past."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from botocore.exceptions import BotoCoreError, ClientError

from stillair.documents import JsonObject
from stillair.store.audit_log import LAST_NUMBER, SCHEDULER, AuditLog, Change
from stillair.store.stack import Store

__all__ = ["LAST_NUMBER", "SCHEDULER", "Change", "find_changes", "read_change", "recording"]


@contextmanager
def recording(
    store: Store, user: str, operation: str, asked: JsonObject, facts: JsonObject
) -> Iterator[Change]:
    """Store the entry first, so that no change is made without one, and afterwards how it ended.

    The block sets the entry's status, and adds to `facts` whatever it learns.
    """
    log, runtime = AuditLog(store), store.runtime
    change = Change(number=0, at=runtime.now(), user=user, operation=operation)
    change.describe(asked)
    log.begin(change)
    try:
        yield change
    finally:
        change.describe(facts)
        fields = change.model_dump(mode="json", exclude={"at", "details"}, exclude_none=True)
        runtime.log.info("A change was asked for", extra={"action": "api_change", **fields})
        dag_ids = facts.get("changed_dags")
        try:
            log.end(change, map(str, dag_ids) if isinstance(dag_ids, list) else ())
        except (BotoCoreError, ClientError):
            # The change has been made, so the caller must still get its reply.
            runtime.log.warning("A change's outcome was not stored", action="outcome_not_stored")


def find_changes(
    store: Store,
    choose: Callable[[list[int]], Sequence[int]],
    dag_id: str | None,
    run_id: str | None,
    owner: str | None,
    event: str | None,
    after: datetime | None,
    before: datetime | None,
    task_id: str | None = None,
) -> tuple[list[Change], int]:
    """`choose` gets the numbers of the entries that match, newest first, and picks those to read.

    The result has those entries, and how many match.
    """
    log = AuditLog(store)
    numbers = log.find(dag_id, after, before, run_id=run_id, task_id=task_id, user=owner, operation=event)
    return log.read(choose(numbers)), len(numbers)


def read_change(store: Store, number: int) -> Change | None:
    return AuditLog(store).get(number)
