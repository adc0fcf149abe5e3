"""What mappers, windows and wait policies share: equality by value, and nesting in `serialize`."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from stillair.errors import DefinitionError, LimitError

T = TypeVar("T")


class Part:
    """A mapper, a window or a wait policy."""

    def serialize(self) -> dict[str, Any]:
        return {}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Any:
        return cls(**data)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and object.__getstate__(other) == object.__getstate__(self)

    def __hash__(self) -> int:
        return hash(type(self))


def is_built_in(part: object) -> bool:
    return type(part).__module__.startswith(f"{__package__}.")


def overrides(part: object, base: type, method: str) -> bool:
    return getattr(type(part), method, None) is not getattr(base, method)


def expect(argument: str, value: object, kind: type) -> None:
    """Refuse an argument of the wrong kind where it is written, not at the first event."""
    if isinstance(value, kind):
        return
    hint = f" Write {value.__name__}() to make one." if isinstance(value, type) else ""
    raise TypeError(f"{argument} must be a {kind.__name__}, not {value!r}.{hint}")


def at_most(limit: int, items: Iterable[T], complaint: str) -> list[T]:
    """The items as a list. A user's generator may be endless, so it is never read far past the limit."""
    taken = list(islice(items, limit + 1))
    if len(taken) > limit:
        raise LimitError(complaint.format(limit=f"{limit:,}"))
    return taken


def pack(part: Part) -> dict[str, Any]:
    return {"__type": _path(type(part)), "__var": part.serialize()}


def unpack(packed: dict[str, Any]) -> Any:
    """Rebuild a nested part from a class that is already loaded. Nothing is imported."""
    matches = [kind for kind in _descendants(Part) if _path(kind) == packed["__type"]]
    if not matches:
        raise DefinitionError(f"The class {packed['__type']} is not loaded. Import it before deserializing.")
    return matches[-1].deserialize(packed["__var"])


def _path(kind: type) -> str:
    """A user's `serialize` may store this, so the built-in parts keep their names and their modules."""
    return f"{kind.__module__}.{kind.__qualname__}"


def _descendants(kind: type[Part]) -> Iterator[type[Part]]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)
