import asyncio
import os
import signal
import threading
from datetime import timedelta

import pytest

from stillair import DAG, PythonOperator
from tests.sdk.support import returned, run


class Killable(PythonOperator):
    async def on_kill(self):
        self.op_args[0].append("on_kill")


def outcome_of(body, steps):
    with DAG("d") as dag:
        Killable(task_id="t", python_callable=body, execution_timeout=timedelta(minutes=1))
    dag.get_task("t").op_args, dag.get_task("t").template_fields = [steps], ()
    return run(dag, "t")


def time_out():
    os.kill(os.getpid(), signal.SIGALRM)


async def in_a_callback():
    asyncio.get_running_loop().call_soon(time_out)


async def in_a_subtask():
    async def interrupted():
        time_out()

    await asyncio.gather(interrupted(), return_exceptions=True)


async def beside_a_thread():
    never = threading.Event()
    threading.Timer(0.01, time_out).start()
    try:
        await asyncio.to_thread(never.wait)
    finally:
        never.set()


async def in_the_task():
    time_out()


@pytest.mark.parametrize("interrupt", [in_the_task, in_a_callback, in_a_subtask, beside_a_thread])
def test_a_timeout_ends_the_coroutine_wherever_it_falls(interrupt):
    async def body(steps):
        try:
            await interrupt()
            await asyncio.sleep(5)
            steps.append("went on")
        finally:
            await asyncio.sleep(0)
            steps.append("cleaned up")

    steps = []
    outcome = outcome_of(body, steps)

    assert "AirflowTaskTimeout" in outcome.error
    assert steps == ["cleaned up", "on_kill"]


def test_pushes_and_pulls_can_be_gathered():
    async def body(steps, ti):
        await asyncio.gather(*(ti.axcom_push(f"k{each}", each) for each in range(20)))
        return await asyncio.gather(*(ti.axcom_pull(key=f"k{each}") for each in range(20)))

    assert returned(outcome_of(body, [])) == list(range(20))


def test_a_coroutines_error_fails_the_task_and_its_subtasks_are_cancelled():
    async def forever(steps):
        try:
            await asyncio.sleep(5)
        except asyncio.CancelledError:
            steps.append("cancelled")

    async def body(steps):
        steps.append(asyncio.create_task(forever(steps)))
        await asyncio.sleep(0)
        raise KeyError("k")

    steps = []

    assert outcome_of(body, steps).error == "KeyError: 'k'"
    assert steps[1:] == ["cancelled"]
