import asyncio
import json
import time
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

import pytest
import time_machine

from stillair import DAG, BaseOperator, BaseSensorOperator
from stillair.sdk.timezone import utcnow
from stillair.sdk.triggers.acknowledgements import acknowledge
from stillair.sdk.triggers.base import BaseTrigger, StartTriggerArgs, TaskSkippedEvent, TriggerEvent
from stillair.sdk.triggers.standard import TimeDeltaTrigger
from tests.harness import stillair_here, tasks_of
from tests.sdk.support import NOW, Services, returned, run

# Triggers meet real time only where they are meant to, and an abandoned one is never finished.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
EVENTS = []


def elapsed():
    return (utcnow() - NOW).total_seconds()


class Scripted(BaseTrigger):
    """Runs one of the generators below."""

    def __init__(self, script, **arguments):
        self.script = script
        self.arguments = arguments

    def serialize(self):
        return f"{__name__}.Scripted", {"script": self.script, **self.arguments}

    def run(self):
        return globals()[self.script](self, **self.arguments)

    async def cleanup(self):
        EVENTS.append("cleanup")


async def polls(trigger, until):
    try:
        while elapsed() < until:
            await asyncio.sleep(60)
    except BaseException:
        EVENTS.append("killed the job")
        raise
    yield TriggerEvent("done")


async def sleeps_first(trigger):
    while True:
        await asyncio.sleep(60)
        if elapsed() >= 170:
            yield TriggerEvent("done")


async def settles_after(trigger):
    while elapsed() < 600:
        await asyncio.sleep(60)
    await asyncio.sleep(300)
    yield TriggerEvent("done")


async def counts_in_a_local(trigger, attempts):
    for _ in range(attempts):
        await asyncio.sleep(60)
    yield TriggerEvent("gave up")


async def counts_on_self(trigger, **_):
    while trigger.arguments["left"]:
        trigger.arguments["left"] -= 1
        await asyncio.sleep(60)
    yield TriggerEvent("gave up")


async def waits_for_a_steady_size(trigger):
    before = None
    while (size := int(min(elapsed(), 180))) != before:
        before = size
        await asyncio.sleep(60)
    yield TriggerEvent(size)


async def waits_until_quiet(trigger, **_):
    while trigger.arguments.get("size") != min(elapsed(), 60) or elapsed() < trigger.arguments["since"] + 120:
        if trigger.arguments.get("size") != min(elapsed(), 60):
            trigger.arguments.update(size=min(elapsed(), 60), since=elapsed())
        await asyncio.sleep(60)
    yield TriggerEvent("quiet")


async def reads_the_clock(trigger):
    began = int(time.time())
    await asyncio.sleep(600)
    yield TriggerEvent(began > 0)


