"""Assets, the other ways to name them, and conditions over them."""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar, Literal

from stillair import exact_json, limits
from stillair.engine.assets import AssetForm, AssetSelector, Condition, normalize_uri
from stillair.errors import DefinitionError
from stillair.sdk.arguments import ASSET_ARGUMENTS
from stillair.sdk.templates import TextInside
from stillair.sdk.values import as_list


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

    def __init__(
        self,
        name: str | None = None,
        uri: str | None = None,
        *,
        group: str | None = None,
        extra: dict[str, Any] | None = None,
        watchers: Any = None,
        **others: Any,
    ) -> None:
        ASSET_ARGUMENTS.apply(self, others)
        self.watchers = as_list(watchers)
        self.name = _checked_text("asset name", uri if name is None else name)
        if self.name in ("self", "context"):
            raise DefinitionError(f"@asset functions use the name {self.name!r}. Give the asset another.")
        self.uri = normalize_uri(_checked_text("asset URI", name if uri is None else uri))
        self.group = "asset" if group is None else group
        self.extra = {} if extra is None else extra

    @staticmethod
    def ref(*, name: str = "", uri: str = "") -> AssetRef:
        """Stands for an asset that is defined elsewhere."""
        if bool(name) == bool(uri):
            raise DefinitionError("Asset.ref() takes either name= or uri=. Give exactly one.")
        return AssetNameRef(name) if name else AssetUriRef(normalize_uri(uri))

    def to_selector(self) -> AssetSelector:
        form = AssetForm(
            name=_within_limits("asset name", self.name),
            uri=_within_limits("asset URI", self.uri),
            group=self.group,
            extra=checked_extra(f"asset {self.name!r}", self.extra),
        )
        return AssetSelector(asset=form)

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


def asset_from(form: AssetForm) -> Asset:
    return Asset(form.name, form.uri, group=form.group, extra=dict(form.extra))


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


class _Combination(BaseAsset):
    operator: ClassVar[Literal["all", "any"]]

    def __init__(self, *objects: BaseAsset) -> None:
        self.objects: list[BaseAsset] = []
        for member in objects:
            if not isinstance(member, BaseAsset):
                raise DefinitionError(
                    f"An asset condition cannot hold {member!r}. Write Asset(name) for each."
                )
            # Flattened, so that a long run of & or | does not nest deeply.
            is_alike = isinstance(member, _Combination) and member.operator == self.operator
            self.objects += vars(member)["objects"] if is_alike else [member]

    def to_condition(self) -> Condition:
        if not self.objects:
            raise DefinitionError("An asset condition is empty. Name an asset, or use schedule=None.")
        parts = [member.to_condition() for member in self.objects]
        return parts[0] if len(parts) == 1 else Condition(operator=self.operator, parts=parts)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.objects))})"


class AssetAll(_Combination):
    """Met when every member has a new event."""

    operator = "all"


class AssetAny(_Combination):
    """Met when any member has a new event."""

    operator = "any"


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
        self, asset: Asset | AssetRef, extra: dict[str, Any] | None = None, alias: AssetAlias | None = None
    ) -> None:
        self.asset = asset
        self.extra = {} if extra is None else extra
        self.alias = alias


class AssetAccessControl(SimpleNamespace):
    """For an asset's `access_control`, which has no effect."""
