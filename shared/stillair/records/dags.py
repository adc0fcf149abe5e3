"""The dags table: each DAG's head, its versions, serialized DAGs, and which DAGs name which assets."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from stillair.documents import Document, Instant, Payload
from stillair.engine.long_tasks import TaskMove
from stillair.events.assets import SerializedAsset
from stillair.events.s3_patterns import SerializedS3Watcher
from stillair.records.items import CheckedRecord, Due, Record
from stillair.records.keys import Key, Kind, part
from stillair.schedules import PlannedRun


class Version(Document):
    """The code and the serialized DAG that a run keeps from start to end.

    The number stays when only other DAGs' files change, so runs of one number may differ in their bundles.
    """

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
    """A cutover adds fields of its own: see `MovedHead` in `operations/cutover/moves.py`."""

    dag_id: str
    version: Version
    # The source names the folder that the DAG was published from. The digest is of the DAG's own file.
    source: str
    file_digest: str
    # A digest of the other files that the DAG is seen to use. It decides only when a version is made.
    uses_digest: str = ""
    # The source's `Bundling` of this number gave the DAG its bundle, and made no version.
    carried_by: int | None = None
    # The DAG takes the bundle of any later `Bundling` than this, with no write here: see `version_in_force`.
    follows_since: int | None = None
    is_paused: bool = False
    # A pause by the scheduler has a reason, and is kept in `unlogged_pause` until the audit log has it.
    pause_reason: str | None = None
    unlogged_pause: FailurePause | None = None
    # `max_consecutive_failed_dag_runs` needs the last few runs to end, which the index may not show yet.
    lately_ended: list[str] = []
    is_retired: bool = False
    # The epoch rises when the asset condition or a mapper changes. Waiting events are then admitted again.
    epoch: int = 0
    last_run: PlannedRun | None = None
    next_run: PlannedRun | None = None
    # The schedule's clock stops here. `stillair run` sets it, so that the command comes to an end.
    horizon: Instant | None = None
    # `next_run` missed this deadline before it could be created, and that has been reported.
    late_since: Instant | None = None
    # A worker has had a custom timetable's question since `asked_at`. The error is the last question's.
    asked_at: Instant | None = None
    timetable_error: str | None = None
    # A custom timetable that gave no next run is asked again then.
    ask_again_at: Instant | None = None
    # This is when the DAG last got a deadline for its partitions, or was unpaused with one.
    deadlines_from: Instant | None = None
    # By task id: see `engine/long_tasks.py`. They are here since every step reads the head anyway.
    moves: dict[str, TaskMove] = {}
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
        """Forget the promised run, and the reason for a pause that is over. Given the time, plan anew."""
        self.next_run = self.asked_at = self.timetable_error = self.ask_again_at = None
        self.due_at = now if self.takes_new_runs else None
        self.pause_reason = self.pause_reason if self.is_paused else None


def version_key(dag_id: str, number: int) -> Key:
    return Key(Kind.VERSION, dag_id, f"{number:08}")


class PublishedVersion(Record):
    dag_id: str
    version: Version
    # A rollback finds a publication by this time, which is the same on all that it added, changed or removed.
    published_at: Instant
    removed_at: Instant | None = None
    file_digest: str = ""
    # A rollback made this version as a copy of the one with that number.
    restores: int | None = None
    # This is the version before, with the last bundle that it had.
    replaces: Version | None = None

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
    """A DAG names an asset, or watches a bucket. A link is only a hint: the serialized DAG decides."""

    owner: str
    dag_id: str
    # These are the assets defined with this name or URI. A DAG that holds only a reference has none.
    assets: list[SerializedAsset] = []
    consumes: bool = False
    watchers: list[SerializedS3Watcher] = []

    @property
    def key(self) -> Key:
        return Key(Kind.LINK, self.owner, self.dag_id)


def readmission_key(dag_id: str) -> Key:
    return Key(Kind.READMISSION, dag_id)


class Readmission(CheckedRecord):
    """How far a DAG's waiting events have been admitted again, after its condition or a mapper changed."""

    dag_id: str
    changed_at: Instant
    is_last_pass: bool = False
    phase: Literal["readmit", "judge"] = "readmit"
    # The work resumes at this partition in the listing index, and at this arrival in that partition.
    from_partition: str = ""
    from_arrival: str = ""

    @property
    def key(self) -> Key:
        return readmission_key(self.dag_id)
