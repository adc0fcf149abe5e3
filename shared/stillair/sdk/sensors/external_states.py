"""Judging another DAG's runs by counting them, as Airflow does. `watcher` is a sensor or its trigger."""

from collections.abc import Callable
from typing import Any


def count_in(ti: Any, watcher: Any, states: list[str], **runs: Any) -> float:
    """How many of the runs have all that is watched in these states. A fraction is a part of one."""
    asked = {"dag_id": watcher.external_dag_id, **runs}
    if task_ids := watcher.external_task_ids:
        return float(ti.get_ti_count(**asked, task_ids=list(task_ids), states=states) / len(task_ids))
    if group := watcher.external_task_group_id:
        by_run = ti.get_task_states(**asked, task_group_id=group).values()
        return sum(sum(state in states for state in each.values()) / len(each) for each in by_run if each)
    return float(ti.get_dr_count(**asked, states=states))


def status_of(watcher: Any, count: Callable[[list[str]], float], runs: int) -> str | None:
    """None while it must wait."""
    for status, states in (("failed", watcher.failed_states), ("skipped", watcher.skipped_states)):
        if states and count(list(states)):
            return status
    return "success" if count(list(watcher.allowed_states or ["success"])) == runs else None
