"""Following what a partition lacks to whoever should have sent it: a DAG, a watcher, or the outside."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from stillair.engine.instances import UNMAPPED
from stillair.engine.partitions.keying import keys_emitted, why_ignored
from stillair.engine.states import RunState, TaskState
from stillair.fault_points import fault_point
from stillair.operations.events.watchers import WatcherView, list_watchers
from stillair.operations.why import holds
from stillair.operations.why.causes import Cause, Code, Command, Subject, ask_why, suggest
from stillair.operations.why.endings import clear_run, clear_task, last_try
from stillair.operations.why.events import (
    bearing_on,
    events_with_keys,
    is_meant_for,
    recent_events,
    rejection_causes,
    uncounted,
)
from stillair.operations.why.needs import Need, could_be_key
from stillair.operations.why.schedules import schedule_causes
from stillair.operations.why.tracer import Tracer
from stillair.operations.wording import counted, listed
from stillair.records.assets import load_events
from stillair.records.backfills import LatestRun, is_at_rest, latest_key
from stillair.records.dags import AssetLink, DagHead, dag_key, link_owner
from stillair.records.events import LogEntry
from stillair.records.keys import Kind
from stillair.records.runs import Run, run_key, runs_group

# For each asset: the missing keys whose events are looked for, and those followed into their producer.
KEYS_TRACED, KEYS_FOLLOWED = 31, 3
LINKS_READ, PRODUCERS_FOLLOWED = 50, 3
SENDS_SHOWN = 3


class Producer(NamedTuple):
    dag_id: str
    task_ids: list[str]


def why_lacking(tracer: Tracer, need: Need, missing: list[str]) -> list[Cause]:
    """`missing` is empty where any one event will do."""
    if need.is_unreachable:
        message = f"The mapper of {need.asset} never gives this key. Make the mappers agree, and publish."
        return [need.subject.cause(Code.KEY_UNREACHABLE, message, asset=need.asset)]
    causes, accounted = uncounted(tracer, need, _events_that_would_do(tracer, need, missing))
    left = [key for key in missing if key not in accounted]
    if not left and (missing or causes):
        return causes
    upstream = _why_not_sent(tracer, need, left, missing)
    sent_at = (each.timestamp for each in recent_events(tracer, need) if each.partition_key is None)
    rejected = bearing_on(tracer, need, left, next(sent_at, None))
    # A rejected event comes first only if it has the very key, and no DAG should have sent that key.
    is_cause = upstream[0].code is Code.SILENT_PRODUCER and any(
        is_meant_for(need, each.event.partition_key) for each in rejected
    )
    blamed = rejection_causes(need.subject, rejected)
    return causes + (blamed + upstream if is_cause else upstream + blamed)


def _events_that_would_do(tracer: Tracer, need: Need, missing: list[str]) -> list[LogEntry]:
    if missing:
        return events_with_keys(tracer, need, missing[:KEYS_TRACED])
    entries = [each for each in recent_events(tracer, need) if _might_feed(need, each.partition_key)]
    return events_with_keys(tracer, need, [need.example]) if need.example and not entries else entries


def _why_not_sent(tracer: Tracer, need: Need, left: list[str], missing: list[str]) -> list[Cause]:
    future = [key for key in left if (start := need.start_of(key)) and start > tracer.now]
    due = left[: len(left) - len(future)] if left[len(left) - len(future) :] == future else left
    causes = []
    if due or not missing:
        causes += _from_producers(tracer, need, due or ([need.example] if need.example else []), missing)
    return causes + ([_not_due(tracer, need, future)] if len(due) < len(left) else [])


def _might_feed(need: Need, key: str | None) -> bool:
    if key is None or need.partition.partition_key is None:
        return key == need.partition.partition_key
    return need.mapper is None or need.placement(key) is not None


def _not_due(tracer: Tracer, need: Need, keys: list[str]) -> Cause:
    start = need.start_of(keys[0]) or tracer.now
    message = f"The time has not come for {need.in_words(keys)}, from {tracer.when(start)} on."
    return need.subject.cause(Code.KEYS_NOT_DUE, message, until=start, asset=need.asset, keys=keys)


def _from_producers(tracer: Tracer, need: Need, keys: list[str], missing: list[str]) -> list[Cause]:
    producers, causes = list(_producers_of(tracer, need)), ignored_events(tracer, need, keys)
    watchers = _from_watchers(tracer, need, _dags_naming(tracer, need))
    if not producers:
        return [*causes, *(watchers or [_silent(tracer, need, keys, missing)])]
    if causes and causes[0].details["is_certain"]:
        return causes + watchers
    causes += watchers
    causes += [cause for each in producers[:PRODUCERS_FOLLOWED] for cause in _from(tracer, need, each, keys)]
    if others := [each.dag_id for each in producers[PRODUCERS_FOLLOWED:]]:
        commands = suggest("inspect", "See them all", "lineage", asset=need.asset)
        message = f"{need.asset} also comes from {listed(others)}."
        causes.append(need.subject.cause(Code.MORE, message, commands))
    return causes


def ignored_events(tracer: Tracer, need: Need, keys: list[str]) -> list[Cause]:
    """A cause if the asset's events have a key and the DAG is not partitioned, or the other way round."""
    dag_id, schedule = need.partition.dag_id, tracer.dag(need.partition.dag_id).assets
    producers = {each.dag_id: keys_emitted(tracer.dag(each.dag_id)) for each in _producers_of(tracer, need)}
    latest = [each.partition_key for each in recent_events(tracer, need)]
    found = why_ignored(dag_id, bool(schedule and schedule.is_partitioned), need.asset, producers, latest)
    if found is None:
        return []
    details: dict[str, Any] = {"producers": sorted(producers), "is_certain": found.is_certain}
    return [need.subject.cause(Code.EVENTS_IGNORED, found.reason, asset=need.asset, keys=keys, **details)]


