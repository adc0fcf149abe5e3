"""DAGs are moved from a real Airflow while it schedules them. Both sides' tasks write to one journal."""

import json
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from stillair.operations.cutover.copying import IMPORTED
from stillair.operations.dags.state import read_head
from tests.harness import states_of, stillair_here, tasks_of
from tests.migration.serving import USER, Airflow, wait_for

MINUTE = timedelta(minutes=1)
IMPORTS = {
    2: """
from airflow import DAG
from airflow.decorators import task
EVERY_MINUTE, DATE = {"schedule_interval": "* * * * *"}, "execution_date"
""",
    3: """
from airflow.sdk import DAG, CronPartitionTimetable, task
EVERY_MINUTE, DATE = {"schedule": "* * * * *", "catchup": True}, "logical_date"
""",
}
DAGS = """
import json
from datetime import datetime, timedelta
from pathlib import Path

HERE, START = Path({here!r}), datetime.fromisoformat({start!r})

def note(dag_id, **entry):
    with open(HERE / dag_id, "a") as journal:
        journal.write(json.dumps(entry, default=lambda time: time.isoformat()) + "\\n")

EVERY_MINUTE["is_paused_upon_creation"] = True

with DAG("steady", start_date=START, max_active_runs=1, **EVERY_MINUTE):
    @task(depends_on_past=True)
    def count(**context):
        total = (context["ti"].xcom_pull(task_ids="count", include_prior_dates=True) or 0)
        total = (total if isinstance(total, int) else max(total)) + 1
        note(
            "steady",
            total=total,
            date=context[DATE],
            started=context["dag_run"].start_date,
            interval_start=context["data_interval_start"],
            prev_started=context["prev_start_date_success"] or None,
            prev_interval_start=context["prev_data_interval_start_success"] or None,
        )
        return total
    count()

END = START + timedelta(minutes=2)
with DAG("stuck", start_date=START, end_date=END, max_active_runs=1, **EVERY_MINUTE):
    @task
    def listed(logical_date=None):
        note("stuck", task="listed", date=logical_date)
        return ["a", "b"]

    @task(depends_on_past=True)
    def load(name, logical_date=None):
        assert name == "a" or (HERE / "fixed").exists()
        note("stuck", task=name, date=logical_date)
    load.expand(name=listed())

with DAG("resting", start_date=START, **EVERY_MINUTE):
    task(lambda: None, task_id="nothing")()
"""
PARTITIONED = """
by_minute = CronPartitionTimetable("* * * * *", timezone="UTC", run_offset=-1)
with DAG("keyed", schedule=by_minute, start_date=START, catchup=True, is_paused_upon_creation=True):
    @task
    def keyed(dag_run=None):
        note("keyed", date=dag_run.partition_key + "+00:00")
    keyed()
"""


class Move:
    def __init__(self, airflow, lab):
        self.airflow, self.lab = airflow, lab
        self.password = {"STILLAIR_AIRFLOW_USERNAME": USER, "STILLAIR_AIRFLOW_PASSWORD": airflow.password}

    def command(self, *words, **variables):
        return stillair_here(*words, env=self.lab.stack.environment | (variables or self.password))

    def cutover(self, *words, **variables):
        done = self.command("cutover", self.airflow.url, "--json", "--runs", 2, *words, **variables)
        assert done.returncode in (0, 1), done.stderr
        report = {dag["dag_id"]: dag for dag in json.loads(done.stdout)["dags"]}
        assert [dag["error"] for dag in report.values() if dag["error"]] == []
        return report

    def switch(self, dag_id, *words, **variables):
        """As a person would, repeats it until Airflow is between runs."""
        words = "--switch", "--dag", dag_id, *words
        wait_for(lambda: self.cutover(*words, **variables)[dag_id]["scheduled_by"] == "stillair")

    def journal(self, dag_id):
        path = self.airflow.home / dag_id
        return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def times(journal, name):
    return [entry[name] and datetime.fromisoformat(entry[name]) for entry in journal]


def is_each_minute_once(dates, first):
    return sorted(dates) == [first + number * MINUTE for number in range(len(dates))]


