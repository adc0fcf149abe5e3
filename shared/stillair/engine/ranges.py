"""A set of whole numbers that stays small while its members are neighbours."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from pydantic import ConfigDict, RootModel


class Ranges(RootModel[list[tuple[int, int]]]):
    """Stored as sorted [first, last] pairs that do not touch."""

    model_config = ConfigDict(defer_build=True)

    root: list[tuple[int, int]] = []

    def __bool__(self) -> bool:
        return bool(self.root)

    def __contains__(self, number: int) -> bool:
        return self.first_from(number) == number

    def first_from(self, number: int) -> int | None:
        at = bisect_left(self.root, number, key=lambda pair: pair[1])
        return max(number, self.root[at][0]) if at < len(self.root) else None

    def members(self) -> Iterator[int]:
        return (number for first, last in list(self.root) for number in range(first, last + 1))

    def add(self, number: int) -> None:
        start = bisect_left(self.root, number - 1, key=lambda pair: pair[1])
        end = bisect_right(self.root, number + 1, key=lambda pair: pair[0])
        touching = [(number, number), *self.root[start:end]]
        self.root[start:end] = [(min(pair[0] for pair in touching), max(pair[1] for pair in touching))]

    def discard(self, number: int) -> bool:
        at = bisect_left(self.root, number, key=lambda pair: pair[1])
        if at == len(self.root) or self.root[at][0] > number:
            return False
        first, last = self.root[at]
        self.root[at : at + 1] = [
            pair for pair in ((first, number - 1), (number + 1, last)) if pair[0] <= pair[1]
        ]
        return True
