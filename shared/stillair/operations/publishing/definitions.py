"""Documents of DAGs that are sent to the API: sending, listing and deleting them. Each is its own source.

Only a document's layout is checked here. A worker loads it, and the scheduler accepts or refuses it.

A document is read with Airflow 3's meaning. It gets the policies and listeners of the published folder, the
first by name that has any, as they are then. A refused one is not kept. If two claim one id at the same
instant, the second may get a 409 with its other DAGs in force. To move a DAG into a folder with its history,
delete its definition and then publish.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Literal

from pydantic import TypeAdapter

from stillair import limits, names
from stillair.actions.evaluating import parse, report_of
from stillair.actions.installing import Installer, taken_by
from stillair.documents import digest
from stillair.engine.serialized import SerializedDag, SerializedTask
from stillair.errors import ConflictError, NotFoundError, StillairError, UnreadableFormatError
from stillair.folders import bundles
from stillair.folders.bundles import BundledFile
from stillair.folders.queue_routes import Route, routed
from stillair.folders.reports import Problem
from stillair.folders.settings import SETTINGS_PATH, FolderSettings
from stillair.operations.dags.state import all_heads, live_heads
from stillair.operations.dags.versions import source_text
from stillair.operations.events.lineage import ignored_among
from stillair.operations.publishing.checking import FoundDag
from stillair.operations.publishing.sources import SOURCE_PREFIX
from stillair.operations.wording import suggestion
from stillair.records.bucket import content_name
from stillair.records.dags import DagHead
from stillair.records.items import CHECK_AFTER
from stillair.records.keys import Kind, part
from stillair.records.messages import Wake
from stillair.records.sources import DRY_RUN_PREFIX, Proposal, Source, SourceFile, pack_files, source_key
from stillair.store.stack import Store
from stillair.yaml_reader.hiding import refuse_masks
from stillair.yaml_reader.layout import DagLayout, Member, dag_nodes, lay_out
from stillair.yaml_reader.nodes import DocumentError
from stillair.yaml_reader.reading import read

State = Literal["pending", "accepted", "refused"]
POLL_SECONDS = 0.2
LATE_VERDICT = timedelta(minutes=10)
DRY_RUNS_SWEPT = 10


@dataclass
class Definition:
    name: str
    # This is None if the definition was deleted, and a rollback has brought one of its DAGs back.
    source: Source | None = None
    # The definition's DAGs that are in force.
    heads: list[DagHead] = field(default_factory=list)

    @property
    def latest(self) -> Proposal | None:
        return (self.source.proposal or self.source.accepted) if self.source else None

    @property
    def state(self) -> State:
        """The state of the document that was last sent."""
        if self.source and self.source.is_busy:
            return "pending"
        return self.latest.state if self.latest else "accepted"

    @property
    def errors(self) -> list[Problem]:
        """Why the document was refused or, if it was not, why one of its DAGs was not put in force."""
        if self.source and self.source.proposal:
            return self.source.proposal.errors
        return self.source.round.errors if self.source and self.source.round else []


def list_definitions(store: Store) -> list[Definition]:
    sources = store.db.records(Source, Kind.SOURCE, "", part(SOURCE_PREFIX))
    found = {each.name: Definition(each.name.removeprefix(SOURCE_PREFIX), each) for each in sources}
    for head in all_heads(store):
        if head.source.startswith(SOURCE_PREFIX) and not head.is_retired:
            name = head.source.removeprefix(SOURCE_PREFIX)
            found.setdefault(head.source, Definition(name)).heads.append(head)
    return [found[name] for name in sorted(found)]


def read_definition(store: Store, name: str) -> Definition:
    known = {each.name: each for each in list_definitions(store)}
    if name not in known:
        raise NotFoundError(f"No definition is called {name!r}.{suggestion(name, known)}")
    return known[name]


def document_of(store: Store, definition: Definition) -> str | None:
    """Return the document of its first DAG in force. The others' differs only after a rollback of one."""
    return source_text(store, definition.heads[0].version) if definition.heads else None


