"""Waiting for an answer. The try is stored as rescheduled, until its timeout or for ever."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Callable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NoReturn

from stillair.engine.human_input import AWAITING_INPUT, NEVER
from stillair.sdk.authoring.values import as_duration, as_utc_time
from stillair.sdk.connections import secrets
from stillair.sdk.exceptions import AirflowRescheduleException, ParamValidationError, TaskDeferred
from stillair.sdk.human_input.requests import TaskAwaitingInput, event_of, exchange_of
from stillair.sdk.serializing import xcom
from stillair.sdk.timezone import utcnow
from stillair.sdk.triggers.base import BaseTrigger, TriggerEvent
from stillair.secrets.masking import secrets_in

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.params import ParamsDict
    from stillair.sdk.execution.context import Context
    from stillair.sdk.execution.instance import TaskInstance

# This stands in place of a method's name, to have the task run again from its start.
FROM_THE_START = "__request_input__"

_log = logging.getLogger(__name__)


def begin(ti: TaskInstance, asked: TaskAwaitingInput) -> NoReturn:
    exchange = exchange_of(ti)
    if asked.timeout is not None:
        exchange.timeout_at = utcnow() + as_duration("The timeout for an answer", asked.timeout)
        ti.services.set_input_timeout(exchange.timeout_at)
    arguments = xcom.encode(f"for the method {asked.method_name}", asked.kwargs or {})
    secrets.report(secrets_in(asked.kwargs, is_secret=False))
    # These secrets are stored because the next process will not read the connections that they came from.
    known = secrets.known_in(str(arguments))
    ti.memo[AWAITING_INPUT] = {"method": asked.method_name, "arguments": arguments, "secrets": [*known]}
    _log.info("Waiting for an answer to %r", exchange.question.subject)
    raise AirflowRescheduleException(utcnow() if exchange.answer else exchange.timeout_at or NEVER)


def take_answer(ti: TaskInstance, context: Context) -> Callable[[], Any]:
    """What the try calls in place of `execute`. With no answer yet, the try is rescheduled again."""
    exchange = exchange_of(ti)
    if (event := event_of(exchange)) is None:
        raise AirflowRescheduleException(exchange.timeout_at or NEVER)
    waited: Any = ti.memo.pop(AWAITING_INPUT)
    secrets.report([*waited["secrets"], *secrets_in(event.get("params_input"), is_secret=False)])
    if user := event.get("responded_by_user"):
        _log.info("%s answered %s", user["id"], event["chosen_options"])
    elif "error" not in event:
        _log.info("Nobody answered in time, so the answer is the default, %s", event["chosen_options"])
    arguments = xcom.decode(waited["arguments"]) | {"event": event}

    def resume() -> Any:
        if waited["method"] == FROM_THE_START:
            from stillair.sdk.human_input.from_code import run_again

            return run_again(context, **arguments)
        # By now `ti.task` is rendered and, if it is mapped, this instance's operator.
        return ti.task.resume_execution(waited["method"], arguments, context)

    return resume


def prefill_form(task: BaseOperator, params: ParamsDict) -> ParamsDict:
    """Fields take their defaults from the run's conf. The others need no valid value before the answer."""
    for name in getattr(task, "params_to_ask_for", list)():
        if (param := params.get_param(name)) is not task.params.get_param(name):
            task.params.merge({name: param})
            continue
        try:
            params[name]
        except ParamValidationError:
            del params[name]
    return params


class HITLTrigger(BaseTrigger):
    """Operators for Airflow 3.1 and 3.2 defer on this. It is run only if a subclass overrides `run`."""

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
    """A deferral on HITLTrigger becomes an ordinary wait for an answer, which polls nothing."""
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
