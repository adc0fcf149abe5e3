"""After a save only the files that it can have changed are loaded, and the result is that of loading all."""

import os
import random
import textwrap
from datetime import UTC, datetime, timedelta

import pytest

from stillair.folders import bundles
from stillair.folders.bundles import BundledFile
from stillair.operations.publishing.checking import check
from stillair.operations.publishing.layout import Layout
from stillair.operations.publishing.reloading import Reloader
from stillair.runtime import Runtime

pytestmark = pytest.mark.slow

HEAD = "import os, pathlib\nfrom stillair import *\nHERE = pathlib.Path(__file__).parent\n"


def dag(dag_id, description="''", before=""):
    return f"{HEAD}{textwrap.dedent(before)}\nd = DAG({dag_id!r}, description=str(({description})))\n"


def write(top, files):
    for name, text in files.items():
        (path := top / name).parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if text is None else path.write_text(text)


@pytest.fixture
def reloader(tmp_path):
    write(tmp_path, {"dags/other.py": dag("other"), "include/a.txt": "a"})
    with Reloader(Runtime(), tmp_path / "dags", Layout(beside=(tmp_path / "include",)), False) as made:
        yield made


def described(checked):
    return {each.dag_id: each.serialized.description for each in checked.dags}


OPTIONAL = "try:\n    from extra import V\nexcept ImportError:\n    V = 'none'"
YAML = """
from_yaml:
  description: {}
  start_date: 2 days
  tasks:
    t:
      operator: stillair.EmptyOperator
"""
READERS = {
    "dags/own.py": dag("own"),
    "dags/imports.py": dag("imports", "f()", "def f():\n    from lib.outer import V\n    return V"),
    "dags/lib/outer.py": "from lib.inner import V",
    "dags/lib/inner.py": "V = 1",
    "dags/reads.py": dag("reads", "(HERE / 'sql' / 'q.sql').read_text()"),
    "dags/sql/q.sql": "one",
    "dags/lists.py": dag("lists", "sorted(each.name for each in HERE.glob('tables/*'))"),
    "dags/tables/a": "",
    "dags/asks.py": dag("asks", "(HERE / 'flag').exists()"),
    "dags/optional.py": dag("optional", "V", OPTIONAL),
    "dags/beside.py": dag("beside", "(HERE / '../include/a.txt').read_text()"),
    "dags/dated.py": dag(
        "dated",
        "days_ago(1), pendulum.yesterday()",
        "import pendulum\nfrom airflow.utils.dates import days_ago",
    ),
    "dags/doc.yaml": YAML.format("one"),
}


def test_a_save_loads_only_the_files_that_read_what_it_changed(reloader, tmp_path):
    write(tmp_path, READERS)
    assert (reloader.check().errors, reloader.doubts) == ([], {})
    for save, file, dag_id, description in [
        ({"dags/own.py": dag("own", "2")}, "own.py", "own", "2"),
        ({"dags/lib/inner.py": "V = 2"}, "imports.py", "imports", "2"),
        ({"dags/sql/q.sql": "two"}, "reads.py", "reads", "two"),
        ({"dags/tables/b": ""}, "lists.py", "lists", "['a', 'b']"),
        ({"dags/flag": ""}, "asks.py", "asks", "True"),
        ({"dags/extra/__init__.py": "V = 'found'"}, "optional.py", "optional", "found"),
        ({"include/a.txt": "b"}, "beside.py", "beside", "b"),
        ({"dags/doc.yaml": YAML.format("two")}, "doc.yaml", "from_yaml", "two"),
        ({"dags/new.py": dag("new", "1")}, "new.py", "new", "1"),
    ]:
        write(tmp_path, save)
        assert (described(reloader.check())[dag_id], reloader.loaded) == (description, [file])
    write(tmp_path, {"dags/new.py": None, "dags/tables/a": "longer", "dags/notes.md": ""})
    assert ("new" in described(reloader.check()), reloader.loaded) == (False, [])


def test_a_file_that_asks_for_the_date_is_loaded_again_the_next_day(tmp_path, monkeypatch):
    write(tmp_path, {name: READERS[name] for name in ("dags/dated.py", "dags/doc.yaml", "dags/own.py")})
    with Reloader(runtime := Runtime(), tmp_path / "dags", Layout(), False) as reloader:
        reloader.check()
        monkeypatch.setattr(runtime, "now", lambda: datetime.now(UTC) + timedelta(days=1))
        reloader.check()
        assert reloader.loaded == ["dated.py", "doc.yaml"]


