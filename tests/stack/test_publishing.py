import contextlib
import subprocess

import pytest

from stillair.errors import NotFoundError, StillairError
from stillair.operations.dags.state import all_heads, read_head, set_paused
from stillair.operations.publishing.checking import check
from stillair.operations.publishing.folders import read_folder
from stillair.operations.publishing.publishing import Options, publish
from stillair.records.dags import stored_dag_key
from stillair.records.items import Write
from stillair.store.database import Database
from tests.harness import write_dag


def returning(value, dag_id="d", arguments="schedule=None"):
    return (
        f'with DAG("{dag_id}", {arguments}): PythonOperator(task_id="t", python_callable=lambda: {value!r})\n'
    )


def statuses(publication):
    return {change.dag_id: change.status for change in publication.changes}


def result_of(lab, dag_id="d"):
    return lab.run(dag_id).tasks[0].return_value


def test_it_shows_what_is_added_changed_and_removed_and_a_dry_run_changes_nothing(lab):
    for name in ("same", "edited", "gone"):
        write_dag(lab.folder, returning(1, name), f"{name}.py")
    assert set(statuses(lab.publish()).values()) == {"added"}
    assert set(statuses(lab.publish()).values()) == {"unchanged"}
    write_dag(lab.folder, returning(2, "edited"), "edited.py")
    write_dag(lab.folder, returning(1, "new"), "new.py")
    (lab.folder / "gone.py").unlink()
    expected = {"same": "unchanged", "edited": "changed", "gone": "removed", "new": "added"}

    lab.stack.requests.clear()
    assert statuses(lab.publish(dry_run=True)) == expected
    assert {operation for _, operation in lab.stack.requests} <= {
        "Query",
        "BatchGetItem",
        "GetQueueUrl",
        "ListQueueTags",
    }
    assert result_of(lab, "edited") == 1

    assert statuses(lab.publish()) == expected
    assert result_of(lab, "edited") == 2


def test_publishing_again_puts_back_a_serialized_dag_that_has_gone(lab):
    lab.publish(returning(1, "d"))
    key = stored_dag_key(read_head(lab.store, "d").version.dag_hash)
    lab.store.db.commit(Write(key, None, deletes=True))
    assert statuses(lab.publish()) == {"d": "unchanged"}
    assert key in lab.store.db.read([key])


@pytest.mark.sweep(every=4)
@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        ("\nimport no_such_module", 4, "no_such_module"),
        ("def broken(:", 3, "SyntaxError"),
        ("import sys; sys.exit(0)", 3, "SystemExit"),
        ("import os; os._exit(0)", None, "ended the process"),
        (returning(2, arguments='schedule="61 * * * *"'), 3, "61 * * * *"),
        (returning(2) + returning(3), 4, "also used"),
        (
            'with DAG("d"):\n a, b = EmptyOperator(task_id="a"), EmptyOperator(task_id="b")\n a >> b >> a',
            5,
            "cycle",
        ),
        (
            "m = RollupMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow(direction='backward'))\n"
            + returning(
                2,
                arguments='schedule=PartitionedAssetTimetable(assets=Asset("a"), default_partition_mapper=m)',
            ),
            4,
            "never",
        ),
    ],
)
def test_a_broken_file_is_reported_the_others_load_and_its_last_good_version_stays(lab, source, line, words):
    lab.publish(returning(1))
    write_dag(lab.folder, returning("other", "other"), "other.py")

    publication = lab.publish(source, allow_errors=True)

    (error,) = publication.errors
    assert (error.file, error.line) == ("dags.py", line)
    assert words in error.message
    assert statuses(publication) == {"other": "added"}
    assert (result_of(lab), result_of(lab, "other")) == (1, "other")


def test_a_second_file_cannot_take_a_published_id(lab):
    lab.publish(returning(1), "m.py")
    (error,) = lab.publish(returning(2), "a.py", allow_errors=True).errors
    assert (error.file, "m.py" in error.message) == ("a.py", True)

    assert len(lab.publish("def broken(:", "m.py", allow_errors=True).errors) == 2
    assert result_of(lab) == 1


def test_a_dag_that_moved_to_a_broken_file_is_not_retired(lab):
    lab.publish(returning(1, "moving") + returning(1, "leaving"), "old.py")
    (lab.folder / "old.py").unlink()

    publication = lab.publish(returning(1, "moving") + "oops(", "new.py", allow_errors=True)

    assert statuses(publication) == {"leaving": "removed"}


def test_a_new_dag_starts_paused_unless_it_says_otherwise_and_republishing_keeps_the_state(lab):
    source = returning(1, "quiet") + returning(1, "eager", "is_paused_upon_creation=False")
    lab.publish(source, pause_new=True)
    assert {head.dag_id: head.is_paused for head in all_heads(lab.store)} == {"quiet": True, "eager": False}
    set_paused(lab.store, "quiet", False)
    set_paused(lab.store, "eager", True)

    lab.publish(source + "# edited", pause_new=True)

    assert {head.dag_id: head.is_paused for head in all_heads(lab.store)} == {"quiet": False, "eager": True}


