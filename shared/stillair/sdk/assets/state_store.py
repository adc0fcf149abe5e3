"""`asset_state_store`: values that tasks keep on an asset, such as a watermark, across runs and DAGs."""

from functools import cached_property
from typing import Any

from stillair import exact_json, limits
from stillair.engine.tries import TaskServices
from stillair.errors import NotFoundError
from stillair.sdk.aliases import in_a_thread
from stillair.sdk.assets.assets import Asset, AssetAlias, AssetRef, SingleAsset
from stillair.sdk.assets.events import AssetIndex


class AssetStateStore:
    """One asset's state. Each change is stored at once, whatever becomes of the task."""

    def __init__(self, asset: Asset | AssetRef, services: TaskServices) -> None:
        self._asset, self._services = asset, services

    @cached_property
    def _name(self) -> str:
        selector = self._asset.to_selector()
        found = self._services.find_asset(selector) if selector.uri else None
        return found.name if found else selector.label

    def get(self, key: str, default: Any = None) -> Any:
        limits.check_id("state key", key)
        value = self._services.asset_state(self._name, key)
        return default if value is None else value

    def set(self, key: str, value: Any) -> None:
        limits.check_id("state key", key)
        if value is None:
            raise ValueError(f"The state {key!r} cannot be None. Use delete({key!r}).")
        checked = exact_json.checked(f"state {key!r}", value, limits.ASSET_STATE_BYTES)
        self._services.set_asset_state(self._name, key, checked)

    def delete(self, key: str) -> None:
        limits.check_id("state key", key)
        self._services.set_asset_state(self._name, key, None)

    def clear(self) -> None:
        self._services.set_asset_state(self._name, None, None)

    aget, aset, adelete, aclear = map(in_a_thread, (get, set, delete, clear))


class AssetStateStores(AssetStateStore):
    """The stores of a task's inlets and outlets. If the task has one asset, this is also its store."""

    def __init__(self, assets: list[SingleAsset], services: TaskServices) -> None:
        self._index = AssetIndex(each for each in assets if not isinstance(each, AssetAlias))
        self._services = services

    def __getitem__(self, key: Asset | AssetRef) -> AssetStateStore:
        member = self._index.resolve(key, self._services)
        if not isinstance(member, Asset | AssetRef):
            raise KeyError(
                f"{key!r} is not an asset among this task's inlets and outlets. Add it to inlets=."
            )
        return AssetStateStore(member, self._services)

    @cached_property
    def _name(self) -> str:
        members: list[Any] = self._index.members
        if not members:
            raise NotFoundError("The task's inlets and outlets are all aliases. Add the asset to inlets=.")
        if len(members) > 1:
            raise ValueError(
                f"The task has {len(members)} assets among its inlets and outlets. "
                "Choose one with asset_state_store[asset]."
            )
        return self[members[0]]._name
