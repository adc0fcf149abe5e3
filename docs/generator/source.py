"""Reading the docstrings that stand under constants, fields and members. Python itself does not keep them."""

import ast
import inspect
from collections.abc import Iterable
from functools import cache
from itertools import groupby, pairwise
from types import ModuleType
from typing import NamedTuple

SECTION = "# --- "


class Described(NamedTuple):
    name: str
    # This is empty if there is no docstring.
    text: str
    # The title in the last comment above it that starts with `SECTION`.
    section: str


@cache
def described(owner: type | ModuleType) -> list[Described]:
    """Each name that is assigned in the body of a class or a module, in order."""
    source = inspect.getsource(owner)
    tree, lines = ast.parse(source), source.splitlines()
    body = tree.body[0].body if isinstance(tree.body[0], ast.ClassDef) else tree.body
    found = []
    for statement, following in pairwise([*body, None]):
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                titles = [line.partition(SECTION)[2] for line in lines[: statement.lineno] if SECTION in line]
                found.append(Described(name, _docstring(following), titles[-1] if titles else ""))
    return found


def _docstring(statement: ast.stmt | None) -> str:
    match statement:
        case ast.Expr(value=ast.Constant(value=str(text))):
            return " ".join(text.split())
    return ""


def description(owner: type, name: str) -> str:
    """The docstring of a field or a member, which a base class may declare."""
    return next(each.text for base in owner.__mro__ for each in described(base) if each.name == name)


def by_section(entries: Iterable[Described]) -> dict[str, list[Described]]:
    return {title: list(group) for title, group in groupby(entries, lambda each: each.section)}
