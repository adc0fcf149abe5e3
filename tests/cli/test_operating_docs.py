import re
import shlex
from pathlib import Path

import pytest

from tests.harness import write_dag
from tests.operating import Desk

DOCS = Path(__file__).parents[2] / "docs"
SOURCE = "github.com/acme/pipelines/dags"
SALES = """
with DAG("sales"):
    commands = {{"extract": "true", "transform": "{}", "load": "true"}}
    chain(*(BashOperator(task_id=name, bash_command=command) for name, command in commands.items()))
"""


@pytest.mark.long
def test_the_examples_run_in_order(lab):
    desk = Desk(lab)
    write_dag(lab.folder, SALES.format("false"))
    desk.ask("dags", "publish", lab.folder, "--source", SOURCE)
    desk.ask("dags", "unpause", "sales")
    desk.ask("dags", "trigger", "sales", "--run-id", "monday", "--logical-date", "2026-03-02")
    lab.settle()
    lab.pass_minutes()
    write_dag(lab.folder, SALES.format("true"))

    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / "how-to/operate.md").read_text(), re.DOTALL)
    seen = []
    for line in "".join(blocks).splitlines():
        words = shlex.split(line.replace("dags/", f"{lab.folder} --source {SOURCE}"))
        result = desk.invoke(*words[1:], answer="y\n")
        assert (words[0], result.exit_code) == ("stillair", 0), (line, result.output)
        assert "Nothing to" not in result.stdout or "--dry-run" in line, line
        lab.settle()
        seen += [(run.state, run.version) for run in lab.runs()]
    assert list(dict.fromkeys(seen))[:3] == [("failed", 1), ("success", 2), ("failed", 2)]
    assert desk.ask("dags", "list") == []
