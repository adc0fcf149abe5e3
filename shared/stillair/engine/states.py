"""The states of runs and tasks, and the one table of legal moves between them."""

from enum import StrEnum, nonmember


class RunType(StrEnum):
    SCHEDULED = "scheduled"
    MANUAL = "manual"
    ASSET_TRIGGERED = "asset_triggered"
    OPERATOR_TRIGGERED = "operator_triggered"
    BACKFILL = "backfill"


class RunState(StrEnum):
    QUEUED = "queued"
    """It waits for a slot of `max_active_runs`, for its logical date, or for its DAG to be unpaused. A
    running run comes back here only to give its slot to an earlier run that it depends on."""
    RUNNING = "running"
    """Its tasks may start."""
    SUCCESS = "success"
    """All its tasks have ended, and none of the last ones failed. Teardowns count only with
    `on_failure_fail_dagrun`."""
    FAILED = "failed"
    """One of its last tasks is `failed` or `upstream_failed`, or it reached its `dagrun_timeout`, which
    stops its running tasks and skips all unfinished ones."""

    @property
    def is_finished(self) -> bool:
        return self in (RunState.SUCCESS, RunState.FAILED)


# Listeners get this hook when a run enters each state.
RUN_HOOKS = {state: f"on_dag_run_{state}" for state in (RunState.RUNNING, RunState.SUCCESS, RunState.FAILED)}


class AbsentState(StrEnum):
    """Airflow's other states, which DAG code names. No stored task is ever in one."""

    REMOVED = "removed"
    RESTARTING = "restarting"
    DEFERRED = "deferred"
    AWAITING_INPUT = "awaiting_input"
    SHUTDOWN = "shutdown"


class TaskState(StrEnum):
    NONE = "none"
    """It waits for its upstreams. JSON has null, and older Airflows say `no_status`. It fails from here
    only if it would expand past the limit."""
    SCHEDULED = "scheduled"
    """It waits for a limit such as a pool, for its past, or for its DAG to be unpaused. An `EmptyOperator`
    succeeds from here, with no worker."""
    QUEUED = "queued"
    """It holds its slots, and waits for a worker. A task that a worker goes straight on to is never seen
    here."""
    RUNNING = "running"
    """A worker has claimed it. It stays here while it is being stopped, where Airflow has `restarting` or
    `shutdown`."""
    UP_FOR_RETRY = "up_for_retry"
    """A try has failed, and the next has its time."""
    UP_FOR_RESCHEDULE = "up_for_reschedule"
    """A sensor or a deferred task waits, with no worker and no slot. One that waits for a person is shown
    as `awaiting_input`."""
    SUCCESS = "success"
    """Its last try succeeded."""
    FAILED = "failed"
    """Its last try failed."""
    SKIPPED = "skipped"
    """It skipped itself, was not chosen, had nothing to map over, or its trigger rule says so."""
    UPSTREAM_FAILED = "upstream_failed"
    """Its trigger rule cannot be met, because of a failure."""
    REMOVED = nonmember(AbsentState.REMOVED)
    RESTARTING = nonmember(AbsentState.RESTARTING)
    DEFERRED = nonmember(AbsentState.DEFERRED)
    AWAITING_INPUT = nonmember(AbsentState.AWAITING_INPUT)
    SHUTDOWN = nonmember(AbsentState.SHUTDOWN)

    @property
    def is_finished(self) -> bool:
        return self in FINISHED_STATES


class TriggerRule(StrEnum):
    ALL_SUCCESS = "all_success"
    ALL_FAILED = "all_failed"
    ALL_DONE = "all_done"
    ALL_DONE_MIN_ONE_SUCCESS = "all_done_min_one_success"
    ALL_DONE_SETUP_SUCCESS = "all_done_setup_success"
    ALL_SKIPPED = "all_skipped"
    ONE_SUCCESS = "one_success"
    ONE_FAILED = "one_failed"
    ONE_DONE = "one_done"
    NONE_FAILED = "none_failed"
    NONE_FAILED_MIN_ONE_SUCCESS = "none_failed_min_one_success"
    NONE_SKIPPED = "none_skipped"
    ALWAYS = "always"
    # Airflow's older names are aliases.
    NONE_FAILED_OR_SKIPPED = NONE_FAILED_MIN_ONE_SUCCESS
    DUMMY = ALWAYS

    @classmethod
    def all_triggers(cls) -> set["TriggerRule"]:
        return set(cls)

    @classmethod
    def is_valid(cls, trigger_rule: str) -> bool:
        return trigger_rule in cls.all_triggers()


FINISHED_STATES = (TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED, TaskState.UPSTREAM_FAILED)

# The moves that the scheduler and workers make. Besides these, an operator may clear a task to none,
# or mark it finished, from any state but running; a running task is stopped first.
TASK_MOVES: dict[TaskState, tuple[TaskState, ...]] = {
    TaskState.NONE: (TaskState.SCHEDULED, TaskState.SKIPPED, TaskState.UPSTREAM_FAILED, TaskState.FAILED),
    TaskState.SCHEDULED: (TaskState.QUEUED, TaskState.SUCCESS),
    TaskState.QUEUED: (TaskState.RUNNING,),
    TaskState.RUNNING: (
        TaskState.SUCCESS,
        TaskState.FAILED,
        TaskState.SKIPPED,
        TaskState.UP_FOR_RETRY,
        TaskState.UP_FOR_RESCHEDULE,
    ),
    TaskState.UP_FOR_RETRY: (TaskState.SCHEDULED,),
    TaskState.UP_FOR_RESCHEDULE: (TaskState.SCHEDULED,),
}

RUN_MOVES: dict[RunState, tuple[RunState, ...]] = {
    RunState.QUEUED: (RunState.RUNNING,),
    # A run goes back to queued when it gives its slot to an earlier run that it depends on.
    RunState.RUNNING: (RunState.SUCCESS, RunState.FAILED, RunState.QUEUED),
}
# A clear, a mark or a timeout may put a run in one of these from any state.
AMENDED_RUN_STATES = (RunState.QUEUED, RunState.SUCCESS, RunState.FAILED)


def check_run_move(before: RunState, after: RunState, is_amended: bool) -> None:
    if after not in (AMENDED_RUN_STATES if is_amended else RUN_MOVES.get(before, ())):
        raise ValueError(f"A run cannot move from {before} to {after}.")


def states_before(state: TaskState) -> list[TaskState]:
    """The stored states from which a task may move to this one.

    "scheduled" is kept on the run and not written to the task, which saves a write for each task.
    """
    direct = [before for before, allowed in TASK_MOVES.items() if state in allowed]
    stored: list[TaskState] = [before for before in direct if before is not TaskState.SCHEDULED]
    return stored + states_before(TaskState.SCHEDULED) if TaskState.SCHEDULED in direct else stored
