"""The examples on the pages about writing DAGs load, and give the results that the pages claim."""

import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from stillair import partitions
from stillair.sdk.loading.files import load_file
from tests.harness import stillair_here
from tests.sdk.support import NOW

DOCS = Path(__file__).parents[2] / "docs"
HOW_TO = ("write-dags", "schedule", "wait", "connections", "long-tasks", "partitions", "send-events")
PAGES = [*(f"how-to/{page}" for page in HOW_TO), "reference/mappers", "reference/providers"]
# These need a provider or a stack. `tests/migration/` and `tests/producers/` run their like.
NOT_LOADED = ("MessageQueueTrigger", "stillair.send_event")


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (DOCS / f"{page}.md").read_text(encoding="utf-8"))


def block(page, language, words):
    (found,) = [each for each in blocks(page, language) if words in each]
    return found


def publish(lab, page, dag_id):
    (lab.folder / "dags.py").write_text(block(page, "python", f'"{dag_id}"'), encoding="utf-8")
    lab.publish()


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_load(tmp_path, page):
    sources = [each for each in blocks(page, "python") if not any(words in each for words in NOT_LOADED)]
    # A later example may use an earlier one's names.
    source = "\n".join(sources)
    (tmp_path / "dags.py").write_text(f"import airflow\n{source}", encoding="utf-8")

    loaded = load_file(tmp_path / "dags.py", tmp_path)

    assert sources
    assert [*loaded.report.errors, *loaded.report.warnings] == []
    assert sorted(loaded.dags) == sorted(re.findall(r'DAG\(\s*"(\w+)"', source))


@pytest.mark.parametrize(
    "page, dag_id, expected",
    [
        ("write-dags", "orders", {"report": "2026-03-01: 42"}),
        ("write-dags", "sizes", {"total": 170}),
        ("write-dags", "cluster", {"full": None, "delta": "loaded", "delete": "deleted cluster-1"}),
        ("wait", "arrival", {"load": "loaded s3://lake/orders"}),
    ],
)
def test_the_example_runs(lab, page, dag_id, expected):
    publish(lab, f"how-to/{page}", dag_id)

    run = lab.run(dag_id, NOW)

    assert run.state == "success"
    assert {each.task_id: each.return_value for each in run.tasks if each.task_id in expected} == expected


@pytest.mark.long
def test_the_release_is_approved(lab):
    publish(lab, "how-to/wait", "release")
    run_id = lab.run("release", NOW).run_id

    for line in block("how-to/wait", "sh", "hitl list").replace("RUN", run_id).splitlines():
        result = stillair_here(*line.split()[1:], env=lab.stack.environment)
        assert result.returncode == 0, result.stderr
    lab.settle()

    assert lab.results("release") == [(None, "deployed 1.4")]


def test_the_working_week_has_five_days():
    names = {}
    exec(block("reference/mappers", "python", "WorkingDays").replace("airflow.sdk", "stillair"), names)

    members = partitions.members(names["by_week"], "2024-03-11 (W11)")

    assert sorted(members) == [f"2024-03-{day}T00:00:00+00:00" for day in range(11, 16)]


@pytest.mark.long
def test_a_day_is_completed_and_corrected(lab, tmp_path):
    page = "how-to/partitions"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | lab.stack.environment | {"PATH": path, "PYTHONUTF8": "1"}

    def follow(words):
        # Some commands ask before they act.
        command = [
            "bash",
            "-eo",
            "pipefail",
            "-c",
            re.sub(r"(?m)^stillair", "stillair <<< y", block(page, "sh", words)),
        ]
        result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, check=False)
        assert result.returncode == 0, result.stderr.decode()
        lab.settle()
        return result.stdout.decode()

    def totals():
        return sorted(total for _, total in lab.results("daily_rollup"))

    publish(lab, page, "daily_rollup")
    (tmp_path / "dags").symlink_to(lab.folder)
    assert re.search(r"Members +23\b", follow("partitions preview"))

    follow("for hour in")
    assert blocks(page, "text")[0] in follow("partitions hourly_rides")
    assert "2026-03-02T07" in follow("why daily_report").rpartition("daily_report")[2]
    assert totals() == []

    follow("""--extra '{"rides": 10}'""")
    follow("""--extra '{"rides": 15}'""")
    assert totals() == [240]

    follow("partitions refresh")
    assert totals() == [240, 245]
    assert lab.results("daily_report") == [("2026-03-02", "Report for 2026-03-02")] * 2
    assert {run.partition_date for run in lab.runs()} == {datetime(2026, 3, 1, 23, tzinfo=UTC)}

    for words in ("partitions fire", "events rejected", "events replay"):
        follow(words)
    assert totals() == [0, 240, 245]
