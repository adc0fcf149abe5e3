"""Whether the scheduler runs, gets through its work, and has what the DAGs need."""

import shlex
from collections.abc import Iterator

from stillair import names
from stillair.operations.dags.serialized import read_dags
from stillair.operations.dags.state import all_heads, live_heads
from stillair.operations.doctor.findings import ExaminedStack, Finding, ok, or_else, problem, some, warning
from stillair.operations.events.watchers import list_watchers
from stillair.operations.publishing.sources import all_sources
from stillair.operations.stack.health import SILENT_AFTER, late_now, overdue, read_schedule
from stillair.operations.stack.pools import get_parallelism
from stillair.operations.stack.stuck import name_of, stuck_now
from stillair.operations.why.causes import suggest
from stillair.records.health import HEARTBEAT_KEY, Heartbeat, Late
from stillair.times import as_duration

LATE_SHOWN = STUCK_SHOWN = 10
WITHOUT_CHORE = {
    names.REPORT_SCHEDULE: "No status report is made, so no alarm tells of dead letters or stalled queues",
    names.SWEEP_SCHEDULE: "Old runs and events are not removed",
}


def tick(stack: ExaminedStack) -> Iterator[Finding]:
    store = stack.store
    heartbeat, found = store.db.get(Heartbeat, HEARTBEAT_KEY), read_schedule(store, names.TICK_SCHEDULE)
    age = store.runtime.now() - heartbeat.at if heartbeat else None
    last = "There has been no tick" if age is None else f"The last tick was {as_duration(age)} ago"
    if stopped := _stopped(stack, names.TICK_SCHEDULE, found.state, f"{last}, and"):
        yield stopped
    elif age is None and found.is_new(store.runtime.now()):
        yield ok("The stack is new, and its first tick is still to come.")
    elif age is None or age > SILENT_AFTER:
        yield problem(
            f"{last}. Schedules start no runs, and nothing is repaired.",
            "A new stack ticks within two minutes. Otherwise read the log group "
            f"/stillair/{stack.name}/scheduler, and remove any reserved concurrency from its function.",
        )
    else:
        yield ok(f"{last}.")


def chores(stack: ExaminedStack) -> Iterator[Finding]:
    """A stack whose other schedules are on has no finding."""
    for name, lack in WITHOUT_CHORE.items():
        if stopped := _stopped(stack, name, read_schedule(stack.store, name).state, f"{lack}:"):
            yield stopped


def _stopped(stack: ExaminedStack, name: str, state: str | None, opening: str) -> Finding | None:
    schedule = names.resource(stack.name, name)
    if state == "DISABLED":
        fix = f"In AWS's console, under EventBridge, Scheduler, Schedules: enable {schedule}."
        return problem(f"{opening} the schedule {schedule} is disabled.", fix)
    if state == "missing":
        fix = f"Take the {name.title()} event out of template.yaml and deploy; put it back and deploy again."
        return problem(f"{opening} the schedule {schedule} has been deleted.", fix)
    return None


def failing_steps(stack: ExaminedStack) -> Iterator[Finding]:
    """A stack on which nothing keeps failing has no finding."""
    stuck = stuck_now(stack.store)
    for each in stuck[:STUCK_SHOWN]:
        fix = "It is tried again by itself, and goes on once the cause is gone."
        if each.ends_with:
            mark = suggest("override", "", "runs mark", *each.ends_with, stack=stack.name)
            fix += "".join(f" To end the run and free its slots: {shlex.join(one.arguments)}" for one in mark)
        yield problem(each.message, fix)
    if others := [name_of(each.failure.item) for each in stuck[STUCK_SHOWN:]]:
        yield problem(f"The scheduler keeps failing on {len(others)} more: {some(others)}.", "As above.")


def overdue_work(stack: ExaminedStack) -> Iterator[Finding]:
    now, undone = stack.store.runtime.now(), overdue(stack.store)
    if not undone:
        yield ok("The scheduler has left nothing undone.")
        return
    items = some(
        " ".join(filter(None, (key.kind.lower(), key.owner, key.name.strip("-")))) for _, key in undone
    )
    yield problem(
        f"Overdue by up to {as_duration(now - undone[0][0])}: {items}.",
        "Fix the tick, a trigger or a failing step if one is named here. Otherwise Errors on the dashboard "
        f"{stack.name} gives the cause.",
    )


def hold(stack: ExaminedStack) -> Iterator[Finding]:
    if get_parallelism(stack.store).is_held:
        yield warning("The stack is on hold, so no task starts.", stack.command("release"))


def deadlines(stack: ExaminedStack) -> list[Finding]:
    late = late_now(stack.store)
    findings = [_late_finding(stack, each) for each in late[:LATE_SHOWN]]
    if others := late[LATE_SHOWN:]:
        findings.append(
            problem(f"{len(others)} more are late: {some(each.dag_id for each in others)}.", "As above.")
        )
    return or_else(findings, "Nothing is late.")


def _late_finding(stack: ExaminedStack, late: Late) -> Finding:
    names = list(filter(None, (late.dag_id, late.run_id or late.partition_key)))
    return problem(
        f"{' '.join(names)} is late. {late.reason}",
        f"`{stack.command(shlex.join(['why', *names]))}` says what holds it, and what would move it.",
    )


def unknown_queues(stack: ExaminedStack) -> list[Finding]:
    users: dict[str, list[str]] = {}
    for dag in read_dags(stack.store, live_heads(stack.store)):
        used = [task.queue for task in dag.tasks if not task.is_empty] + [
            each.queue for each in dag.trigger_watchers
        ]
        for queue in used:
            if names.task_queue(queue) not in stack.depths:
                users.setdefault(queue, []).append(dag.dag_id)
    findings = (
        problem(
            f"The stack has no queue {queue!r}, which {some(dag_ids)} uses.",
            f"Add [queues.{queue}] to stillair.toml and deploy, or publish without it and clear its runs.",
        )
        for queue, dag_ids in sorted(users.items())
    )
    return or_else(findings, "Every published task has its queue.")


def watchers(stack: ExaminedStack) -> Iterator[Finding]:
    """A stack with no watcher has no finding."""
    found = list_watchers(stack.store)
    for each in (each for each in found if each.state == "failing"):
        logs = stack.command(shlex.join(["watchers", "logs", each.name]))
        yield problem(
            each.trouble,
            f"`{logs}` has the log. The watcher is tried again by itself, and at each publication.",
        )
    if found and all(each.state != "failing" for each in found):
        yield ok("No watcher is failing.")


def dag_code(stack: ExaminedStack) -> Iterator[Finding]:
    """Timetables and DAG files are run by the stack itself, so no task fails when they do."""
    for head in all_heads(stack.store):
        if head.timetable_error:
            yield problem(head.timetable_error, "Fix the timetable, and publish.")
    for source in all_sources(stack.store):
        for error in source.round.errors if source.round else ():
            fix = f"Fix what it reads, and run `{stack.command('dags reparse')}`."
            yield warning(f"A DAG keeps its last version, as its file no longer loads. {error}", fix)
