"""Triggering, marking, clearing and deleting runs."""

from typing import Annotated, Any, Literal

from aws_lambda_powertools.event_handler.openapi.params import Query

from stillair.api.models.runs import DAGRunResponse, run_response, without_secrets_of
from stillair.api.models.task_instances import TaskInstanceCollectionResponse
from stillair.api.refusals import FieldError
from stillair.api.routes.task_instance_changes import Note, carry_out, check_markers, touched_by
from stillair.api.routing import AIRFLOW, RUN, Routes, ThisCall
from stillair.api.shapes import Body, DagDate, Id, PathId
from stillair.engine.params import ParamValidationError
from stillair.engine.states import RunState
from stillair.errors import ConflictError
from stillair.operations.dags.dates import dates_of
from stillair.operations.dags.serialized import dag_of
from stillair.operations.dags.state import read_head
from stillair.operations.runs.amending import RunPlan
from stillair.operations.runs.clearing import Clear, plan_clear
from stillair.operations.runs.deleting import delete_run
from stillair.operations.runs.marking import plan_run_mark
from stillair.operations.runs.reading import as_amended, read_run
from stillair.operations.runs.selecting import RunFilter, TaskFilter
from stillair.operations.runs.triggering import PartitionKeyError, RunIdError, set_note, trigger
from stillair.records.runs import Run
from stillair.store.stack import Store

routes = Routes(AIRFLOW, "DagRun")


class TriggerDAGRunPostBody(Body):
    dag_run_id: Id | None = None
    logical_date: DagDate | None = None
    data_interval_start: DagDate | None = None
    data_interval_end: DagDate | None = None
    run_after: DagDate | None = None
    partition_key: Id | None = None
    conf: dict[str, Any] | None = None
    note: Note | None = None


class DAGRunPatchBody(Body):
    state: Literal["queued", "success", "failed"] | None = None
    note: Note | None = None


class DAGRunClearBody(Body):
    dry_run: bool = True
    only_failed: bool = False
    only_new: bool = False
    run_on_latest_version: bool | None = None
    note: Note | None = None


@routes.post("/dags/<dag_id>/dagRuns")
def trigger_dag_run(call: ThisCall, dag_id: PathId, body: TriggerDAGRunPostBody) -> DAGRunResponse:
    """Create a run

    A paused DAG's run stays queued. The status is 409 if the id or the logical date is taken. `partition_key`
    is for a `CronPartitionTimetable` or `PartitionedAtRuntime`; for a DAG that consumes partitions, send its
    events or fire the partition.

    An id has letters, digits and `_.~:+-`.
    """
    dates = dates_of(call.store, dag_id)
    given = body.logical_date, body.run_after, body.data_interval_start, body.data_interval_end
    logical_date, run_after, start, end = (dates.instant(text) if text else None for text in given)
    if (start or end) and not (start and end and start <= end and logical_date):
        advice = "Give both ends of the data interval, in order, and a logical date; or neither end."
        raise FieldError(("body", "data_interval_end" if start else "data_interval_start"), advice)
    conf = body.conf or {}
    try:
        run_id = trigger(
            call.store,
            dag_id,
            logical_date,
            conf,
            body.dag_run_id,
            run_after=run_after,
            data_interval=(start, end) if start and end else None,
            partition_key=body.partition_key,
            user=call.user,
            note=body.note or None,
        ).run_id
    except RunIdError as error:
        raise FieldError(("body", "dag_run_id"), str(error), status=400) from None
    except PartitionKeyError as error:
        raise FieldError(("body", "partition_key"), str(error), status=400) from None
    except ParamValidationError as error:
        raise ParamValidationError(without_secrets_of(conf, str(error))) from None
    call.facts["run_id"] = run_id
    return run_response(call.store, read_run(call.store, dag_id, run_id))


@routes.patch(RUN)
def patch_dag_run(
    call: ThisCall,
    dag_id: PathId,
    dag_run_id: PathId,
    body: DAGRunPatchBody,
    update_mask: Annotated[list[Literal["state", "note"]] | None, Query(max_length=2)] = None,
) -> DAGRunResponse:
    """Mark a run, or set its note

    Running tasks are stopped and get the same state, and waiting ones are skipped. `queued` has a finished
    run judged again by its tasks. A null or empty note removes it.
    """
    store, fields = call.store, update_mask or ["state", "note"]
    run = read_run(store, dag_id, dag_run_id)
    plans = _plan_mark(store, run, RunState(body.state)) if body.state and "state" in fields else []
    # The mark comes first, since a run that is stuck may have no room for a note until it has ended.
    carry_out(call, plans)
    if "note" in fields and ("note" in body.model_fields_set or update_mask):
        set_note(store, dag_id, dag_run_id, body.note or None, call.user)
    return run_response(store, read_run(store, dag_id, dag_run_id))


@routes.post(f"{RUN}/clear")
def clear_dag_run(
    call: ThisCall, dag_id: PathId, dag_run_id: PathId, body: DAGRunClearBody
) -> TaskInstanceCollectionResponse | DAGRunResponse:
    """Run a run's tasks again

    A dry run, which is the default, gives the task instances. Otherwise the reply is the run. Airflow's
    Python client 3.3.2 cannot parse that dry run, so use `clearTaskInstances` or
    `clear_dag_run_without_preload_content`.

    The client fails because any task instance fits both of its models for the reply.
    """
    store = call.store
    run = read_run(store, dag_id, dag_run_id)
    if body.only_new and (body.only_failed or body.run_on_latest_version is False):
        raise FieldError(("body", "only_new"), "New tasks have not failed, and need the latest version.")
    new_tasks = _new_tasks(store, run) if body.only_new else ()
    clear = Clear(
        RunFilter(dag_id, run_id=dag_run_id),
        TaskFilter(new_tasks),
        only_failed=body.only_failed,
        original_version=body.run_on_latest_version is False,
    )
    plans = [] if body.only_new and not new_tasks else plan_clear(store, clear, [run])
    check_markers(call, plans)
    if body.dry_run:
        return touched_by(store, dag_id, plans, as_changed=False)
    if body.note is not None:
        set_note(store, dag_id, dag_run_id, body.note or None, call.user)
    carry_out(call, plans)
    return run_response(store, read_run(store, dag_id, dag_run_id))


@routes.delete(RUN)
def delete_dag_run(call: ThisCall, dag_id: PathId, dag_run_id: PathId) -> None:
    """Delete a finished run, with its task instances and XComs

    A run that the scheduler keeps failing on is marked failed first. The status is 409 for any other
    unfinished run, for one in an unfinished backfill, and for a partition's latest.

    Deleting a run frees its logical date. For one that is marked first, the status is 409 until its tasks
    have stopped.
    """
    delete_run(call.store, dag_id, dag_run_id)


def _plan_mark(store: Store, run: Run, state: RunState) -> list[RunPlan]:
    if state is not RunState.QUEUED:
        return plan_run_mark(store, run.facts.dag_id, run.facts.run_id, state)
    present = as_amended(run).state
    if present is RunState.RUNNING:
        raise ConflictError("A run that is running cannot be given the state queued. Clear it instead.")
    return [RunPlan.of(run, [])] if present.is_finished else []


def _new_tasks(store: Store, run: Run) -> tuple[str, ...]:
    latest, own = dag_of(store, read_head(store, run.facts.dag_id).version), dag_of(store, run.version)
    return tuple(each for each in latest.task_positions if each not in own.task_positions)
