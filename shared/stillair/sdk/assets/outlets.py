"""The asset events that a task emits, and `outlet_events`, through which it describes them."""

import json
import logging
from collections.abc import Iterable, Iterator
from typing import Any

from stillair import limits
from stillair.engine.tries import Emission, TaskServices
from stillair.errors import LimitError
from stillair.sdk.assets.assets import Asset, AssetAlias, AssetRef, Metadata, SingleAsset, checked_extra
from stillair.sdk.assets.events import AssetIndex, ByAsset

_log = logging.getLogger(__name__)


class OutletEvent:
    """What a task says about one outlet."""

    def __init__(self, key: SingleAsset) -> None:
        self.key = key
        self.extra: dict[str, Any] = {}
        self.partition_keys: set[str] = set()
        self.asset_alias_events: list[Metadata] = []

    def add(self, asset: Asset | AssetRef, extra: dict[str, Any] | None = None) -> None:
        """Emit an event for an asset through this alias."""
        if not isinstance(asset, Asset | AssetRef):
            raise TypeError(f"add() takes an Asset or an Asset.ref, and {asset!r} is neither.")
        if isinstance(self.key, AssetAlias):
            self.asset_alias_events.append(Metadata(asset, dict(extra or {}), self.key))
        else:
            _log.warning("add() has no effect on %r, which is not an AssetAlias.", self.key)

    def add_partitions(self, keys: str | Iterable[str]) -> None:
        """Emit one event for each of these keys, in place of one with the run's own key."""
        if isinstance(self.key, AssetAlias):
            raise TypeError("An AssetAlias cannot take partition keys. Make the asset itself an outlet.")
        self.partition_keys.update([_checked_key(key) for key in ([keys] if isinstance(keys, str) else keys)])


class OutletEvents(ByAsset[OutletEvent]):
    def __init__(self, outlets: list[SingleAsset], services: TaskServices) -> None:
        self._index = AssetIndex(outlets)
        self._services = services
        self._events: dict[SingleAsset, OutletEvent] = {}

    def __getitem__(self, key: SingleAsset) -> OutletEvent:
        outlet = self._index.resolve(key, self._services) or key
        return self._events.setdefault(outlet, OutletEvent(outlet))

    def __iter__(self) -> Iterator[SingleAsset]:
        return iter(self._events)

    def record(self, metadata: Metadata) -> None:
        if metadata.alias is None or self._index.find(metadata.asset):
            self[metadata.asset].extra.update(metadata.extra)
        if metadata.alias is not None:
            self[metadata.alias].add(metadata.asset, metadata.extra)

    def emissions(self, outlets: list[SingleAsset]) -> list[Emission]:
        """`outlets` is asked for again because a task may add to them while it runs."""
        declared = AssetIndex(outlets)
        for key in self._events:
            if declared.find(key) is None:
                _log.warning("No event is emitted for %r, which is not among this task's outlets.", key)
        return emissions_of([self._events.get(outlet) or OutletEvent(outlet) for outlet in declared.members])


def emissions_of(events: list[OutletEvent]) -> list[Emission]:
    direct = [event for event in events if not isinstance(event.key, AssetAlias)]
    through_aliases = _through_aliases(added for event in events for added in event.asset_alias_events)
    count = len(through_aliases) + sum(len(event.partition_keys) or 1 for event in direct)
    if count > limits.EVENTS_PER_TASK:
        raise LimitError(
            f"The task emits {count:,} asset events; the limit is {limits.EVENTS_PER_TASK:,}. "
            "Split them over several tasks."
        )
    return [emission for event in direct for emission in _direct(event)] + through_aliases


def _direct(event: OutletEvent) -> list[Emission]:
    target = event.key.to_selector()
    extra = checked_extra(f"event for {target.label!r}", event.extra)
    keys = sorted(map(_checked_key, event.partition_keys))
    return [Emission(target=target, partition_key=key, extra=extra) for key in keys or (None,)]


def _through_aliases(added: Iterable[Metadata]) -> list[Emission]:
    """The same asset and extra through several aliases is one event."""
    emissions: dict[tuple[str, str], Emission] = {}
    for metadata in added:
        target = metadata.asset.to_selector()
        extra = checked_extra(f"event for {target.label!r}", metadata.extra)
        identity = (target.label, json.dumps(extra, sort_keys=True))
        emission = emissions.setdefault(identity, Emission(target=target, extra=extra))
        if metadata.alias and metadata.alias.name not in emission.aliases:
            emission.aliases = [*emission.aliases, metadata.alias.name]
    return list(emissions.values())


def _checked_key(key: object) -> str:
    if not isinstance(key, str) or not key.strip():
        raise ValueError(
            f"The partition key {limits.shorten(repr(key), 80)} is not usable. Give text that is not blank."
        )
    limits.check_id("partition key", key)
    return key
