"""The commands that need no stack."""

import json
import os
from collections import defaultdict

import pytest
from click.testing import CliRunner

from stillair.cli.main import main
from stillair.runtime import Runtime
from stillair.worker.parsing import parse_files
from tests.conformance import vectors
from tests.harness import PRELUDE, stillair, write_dag

TWO_TASKS = 'with DAG("{}"): EmptyOperator(task_id="é") >> EmptyOperator(task_id="b", sla=timedelta(1))\n'


def test_check_lists_tasks_and_reports_each_fault_with_file_and_line(tmp_path):
    write_dag(tmp_path, TWO_TASKS.format("good"), "team/good.py")
    write_dag(tmp_path, TWO_TASKS.format("good"), "team/twin.py")
    write_dag(tmp_path, "\nraise RuntimeError('no config')", "bad.py")
    (tmp_path / "script.py").write_text("raise SystemExit('not a DAG file')")
    write_dag(tmp_path, "raise SystemExit('hidden')", ".ipynb_checkpoints/copy.py")

    result = stillair("dags", "check", tmp_path, "--json")

    report = json.loads(result.stdout)
    tasks = [{"task_id": "é", "upstream": []}, {"task_id": "b", "upstream": ["é"]}]
    assert report["dags"] == [{"dag_id": "good", "file": "team/good.py", "tasks": tasks}]
    assert [(error["file"], error["line"]) for error in report["errors"]] == [
        ("bad.py", 4),
        ("team/twin.py", 3),
    ]
    assert "sla" in report["warnings"][0]["message"]
    assert result.returncode == 1


def test_a_file_as_people_save_it_loads_or_is_reported(tmp_path):
    for name, encoding in {"bom": "utf-8-sig", "wide": "utf-16", "legacy": "cp1252"}.items():
        text = (PRELUDE + TWO_TASKS.format(name)).replace("\n", "\r\n")
        (tmp_path / f"{name}.py").write_bytes(text.encode(encoding))

    report = json.loads(stillair("dags", "check", tmp_path, "--json").stdout)

    assert [dag["dag_id"] for dag in report["dags"]] == ["bom"]
    assert [(error["file"], "UTF-8" in error["message"]) for error in report["errors"]] == [
        ("legacy.py", True),
        ("wide.py", True),
    ]


@pytest.mark.long
def test_a_file_that_hangs_stops_no_other(tmp_path):
    write_dag(tmp_path, "while True: pass", "hangs.py")
    write_dag(tmp_path, TWO_TASKS.format("good"), "good.py")

    hangs, good = parse_files(Runtime(), tmp_path, ["hangs.py", "good.py"], has_stack=False, seconds=3)

    assert "took over 3 s" in hangs.errors[0].message
    assert good.dags[0].serialized.dag_id == "good"


def test_a_folder_past_the_size_limit_is_refused_without_being_read(tmp_path):
    with (tmp_path / "data.parquet").open("wb") as sparse:
        sparse.truncate(10 * 2**30)
    result = stillair("dags", "check", tmp_path)
    assert (result.returncode, "data.parquet" in result.stderr) == (2, True)


def test_next_previews_each_schedule(tmp_path):
    source = """
    none = DAG("none", schedule=None)
    quarters = DAG("quarters", schedule="@quarterly", start_date=datetime(2026, 2, 1), catchup=True)
    """
    result = stillair(
        "dags", "next", write_dag(tmp_path, source), "--now", "2027-01-01", "--count", 2, "--json"
    )

    preview = json.loads(result.stdout)
    assert preview["none"] == []
    assert [run["run_after"] for run in preview["quarters"]] == [
        f"2026-0{m}-01T00:00:00+00:00" for m in (4, 7)
    ]


@pytest.mark.long
def test_next_gives_every_recorded_schedule(tmp_path):
    by_now = defaultdict(list)
    for case in vectors("schedules"):
        by_now[case["now"]].append(case)
    for now, cases in by_now.items():
        lines = [
            "import pendulum",
            "from dateutil.relativedelta import relativedelta",
            "def at(text, zone): return text and pendulum.parse(text).in_timezone(zone)",
        ]
        for number, case in enumerate(cases):
            dates = ", ".join(
                f"{end}=at({case[end]!r}, {case['timezone']!r})" for end in ("start_date", "end_date")
            )
            arguments = f"schedule={case['schedule']}, {dates}, catchup={case['catchup']}"
            lines.append(f"d{number} = DAG('d{number}', {arguments})")
        path = write_dag(tmp_path, "\n".join(lines))

        result = CliRunner().invoke(main, ["dags", "next", str(path), "--now", now, "--count", "8", "--json"])

        assert json.loads(result.stdout) == {f"d{number}": case["runs"] for number, case in enumerate(cases)}


def test_a_stack_that_cannot_be_reached_is_one_sentence(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    result = stillair("runs", "list")
    assert (result.returncode, result.stderr.count("\n"), "credentials" in result.stderr) == (2, 1, True)


def test_files_load_in_utc_whatever_the_zone_of_the_machine_that_publishes(tmp_path):
    source = 'import pendulum\ndag = DAG("d", schedule="0 6 * * *", start_date=pendulum.today())'
    variables = os.environ | {"TZ": "Asia/Tokyo"}
    result = stillair("dags", "next", write_dag(tmp_path, source), "--count", 1, "--json", env=variables)
    assert "T06:00:00" in json.loads(result.stdout)["d"][0]["run_after"]
