"""Making a DAG's version the current one. Its head is written last, after all that the head needs."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property, partial
from typing import Any

from stillair import names, schedules
from stillair.documents import Document
from stillair.engine.claims import pool_gate, runs_gate
from stillair.engine.graph import Graph
from stillair.engine.long_tasks import Routing, how_to_add_a_long_queue, moves_by_itself
from stillair.engine.serialized import SerializedDag, SerializedTask
from stillair.errors import NotFoundError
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
from stillair.records.sources import version_in_force
from stillair.records.staleness import PeriodTimer, period_timer_key
from stillair.records.watchers import Watcher, trigger_owner, watcher_key
from stillair.store.stack import Store

# Each warm scheduler reads a serialized DAG only once, so even a large one is kept in its item.
INLINE_DAG_BYTES = 64 * 1024
TIMING_FIELDS = ("timetable", "start_date", "end_date", "catchup", "allowed_run_types")
# This tag marks a stack that keeps no state, where a schedule would run its history at each start.
PAUSE_NEW_SCHEDULES_TAG = "stillair:pause-new-schedules"


def next_head(
    dag: SerializedDag, version: Version, source: str, file_digest: str, pause_new: bool, old: DagHead | None
) -> DagHead:
    fields: dict[str, Any] = {"version": version, "source": source, "file_digest": file_digest}
    if old:
        return old.model_copy(
            update=fields | {"is_retired": False, "carried_by": None, "follows_since": None}
        )
    asked = (dag.is_paused_upon_creation, dag.is_paused_by_option, pause_new)
    return DagHead(dag_id=dag.dag_id, is_paused=next(each for each in asked if each is not None), **fields)


class Installer:
    """Installs the DAG versions of one publication, or of one rollback."""

    def __init__(self, store: Store, guard: Record | None = None) -> None:
        """With a `guard`, a head changes only while that record is as it was read."""
        self._store = store
        self._guards = [guard.check_unchanged()] if guard else []
        self.began_at = store.runtime.now()
        self._queue_tags = cache(lambda queue: store.queues.tags(names.task_queue(queue)))
        self._pool = cache(lambda pool: read_gate(store.db, pool_gate(pool)))
        self._wakes: list[Wake] = []

    def why_cannot_run(self, dag: SerializedDag) -> str | None:
        """Name a queue or pool that the DAG needs and the stack lacks, if there is one."""
        return next(
            filter(None, (self._why_not_runnable(each) for task in dag.tasks for each in task.placings)), None
        )

    def warnings(self, dag: SerializedDag) -> Iterator[str]:
        if any(task.email for task in dag.tasks) and self._stack_tags.get(names.SENDS_EMAIL_TAG) != "true":
            yield (
                "The task argument 'email' has no effect, as the stack sends no email. "
                "Give email_from in stillair.toml, and deploy."
            )
        routing = Routing(self._store.long_queues)
        placed = [(routing.queue_of(task), task) for task in dag.tasks if moves_by_itself(task)]
        for queue in sorted({queue for queue, _ in placed}):
            most = seconds_of_queue(self._queue_tags(queue))
            on_queue = (task for own, task in placed if own == queue)
            if longer := [task.task_id for task in on_queue if (task.timeout_seconds or 0) > most]:
                yield (
                    f"The execution_timeout of {shorten(', '.join(longer), 200)} is over the {most:.0f} s "
                    f"at which the queue {queue!r} stops a task. {how_to_allow_longer(routing, queue)}"
                )

    def pauses(self, head: DagHead, old: DagHead | None, dag: SerializedDag) -> bool:
        """Whether the DAG is paused once this version is installed."""
        if head.is_paused or not dag.timetable or dag.is_paused_upon_creation is False:
            return head.is_paused
        had_schedule = old and (old.last_run or self._store.dag(old.version.dag_hash).timetable)
        return not had_schedule and self._stack_tags.get(PAUSE_NEW_SCHEDULES_TAG) == "true"

    def install(
        self, head: DagHead, old: DagHead | None, dag: SerializedDag, restores: int | None = None
    ) -> None:
        store = self._store
        self.store_dags({head.version.dag_hash: dag})
        old_dag = store.dag(old.version.dag_hash) if old else None
        head.is_paused = self.pauses(head, old, dag)
        head.moves = {task_id: move for task_id, move in head.moves.items() if task_id in dag.task_positions}
        widen_links(store, old_dag, dag)
        self._wakes += make_watchers_due(store, [old_dag, dag])
        is_back = old is None or old.is_retired
        self._adjust_schedule(head, old_dag, dag, is_back)
        if old_dag:
            self._wake_raised_limits(old_dag, dag)
        writes = self._adjust_partitions(head, old_dag, dag, is_back)
        history = PublishedVersion(
            dag_id=head.dag_id,
            version=head.version,
            published_at=self.began_at,
            file_digest=head.file_digest,
            restores=restores,
            replaces=version_in_force(store, old) if old else None,
        )
        store.db.commit(head.save(), history.save(), *writes, *self._guards)
        if old_dag:
            narrow_links(store, old_dag, dag)

    def carry(self, head: DagHead, dag: SerializedDag) -> None:
        """Save a head that has another bundle, and the same version."""
        self._wakes += make_watchers_due(self._store, [dag])
        if schedules.is_own_timetable(dag.timetable):
            self._adjust_schedule(head, dag, dag, is_back=False)
        self._store.db.commit(head.save(), *self._guards)

    def retire(self, dag_id: str) -> DagHead:
        store, head = self._store, self._store.db.get(DagHead, dag_key(dag_id))
        if head is None:
            raise NotFoundError(f"The DAG {dag_id!r} has been deleted meanwhile.")
        wakes = make_watchers_due(store, [store.dag(head.version.dag_hash)])
        if not head.is_retired:
            head.version, head.follows_since, head.is_retired = version_in_force(store, head), None, True
            head.plan_afresh(None)
            history = store.db.get_all(PublishedVersion, [version_key(dag_id, head.version.number)])
            for published in history:
                published.removed_at = self.began_at
            store.db.commit(head.save(), *(published.save() for published in history), *self._guards)
        narrow_links(store, store.dag(head.version.dag_hash), None)
        store.queues.wake(wakes)
        return head

    def send_wakes(self) -> None:
        """Call this last, so that a producer's first run finds the consumers that were published with it."""
        self._store.queues.wake(self._wakes)

    @cached_property
    def _stack_tags(self) -> dict[str, str]:
        return self._store.queues.tags(names.EVENTS_QUEUE) or {}

    def _why_not_runnable(self, task: SerializedTask) -> str | None:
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

    def store_dags(self, by_hash: Mapping[str, SerializedDag]) -> None:
        found = self._store.db.read(map(stored_dag_key, by_hash))
        for dag_hash, dag in by_hash.items():
            if stored_dag_key(dag_hash) not in found:
                stored = StoredDag(digest=dag_hash, content=self._store.blobs.pack(dag, INLINE_DAG_BYTES))
                self._store.db.commit(stored.save())

    def _adjust_schedule(
        self, head: DagHead, old: SerializedDag | None, new: SerializedDag, is_back: bool
    ) -> None:
        next_check = self._store.runtime.now() + CHECK_AFTER
        # A custom timetable is code, which any new bundle may have changed.
        if is_back or schedules.is_own_timetable(new.timetable) or _differ(old, new, TIMING_FIELDS):
            head.plan_afresh(next_check if new.timetable else None)
        if head.due_at and head.due_at <= next_check:
            self._wakes.append(Wake(key=head.key))

    def _wake_raised_limits(self, old: SerializedDag, new: SerializedDag) -> None:
        limits = Graph(new).limits
        raised = [runs_gate(new.dag_id)] if old.max_active_runs < new.max_active_runs else []
        raised += [gate for gate, limit in Graph(old).limits.items() if limit < limits.get(gate, 0)]
        self._wakes += [Wake(key=gate_key(gate)) for gate in raised]

    def _adjust_partitions(
        self, head: DagHead, old: SerializedDag | None, new: SerializedDag, is_back: bool
    ) -> list[Write]:
        has_new_rules = old is not None and old.assets != new.assets
        # Partitions that became complete while the DAG was retired have not been given runs.
        was_away = old is not None and is_back and new.assets is not None
        settings = (
            "partition_deadline",
            "refresh_seconds",
            *(TIMING_FIELDS if new.partition_deadline else ()),
        )
        if not (has_new_rules or was_away or _differ(old, new, settings)):
            return []
        head.epoch += has_new_rules
        records = restart_partition_checks(self._store, head, new)
        self._wakes += [Wake(key=record.key) for record in records]
        return [record.save() for record in records]


