"""Where a trigger's suspended `run` stands among its loops, by its source."""

import ast
import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import FrameType
from typing import Any

_Loop = ast.While | ast.For | ast.AsyncFor
# A `for` over one of these counts attempts.
_COUNTERS = ("range", "count")


class Outline:
    """Attributes are named `self.NAME`."""

    def __init__(self, generator: Any) -> None:
        self.frame: FrameType | None = getattr(generator, "ag_frame", None)
        self.source = source_of(self.frame.f_code) if self.frame else ""
        self._tree = ast.parse(self.source)
        if self.frame:
            ast.increment_lineno(self._tree, self.frame.f_code.co_firstlineno - 2)
        # Outer ones first.
        self.loops = [node for node in ast.walk(self._tree) if isinstance(node, _Loop)]
        self._items_slept_on: set[str] = set()

    @property
    def main_loop(self) -> ast.While | None:
        return next((each for each in self._around() if isinstance(each, ast.While)), None)

    @property
    def batch(self) -> _Loop | None:
        """A loop other than the main one, which may have more to yield of what was fetched before it."""
        main = self.main_loop
        others = (each for each in self._around() if each is not main and _has(each, ast.Yield))
        return next((each for each in others if not main or each.lineno > main.lineno), None)

    def sleeps_between_items(self) -> bool:
        """Then the next turn would not come to the rest. With no other sleep, one round is enough."""
        batch = self.batch
        if not (self.frame and isinstance(batch, ast.For)) or set(_calls_in(batch.iter)) & set(_COUNTERS):
            return False
        inside, everywhere = list(_calls_in(batch)), list(_calls_in(self._tree))
        if everywhere.count("sleep") > inside.count("sleep") and "cycle" not in everywhere:
            return True
        values = self.frame.f_locals
        item = repr([self.frame.f_lineno, *(values.get(name) for name in sorted(set_in([batch.target])))])
        is_new = item not in self._items_slept_on
        self._items_slept_on.add(item)
        return is_new

    def set_before(self, loop: ast.While) -> set[str]:
        """The locals that the loop uses, and that are set before it."""
        used = {node.id for node in ast.walk(loop) if isinstance(node, ast.Name)}
        earlier = (node for node in ast.walk(self._tree) if isinstance(node, ast.Name))
        return used & set_in(node for node in earlier if node.lineno < loop.lineno)

    def copied_arguments(self) -> set[str]:
        """The locals that are set once, from the arguments alone."""
        code = self.frame.f_code if self.frame else None
        given = set(code.co_varnames[: code.co_argcount]) if code else set()
        stores = [
            name for node in ast.walk(self._tree) if isinstance(node, ast.Name) for name in set_in([node])
        ]
        return {
            name
            for node in ast.walk(self._tree)
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Attribute | ast.Subscript)
            if getattr(node.value.value, "id", None) in given
            for name in set_in(node.targets)
            if stores.count(name) == 1
        }

    def set_before_batch(self) -> set[str]:
        """Such as the cursor of the next page."""
        main, batch = self.main_loop, self.batch
        if not (main and batch):
            return set()
        named = (node for node in ast.walk(main) if isinstance(node, ast.Name | ast.Attribute))
        return set_in(node for node in named if node.lineno < batch.lineno) - set_in([batch])

    def _around(self) -> list[_Loop]:
        line = self.frame.f_lineno if self.frame else None
        return [each for each in self.loops if line in lines_of(each)]


def lines_of(loop: _Loop) -> range:
    return range(loop.lineno, (loop.end_lineno or 0) + 1)


def set_in(nodes: Iterable[ast.AST]) -> set[str]:
    named = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute))
    return {ast.unparse(each) for each in named if isinstance(each.ctx, ast.Store)}


def set_together(source: str) -> Iterator[set[str]]:
    """The names that each `if` sets, and each method that is no generator."""
    for node in ast.walk(ast.parse(source)):
        is_block = isinstance(node, ast.If | ast.FunctionDef | ast.AsyncFunctionDef)
        if is_block and getattr(node, "name", "") != "__init__" and not _has(node, ast.Yield):
            yield set_in([node])


def source_of(code: Any) -> str:
    """From the second line on. Empty if it cannot be had."""
    with suppress(OSError, SyntaxError, TypeError):
        source = inspect.getsource(code)
        # Not by dedenting, which a query or a comment that starts further left would prevent.
        source = f"{'if True:' * source[:1].isspace()}\n{source}"
        ast.parse(source)
        return source
    return ""


def _has(node: ast.AST, kind: type) -> bool:
    return any(isinstance(each, kind) for each in ast.walk(node))


def _calls_in(node: ast.AST) -> Iterator[str]:
    return (
        ast.unparse(each.func).rpartition(".")[2] for each in ast.walk(node) if isinstance(each, ast.Call)
    )
