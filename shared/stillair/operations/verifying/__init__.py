"""`stillair verify`: trying a deployed stack with DAGs of its own, and removing them again.

Its DAGs take slots for a moment, and a check that finds no room is unchecked. What stays is the audit log's
entries, the log lines, the test alert, and the try that fails on purpose, which shows on the dashboard. The
stack must run the same Stillair as the command.
"""

import threading
import traceback
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from botocore.exceptions import BotoCoreError, ClientError

from stillair.errors import StillairError
from stillair.limits import shorten
from stillair.operations.doctor import UNREACHABLE, queues, scheduling
from stillair.operations.publishing.checking import Checked
from stillair.operations.verifying import alerting, belongings, calling, metrics, queries, readiness, running
from stillair.operations.verifying.results import EndedError, Outcome, Result, passed
from stillair.operations.verifying.verification import Verification
from stillair.release import library_digest
from stillair.store.stack import Store

DENIED = "If access was denied, use a role with the stack's OperatorPolicy, as this Stillair deploys it."
REMOVAL_SECONDS = 60
# It is told of each result as that comes, from any thread.
Tell = Callable[[Result], None]


@dataclass(frozen=True)
class Step:
    name: str
    check: Callable[[Verification], Iterable[Result]]
    subject: str | None = None
    can_be_stopped: bool = True


FIRST_STEPS = [
    Step(
        "triggers",
        partial(
            readiness.from_doctor, queues.triggers, "Each queue has its function.", "A queue is not read."
        ),
    ),
    Step(
        "tick", partial(readiness.from_doctor, scheduling.tick, "The tick is on.", "The tick does not run.")
    ),
]


def verify(
    store: Store, call_api: calling.CallApi, seconds: float, may_page: bool, tell: Tell, stop: threading.Event
) -> Outcome:
    """`seconds` bounds each wait. Once `stop` is set, the checks that are left end as unchecked."""
    run = Verification(store, seconds, stop)
    checked = belongings.load(store, run.id, run.task_queues)
    lanes = _lanes(run, call_api, may_page)
    return _under_lease(run, checked, tell, partial(_check_all, run, checked, lanes, tell))


def clean(store: Store, seconds: float, tell: Tell) -> Outcome:
    """Only remove what earlier verifications have left."""
    return _under_lease(Verification(store, seconds, threading.Event()), None, tell, list)


def _under_lease(
    run: Verification, checked: Checked | None, tell: Tell, work: Callable[[], list[Result]]
) -> Outcome:
    runtime = run.store.runtime
    began_at, started_at = runtime.now(), runtime.elapsed()
    with belongings.leased(run.store, run.id, checked):
        try:
            results = work()
        finally:
            removal = _attempt(run, Step("removal", _remove, can_be_stopped=False), tell)
    # The lease is no longer renewed. If anything is left, it leads the next verification there.
    if all(each.status == "ok" or each.subject for each in removal):
        belongings.end_lease(run.store, run.id)
    seconds = runtime.elapsed() - started_at
    return Outcome(
        began_at=began_at,
        seconds=seconds,
        region=runtime.region,
        release=library_digest(),
        results=results + removal,
    )


def _lanes(run: Verification, call_api: calling.CallApi, may_page: bool) -> list[list[Step]]:
    """The lanes run side by side, and the steps of each in turn."""
    lanes = [
        [
            Step(
                "fargate" if running.is_on_fargate(run, queue) else "worker",
                partial(running.worker, kind=f"queue{number}", queue=queue),
                queue,
            ),
            Step("logs", partial(running.log, kind=f"queue{number}", queue=queue), queue),
        ]
        for number, queue in enumerate(run.task_queues)
    ]
    return [
        *lanes,
        [Step("chain", running.chain)],
        [Step("rollup", running.rollup)],
        [Step("api", partial(calling.api, call=call_api))],
        [Step("alert", partial(alerting.alert, may_page=may_page))],
        [Step("alarm's action", partial(alerting.alarm_action, may_page=may_page))],
        [Step("retry", running.retry), Step("log fields", queries.fields), Step("query", queries.dashboard)],
        [Step("alarm", metrics.alarms)],
    ]


