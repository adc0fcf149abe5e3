import json

import pytest

from stillair.local.stack import LocalStack
from stillair.operations.dags.drawing import flowchart
from stillair.operations.events.lineage import Lineage, Node, lineage_of
from stillair.operations.publishing.checking import check
from stillair.operations.publishing.publishing import Options, publish
from stillair.store.stack import Store
from tests.harness import stillair_here, write_dag

DAGS = """
raw, odd = Asset("raw", uri="s3://lake/raw"), Asset("[red]\\x1b[2J")
with DAG("land", schedule="@hourly"):
    EmptyOperator(task_id="one", outlets=[raw, AssetAlias("any")])
    EmptyOperator(task_id="two", outlets=[raw], inlets=[odd])
by_uri = Asset.ref(uri="s3://lake/raw")
by_day = PartitionedAssetTimetable(assets=by_uri, default_partition_mapper=StartOfDayMapper())
with DAG("roll", schedule=by_day):
    EmptyOperator(task_id="sum", outlets=[Asset("daily")])
with DAG("report", schedule=Asset.ref(name="daily") | AssetAlias("any")):
    EmptyOperator(task_id="again", outlets=[Asset("daily")])
"""


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = write_dag(tmp_path_factory.mktemp("dags"), DAGS).parent
    with LocalStack(deliver=False) as stack:
        checked = check(stack.runtime, folder)
        assert publish(Store(stack.runtime), checked, Options()).errors == []
        yield lambda *words: stillair_here("lineage", *words, env=stack.environment), checked


def test_edges_carry_their_tasks_mappers_and_conditions(published):
    lineage, checked = published
    *lines, reason = lineage().stdout.splitlines()
    assert "each one from land has no key unless its task calls add_partitions" in reason
    assert lines == [
        "DAG land [@hourly (UTC)] paused",
        "  produces any in one",
        "  produces raw in one, two",
        "DAG report paused",
        "  produces daily in again",
        "DAG roll paused",
        "  produces daily in sum",
        "alias any",
        "  starts report when daily | any",
        "asset [red]\\x1b[2J",
        "  is read by land in two",
        "asset daily",
        "  starts report when daily | any",
        "asset raw [s3://lake/raw]",
        "  is ignored by roll through StartOfDayMapper()",
    ]
    from_files = json.loads(lineage(checked.folder.root, "--json").stdout)
    assert from_files["edges"] == json.loads(lineage("--json").stdout)["edges"]
    assert lineage_of(dag.serialized for dag in checked.dags).triggers() == {
        ("land", "roll"),
        ("land", "report"),
        ("roll", "report"),
        ("report", "report"),
    }


def test_a_part_of_the_graph_is_shown(published):
    lineage, _ = published

    def names(*words):
        return {node["name"] for node in json.loads(lineage(*words, "--json").stdout)["nodes"]}

    assert names("--dag", "roll", "-d") == {"roll", "daily", "report"}
    assert names("--asset", "s3://lake/raw/", "--depth", 1) == {"land", "raw", "roll"}
    assert lineage("--dag", "roll", "-u", "--depth", 1, "--mermaid").stdout.splitlines() == [
        "flowchart LR",
        '    n0(["raw"])',
        '    n1["roll<br>paused"]',
        '    n0 --x|"ignored<br>StartOfDayMapper()"| n1',
    ]
    assert "Did you mean 'raw'" in lineage("--asset", "raws").stderr


def test_names_stay_text_in_mermaid():
    node = Node(id="asset:x", kind="asset", name='my_file.csv"]\n<b>_%%_ direction TB')
    assert flowchart(Lineage(nodes=[node], edges=[])).endswith(
        '(["my_file.csv#34;#93;#10;#60;b#62;#95;#37;#37;#95; direction#32;TB"])'
    )
