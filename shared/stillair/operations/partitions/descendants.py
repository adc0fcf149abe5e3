"""The partitions that were built from one, however far downstream."""

from collections.abc import Iterable
from functools import partial

from stillair import partitions
from stillair.actions.downstream import downstream_of
from stillair.documents import Document
from stillair.operations.partitions.records import read_places
from stillair.operations.partitions.states import Standing, State, keys_fed_by, standing_of
from stillair.operations.partitions.subjects import Subject
from stillair.records.events import Delivery
from stillair.records.keys import Kind
from stillair.records.staleness import PartitionRef
from stillair.store.stack import Store

MOST_DESCENDANTS = 200


class Parent(Document):
    dag_id: str
    partition_key: str


class Descendant(Document):
    dag_id: str
    partition_key: str
    state: State
    run_id: str | None
    have: int | None
    needed: int | None
    reason: str | None
    # The one through which it was found first. Null for one that took the partition's own events.
    parent: Parent | None


def descendants_of(
    store: Store, children: Iterable[PartitionRef], origin: PartitionRef | None = None
) -> tuple[list[Descendant], bool]:
    """Nearest first and each once, and whether there are more than the limit."""
    level: dict[PartitionRef, PartitionRef | None] = dict.fromkeys(sorted(children))
    found: list[Descendant] = []
    seen = {origin, *level}
    while level:
        places = list(level)[: MOST_DESCENDANTS - len(found)]
        made = read_places(store, places)
        for place, each in made.items():
            if standing := standing_of(store, place.partition_key, each):
                found.append(_descendant(standing, level[place]))
        if len(places) < len(level):
            return found, True
        runs = {place: each.run for place, each in made.items() if each.run}
        broods = store.runtime.parallel([partial(downstream_of, store, run, None) for run in runs.values()])
        level = {}
        for place, brood in zip(runs, broods, strict=True):
            level |= dict.fromkeys(sorted(brood.places - seen), place)
            seen |= brood.places
    return found, False


def waiting_among(store: Store, places: Iterable[PartitionRef]) -> list[Descendant]:
    made = read_places(store, sorted(places)[:MOST_DESCENDANTS])
    standings = (standing_of(store, place.partition_key, each) for place, each in made.items())
    return [_descendant(each, None) for each in standings if each and each.state is State.WAITING]


def _descendant(standing: Standing, parent: PartitionRef | None) -> Descendant:
    fields = standing.model_dump(include=set(Descendant.model_fields))
    return Descendant(**fields, parent=Parent(**parent._asdict()) if parent else None)


def takers_of(deliveries: Iterable[Delivery]) -> set[PartitionRef]:
    return {
        PartitionRef(each.dag_id, each.downstream_key)
        for each in deliveries
        if each.outcome == "admitted" and each.downstream_key and not each.has_moved
    }


def deliveries_of(store: Store, event_ids: Iterable[str]) -> list[Delivery]:
    def read(event_id: str) -> list[Delivery]:
        return list(store.db.records(Delivery, Kind.DELIVERY, event_id))

    return [
        each for found in store.runtime.parallel([partial(read, id) for id in event_ids]) for each in found
    ]


def likely_takers_of(store: Store, subject: Subject, key: str) -> set[PartitionRef]:
    """For a key whose events have expired, or are yet to come: where the built-in mappers send it."""
    places = set[PartitionRef]()
    for form in subject.consumers:
        mapper = form.assets and form.assets.mapper_for(subject.name, subject.assets[0].uri)
        if mapper and not partitions.holds_user_code(mapper):
            places |= {
                PartitionRef(form.dag_id, each) for each in keys_fed_by(partitions.from_form(mapper), key)
            }
    return places
