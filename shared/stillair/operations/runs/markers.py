"""Finding the task of another run that an `ExternalTaskMarker` names."""

from datetime import datetime

import pendulum

from stillair import limits
from stillair.documents import JsonObject, as_utc
from stillair.engine.serialized import SerializedDag, SerializedMarker
from stillair.errors import StillairError
from stillair.limits import shorten
from stillair.records.dags import DagHead, dag_key
from stillair.records.runs import DateClaim, Run, date_key, run_key
from stillair.store.stack import Store

WAY_OUT = "Or clear without following markers, by --no-recursive or include_downstream_dags=false."


def marked_task(
    store: Store, run: Run, dag: SerializedDag, marker_id: str
) -> tuple[DagHead, Run, str] | None:
    """None if there is no such run to clear, as when the other DAG has not come to that date."""
    marker = dag.task(marker_id).marker
    assert marker
    if marker.logical_date is None and run.facts.logical_date is None:
        return None
    conf = store.blobs.value(run.conf) if run.conf else {}
    try:
        dag_id, task_id, date = _target(marker, run, dag, conf)
    except Exception as error:
        if run.facts.logical_date is None:
            return None  # Its templates are most likely of the date that this run lacks.
        raise StillairError(
            f"The marker {marker_id!r} of {dag.dag_id!r} names no task and date for the run "
            f"{run.facts.run_id}: {shorten(str(error), 200).rstrip('.')}. Correct it and publish. {WAY_OUT}"
        ) from None
    found = store.db.read([dag_key(dag_id), date_key(dag_id, date)])
    head, claim = found.record(DagHead, dag_key(dag_id)), found.record(DateClaim, date_key(dag_id, date))
    if head is None or head.is_retired or claim is None:
        return None
    other = store.db.get(Run, run_key(dag_id, claim.run_id))
    return (head, other, task_id) if other else None


def _target(
    marker: SerializedMarker, run: Run, dag: SerializedDag, conf: JsonObject
) -> tuple[str, str, datetime]:
    # Only now, so that other clears do not load Jinja.
    from stillair.sdk.scheduling.markers import render

    params = {name: param.default["value"] for name, param in dag.params.items() if param.default}
    texts = marker.dag_id, marker.task_id, marker.logical_date or "{{ ts }}"
    dag_id, task_id, written = (render(text, run.facts, params, conf).strip() for text in texts)
    limits.check_id("DAG id", dag_id)
    if not isinstance(date := pendulum.parse(written), datetime):
        raise ValueError(f"{written!r} is not a date and time")
    return dag_id, task_id, as_utc(date)
