"""The watchers that have a trigger, and how each is doing."""

from collections.abc import Iterable
from typing import Literal

from stillair.documents import Document, Instant
from stillair.errors import NotFoundError
from stillair.operations.dags.serialized import outlines
from stillair.operations.dags.state import all_heads
from stillair.operations.filling import filled
from stillair.operations.wording import suggestion
from stillair.records.dags import DagHead
from stillair.records.watchers import Watcher, watcher_key
from stillair.store.stack import Store


class WatcherView(Document):
    asset: str
    name: str
    # Watchers that share a trigger or a stream have the same id, state and log.
    id: str
    trigger: str
    # The DAGs that declare the watcher.
    dag_ids: list[str]
    queue: str
    interval: float
    # A watcher is "off" unless an unpaused DAG is scheduled on one of its assets.
    state: Literal["watching", "failing", "off"]
    error: str | None
    failures: int
    last_turn_at: Instant | None
    last_event_at: Instant | None
    # This is null during a turn.
    next_turn_at: Instant | None

    @property
    def trouble(self) -> str:
        turns = "its last turn" if self.failures == 1 else f"its last {self.failures:,} turns"
        return f"The watcher {self.name} of {self.asset} failed in {turns}. {self.error}"


def list_watchers(store: Store, heads: Iterable[DagHead] | None = None) -> list[WatcherView]:
    """List the watchers that these DAGs declare or, without `heads`, that any DAG does."""
    live = [head for head in (all_heads(store) if heads is None else heads) if not head.is_retired]
    found_dags = outlines(store, (head.version for head in live))
    declared = [
        (head.dag_id, each)
        for head in live
        for each in found_dags[head.version.dag_hash].dag.trigger_watchers
    ]
    found = store.db.read(watcher_key(each.id) for _, each in declared)
    views: dict[tuple[str, str, str], WatcherView] = {}
    for dag_id, each in declared:
        watcher = found.record(Watcher, watcher_key(each.id)) or Watcher(id=each.id)
        view = filled(
            WatcherView,
            each,
            watcher,
            dag_ids=[],
            state="off" if not watcher.watched else "failing" if watcher.failures else "watching",
            next_turn_at=watcher.due_at and watcher.next_turn_at if watcher.watched else None,
        )
        views.setdefault((each.asset, each.name, each.id), view).dag_ids.append(dag_id)
    return [views[key] for key in sorted(views)]


def find_watchers(store: Store, name: str) -> list[WatcherView]:
    """Find watchers by their name, their asset's name or their id. Those that share a log count once."""
    every = list_watchers(store)
    found = {each.id: each for each in every if name in (each.name, each.asset, each.id)}
    if not found:
        close = suggestion(name, [known for each in every for known in (each.name, each.asset)])
        raise NotFoundError(f"No published DAG has a watcher, or a watched asset, called {name!r}.{close}")
    return list(found.values())
