"""The docs' recipes that could lose something, as they are written, on stand-ins for `aws` and `sam`."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
AWS = """
case "$*" in
    *get-bucket-notification*) cat notifications ;;
    *put-bucket-notification*) echo "${@: -1}" > notifications ;;
esac
"""
PROGRAMS = {"aws": AWS, "sam": 'echo "sam $1" >> done', "pip": "", "stillair": "exit $UPDATE_STATUS"}


@pytest.fixture
def follow(tmp_path):
    """Runs the page's recipe that has those words. Gives what was built or deployed."""
    for name, script in PROGRAMS.items():
        (tmp_path / name).write_text(f"#!{shutil.which('bash')}\n{script}")
        (tmp_path / name).chmod(0o755)

    def run(page, words, **variables):
        blocks = re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
        (recipe,) = [each for each in blocks if words in each]
        given = os.environ | variables | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        (tmp_path / "done").write_text("")
        subprocess.run(["bash", "-c", recipe], cwd=tmp_path, env=given, check=False)
        return (tmp_path / "done").read_text().splitlines()

    return run


def test_an_upgrade_with_conflicts_is_not_deployed(follow):
    assert follow("how-to/deploy.md", "update --upgrade", UPDATE_STATUS="1") == []
    assert follow("how-to/deploy.md", "update --upgrade", UPDATE_STATUS="0") == ["sam build", "sam deploy"]


@pytest.mark.skipif(not shutil.which("jq"), reason="The recipe uses jq.")
@pytest.mark.parametrize(
    "has", [{}, {"QueueConfigurations": [{"QueueArn": "a"}], "EventBridgeConfiguration": {}}]
)
def test_a_bucket_keeps_its_other_notifications(follow, tmp_path, has):
    # The AWS CLI prints nothing for a bucket that has none.
    (tmp_path / "notifications").write_text(json.dumps(has) if has else "")
    follow("how-to/send-events.md", "put-bucket-notification")
    now = json.loads((tmp_path / "notifications").read_text())
    assert now["QueueConfigurations"].pop()["QueueArn"] == "EVENTS_QUEUE_ARN"
    assert now == {"QueueConfigurations": []} | has
