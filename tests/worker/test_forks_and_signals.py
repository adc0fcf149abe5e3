"""Task code that forks, or handles signals, gets neither a wrong result nor a hang."""

import pytest

from tests.harness import tasks_of


@pytest.mark.long
def test_forks_finalizers_and_handlers_disturb_neither_the_result_nor_the_timeout(lab):
    lab.publish(
        """
        import os, signal, sys, time
        class Slow:
            def __del__(self): time.sleep(3)
        @task(execution_timeout=timedelta(seconds=1))
        def in_finalizer(): Slow()
        @task(post_execute=lambda *_: time.sleep(1))
        def returns_twice():
            return "parent" if os.fork() else time.sleep(0.3) or "child"
        @task
        def child_exits():
            return os.waitstatus_to_exitcode(os.waitpid(os.fork() or sys.exit(3), 0)[1])
        @task
        def large(): return "x" * 5_000_000
        @task(execution_timeout=timedelta(seconds=60))
        def signalled(ti=None):
            signal.signal(signal.SIGUSR1, lambda *_: ti.xcom_push("beat", 1))
            if not (nag := os.fork()):
                while True: os.kill(os.getppid(), signal.SIGUSR1), time.sleep(0.05)
            sizes = {len(ti.xcom_pull("large")) for _ in range(10)}
            os.kill(nag, 9), os.waitpid(nag, 0)
            return sizes.pop()
        with DAG("d"): in_finalizer(), returns_twice(), child_exits(), large() >> signalled()
        """
    )
    tasks = tasks_of(lab.run("d"))

    assert "execution_timeout" in tasks["in_finalizer"].reason
    returned = [tasks[name].return_value for name in ("returns_twice", "child_exits", "signalled")]
    assert returned == ["parent", 3, 5_000_000]
