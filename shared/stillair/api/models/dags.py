"""DAGs and their versions in Airflow's shapes."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any
from uuid import UUID

from stillair import schedules
from stillair.api.searches import ANY
from stillair.api.shapes import Reply
from stillair.engine.instances import uuid_for
from stillair.engine.planning import allows
from stillair.engine.serialized import SerializedDag, SerializedParam
from stillair.engine.states import RunType
from stillair.operations.dags.schedules import describe_schedule
from stillair.operations.dags.serialized import Outline, outlines, outlines_or_blanks
from stillair.operations.dags.state import all_heads, heads_among, read_head
from stillair.operations.dags.versions import BundlesInForce, VersionChange, publications
from stillair.operations.filling import filled
from stillair.operations.publishing.sources import load_errors
from stillair.records.dags import DagHead, PublishedVersion, Version
from stillair.secrets.masking import is_sensitive, redacted
from stillair.store.stack import Store

# The parts of a schema that hold values, which may be secrets.
SCHEMA_VALUES = ("const", "default", "enum", "examples", "items", "properties", "values_display")


class DagTagResponse(Reply):
    name: str
    dag_id: str
    dag_display_name: str


class DAGResponse(Reply):
    """`bundle_name` is the source that the DAG was published from, and `fileloc` is relative to that.

    `is_stale` means removed. `last_parsed_time` is when the current version was published. A paused DAG has
    no `next_dagrun_` times. `timetable_summary` is in Stillair's words, such as `@daily (UTC)`, and
    `timetable_description` is null. `default_args` are not stored.
    """

    dag_id: str
    dag_display_name: str
    is_paused: bool
    is_stale: bool
    last_parsed_time: datetime | None
    last_parse_duration: float | None = None
    last_expired: datetime | None
    bundle_name: str
    bundle_version: str
    relative_fileloc: str
    fileloc: str
    file_token: str
    description: str | None
    timetable_summary: str | None
    timetable_description: str | None = None
    timetable_partitioned: bool
    timetable_periodic: bool
    is_backfillable: bool
    tags: list[DagTagResponse]
    owners: list[str]
    max_active_tasks: int
    max_active_runs: int
    max_consecutive_failed_dag_runs: int = 0
    has_task_concurrency_limits: bool
    has_import_errors: bool
    next_dagrun_logical_date: datetime | None
    next_dagrun_data_interval_start: datetime | None
    next_dagrun_data_interval_end: datetime | None
    next_dagrun_run_after: datetime | None
    allowed_run_types: list[RunType] | None = None


class DAGCollectionResponse(Reply):
    dags: list[DAGResponse]
    total_entries: int


class DagVersionResponse(Reply):
    id: UUID
    version_number: int
    dag_id: str
    dag_display_name: str
    bundle_name: str
    bundle_version: str
    bundle_url: str | None = None
    created_at: datetime
    # Stillair's own. It is null where a version is part of another reply.
    change: VersionChange | None = None


def heads_for(store: Store, dag_id: str, among: Sequence[str] | None = None) -> list[DagHead]:
    """The DAG that a path names or, for `~`, all that are `among` these ids, or else all."""
    if dag_id != ANY:
        return [read_head(store, dag_id)]
    return heads_among(store, sorted(among)) if among else all_heads(store)


def shown_schema(name: str, param: SerializedParam) -> dict[str, Any]:
    hidden = SCHEMA_VALUES if is_sensitive(name) else ()
    return {word: redacted(value) for word, value in param.json_schema.items() if word not in hidden}


def bundle_version(version: Version) -> str:
    return version.bundle.rpartition("/")[2]


def version_response(head: DagHead, published: PublishedVersion, outline: Outline) -> DagVersionResponse:
    return DagVersionResponse(
        id=uuid_for(head.dag_id, str(published.version.number)),
        version_number=published.version.number,
        dag_id=head.dag_id,
        dag_display_name=outline.display_name,
        bundle_name=head.source,
        bundle_version=bundle_version(published.version),
        created_at=published.published_at,
    )


class Versions:
    """What replies say of the versions that some runs have, read together."""

    def __init__(self, store: Store, heads: Iterable[DagHead], used: Sequence[tuple[str, Version]]) -> None:
        self._heads = {head.dag_id: head for head in heads}
        self._outlines = outlines_or_blanks(store, used)
        self._published = publications(store, used)

    def display_name(self, version: Version) -> str:
        return self._outlines[version.dag_hash].display_name

    def response(self, dag_id: str, version: Version) -> DagVersionResponse | None:
        """None while the DAG is being deleted."""
        published, outline = self._published.get((dag_id, version.number)), self._outlines[version.dag_hash]
        return version_response(self._heads[dag_id], published, outline) if published else None


class Dags:
    """What replies say of some DAGs. Each part is read for all of them at once, when first asked for."""

    def __init__(self, store: Store, heads: Sequence[DagHead]) -> None:
        self._store, self.heads = store, heads
        self._bundles = BundlesInForce(store)

    @cached_property
    def _outlines(self) -> dict[str, Outline]:
        return outlines(self._store, (head.version for head in self.heads))

    @cached_property
    def _broken_files(self) -> set[tuple[str, str]]:
        return {(source, error.file) for source, error in load_errors(self._store)}

    def outline(self, head: DagHead) -> Outline:
        return self._outlines[head.version.dag_hash]

    def has_import_errors(self, head: DagHead) -> bool:
        return (head.source, head.version.file) in self._broken_files

    def bundle_version(self, head: DagHead) -> str:
        """That of the bundle which a new run gets."""
        return self._bundles.of(head).rpartition("/")[2]

    def responses(self) -> list[DAGResponse]:
        found = publications(self._store, ((head.dag_id, head.version) for head in self.heads))
        return [self._response(head, found.get((head.dag_id, head.version.number))) for head in self.heads]

    def _response(self, head: DagHead, published: PublishedVersion | None) -> DAGResponse:
        outline, coming = self.outline(head), head.next_run
        dag, name = outline.dag, outline.display_name
        start, end = (coming and coming.data_interval) or (None, None)
        return filled(
            DAGResponse,
            head,
            outline,
            dag,
            **_timetable_facts(dag),
            dag_display_name=name,
            is_stale=head.is_retired,
            last_parsed_time=published.published_at if published else None,
            last_expired=published.removed_at if published else None,
            bundle_name=head.source,
            bundle_version=self.bundle_version(head),
            relative_fileloc=head.version.file,
            fileloc=head.version.file,
            file_token=head.file_digest,
            tags=[DagTagResponse(name=tag, dag_id=head.dag_id, dag_display_name=name) for tag in dag.tags],
            max_consecutive_failed_dag_runs=dag.max_consecutive_failures,
            has_task_concurrency_limits=outline.has_task_limits,
            has_import_errors=self.has_import_errors(head),
            next_dagrun_logical_date=coming.logical_date if coming else None,
            next_dagrun_data_interval_start=start,
            next_dagrun_data_interval_end=end,
            next_dagrun_run_after=coming.run_after if coming else None,
        )


def _timetable_facts(dag: SerializedDag) -> dict[str, Any]:
    timetable = schedules.from_serialized(dag.timetable) if dag.timetable else None
    is_periodic = timetable is not None and timetable.has_ticks
    consumes_partitions = dag.assets is not None and dag.assets.is_partitioned
    return {
        "timetable_summary": describe_schedule(dag),
        "timetable_periodic": is_periodic,
        "timetable_partitioned": consumes_partitions
        or isinstance(timetable, schedules.CronPartitionTimetable),
        "is_backfillable": (is_periodic or consumes_partitions) and allows(dag, RunType.BACKFILL),
        "allowed_run_types": dag.allowed_run_types and [each for each in RunType if allows(dag, each)],
    }
