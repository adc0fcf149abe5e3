"""Wait policies: how much of its window a rollup waits for."""

from collections.abc import Collection, Set
from dataclasses import dataclass
from typing import Any

from stillair.errors import DefinitionError
from stillair.partitions.parts import Part, overrides


@dataclass(frozen=True)
class PartitionSatisfaction:
    satisfied: bool
    unreachable: bool
    unreachable_reason: str | None


class WaitPolicy(Part):
    """A subclass gives `is_satisfied`.

    It may also give `is_satisfied_by_keys`, if only the number of keys matters. A policy that depends on
    which keys arrive is refused at load.
    """

    def is_satisfied(self, matched: int, expected: int) -> bool:
        raise NotImplementedError(f"{type(self).__name__} must define is_satisfied(matched, expected).")

    def is_unreachable(self, expected: int) -> bool:
        return not any(self.is_satisfied(matched, expected) for matched in range(expected, -1, -1))

    def is_satisfied_by_keys(self, *, matched: Set[str], expected: Set[str]) -> PartitionSatisfaction:
        size = len(expected)
        unreachable = self.is_unreachable(size)
        return PartitionSatisfaction(
            satisfied=self.is_satisfied(len(matched & expected), size),
            unreachable=unreachable,
            unreachable_reason=f"A window of {size:,} cannot meet {self!r}." if unreachable else None,
        )


class WaitForAll(WaitPolicy):
    """Waits for every member of the window."""

    def is_satisfied(self, matched: int, expected: int) -> bool:
        return matched >= expected

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class MinimumCount(WaitPolicy):
    """Waits for `n` members or, when `n` is negative, for all but `-n`.

    At least one event must have arrived.
    """

    def __init__(self, n: int) -> None:
        if not isinstance(n, int) or n == 0:
            raise DefinitionError(
                f"MinimumCount was given {n!r}. Give the number of members to wait for, "
                "or minus the number that may be missing."
            )
        self.n = n

    def is_satisfied(self, matched: int, expected: int) -> bool:
        return matched >= self._threshold(expected)

    def serialize(self) -> dict[str, Any]:
        return {"n": self.n}

    def _threshold(self, expected: int) -> int:
        return self.n if self.n > 0 else max(0, expected + self.n)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n})"


def members_needed(policy: WaitPolicy, keys: Collection[str]) -> int:
    """How many of a window's keys satisfy the policy. More than there are, if no number does."""
    size = len(keys)
    if type(policy) is WaitForAll:
        return size
    if type(policy) is MinimumCount:
        return policy._threshold(size)
    if not judges_keys(policy):
        return next((count for count in range(size + 1) if policy.is_satisfied(count, size)), size + 1)
    expected, matched = frozenset(keys), set[str]()
    arrivals = iter(sorted(keys) if isinstance(keys, Set) else keys)
    while not policy.is_satisfied_by_keys(matched=matched, expected=expected).satisfied:
        if len(matched) == size:
            return size + 1
        matched.add(next(arrivals))
    return len(matched)


def judges_keys(policy: WaitPolicy) -> bool:
    return overrides(policy, WaitPolicy, "is_satisfied_by_keys")
