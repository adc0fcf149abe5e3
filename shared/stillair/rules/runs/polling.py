"""One scheduler at a time takes the results of a wide run, by polling its tasks.

The tasks' wakes reach several schedulers at once, and all but one of their transactions are wasted. So one
that loses such races marks the run as polled, and reads all of its tasks in flight, again and again
while that finds enough. The others see the mark and drop their wakes. A result is stored before its wake
is sent, and the poller looks once more after it has removed the mark, so none is missed. If the poller
dies, the mark runs out and the run's check takes what was dropped.
"""

from datetime import datetime, timedelta

from stillair.records.messages import Wake
from stillair.records.runs import Run
from stillair.rules.known import Known

MARK_LASTS = timedelta(seconds=5)
# With fewer tasks in flight, races are rare. With more, a poll would cost more than the races do.
WIDTHS = range(4, 257)
# A poll reads every task in flight, and at this many costs about as much as a race that is lost.
TASKS_WORTH_A_RACE = 24


def is_left_to_poller(wake: Wake, run: Run, now: datetime) -> bool:
    return bool(wake.tasks) and wake.watch != "keep" and _is_polled(run, now)


def next_poll(known: Known, wake: Wake, run: Run, results: int, lost_races: int) -> list[Wake]:
    """Set or remove the mark, before the run is stored. Returns the wake for the next poll, if any."""
    # A poller's own wakes have `watch`: "keep" while the mark is its own, and "last" for the look after.
    is_ours, in_flight = wake.watch == "keep", run.progress.in_flight
    if _is_polled(run, known.now) and not is_ours:
        return []
    pays = (results if wake.watch else lost_races) >= len(in_flight) / TASKS_WORTH_A_RACE
    # Work that has been passed on may soon be cut off, so another scheduler takes over.
    is_wanted = pays and len(in_flight) in WIDTHS and not wake.hops
    run.watched_until = known.now + MARK_LASTS if is_wanted else None
    if not (is_wanted or (is_ours and in_flight)):
        return []
    dag_hash = run.version.dag_hash
    names = list(map(known.graph(dag_hash).name, in_flight))
    return [Wake(key=run.key, tasks=names, dag_hash=dag_hash, watch="keep" if is_wanted else "last")]


def _is_polled(run: Run, now: datetime) -> bool:
    return run.watched_until is not None and run.watched_until > now
