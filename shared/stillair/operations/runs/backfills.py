"""Planning, starting, watching and cancelling backfills. The scheduler does the work."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Literal

from stillair import exact_json, limits
from stillair.actions.runs import INLINE_CONF_BYTES
from stillair.documents import Document, Instant, JsonObject
from stillair.engine.backfills import backfill_run, calendar_of, keeps_keys
from stillair.engine.params import check_conf
from stillair.engine.planning import refuse_unless_allowed
from stillair.engine.serialized import SerializedDag
from stillair.engine.states import RunState, RunType
from stillair.errors import ConflictError, LimitError, NotFoundError, StillairError
from stillair.operations.dags.dates import bounds_in_zone, dates_of, is_bare_date
from stillair.operations.dags.schedules import timetable_of
from stillair.operations.dags.state import heads_among, read_head
from stillair.operations.filling import filled
from stillair.operations.partitions.input_keys import InputKeys
from stillair.records.backfills import (
    Action,
    Backfill,
    BackfillEntry,
    Counts,
    Target,
    backfill_key,
    entry_key,
    latest_entries,
    look_up,
    store_plan,
)
from stillair.records.backfills import BackfillOptions as BackfillOptions
from stillair.records.dags import DagHead, dag_key
from stillair.records.items import CHECK_AFTER
from stillair.records.keys import Kind
from stillair.records.messages import Wake
from stillair.schedules import PlannedRun, Timetable
from stillair.store.stack import Store

BackfillState = Literal["running", "cancelling", "success", "failed", "cancelled"]


class PlannedView(Document):
    """What a backfill would do about one date or partition, as things stand."""

    action: Action
    run_id: str
    # The state of the existing run, if there is one.
    state: RunState | None
    logical_date: Instant | None
    partition_key: str | None
    partition_date: Instant | None


@dataclass(frozen=True)
class Plan:
    dag_id: str
    from_date: datetime
    to_date: datetime
    options: BackfillOptions
    conf: JsonObject
    runs: list[PlannedRun]
    # One for each of `runs`.
    views: list[PlannedView]
    # What a person should know of how the runs were chosen.
    notes: list[str]


class BackfillView(Counts, BackfillOptions):
    id: int
    dag_id: str
    state: BackfillState
    # Why the backfill is not moving, or stopped early.
    reason: str | None
    from_date: Instant
    to_date: Instant
    active: int
    active_runs: list[str]
    # The latest 100 that had failed when the backfill last looked.
    failed_runs: list[str]
    created_at: Instant
    ended_at: Instant | None


def plan_backfill(
    store: Store,
    dag_id: str,
    from_date: str,
    to_date: str,
    options: BackfillOptions,
    conf: JsonObject,
    give_up_at: float | None = None,
) -> Plan:
    """Check a request and work out its runs. Nothing is changed."""
    head = _live_head(store, dag_id)
    dag, looks_back = store.dag(head.version.dag_hash), store.graph(head.version.dag_hash).has_depends_on_past
    _check_options(options, looks_back)
    conf = exact_json.checked("conf", conf, limits.CONF_BYTES)
    check_conf(dag.params, conf)
    keys = InputKeys(store, dag) if keeps_keys(dag) else None
    first, last = bounds_in_zone(from_date, to_date, keys.zone if keys else dates_of(store, dag_id).zone)
    assert first and last
    if keys:
        runs, notes = keys.runs_between(first, last)
    else:
        timetable = timetable_of(store, head, give_up_at)
        start = _in_step(first, head, timetable) if is_bare_date(from_date) else first
        runs, notes = _on_calendar(store, dag, timetable, start, last), []
    if options.run_backwards:
        runs.reverse()
    targets = look_up(store.db, [backfill_run(dag_id, run) for run in runs])
    views = [_planned_view(target, options) for target in targets]
    if looks_back and runs[0].logical_date:
        _refuse_failure_in_the_way(views)
    return Plan(dag_id, first, last, options, conf, runs, views, notes)


def start_backfill(store: Store, plan: Plan, user: str | None = None) -> BackfillView:
    backfill = Backfill(
        id=0,
        dag_id=plan.dag_id,
        from_date=plan.from_date,
        to_date=plan.to_date,
        options=plan.options,
        conf=store.blobs.pack(plan.conf, INLINE_CONF_BYTES) if plan.conf else None,
        user=user,
        plan=store_plan(store, plan.runs),
        counts=Counts(planned=len(plan.runs)),
        created_at=store.runtime.now(),
        due_at=store.runtime.now() + CHECK_AFTER,
    )
    head = store.db.until_won(partial(_store_as_next, store, backfill))
    store.queues.wake([Wake(key=backfill.key)])
    return _view(backfill, head)


def list_backfills(store: Store, dag_id: str | None, limit: int) -> list[BackfillView]:
    """Newest first."""
    if dag_id:
        of_dag = store.db.records(Backfill, Kind.BACKFILL, read_head(store, dag_id).dag_id)
        return _views(store, sorted(of_dag, key=lambda each: -each.id)[:limit])
    keys = [backfill_key(entry.dag_id, entry.id) for entry in latest_entries(store.db, limit)]
    return _views(store, store.db.get_all(Backfill, keys))


def show_backfill(store: Store, backfill_id: int) -> BackfillView:
    return _views(store, [_read(store, backfill_id)])[0]


def cancel_backfill(store: Store, backfill_id: int) -> BackfillView:
    """The backfill starts no run after this returns. The scheduler then fails its unfinished runs."""
    backfill = store.db.until_won(partial(_mark_cancelled, store, backfill_id))
    store.queues.wake([Wake(key=backfill.key)])
    return _views(store, [backfill])[0]


def range_zone(store: Store, head: DagHead) -> str:
    """The zone in which a range is read. A DAG that has no dates to backfill is refused."""
    _live_head(store, head.dag_id)
    if not keeps_keys(dag := store.dag(head.version.dag_hash)):
        calendar_of(dag, timetable_of(store, head))
    return _zone_of(store, head)


def refuse_second(store: Store, dag_id: str) -> None:
    for other in store.db.records(Backfill, Kind.BACKFILL, dag_id):
        if not other.ended_at:
            raise ConflictError(
                f"The DAG {other.dag_id!r} has a backfill in progress, and takes one at a time. "
                f"Wait for it, or run: stillair backfill cancel {other.id}"
            )


def zones_of(store: Store, views: Sequence[BackfillView]) -> dict[str, str]:
    """By DAG id, the zone in which a range was typed. A deleted DAG's is taken as UTC."""
    zones = {view.dag_id: "UTC" for view in views}
    return zones | {head.dag_id: _zone_of(store, head) for head in heads_among(store, zones)}


