"""What the watchers of an asset that a DAG waits for are doing."""

from stillair.operations.events.watchers import WatcherView, list_watchers
from stillair.operations.why.causes import Cause, Code
from stillair.operations.why.commands import suggest
from stillair.operations.why.inquiry import Inquiry
from stillair.operations.why.needs import Need
from stillair.records.dags import DagHead


def watcher_causes(inquiry: Inquiry, need: Need, heads: list[DagHead]) -> list[Cause]:
    """`heads` are those of the DAGs that name the asset. A watcher's events have no key."""
    watchers = list_watchers(inquiry.store, heads) if need.partition.partition_key is None else []
    return [_cause(inquiry, need, each) for each in watchers if each.asset == need.asset]


def _cause(inquiry: Inquiry, need: Need, watcher: WatcherView) -> Cause:
    subject = f"The watcher {watcher.name} of {watcher.asset}"
    if watcher.state == "failing":
        message = watcher.trouble
    elif watcher.state == "off":
        message = f"{subject} is off, as no unpaused DAG is scheduled on that asset."
    elif watcher.last_event_at:
        message = f"{subject} gave its last event at {inquiry.when(watcher.last_event_at)}."
    else:
        message = f"{subject} has given no event yet."
    return Cause(
        code=Code.WATCHER_FAILING if watcher.state == "failing" else Code.WATCHER,
        subject=need.subject,
        message=message,
        until=watcher.next_turn_at,
        details={"watcher": watcher.name, **watcher.model_dump(include={"asset", "state", "error"})},
        commands=suggest("inspect", "Read its log", "watchers logs", watcher.name),
    )
