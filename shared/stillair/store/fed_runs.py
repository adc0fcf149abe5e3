"""The runs that events went into."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from stillair import limits
from stillair.records.contents import consumed_events
from stillair.records.deliveries import Delivery
from stillair.records.keys import Key, Kind
from stillair.records.partitions import Firing, firing_key
from stillair.records.runs import Run, run_key
from stillair.store.stack import Store


class FedRun(NamedTuple):
    run: Run
    # The event is the newest of those that the run took.
    is_newest_event: bool


def runs_fed_by(store: Store, event_ids: Sequence[str]) -> dict[str, list[FedRun]]:
    """The runs that took each event, by its id. Only an event's first few consumers and keys are read."""
    keys = store.runtime.parallel([partial(_firings_of, store, event_id) for event_id in event_ids])
    firings = store.db.get_all(Firing, list(dict.fromkeys(chain(*keys))))
    run_keys = {firing.key: run_key(firing.dag_id, firing.run_id) for firing in firings}
    runs = store.db.get_all(Run, list(run_keys.values()))
    newest = store.runtime.parallel([partial(_newest_event_of, store, run) for run in runs])
    found = {run.key: (run, event_id) for run, event_id in zip(runs, newest, strict=True)}

    def fed(event_id: str, firing_keys: list[Key]) -> list[FedRun]:
        made = (found[run_keys[key]] for key in firing_keys if run_keys.get(key) in found)
        return [FedRun(run, newest_id == event_id) for run, newest_id in made]

    return {event_id: fed(event_id, each) for event_id, each in zip(event_ids, keys, strict=True)}


def _firings_of(store: Store, event_id: str) -> list[Key]:
    items = store.db.items(Kind.DELIVERY, event_id, limit=limits.RUNS_SHOWN_PER_EVENT)
    return [
        firing_key(each.dag_id, each.downstream_key, each.firing)
        for each in map(Delivery.from_item, items)
        if each.firing is not None
    ]


def _newest_event_of(store: Store, run: Run) -> str | None:
    events = consumed_events(store, run.facts.dag_id, run.events_taken) if run.events_taken else []
    return events[-1].id if events else None