def confs_of(store: Store, views: Sequence[BackfillView]) -> dict[int, JsonObject]:
    """The conf of each backfill that has one, by id."""
    backfills = store.db.get_all(Backfill, [backfill_key(view.dag_id, view.id) for view in views])
    return {each.id: store.blobs.value(each.conf) for each in backfills if each.conf}


def _zone_of(store: Store, head: DagHead) -> str:
    dag = store.dag(head.version.dag_hash)
    return InputKeys(store, dag).zone if keeps_keys(dag) else dates_of(store, head.dag_id).zone


def _on_calendar(
    store: Store, dag: SerializedDag, timetable: Timetable | None, first: datetime, last: datetime
) -> list[PlannedRun]:
    calendar = calendar_of(dag, timetable)
    if runs := calendar.runs_between(first, last, store.runtime.now()):
        return runs
    kind = "partition date" if calendar.partition_zone else "logical date"
    raise StillairError(
        f"The DAG {dag.dag_id!r} has no run with a {kind} from {first.isoformat()} to "
        f"{last.isoformat(timespec='seconds')} that is due by now. Give a wider or an earlier range."
    )


def _in_step(first: datetime, head: DagHead, timetable: Timetable | None) -> datetime:
    """Counted from midnight, a timedelta schedule's runs would fall between the DAG's own, and overlap."""
    delta, known = getattr(timetable, "delta", None), head.last_run or head.next_run
    return first + (known.date - first) % delta if known and isinstance(delta, timedelta) else first


