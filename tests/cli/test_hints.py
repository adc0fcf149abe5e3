"""What commands suggest, and names that could be taken for something else."""

import pytest

from stillair.local.stack import LocalStack
from stillair.records.dags import DagHead, dag_key
from tests.harness import Lab, write_dag
from tests.operating import Desk

DAGS = """
for name in ("sales", "etl.py"):
    with DAG(name):
        BashOperator(task_id="t", bash_command="true")
"""


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with LocalStack() as stack:
        lab = Lab(stack, tmp_path_factory.mktemp("dags"), [])
        lab.publish(DAGS)
        yield Desk(lab)


@pytest.mark.parametrize(
    ("command", "suggested"),
    [
        ("runs show sales gone", "`stillair runs list{}` shows"),
        ("backfill show 7", "See: stillair backfill list{}\n"),
        ("partitions sales", "stillair runs list sales{}\n"),
        ("dags rollback sales --to 9", "`stillair dags versions{}` lists"),
        ("connections add db --conn-type http --overwrite", "stillair connections get db{}\n"),
    ],
)
def test_a_suggestion_reaches_the_same_stack(desk, command, suggested):
    where = f" --stack {desk.lab.stack.name} --region {desk.lab.stack.environment['AWS_DEFAULT_REGION']}"
    assert suggested.format(where) in desk.invoke(*(command + where).split()).output
    assert suggested.format("") in desk.invoke(*command.split()).output


def test_so_does_the_reason_for_a_wait(desk):
    where = f"--stack {desk.lab.stack.name}"
    assert f"`stillair release {where}`" in desk.invoke("hold", *where.split()).stdout
    region = f"--region {desk.lab.stack.environment['AWS_DEFAULT_REGION']}"
    assert f"stillair release {where} {region}" in desk.invoke("doctor", "--no-probe", *region.split()).stdout
    desk.ask("dags", "trigger", "sales", "--run-id", "held")
    desk.lab.stack.wait_until_idle()
    show = f"runs show sales held {where}".split()
    assert f"Run: stillair release {where}" in desk.invoke(*show).stdout
    desk.ask("dags", "pause", "sales")
    for words in (show, f"runs list {where}".split()):
        assert f"Run: stillair dags unpause sales {where}" in desk.invoke(*words).stdout
    assert desk.ask(*show)["reason"].endswith("unpause sales")


def test_a_command_that_reaches_no_stack_gets_none(desk, tmp_path):
    write_dag(tmp_path, 'with DAG("q"):\n    BashOperator(task_id="t", bash_command="true", queue="nowhere")')
    refused = desk.invoke("dags", "publish", tmp_path, "--dry-run", "--stack", desk.lab.stack.name)
    assert "run `stillair update` and deploy" in refused.stderr


def test_show_says_that_a_file_is_missing(desk):
    assert "There is no file 'gone.yaml' here" in desk.refusal("dags", "show", "gone.yaml")
    assert "There is no file 'gone.py' here" in desk.refusal("dags", "show", "gone.py", "--stack", "other")
    assert "no file" not in desk.refusal("dags", "show", "gone")
    assert desk.ask("dags", "show", "etl.py")["dag_id"] == "etl.py"


@pytest.mark.parametrize("source", ["api:orders", "dry-run:orders"])
def test_a_folder_cannot_take_a_sent_documents_name(desk, tmp_path, source):
    write_dag(tmp_path, 'with DAG("intruder"):\n    EmptyOperator(task_id="t")')
    assert "sent to the API" in desk.refusal("dags", "publish", tmp_path, "--source", source)
    assert desk.lab.store.db.get(DagHead, dag_key("intruder")) is None


def test_a_folder_whose_name_is_not_utf8_is_published_under_an_escaped_name(desk, tmp_path):
    write_dag(tmp_path / "caf\udce9", 'with DAG("menu"):\n    EmptyOperator(task_id="t")')
    assert desk.ask("dags", "publish", tmp_path / "caf\udce9")["source"].endswith("caf\\udce9")
