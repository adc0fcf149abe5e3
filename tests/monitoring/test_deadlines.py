from datetime import UTC, datetime, timedelta

import pytest

from stillair.records.health import lateness
from tests.monitoring.listening import sent
from tests.operating import Desk

START = datetime(2026, 3, 1, 5, 50, tzinfo=UTC)


def test_a_dags_own_deadlines_call_back_once_unless_the_run_has_succeeded(watched):
    lab = watched(start_at=START)
    desk = Desk(lab)
    desk.publish("""
        from airflow.sdk.definitions.deadline import DeadlineAlert, DeadlineReference as From

        async def tell(word, context):
            run = context["dag_run"]
            print("told", word)
            note(word, run["conf"]["name"], run["state"], f"{context['deadline']['deadline_time']:%H:%M}")

        class Notifier(BaseNotifier):
            template_fields = ("text",)
            def __init__(self, text):
                self.text = text
            def notify(self, context):
                note(self.text)

        def after(reference, minutes, word):
            callback = AsyncCallback(tell, {"word": word})
            return DeadlineAlert(reference, timedelta(minutes=minutes), callback, word)

        deadlines = [
            after(From.DAGRUN_QUEUED_AT, 10, "queued"),
            after(From.AVERAGE_RUNTIME(min_runs=1), 5, "average"),
            DeadlineAlert(
                From.DAGRUN_LOGICAL_DATE,
                timedelta(minutes=-5),
                SyncCallback(Notifier, {"text": "logical {{ dag_run.conf.name }}"}),
            ),
        ]
        with DAG("d", deadline=deadlines):
            @task.sensor(mode="reschedule", poke_interval=1200)
            def wait(params, task_reschedule_count):
                assert params["name"] != "fails"
                return params["name"] == "quick" or task_reschedule_count > 0
            wait()
    """)
    lab.run("d", name="quick")
    assert (desk.journal(), sent(lab), lab.store.db.due()) == ([], [], [])
    slow = lab.run("d", name="slow")
    assert (slow.state, desk.journal()) == (
        "success",
        ["average slow running 05:55", "queued slow running 06:00"],
    )
    assert sum(alert.count for alert in sent(lab)) == 2
    assert sent(lab)[0].reason.startswith("The run's deadline (average) was 2026-03-01 05:55 UTC.")
    told = desk.ask("runs", "callbacks", "d", slow.run_id)
    assert [(each["kind"], each["state"], each["lines"][0]["text"]) for each in told] == [
        ("deadline", "success", "told average"),
        ("deadline", "success", "told queued"),
    ]

    lab.run("d", lab.stack.clock.now(), name="fails")
    assert [line.split()[:3] for line in desk.journal()[2:]] == [
        ["logical", "fails"],
        ["queued", "fails", "failed"],
        ["average", "fails", "failed"],
    ]
    assert lateness(lab.store)[0] == []


@pytest.mark.long
def test_the_settings_notice_a_run_that_waits_and_a_dag_that_has_no_run_at_all(watched):
    lab = watched(
        """
        deadlines = [
            { tags = ["daily"], at = "0 7 * * *", timezone = "Europe/Paris", minutes = 60 },
            { dags = ["exempt"], minutes = 10_000 },
            { minutes = 5 },
        ]
        """,
        start_at=START,
    )
    desk = Desk(lab)
    desk.publish("""
        for name in ["fed", "starved", "paused", "exempt", *(f"other{number}" for number in range(25))]:
            tags = ["daily"] * (name in ("fed", "starved", "paused"))
            is_paused = name in ("paused", "exempt")
            with DAG(name, schedule=Asset(name), tags=tags, is_paused_upon_creation=is_paused):
                task(lambda: 1, task_id="t")() if name == "paused" else EmptyOperator(task_id="t")
    """)
    lab.stack.survey()
    lab.send("fed")
    lab.trigger("exempt")
    waiting = lab.trigger("paused")
    lab.pass_minutes(12)
    assert [(alert.dag_id, alert.run_id, alert.reason) for alert in sent(lab)] == [
        (
            "paused",
            waiting,
            "The run's deadline was 2026-03-01 05:55 UTC. "
            "The DAG is paused, so it starts no run and no task.",
        ),
        (
            "starved",
            None,
            "A run should have succeeded by 2026-03-01 06:00 UTC, and none has since 2026-03-01 05:00 UTC.",
        ),
    ]
    assert [late.dag_id for late in lateness(lab.store)[0]] == ["paused", "starved"]
    desk.ask("hold")
    desk.ask("dags", "unpause", "paused")
    lab.stack.wait_until_idle()
    assert (
        lateness(lab.store)[0][0].reason
        == "The run's deadline was 2026-03-01 05:55 UTC. The run's tasks wait for parallelism."
    )
    desk.ask("release")

    for dag_id in ("paused", "exempt"):
        desk.ask("dags", "unpause", dag_id)
    lab.send("starved")
    # An old run that is cleared is not late all over again.
    desk.do("runs", "clear", "fed")
    lab.stack.survey()
    assert (lateness(lab.store), len(sent(lab))) == (([], []), 2)
    assert [due.at for due, _ in lab.store.db.due()] == [START + timedelta(days=1, minutes=10)]
