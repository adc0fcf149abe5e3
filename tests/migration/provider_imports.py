"""What the installed providers take from Airflow. Run by the Python of an environment that has them.

names [FOLDER] OUT   each Airflow name that their source uses, with where. It needs Airflow.
lacking NAMES OUT    those names that cannot be imported here
modules OUT          why each module for DAGs does not import, or None
"""

import ast
import importlib
import json
import re
import sys
import sysconfig
import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path

PACKAGES = Path(sysconfig.get_path("purelib"))
AIRFLOW = (3, 3, 2)
# The folders or files whose classes DAGs use.
KINDS = {"operators", "sensors", "hooks", "transfers", "triggers", "notifications", "decorators"}


def sources(packages=PACKAGES):
    """Each module's name and file. The standard provider is one of Stillair's own parts."""
    for top in ("airflow/providers", "cosmos"):
        for file in sorted((packages / top).rglob("*.py")):
            module = ".".join(file.relative_to(packages).with_suffix("").parts).removesuffix(".__init__")
            if not module.startswith("airflow.providers.standard"):
                yield module, file


def is_airflows(name):
    parts = name.split(".")
    return parts[0] == "airflow" and (parts[1:2] != ["providers"] or parts[2:3] == ["standard"])


@cache
def resolves(name):
    """As `from a.b import c` would, and then by attribute."""
    first, *rest = name.split(".")
    try:
        found = importlib.import_module(first)
        for part in rest:
            try:
                found = getattr(found, part)
            except (AttributeError, ImportError):
                found = importlib.import_module(f"{found.__name__}.{part}")
    except Exception:
        return name.rpartition(".")[0] and _from_import(name)
    return True


def _from_import(name):
    """A package's attribute can hide its module, as the decorator `task_group` does."""
    module, _, last = name.rpartition(".")
    try:
        return hasattr(importlib.import_module(module), last)
    except Exception:
        return False


def holds(test):
    """Whether a condition is true on this Airflow, or None if its version does not decide that."""
    match test:
        case ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"):
            return False
        case ast.Name(name) if version := re.fullmatch(r"AIRFLOW_V_([\d_]+)_PLUS", name):
            return tuple(map(int, version[1].split("_"))) <= AIRFLOW
        case ast.UnaryOp(ast.Not(), operand):
            return None if (inner := holds(operand)) is None else not inner
        case ast.BoolOp(operator, values):
            deciding, each = isinstance(operator, ast.Or), [holds(value) for value in values]
            return deciding if deciding in each else None if None in each else not deciding
    return None


class Uses(ast.NodeVisitor):
    """The imports that can run on this Airflow, and the attributes read from what they bind."""

    def __init__(self, lazy):
        self.names, self.bound, self._lazy = set(), {}, lazy

    def visit_If(self, node):
        self.visit(node.test)
        taken = holds(node.test)
        for statement in [*(node.body if taken is not False else ()), *(node.orelse if not taken else ())]:
            self.visit(statement)

    def visit_Try(self, node):
        """A fallback for an import that works is never reached."""
        tried = Uses(self._lazy)
        for statement in node.body:
            tried.visit(statement)
        is_enough = tried.bound and all(map(resolves, tried.bound.values()))
        handlers = [each for each in node.handlers if not (is_enough and _catches_imports(each))]
        for statement in [*node.body, *handlers, *node.orelse, *node.finalbody]:
            self.visit(statement)

    def visit_Import(self, node):
        for each in node.names:
            if is_airflows(each.name):
                self.names.add(each.name)
                self.bound[each.asname or "airflow"] = each.name if each.asname else "airflow"

    def visit_ImportFrom(self, node):
        for each in node.names if not node.level else ():
            name = f"{node.module}.{each.name}"
            if is_airflows(name := self._lazy.get(name, name)):
                self.names.add(name)
                self.bound[each.asname or each.name] = name

    def visit_Attribute(self, node):
        first, _, rest = ast.unparse(node).partition(".")
        if first in self.bound and re.fullmatch(r"[\w.]+", rest) and isinstance(node.ctx, ast.Load):
            name = f"{self.bound[first]}.{rest}"
            self.names.update([name] * is_airflows(name))
        self.generic_visit(node)


def _catches_imports(handler):
    return handler.type is None or re.search("Import|ModuleNotFound", ast.unparse(handler.type))


def lazy_names():
    """Where each name in the tables of the common-compat provider leads on this Airflow."""
    found = {}
    for module, file in sources():
        if ".common.compat." in module and "= create_module_getattr(" in file.read_text():
            tables = vars(importlib.import_module(module))
            choices = {
                **{name: [f"{new}.{name}"] for name, (new, *_) in tables.get("_RENAME_MAP", {}).items()},
                **{name: _each(paths) for name, paths in tables.get("_MODULE_MAP", {}).items()},
                **{
                    name: [f"{path}.{name}" for path in _each(paths)]
                    for name, paths in tables.get("_IMPORT_MAP", {}).items()
                },
            }
            found |= {f"{module}.{name}": next(filter(resolves, each), "") for name, each in choices.items()}
    return found


def _each(paths):
    return [paths] if isinstance(paths, str) else list(paths)


def names(packages=PACKAGES):
    lazy, users = lazy_names(), defaultdict(list)
    for module, file in sources(Path(packages)):
        uses = Uses(lazy)
        uses.visit(ast.parse(file.read_bytes()))
        for name in uses.names:
            users[name].append(module)
    for offered, name in lazy.items():
        users[name].append(offered.rpartition(".")[0])
    return {name: users[name] for name in sorted(users) if is_airflows(name) and resolves(name)}


def lacking(file):
    return [name for name in json.loads(Path(file).read_text()) if not resolves(name)]


def modules():
    failures = {}
    for module, file in sources():
        if KINDS.intersection(module.split(".")) and file.name != "__init__.py":
            try:
                failures[module] = importlib.import_module(module) and None
            except Exception as error:
                failures[module] = f"{type(error).__name__}: {error}"
    return failures


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if not (PACKAGES / "airflow" / "__init__.py").exists():
        importlib.import_module("stillair.compat").install()
    _, action, *arguments, out = sys.argv
    Path(out).write_text(json.dumps(globals()[action](*arguments), indent=1))
