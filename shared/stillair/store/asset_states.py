"""`asset_state_store`: values that tasks keep on an asset, across runs and DAGs."""

from pydantic import JsonValue

from stillair.records.items import Record, Write
from stillair.records.keys import Key, Kind, part
from stillair.store.stack import Store


def state_key(asset: str, name: str) -> Key:
    return Key(Kind.STATE, part(asset), name)


class AssetState(Record):
    asset: str
    name: str
    value: JsonValue

    @property
    def key(self) -> Key:
        return state_key(self.asset, self.name)


def read_state(store: Store, asset: str, name: str) -> JsonValue:
    found = store.db.get(AssetState, state_key(asset, name))
    return found.value if found else None


def write_state(store: Store, asset: str, name: str | None, value: JsonValue) -> None:
    """The last write wins. A value of None removes the entry, and a name of None all of the asset's."""
    if name is not None and value is not None:
        store.db.commit(AssetState(asset=asset, name=name, value=value).put())
        return
    keys = (
        [state_key(asset, name)] if name else [each.key for each in store.db.items(Kind.STATE, part(asset))]
    )
    for key in keys:
        store.db.commit(Write(key, None, deletes=True))
