"""`task_state_store`: what a try leaves for the task's later tries in the same run."""

from datetime import datetime, timedelta
from typing import Any

from stillair import exact_json, limits
from stillair.engine.tries import TaskServices
from stillair.sdk.authoring.default_args import default_args_for
from stillair.sdk.authoring.values import as_duration
from stillair.sdk.timezone import utcnow

NEVER_EXPIRE = timedelta.max


class TaskStateStore:
    """Each change is stored at once, so that it outlasts a worker that dies."""

    def __init__(self, services: TaskServices) -> None:
        self._services = services

    def get(self, key: str, default: Any = None) -> Any:
        entry: Any = self._services.task_state(key)
        if entry is None or (entry["until"] and datetime.fromisoformat(entry["until"]) <= utcnow()):
            return default
        return entry["value"]

    def set(self, key: str, value: Any, *, retention: timedelta | None = None) -> None:
        limits.check_id("state key", key)
        until = None if retention is None else (utcnow() + as_duration("retention", retention)).isoformat()
        entry = {"value": exact_json.checked(f"state {key!r}", value, limits.XCOM_BYTES), "until": until}
        self._services.set_task_state(key, entry)

    def delete(self, key: str) -> None:
        self._services.set_task_state(key, None)

    def clear(self) -> None:
        self._services.set_task_state(None, None)


class ResumableJobMixin:
    """For an operator that runs a job elsewhere: a retry takes up the last try's job, unless that failed."""

    external_id_key = "remote_job_id"

    def submit_job(self, context: dict[str, Any]) -> Any:
        raise self._undefined("submit_job")

    def get_job_status(self, external_id: Any, context: dict[str, Any]) -> Any:
        raise self._undefined("get_job_status")

    def is_job_active(self, status: Any) -> bool:
        raise self._undefined("is_job_active")

    def is_job_succeeded(self, status: Any) -> bool:
        raise self._undefined("is_job_succeeded")

    def poll_until_complete(self, external_id: Any, context: dict[str, Any]) -> Any:
        raise self._undefined("poll_until_complete")

    def get_job_result(self, external_id: Any, context: dict[str, Any]) -> Any:
        raise self._undefined("get_job_result")

    def _undefined(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {name} method. Define one.")

    def __init__(self, *, durable: bool | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.durable = default_args_for(kwargs).get("durable", True) if durable is None else durable

    def execute_resumable(self, context: dict[str, Any]) -> Any:
        store = context["task_state_store"] if self.durable else None
        job = store and store.get(self.external_id_key)
        status = job and self.get_job_status(job, context)
        if not (job and (self.is_job_active(status) or self.is_job_succeeded(status))):
            job, status = self.submit_job(context), None
            if store:
                store.set(self.external_id_key, job)
        if status is None or self.is_job_active(status):
            self.poll_until_complete(job, context)
        return self.get_job_result(job, context)
