"""A deferred try. It is stored as one that is rescheduled, with its trigger in its memo."""

from __future__ import annotations

import logging
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from stillair.engine.tries import DEFERRAL, Deferral
from stillair.sdk.authoring.values import as_duration
from stillair.sdk.class_paths import class_at
from stillair.sdk.connections import secrets
from stillair.sdk.exceptions import (
    AirflowException,
    AirflowRescheduleException,
    AirflowSkipException,
    AirflowTaskTerminated,
    AirflowTaskTimeout,
    TaskDeferralError,
    TaskDeferralTimeout,
    TaskDeferred,
)
from stillair.sdk.execution.interrupts import WAITING_SINCE, time_limit, timed_out, waiting_since
from stillair.sdk.execution.state_store import TaskStateStore
from stillair.sdk.execution.tracebacks import one_line, print_trimmed
from stillair.sdk.serializing import xcom
from stillair.sdk.timezone import utcnow
from stillair.sdk.triggers.base import BaseTaskEndEvent, BaseTrigger, StartTriggerArgs, TriggerEvent
from stillair.secrets.masking import secrets_in

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.execution.context import Context
    from stillair.sdk.execution.instance import TaskInstance
    from stillair.sdk.triggers.turns import Turn

# Operators that override `resume_execution` look for these words of Airflow's.
_FAIL, _TIMEOUT = "__fail__", "Trigger timeout"
# The task's state store keeps, under this key, an event whose messages were already acknowledged.
_KEPT_EVENT = "stillair.trigger_event"
# This is called once the task's method has had the event, and is told whether that method returned.
_Settle = Callable[[bool], None]

_log = logging.getLogger(__name__)


