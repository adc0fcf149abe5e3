"""Going back to earlier versions. A rollback is a publication of its own, so it can be rolled back too."""

from datetime import datetime
from functools import partial
from typing import Literal

from stillair.actions.installing import Installer, next_head
from stillair.documents import Document, Instant
from stillair.errors import NotFoundError, StillairError
from stillair.operations.dags.state import all_heads, read_head
from stillair.operations.dags.versions import VersionChange, with_changes
from stillair.operations.filling import filled
from stillair.operations.publishing.sources import stop_reparsing
from stillair.operations.wording import suggestion
from stillair.records.dags import DagHead, PublishedVersion, version_key
from stillair.records.keys import Kind
from stillair.records.sources import Bundling, Source, bundle_under, source_key
from stillair.store.stack import Store


class VersionView(Document):
    version: int
    published_at: Instant
    removed_at: Instant | None
    file: str
    bundle: str
    change: VersionChange
    restores: int | None
    is_current: bool


class Reversal(Document):
    dag_id: str
    action: Literal["revert", "bring back", "remove"]
    version: int
    # The version whose code the DAG will have.
    to: int | None
    # Only other DAGs' files had changed, so the DAG goes back to its own version with this earlier bundle.
    bundle: str | None = None


def list_versions(store: Store, dag_id: str) -> list[VersionView]:
    """The newest version comes first."""
    head = read_head(store, dag_id)
    history = list(store.db.records(PublishedVersion, Kind.VERSION, dag_id))
    return [_view(head, published, change) for published, change in with_changes(history)][::-1]


def plan_rollback(store: Store, dag_id: str, to: int | None = None) -> list[Reversal]:
    """`to` defaults to the version before or, for a DAG that has been removed, to its last."""
    head = read_head(store, dag_id)
    current = head.version.number
    if to is None and current == 1 and not head.is_retired:
        raise StillairError(
            f"The DAG {dag_id!r} has only one version. Pause or delete it instead or, to undo a change to "
            f"other files, pass --source {head.source!r}."
        )
    to = current - (not head.is_retired) if to is None else to
    return [] if to == current and not head.is_retired else [_reversal(store, head, to)]


def plan_source_rollback(store: Store, source: str) -> list[Reversal]:
    """Undo the last publication that changed any DAG of the source."""
    heads = all_heads(store)
    ours = {head.dag_id: head for head in heads if head.source == source}
    if not ours:
        sources = {head.source for head in heads}
        raise NotFoundError(f"No DAG is published from {source!r}.{suggestion(source, sources)}")
    keys = [version_key(head.dag_id, head.version.number) for head in ours.values()]
    changed_at = {
        each.dag_id: each.removed_at or each.published_at for each in store.db.get_all(PublishedVersion, keys)
    }
    found = store.db.get(Source, source_key(source))
    last, before = (found.bundling, found.bundling_before) if found else (None, None)
    if last and (unfinished := _cut_short(store, last, list(ours.values()), changed_at)):
        last, before = unfinished, last
    carried = {head.dag_id for head in ours.values() if last and before and _was_carried(found, head, last)}
    changed_at |= {dag_id: last.at for dag_id in carried if last}
    latest = max(changed_at.values(), default=None)
    return [
        _reversal(store, head, head.version.number, before.bundle)
        if before and head.dag_id in carried
        else _reversal(store, head, _version_before(store, head))
        for head in (ours[dag_id] for dag_id, at in changed_at.items() if at == latest)
    ]


def _cut_short(
    store: Store, last: Bundling, heads: list[DagHead], changed_at: dict[str, datetime]
) -> Bundling | None:
    """A publication that gave some DAGs its bundle, and stopped before it could tell the source."""
    live = (head for head in heads if not head.is_retired)
    given = (head.version.bundle for head in live if head.carried_by == last.number + 1)
    if (bundle := next((each for each in given if each != last.bundle), None)) is None:
        return None
    # Its time is that of the versions that it made, if it made any.
    touched = {head.dag_id for head in heads if head.is_retired or head.version.bundle == bundle}
    times = (at for dag_id, at in changed_at.items() if dag_id in touched and at > last.at)
    return Bundling(number=last.number + 1, bundle=bundle, at=max(times, default=store.runtime.now()))


