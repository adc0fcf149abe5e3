"""What a DAG file needs in order to run, for `stillair dags check`. Give it a process of its own."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2

from stillair import compat
from stillair.folders.reports import STAND_IN, FileReport, MigrationNeeds, Need, Probe, Problem
from stillair.sdk import unavailable
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.authoring.kinds import container_objections, holds_its_worker, kind_and_attributes
from stillair.sdk.authoring.values import as_list
from stillair.sdk.execution.tracebacks import one_line
from stillair.sdk.loading import folder
from stillair.sdk.loading.files import LoadedFile, load_file
from stillair.sdk.migration_check.import_needs import Sources
from stillair.sdk.migration_check.load_needs import ReadRecorder
from stillair.sdk.migration_check.source_needs import needs_of_template
from stillair.sdk.templating.templates import environment_for
from stillair.sdk.watchers.serializing import watchers_in

# The hooks work without these connections, by using the worker's role and the root folder.
OPTIONAL_CONNECTIONS = ("aws_default", "fs_default")


def find_needs(
    path: Path, root: Path, probe: Probe, allow: Callable[[float], None] | None = None
) -> FileReport:
    recorder = ReadRecorder(stands_in=probe == "stand_in")
    recorder.install()
    if probe == "source":
        compat.install()
        folder.enter(root)
        loaded = LoadedFile(FileReport(file=path.relative_to(root).as_posix()))
    else:
        loaded = load_file(path, root, allow=allow)
    report = loaded.report
    findings = report.migration = MigrationNeeds(lacks_a_value=bool(recorder.missed and report.errors))
    found = list(recorder.reads)
    try:
        for dag in loaded.dags.values():
            findings.holding_tasks[dag.dag_id] = [
                task.task_id for task in dag.tasks if holds_its_worker(task)
            ]
            found += needs_of_dag(dag)
        # A name that the file reaches through its module is in no import statement.
        imported = unavailable.imported()
        sources = Sources(path, root)
        found += sources.needs()
        if loaded.dags or report.errors:
            report.warnings += [Problem(file=report.file, message=text) for text in sources.warnings]
        told = {need.detail for need in found}
        found += [_cannot_run(name, message) for name, message in imported.items() if message not in told]
    except Exception as error:
        message = f"{report.file} may need more than is listed, since the search stopped at {one_line(error)}"
        report.warnings.append(Problem(file=report.file, message=message))
    # A file that loaded has shown that it can do without what it missed.
    _mark_optional(found, spared=recorder.missed if probe == "load" and not report.errors else set())
    findings.needs = [need for need in found if STAND_IN not in need.name]
    return report


def _mark_optional(needs: list[Need], spared: set[tuple[str, str]]) -> None:
    for need in needs:
        need.is_optional |= (need.kind, need.name) in spared and not need.task_id
        need.is_optional |= need.kind == "connection" and need.name in OPTIONAL_CONNECTIONS


def _cannot_run(name: str, message: str) -> Need:
    return Need(kind="cannot_run", name=name.rpartition(".")[2], detail=message, is_missing=True)


def needs_of_dag(dag: DAG) -> Iterator[Need]:
    templates = _Templates(dag)
    for need in templates.needs_of_callbacks(vars(dag)):
        yield need.model_copy(update={"dag_id": dag.dag_id, "line": dag.source_line})
    if any(_may_keep_values(getattr(each, "trigger", None)) for _, each in watchers_in(dag)):
        yield Need(kind="package", name="cryptography", is_missing=False, dag_id=dag.dag_id)
    for task in dag.tasks:
        kind, attributes = kind_and_attributes(task)
        found = [*templates.needs_of(kind, attributes), *templates.needs_of_callbacks(attributes)]
        if isinstance(message := task.cannot_run or kind.cannot_run, str):
            found.append(_cannot_run(kind.__name__, message))
        found += [
            Need(
                kind="cannot_run",
                name=f"{task.operator_name}'s {each.argument}",
                detail=each.message,
                is_missing=True,
            )
            for each in container_objections(task)
            if each.is_error
        ]
        place = {"dag_id": dag.dag_id, "task_id": task.task_id, "line": task.source_line}
        yield from (need.model_copy(update=place) for need in found)


def _may_keep_values(trigger: object) -> bool:
    """What a recorder's trigger keeps between turns is encrypted. The built-in ones keep nothing."""
    return trigger is not None and not type(trigger).__module__.startswith("stillair.")


class _Templates:
    def __init__(self, dag: DAG) -> None:
        self._environment = environment_for(dag, native=False)

    def needs_of_callbacks(self, attributes: Mapping[str, Any]) -> Iterator[Need]:
        for name, callbacks in attributes.items():
            if name.startswith("on_") and name.endswith("_callback"):
                for callback in as_list(callbacks):
                    yield from self.needs_of(type(callback), getattr(callback, "__dict__", {}))

    def needs_of(self, kind: type, attributes: Mapping[str, Any]) -> Iterator[Need]:
        for name, value in attributes.items():
            if name.endswith("conn_id") and isinstance(value, str) and value and "{" not in value:
                yield Need(kind="connection", name=value)
        fields, extensions = (
            attributes.get(name, getattr(kind, name, ())) for name in ("template_fields", "template_ext")
        )
        # Either may be a property, which a class cannot answer.
        with suppress(TypeError):
            for text in _texts([attributes.get(name) for name in fields]):
                yield from (
                    self._needs_of_file(text) if text.endswith(tuple(extensions)) else needs_of_template(text)
                )

    def _needs_of_file(self, name: str) -> Iterator[Need]:
        try:
            assert self._environment.loader
            yield from needs_of_template(self._environment.loader.get_source(self._environment, name)[0])
        except jinja2.TemplateNotFound:
            yield Need(kind="template", name=name, is_missing=True)
        except UnicodeDecodeError:
            yield Need(kind="template", name=name, is_missing=True, detail="Save it as UTF-8.")


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple | set):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
