"""Running a try or a callback. That takes over the process: its signals and its environment."""

import copy
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from stillair.documents import JsonObject
from stillair.engine.human_input import AWAITING_INPUT
from stillair.engine.states import RunState, TaskState
from stillair.engine.tries import (
    HANDED_OVER,
    RETURN_VALUE,
    CallbackRequest,
    TaskServices,
    TryOutcome,
    TryRequest,
)
from stillair.errors import NotFoundError
from stillair.partitions import PartitionMapper
from stillair.sdk import airflow2
from stillair.sdk.assets.events import AssetIndex
from stillair.sdk.assets.outlets import OutletEvent, emissions_of
from stillair.sdk.assets.schedules import PartitionedAssetTimetable
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.authoring.mapping import length_of, mapped_over_by
from stillair.sdk.authoring.params import ParamsDict
from stillair.sdk.authoring.values import as_utc_time
from stillair.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTimeout,
    TaskDeferred,
)
from stillair.sdk.execution import deferring
from stillair.sdk.execution.callbacks import call_callbacks
from stillair.sdk.execution.calls import finish
from stillair.sdk.execution.context import (
    Context,
    as_current,
    build_context,
    environment_variables,
    params_of,
    run_context,
)
from stillair.sdk.execution.instance import TaskInstance
from stillair.sdk.execution.interrupts import Interrupts
from stillair.sdk.execution.tracebacks import one_line, print_trimmed
from stillair.sdk.execution.xcom_backends import purge_earlier
from stillair.sdk.extensions import listeners
from stillair.sdk.extensions.mutation import mutate_in_try
from stillair.sdk.human_input import waiting
from stillair.sdk.human_input.requests import TaskAwaitingInput
from stillair.sdk.operators.extra_links import storing_links
from stillair.sdk.scheduling import deadlines
from stillair.sdk.scheduling.retry_policies import apply_policy
from stillair.sdk.templating.rendered import rendered_fields
from stillair.sdk.timezone import utcnow

_CALLBACK_STATES = {
    "success": TaskState.SUCCESS,
    "skipped": TaskState.SKIPPED,
    "retry": TaskState.UP_FOR_RETRY,
    "failure": TaskState.FAILED,
}


def run_task(dag: DAG, request: TryRequest, services: TaskServices) -> TryOutcome:
    """Never raises. Call it on the main thread, where signals arrive."""
    try:
        with _entered(dag, airflow2.with_logical_date(dag, request), services) as context:
            mutate_in_try(context["ti"])
            with listeners.told_of_process():
                return _try_and_call_back(context)
    except BaseException as error:
        return _outcome_of(error)


def run_callback(dag: DAG, request: CallbackRequest, services: TaskServices) -> TryOutcome:
    """Runs a DAG's callbacks, or those of a task whose own process could not run them. Never raises."""
    try:
        errors = _call_back(dag, request, services)
    except BaseException as error:
        _log(error)
        errors = [error]
    if errors:
        return TryOutcome(result="failed_for_good", error=one_line(errors[0]))
    return TryOutcome(result="success")


def render_task(dag: DAG, request: TryRequest, services: TaskServices) -> JsonObject:
    """Returns all of the task's templated fields as its try would have them, and runs nothing."""
    with _entered(dag, airflow2.with_logical_date(dag, request), services) as context:
        ti = context["ti"]
        sources = ti.task.argument_sources()
        _prepare(ti, context, sources)
        return rendered_fields(ti.task, sources, [context["params"], request.conf], is_whole=True)


def outcome_without_running(dag: DAG, request: TryRequest) -> TryOutcome:
    """Returns a success that emits one event for each declared outlet, and maps one instance."""
    task = dag.get_task(request.task_id)
    emissions = emissions_of([OutletEvent(outlet) for outlet in AssetIndex(task.outlet_assets).members])
    return TryOutcome(result="success", emissions=emissions, length=1 if mapped_over_by(task) else None)


def mapper_for(dag: DAG, name: str, uri: str) -> PartitionMapper:
    """The DAG's own mapper object for an asset."""
    if not isinstance(dag.schedule, PartitionedAssetTimetable):
        raise NotFoundError(f"The DAG {dag.dag_id!r} has no PartitionedAssetTimetable, so it has no mapper.")
    return dag.schedule.get_partition_mapper(name=name, uri=uri)


@contextmanager
def _entered(dag: DAG, request: TryRequest, services: TaskServices) -> Iterator[Context]:
    # Rendering replaces the task's fields, so the try gets a copy of the task.
    context = build_context(TaskInstance(copy.copy(dag.get_task(request.task_id)), request, services))
    os.environ.update(environment_variables(context))
    with as_current(context):
        yield context


