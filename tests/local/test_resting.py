import os
import shutil
import signal
import threading
from datetime import UTC, datetime, timedelta

import pytest

START = datetime(2031, 5, 6, 7, 8, 1, tzinfo=UTC)


def test_a_rest_is_idle_until_a_jump_ends_it(probed):
    with probed(start_at=START) as stack:
        stack.send("tasks-default", do="rest", seconds=3000, times=50)
        for done in range(50):
            assert len(stack.settled_logs("rested")) == done
            assert len(stack.settled_logs("resting")) == done + 1
            due = stack.next_message_time()
            assert timedelta(seconds=2900) < due - stack.clock.now() <= timedelta(seconds=3000)
            stack.clock.jump_to(due)
        assert all(record["seconds"] >= 3000 for record in stack.settled_logs("rested"))
        # Far more than the visibility timeout has passed.
        assert len(stack.settled_logs("invoked")) == len(stack.settled_logs("done")) == 1
        assert stack.next_message_time() is None


def test_a_rest_ends_by_itself_even_while_delivery_is_paused(probed):
    with probed() as stack:
        stack.send("tasks-default", do="rest", seconds=0.1, times=2)
        stack.next_log("resting")
        with stack.paused():
            assert stack.next_log("rested")["seconds"] >= 0.1
            stack.next_log("done")


def test_a_message_with_no_free_worker_waits_for_the_rest_to_end(probed):
    with probed(workers=1) as stack:
        stack.send("tasks-default", do="rest", seconds=600)
        stack.send("tasks-default", do="relay", hops=0)
        assert len(stack.settled_logs("invoked")) == 1
        assert stack.next_message_time() > stack.clock.now() + timedelta(seconds=500)
        stack.clock.jump_to(stack.next_message_time())
        assert len(stack.settled_logs("done")) == 2


def test_a_long_jump_wakes_each_worker_on_time_and_starts_nothing_on_the_way(probed):
    with probed(start_at=START) as stack:
        for seconds in (1000, 1300):
            stack.send("tasks-default", do="rest", seconds=seconds, times=100)
        stack.send("wake", delay=900, late=True)
        assert stack.wait_until_idle(60)
        stack.start_ticking()
        del stack.logs[:]
        stack.clock.jump_to(stack.next_message_time() + timedelta(seconds=100))
        assert stack.wait_until_idle(60)
        stack.clock.jump_to(stack.next_message_time())
        stack.send("wake", delay=900, later=True)
        # This jump may begin while the worker that the last one woke is still awake.
        stack.clock.jump_to(START + timedelta(seconds=10_900))
        rests = sorted(record["seconds"] // 100 for record in stack.settled_logs("rested"))
        assert rests == [10] * 10 + [13] * 8
        [later] = [number for number, record in enumerate(stack.logs) if "later" in str(record.get("event"))]
        assert "rested" not in [record["message"] for record in stack.logs[later:]]


def test_a_resting_worker_that_is_killed_gives_up_its_place(probed):
    with probed(workers=1) as stack:
        stack.send("tasks-default", do="rest", seconds=600)
        stack.send("tasks-default", do="relay", hops=0)
        os.kill(stack.settled_logs("resting")[0]["pid"], signal.SIGKILL)
        assert stack.next_log("done")["found"] == 0
        assert "exited with code -9" in stack.errors()[0]


@pytest.mark.long
def test_a_functions_timeout_stays_in_real_time(probed, probe_project, tmp_path):
    project = shutil.copytree(probe_project, tmp_path / "project")
    template = project / "template.yaml"
    template.write_text(template.read_text().replace("Timeout: 60\n", "Timeout: 2\n"))
    with probed(project=project) as stack:
        stack.send("wake", do="rest", seconds=600)
        stack.next_log("stillair-local-Scheduler timed out after 2 seconds.")
        assert stack.settled_logs("rested") == []


def test_closing_does_not_wait_for_a_rest(probed):
    with probed() as stack:
        stack.send("tasks-default", do="rest", seconds=6000)
        assert stack.settled_logs("resting")
    assert "rested" not in [record["message"] for record in stack.logs]


def test_a_rest_in_the_hubs_own_process_follows_the_clock(probed):
    with probed(deliver=False, start_at=START) as stack:
        resting = threading.Thread(target=stack.runtime.rest, args=(3600,), daemon=True)
        resting.start()
        while resting.is_alive():
            stack.clock.jump_to(stack.clock.now() + timedelta(minutes=10))
            resting.join(0.01)
        assert stack.clock.now() >= START + timedelta(hours=1)


@pytest.mark.long
def test_a_tick_after_a_long_jump_finds_a_poking_sensors_lease_alive(new_lab):
    lab = new_lab(start_at=START)
    lab.publish("""
        with DAG("d"):
            @task.sensor(poke_interval=300)
            def after_nine():
                return datetime.now().hour >= 9

            after_nine()
    """)
    run_id = lab.trigger("d")
    lab.stack.wait_until_idle()
    lab.stack.clock.jump_to(START + timedelta(hours=1))
    lab.stack.tick()
    assert lab.show("d", run_id).tasks[0].state == "running"
    lab.settle()
    [only_try] = lab.show("d", run_id).tasks[0].tries
    assert (only_try.state, only_try.reschedules, only_try.ended_at.hour) == ("success", 0, 9)
