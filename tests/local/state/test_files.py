"""A saved state's files and its folder, with no stack."""

import errno
import gzip
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from stillair.errors import ConflictError, StillairError
from stillair.local.state import entries, journal, saved, snapshot
from stillair.local.state.entries import Entry, UnreadableStateError
from stillair.local.state.folders import StateFolder
from stillair.local.state.images import keep_out_of_images
from stillair.local.state.saved import SavedState
from stillair.local.state.snapshot import StackNames
from stillair.operations.backups import archive
from stillair.sdk.loading.discovery import walk

NAMES = StackNames("stack", "bucket", "airflow", [])


def item(name, body="x", **more):
    return Entry(
        ("item", "runs", name, "-"), {"pk": {"S": name}, "sk": {"S": "-"}, "body": {"S": body}, **more}
    )


def stored(bucket, name, content):
    return Entry(("object", bucket, name), {"modified_at": "2026-03-01T00:00:00+00:00", "etag": "e"}, content)


CHANGES = [
    [item("a"), stored("", "own", b"one\ntwo")],
    [item("a", "é\n"), item("b"), stored("mine", "k", b"\0\xff\n")],
    [Entry(item("b").key, None), stored("", "own", b"")],
]


def after(changes):
    latest = {entry.key: entry for change in changes for entry in change}
    return sorted(entry for entry in latest.values() if entry.facts is not None)


def opened(folder, *changes):
    state = SavedState(folder)
    list(state.entries())
    state.begin(NAMES)
    for change in changes:
        state.add(change)
    return state


def read(folder):
    return sorted(SavedState(folder).entries())


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "state"


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


def test_a_journal_cut_at_any_byte_gives_the_changes_that_it_has_whole(folder):
    state, path, ends = opened(folder), folder / "journal-1", []
    start = path.stat().st_size
    for change in CHANGES:
        state.add(change)
        ends.append(path.stat().st_size)
    state.end(None)

    for size in range(ends[-1], start - 1, -1):
        os.truncate(path, size)
        assert read(folder) == after(CHANGES[: sum(end <= size for end in ends)])


def test_changes_after_a_torn_one_are_kept_and_a_stop_leaves_one_backup(folder):
    opened(folder, *CHANGES[:2]).end(None)
    os.truncate(folder / "journal-1", (folder / "journal-1").stat().st_size - 1)

    opened(folder, CHANGES[2]).end(NAMES)

    assert read(folder) == after([CHANGES[0], CHANGES[2]]) and list(files(folder)) == ["state.backup"]
    with (folder / "state.backup").open("rb") as file:
        ending = archive.check(file, "it").ending
    assert (ending.items, ending.objects) == (1, 1)


def test_a_kill_at_any_step_of_a_fold_loses_nothing(folder, tmp_path, monkeypatch):
    opened(folder, CHANGES[0]).end(NAMES)
    opened(folder, CHANGES[1]).end(None)
    state, copies = opened(folder, CHANGES[2]), []
    for name, real in {"replace": os.replace, "unlink": os.unlink}.items():

        def step(*arguments, real=real):
            copies.append(shutil.copytree(folder, tmp_path / f"copy{len(copies)}"))
            real(*arguments)

        monkeypatch.setattr(os, name, step)
    state.fold(NAMES)
    monkeypatch.undo()
    state.end(None)

    assert len(copies) >= 4
    for copy in (*copies, folder):
        opened(copy, [item("later")]).end(NAMES)
        assert read(copy) == after([*CHANGES, [item("later")]]) and list(files(copy)) == ["state.backup"]


def test_folding_costs_no_more_for_each_write_as_the_state_grows(folder, monkeypatch):
    monkeypatch.setattr(saved, "FOLDED_BYTES", 1_000)
    state, rewritten, folds = opened(folder), 0, 0
    for number in range(300):
        state.add([stored("mine", str(number), bytes(1_000))])
        if state.has_grown:
            state.fold(NAMES)
            rewritten, folds = rewritten + (folder / "state.backup").stat().st_size, folds + 1
    state.end(None)

    assert folds > 3 and rewritten < 3 * 300 * 1_100 and len(read(folder)) == 300


