"""What the installed provider packages say that they have."""

from __future__ import annotations

import pkgutil
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple


class ProviderInfo(NamedTuple):
    version: str
    data: dict[str, Any]


class HookInfo(NamedTuple):
    hook_class_name: str
    package_name: str


class DialectInfo(NamedTuple):
    name: str
    dialect_class_name: str
    provider_name: str


@cache
def _installed() -> dict[str, ProviderInfo]:
    # This is slow to import, and few tasks need it.
    from importlib.metadata import entry_points

    found = {}
    for entry in entry_points(group="apache_airflow_provider"):
        # The standard provider, installed with Airflow itself, cannot be imported here.
        with suppress(ImportError):
            data = entry.load()()
            found[data["package-name"]] = ProviderInfo(entry.dist.version if entry.dist else "", data)
    return found


def _listed(kind: str) -> list[tuple[str, dict[str, str]]]:
    return [(name, each) for name, info in _installed().items() for each in info.data.get(kind, [])]


class ProvidersManager:
    @property
    def providers(self) -> dict[str, ProviderInfo]:
        return _installed()

    @property
    def hooks(self) -> dict[str, HookInfo]:
        return {
            each["connection-type"]: HookInfo(each["hook-class-name"], package)
            for package, each in _listed("connection-types")
        }

    @property
    def dialects(self) -> dict[str, DialectInfo]:
        return {
            each["dialect-type"]: DialectInfo(each["dialect-type"], each["dialect-class-name"], package)
            for package, each in _listed("dialects")
        }

    @property
    def queue_class_names(self) -> list[str]:
        """The classes that `MessageQueueTrigger` chooses among."""
        return sorted(name for info in _installed().values() for name in info.data.get("queues", []))

    def initialize_providers_queues(self) -> None:
        """There is nothing to do, since the queues are found when they are asked for."""


def hook_class_for(conn_type: str) -> Any:
    info = ProvidersManager().hooks.get(conn_type)
    return info and pkgutil.resolve_name(info.hook_class_name)


def default_option(section: str, key: str) -> str | None:
    """Returns the default of an option of `conf` that a provider declares."""
    sections = (info.data.get("config", {}).get(section, {}) for info in _installed().values())
    return next(
        (each["options"][key]["default"] for each in sections if key in each.get("options", ())), None
    )


def task_decorator(name: str) -> Any:
    paths = [each["class-name"] for _, each in _listed("task-decorators") if each["name"] == name]
    return pkgutil.resolve_name(paths[0]) if paths else None