@pytest.mark.parametrize("major", [2, 3])
def test_dags_move_in_mid_schedule(major, lab, tmp_path):
    airflow = Airflow(major, tmp_path / "airflow")
    start = datetime.now(UTC).replace(second=0, microsecond=0) - 3 * MINUTE
    source = IMPORTS[major] + DAGS.format(here=str(airflow.home), start=start.isoformat())
    (airflow.dags / "moved.py").write_text(source + PARTITIONED * (major == 3))
    active, move = ["steady", "stuck", *["keyed"] * (major == 3)], Move(airflow, lab)
    (lab.folder / "moved.py").write_bytes((airflow.dags / "moved.py").read_bytes())
    assert move.command("dags", "publish", lab.folder, "--written-for", major).returncode == 0

    with airflow.serving():
        for dag_id in active:
            wait_for(lambda: airflow.call(f"dags/{dag_id}", {"is_paused": False}, "PATCH"))  # noqa: B023
        wrong = move.command(
            "cutover", airflow.url, **move.password | {"STILLAIR_AIRFLOW_PASSWORD": "hunter2"}
        )
        assert (
            wrong.returncode == 2
            and "credentials are wrong" in wrong.stderr
            and "hunter2" not in wrong.stderr
        )
        # The second run of `stuck` has begun, and waits for the first's failed task.
        wait_for(lambda: len(move.journal("steady")) >= 3 and len(move.journal("stuck")) >= 3)

        assert move.cutover("--switch", "--dry-run")["steady"]["imported"] and lab.runs() == []
        copied = move.cutover()
        assert [copied[dag_id]["scheduled_by"] for dag_id in active] == ["airflow"] * len(active)
        assert "unfinished in Airflow" in copied["stuck"]["obstacles"][0]
        so_far = len(move.journal("steady"))
        wait_for(lambda: len(move.journal("steady")) > so_far)

        ready = {"STILLAIR_AIRFLOW_SESSION": airflow.session()} if major == 2 else {}
        move.switch("steady", **ready or {"STILLAIR_AIRFLOW_TOKEN": airflow.token()})
        move.switch("stuck", "--take-over-runs")
        if major == 3:
            move.switch("keyed")
        by_airflow = airflow.call("dags/steady/dagRuns")["total_entries"]
        lab.pass_minutes(3)
        repeat = move.cutover("--switch")
        assert [(dag["imported"], dag["obstacles"], dag["warnings"]) for dag in repeat.values()] == [
            (0, [], [])
        ] * len(repeat)
        assert all(dag["is_paused"] for dag in airflow.call("dags")["dags"])
        assert airflow.call("dags/steady/dagRuns")["total_entries"] == by_airflow

    steady = move.journal("steady")
    assert len(steady) >= by_airflow + 3 and is_each_minute_once(times(steady, "date"), start)
    assert [entry["total"] for entry in steady] == list(range(1, len(steady) + 1))
    for name in ("started", "interval_start"):
        assert times(steady, f"prev_{name}")[by_airflow:] == times(steady, name)[by_airflow - 1 : -1]
    assert read_head(lab.store, "resting").is_paused and lab.runs("resting") == []
    if major == 3:
        keyed = times(move.journal("keyed"), "date")
        assert is_each_minute_once(keyed, start - MINUTE) and max(keyed) > datetime.now(UTC)

    failed, held = lab.runs("stuck")
    assert (failed.state, held.state) == ("failed", "running")
    assert f"load[1] of the run before, {failed.run_id}, has not succeeded" in tasks_of(held)["load"].reason
    (airflow.home / "fixed").touch()
    assert move.command("tasks", "clear", "stuck", "--only-failed", "--yes").returncode == 0
    lab.pass_minutes(2)
    assert [states_of(run) for run in lab.runs("stuck")] == [{"listed": "success", "load": "success"}] * 3
    for name in ("listed", "a", "b"):
        dates = times([entry for entry in move.journal("stuck") if entry["task"] == name], "date")
        assert dates == [start + number * MINUTE for number in range(3)]


