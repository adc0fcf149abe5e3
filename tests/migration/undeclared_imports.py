"""Prints, as JSON, what each installed provider imports and would not get in a layer of its own.

Only its modules for DAGs count, with those of its own that they import, and only imports at their top.
"""

import ast
import json
import sys
import tempfile
from importlib.metadata import distributions, packages_distributions
from pathlib import Path

from provider_imports import KINDS

from stillair.deploy.libraries import libraries_of
from stillair.installing.files import canonical

GIVEN_BY = {module: set(map(canonical, names)) for module, names in packages_distributions().items()}


def imported_by(file):
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (node.module, *(f"{node.module}.{each.name}" for each in node.names))


def undeclared(package):
    with tempfile.TemporaryDirectory() as folder:
        (requirements := Path(folder, "requirements.txt")).write_text(package.name)
        brought = libraries_of([requirements])
    files = {
        ".".join(file.with_suffix("").parts).removesuffix(".__init__"): file.locate()
        for file in package.files
        if file.suffix == ".py"
    }
    # A transfer needs the library at its other end too, which an extra brings.
    reached = [name for name in files if (KINDS - {"transfers"}) & set(name.split("."))]
    lacking = {}
    for module in reached:
        for name in imported_by(files[module]):
            top = name.partition(".")[0]
            if name in files:
                reached += [name] * (name not in reached)
            elif top not in {"airflow", *sys.stdlib_module_names} and not GIVEN_BY.get(top, set()) & brought:
                lacking.setdefault(top, set()).add(module)
    return {top: sorted(modules) for top, modules in lacking.items()}


packages = (each for each in distributions() if each.name.startswith(("apache-airflow-", "astronomer-")))
print(json.dumps({each.name: found for each in packages if (found := undeclared(each))}))
