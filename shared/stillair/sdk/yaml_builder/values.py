"""Turning a document's values into arguments, each according to the parameter that takes it.

In a schedule, `datasets` is the same key as `assets`, `__and__` and `__or__` take lists, and `timetable`
beside `assets` adds the clock. An asset is its name or URI, or a mapping of `Asset`'s arguments.
"""

import ast
import functools
import os
import re
from collections.abc import Mapping
from datetime import date
from typing import Any

from stillair.folders.reports import NOT_PUBLISHED
from stillair.sdk.assets.assets import Asset, AssetAlias, AssetAll, AssetAny, BaseAsset, as_condition
from stillair.sdk.authoring.params import Param
from stillair.sdk.yaml_builder import times
from stillair.sdk.yaml_builder.code import function_at, function_in_file, imported, parameters_of
from stillair.sdk.yaml_builder.places import at, warn
from stillair.yaml_reader.nodes import Node

_CALLBACK = re.compile(r"(on_\w+|sla_miss)_callback")
_FUNCTIONS = {"python_callable", "execution_date_fn", "response_check", "success", "failure"}
_PARTITION_PART = re.compile(r"(\w+_)?mapper|window|wait_policy")
_OLD_SECONDS = re.compile(r"(retry_delay|execution_timeout|execution_delta|dagrun_timeout|sla)_secs?")
_TEXT = re.compile(
    r"(str|(list|List|Sequence|Iterable|Collection)\[str\]|[dD]ict\[str, str\]|None|ArgNotSet| \| )+"
)
# YAML 1.1 reads these as flags, and as numbers in base 8 or 60.
_SURPRISING = re.compile(r"(?i:yes|no|on|off)|[-+]?(0\d+|\d+(:\d+)+(\.\d*)?)")
_COMMAND = re.compile(r"(\w+_)?commands?|cmds|arguments|entrypoint")
_VARIABLE = re.compile(r"\$\{?(\w+)")
_AS_JSON = ("params", "extra", "conf")
# This matches an asset's name or URI in a condition. An & in a URI's query joins no assets.
_ASSET_NAME = re.compile(r"[^\s&|()?]+\?[^\s&|()]*(?:&[\w.-]+=[^\s&|()]*)*|[^\s&|()]+")


def arguments(given: Mapping[str, Node], parameters: Mapping[str, str], zone: Any = None) -> dict[str, Any]:
    """dag-factory's own keys, such as `retry_delay_sec`, become the arguments that they stand for."""
    rest = dict(given)
    found: dict[str, Any] = {}
    for key, node in given.items():
        stem, _, ending = key.rpartition("_")
        name = stem.removesuffix("_check") if stem in ("success_check", "failure_check") else stem
        if key in parameters:
            continue
        if _OLD_SECONDS.fullmatch(key):
            found[name] = times.duration(rest.pop(key))
        elif not (name in _FUNCTIONS or _CALLBACK.fullmatch(name)):
            continue
        elif ending == "lambda":
            raise node.error(
                f"Code in the document is not run. Put it in a function, and give {stem}_name and _file."
            )
        elif ending in ("name", "file"):
            if not (f"{stem}_name" in given and f"{stem}_file" in given):
                raise node.error(f"Give both {stem}_name and {stem}_file, or {name} with an import path.")
            found[name] = function_in_file(given[f"{stem}_name"], given[f"{stem}_file"])
            del rest[key]
        if name in found and name in given:
            raise node.error(f"{name} is given too. Remove one.")
    return found | {key: argument(key, node, parameters.get(key, ""), zone) for key, node in rest.items()}