def _call_back(dag: DAG, asked: CallbackRequest, services: TaskServices) -> list[BaseException]:
    request, kind = airflow2.with_logical_date(dag, asked.request), asked.kind.removeprefix("dag_")
    if asked.entered:
        with as_current(run_context(dag, request, services)) as context:
            return listeners.tell_of_run(context["dag_run"], asked.entered, asked.reason)
    if missed := asked.deadline:
        with as_current(run_context(dag, request, services)) as context:
            context["dag_run"].state = missed.run_state
            deadlines.call_back(missed.number, missed.at, context)
        return []
    if kind == "kill":
        with _entered(dag, request, services) as context:
            deferring.end_wait(context["ti"])
        return []
    if kind == asked.kind:
        with _entered(dag, request, services) as context:
            context["exception"] = AirflowException(asked.reason)
            return _call_task_callbacks(context["ti"], kind, context)
    has_task = dag.has_task(request.task_id)
    entered = (
        _entered(dag, request, services) if has_task else as_current(run_context(dag, request, services))
    )
    with entered as context:
        context["reason"] = asked.reason
        context["dag_run"].state = RunState.SUCCESS if kind == "success" else RunState.FAILED
        context["dag_run"].end_date = as_utc_time("end_date", utcnow())
        if has_task:
            context["ti"].state = _CALLBACK_STATES[kind]
        return call_callbacks(dag, kind, context)


def _call_task_callbacks(ti: TaskInstance, kind: str, context: Context) -> list[BaseException]:
    ti.state, ti.end_date = _CALLBACK_STATES[kind], ti.end_date or as_utc_time("end_date", utcnow())
    return call_callbacks(ti.task, kind, context) + listeners.tell_of_end(ti, context.get("exception"))


def _try_and_call_back(context: Context) -> TryOutcome:
    ti, interrupts = context["ti"], Interrupts()
    try:
        outcome = _run(ti, context, interrupts)
    except AirflowRescheduleException as error:
        resume_at = as_utc_time("reschedule_date", error.reschedule_date)
        return TryOutcome(result="up_for_reschedule", resume_at=resume_at, memo=ti.memo)
    except BaseException as error:
        outcome = _outcome_of(error)
        context["exception"] = error
    if not interrupts.was_told_to_stop:
        if outcome.result == "failed" and ti.task.retry_policy:
            apply_policy(ti.task.retry_policy, outcome, context["exception"], context)
        listeners.tell_of_events(ti, outcome.emissions)
        is_retried = outcome.result == "failed" and ti.try_number <= ti.max_tries
        ending = "retry" if is_retried else "failure"
        _call_task_callbacks(ti, outcome.result if outcome.result in _CALLBACK_STATES else ending, context)
        outcome.ran_callbacks = True
    return outcome


def _log(error: BaseException) -> None:
    with suppress(ValueError, OSError):
        if isinstance(error, AirflowSkipException):
            print(f"Skipped: {one_line(error)}")
        else:
            sys.stdout.flush()
            print_trimmed(error)


def _outcome_of(error: BaseException) -> TryOutcome:
    _log(error)
    if isinstance(error, AirflowSkipException):
        return TryOutcome(result="skipped")
    is_final = isinstance(error, AirflowFailException | AirflowSensorTimeout)
    return TryOutcome(result="failed_for_good" if is_final else "failed", error=one_line(error))


def _run(ti: TaskInstance, context: Context, interrupts: Interrupts) -> TryOutcome:
    declared, outlet_events = ti.task, context["outlet_events"]
    sources = declared.argument_sources()
    if declared.cannot_run:
        raise AirflowFailException(declared.cannot_run)
    try:
        with interrupts.raised(declared.execution_timeout, deferring.seconds_spent(ti)):
            # This comes first, since a turn that only goes back to sleep needs none of the rest.
            resume = (waiting.take_answer if AWAITING_INPUT in ti.memo else deferring.take_turn)(ti, context)
            purge_earlier(ti)
            _prepare(ti, context, sources)
            if not ti.request.reschedule_count:
                listeners.tell_of_start(ti)
            with labelled(context), storing_links(ti):
                length = _execute(ti, context, resume)
    except (TaskDeferred, TaskAwaitingInput) as asked:
        if isinstance(wait := waiting.in_place_of(asked), TaskDeferred):
            deferring.begin(ti, wait)
        waiting.begin(ti, wait)
    except BaseException as error:
        if interrupts.was_told_to_stop or isinstance(error, AirflowTaskTimeout | KeyboardInterrupt):
            _call_on_kill(ti.task, context)
        raise
    finally:
        # Cosmos sets this, to show the SQL that dbt compiled.
        if getattr(ti.task, "overwrite_rtif_after_execution", False):
            _show_rendered(ti, context, sources)
    emissions = outlet_events.emissions(declared.outlet_assets)
    return TryOutcome(
        result="success", emissions=emissions, skips=sorted(ti.skips), follows=ti.follows, length=length
    )


