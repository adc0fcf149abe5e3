"""What holds up a whole DAG or run: a pause, a removal, a hold, a pending change, or not having started."""

from stillair.engine.claims import PARALLELISM
from stillair.operations.why import gates
from stillair.operations.why.causes import Cause, Code, Subject, suggest
from stillair.operations.why.tracer import Tracer
from stillair.operations.wording import counted
from stillair.records.deliveries import Delivery, missed_by
from stillair.records.health import DAG_IS_PAUSED
from stillair.records.runs import Run
from stillair.rules.runs.slots import fits, run_claim

MISSED_COUNTED = 100


def removed(tracer: Tracer, dag_id: str) -> list[Cause]:
    head = tracer.head(dag_id)
    if not head.is_retired:
        return []
    message = (
        f"The DAG is gone from {head.source}, so it gets no new runs. "
        f"Put it back in {head.version.file}, and publish."
    )
    commands = suggest("fix", "Restore its last version", "dags rollback", dag_id, to=head.version.number)
    subject = Subject(dag_id=dag_id)
    return [subject.cause(Code.REMOVED, message, commands, source=head.source, file=head.version.file)]


def paused(tracer: Tracer, dag_id: str) -> list[Cause]:
    if not tracer.head(dag_id).is_paused:
        return []
    missed = [] if tracer.is_brief else _missed_deliveries(tracer, dag_id)
    commands = suggest("fix", "Unpause it", "dags unpause", dag_id)
    cause = Subject(dag_id=dag_id).cause(Code.PAUSED, DAG_IS_PAUSED, commands, missed_events=len(missed))
    if reason := tracer.head(dag_id).pause_reason:
        cause.message += f" {reason}"
        cause.details["reason"] = reason
    if missed:
        cause.message += f" The DAG has missed {_missed_in_words(tracer, missed)}."
        cause.commands = suggest("fix", "Unpause it, with those", "dags unpause", dag_id, replay=True)
        cause.commands += suggest("override", "Or without them", "dags unpause", dag_id, no_replay=True)
    return [cause]


def missed_while_paused(tracer: Tracer, dag_id: str) -> list[Cause]:
    """For a DAG that has been unpaused since."""
    missed = [] if tracer.head(dag_id).is_paused else _missed_deliveries(tracer, dag_id)
    if not missed:
        return []
    message = f"While it was paused, the DAG missed {_missed_in_words(tracer, missed)}."
    commands = suggest("fix", "Replay them", "events replay", dag_id, missed=True)
    ids = [each.event_id for each in missed]
    return [Subject(dag_id=dag_id).cause(Code.EVENTS_MISSED, message, commands, event_ids=ids)]


def on_hold(tracer: Tracer) -> list[Cause]:
    if not tracer.gate(PARALLELISM).is_held:
        return []
    message, commands = "The stack is on hold, so no task starts.", suggest("fix", "End the hold", "release")
    return [Cause(code=Code.ON_HOLD, subject=None, message=message, commands=commands)]


def _missed_deliveries(tracer: Tracer, dag_id: str) -> list[Delivery]:
    """The oldest deliveries that the DAG missed while it was paused."""

    def read() -> list[Delivery]:
        keys = tracer.db.listed("partitions", missed_by(dag_id), limit=MISSED_COUNTED)
        return [each for each in tracer.db.get_all(Delivery, keys) if each.outcome == "missed"]

    return tracer.once(missed_by(dag_id), read)


def _missed_in_words(tracer: Tracer, missed: list[Delivery]) -> str:
    first = ", the first" * (len(missed) > 1)
    return f"{counted(len(missed), 'event', MISSED_COUNTED)}{first} at {tracer.when(missed[0].at)}"


def being_changed(tracer: Tracer, run: Run) -> Cause:
    first = run.amendments[0]
    kind = "The run's timeout" if first.is_timeout else "A mark" if first.outcome else "A clear or a mark"
    if first.failed_task:
        kind = f"The stop that fail_fast makes after task {first.failed_task} failed"
    message = f"{kind} is being applied. Running tasks that it touches are stopped first."
    return tracer.awaits_scheduler(Code.BEING_CHANGED, Subject.of(run), message, run.check_at)


def not_started(tracer: Tracer, run: Run) -> list[Cause]:
    """Each of a queued run's tasks asks this too, so it is worked out once."""
    return tracer.once(("start", run.key), lambda: _not_started(tracer, run))


def _not_started(tracer: Tracer, run: Run) -> list[Cause]:
    subject, facts, gate = Subject.of(run), run.facts, tracer.gate(run.gate)
    causes = paused(tracer, facts.dag_id)
    claim = run_claim(run, tracer.dag(facts.dag_id).max_active_runs)
    if not run.has_slot and not fits(gate.used, claim.slots, claim.limit):
        gave_way = " gave way to an earlier run that it depends on, and" if run.times_given_way else ""
        lead = f"The run{gave_way} waits"
        causes.append(gates.no_room_for_run(tracer, subject, run.gate, claim.limit or 0, lead))
    if (due := facts.not_before) > tracer.now:
        what = "logical date" if due == facts.logical_date else "start"
        message = f"The run waits for its {what}, {tracer.when(due)}."
        causes.append(subject.cause(Code.RUN_NOT_DUE, message, until=due))
    if (until := run.slowed_until) and until > tracer.now:
        message = (
            f"{run.depth} runs in a row have started one another, so this one waits until "
            f"{tracer.when(until)}. Look for a loop."
        )
        commands = suggest("inspect", "See what feeds it", "lineage", dag=facts.dag_id)
        causes.append(subject.cause(Code.RUN_SLOWED, message, commands, until=until))
    if causes:
        return causes
    message = "A slot of max_active_runs is free. The scheduler is about to give it to the first that waits."
    if run.has_slot:
        message = "Nothing holds the run back. The scheduler is about to start it."
    check_at = min(filter(None, (run.check_at, run.timer_at, gate.due_at)), default=None)
    return [tracer.awaits_scheduler(Code.RUN_STARTING, subject, message, check_at)]
