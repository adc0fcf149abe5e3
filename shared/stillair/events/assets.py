"""Assets, their events, and the conditions that schedules put on them."""

from collections.abc import Callable, Iterator
from typing import Literal
from urllib.parse import parse_qsl, urlencode, urlsplit, urlunsplit

from stillair.documents import Document, Instant, JsonObject
from stillair.errors import DefinitionError


def normalize_uri(uri: str) -> str:
    """Give each address one spelling, with no password. A plain name or an `x-` scheme stays as written."""
    parts = urlsplit(uri)
    if not parts.scheme or parts.scheme.startswith("x-"):
        return uri
    if parts.scheme == "airflow":
        raise DefinitionError("Airflow keeps the URI scheme 'airflow' for itself. Choose another.")
    host = parts.netloc.rpartition("@")[2] if parts.password else parts.netloc
    query = urlencode(sorted(parse_qsl(parts.query)))
    return urlunsplit((parts.scheme, host, parts.path.rstrip("/") or "/", query, ""))


class SerializedAsset(Document):
    name: str
    uri: str
    group: str = "asset"
    extra: JsonObject = {}


class EventSource(Document):
    """The task that emitted an event."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1
    # The depth of a run that this event starts. `engine/loops.py` slows a loop of runs by it.
    depth: int = 0


class AssetEvent(Document):
    id: str
    asset: SerializedAsset
    timestamp: Instant
    partition_key: str | None = None
    partition_date: Instant | None = None
    extra: JsonObject = {}
    source: EventSource | None = None
    # The aliases through which a task emitted it.
    aliases: list[str] = []


class AssetSelector(Document):
    """An `Asset`, an `Asset.ref` or an `AssetAlias`. Exactly one field is set."""

    asset: SerializedAsset | None = None
    name: str | None = None
    uri: str | None = None
    alias: str | None = None

    @property
    def label(self) -> str:
        return self.asset.name if self.asset else self.name or self.uri or self.alias or ""

    def selects(self, name: str, uri: str, aliases: list[str]) -> bool:
        if self.asset:
            return self.asset.name == name
        return self.name == name or self.uri == uri or self.alias in aliases


class Condition(Document):
    """One selector, or `&` (all) or `|` (any) over other conditions."""

    operator: Literal["one", "all", "any"]
    selector: AssetSelector | None = None
    parts: list["Condition"] = []

    def selectors(self) -> Iterator[AssetSelector]:
        if self.selector:
            yield self.selector
        for part in self.parts:
            yield from part.selectors()

    def holds(self, is_met: Callable[[AssetSelector], bool]) -> bool:
        if self.selector:
            return is_met(self.selector)
        combine = all if self.operator == "all" else any
        return combine(part.holds(is_met) for part in self.parts)

    def requires(self, asset: SerializedAsset) -> bool:
        """Whether the condition cannot hold without this asset."""
        return not self.holds(lambda each: not each.selects(asset.name, asset.uri, []))

    def unmet(self, is_met: Callable[[AssetSelector], bool]) -> Iterator[AssetSelector]:
        """The selectors that keep the condition from holding."""
        if self.holds(is_met):
            return
        if self.selector:
            yield self.selector
        for part in self.parts:
            yield from part.unmet(is_met)

    def __str__(self) -> str:
        if self.selector:
            return self.selector.label
        words = [str(part) if part.selector else f"({part})" for part in self.parts]
        return (" & " if self.operator == "all" else " | ").join(words)
