"""Watchers on a stack that has to come to rest: they take turns when asked, and none by the clock."""

from collections.abc import Callable

from stillair.folders.reports import Problem
from stillair.operations.dags.state import all_heads, read_head
from stillair.operations.events.watchers import list_watchers
from stillair.scheduler.watchers import ask_for_turns
from stillair.store.stack import Store

# One that fires whenever it runs would never let the stack rest.
MOST_TURNS = 10


class Watchers:
    def __init__(self, store: Store) -> None:
        """Make it after publishing, before any message is delivered."""
        self._store, self._heads = store, all_heads(store)
        self._last = {each.id: each.last_event_at for each in list_watchers(store, self._heads)}
        self._ask(0)

    @property
    def exist(self) -> bool:
        return bool(self._last)

    def drain(self, settle: Callable[[], None]) -> list[Problem]:
        """Until none has fired, since what a run does may give any of them more. Returns warnings."""
        if not self.exist:
            return []
        for _ in range(MOST_TURNS):
            self._ask(1)
            settle()
            watchers = list_watchers(self._store, self._heads)
            firing = [each for each in watchers if each.last_event_at != self._last[each.id]]
            self._last = {each.id: each.last_event_at for each in watchers}
            if not firing:
                break
        endless = f"still fired in the last of {MOST_TURNS} turns, and got no more."
        messages = [(each, each.trouble) for each in watchers if each.state == "failing"]
        messages += [(each, f"The watcher {each.name} of {each.asset} {endless}") for each in firing]
        return [
            Problem(
                file=read_head(self._store, each.dag_ids[0]).version.file,
                message=text,
                dag_id=each.dag_ids[0],
            )
            for each, text in messages
        ]

    def _ask(self, turns: int) -> None:
        for watcher_id in self._last:
            ask_for_turns(self._store, watcher_id, turns)
