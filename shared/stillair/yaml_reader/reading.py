"""Parsing a file into nodes. This uses the parser's events, so no tag runs code and limits hold early."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import yaml

from stillair import limits
from stillair.yaml_reader.nodes import DocumentError, Node

_CORE = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_CORE + name for name in ("str", "int", "float", "bool", "null", "timestamp", "map", "seq")}
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{}\n]|[^][{}\s,:"]+')
_JSON_BRACKETS = {
    "{": yaml.MappingStartEvent,
    "[": yaml.SequenceStartEvent,
    "}": yaml.MappingEndEvent,
    "]": yaml.SequenceEndEvent,
}
_TOO_DEEP = f"The file is nested more than {limits.JSON_NESTING} levels deep. Flatten it."
# A syntax error on a line that matches one of these patterns gets that hint.
_HINTS = {
    r"\xa0": "Use plain spaces: the line has no-break ones.",
    r"^\s*\t|[:-]\t": "Indent with spaces, not tabs.",
    r"[:-] +[*@]": 'Put a value that starts with * or @ in quotes, as in "*/5 * * * *".',
    r"[:-] +\{[{%]": 'Put a value that starts with a template in quotes, as in "{{ ds }}".',
    r"\w: .*\S: ": "Put a value that holds a colon in quotes.",
}

# A step of the parser is an event's kind, its line, and the event itself or, for JSON, its token.
Step = tuple[type, int, Any]


def text_of(content: bytes, errors: str = "strict") -> str:
    """Decodes UTF-8, or UTF-16 or UTF-32 as Windows may write, with any line ending."""
    return re.sub(r"\r\n?", "\n", content.decode(json.detect_encoding(content), errors))


def read(file: str, content: bytes, is_json: bool = False) -> Node:
    top = Node(file, 1)
    if len(content) > limits.DEFINITION_BYTES:
        raise top.error(f"The file is over {limits.DEFINITION_BYTES // 2**20} MB. Give each DAG its own.")
    try:
        text = text_of(content)
    except UnicodeDecodeError as error:
        top.line += content.count(b"\n", 0, error.start)
        raise top.error("The file is not UTF-8 text. Save it as UTF-8.") from None
    is_json = _is_json(text, top, must_be=is_json or file.lower().endswith(".json"))
    try:
        return _Reader(top, _json_steps(text) if is_json else _yaml_steps(text), text).document()
    except yaml.YAMLError as error:
        raise _syntax_error(top, text, error) from None


def _is_json(text: str, top: Node, must_be: bool) -> bool:
    """YAML's parser refuses some JSON, such as an escaped emoji."""
    try:
        json.loads(text, parse_int=str)
    except RecursionError:
        pass  # The reader says where it is too deep.
    except json.JSONDecodeError as error:
        if not must_be:
            return False
        fix = "Check its commas and double quotes. JSON has no comments, and no comma after a last item."
        raise _error_at(top, error.lineno, f"The file is not valid JSON: {error.msg}. {fix}") from None
    return True


def _json_steps(text: str) -> Iterator[Step]:
    line = 1
    for token in _JSON_TOKEN.finditer(text):
        if token[0] == "\n":
            line += 1
        else:
            yield _JSON_BRACKETS.get(token[0], yaml.ScalarEvent), line, token


def _yaml_steps(text: str) -> Iterator[Step]:
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent):
            yield type(event), event.start_mark.line + 1 if event.start_mark else 1, event


def _error_at(node: Node, line: int, message: str) -> DocumentError:
    return replace(node, line=line).error(message)


def _syntax_error(top: Node, text: str, error: yaml.YAMLError) -> DocumentError:
    if not (isinstance(error, yaml.MarkedYAMLError) and error.problem_mark):
        line = text.encode().count(b"\n", 0, getattr(error, "position", 0)) + 1
        return _error_at(top, line, "The line holds a control character. Remove it.")
    # The parser puts the end of a file on the line after its last.
    line = min(error.problem_mark.line, text.count("\n")) + 1
    began = error.context_mark and error.context_mark.line + 1
    if "nesting depth" in (error.problem or ""):
        return _error_at(top, line, _TOO_DEEP)
    context = f", {error.context} that begins at line {began}" if began and began != line else ""
    return _error_at(top, line, f"The file is not valid YAML: {error.problem}{context}. {_hint(text, line)}")


def _hint(text: str, line: int) -> str:
    written = "".join(text.split("\n")[line - 1 : line])[:500]
    hints = (hint for pattern, hint in _HINTS.items() if re.search(pattern, written))
    return next(hints, "Check its indentation and quotes.")


