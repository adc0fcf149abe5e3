"""Jinja in templated fields, and the placeholders that are filled in beside it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jinja2
from jinja2.nativetypes import NativeEnvironment
from jinja2.sandbox import SandboxedEnvironment, is_internal_attribute

from stillair.sdk import folder
from stillair.sdk.lazy import actual

if TYPE_CHECKING:
    from stillair.sdk.baseoperator import BaseOperator
    from stillair.sdk.context import Context
    from stillair.sdk.dag import DAG

TIME_FORMATS: dict[str, Callable[[datetime], str]] = {
    "ds": lambda time: time.strftime("%Y-%m-%d"),
    "ds_nodash": lambda time: time.strftime("%Y%m%d"),
    "ts": lambda time: time.isoformat(),
    "ts_nodash": lambda time: time.strftime("%Y%m%dT%H%M%S"),
    "ts_nodash_with_tz": lambda time: time.isoformat().replace("-", "").replace(":", ""),
}


class Resolvable:
    """A placeholder in a templated field. What it resolves to is not rendered again."""

    def resolve(self, context: Context) -> Any:
        raise NotImplementedError

    def sources(self) -> list[BaseOperator]:
        """The tasks whose results it needs."""
        return []


class TextInside:
    """A value, such as a storage path, whose text is a template. It never names a template file."""

    def with_text(self, text: str) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class _Literal(Resolvable):
    value: Any

    def resolve(self, context: Context) -> Any:
        return self.value


def literal(value: Any) -> Resolvable:
    """Keep a value in a templated field from being rendered or read as a file name."""
    return _Literal(value)


class _FetchingContext(jinja2.runtime.Context):
    def resolve_or_missing(self, key: str) -> Any:
        return actual(super().resolve_or_missing(key))


class _TextSandbox(SandboxedEnvironment):
    context_class = _FetchingContext

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        # As in Airflow, one leading underscore does not make an attribute unsafe.
        return not is_internal_attribute(obj, attr)


class _NativeSandbox(_TextSandbox, NativeEnvironment):
    pass


def environment_for(dag: DAG, native: bool) -> jinja2.Environment:
    folders = [dag.folder, *(folder.located(path, dag.folder) for path in dag.template_searchpath)]
    options: dict[str, Any] = {
        "loader": jinja2.FileSystemLoader(folders, encoding="utf-8-sig"),
        "undefined": dag.template_undefined,
        "extensions": ["jinja2.ext.do"],
        **dag.jinja_environment_kwargs,
    }
    environment = (_NativeSandbox if native else _TextSandbox)(**options)
    environment.filters.update({name: _keeping_none(write) for name, write in TIME_FORMATS.items()})
    environment.filters.update(dag.user_defined_filters)
    environment.globals.update(dag.user_defined_macros)
    return environment


def _keeping_none(write: Callable[[datetime], str]) -> Callable[[datetime | None], str | None]:
    return lambda time: None if time is None else write(time)


@dataclass
class Renderer:
    """Renders one task's values in one context."""

    dag: DAG
    context: Context
    native: bool
    # Text that ends in one of these names a template file.
    extensions: Sequence[str]
    given_environment: jinja2.Environment | None = None

    def __post_init__(self) -> None:
        self._rendered_objects: set[int] = set()
        self._not_templates = getattr(self.context.get("ti"), "not_templates", {})

    @cached_property
    def _environment(self) -> jinja2.Environment:
        return self.given_environment or environment_for(self.dag, self.native)

    def render_fields(self, owner: Any, names: Iterable[str] | None = None) -> None:
        if id(owner) in self._rendered_objects:
            return
        self._rendered_objects.add(id(owner))
        for name in owner.template_fields if names is None else names:
            try:
                setattr(owner, name, self.render(getattr(owner, name)))
            except Exception as error:
                error.add_note(f"(in the templated field {name!r})")
                raise

    def render(self, value: Any) -> Any:
        if id(value) in self._not_templates:
            return value
        if isinstance(value, str):
            return self._render_text(value)
        if isinstance(value, Resolvable):
            return value.resolve(self.context)
        if isinstance(value, TextInside):
            return value.with_text(str(self._environment.from_string(str(value)).render(self.context)))
        if isinstance(value, dict):
            return {key: self.render(item) for key, item in value.items()}
        if isinstance(value, tuple):
            items = [self.render(item) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
        if isinstance(value, list | set):
            return (list if isinstance(value, list) else set)(self.render(item) for item in value)
        if _has_template_fields(value):
            self.render_fields(value)
        return value

    def _render_text(self, text: str) -> Any:
        if text.endswith(tuple(self.extensions)):
            template = self._environment.get_template(text)
        elif self._renders_as_itself(text):
            return text
        else:
            template = self._environment.from_string(text)
        result: Any = template.render(self.context)
        # A native template hands back a lone undefined name; making it text raises the usual error.
        return str(result) if isinstance(result, jinja2.Undefined) else result

    def _renders_as_itself(self, text: str) -> bool:
        """Compiling is most of the cost of a long list of plain arguments."""
        is_usual = not (self.native or self.given_environment or self.dag.jinja_environment_kwargs)
        return is_usual and "{" not in text and "\r" not in text and not text.endswith("\n")


def sources_in(content: Any) -> list[BaseOperator]:
    """The tasks whose results are in a templated value, at any depth."""
    return [source for placeholder in _placeholders(content) for source in placeholder.sources()]


def _placeholders(content: Any) -> Iterator[Resolvable]:
    pending = [content]
    seen = set()
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Resolvable):
            yield value
        elif isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list | tuple | set):
            pending += value
        elif _has_template_fields(value):
            pending += [getattr(value, name) for name in value.template_fields]


def _has_template_fields(value: Any) -> bool:
    return not isinstance(value, type) and isinstance(
        getattr(value, "template_fields", None), list | tuple | set
    )
