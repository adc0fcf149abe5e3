"""A try that waits for an answer. It is stored as one that is rescheduled, for its timeout or for ever."""

from __future__ import annotations

import logging
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, NoReturn

from stillair.engine.human_input import AWAITING_INPUT, NEVER, Exchange
from stillair.sdk.authoring.values import as_duration
from stillair.sdk.connections import secrets
from stillair.sdk.exceptions import AirflowRescheduleException, ParamValidationError
from stillair.sdk.execution import xcom
from stillair.sdk.human_input.exceptions import TaskAwaitingInput
from stillair.sdk.human_input.requests import event_of, exchange_of
from stillair.sdk.timezone import utcnow
from stillair.secrets.masking import secrets_in

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.params import ParamsDict
    from stillair.sdk.execution.context import Context
    from stillair.sdk.execution.instance import TaskInstance

# In place of a method's name: the task is run again from its start.
FROM_THE_START = "__request_input__"

_log = logging.getLogger(__name__)


def begin(ti: TaskInstance, asked: TaskAwaitingInput) -> NoReturn:
    exchange = exchange_of(ti)
    if asked.timeout is not None:
        exchange.timeout_at = utcnow() + as_duration("The timeout for an answer", asked.timeout)
        ti.services.set_input_timeout(exchange.timeout_at)
    arguments = xcom.encode(f"for the method {asked.method_name}", asked.kwargs or {})
    secrets.report(secrets_in(asked.kwargs, is_secret=False))
    # The next process reads no connection to learn these from.
    known = secrets.known_in(str(arguments))
    ti.memo[AWAITING_INPUT] = {"method": asked.method_name, "arguments": arguments, "secrets": [*known]}
    _log.info("Waiting for an answer to %r", exchange.question.subject)
    raise AirflowRescheduleException(utcnow() if exchange.answer else _due_at(exchange))


def take_answer(ti: TaskInstance, context: Context) -> Callable[[], Any]:
    """What the try does in place of `execute`. If it was woken for nothing, this raises."""
    exchange = exchange_of(ti)
    if (event := event_of(exchange)) is None:
        raise AirflowRescheduleException(_due_at(exchange))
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
    """The run's conf gives fields their defaults. Any other needs no valid value until it is answered."""
    for name in getattr(task, "params_to_ask_for", list)():
        if (param := params.get_param(name)) is not task.params.get_param(name):
            task.params.merge({name: param})
            continue
        try:
            params[name]
        except ParamValidationError:
            del params[name]
    return params


def _due_at(exchange: Exchange) -> datetime:
    return exchange.timeout_at or NEVER
