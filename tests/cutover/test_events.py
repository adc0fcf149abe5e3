"""What consumers had yet to take in Airflow comes with them."""

import pytest

from stillair.operations.cutover import backlog, switching
from stillair.operations.dags.state import read_head, set_paused
from tests.cutover.stand_in import StandIn, day
from tests.cutover.test_cutover import DONE, command, cutover, lab_with_paused

DAGS = """
@task
def seen(triggering_asset_events=None, dag_run=None):
    found = (each for events in triggering_asset_events.values() for each in events)
    events = sorted({each.id: each for each in found}.values(), key=lambda each: each.timestamp)
    return [[each.asset.name, each.partition_key, each.extra] for each in events]

def consumer(dag_id, schedule):
    with DAG(dag_id, schedule=schedule):
        seen()

for name in ("2", "3", "back", "late", "dormant", "blind", "early", "manual"):
    consumer(f"both_{name}", Asset(f"s3://a/{name}") & Asset(f"b{name}"))
for name in "23":
    consumer(f"eager_{name}", Asset(f"s3://a/{name}"))
consumer("aliased", AssetAlias("any_file") & Asset("go"))
with DAG("producer"):
    EmptyOperator(task_id="t", outlets=[Asset("s3://a/late")])

regions = RollupMapper(upstream_mapper=FixedKeyMapper("all"), window=SegmentWindow(["eu", "us", "asia"]))
consumer("rollup", PartitionedAssetTimetable(assets=Asset("regions"), default_partition_mapper=regions))
weeks = FanOutMapper(upstream_mapper=StartOfWeekMapper(), window=WeekWindow())
consumer("fanned", PartitionedAssetTimetable(assets=Asset("weeks"), default_partition_mapper=weeks))
consumer("paired", PartitionedAssetTimetable(assets=Asset("left") & Asset("right")))
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    yield from lab_with_paused(DAGS, tmp_path_factory)


@pytest.fixture
def airflow(monkeypatch):
    monkeypatch.setattr(backlog, "LOOK_SECONDS", 0.01)
    monkeypatch.setattr(switching, "PAUSE_TAKES_SECONDS", 0)
    with StandIn(3) as airflow:
        airflow.page = 2
        yield airflow


def seen(lab, dag_id):
    return [run.tasks[0].return_value for run in lab.runs(dag_id)]


@pytest.mark.sweep
@pytest.mark.parametrize("major", [2, 3])
def test_the_missing_event_starts_one_run_that_sees_all_its_events(lab, airflow, major):
    airflow.major, both, eager, a = major, f"both_{major}", f"eager_{major}", f"s3://a/{major}"
    airflow.add_dag(both)
    airflow.add_dag(eager)
    airflow.add_event(a, extra={"n": 0})
    for asset in (a, f"b{major}"):
        airflow.add_event(asset, taken_by=[(both, None), (eager, None)])
    for extra in ({"n": 1}, {"n": 2}, {"db": {"password": "***"}}):
        airflow.add_event(a, queued_for=[both], taken_by=[(eager, None)], extra=extra)

    planned = cutover(lab, airflow, "--switch", "--dry-run")[both]
    assert (planned["waiting"], planned["imported_events"]) == (
        [{"partition_key": None, "events": {a: 3}}],
        3,
    )
    assert "hides values in the extras" in planned["warnings"][0]
    assert f"3 of {a}" in command(lab, "cutover", airflow.url).stdout
    assert (both, None) not in lab.waiting()
    assert [cutover(lab, airflow, "--switch")[both]["imported_events"] for _ in range(2)] == [3, 0]
    assert lab.waiting()[both, None] == {f"b{major}": []}

    lab.send(f"b{major}")
    extras = [[a, None, extra] for extra in ({"n": 1}, {"n": 2}, {"db": {"password": "***"}})]
    set_paused(lab.store, both, True)
    cutover(lab, airflow, "--switch")
    assert seen(lab, both) == [[*extras, [f"b{major}", None, {}]]] and seen(lab, eager) == []
    assert (both, None) not in lab.waiting()


def test_partitions_go_on_waiting_and_those_that_ran_stay_done(lab, airflow):
    for dag_id in ("rollup", "fanned", "paired", "source"):
        airflow.add_dag(dag_id)
    airflow.add_event("regions", "asia", taken_by=[("rollup", "all")])
    for key in ("eu", "us", "eu"):
        airflow.add_event("regions", key, waits_in=[("rollup", "all")], extra={"of": key})
    # Its other days have run, and one of those runs has been deleted.
    done = [("fanned", f"2026-03-0{number}") for number in range(2, 7)]
    airflow.add_event("weeks", "2026-03-02T00:00:00", taken_by=done, waits_in=[("fanned", "2026-03-08")])
    run_id = airflow.add_run("source", day(1), DONE, partition_key="x", partition_date=day(1))
    source = {"source_dag_id": "source", "source_run_id": run_id, "source_task_id": "t"}
    airflow.add_event("left", "x", waits_in=[("paired", "x")], **source)
    airflow.events.remove(airflow.add_event("left", "y", waits_in=[("paired", "y")]))

    report = cutover(lab, airflow, "--switch")
    assert report["rollup"]["waiting"] == [{"partition_key": "all", "events": {"regions": 3}}]
    assert report["paired"]["warnings"][0].endswith("Send them again here: left y.")
    assert lab.waiting()["rollup", "all"] == {"regions": ["asia"]}
    lab.send("regions", "asia")
    lab.send("right", "x")

    assert seen(lab, "rollup") == [
        [*(["regions", key, {"of": key}] for key in ("eu", "us", "eu")), ["regions", "asia", {}]]
    ]
    assert [run.partition_key for run in lab.runs("fanned")] == ["2026-03-08"]
    assert [(run.partition_key, run.partition_date) for run in lab.runs("paired")] == [("x", day(1))]


def test_an_event_from_a_task_that_ends_after_the_pause_is_not_lost(lab, airflow):
    for dag_id in ("producer", "both_late"):
        airflow.add_dag(dag_id)
    airflow.add_event("s3://a/late", extra={"missed": "long ago"})
    airflow.add_event("blate", queued_for=["both_late"])
    airflow.add_run("producer", day(1), {"t": "running"}, "running", "manual")

    held = cutover(lab, airflow, "--switch", "--take-over-runs", status=1)["both_late"]
    assert (held["scheduled_by"], held["imported_events"]) == ("switching", 0)
    airflow.add_run("producer", day(1), DONE, "running", "manual")
    airflow.add_event("s3://a/late")
    airflow.add_event("of_no_concern")
    assert cutover(lab, airflow, "--switch", "--take-over-runs")["both_late"]["imported_events"] == 2
    lab.settle()
    assert seen(lab, "both_late") == [[["blate", None, {}], ["s3://a/late", None, {}]]]


def test_going_back_and_forth_neither_loses_nor_repeats_an_event(lab, airflow):
    airflow.add_dag("both_back")
    first = airflow.add_event("s3://a/back", queued_for=["both_back"])

    def begin_a_run_at_the_pause(method, _):
        if method == "PATCH" and not airflow.runs["both_back"]:
            airflow.add_run("both_back", day(1), {"seen": None}, "queued", "manual")
            airflow.add_event("bback")

    airflow.intercept = begin_a_run_at_the_pause
    given_back = cutover(lab, airflow, "--switch", status=1)["both_back"]
    assert given_back["scheduled_by"] == "airflow" and ("both_back", None) not in lab.waiting()
    assert "may not be queued there: bback" in given_back["warnings"][0]
    airflow.add_run("both_back", day(1), {"seen": "success"}, "success", "manual")
    assert cutover(lab, airflow, "--switch")["both_back"]["imported_events"] == 1

    airflow.dags["both_back"]["is_paused"], first["created_dagruns"] = False, [{"dag_id": "both_back"}]
    airflow.queues.clear()
    (obstacle,) = cutover(lab, airflow, "--switch", status=1)["both_back"]["obstacles"]
    assert command(lab, *obstacle.rpartition(": stillair ")[2].split(), "--yes").returncode == 0
    assert cutover(lab, airflow, "--switch")["both_back"]["scheduled_by"] == "stillair"
    assert ("both_back", None) not in lab.waiting()


def test_a_consumer_that_was_unpaused_by_hand_does_not_lose_its_events(lab, airflow):
    for name in ("early", "manual"):
        airflow.add_dag(f"both_{name}", is_paused=True)
        airflow.add_event(f"s3://a/{name}", queued_for=[f"both_{name}"])
    cutover(lab, airflow, "--dag", "both_manual")
    for dag_id in airflow.dags:
        set_paused(lab.store, dag_id, False)

    report = cutover(lab, airflow, "--switch")
    assert (report["both_early"]["scheduled_by"], report["both_early"]["imported_events"]) == ("neither", 1)
    assert report["both_manual"]["imported_events"] == 0
    assert "pause it here, repeat with --switch" in report["both_manual"]["warnings"][0]
    set_paused(lab.store, "both_manual", True)
    cutover(lab, airflow, "--switch")
    set_paused(lab.store, "both_manual", False)
    assert lab.waiting()["both_manual", None] == {"bmanual": []}
    assert cutover(lab, airflow, "--switch")["both_manual"]["warnings"] == []


def test_a_paused_consumer_gets_its_events_and_what_cannot_be_read_is_an_obstacle(lab, airflow):
    airflow.add_dag("both_dormant", is_paused=True)
    airflow.add_dag("both_blind")
    airflow.add_dag("aliased")
    airflow.add_event("s3://a/dormant", queued_for=["both_dormant"])
    airflow.add_event("file", queued_for=["aliased", "both_dormant"])
    airflow.intercept = lambda _, path: (403, b"") if "both_blind/assets" in path else None

    report = cutover(lab, airflow, "--switch", status=1)
    assert lab.waiting()["both_dormant", None] == {"bdormant": []}
    assert read_head(lab.store, "both_dormant").is_paused
    assert "does not take these events" in report["both_dormant"]["warnings"][0]
    assert lab.waiting()["aliased", None] == {"go": []} and "alias" in report["aliased"]["warnings"][0]
    assert "add --no-events" in report["both_blind"]["obstacles"][0]
    assert not airflow.dags["both_blind"]["is_paused"]
    blind = cutover(lab, airflow, "--switch", "--no-events")["both_blind"]
    assert blind["scheduled_by"] == "stillair" and "are left there" in blind["warnings"][0]
