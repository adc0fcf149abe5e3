"""`task_instance_mutation_hook`. The scheduler loads no user code, so the hook is asked in advance.

When a file is published, each task's instance is shown to the hook as it would be before each try,
in each kind of run that the hook tells apart. Its choices go into the serialized DAG.

Tries after the tenth go where it does, and up to 200 combinations of answers are told apart. `max_tries`
counts as it is set for a scheduled run's first try. A priority for a later try or for some runs ranks the run
among those that wait for the pool, and not the task within its run. A task that waits for such a pool can
hold up the later instances of its mapped task, and others of its run once over 16 wait so. With `written_for
= 2`, the hook is also called in the try, where it can change the task.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from stillair.engine.instances import UNMAPPED
from stillair.engine.serialized import Check, LaterTries, RunPlacing, RunTest, SerializedDag, SerializedTask
from stillair.engine.states import RunType, TaskState
from stillair.errors import StillairError
from stillair.sdk import airflow2
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.authoring.graph import LocatedError
from stillair.sdk.authoring.values import checked_count, checked_pool, checked_queue, checked_weight
from stillair.sdk.execution.tracebacks import one_line
from stillair.sdk.extensions import policies
from stillair.sdk.models.reading import forget, stored
from stillair.sdk.models.task_instance import StoredInstance

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.dag import DAG
    from stillair.sdk.execution.instance import TaskInstance


# Later tries go where the last of these does. A clear goes on counting, so `retries` is no bound.
TRIES_ASKED = 10
# Once a task has been tried in this many kinds of run, the hook may ask nothing new about the run.
KINDS_OF_RUN = 200
_PLACE = ("queue", "pool", "pool_slots", "priority_weight")
_NO_EFFECT = ("executor", "executor_config", "run_as_user", "state", "try_number")
# One call of the hook may ask this many things about the run.
MOST_QUESTIONS = 24


class NotKnownYet(BaseException):
    """The hook read what only a real run has. This is no `Exception`, so that the hook cannot catch it."""


class Answers:
    """Answers the hook's questions about a run: the first as `chosen` says, and the rest with "no"."""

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
    """A future run's id or conf value. It can be tested against constants; any other use ends the call."""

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
    # `isinstance` reads this attribute.
    __class__ = property(_refuse)


class _Conf(Unknown):
    __class__ = dict

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._answers.to("conf", key, "is_given")

    def __getitem__(self, key: str) -> Any:  # type: ignore[override]
        if key not in self:
            raise KeyError(key)
        # These constants are given as themselves, since no stand-in can pass a test with `is`.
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


def _not_known(name: str) -> Any:
    def refuse(_: object) -> NoReturn:
        raise NotKnownYet(name)

    return property(refuse)


class _FutureInstance(StoredInstance):
    record = _not_known("the task's earlier tries")
    # These are set on first use, which shows whether the hook has read them.
    try_number = stored("_tries_made")
    state = stored("_tries_made", lambda made: TaskState.UP_FOR_RETRY if made else None)

    def __init__(
        self, task: BaseOperator, serialized: SerializedTask, tries_made: int, answers: Answers
    ) -> None:
        self.task, self.task_id, self.dag_id = task, task.task_id, task.dag_id
        run = FutureRun(task.dag, answers)
        vars(self).update(
            _tries_made=tries_made,
            dag_run=run,
            run_id=run.run_id,
            max_tries=serialized.retry.retries,
            operator_name=task.operator_name,
            task_display_name=task.task_display_name,
            queue=serialized.queue,
            pool=serialized.pool,
            pool_slots=serialized.pool_slots,
            priority_weight=serialized.priority,
        )

    @property
    def map_index(self) -> int:  # type: ignore[override]
        if self.task.expand_input:
            raise NotKnownYet("map_index")
        return UNMAPPED


class _Choice(NamedTuple):
    """What the hook made of one try."""

    place: dict[str, Any]
    max_tries: int
    is_by_try: bool


class _Kind(NamedTuple):
    """The runs that pass these tests, and what the hook chose for each try in them."""

    tests: list[RunTest]
    tries: list[_Choice]


def mutated(serialized: SerializedDag, dag: DAG) -> SerializedDag:
    if not policies.has(policies.MUTATION_HOOK):
        return serialized
    return serialized.model_copy(
        update={"tasks": [_mutated(task, dag.get_task(task.task_id)) for task in serialized.tasks]}
    )


def mutate_in_try(ti: TaskInstance) -> None:
    """Airflow 2 calls the hook in the worker as well. Where the try runs has been settled by then."""
    if not policies.has(policies.MUTATION_HOOK):
        return
    settled = {"queue": ti.queue, "max_tries": ti.max_tries}
    if airflow2.has_names():
        policies.call(policies.MUTATION_HOOK, ti, ti.dag_run)
    forget(ti, *_PLACE)
    vars(ti).update(settled)