async def forwards_a_log(trigger):
    while True:
        for line in range(int(elapsed() // 60) + 1):
            trigger.log.info("line %d", line)
        if elapsed() >= 180:
            yield TriggerEvent("done")
        await asyncio.sleep(60)


async def breaks(trigger):
    raise ValueError("no such job")
    yield


async def ends(trigger):
    return
    yield


async def skips(trigger):
    yield TaskSkippedEvent()


async def takes_one(trigger):
    acknowledge(partial(EVENTS.append, "deleted order"), "order")
    await asyncio.sleep(60)
    yield TriggerEvent("order")


async def filters(trigger):
    acknowledge(partial(EVENTS.append, "deleted noise"), "noise")
    while True:
        await asyncio.sleep(60)
    yield


class Waiter(BaseOperator):
    def __init__(self, trigger, wait=None, **kwargs):
        super().__init__(**kwargs)
        self.trigger, self.wait = trigger, wait

    def execute(self, context):
        EVENTS.append("execute")
        self.defer(trigger=self.trigger, method_name="finish", timeout=self.wait)

    def finish(self, context, event):
        return event

    def on_kill(self):
        EVENTS.append("on_kill")


class WaitingSensor(Waiter, BaseSensorOperator): ...


@dataclass
class Course:
    """One try, through all of its attempts."""

    outcome: object = None
    seconds: float = 0
    rests: list = field(default_factory=list)


def course_of(task_class, **arguments):
    EVENTS.clear()
    with DAG("d") as dag:
        task_class(task_id="t", **arguments)
    course, services, memo = Course(), Services(), {}
    with time_machine.travel(NOW, tick=False) as clock:
        while (outcome := run(dag, "t", services, memo=memo)).result == "up_for_reschedule":
            course.rests.append((outcome.resume_at - utcnow()).total_seconds())
            assert len(course.rests) < 50
            clock.move_to(outcome.resume_at)
            memo = outcome.memo
        course.outcome, course.seconds = outcome, elapsed()
    return course


def test_each_turn_ends_at_a_sleep_and_cancels_nothing():
    course = course_of(Waiter, trigger=Scripted("polls", until=150))

    assert (returned(course.outcome), course.rests) == ("done", [0, 60, 60, 60])
    assert EVENTS == ["execute", "cleanup"]


@pytest.mark.parametrize(
    "trigger, event, seconds",
    [
        (Scripted("sleeps_first"), "done", 180),
        (Scripted("settles_after"), "done", 900),
        (Scripted("counts_in_a_local", attempts=11), "gave up", 660),
        (Scripted("counts_on_self", left=5), "gave up", 300),
        (Scripted("waits_for_a_steady_size"), 180, 240),
        (Scripted("waits_until_quiet"), "quiet", 180),
    ],
    ids=lambda value: getattr(value, "script", ""),
)
def test_a_trigger_fires_when_it_would_have_if_it_had_never_stopped(trigger, event, seconds):
    course = course_of(Waiter, trigger=trigger)

    assert (returned(course.outcome), course.seconds) == (event, seconds)


class Rewrapping(Scripted):
    """Like the Amazon provider's S3KeyTrigger, whose `**hook_params` come back one level deeper."""

    def serialize(self):
        return f"{__name__}.Rewrapping", {"script": self.script, "more": self.arguments}

    def run(self):
        return polls(self, until=40 * 60)


def test_a_trigger_whose_serialize_is_not_the_inverse_of_its_constructor_can_wait_long():
    course = course_of(Waiter, trigger=Rewrapping("polls"))

    assert (returned(course.outcome), course.seconds) == ("done", 40 * 60)


def test_a_trigger_that_holds_something_new_in_each_turn_is_late_and_not_stuck():
    course = course_of(Waiter, trigger=Scripted("reads_the_clock"))

    assert (returned(course.outcome), course.seconds) == (True, 2400)


async def times_itself(trigger, start_timeout):
    began = time.monotonic()
    while time.monotonic() - began < start_timeout:
        await asyncio.sleep(1)
    yield TriggerEvent("too late")


@pytest.mark.slow
def test_a_timeout_that_a_trigger_keeps_in_a_local_is_reached():
    course = course_of(Waiter, trigger=Scripted("times_itself", start_timeout=0.9))

    assert returned(course.outcome) == "too late"


class Stoppable(Scripted):
    def serialize(self):
        return f"{__name__}.Stoppable", super().serialize()[1]

    async def on_kill(self):
        EVENTS.append("stopped the job")


def test_a_task_that_times_out_has_its_trigger_stop_the_job():
    course_of(Waiter, trigger=Stoppable("polls", until=10**6), execution_timeout=timedelta(seconds=100))

    assert EVENTS == ["execute", "stopped the job", "cleanup", "on_kill"]


def test_a_log_that_is_forwarded_from_its_top_is_shown_once(capsys):
    course_of(Waiter, trigger=Scripted("forwards_a_log"))

    lines = [line for line in capsys.readouterr().out.splitlines() if "line" in line]
    assert sorted(set(lines)) == [f"INFO line {number}" for number in range(4)] == lines


@pytest.mark.parametrize(
    "task_class, arguments, result, error",
    [
        (Waiter, {"wait": 100}, "failed", "TaskDeferralTimeout"),
        (WaitingSensor, {"wait": timedelta(seconds=100)}, "failed_for_good", "AirflowSensorTimeout"),
        (WaitingSensor, {"wait": 100, "soft_fail": True}, "skipped", ""),
        (Waiter, {"execution_timeout": timedelta(seconds=100)}, "failed", "execution_timeout of 100 s"),
    ],
)
def test_a_timeout_ends_the_wait_on_time(task_class, arguments, result, error):
    course = course_of(task_class, trigger=Scripted("polls", until=10**6), **arguments)

    assert (course.outcome.result, course.rests) == (result, [0, 60, 40])
    assert error in (course.outcome.error or "")
    assert ["execute", "cleanup", *["on_kill"] * ("execution_timeout" in arguments)] == EVENTS


@pytest.mark.parametrize(
    "trigger, result, error",
    [
        (Scripted("breaks"), "failed", "Scripted failed. ValueError: no such job"),
        (Scripted("ends"), "failed", "ended without yielding"),
        (Scripted("skips"), "skipped", ""),
        (Scripted("polls", until=object()), "failed", "Scripted.until' holds a value of type object"),
    ],
)
def test_a_trigger_can_end_its_task(trigger, result, error):
    outcome = course_of(Waiter, trigger=trigger).outcome

    assert outcome.result == result and error in (outcome.error or "")


def test_a_task_can_start_from_its_trigger_and_defer_again():
    class Twice(BaseOperator):
        start_from_trigger, template_fields, script = True, ["script"], "{{ 'polls' }}"
        start_trigger_args = StartTriggerArgs(
            f"{__name__}.Scripted", "again", {"script": script, "until": 1}, {"hours": 2}
        )

        def again(self, context, event, hours):
            trigger = TimeDeltaTrigger(timedelta(hours=hours))
            self.defer(trigger=trigger, method_name="last", kwargs={"first": event})

        def last(self, context, event, first):
            return [first, event.isoformat()]

    course = course_of(Twice)

    assert course.rests == [0, 60, 0, 7200]
    assert returned(course.outcome) == ["done", "2026-03-01T14:35:56+00:00"]


class Consumer(Waiter):
    def finish(self, context, event):
        EVENTS.append(f"got {event}")
        return event


def test_a_message_is_acknowledged_once_the_task_has_it_and_a_retry_then_gets_it_again():
    with DAG("d") as dag:
        Consumer(task_id="t", trigger=Scripted("takes_one"))
    services = Services()
    for try_number, steps in ((1, ["cleanup", "got order", "deleted order"]), (2, ["got order"])):
        memo = run(dag, "t", services, try_number=try_number).memo
        EVENTS.clear()
        assert returned(run(dag, "t", services, memo=memo, try_number=try_number)) == "order"
        assert steps == EVENTS


def test_a_message_that_the_trigger_filters_out_is_acknowledged_as_its_turn_ends():
    course = course_of(Waiter, trigger=Scripted("filters"), wait=30)
    assert (course.rests, EVENTS[:2]) == ([0, 30], ["execute", "deleted noise"])


def test_on_a_stack_it_says_what_it_waits_on_and_keeps_its_xcoms_and_secrets(lab):
    lab.publish("""
        import asyncio
        from airflow.triggers.base import BaseTrigger, TriggerEvent

        class JobTrigger(BaseTrigger):
            def __init__(self, url):
                self.url = url

            def serialize(self):
                return f"{__name__}.JobTrigger", {"url": self.url}

            async def run(self):
                self.log.info("Asking %s", self.url)
                await asyncio.sleep(3600)
                yield TriggerEvent("ready")

        class Job(BaseOperator):
            def __init__(self, number, **kwargs):
                super().__init__(**kwargs)
                self.number = number

            def execute(self, context):
                context["ti"].xcom_push("job", self.number)
                password = Connection(password="hunter" + "-two").password
                self.defer(trigger=JobTrigger(f"db/{password}"), method_name="done")

            def done(self, context, event):
                return event

        with DAG("d"):
            @task
            def jobs(ti):
                return ti.xcom_pull("job", key="job")

            Job.partial(task_id="job").expand(number=[7, 8]) >> jobs()
    """)
    run_id = lab.trigger("d")
    lab.stack.wait_until_idle()
    waiting = tasks_of(lab.show("d", run_id))["job"]
    lab.settle()
    tasks = tasks_of(lab.show("d", run_id))

    assert waiting.state == "up_for_reschedule"
    assert " is deferred on JobTrigger, whose next turn is at " in waiting.reason
    assert (tasks["job"].return_value, tasks["job"].try_number, tasks["jobs"].return_value) == (
        "ready",
        1,
        [7, 8],
    )
    logs = json.dumps(lab.logs, default=str)
    assert "Asking db/***" in logs and "hunter-two" not in logs


def test_a_clear_or_a_mark_between_turns_kills_the_job_before_anything_else_happens(lab):
    lab.publish("""
        import asyncio
        from airflow.triggers.base import BaseTrigger

        class PodTrigger(BaseTrigger):
            def serialize(self):
                return f"{__name__}.PodTrigger", {}

            async def run(self):
                while True:
                    await asyncio.sleep(3600)
                yield

            async def on_kill(self):
                ti = self.task_instance
                print("deleted the pod of try", ti.try_number, "of", ti.task_id, ti.map_index)

            async def cleanup(self):
                print("cleaned up")
                raise OSError("That changes nothing.")

        class Pod(BaseOperator):
            def __init__(self, image=None, **kwargs):
                super().__init__(**kwargs)

            def execute(self, context):
                print("started a pod")
                self.defer(trigger=PodTrigger(), method_name="execute")

        with DAG("d"):
            Pod(task_id="pod", on_failure_callback=lambda context: print("failed"))
            Pod.partial(task_id="pods").expand(image=["a"])
    """)
    run_id = lab.trigger("d")
    for words in (["tasks", "clear", "d", "--run-id", run_id], ["runs", "mark", "d", run_id, "failed"]):
        lab.stack.wait_until_idle()
        assert tasks_of(lab.show("d", run_id))["pod"].state == "up_for_reschedule"
        assert stillair_here(*words, "--yes", env=lab.stack.environment).returncode == 0
    lab.settle()

    printed = [record["output"] for record in lab.logs if record.get("action") == "task_output"]
    lines = [line for line in printed if line.startswith(("started", "deleted", "cleaned", "failed"))]
    for number, of_try in ((1, lines[:6]), (2, lines[6:])):
        deleted = [f"deleted the pod of try {number} of {each}" for each in ("pod -1", "pods 0")]
        assert (of_try[:2], sorted(of_try[2:])) == (["started a pod"] * 2, ["cleaned up"] * 2 + deleted)
    assert lab.show("d", run_id).state == "failed"
    shown = stillair_here("runs", "callbacks", "d", run_id, env=lab.stack.environment)
    assert (shown.returncode, shown.stdout.count("deleted the pod")) == (0, 4)