def test_a_file_that_may_load_differently_is_never_skipped(reloader, tmp_path):
    outside = tmp_path / "outside.txt"
    outside.write_text("one")
    sources = {
        "variable": dag("variable", "Variable.get('v', 'default')"),
        "connection": dag("connection", before="try:\n    Connection.get('c')\nexcept Exception:\n    pass"),
        "clock": dag("clock", "datetime.datetime.now()", "import datetime"),
        "chance": dag("chance", "random.random()", "import random"),
        "outside": dag("outside", f"open({str(outside)!r}).read()"),
        "program": dag("program", "subprocess.check_output(['echo'])", "import subprocess"),
        "network": dag("network", before="import socket\nsocket.socket().close()"),
        "compiled": dag("compiled", before="import cryptography.hazmat.bindings._rust"),
        "sizes": dag("sizes", "[each.stat().st_size for each in os.scandir(HERE)]"),
        "failing": HEAD + "1 / 0",
        "exiting": HEAD + "os._exit(1)",
    }
    write(tmp_path, {f"dags/{name}.py": source for name, source in sources.items()})
    reloader.check()
    outside.write_text("two")

    found = described(reloader.check())

    assert set(reloader.loaded) == {f"{name}.py" for name in sources}
    assert (found["outside"], found.keys()) == ("two", {*sources, "other"} - {"failing", "exiting"})
    assert reloader.doubts["clock.py"] == "It calls datetime.now (dags/clock.py, line 5)."


def test_a_save_waits_only_for_what_it_is_seen_to_change_and_the_rest_follows(reloader, tmp_path):
    # After this line no load can be watched.
    unseen = "import time\ntime.time()\n"
    write(
        tmp_path,
        {
            "dags/helper.py": "V = 'old'",
            "dags/names_it.py": dag("names_it", "V", unseen + "from helper import V"),
            "dags/hides_it.py": dag("hides_it", "__import__('hel' + 'per').V", unseen),
            "dags/clock.py": dag("clock", before=unseen),
            "dags/variable.py": dag("variable", "Variable.get('v', 'default')", unseen),
        },
    )
    reloader.check()
    write(tmp_path, {"dags/helper.py": "V = 'new'"})

    first = described(reloader.check(postpones=True))
    assert (reloader.loaded, reloader.postponed) == (
        ["names_it.py", "variable.py"],
        ["clock.py", "hides_it.py"],
    )
    assert (first["names_it"], first["hides_it"]) == ("new", "old")

    reloader.catch_up(1)
    assert (reloader.loaded, reloader.postponed) == (["clock.py"], ["hides_it.py"])

    # Another save, which comes in the midst of that, does not send the waiting file to the back.
    write(tmp_path, {"dags/other.py": dag("other", "'saved'")})
    last = described(reloader.catch_up(1))
    assert (reloader.loaded, reloader.postponed) == (
        ["hides_it.py", "other.py", "variable.py"],
        ["clock.py", "names_it.py"],
    )
    assert (last["hides_it"], last["other"]) == ("new", "saved")


def test_what_a_traced_load_would_do_outside_is_done_once(reloader, tmp_path):
    write(tmp_path, {"dags/a.py": dag("a", before=f"open({str(tmp_path / 'log')!r}, 'a').write('x')")})
    reloader.check()
    assert (tmp_path / "log").read_text() == "x"


@pytest.mark.sweep
@pytest.mark.parametrize(
    "save",
    [
        {"plugins/p.py": ""},
        {"config/airflow_local_settings.py": "def dag_policy(dag): pass"},
        {"dags/.airflowignore": "own.py"},
    ],
)
def test_plugins_policies_and_settings_concern_every_file(reloader, tmp_path, save):
    write(tmp_path, {"dags/own.py": dag("own")})
    reloader.check()
    write(tmp_path, save)
    reloader.check()
    assert "other.py" in reloader.loaded


def test_what_a_load_wrote_into_the_folder_is_gone_at_the_next(reloader, tmp_path):
    write(tmp_path, {"dags/a.py": dag("a", "(HERE / 'made').exists(), (HERE / 'made').touch()")})
    assert [described(reloader.check())["a"] for _ in range(2)] == ["(False, None)"] * 2


