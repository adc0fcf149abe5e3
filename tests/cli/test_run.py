import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.harness import stillair, stillair_here, write_dag

DEMO = Path(__file__).parents[2] / "examples" / "demo"
ECHO = """
print("noise while loading")
@task
def echo(dag_run=None, triggering_asset_events=None):
    print("noise in a task")
    return dag_run.conf or [event.extra for event in triggering_asset_events[Asset("a")]]
with DAG("by_hand", schedule=None, params={"n": Param(1, type="integer")}): echo()
with DAG("by_event", schedule=Asset("a")): echo()
"""


def run(tmp_path, source, script=None, *arguments, command=stillair_here):
    write_dag(tmp_path / "dags", source)
    if script is not None:
        (tmp_path / "input.json").write_bytes(
            script if isinstance(script, bytes) else json.dumps(script).encode()
        )
        arguments = ("--input", tmp_path / "input.json", *arguments)
    return command("run", tmp_path / "dags", "--json", *arguments)


def returned(result):
    return [(each["dag_id"], each["tasks"][-1]["return_value"]) for each in json.loads(result.stdout)["runs"]]


@pytest.mark.long
def test_the_demo_rolls_a_day_up_fans_it_out_and_shows_the_day_that_waits():
    result = stillair("run", DEMO / "dags", "--input", DEMO / "input.json")

    assert result.returncode == 0, result.stderr
    assert result.stdout.count("2026-02-28T23:00:00Z") == 4
    assert "2026-03-01|museum" in result.stdout
    assert "2026-03-02T07, 2026-03-02T08, 2026-03-02T19" in result.stdout
    assert "moto" in result.stderr


