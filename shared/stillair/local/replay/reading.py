"""Reading a try, and what it asks for, from a deployed stack. Nothing here can change that stack."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import boto3
from botocore.exceptions import ClientError
from botocore.model import OperationModel

from stillair.engine.human_input import Exchange
from stillair.engine.instances import UNMAPPED, instance_name
from stillair.engine.states import RunState, TaskState
from stillair.engine.tries import STATE_STORE, RunSummary, TryRequest
from stillair.errors import NotFoundError, StillairError
from stillair.events.assets import AssetEvent, AssetSelector
from stillair.folders import bundles
from stillair.operations.runs.reading import all_tries, conf_of, read_instance, task_of
from stillair.operations.runs.selecting import find_run
from stillair.operations.stack.connecting import connect
from stillair.operations.wording import instance_label, instant, listed
from stillair.records.bucket import content_name
from stillair.records.dags import DagHead, PublishedVersion, dag_key, version_key
from stillair.records.history import TaskItems
from stillair.records.items import Item, Snapshot
from stillair.records.jobs import Job, task_key
from stillair.records.keys import Key, Kind
from stillair.records.messages import TaskOrder
from stillair.records.results import TryRecord
from stillair.records.runs import Run, run_key
from stillair.records.sources import Source, source_key
from stillair.rules.runs.tasks import job_message
from stillair.store import human_input
from stillair.store.instances import log_url
from stillair.store.large_records import DatabaseOfLargeRecords
from stillair.store.stack import Store
from stillair.worker.services import StackServices

READS = ("GetQueueUrl", "ListQueueTags", "BatchGetItem", "Query", "GetObject", "GetParameter")
XCOM_READS = ("outputs", "mapped_outputs", "nth_output", "prior_output")


@dataclass(frozen=True)
class Wanted:
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    # None is the latest.
    try_number: int | None


@dataclass(frozen=True)
class Original:
    """The try as it was."""

    request: TryRequest
    record: TryRecord
    version: int
    file: str
    # The stack's AWS account.
    account: str
    exchange: Exchange | None


class DeployedTry:
    """Each method may add to `notes`, which say how the replay can differ from the try."""

    def __init__(self, stack: str, session: boto3.Session, wanted: Wanted) -> None:
        self._store = store = connect(stack, session, _only_reads).store
        self._notes: list[str] = []
        self._run = run = find_run(store, wanted.dag_id, wanted.run_id, on_newest=self._notes.append)
        if run.remains:
            raise NotFoundError(
                f"The run {run.facts.run_id} has expired, and its tries and XComs are gone. Run the task "
                "with `stillair tasks test`. To keep runs for longer, raise the stack's RunRetentionDays."
            )
        is_whole = wanted.map_index == UNMAPPED and task_of(store, run, wanted.task_id).expansion
        if is_whole and (size := TaskItems(store, run).size(wanted.task_id)):
            raise StillairError(
                f"The task {wanted.task_id!r} is mapped. Give --map-index, from 0 to {size - 1}."
            )
        self._job = job = read_instance(store, run, wanted.task_id, wanted.map_index)
        self._tries = all_tries(store, job)
        self._record = _chosen(job, self._tries, wanted.try_number)
        order = job_message(store.graph(run.version.dag_hash), run, job.key.name, job.key, job.attempt).order
        assert isinstance(order, TaskOrder)
        self._order = order
        self._services = _AsTheTrySaw(store, order, self._record, self._notes)

    def answer(self, method: str, /, *arguments: Any, **keywords: Any) -> tuple[Any, list[str]]:
        """Call a method of this class or of `TaskServices`. Returns its result, and the new notes."""
        try:
            call = getattr(self, method, None)
            value = call(*arguments, **keywords) if call else self._services.ask(method, arguments, keywords)
        except ClientError as error:
            if error.response.get("Error", {}).get("Code") != "NoSuchKey":
                raise
            raise NotFoundError(
                f"A value that the try needs ({method}) has expired, or has been deleted from the stack's "
                "bucket. Replay a later run."
            ) from None
        notes, self._notes[:] = list(self._notes), []
        return value, notes

    def original(self) -> Original:
        store, run, job, record = self._store, self._run, self._job, self._record
        started_at = min(self._order.run_started_at, record.started_at)
        request = TryRequest(
            run=run.facts,
            run_started_at=started_at,
            conf=conf_of(store, run),
            task_id=self._order.task_id,
            map_index=self._order.map_index,
            try_number=record.number,
            started_at=record.started_at,
            max_tries=self._max_tries(),
            log_url=log_url(store.runtime, run.facts, started_at, job, record.number),
            queue=record.queue,
        )
        exchanges = (each for each in human_input.exchanges_of(store.blobs, job) if each.answer)
        exchange = next((each for each in exchanges if each.try_number == record.number), None)
        account = store.runtime.settings.queue_url_prefix.split("/")[-2]
        return Original(request, record, run.version.number, run.version.file, account, exchange)

    def lengths(self, sources: list[str]) -> dict[str, int]:
        """Of the results that the working copy maps the task over."""
        facts = self._run.facts
        keys = [task_key(facts.dag_id, facts.run_id, each) for each in sources]
        found, lengths = self._store.db.read(keys), {}
        for source, key in zip(sources, keys, strict=True):
            job = Job.found_in(found, key)
            known = (self._run.progress.lengths.get(source), job.result.length, job.with_values)
            if (length := next((each for each in known if each is not None), None)) is None:
                raise NotFoundError(
                    f"The task is mapped over {source!r}, which now has no result to map over in this run. "
                    "If it has been cleared, wait until it has run again."
                )
            lengths[source] = length
        return lengths

    def compare(self, bundle: bytes) -> None:
        """Note how the working copy's bundle differs from that of the run's version."""
        version, store = self._run.version, self._store
        published = store.db.get(PublishedVersion, version_key(self._run.facts.dag_id, version.number))
        if published and published.published_at > self._record.started_at:
            self._notes.append(
                f"A clear has since moved the run to version {version.number}. The try ran an earlier "
                "version, which the stack does not name, so the working copy may differ from that."
            )
        elif self._has_later_bundle():
            self._notes.append(
                "The run's DAG folder was published after the try began, so a clear may have given the run "
                "later files than the try had. The working copy is compared with those."
            )
        if content_name("bundles", bundle) == version.bundle:
            return
        try:
            theirs, ours = bundles.files_in(store.blobs.get(version.bundle)), bundles.files_in(bundle)
        except store.runtime.client("s3").exceptions.NoSuchKey:
            self._notes.append(f"The files of version {version.number} are gone, and cannot be compared.")
            return
        if changed := [name for name in sorted({*theirs, *ours}) if theirs.get(name) != ours.get(name)]:
            changed.sort(key=lambda name: name != version.file)
            self._notes.append(
                f"The working copy differs from version {version.number} in {listed(changed)}."
            )

    def _has_later_bundle(self) -> bool:
        """A source keeps the times of only its last two bundles."""
        head = self._store.db.get(DagHead, dag_key(self._run.facts.dag_id))
        source = self._store.db.get(Source, source_key(head.source)) if head else None
        kept = (source.bundling, source.bundling_before) if source else ()
        times = [each.at for each in kept if each and each.bundle == self._run.version.bundle]
        return bool(times) and min(times) > self._record.started_at

    def task_state(self, key: str) -> Any:
        """Only the entries as the latest try left them are stored. A clear empties them."""
        result, number = self._job.result, self._record.number
        if number in (1, result.cleared_tries + 1):
            return None
        state = self._store.blobs.value(result.memo).get(STATE_STORE, {}) if result.memo else {}
        self._notes.append(
            f"task_state_store is as try {self._tries[-1].number} left it, since the stack does not keep "
            f"what try {number} began with."
            if state
            else f"task_state_store is empty. The stack drops it when a task succeeds or is cleared, so try "
            f"{number} may have found entries."
        )
        return state.get(key)

    def variable(self, key: str) -> str | None:
        """As Parameter Store holds it. Secrets Manager is never asked."""
        runtime = self._store.runtime
        client, name = runtime.client("ssm"), f"/{runtime.settings.secrets_prefix}/variables/{key}"
        try:
            return str(client.get_parameter(Name=name, WithDecryption=True)["Parameter"]["Value"])
        except client.exceptions.ParameterNotFound:
            return None
        except ClientError as error:
            if not error.response["Error"]["Code"].startswith("AccessDenied"):
                raise
            raise StillairError(
                "Your role may not read the stack's variables, as its OperatorPolicy allows. Use such a "
                "role, or leave out --stack-variables and give yours with --variables FILE."
            ) from None

    def stored_object(self, bucket: str, key: str) -> bytes | None:
        """What an XCom backend has put in S3."""
        try:
            return bytes(self._store.runtime.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read())
        except ClientError as error:
            self._notes.append(
                f"The XCom backend's object s3://{bucket}/{key} cannot be read "
                f"({error.response['Error']['Code']}). It has expired, or your role needs s3:GetObject on it."
            )
            return None

    def _max_tries(self) -> int:
        record, cleared, retries = self._record, self._job.result.cleared_tries, self._order.retry.retries
        if record.number > cleared:
            return cleared + retries
        # The count from before the clear is not kept, but the try's state says whether it was the last.
        return record.number - 1 if record.state is TaskState.FAILED else max(record.number, retries)


def _only_reads(model: OperationModel, **_: object) -> None:
    if model.name not in READS:
        raise StillairError(f"A replay only reads its stack, so it does not send {model.name}.")


def _chosen(job: Job, tries: list[TryRecord], number: int | None) -> TryRecord:
    label = instance_label(job.key.name)
    if not tries:
        raise NotFoundError(
            f"The task {label} has not run in this run (its state is {job.state}), so there is no try."
        )
    if found := [each for each in tries if number in (None, each.number)]:
        return found[-1]
    raise NotFoundError(f"The task {label} has no try {number}. Its latest is try {tries[-1].number}.")


class _NotingTasks(DatabaseOfLargeRecords):
    """It remembers the task items that have been read."""

    tasks: list[Item]

    def read(self, keys: Iterable[Key]) -> Snapshot:
        found = super().read(keys)
        self.tasks += (item for key, item in found.items() if key.kind is Kind.TASK)
        return found

    def items(self, kind: Kind, *arguments: Any, **keywords: Any) -> Iterator[Item]:
        for item in super().items(kind, *arguments, **keywords):
            if kind is Kind.TASK:
                self.tasks.append(item)
            yield item


class _AsTheTrySaw(StackServices):
    """A worker's own answers, less what has happened since the try, as far as the stack can tell."""

    def __init__(self, store: Store, order: TaskOrder, record: TryRecord, notes: list[str]) -> None:
        own = task_key(order.run.dag_id, order.run.run_id, instance_name(order.task_id, order.map_index))
        super().__init__(Store(store.runtime), order, Job(own))
        self._store.db = self._db = _NotingTasks(store.runtime)
        self._number, self._notes = record.number, notes
        self._until = record.ended_at or store.runtime.now()

    def ask(self, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        self._db.tasks = []
        value = getattr(self, method)(*arguments, **keywords)
        if method in XCOM_READS:
            self._note_reruns(map(Job.from_item, self._db.tasks))
        if method in ("outputs", "mapped_outputs") and not value:
            self._note_expiry(*arguments[:2])
        return value.attached if method == "read_xcoms" else value

    def previous_run(
        self, state: RunState | None, dag_id: str | None = None, before: datetime | None = None
    ) -> RunSummary | None:
        while run := super().previous_run(state, dag_id, before):
            since = run.ended_at if state and state.is_finished else run.queued_at
            if since is None or since <= self._until:
                break
            if run.clear_number:
                self._notes.append(
                    f"The earlier run {run.run_id} has run again since try {self._number}, which may have "
                    "found another run to be the previous one."
                )
                break
            before = run.logical_date
        return run

    def past_events(
        self,
        selector: AssetSelector,
        after: datetime | None,
        before: datetime | None,
        ascending: bool,
        limit: int | None,
        partition_key: str | None = None,
    ) -> list[AssetEvent]:
        before = min(before or self._until, self._until)
        return super().past_events(selector, after, before, ascending, limit, partition_key)

    def triggering_events(self, dag_id: str | None = None, run_id: str | None = None) -> list[AssetEvent]:
        events, consumed = super().triggering_events(dag_id, run_id), self._consumed(dag_id, run_id)
        if consumed and not (events or consumed.cause):
            self._notes.append("The events that started the run have expired, so the task finds none.")
        return events

    def asset_state(self, asset: str, key: str) -> Any:
        self._notes.append(
            f"asset_state_store of {asset} is as it is now, which later tasks may have changed."
        )
        return super().asset_state(asset, key)

    def _note_reruns(self, jobs: Iterable[Job]) -> None:
        later = {job.key: job.since for job in jobs if job.key != self._job.key and self._has_moved(job)}
        own = self._job.key.owner
        for owner in dict.fromkeys(key.owner for key in later):
            names = listed([instance_label(key.name) for key in later if key.owner == owner])
            where = "" if owner == own else f" of {owner.replace('#', ' ', 1)}"
            self._notes.append(
                f"After try {self._number} ended ({instant(self._until)}), {names}{where} ran or was "
                "cleared, so the XComs that the task pulls here may not be those that the try saw."
            )

    def _has_moved(self, job: Job) -> bool:
        """A mark changes no XCom, and neither does a mapped task's own item when its instances end."""
        result = job.result
        if not result.tries and job.state is not TaskState.RUNNING:
            return False
        is_unsettled = job.is_in_flight or result.cleared_tries >= job.try_number
        moved_at = job.since if is_unsettled else result.tries[-1].ended_at
        return moved_at is not None and moved_at > self._until

    def _note_expiry(self, dag_id: str, run_id: str) -> None:
        if (dag_id, run_id) == (self._order.run.dag_id, self._order.run.run_id):
            return
        if (run := self._store.db.get(Run, run_key(dag_id, run_id))) and run.remains:
            self._notes.append(f"The run {dag_id} {run_id} has expired, so the task finds none of its XComs.")
