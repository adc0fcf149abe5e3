"""Waiting for an asset's events, and the times by which to choose them."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Protocol, Unpack

from stillair.errors import DefinitionError
from stillair.sdk.assets.assets import SingleAsset
from stillair.sdk.assets.events import Event
from stillair.sdk.authoring.values import checked_count
from stillair.sdk.exceptions import AirflowFailException
from stillair.sdk.execution.context import Context
from stillair.sdk.sensors.base import BaseSensorOperator, PokeReturnValue

if TYPE_CHECKING:
    from stillair.sdk.typed import keywords


class AssetEventTimeBound(Protocol):
    def resolve(self, context: Context) -> datetime | str: ...


class _TimeOfRun:
    _attribute: str

    def __init__(self, *, offset: timedelta = timedelta(0)) -> None:
        if not isinstance(offset, timedelta):
            raise DefinitionError(f"The offset is {offset!r}. Give a timedelta.")
        self.offset = offset

    def resolve(self, context: Context) -> datetime:
        time: datetime | None = getattr(context["dag_run"], self._attribute)
        if time is None:
            raise AirflowFailException(
                f"This run has no {self._attribute}, which {type(self).__name__} needs. Use RunAfter."
            )
        return time + self.offset

    def serialize(self) -> dict[str, Any]:
        return {"anchor": self._attribute, "offset_seconds": self.offset.total_seconds()}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(offset={self.offset!r})"


class RunStart(_TimeOfRun):
    _attribute = "start_date"


class RunAfter(_TimeOfRun):
    _attribute = "run_after"


class LogicalDate(_TimeOfRun):
    _attribute = "logical_date"


class DataIntervalStart(_TimeOfRun):
    _attribute = "data_interval_start"


class DataIntervalEnd(_TimeOfRun):
    _attribute = "data_interval_end"


Bound = datetime | str | AssetEventTimeBound | Callable[..., datetime | str] | None


class AssetEventSensor(BaseSensorOperator):
    """Waits until enough of an asset's events pass its filters, and returns them.

    It needs one of `after`, `before`, `partition_key`, `partition_key_regexp_pattern` and `extra`. With only
    the last two, each poke reads all of the asset's history, so give `after` as well, such as
    `DataIntervalEnd()`.
    """

    template_fields: Sequence[str] = (
        "partition_key",
        "partition_key_regexp_pattern",
        "extra",
        "after",
        "before",
    )

    def __init__(
        self,
        *,
        asset: SingleAsset,
        after: Bound = None,
        before: Bound = None,
        ascending: bool = True,
        limit: int | None = None,
        partition_key: str | None = None,
        partition_key_regexp_pattern: str | None = None,
        extra: dict[str, str] | None = None,
        expected_count: int = 1,
        count_policy: str = "minimum",
        process_result: Callable[[list[Event]], list[Any]] | None = None,
        **kwargs: "Unpack[keywords.ForAssetEventSensor]",
    ) -> None:
        if not isinstance(asset, SingleAsset):
            raise DefinitionError(f"The asset is {asset!r}. Give an Asset, an Asset.ref or an AssetAlias.")
        if count_policy not in ("minimum", "exact"):
            raise DefinitionError(f"count_policy is {count_policy!r}. Give 'minimum' or 'exact'.")
        super().__init__(**kwargs)
        self.asset, self.after, self.before, self.ascending = asset, after, before, ascending
        self.partition_key, self.partition_key_regexp_pattern = partition_key, partition_key_regexp_pattern
        self.extra, self.count_policy, self.process_result = extra, count_policy, process_result
        self.expected_count = checked_count("expected_count", expected_count, 0)
        # With a lower limit, the count could never be reached, or never be seen to be passed.
        least = 1 if process_result else max(1, self.expected_count + (count_policy == "exact"))
        self.limit = None if limit is None else checked_count("limit", limit, least)
        self._check_filters()
        if asset not in self.inlets:
            self.add_inlets([asset])

    def poke(self, context: Context) -> PokeReturnValue:
        events = self._events(context)
        results = self.process_result(events) if self.process_result else events
        if not isinstance(results, list):
            raise AirflowFailException(f"process_result returned a {type(results).__name__}. Return a list.")
        self.log.info("Found %d events of %s; waiting for %d.", len(results), self.asset, self.expected_count)
        surplus = len(results) - self.expected_count
        if surplus < 0 or (surplus and self.count_policy == "exact"):
            return PokeReturnValue(False)
        plain = [each.model_dump(mode="json") if hasattr(each, "model_dump") else each for each in results]
        return PokeReturnValue(True, plain)

    def _check_filters(self) -> None:
        if not any(getattr(self, name) for name in AssetEventSensor.template_fields):
            raise DefinitionError(
                "With no filter the sensor would take any event that the asset has ever had. Give after, "
                "before, partition_key, partition_key_regexp_pattern or extra."
            )

    def _events(self, context: Context) -> list[Event]:
        # A template may have rendered as nothing.
        self._check_filters()
        history = context["inlet_events"][self.asset].ascending(self.ascending)
        if self.after is not None:
            history.after(self._time(self.after, context))
        if self.before is not None:
            history.before(self._time(self.before, context))
        has_more_filters = self.partition_key or self.partition_key_regexp_pattern or self.extra
        if self.limit and not has_more_filters:
            history.limit(self.limit)
        if self.partition_key:
            history.partition_key(self.partition_key)
        return list(filter(self._passes, history))[: self.limit]

    def _time(self, bound: Any, context: Context) -> Any:
        if hasattr(bound, "resolve"):
            return bound.resolve(context)
        return bound(context=context, jinja_env=self.get_template_env()) if callable(bound) else bound

    def _passes(self, event: Event) -> bool:
        pattern, key = self.partition_key_regexp_pattern, event.partition_key
        return (not pattern or (key is not None and re.search(pattern, key) is not None)) and all(
            name in event.extra and value in (event.extra[name], str(event.extra[name]))
            for name, value in (self.extra or {}).items()
        )