def test_a_removed_dag_keeps_its_history_and_can_come_back(lab):
    source = returning(1, arguments='schedule=Asset("a")')
    lab.publish(source)
    lab.send("a")
    lab.publish("")
    lab.send("a")
    with pytest.raises(StillairError, match="removed"):
        lab.trigger("d")
    assert len(lab.runs("d")) == 1

    assert statuses(lab.publish(source)) == {"d": "added"}
    lab.send("a")
    assert [run.version for run in lab.runs("d")] == [1, 2]


def test_dags_of_another_folder_or_file_are_left_alone(lab, tmp_path):
    lab.publish(returning(1))
    other = write_dag(tmp_path / "other", returning(2) + returning(2, "theirs"))
    publication = publish(lab.store, check(lab.stack.runtime, other.parent), Options())
    assert statuses(publication) == {"theirs": "added"}
    assert "--source" in publication.errors[0].message

    alone = write_dag(lab.folder, returning(3, "alone"), "alone.py")
    assert statuses(publish(lab.store, check(lab.stack.runtime, alone), Options())) == {"alone": "added"}
    assert statuses(lab.publish()) == {"alone": "rebundled", "d": "unchanged"}
    assert not any(head.is_retired for head in all_heads(lab.store))


def test_an_unknown_queue_is_an_error_that_says_how_to_add_it(lab):
    write_dag(lab.folder, returning(1, arguments='default_args={"queue": "heavy"}'))
    (error,) = publish(lab.store, check(lab.stack.runtime, lab.folder), Options()).errors
    assert "'heavy'" in error.message
    assert "stillair.toml" in error.message
    with pytest.raises(NotFoundError):
        read_head(lab.store, "d")

    lab.publish()
    assert result_of(lab) == 1


def test_a_run_keeps_the_version_that_it_began_with(lab):
    lab.publish(returning(1))
    lab.stack.drop_messages = lambda queue, body: queue.startswith("tasks-")
    run_id = lab.trigger("d")
    lab.publish(returning(2).replace('"t"', '"renamed"'))
    lab.stack.drop_messages = None
    lab.settle()

    assert [(task.task_id, task.return_value) for task in lab.show("d", run_id).tasks] == [("t", 1)]


@pytest.mark.long
def test_a_publish_cut_short_at_any_write_leaves_one_whole_version(lab, monkeypatch):
    commit, writes_left = Database.commit, [0]

    def commit_or_die(database, *writes):
        writes_left[0] -= 1
        if writes_left[0] < 0:
            raise KeyboardInterrupt
        commit(database, *writes)

    for allowed in range(6):
        old, new = f"old{allowed}", f"new{allowed}"
        lab.publish(returning(old, arguments=f'schedule=Asset("{old}")'))
        writes_left[0] = allowed
        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(Database, "commit", commit_or_die)
            lab.publish(returning(new, arguments=f'schedule=Asset("{new}")'))
        before = len(lab.runs())
        lab.send(old)
        lab.send(new)

        (run,) = lab.runs()[before:]
        assert run.tasks[0].return_value == (old if allowed < 4 else new)


def test_a_lone_file_takes_the_neighbours_that_it_names_and_no_others(lab):
    (lab.folder / "sql").mkdir()
    (lab.folder / "sql" / "say.sh").write_text("echo {{ 6 * 7 }}")
    (lab.folder / "helpers.py").write_text("import deeper")
    (lab.folder / "deeper.py").write_text("")
    (lab.folder / "secrets.txt").write_text("private")
    path = write_dag(
        lab.folder, 'import helpers\nwith DAG("d"): BashOperator(task_id="t", bash_command="sql/say.sh")'
    )
    checked = check(lab.stack.runtime, path)
    publish(lab.store, checked, Options(pause_new=False))

    assert sorted(checked.folder.files) == ["dags.py", "deeper.py", "helpers.py", "sql/say.sh"]
    assert result_of(lab) == "42"


def test_what_became_complete_while_a_dag_was_removed_runs_when_it_is_back(lab):
    source = returning(1, arguments='schedule=Asset("a"), max_active_runs=1')
    lab.publish(source)
    lab.stack.drop_messages = lambda queue, body: queue.startswith("tasks-")
    for _ in range(2):
        lab.post("a")
        lab.stack.wait_until_idle()
    lab.publish("")
    lab.stack.drop_messages = None
    lab.settle()

    lab.publish(source)

    assert [run.state for run in lab.runs()] == ["success", "success"]


def test_a_folder_is_known_by_its_repositorys_origin_and_not_by_where_it_is_checked_out(tmp_path):
    def source(checkout, origin):
        folder = tmp_path / checkout / "dags"
        folder.mkdir(parents=True)
        subprocess.run(["git", "init", "-q", folder.parent], check=True)
        if origin:
            subprocess.run(["git", "-C", folder, "remote", "add", "origin", origin], check=True)
        return read_folder(folder).source

    assert source("ci/app", "https://ci:token@git.example/team/etl.git") == "git.example/team/etl/dags"
    assert source("laptop/etl", "git@git.example:team/etl") == "git.example/team/etl/dags"
    assert source("other/app", "git@git.example:other/etl.git") == "git.example/other/etl/dags"
    assert source("alone/app", None) == str(tmp_path / "alone/app/dags")
