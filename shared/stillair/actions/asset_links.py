"""Keeping the table of which DAGs name which assets, buckets and triggers in step with their forms."""

from collections.abc import Iterator
from functools import partial

from stillair.engine.serialized import SerializedDag
from stillair.events.assets import AssetSelector
from stillair.records.dags import AssetLink, bucket_owner, link_owner
from stillair.records.keys import Key
from stillair.records.watchers import trigger_owner
from stillair.store.stack import Store

CONTENT = ("assets", "consumes", "watchers")


def links_of(dag: SerializedDag | None) -> dict[Key, AssetLink]:
    links: dict[str, AssetLink] = {}
    for selector, consumes in _selectors(dag) if dag else ():
        asset = selector.asset
        for label in (asset.name, asset.uri) if asset else (selector.label,):
            owner = link_owner(label, is_alias=selector.alias is not None)
            link = links.setdefault(owner, AssetLink(owner=owner, dag_id=dag.dag_id if dag else ""))
            link.consumes |= consumes
            if asset and all(known.name != asset.name for known in link.assets):
                link.assets = [*link.assets, asset]
    for watcher in dag.watchers if dag else ():
        owner = bucket_owner(watcher.bucket)
        link = links.setdefault(owner, AssetLink(owner=owner, dag_id=dag.dag_id if dag else ""))
        link.watchers = [*link.watchers, watcher]
    for each in dag.trigger_watchers if dag else ():
        owner = trigger_owner(each.id)
        links[owner] = AssetLink(owner=owner, dag_id=dag.dag_id if dag else "")
    return {link.key: link for link in links.values()}


def widen_links(store: Store, old: SerializedDag | None, new: SerializedDag) -> None:
    """Before the head changes: make the links serve both forms, so that no event finds neither."""
    links, old_links = links_of(new), links_of(old)
    for key, link in links.items():
        if earlier := old_links.get(key):
            link.consumes |= earlier.consumes
            link.watchers = link.watchers + [each for each in earlier.watchers if each not in link.watchers]
    _write(store, links, [])


def narrow_links(store: Store, old: SerializedDag | None, new: SerializedDag | None) -> None:
    """After the head has changed: drop what only the old form needed."""
    links = links_of(new)
    _write(store, links, [key for key in links_of(old) if key not in links])


def _write(store: Store, links: dict[Key, AssetLink], unneeded: list[Key]) -> None:
    found = store.db.read([*links, *unneeded])
    writes = [AssetLink.from_item(found[key]).delete() for key in unneeded if key in found]
    for key, link in links.items():
        stored = found.record(AssetLink, key)
        if stored is None or any(getattr(stored, name) != getattr(link, name) for name in CONTENT):
            link.replace(stored)
            writes.append(link.save())
    store.runtime.parallel([partial(store.db.commit, write) for write in writes])


def _selectors(dag: SerializedDag) -> Iterator[tuple[AssetSelector, bool]]:
    if dag.assets:
        yield from ((selector, True) for selector in dag.assets.condition.selectors())
    for task in dag.tasks:
        yield from ((selector, False) for selector in (*task.outlets, *task.inlets))
