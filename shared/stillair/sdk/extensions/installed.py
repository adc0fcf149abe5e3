"""The plugins and policies that installed packages offer through entry points."""

import os
import sys
from functools import cache
from importlib.metadata import EntryPoint, distributions

from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.configuration import conf

PLUGINS, POLICIES = "airflow.plugins", "airflow.policy"

# Loading one of these would slow every try, so each is loaded only if one of its options is set.
_NEEDS_ONE_OF: dict[tuple[str, str], tuple[str, ...]] = {
    # Cosmos's plugin adds only pages, and sends usage reports to its makers.
    (PLUGINS, "cosmos"): (),
    (POLICIES, "cosmos"): ("cosmos.watcher_dbt_execution_queue",),
    # These add only pages and links.
    (PLUGINS, "airflow.providers.databricks"): (),
    (PLUGINS, "airflow.providers.edge3"): (),
    # Stillair sends these events itself.
    (PLUGINS, "airflow.providers.openlineage"): (),
    (PLUGINS, "airflow.providers.apache.kafka"): (
        "kafka_event_producer.dag_run_events_enabled",
        "kafka_event_producer.task_instance_events_enabled",
    ),
}


@cache
def offered_in(place: str) -> list[EntryPoint]:
    """The answer is cached, so that a worker's host reads it once for all of its tries."""
    packages = distributions(path=[place])
    texts = ((each, each.read_text("entry_points.txt") or "") for each in packages)
    found = (point for each, text in texts if "[airflow." in text for point in each.entry_points)
    return [point for point in found if point.group in (PLUGINS, POLICIES)]


def offered() -> list[EntryPoint]:
    """Of two entry points with one name, the first on `sys.path` wins."""
    points = [point for place in sys.path for point in offered_in(place)]
    first = {(point.group, point.name): point for point in reversed(points)}
    return [first[key] for key in sorted(first)]


def entry_points(group: str) -> list[EntryPoint]:
    return [point for point in offered() if point.group == group and _is_wanted(point)]


def _is_wanted(point: EntryPoint) -> bool:
    if point.module.startswith("airflow.providers.openlineage.") and _sends_lineage():
        warn_ignored(
            "The OpenLineage provider's listener is not called, since Stillair sends OpenLineage events "
            "itself. Give their address in stillair.toml, as Stillair's "
            "docs/how-to/alerts.md#send-openlineage-events says.",
            None,
        )
    for (group, package), options in _NEEDS_ONE_OF.items():
        if group == point.group and point.module.startswith(f"{package}."):
            return any(map(_is_set, options))
    return True


def _sends_lineage() -> bool:
    return "OPENLINEAGE_URL" in os.environ or any(
        _is_set(f"openlineage.{key}") for key in ("transport", "config_path")
    )


def _is_set(option: str) -> bool:
    section, _, key = option.partition(".")
    return conf.get(section, key, "").strip().lower() not in ("", "f", "false", "0")
