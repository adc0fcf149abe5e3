"""Keyed events do not start a plain consumer, nor unkeyed ones a partitioned consumer, and all say so."""

import json

import pytest

from stillair.engine.partitions.keying import why_ignored
from tests.harness import stillair_here, write_dag
from tests.simulation.folders import Folder
from tests.simulation.scenes import states
from tests.simulation.specs import Dag, Task
from tests.why.support import sitting
from tests.why.test_partitions import QUARTER, QUICK

MAKER = """
def dag(name, schedule, *outlets):
    with DAG(name, schedule=schedule):
        EmptyOperator(task_id="t", outlets=[*map(Asset, outlets)])
"""
DAGS = """
dag("rollup", PartitionedAssetTimetable(Asset("raw")), "daily", "mixed")
dag("dbt", Asset("daily"))
dag("by_hand", None, "whole", "mixed")
dag("by_key", PartitionedAssetTimetable(Asset("whole")))
dag("fine", Asset("mixed") & Asset("whole") & Asset("outside"))
"""
CHOOSING = """
with DAG("chooses", schedule=None):
    @task(outlets=[Asset("raw")])
    def t(outlet_events):
        outlet_events[Asset("raw")].add_partitions("eu")
    t()
"""


def test_check_and_lineage_say_so_of_a_folder(tmp_path):
    write_dag(tmp_path, MAKER + DAGS)
    write_dag(tmp_path, CHOOSING, "choosing.py")
    warnings = json.loads(stillair_here("dags", "check", tmp_path, "--json").stdout)["warnings"]
    plain, partitioned = (each["message"] for each in warnings)
    assert "dbt is not partitioned" in plain and "each one from rollup has a key" in plain
    assert "schedule=PartitionedAssetTimetable" in plain
    assert "by_key is partitioned" in partitioned and "each one from by_hand has no key" in partitioned

    text = stillair_here("lineage", tmp_path).stdout
    assert "is ignored by dbt" in text and "is ignored by by_key" in text
    assert "starts dbt" not in text and "starts rollup" in text and text.count("starts fine") == 3


def test_publishing_judges_by_the_whole_stack_and_run_tells(lab, tmp_path_factory):
    def publish(source, name):
        folder = write_dag(tmp_path_factory.mktemp(name), MAKER + source).parent
        done = stillair_here("dags", "publish", folder, "--source", name, "--json", env=lab.stack.environment)
        return [
            (each["dag_id"], each["message"].partition(": ")[2][:22])
            for each in json.loads(done.stdout)["warnings"]
        ]

    rollup, plain = (
        'dag("rollup", PartitionedAssetTimetable(Asset("raw")), "daily")\n',
        'dag("dbt", Asset("daily"))\n',
    )
    assert publish(plain, "reports") == []
    assert publish(rollup, "rollups") == [("rollup", "dbt is not partitioned")]
    assert publish(plain, "reports") == [("dbt", "dbt is not partitioned")]
    assert publish('dag("by_hand", None, "daily")', "loads") == publish(plain, "reports") == []

    played = stillair_here("run", write_dag(tmp_path_factory.mktemp("run"), MAKER + rollup + plain))
    assert played.stderr.count("dbt is not partitioned") == 1


def test_why_names_the_producer_and_the_mended_consumer_runs():
    with sitting(QUARTER, Dag("dbt", QUICK, inputs=["sums"])) as at:
        assert at.codes("dbt") == ["event_missing", "events_ignored"]
        at.send("months", "2026-01", "2026-02", "2026-03")
        assert at.cause("events_ignored", "dbt")["details"]["producers"] == ["quarter"]

        mended = Dag("dbt", QUICK, inputs=["sums"], mapper="identity")
        at.world.now_do(lambda operator: operator.publish(Folder([QUARTER, mended])))
        assert "events_ignored" not in at.codes("dbt")
        at.send("months", "2026-04", "2026-05", "2026-06")
        assert states(at.world, "dbt") == {"2026-Q2": "success"}


def test_why_says_so_of_a_partitioned_consumer_before_any_event():
    with sitting(Dag("load", [Task("t", seconds=0, outlets=["months"])]), QUARTER) as at:
        assert at.codes("quarter") == ["events_ignored", "awaits_partitions"]
        assert at.codes("quarter", "2026-Q1")[1:3] == ["keys_missing", "events_ignored"]
        at.send("months", "2026-01")
        assert "events_ignored" not in at.codes("quarter")


def test_a_producer_outside_the_stack_is_known_by_its_events(lab):
    def ignored():
        edges = json.loads(stillair_here("lineage", "--json", env=lab.stack.environment).stdout)["edges"]
        by_why = {
            f"dag:{dag_id}"
            for dag_id in ("plain", "keyed")
            if "events_ignored" in stillair_here("why", dag_id, "--json", env=lab.stack.environment).stdout
        }
        assert {edge["target"] for edge in edges if edge["ignored"]} == by_why
        return by_why

    lab.publish("""
        for name, schedule in (("plain", Asset("a")), ("keyed", PartitionedAssetTimetable(Asset("b")))):
            with DAG(name, schedule=schedule):
                EmptyOperator(task_id="t")
    """)
    assert ignored() == set()
    lab.send("a", "eu")
    lab.send("b")
    assert ignored() == {"dag:plain", "dag:keyed"}
    assert [each.dag_id for each in lab.publish().warnings] == ["plain", "keyed"]
    lab.send("a")
    assert ignored() == {"dag:keyed"}


@pytest.mark.parametrize(
    ("producers", "latest", "words"),
    [
        ({"p": "chosen"}, [], "each one from p has a key if its task calls add_partitions"),
        ({"p": "chosen"}, ["eu", None], None),
        ({"p": "of_run"}, ["eu", None], "each one from p has a key."),
        ({"p": "of_run"}, [None, "eu"], None),
        ({"p": None}, [], None),
        ({"p": "none"}, ["eu", "us"], "each of its latest 2 events has a key"),
    ],
)
def test_events_outweigh_what_a_schedule_suggests(producers, latest, words):
    found = why_ignored("d", False, "a", producers, latest)
    assert words in found.reason if words else found is None
