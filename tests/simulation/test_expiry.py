"""Past the limits on how long runs and events are kept."""

import json
from collections import Counter
from datetime import timedelta
from operator import methodcaller

import pytest

from stillair import limits
from stillair.errors import StillairError
from stillair.operations.events import history
from stillair.operations.runs import views
from stillair.operations.runs.amending import apply_plans
from stillair.operations.runs.clearing import Clear, plan_clear
from stillair.operations.runs.selecting import RunFilter
from stillair.records.events import StoredEvent, event_key
from stillair.records.jobs import Job, task_key
from stillair.records.keys import Kind
from stillair.records.messages import TaskOrder
from stillair.records.runs import Run
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.retention import expire_event
from stillair.store.database import LostRaceError
from stillair.worker.services import StackServices
from tests.simulation.bodies import PADDING
from tests.simulation.folders import Folder
from tests.simulation.graphs import POOL
from tests.simulation.kernel import DAY, EPOCH
from tests.simulation.scenes import scene, send, states, trigger
from tests.simulation.specs import MONTHS, Dag, Task

RETENTION = (30, 14)
QUICK = Task("t", seconds=0)
ROLLUP = Dag("d", [QUICK], inputs=["a"], mapper="rollup")


def go_to_day(world, day):
    world.kernel.run(day * DAY)
    world.finish()


def ask(world, call):
    answers = []
    world.now_do(lambda operator: answers.append(operator.command("a query", call)))
    return answers[0]


def kinds(world):
    return Counter(row.kind for row in world.ledger.every_row())


def daily(*tasks, days=3):
    return Dag(
        "d", list(tasks), cron="@daily", catchup=True, start=EPOCH, end=EPOCH + timedelta(days=days - 1)
    )


def test_a_run_by_hand_goes_whole_with_its_values_and_the_bundle_stays():
    with scene(
        Dag("d", [Task(f"t{number}", seconds=0) for number in range(12)]), retention=RETENTION
    ) as world:
        world.at(0, methodcaller("trigger", "d", "run", None, {"large": PADDING}))
        go_to_day(world, 29)
        assert (kinds(world)["TASK"], len(world.cloud.s3.objects) > 2) == (12, True)
        go_to_day(world, 31)

    assert set(kinds(world)) == {"DAG", "FORM", "VERSION", "SOURCE", "GATE", "PULSE"}
    assert [name.partition("/")[0] for name in world.cloud.s3.objects] == ["bundles"]


def test_nothing_expires_with_a_retention_of_zero_or_while_it_is_unfinished():
    with scene(Dag("d", [QUICK], inputs=["a"]), retention=(0, 0)) as world:
        for day in (0, 1):
            world.at(day * DAY, send("a"))
        go_to_day(world, 1000)
    assert (kinds(world)["TASK"], kinds(world)["EVENT"]) == (2, 2)

    with scene(Dag("d", [QUICK], inputs=["a"]), retention=(1, 14)) as world:
        world.at(-1, methodcaller("hold", 40 * DAY))
        for day in (0, 1):
            world.at(day * DAY, send("a"))
        go_to_day(world, 40)
    assert [run["state"] for run in world.ledger.rows("RUN")] == ["success"] * 2


def test_an_id_is_remembered_until_its_event_expires_and_then_counts_afresh():
    with scene(Dag("d", [QUICK], inputs=["a"], mapper="identity"), retention=(1, 14)) as world:
        world.at(0, send("a", "k", "one"))
        world.at(DAY, send("a", "newest", "two"))
        world.at(13.9 * DAY, send("a", "k", "one"))
        go_to_day(world, 15)
        assert world.logged["run_finished"] == 2
        assert ask(world, lambda store: history.show_event(store, "one")) is None
        assert "old events expire" in world.refusals[0]
        assert (kinds(world)["EVENT"], kinds(world)["ARRIVAL"], kinds(world)["FIRING"]) == (1, 1, 1)

        world.at(16 * DAY, send("a", "k", "one"))
        go_to_day(world, 16)
    assert world.logged["run_finished"] == 3


def test_events_wait_for_the_rest_of_their_window_however_long_and_then_expire():
    with scene(ROLLUP, retention=RETENTION) as world:
        for day, month in zip((0, 1, 200, 201), MONTHS, strict=False):
            world.at(day * DAY, send("a", month))
        go_to_day(world, 202)
        assert states(world, "d") == {"2026-Q1": "success"}
        assert kinds(world)["EVENT"] == 4
        go_to_day(world, 250)

    left = kinds(world)
    assert [left[kind] for kind in ("EVENT", "LOG", "DELIVERY", "ARRIVAL", "MEMBER", "FIRING")] == [1] * 5 + [
        0
    ]


def test_an_event_stays_while_the_run_that_emitted_it_goes_on():
    """The run could store it again, and it would count twice."""
    tasks = Task("emit", outlets=["a"], seconds=0), Task("held", ["emit"], pool=POOL, seconds=0)
    with scene(Dag("d", list(tasks)), pool=0, retention=RETENTION) as world:
        world.at(0, trigger("d", "run"))
        world.at(DAY, send("a"))
        world.kernel.run(20 * DAY)
        assert kinds(world)["EVENT"] == 2
        world.now_do(methodcaller("resize", POOL, 1))
        go_to_day(world, 30)
    assert kinds(world)["EVENT"] == 1


