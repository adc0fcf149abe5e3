"""The audit log: recording a change that is asked for through the API, and finding those of the past."""

from collections.abc import Callable, Sequence
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from stillair.documents import JsonObject
from stillair.store.audit_log import LAST_NUMBER, SCHEDULER, AuditLog, Change
from stillair.store.stack import Store

__all__ = ["LAST_NUMBER", "SCHEDULER", "Change", "OpenEntry", "find_changes", "read_change"]


class OpenEntry:
    """An entry is stored before its change, so that no change is made without one."""

    def __init__(self, store: Store, user: str, operation: str, asked: JsonObject) -> None:
        self._log, self._runtime = AuditLog(store), store.runtime
        self._change = Change(number=0, at=store.runtime.now(), user=user, operation=operation)
        self._change.describe(asked)
        self._log.begin(self._change)

    def end(self, status: int | None, facts: JsonObject) -> None:
        change, dag_ids = self._change, facts.get("changed_dags")
        change.status = status
        change.describe(facts)
        fields = change.model_dump(mode="json", exclude={"at", "details"}, exclude_none=True)
        self._runtime.log.info("A change was asked for", extra={"action": "api_change", **fields})
        try:
            self._log.end(change, map(str, dag_ids) if isinstance(dag_ids, list) else ())
        except (BotoCoreError, ClientError):
            # The change has been made, so the caller must still get its reply.
            self._runtime.log.warning("A change's outcome was not stored", action="outcome_not_stored")


def find_changes(
    store: Store,
    choose: Callable[[list[int]], Sequence[int]],
    owner: str | None,
    event: str | None,
    **wanted: Any,
) -> tuple[list[Change], int]:
    """`choose` gets the numbers of the entries that match, newest first, and picks those to read.

    `wanted` has the other filters of `AuditLog.find`. The result has those entries, and how many match.
    """
    log = AuditLog(store)
    numbers = log.find(user=owner, operation=event, **wanted)
    return log.read(choose(numbers)), len(numbers)


def read_change(store: Store, number: int) -> Change | None:
    return AuditLog(store).get(number)
