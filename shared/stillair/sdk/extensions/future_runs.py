"""A run that does not exist yet, as the mutation hook sees it. What it asks becomes a `RunTest`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from stillair.engine.run_tests import Check, RunTest
from stillair.engine.states import RunType

if TYPE_CHECKING:
    from stillair.sdk.authoring.dag import DAG

# Of one call of the hook.
MOST_QUESTIONS = 24


class NotKnownYet(BaseException):
    """Not an `Exception`, so that a hook's own handler does not hide it."""


class Answers:
    """The first questions get the answers that were chosen for them, and the rest "no"."""

    def __init__(self, chosen: list[bool], may_ask_more: bool) -> None:
        self._chosen, self._most = chosen, MOST_QUESTIONS if may_ask_more else len(chosen)
        self._given: dict[str, bool] = {}
        self.asked: list[tuple[RunTest, bool]] = []

    def to(self, subject: Any, key: str | None, check: Check, value: Any = None) -> bool:
        test, number = RunTest(subject=subject, key=key, check=check, value=value), len(self.asked)
        if test.name not in self._given:
            if number >= self._most:
                raise NotKnownYet("too many things of a run")
            self._given[test.name] = number < len(self._chosen) and self._chosen[number]
            self.asked.append((test, self._given[test.name]))
        return self._given[test.name]


class Unknown:
    """It can be tested against constants. Any other use ends the hook's call."""

    def __init__(self, answers: Answers, subject: str, key: str | None = None) -> None:
        self._answers, self._subject, self._key = answers, subject, key

    def _passes(self, check: Check, *values: object) -> bool:
        if not all(type(each) in (int, float, bool, type(None)) or isinstance(each, str) for each in values):
            self._refuse()
        return any(self._answers.to(self._subject, self._key, check, each) for each in values)

    def _refuse(self, *args: object) -> NoReturn:
        name = "run_id" if self._subject == "run_id" else "dag_run.conf"
        raise NotKnownYet(name if self._key is None else f"{name}[{self._key!r}]")

    def startswith(self, start: str | tuple[str, ...]) -> bool:
        return self._passes("starts_with", *(start if isinstance(start, tuple) else [start]))

    def endswith(self, end: str | tuple[str, ...]) -> bool:
        return self._passes("ends_with", *(end if isinstance(end, tuple) else [end]))

    def __contains__(self, part: object) -> bool:
        return self._passes("contains", part)

    def __eq__(self, other: object) -> bool:
        return self._passes("equals", other)

    def __bool__(self) -> bool:
        return self._subject == "run_id" or self._passes("is_true", None)

    __getattr__ = __getitem__ = __iter__ = __len__ = __hash__ = __repr__ = __str__ = __format__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __int__ = __float__ = __add__ = __radd__ = _refuse
    # `isinstance` reads it.
    __class__ = property(_refuse)


class _Conf(Unknown):
    __class__ = dict

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._answers.to("conf", key, "is_given")

    def __getitem__(self, key: str) -> Any:  # type: ignore[override]
        if key not in self:
            raise KeyError(key)
        # These as themselves, since nothing can stand in for them before `is`.
        for constant in (None, True, False):
            if self._answers.to("conf", key, "is", constant):
                return constant
        return Unknown(self._answers, "conf", key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


class FutureRun:
    def __init__(self, dag: DAG, answers: Answers) -> None:
        self.dag, self.dag_id, self._answers = dag, dag.dag_id, answers
        self.run_id, self.conf = Unknown(answers, "run_id"), _Conf(answers, "conf")

    @property
    def run_type(self) -> RunType:
        others = (each for each in RunType if each is not RunType.SCHEDULED)
        return next(filter(self._is_of_type, others), RunType.SCHEDULED)

    @property
    def is_backfill(self) -> bool:
        return self.run_type is RunType.BACKFILL

    @property
    def external_trigger(self) -> bool:
        return self.run_type in (RunType.MANUAL, RunType.OPERATOR_TRIGGERED)

    def _is_of_type(self, kind: RunType) -> bool:
        return self._answers.to("run_type", None, "equals", kind.value)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else NotKnownYet(f"dag_run.{name}")
