"""Every public route, from the OpenAPI document."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

from docs.generator.markdown import code, codes, paragraphs, prose
from stillair.api.app import Api
from stillair.api.openapi import document
from stillair.api.rights import Right

Json = dict[str, Any]

# The console's own routes may change at any release.
INTERNAL_TAG = "Console"
TITLES = {
    "DAG": "DAGs",
    "Import Error": "DAGs",
    "Definition": "DAGs in YAML",
    "DagRun": "Runs",
    "Task Instance": "Task instances",
    "XCom": "XComs",
    "Backfill": "Backfills",
    "Asset": "Assets",
    "Lineage": "Assets",
    "Event": "Events",
    "Partition": "Partitions",
    "Why": "Why",
    "Pool": "Pools",
    "Variable": "Variables",
    "Connection": "Connections",
    **dict.fromkeys(("Queue", "Dead Letter"), "Queues and dead letters"),
    **dict.fromkeys(("Event Log", "Monitor", "Caller", "OpenAPI"), "The stack"),
}
CALLERS = {
    Right.SEE_OWN_RIGHTS: "anyone signed in",
    Right.VIEW: "viewer",
    Right.OPERATE_DAGS: "operator, also by tag",
    Right.OPERATE_STACK: "operator",
    Right.PUBLISH: "publisher",
}
# Airflow's filters come in families. A whole family is named once, by its stem.
FAMILIES = {"Ranges": ("_gte", "_gt", "_lte", "_lt"), "Patterns": ("_pattern", "_prefix_pattern")}


@cache
def _api() -> tuple[Json, dict[str, Right | None]]:
    api = Api()
    return document(api), {route.function.__name__: route.right for route in api.routes}


def operations() -> Iterator[tuple[str, str, Json]]:
    for path, by_method in sorted(_api()[0]["paths"].items()):
        for method, operation in by_method.items():
            yield method.upper(), path, operation


def _body_fields(operation: Json) -> dict[str, bool]:
    schema = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    named = (
        each["$ref"]
        for each in (schema, *schema.get("anyOf", ()), *schema.get("allOf", ()))
        if "$ref" in each
    )
    model = _api()[0]["components"]["schemas"].get(next(named, "").rpartition("/")[2], schema)
    return {name: name in model.get("required", ()) for name in model.get("properties", ())}


def _parameters(place: str, is_required: dict[str, bool]) -> Iterator[str]:
    left, families = dict(is_required), []
    for family, endings in FAMILIES.items():
        stems = [name.removesuffix(endings[0]) for name in left if name.endswith(endings[0])]
        stems = [stem for stem in stems if all(stem + ending in left for ending in endings)]
        left = {
            name: needed
            for name, needed in left.items()
            if name not in {s + e for s in stems for e in endings}
        }
        families += [f"{family}: {codes(stems)}."] if stems else []
    if left:
        yield f"{place}: {', '.join(f'**{code(name)}**' if left[name] else code(name) for name in left)}."
    yield from families


def _entry(method: str, path: str, operation: Json) -> str:
    right = _api()[1][operation["operationId"]]
    query = {
        each["name"]: each.get("required", False)
        for each in operation.get("parameters", ())
        if each["in"] == "query"
    }
    about = operation["summary"] + ". " + operation.get("description", "").partition("\n\n")[0]
    takes = " ".join([*_parameters("Query", query), *_parameters("Body", _body_fields(operation))])
    lines = [
        f"- **{code(f'{method} {path}')}** ({CALLERS[right] if right else 'nobody'})",
        prose(about),
        takes,
    ]
    return "<br>\n  ".join(filter(None, lines))


def routes() -> str:
    entries: dict[str, list[str]] = defaultdict(list, {title: [] for title in TITLES.values()})
    for method, path, operation in operations():
        if (tag := operation["tags"][0]) != INTERNAL_TAG:
            entries[TITLES.get(tag, tag)].append(_entry(method, path, operation))
    legend = (
        "Each route has the role that it needs, and a parameter in bold is required. A range `X` stands for "
        "`X_gte`, `X_gt`, `X_lte` and `X_lt`, and a pattern `X` for `X_pattern` and `X_prefix_pattern`."
    )
    return paragraphs(legend, *(f"### {title}\n\n" + "\n".join(each) for title, each in entries.items()))


BLOCKS = {"routes": routes}
