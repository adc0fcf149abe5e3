"""What a saved state costs `stillair dev`, in CPU time.

python -m tests.local.state.sizes RUNS MEGABYTES

One real run of three tasks is copied RUNS times, with its logs. Users' objects have 1 MB each.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from stillair.local.corrections.logs import KEPT_CHARACTERS
from stillair.local.state import snapshot
from stillair.local.state.entries import Entry, Kind
from stillair.local.state.saved import SNAPSHOT
from stillair.local.state.snapshot import StackNames
from tests.local.state.support import remembering

DAG = """
with DAG("d"):
    a, b, c = (task(task_id=name)(lambda: print("done") or 1)() for name in "abc")
    a >> b >> c
"""
WRITES = 2_000


def enlarged(entries, run_id, runs, megabytes):
    logs, number, logged = [each for each in entries if each.key[0] == Kind.LOG], 0, 0
    own = [each for each in entries if each.key[0] == Kind.ITEM and run_id in "".join(each.key)]
    yield from (each for each in entries if each not in logs and each not in own)
    for run in range(runs):
        for key, facts, _ in own:
            key, facts = json.loads(json.dumps([key, facts]).replace(run_id, f"run{run}"))
            yield Entry(tuple(key), facts)
        for _, facts, content in logs if logged < KEPT_CHARACTERS else ():
            number, logged = number + 1, logged + len(content)
            yield Entry((Kind.LOG, str(number)), facts, content)
    for name in range(megabytes):
        facts = {"modified_at": "2026-03-01T00:00:00+00:00", "etag": "0" * 32}
        yield Entry((Kind.OBJECT, "mine", str(name)), facts, os.urandom(2**20))


def main(folder, runs, megabytes):
    with remembering(folder) as lab:
        lab.publish(DAG)
        run_id = lab.run("d").run_id
    entries = enlarged(list(lab.saved.entries()), run_id, runs, megabytes)
    path = lab.saved.folder / SNAPSHOT
    snapshot.write(path, StackNames("stack", "bucket", "airflow", []), entries, snapshot.next_journal(path))
    began = time.process_time()
    with remembering(folder) as lab:
        lab.stack.wait_until_idle()
        started, saving = time.process_time(), []

        def timed(save=lab.stack._hub.save):
            before = time.thread_time()
            failure = save()
            saving.append(time.thread_time() - before)
            return failure

        lab.stack._hub.save, dynamodb = timed, lab.stack.runtime.client("dynamodb")
        for number in range(WRITES):
            item = {"pk": {"S": "STATE#x"}, "sk": {"S": str(number)}, "body": {"S": "x" * 600}}
            dynamodb.put_item(TableName=lab.stack.runtime.settings.table("partitions"), Item=item)
        stopping = time.process_time()
    print(
        f"{lab.stack.restored.runs:,} runs in a snapshot of {path.stat().st_size / 2**20:.0f} MB: "
        f"start {started - began:.1f} s, saving a write {sum(saving) / WRITES * 1e6:.0f} µs, "
        f"stop {time.process_time() - stopping:.1f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "dags"), *map(int, sys.argv[1:]))
