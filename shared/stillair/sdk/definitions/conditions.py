"""Asset conditions that are written as text, and the assets that mappers are chosen for."""

import ast
import re
from typing import Any

from stillair.definitions.nodes import Node
from stillair.sdk.assets.assets import Asset, AssetAlias, BaseAsset, as_condition

# An & in a URI's query joins no assets.
_NAME = re.compile(r"[^\s&|()?]+\?[^\s&|()]*(?:&[\w.-]+=[^\s&|()]*)*|[^\s&|()]+")


def parse(node: Node, text: str | None = None) -> BaseAsset:
    """Such as `(a & b) | s3://lake/c`. Python's parser sees a number in place of each name."""
    names: list[str] = []

    def number(found: re.Match[str]) -> str:
        names.append(found[0])
        return f" {len(names) - 1} "

    def built(tree: ast.expr) -> BaseAsset:
        if isinstance(tree, ast.BinOp):
            left, right = built(tree.left), built(tree.right)
            return left & right if isinstance(tree.op, ast.BitAnd) else left | right
        if not (isinstance(tree, ast.Constant) and isinstance(tree.value, int)):
            raise SyntaxError
        return Asset(names[tree.value])

    try:
        return built(ast.parse(f"({_NAME.sub(number, text or node.as_text())})", mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise node.unexpected("assets joined by & and |, as in '(a & b) | c'") from None


def chosen(key: str, node: Node, assets: Any) -> BaseAsset:
    """The asset of the schedule that has this name or URI."""
    members, pending = [], [as_condition(assets)]
    while pending:
        member = pending.pop()
        pending += getattr(member, "objects", [])
        members.append(member)
    for label in ("name", "uri"):
        for member in members:
            if getattr(member, label, None) == key:
                return member
    # An alias may come to stand for any asset.
    if any(isinstance(member, AssetAlias) for member in members):
        return Asset(key)
    raise node.error("No asset of the schedule has this name or URI. Add it to `assets`, or correct it.")
