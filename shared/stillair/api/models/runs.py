"""Runs, in Airflow's shape and in the console's."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Self

from stillair.api.models.dags import DagVersionResponse, Versions, bundle_version
from stillair.api.searches import Collection
from stillair.api.shapes import Reply
from stillair.engine.states import RunState, RunType
from stillair.operations.dags.state import read_head
from stillair.operations.filling import filled
from stillair.operations.runs.reading import as_amended, conf_of
from stillair.records.dags import DagHead
from stillair.records.runs import Run
from stillair.secrets.masking import Masker, masked, redacted, secrets_in
from stillair.store.stack import Store
from stillair.times import seconds_between


class DAGRunResponse(Reply):
    """`triggering_user_name` names the caller who triggered, backfilled or fired the run.

    It and `triggered_by` are null for a run from `stillair dags trigger`. `note_by` names whoever wrote the
    note. `last_scheduling_decision` is null, and `dag_versions` has only the run's present version.
    """

    dag_run_id: str
    dag_id: str
    dag_display_name: str
    state: RunState
    run_type: RunType
    run_after: datetime
    logical_date: datetime | None
    data_interval_start: datetime | None
    data_interval_end: datetime | None
    partition_key: str | None
    partition_date: datetime | None
    queued_at: datetime | None = None
    last_scheduling_decision: datetime | None = None
    start_date: datetime | None
    end_date: datetime | None
    duration: float | None
    triggered_by: str | None
    triggering_user_name: str | None
    conf: dict[str, Any]
    note: str | None
    note_by: str | None
    dag_versions: list[DagVersionResponse]
    bundle_version: str


class DAGRunCollectionResponse(Collection):
    dag_runs: list[DAGRunResponse]


class BriefRun(Reply):
    run_id: str
    state: RunState
    run_type: RunType
    run_after: datetime
    logical_date: datetime | None
    partition_key: str | None
    started_at: datetime | None
    ended_at: datetime | None
    version: int

    @classmethod
    def of(cls, run: Run, **more: object) -> Self:
        return filled(cls, run.facts, run, version=run.version.number, **more)


def shown_confs(store: Store, runs: Sequence[Run]) -> list[dict[str, Any]]:
    return list(map(redacted, store.runtime.parallel([partial(conf_of, store, run) for run in runs])))


def without_secrets_of(conf: dict[str, Any], message: str) -> str:
    """Hide the conf's secrets in a message, since a schema's complaint quotes the value."""
    masker = Masker()
    for secret in secrets_in(conf, is_secret=False):
        masker.add(secret)
    return masked(masker.mask(message))


def run_responses(store: Store, heads: Iterable[DagHead], runs: Sequence[Run]) -> list[DAGRunResponse]:
    versions = Versions(store, heads, [(run.facts.dag_id, run.version) for run in runs])
    pairs = zip(runs, shown_confs(store, runs), strict=True)
    return [_response(as_amended(run), conf, versions) for run, conf in pairs]


def run_response(store: Store, run: Run) -> DAGRunResponse:
    return run_responses(store, [read_head(store, run.facts.dag_id)], [run])[0]


def _response(run: Run, conf: dict[str, Any], versions: Versions) -> DAGRunResponse:
    facts, version = run.facts, versions.response(run.facts.dag_id, run.version)
    return filled(
        DAGRunResponse,
        facts,
        run,
        dag_run_id=facts.run_id,
        dag_display_name=versions.display_name(run.version),
        start_date=run.started_at,
        end_date=run.ended_at,
        duration=seconds_between(run.started_at, run.ended_at),
        triggering_user_name=run.user,
        conf=conf,
        dag_versions=[version] if version else [],
        bundle_version=bundle_version(run.version),
    )
