"""Jinja in templated fields, and the placeholders that are filled in beside it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import jinja2
from jinja2.nativetypes import NativeEnvironment
from jinja2.sandbox import SandboxedEnvironment, is_internal_attribute

from stillair.sdk.execution.lazy import actual
from stillair.sdk.loading import folder

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.dag import DAG
    from stillair.sdk.execution.context import Context

TIME_FORMATS: dict[str, Callable[[datetime], str]] = {
    "ds": lambda time: time.strftime("%Y-%m-%d"),
    "ds_nodash": lambda time: time.strftime("%Y%m%d"),
    "ts": lambda time: time.isoformat(),
    "ts_nodash": lambda time: time.strftime("%Y%m%dT%H%M%S"),
    "ts_nodash_with_tz": lambda time: time.isoformat().replace("-", "").replace(":", ""),
}
_SEVERAL = (list, tuple, set)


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


def environment_for(dag: DAG | None, native: bool) -> jinja2.Environment:
    """As in Airflow, with no DAG there are no template files, and an unknown name renders as nothing."""
    options: dict[str, Any] = {"loader": jinja2.DictLoader({}), "extensions": ["jinja2.ext.do"]}
    if dag:
        folders = [dag.folder, *(folder.located(path, dag.folder) for path in dag.template_searchpath)]
        loader = jinja2.FileSystemLoader(folders, encoding="utf-8-sig")
        options |= {"loader": loader, "undefined": dag.template_undefined, **dag.jinja_environment_kwargs}
    environment = (_NativeSandbox if native else _TextSandbox)(**options)
    environment.filters.update({name: _keeping_none(write) for name, write in TIME_FORMATS.items()})
    if dag:
        environment.filters.update(dag.user_defined_filters)
        environment.globals.update(dag.user_defined_macros)
    return environment


def _keeping_none(write: Callable[[datetime], str]) -> Callable[[datetime | None], str | None]:
    return lambda time: None if time is None else write(time)


def renders_as_itself(text: str, environment: jinja2.Environment) -> bool:
    """Compiling is most of the cost of a long list of plain arguments."""
    if "{" in text or "\r" in text or text.endswith("\n") or type(environment) is not _TextSandbox:
        return False
    starts = (
        environment.variable_start_string,
        environment.block_start_string,
        environment.comment_start_string,
    )
    has_own_syntax = environment.line_statement_prefix or environment.line_comment_prefix
    is_usual = environment.newline_sequence == "\n" and len(environment.extensions) <= 1
    return is_usual and not has_own_syntax and all("{" in start for start in starts)


def sources_in(content: Any) -> list[BaseOperator]:
    """The tasks whose results are in a templated value, at any depth."""
    return [source for placeholder in placeholders_in(content) for source in placeholder.sources()]


def placeholders_in(content: Any) -> Iterator[Resolvable]:
    pending = [content]
    seen = set()
    while pending:
        value = pending.pop()
        if value is None or type(value) is str or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Resolvable):
            yield value
        elif isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, _SEVERAL):
            pending += value
        elif has_template_fields(value):
            pending += [getattr(value, name) for name in value.template_fields]


def has_template_fields(value: Any) -> bool:
    return isinstance(getattr(value, "template_fields", None), _SEVERAL) and not isinstance(value, type)
