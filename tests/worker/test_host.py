"""The real host keeps the lease's time by itself. `tests/simulation/` holds the lease to its promise."""

import subprocess
import sys

import pytest

from tests.harness import write_dag

# A supervisor that hangs, as on a request to DynamoDB, from the moment that its task has begun.
SUPERVISOR = """
import pathlib, sys, time, psutil
from stillair import DAG
from stillair.runtime import Runtime, Settings
from stillair.worker import host
from stillair.worker.host_handle import Host
from stillair.worker.protocol import Assignment, Reply
from tests.sdk.support import request

host.GRACE_SECONDS, folder = 0.5, pathlib.Path(sys.argv[1])
ours = Host(Runtime(Settings("stack", "bucket", "")))
ours.stop_times[host.BY_LIMIT] = ours.stop_times[host.BY_LEASE] = float("inf")
ours.start(Assignment(dag_id="d", root=str(folder), file="dags.py", request=request(DAG("d"), "t")))
while not (folder / "pid").exists():
    if (notice := ours.receive(0.05)) and notice.call:
        ours.reply(Reply())
task = psutil.Process(int((folder / "pid").read_text()))
ours.stop_times[host.BY_LEASE] = time.monotonic()
task.wait(60)
notices = [each for each in [ours.receive(1) for _ in range(9)] if each]
print(notices[0].is_stopping, notices[-1].status)
"""


@pytest.mark.long
def test_a_task_is_killed_when_its_lease_runs_out_though_its_supervisor_hangs(tmp_path):
    write_dag(
        tmp_path,
        f"""
        import os, pathlib, time
        class Stubborn(BaseOperator):
            def execute(self, context):
                pathlib.Path("pid").write_text(str(os.getpid())), os.rename("pid", "{tmp_path}/pid")
                time.sleep(600)
            def on_kill(self):
                pathlib.Path("{tmp_path}/told").touch(), time.sleep(600)
        with DAG("d"): Stubborn(task_id="t")
        """,
    )
    done = subprocess.run([sys.executable, "-c", SUPERVISOR, tmp_path], capture_output=True, text=True)

    assert done.stdout == "True -9\n", done.stderr
    assert (tmp_path / "told").exists()