def delete_definition(store: Store, name: str) -> list[str]:
    """Retire the definition's DAGs, which keep their history, and return their ids. A repeat is safe."""
    owner = SOURCE_PREFIX + read_definition(store, name).name
    retired: set[str] = set()
    store.db.until_won(partial(_delete, store, owner, retired))
    store.db.until_won(partial(_withdraw, store, DRY_RUN_PREFIX + owner))
    return sorted(retired)


def _delete(store: Store, owner: str, retired: set[str]) -> None:
    """Each write needs the source still empty, so a document sent meanwhile is not half removed."""
    found = store.db.get(Source, source_key(owner))
    source = Source(name=owner, files=pack_files(store, []))
    source.replace(found)
    # Empty the source first, so that the scheduler puts nothing more in force.
    store.db.commit(source.save())
    _discard_bundle(store, found.proposal if found else None)
    installer = Installer(store, guard=source)
    for head in all_heads(store):
        if head.source == owner and not head.is_retired:
            retired.add(installer.retire(head.dag_id).dag_id)
    store.db.commit(source.delete())


def _withdraw(store: Store, owner: str, token: str | None = None) -> None:
    """Remove a source's proposal, if it has that token, and the source too if it has accepted none."""
    source = store.db.get(Source, source_key(owner))
    if source is None or token not in (None, source.proposal and source.proposal.token):
        return
    dropped, source.proposal = source.proposal, None
    store.db.commit(source.save() if source.accepted else source.delete())
    _discard_bundle(store, dropped)


def _discard_bundle(store: Store, proposal: Proposal | None) -> None:
    if proposal and proposal.has_own_bundle:
        runtime = store.runtime
        runtime.client("s3").delete_object(Bucket=runtime.settings.bucket, Key=proposal.file.bundle)


class RefusedDocumentError(StillairError):
    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


@dataclass(frozen=True)
class Sending:
    name: str
    content: bytes
    is_json: bool = False
    dry_run: bool = False
    user: str | None = None

    @property
    def owner(self) -> str:
        return SOURCE_PREFIX + self.name

    @property
    def source(self) -> str:
        return DRY_RUN_PREFIX * self.dry_run + self.owner

    @property
    def file(self) -> str:
        """JSON gets this name too, since a DAG belongs to one file whichever way it is sent."""
        return f"{self.name}.yaml"


def send_definition(store: Store, sending: Sending, seconds: float) -> Proposal:
    """Wait that long for the verdict. After that the proposal is pending, and the stack goes on alone."""
    give_up_at = store.runtime.elapsed() + seconds
    layouts, found = _laid_out(sending), None
    _sweep_dry_runs(store)
    shared, warnings = _shared_bundle(store, sending)
    # A proposal vanishes if another request for the same document takes the verdict away first.
    while found is None:
        own = _new_proposal(store, sending, layouts, shared)
        proposal = store.db.until_won(partial(_propose, store, sending, own, shared))
        if proposal.token != own.token:
            # A write that lost a race may have stored our bundle.
            _discard_bundle(store, own)
        store.queues.wake([Wake(key=source_key(sending.source))])
        found = _wait_for(store, sending, proposal, give_up_at)
    if found.state == "pending":
        return found
    if found.state == "accepted":
        with suppress(UnreadableFormatError):  # Another source's damaged DAG must not fail this one.
            warnings += _ignored(store, sending, found)
        found = found.model_copy(update={"warnings": found.warnings + warnings})
    if found.is_dry_run or found.state == "refused":
        store.db.until_won(partial(_withdraw, store, sending.source, found.token))
    if found.errors:
        raise RefusedDocumentError(found.errors)
    return found


def _shared_bundle(store: Store, sending: Sending) -> tuple[str | None, list[Problem]]:
    """The policies and listeners of the stack's published folder or, of several, of the first by name."""
    sources = [each for each in store.db.records(Source, Kind.SOURCE, "") if each.shared_bundle]
    if not sources:
        return None, []
    first = sources[0]
    others = ", ".join(repr(each.name) for each in sources if each.shared_bundle != first.shared_bundle)
    message = (
        f"The cluster policies and plugins of {first.name!r} apply to the document, not those of {others}."
    )
    return first.shared_bundle, [Problem(file=sending.file, message=limits.shorten(message))] * bool(others)


