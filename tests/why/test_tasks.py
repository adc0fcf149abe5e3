import pytest

from tests.operating import Desk
from tests.simulation.graphs import POOL
from tests.simulation.scenes import states
from tests.simulation.specs import Dag, Task
from tests.why.support import sitting


def test_a_full_pool_names_who_holds_it():
    hog, waiter = (
        Dag("hog", [Task("load", pool=POOL, seconds=600)]),
        Dag("d", [Task("t", pool=POOL, seconds=0)]),
    )
    with sitting(hog, waiter) as at:
        at.do("dags trigger hog --run-id first", "dags trigger d --run-id r")
        text = at.why("d", "r", "t")
        assert text.splitlines()[:4] == [
            "d r t  scheduled",
            "",
            "• Task t waits for a slot of the pool 'narrow': 1 of 1 taken.",
            "  └ hog first: The run holds 1 slot, for load.",
        ]
        assert "load: Try 1 has been running for 9 s." in text
        at.paste(text, "Make room")
        assert states(at.world, "d") == {"r": "success"}


def test_a_hold_an_empty_pool_and_a_dags_own_cap():
    tasks = [Task("a", seconds=600), Task("b", seconds=600)]
    with sitting(Dag("d", [Task("t", pool=POOL, seconds=0)]), Dag("capped", tasks, max_active_tasks=1)) as at:
        at.do("hold", "dags trigger capped --run-id r")
        assert at.codes("capped", "r") == ["on_hold"]
        at.paste(at.why("capped", "r"), "End the hold")
        assert "max_active_tasks: 1 of 1 taken" in at.cause("limit_full", "capped", "r", "b")["message"]

        at.do(f"pools set {POOL} 0", "dags trigger d --run-id r")
        assert "Task t needs 1 slot of the pool 'narrow', which has 0." in at.why("d", "r")
        at.paste(at.why("d", "r"), "Make room")
        assert states(at.world, "d") == {"r": "success"}


def test_a_trigger_rule_names_the_upstreams_that_it_awaits_and_where_the_wait_begins():
    tasks = [
        Task("done", seconds=0),
        Task("slow", seconds=600),
        Task("after", ["slow"]),
        Task("join", ["done", "after"], rule="all_done"),
    ]
    with sitting(Dag("d", tasks)) as at:
        at.do("dags trigger d --run-id r")
        (cause,) = at.json("d", "r", "join")["causes"]
        assert cause["message"] == "Task join, whose trigger rule is all_done, waits for after."
        assert [(each["code"], each["subject"]["task_id"]) for each in cause["causes"]] == [
            ("running", "slow")
        ]
        assert at.codes("d", "r") == ["running"]


def test_a_retry_has_its_time_and_a_failure_its_error_and_a_clear():
    with sitting(Dag("d", [Task("t", fails=True, retries=1, seconds=0), Task("next", ["t"])])) as at:
        at.do("dags trigger d --run-id r")
        retry = at.cause("awaits_retry", "d", "r", "t")
        assert retry["message"].startswith(
            "Try 1 of 2 failed: As scripted. The next is at 2026-12-31 23:58:5"
        )
        assert retry["until"][:19] == at.world.ledger.get("TASK", "d#r", "t")["resume_at"][:19]

        at.wait(30)
        assert at.codes("d", "r", "next") == ["upstream_failed", "task_failed"]
        assert "with no retry left: As scripted." in at.why("d", "r")
        at.paste(at.why("d", "r"), "Run it again")
        assert "Try 3 of 4 failed" in at.why("d", "r")


def test_depends_on_past_leads_to_the_failure_in_the_run_before():
    with sitting(Dag("d", [Task("t", fails=True, seconds=0, depends_on_past=True)])) as at:
        at.do(*(f"dags trigger d --run-id r{day} --logical-date 2026-03-0{day}" for day in (1, 2)))
        assert at.codes("d", "2026-03-02", "t") == ["depends_on_past", "task_failed"]
        at.paste(at.why("d", "r2"), "Or call that one a success")
        at.wait(120)
        assert at.codes("d", "r2", "t") == ["task_failed"]


def test_a_producer_that_its_rule_skipped_is_not_offered_a_clear_that_would_skip_it_again():
    tasks = [Task("t", seconds=0), Task("emit", ["t"], rule="all_failed", outlets=["out"])]
    with sitting(Dag("d", tasks), Dag("consumer", [Task("t")], inputs=["out"])) as at:
        at.do("dags trigger d --run-id r")
        assert at.cause("not_emitted", "consumer")["commands"] == []
        assert "The task's trigger rule is all_failed, and t is success." in at.why("consumer")


def test_instances_that_are_alike_are_told_once():
    tasks = [
        Task("list", kind="list", length=40, seconds=0),
        Task("each", ["list"], source="list", seconds=600),
    ]
    with sitting(Dag("d", tasks, max_active_tasks=2)) as at:
        at.do("dags trigger d --run-id r")
        causes = at.json("d", "r", "each")["causes"]
        assert [(each["code"], len(each["details"]["alike"])) for each in causes] == [
            ("running", 1),
            ("limit_full", 37),
        ]
        assert at.codes("d", "r", "each", "--map-index", "1") == ["running"]
        assert "from 0 to 39" in at.refusal("d", "r", "each", "--map-index", "40")


@pytest.mark.long
def test_a_real_tasks_error_keeps_its_secret_and_a_deferral_and_a_timetable_are_explained(new_lab):
    lab = new_lab(expect_errors=True)
    desk = Desk(lab)
    desk.invoke("variables", "set", "api_password", "hunter2-hunter2")
    desk.publish("""
        from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
        from airflow.timetables.base import Timetable

        class Wait(BaseOperator):
            def execute(self, context):
                self.defer(trigger=TimeDeltaTrigger(timedelta(hours=5)), method_name="execute")

        class Broken(Timetable):
            def next_dagrun_info(self, **_):
                raise ValueError("no calendar")

        with DAG("timed", schedule=Broken(), start_date=datetime(2026, 1, 1)):
            EmptyOperator(task_id="t")

        with DAG("d"):
            @task
            def log_in():
                raise ValueError(f"refused {Variable.get('api_password')}")
            log_in()
            Wait(task_id="wait")
    """)
    run_id = lab.trigger("d")
    lab.stack.wait_until_idle()

    failed, deferred = desk.ask("why", "d", run_id)["causes"]
    assert (failed["code"], deferred["code"]) == ("task_failed", "deferred")
    assert "ValueError: refused ***" in failed["message"]
    assert "hunter2" not in desk.invoke("why", "d", "--json").output
    assert "no calendar" in desk.ask("why", "timed")["causes"][0]["message"]
    assert f"stillair tasks logs d {run_id} log_in --region us-east-1" in (
        desk.invoke("why", "d", "--region", "us-east-1").stdout
    )
