"""`stillair dev`, stopped or killed and started again."""

import json
import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.cli.test_dev import Dev
from tests.harness import stillair, write_dag
from tests.local.state.support import wait_until
from tests.local.state.test_remembering import NOTING, ran

CHAIN = """
with DAG("chain"):
    first = task(task_id="first")(lambda: note("first") or print("said") or 1)()
    task(task_id="second")(lambda given: hold("second") or [given, Variable.get("word")])(first)
"""
OTHER = 'with DAG("other"): EmptyOperator(task_id="t")'
LARGE_UPLOAD = """
import boto3
boto3.client("s3").create_bucket(Bucket="mine")
boto3.client("s3").put_object(Bucket="mine", Key="large", Body=bytes(3_000_000))
"""


@contextmanager
def running(dags, *options, **arguments):
    command = [sys.executable, "-m", "stillair", "dev", dags, "--json", *options]
    with (
        (shown := dags.parent / "shown").open("w") as file,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=file, **arguments) as process,
    ):
        try:
            line = process.stdout.readline()
            assert line, shown.read_text()
            dev = Dev(reach := json.loads(line))
            dev.process, dev.reach, dev.shown = process, reach, shown.read_text
            yield dev
        finally:
            process.terminate()


@pytest.mark.long
def test_a_run_finishes_after_a_kill_and_no_finished_task_runs_twice(tmp_path):
    dags = write_dag(tmp_path / "dags", NOTING.format(here=tmp_path) + CHAIN).parent
    with running(dags) as first:
        first.text("variables", "set", "word", "kept")
        run_id = first.ask("dags", "trigger", "chain")["run_id"]
        wait_until(lambda: "second" in ran(tmp_path))
        refused = stillair("dev", dags, "--fresh")
        first.process.kill()
    assert refused.returncode == 2 and first.reach["endpoint"] in refused.stderr
    (tmp_path / "go").touch()

    with running(dags) as second:
        # The first one's variables still work.
        run = first.ask("runs", "show", "chain", run_id, until=lambda run: run["state"] != "running")

        assert [(task["try_number"], task["return_value"]) for task in run["tasks"]] == [
            (1, 1),
            (1, [1, "kept"]),
        ]
        assert ran(tmp_path) == ["first", "second", "second"]
        assert "said" in first.text("tasks", "logs", "chain", run_id, "first")
        assert second.reach["restored"]["runs"] == 1 and "interrupted 1 task" in second.shown()
    assert second.process.returncode == 0


@pytest.mark.long
def test_options_and_changed_files_meet_the_saved_state(tmp_path):
    def listed(dev):
        return {dag["dag_id"]: dag["state"] for dag in dev.ask("dags", "list") if dag["state"] != "removed"}

    dags = write_dag(tmp_path / "shop/dags", OTHER + '\nwith DAG("one"): EmptyOperator(task_id="t")').parent
    (tmp_path / "shop/stillair.toml").write_text('name = "shop"\n[environments.dev]\n')
    write_dag(dags, 'with DAG("vanishing"): EmptyOperator(task_id="t")', "vanishing.py")
    with running(dags, "--pool", "narrow=3") as dev:
        dev.ask("dags", "pause", "other")
    with running(dags, "--no-execute") as dev:
        assert dev.reach["restored"] is None
        dev.ask("dags", "trigger", "one")
    with running(dags, "--dag", "one") as dev:
        assert listed(dev) == {"one": "active"}
    (dags / "vanishing.py").unlink()

    with running(dags.parent.rename(tmp_path / "moved") / "dags") as dev:
        assert listed(dev) == {"one": "active", "other": "paused"}
        assert dev.ask("runs", "list") == [] and "error" not in dev.shown()
        assert {pool["name"]: pool["slots"] for pool in dev.ask("pools", "list")}["narrow"] == 3


@pytest.mark.long
def test_dev_stops_when_it_cannot_save_and_leaves_damaged_state_alone(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    dags = write_dag(tmp_path / "dags", OTHER).parent
    with running(dags, preexec_fn=limit_files) as dev:
        upload = [sys.executable, "-c", LARGE_UPLOAD]
        assert subprocess.run(upload, env=dev.environment, capture_output=True, check=False).returncode == 1
        assert dev.process.wait() == 2 and "cannot save its state" in dev.shown()
    os.truncate(snapshot := Path(dev.reach["state_folder"], "state.backup"), 100)

    refused = stillair("dev", dags)

    assert refused.returncode == 2 and "state.backup is cut short" in refused.stderr
    with running(dags, "--fresh") as dev:
        assert dev.reach["restored"] is None and "was moved to" in dev.shown()
    assert [path.stat().st_size for path in snapshot.parents[1].glob("*.set-aside-*/state.backup")] == [100]
