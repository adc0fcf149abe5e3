"""Checks of the task arguments that the scheduler acts on."""

import math
import re
from collections.abc import Callable
from enum import StrEnum
from typing import Any, TypeVar

from stillair import limits
from stillair.engine.states import TriggerRule
from stillair.errors import DefinitionError
from stillair.names import TASK_QUEUE_PATTERN
from stillair.sdk.authoring.values import as_list, checked_count

Kind = TypeVar("Kind", bound=StrEnum)

_OLD_RULE_NAMES = {
    "none_failed_or_skipped": TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS,
    "dummy": TriggerRule.ALWAYS,
}
_QUEUE = re.compile(TASK_QUEUE_PATTERN)


class WeightRule(StrEnum):
    DOWNSTREAM = "downstream"
    UPSTREAM = "upstream"
    ABSOLUTE = "absolute"

    @classmethod
    def all_weight_rules(cls) -> set["WeightRule"]:
        return set(cls)

    @classmethod
    def is_valid(cls, weight_rule: str) -> bool:
        return weight_rule in cls.all_weight_rules()


def checked_member(what: str, kind: type[Kind], value: Any) -> Kind:
    try:
        return kind(value)
    except ValueError:
        raise DefinitionError(f"The {what} {value!r} is unknown. Use one of: {', '.join(kind)}.") from None


def checked_trigger_rule(rule: str) -> TriggerRule:
    return _OLD_RULE_NAMES.get(str(rule)) or checked_member("trigger rule", TriggerRule, rule)


def checked_queue(queue: object) -> str:
    if not isinstance(queue, str) or not _QUEUE.fullmatch(queue):
        raise DefinitionError(f"The queue name {queue!r} is not usable. It must match {TASK_QUEUE_PATTERN}.")
    return queue


def checked_pool(pool: object) -> str:
    if not isinstance(pool, str):
        raise DefinitionError(f"pool is {pool!r}. Give the pool's name as text.")
    limits.check_id("pool name", pool)
    return pool


def checked_weight(weight: object) -> int:
    if not isinstance(weight, int):
        raise DefinitionError(f"priority_weight is {weight!r}. Give a whole number.")
    return weight


def checked_limit(what: str, value: object) -> int | None:
    return None if value is None else checked_count(what, value, 1)


def checked_backoff(factor: object) -> float:
    if factor is True:
        return 2.0
    if not isinstance(factor, int | float) or not 0 <= factor < math.inf:
        raise DefinitionError(f"retry_exponential_backoff is {factor!r}. Give True, or a factor such as 2.0.")
    return float(factor)


def checked_callbacks(what: str, given: object) -> list[Callable[..., Any]]:
    callbacks = [given] if callable(given) else as_list(given or None)
    for callback in callbacks:
        if not callable(callback):
            raise DefinitionError(f"{what} holds {callback!r}. Pass the function itself, without ().")
    return callbacks
