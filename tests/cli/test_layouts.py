"""What goes into a bundle besides the DAG folder's own files."""

import json
import textwrap

import pytest

from stillair.cli.commands.dev.saves import watch_saves
from stillair.deploy.layouts import find_layout
from stillair.errors import StillairError
from stillair.folders import bundles
from stillair.folders.bundles import BundledFile
from stillair.operations.publishing.checking import check
from stillair.operations.publishing.folders import read_folder
from stillair.operations.publishing.layout import Layout
from stillair.runtime import Runtime
from tests.harness import stillair_here

PROJECT = 'name = "shop"\n[environments.dev]\n[dags]\n'
DAG_FILE = "from airflow import DAG\n"


def write(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text, encoding="utf-8")


def read(top, files, folder="dags"):
    write(top, files)
    return read_folder(top / folder, find_layout(top))


def test_a_plain_folder_is_bundled_with_nothing_added(tmp_path):
    folder = read(tmp_path, {"stillair.toml": PROJECT, "dags/a.py": DAG_FILE, "include/b.py": ""})
    assert folder.files == {"a.py": BundledFile(DAG_FILE.encode())}


def test_settings_plugins_and_neighbours_travel_in_the_bundle(tmp_path):
    table = (
        'written_for = 2\nbeside = ["include", "src/keys.py"]\nconfig.Core = { A = 1, b = false, c = "x" }'
    )
    files = dict.fromkeys(("dags/a.py", "plugins/p.py", "include/sql/q.py", "src/keys.py"), DAG_FILE)
    folder = read(tmp_path, {"stillair.toml": PROJECT + table, **files})
    assert folder.dag_files == ["a.py"]
    assert folder.settings.written_for == 2
    assert folder.settings.config == {"core": {"a": "1", "b": "False", "c": "x"}}
    bundles.unpack(bundles.pack(folder.files), tmp_path / "worker/dags")
    for name in "dags/a.py", "dags/.stillair/plugins/p.py", "plugins/p.py", "include/sql/q.py", "keys.py":
        assert (tmp_path / "worker" / name).read_text() == DAG_FILE


def test_plugins_inside_the_dag_folder_are_not_dag_files(tmp_path):
    files = {
        "stillair.toml": PROJECT + 'plugins = "dags/ours"',
        "dags/a.py": DAG_FILE,
        "dags/ours/p.py": DAG_FILE,
    }
    folder = read(tmp_path, files)
    assert folder.dag_files == ["a.py"]
    assert ".stillair/plugins/p.py" in folder.files


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('plugins = "gone"', "correct `plugins`"),
        ('beside = ["gone"]', "correct `beside`"),
        ('beside = ["../up"]', "line 4: dags.beside: give a path inside the project"),
        ('beside = ["old/dags"]', "would both be called 'dags'"),
        ("written_for = 1", "line 4: dags.written_for: the value should be 2 or 3"),
        ("config.core.a = []", "line 4: dags.config.core.a: give text"),
    ],
)
def test_wrong_settings_are_refused(tmp_path, table, message):
    with pytest.raises(StillairError, match=message):
        read(tmp_path, {"stillair.toml": PROJECT + table, "dags/a.py": DAG_FILE, "old/dags/b.py": ""})


def test_only_what_airflow_would_load_is_a_dag_file(tmp_path):
    (tmp_path / "packed.zip").write_bytes(bundles.pack({"a.py": BundledFile(DAG_FILE.encode())}))
    (tmp_path / "for_glue.zip").write_bytes(bundles.pack({"job/a.py": BundledFile(DAG_FILE.encode())}))
    (tmp_path / "broken.zip").write_text("no archive")
    (tmp_path / "script.py").write_text("from airflow.models import Variable")
    assert (
        read_folder(tmp_path).dag_files
        == read_folder(tmp_path / "packed.zip").dag_files
        == ["packed.zip/a.py"]
    )

    unsafe = Layout(environment={"AIRFLOW__CORE__DAG_DISCOVERY_SAFE_MODE": "False"})
    assert read_folder(tmp_path, unsafe).dag_files == ["packed.zip/a.py", "script.py"]
    (tmp_path / ".airflowignore").write_text("packed.zip")
    assert read_folder(tmp_path).dag_files == []


def test_dev_watches_the_plugins_and_what_is_beside(tmp_path):
    changed = ("plugins/deep/p.py", "include/q.sql", "dags/.airflowignore")
    write(tmp_path, dict.fromkeys(changed, ""))
    for name in changed:
        saves = watch_saves(tmp_path / "dags", Layout(beside=(tmp_path / "include",)))
        next(saves)
        write(tmp_path, {name: "saved"})
        assert True in saves
        saves.close()


def test_a_repositorys_modules_and_files_are_the_same_at_load_and_in_a_worker(tmp_path):
    dag_file = """
    import os
    from pathlib import Path
    from airflow.configuration import conf
    from airflow.decorators import dag, task
    from dags.shared import ignored
    from include.words import WORD
    from plugins.tools import TOOL

    SQL = Path(__file__).parents[1] / "include/sql"

    @dag(dag_id=os.environ["STAGE"], schedule_interval=None, template_searchpath=str(SQL))
    def make():
        @task(templates_dict={"query": "q.sql"}, templates_exts=[".sql"])
        def read(templates_dict=None):
            import keys, tools
            imported = [ignored.NAME, WORD, TOOL, tools.TOOL, keys.KEY]
            return [*imported, templates_dict["query"], conf.get("shop", "size")]
        read()
    make()
    """
    settings = PROJECT.replace("[dags]", 'variables = { STAGE = "dev" }\n[dags]')
    files = {
        "stillair.toml": settings + 'beside = ["include"]\nconfig.shop.size = 3',
        "input.json": '{"trigger": [{"dag_id": "dev"}]}',
        "dags/a.py": textwrap.dedent(dag_file),
        "dags/.airflowignore": "^sha.ed",
        "dags/shared/ignored.py": "import airflow\nNAME = 'own'\nassert __name__ == 'dags.shared.ignored'",
        "include/words.py": "WORD = 'word'",
        "include/sql/q.sql": "select {{ 1 + 1 }}",
        "plugins/tools.py": "TOOL = 'tool'",
        "keys.py": "KEY = 'key'",
    }
    write(tmp_path, files)
    flags = [
        "--written-for",
        2,
        "--beside",
        tmp_path / "keys.py",
        "--input",
        tmp_path / "input.json",
        "--json",
    ]

    result = stillair_here("run", tmp_path / "dags", *flags)

    assert result.returncode == 0, result.stderr
    (run,) = json.loads(result.stdout)["runs"]
    assert run["tasks"][0]["return_value"] == ["own", "word", "tool", "tool", "key", "select 2", "3"]


def test_a_file_that_reads_an_unpublished_neighbour_is_told_to_list_it(tmp_path):
    source = DAG_FILE + "import pathlib; (pathlib.Path(__file__).parents[1] / 'sql/a.sql').read_text()"
    write(tmp_path, {"dags/reads.py": source, "sql/a.sql": "select 1"})
    (error,) = check(Runtime(), tmp_path / "dags", has_stack=False).errors
    assert f"{tmp_path}/sql/a.sql' Add 'sql' to `beside`" in error.message
