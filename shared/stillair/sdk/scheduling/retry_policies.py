"""`retry_policy`: a task's own say in whether, and when, a failed try is followed by another."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from typing import TYPE_CHECKING, Any, cast

from stillair.engine.tries import PolicyDecision, TryOutcome
from stillair.errors import DefinitionError
from stillair.limits import shorten
from stillair.sdk.authoring.values import as_duration, checked_member
from stillair.sdk.class_paths import class_at, path_of
from stillair.sdk.execution.tracebacks import one_line

if TYPE_CHECKING:
    from stillair.sdk.execution.context import Context

ExceptionSpec = type[BaseException] | str
REASON_CHARACTERS = 500

log = logging.getLogger("airflow.task")


class RetryAction(Enum):
    # The task is retried only while it has `retries` left.
    RETRY = "retry"
    FAIL = "fail"
    # The task is treated as if it had no policy.
    DEFAULT = "default"


@dataclass(frozen=True)
class RetryDecision:
    """`fail` ends the task whatever retries are left, and `retry` needs one to be left.

    A retry's delay replaces `retry_delay`, its backoff and `max_retry_delay`. The delay and the reason are
    stored as the try's `retry_decision`, which `why` and `runs show` give.
    """

    action: RetryAction = RetryAction.DEFAULT
    retry_delay: timedelta | None = None
    reason: str | None = None

    @classmethod
    def fail(cls, reason: str | None = None) -> RetryDecision:
        return cls(RetryAction.FAIL, None, reason)

    @classmethod
    def retry(cls, delay: timedelta | None = None, reason: str | None = None) -> RetryDecision:
        return cls(RetryAction.RETRY, delay, reason)

    @classmethod
    def default(cls) -> RetryDecision:
        return cls()


class RetryPolicy(ABC):
    """A policy is asked in the failed try's own process, so it need not be serializable.

    A subclass returns a `RetryDecision` from `evaluate`. It is not asked after an `AirflowFailException` or a
    sensor's timeout. If it raises, the task goes on as if it had no policy.
    """

    @abstractmethod
    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Context | None = None
    ) -> RetryDecision: ...

    def serialize(self) -> dict[str, Any]:
        raise NotImplementedError(f"{type(self).__name__} has no serialize() method. Define one.")

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> RetryPolicy:
        raise NotImplementedError(f"{cls.__name__} has no deserialize() method. Define one.")


@dataclass
class RetryRule:
    """What to do after some kinds of exception, each given as a class or by its import path."""

    exception: ExceptionSpec | list[ExceptionSpec]
    action: RetryAction = RetryAction.RETRY
    retry_delay: timedelta | None = None
    reason: str | None = None
    match_subclasses: bool = True

    def __post_init__(self) -> None:
        self.action = checked_member("retry action", RetryAction, self.action)
        if self.retry_delay is not None:
            self.retry_delay = as_duration("retry_delay", self.retry_delay)
        for kind in self._kinds:
            is_class = isinstance(kind, type) and issubclass(kind, BaseException)
            if not (is_class or (isinstance(kind, str) and "." in kind)):
                raise ValueError(
                    f"A RetryRule's exception is {kind!r}. Give an exception's class, or its import path, "
                    "such as 'builtins.OSError'."
                )

    @property
    def _kinds(self) -> list[ExceptionSpec]:
        return list(self.exception) if isinstance(self.exception, list | tuple) else [self.exception]

    @property
    def _paths(self) -> list[str]:
        return [each if isinstance(each, str) else path_of(each) for each in self._kinds]

    @property
    def exception_path(self) -> str:
        return ",".join(self._paths)

    def matches(self, exc: BaseException) -> bool:
        """A path is imported only now, so that a try that succeeds pays nothing for it."""
        classes = tuple(filter(None, map(_exception_class, self._kinds)))
        return isinstance(exc, classes) if self.match_subclasses else type(exc) in classes

    def serialize(self) -> dict[str, Any]:
        paths = self._paths
        fields = {
            "exception": paths[0] if len(paths) == 1 else paths,
            "action": self.action.value,
            "match_subclasses": self.match_subclasses,
            "retry_delay": None if self.retry_delay is None else self.retry_delay.total_seconds(),
            "reason": self.reason,
        }
        return {name: value for name, value in fields.items() if value is not None}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> RetryRule:
        return cls(**data)


class ExceptionRetryPolicy(RetryPolicy):
    """The first rule that matches decides."""

    def __init__(self, rules: list[RetryRule], default: RetryAction = RetryAction.DEFAULT) -> None:
        self.rules = list(rules)
        self.default = checked_member("retry action", RetryAction, default)
        for rule in self.rules:
            if not isinstance(rule, RetryRule):
                raise DefinitionError(f"The retry policy's rules hold {rule!r}. Give each as a RetryRule.")

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Context | None = None
    ) -> RetryDecision:
        rule = next((each for each in self.rules if each.matches(exception)), None)
        if rule is None:
            return RetryDecision(self.default)
        reason = rule.reason or f"Matched rule for {type(exception).__name__}"
        return RetryDecision(rule.action, rule.retry_delay, reason)

    def serialize(self) -> dict[str, Any]:
        rules = [rule.serialize() for rule in self.rules]
        return {"__type": "ExceptionRetryPolicy", "rules": rules, "default": self.default.value}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> ExceptionRetryPolicy:
        return cls(list(map(RetryRule.deserialize, data["rules"])), data.get("default", RetryAction.DEFAULT))


def apply_policy(policy: RetryPolicy, outcome: TryOutcome, error: BaseException, context: Context) -> None:
    """Ask the policy about a failed try. If the policy raises, the task's `retries` decide."""
    ti = context["ti"]
    try:
        decision = policy.evaluate(
            exception=error, try_number=ti.try_number, max_tries=ti.max_tries, context=context
        )
        action, delay = checked_member("retry action", RetryAction, decision.action), decision.retry_delay
        if delay is not None:
            delay = as_duration("retry_delay", max(delay, timedelta()))
    except Exception:
        log.exception("The task's retry_policy gave no decision, so its retries and retry_delay apply.")
        return
    reason = shorten(str(decision.reason), REASON_CHARACTERS) if decision.reason else None
    if reason:
        log.info("The task's retry_policy chose %s: %s", action.name, reason)
    if action is RetryAction.FAIL:
        outcome.result = "failed_for_good"
        outcome.retry_decision = PolicyDecision(action="fail", reason=reason)
    elif action is RetryAction.RETRY and ti.try_number <= ti.max_tries:
        seconds = None if delay is None else delay.total_seconds()
        outcome.retry_decision = PolicyDecision(action="retry", delay_seconds=seconds, reason=reason)


def checked_policy(policy: Any) -> RetryPolicy | None:
    if policy is not None and (isinstance(policy, type) or not callable(getattr(policy, "evaluate", None))):
        raise DefinitionError(
            f"retry_policy is {policy!r}. Give an instance of a RetryPolicy, such as an ExceptionRetryPolicy."
        )
    return cast("RetryPolicy | None", policy)


def _exception_class(kind: ExceptionSpec) -> type[BaseException] | None:
    if not isinstance(kind, str):
        return kind
    try:
        found: type[BaseException] = class_at(kind)
    except (ImportError, AttributeError, ValueError) as error:
        log.warning("A RetryRule names %s, which matches nothing. %s", kind, one_line(error))
        return None
    return found
