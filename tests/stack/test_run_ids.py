"""The id that someone gives a run is judged alike, whichever way they ask."""

from datetime import UTC, datetime

from tests.harness import tasks_of
from tests.operating import Desk

TICK = "scheduled__2026-03-02T00:00:00+00:00"
DAGS = f"""
for dag_id, schedule in (("daily", "@daily"), ("child", None)):
    with DAG(dag_id, schedule=schedule):
        EmptyOperator(task_id="work")

with DAG("parent"):
    TriggerDagRunOperator(task_id="tick", trigger_dag_id="daily", trigger_run_id="{TICK}", reset_dag_run=True)
    TriggerDagRunOperator(task_id="same", trigger_dag_id="child", trigger_run_id="{TICK}", reset_dag_run=True)
    TriggerDagRunOperator(task_id="shell", trigger_dag_id="child", trigger_run_id="a; echo b")
"""


def test_no_one_can_take_the_id_of_a_run_that_the_scheduler_would_make(new_lab):
    lab = new_lab(start_at=datetime(2026, 3, 1, 12, tzinfo=UTC))
    desk = Desk(lab)
    lab.publish(DAGS)
    for kind in ("scheduled", "backfill", "asset_triggered", "operator_triggered"):
        assert f"kept for {kind} runs" in desk.refusal("dags", "trigger", "daily", "-r", f"{kind}__2026")
    assert "Use only letters" in desk.refusal("dags", "trigger", "daily", "-r", "a; echo b")
    assert "could name that run" in desk.refusal("dags", "trigger", "daily", "-r", "..")

    tasks = tasks_of(lab.run("parent"))
    assert "kept for scheduled runs" in tasks["tick"].reason
    assert "Use only letters" in tasks["shell"].reason
    assert [run.run_id for run in lab.runs("child")] == [TICK]

    lab.stack.clock.jump_to(datetime(2026, 3, 2, tzinfo=UTC))
    lab.pass_minutes()
    assert [run.run_type for run in lab.runs("daily") if run.run_id == TICK] == ["scheduled"]
    assert tasks_of(lab.run("parent"))["tick"].state == "success"
    # Last, since the command dates its run today, and settling would run each day until then.
    desk.ask("dags", "trigger", "daily", "-r", "manual__mine")