class Deferrable:
    start_from_trigger = False
    start_trigger_args: StartTriggerArgs | None = None

    def defer(
        self,
        *,
        trigger: BaseTrigger,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> NoReturn:
        raise TaskDeferred(trigger=trigger, method_name=method_name, kwargs=kwargs, timeout=timeout)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        arguments = next_kwargs or {}
        if next_method == _FAIL:
            error = arguments.get("error")
            raise (TaskDeferralTimeout if error == _TIMEOUT else TaskDeferralError)(error)
        return getattr(self, next_method)(context, **arguments)


def defer_at_start(task: BaseOperator, context: Context) -> None:
    if task.start_from_trigger and (start := task.start_trigger_args):
        # The constructor took them from fields that were not yet rendered.
        arguments = {
            name: task.render_template(value, context) if name in task.template_fields else value
            for name, value in (start.trigger_kwargs or {}).items()
        }
        trigger = class_at(start.trigger_cls)(**arguments)
        task.defer(
            trigger=trigger, method_name=start.next_method, kwargs=start.next_kwargs, timeout=start.timeout
        )


def begin(ti: TaskInstance, asked: TaskDeferred) -> NoReturn:
    """Stores the trigger, whose first turn is due at once. As in Airflow, it gets only what is stored."""
    path, arguments = asked.trigger.serialize()
    timeout = None if asked.timeout is None else as_duration("The timeout of defer()", asked.timeout)
    deferral = Deferral(
        trigger=path,
        trigger_arguments={name: xcom.encode(f"{path}.{name}", value) for name, value in arguments.items()},
        method=asked.method_name,
        method_arguments=xcom.encode(f"for the method {asked.method_name}", asked.kwargs or {}),
        timeout_at=None if timeout is None else utcnow() + timeout,
        has_xcoms=True,
        has_ending=_has_ending(asked.trigger),
    )
    secrets.report(secrets_in([arguments, asked.kwargs], is_secret=False))
    # The trigger's process reads no connection, so it must be told which of its arguments to mask.
    text = deferral.to_json()
    deferral.secrets = secrets.known_in(text)
    ti.memo.setdefault(WAITING_SINCE, ti.request.started_at.isoformat())
    _log.info("Deferred on %s", deferral.trigger_name)
    _come_back(ti, deferral, timedelta(0))


def _has_ending(trigger: BaseTrigger) -> bool:
    names = ("on_kill", "cleanup")
    return any(getattr(type(trigger), name, None) is not getattr(BaseTrigger, name) for name in names)


def _come_back(ti: TaskInstance, deferral: Deferral, wait: timedelta) -> NoReturn:
    ti.memo[DEFERRAL] = deferral.model_dump(mode="json", exclude_defaults=True)
    raise AirflowRescheduleException(utcnow() + wait)


def seconds_spent(ti: TaskInstance) -> float:
    """Returns how much of the `execution_timeout` a deferred try used before it came to this worker."""
    return (utcnow() - waiting_since(ti)).total_seconds() if DEFERRAL in ti.memo else 0


def take_turn(ti: TaskInstance, context: Context) -> Callable[[], Any] | None:
    """Runs the trigger for a turn. Returns what to call in place of `execute`, or raises to wait on."""
    if DEFERRAL not in ti.memo:
        return None
    deferral = Deferral.model_validate(ti.memo.pop(DEFERRAL))
    secrets.report(deferral.secrets)

    try:
        event, settle = _kept_event(ti, deferral) or _event_of(ti, deferral)
    except AirflowRescheduleException:
        raise
    except (AirflowTaskTimeout, AirflowTaskTerminated) as interruption:
        # The error is raised later, so that `on_kill` and the callbacks get the rendered operator.
        return partial(_raise, interruption)
    except TaskDeferralTimeout:
        return partial(_fail, ti, context, _TIMEOUT)
    except Exception as error:
        print_trimmed(error)
        return partial(_fail, ti, context, f"{deferral.trigger_name} failed. {one_line(error)}")
    return partial(_resume, ti, context, deferral, event, settle)


def _fail(ti: TaskInstance, context: Context, error: str) -> Any:
    # By now `ti.task` is rendered and, if it is mapped, this instance's operator.
    return ti.task.resume_execution(_FAIL, {"error": error}, context)


def _resume(
    ti: TaskInstance, context: Context, deferral: Deferral, event: TriggerEvent, settle: _Settle
) -> Any:
    result = None
    try:
        if isinstance(event, BaseTaskEndEvent):
            _end_as(ti, event)
        else:
            arguments = xcom.decode(deferral.method_arguments) | {"event": event.payload}
            result = ti.task.resume_execution(deferral.method, arguments, context)
    except (AirflowTaskTimeout, AirflowTaskTerminated):
        raise
    except BaseException:
        settle(False)
        raise
    settle(True)
    return result


def end_wait(ti: TaskInstance) -> None:
    """Ends the trigger of a try that is cleared or marked between two turns."""
    from stillair.sdk.triggers.turns import call_on_own_loop

    if DEFERRAL in ti.memo:
        deferral = Deferral.model_validate(ti.memo[DEFERRAL])
        secrets.report(deferral.secrets)
        trigger = _trigger_of(ti, deferral)
        for method in (trigger.on_kill, trigger.cleanup):
            call_on_own_loop(method)


def _trigger_of(ti: TaskInstance, deferral: Deferral) -> BaseTrigger:
    trigger: BaseTrigger = class_at(deferral.trigger)(**xcom.decode(deferral.trigger_arguments))
    trigger.task_instance = ti
    return trigger


def _kept_event(ti: TaskInstance, deferral: Deferral) -> tuple[TriggerEvent, _Settle] | None:
    """Returns the event of an earlier try that acknowledged its messages and then did not succeed."""
    state = TaskStateStore(ti.services)
    kept = state.get(_KEPT_EVENT) if ti.try_number > 1 else None
    if not kept or kept["trigger"] != deferral.trigger:
        return None
    _log.info("Going on with the event that an earlier try took.")
    event = TriggerEvent(xcom.decode(kept["payload"]))
    return event, lambda has_returned: None if has_returned else state.delete(_KEPT_EVENT)


def _acknowledge(ti: TaskInstance, path: str, turn: Turn, event: TriggerEvent, has_returned: bool) -> None:
    """The broker will not deliver these messages again, so the event is first kept for a retry."""
    if turn.acknowledgements.are_held:
        if has_returned and not isinstance(event, BaseTaskEndEvent):
            kept = {"trigger": path, "payload": xcom.encode("payload", event.payload)}
            TaskStateStore(ti.services).set(_KEPT_EVENT, kept)
        turn.acknowledge()


def _event_of(ti: TaskInstance, deferral: Deferral) -> tuple[TriggerEvent, _Settle]:
    # asyncio is slow to import, and few tasks need it.
    from stillair.sdk.triggers.turns import Turn, call_on_own_loop, without_repeats

    trigger = _trigger_of(ti, deferral)
    limit, is_over = time_limit(ti), True
    try:
        if limit and waiting_since(ti) + limit <= utcnow():
            raise timed_out(limit)
        turn = Turn(trigger, deferral)
        with without_repeats(deferral.logged):
            if (event := turn.take()) is not None:
                return event, partial(_acknowledge, ti, deferral.trigger, turn, event)
        if deferral.timeout_at and deferral.timeout_at <= utcnow():
            raise TaskDeferralTimeout
        ends = [end - utcnow() for end in (deferral.timeout_at, limit and waiting_since(ti) + limit) if end]
        is_over = False
        _come_back(ti, deferral, min([as_duration("The trigger's sleep", turn.rest_seconds), *ends]))
    except (AirflowTaskTerminated, AirflowTaskTimeout):
        call_on_own_loop(trigger.on_kill)
        raise
    finally:
        if is_over:
            call_on_own_loop(trigger.cleanup)


def _raise(error: BaseException) -> NoReturn:
    raise error


def _end_as(ti: TaskInstance, event: BaseTaskEndEvent) -> None:
    for key, value in (event.xcoms or {}).items():
        ti.xcom_push(key, value)
    if event.task_instance_state == "skipped":
        raise AirflowSkipException(f"Task {ti.task_id} was skipped by its trigger.")
    if event.task_instance_state == "failed":
        raise AirflowException(f"Task {ti.task_id} was failed by its trigger.")