def _dags_naming(tracer: Tracer, need: Need) -> list[DagHead]:
    asset = tracer.assets.find(need.selector)
    owners = dict.fromkeys([need.history, *([link_owner(asset.uri)] if asset else [])])

    def read() -> list[DagHead]:
        items = (item for owner in owners for item in tracer.db.items(Kind.LINK, owner, limit=LINKS_READ))
        return tracer.db.get_all(
            DagHead, sorted({dag_key(AssetLink.from_item(each).dag_id) for each in items})
        )

    return tracer.once(("links", need.history), read)


def _producers_of(tracer: Tracer, need: Need) -> Iterator[Producer]:
    asset, aliases = tracer.assets.find(need.selector), [need.selector.alias] if need.selector.alias else []
    for head in _dags_naming(tracer, need):
        task_ids = [
            task.task_id
            for task in tracer.store.dag(head.version.dag_hash).tasks
            if any(
                each.selects(need.asset, asset.uri if asset else need.asset, aliases) for each in task.outlets
            )
        ]
        if task_ids:
            yield Producer(head.dag_id, task_ids)


def _silent(tracer: Tracer, need: Need, keys: list[str], missing: list[str]) -> Cause:
    last = next(iter(recent_events(tracer, need)), None)
    heard = "No event of the asset is on record."
    if last:
        heard = f"The last event{f', {last.partition_key},' * bool(last.partition_key)} came at "
        heard += f"{tracer.when(last.timestamp)}."
    lacks = f" The producer has not sent {need.in_words(keys)}." if need.window and keys != missing else ""
    cause = need.subject.cause(
        Code.SILENT_PRODUCER,
        f"No DAG produces {need.asset}: it comes from outside the stack.{lacks} {heard}",
        asset=need.asset,
        keys=keys,
        last_sent_at=last and last.timestamp,
        last_key=last and last.partition_key,
    )
    if need.selector.alias is None:
        if last and load_events(tracer.store, [last.event])[0].extra:
            cause.message += " It had an extra, so one that you send may need --extra too."
        for key in keys[:SENDS_SHOWN] if need.partition.partition_key else [None]:
            purpose = "If the data is there, say so" + (
                f" for each of the {len(keys):,}" * (len(keys) > SENDS_SHOWN)
            )
            cause.commands += _send_command(purpose, need.asset, key)
    return cause