def _ignored(store: Store, sending: Sending, accepted: Proposal) -> list[Problem]:
    """Warn of ignored assets. The DAGs come from the job that loaded them, since a dry run stores none."""
    job = parse(store, source_key(sending.source), accepted.file, accepted.sent_at)
    dags = [
        FoundDag(dag.serialized, sending.file, dag.line) for dag in report_of(store, accepted.file, job).dags
    ]
    others = [head for head in live_heads(store) if head.source != sending.owner]
    return ignored_among(dags, store, others)


def _wait_for(store: Store, sending: Sending, proposal: Proposal, give_up_at: float) -> Proposal | None:
    while (found := _progress(store, sending, proposal)) and found.state == "pending":
        if store.runtime.elapsed() + POLL_SECONDS >= give_up_at:
            break
        store.runtime.sleep(POLL_SECONDS)
    return found


def _sweep_dry_runs(store: Store) -> None:
    """Remove dry runs whose senders never came back. The scheduler has no right to delete their bundles."""
    sources = store.db.records(Source, Kind.SOURCE, "", part(DRY_RUN_PREFIX + SOURCE_PREFIX))
    for source in islice(sources, DRY_RUNS_SWEPT):
        if source.proposal and not _still_counts(store, source, source.proposal):
            store.db.until_won(partial(_withdraw, store, source.name, source.proposal.token))


def _laid_out(sending: Sending) -> list[DagLayout]:
    try:
        nodes = dag_nodes(document := read(sending.file, sending.content, sending.is_json))
        refuse_masks(document)
        if len(nodes) > (most := limits.DAGS_PER_SENT_DEFINITION):
            raise document.error(f"The document has over {most} DAGs. Send it in parts.")
        return [lay_out(dag_id, node) for dag_id, node in nodes.items()]
    except DocumentError as error:
        raise RefusedDocumentError([error.node.problem(str(error), sending.file)]) from None


def _new_proposal(store: Store, sending: Sending, layouts: list[DagLayout], shared: str | None) -> Proposal:
    heads = {head.dag_id: head for head in live_heads(store)}
    for layout in layouts:
        if (head := heads.get(layout.dag_id)) and head.source != sending.owner:
            raise ConflictError(f"Line {layout.node.line}: {taken_by(head)}")
    tags = store.queues.tags(names.EVENTS_QUEUE) or {}
    routes = _routes(store, tags.get(names.HAS_ROUTES_TAG) == "true")
    # Under other policies, the same text is another document.
    file_digest = content_name("files", sending.content + (shared or "").encode())
    token = store.runtime.token()
    # An unchanged document keeps its bundle, and so makes no version. A new one's bundle is safe to delete.
    ours = (head for head in heads.values() if head.source == sending.owner)
    in_force = next((head.version.bundle for head in ours if head.file_digest == file_digest), None)
    file = SourceFile(
        name=sending.file,
        bundle=in_force or f"bundles/{digest(sending.source, token)}",
        digest=file_digest,
        queue=_queue_for(store, layouts, routes),
    )
    return Proposal(
        token=token,
        file=file,
        sent_at=store.runtime.now(),
        sent_by=sending.user,
        is_dry_run=sending.dry_run,
        has_own_bundle=in_force is None,
        routes=routes,
        pause_new=tags.get(names.PAUSE_NEW_DAGS_TAG) != "false",
    )


def _routes(store: Store, has_routes: bool) -> list[Route]:
    written = store.runtime.settings.routes
    if has_routes and not written:
        shared = " and the groups and systems of [console] together" if store.runtime.settings.sign_in else ""
        raise ConflictError(
            f"The stack's routes{shared} are over the {limits.API_ROUTES_BYTES:,} bytes that the API can be "
            "told. Use fewer in stillair.toml and deploy, or publish the file with `stillair dags publish`."
        )
    return TypeAdapter(list[Route]).validate_json(written or "[]")


