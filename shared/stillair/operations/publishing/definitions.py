"""Documents of DAGs that were sent, and not published from a folder. Each is a source of its own."""

from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from stillair.actions.installing import Installer
from stillair.errors import NotFoundError
from stillair.folders.reports import Problem
from stillair.operations.dags.state import all_heads
from stillair.operations.dags.versions import source_text
from stillair.operations.publishing.checking import suggestion
from stillair.records.dags import DagHead
from stillair.records.keys import Kind, part
from stillair.records.sources import DRY_RUN_PREFIX, Proposal, Source, pack_files, source_key
from stillair.store.stack import Store

SOURCE_PREFIX = "api:"
State = Literal["pending", "accepted", "refused"]


@dataclass
class Definition:
    name: str
    # None if it was deleted, and a rollback has brought a DAG of it back.
    source: Source | None = None
    # Its DAGs that are in force.
    heads: list[DagHead] = field(default_factory=list)

    @property
    def latest(self) -> Proposal | None:
        return (self.source.proposal or self.source.accepted) if self.source else None

    @property
    def state(self) -> State:
        """Of what was last sent."""
        if self.source and self.source.is_busy:
            return "pending"
        return self.latest.state if self.latest else "accepted"

    @property
    def errors(self) -> list[Problem]:
        """Why it was refused or, if it was not, why a DAG of it was not put in force after all."""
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
    """That of its first DAG in force. Only a rollback of one DAG gives them different ones."""
    return source_text(store, definition.heads[0].version) if definition.heads else None


def delete_definition(store: Store, name: str) -> list[str]:
    """Its DAGs are retired, and keep their history. Returns their ids. It can be repeated if cut short."""
    owner = SOURCE_PREFIX + read_definition(store, name).name
    retired: set[str] = set()
    store.db.until_won(partial(_delete, store, owner, retired))
    store.db.until_won(partial(withdraw, store, DRY_RUN_PREFIX + owner))
    return sorted(retired)


def _delete(store: Store, owner: str, retired: set[str]) -> None:
    """Each write needs the source still empty, so a document sent meanwhile is not half removed."""
    found = store.db.get(Source, source_key(owner))
    source = Source(name=owner, files=pack_files(store, []))
    source.replace(found)
    # First, so that the scheduler puts nothing more in force.
    store.db.commit(source.save())
    discard_bundle(store, found.proposal if found else None)
    installer = Installer(store, guard=source)
    for head in all_heads(store):
        if head.source == owner and not head.is_retired:
            retired.add(installer.retire(head.dag_id).dag_id)
    store.db.commit(source.delete())


def withdraw(store: Store, owner: str, token: str | None = None) -> None:
    """Take away a source's proposal, if it is that one, and the source too if it has accepted none."""
    source = store.db.get(Source, source_key(owner))
    if source is None or token not in (None, source.proposal and source.proposal.token):
        return
    dropped, source.proposal = source.proposal, None
    store.db.commit(source.save() if source.accepted else source.delete())
    discard_bundle(store, dropped)


def discard_bundle(store: Store, proposal: Proposal | None) -> None:
    if proposal and proposal.has_own_bundle:
        runtime = store.runtime
        runtime.client("s3").delete_object(Bucket=runtime.settings.bucket, Key=proposal.file.bundle)
