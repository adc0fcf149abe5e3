"""A team's own `weight_rule`. The scheduler runs no user code, so every weight is worked out at load."""

from __future__ import annotations

import pkgutil
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from stillair import limits
from stillair.engine.instances import UNMAPPED
from stillair.errors import DefinitionError
from stillair.sdk.authoring.values import WeightRule
from stillair.sdk.execution.tracebacks import one_line
from stillair.sdk.loading import folder

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator

# Clears add tries beyond a task's retries. Any later try has the weight of the last of these.
TRIES_AFTER_CLEARS = 10
WEIGHTS_PER_TASK = 50_000
_LOWEST, _HIGHEST = -(2**31), 2**31 - 1
_OF_THE_TASK = ("dag_id", "task_id", "pool", "pool_slots", "queue", "priority_weight", "executor_config")


class Weigher(Protocol):
    def get_weight(self, ti: Any) -> int: ...


class PriorityWeightStrategy(ABC):
    """A `weight_rule` of your own, given as an instance, a class or an import path.

    `get_weight` is called at publishing for each try and map index, up to 50,000 times for a task. So a
    weight that rests on the clock or a variable stays as it was then. It may read the task's own attributes,
    `ti.map_index`, and `ti.try_number`, which is 0 for the first try. Anything else, such as `ti.dag_run`, is
    an error at load. Tries beyond ten more than `retries` keep the last weight. A retry gets the weight of
    its own try, where Airflow 3.3.2 keeps that of the first.
    """

    @abstractmethod
    def get_weight(self, ti: Any) -> int:
        """`ti.try_number` is the number of tries that have been made, so 0 for the first."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self))

    def __hash__(self) -> int:
        return hash(PriorityWeightStrategy)


# Plugins' strategies are kept under their paths in Airflow, which names a plugin's module after its file.
_registered: dict[str, type[Weigher]] = {}


def register(strategy: type[Weigher]) -> None:
    file = getattr(sys.modules.get(strategy.__module__), "__file__", None) or strategy.__module__
    _registered[f"{Path(file).stem}.{strategy.__qualname__}"] = strategy


def checked_weight_rule(rule: Any) -> WeightRule | Weigher:
    """A built-in rule's name, or a strategy: an instance, a class or a class's import path."""
    if isinstance(rule, str) and rule in tuple(WeightRule):
        return WeightRule(rule)
    found = _strategy_at(rule) if isinstance(rule, str) and "." in rule else rule
    if not callable(getattr(found, "get_weight", None)):
        raise DefinitionError(
            f"The weight rule {rule!r} is unknown. Use one of: {', '.join(WeightRule)}; or a "
            "PriorityWeightStrategy, or the import path of one."
        )
    try:
        strategy: Weigher = found() if isinstance(found, type) else found
    except TypeError as error:
        raise DefinitionError(f"The weight rule {rule!r} cannot be made with no arguments: {error}") from None
    return strategy


def _strategy_at(path: str) -> Any:
    try:
        return _registered.get(path) or pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise DefinitionError(
            f"The weight rule {path!r} cannot be imported ({one_line(error)}). Give the path of a "
            "PriorityWeightStrategy in the plugins or the DAG folder."
        ) from None


def clamped(weight: int) -> int:
    return max(_LOWEST, min(weight, _HIGHEST))


def weights_of(task: BaseOperator, strategy: Weigher) -> list[list[int]]:
    """The weights by tries made, then by map index. A list's last item stands for all later ones."""
    indexes = _possible_indexes(task)
    rows: list[list[int]] = []
    for tries in range(task.retries + 1 + TRIES_AFTER_CLEARS):
        row, read = [], set[str]()
        for index in indexes:
            ti = _Instance(task, tries, index)
            row.append(ti.weigh(strategy))
            read |= ti.read
            if "map_index" not in ti.read:
                break
        rows.append(_trimmed(row))
        if "try_number" not in read:
            break
        if sum(map(len, rows)) > WEIGHTS_PER_TASK:
            raise DefinitionError(
                f"The weight rule {type(strategy).__name__} gives the task {task.task_id!r} over "
                f"{WEIGHTS_PER_TASK:,} weights across its tries and map indexes. Let it read only one of "
                "ti.try_number and ti.map_index, or give the task fewer retries."
            )
    return _trimmed(rows)


def _possible_indexes(task: BaseOperator) -> range:
    if task.expand_input is None:
        return range(UNMAPPED, 0)
    length = task.expand_input.length
    most = length.given(dict.fromkeys(length.sources(), folder.options().longest_map))
    return range(max(1, min(most, limits.MAPPED_INSTANCES)))


def _trimmed(values: list[Any]) -> list[Any]:
    while len(values) > 1 and values[-1] == values[-2]:
        values.pop()
    return values


class _Instance:
    """What a strategy is given as `ti`. It notes whether the try number or the map index was read."""

    def __init__(self, task: BaseOperator, tries: int, map_index: int) -> None:
        self.task, self.max_tries, self.operator = task, task.retries, task.task_type
        self.read: set[str] = set()
        self._varying = {"try_number": tries, "map_index": map_index}
        self._unknown: str | None = None

    def __getattr__(self, name: str) -> Any:
        if name in _OF_THE_TASK:
            return getattr(self.task, name)
        if name in self._varying:
            self.read.add(name)
            return self._varying[name]
        if not name.startswith("__"):
            self._unknown = name
        raise AttributeError(name)

    def weigh(self, strategy: Weigher) -> int:
        try:
            weight: object = strategy.get_weight(self)
        except Exception as error:
            weight = error
        # A strategy that caught the AttributeError is refused too, since its weight would be wrong.
        if self._unknown:
            self._refuse(
                strategy,
                f"reads ti.{self._unknown}, which is not known when weights are worked out, as the DAG "
                "loads. Let it use ti.task, ti.try_number and ti.map_index",
            )
        if isinstance(weight, Exception):
            self._refuse(strategy, f"raised {one_line(weight)}")
        if not isinstance(weight, int):
            self._refuse(strategy, f"returned {weight!r}. Return a whole number")
        return clamped(weight)

    def _refuse(self, strategy: Weigher, fault: str) -> NoReturn:
        raise DefinitionError(
            f"The weight rule {type(strategy).__name__} of the task {self.task.task_id!r} {fault}."
        )
