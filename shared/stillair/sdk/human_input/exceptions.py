"""What a wait for input raises, under Airflow's names."""

from datetime import timedelta
from typing import Any

from stillair.sdk.exceptions import AirflowException


class TaskAwaitingInput(BaseException):
    """Frees the worker. The task's method is called once its request is answered or has timed out."""

    def __init__(
        self,
        *,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> None:
        super().__init__()
        self.method_name = method_name
        self.kwargs = kwargs
        self.timeout = timeout


class HITLTriggerEventError(Exception):
    """The wait ended with no answer that the task can use. The argument is the event."""

    def __str__(self) -> str:
        event = self.args[0] if self.args else None
        return str(event["error"]) if isinstance(event, dict) and "error" in event else super().__str__()


class HITLTimeoutError(HITLTriggerEventError):
    """Nobody answered in time, and the request has no defaults."""


class HITLRejectException(AirflowException):
    """An `ApprovalOperator` with `fail_on_reject` was rejected."""
