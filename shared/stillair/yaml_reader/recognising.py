"""Telling a DAG file from the other YAML and JSON in a folder, and finding the code that one names."""

import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import Literal

from stillair.yaml_reader.layout import IMPORT_PATH
from stillair.yaml_reader.nodes import DocumentError, Node
from stillair.yaml_reader.reading import read, text_of

# A file is "near" if it names operators, but not in a DAG's layout.
Likeness = Literal["dag", "near", "other"]
# The look-behind leaves out a key that is inside a JSON string.
_KEY = r"""(?<![\w\\])%s["']?[ \t]*:\s*(?:&\S+ )?["']?"""
_WELL_KNOWN = r"\b(?:airflow|stillair)\.[\w.]{0,200}(?:Operator|Sensor)\b"
_NAMES_CODE = re.compile(
    "|".join(
        (_KEY % "operator" + r"(?:\w++\.)++[A-Z_]", _KEY % "decorator" + r"(?:\w++\.)+task", _WELL_KNOWN)
    )
)
_NAMES_CLASS = re.compile(_KEY % "operator" + r"\w*(?:Operator|Sensor)\b")
_WORDS = ("operator", "Operator", "decorator", "Sensor")
_NESTED_TASKS = re.compile(r"""^[ \t\xa0]++["']?tasks\b|[{,]\s*+["']?tasks["']?\s*:""", re.MULTILINE)
_TEMPLATE_LINE = re.compile(r"[ \t]*(- )?\{[{%]")
_CALLABLE_KEY = re.compile(r"operator|decorator|__type__|python_callable|(on_\w+_|sla_miss_)?callback")


def is_marked(name: str) -> bool:
    """`NAME.dag.yaml` says that the file is Stillair's to load."""
    return name.lower().rpartition(".")[0].endswith(".dag")


def likeness(name: str, content: bytes) -> Likeness:
    """A file that does not parse is judged by its text, so that a broken DAG file is reported."""
    text = text_of(content, "replace")
    if not (is_marked(name) or any(word in text for word in _WORDS)):
        return "other"
    has_tasks, names_code = _NESTED_TASKS.search(text), _NAMES_CODE.search(text)
    if is_marked(name) and (has_tasks or names_code):
        return "dag"
    if not (names_code or _NAMES_CLASS.search(text)):
        return "other"
    try:
        is_dag = any(map(_has_tasks, (read(name, content).entries or {}).values()))
    except DocumentError as error:
        is_template = _TEMPLATE_LINE.match("".join(text.split("\n")[error.node.line - 1 : error.node.line]))
        is_dag = bool(has_tasks and names_code and not is_template)
    return "dag" if is_dag else "near" if re.search(_KEY % "tasks?", text) else "other"


def _has_tasks(dag: Node) -> bool:
    """A misspelt `tasks` or `operator` counts, so that it is reported."""
    return any(
        IMPORT_PATH.fullmatch(kind.text or "")
        for holder in _under(dag, "tasks")
        for task in holder.children
        for kind in _under(task, "operator", "decorator")
    )


def _under(node: Node, *keys: str) -> Iterator[Node]:
    return (each for key, each in (node.entries or {}).items() if get_close_matches(key[:20], keys, 1, 0.8))


def code_named_in(name: str, content: bytes) -> Iterator[Node]:
    """The values that are import paths, or paths of Python files."""
    for node in texts_in(name, content):
        key, text = str(node.key), node.as_text()
        is_file = key.endswith("_file") and text.endswith(".py")
        if is_file or (_CALLABLE_KEY.fullmatch(key) and IMPORT_PATH.fullmatch(text)):
            yield node


def texts_in(name: str, content: bytes) -> Iterator[Node]:
    # Loading the file reports why it does not parse.
    with suppress(DocumentError):
        yield from (node for node in read(name, content).walk() if isinstance(node.value, str))