def test_an_event_that_a_new_mapper_refused_stays_for_a_later_one():
    def publish(mapper):
        world.disturbed_dags.add("d")
        world.now_do(methodcaller("publish", Folder([Dag("d", [QUICK], inputs=["a", "b"], mapper=mapper)])))
        world.kernel.run(world.kernel.now + DAY)

    with scene(Dag("d", [QUICK], inputs=["a", "b"], mapper="identity"), retention=RETENTION) as world:
        world.at(0, send("a", "junk", "kept"))
        world.at(1, send("a", MONTHS[0], "newest"))
        world.kernel.run(DAY)
        publish("quarter")
        world.kernel.run(20 * DAY)
        publish("identity")
        world.now_do(send("b", "junk"))
        world.kernel.run(22 * DAY)
    assert states(world, "d") == {"junk": "success"}


def test_a_scheduler_that_stalls_while_another_expires_the_event_sees_no_error():
    def go_on(store):
        with pytest.raises(LostRaceError):
            expire_event(Agenda(store, {}, 20), stale)

    large = json.dumps({"asset": "a", "id": "large", "extra": {"padding": PADDING}})
    with scene(Dag("d", [QUICK], inputs=["a"]), retention=(1, 14)) as world:
        world.at(0, methodcaller("send", large, "large"))
        world.at(DAY, send("a"))
        go_to_day(world, 13)
        stale = ask(world, lambda store: store.db.get(StoredEvent, event_key("large")))
        go_to_day(world, 16)
        ask(world, go_on)
    assert kinds(world)["EVENT"] == 1


def test_rejected_events_expire():
    with scene(ROLLUP, retention=RETENTION) as world:
        for day, action in enumerate([send("unknown"), send("a", "junk"), send("a", MONTHS[0])]):
            world.at(day, action)
        go_to_day(world, 1)
        assert len(ask(world, history.rejected_events)) == 2
        go_to_day(world, 15)
        assert ask(world, history.rejected_events) == []


@pytest.mark.sweep
@pytest.mark.parametrize(("mishaps", "state"), [(0, "success"), (1, "running")])
def test_depends_on_past_judges_an_expired_run_as_it_did_before(mishaps, state):
    def outcome(retention):
        with scene(
            Dag("d", [Task("t", seconds=0, depends_on_past=True, mishaps=mishaps)]), retention=retention
        ) as world:
            # The later date first, so that both of them run.
            world.at(0, trigger("d", "last", EPOCH - timedelta(days=1)))
            world.at(60, trigger("d", "first", EPOCH - timedelta(days=3)))
            go_to_day(world, 40)
            first = world.ledger.get("RUN", "d", "first")
            world.now_do(trigger("d", "between", EPOCH - timedelta(days=2)))
            world.kernel.run(41 * DAY)
        return "remains" in first, world.ledger.get("RUN", "d", "between")["state"]

    assert [outcome(RETENTION), outcome((0, 0))] == [(True, state), (False, state)]


@pytest.mark.parametrize(("redo", "counts"), [("none", {"passed_over": 3}), ("completed", {"redone": 3})])
def test_a_backfill_knows_the_dates_of_expired_runs(redo, counts):
    with scene(daily(Task("t", seconds=0, depends_on_past=True)), retention=RETENTION) as world:
        go_to_day(world, 40)
        # The latest stays whole, for the run that follows it.
        assert [("remains" in run) for run in sorted(world.ledger.rows("RUN"), key=str)] == [
            True,
            True,
            False,
        ]
        world.now_do(methodcaller("backfill", "d", "2027-01-01", "2027-01-03", redo, 2))
        world.finish()

    assert world.ledger.rows("BACKFILL", "d")[0]["counts"].items() >= counts.items()
    assert list(states(world, "d").values()) == ["success"] * 3


def test_an_expired_run_shows_its_states_and_can_only_be_cleared_whole():
    tasks = Task("numbers", kind="list", seconds=0), Task("each", ["numbers"], source="numbers", mishaps=1)
    run_id = f"scheduled__{EPOCH.isoformat()}"

    def shown(store):
        run = views.show_run(store, "d", run_id)
        return run.reason, [(task.task_id, task.map_index, task.state) for task in run.tasks]

    def clear(**options):
        world.watch.runs.amendments_asked["RUN", "d", run_id] += 1
        ask(
            world,
            lambda store: apply_plans(
                store, plan_clear(store, Clear(RunFilter("d", run_id=run_id), **options))
            ),
        )

    with scene(daily(*tasks, days=2), retention=RETENTION, seed=1) as world:
        go_to_day(world, 2)
        _, before = ask(world, shown)
        assert len(before) > 2
        go_to_day(world, 40)
        assert ask(world, shown) == (
            "The run has expired: its tasks' tries, errors and results are gone.",
            before,
        )

        clear(only_failed=True)
        assert "Clear the whole run" in world.refusals[0]
        clear()
        world.finish()
        assert ask(world, shown) == (None, before)


def test_a_look_back_never_takes_an_expired_xcom_or_its_own_limit_for_nothing(monkeypatch):
    def look_back(store):
        *_, last = store.db.records(Run, Kind.RUN, "d")
        order, answers = TaskOrder.model_construct(run=last.facts), []
        services = StackServices(store, order, Job(task_key("d", last.facts.run_id, "t")))
        for key in ("return_value", "never pushed"):
            try:
                answers.append(services.prior_output("d", "t", key))
            except StillairError as error:
                answers.append(str(error))
        return answers

    with scene(daily(QUICK, days=8), retention=RETENTION) as world:
        go_to_day(world, 9)
        found, never = ask(world, look_back)
        assert (bool(found), never) == (True, None)

        go_to_day(world, 60)
        expired, never = ask(world, look_back)
        assert ("2027-01-07T00:00:00+00:00, has expired" in expired, never) == (True, None)

        monkeypatch.setattr(limits, "RUNS_SEARCHED", 5)
        assert "Looking back 5 runs" in ask(world, look_back)[1]
