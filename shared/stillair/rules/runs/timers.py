"""Keeps only a run's nearest timers on the run, so that a step's work does not grow with the others.

Those are in the bucket, in pages that are sorted by time and never change. The run notes how many each has
left, and when the first of them ends. Its very next timer is always among its own, so only a step that
takes timers has to know of pages.

A step parses all that its run holds, and timers pile up most. So past 288, the later ones go into pages of
256, and come back 32 at a time.
"""

from collections.abc import Collection
from datetime import datetime
from functools import partial

from stillair.engine.progress import Progress, TimerPage
from stillair.fault_points import fault_point
from stillair.records.runs import Run
from stillair.rules.known import Known
from stillair.rules.plan import Plan

TIMERS_IN_A_PAGE = 256
# So many stay on the run when pages are made, and come back from a page together.
NEAR_TIMERS = 32

Timer = tuple[datetime, int]


def page_timers(known: Known, plan: Plan, run: Run) -> None:
    """Call this before the step takes its due timers, which are then all on the run."""
    progress = run.progress
    if len(progress.timers) <= TIMERS_IN_A_PAGE and not progress.timer_pages:
        return
    nodes = map(known.graph(run.version.dag_hash).node, run.answered)
    answered = {node for node in nodes if node is not None}
    _fetch_answered(known, progress, answered)
    _fetch_near(known, progress, answered)
    waiting = sorted(
        (at, node) for node, at in progress.timers.items() if at > known.now and node not in answered
    )
    far, blobs = waiting[NEAR_TIMERS:], plan.blobs(known).of(run.key)
    for end in range(len(far), TIMERS_IN_A_PAGE - 1, -TIMERS_IN_A_PAGE):
        timers = far[end - TIMERS_IN_A_PAGE : end]
        stored = blobs.pack([(at.isoformat(), node) for at, node in timers], inline_bytes=0)
        progress.timer_pages.append(TimerPage(timers=stored, left=len(timers), next_at=timers[0][0]))
        for _, node in timers:
            del progress.timers[node]


def _fetch_answered(known: Known, progress: Progress, answered: Collection[int]) -> None:
    """An answer ends a timer out of its turn, so all of that timer's page comes back."""
    asleep = (node for node in answered if node in progress.resuming and not progress.is_ready(node))
    if paged := {node for node in asleep if node not in progress.timers}:
        for page, timers in _read(known, progress.timer_pages):
            if any(node in paged for _, node in timers):
                _take(progress, page, timers, len(timers))


@fault_point("timers_in_pages")
def _fetch_near(known: Known, progress: Progress, answered: Collection[int]) -> None:
    now, pages = known.now, progress.timer_pages
    for page, timers in _read(known, [page for page in pages if page.next_at <= now]):
        _take(progress, page, timers, sum(at <= now for at, _ in timers) + NEAR_TIMERS)
    first = min(progress.timer_pages, key=lambda page: page.next_at, default=None)
    staying = (at for node, at in progress.timers.items() if at > now and node not in answered)
    if first and not any(at <= first.next_at for at in staying):
        _take(progress, first, _timers_in(known, first), NEAR_TIMERS)


def _take(progress: Progress, page: TimerPage, timers: list[Timer], count: int) -> None:
    progress.timers |= {node: at for at, node in timers[:count]}
    if left := timers[count:]:
        page.left, page.next_at = len(left), left[0][0]
    else:
        progress.timer_pages = [each for each in progress.timer_pages if each is not page]


def _read(known: Known, pages: list[TimerPage]) -> list[tuple[TimerPage, list[Timer]]]:
    return list(zip(pages, known.parallel([partial(_timers_in, known, page) for page in pages]), strict=True))


def _timers_in(known: Known, page: TimerPage) -> list[Timer]:
    return [(datetime.fromisoformat(at), node) for at, node in known.blobs.value(page.timers)[-page.left :]]
