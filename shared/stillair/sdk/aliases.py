"""Class members that Airflow offers in a second way: under another name, as a flag, or to be awaited."""

from functools import wraps
from operator import attrgetter
from typing import Any


def alias_of(path: str) -> Any:
    """A second name for an attribute, such as `operator.is_setup`, which can be read and assigned."""
    holder, _, name = path.rpartition(".")

    def assign(self: object, value: object) -> None:
        setattr(attrgetter(holder)(self) if holder else self, name, value)

    return property(attrgetter(path), assign)


def is_set(name: str) -> Any:
    return property(lambda self: bool(getattr(self, name)))


def in_a_thread(method: Any) -> Any:
    """The awaitable twin of a method that waits for the stack. A subclass's override is what it calls."""

    @wraps(getattr(method, "__func__", method))
    async def call(owner: object, /, *args: Any, **kwargs: Any) -> Any:
        # asyncio is slow to import, and few tasks need it.
        from asyncio import to_thread

        return await to_thread(getattr(owner, method.__name__), *args, **kwargs)

    return classmethod(call) if isinstance(method, classmethod) else call
