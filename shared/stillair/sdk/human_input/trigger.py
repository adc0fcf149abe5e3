"""The trigger on which operators written for Airflow 3.1 and 3.2 wait for an answer."""

from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from typing import Any

from stillair.sdk.authoring.values import as_duration, as_utc_time
from stillair.sdk.exceptions import TaskDeferred
from stillair.sdk.human_input.exceptions import TaskAwaitingInput
from stillair.sdk.human_input.requests import event_of, exchange_of
from stillair.sdk.timezone import utcnow
from stillair.sdk.triggers.base import BaseTrigger, TriggerEvent


class HITLTrigger(BaseTrigger):
    """It is never run, and so polls nothing, unless a subclass has a `run` of its own."""

    def __init__(
        self,
        *,
        ti_id: object,
        options: list[str],
        params: dict[str, Any],
        defaults: list[str] | None = None,
        multiple: bool = False,
        timeout_datetime: datetime | None,
        poke_interval: float = 5.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.ti_id = ti_id
        self.options = options
        self.params = params
        self.defaults = defaults
        self.multiple = multiple
        self.timeout_datetime = timeout_datetime
        self.poke_interval = poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = "ti_id", "options", "defaults", "params", "multiple", "timeout_datetime", "poke_interval"
        arguments = {name: getattr(self, name) for name in names}
        return "airflow.providers.standard.triggers.hitl.HITLTrigger", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        ti, timeout_at = self.task_instance, as_utc_time("timeout_datetime", self.timeout_datetime)
        if timeout_at and exchange_of(ti).timeout_at is None:
            ti.services.set_input_timeout(timeout_at)
        while (event := event_of(exchange_of(ti))) is None:
            await asyncio.sleep(self.poke_interval)
        yield TriggerEvent(event)


def in_place_of(asked: TaskDeferred | TaskAwaitingInput) -> TaskDeferred | TaskAwaitingInput:
    """A task that defers on that trigger waits for its answer as any other does."""
    if (
        isinstance(asked, TaskAwaitingInput)
        or getattr(type(asked.trigger), "run", None) is not HITLTrigger.run
    ):
        return asked
    limits = [] if asked.timeout is None else [as_duration("The timeout of defer()", asked.timeout)]
    if timeout_at := as_utc_time("timeout_datetime", asked.trigger.timeout_datetime):
        limits.append(timedelta(seconds=max(timeout_at.timestamp() - utcnow().timestamp(), 0)))
    return TaskAwaitingInput(
        method_name=asked.method_name, kwargs=asked.kwargs, timeout=min(limits, default=None)
    )
