"""Giving the SDK's errors and warnings the line and the key of the document that is being built."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from stillair.errors import StillairError
from stillair.folders.reports import Problem
from stillair.sdk.authoring import scope
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.execution.tracebacks import one_line
from stillair.yaml_reader.nodes import DocumentError, Node


class Place(int):
    """A line number that knows its node, since a whole JSON document may be on one line."""

    node: Node

    @classmethod
    def of(cls, node: Node) -> Self:
        place = cls(node.line)
        place.node = node
        return place

    def problem(self, message: str, file: str, dag_id: str | None) -> Problem:
        own = message.removeprefix(f"{self.node.field}: ")
        return _key_named_in(own, self.node).problem(own, file, dag_id)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)


@contextmanager
def at(node: Node) -> Iterator[None]:
    """Whatever the block defines, warns of or raises is put at this node."""
    here = scope.current()
    before, here.line = here.line, Place.of(node)
    try:
        yield
    except DocumentError:
        raise
    except (Exception, SystemExit) as error:
        message = str(error) if isinstance(error, StillairError) else one_line(error)
        raise _key_named_in(message, node).error(message) from error
    finally:
        here.line = before


def warn(node: Node, message: str) -> None:
    """The message starts with the field, or the loader would drop the same warning of another field."""
    dag = scope.current_dag()
    warn_ignored(f"{node.field}: {message}", dag.dag_id if dag else None, Place.of(node))


def _key_named_in(message: str, node: Node) -> Node:
    """The SDK's error is of a whole task or DAG. Its first sentence may name the key that is at fault."""
    around, top = [node], node
    while top.parent:
        around.insert(0, top := top.parent)
    shared = [each.get("default_args") for each in (top.get("default"), *around) if each]
    holders = filter(None, (*shared, node.get("expand"), node.get("partial"), node))
    entries = {key: each for holder in holders for key, each in (holder.entries or {}).items()}
    cause = message.partition(". ")[0].replace("trigger rule", "trigger_rule")
    words = (*re.findall(r"'(\w+)'", cause), *re.findall(r"\w+", cause))
    return next((entries[word] for word in words if word in entries.keys() - {"operator", "tasks"}), node)
