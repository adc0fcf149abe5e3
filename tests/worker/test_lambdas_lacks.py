"""What Lambda lacks either works anyway, or fails on the local stack too, with its fix."""

import pytest

from stillair.sdk.execution.shortages import substitutes_processes
from tests.harness import tasks_of


def test_pools_need_no_dev_shm_and_what_does_need_it_names_the_fix(lab):
    lab.publish(
        """
        import sys, multiprocessing as mp, multiprocessing.pool, multiprocessing.shared_memory
        from concurrent.futures import ProcessPoolExecutor
        shm_maps = lambda: [line for line in open("/proc/self/maps") if "/dev/shm" in line]
        AT_LOAD = set(shm_maps())
        def add(total):
            for _ in range(2000):
                with total.get_lock(): total.value += 1
        @task
        def pools():
            total = mp.Value("i")
            adders = [mp.Process(target=add, args=[total]) for _ in range(3)]
            [each.start() for each in adders], [each.join() for each in adders]
            spawning = ProcessPoolExecutor(1, mp.get_context("spawn"))
            with ProcessPoolExecutor(2) as forking, spawning, mp.pool.ThreadPool(2) as threads:
                results = [list(each.map(abs, [-1, -2])) for each in (forking, spawning, threads)]
                in_shm = set(shm_maps()) - AT_LOAD
            return [total.value, results, list(in_shm)]
        @task
        def shares(): mp.shared_memory.SharedMemory(create=True, size=1)
        @task
        def fills(): open("/dev/full", "wb", buffering=0).write(b"x")
        @task.external_python(python=sys.executable)
        def elsewhere():
            import multiprocessing
            count = lambda: open("/proc/self/maps").read().count("/dev/shm")
            before = count()
            with multiprocessing.Pool(2) as pool:
                return [pool.map(abs, [-1]), count() > before]
        with DAG("d"):
            elsewhere(), pools(), shares(), fills()
            BashOperator(task_id="substitutes", bash_command="cat <(echo 1) | wc -l")
            BashOperator(task_id="on_bash", bash_command="echo 1 >/dev/full || { echo bye; exit 1; }")
        """
    )
    tasks = tasks_of(lab.run("d"))

    assert tasks["pools"].return_value == [6000, [[1, 2]] * 3, []], tasks["pools"].reason
    assert tasks["elsewhere"].return_value == [[1], False], tasks["elsewhere"].reason
    assert "Lambda has no /dev/shm. Use a temporary file" in tasks["shares"].reason
    assert "Lambda has no /dev/fd" in tasks["substitutes"].reason
    assert all("raise `disk`" in tasks[name].reason for name in ("fills", "on_bash"))


@pytest.mark.parametrize(
    ("command", "does"),
    [
        ("diff <(ls a) <(ls b)", True),
        ("ls | tee >(wc -l)", True),
        ("while read x; do echo $x; done < <(ls)", True),
        ("psql -c 'select 1 where 1<(select 2)'", False),
        ('psql -c "select 1 where 3>(select 2)" # cat <(x)', False),
        ("psql <<SQL\nselect 1 where 1<(select 2)\nSQL", False),
        ("if (( 1<(2) )); then echo $(( 3>(2) )); fi", False),
        ("echo 'unclosed <(", False),
    ],
)
def test_only_true_process_substitution_is_refused(command, does):
    assert substitutes_processes("bash", command) is does
