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
    """Each DAG, or its error, with its id. One DAG's error leaves the others."""
    file = Path(os.path.relpath(path, root))
    nearby = [each / name for each in file.parents for name in DEFAULTS_FILES]
    known = {each.as_posix() for each in nearby if each != file and Path(root, each).is_file()}
    names = [*defaults_files(file.as_posix(), known), file.as_posix()]
    *defaults, document = (read(name, Path(root, name).read_bytes()) for name in names)
    for dag_id, node in dag_nodes(document, defaults).items():
        try:
            with at(node):
                dag = _build(lay_out(dag_id, node))
            yield dag_id, dag
        except DocumentError as error:
            yield dag_id, error


def _build(layout: DagLayout) -> DAG:
    given, node = dict(layout.arguments), layout.node
    given.pop("timezone", None)
    defaults = given.pop("default_args", None)
    own_zone = node.get("timezone") or (defaults and defaults.get("timezone"))
    zone = times.zone(own_zone)
    special: dict[str, Any] = {name: _schedule(given.pop(name)) for name in _SCHEDULES if name in given}
    for name in ("user_defined_macros", "user_defined_filters"):
        if macros := given.pop(name, None):
            special[name] = _macros(macros)
    special |= _documentation(given)
    special["default_args"] = shared_arguments(defaults, layout, zone)
    _check_texts(node)
    dag = DAG(layout.dag_id, **values.arguments(given, parameters_of(DAG), zone) | special)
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


def _check_texts(dag: Node) -> None:
    """`DAG` does not check its description or its tags, and would fail later with no word of the key."""
    tags = dag.get("tags")
    for each in filter(None, (dag.get("description"), *((tags and tags.items) or ()))):
        if not values.is_call(each):
            each.as_text()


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
    for key, other in values.without_file(node).as_mapping().items():
        if other is not assets and key != "timetable":
            raise other.error(
                "Beside assets only a `timetable` is read. For partitions, add "
                "__type__: PartitionedAssetTimetable."
            )
    if timetable := node.get("timetable"):
        with at(timetable):
            return AssetOrTimeSchedule(timetable=values.value(timetable), assets=values.condition(assets))
    return values.condition(assets)


def _macros(node: Node) -> dict[str, Any]:
    """A macro or a filter that is given as text is an import path."""

    def macro(each: Node) -> Any:
        if each.entries is not None and not values.is_call(each):
            return _macros(each)
        return imported(each) if isinstance(each.value, str) else values.value(each)

    return {name: macro(each) for name, each in node.as_mapping().items()}


def _documentation(given: dict[str, Node]) -> dict[str, Any]:
    """The `doc_md` that comes from a file or a function. The keys that say so are taken out of `given`."""
    if path := given.pop("doc_md_file_path", None):
        with at(path):
            return {"doc_md": Path(path_of(path)).read_text(encoding="utf-8-sig")}
    if not given.keys() >= {"doc_md_python_callable_name", "doc_md_python_callable_file"}:
        return {}
    name, keywords = given.pop("doc_md_python_callable_name"), given.pop("doc_md_python_arguments", None)
    function = function_in_file(name, given.pop("doc_md_python_callable_file"))
    with at(name):
        return {"doc_md": function(**(values.value(keywords) if keywords else {}))}