def test_a_fold_without_room_leaves_the_journals(folder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    state = opened(folder, *CHANGES)
    monkeypatch.setattr(archive.Writer, "finish", full)
    with pytest.raises(StillairError, match="no room"):
        state.fold(NAMES)
    state.add([item("later")])
    state.end(None)

    assert read(folder) == after([*CHANGES, [item("later")]])
    assert set(files(folder)) == {"state.backup", "journal-1", "journal-2"}


def test_any_changed_byte_of_a_journal_is_damage(folder):
    opened(folder, *CHANGES[:2]).end(None)
    path = folder / "journal-1"
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x40]) + whole[at + 1 :])
        with pytest.raises(UnreadableStateError, match="journal-1 is damaged"):
            read(folder)


def cut_snapshot(folder, _):
    os.truncate(folder / "state.backup", (folder / "state.backup").stat().st_size - 9)


def changed_snapshot(folder, _):
    path = folder / "state.backup"
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()).replace(b"etag", b"gate")))


def later_journal(folder, patch):
    patch.setattr(journal, "FORMAT", entries.FORMAT + 1)
    opened(folder).end(None)


def later_snapshot(module):
    def spoil(folder, patch):
        state = opened(folder)
        patch.setattr(module, "FORMAT", module.FORMAT + 1)
        merged = list(state._merged([2, 3]))
        state.end(None)
        snapshot.write(folder / "state.backup", NAMES, merged, 5)

    return spoil


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (cut_snapshot, "state.backup is cut short. Put"),
        (changed_snapshot, "state.backup is damaged. Put"),
        (lambda folder, _: (folder / "state.backup").write_text("oops"), "state.backup is not a backup"),
        (lambda folder, _: (folder / "state.backup").unlink(), "state.backup is missing"),
        (lambda folder, _: (folder / "journal-2").unlink(), "journal-2 is missing"),
        (lambda folder, _: (folder / "journal-3").write_text(""), "journal-3 is damaged"),
        (later_journal, "journal-4 is in format 2.* Upgrade"),
        (later_snapshot(snapshot), "state.backup is in format 2.* Upgrade"),
        (lambda folder, _: opened(folder, [Entry(("new_kind",), {})]).end(None), "cannot read.* Upgrade"),
        (lambda folder, _: opened(folder, [item("c", format={"N": "99"})]).end(None), "Upgrade"),
    ],
)
def test_state_that_cannot_be_read_is_refused_and_starting_over_only_moves_it(folder, spoil, said):
    for change, names in zip(CHANGES, (NAMES, None, None), strict=True):
        opened(folder, change).end(names)
    with pytest.MonkeyPatch.context() as patch:
        spoil(folder, patch)
    before = files(folder)

    with pytest.raises(UnreadableStateError, match=f"{said}.*--fresh"):
        opened(folder)
    state = SavedState(folder)
    aside = state.start_over()
    state.begin(NAMES)
    state.end(NAMES)

    assert files(aside) == before and read(folder) == []


def test_starting_over_deletes_a_state_that_can_be_read(folder, tmp_path):
    opened(folder, *CHANGES).end(None)

    assert SavedState(folder).start_over() is None
    assert list(tmp_path.iterdir()) == []


def place(*arguments):
    with StateFolder(*arguments) as state:
        return state.saved.folder


def test_each_folder_file_and_variant_has_a_state_of_its_own_outside_the_dags(tmp_path):
    dags, other = tmp_path / "project" / "a" / "dags", tmp_path / "project" / "a-dags"
    for each in (dags, other, tmp_path / "bare"):
        each.mkdir(parents=True)
    (tmp_path / "bare" / "one.py").touch()
    project = tmp_path / "project"

    places = [
        place(dags, project, ["prod"]),
        place(dags, project, ["prod", "no-execute"]),
        place(other, project, ["prod"]),
        place(tmp_path / "bare", project),
        place(tmp_path / "bare" / "one.py"),
        place(project, project),
    ]

    assert len(set(places)) == len(places)
    users = Path(os.environ["XDG_STATE_HOME"], "stillair", "dev")
    assert [each.parents[1] for each in places] == [project / ".stillair-dev"] * 3 + [users] * 3
    assert [each.name for each in (tmp_path / "bare").iterdir()] == ["one.py"]


