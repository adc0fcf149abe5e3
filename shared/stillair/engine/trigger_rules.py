"""Whether a task runs, given how its upstream tasks have ended so far."""

from enum import StrEnum
from typing import NamedTuple

from stillair.documents import Document
from stillair.engine.states import TaskState, TriggerRule
from stillair.fault_points import fault_point


class Decision(StrEnum):
    RUN = "run"
    WAIT = "wait"
    SKIPPED = "skipped"
    UPSTREAM_FAILED = "upstream_failed"


class Role(NamedTuple):
    """What one task is to another that waits for it."""

    # The task is a direct upstream, which the trigger rule counts.
    is_direct: bool = True
    # The task is a setup that must succeed or, for a teardown, one of its own setups.
    is_setup: bool = False
    # The waiting task is mapped over this task's result.
    is_source: bool = False


class Needs(NamedTuple):
    """How many tasks one waits for."""

    direct: int = 0
    indirect: int = 0

    def plus(self, other: "Needs") -> "Needs":
        return Needs(self.direct + other.direct, self.indirect + other.indirect)


class Tally(Document):
    """How the tasks that one waits for have ended so far. A join stores it, so each result is read once."""

    # Instances of the task's upstreams, setups and sources have ended in these states.
    upstream: list[TaskState] = []
    setups: list[TaskState] = []
    sources: list[TaskState] = []
    # This counts the awaited tasks whose instances have all ended.
    finished: Needs = Needs()
    is_decided: bool = False
    # A clear starts a new generation, in which older tallies count for nothing.
    generation: int = 0

    def with_result(self, role: Role, states: list[TaskState], is_finished: bool) -> "Tally":
        added = Tally(
            upstream=states if role.is_direct else [],
            setups=states if role.is_setup else [],
            sources=states if role.is_source else [],
            finished=Needs(int(role.is_direct), int(not role.is_direct)) if is_finished else Needs(),
        )
        return self.plus(added)

    def plus(self, other: "Tally") -> "Tally":
        lists = ("upstream", "setups", "sources")
        merged = {name: sorted({*getattr(self, name), *getattr(other, name)}) for name in lists}
        return self.model_copy(update={**merged, "finished": self.finished.plus(other.finished)})


def has_failure(states: list[TaskState]) -> bool:
    return TaskState.FAILED in states or TaskState.UPSTREAM_FAILED in states


@fault_point("trigger_rule")
def decide(rule: TriggerRule, tally: Tally, needs: Needs) -> Decision:
    is_teardown = rule is TriggerRule.ALL_DONE_SETUP_SUCCESS
    if not is_teardown and set(tally.setups) - {TaskState.SUCCESS}:
        return passed_on(tally.setups)
    decision = _settled_early(rule, tally.upstream) if needs.direct else Decision.RUN
    if decision is None and tally.finished.direct == needs.direct:
        decision = _once_all_finished(rule, tally.upstream)
    if decision is None or (decision is Decision.RUN and tally.finished.indirect < needs.indirect):
        return Decision.WAIT
    if is_teardown and tally.setups and TaskState.SUCCESS not in tally.setups:
        return passed_on(tally.setups)
    return decision


def passed_on(states: list[TaskState]) -> Decision:
    """What becomes of a task that cannot do without others that ended in these states."""
    is_skip = TaskState.SKIPPED in states and not has_failure(states)
    return Decision.SKIPPED if is_skip else Decision.UPSTREAM_FAILED


def _settled_early(rule: TriggerRule, states: list[TaskState]) -> Decision | None:
    """The decision, if the upstream tasks that have yet to end cannot change it."""
    success, skipped, failure = TaskState.SUCCESS in states, TaskState.SKIPPED in states, has_failure(states)
    match rule:
        case TriggerRule.ALWAYS:
            return Decision.RUN
        case TriggerRule.ALL_SUCCESS | TriggerRule.NONE_FAILED | TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS if (
            failure
        ):
            return Decision.UPSTREAM_FAILED
        case TriggerRule.ALL_SUCCESS | TriggerRule.NONE_SKIPPED | TriggerRule.ALL_DONE_MIN_ONE_SUCCESS if (
            skipped
        ):
            return Decision.SKIPPED
        case TriggerRule.ALL_FAILED if success or skipped:
            return Decision.SKIPPED
        case TriggerRule.ALL_SKIPPED if success or failure:
            return Decision.SKIPPED
        case TriggerRule.ONE_SUCCESS if success:
            return Decision.RUN
        case TriggerRule.ONE_FAILED if failure:
            return Decision.RUN
        case TriggerRule.ONE_DONE if success or TaskState.FAILED in states:
            return Decision.RUN
    return None


def _once_all_finished(rule: TriggerRule, states: list[TaskState]) -> Decision:
    match rule:
        case TriggerRule.ONE_FAILED | TriggerRule.ONE_DONE:
            return Decision.SKIPPED
        case (
            TriggerRule.ONE_SUCCESS
            | TriggerRule.ALL_DONE_MIN_ONE_SUCCESS
            | TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS
        ) if TaskState.SUCCESS not in states:
            return Decision.UPSTREAM_FAILED if has_failure(states) else Decision.SKIPPED
    return Decision.RUN
