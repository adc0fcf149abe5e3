"""`stillair backfill`, and the commands on its page."""

import json
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from stillair.cli.commands.backfill import backfill
from stillair.errors import StillairError
from tests.harness import stillair_here

PAGE = Path(__file__).parents[2] / "docs" / "how-to/schedule.md"
SALES = """
with DAG("sales", schedule="@daily", start_date=datetime(2200, 1, 1)):
    PythonOperator(task_id="t", python_callable=lambda ds, dag_run: 1 / (ds != dag_run.conf.get("bad")))
"""
CREATE = "create --dag-id sales --from-date 2025-01-01 --to-date"


@pytest.fixture
def cli(lab):
    lab.publish(SALES)

    def run(line, answer=None, exit_code=0):
        result = CliRunner().invoke(
            backfill, shlex.split(line), input=answer, env=lab.stack.environment, catch_exceptions=False
        )
        assert result.exit_code == exit_code, result.output
        return result

    return run


@pytest.mark.long
def test_the_commands_on_the_page_run(lab, cli):
    lines = re.findall(r"^stillair backfill (.*)", PAGE.read_text(), re.MULTILINE)
    dry_run, _, shown, _, cancelled, listed = (cli(line).stdout for line in lines)
    lab.settle()

    assert "7 to create, 0 to redo, 0 to pass over." in dry_run
    assert re.search(r"Succeeded +7", shown)
    assert re.search(r"Planned +365", cancelled)
    assert re.search(r"1 +sales +success .* 7 succeeded", listed)
    assert [each["state"] for each in json.loads(cli("list --json").stdout)] == ["cancelled", "success"]


@pytest.mark.long
def test_a_redo_is_shown_and_waits_for_a_yes(lab, cli):
    conf = """--dag-run-conf '{"bad": "2025-01-02"}'"""
    first = json.loads(cli(f"{CREATE} 2025-01-02 {conf} --follow --json", exit_code=1).stdout)
    assert (first["state"], first["succeeded"], first["failed"]) == ("failed", 1, 1)
    redo = f"{CREATE} 2025-01-03 --json --reprocess-behavior"

    def actions(behavior):
        return [each["action"] for each in json.loads(cli(f"{redo} {behavior} --dry-run").stdout)]

    assert actions("failed") == ["pass_over", "redo", "create"]
    assert actions("all") == ["redo", "redo", "create"]
    refused = cli(f"{redo} failed", answer="n\n", exit_code=1)
    assert "backfill__2025-01-02T00:00:00+00:00 (failed)" in refused.stderr
    assert len(lab.runs()) == 2

    cli(f"""{redo} failed --dag-run-conf '{{"bad": null}}'""", answer="y\n")
    second = json.loads(cli("show 2 --follow --json").stdout)
    counts = ("planned", "created", "redone", "passed_over", "succeeded", "failed", "active")
    assert [second[name] for name in counts] == [3, 1, 1, 1, 2, 0, 0]


@pytest.mark.long
def test_cancel_asks_first_and_refuses_what_has_ended_or_never_was(lab, cli):
    lab.stack.drop_messages = lambda queue, body: queue != "wake"
    cli(f"{CREATE} 2025-01-09 --max-active-runs 2")
    lab.stack.wait_until_idle()

    assert "fail its 2 unfinished runs" in cli("cancel 1", answer="n\n", exit_code=1).stderr
    assert json.loads(cli("show 1 --json").stdout)["state"] == "running"
    assert json.loads(cli("cancel 1 --yes --json").stdout)["state"] == "cancelling"
    assert json.loads(cli("show 1 --follow --json", exit_code=1).stdout)["state"] == "cancelled"
    cli(f"{CREATE} 2025-01-02 --follow")
    for line, reason in [
        ("cancel 2", "has ended"),
        ("show 3", "no backfill 3"),
        (f"{CREATE} soon", "'soon'"),
    ]:
        with pytest.raises(StillairError, match=reason):
            cli(line)


@pytest.mark.long
def test_a_backfill_a_trigger_and_a_clear_say_that_the_last_edit_did_not_load(lab):
    lines = ("dags trigger sales", "tasks clear sales --dry-run", f"backfill {CREATE} 2025-01-01 --dry-run")
    for more in ("", "import absent_library"):
        lab.publish(SALES + more, allow_errors=True)
        for line in lines:
            result = stillair_here(*line.split(), env=lab.stack.environment)
            assert (result.returncode, "did not load" in result.stderr) == (0, bool(more)), result.stderr
