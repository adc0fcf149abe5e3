"""The asset events that a task reads: `triggering_asset_events` and `inlet_events`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pydantic_core import to_jsonable_python

from stillair.engine.instances import UNMAPPED, split_name
from stillair.engine.tries import TaskServices
from stillair.events.assets import AssetEvent, AssetSelector
from stillair.sdk.assets.assets import Asset, AssetAlias, AssetRef, SingleAsset, asset_from
from stillair.sdk.authoring.values import as_utc_time, checked_count

if TYPE_CHECKING:
    from stillair.sdk.models.dag_run import DagRun
    from stillair.sdk.models.task_instance import StoredInstance

Value = TypeVar("Value")

_DUMPED = (
    *("id", "timestamp", "extra", "partition_key"),
    *("source_dag_id", "source_run_id", "source_task_id", "source_map_index"),
)
_DUMPED_OF_A_RUN = (
    *("dag_id", "run_id", "state", "logical_date", "start_date", "end_date"),
    *("data_interval_start", "data_interval_end", "partition_key"),
)


class Event:
    """An asset event as task code sees it. With no source task, it came from outside."""

    def __init__(self, stored: AssetEvent, services: TaskServices) -> None:
        source = stored.source
        self.id = stored.id
        self.asset = self.dataset = asset_from(stored.asset)
        self.timestamp = stored.timestamp
        self.extra = stored.extra
        self.partition_key = stored.partition_key
        self.partition_date = as_utc_time("partition_date", stored.partition_date)
        self.source_aliases = [AssetAlias(name) for name in stored.aliases]
        self.source_dag_id = source.dag_id if source else None
        self.source_run_id = source.run_id if source else None
        # An event from Stillair's first release has a mapped instance's name as its task's id.
        task_id, index = split_name(source.task_id) if source else (None, UNMAPPED)
        self.source_task_id = task_id
        self.source_map_index = max(index, source.map_index) if source else UNMAPPED
        self.uri = self.asset.uri
        self._services = services

    @cached_property
    def source_dag_run(self) -> DagRun | None:
        from stillair.sdk.models.dag_run import DagRun

        dag_id, run_id = self.source_dag_id, self.source_run_id
        return DagRun(dag_id, run_id, services=self._services) if dag_id and run_id else None

    @cached_property
    def source_task_instance(self) -> StoredInstance | None:
        from stillair.sdk.models.task_instance import SourceInstance

        run, task_id = self.source_dag_run, self.source_task_id
        return SourceInstance.in_run(run, task_id, self.source_map_index) if run and task_id else None

    @cached_property
    def created_dagruns(self) -> list[DagRun]:
        from stillair.sdk.models.dag_run import DagRun

        return [DagRun.as_read(run, self._services) for run in self._services.runs_fed_by(self.id)]

    def model_dump(self, *, mode: str = "python") -> dict[str, Any]:
        """The event as a dict, with the keys that Airflow gives it."""
        runs = [{name: getattr(run, name) for name in _DUMPED_OF_A_RUN} for run in self.created_dagruns]
        fields = {name: getattr(self, name) for name in _DUMPED} | {
            "asset": {name: getattr(self.asset, name) for name in ("name", "uri", "group", "extra")},
            "created_dagruns": runs,
        }
        return dict(to_jsonable_python(fields)) if mode == "json" else fields

    def __repr__(self) -> str:
        return (
            f"<Event {self.asset.name} key={self.partition_key!r} at {self.timestamp} extra={self.extra!r}>"
        )


def identities(key: object) -> list[tuple[str, str]]:
    """The ways in which an asset, a reference or an alias can be recognised, the surest first."""
    if isinstance(key, AssetAlias):
        return [("alias", key.name)]
    if not isinstance(key, Asset | AssetRef):
        raise TypeError(f"Events are found by Asset, Asset.ref or AssetAlias, and {key!r} is none of those.")
    return [(field, vars(key)[field]) for field in ("name", "uri") if field in vars(key)]


class AssetIndex:
    """Finds which of some assets is meant, whether it is given as an asset, by name or by URI."""

    def __init__(self, members: Iterable[SingleAsset]) -> None:
        self.members: list[SingleAsset] = []
        self._by_identity: dict[tuple[str, str], SingleAsset] = {}
        for member in members:
            self.add(member)

    def add(self, member: SingleAsset) -> None:
        if self.find(member) is None:
            self.members.append(member)
            self._by_identity.update(dict.fromkeys(identities(member), member))

    def find(self, key: SingleAsset) -> SingleAsset | None:
        for identity in identities(key):
            member = self._by_identity.get(identity)
            # Two assets with different names are different, whatever their URIs.
            is_other = isinstance(key, Asset) and isinstance(member, Asset) and key.name != member.name
            if member is not None and not is_other:
                return member
        return None

    def resolve(self, key: SingleAsset, services: TaskServices) -> SingleAsset | None:
        """Only the stack knows whether a name and a URI are of the same asset."""
        if (member := self.find(key)) or not isinstance(key, AssetRef):
            return member
        found = services.find_asset(key.to_selector())
        return self.find(asset_from(found)) if found else None


class ByAsset(Mapping[SingleAsset, Value]):
    """Templates cannot build an `Asset`, so they look one up through these methods."""

    def for_asset(self, *, name: str | None = None, uri: str | None = None) -> Value:
        return self[Asset(name, uri) if name and uri else Asset.ref(name=name or "", uri=uri or "")]

    def for_asset_alias(self, *, name: str) -> Value:
        return self[AssetAlias(name)]

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class TriggeringEvents(ByAsset[list[Event]]):
    """The events that the run consumed, oldest first, under their assets and their aliases."""

    def __init__(self, services: TaskServices, other_run: tuple[str, ...] = ()) -> None:
        self._services = services
        # This is a DAG id and a run id, or empty for the run that the task is in.
        self.other_run = other_run

    @cached_property
    def events(self) -> list[Event]:
        return [Event(stored, self._services) for stored in self._services.triggering_events(*self.other_run)]

    @cached_property
    def _grouped(self) -> tuple[AssetIndex, dict[SingleAsset | None, list[Event]]]:
        index = AssetIndex([])
        groups: dict[SingleAsset | None, list[Event]] = {}
        for event in self.events:
            for key in (event.asset, *event.source_aliases):
                index.add(key)
                groups.setdefault(index.find(key), []).append(event)
        return index, groups

    def __getitem__(self, key: SingleAsset) -> list[Event]:
        index, groups = self._grouped
        return groups.get(index.find(key), [])

    def __contains__(self, key: object) -> bool:
        return isinstance(key, SingleAsset) and bool(self[key])

    def __iter__(self) -> Iterator[SingleAsset]:
        return iter(self._grouped[0].members)

    def __str__(self) -> str:
        return str(dict(self))


class EventHistory(Sequence[Event]):
    """One inlet's past events, oldest first. Nothing is fetched until it is read."""

    def __init__(self, selector: AssetSelector, services: TaskServices) -> None:
        self._selector = selector
        self._services = services
        self._query: dict[str, Any] = {"after": None, "before": None, "ascending": True, "limit": None}
        self._events: list[Event] | None = None

    def after(self, after: str | datetime) -> Self:
        return self._narrowed(after=as_utc_time("after", after))

    def before(self, before: str | datetime) -> Self:
        return self._narrowed(before=as_utc_time("before", before))

    def ascending(self, ascending: bool = True) -> Self:
        return self._narrowed(ascending=ascending)

    def limit(self, limit: int) -> Self:
        return self._narrowed(limit=checked_count("limit", limit, 1))

    def partition_key(self, key: str) -> Self:
        return self._narrowed(partition_key=key)

    def _narrowed(self, **changes: Any) -> Self:
        self._query.update(changes)
        self._events = None
        return self

    def _fetch(self, **changes: Any) -> list[Event]:
        events = self._services.past_events(self._selector, **self._query | changes)
        return [Event(stored, self._services) for stored in events]

    def _all(self) -> list[Event]:
        if self._events is None:
            self._events = self._fetch()
        return self._events

    def __getitem__(self, position: Any) -> Any:
        # The latest event is the usual question, and its cost must not grow with the asset's history.
        if position == -1 and self._events is None and self._query["limit"] is None:
            return self._fetch(ascending=not self._query["ascending"], limit=1)[0]
        return self._all()[position]

    def __bool__(self) -> bool:
        return bool(self._fetch(limit=1) if self._events is None else self._events)

    def __len__(self) -> int:
        return len(self._all())


class InletEvents(ByAsset[EventHistory]):
    def __init__(self, inlets: list[SingleAsset], services: TaskServices) -> None:
        self._inlets = inlets
        self._index = AssetIndex(inlets)
        self._services = services

    def __getitem__(self, key: SingleAsset | int) -> EventHistory:
        inlet = self._inlets[key] if isinstance(key, int) else self._index.resolve(key, self._services)
        if inlet is None:
            raise KeyError(f"{key!r} is not an inlet of this task. Add it to inlets=.")
        return EventHistory(inlet.to_selector(), self._services)

    def __iter__(self) -> Iterator[SingleAsset]:
        return iter(self._inlets)
