"""Deciding on a document that was sent. It is taken whole or not at all."""

from stillair.actions.evaluating import parse, report_of
from stillair.actions.installing import Installer, taken_by
from stillair.engine.serialized import SerializedDag
from stillair.folders.queue_routes import routed
from stillair.folders.reports import FileReport, Problem
from stillair.limits import shorten
from stillair.records.dags import DagHead
from stillair.records.keys import Kind
from stillair.records.sources import DRY_RUN_PREFIX, Proposal, Round, Source, pack_files
from stillair.scheduler.agenda import Agenda
from stillair.store.stack import Store

PROBLEMS_KEPT, PROBLEM_CHARACTERS = 20, 600


def weigh(agenda: Agenda, source: Source, proposal: Proposal) -> None:
    """One that is accepted becomes the source's file, and begins the round that puts it in force."""
    store = agenda.store
    if source.due_at and source.due_at <= agenda.now():
        source.due_at = agenda.next_check()
        store.db.commit(source.save())
    job = parse(store, source.key, proposal.file, proposal.sent_at)
    if not job.state.is_finished:
        return
    _judge(store, source.name.removeprefix(DRY_RUN_PREFIX), proposal, report_of(store, proposal.file, job))
    if proposal.state == "accepted" and not proposal.is_dry_run:
        source.proposal, source.accepted = None, proposal
        source.files = pack_files(store, [proposal.file])
        source.routes, source.pause_new = proposal.routes, proposal.pause_new
        # With this time the round finds the job above, and parses nothing again.
        source.round = Round(began_at=proposal.sent_at)
    elif not source.is_parsing:
        source.due_at = None
    store.db.commit(source.save())


def _judge(store: Store, owner: str, proposal: Proposal, report: FileReport) -> None:
    heads = {head.dag_id: head for head in store.db.records(DagHead, Kind.DAG, "") if not head.is_retired}
    installer, errors, warnings = Installer(store), list(report.errors), list(report.warnings)
    changes = {dag_id: "removed" for dag_id, head in heads.items() if head.source == owner}
    for dag in report.dags:
        form, head = routed(dag.serialized, proposal.routes), heads.get(dag.serialized.dag_id)
        about = Problem(file=report.file, line=dag.line, message="", dag_id=form.dag_id)
        if refusal := taken_by(head) if head and head.source != owner else installer.lack(form):
            errors.append(about.model_copy(update={"message": refusal}))
        else:
            warnings += [about.model_copy(update={"message": each}) for each in installer.warnings(form)]
            changes[form.dag_id] = _change(store, proposal, head, form)
    proposal.state = "refused" if errors else "accepted"
    proposal.changes = {} if errors else changes
    proposal.errors, proposal.warnings = _first_few(errors), _first_few(warnings)


def _change(store: Store, proposal: Proposal, head: DagHead | None, dag: SerializedDag) -> str:
    if head is None:
        return "added"
    if head.version.bundle != proposal.file.bundle:
        return "changed"
    # As in a round: a start date such as "2 days" moves by itself.
    old = store.dag(head.version.dag_hash)
    return "unchanged" if old == dag.model_copy(update={"start_date": old.start_date}) else "changed"


def _first_few(problems: list[Problem]) -> list[Problem]:
    return [
        each.model_copy(update={"message": shorten(each.message, PROBLEM_CHARACTERS)})
        for each in problems[:PROBLEMS_KEPT]
    ]
