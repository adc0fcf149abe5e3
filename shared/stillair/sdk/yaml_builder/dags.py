"""A document's DAGs, and their own settings."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stillair.sdk.assets.schedules import AssetOrTimeSchedule
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.yaml_builder import times, values
from stillair.sdk.yaml_builder.code import function_in_file, imported, parameters_of, path_of
from stillair.sdk.yaml_builder.places import at, warn
from stillair.sdk.yaml_builder.tasks import add_tasks, shared_arguments
from stillair.yaml_reader.layout import DEFAULTS_FILES, DagLayout, dag_nodes, defaults_files, lay_out
from stillair.yaml_reader.nodes import DocumentError, Node
from stillair.yaml_reader.reading import read

_SCHEDULES = ("schedule", "schedule_interval", "timetable")


def dags_in(path: str, root: str) -> Iterator[tuple[str, DAG | DocumentError]]:
    """By id. A fault of one DAG leaves the others."""
    file = Path(os.path.relpath(path, root))
    nearby = [each / name for each in file.parents for name in DEFAULTS_FILES]
    known = {each.as_posix() for each in nearby if each != file and Path(root, each).is_file()}
    names = [*defaults_files(file.as_posix(), known), file.as_posix()]
    *defaults, document = (read(name, Path(root, name).read_bytes()) for name in names)
    for dag_id, node in dag_nodes(document, defaults).items():
        try:
            yield dag_id, _build(lay_out(dag_id, node))
        except DocumentError as error:
            yield dag_id, error


def _build(layout: DagLayout) -> DAG:
    given, node = dict(layout.arguments), layout.node
    given.pop("timezone", None)
    defaults = given.pop("default_args", None)
    own_zone = node.get("timezone") or (defaults and defaults.get("timezone"))
    zone = times.zone(own_zone)
    special: dict[str, Any] = {name: _schedule(given.pop(name)) for name in _SCHEDULES if name in given}
    if macros := given.pop("user_defined_macros", None):
        special["user_defined_macros"] = _macros(macros)
    if filters := given.pop("user_defined_filters", None):
        special["user_defined_filters"] = _macros(filters)
    special |= _documentation(given)
    special["default_args"] = shared_arguments(defaults, layout, zone)
    keywords = values.arguments(given, parameters_of(DAG), zone)
    with at(node):
        dag = DAG(layout.dag_id, **keywords | special)
    if own_zone:
        dag.timezone = zone
    for name in node.as_mapping().keys() & _SCHEDULES:
        with at(node.as_mapping()[name]):
            dag.timetable  # noqa: B018
    with dag:
        add_tasks(layout, zone)
        for place, message in layout.warnings:
            warn(place, message)
    return dag


def _schedule(node: Node) -> Any:
    if node.is_null or (node.text or "").strip().lower() == "none" or node.items == []:
        return None
    if times.is_duration(node):
        return times.duration(node)
    if node.text is not None:
        return node.text
    if node.get("__type__") or node.get("__join__"):
        return values.value(node)
    if node.get("type") and node.get("value"):
        raise node.error(
            "`type` and `value` are not read. Give the cron, the duration or the assets directly."
        )
    assets = node.get("assets") or node.get("datasets")
    if assets is None:
        return values.condition(node)
    for key, other in node.as_mapping().items():
        if other is not assets and key != "timetable":
            raise other.error(
                "Assets are not looked up in another file. Give their URIs here."
                if key == "file"
                else "Beside assets only a `timetable` is read. For partitions, add "
                "__type__: PartitionedAssetTimetable."
            )
    if timetable := node.get("timetable"):
        with at(timetable):
            return AssetOrTimeSchedule(timetable=values.value(timetable), assets=values.condition(assets))
    return values.condition(assets)


def _macros(node: Node) -> dict[str, Any]:
    """Text is an import path."""

    def macro(each: Node) -> Any:
        if each.entries is not None and not values.is_call(each):
            return _macros(each)
        return imported(each) if isinstance(each.value, str) else values.value(each)

    return {name: macro(each) for name, each in node.as_mapping().items()}


def _documentation(given: dict[str, Node]) -> dict[str, Any]:
    """Takes its keys out of those given."""
    if path := given.pop("doc_md_file_path", None):
        with at(path):
            return {"doc_md": Path(path_of(path)).read_text(encoding="utf-8-sig")}
    if not given.keys() >= {"doc_md_python_callable_name", "doc_md_python_callable_file"}:
        return {}
    name, keywords = given.pop("doc_md_python_callable_name"), given.pop("doc_md_python_arguments", None)
    function = function_in_file(name, given.pop("doc_md_python_callable_file"))
    with at(name):
        return {"doc_md": function(**(values.value(keywords) if keywords else {}))}
