"""Which of a folder's YAML and JSON is loaded."""

import json
import subprocess
import sys

import pytest

from stillair.operations.publishing.checking import check
from stillair.operations.publishing.folders import read_folder
from stillair.operations.publishing.sources import reparse
from stillair.runtime import Runtime
from stillair.yaml_reader.recognising import likeness


def document(dag_id, task="operator: stillair.EmptyOperator"):
    return f"{dag_id}:\n  tasks:\n    t:\n      {task}\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.yml", document("d"), "dag"),
        ("a.yml", document("d", "decorator: airflow.sdk.task"), "dag"),
        ("a.yml", document("d") + "  schedule: */5 * * * *", "dag"),
        ("a.yml", document("d").replace("  ", "\t"), "dag"),
        ("a.yml", document("d").replace("tasks", "task"), "dag"),
        ("a.json", '{"d": {"tasks": [{"task_id": "t", "operator": "a.B"},]}}', "dag"),
        ("a.yml", document("d", "operatr: stillair.EmptyOperator"), "dag"),
        ("a.dag.yml", document("d", "operatr: x"), "dag"),
        ("a.yml", "dag_id: d\ntasks:\n- operator: airflow.operators.bash.BashOperator", "near"),
        ("a.yml", document("d", "operator: BashOperator"), "near"),
        ("a.yml", "{% for id in ids %}\n" + document("d") + "{% endfor %}", "near"),
        ("dbt_project.yml", "name: shop\nmodels:\n  shop: {{ broken", "other"),
        ("pod.yaml", "spec:\n  tasks:\n  - operator: Exists\n---\nkind: Pod", "other"),
        ("manifest.json", '{"sql": "{\\"tasks\\": {\\"operator\\": \\"a.B\\"}}"}', "other"),
        ("job.yml", "job:\n  tasks:\n  - task_key: a\n    operator: jo.smith", "other"),
    ],
)
def test_likeness(name, text, expected):
    assert likeness(name, text.encode()) == expected
    assert likeness(name, text.encode("utf-16")) == expected


def test_a_folder_loads_its_dag_files_reports_broken_ones_and_passes_over_the_rest(tmp_path):
    write(
        tmp_path,
        {
            "team/a.YML": document("a", "decorator: airflow.sdk.task\n      python_callable: lib.work"),
            "lib.py": "def work():\n    import absent_library",
            "broken.yaml": document("b") + "  tags: [",
            "old/c.yaml": document("c"),
            ".airflowignore": "old/",
            "dbt/schema.yml": "models: {{",
            "other.yaml": "tasks:\n- operator: BashOperator",
        },
    )
    checked = check(Runtime(), tmp_path, has_stack=False, finds_needs=True)
    assert [(dag.serialized.dag_id, dag.file, dag.line) for dag in checked.dags] == [("a", "team/a.YML", 1)]
    assert [error.file for error in checked.errors] == ["broken.yaml"]
    assert [warning.file for warning in checked.warnings] == ["other.yaml"]
    assert checked.folder.dag_files == ["broken.yaml", "team/a.YML"]
    needs = checked.needs_reports["team/a.YML"].migration.needs
    assert [(need.name, need.file, need.is_missing) for need in needs] == [("absent_library", "lib.py", True)]


OWN_FACTORY = """\
import pathlib, yaml
from stillair import DAG, EmptyOperator
for dag_id in yaml.safe_load((pathlib.Path(__file__).parent / ("pr" + "od.yml")).read_text()):
    with DAG(dag_id):
        EmptyOperator(task_id="t")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factory", "dags", "left"),
    [
        (OWN_FACTORY, {"new": "new.dag.yml", "prod": "factory.py"}, ["test.yml"]),
        (
            "import airflow\nif False:\n    import dagfactory",
            {"new": "new.dag.yml"},
            ["prod.yml", "test.yml"],
        ),
    ],
)
def test_documents_are_left_to_a_factory_in_python(tmp_path, factory, dags, left):
    write(tmp_path, {f"{name}.yml": document(name.partition(".")[0]) for name in ("prod", "test", "new.dag")})
    write(tmp_path, {"factory.py": factory})
    checked = check(Runtime(), tmp_path, has_stack=False)
    assert ({dag.serialized.dag_id: dag.file for dag in checked.dags}, checked.errors) == (dags, [])
    assert [warning.file for warning in checked.warnings] == left
    assert checked.folder.dag_files == ["factory.py", "new.dag.yml"]
    assert in_a_bag(tmp_path) == dags


@pytest.mark.slow
def test_a_dagbag_takes_the_files_that_publishing_takes(tmp_path):
    never = "raise SystemExit('This is no DAG file of airflow')"
    files = {
        "a.yml": document("a"),
        "b.py": "from stillair import DAG\nwith DAG('b'): pass",
        # Only a DAG file can be a factory.
        "helper.py": "import dagfactory",
        "airflow_local_settings.py": "from stillair import DAG\nnot_published = DAG('c')",
        ".airflowignore": "old*",
        "old.py": never,
        "old.yml": document("old"),
    }
    write(tmp_path / "dags", files)
    checked = check(Runtime(), tmp_path / "dags", has_stack=False)
    assert in_a_bag(tmp_path / "dags") == {dag.serialized.dag_id: dag.file for dag in checked.dags}
    assert checked.folder.dag_files == ["a.yml", "b.py"]


FILL_A_BAG = """
import json, os
from stillair.sdk.loading.dagbag import DagBag
bag = DagBag(".")
bag.collect_dags()  # The unchanged files are not loaded again, and a factory still counts.
files = {name: os.path.basename(dag.fileloc) for name, dag in bag.dags.items()}
print(json.dumps([files, bag.import_errors]))
"""


def in_a_bag(folder):
    files, errors = json.loads(subprocess.check_output([sys.executable, "-c", FILL_A_BAG], cwd=folder))
    assert errors == {}
    return files


def test_a_lone_document_takes_only_what_it_names(tmp_path):
    task = "operator: ours.operators.Load\n      sql: sql/q.sql"
    named = {
        "d.yaml": document("d", task),
        "defaults.yml": "on_failure_callback: tell.ops",
        "tell.py": "import deep",
    }
    named |= {"ours/operators.py": "", "sql/q.sql": "", "deep.py": ""}
    write(tmp_path, named | {"other.yaml": document("e"), "private.py": ""})
    folder = read_folder(tmp_path / "d.yaml")
    assert (folder.files.keys(), folder.dag_files) == (named.keys(), ["d.yaml"])


def test_a_published_document_runs_is_parsed_again_and_outlasts_a_slip(lab):
    good = document("d", "decorator: stillair.task\n      python_callable: lib.work")
    write(lab.folder, {"d.yaml": good, "lib.py": "def work():\n    return 7"})
    lab.publish()
    assert lab.run("d").tasks[0].return_value == 7
    (source,) = reparse(lab.store, None, 30)
    assert (source.is_parsing, source.round.changes, source.round.errors) == (False, {}, [])
    for slip in (good + "  tags: [", good.replace("  tasks", "tasks")):
        write(lab.folder, {"d.yaml": slip})
        result = lab.publish(allow_errors=True)
        assert (result.changes, [each.file for each in result.errors + result.warnings]) == ([], ["d.yaml"])
    (lab.folder / "d.yaml").unlink()
    assert [change.status for change in lab.publish().changes] == ["removed"]