def seconds_of_queue(tags: dict[str, str] | None) -> float:
    return float((tags or {}).get(names.TIMEOUT_TAG, "inf"))


def how_to_allow_longer(routing: Routing, queue: str) -> str:
    """A queue's tags do not say what it runs on."""
    if any(each.name == queue for each in routing.long_queues.values()):
        return f"Raise timeout under [queues.{queue}] in stillair.toml, and deploy."
    return f"Raise that queue's timeout or, past what Lambda allows, {how_to_add_a_long_queue(queue)}."


def without_starts(dag: SerializedDag) -> SerializedDag:
    tasks = [task.model_copy(update={"start_date": None}) for task in dag.tasks]
    return dag.model_copy(update={"start_date": None, "tasks": tasks})


def _differ(old: Document | None, new: Document, fields: Iterable[str]) -> bool:
    return any(getattr(old, name, None) != getattr(new, name) for name in fields)


def restart_partition_checks(store: Store, head: DagHead, dag: SerializedDag) -> list[Record]:
    """Call this after a pause, or a change of a consumer's settings. Save the records, then wake them."""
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
    """Call this once the DAGs' links are written, and before their heads change. Send the wakes after."""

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


def links_of(dag: SerializedDag | None) -> dict[Key, AssetLink]:
    """The items by which events find this DAG: one for each asset, bucket and trigger that it names."""
    if dag is None:
        return {}
    links: dict[str, AssetLink] = {}

    def link_under(owner: str) -> AssetLink:
        return links.setdefault(owner, AssetLink(owner=owner, dag_id=dag.dag_id))

    selectors = [(each, True) for each in dag.assets.condition.selectors()] if dag.assets else []
    selectors += [(each, False) for task in dag.tasks for each in (*task.outlets, *task.inlets)]
    for selector, consumes in selectors:
        asset = selector.asset
        for label in (asset.name, asset.uri) if asset else (selector.label,):
            link = link_under(link_owner(label, is_alias=selector.alias is not None))
            link.consumes |= consumes
            if asset and all(known.name != asset.name for known in link.assets):
                link.assets.append(asset)
    for watcher in dag.watchers:
        link_under(bucket_owner(watcher.bucket)).watchers.append(watcher)
    for each in dag.trigger_watchers:
        link_under(trigger_owner(each.id))
    return {link.key: link for link in links.values()}


def widen_links(store: Store, old: SerializedDag | None, new: SerializedDag) -> None:
    """Before the head changes, make the links serve both versions, so that no event misses the DAG."""
    links, old_links = links_of(new), links_of(old)
    for key, link in links.items():
        if earlier := old_links.get(key):
            link.consumes |= earlier.consumes
            link.watchers = link.watchers + [each for each in earlier.watchers if each not in link.watchers]
    _write_links(store, links, [])


def narrow_links(store: Store, old: SerializedDag | None, new: SerializedDag | None) -> None:
    """After the head has changed, drop the links that only the old version needed."""
    links = links_of(new)
    _write_links(store, links, [key for key in links_of(old) if key not in links])


def _write_links(store: Store, links: dict[Key, AssetLink], unneeded: list[Key]) -> None:
    found = store.db.read([*links, *unneeded])
    writes = [AssetLink.from_item(found[key]).delete() for key in unneeded if key in found]
    for key, link in links.items():
        stored = found.record(AssetLink, key)
        if stored is None or _differ(stored, link, ("assets", "consumes", "watchers")):
            link.replace(stored)
            writes.append(link.save())
    store.runtime.parallel([partial(store.db.commit, write) for write in writes])