def _prepare(ti: TaskInstance, context: Context, sources: list[BaseOperator]) -> None:
    with ti.xcoms.read_together(sources):
        ti.task = context["task"] = ti.task.for_instance(context)
        context["map_index_template"] = ti.task.map_index_template
        context["params"] = waiting.prefill_form(ti.task, params_of(ti.task, ti.request)).validate()
        _give_params(ti.task, context["params"])
        ti.task.resolve_template_files()
        ti.task.render_template_fields(context)
    # The fields are stored once for a try, however often it is resumed.
    if not ti.request.reschedule_count:
        _show_rendered(ti, context, sources)


def _give_params(task: BaseOperator, values: dict[str, Any]) -> None:
    """As in Airflow, `self.params` has the run's conf too, unless they are a form for a person to fill in."""
    if hasattr(task, "params_to_ask_for"):
        return
    if airflow2.has_names():
        vars(task)["params"] = values
    elif isinstance(task.params, ParamsDict):  # A subclass may have put a value of its own there.
        task.params = ParamsDict(task.params)
        task.params.merge({name: values[name] for name in task.params})


def _show_rendered(ti: TaskInstance, context: Context, sources: Sequence[BaseOperator]) -> None:
    if fields := rendered_fields(ti.task, sources, [context["params"], ti.request.conf]):
        ti.services.show_rendered(fields)


def _execute(ti: TaskInstance, context: Context, resume: Callable[[], Any] | None) -> int | None:
    """Returns the result's length, if tasks can be mapped over it."""
    task = ti.task
    ti.task_before_execute = dict(vars(task))
    for before in filter(None, (task.pre_execute_hook, task.pre_execute)):
        finish(before(context), context)
    if not (ti.memo.pop(HANDED_OVER, False) or resume):
        call_callbacks(task, "execute", context)
        deferring.defer_at_start(task, context)
    with _forks_ended():
        result = finish(resume() if resume else task.execute(context=context), context)
    length = length_of(task, result if task.do_xcom_push else None)
    _push_result(ti, result)
    for after in filter(None, (task.post_execute_hook, task.post_execute)):
        finish(after(context, result), context)
    return length


@contextmanager
def _forks_ended() -> Iterator[None]:
    """A process that the task forked, and that returns or raises, must not finish the try as well."""
    pid, status = os.getpid(), 0
    try:
        yield
    except BaseException as error:
        if isinstance(error, SystemExit) and isinstance(error.code, int | None):
            status = error.code or 0
        elif os.getpid() != pid:
            status = 1
            _log(error)
        raise
    finally:
        if os.getpid() != pid:
            with suppress(ValueError, OSError):
                sys.stdout.flush()
            os._exit(status)


def _push_result(ti: TaskInstance, result: Any) -> None:
    if result is None or not ti.task.do_xcom_push:
        return
    if ti.task.multiple_outputs:
        if not isinstance(result, Mapping):
            raise TypeError(
                f"With multiple_outputs the task must return a dict, not a {type(result).__name__}."
            )
        for key, value in result.items():
            ti.xcom_push(key, value)
    ti.xcom_push(RETURN_VALUE, result)


def _call_on_kill(task: BaseOperator, context: Context) -> None:
    try:
        finish(task.on_kill(), context)  # type: ignore[func-returns-value]
    except Exception as error:
        # The interruption stays the reason for the failure.
        print_trimmed(error)


@contextmanager
def labelled(context: Context) -> Iterator[None]:
    """Renders `map_index_template` before and after the task. As in Airflow, only a success needs it to."""
    with suppress(Exception):
        _label(context)
    try:
        yield
    except BaseException:
        with suppress(Exception):
            _label(context)
        raise
    try:
        _label(context)
    except Exception as error:
        error.add_note("(in map_index_template)")
        raise


def _label(context: Context) -> None:
    ti = context["ti"]
    if template := context.get("map_index_template"):
        label = str(ti.task.get_template_env().from_string(template).render(context))
        # A file's name may hold bytes that are not UTF-8.
        label = label.encode(errors="backslashreplace").decode()
        if label != ti.rendered_map_index:
            ti.rendered_map_index = label
            ti.services.show_label(label)
