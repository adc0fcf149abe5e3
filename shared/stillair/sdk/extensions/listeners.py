"""Listeners. A try tells them of itself and of its asset events; a callback's job tells them of a run.

A hook may have Airflow 2's arguments or Airflow 3's, but its `session` cannot be used. A try that will be
retried has failed too. `stillair runs callbacks` shows the output of the hooks about runs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from stillair.engine.serialized import SerializedDag
from stillair.engine.states import RUN_HOOKS, RunState, TaskState
from stillair.engine.tries import Emission
from stillair.sdk.assets.assets import Asset, AssetAlias, asset_from
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.execution.tracebacks import call_each
from stillair.sdk.loading import folder
from stillair.sdk.models.reading import forget
from stillair.sdk.unavailable import NO_DATABASE, unavailable

if TYPE_CHECKING:
    from stillair.sdk.execution.instance import TaskInstance
    from stillair.sdk.models.dag_run import DagRun

_OF_A_TASK = ("previous_state", "task_instance", "session")
_FAILED = "on_task_instance_failed"
# Each hook that is called, with the arguments that Airflow 2 or Airflow 3 gives it.
_ARGUMENTS = {
    **{f"on_task_instance_{state}": _OF_A_TASK for state in ("running", "success", "skipped")},
    _FAILED: (*_OF_A_TASK, "error"),
    **dict.fromkeys(RUN_HOOKS.values(), ("dag_run", "msg")),
    **dict.fromkeys(("on_starting", "before_stopping"), ("component",)),
    "on_asset_changed": ("asset",),
    "on_dataset_changed": ("dataset",),
    "on_asset_event_emitted": ("asset_event",),
}
_OF_EVENTS = ("on_asset_changed", "on_dataset_changed", "on_asset_event_emitted")
_BY_STATE = {TaskState.SUCCESS: "on_task_instance_success", TaskState.SKIPPED: "on_task_instance_skipped"}
_NO_SESSION = unavailable("session", NO_DATABASE)


class TaskRunnerMarker:
    """The `component` that starts and stops: the process of one try, or of one job about a run."""


@dataclass(frozen=True)
class AssetEvent:
    asset: Asset
    extra: dict[str, Any]
    source_dag_id: str
    source_task_id: str
    source_run_id: str
    source_map_index: int
    source_aliases: list[AssetAlias]
    partition_key: str | None
    partition_date: datetime | None


class ListenerManager:
    @property
    def has_listeners(self) -> bool:
        return bool(folder.current.listeners)

    def add_listener(self, listener: object) -> None:
        from stillair.sdk.extensions.markers import hooks_of, listener_hookimpl

        if any(listener is known for known, _ in folder.current.listeners):
            return
        hooks: dict[str, Callable[..., Any]] = {}
        for name, hook in hooks_of(listener, listener_hookimpl).items():
            taken = {each for implementation in hook.get_hookimpls() for each in implementation.argnames}
            if name not in _ARGUMENTS:
                warn_ignored(f"A listener's {name} is never called.", None)
            elif unknown := sorted(taken - set(_ARGUMENTS[name])):
                warn_ignored(
                    f"A listener's {name} is never called, since it takes {', '.join(unknown)}. "
                    f"That hook may take {', '.join(_ARGUMENTS[name])}.",
                    None,
                )
            else:
                hooks[name] = hook
                if name in _OF_EVENTS:
                    warn_ignored(f"A listener's {name} is called only for events that tasks emit.", None)
        # As in Airflow, the last to be added is the first to be called.
        folder.current.listeners.insert(0, (listener, hooks))

    def clear(self) -> None:
        folder.current.listeners.clear()


get_listener_manager = ListenerManager


def listens(name: str) -> bool:
    return any(name in hooks for _, hooks in folder.current.listeners)


def tell(name: str, **arguments: Any) -> list[BaseException]:
    """Calls each listener, even if another raises. Returns what they raised, which is logged."""
    found = [hooks[name] for _, hooks in folder.current.listeners if name in hooks]
    return call_each(f"A listener's {name}", found, **arguments)


def listened(dag: SerializedDag) -> SerializedDag:
    """Marks what the scheduler must send a worker for: runs' hooks, and failures that killed the try."""
    update: dict[str, Any] = {"listeners": [name for name in RUN_HOOKS.values() if listens(name)]}
    if listens(_FAILED):
        both = {"callbacks": ["failure", "retry"]}
        update["tasks"] = [task if task.is_empty else task.model_copy(update=both) for task in dag.tasks]
    return dag.model_copy(update=update)


@contextmanager
def told_of_process() -> Iterator[None]:
    """A listener that buffers sends what it has when it is told of the stop."""
    component = TaskRunnerMarker()
    tell("on_starting", component=component)
    try:
        yield
    finally:
        tell("before_stopping", component=component)


def tell_of_run(run: DagRun, state: RunState, message: str) -> list[BaseException]:
    run.state = state
    if state.is_finished:
        forget(run, "end_date")
    with told_of_process():
        return tell(RUN_HOOKS[state], dag_run=run, msg=message)


def tell_of_start(ti: TaskInstance) -> None:
    tell("on_task_instance_running", previous_state=TaskState.QUEUED, task_instance=ti, session=_NO_SESSION)


def tell_of_end(ti: TaskInstance, error: BaseException | None) -> list[BaseException]:
    """A try that will be retried has failed too."""
    name = _BY_STATE.get(ti.state or TaskState.FAILED, _FAILED)
    return tell(name, previous_state=TaskState.RUNNING, task_instance=ti, error=error, session=_NO_SESSION)


def tell_of_events(ti: TaskInstance, emissions: list[Emission]) -> None:
    if any(map(listens, _OF_EVENTS)):
        for emission in emissions:
            call_each("Telling the listeners of an asset event", [_tell_of_event], ti, emission)


def _tell_of_event(ti: TaskInstance, emission: Emission) -> None:
    stored, run = emission.target.asset or ti.services.find_asset(emission.target), ti.dag_run
    asset = asset_from(stored) if stored else Asset(emission.target.label)
    takes_runs_key = emission.partition_key in (None, run.partition_key)
    event = AssetEvent(
        asset=asset,
        extra=dict(emission.extra),
        source_dag_id=ti.dag_id,
        source_task_id=ti.task_id,
        source_run_id=ti.run_id,
        source_map_index=ti.map_index,
        source_aliases=[AssetAlias(name) for name in emission.aliases],
        partition_key=run.partition_key if takes_runs_key else emission.partition_key,
        partition_date=run.partition_date if takes_runs_key else None,
    )
    for name in _OF_EVENTS:
        tell(name, asset=asset, dataset=asset, asset_event=event)
