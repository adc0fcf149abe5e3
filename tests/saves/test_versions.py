"""A DAG keeps its version while its code is the same, and no new run ever gets an old file."""

from datetime import timedelta

import pytest

from stillair.api.models.dags import bundle_version
from stillair.api.routing import OWN
from stillair.local.play import publish_locally
from stillair.local.replay.reading import DeployedTry, Wanted
from stillair.local.session import LocalSession
from stillair.operations.dags.deleting import apply_deletion, plan_deletion
from stillair.operations.dags.state import read_head
from stillair.operations.publishing import publishing, rollback, sources
from stillair.operations.publishing.checking import check
from stillair.operations.publishing.folders import read_folder
from stillair.operations.publishing.publishing import Memory, Options
from stillair.operations.publishing.uses import Uses
from stillair.operations.stack import connection_trials
from stillair.records.sources import version_in_force
from tests.api.support import Client
from tests.harness import stillair_here, write_dag

# Nothing in this file's text shows that its task runs another DAG's file.
READER = """
import importlib
with DAG("reader", schedule={}, start_date=datetime(2020, 1, 1)):
    PythonOperator(task_id="t", python_callable=lambda: importlib.import_module("neigh" + "bour").VALUE)
"""


def neighbour(value):
    return f'VALUE = {value}\nwith DAG("neighbour"): EmptyOperator(task_id="t")'


@pytest.fixture(params=["dev", "publish"])
def save(request, lab):
    """Writes files and publishes, in one of the two ways. Returns the DAGs that are not unchanged."""
    memory = Memory() if request.param == "dev" else None

    def save(**files):
        for name, source in files.items():
            write_dag(lab.folder, source, f"{name}.py")
        checked = check(lab.stack.runtime, lab.folder)
        result = publish_locally(lab.stack, checked, Options("folder", pause_new=False), memory)
        lab.stack.wait_until_idle()
        return {each.dag_id: each.status for each in result.changes if each.status != "unchanged"}

    return save


def result(lab):
    run = lab.run("reader")
    return run.version, run.tasks[0].return_value


def roll_back(lab, plan):
    rollback.apply_rollback(lab.store, plan)
    return result(lab)


def test_a_neighbours_change_makes_no_version_and_reaches_new_runs_only(lab, save):
    save(reader=READER.format('Asset("a")'), neighbour=neighbour(1))
    lab.stack.drop_messages = lambda queue, body: queue.startswith("tasks-")
    under_way = lab.trigger("reader")

    assert save(neighbour=neighbour(2)) == {"neighbour": "changed"}

    lab.stack.drop_messages = None
    lab.send("a")
    assert [(run.run_id == under_way, run.tasks[0].return_value) for run in lab.runs("reader")] == [
        (True, 1),
        (False, 2),
    ]
    assert result(lab) == (1, 2)


@pytest.mark.long
def test_a_clear_takes_the_latest_files_unless_it_is_told_to_keep_the_runs_own(lab, save):
    save(reader=READER.format(None), neighbour=neighbour(1))
    run_id, api = lab.run("reader").run_id, Client(lab)
    save(neighbour=neighbour(2))
    shown = stillair_here("tasks", "clear", "reader", "--dry-run", env=lab.stack.environment)
    assert "1, with the latest files" in shown.stdout + shown.stderr
    effects = f"{OWN}/console/dags/reader/runs/{run_id}/amendmentEffects"
    for is_latest, value in ((False, 1), (True, 2)):
        assert api.get(effects, action="clear")["has_later_code"]
        body = {"dry_run": False, "run_on_latest_version": is_latest}
        api.ok("POST", f"/api/v2/dags/reader/dagRuns/{run_id}/clear", body)
        lab.settle()
        assert lab.show("reader", run_id).tasks[0].return_value == value
    assert not api.get(effects, action="clear")["has_later_code"]

    bundle = check(lab.stack.runtime, lab.folder).bundle
    for number, is_noted in ((1, True), (3, False)):
        wanted = Wanted("reader", run_id, "t", -1, number)
        replayed = DeployedTry(lab.stack.name, LocalSession(lab.stack.endpoint), wanted)
        replayed.compare(bundle)
        assert any("later files" in note for note in replayed._notes) == is_noted


@pytest.mark.long
def test_a_connection_test_and_the_api_name_the_bundle_that_a_new_run_gets(lab, save, monkeypatch):
    save(reader=READER.format(None), neighbour=neighbour(1))
    save(neighbour=neighbour(2))
    latest, sent, api = read_head(lab.store, "neighbour").version, [], Client(lab)
    real = connection_trials.outgoing_job
    monkeypatch.setattr(connection_trials, "outgoing_job", lambda job: sent.append(job) or real(job))

    connection_trials.try_connection(lab.store, "missing", None, "reader", 60)

    assert [job.version.bundle for job in sent] == [latest.bundle]
    listed = api.get("/api/v2/dags", bundle_version=bundle_version(latest))["dags"]
    assert [each["bundle_version"] for each in listed] == [bundle_version(latest)] * 2