@fault_point("why_sending_the_right_key")
def _send_command(purpose: str, asset: str, key: str | None) -> list[Command]:
    return suggest("fix", purpose, "events send", asset, partition_key=key)


def _from(tracer: Tracer, need: Need, producer: Producer, keys: list[str]) -> list[Cause]:
    dag_id = producer.dag_id
    if not (keys and could_be_key(tracer, dag_id, keys[0])):
        return [_from_latest_run(tracer, need, producer, keys)]
    latest = tracer.db.get_all(LatestRun, [latest_key(dag_id, key) for key in keys[:KEYS_TRACED]])
    runs = {
        run.facts.partition_key: run
        for run in tracer.runs([run_key(dag_id, each.run_id) for each in latest if each.run_id])
    }
    # A failure needs a person, so it is never among those left out.
    ordered = sorted(keys, key=lambda key: not (key in runs and runs[key].state is RunState.FAILED))
    causes = []
    for key in ordered[:KEYS_FOLLOWED]:
        run, subject = runs.get(key), Subject(dag_id=dag_id, partition_key=key)
        state = "has not run" if run is None else f"has a run that is {run.state}"
        message = f"The DAG {dag_id} should produce {need.asset} {key}, and {state}."
        if run and run.state.is_finished:
            message = f"The DAG {dag_id} should have produced {need.asset} {key}."
        behind = _from_run(tracer, need, producer, run) if run else tracer.follow(subject)
        causes.append(subject.cause(Code.PRODUCER, message, causes=behind, asset=need.asset, keys=[key]))
    if left := ordered[KEYS_FOLLOWED:]:
        more = counted(len(left), "more key")
        message = f"The DAG {dag_id} has not produced {more} either: {need.in_words(left)}."
        commands = ask_why(Subject(dag_id=dag_id, partition_key=left[0]), "Ask about the first")
        causes.append(Subject(dag_id=dag_id).cause(Code.MORE, message, commands))
    return causes


def _from_latest_run(tracer: Tracer, need: Need, producer: Producer, keys: list[str]) -> Cause:
    """For a producer whose runs have no key to tell which of them should have sent what."""
    dag_id, subject = producer.dag_id, Subject(dag_id=producer.dag_id)
    found = tracer.db.listed("runs", runs_group(dag_id), ascending=False, limit=1)
    run = next(iter(tracer.runs(found)), None)
    message = f"The DAG {dag_id} produces {need.asset}, in {listed(producer.task_ids)}."
    cause = subject.cause(Code.PRODUCER, message, asset=need.asset, keys=keys)
    if run and not _has_emitted(tracer, producer, run):
        cause.causes = _from_run(tracer, need, producer, run)
        if not run.state.is_finished:
            return cause
    elif run:
        lacking = f"did not send {need.in_words(keys)}" if keys else "left no event that can be used here"
        cause.message += f" The latest run, of {tracer.when(run.facts.run_after)}, {lacking}."
    else:
        cause.message += " That DAG has not run."
    off = holds.removed(tracer, dag_id) or holds.paused(tracer, dag_id)
    cause.causes += off or (
        tracer.follow(subject) if tracer.dag(dag_id).assets else schedule_causes(tracer, dag_id)
    )
    return cause


def _emitters(tracer: Tracer, producer: Producer, run: Run) -> list[str]:
    return [
        each for each in producer.task_ids if each in tracer.store.dag(run.version.dag_hash).task_positions
    ]


