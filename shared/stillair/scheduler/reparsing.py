"""Publishing that the stack does by itself, with workers to load the files.

It parses a source's files again, for DAGs that depend on what they read as they load, and it accepts or
refuses a document that was sent to the API.

A DAG that has been rolled back is left alone, with its file, until that is published again. On the timer, a
`start_date` that moves, such as `days_ago(1)`, makes no new version. With no setting, a few files stand for
all that read the same variables, and while what a file reads is unchanged, only other tasks, edges or
schedules make a new version.
"""

from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import partial

from stillair.actions.evaluating import parse, report_of
from stillair.actions.installing import Installer, next_head, taken_by, without_starts
from stillair.documents import digest
from stillair.engine.serialized import SerializedDag
from stillair.folders.queue_routes import routed
from stillair.folders.reports import NOT_PUBLISHED, FileReport, Problem
from stillair.limits import shorten
from stillair.records.dags import DagHead, Version, dag_key
from stillair.records.jobs import Job
from stillair.records.keys import Kind
from stillair.records.messages import Wake
from stillair.records.sources import (
    DRY_RUN_PREFIX,
    ParseRound,
    Proposal,
    Source,
    SourceFile,
    bundle_under,
    files_of,
    note_load_errors,
    pack_files,
)
from stillair.scheduler.agenda import Agenda
from stillair.store.stack import Store

# Few files are parsed at once, so that tasks keep most of the workers.
FILES_AT_ONCE = 3
PROBLEMS_KEPT, PROBLEM_CHARACTERS = 20, 600
CHANGES_KEPT = 200


def reparse(agenda: Agenda, wake: Wake) -> None:
    store, now = agenda.store, agenda.now()
    source = store.db.get(Source, wake.key)
    if source is None or source.due_at is None or (not source.is_busy and source.due_at > now):
        return
    if source.proposal and source.proposal.state == "pending":
        _decide_proposal(agenda, source, source.proposal, now)
        if source.proposal and (source.proposal.state == "pending" or not source.is_parsing):
            return
    if source.round is None or not source.is_parsing:
        source.round = ParseRound(began_at=now)
    _postpone_check(agenda, source, now)
    _parse_next_files(agenda, source, source.round, now)


def _postpone_check(agenda: Agenda, source: Source, now: datetime) -> None:
    if source.due_at and source.due_at <= now:
        source.due_at = agenda.next_check()
        agenda.store.db.commit(source.save())


def _parse_next_files(agenda: Agenda, source: Source, round_: ParseRound, now: datetime) -> None:
    store = agenda.store
    every_file = files_of(store, source)
    files = [file for file in every_file if round_.is_by_hand or _is_chosen(source, file)]
    left = [file for file in files[round_.next_file :] if file.answers not in round_.unchanged_answers]
    page, later = left[:FILES_AT_ONCE], left[FILES_AT_ONCE:]
    jobs = [parse(store, source.key, file, round_.began_at) for file in page]
    if not all(job.state.is_finished for job in jobs):
        return
    applier, before = _Applier(agenda, source, round_), [file.answers for file in page]
    applier.apply_all(page, jobs, now)
    if before != [file.answers for file in page]:
        source.files = pack_files(store, every_file)
    if applier.is_for_readers:
        # One file shows that its variables are unchanged for all that read the same ones.
        same = {old for old, file in zip(before, page, strict=True) if old and old == file.answers}
        round_.unchanged_answers += sorted(same & {file.answers for file in later})
    if later:
        round_.next_file = files.index(later[0])
        agenda.wake(source.key)
    else:
        every, round_.next_file = source.every_minutes, len(files)
        round_.ended_at, source.due_at = now, now + timedelta(minutes=every) if every else None
    store.db.commit(source.save())


def _is_chosen(source: Source, file: SourceFile) -> bool:
    if source.is_for_readers and not file.reads_stack:
        return False
    return not source.patterns or any(fnmatchcase(file.name, pattern) for pattern in source.patterns)


