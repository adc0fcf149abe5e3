"""What only Airflow 2's core has, as far as its providers and DAG files use it."""

import json
import logging
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, TypedDict

from stillair.sdk.assets import schedules as asset_schedules
from stillair.sdk.unavailable import unavailable

_NO_WEB_SERVER = "Stillair has no web server to extend. Remove the view."


AirflowApp = unavailable("AirflowApp", _NO_WEB_SERVER)
# A view declares with these what rights it needs.
Permission = unavailable("Permission", _NO_WEB_SERVER)
AUTO = "auto"


class AirflowBaseView:
    """The Databricks provider makes a view as its operators are imported. Nothing serves it."""

    cannot_run = _NO_WEB_SERVER


def has_access(*args: object) -> Callable[[Any], Any]:
    """Stillair cannot check the right, so the view is replaced with one that refuses every call."""
    return lambda view: _refuse


def _refuse(*args: object, **kwargs: object) -> None:
    AirflowApp()


class AirflowJsonEncoder(json.JSONEncoder):
    """Encodes a value for display. SageMaker's operators also return their results through it."""

    def default(self, o: Any) -> Any:
        if isinstance(o, date):
            return (o.replace(tzinfo=o.tzinfo or UTC) if isinstance(o, datetime) else o).isoformat()
        if isinstance(o, Decimal):
            return float(o) if int(o.as_tuple().exponent) < 0 else int(o)
        if isinstance(o, set | frozenset):
            return list(o)
        return o.decode(errors="backslashreplace") if isinstance(o, bytes) else repr(o)


def execute_in_subprocess(
    cmd: Sequence[str], cwd: str | None = None, env: Mapping[str, str] | None = None
) -> None:
    with subprocess.Popen(cmd, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        for line in process.stdout or ():
            logging.getLogger("airflow.task").info("%s", line.decode(errors="replace").rstrip())
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, cmd)


class AssetAliasEvent(TypedDict):
    source_alias_name: str
    dest_asset_uri: str
    extra: dict[str, Any]


# Lineage entities. A task may have them as inlets and outlets, and they start no run.
@dataclass
class File:
    template_fields = ("url",)

    url: str
    type_hint: str | None = None


@dataclass(kw_only=True)
class User:
    template_fields = ("email", "first_name", "last_name")

    email: str
    first_name: str | None = None
    last_name: str | None = None


@dataclass(kw_only=True)
class Tag:
    template_fields = ("tag_name",)

    tag_name: str


@dataclass(kw_only=True)
class Column:
    template_fields = ("name", "description", "data_type", "tags")

    name: str
    description: str | None = None
    data_type: str
    tags: list[Tag] = field(default_factory=list)


@dataclass(kw_only=True)
class Table:
    template_fields = ("database", "cluster", "name", "tags", "description", "columns", "owners", "extra")

    database: str
    cluster: str
    name: str
    tags: list[Tag] = field(default_factory=list)
    description: str | None = None
    columns: list[Column] = field(default_factory=list)
    owners: list[User] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)
    type_hint: str | None = None


def apply_defaults(func: Any) -> Any:
    """Every operator's constructor gets `default_args` anyway."""
    return func


class DatasetOrTimeSchedule(asset_schedules.AssetOrTimeSchedule):
    def __init__(self, *, timetable: Any, datasets: Any) -> None:
        super().__init__(timetable=timetable, assets=datasets)
