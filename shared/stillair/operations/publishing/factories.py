"""Which of a folder's YAML and JSON files are Stillair's to load, and which are data for its Python."""

import re

from stillair.folders.reports import FileReport, Problem
from stillair.operations.publishing.folders import Folder
from stillair.yaml_reader.recognising import is_marked

_IMPORTS_DAG_FACTORY = re.compile(rb"^[ \t]*(from|import)[ \t]+dagfactory\b", re.MULTILINE)
_OTHER_LAYOUT = (
    "It names operators, and is not loaded, as it is not laid out as a DAG file: the DAG's id, `tasks` under "
    "it, and a whole import path for each `operator`. Correct it, or name it in .airflowignore."
)


def leave_to_factories(folder: Folder, reports: list[FileReport]) -> list[Problem]:
    """Given its Python files' reports, keep in `documents` only those to load. Returns the warnings.

    Where one file makes DAGs from documents, the others may be those that it has been told to pass over.
    """
    factories = [report.file for report in reports if _is_factory(folder, report)]
    warnings = []
    for name, likeness in list(folder.documents.items()):
        readers = [report for report in reports if name in report.opened]
        content = folder.files[name].content
        is_served = any(dag.form.dag_id.encode() in content for each in readers for dag in each.dags)
        if likeness == "dag" and not is_served and (is_marked(name) or not factories):
            continue
        del folder.documents[name]
        if likeness == "near" and not (readers or factories):
            folder.misshapen.add(name)
            warnings.append(Problem(file=name, message=_OTHER_LAYOUT))
        elif likeness == "dag" and not is_served:
            stem, _, suffix = name.rpartition(".")
            message = (
                f"It is left to {factories[0]}, which reads such files itself. For Stillair to load it, "
                f"remove that file or rename this one {stem}.dag.{suffix}."
            )
            warnings.append(Problem(file=name, message=message))
    return warnings


def _is_factory(folder: Folder, report: FileReport) -> bool:
    has_read = any(folder.documents[name] == "dag" and not is_marked(name) for name in report.opened)
    return has_read or imports_dag_factory(folder.content_of(report.file))


def imports_dag_factory(source: bytes) -> bool:
    return bool(_IMPORTS_DAG_FACTORY.search(source))
