"""Named places that the simulation breaks on purpose, to show that it would notice."""

from collections.abc import Callable
from typing import TypeVar

F = TypeVar("F")


def fault_point(name: str) -> Callable[[F], F]:
    """The decorator changes nothing. `tests/simulation/breakages.py` has the fault of that name."""
    return lambda function: function
