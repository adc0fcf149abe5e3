"""Every key of `stillair.toml`, from the models that check it."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, get_args, get_origin

from pydantic.fields import FieldInfo

from docs.generator.markdown import code, codes, paragraphs, prose, table
from docs.generator.source import description
from stillair.deploy.monitoring_settings import Alerting
from stillair.deploy.queue_settings import Placing, Queue
from stillair.deploy.settings import Environment, Settings
from stillair.deploy.tables import Table

TYPES = {"string": "text", "integer": "integer", "number": "number", "boolean": "boolean", "object": "table"}


class Section(NamedTuple):
    path: str
    heading: str
    text: str
    model: type[Table]


def _model_in(annotation: Any) -> type[Table] | None:
    if isinstance(annotation, type) and issubclass(annotation, Table):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _inner_sections(outer: Section) -> Iterator[Section]:
    """An environment's tables only override the project's, so they have no sections of their own."""
    for name in _names(outer.model) if outer.model is not Environment else ():
        annotation = outer.model.model_fields[name].annotation
        if model := _model_in(annotation):
            path = outer.path + name + (".NAME" if get_origin(annotation) is dict else "")
            heading = f"[[{path}]]" if get_origin(annotation) is list else f"[{path}]"
            most = _schema(outer.model, name).get("maxProperties")
            text = description(outer.model, name) + (f" There can be up to {most}." if most else "")
            yield (inner := Section(f"{path}.", heading, text, model))
            yield from _inner_sections(inner)


def sections() -> list[Section]:
    top = Section("", "", "", Settings)
    return [top, *_inner_sections(top)]


def _names(model: type[Table]) -> list[str]:
    """A table's own settings come before those that it shares with others."""
    return sorted(model.model_fields, key=lambda name: name not in model.__annotations__)


@cache
def _properties(model: type[Table]) -> dict[str, dict[str, Any]]:
    return dict(model.model_json_schema()["properties"])


def _schema(model: type[Table], name: str) -> dict[str, Any]:
    schema = _properties(model)[name]
    return next((each for each in schema.get("anyOf", ()) if each.get("type") != "null"), schema)


def _type(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return codes(map(json.dumps, schema["enum"]))
    if schema.get("type") == "array":
        if "enum" in schema["items"]:
            return f"list of {_type(schema['items'])}"
        return f"list of up to {schema['maxItems']}" if "maxItems" in schema else "list"
    kind, least, greatest = TYPES[schema.get("type", "object")], schema.get("minimum"), schema.get("maximum")
    if greatest is not None:
        return f"{least:,} to {greatest:,}"
    if "maxLength" in schema:
        return f"text, up to {schema['maxLength']} characters"
    return kind if least is None else f"{least:,} or more"


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    is_empty = field.default in (None, [], {}) or isinstance(field.default, Table)
    return "" if is_empty else code(json.dumps(field.default))


def _row(model: type[Table], name: str) -> tuple[str, str, str, str]:
    mark = " †" if model is Queue and name in Placing.model_fields else ""
    kind, default = _type(_schema(model, name)), _default(model.model_fields[name])
    return code(name) + mark, kind, default, prose(description(model, name))


def _section(section: Section) -> str:
    model, note = section.model, ""
    names = [name for name in _names(model) if not _model_in(model.model_fields[name].annotation)]
    if model is Environment:
        names = [name for name in _names(model) if name not in Alerting.model_fields]
        note = f"Any of {codes(Alerting.model_fields)} that it gives replaces the project's whole."
    if model is Queue:
        note = "An environment can give its own value for a setting that is marked †."
    return paragraphs(
        f"### {code(section.heading) if section.heading else 'At the top'}",
        f"{prose(section.text)} {note}".strip(),
        table(("Setting", "Takes", "Default", "Meaning"), (_row(model, name) for name in names)),
    )


BLOCKS = {"settings": lambda: paragraphs(*map(_section, sections()))}