@pytest.mark.long
def test_scheduled_runs_backfills_and_runs_that_a_task_resets_get_the_latest_files(lab, save):
    starter = """
    with DAG("starter"):
        TriggerDagRunOperator(task_id="t", trigger_dag_id="reader", trigger_run_id="r", reset_dag_run=True)
    """
    save(reader=READER.format('"@daily"'), neighbour=neighbour(1), starter=starter)
    lab.run("starter")
    before = {run.run_id for run in lab.runs("reader")} - {"r"}
    save(neighbour=neighbour(2))

    lab.run("starter")
    day = "2020-01-02T00:00:00Z"
    Client(lab).ok("POST", "/api/v2/backfills", {"dag_id": "reader", "from_date": day, "to_date": day})
    lab.stack.clock.jump_to(lab.stack.clock.now() + timedelta(days=1))
    lab.pass_minutes()
    lab.settle()

    found = {
        run.run_id.partition("__")[0]: run.tasks[0].return_value
        for run in lab.runs("reader")
        if run.run_id not in before
    }
    assert found == {"r": 2, "backfill": 2, "scheduled": 2}


@pytest.mark.long
def test_a_broken_or_removed_dag_keeps_the_last_files_with_which_it_loaded(lab, save):
    save(reader=READER.format(None), neighbour=neighbour(1))
    save(neighbour=neighbour(2))
    save(reader="def broken(:", neighbour=neighbour(3))
    save(neighbour=neighbour(4))
    assert result(lab) == (1, 2)

    assert save(reader=READER.format(None)) == {"reader": "rebundled"}
    save(neighbour=neighbour(5))
    assert save(reader="", neighbour=neighbour(6))["reader"] == "removed"
    assert roll_back(lab, rollback.plan_rollback(lab.store, "reader")) == (3, 5)


@pytest.mark.long
def test_a_rollback_restores_the_files_that_a_version_last_had_until_the_next_publication(lab, save):
    save(reader=READER.format(None), neighbour=neighbour(1))
    save(neighbour=neighbour(2))
    save(reader=READER.format(None) + "# edited", neighbour=neighbour(3))

    assert roll_back(lab, rollback.plan_rollback(lab.store, "reader")) == (3, 2)
    assert save() == {"reader": "changed"}
    assert result(lab) == (4, 3)


@pytest.mark.long
def test_a_sources_rollback_undoes_a_change_that_made_no_version_and_can_be_undone(lab, save):
    save(reader=READER.format(None), neighbour=neighbour(1))
    save(neighbour=neighbour(2))
    save(neighbour=neighbour(3))

    assert roll_back(lab, rollback.plan_source_rollback(lab.store, "folder")) == (2, 2)
    assert roll_back(lab, rollback.plan_source_rollback(lab.store, "folder")) == (3, 3)


@pytest.mark.long
@pytest.mark.parametrize("makes_a_version", [False, True])
def test_a_sources_rollback_undoes_a_publication_that_was_cut_short(lab, monkeypatch, makes_a_version):
    def publish(value):
        (lab.folder / "notes.txt").write_text(str(value))
        write_dag(lab.folder, neighbour(value * makes_a_version), "neighbour.py")
        publish_locally(lab.stack, check(lab.stack.runtime, lab.folder), Options("folder"))
        return bundles()

    def bundles():
        return {read_head(lab.store, dag_id).version.bundle for dag_id in ("reader", "neighbour")}

    write_dag(lab.folder, READER.format(None), "reader.py")
    _, before = publish(1), publish(2)
    monkeypatch.setattr(publishing, "record_bundling", lambda *_: False)
    assert publish(3) != before

    rollback.apply_rollback(lab.store, rollback.plan_source_rollback(lab.store, "folder"))

    assert bundles() == before


@pytest.mark.long
def test_a_sources_rollback_undoes_a_save_that_has_since_been_published_again(lab):
    memory = Memory()
    write_dag(lab.folder, READER.format(None), "reader.py")
    for value, kept in ((1, memory), (2, memory), (3, memory), (3, None)):
        write_dag(lab.folder, neighbour(value), "neighbour.py")
        checked = check(lab.stack.runtime, lab.folder)
        publish_locally(lab.stack, checked, Options("folder", pause_new=False), kept)
    (source,) = sources.all_sources(lab.store)
    assert (source.bundling.left_out, source.bundling_before.left_out) == ({"neighbour"}, set())
    assert roll_back(lab, rollback.plan_source_rollback(lab.store, "folder")) == (2, 2)


@pytest.mark.long
def test_parsing_again_makes_no_version_of_a_dag_whose_neighbour_changed(lab, save):
    save(reader=READER.format(None), neighbour=neighbour(1))
    save(neighbour=neighbour(2))
    (source,) = sources.reparse(lab.store, None, 60)
    assert (source.round.changes, result(lab)) == ({}, (1, 2))


@pytest.mark.long
def test_a_deleted_dag_is_added_by_the_next_publication(lab, save):
    save(neighbour=neighbour(1))
    assert apply_deletion(lab.store, plan_deletion(lab.store, "neighbour"), 10)
    assert save() == {"neighbour": "added"}