def _live_head(store: Store, dag_id: str) -> DagHead:
    head = read_head(store, dag_id)
    if head.is_retired:
        raise StillairError(f"The DAG {dag_id!r} has been removed. Publish it again to backfill it.")
    refuse_unless_allowed(store.dag(head.version.dag_hash), RunType.BACKFILL)
    return head


def _check_options(options: BackfillOptions, looks_back: bool) -> None:
    if not 1 <= options.max_active_runs <= limits.BACKFILL_ACTIVE_RUNS:
        raise LimitError(
            f"A backfill's max_active_runs is {options.max_active_runs:,}. "
            f"Give a number from 1 to {limits.BACKFILL_ACTIVE_RUNS}."
        )
    if options.run_backwards and looks_back:
        raise StillairError(
            "The DAG has tasks with depends_on_past, so each run needs the one before it. "
            "Leave out --run-backwards."
        )


def _refuse_failure_in_the_way(views: list[PlannedView]) -> None:
    failed = None
    for view in views:
        if view.action == "pass_over":
            failed = view.run_id if view.state is RunState.FAILED else None
        elif failed:
            raise StillairError(
                f"The DAG has tasks with depends_on_past, so {view.run_id} would wait on the failed run "
                f"{failed}. Give --reprocess-behavior failed to redo that too."
            )


def _planned_view(target: Target, options: BackfillOptions) -> PlannedView:
    action = target.action(options)
    run = None if action == "create" else target.existing
    return filled(PlannedView, run.facts if run else target.facts, action=action, state=run and run.state)


def _store_as_next(store: Store, backfill: Backfill) -> DagHead:
    """If two backfills start together, one loses the race for the id, and then sees the other."""
    backfill.id = 1 + max((entry.id for entry in latest_entries(store.db, 1)), default=0)
    head = _live_head(store, backfill.dag_id)
    refuse_second(store, backfill.dag_id)
    entry = BackfillEntry(id=backfill.id, dag_id=backfill.dag_id)
    store.db.commit(entry.save(), backfill.save(), head.check_unchanged())
    return head


def _read(store: Store, backfill_id: int) -> Backfill:
    entry = store.db.get(BackfillEntry, entry_key(backfill_id))
    backfill = store.db.get(Backfill, backfill_key(entry.dag_id, entry.id)) if entry else None
    if backfill is None:
        raise NotFoundError(f"There is no backfill {backfill_id}. See: stillair backfill list")
    return backfill


def _mark_cancelled(store: Store, backfill_id: int) -> Backfill:
    backfill = _read(store, backfill_id)
    if not backfill.is_cancelled:
        if backfill.ended_at:
            raise ConflictError(f"The backfill {backfill_id} has ended, so there is nothing to cancel.")
        backfill.is_cancelled = True
        store.db.commit(backfill.save())
    return backfill


def _views(store: Store, backfills: list[Backfill]) -> list[BackfillView]:
    heads = store.db.read(dag_key(each.dag_id) for each in backfills)
    return [_view(each, heads.record(DagHead, dag_key(each.dag_id))) for each in backfills]


def _view(backfill: Backfill, head: DagHead | None) -> BackfillView:
    reason = backfill.stop_reason
    if _state(backfill) == "running" and head and head.is_paused:
        reason = f"The DAG is paused, so its runs wait. Run: stillair dags unpause {head.dag_id}"
    return filled(
        BackfillView,
        backfill.counts,
        backfill.options,
        backfill,
        state=_state(backfill),
        reason=reason,
        active=len(backfill.active),
        active_runs=backfill.active,
        failed_runs=backfill.failed,
    )


def _state(backfill: Backfill) -> BackfillState:
    if not backfill.ended_at:
        return "cancelling" if backfill.is_cancelled else "running"
    if backfill.is_cancelled:
        return "cancelled"
    return "failed" if backfill.counts.failed or backfill.stop_reason else "success"