def argument(name: str, node: Node, annotation: str, zone: Any = None) -> Any:
    """Some arguments are known by their names, and the others by their parameters' annotations."""
    kinds = set(re.findall(r"\w+", annotation))
    if node.is_null:
        return None
    if name in ("inlets", "outlets"):
        return _assets(node)
    if name in ("assets", "datasets") and (kinds == {"Any"} or "BaseAsset" in kinds):
        return condition(node)
    if _CALLBACK.fullmatch(name):
        return [_callback(each) for each in node.items] if node.items is not None else _callback(node)
    if name == "retry_policy" and node.text is not None:
        return imported(node)
    if is_call(node):
        return value(node)
    if name == "python_callable" or (node.text is not None and "Callable" in kinds and "str" not in kinds):
        return function_at(node)
    if _PARTITION_PART.fullmatch(name) and kinds & {"PartitionMapper", "Window", "WaitPolicy"}:
        return _partition_part(node)
    return _data(name, node, annotation, kinds, zone)


def _data(name: str, node: Node, annotation: str, kinds: set[str], zone: Any) -> Any:
    """`kinds` are the names of the types in the annotation."""
    if kinds & {"timedelta", "Delta"} and not isinstance(node.value, bool):
        is_only = kinds <= {"timedelta", "Delta", "float", "None", "Optional"}
        if is_only or times.is_duration(node):
            return times.duration(node)
    if "datetime" in kinds and not kinds & {"str", "time"}:
        return [times.time(each, zone) for each in node.items] if node.items else times.time(node, zone)
    if "bool" in kinds and kinds <= {"bool", "None", "Unset", "Optional"}:
        return _flag(node)
    if name == "reference" and node.text:
        return imported(node)
    return value(node, as_text=bool(_TEXT.fullmatch(annotation)) and "str" in kinds, as_json=name in _AS_JSON)


def _assets(node: Node) -> list[Any]:
    found = [_asset(each) for each in without_file(node).as_list()]
    found = found[0] if is_call(node) and isinstance(found[0], list) else found
    return [Asset(each) if isinstance(each, str) else each for each in found]


def is_call(node: Node) -> bool:
    return any(key in (node.entries or ()) for key in ("__type__", "__and__", "__or__", "__join__"))


def value(node: Node, as_text: bool = False, as_json: bool = False) -> Any:
    if is_call(node):
        return _called(node)
    if node.entries is not None:
        return {key: value(each, as_text, as_json) for key, each in node.entries.items()}
    if node.items is not None:
        return [value(each, as_text, as_json) for each in node.items]
    if isinstance(node.value, str):
        _warn_of_variable(node)
    elif not node.is_null and (as_text or (as_json and isinstance(node.value, date))):
        return node.text
    elif _SURPRISING.fullmatch(node.text or ""):
        meaning = str(node.value).lower()
        message = f"YAML reads {node.text} as {meaning}. Write {meaning}, or put it in quotes if it is text."
        warn(node, "YAML does not read it as text. Put it in quotes." if node.is_sensitive else message)
    return node.value


def _warn_of_variable(node: Node) -> None:
    names = [name for name in _VARIABLE.findall(node.text or "") if name in os.environ]
    if names and "bash_command" not in node.path:
        message = f"${names[0]} stays as it is, where dag-factory would replace it. Use a template instead"
        # In a command a shell will replace the variable, so the DAG can still be published.
        if any(_COMMAND.fullmatch(str(key)) for key in node.path):
            warn(node, f"{message}.")
        else:
            warn(node, f"{message}, or {{__join__: [$, {names[0]}]}} for the text itself. {NOT_PUBLISHED}")


def _flag(node: Node) -> Any:
    """A flag is checked, since any text would count as true."""
    if (text := node.as_text().lower()) in ("true", "false") or isinstance(node.value, bool):
        return text in ("true", "yes", "on")
    if "{{" in text:
        return node.text
    raise node.unexpected("true or false")


def _check_alone(node: Node) -> None:
    if len(node.entries or ()) > 1:
        raise node.error("__and__, __or__ and __join__ each stand alone. Remove the keys beside it.")


