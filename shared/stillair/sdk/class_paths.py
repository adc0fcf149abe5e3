"""The path under which a class is stored, in an XCom or as a deferred task's trigger.

Stillair's own classes are found again by their names alone, so their files can move. Only their names are
part of the stored format.
"""

import pkgutil
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from operator import attrgetter
from typing import Any

import stillair

# A worker of the first release, as after a rollback, imports the module that is stored. It finds the other
# classes that it has in `stillair`. These are labels now, and must not follow a move.
_FIRST_MODULES = {
    **dict.fromkeys(("AssetNameRef", "AssetUriRef"), "stillair.sdk.assets"),
    **dict.fromkeys(
        ("DateTimeTrigger", "DirectoryFileDeleteTrigger", "FileDeleteTrigger", "FileTrigger"),
        "stillair.sdk.triggers.standard",
    ),
    "StartTriggerArgs": "stillair.sdk.triggers.base",
    "_Literal": "stillair.sdk.templates",
}
# By the name that was stored, the class that has taken its place.
_RENAMED = {"SourceRun": "DagRun"}
_OUR_PATH = re.compile(r"stillair\.(?:[a-z][a-z0-9_]*\.)*(?P<name>\w+)(?P<inner>(?:\.\w+)*)")


def module_of(kind: type) -> str:
    if not kind.__module__.startswith("stillair."):
        return kind.__module__
    return _FIRST_MODULES.get(kind.__qualname__, "stillair")


def path_of(kind: type) -> str:
    return f"{module_of(kind)}.{kind.__qualname__}"


def class_at(path: str) -> Any:
    return our_class(path) or pkgutil.resolve_name(path)


def our_class(path: str) -> Any:
    """Returns None unless the path names a class of Stillair's, in whichever module."""
    if not (parts := _OUR_PATH.fullmatch(path)):
        return None
    name = _RENAMED.get(parts["name"], parts["name"])
    for module in map(import_module, _modules_with(name)):
        found = getattr(module, name)
        if isinstance(found, type) and found.__name__ == name and found.__module__.startswith("stillair."):
            return attrgetter(name + parts["inner"])(module)
    return None


def _modules_with(name: str) -> Iterator[str]:
    """Where two classes have one name, the one that users can import comes first."""
    from stillair.compat.modules import MODULES

    if name in stillair.__all__:
        yield "stillair"
    for names in MODULES.values():
        for alias, source in names.items():
            module, _, own_name = source.partition(":")
            if (own_name or alias) == name and module.startswith("stillair."):
                yield module
    loaded = [(each, module) for each, module in list(sys.modules.items()) if each.startswith("stillair.")]
    yield from (each for each, module in loaded if name in vars(module))