def test_a_newly_installed_library_loads_every_file(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "site")
    write(tmp_path, {"dags/optional.py": READERS["dags/optional.py"]})
    os.utime(tmp_path / "site", (0, 0))
    with Reloader(Runtime(), tmp_path / "dags", Layout(), False) as reloader:
        assert described(reloader.check()) == {"optional": "none"}
        write(tmp_path, {"site/extra.py": "V = 'installed'"})
        assert described(reloader.check()) == {"optional": "installed"}


def test_files_that_share_a_prepared_process_see_nothing_of_each_other(tmp_path):
    leak = """
    import builtins, helper
    seen = hasattr(builtins, "X"), os.getenv("X"), helper.L[:]
    builtins.X = os.environ["X"] = "x"
    helper.L += [1]
    """
    files = {f"dags/d{number}.py": dag(f"d{number}", "seen", leak) for number in range(8)}
    write(tmp_path, files | {"dags/helper.py": "L = []", "dags/exits.py": HEAD + "os._exit(3)"})
    checked = check(Runtime(), tmp_path / "dags", has_stack=False)
    assert list(described(checked).values()) == ["(False, None, [])"] * 8
    assert [(each.file, "status 3" in each.message) for each in checked.errors] == [("exits.py", True)]


def test_packing_again_gives_the_bytes_of_packing_afresh():
    packer, files, draw = bundles.Packer(), {}, random.Random(0)
    for _ in range(100):
        name = draw.choice(["a", "b/c", "é", "z"])
        files[name] = BundledFile(draw.randbytes(draw.randrange(3)) * 50, draw.random() < 0.5)
        files.pop(draw.choice([*files, *range(9)]), None)
        assert packer.pack(files) == bundles.pack(files)


NAMES = [
    "a.py",
    "b.py",
    "sub/c.py",
    "extra.py",
    "extra/__init__.py",
    "lib/inner.py",
    "lib/outer.py",
    "doc.yaml",
]
DATA = ["sql/q.sql", "tables/a", "tables/b/c", "flag", "../include/a.txt", ".a.py.swp", "a.py~", "4913"]


def some_text(draw, name):
    digit, dag_id = draw.randrange(3), draw.choice("xyz")
    if name in DATA:
        return str(digit)
    if name.endswith(".yaml"):
        return draw.choice([YAML.format(f"v{digit}"), "other: 1", "a: [b"])
    return draw.choice(
        [
            *[f"V = {digit}", "from lib.inner import V"] * 2,
            dag(dag_id, str(digit)) + f"V = {digit}",
            dag(dag_id, "V", "from a import V"),
            dag(dag_id, "V", "from sub.c import V"),
            dag(dag_id, "(HERE / 'doc.yaml').read_text()"),
            dag(dag_id, "sorted(os.listdir(HERE))"),
            dag(dag_id) + "def broken(:",
        ]
    )


def edit(draw, top):
    name = draw.choice(NAMES * 2 + DATA)
    (path := top / name).parent.mkdir(parents=True, exist_ok=True)
    kind, text = (
        draw.choice(["write", "write", "atomic", "unseen", "delete", "rename"]),
        some_text(draw, name),
    )
    if kind == "atomic":
        (passing := path.with_name(f"{path.name}.tmp")).write_text(text)
        passing.replace(path)
    elif kind == "write" or not path.exists():
        path.write_text(text)
    elif kind == "unseen":
        facts = path.stat()
        path.write_text(path.read_text().translate(str.maketrans("012", "120")))
        os.utime(path, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    elif kind == "delete":
        path.unlink()
    else:
        (other := top / draw.choice(NAMES)).parent.mkdir(parents=True, exist_ok=True)
        path.replace(other)


def summary(checked):
    found = {
        dag_id: [(each.file, each.line, each.serialized.description) for each in definitions]
        for dag_id, definitions in checked.definitions.items()
    }
    return checked.bundle, found, checked.errors, checked.warnings


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_after_random_edits_the_result_is_that_of_loading_every_file(reloader, tmp_path, seed):
    draw, top, skipped = random.Random(seed), tmp_path / "dags", 0
    write(tmp_path, {name: text for name, text in READERS.items() if name != "dags/dated.py"})
    for _ in range(20):
        for _ in range(draw.randint(1, 3)):
            edit(draw, top)
        whole = check(Runtime(), top, False, Layout(beside=(tmp_path / "include",)))
        assert summary(reloader.check()) == summary(whole), reloader.changed
        skipped += len(whole.folder.dag_files) - len(reloader.loaded)
    assert skipped > 80
