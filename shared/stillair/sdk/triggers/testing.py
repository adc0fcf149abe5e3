"""Triggers for tests, which fire or fail at once."""

from collections.abc import AsyncIterator
from typing import Any

from stillair.sdk.triggers.base import BaseTrigger, TriggerEvent


class SuccessTrigger(BaseTrigger):
    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "airflow.triggers.testing.SuccessTrigger", {}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        yield TriggerEvent(True)


class FailureTrigger(BaseTrigger):
    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "airflow.triggers.testing.FailureTrigger", {}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        raise ValueError("A FailureTrigger always fails.")
        yield
