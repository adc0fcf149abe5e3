"""What a class or a function takes."""

import functools
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def parameters_of(target: Any) -> dict[str, str]:
    """The annotation of each, as text. Those of a class include its bases', to which it passes them on."""
    return _parameters(target) if hasattr(target, "__mro__") else _annotations(target)


@functools.cache
def _parameters(kind: type) -> dict[str, str]:
    inits = [vars(base)["__init__"] for base in reversed(kind.__mro__) if "__init__" in vars(base)]
    return {name: text for init in inits for name, text in _annotations(init).items()}


def _annotations(function: Callable[..., Any]) -> dict[str, str]:
    with suppress(TypeError, ValueError):
        found = inspect.signature(function).parameters.values()
        return {each.name: _annotation(each) for each in found if each.kind is not each.VAR_KEYWORD}
    return {}


def _annotation(parameter: inspect.Parameter) -> str:
    given = type(parameter.default) if parameter.annotation is parameter.empty else parameter.annotation
    text = given if isinstance(given, str) else inspect.formatannotation(given)
    return re.sub(r"\b(\w+\.)+", "", text)