@pytest.mark.long
def test_a_start_that_moves_with_the_clock_makes_no_version_unless_it_moves_otherwise(lab, save, tmp_path):
    (days := tmp_path / "days").write_text("1")
    source = f'd = DAG("d", start_date=datetime.now() - timedelta(int(open({str(days)!r}).read())))'
    save(d=source)
    lab.pass_minutes(11)
    assert save() == {}
    days.write_text("2")
    assert save() == {"d": "changed"}


def test_versions_tell_a_dags_own_change_from_that_of_a_file_that_it_uses(lab):
    source = 'd = DAG("d")\ndef f():\n    import helper\n'
    for helper, ending in (("", ""), ("# 2", ""), ("# 2", "# edited")):
        (lab.folder / "helper.py").write_text(helper)
        lab.publish(source + ending)
    expected, api = ["changed", "rebundled", "added"], Client(lab)

    assert [each.change for each in rollback.list_versions(lab.store, "d")] == expected
    pages = (
        api.get("/api/v2/dags/d/dagVersions", order_by="-version_number", limit=1, offset=at)
        for at in range(3)
    )
    assert [page["dag_versions"][0]["change"] for page in pages] == expected


def test_a_save_costs_the_same_requests_however_many_dags_there_are(lab):
    def requests_of_a_save(count):
        memory, options = Memory(), Options(f"source{count}")
        write_dag(
            lab.folder, f'for i in range({count}): globals()[f"d{{i}}"] = DAG(f"d{count}_{{i}}")', "many.py"
        )
        for ending in ("", "# edited"):
            write_dag(lab.folder, f'd = DAG("saved{count}")\n{ending}')
            checked = check(lab.stack.runtime, lab.folder)
            lab.stack.wait_until_idle()
            lab.stack.requests.clear()
            publish_locally(lab.stack, checked, options, memory)
        return dict(lab.stack.requests)

    many, few = requests_of_a_save(12), requests_of_a_save(1)
    assert many == few
    assert ("dynamodb", "Query") not in many


def test_a_head_that_was_read_just_before_a_save_does_not_get_the_saved_file(lab):
    memory = Memory()
    for value in range(3):
        stale = read_head(lab.store, "neighbour") if value else None
        write_dag(lab.folder, neighbour(value // 2), "neighbour.py")
        (lab.folder / "notes.txt").write_text(str(value))
        before = stale and version_in_force(lab.store, stale)
        publish_locally(lab.stack, check(lab.stack.runtime, lab.folder), Options(), memory)
    assert version_in_force(lab.store, stale) == before != read_head(lab.store, "neighbour").version


@pytest.mark.parametrize(
    ("saved", "users"),
    [
        ("lib/deep.py", "a"),
        ("lib/__init__.py", "a"),
        ("orders/extract.sql", "a"),
        ("users/extract.sql", "b"),
        ("b.py", "c"),
        ("a.py", ""),
        ("README.md", ""),
        ("users/dag.py", ""),
        ("ignored.py", ""),
        ("../plugins/p.py", "abc"),
    ],
)
def test_a_dag_is_seen_to_use_what_it_imports_or_names(tmp_path, saved, users):
    files = {
        "a.py": "def task():\n    from lib import (\n        near,\n    )\nSQL = 'orders/extract.sql'",
        "b.py": "SQL = 'users/extract.sql'; trigger_dag_id = 'a'",
        "c.py": "COMMAND = 'python dags/b.py'",
        "lib/near.py": "from .deep import X\nfrom airflow.sdk import dag",
        "ignored.py": "import stillair",
        ".airflowignore": "ignored.py",
    }
    files = dict.fromkeys([saved, "orders/extract.sql", "users/extract.sql"], "") | files
    users, uses, found = set(users) | ({"c"} if "b" in users else set()), Uses(), []
    for ending in ("", "\n# edited"):
        for name, text in files.items():
            (path := tmp_path / "dags" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text + ending * (name == saved))
        found.append(uses.digests(read_folder(tmp_path / "dags"), ["a.py", "b.py", "c.py"]))
    assert {file[0] for file in found[0] if found[0][file] != found[1][file]} == users


OWN_TIMETABLE = """
import importlib
from airflow.timetables.base import DagRunInfo, Timetable

class Own(Timetable):
    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        year = importlib.import_module("neigh" + "bour").VALUE
        return DagRunInfo.exact(__import__("pendulum").datetime(year, 1, 1))

d = DAG("own", schedule=Own(), start_date=datetime(2020, 1, 1))
"""


@pytest.mark.long
def test_a_custom_timetable_is_asked_again_though_its_dag_keeps_its_version(lab, save):
    save(own=OWN_TIMETABLE, neighbour=neighbour(2200))
    assert read_head(lab.store, "own").next_run.run_after.year == 2200
    assert save(neighbour=neighbour(2201)) == {"neighbour": "changed"}
    assert read_head(lab.store, "own").next_run.run_after.year == 2201
