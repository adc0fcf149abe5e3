"""Publishing a checked folder: putting its DAGs in force, and retiring those that are gone."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Literal

from stillair import schedules
from stillair.actions.installing import Installer, next_head, without_starts
from stillair.documents import Payload
from stillair.engine.partitions.keying import keys_emitted
from stillair.engine.serialized import SerializedDag
from stillair.errors import StillairError, UnreadableFormatError
from stillair.folders.reports import NOT_PUBLISHED, Problem
from stillair.names import DEFAULT_TASK_QUEUE
from stillair.operations.dags.state import heads_among, live_heads, read_head
from stillair.operations.events.lineage import ignored_assets
from stillair.operations.publishing.checking import Checked, FoundDag
from stillair.operations.publishing.layout import shared_bundle
from stillair.operations.publishing.sources import SOURCE_PREFIX, record_bundling, record_source
from stillair.operations.publishing.uses import Uses
from stillair.records.bucket import content_name
from stillair.records.dags import DagHead, PublishedVersion, Version, dag_key, version_key
from stillair.records.sources import DRY_RUN_PREFIX, Bundling, Source, SourceFile, bundle_under, source_key
from stillair.store.stack import Store

# "rebundled": the DAG's own file is as it was, but another that it uses is not. An "unchanged" DAG keeps its
# version, and its new runs still get the folder as it is now.
Status = Literal["added", "changed", "rebundled", "unchanged", "removed"]
# A publication may be this much slower or quicker than the last in getting from a file's load to its DAG.
CLOCK_SLACK = timedelta(minutes=10)


@dataclass(frozen=True)
class Options:
    # The source owns the DAGs. By default its name is made from the folder's.
    source: str | None = None
    dry_run: bool = False
    # Whether to pause a new DAG that does not say `is_paused_upon_creation`.
    pause_new: bool = True
    # Leave a new DAG unpaused, whatever its `is_paused_upon_creation` says.
    force_unpaused: bool = False
    horizon: datetime | None = None
    # How often the stack parses the files again, and which if not all.
    reparse_minutes: int | None = None
    reparse_files: Sequence[str] = ()
    # With no `reparse_minutes`, reparse files that read variables or connections. The stack then never idles.
    reparses_readers: bool = False
    # Refuse a DAG that would give other results than where it was written. Otherwise that is a warning.
    is_strict: bool = False


@dataclass(frozen=True)
class Change:
    dag_id: str
    status: Status
    file: str
    version: int
    is_paused: bool


@dataclass
class Publication:
    source: str
    changes: list[Change] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)


@dataclass
class Memory:
    """What `stillair dev` keeps between saves, so that each reads and writes only the DAGs that it changes.

    The DAGs that are published with one follow their source's bundle: see `version_in_force`.
    """

    # Whoever else changes one of the source's DAGs writes the source, which then has another revision.
    revision: str | None = None
    # Of these heads only the code is sure to be as the stack has it.
    heads: dict[str, DagHead] = field(default_factory=dict)
    uses: Uses = field(default_factory=Uses)
    # The warnings about ignored assets, and what they were made from.
    assets: object = None
    asset_warnings: list[Problem] = field(default_factory=list)
    _dags: dict[str, FoundDag] = field(default_factory=dict)

    def with_hashes(self, dags: list[FoundDag]) -> list[FoundDag]:
        """For a DAG that was not loaded again, give the last object, whose hash is worked out already."""
        earlier = [(self._dags.get(dag.dag_id), dag) for dag in dags]
        self._dags = {dag.dag_id: old if old and _is_same(old, dag) else dag for old, dag in earlier}
        return list(self._dags.values())


def _is_same(old: FoundDag, new: FoundDag) -> bool:
    # Python takes 1 and True for equal, and JSON does not.
    return old.serialized is new.serialized and old == new


def publish(store: Store, checked: Checked, options: Options, memory: Memory | None = None) -> Publication:
    return _Publisher(store, checked, options, memory).publish()


class _Publisher:
    def __init__(self, store: Store, checked: Checked, options: Options, memory: Memory | None) -> None:
        self._store = store
        self._checked = checked
        self._options = options
        # A folder's path need not be UTF-8, but the stored name must be.
        self._source = options.source or checked.folder.source.encode(errors="backslashreplace").decode()
        if self._source.startswith((SOURCE_PREFIX, DRY_RUN_PREFIX)):
            raise StillairError(
                f"The source {self._source!r} cannot be a folder's: {SOURCE_PREFIX!r} and {DRY_RUN_PREFIX!r} "
                "begin the names of documents that are sent to the API. Give another with --source."
            )
        self._bundle = content_name("bundles", checked.bundle)
        self._upload_bundle = cache(partial(store.blobs.put, self._bundle, checked.bundle))
        self._installer = Installer(store)
        self._blocking = [each for each in checked.warnings if each.blocks and options.is_strict]
        self._is_whole = checked.folder.only is None and not checked.is_partial
        self._follows = memory is not None and self._is_whole
        self._memory = memory or Memory()
        files = {dag.file for found in checked.definitions.values() for dag in found}
        self._uses = self._memory.uses.digests(checked.folder, files)
        self._stored = store.db.get(Source, source_key(self._source))
        self._last = self._stored.bundling if self._stored else None
        self._is_new_bundle = self._last is None or self._last.bundle != self._bundle
        self._number = (self._last.number if self._last else 0) + self._is_new_bundle
        self._is_remembered = bool(self._stored and self._stored.revision == self._memory.revision)
        self._is_source_as_read = False
        self._heads = self._read_heads()
        # These heads have just been read, so a first try at writing one need not read it again.
        self._fresh = set() if self._is_remembered else set(self._heads)

    def _read_heads(self) -> dict[str, DagHead]:
        memory = self._memory
        # A publication that fails midway leaves nothing to trust.
        memory.revision = None
        if not self._is_remembered:
            return {head.dag_id: head for head in live_heads(self._store)}
        ours = {dag_id: head for dag_id, head in memory.heads.items() if head.source == self._source}
        unknown = self._checked.definitions.keys() - ours.keys()
        others = {dag_id: head for dag_id, head in memory.heads.items() if dag_id not in unknown}
        found = heads_among(self._store, sorted(unknown))
        return others | {head.dag_id: head for head in found if not head.is_retired}

    def publish(self) -> Publication:
        heads, dry_run = dict(self._heads), self._options.dry_run
        ours = [head for head in heads.values() if head.source == self._source]
        for head in ours:
            self._checked.prefer(head.dag_id, head.version.file)
        warnings = [each for each in self._checked.warnings if each not in self._blocking]
        result = Publication(self._source, errors=self._checked.errors, warnings=warnings)
        accepted = []
        for dag in self._memory.with_hashes(self._checked.dags):
            if refusal := self._refusal(dag, heads.get(dag.dag_id)):
                result.errors.append(dag.problem(refusal))
            else:
                accepted.append(dag)
        source = None if dry_run or self._checked.is_partial else self._record_source(result.errors)
        gone = {head.dag_id: head for head in ours if self._is_gone(head)}
        try:
            result.changes += self._publish_dags(accepted)
            result.changes += [self._store.db.until_won(partial(self._retire, dag_id)) for dag_id in gone]
            if source and self._is_whole:
                self._put_bundle_in_force(source, ours, {dag.dag_id for dag in accepted})
        finally:
            self._installer.send_wakes()
        for dag in accepted:
            result.warnings += map(dag.problem, self._installer.warnings(dag.serialized))
        others = [head for head in heads.values() if head.dag_id not in self._checked.definitions]
        result.warnings += self._asset_warnings([head for head in others if head.dag_id not in gone])
        return result

    def _asset_warnings(self, others: list[DagHead]) -> list[Problem]:
        memory, dags = self._memory, (dag.serialized for dag in self._checked.dags)
        assets = [
            (dag.dag_id, dag.assets, keys_emitted(dag), [task.outlets for task in dag.tasks if task.outlets])
            for dag in dags
        ]
        if assets != memory.assets or memory.asset_warnings or not self._is_remembered:
            memory.assets, memory.asset_warnings = assets, []
            with suppress(UnreadableFormatError):  # Another folder's damaged DAG must not fail this one.
                memory.asset_warnings = ignored_assets(self._checked, self._store, others)
        return memory.asset_warnings

    def _put_bundle_in_force(self, source: Source, ours: list[DagHead], accepted: set[str]) -> None:
        """`ours` are the source's heads as they were before this publication."""
        is_undisturbed = True
        if self._is_new_bundle:
            followers = [head for head in ours if head.follows_since is not None]
            for head in followers:
                if head.dag_id not in accepted and head.dag_id in self._heads:
                    self._store.db.until_won(partial(self._hold_back, head.dag_id))
            left_out = {head.dag_id for head in followers if not self._still_follows(head)}
            at = self._installer.began_at
            bundling = Bundling(number=self._number, bundle=self._bundle, at=at, left_out=left_out)
            is_undisturbed = record_bundling(self._store, source, bundling)
        if is_undisturbed and self._is_source_as_read:
            self._memory.revision, self._memory.heads = source.revision, self._heads

    def _still_follows(self, old: DagHead) -> bool:
        head = self._heads.get(old.dag_id)
        return head is not None and (head.version, head.follows_since) == (old.version, old.follows_since)

    def _hold_back(self, dag_id: str) -> None:
        """A DAG that did not load, or was refused, keeps the last bundle in which it did."""
        if head := self._store.db.get(DagHead, dag_key(dag_id)):
            head.version.bundle, head.follows_since = self._bundle_of(head), None
            self._store.db.commit(head.save())
            self._heads[dag_id] = head

    def _refusal(self, dag: FoundDag, head: DagHead | None) -> str | None:
        if head and head.source.startswith(SOURCE_PREFIX):
            return (
                f"The DAG id {head.dag_id!r} was sent to the API, in the definition "
                f"{head.source.removeprefix(SOURCE_PREFIX)!r}. Rename the DAG, or first delete that "
                "definition, which keeps the DAG's history."
            )
        if head and head.source != self._source:
            return (
                f"The DAG id {head.dag_id!r} is published from {head.source!r}, not {self._source!r}. "
                f"Rename the DAG or, if that folder has moved here, pass --source {head.source!r}."
            )
        if head and head.version.file != dag.file and self._may_be_broken_in(head, head.version.file):
            return f"The DAG id {head.dag_id!r} belongs to {head.version.file}, which is broken. Fix it."
        for warning in self._blocking:
            if warning.file == dag.file and warning.dag_id in (None, dag.dag_id):
                return warning.message.removesuffix(NOT_PUBLISHED).rstrip()
        return self._installer.why_cannot_run(dag.serialized)

    def _publish_dags(self, dags: list[FoundDag]) -> list[Change]:
        def publish_one(dag: FoundDag) -> Change:
            return self._store.db.until_won(partial(self._publish_dag, dag))

        same = [dag for dag in dags if self._status(dag, self._heads.get(dag.dag_id)) == "unchanged"]
        if not (self._options.dry_run or self._is_remembered):
            # Publishing again is how a serialized DAG that has gone missing is put back.
            self._installer.store_dags({dag.dag_hash: dag.serialized for dag in same})
        idle = [dag for dag in same if not self._carried(dag, self._heads[dag.dag_id])]
        changes = {dag.dag_id: _change(self._heads[dag.dag_id], "unchanged") for dag in idle}
        # Versions are made one at a time, and in order. The other writes touch nothing but their own heads.
        same_ids = {dag.dag_id for dag in same}
        changes |= {dag.dag_id: publish_one(dag) for dag in dags if dag.dag_id not in same_ids}
        carried = [partial(publish_one, dag) for dag in same if dag.dag_id not in changes]
        if carried and not self._options.dry_run:
            self._upload_bundle()
        changes |= {change.dag_id: change for change in self._store.runtime.parallel(carried)}
        return [changes[dag.dag_id] for dag in dags]

    def _publish_dag(self, dag: FoundDag) -> Change:
        is_fresh, dry_run = dag.dag_id in self._fresh, self._options.dry_run
        self._fresh.discard(dag.dag_id)
        old = self._heads[dag.dag_id] if is_fresh else self._store.db.get(DagHead, dag_key(dag.dag_id))
        if old and self._has_only_moved_with_the_clock(dag, old):
            dag = replace(dag, serialized=self._store.dag(old.version.dag_hash))
        status = self._status(dag, old)
        if status == "unchanged" and old:
            head = self._carried(dag, old) or old
            if head is not old and not dry_run:
                self._upload_bundle()
                self._installer.carry(head, dag.serialized)
        elif dry_run:
            head = self._new_head(dag, old)
            head.is_paused = self._installer.pauses(head, old, dag.serialized)
        else:
            self._upload_bundle()
            self._installer.install(head := self._new_head(dag, old), old, dag.serialized)
        self._heads[dag.dag_id] = head
        return _change(head, status)

    def _status(self, dag: FoundDag, old: DagHead | None) -> Status:
        if old is None or old.is_retired:
            return "added"
        if not self._has_the_file_of(old, dag) or old.version.dag_hash != dag.dag_hash:
            return "changed"
        if (bundle := self._bundle_of(old)) == self._bundle:
            return "unchanged"
        # A DAG that was held back or rolled back gets a version, so that its own bundle can be restored.
        is_in_step = (
            self._last.bundle == bundle if self._last and self._is_whole else self._checked.is_partial
        )
        return "unchanged" if is_in_step and old.uses_digest == self._uses[dag.file] else "rebundled"

    def _has_the_file_of(self, head: DagHead, dag: FoundDag) -> bool:
        return (head.version.file, head.file_digest) == (dag.file, self._digest_of(dag.file))

    def _bundle_of(self, head: DagHead) -> str:
        return bundle_under(self._stored, head)

    def _has_only_moved_with_the_clock(self, dag: FoundDag, old: DagHead) -> bool:
        """`start_date=datetime.now()` must not make a version each time that the file is loaded."""
        new, store = dag.serialized, self._store
        starts = _starts_in(new)
        # People write no microseconds.
        if not any(start and start.microsecond for start in starts) or self._status(dag, old) != "changed":
            return False
        published = store.db.get(PublishedVersion, version_key(old.dag_id, old.version.number))
        if not (published and self._has_the_file_of(old, dag) and old.uses_digest == self._uses[dag.file]):
            return False
        stored, passed = store.dag(old.version.dag_hash), self._installer.began_at - published.published_at
        return without_starts(stored) == without_starts(new) and all(
            now == then or (now and then and now.microsecond and abs(now - then - passed) < CLOCK_SLACK)
            for now, then in zip(starts, _starts_in(stored), strict=True)
        )

    def _follows_since(self, dag: FoundDag) -> int | None:
        """A timetable or a watcher must be told of new code, so its DAG's head is always written."""
        is_told = dag.serialized.trigger_watchers or schedules.is_own_timetable(dag.serialized.timetable)
        return self._number if self._follows and not is_told else None

    def _carried(self, dag: FoundDag, old: DagHead) -> DagHead | None:
        """The head of an unchanged DAG, if it has to be written for its new runs to get this bundle."""
        since, uses, has_it = (
            self._follows_since(dag),
            self._uses[dag.file],
            self._bundle_of(old) == self._bundle,
        )
        will_have_it = (since is None) == (old.follows_since is None) and (has_it or since is not None)
        if will_have_it and old.uses_digest == uses:
            return None
        head = old.model_copy(update={"follows_since": since, "uses_digest": uses})
        head.version = old.version.model_copy(update={"bundle": self._bundle})
        if old.version.bundle != self._bundle:
            head.carried_by = self._number if self._is_whole else None
        return head

    def _new_head(self, dag: FoundDag, old: DagHead | None) -> DagHead:
        number = old.version.number + 1 if old else 1
        version = Version(number=number, bundle=self._bundle, file=dag.file, dag_hash=dag.dag_hash)
        file_digest = self._digest_of(dag.file)
        head = next_head(dag.serialized, version, self._source, file_digest, self._options.pause_new, old)
        head.uses_digest, head.follows_since = self._uses[dag.file], self._follows_since(dag)
        if old is None:
            head.is_paused &= not self._options.force_unpaused
            head.horizon = self._options.horizon
        return head

    def _record_source(self, errors: list[Problem]) -> Source:
        checked, options = self._checked, self._options
        if all(self._bundle_of(head) != self._bundle for head in self._heads.values()):
            self._upload_bundle()
        used = [
            (dag.file, task.queue)
            for dag in checked.dags
            for task in dag.serialized.tasks
            if not task.is_empty
        ]
        # A file is parsed again where its tasks run, and on the default queue if any of them runs there.
        queues = dict(used) | {file: queue for file, queue in used if queue == DEFAULT_TASK_QUEUE}
        faulty = {error.file for error in errors}
        files = [
            SourceFile(
                name=file,
                bundle=self._bundle,
                digest=self._digest_of(file),
                queue=queues.get(file, DEFAULT_TASK_QUEUE),
                reads_stack=file in checked.readers,
                answers=None if file in faulty else checked.readers.get(file),
            )
            for file in checked.folder.dag_files
            # Parsing a refused file again would put its DAGs in force.
            if all(file != warning.file for warning in self._blocking)
        ]
        source = Source(
            name=self._source,
            files=Payload(),
            routes=checked.routes,
            pause_new=options.pause_new,
            every_minutes=options.reparse_minutes,
            patterns=list(options.reparse_files),
            is_for_readers=options.reparses_readers and options.reparse_minutes is None,
            secrets_backends=[path for path, _ in checked.folder.options.options.secrets_backends],
        )
        folder = checked.folder
        if shared := shared_bundle(folder.files, folder.policies, folder.settings.ignored):
            source.shared_bundle = content_name("bundles", shared)
            self._store.blobs.put(source.shared_bundle, shared)
        replaced = record_source(self._store, source, files, checked.folder.only is None, errors)
        self._is_source_as_read = replaced == (self._stored.revision if self._stored else None)
        return source

    def _digest_of(self, file: str) -> str:
        return self._memory.uses.file_digest(file)

    def _is_gone(self, head: DagHead) -> bool:
        folder, file = self._checked.folder, head.version.file
        if head.dag_id in self._checked.definitions or not folder.covers(file):
            return False
        if file in folder.misshapen or file.rpartition("/")[0] in folder.damaged_archives:
            return False
        return not any(self._may_be_broken_in(head, problem.file) for problem in self._checked.load_errors)

    def _may_be_broken_in(self, head: DagHead, file: str) -> bool:
        """Whether the DAG may be in a file that fails to load, in which case its last version stays."""
        failed = {problem.dag_id for problem in self._checked.load_errors if problem.file == file}
        content = self._checked.folder.content_of(file)
        is_mentioned = file == head.version.file or head.dag_id.encode() in content
        return head.dag_id in failed or (None in failed and is_mentioned)

    def _retire(self, dag_id: str) -> Change:
        head = read_head(self._store, dag_id) if self._options.dry_run else self._installer.retire(dag_id)
        self._heads.pop(dag_id, None)
        return _change(head, "removed")


def _starts_in(dag: SerializedDag) -> list[datetime | None]:
    return [dag.start_date, *(task.start_date for task in dag.tasks)]


def _change(head: DagHead, status: Status) -> Change:
    return Change(head.dag_id, status, head.version.file, head.version.number, head.is_paused)
