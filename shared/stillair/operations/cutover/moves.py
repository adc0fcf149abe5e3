"""One DAG's move: its history, its schedule's place, and what stands in the way of switching it.

The latest runs are imported and, however old they are, the last scheduled run and the last successful one.
They keep their ids, and their retention counts from the import. A run that has changed in Airflow is
imported again, unless it has been cleared or marked here. A DAG that Airflow can no longer load counts as
paused there.

A DAG that is active here too early is paused, with a warning: either Airflow schedules it too, or it is
paused there and has had neither an import nor a later run here.

If a run begins just before the pause, the DAG is unpaused in Airflow again. With `--take-over-runs` it is
paused there at once, and stays paused on both sides while tasks still run there. A task that starts again
here has all of its retries.
"""

import shlex
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Literal

from stillair import limits
from stillair.actions.installing import how_to_allow_longer
from stillair.documents import Document, Instant
from stillair.engine.long_tasks import Routing, TaskMove, is_news
from stillair.engine.planning import next_run
from stillair.engine.serialized import SerializedDag
from stillair.engine.states import RunType
from stillair.errors import NotFoundError
from stillair.operations.cutover.airflow import Airflow
from stillair.operations.cutover.backlog import BEGINNING, Backlog, Waiting, deliver, misplaced, outdated
from stillair.operations.cutover.comparing import differences, last_scheduled
from stillair.operations.cutover.copying import History
from stillair.operations.cutover.durations import LongTask, long_tasks_among, seconds_allowed
from stillair.operations.cutover.replies import TheirDag, TheirInstance, TheirRun
from stillair.operations.cutover.server import ReplyError
from stillair.operations.dags.schedules import timetable_of
from stillair.operations.dags.state import set_paused
from stillair.records.dags import DagHead, dag_key
from stillair.records.deliveries import Consumer
from stillair.records.messages import Wake
from stillair.store.stack import Store

# Who schedules a DAG. "switching": it is paused in Airflow by a switch that has yet to be finished.
Owner = Literal["airflow", "stillair", "neither", "switching"]


@dataclass(frozen=True)
class Options:
    dag_ids: Collection[str] = ()
    runs: int = 25
    with_xcoms: bool = True
    with_events: bool = True
    dry_run: bool = False
    switch: bool = False
    take_over_runs: bool = False
    accept_schedule: bool = False


class DagReport(Document):
    dag_id: str
    scheduled_by: Owner
    # Set if the other side lacks the DAG.
    only_in: Literal["airflow", "stillair"] | None = None
    # How many runs were written, and how many of those go on here.
    imported: int = 0
    taken_over: int = 0
    # The asset events that the DAG has yet to take in Airflow, and how many of them were brought here.
    waiting: list[Waiting] = []
    imported_events: int = 0
    # The tasks that ran there for longer than their queue allows here.
    long_tasks: list[LongTask] = []
    # Airflow's last scheduled run, and the one that follows here.
    last_run: Instant | None = None
    next_run: Instant | None = None
    # Why the DAG is not, or could not now be, switched.
    obstacles: list[str] = []
    warnings: list[str] = []
    error: str | None = None


class MovedHead(DagHead):
    """Other code keeps the added field without knowing it."""

    # "switching" is stored before Airflow is paused, so that a repeat knows that the DAG was active there.
    cutover: Literal["begun", "switching"] | None = None
    # While a switch has the DAG paused in Airflow, this is the time of Airflow's last event before the pause.
    misses_events_after: Instant | None = None
    # Whether the events that waited in Airflow have been dealt with, and Airflow has not scheduled it since.
    has_backlog: bool = False


