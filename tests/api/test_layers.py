"""The API leaves all reading and writing to `operations/`. Import-linter holds the imports of `store/`."""

import ast
import inspect
from importlib import import_module
from pathlib import Path

from stillair import api

NODES = [
    (path.name, node)
    for path in Path(api.__file__).parent.rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text()))
]


def test_the_api_takes_only_the_runtime_from_its_store():
    used = {
        node.attr
        for _, node in NODES
        if isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith("store")
    }
    assert used == {"runtime"}


def test_the_api_imports_types_of_records_and_none_of_their_look_ups():
    imported = [
        (file, getattr(import_module(node.module), each.name))
        for file, node in NODES
        if isinstance(node, ast.ImportFrom) and node.module.startswith("stillair.records")
        for each in node.names
    ]
    assert imported and [(file, each) for file, each in imported if inspect.isfunction(each)] == []
