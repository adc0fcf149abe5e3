"""The exceptions that task code raises and catches, under Airflow's names."""

from datetime import datetime, timedelta
from http import HTTPStatus
from typing import Any

from stillair.engine.params import ParamValidationError as ParamValidationError
from stillair.errors import DefinitionError


class AirflowException(Exception):
    """Fails the try, like any other exception."""

    status_code = HTTPStatus.INTERNAL_SERVER_ERROR


class AirflowSkipException(AirflowException):
    """Ends the task as skipped."""


class AirflowFailException(AirflowException):
    """Fails the task, whatever retries remain."""


class AirflowSensorTimeout(AirflowException):
    """A wait ran out. Fails the task, whatever retries remain."""


class AirflowRescheduleException(AirflowException):
    """Frees the worker. The same try runs again at that time."""

    def __init__(self, reschedule_date: datetime) -> None:
        if not isinstance(reschedule_date, datetime):
            raise TypeError(f"reschedule_date is {reschedule_date!r}. Give a datetime.")
        super().__init__(reschedule_date)
        self.reschedule_date = reschedule_date


class AirflowTaskTimeout(BaseException):
    """The try passed its `execution_timeout`. `except Exception` in task code does not swallow it."""


class AirflowTaskTerminated(BaseException):
    """The try was told to stop."""


class AirflowNotFoundException(AirflowException):
    """Something that the task asked for does not exist."""

    status_code = HTTPStatus.NOT_FOUND


class AirflowRuntimeError(Exception):
    """A variable or an asset that the task asked for does not exist."""


class XComNotFound(AirflowException):
    """An argument stands for an XCom that was never pushed."""

    def __init__(self, dag_id: str, task_id: str, key: str) -> None:
        super().__init__(dag_id, task_id, key)
        self.dag_id, self.task_id, self.key = dag_id, task_id, key

    def __str__(self) -> str:
        return (
            f"The task {self.task_id!r} pushed no XCom with the key {self.key!r}. "
            "To pick a key out of a returned dict, give that task multiple_outputs=True."
        )


class TaskNotFound(AirflowNotFoundException):
    """The DAG has no task with that id."""


class DuplicateTaskIdFound(AirflowException, DefinitionError):
    """Two tasks or groups of one DAG have the same id."""


class TaskAlreadyInTaskGroup(AirflowException, DefinitionError):
    def __init__(self, task_id: str, existing_group_id: str | None, new_group_id: str | None) -> None:
        super().__init__(task_id, existing_group_id, new_group_id)

    def __str__(self) -> str:
        task_id, old, new = self.args
        place = f"in the group {old!r}" if old else "at the top of its DAG"
        return f"The task {task_id!r} is already {place}, so it cannot join {new!r}. Create it in that group."


class DownstreamTasksSkipped(AirflowException):
    """What a branch raises when a unit test executes it."""

    def __init__(self, *, tasks: list[Any]) -> None:
        super().__init__(f"The task skips {tasks}. In a running task, call skip() or skip_all_except().")
        self.tasks = tasks


class DagRunTriggerException(AirflowException):
    """What `TriggerDagRunOperator` raises when a unit test executes it. Its arguments are its attributes."""

    def __init__(self, *, trigger_dag_id: str, **details: Any) -> None:
        super().__init__(
            f"The task triggers {trigger_dag_id!r}. In a running task, use TriggerDagRunOperator."
        )
        vars(self).update(details, trigger_dag_id=trigger_dag_id)


class FailFastDagInvalidTriggerRule(AirflowException, DefinitionError):
    """A task of a DAG with `fail_fast` has a trigger rule that would outlast a failure."""


FailStopDagInvalidTriggerRule = FailFastDagInvalidTriggerRule


class TaskDeferred(BaseException):
    """Frees the worker. The task's method is called with the trigger's first event."""

    def __init__(
        self,
        *,
        trigger: Any,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> None:
        super().__init__()
        self.trigger = trigger
        self.method_name = method_name
        self.kwargs = kwargs
        self.timeout = timeout


class TaskDeferralError(AirflowException):
    """A deferred task's trigger failed."""


class TaskDeferralTimeout(AirflowException):
    """A trigger did not fire within the timeout given to `defer`."""


class AirflowConfigException(AirflowException):
    """An option of `conf` is missing or unusable."""


# Stillair raises none of these. Providers and DAG code do.
class AirflowBadRequest(AirflowException):
    status_code = HTTPStatus.BAD_REQUEST


class AirflowClusterPolicySkipDag(AirflowException): ...


class AirflowClusterPolicyViolation(AirflowException): ...


class AirflowDagCycleException(AirflowException): ...


class AirflowDagDuplicatedIdException(AirflowException):
    def __init__(self, dag_id: str, incoming: str, existing: str) -> None:
        super().__init__(dag_id, incoming, existing)
        self.dag_id, self.incoming, self.existing = dag_id, incoming, existing

    def __str__(self) -> str:
        return f"The DAG id {self.dag_id!r} in {self.incoming} is also used in {self.existing}. Rename one."


class AirflowOptionalProviderFeatureException(AirflowException): ...


class AirflowTimetableInvalid(AirflowException): ...


class DagNotFound(AirflowNotFoundException): ...


class DagRunNotFound(AirflowNotFoundException): ...


class DagRunAlreadyExists(AirflowBadRequest): ...


class PoolNotFound(AirflowNotFoundException): ...


class TaskInstanceNotFound(AirflowNotFoundException): ...


class AirflowProviderDeprecationWarning(DeprecationWarning): ...


class RemovedInAirflow3Warning(DeprecationWarning): ...


class RemovedInAirflow4Warning(DeprecationWarning): ...
