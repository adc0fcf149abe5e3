"""Rendering templated fields: their Jinja, and the placeholders such as task results that they hold."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import jinja2
from jinja2.nativetypes import NativeEnvironment
from jinja2.sandbox import SandboxedEnvironment, is_internal_attribute

from stillair.sdk.execution.lazy import actual
from stillair.sdk.execution.logs import Logs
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


if TYPE_CHECKING:
    # A checker takes a subclass of `Any` for any type, so that a placeholder can stand for its future value.
    _AnyValue = Any
else:
    _AnyValue = object


class Resolvable(_AnyValue):  # type: ignore[misc]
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


def _renders_as_itself(text: str, environment: jinja2.Environment) -> bool:
    """Plain text is not compiled, since that would be most of the cost of a long list of arguments."""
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
        elif _has_template_fields(value):
            pending += [getattr(value, name) for name in value.template_fields]


def _has_template_fields(value: Any) -> bool:
    return isinstance(getattr(value, "template_fields", None), _SEVERAL) and not isinstance(value, type)


class _FileText(str):
    """A template file's text. It keeps the file's name, for errors to show."""

    file: str


class Templated(Logs):
    """Each step of rendering is a method with Airflow's name, since subclasses override them."""

    template_fields: Sequence[str] = ()
    template_ext: Sequence[str] = ()
    render_template_as_native_obj: bool | None = None
    # The values with these ids came from another task's result, so they are data and never templates.
    _ids_of_results: Container[int] = ()

    def get_template_env(self, dag: DAG | None = None) -> jinja2.Environment:
        native = self.render_template_as_native_obj
        if dag and native is None:
            return dag.get_template_env()
        return environment_for(dag, bool(native))

    def prepare_template(self) -> None:
        """Called before rendering. A field that named a template file then holds that file's text."""

    def resolve_template_files(self) -> None:
        for name in self.template_fields if self.template_ext else ():
            value = getattr(self, name, None)
            is_own_list = type(value) is list and id(value) not in self._ids_of_results
            items: Any = value if is_own_list else [value]
            if any(map(self._names_file, items)):
                texts = [self._text_of(each) if self._names_file(each) else each for each in items]
                setattr(self, name, texts if is_own_list else texts[0])
        self.prepare_template()

    def _names_file(self, value: object) -> bool:
        if not isinstance(value, str) or isinstance(value, _FileText) or id(value) in self._ids_of_results:
            return False
        return str(value).endswith(tuple(self.template_ext))

    def _text_of(self, name: Any) -> Any:
        environment = self.get_template_env()
        # A file that is not found is reported later, by rendering.
        with suppress(jinja2.TemplateNotFound):
            if environment.loader:
                text = _FileText(environment.loader.get_source(environment, name)[0])
                text.file = name
                return text
        return name

    def render_template_fields(self, context: Context, jinja_env: jinja2.Environment | None = None) -> None:
        environment = jinja_env or self._environment_in(context)
        self._do_render_template_fields(self, self.template_fields, context, environment, set())

    def _environment_in(self, context: Context) -> jinja2.Environment:
        return self.get_template_env()

    def _do_render_template_fields(
        self,
        parent: Any,
        template_fields: Iterable[str],
        context: Context,
        jinja_env: jinja2.Environment,
        seen_oids: set[int],
    ) -> None:
        """Providers call and override this and `_render_nested_template_fields`, though both are private."""
        for name in template_fields:
            try:
                value = getattr(parent, name)
                if callable(value):
                    setattr(parent, name, value(context=context, jinja_env=jinja_env))
                elif not _is_empty(value):
                    setattr(parent, name, self.render_template(value, context, jinja_env, seen_oids))
            except Exception as error:
                error.add_note(f"(in the templated field {name!r})")
                raise

    def render_template(
        self,
        content: Any,
        context: Context,
        jinja_env: jinja2.Environment | None = None,
        seen_oids: set[int] | None = None,
    ) -> Any:
        seen = set() if seen_oids is None else seen_oids
        if id(content) in seen or _is_result(content, context):
            return content
        environment = jinja_env or self._environment_in(context)

        def render(item: Any) -> Any:
            return self.render_template(item, context, environment, seen)

        if isinstance(content, str):
            return self._render_text(content, context, environment)
        if isinstance(content, Resolvable):
            return content.resolve(context)
        if isinstance(content, TextInside):
            return content.with_text(str(environment.from_string(str(content)).render(context)))
        if isinstance(content, dict):
            return {key: render(item) for key, item in content.items()}
        if isinstance(content, tuple):
            items = map(render, content)
            return type(content)(*items) if hasattr(content, "_fields") else tuple(items)
        if isinstance(content, list | set):
            return (list if isinstance(content, list) else set)(map(render, content))
        self._render_nested_template_fields(content, context, environment, seen)
        return content

    def _render_nested_template_fields(
        self, value: Any, context: Context, jinja_env: jinja2.Environment, seen_oids: set[int]
    ) -> None:
        if id(value) not in seen_oids and _has_template_fields(value):
            seen_oids.add(id(value))
            self._do_render_template_fields(value, value.template_fields, context, jinja_env, seen_oids)

    def _render_text(self, text: str, context: Context, environment: jinja2.Environment) -> Any:
        if isinstance(text, _FileText):
            source = environment.compile(str(text), text.file, text.file)
            template = environment.template_class.from_code(
                environment, source, environment.make_globals(None)
            )
        elif self._names_file(text):
            template = environment.get_template(text)
        elif _renders_as_itself(text, environment):
            return text
        else:
            template = environment.from_string(text)
        result: Any = template.render(context)
        # A native template hands back a lone undefined name; making it text raises the usual error.
        return str(result) if isinstance(result, jinja2.Undefined) else result


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str | list | tuple | dict | set) and not value)


def _is_result(value: object, context: Context) -> bool:
    """A task in a mapped group learns which values are results only while it is rendered."""
    return id(value) in getattr(context.get("ti"), "__dict__", {}).get("not_templates", ())
