import json

import pytest
from click.testing import CliRunner

from stillair.cli.main import main
from tests.harness import write_dag

DAGS = """
import os, signal, socket, struct

def note(word):
    with open(os.environ["NOTES"], "a") as file:
        print(word, file=file)

with DAG("d", schedule=CronDataIntervalTimetable("0 0 * * *", "UTC"), start_date=datetime(2020, 1, 1),
         catchup=True, params={"rows": Param(1, type="integer")}):
    @task
    def first():
        note("first")

    @task(pool="scarce", pool_slots=500, queue="heavy", depends_on_past=True, outlets=[Asset("out")])
    def middle(params, data_interval_end, outlet_events):
        note("middle")
        print("at \\x1b[2Jwork")
        outlet_events[Asset("out")].extra = {"rows": params["rows"]}
        return data_interval_end.isoformat()

    @task(retries=3, retry_delay=timedelta(0))
    def last():
        note("last")
        raise ValueError("no good")

    @task
    def fatal(ti):
        with socket.socket(fileno=os.dup(ti.services._relay.fileno())) as relay:
            pid, *_ = struct.unpack("3i", relay.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        worker = os.getsid(pid)
        assert worker != os.getsid(0)
        os.kill(worker, signal.SIGKILL)

    first() >> middle() >> last() >> fatal()

by_day = PartitionedAssetTimetable(Asset("out"), default_partition_mapper=StartOfDayMapper())
with DAG("daily", schedule=by_day):
    @task(outlets=[Asset("rolled")])
    def roll(dag_run):
        note("roll")
        return dag_run.partition_date.isoformat()

    roll()
"""

MAPPED = """
with DAG("mapped"):
    @task
    def echo(word):
        note(word)
        return [word]

    echo.override(task_id="fed").expand(word=echo.expand(word=["a", "b", "c"]))
"""

SENSORS = """
with DAG("sensing"):
    @task.sensor(poke_interval=0.05)
    def third_time():
        note("poke")
        return len(open(os.environ["NOTES"]).readlines()) == 3

    third_time()
    third_time.override(task_id="rescheduled", mode="reschedule")()
"""


@pytest.fixture
def attempt(tmp_path):
    """Gives the command's result, and what task code noted."""

    def attempt(*arguments, more=""):
        notes = tmp_path / "notes"
        notes.write_text("")
        file = write_dag(tmp_path / "dags", DAGS + more)
        result = CliRunner().invoke(
            main, ["tasks", "test", str(file), *arguments], env={"NOTES": str(notes)}, catch_exceptions=False
        )
        return result, notes.read_text().split()

    return attempt


def test_only_that_task_runs_whatever_its_upstreams_and_limits(attempt):
    result, notes = attempt("d", "middle", "2099-03-02", "--conf", '{"rows": 7}', "--json")

    verdict = json.loads(result.stdout)
    assert (result.exit_code, notes, verdict["state"]) == (0, ["middle"], "success")
    assert verdict["return_value"] == "2099-03-02T00:00:00+00:00"
    assert verdict["events"] == [{"asset": "out", "partition_key": None, "extra": {"rows": 7}, "aliases": []}]
    for said in ("\nat \\x1b[2Jwork\n", "moto", "upstream tasks do not run"):
        assert said in result.stderr


def test_a_failure_is_not_retried(attempt):
    result, notes = attempt("d", "last")

    assert (result.exit_code, notes) == (1, ["last"])
    assert result.stdout.split()[:2] == ["State", "failed"]
    assert "no good" in result.stdout


def test_a_worker_that_dies_is_a_failure(attempt):
    result, _ = attempt("d", "fatal")

    assert result.exit_code == 1
    assert "without a result" in result.stdout


def test_a_partition_key_gives_the_date_and_the_events_key(attempt):
    result, _ = attempt("daily", "roll", "--partition-key", "2026-03-01")

    assert '"2026-03-01T00:00:00+00:00"' in result.stdout
    assert result.stdout.split()[-2:] == ["rolled", "2026-03-01"]


def test_one_instance_of_a_mapped_task(attempt):
    result, notes = attempt("mapped", "echo", "--map-index", "1", "--json", more=MAPPED)

    assert (json.loads(result.stdout)["return_value"], notes) == (["b"], ["b"])


@pytest.mark.parametrize(
    ("task_id", "pokes", "state", "status"),
    [("third_time", 3, "success", 0), ("rescheduled", 1, "up_for_reschedule", 1)],
)
def test_a_sensor_pokes_until_it_would_leave_its_worker(attempt, task_id, pokes, state, status):
    result, notes = attempt("sensing", task_id, "--json", more=SENSORS)

    assert (len(notes), json.loads(result.stdout)["state"], result.exit_code) == (pokes, state, status)


@pytest.mark.parametrize(
    ("arguments", "more", "message"),
    [
        (["dailly", "roll"], "", "Did you mean 'daily'?"),
        (["d", "first"], "1 / 0", "Fix the errors above"),
        (["d", "midle"], "", "Did you mean 'middle'?"),
        (["d", "first", "--conf", '{"rows": "many"}'], "", "rows"),
        (["d", "first", "--map-index", "0"], "", "is not mapped"),
        (["mapped", "echo"], MAPPED, "from 0 to 2"),
        (["mapped", "fed", "--map-index", "0"], MAPPED, "over the result of 'echo'"),
    ],
    ids=["dag", "file", "task", "conf", "unmapped", "no index", "fed"],
)
def test_what_cannot_be_run_is_refused_first(attempt, arguments, more, message):
    result, notes = attempt(*arguments, more=more)

    assert (result.exit_code, notes, result.stdout) == (2, [], "")
    assert message in result.stderr.splitlines()[-1]
