"""The dags table: each DAG's head, its versions and forms, and which DAGs name which assets."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from stillair.documents import Document, Instant, Payload
from stillair.events.assets import SerializedAsset
from stillair.events.s3_patterns import SerializedS3Watcher
from stillair.records.items import Due, Record
from stillair.records.keys import Key, Kind, part
from stillair.schedules import PlannedRun


class Version(Document):
    """The code and the form that a run keeps from start to end."""

    number: int
    bundle: str
    file: str
    dag_hash: str = Field(alias="form")


def dag_key(dag_id: str) -> Key:
    return Key(Kind.DAG, "", dag_id)


class FailurePause(Document):
    """The scheduler has paused a DAG for `max_consecutive_failed_dag_runs`, as this run failed."""

    at: Instant
    run_id: str
    reason: str


class DagHead(Record):
    dag_id: str
    version: Version
    # The folder that it was published from, and a digest of its own file.
    source: str
    file_digest: str
    is_paused: bool = False
    # Why it is paused, if the scheduler did that; and such a pause until the audit log has it.
    pause_reason: str | None = None
    unlogged_pause: FailurePause | None = None
    # With `max_consecutive_failed_dag_runs`: the last few runs to end, which the index may not show yet.
    lately_ended: list[str] = []
    is_retired: bool = False
    # Rises when the asset condition or a mapper changes; what waits under an older one is judged again.
    epoch: int = 0
    last_run: PlannedRun | None = None
    next_run: PlannedRun | None = None
    # The schedule's clock stops here. `stillair run` sets it, so that it comes to an end.
    horizon: Instant | None = None
    # The deadline that `next_run` has been reported to have missed, before it could be created.
    late_since: Instant | None = None
    # For a timetable of the user's own: since when a worker has the question, and why the last one failed.
    asked_at: Instant | None = None
    timetable_error: str | None = None
    # When it is asked again, if it had no next run.
    ask_again_at: Instant | None = None
    # When it was last given a deadline for its partitions, or was unpaused with one.
    deadlines_from: Instant | None = None
    due_at: Instant | None = None

    @property
    def key(self) -> Key:
        return dag_key(self.dag_id)

    @property
    def due(self) -> Due | None:
        if self.unlogged_pause:
            return Due(self.unlogged_pause.at)
        if self.due_at is None:
            return Due(self.ask_again_at, is_timer=True) if self.ask_again_at else None
        return Due(self.due_at, is_timer=self.next_run is not None and self.next_run.run_after == self.due_at)

    @property
    def takes_new_runs(self) -> bool:
        return not (self.is_paused or self.is_retired)

    def plan_afresh(self, now: datetime | None) -> None:
        """Forget the promised run. Given the time, ask the scheduler for a new one."""
        self.next_run = self.asked_at = self.timetable_error = self.ask_again_at = None
        self.due_at = now if self.takes_new_runs else None
        self.pause_reason = self.pause_reason if self.is_paused else None


def version_key(dag_id: str, number: int) -> Key:
    return Key(Kind.VERSION, dag_id, f"{number:08}")


class PublishedVersion(Record):
    dag_id: str
    version: Version
    # All that one publication adds, changes or removes has the same time, by which it is rolled back.
    published_at: Instant
    removed_at: Instant | None = None
    file_digest: str = ""
    # After a rollback: the version that this one is a copy of.
    restores: int | None = None

    @property
    def key(self) -> Key:
        return version_key(self.dag_id, self.version.number)


def stored_dag_key(digest: str) -> Key:
    return Key(Kind.SERIALIZED_DAG, digest)


class StoredDag(Record):
    digest: str
    content: Payload = Field(alias="form")

    @property
    def key(self) -> Key:
        return stored_dag_key(self.digest)


def link_owner(label: str, is_alias: bool = False) -> str:
    """Names and URIs share one space, because an event may give either."""
    return f"{'alias' if is_alias else 'asset'}:{part(label)}"


def bucket_owner(bucket: str) -> str:
    return f"bucket:{bucket}"


class AssetLink(Record):
    """A DAG names an asset, or watches a bucket. It only nominates: the DAG's form decides."""

    owner: str
    dag_id: str
    # The definitions with this name or URI; none when the DAG holds only a reference.
    assets: list[SerializedAsset] = []
    consumes: bool = False
    watchers: list[SerializedS3Watcher] = []

    @property
    def key(self) -> Key:
        return Key(Kind.LINK, self.owner, self.dag_id)


def readmission_key(dag_id: str) -> Key:
    return Key(Kind.READMISSION, dag_id)


class Readmission(Record):
    """How far the partitions that waited under an older epoch have been judged again."""

    dag_id: str
    changed_at: Instant
    due_at: Instant | None = None
    is_last_pass: bool = False
    phase: Literal["readmit", "judge"] = "readmit"
    # The first listing order, and the first arrival of the partition there, still to be done.
    from_partition: str = ""
    from_arrival: str = ""

    @property
    def key(self) -> Key:
        return readmission_key(self.dag_id)

    @property
    def due(self) -> Due | None:
        return Due(self.due_at) if self.due_at else None