def _mutated(serialized: SerializedTask, task: BaseOperator) -> SerializedTask:
    try:
        usual, *others = _kinds(task, serialized, [], count())
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, StillairError) else one_line(error)
        raise LocatedError(
            f"The cluster's {policies.MUTATION_HOOK} fails on the task {task.task_id!r}. {cause}",
            task.source_line,
        ) from None
    first = usual.tries[0]
    if any(each.max_tries != first.max_tries for kind in (usual, *others) for each in kind.tries):
        _warn(
            task, "sets max_tries by the try or the run. Only that for a scheduled run's first has an effect."
        )
    later = _changes(first.place, usual.tries)
    by_run = [RunPlacing(tests=kind.tests, tries=_changes(first.place, kind.tries)) for kind in others[::-1]]
    retry = serialized.retry.model_copy(update={"retries": first.max_tries})
    return serialized.model_copy(
        update={**first.place, "retry": retry, "later_tries": later, "by_run": by_run}
    )


def _changes(own: dict[str, Any], tries: list[_Choice]) -> list[LaterTries]:
    return [
        LaterTries(first=number, **{name: value for name, value in place.items() if value != own[name]})
        for number, (before, place) in enumerate(pairwise([own, *(each.place for each in tries)]), 1)
        if place != before
    ]


def _kinds(
    task: BaseOperator, serialized: SerializedTask, chosen: list[bool], tried: Iterator[int]
) -> list[_Kind]:
    """Finds the kinds of run that begin with these answers. A run is of the last kind that it matches."""
    answers = Answers(chosen, may_ask_more=next(tried) < KINDS_OF_RUN)
    tries = [_asked(task, serialized, 0, answers)]
    if tries[0].is_by_try:
        tries += [_asked(task, serialized, made, answers) for made in range(1, TRIES_ASKED)]
    kinds = [_Kind([], tries)]
    for number in reversed(range(len(chosen), len(answers.asked))):
        others = _kinds(task, serialized, [*(answer for _, answer in answers.asked[:number]), True], tried)
        # If they are equal, that question makes no difference.
        if others != kinds:
            kinds += [_Kind([answers.asked[number][0], *each.tests], each.tries) for each in others]
    return kinds


def _asked(task: BaseOperator, serialized: SerializedTask, tries_made: int, answers: Answers) -> _Choice:
    instance, unchanged = (_FutureInstance(task, serialized, tries_made, answers) for _ in range(2))
    before = {name: repr(getattr(unchanged, name)) for name in _NO_EFFECT}
    with _for_some_runs(task, answers):
        policies.call(policies.MUTATION_HOOK, instance, instance.dag_run)
    is_by_try = not vars(instance).keys().isdisjoint(("try_number", "state"))
    for name in (*_PLACE, "max_tries", *_NO_EFFECT):
        with _for_some_runs(task, answers):
            if type(value := getattr(instance, name)) is Unknown:
                setattr(instance, name, getattr(unchanged, name))
            if repr(value) != before.get(name) and name in before:
                _warn(task, f"sets {name}, which has no effect.")
    with _for_some_runs(task, answers):
        return _Choice(_place_of(instance), checked_count("max_tries", instance.max_tries, 0), is_by_try)
    return _Choice(_place_of(unchanged), unchanged.max_tries, is_by_try)


@contextmanager
def _for_some_runs(task: BaseOperator, answers: Answers) -> Iterator[None]:
    """A failure under a made-up id or conf is no load error, since no run may ever have that."""
    try:
        yield
    except NotKnownYet as unknown:
        _warn(
            task,
            f"reads {unknown}, which is not known when a DAG is published. What it would set from that has "
            "no effect. Choose by the task, try_number or run_type, or compare run_id or a conf's value "
            "with a constant.",
        )
    except Exception as error:
        # This happens when the run's id is given to `re`, which takes only real text.
        is_misused = isinstance(error, TypeError) and Unknown.__name__ in str(error)
        if not is_misused and all(test.subject == "run_type" for test, _ in answers.asked):
            raise
        if not any(answer and test.check == "is" for test, answer in answers.asked):
            _warn(
                task, f"fails for some run ids or confs, and has no more effect on those. {one_line(error)}"
            )


def _place_of(instance: _FutureInstance) -> dict[str, Any]:
    return {
        "queue": checked_queue(instance.queue),
        "pool": checked_pool(instance.pool),
        "pool_slots": checked_count("pool_slots", instance.pool_slots, 1),
        "priority": checked_weight(instance.priority_weight),
    }


def _warn(task: BaseOperator, text: str) -> None:
    warn_ignored(f"The cluster's {policies.MUTATION_HOOK} {text}", task.dag_id, task.dag.source_line)
