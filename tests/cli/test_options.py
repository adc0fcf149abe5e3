"""Airflow's options, through the commands and the API."""

import json
from datetime import UTC, datetime
from pathlib import Path

from stillair.deploy.reading import parse_settings
from stillair.operations.dags.state import read_head
from stillair.operations.publishing.definitions import Sending, send_definition
from tests.harness import stillair_here, write_dag
from tests.operating import PATIENCE_SECONDS

PROJECT = """
name = "shop"
[environments.dev]
variables = { AIRFLOW__CORE__DEFAULT_TASK_RETRIES = "1" }
[dags.config]
core.default_timezone = "America/New_York"
"""
DAGS = """
with DAG("morning", schedule="0 6 * * *", start_date=datetime(2026, 3, 7), catchup=True):
    @task
    def second_try(ti=None, dag=None):
        assert ti.try_number == 2
        return dag.timezone.name, dag.owner
    second_try()
"""
DOCUMENT = b"sent:\n  schedule: 0 6 * * *\n  tasks:\n    t:\n      operator: stillair.EmptyOperator\n"


def test_the_scheduler_and_the_worker_follow_the_options(tmp_path, monkeypatch):
    (tmp_path / "stillair.toml").write_text(PROJECT)
    monkeypatch.setenv("AIRFLOW__OPERATORS__DEFAULT_OWNER", "ann")

    result = stillair_here("run", write_dag(tmp_path / "dags", DAGS), "--from", "2026-03-08T12:00Z", "--json")

    runs = json.loads(result.stdout)["runs"]
    assert [run["run_after"] for run in runs] == ["2026-03-07T11:00:00+00:00", "2026-03-08T10:00:00+00:00"]
    assert [run["tasks"][0]["return_value"] for run in runs] == [["America/New_York", "ann"]] * 2


def test_a_document_that_is_sent_to_the_api_follows_the_deployed_options(new_lab):
    lab = new_lab(
        stage=parse_settings(PROJECT, Path()).stages["dev"], start_at=datetime(2026, 2, 1, tzinfo=UTC)
    )

    send_definition(lab.store, Sending("sent", DOCUMENT), PATIENCE_SECONDS)

    dag = lab.store.dag(read_head(lab.store, "sent").version.dag_hash)
    assert (dag.timezone, dag.tasks[0].retry.retries) == ("America/New_York", 1)


def test_with_an_option_that_is_not_supported_nothing_is_ready_and_nothing_goes_on(tmp_path):
    (tmp_path / "stillair.toml").write_text(f"{PROJECT}core.multi_team = true")
    write_dag(tmp_path / "dags", DAGS)

    checked = stillair_here("dags", "check", tmp_path / "dags", "--json")
    previewed = stillair_here("dags", "next", tmp_path / "dags")

    report = json.loads(checked.stdout)
    assert (checked.returncode, report["summary"]["ready"], len(report["dags"])) == (1, 0, 1)
    assert "core.multi_team" in report["errors"][0]["message"]
    assert (previewed.returncode, previewed.stdout, "core.multi_team" in previewed.stderr) == (2, "", True)
