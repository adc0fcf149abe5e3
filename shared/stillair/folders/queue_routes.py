"""Sending tasks to queues by a project's settings, with no change to their DAG files."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from stillair.engine.serialized import SerializedDag, SerializedTask
from stillair.engine.watchers import SerializedTriggerWatcher


@dataclass(frozen=True)
class Route:
    """A route takes the tasks that meet all of its conditions. Names may have `*` and `?`."""

    queue: str
    dag: str | None = None
    task: str | None = None
    tag: str | None = None
    operator: str | None = None
    timeout_over: int | None = None

    def takes(self, dag: SerializedDag, task: SerializedTask) -> bool:
        asked = [
            (self.dag, [dag.dag_id]),
            (self.task, [task.task_id]),
            (self.tag, dag.tags),
            (self.operator, [task.operator]),
        ]
        return (self.timeout_over is None or (task.timeout_seconds or 0) > self.timeout_over) and all(
            pattern is None or any(fnmatchcase(name, pattern) for name in names) for pattern, names in asked
        )


def routed(dag: SerializedDag, routes: Sequence[Route]) -> SerializedDag:
    """The first route that takes a task decides, unless the task names a queue itself."""

    def on_its_queue(task: SerializedTask) -> SerializedTask:
        route = next((each for each in routes if each.takes(dag, task)), None)
        is_free = task.queue == dag.default_queue
        return task.model_copy(update={"queue": route.queue}) if route and is_free else task

    def with_its_queue(watcher: SerializedTriggerWatcher) -> SerializedTriggerWatcher:
        """Only a route that names the trigger counts, so that a route for heavy tasks takes no watcher."""
        task = SerializedTask(task_id=watcher.name, operator=watcher.trigger_name)
        route = next((each for each in routes if each.operator and each.takes(dag, task)), None)
        return watcher.model_copy(update={"queue": route.queue}) if route else watcher

    if not routes:
        return dag
    tasks, watchers = map(on_its_queue, dag.tasks), map(with_its_queue, dag.trigger_watchers)
    return dag.model_copy(update={"tasks": list(tasks), "trigger_watchers": list(watchers)})