class Move:
    def __init__(self, store: Store, airflow: Airflow, dag: TheirDag, options: Options) -> None:
        self._store = store
        self._airflow = airflow
        self._options = options
        self._head = self._read_head(dag.dag_id)
        self._dag = dag
        self._unfinished: list[tuple[TheirRun, list[TheirInstance]]] = []
        self._history: History | None = None
        self._backlog: Backlog | None = None
        self.report = DagReport(dag_id=dag.dag_id, scheduled_by=self.owner)

    @property
    def owner(self) -> Owner:
        if self._dag.is_scheduled:
            return "airflow"
        if not self._head.is_paused:
            return "stillair"
        return "switching" if self._head.cutover == "switching" else "neither"

    @property
    def is_clear(self) -> bool:
        return not (self.report.obstacles or self.report.error)

    def catch_up(self) -> None:
        """Bring the history up to date, and judge afresh whether the DAG can be switched."""
        store, airflow, options, report = self._store, self._airflow, self._options, self.report
        dag = store.dag(self._head.version.dag_hash)
        # The DAG is read before its runs, so that its next run is no later than they imply.
        self._dag = airflow.details(self._dag)
        # So is the backlog, so that an event which a run takes meanwhile is seen in one or the other.
        backlog_obstacles = self._read_backlog()
        theirs = airflow.recent_runs(report.dag_id, options.runs, dag.timetable is not None)
        read_history = partial(History, store, airflow, self._head, options.with_xcoms, options.dry_run)
        self._take_place(theirs, read_history())
        # The history is read again, now that the schedule here can make no run for Airflow's intervals.
        self._history = history = read_history()

        wanted = [run for run in theirs if history.is_open_to(run)]
        found = store.runtime.parallel([partial(airflow.instances, run) for run in wanted])
        self._unfinished = []
        for run, instances in zip(wanted, found, strict=True):
            if run.state.is_finished:
                report.imported += history.copy(run, instances)
            else:
                self._unfinished.append((run, instances))
        self._note_losses(history)
        self._move_long_tasks(dag, list(zip(wanted, found, strict=True)))
        self._judge(theirs, history)
        if self.owner != "stillair":
            report.obstacles += backlog_obstacles
        elif report.waiting:
            self._warn(
                "The DAG was unpaused here without the events that it has yet to take in Airflow. "
                "To bring them, pause it here, repeat with --switch, and unpause it"
            )

    def pause_in_airflow(self) -> None:
        latest = next(self._airflow.events(), None) if self._backlog else None

        def note(head: MovedHead) -> None:
            head.cutover = "switching"
            if self._backlog:
                head.misses_events_after = latest.timestamp if latest else BEGINNING

        self._change_head(note)
        self._set_in_airflow(is_paused=True)

    def give_back(self) -> None:
        self._set_in_airflow(is_paused=False)
        after = self._head.misses_events_after
        self._change_head(lambda head: setattr(head, "cutover", "begun"))
        if after and (missed := self._new_backlog()):
            missed.read_missed(after)
            self._warn(
                "These events came while the DAG was paused in Airflow, and may not be queued there",
                [
                    f"{each.event.asset.name} {each.event.partition_key or each.event.timestamp}"
                    for each in missed.owed.values()
                ],
            )

    def bring_backlog(self) -> None:
        """Events are brought only while neither side schedules the DAG, so that one side alone takes each."""
        if self._backlog is None or self.owner not in ("switching", "neither"):
            return
        owed = self._backlog.owed.values()
        if not (self._options.dry_run or deliver(self._store, self.report.dag_id, owed)):
            self.report.obstacles.append("The scheduler is still taking in the DAG's events. Repeat shortly.")
            return
        self.report.imported_events = len(owed)
        self._change_head(lambda head: setattr(head, "has_backlog", True))

    def take_over_runs(self) -> None:
        assert self._history
        for run, instances in self._unfinished:
            self._history.copy(run, instances)
            self.report.imported += 1
            self.report.taken_over += 1
            begun = {each.task_id for each in instances if each.start_date and not each.is_finished}
            self._warn("These tasks had begun in Airflow, and start again from their beginning", begun)
        self._warn(
            "These runs go on without their triggering_asset_events",
            [run.run_id for run, _ in self._unfinished if run.facts.run_type is RunType.ASSET_TRIGGERED],
        )
        self._unfinished = []
        self._note_losses(self._history)

    def unpause_here(self) -> None:
        def unpause(head: MovedHead) -> None:
            head.is_paused, head.cutover, head.misses_events_after = False, "begun", None
            head.has_backlog = True
            head.plan_afresh(self._store.runtime.now())

        self._change_head(unpause)
        if not self._options.dry_run:
            # The DAG is unpaused already. This call wakes its schedule and its runs.
            set_paused(self._store, self.report.dag_id, False)

    def _take_place(self, theirs: list[TheirRun], history: History) -> None:
        """Put the schedule where Airflow's is, and pause the DAG unless it has become ours."""
        last, report = last_scheduled(theirs), self.report
        has_gone_on = any(not theirs or run.facts.run_after > theirs[-1].due for run in history.own)
        was_paused = self._head.is_paused

        def place(head: MovedHead) -> None:
            is_ours = not self._dag.is_scheduled and (head.cutover or has_gone_on)
            is_behind = last and (head.last_run is None or head.last_run.run_after < last.run_after)
            if is_behind or not (is_ours or head.is_paused):
                head.last_run = last if is_behind else head.last_run
                head.is_paused = head.is_paused or not is_ours
                head.plan_afresh(self._store.runtime.now())
            head.cutover = "begun" if self._dag.is_scheduled else head.cutover or "begun"
            if self._dag.is_scheduled:
                head.misses_events_after, head.has_backlog = None, False

        self._change_head(place)
        if self._head.is_paused and not was_paused:
            why = "Airflow schedules it too" if self._dag.is_scheduled else "Airflow does not run it"
            verb = "would be" if self._options.dry_run else "is now"
            self._warn(f"The DAG was active here, and {verb} paused: {why}")
        head, now = self._head, self._store.runtime.now()
        if head.due_at and not head.next_run and not self._options.dry_run:
            self._store.queues.wake([Wake(key=head.key)])
        following = next_run(self._store.dag(head.version.dag_hash), head.last_run, head.next_run, now)
        report.last_run, report.next_run = (each.date if each else None for each in (last, following))

    def _judge(self, theirs: list[TheirRun], history: History) -> None:
        dag, options = self._store.dag(self._head.version.dag_hash), self._options
        self._warn(
            "These runs of Airflow's are left out, as a run here has the same id or date",
            [run.run_id for run in theirs if history.rival(run)],
        )
        if self._dag.is_gone and not self._dag.is_paused:
            self._warn(
                "Airflow cannot load the DAG, so it counts as paused. Pause it there, in case it comes back"
            )
        self.report.obstacles = obstacles = []
        if self.owner != "stillair":
            timetable = timetable_of(self._store, self._head)
            for difference in differences(dag, timetable, self._dag, theirs, self._store.runtime.now()):
                if options.accept_schedule:
                    self._warn(difference)
                else:
                    obstacles.append(f"{difference} If that is meant, add --accept-schedule.")
        last = last_scheduled(theirs)
        if repeats := [
            run.facts.run_id
            for run in history.own
            if run.facts.run_type is RunType.SCHEDULED and not run.state.is_finished
            if last and run.facts.run_after <= last.run_after
        ]:
            obstacles.append(
                f"Runs here would repeat Airflow's intervals: {_listed(repeats)}. "
                "End them with `stillair runs mark`."
            )
        if waiting := self._why_runs_stay():
            obstacles.append(waiting)

    def _move_long_tasks(self, dag: SerializedDag, runs: list[tuple[TheirRun, list[TheirInstance]]]) -> None:
        store, found = self._store, long_tasks_among(self._store, dag, runs)
        now = store.runtime.now()

        def note(head: MovedHead) -> None:
            for each in found:
                move = TaskMove(cause="cutover", at=now, seconds=each.seconds, run_id=each.run_id)
                if is_news(move, head.moves.get(each.task_id)):
                    head.moves[each.task_id] = move

        if found:
            self._change_head(note)
        routing, stuck = Routing(store.long_queues, self._head.moves), defaultdict(list)
        for each in found:
            each.queue = routing.queue_of(dag.task(each.task_id))
            # A task that stays beside a long queue has been moved back by an operator.
            if each.queue not in routing.long_queues:
                stuck[each.queue].append(each)
        self.report.long_tasks = found
        for queue, tasks in stuck.items():
            most = seconds_allowed(store, queue)
            if longer := [each.task_id for each in tasks if each.seconds > most]:
                self._warn(
                    f"These tasks ran in Airflow for longer than the queue {queue!r} allows: "
                    f"{_listed(longer)}. {how_to_allow_longer(routing, queue)}"
                )

    def _new_backlog(self) -> Backlog | None:
        schedule = self._store.dag(self._head.version.dag_hash).assets
        return Backlog(self._store, self._airflow, self._head.dag_id, schedule) if schedule else None

    def _read_backlog(self) -> list[str]:
        """Returns the obstacles to switching that the DAG's events raise."""
        store, head = self._store, self._head
        self._backlog, self.report.waiting = None, []
        is_settled = head.has_backlog and self.owner in ("stillair", "neither")
        if is_settled or (backlog := self._new_backlog()) is None:
            return []
        if not self._options.with_events:
            self._warn("Any asset events that the DAG has yet to take in Airflow are left there")
            return []
        try:
            if head.misses_events_after and self.owner == "switching":
                backlog.read_missed(head.misses_events_after)
            backlog.read_what_waits()
        except ReplyError as error:
            return [
                f"The asset events that the DAG has yet to take cannot be read. {error} "
                "To go without them, add --no-events."
            ]
        self._backlog, self.report.waiting = backlog, backlog.waiting
        for loss, names in backlog.losses.items():
            self._warn(loss, names)
        self._warn(
            "The mapper here does not put these events in the partitions that wait with them in Airflow",
            misplaced(store, Consumer(head, store.dag(head.version.dag_hash)), backlog.owed.values()),
        )
        return [
            "Events from an earlier switch wait here, and Airflow has since taken them. Drop them with: "
            + shlex.join(["stillair", "partitions", "drop", head.dag_id, *filter(None, [each.partition_key])])
            for each in outdated(store, head.dag_id, backlog.owed)
        ]

    def _why_runs_stay(self) -> str | None:
        if not self._unfinished:
            return None
        if not self._options.take_over_runs:
            fix = (
                "Unpause the DAG there until they end"
                if self._dag.is_paused
                else "Repeat when they have ended"
            )
            named = _listed([run.run_id for run, _ in self._unfinished])
            return f"Runs are unfinished in Airflow: {named}. {fix}, or add --take-over-runs."
        # Running tasks are no obstacle until the DAG is paused there, since others would take their place.
        busy = {each.task_id for _, instances in self._unfinished for each in instances if each.is_in_flight}
        if busy and not self._dag.is_scheduled:
            return f"Tasks are still running in Airflow: {_listed(busy)}. Repeat when they have ended."
        return None

    def _note_losses(self, history: History) -> None:
        self._warn("These tasks are only in Airflow's runs, and are left out", history.lost_tasks)
        self._warn(
            "These XComs can be read only by Airflow or do not fit, and are left out", history.lost_xcoms
        )
        self._warn("The conf of these runs is past the limits, and is left out", history.lost_confs)

    def _warn(self, message: str, names: Collection[str] | None = None) -> None:
        if names is None or names:
            sentence = f"{message}: {_listed(names)}." if names else message.removesuffix(".") + "."
            self.report.warnings = list(dict.fromkeys([*self.report.warnings, sentence]))

    def _set_in_airflow(self, is_paused: bool) -> None:
        if not self._options.dry_run:
            self._airflow.set_paused(self._dag.dag_id, is_paused)
        self._dag.is_paused = is_paused

    def _change_head(self, change: Callable[[MovedHead], None]) -> None:
        """A dry run changes only its own copy."""

        def read_change_write() -> MovedHead:
            head = self._read_head(self._head.dag_id)
            as_read = head.to_json()
            change(head)
            if head.to_json() != as_read:
                self._store.db.commit(head.save())
            return head

        if self._options.dry_run:
            change(self._head)
        else:
            self._head = self._store.db.until_won(read_change_write)

    def _read_head(self, dag_id: str) -> MovedHead:
        if (head := self._store.db.get(MovedHead, dag_key(dag_id))) is None:
            raise NotFoundError(f"The DAG {dag_id!r} has just been deleted here. Publish it again.")
        return head


def _listed(names: Collection[str]) -> str:
    return limits.shorten(", ".join(sorted(names)), 300)
