"""The variables, connections and libraries that a Jinja template names."""

from collections.abc import Iterator

import jinja2
from jinja2 import nodes

from stillair.folders.reports import Need, NeedKind

READERS: dict[tuple[str, ...], NeedKind] = {
    ("var", "value"): "variable",
    ("var", "json"): "variable",
    ("conn",): "connection",
}
_PARSER = jinja2.Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])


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
