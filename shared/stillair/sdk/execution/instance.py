"""`ti`: the try that is running, as its own code sees it."""

from __future__ import annotations

import getpass
import os
import socket
from datetime import datetime
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from stillair import limits
from stillair.engine.states import RunState, TaskState
from stillair.engine.tries import TaskServices, TryRequest
from stillair.sdk.aliases import in_a_thread
from stillair.sdk.authoring.values import as_utc_time
from stillair.sdk.execution import xcom_backends
from stillair.sdk.loading import folder
from stillair.sdk.models.dag_run import DagRun
from stillair.sdk.models.lookups import BUNDLE_NAME
from stillair.sdk.models.task_instance import StoredInstance, TaskInstanceKey

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.execution.context import Context

__all__ = ["DagRun", "DagRunState", "TaskInstance", "TaskInstanceKey", "TaskInstanceState"]

DagRunState = RunState
TaskInstanceState = TaskState


class TaskInstance(StoredInstance):
    """Airflow 3's `RuntimeTaskInstance`. A callback that runs apart from its task has one too."""

    is_running_here = True
    sentry_integration = ""

    def __init__(
        self, task: BaseOperator, request: TryRequest, services: TaskServices, run: DagRun | None = None
    ) -> None:
        self.task = task
        self.task_id = task.task_id
        self.dag_id = request.run.dag_id
        self.run_id = request.run.run_id
        self.map_index = request.map_index
        self.try_number = request.try_number
        self.max_tries = task.retries if request.max_tries is None else request.max_tries
        self.pool = task.pool
        self.queue = request.queue or task.queue
        self.state = TaskState.RUNNING
        self.start_date = as_utc_time("start_date", request.started_at)
        self.end_date = as_utc_time("end_date", request.ended_at)
        self.operator = task.task_type
        self.operator_name = task.operator_name
        self.task_display_name = task.task_display_name or task.task_id
        self.pool_slots = task.pool_slots
        self.rendered_map_index = request.label
        self.log_url = request.log_url
        self.pid = os.getpid()
        self.services = services
        self.request = request
        self.dag_run = run or DagRun.of_try(task.dag, request, services)
        # The try gets this back if it is rescheduled.
        self.memo: dict[str, Any] = dict(request.memo)
        self.skips: set[str] = set()
        self.follows: list[str] | None = None
        # These are the mapped arguments that are tasks' results, by `id`. Being data, they are not rendered.
        self.not_templates: dict[int, Any] = {}
        # The operator's attributes before its own code ran.
        self.task_before_execute: dict[str, Any] = {}

    def xcom_push(self, key: str, value: Any, execution_date: None = None, session: object = None) -> None:
        if not isinstance(key, str):
            raise TypeError(f"The XCom key {key!r} is not text. Use a string.")
        if execution_date not in (None, self.logical_date):
            raise TypeError("A task pushes XComs only to its own run. Leave out execution_date.")
        limits.check_id("XCom key", key)
        xcom_backends.push(self, key, value)

    axcom_push = in_a_thread(xcom_push)

    def get_template_context(self, session: object = None) -> Context:
        from stillair.sdk.execution.context import get_current_context

        return get_current_context()

    def get_first_reschedule_date(self, context: Context | None = None) -> datetime | None:
        return as_utc_time(
            "The start", self.request.first_started_at if self.request.reschedule_count else None
        )

    @cached_property
    def hostname(self) -> str:  # type: ignore[override]
        return socket.gethostname()

    @cached_property
    def unixname(self) -> str:  # type: ignore[override]
        try:
            return getpass.getuser()
        except (KeyError, OSError):
            # A container's user need not have a name.
            return str(os.getuid())

    @property
    def bundle_instance(self) -> SimpleNamespace:
        return SimpleNamespace(name=BUNDLE_NAME, version=None, path=folder.current.root)

    def __repr__(self) -> str:
        return f"<TaskInstance {self.dag_id}.{self.task_id} {self.run_id} try {self.try_number}>"
