"""A kind of contract for import-linter, which `pyproject.toml` names."""

import ast
from pathlib import Path

from importlinter import Contract, ContractCheck, fields, output

SOURCE = Path(__file__).parents[1] / "shared"


class NoCallbacks(Contract):
    """With strict types, a module can be handed code to call only by naming `Callable` or a `Protocol`."""

    packages = fields.ListField(subfield=fields.StringField())
    but_for = fields.ListField(subfield=fields.StringField())

    def check(self, graph, verbose):
        modules = {each for package in self.packages for each in graph.find_descendants(package)}
        found = sorted(filter(_takes_code, modules - set(self.but_for)))
        return ContractCheck(kept=not found, metadata={"modules": found})

    def render_broken_contract(self, check):
        for module in check.metadata["modules"]:
            output.print_error(f"{module} names Callable or Protocol. Give it data, or a `Known`.")


def _takes_code(module):
    path = SOURCE.joinpath(*module.split("."))
    file = path.with_suffix(".py")
    tree = ast.parse((file if file.exists() else path / "__init__.py").read_text())
    names = (getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(tree))
    return not {"Callable", "Protocol"}.isdisjoint(names)