def _structure(dag: SerializedDag) -> object:
    """What runs, and when. It ignores order, since tasks made from a set come in another at each load."""
    return {task.task_id: set(task.upstream) for task in dag.tasks}, dag.timetable, dag.assets


class _Applier:
    """Installs what a round finds, but only while the source is unchanged, so a publication always wins."""

    def __init__(self, agenda: Agenda, source: Source, round_: ParseRound) -> None:
        self._agenda, self._store = agenda, agenda.store
        self._source, self._round = source, round_
        self._installer = Installer(self._store, guard=source)
        self._errors: list[Problem] = []
        self.is_for_readers = source.is_for_readers and not round_.is_by_hand
        self._heads = [head for head in self._store.db.records(DagHead, Kind.DAG, "") if not head.is_retired]

    def apply_all(self, files: list[SourceFile], jobs: list[Job], now: datetime) -> None:
        """Install the DAGs that the jobs found, and update the files' `answers` and load errors."""
        try:
            for file, job in zip(files, jobs, strict=True):
                self._apply(file, report_of(self._store, file, job))
        finally:
            self._installer.send_wakes()
        bundles = {file.name: file.bundle for file in files}
        note_load_errors(self._store, self._source, self._errors, bundles, only=bundles, now=now)

    def _apply(self, file: SourceFile, report: FileReport) -> None:
        has_same_answers = self.is_for_readers and file.answers is not None and file.answers == report.answers
        for problem in report.errors:
            self._note_error(problem)
        for found in self._agenda.while_there_is_time(report.dags):
            dag = routed(found.serialized, self._source.routes)
            if refusal := self._why_blocked(file, report, dag) or self._install(file, dag, has_same_answers):
                self._note_error(Problem(file=file.name, line=found.line, message=refusal, dag_id=dag.dag_id))
        # As at a publication, a DAG that fails to load keeps its last version.
        kept = {dag.serialized.dag_id for dag in report.dags} | {problem.dag_id for problem in report.errors}
        for head in self._heads if None not in kept else ():
            if self._is_from(head, file) and head.dag_id not in kept:
                self._installer.retire(head.dag_id)
                self._note_change(head.dag_id, "removed")
        file.answers = None if any(error.file == file.name for error in self._errors) else report.answers

    def _why_blocked(self, file: SourceFile, report: FileReport, dag: SerializedDag) -> str | None:
        """A file that failed to load when it was published must still pass a publication's checks."""
        if self._source.accepted or any(
            self._is_from(head, file) and self._has_bundle_of(head, file) for head in self._heads
        ):
            return None
        blocking = (each for each in report.warnings if each.blocks and each.dag_id in (None, dag.dag_id))
        return next((each.message.removesuffix(NOT_PUBLISHED).rstrip() for each in blocking), None)

    def _install(self, file: SourceFile, dag: SerializedDag, has_same_answers: bool) -> str | None:
        """Install the DAG if it has changed. Returns the reason if that is refused."""
        old = self._store.db.get(DagHead, dag_key(dag.dag_id))
        live = old if old and not old.is_retired else None
        if live and not self._is_from(live, file):
            return f"The DAG id {dag.dag_id!r} belongs to {live.version.file} of {live.source!r}. Rename one."
        if live and self._has_bundle_of(live, file) and self._is_same(live, dag, has_same_answers):
            return None
        if refusal := self._installer.why_cannot_run(dag):
            return refusal
        number = old.version.number + 1 if old else 1
        version = Version(number=number, bundle=file.bundle, file=file.name, dag_hash=digest(dag.to_json()))
        head = next_head(dag, version, self._source.name, file.digest, self._source.pause_new, old)
        self._installer.install(head, old, dag)
        self._note_change(dag.dag_id, "changed" if live else "added")
        return None

    def _is_from(self, head: DagHead, file: SourceFile) -> bool:
        return (head.source, head.version.file) == (self._source.name, file.name)

    def _has_bundle_of(self, head: DagHead, file: SourceFile) -> bool:
        return bundle_under(self._source, head) == file.bundle

    def _is_same(self, head: DagHead, new: SerializedDag, has_same_answers: bool) -> bool:
        """What comes from the clock, as `days_ago(1)` does, must not make a version at each timed round."""
        old = self._store.dag(head.version.dag_hash)
        if has_same_answers:
            return _structure(old) == _structure(new)
        return old == new if self._round.is_by_hand else without_starts(old) == without_starts(new)

    def _note_change(self, dag_id: str, change: str) -> None:
        self._store.runtime.log.info(
            "A DAG was parsed again", action="dag_reparsed", dag_id=dag_id, change=change
        )
        if len(self._round.changes) < CHANGES_KEPT:
            self._round.changes = self._round.changes | {dag_id: change}

    def _note_error(self, problem: Problem) -> None:
        self._errors.append(problem.model_copy())
        problem.message = shorten(problem.message, 500)
        facts = {"action": "reparse_failed", "dag_id": problem.dag_id, "error": str(problem)}
        self._store.runtime.log.error("A DAG keeps its last version", extra=facts)
        self._round.errors = [*self._round.errors, problem][:PROBLEMS_KEPT]


