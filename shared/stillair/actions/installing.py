"""Putting DAGs' versions in force. Each changes in one write, to its head, after all that the head needs."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property, partial
from typing import Any

from stillair import names, schedules
from stillair.engine.claims import pool_gate, runs_gate
from stillair.engine.graph import Graph
from stillair.engine.serialized import SerializedDag, SerializedTask
from stillair.errors import NotFoundError
from stillair.events.assets import AssetSelector
from stillair.limits import shorten
from stillair.records.dags import (
    AssetLink,
    DagHead,
    PublishedVersion,
    Readmission,
    StoredDag,
    Version,
    bucket_owner,
    dag_key,
    link_owner,
    readmission_key,
    stored_dag_key,
    version_key,
)
from stillair.records.gates import gate_key, read_gate
from stillair.records.items import CHECK_AFTER, Record, Write
from stillair.records.keys import Key
from stillair.records.messages import Wake
from stillair.records.staleness import PeriodTimer, period_timer_key
from stillair.records.watchers import Watcher, trigger_owner, watcher_key
from stillair.store.stack import Store

# A form is read once by each warm scheduler, so it may as well be in its item.
INLINE_FORM_BYTES = 64 * 1024
TIMING_FIELDS = ("timetable", "start_date", "end_date", "catchup", "allowed_run_types")
# On the events queue of a stack that keeps nothing, where a schedule would run its history at each start.
PAUSE_NEW_SCHEDULES_TAG = "stillair:pause-new-schedules"


def next_head(
    dag: SerializedDag, version: Version, source: str, file_digest: str, pause_new: bool, old: DagHead | None
) -> DagHead:
    fields: dict[str, Any] = {"version": version, "source": source, "file_digest": file_digest}
    if old:
        return old.model_copy(update=fields | {"is_retired": False})
    asked = (dag.is_paused_upon_creation, dag.is_paused_by_option, pause_new)
    return DagHead(dag_id=dag.dag_id, is_paused=next(each for each in asked if each is not None), **fields)


class Installer:
    """Puts the versions of one publication, or of one rollback, in force."""

    def __init__(self, store: Store, guard: Record | None = None) -> None:
        """With a `guard`, a head changes only while that record is as it was read."""
        self._store = store
        self._guards = [guard.check_unchanged()] if guard else []
        self._began_at = store.runtime.now()
        self._queue_tags = cache(lambda queue: store.queues.tags(names.task_queue(queue)))
        self._pool = cache(lambda pool: read_gate(store.db, pool_gate(pool)))
        self._wakes: list[Wake] = []

    def why_cannot_run(self, dag: SerializedDag) -> str | None:
        """What the DAG needs and the stack does not have."""
        return next(filter(None, (self._lack(each) for task in dag.tasks for each in task.placings)), None)

    def warnings(self, dag: SerializedDag) -> Iterator[str]:
        if any(task.email for task in dag.tasks) and self._stack_tags.get(names.SENDS_EMAIL_TAG) != "true":
            yield (
                "The task argument 'email' has no effect, as the stack sends no email. "
                "Give email_from in stillair.toml, and deploy."
            )
        for queue in sorted({task.queue for task in dag.tasks}):
            most = float((self._queue_tags(queue) or {}).get(names.TIMEOUT_TAG, "inf"))
            on_queue = (task for task in dag.tasks if task.queue == queue and not task.is_empty)
            if longer := [task.task_id for task in on_queue if (task.timeout_seconds or 0) > most]:
                yield (
                    f"The execution_timeout of {shorten(', '.join(longer), 200)} is over the {most:.0f} s "
                    f"at which the queue {queue!r} stops a task. For tasks that need longer, add a Fargate "
                    f"queue to stillair.toml, and a route with timeout_over = {most:.0f}."
                )

    def pauses(self, head: DagHead, old: DagHead | None, dag: SerializedDag) -> bool:
        """Whether the DAG is paused once this version is in force."""
        if head.is_paused or not dag.timetable or dag.is_paused_upon_creation is False:
            return head.is_paused
        had_schedule = old and (old.last_run or self._store.dag(old.version.dag_hash).timetable)
        return not had_schedule and self._stack_tags.get(PAUSE_NEW_SCHEDULES_TAG) == "true"

    def install(
        self, head: DagHead, old: DagHead | None, dag: SerializedDag, restores: int | None = None
    ) -> None:
        store = self._store
        self._store_form(dag, head.version.dag_hash)
        old_form = store.dag(old.version.dag_hash) if old else None
        head.is_paused = self.pauses(head, old, dag)
        widen_links(store, old_form, dag)
        self._wakes += make_watchers_due(store, [old_form, dag])
        writes = self._adjust_to_form(head, old_form, dag, is_back=old is None or old.is_retired)
        history = PublishedVersion(
            dag_id=head.dag_id,
            version=head.version,
            published_at=self._began_at,
            file_digest=head.file_digest,
            restores=restores,
        )
        store.db.commit(head.save(), history.save(), *writes, *self._guards)
        if old_form:
            narrow_links(store, old_form, dag)

    def retire(self, dag_id: str) -> DagHead:
        store, head = self._store, self._store.db.get(DagHead, dag_key(dag_id))
        if head is None:
            raise NotFoundError(f"The DAG {dag_id!r} has been deleted meanwhile.")
        looks = make_watchers_due(store, [store.dag(head.version.dag_hash)])
        if not head.is_retired:
            head.is_retired = True
            head.plan_afresh(None)
            history = store.db.get_all(PublishedVersion, [version_key(dag_id, head.version.number)])
            for published in history:
                published.removed_at = self._began_at
            store.db.commit(head.save(), *(published.save() for published in history), *self._guards)
        narrow_links(store, store.dag(head.version.dag_hash), None)
        store.queues.wake(looks)
        return head

    def send_wakes(self) -> None:
        """At the end, so that a producer's first run finds the consumers that were published with it."""
        self._store.queues.wake(self._wakes)

    @cached_property
    def _stack_tags(self) -> dict[str, str]:
        return self._store.queues.tags(names.EVENTS_QUEUE) or {}

    def _lack(self, task: SerializedTask) -> str | None:
        if self._queue_tags(task.queue) is None:
            return (
                f"The task {task.task_id!r} names the queue {task.queue!r}, which this stack lacks. "
                f"Add [queues.{task.queue}] to stillair.toml, run `stillair update` and deploy again."
            )
        pool = self._pool(task.pool)
        if not pool.exists:
            return (
                f"The task {task.task_id!r} names the pool {task.pool!r}, which does not exist. Make it with "
                f"`stillair pools set {task.pool} SLOTS` or, locally, pass --pool {task.pool}=SLOTS."
            )
        # A pool of no slots is closed for now, not too small.
        if 0 < (pool.own_limit or 0) < task.pool_slots:
            return (
                f"The task {task.task_id!r} needs {task.pool_slots} slots, and the pool {task.pool!r} has "
                f"{pool.own_limit}. Lower its pool_slots, or enlarge the pool."
            )
        return None

    def _store_form(self, dag: SerializedDag, form_digest: str) -> None:
        key = stored_dag_key(form_digest)
        if key not in self._store.db.read([key]):
            stored = StoredDag(digest=form_digest, content=self._store.blobs.pack(dag, INLINE_FORM_BYTES))
            self._store.db.commit(stored.save())

    def _adjust_to_form(
        self, head: DagHead, old: SerializedDag | None, new: SerializedDag, is_back: bool
    ) -> list[Write]:
        """Set in motion what the differences between two forms call for."""
        now = self._store.runtime.now()
        # A timetable of the user's own is code, which any new bundle may have changed.
        if (
            is_back
            or schedules.is_own_timetable(new.timetable)
            or any(getattr(old, name) != getattr(new, name) for name in TIMING_FIELDS)
        ):
            head.plan_afresh(now + CHECK_AFTER if new.timetable else None)
        if head.due_at and head.due_at <= now + CHECK_AFTER:
            self._wakes.append(Wake(key=head.key))
        if old and old.max_active_runs < new.max_active_runs:
            self._wakes.append(Wake(key=gate_key(runs_gate(head.dag_id))))
        limits = Graph(new).limits
        raised = (
            [gate for gate, limit in Graph(old).limits.items() if limit < limits.get(gate, 0)] if old else []
        )
        self._wakes += [Wake(key=gate_key(gate)) for gate in raised]
        has_new_rules = old is not None and old.assets != new.assets
        # What became complete while the DAG was retired has not been judged.
        was_away = old is not None and is_back and new.assets is not None
        has_new_settings = any(
            getattr(old, name, None) != getattr(new, name) for name in _watched_fields(new)
        )
        if not (has_new_rules or was_away or has_new_settings):
            return []
        head.epoch += has_new_rules
        records = restart_partition_checks(self._store, head, new)
        self._wakes += [Wake(key=record.key) for record in records]
        return [record.save() for record in records]