def _queue_for(store: Store, layouts: list[DagLayout], routes: list[Route]) -> str:
    """Choose a queue to parse on: one where the tasks seem to run, so that its workers have the libraries."""
    queues = set()
    for layout in layouts:
        tags = layout.node.get("tags")
        sketch = SerializedDag(
            dag_id=layout.dag_id,
            tags=[each.text or "" for each in tags.as_list()] if tags else [],
            tasks=[_sketch(layout, task) for task in layout.tasks.values()],
        )
        queues |= {task.queue for task in routed(sketch, routes).tasks if task.operator != "EmptyOperator"}
    chosen = names.DEFAULT_TASK_QUEUE if names.DEFAULT_TASK_QUEUE in queues else min(queues, default="")
    is_valid = re.fullmatch(names.TASK_QUEUE_PATTERN, chosen)
    is_there = is_valid and store.queues.tags(names.task_queue(chosen)) is not None
    return chosen if is_there else names.DEFAULT_TASK_QUEUE


def _sketch(layout: DagLayout, task: Member) -> SerializedTask:
    shared, operator = layout.node.get("default_args"), task.node.get("operator")
    queue = task.node.get("queue") or (shared and shared.get("queue"))
    return SerializedTask(
        task_id=task.name,
        operator=operator.as_text().rpartition(".")[2] if operator else "@task",
        queue=(queue and queue.text) or names.DEFAULT_TASK_QUEUE,
    )


def _propose(store: Store, sending: Sending, proposal: Proposal, shared: str | None) -> Proposal:
    """Store the proposal, unless the same document is under way. Returns the one to wait for."""
    found = store.db.get(Source, source_key(sending.source))
    source = found or Source(name=sending.source, files=pack_files(store, []))
    # A write whose reply was lost may have landed.
    for earlier in filter(None, (source.proposal, source.accepted)):
        if earlier.token == proposal.token:
            return earlier
    latest = source.proposal or source.accepted
    if latest and latest.file.digest == proposal.file.digest and _still_counts(store, source, latest):
        return latest
    if proposal.has_own_bundle:
        settings = FolderSettings(takes_stacks_options=True).to_json().encode()
        files = (
            bundles.files_in(store.blobs.get(shared)) if shared else {SETTINGS_PATH: BundledFile(settings)}
        )
        files[sending.file] = BundledFile(sending.content)
        store.blobs.put(proposal.file.bundle, bundles.pack(files))
    displaced, source.proposal = source.proposal, proposal
    source.due_at = store.runtime.now() + CHECK_AFTER
    store.db.commit(source.save())
    _discard_bundle(store, displaced)
    return proposal


def _still_counts(store: Store, source: Source, earlier: Proposal) -> bool:
    """The late verdict of a dry run can be had only by repeating the request."""
    if earlier.is_dry_run:
        return earlier.state == "pending" or store.runtime.now() - earlier.sent_at < LATE_VERDICT
    return earlier.state != "refused" and source.is_busy


def _progress(store: Store, sending: Sending, sent: Proposal) -> Proposal | None:
    """Return the proposal as it is now, or None if it is gone and no other document has taken its place."""
    source = store.db.get(Source, source_key(sending.source))
    if source and source.proposal and source.proposal.token == sent.token:
        return source.proposal
    if not (source and source.accepted and source.accepted.token == sent.token):
        latest = source and (source.proposal or source.accepted)
        if latest and latest.sent_at >= sent.sent_at and latest.file.digest != sent.file.digest:
            raise ConflictError(f"Another request has replaced {sending.name!r} meanwhile. Send it again.")
        return None
    if source.is_parsing:
        return source.accepted.model_copy(update={"state": "pending"})
    if source.round and source.round.errors:
        raise ConflictError(
            f"The stack changed as the DAGs were put in force. {source.round.errors[0].message}"
        )
    return source.accepted
