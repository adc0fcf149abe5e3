"""Assets, the other ways to name them, and conditions over them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Unpack

from stillair import exact_json, limits
from stillair.errors import DefinitionError
from stillair.events.assets import AssetSelector, Condition, SerializedAsset, normalize_uri
from stillair.sdk.authoring.arguments import ASSET_ARGUMENTS
from stillair.sdk.authoring.values import as_list
from stillair.sdk.templating.templates import TextInside

if TYPE_CHECKING:
    from stillair.sdk.typed import keywords


def _checked_text(what: str, value: object) -> str:
    value = str(value) if isinstance(value, TextInside) else value
    if not isinstance(value, str) or not value.strip():
        raise DefinitionError(f"The {what} is {value!r}. Give text that is not blank.")
    return value


def _within_limits(what: str, value: str) -> str:
    limits.check_id(what, value)
    return value


class BaseAsset:
    """Anything that a DAG can be scheduled on."""

    def to_condition(self) -> Condition:
        raise NotImplementedError

    # The next four methods are Airflow 2's.

    def iter_datasets(self) -> Iterator[tuple[str, Asset]]:
        return iter({each.uri: each for each in self.members() if isinstance(each, Asset)}.items())

    def iter_dataset_aliases(self) -> Iterator[AssetAlias]:
        return (each for each in self.members() if isinstance(each, AssetAlias))

    def evaluate(self, statuses: Mapping[str, bool]) -> bool:
        return statuses.get(getattr(self, "uri", ""), False)

    def as_expression(self) -> Any:
        return getattr(self, "uri", None) or {"alias": getattr(self, "name", None)}

    def members(self) -> Iterator[BaseAsset]:
        yield self

    def __and__(self, other: BaseAsset) -> AssetAll:
        return AssetAll(self, other)

    def __or__(self, other: BaseAsset) -> AssetAny:
        return AssetAny(self, other)


class SingleAsset(BaseAsset):
    """An asset, a reference or an alias: what an inlet or an outlet can be."""

    def to_selector(self) -> AssetSelector:
        raise NotImplementedError

    def to_condition(self) -> Condition:
        return Condition(operator="one", selector=self.to_selector())


class Asset(SingleAsset):
    """Data that tasks update and DAGs wait for. Its name and its URI each default to the other."""

    asset_type: ClassVar[str] = "asset"
    access_control: AssetAccessControl | None

    def __init__(
        self,
        name: str | None = None,
        uri: str | dict[str, Any] | None = None,
        *,
        group: str | None = None,
        extra: dict[str, Any] | None = None,
        watchers: Any = None,
        **others: Unpack[keywords.ForAsset],
    ) -> None:
        ASSET_ARGUMENTS.apply(self, others)
        self.watchers = as_list(watchers)
        if isinstance(uri, dict):
            # Airflow 2's signature is Dataset(uri, extra).
            uri, extra = None, uri
        self.name = _checked_text("asset name", uri if name is None else name)
        if self.name in ("self", "context"):
            raise DefinitionError(f"@asset functions use the name {self.name!r}. Give the asset another.")
        self.uri = normalize_uri(_checked_text("asset URI", name if uri is None else uri))
        self.group = self.asset_type if group is None else group
        self.extra = {} if extra is None else extra

    @staticmethod
    def ref(*, name: str = "", uri: str = "") -> AssetRef:
        """Stands for an asset that is defined elsewhere."""
        if bool(name) == bool(uri):
            raise DefinitionError("Asset.ref() takes either name= or uri=. Give exactly one.")
        return AssetNameRef(name) if name else AssetUriRef(normalize_uri(uri))

    def to_selector(self) -> AssetSelector:
        serialized = SerializedAsset(
            name=_within_limits("asset name", self.name),
            uri=_within_limits("asset URI", self.uri),
            group=self.group,
            extra=checked_extra(f"asset {self.name!r}", self.extra),
        )
        return AssetSelector(asset=serialized)

    def serialize(self) -> dict[str, Any]:
        return {"name": self.name, "uri": self.uri, "group": self.group, "extra": self.extra}

    @staticmethod
    def deserialize(data: dict[str, Any], version: int) -> Asset:
        return Asset(**data)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Asset) and self.serialize() == other.serialize()

    def __hash__(self) -> int:
        return hash((self.name, self.uri))

    def __fspath__(self) -> str:
        return self.uri

    def __repr__(self) -> str:
        return f"Asset(name={self.name!r}, uri={self.uri!r}, group={self.group!r}, extra={self.extra!r})"


class Dataset(Asset):
    """Airflow 3's kind of asset. Airflow 2's `Dataset` is `Asset` itself."""

    asset_type = "dataset"


class Model(Asset):
    asset_type = "model"


def asset_from(stored: SerializedAsset) -> Asset:
    return Asset(stored.name, stored.uri, group=stored.group, extra=dict(stored.extra))


def checked_extra(owner: str, extra: object) -> dict[str, Any]:
    if not isinstance(extra, dict):
        raise DefinitionError(f"The extra of the {owner} is a {type(extra).__name__}. Give a dict.")
    copy: dict[str, Any] = exact_json.checked(f"extra of the {owner}", extra, limits.EXTRA_BYTES)
    return copy


class AssetRef(SingleAsset):
    """What `Asset.ref` returns."""


@dataclass(frozen=True)
class AssetNameRef(AssetRef):
    name: str

    def to_selector(self) -> AssetSelector:
        return AssetSelector(name=_within_limits("asset name", self.name))


@dataclass(frozen=True)
class AssetUriRef(AssetRef):
    uri: str

    def to_selector(self) -> AssetSelector:
        return AssetSelector(uri=_within_limits("asset URI", self.uri))


@dataclass(frozen=True)
class AssetAlias(SingleAsset):
    """A name through which a task emits events for assets that it chooses while it runs."""

    name: str
    group: str = "asset"

    def __post_init__(self) -> None:
        _checked_text("alias name", self.name)

    def to_selector(self) -> AssetSelector:
        return AssetSelector(alias=_within_limits("alias name", self.name))


class AssetBooleanCondition(BaseAsset):
    operator: ClassVar[Literal["all", "any"]]
    agg_func: Callable[[Iterable[Any]], bool]

    def __init__(self, *objects: BaseAsset) -> None:
        self.objects: list[BaseAsset] = []
        for member in objects:
            if not isinstance(member, BaseAsset):
                raise DefinitionError(
                    f"An asset condition cannot hold {member!r}. Write Asset(name) for each."
                )
            # Like conditions are flattened, so that a long run of & or | does not nest deeply.
            is_alike = isinstance(member, AssetBooleanCondition) and member.operator == self.operator
            self.objects += vars(member)["objects"] if is_alike else [member]

    def to_condition(self) -> Condition:
        if not self.objects:
            raise DefinitionError("An asset condition is empty. Name an asset, or use schedule=None.")
        parts = [member.to_condition() for member in self.objects]
        return parts[0] if len(parts) == 1 else Condition(operator=self.operator, parts=parts)

    def evaluate(self, statuses: Mapping[str, bool]) -> bool:
        return self.agg_func(member.evaluate(statuses) for member in self.objects)

    def as_expression(self) -> Any:
        return {self.operator: [member.as_expression() for member in self.objects]}

    def members(self) -> Iterator[BaseAsset]:
        for member in self.objects:
            yield from member.members()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.objects == self.objects

    def __hash__(self) -> int:
        return hash(tuple(self.objects))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.objects))})"


class AssetAll(AssetBooleanCondition):
    """Met when every member has a new event."""

    operator = "all"
    agg_func = staticmethod(all)


class AssetAny(AssetBooleanCondition):
    """Met when any member has a new event."""

    operator = "any"
    agg_func = staticmethod(any)


# Several assets mean all of them.
Assets = BaseAsset | Collection[BaseAsset]


def as_condition(assets: Any) -> BaseAsset:
    """A collection of assets means all of them."""
    if isinstance(assets, BaseAsset):
        return assets
    if isinstance(assets, set | frozenset):
        return AssetAll(*sorted(assets, key=repr))
    return AssetAll(*as_list(assets))


class Metadata:
    """Yielded by a task to put `extra` on its event for an asset, or to emit one through an alias."""

    def __init__(
        self,
        asset: Asset | AssetRef | str | None = None,
        extra: dict[str, Any] | None = None,
        alias: AssetAlias | str | None = None,
        *,
        target: Asset | str | None = None,
    ) -> None:
        """Airflow 2 has `target`, and takes a URI and an alias's name as text."""
        if (given := asset or target) is None:
            raise DefinitionError("Metadata() has no asset. Give it the one that the task updates.")
        self.asset = Asset(given) if isinstance(given, str) else given
        self.extra = {} if extra is None else extra
        self.alias = AssetAlias(alias) if isinstance(alias, str) else alias
        self.uri, self.alias_name = getattr(self.asset, "uri", None), self.alias and self.alias.name


@dataclass
class AssetAccessControl:
    """The value of an asset's `access_control`, which has no effect."""

    producer_teams: list[str] = field(default_factory=list)
    consumer_teams: list[str] | None = None
    allow_global: bool = True
