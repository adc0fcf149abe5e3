"""The context keys that Airflow 3 dropped."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from stillair.sdk.configuration import conf
from stillair.sdk.execution.lazy import Lazy
from stillair.sdk.templating.templates import TIME_FORMATS

if TYPE_CHECKING:
    from stillair.sdk.execution.context import Context
    from stillair.sdk.records.runs import DagRun

_DAYS = ("ds", "ds_nodash")
OLD_KEYS = frozenset(
    {
        *("conf", "test_mode", "triggering_dataset_events", "execution_date"),
        *("next_execution_date", "prev_execution_date", "prev_execution_date_success"),
        *(f"{day}_{form}" for day in ("next", "prev", "yesterday", "tomorrow") for form in _DAYS),
    }
)


def old_keys(context: Context, last_success: Callable[[], DagRun | None]) -> Context:
    run, dag, date = context["dag_run"], context["dag"], context.get("logical_date")
    keys = {
        "conf": conf,
        "test_mode": False,
        "expanded_ti_count": None,
        "triggering_dataset_events": _EventsByUri(run),
        "prev_execution_date_success": Lazy(lambda: getattr(last_success(), "logical_date", None)),
    }
    if date is None:
        return keys
    days = {
        "next": date if run.external_trigger else dag.following_schedule(date),
        "prev": date if run.external_trigger else dag.previous_schedule(date),
        "yesterday": date - timedelta(days=1),
        "tomorrow": date + timedelta(days=1),
    }
    return {
        **keys,
        "execution_date": date,
        "next_execution_date": days["next"],
        "prev_execution_date": days["prev"],
        **{f"{name}_{form}": day and TIME_FORMATS[form](day) for name, day in days.items() for form in _DAYS},
    }


class _EventsByUri(Mapping[str, list[Any]]):
    """Nothing is fetched until it is read."""

    def __init__(self, run: Any) -> None:
        self._run = run

    def __getitem__(self, uri: str) -> list[Any]:
        return [event for event in self._run.consumed_asset_events if event.asset.uri == uri]

    def __contains__(self, uri: object) -> bool:
        return uri in list(self)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(event.asset.uri for event in self._run.consumed_asset_events))

    def __len__(self) -> int:
        return sum(1 for _ in self)
