"""One scheduler at a time takes the results of a wide run, by polling its tasks.

The tasks' wakes reach several schedulers at once, and all but one of their transactions are wasted. So one
that loses such races sets the run's `polled_until`, and reads all of its tasks in flight, again and again
while that finds enough. The others see that time and drop their wakes. A result is stored before its wake
is sent, and the poller looks once more after it has removed the time, so none is missed. If the poller
dies, the time passes and the run's check takes what was dropped. A worker that expects a poller reads the
run instead of waking it, and so drops its own wake.

Workers that take steps race in the same way, and each can take only its own result. So a wide run whose
results have lately come together is crowded, and its workers leave its steps to the scheduler.

A run with four or more tasks in flight is *crowded* for 2 s after a step that lost a race or took several
results. The first tasks of a fan end before any step can say so. So the worker of a short task first reads
the oldest task in flight, and stands back if another worker has it.
"""

from datetime import datetime, timedelta

from stillair.records.messages import Wake
from stillair.records.runs import Run
from stillair.rules.known import Known

POLLING_LASTS = timedelta(seconds=5)
# This bridges the gaps between polls, and between races that are too few to poll for.
CROWDING_LASTS = timedelta(seconds=2)
# With fewer tasks in flight, races are rare. With more, a poll would cost more than the races do.
WIDTHS = range(4, 257)
# A poll reads every task in flight, and at this many costs about as much as a race that is lost.
TASKS_WORTH_A_RACE = 24


def is_left_to_poller(wake: Wake, run: Run, now: datetime) -> bool:
    return bool(wake.tasks) and wake.poll != "keep" and _is_polled(run, now)


def is_crowded(run: Run, now: datetime) -> bool:
    return _is_polled(run, now) or (run.crowded_until is not None and run.crowded_until > now)


def next_poll(known: Known, wake: Wake, run: Run, results: int, lost_races: int) -> list[Wake]:
    """Set `polled_until` and `crowded_until` before the run is stored. Returns the next poll's wake."""
    # A poller's own wakes have `poll`: "keep" while it polls the run, and "last" for the one look after.
    is_ours, in_flight = wake.poll == "keep", run.progress.in_flight
    if _is_polled(run, known.now) and not is_ours:
        return []
    lost_races += wake.lost_races
    if len(in_flight) < WIDTHS.start:
        run.crowded_until = None
    elif lost_races or results > 1:
        run.crowded_until = known.now + CROWDING_LASTS
    pays = (results if wake.poll else lost_races) >= len(in_flight) / TASKS_WORTH_A_RACE
    # A wake that was requeued for lack of time is dropped after a few hops, so it must not be the poller's.
    is_wanted = pays and len(in_flight) in WIDTHS and not wake.hops
    run.polled_until = known.now + POLLING_LASTS if is_wanted else None
    if not (is_wanted or (is_ours and in_flight)):
        return []
    dag_hash = run.version.dag_hash
    names = list(map(known.graph(dag_hash).name, in_flight))
    return [Wake(key=run.key, tasks=names, dag_hash=dag_hash, poll="keep" if is_wanted else "last")]


def _is_polled(run: Run, now: datetime) -> bool:
    return run.polled_until is not None and run.polled_until > now