def _watched_fields(dag: SerializedDag) -> tuple[str, ...]:
    return ("partition_deadline", "refresh_seconds", *(TIMING_FIELDS if dag.partition_deadline else ()))


def restart_partition_checks(store: Store, head: DagHead, dag: SerializedDag) -> list[Record]:
    """After a change of a consumer's settings, or a pause. Save them with the head, and wake them."""
    now = store.runtime.now()
    found = store.db.read([readmission_key(head.dag_id), period_timer_key(head.dag_id)])
    work = Readmission(dag_id=head.dag_id, changed_at=now, due_at=now)
    work.replace(found.record(Readmission, work.key))
    if dag.partition_deadline is None:
        return [work]
    head.deadlines_from = now
    timer = found.record(PeriodTimer, period_timer_key(head.dag_id)) or PeriodTimer(
        dag_id=head.dag_id, within=now, due_at=now
    )
    timer.due_at, timer.is_timer = now + CHECK_AFTER, False
    return [work, timer]


def make_watchers_due(store: Store, dags: Iterable[SerializedDag | None]) -> list[Wake]:
    """Before a change to the DAGs that declare watchers, and after their links. Send the wakes after it."""

    def make_due(watcher_id: str) -> Wake:
        watcher = store.db.get(Watcher, watcher_key(watcher_id)) or Watcher(id=watcher_id)
        watcher.due_at = store.runtime.now() + CHECK_AFTER
        store.db.commit(watcher.save())
        return Wake(key=watcher.key)

    ids = sorted({watcher.id for dag in dags if dag for watcher in dag.trigger_watchers})
    return store.runtime.parallel([partial(store.db.until_won, partial(make_due, each)) for each in ids])


