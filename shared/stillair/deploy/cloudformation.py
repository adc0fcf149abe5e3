"""CloudFormation's syntax: YAML with short forms such as `!Ref x`, and logical ids."""

import re
from typing import Any

import yaml

from stillair.documents import digest

SHORT_FORMS = {"Ref": "!Ref", "Fn::GetAtt": "!GetAtt", "Fn::Sub": "!Sub"}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    pass


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _long_form(loader: _Loader, tag: str, node: yaml.Node) -> dict[str, Any]:
    value = loader.construct_sequence(node) if node.id == "sequence" else loader.construct_scalar(node)  # type: ignore[attr-defined]
    return {tag if tag == "Ref" else f"Fn::{tag}": value}


def _short_form(dumper: _Dumper, mapping: dict[str, Any]) -> yaml.Node:
    match list(mapping.items()):
        case [(name, str(text))] if name in SHORT_FORMS:
            return dumper.represent_scalar(SHORT_FORMS[name], text, "|" if "\n" in text else None)
    return dumper.represent_dict(mapping)


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    # CloudFormation's own parser takes more than PyYAML does for a number or a boolean.
    is_doubtful = not text[:1].isalpha() or text.lower() in ("y", "n")
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "'" if is_doubtful else None)


_Loader.add_multi_constructor("!", _long_form)
_Dumper.add_representer(dict, _short_form)
_Dumper.add_representer(str, _text)


def parse(text: str) -> dict[str, Any]:
    document: dict[str, Any] = yaml.load(text, _Loader)
    return document


def dump(document: dict[str, Any]) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=1000)


def logical_id(kind: str, name: str) -> str:
    """CloudFormation takes only letters and digits, so a hash tells `a-b` from `a_b`."""
    return kind + "".join(map(str.capitalize, re.findall("[A-Za-z0-9]+", name))) + digest(name, length=8)
