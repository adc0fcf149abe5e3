"""What keeps a whole run from going on: a change that is being applied, or that it has yet to start."""

from stillair.actions.runs import run_claim
from stillair.operations.why import gates, switches
from stillair.operations.why.causes import Cause, Code, Subject
from stillair.operations.why.commands import suggest
from stillair.operations.why.inquiry import Inquiry
from stillair.records.runs import Run


def being_changed(inquiry: Inquiry, run: Run) -> Cause:
    first = run.amendments[0]
    kind = "Its timeout" if first.is_timeout else "A mark" if first.outcome else "A clear or a mark"
    kind = (
        f"The stop that fail_fast makes after task {first.failed_task} failed" if first.failed_task else kind
    )
    message = f"{kind} is being applied. Running tasks that it touches are stopped first."
    return inquiry.schedulers_turn(Code.BEING_CHANGED, Subject.of(run), message, run.check_at)


def not_started(inquiry: Inquiry, run: Run) -> list[Cause]:
    subject, facts, gate = Subject.of(run), run.facts, inquiry.gate(run.gate)
    causes = switches.paused(inquiry, facts.dag_id)
    size = run_claim(run, inquiry.form(facts.dag_id).max_active_runs).limit or 0
    if not run.has_slot and gate.used >= size:
        lead = (
            "It gave way to an earlier run that it depends on, and waits"
            if run.times_given_way
            else "It waits"
        )
        causes.append(gates.no_room_for_run(inquiry, subject, run.gate, size, lead))
    not_before = max(facts.run_after, facts.logical_date or facts.run_after)
    if not_before > inquiry.now:
        what = "logical date" if not_before == facts.logical_date else "start"
        message = f"It waits for its {what}, {inquiry.when(not_before)}."
        causes.append(Cause(code=Code.RUN_NOT_DUE, subject=subject, message=message, until=not_before))
    if run.slowed_until and run.slowed_until > inquiry.now:
        message = (
            f"{run.depth} runs in a row have started one another, so it waits until "
            f"{inquiry.when(run.slowed_until)}. Look for a loop."
        )
        commands = suggest("inspect", "See what feeds it", "lineage", dag=facts.dag_id)
        causes.append(
            Cause(
                code=Code.RUN_SLOWED,
                subject=subject,
                message=message,
                until=run.slowed_until,
                commands=commands,
            )
        )
    if causes:
        return causes
    message = "Nothing holds it back. The scheduler is about to start it."
    if not run.has_slot:
        message = (
            "A slot of max_active_runs is free. The scheduler is about to give it to the first that waits."
        )
    check_at = min(filter(None, (run.check_at, run.timer_at, gate.due_at)), default=None)
    return [inquiry.schedulers_turn(Code.RUN_STARTING, subject, message, check_at)]
