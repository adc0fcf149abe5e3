"""`airflow.utils.state`, beyond the states of runs and tasks."""

from enum import StrEnum
from typing import Any

from stillair.engine.states import FINISHED_STATES, AbsentState, RunState, TaskState

_COLOURS = (
    "queued=gray running=lime success=green restarting=violet failed=red up_for_retry=gold "
    "up_for_reschedule=turquoise upstream_failed=orange skipped=hotpink removed=lightgrey scheduled=tan "
    "deferred=mediumpurple"
)
_FINISHED = (*FINISHED_STATES, AbsentState.REMOVED)
_ALL = [state for state in (*TaskState, *AbsentState) if state not in (TaskState.NONE, AbsentState.SHUTDOWN)]


def _enum(name: str, states: Any) -> Any:
    return StrEnum(name, {state.name: state.value for state in states})


TerminalTIState = _enum("TerminalTIState", _FINISHED)
IntermediateTIState = _enum(
    "IntermediateTIState", (each for each in _ALL if each not in (*_FINISHED, "running"))
)


class State:
    SUCCESS, FAILED, RUNNING = TaskState.SUCCESS, TaskState.FAILED, TaskState.RUNNING
    QUEUED, SCHEDULED, SKIPPED = TaskState.QUEUED, TaskState.SCHEDULED, TaskState.SKIPPED
    UP_FOR_RETRY, UP_FOR_RESCHEDULE = TaskState.UP_FOR_RETRY, TaskState.UP_FOR_RESCHEDULE
    UPSTREAM_FAILED = TaskState.UPSTREAM_FAILED
    REMOVED, RESTARTING, DEFERRED, AWAITING_INPUT, SHUTDOWN = AbsentState
    NONE = None

    task_states = (None, *_ALL)
    dag_states = tuple(RunState)
    finished = frozenset(_FINISHED)
    unfinished = frozenset(task_states) - finished
    failed_states = frozenset({FAILED, UPSTREAM_FAILED})
    success_states = frozenset({SUCCESS, SKIPPED})
    finished_dr_states = frozenset({RunState.SUCCESS, RunState.FAILED})
    unfinished_dr_states = frozenset({RunState.QUEUED, RunState.RUNNING})
    state_color: dict[str | None, str] = {None: "lightblue"} | {
        name: colour for name, _, colour in (pair.partition("=") for pair in _COLOURS.split())
    }

    @classmethod
    def color(cls, state: str | None) -> str:
        return cls.state_color.get(state, "white")

    @classmethod
    def color_fg(cls, state: str | None) -> str:
        return "white" if cls.color(state) in ("green", "red") else "black"
