"""An operator that a team's unit test runs itself, with a context that it made up and no stack."""

from __future__ import annotations

import time
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator


def is_running(ti: object) -> bool:
    """Whether it is the instance of a try, and not a mock or None."""
    return isinstance(getattr(ti, "memo", None), dict)


def instance_for_waiting(task: BaseOperator) -> Any:
    """All that a sensor needs of a try's instance."""

    def sleep(seconds: float) -> bool:
        time.sleep(seconds)
        return True

    return SimpleNamespace(
        task=task,
        dag_id=task.dag_id,
        task_id=task.task_id,
        run_id="",
        map_index=-1,
        memo={},
        task_before_execute=dict(vars(task)),
        request=SimpleNamespace(first_started_at=None),
        services=SimpleNamespace(sleep=sleep),
    )
