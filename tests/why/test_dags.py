from tests.simulation.folders import Folder
from tests.simulation.scenes import states
from tests.simulation.specs import CRON, TICKS, Dag, Task
from tests.why.support import sitting

QUICK = [Task("t", seconds=0)]


def test_a_paused_dag_counts_the_events_that_it_missed_and_offers_them():
    with sitting(Dag("copy", QUICK, inputs=["rides"], mapper="identity")) as at:
        at.do("dags pause copy")
        at.send("rides", "a", "b")
        text = at.why("copy")
        assert "copy  paused" in text
        assert "The DAG has missed 2 events, the first at 2026-12-31 23:58" in text
        assert "a came while the DAG was paused" in at.why("copy", "a")

        at.paste(text, "Or without them")
        assert at.codes("copy") == ["awaits_partitions", "events_missed"]
        at.paste(at.why("copy"), "Replay them")
        assert states(at.world, "copy") == {"a": "success", "b": "success"}
        assert at.codes("copy") == ["run_succeeded", "awaits_partitions"]


def test_the_next_tick_then_one_that_waits_for_a_slot_then_the_end():
    timed = Dag("timed", [Task("t", seconds=300)], cron=CRON, catchup=True, max_active_runs=1)
    with sitting(timed) as at:
        assert "The next run is at 2027-01-01 00:00 UTC (in 88 s)." in at.why("timed")
        assert at.cause("next_tick", "timed", "2027-01-01T00:03")["until"].startswith("2027-01-01T00:03:00")

        at.wait(300)
        full = at.cause("limit_full", "timed")
        assert "has been due since 2027-01-01 00:03 UTC" in full["message"]
        assert "max_active_runs: 1 of 1 taken" in full["message"]
        assert [each["run_id"] for each in full["details"]["holders"]] == [
            f"scheduled__{TICKS[4].isoformat()}"
        ]

        at.wait(600)
        assert at.codes("timed") == ["run_succeeded", "schedule_ended"]


def test_a_tick_that_passed_in_a_pause_is_offered_a_backfill():
    with sitting(Dag("timed", QUICK, cron=CRON)) as at:
        at.do("dags pause timed")
        at.wait(400)
        at.do("dags unpause timed")
        text = at.why("timed", "2027-01-01T00:00")
        assert "With catchup off" in text
        at.paste(text, "Run it")
        at.wait(60)
        assert at.codes("timed", "2027-01-01T00:00") == ["run_succeeded"]


def test_a_removed_dag_can_be_restored():
    kept = Dag("kept", QUICK)
    with sitting(kept, Dag("gone", QUICK)) as at:
        at.world.now_do(lambda operator: operator.publish(Folder([kept])))
        assert at.json("gone")["state"] == "removed"
        at.paste(at.why("gone"), "Restore")
        assert at.codes("gone") == ["no_schedule"]


def test_a_scheduler_that_is_down_is_suspected():
    with sitting(Dag("timed", QUICK, cron=CRON, catchup=True)) as at:
        at.world.lambdas.go_down(3600)
        at.wait(100)
        assert "doctor" not in at.why("timed")
        at.wait(600)
        assert "the scheduler is down, behind or failing" in at.cause("tick_due", "timed")["message"]
        assert "stillair doctor" in at.why("timed")