def taken_by(head: DagHead) -> str:
    return (
        f"The DAG id {head.dag_id!r} is published from {head.source!r}. "
        "Rename the DAG, or remove it there first."
    )


CONTENT = ("assets", "consumes", "watchers")


def links_of(dag: SerializedDag | None) -> dict[Key, AssetLink]:
    links: dict[str, AssetLink] = {}
    for selector, consumes in _selectors(dag) if dag else ():
        asset = selector.asset
        for label in (asset.name, asset.uri) if asset else (selector.label,):
            owner = link_owner(label, is_alias=selector.alias is not None)
            link = links.setdefault(owner, AssetLink(owner=owner, dag_id=dag.dag_id if dag else ""))
            link.consumes |= consumes
            if asset and all(known.name != asset.name for known in link.assets):
                link.assets = [*link.assets, asset]
    for watcher in dag.watchers if dag else ():
        owner = bucket_owner(watcher.bucket)
        link = links.setdefault(owner, AssetLink(owner=owner, dag_id=dag.dag_id if dag else ""))
        link.watchers = [*link.watchers, watcher]
    for each in dag.trigger_watchers if dag else ():
        owner = trigger_owner(each.id)
        links[owner] = AssetLink(owner=owner, dag_id=dag.dag_id if dag else "")
    return {link.key: link for link in links.values()}


def widen_links(store: Store, old: SerializedDag | None, new: SerializedDag) -> None:
    """Before the head changes: make the links serve both forms, so that no event finds neither."""
    links, old_links = links_of(new), links_of(old)
    for key, link in links.items():
        if earlier := old_links.get(key):
            link.consumes |= earlier.consumes
            link.watchers = link.watchers + [each for each in earlier.watchers if each not in link.watchers]
    _write(store, links, [])


def narrow_links(store: Store, old: SerializedDag | None, new: SerializedDag | None) -> None:
    """After the head has changed: drop what only the old form needed."""
    links = links_of(new)
    _write(store, links, [key for key in links_of(old) if key not in links])


def _write(store: Store, links: dict[Key, AssetLink], unneeded: list[Key]) -> None:
    found = store.db.read([*links, *unneeded])
    writes = [AssetLink.from_item(found[key]).delete() for key in unneeded if key in found]
    for key, link in links.items():
        stored = found.record(AssetLink, key)
        if stored is None or any(getattr(stored, name) != getattr(link, name) for name in CONTENT):
            link.replace(stored)
            writes.append(link.save())
    store.runtime.parallel([partial(store.db.commit, write) for write in writes])


def _selectors(dag: SerializedDag) -> Iterator[tuple[AssetSelector, bool]]:
    if dag.assets:
        yield from ((selector, True) for selector in dag.assets.condition.selectors())
    for task in dag.tasks:
        yield from ((selector, False) for selector in (*task.outlets, *task.inlets))