def _check_all(run: Verification, checked: Checked, lanes: list[list[Step]], tell: Tell) -> list[Result]:
    def in_turn(steps: list[Step]) -> list[Result]:
        return [result for step in steps for result in _attempt(run, step, tell)]

    def prepare() -> list[Result]:
        results = in_turn([*FIRST_STEPS, Step("scheduler", readiness.scheduler)])
        if results[-1].status != "ok":
            run.obstacle = EndedError(
                "unchecked", "No DAG was run, since the scheduler's check did not pass."
            )
            return results
        results += in_turn([Step("publishing", partial(_publish, checked))])
        if results[-1].status != "ok":
            run.obstacle = EndedError("unchecked", "No DAG was run, since none was published.")
        return results

    return _side_by_side([prepare]) + _side_by_side([partial(in_turn, lane) for lane in lanes])


def _side_by_side(calls: list[Callable[[], list[Result]]]) -> list[Result]:
    """All have ended when this returns, so nothing is made once the removal has begun.

    Even one call gets a thread: a signal's handler must not set an event that its thread waits on.
    """
    with ThreadPoolExecutor(len(calls)) as threads:
        futures = list(map(threads.submit, calls))
    return [result for each in futures for result in each.result()]


def _attempt(run: Verification, step: Step, tell: Tell) -> list[Result]:
    """A check that cannot be made stops no other."""
    results = []

    def note(result: Result) -> None:
        results.append(
            result.model_copy(update={"check": step.name, "subject": result.subject or step.subject})
        )
        tell(results[-1])

    try:
        if step.can_be_stopped:
            run.go_on()
        for result in step.check(run):
            note(result)
    except EndedError as ended:
        note(ended.result)
    except (BotoCoreError, ClientError, StillairError) as error:
        fix = (
            UNREACHABLE
            if isinstance(error, BotoCoreError)
            else DENIED
            if isinstance(error, ClientError)
            else None
        )
        text = "A request of this command's own failed."
        note(Result(status="unchecked", text=text, cause=shorten(str(error), 500), fix=fix))
    except Exception as error:
        # AWS may answer in a way that no stand-in has, and the report is then needed most.
        place = traceback.extract_tb(error.__traceback__)[-1]
        text = f"The check itself broke, with {type(error).__name__} in {place.name}, line {place.lineno}."
        note(Result(status="unchecked", text=text, cause=shorten(str(error), 500), fix="Send us the report."))
    return results


def _publish(checked: Checked, run: Verification) -> Iterable[Result]:
    readiness.check_not_held(run)
    belongings.install(run.store, run.id, checked)
    yield passed(f"{len(checked.dags)} DAGs were published, with a pool and an asset of their own.")


def _remove(run: Verification) -> Iterable[Result]:
    """A result about another verification has that as its subject."""
    store, seconds = run.store, min(run.seconds, REMOVAL_SECONDS)
    text = "Its runs have not ended, so its DAGs are only retired."
    left = partial(Result, text=text, fix=f"Once the scheduler works, run `{run.command('verify --clean')}`.")
    is_gone = belongings.remove(store, run.id, seconds)
    yield passed("Nothing that this command made is left.") if is_gone else left(status="problem")
    dead, alive = belongings.others(store, run.id)
    for name in dead:
        if belongings.remove(store, name, seconds):
            belongings.end_lease(store, name)
            yield Result(status="ok", subject=name, text="What an earlier verify left has been removed.")
        else:
            yield left(status="warning", subject=name)
    for name in alive:
        text = "Another verify is under way, or has only just been killed. What it has made was left alone."
        fix = f"If it was killed, run `{run.command('verify --clean')}` in two minutes."
        yield Result(status="warning", subject=name, text=text, fix=fix)
