"""`ObjectStoragePath` on local files and in memory. `tests/migration/test_values.py` has it on S3."""

import copy
import subprocess
import sys

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from stillair import DAG, Asset, task
from stillair.sdk.connections import filesystems as stores
from stillair.sdk.connections.object_storage import ObjectStoragePath
from stillair.sdk.serializing.xcom import decode, encode
from tests.sdk.support import Services, returned, run_all


@pytest.fixture
def attach(monkeypatch):
    """Gives the root of an empty bucket that has a connection of its own."""
    monkeypatch.setattr(stores, "_stores", {})

    def attach(conn_id, contents=None):
        own = {"store": {} if contents is None else contents, "pseudo_dirs": [""], "cachable": False}
        stores.attach("memory", conn_id, fs=type("Own", (MemoryFileSystem,), own)())
        return ObjectStoragePath(f"memory://{conn_id}@bucket")

    return attach


def test_a_path_keeps_its_connection_and_needs_no_library_until_it_is_used():
    path = ObjectStoragePath("s3://lake@bucket/a") / "b.txt"
    derived = path.with_suffix(".csv"), path.parent, ObjectStoragePath(path, "c"), copy.deepcopy(path)

    assert (path.bucket, path.key, path.namespace) == ("bucket", "a/b.txt", "s3://bucket")
    assert {each.conn_id for each in derived} == {"lake"}
    assert path == ObjectStoragePath("s3://bucket/a/b.txt", conn_id="lake") == decode(encode("k", path))
    assert path != ObjectStoragePath("s3://bucket/a/b.txt")
    assert Asset(uri=path).uri == "s3://lake@bucket/a/b.txt"
    for unusable in (path, ObjectStoragePath("s3://bucket/a")):
        with pytest.raises((ValueError, ImportError), match=r"Add apache-airflow-providers-amazon\[s3fs\]"):
            unusable.exists()


def test_each_connection_has_its_own_store(attach, tmp_path):
    one, other, local = attach("one"), attach("other"), ObjectStoragePath(f"file://{tmp_path}")
    (one / "in/a.txt").write_text("a")
    (one / "in/deep/b.txt").write_text("bb")

    assert not (other / "in/a.txt").exists()
    assert [str(each) for each in one.glob("in/*.txt")] == ["memory://one@bucket/in/a.txt"]
    (one / "in").copy(local / "down", recursive=True)
    (local / "down/deep/b.txt").move(other / "up.txt")
    (one / "in").move(other / "moved", recursive=True)
    renamed = (other / "up.txt").rename("renamed.txt")

    assert sorted(other.fs.store) == [
        "/bucket/moved/in/a.txt",
        "/bucket/moved/in/deep/b.txt",
        "/bucket/renamed.txt",
    ]
    assert (one.fs.store, [each.name for each in tmp_path.rglob("*.txt")]) == ({}, ["a.txt"])
    assert (renamed.size(), renamed.stat().st_size, renamed.stat()["conn_id"]) == (2, 2, "other")


def test_moving_an_object_onto_itself_does_not_delete_it(attach):
    contents = {}
    path, same = attach("one", contents) / "a.txt", attach("other", contents) / "a.txt"
    path.write_text("a")

    with pytest.raises(ValueError, match="look like one object"):
        path.move(same)
    with pytest.raises(ValueError, match="into itself"):
        path.parent.move(path.parent / "inside", recursive=True)
    path.move(path.parent)
    assert path.read_text() == "a"


def test_a_path_is_rendered_and_passed_on(attach):
    base, services = attach("one"), Services()
    with DAG("d") as dag:

        @task
        def write(path):
            with path.open("wt", compression="gzip") as file:
                file.write("hello")
            return path

        @task
        def read(path):
            with path.open("rt", compression="infer") as file:
                return str(path), file.read()

        read(write(base / "{{ run_id }}.gz"))

    assert returned(run_all(dag, services)["read"]) == ["memory://one@bucket/run.gz", "hello"]
    assert services.rendered[0] == {"op_args": ["memory://one@bucket/run.gz"]}


@pytest.mark.slow
def test_a_dag_that_has_no_path_does_not_import_fsspec():
    code = (
        "import sys, stillair.compat, stillair.worker.try_process as worker; worker.preload()\n"
        "stillair.compat.install(); from airflow.sdk import DAG, Variable, task\n"
        "assert not {'fsspec', 'upath'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_name_that_looks_like_a_pattern_is_only_that_object(attach, tmp_path):
    one, other = attach("one"), attach("other")
    for name in ("a1", "a[1]", "b1", "b[1]", "c1", "c[1]", "d1/x", "d[1]/x", "e1", "e[1]", "f1/x", "f[1]/x"):
        (one / name).write_text(name)

    (one / "a[1]").move(one / "moved")
    (one / "b[1]").move(other / "b")
    (one / "c[1]").move(tmp_path / "c")
    (one / "d[1]").move(tmp_path, recursive=True)
    (one / "e[1]").unlink()
    (one / "f[1]").rmdir(recursive=True)

    copies = one / "moved", other / "b", tmp_path / "c", tmp_path / "d[1]/x"
    assert [each.read_text() for each in copies] == ["a[1]", "b[1]", "c[1]", "d[1]/x"]
    left = [name.removeprefix("/bucket/") for name in one.fs.find(one.path)]
    assert left == ["a1", "b1", "c1", "d1/x", "e1", "f1/x", "moved"]
    (one / "?1").copy(one / "matched")
    assert (one / "matched/c1").read_text() == "c1"
