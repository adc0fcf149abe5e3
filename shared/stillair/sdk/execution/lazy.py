"""A context value that costs a request, so it is fetched only if it is used."""

import operator
from collections.abc import Callable
from typing import Any


class Lazy:
    """A template or a named parameter gets the value itself. In `**context`, this stands in for it."""

    def __init__(self, fetch: Callable[[], Any]) -> None:
        self._fetch = fetch

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._fetch(), name)


def actual(value: Any) -> Any:
    return value._fetch() if type(value) is Lazy else value


def _forwarding(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*map(actual, operands))


for _function in (bool, str, repr, hash, format):
    setattr(Lazy, f"__{_function.__name__}__", _forwarding(_function))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "add", "sub"):
    setattr(Lazy, f"__{_name}__", _forwarding(getattr(operator, _name)))
for _name, _reflected in {"radd": lambda a, b: b + a, "rsub": lambda a, b: b - a}.items():
    setattr(Lazy, f"__{_name}__", _forwarding(_reflected))
