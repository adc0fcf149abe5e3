"""The base of an operator whose work is a coroutine."""

from typing import Any

from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.execution.calls import finish
from stillair.sdk.execution.context import Context


class BaseAsyncOperator(BaseOperator):
    """Subclasses define `aexecute`."""

    @property
    def is_async(self) -> bool:  # type: ignore[override]
        return True

    async def aexecute(self, context: Context) -> Any:
        raise NotImplementedError(
            f"{self.task_type} has no async aexecute(self, context) method. Define one."
        )

    def execute(self, context: Context) -> Any:
        return finish(self.aexecute(context), context)
