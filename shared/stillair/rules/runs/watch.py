"""One scheduler at a time takes the results of a wide run.

Its tasks' wakes reach several schedulers at once, and all but one of their transactions are wasted. So one
that loses such races marks the run as watched, and reads all of its tasks in flight, again and again
while that finds enough. The others see the mark and drop their wakes. A result is stored before its wake
is sent, and the watcher looks once more after it has removed the mark, so none is missed. If the watcher
dies, the mark runs out and the run's check takes what was dropped.
"""

from datetime import timedelta

from stillair.records.messages import Wake
from stillair.records.runs import Run
from stillair.scheduler.agenda import Agenda

WATCH = timedelta(seconds=5)
# With fewer tasks in flight, races are rare. With more, a look would cost more than the races do.
WIDTHS = range(4, 257)
# A look reads every task in flight, and at this many costs about as much as a race that is lost.
TASKS_WORTH_A_RACE = 24


def is_left_to_watcher(agenda: Agenda, wake: Wake, run: Run) -> bool:
    return bool(wake.tasks) and wake.watch != "keep" and _is_watched(agenda, run)


def keep_watch(agenda: Agenda, wake: Wake, run: Run, results: int) -> Wake | None:
    """Set or remove the mark, before the run is stored. Returns the look to take once it has been."""
    is_ours = wake.watch == "keep"
    if _is_watched(agenda, run) and not is_ours:
        return None
    in_flight = run.progress.in_flight
    worth = len(in_flight) / TASKS_WORTH_A_RACE
    pays = (results if wake.watch else agenda.lost_races[run.key]) >= worth
    # Work that has been passed on may soon be cut off, so another scheduler takes over.
    is_wanted = pays and len(in_flight) in WIDTHS and not wake.hops
    run.watched_until = agenda.now() + WATCH if is_wanted else None
    if not (is_wanted or (is_ours and in_flight)):
        return None
    names = list(map(agenda.store.graph(run.version.dag_hash).name, in_flight))
    return Wake(
        key=run.key, tasks=names, dag_hash=run.version.dag_hash, watch="keep" if is_wanted else "last"
    )


def _is_watched(agenda: Agenda, run: Run) -> bool:
    return run.watched_until is not None and run.watched_until > agenda.now()