def test_the_folder_is_private_and_hidden_from_git_and_from_bundles(tmp_path):
    (tmp_path / ".stillair-dev").mkdir(0o755)
    (tmp_path / "dag.py").touch()
    folder = place(tmp_path / "dag.py", tmp_path)
    opened(folder, *CHANGES).end(None)

    assert not any(path.stat().st_mode & 0o077 for path in (*folder.parents[:2], folder, *folder.iterdir()))
    assert [path.name for path in walk(tmp_path)] == ["dag.py"]
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path) == b"?? dag.py\n"


@pytest.mark.parametrize(
    "files, changed",
    [
        ([".git/HEAD"], []),
        (["team/Dockerfile"], ["team/.dockerignore"]),
        (["Dockerfile"], []),
        ([".git/HEAD", "infra/Dockerfile"], [".dockerignore"]),
        ([".git/HEAD", ".dockerignore", "ci/a.dockerignore"], [".dockerignore", "ci/a.dockerignore"]),
        (["team/dags/.containerignore"], ["team/dags/.containerignore"]),
    ],
)
def test_each_build_that_could_take_the_state_in_is_told_once_to_ignore_it(tmp_path, files, changed):
    (dags := tmp_path / "team" / "dags").mkdir(parents=True)
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("own")

    state = place(dags / "one.py", dags)
    assert (len(keep_out_of_images(state)), keep_out_of_images(state)) == (len(changed), [])

    found = {*tmp_path.rglob("*.dockerignore"), *tmp_path.rglob(".containerignore")}
    assert {each.relative_to(tmp_path).as_posix(): each.read_text() for each in found} == {
        name: "own\n" * (name in files) + "**/.stillair-dev\n" for name in changed
    }


def test_a_state_that_was_moved_while_open_leaves_the_one_in_its_old_place_alone(tmp_path):
    moved = opened(tmp_path / "state", [item("moved")])
    (tmp_path / "state").rename(tmp_path / "elsewhere")
    opened(tmp_path / "state", [item("new")]).end(None)
    before = {each.name: each.read_bytes() for each in (tmp_path / "state").iterdir()}

    for step in (moved.sync, lambda: moved.fold(NAMES)):
        with pytest.raises(FileNotFoundError, match="moved"):
            step()
    moved.end(NAMES)

    assert {each.name: each.read_bytes() for each in (tmp_path / "state").iterdir()} == before
    assert list(SavedState(tmp_path / "elsewhere").entries()) == [item("moved")]


def test_what_a_killed_fresh_start_left_is_deleted(tmp_path):
    opened(tmp_path / "state", *CHANGES).end(None)
    (tmp_path / "state").rename(tmp_path / "state.deleted")
    opened(tmp_path / "state").end(None)
    assert [each.name for each in tmp_path.iterdir()] == ["state"]


def test_a_new_project_knows_of_the_state_that_its_dags_had(tmp_path):
    (dags := tmp_path / "dags").mkdir()
    opened(earlier := place(dags)).end(None)
    with StateFolder(dags, tmp_path, ["dev"]) as state:
        opened(state.saved.folder).end(None)
        assert state.others() == [earlier]


def test_a_folder_that_cannot_be_written_has_its_state_with_the_user_from_then_on(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "mine"))
    (tmp_path / "dags").mkdir()
    # Permissions would not stop root.
    (in_the_way := tmp_path / ".stillair-dev").touch()

    opened(far := place(tmp_path / "dags", tmp_path)).end(None)
    in_the_way.unlink()

    assert far.is_relative_to(tmp_path / "mine") and place(tmp_path / "dags", tmp_path) == far


def test_a_second_holder_is_refused_with_the_first_ones_address(tmp_path):
    with StateFolder(tmp_path) as first:
        first.note_address("http://127.0.0.1:21000", 21000)
        with pytest.raises(ConflictError, match=r"at http://127\.0\.0\.1:21000 \(process"):
            place(tmp_path, None, ["no-execute"])
    with StateFolder(tmp_path) as later:
        assert later.last_port == 21000