def _called(node: Node) -> Any:
    given = node.as_mapping()
    if "__type__" not in given:
        _check_alone(node)
        if parts := given.get("__join__"):
            return "".join(str(value(each, as_text=True)) for each in parts.as_list())
        return condition(node)
    kind, positional = given.pop("__type__"), given.pop("__args__", None)
    if kind.text == "builtins.list" and "items" in given:
        items = given.pop("items")
        if other := positional or next(iter(given.values()), None):
            raise other.error("A list takes only its `items`. Remove this.")
        return value(items)
    target = function_at(kind)
    parameters, choices = parameters_of(target), given.pop("partition_mapper_config", None)
    if target is Param:
        keywords = {key: value(each, as_json=True) for key, each in given.items()}
    else:
        zone = given.get("tzinfo")
        keywords = arguments(given, parameters)
        if zone and zone.text:
            keywords["tzinfo"] = times.zone(zone)
    # ChainMapper and ProductMapper take their mappers by position.
    read = _partition_part if "mapper0" in parameters else value
    values = [read(each) for each in positional.as_list()] if positional else []
    if choices:
        assets = keywords.get("assets", values[0] if values else [])
        keywords["partition_mapper_config"] = {
            _asset_named(key, each, assets): _partition_part(each)
            for key, each in choices.as_mapping().items()
        }
    with at(node):
        return target(*values, **keywords)


def _partition_part(node: Node) -> Any:
    """A mapper, window or wait policy. One that takes no arguments needs only its name."""
    if node.text is None and not is_call(node):
        raise node.unexpected("a class's name, or a mapping with __type__ and its arguments")
    with at(node):
        return value(node) if is_call(node) else function_at(node)()


def _callback(node: Node) -> Any:
    if node.entries is None or is_call(node):
        return value(node) if is_call(node) else function_at(node)
    given = node.as_mapping()
    if "callback" not in given:
        raise node.error("The mapping has no `callback`. Give that beside its arguments.")
    target = function_at(given.pop("callback"))
    keywords = arguments(given, parameters_of(target))
    with at(node):
        return target(**keywords) if hasattr(target, "notify") else functools.partial(target, **keywords)


def without_file(node: Node) -> Node:
    if file := node.get("file"):
        raise file.error("Assets are not looked up in another file. Give their URIs here.")
    return node


def _asset(node: Node) -> Any:
    if is_call(node):
        return value(node)
    with at(node):
        if node.entries is None:
            return Asset(node.as_text())
        return Asset(**arguments(without_file(node).as_mapping(), parameters_of(Asset)))


def condition(node: Node) -> BaseAsset:
    """A list means all of its members."""
    entries = node.entries or {}
    parts = entries.get("__or__") or entries.get("__and__") or (node if node.items is not None else None)
    with at(node):
        if parts:
            _check_alone(node)
            if not parts.as_list():
                raise parts.error("The condition names no asset. List some, or remove it.")
            return (AssetAny if parts.key == "__or__" else AssetAll)(*map(condition, parts.as_list()))
        if node.text and re.search("[&|]", node.text):
            return _parsed_condition(node)
        found = _asset(node)
        if isinstance(found, list):
            return AssetAll(*found)
        return _parsed_condition(node, found) if isinstance(found, str) else found


def _parsed_condition(node: Node, text: str | None = None) -> BaseAsset:
    """Parses text such as `(a & b) | s3://lake/c`. Python's parser sees a number in place of each name."""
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
        return built(ast.parse(f"({_ASSET_NAME.sub(number, text or node.as_text())})", mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise node.unexpected("assets joined by & and |, as in '(a & b) | c'") from None


def _asset_named(key: str, node: Node, assets: Any) -> BaseAsset:
    """The asset of the schedule that has this name or URI."""
    members = list(as_condition(assets).members())[::-1]
    for label in ("name", "uri"):
        for member in members:
            if getattr(member, label, None) == key:
                return member
    # An alias may come to stand for any asset.
    if any(isinstance(member, AssetAlias) for member in members):
        return Asset(key)
    raise node.error("No asset of the schedule has this name or URI. Add it to `assets`, or correct it.")
