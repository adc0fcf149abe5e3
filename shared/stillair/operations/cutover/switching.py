"""A whole cutover: which DAGs move, in what order, and which must wait for others.

A DAG moves together with those that it shares assets with, triggers or senses. A task whose target is a
template or is mapped only gets a warning.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial

from stillair.documents import Document
from stillair.errors import NotFoundError, StillairError
from stillair.operations.cutover.airflow import Airflow
from stillair.operations.cutover.moves import DagReport, Move, Options
from stillair.operations.cutover.server import UnreachableError
from stillair.operations.dags.serialized import read_dags
from stillair.operations.dags.state import live_heads
from stillair.operations.events.lineage import stack_lineage
from stillair.operations.wording import suggestion
from stillair.store.stack import Store

# A pass of Airflow's scheduler that began before the pause may queue a task for this long.
PAUSE_TAKES_SECONDS = 5
LINKING = ("TriggerDagRunOperator", "ExternalTaskSensor")
NO_XCOMS = "This Airflow's API gives XComs only as text, so none is imported. That needs 2.10 or later."
UNPUBLISHED = "Only Airflow has this DAG, and goes on running it. To move it, publish it here."
CUT_SHORT = "Some DAGs may be paused on both sides: run the same command again to finish."


class Report(Document):
    airflow_version: str
    dry_run: bool
    dags: list[DagReport]
    warnings: list[str]


def cut_over(store: Store, airflow: Airflow, options: Options, on_done: Callable[[str], None]) -> Report:
    """`on_done` hears of each DAG whose history is in."""
    lacks_xcoms = options.with_xcoms and not airflow.gives_xcoms
    cutover = _Cutover(store, airflow, replace(options, with_xcoms=False) if lacks_xcoms else options)
    cutover.copy(on_done)
    if options.switch:
        try:
            cutover.switch()
        except UnreachableError as error:
            raise UnreachableError(f"{error} {CUT_SHORT}") from None
    return Report(
        airflow_version=airflow.version,
        dry_run=options.dry_run,
        dags=list(map(cutover.report, cutover.chosen)),
        warnings=[NO_XCOMS] * lacks_xcoms,
    )


class _Cutover:
    def __init__(self, store: Store, airflow: Airflow, options: Options) -> None:
        self._store = store
        self._options = options
        self._ours = {head.dag_id: head for head in live_heads(store)}
        found = airflow.dags()
        self._theirs = {dag.dag_id: dag for dag in found if dag.dag_id in self._ours or not dag.is_gone}
        known = self._ours.keys() | self._theirs.keys()
        for dag_id in options.dag_ids:
            if dag_id not in known:
                raise NotFoundError(f"Neither side has a DAG called {dag_id!r}.{suggestion(dag_id, known)}")
        self.chosen = sorted(set(options.dag_ids) or known)
        shared = [dag_id for dag_id in self.chosen if dag_id in self._ours and dag_id in self._theirs]
        self._moves = {dag_id: Move(store, airflow, self._theirs[dag_id], options) for dag_id in shared}
        self._triggers = stack_lineage(store).triggers()
        self._links = dict.fromkeys(self._triggers, "shares assets with")
        self._note_links_of_tasks(known)

    def copy(self, on_done: Callable[[str], None]) -> None:
        def catch_up(move: Move) -> None:
            move.catch_up()
            on_done(move.report.dag_id)

        self._each(catch_up, self._moves.values())
        self._hold_linked()

    def switch(self) -> None:
        options = self._options
        paused_now = [move for move in self._moves.values() if move.owner == "airflow" and move.is_clear]
        self._each(Move.pause_in_airflow, paused_now)
        if not options.dry_run:
            if paused_now and options.take_over_runs:
                self._store.runtime.sleep(PAUSE_TAKES_SECONDS)
            # Airflow may have gone on since it was read.
            self._each(Move.catch_up, (move for move in paused_now if move.is_clear))
        self._hold_linked()
        if options.take_over_runs:
            self._each(Move.take_over_runs, (move for move in self._moves.values() if move.is_clear))
            self._hold_linked()
        else:
            # A paused Airflow would never finish their runs.
            held = (move for move in paused_now if move.owner == "switching" and not move.is_clear)
            self._each(Move.give_back, held)
        # Events are brought before any producer is unpaused, so that the next run sees them all.
        self._each(Move.bring_backlog, (move for move in self._moves.values() if move.is_clear))
        self._hold_linked()
        for move in self._consumers_first():
            if move.owner == "switching" and move.is_clear:
                move.unpause_here()

    def report(self, dag_id: str) -> DagReport:
        if move := self._moves.get(dag_id):
            return move.report.model_copy(update={"scheduled_by": move.owner})
        if head := self._ours.get(dag_id):
            return DagReport(
                dag_id=dag_id, scheduled_by="neither" if head.is_paused else "stillair", only_in="stillair"
            )
        report = DagReport(dag_id=dag_id, scheduled_by="neither", only_in="airflow")
        if self._theirs[dag_id].is_scheduled:
            report.scheduled_by = "airflow"
            (report.obstacles if self._options.dag_ids else report.warnings).append(UNPUBLISHED)
        return report

    def _each(self, step: Callable[[Move], None], moves: Iterable[Move]) -> None:
        def alone(move: Move) -> None:
            try:
                step(move)
            except UnreachableError:
                raise
            except StillairError as error:
                move.report.error = str(error)

        self._store.runtime.parallel([partial(alone, move) for move in moves])

    def _note_links_of_tasks(self, known: Collection[str]) -> None:
        for dag in read_dags(self._store, list(self._ours.values())):
            for task in dag.tasks:
                if task.linked_dag and task.linked_dag in known:
                    link = f"is linked by the task {dag.dag_id}.{task.task_id} to"
                    self._links.setdefault((dag.dag_id, task.linked_dag), link)
                elif (task.linked_dag or task.operator in LINKING) and (move := self._moves.get(dag.dag_id)):
                    move.report.warnings.append(
                        f"Which DAG the task {task.task_id} triggers or waits for is not known. Move the two "
                        "in one command, or a run may wait for ever on the side that is paused."
                    )

    def _hold_linked(self) -> None:
        """No event, trigger or sensor reaches from one system into the other."""
        links = {pair[::-1]: link for pair, link in self._links.items()} | self._links
        has_held = True
        while has_held:
            has_held = False
            for (dag_id, other), link in sorted(links.items()):
                move = self._moves.get(dag_id)
                if move and move.owner in ("airflow", "switching") and move.is_clear and self._stays(other):
                    move.report.obstacles.append(f"{dag_id} {link} {other}, and the two move together.")
                    has_held = True

    def _stays(self, dag_id: str) -> bool:
        if move := self._moves.get(dag_id):
            return move.owner in ("airflow", "switching") and not move.is_clear
        dag = self._theirs.get(dag_id)
        return dag is not None and dag.is_scheduled

    def _consumers_first(self) -> list[Move]:
        """A paused DAG misses events. One with no timetable cannot emit until another has started it."""

        def has_work(move: Move) -> bool:
            dag = self._store.dag(self._ours[move.report.dag_id].version.dag_hash)
            return bool(dag.timetable or move.report.taken_over)

        consumers = {consumer for _, consumer in self._triggers}
        return sorted(
            self._moves.values(), key=lambda move: (move.report.dag_id not in consumers, has_work(move))
        )