def _has_emitted(tracer: Tracer, producer: Producer, run: Run) -> bool:
    return run.state is RunState.SUCCESS and not run.amendments and not _unemitted(tracer, producer, run)


def _unemitted(tracer: Tracer, producer: Producer, run: Run) -> list[str]:
    """The tasks with the outlet that have an instance which has not run to success."""
    items, emitters = tracer.instances(run).items, _emitters(tracer, producer, run)
    items.read((task_id, UNMAPPED) for task_id in emitters)
    return [
        task_id
        for task_id in emitters
        if any(job.state is not TaskState.SUCCESS or job.result.note for job in items.of(task_id))
    ]


def _from_run(tracer: Tracer, need: Need, producer: Producer, run: Run) -> list[Cause]:
    subject, emitters = Subject.of(run), _emitters(tracer, producer, run)
    if not tracer.may_open(subject):
        return tracer.follow(subject)
    pending, items = _unemitted(tracer, producer, run), tracer.instances(run).items
    quiet = (TaskState.SUCCESS, TaskState.SKIPPED)
    if held := [each for each in pending if any(job.state not in quiet for job in items.of(each))]:
        return tracer.follow(Subject.of(run, held[0]))
    if not is_at_rest(run) or (run.state is RunState.FAILED and run.end_reason):
        return tracer.follow(subject)
    if not emitters:
        message = f"The run's version had no task with the outlet {need.asset}."
        commands = clear_run(tracer, run, "Run it on the latest version")
        return [subject.cause(Code.NOT_EMITTED, message, commands, asset=need.asset)]
    task = Subject.of(run, (pending or emitters)[0])
    message = (
        f"{task.name} succeeded, but sent other keys or none, or its event has been used or has expired."
    )
    if pending:
        message = f"{task.name} ended without running to success, so it sent nothing."
    cause = task.cause(Code.NOT_EMITTED, message, asset=need.asset, ended_at=run.ended_at)
    cause.causes = tracer.follow(task) if pending else []
    # A task that a branch or its trigger rule skipped would only be skipped again.
    if not run.remains and _would_run_again(tracer, run, task.task_id or ""):
        cause.commands = clear_task(tracer, "override", "Run it again", task)
    return [cause]


def _would_run_again(tracer: Tracer, run: Run, task_id: str) -> bool:
    """A mark of the whole run skips a task together with its upstream tasks."""
    instances = tracer.instances(run)
    jobs, upstream = instances.items.of(task_id), instances.graph.dag.task(task_id).upstream
    is_cut_off = any(job.state is TaskState.SKIPPED for each in upstream for job in instances.items.of(each))
    return any(last_try(job) or (job.result.note and not is_cut_off) for job in jobs)


def _from_watchers(tracer: Tracer, need: Need, heads: list[DagHead]) -> list[Cause]:
    """`heads` are those of the DAGs that name the asset. A watcher's events have no key."""
    watchers = list_watchers(tracer.store, heads) if need.partition.partition_key is None else []
    return [_of_watcher(tracer, need, each) for each in watchers if each.asset == need.asset]


def _of_watcher(tracer: Tracer, need: Need, watcher: WatcherView) -> Cause:
    subject = f"The watcher {watcher.name} of {watcher.asset}"
    if watcher.state == "failing":
        message = watcher.trouble
    elif watcher.state == "off":
        message = f"{subject} is off, as no unpaused DAG is scheduled on that asset."
    elif watcher.last_event_at:
        message = f"{subject} gave its last event at {tracer.when(watcher.last_event_at)}."
    else:
        message = f"{subject} has given no event yet."
    return need.subject.cause(
        Code.WATCHER_FAILING if watcher.state == "failing" else Code.WATCHER,
        message,
        suggest("inspect", "Read its log", "watchers logs", watcher.name),
        until=watcher.next_turn_at,
        watcher=watcher.name,
        **watcher.model_dump(include={"asset", "state", "error"}),
    )
