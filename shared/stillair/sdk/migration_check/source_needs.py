"""What the text of a Python file or of a Jinja template says that it imports and reads. Nothing is run."""

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2
from jinja2 import nodes

from stillair.folders import zipped
from stillair.folders.reports import Need, NeedKind

# Such a task's function runs in another Python, with libraries of its own.
RUNS_ELSEWHERE = ("virtualenv", "external_python", "externalpython", "task.docker", "task.kubernetes")
# Such a block is not run by a worker.
NEVER_TRUE = ("TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'")
OPTION_READERS = {f"conf.get{kind}" for kind in ("", "boolean", "float", "int", "list", "_mandatory_value")}
IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError"}
READERS: dict[tuple[str, ...], NeedKind] = {
    ("var", "value"): "variable",
    ("var", "json"): "variable",
    ("conn",): "connection",
}
_PARSER = jinja2.Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])


@dataclass(frozen=True)
class Import:
    module: str
    names: list[str]
    # The dots before a relative import.
    level: int
    line: int
    # The import is in a `try` that expects it to fail, or is the fallback of such an import.
    is_optional: bool


class Source(ast.NodeVisitor):
    def __init__(self, path: Path) -> None:
        self.imports: list[Import] = []
        self.needs: list[Need] = []
        # The section, name and line of each option of `conf` that is read with no fallback.
        self.options: list[tuple[str, str, int]] = []
        self._is_guarded = False
        try:
            tree = ast.parse(zipped.read(path))
        except (SyntaxError, ValueError, OSError):
            return  # Loading it reports why.
        every_node = list(ast.walk(tree))
        self._constants = dict(_constants(tree, every_node))
        self._run_elsewhere = set(_callables_run_elsewhere(every_node))
        self.visit(tree)

    def visit_Import(self, node: ast.Import) -> None:
        self.imports += [Import(alias.name, [], 0, node.lineno, self._is_guarded) for alias in node.names]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        names = [alias.name for alias in node.names if alias.name != "*"]
        self.imports.append(Import(node.module or "", names, node.level, node.lineno, self._is_guarded))

    def visit_Try(self, node: ast.Try) -> None:
        caught = {each.id for handler in node.handlers if handler.type for each in _names(handler.type)}
        was_guarded = self._is_guarded
        self._is_guarded |= bool(caught & IMPORT_ERRORS)
        self.generic_visit(node)
        self._is_guarded = was_guarded

    def visit_If(self, node: ast.If) -> None:
        for child in node.orelse if ast.unparse(node.test) in NEVER_TRUE else ast.iter_child_nodes(node):
            self.visit(child)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        if node.name not in self._run_elsewhere and not any(map(_runs_elsewhere, node.decorator_list)):
            self.generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> None:
        """A docstring is no template."""
        if not isinstance(node.value, ast.Constant):
            self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> None:
        for need in needs_of_template(node.value) if isinstance(node.value, str) else ():
            self.needs.append(need.model_copy(update={"line": node.lineno}))

    def visit_Dict(self, node: ast.Dict) -> None:
        for key, value in zip(node.keys, node.values, strict=True):
            if (self._text(key) or "").endswith("conn_id"):
                self._note("connection", value)
        self.generic_visit(node)

    def visit_keyword(self, node: ast.keyword) -> None:
        if (node.arg or "").endswith("conn_id"):
            self._note("connection", node.value)
        if not (node.arg or "").startswith("doc_"):
            self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        called, keywords = _called(node), {each.arg: each.value for each in node.keywords}
        first = node.args[0] if node.args else keywords.get("key")
        if called.endswith("Variable.get"):
            self._note("variable", first, bool(node.args[1:] or keywords.keys() & {"default", "default_var"}))
        elif called in OPTION_READERS and len(node.args) == 2 and "fallback" not in keywords:
            section, option = map(self._text, node.args)
            has_conf = any(
                each.module.startswith("airflow") and "conf" in each.names for each in self.imports
            )
            if section and option and has_conf:
                self.options.append((section, option, node.lineno))
        elif called.endswith(("get_connection", "get_connection_from_secrets", "Connection.get", "Hook")):
            # The HTTP hook's first argument is its method.
            self._note("connection", None if called.endswith(("HttpHook", "HttpAsyncHook")) else first)
        self.generic_visit(node)

    def _note(self, kind: NeedKind, node: ast.expr | None, is_optional: bool = False) -> None:
        if node and (name := self._text(node)) and "{" not in name:
            self.needs.append(Need(kind=kind, name=name, line=node.lineno, is_optional=is_optional))

    def _text(self, node: ast.expr | None) -> str | None:
        if isinstance(node, ast.Name):
            return self._constants.get(node.id)
        return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _constants(tree: ast.Module, every_node: list[ast.AST]) -> Iterator[tuple[str, str]]:
    """Names that the top of the file gives a text, and that nothing else assigns or takes as a parameter."""
    bound = Counter(
        each.id for each in every_node if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
    )
    bound.update(each.arg for each in every_node if isinstance(each, ast.arg))
    for statement in tree.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=str(text)))
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.Constant(value=str(text)))
            ) if bound[name] == 1:
                yield name, text


def _callables_run_elsewhere(every_node: list[ast.AST]) -> Iterator[str]:
    for call in (node for node in every_node if isinstance(node, ast.Call) and _runs_elsewhere(node)):
        yield from (ast.unparse(each.value) for each in call.keywords if each.arg == "python_callable")


def _runs_elsewhere(node: ast.expr) -> bool:
    called = _called(node).lower()
    return any(word in called for word in RUNS_ELSEWHERE)


def _called(node: ast.expr) -> str:
    """The last two names of what is called, such as `Variable.get`."""
    match node.func if isinstance(node, ast.Call) else node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name(id=owner) | ast.Attribute(attr=owner), attr=name):
            return f"{owner}.{name}"
    return ""


def _names(tree: ast.AST) -> Iterator[ast.Name]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.Name))


def needs_of_template(text: str) -> Iterator[Need]:
    if "macros.ds_format_locale" in text:
        yield Need(kind="package", name="babel", is_missing=False)
    if "{" not in text or not ("var" in text or "conn" in text):
        return
    try:
        tree = _PARSER.parse(text)
    except jinja2.TemplateSyntaxError:
        return
    own_names = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
    for node in tree.find_all((nodes.Getattr, nodes.Getitem, nodes.Call)):
        match node, _steps(node.node if isinstance(node, nodes.Call) else node):
            case nodes.Call(args=[nodes.Const(value=str(key)), *rest], kwargs=keywords), [*reader, "get"]:
                # Unlike a variable's, a connection's `get` has a default of None.
                is_optional = bool(rest or keywords) or reader == ["conn"]
            case nodes.Getattr() | nodes.Getitem(), [*reader, key] if key not in ("get", ""):
                is_optional = False
            case _:
                continue
        if (kind := READERS.get(tuple(reader))) and reader[0] not in own_names:
            yield Need(kind=kind, name=key, is_optional=is_optional)


def _steps(node: nodes.Node) -> list[str]:
    """`var.value["x"]` is var, value and x. A step that is computed is empty."""
    match node:
        case nodes.Name():
            return [node.name]
        case nodes.Getattr(attr=step) | nodes.Getitem(arg=nodes.Const(value=str(step))):
            return [*_steps(node.node), step]
    return [""]