def _decide_proposal(agenda: Agenda, source: Source, proposal: Proposal, now: datetime) -> None:
    """Accept a sent document whole, or refuse it. It then becomes the source's file, and a round begins."""
    store = agenda.store
    _postpone_check(agenda, source, now)
    job = parse(store, source.key, proposal.file, proposal.sent_at)
    if not job.state.is_finished:
        return
    _check_proposal(
        store, source.name.removeprefix(DRY_RUN_PREFIX), proposal, report_of(store, proposal.file, job)
    )
    if proposal.state == "accepted" and not proposal.is_dry_run:
        source.proposal, source.accepted = None, proposal
        source.files = pack_files(store, [proposal.file])
        source.routes, source.pause_new = proposal.routes, proposal.pause_new
        # With this time the round finds the job above, and parses nothing again.
        source.round = ParseRound(began_at=proposal.sent_at)
    elif not source.is_parsing:
        source.due_at = None
    store.db.commit(source.save())


def _check_proposal(store: Store, owner: str, proposal: Proposal, report: FileReport) -> None:
    heads = {head.dag_id: head for head in store.db.records(DagHead, Kind.DAG, "") if not head.is_retired}
    installer, errors, warnings = Installer(store), list(report.errors), list(report.warnings)
    changes = {dag_id: "removed" for dag_id, head in heads.items() if head.source == owner}
    for found in report.dags:
        dag, head = routed(found.serialized, proposal.routes), heads.get(found.serialized.dag_id)
        problem = partial(Problem, file=report.file, line=found.line, dag_id=dag.dag_id)
        if refusal := taken_by(head) if head and head.source != owner else installer.why_cannot_run(dag):
            errors.append(problem(message=refusal))
        else:
            warnings += [problem(message=each) for each in installer.warnings(dag)]
            changes[dag.dag_id] = _change(store, proposal, head, dag)
    proposal.state = "refused" if errors else "accepted"
    proposal.changes = {} if errors else changes
    proposal.errors, proposal.warnings = _first_few(errors), _first_few(warnings)


def _change(store: Store, proposal: Proposal, head: DagHead | None, dag: SerializedDag) -> str:
    if head is None:
        return "added"
    if head.version.bundle != proposal.file.bundle:
        return "changed"
    # As in a round, the start date is ignored, since one such as "2 days" moves by itself.
    old = store.dag(head.version.dag_hash)
    return "unchanged" if old == dag.model_copy(update={"start_date": old.start_date}) else "changed"


def _first_few(problems: list[Problem]) -> list[Problem]:
    return [
        each.model_copy(update={"message": shorten(each.message, PROBLEM_CHARACTERS)})
        for each in problems[:PROBLEMS_KEPT]
    ]