@pytest.mark.long
@pytest.mark.sweep
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_input_file_as_windows_saves_it(tmp_path, encoding):
    script = {
        "trigger": [{"dag_id": "by_hand", "conf": {"é": 1}}],
        "events": [{"asset": "a", "extra": {"ü": 2}}],
    }
    text = json.dumps(script, indent=2, ensure_ascii=False).replace("\n", "\r\n")

    result = run(tmp_path, ECHO, text.encode(encoding), command=stillair)

    assert returned(result) == [("by_hand", {"é": 1}), ("by_event", [{"ü": 2}])]
    assert "noise in a task" in result.stderr


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (b'{"events": [\n{"asset": "a"},\n]}', "line 3"),
        ('{"events": [{"asset": "é"}]}'.encode("cp1252"), "UTF-8"),
        (b"", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        ([], "JSON object"),
        ({"triggers": []}, "triggers: no such field"),
        ({"trigger": [{"dag_id": "by_hnad"}]}, "Did you mean 'by_hand'"),
        ({"trigger": [{"dag_id": "by_hand", "logical_date": "1 March"}]}, "trigger.0.logical_date"),
        ({"trigger": [{"dag_id": "by_hand", "conf": {"n": "one"}}]}, "'n'"),
        (
            b'{"events": [{"asset": "a", "extra": {"n": 0.1234567890123456789012}}]}',
            "['extra']['n'] is 0.",
        ),
        (b'{"events": [{"asset": "a"}], "events": []}', "['events'] is given twice"),
        (b'{"trigger": [{"dag_id": "by_hand", "conf": {"x": NaN}}]}', "['x'] is NaN"),
        ({"events": [{"asset": "x" * 2_000_000}]}, "Event 1"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_unusable_input_exits_with_2_before_anything_runs(tmp_path, script, words):
    result = run(tmp_path, ECHO, script)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
    assert "Traceback" not in result.stderr


def test_input_events_that_a_consumer_ignores_or_that_are_rejected_are_told(tmp_path):
    events = [{"asset": "a", "partition_key": "k"}, {"asset": "a", "extra": {"n": float("nan")}}]

    result = run(tmp_path, ECHO, {"events": events})

    assert returned(result) == []
    assert "is NaN" in json.loads(result.stdout)["rejected"][0]["reason"]
    (warning,) = (line for line in result.stderr.splitlines() if line.startswith("warning dags.py"))
    assert "by_event" in warning and "partition key" in warning


def test_the_clock_starts_at_from_jumps_over_retries_and_goes_on_only_to_until(tmp_path):
    source = """
    with DAG("d", schedule="0 */6 * * *", start_date=datetime(2030, 1, 1)):
        @task(retries=1, retry_delay=timedelta(hours=2))
        def hour(ti=None):
            assert ti.try_number == 2
            return datetime.now().astimezone(__import__("datetime").UTC).hour
        hour()
    """
    assert returned(run(tmp_path, source, None, "--from", "2030-01-01T01:00")) == [("d", 3)]
    until = ("--from", "2030-01-01T01:00", "--until", "2030-01-01T12:00Z")
    assert returned(run(tmp_path, source, None, *until)) == [("d", 3), ("d", 8), ("d", 14)]


def test_dag_picks_and_no_execute_schedules_without_running_bodies(tmp_path):
    source = f"""
    a, b = Asset("a"), Asset("b")
    for name, schedule, outlets in [("first", None, [a]), ("second", a, [b]), ("third", b, [])]:
        with DAG(name, schedule=schedule):
            BashOperator(task_id="t", bash_command="touch {tmp_path}/ran", outlets=outlets)
    """
    script = {"trigger": [{"dag_id": "first"}, {"dag_id": "third"}]}

    result = run(tmp_path, source, script, "--no-execute", "--dag", "first", "--dag", "second")

    assert (result.returncode, returned(result)) == (0, [("first", None), ("second", None)])
    assert not (tmp_path / "ran").exists()


@pytest.mark.long
def test_a_broken_file_fails_the_command_but_the_others_run(tmp_path):
    write_dag(tmp_path / "dags", "1 / 0", "broken.py")

    result = run(
        tmp_path,
        ECHO,
        {"events": [{"asset": "a"}, {"asset": "nobody", "partition_key": "k"}]},
        command=stillair,
    )

    report = json.loads(result.stdout)
    assert (result.returncode, returned(result)) == (1, [("by_event", [{}])])
    assert report["errors"][0]["message"].startswith("broken.py, line 3: ZeroDivisionError")
    assert [(each["dag_id"], each["asset"], each["partition_key"]) for each in report["rejected"]] == [
        (None, "nobody", "k")
    ]


def test_a_run_that_can_never_finish_ends_the_command_with_its_reason(tmp_path):
    source = """
    import boto3
    @task
    def remove_the_next_queue():
        sqs = boto3.client("sqs")
        sqs.delete_queue(QueueUrl=sqs.get_queue_url(QueueName="stillair-local-tasks-gone")["QueueUrl"])
    with DAG("d", schedule=None):
        remove_the_next_queue() >> BashOperator(task_id="t", bash_command="true", queue="gone")
    """
    result = run(tmp_path, source, {"trigger": [{"dag_id": "d"}]})

    report = json.loads(result.stdout)
    assert (result.returncode, report["runs"][0]["state"]) == (1, "running")
    assert "'gone'" in report["runs"][0]["tasks"][1]["reason"]
    assert "cannot move on" in report["failures"][0]


def test_users_text_is_printed_as_text(tmp_path):
    write_dag(
        tmp_path,
        'with DAG("d", schedule=PartitionedAssetTimetable(assets=Asset("a"))): EmptyOperator(task_id="t")',
    )
    (tmp_path / "input.json").write_text(
        json.dumps({"events": [{"asset": "a", "partition_key": "[/b]\x1b[2J\n"}]})
    )

    result = stillair("run", tmp_path / "dags.py", "--input", tmp_path / "input.json")

    assert "[/b]\\x1b[2J\\n" in result.stdout
    assert "\x1b" not in result.stdout + result.stderr


@pytest.mark.long
def test_the_demo_explains_a_missing_hour_and_heals_a_correction():
    done = subprocess.run([sys.executable, DEMO / "tour.py"], capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr
    _, explained, _, stale, healed, _ = done.stdout.split("\n# ")[1:]
    assert "21 of the 24" in explained and "--partition-key 2026-03-02T19" in explained
    assert "2026-03-01T05" in stale and stale.count("2026-03-01|") == 3
    assert healed.count("success") == 4 and "stale" not in healed.rpartition("$ stillair")[2]


HISTORY = """
with DAG("daily", schedule="@daily", start_date=datetime(2026, 3, 1), catchup=True):
    EmptyOperator(task_id="t")
"""


@pytest.mark.long
@pytest.mark.sweep
@pytest.mark.parametrize(
    ("now", "answer", "flags", "runs"),
    [
        ("2026-03-06", "n", [], None),
        ("2026-03-06", "y", [], 6),
        ("2026-03-06", "", ["--yes"], 6),
        ("2026-03-05", "", [], 5),
    ],
)
def test_at_a_terminal_it_asks_before_more_than_a_few_past_runs(tmp_path, now, answer, flags, runs):
    ours, terminal = pty.openpty()
    os.write(ours, f"{answer}\n".encode())
    command = [
        sys.executable,
        "-m",
        "stillair",
        "run",
        write_dag(tmp_path, HISTORY),
        "--from",
        f"{now}T01:00",
    ]
    streams = {"stdin": terminal, "stderr": terminal, "stdout": subprocess.PIPE}

    with subprocess.Popen([*command, "--json", "--quiet", *flags], **streams) as process:
        os.close(terminal)
        shown = b""
        # Reading fails once the command has closed its end.
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
        printed = process.stdout.read()
    os.close(ours)

    assert (b"daily has 6 past runs due, from 2026-03-01." in shown) == bool(answer)
    assert process.returncode == (0 if runs else 1)
    assert (len(json.loads(printed)["runs"]) if printed else None) == runs