def _was_carried(source: Source | None, head: DagHead, bundling: Bundling) -> bool:
    """Whether that publication gave the DAG its bundle, and no version."""
    # An older release's rollback leaves `carried_by` as it was.
    if head.is_retired or bundle_under(source, head) != bundling.bundle:
        return False
    has_followed = head.follows_since is not None and head.follows_since < bundling.number
    return has_followed or head.carried_by == bundling.number


def apply_rollback(store: Store, plan: list[Reversal]) -> None:
    heads = [_head_as_planned(store, reversal) for reversal in plan]
    # A DAG that has moved goes back to its old file, a parse of which would remove it.
    versions = [head.version for head in heads]
    versions += [_published(store, each.dag_id, each.to).version for each in plan if each.to is not None]
    for source in {head.source for head in heads}:
        stop_reparsing(store, source, {version.file for version in versions})
    installer = Installer(store)
    try:
        for reversal in plan:
            store.db.until_won(partial(_reverse, store, installer, reversal))
    finally:
        installer.send_wakes()


def _version_before(store: Store, head: DagHead) -> int | None:
    """Return None if the DAG was not in force before its last change."""
    if head.is_retired:
        return head.version.number
    before = store.db.get(PublishedVersion, version_key(head.dag_id, head.version.number - 1))
    return before.version.number if before and not before.removed_at else None


def _reversal(store: Store, head: DagHead, to: int | None, bundle: str | None = None) -> Reversal:
    reversal = Reversal(
        dag_id=head.dag_id, action="remove", version=head.version.number, to=to, bundle=bundle
    )
    if to is not None:
        reversal.action = "bring back" if head.is_retired else "revert"
        if lack := Installer(store).why_cannot_run(
            store.dag(_published(store, head.dag_id, to).version.dag_hash)
        ):
            raise StillairError(f"Version {to} of {head.dag_id!r} cannot run here. {lack}")
    return reversal


def _published(store: Store, dag_id: str, number: int) -> PublishedVersion:
    published = store.db.get(PublishedVersion, version_key(dag_id, number))
    if published is None:
        raise NotFoundError(
            f"The DAG {dag_id!r} has no version {number}. `stillair dags versions` lists them."
        )
    return published


def _head_as_planned(store: Store, reversal: Reversal) -> DagHead:
    head = read_head(store, reversal.dag_id)
    if (head.version.number, head.is_retired) != (reversal.version, reversal.action == "bring back"):
        raise StillairError(
            f"The DAG {head.dag_id!r} has been published meanwhile. Look at its versions again."
        )
    return head


def _reverse(store: Store, installer: Installer, reversal: Reversal) -> None:
    old = _head_as_planned(store, reversal)
    if reversal.to is None:
        installer.retire(old.dag_id)
        return
    target = _published(store, old.dag_id, reversal.to)
    update = {"number": old.version.number + 1, "bundle": reversal.bundle or _last_bundle(store, old, target)}
    version, dag = target.version.model_copy(update=update), store.dag(target.version.dag_hash)
    head = next_head(dag, version, old.source, target.file_digest, old.is_paused, old)
    installer.install(head, old, dag, restores=reversal.to)


def _last_bundle(store: Store, head: DagHead, published: PublishedVersion) -> str:
    """A version may have been given later bundles than the one that it was published with."""
    number = published.version.number
    if number == head.version.number:
        return head.version.bundle
    after = store.db.get(PublishedVersion, version_key(head.dag_id, number + 1))
    return ((after and after.replaces) or published.version).bundle


def _view(head: DagHead, published: PublishedVersion, change: VersionChange) -> VersionView:
    version = published.version
    is_current = version.number == head.version.number and not head.is_retired
    return filled(
        VersionView, published, version, version=version.number, change=change, is_current=is_current
    )