WAITING = {
    2: """
from airflow import DAG, Dataset as Asset
from airflow.decorators import task
from datetime import datetime
PLAIN = {"start_date": datetime(2026, 1, 1), "catchup": False, "is_paused_upon_creation": False}
""",
    3: """
from airflow.sdk import *
PLAIN = {"is_paused_upon_creation": False}
""",
}
CONSUMERS = """
A, B = Asset("s3://lake/a"), Asset("b")

@task
def seen(**context):
    by_asset = context.get("triggering_asset_events") or context["triggering_dataset_events"]
    return sorted({each.extra["n"] for events in by_asset.values() for each in events})

def producer(dag_id, asset, schedule=None):
    with DAG(dag_id, schedule=schedule, **PLAIN):
        @task(outlets=[asset])
        def emit(dag_run=None, outlet_events=None):
            outlet_events[asset].extra = {"n": dag_run.conf["n"]}
        emit()

producer("emits_a", A)
producer("emits_b", B)
for dag_id, schedule in (("both", A & B), ("eager", [A])):
    with DAG(dag_id, schedule=schedule, **PLAIN):
        seen()
"""
ROLLUP = """
REGIONS = Asset("regions")
producer("emits_region", REGIONS, PartitionedAtRuntime())
both = RollupMapper(upstream_mapper=FixedKeyMapper("all"), window=SegmentWindow(["eu", "us"]))
by_region = PartitionedAssetTimetable(assets=REGIONS, default_partition_mapper=both)
with DAG("rollup", schedule=by_region, **PLAIN):
    seen()
"""


@pytest.mark.parametrize("major", [2, 3])
def test_consumers_move_with_the_events_that_they_have_yet_to_take(major, lab, tmp_path):
    airflow, has_keys = Airflow(major, tmp_path / "airflow"), major == 3
    move = Move(airflow, lab)
    for folder in (airflow.dags, lab.folder):
        (folder / "waiting.py").write_text(WAITING[major] + CONSUMERS + ROLLUP * has_keys)
    assert move.command("dags", "publish", lab.folder, "--written-for", major).returncode == 0

    def successes(dag_id):
        return airflow.call(f"dags/{dag_id}/dagRuns?state=success")["total_entries"]

    def emit(dag_id, *numbers, **key):
        before = wait_for(lambda: [successes(dag_id)])[0]
        for number in numbers:
            body = {"conf": {"n": number}, **({"logical_date": None} if major == 3 else {}), **key}
            wait_for(partial(airflow.call, f"dags/{dag_id}/dagRuns", body))
        wait_for(lambda: successes(dag_id) == before + len(numbers))

    with airflow.serving():
        emit("emits_a", 1)
        emit("emits_b", 2)
        wait_for(lambda: successes("both"))
        emit("emits_a", 3, 4, 5, 6)
        if has_keys:
            emit("emits_region", 1, partition_key="eu")
            emit("emits_region", 2, partition_key="us")
            wait_for(lambda: successes("rollup"))
            emit("emits_region", 3, partition_key="eu")
        wait_for(lambda: move.cutover()["eager"]["waiting"] == [])

        planned = move.cutover("--switch", "--dry-run")
        assert planned["both"]["waiting"] == [{"partition_key": None, "events": {"s3://lake/a": 4}}]
        assert lab.waiting() == {}
        wait_for(lambda: {dag["scheduled_by"] for dag in move.cutover("--switch").values()} == {"stillair"})
        repeat = move.cutover("--switch").values()
        assert [(dag["imported_events"], dag["warnings"]) for dag in repeat] == [(0, [])] * len(repeat)

    def new_results(dag_id):
        return [run.tasks[0].return_value for run in lab.runs(dag_id) if run.reason != IMPORTED]

    lab.settle()
    assert lab.waiting() == {("both", None): {"b": []}} | (
        {("rollup", "all"): {"regions": ["us"]}} if has_keys else {}
    )
    lab.run("emits_b", n=7)
    assert (new_results("both"), new_results("eager")) == ([[3, 4, 5, 6, 7]], [])
    if has_keys:
        lab.send("regions", "us", extra={"n": 4})
        assert new_results("rollup") == [[3, 4]]