class _Reader:
    def __init__(self, top: Node, steps: Iterator[Step], text: str) -> None:
        self._top, self._steps, self._text = top, steps, text
        self._anchors: dict[str, Node] = {}
        self._scalars = yaml.SafeLoader("")
        self._values = self._characters = 0

    def document(self) -> Node:
        """The file's one document. A `---` may come before or after it."""
        found = [node for step in self._steps if not (node := self._node(step, None, "", 0)).is_null]
        if len(found) > 1:
            raise found[1].error(
                "A second YAML document begins. Remove the --- before it, or split the file."
            )
        return found[0] if found else replace(self._top, text="")

    def _node(self, step: Step, parent: Node | None, key: str | int, depth: int) -> Node:
        kind, line, event = step
        node = Node(self._top.file, line, parent, key)
        if kind is yaml.AliasEvent:
            if event.anchor not in self._anchors:
                fix = "Define it first or, if it is text, put it in quotes."
                raise node.error(
                    f"No anchor &{limits.shorten(event.anchor, 80)} ends before this alias. {fix}"
                )
            return self._copy(self._anchors[event.anchor], node, depth)
        if (tag := getattr(event, "tag", None)) not in (None, "!", *_PLAIN_TAGS):
            name = limits.shorten(str(tag).replace(_CORE, "!!"), 80)
            raise node.error(
                f"The tag {name} is not read. Name a function as text, or an object by __type__."
            )
        if kind is yaml.ScalarEvent:
            node.text, node.value = self._scalar(event, node)
        self._count(node, depth)
        if kind is yaml.SequenceStartEvent:
            node.items = [self._node(each, node, at, depth + 1) for at, each in enumerate(self._inside())]
        elif kind is yaml.MappingStartEvent:
            self._fill(node, depth + 1)
        if anchor := getattr(event, "anchor", None):
            self._anchors[anchor] = node
        return node

    def _inside(self) -> Iterator[Step]:
        while not issubclass((step := next(self._steps))[0], yaml.CollectionEndEvent):
            yield step

    def _fill(self, node: Node, depth: int) -> None:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for step in self._inside():
            key = self._node(step, node, "", depth)
            if key.text is None:
                raise _error_at(node, key.line, f"A key is not text. {_hint(self._text, key.line)}")
            child = self._node(next(self._steps), node, key.text, depth)
            child.line = key.line
            if key.text == "<<" and getattr(step[2], "implicit", [False])[0]:
                for each in reversed(child.as_list()):
                    merged |= each.as_mapping()
            elif (first := own.setdefault(key.text, child)) is not child:
                raise child.error(f"This key is also given at line {first.line}. Remove or rename one.")
        for each in merged.values():
            each.parent = node
        node.entries = merged | own

    def _scalar(self, event: Any, node: Node) -> tuple[str, object]:
        if isinstance(event, re.Match):
            node.span = event.span()
            try:
                value = json.loads(event[0])
                return (value.encode().decode() if isinstance(value, str) else event[0]), value
            except ValueError:
                raise node.error("The value is too long a number, or not valid Unicode.") from None
        node.span = event.start_mark.index, event.end_mark.index
        tag = event.tag if event.tag in _PLAIN_TAGS else None
        tag = tag or self._scalars.resolve(yaml.ScalarNode, event.value, event.implicit)  # type: ignore[no-untyped-call]
        # What only looks like a date or a number, such as 2026-02-30, is text.
        with suppress(ValueError, LookupError, AttributeError, OverflowError):
            if tag in _PLAIN_TAGS - {_CORE + "map", _CORE + "seq"} and len(event.value) < 100:
                construct = self._scalars.yaml_constructors[tag]
                return event.value, construct(self._scalars, yaml.ScalarNode(tag, event.value))
        return event.value, event.value

    def _copy(self, original: Node, node: Node, depth: int) -> Node:
        node.text, node.value, node.span = original.text, original.value, original.span
        self._count(node, depth)
        copies = [
            self._copy(each, Node(each.file, each.line, node, each.key), depth + 1)
            for each in original.children
        ]
        if original.entries is not None:
            node.entries = dict(zip(original.entries, copies, strict=True))
        elif original.items is not None:
            node.items = copies
        return node

    def _count(self, node: Node, depth: int) -> None:
        self._values += 1
        self._characters += len(node.text or "") + len(str(node.key))
        if depth > limits.JSON_NESTING:
            raise _error_at(self._top, node.line, _TOO_DEEP)
        if self._values > limits.DEFINITION_VALUES or self._characters > limits.DEFINITION_CHARACTERS:
            raise _error_at(
                self._top,
                node.line,
                f"With its aliases written out the file is over {limits.DEFINITION_VALUES:,} keys and "
                f"values, or {limits.DEFINITION_CHARACTERS:,} characters. Use fewer aliases, or split it.",
            )
