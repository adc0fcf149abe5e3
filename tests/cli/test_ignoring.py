"""`.airflowignore`. Each expected list is what Airflow 3.3.2 passes over, but for the byte-order mark."""

import pytest

from stillair.folders.settings import FolderSettings
from stillair.operations.publishing.folders import read_folder
from stillair.operations.publishing.layout import Layout
from tests.cli.test_layouts import DAG_FILE, write

FILES = ("a", "old", "old/a", "sub/a", "sub/deep/a", "sub/keep", "x/sub/a")
IN_SUB = "sub/a sub/deep/a sub/keep"
# The patterns by folder, what they ignore as globs, and what they ignore as regular expressions.
CASES = [
    ({"": "old"}, "old/a", "old old/a"),
    ({"": "old/"}, "old/a", "old/a"),
    ({"": "/a.py"}, "a", "old/a sub/a sub/deep/a x/sub/a"),
    ({"": "^sub"}, "", IN_SUB),
    ({"": "sub$"}, "", f"{IN_SUB} x/sub/a"),
    ({"": "sub/a.py"}, "sub/a", "sub/a x/sub/a"),
    ({"": "sub/**/a.py"}, "sub/a sub/deep/a", ""),
    ({"": "*.py\n!keep.py"}, "a old old/a sub/a sub/deep/a x/sub/a", ""),
    ({"": "sub/\n!sub/keep.py"}, f"{IN_SUB} x/sub/a", f"{IN_SUB} x/sub/a"),
    ({"": "sub/*\n!sub/keep.py"}, "sub/a sub/deep/a", f"{IN_SUB} x/sub/a"),
    ({"": "*\n!*/\n!keep.py"}, "a old old/a sub/a sub/deep/a x/sub/a", f"old/a {IN_SUB} x/sub/a"),
    ({"": "old/\n!old/"}, "", "old/a"),
    ({"": "# keep\n\nold.py # why"}, "old", "old"),
    ({"": "\ufeffold.py\r\nkeep.py\r\n"}, "old sub/keep", "old sub/keep"),
    ({"": "(\nold.py"}, "old", "old"),
    ({"sub": "/a.py"}, "sub/a", "sub/a sub/deep/a"),
    ({"sub": "^sub/a"}, "", "sub/a"),
    ({"": "a.py", "sub": "!a.py"}, "a old/a x/sub/a", "a old/a sub/a sub/deep/a x/sub/a"),
    ({"": "sub", "sub": "!a.py"}, f"{IN_SUB} x/sub/a", f"{IN_SUB} x/sub/a"),
]


def read(top, patterns, **settings):
    write(top / "dags", {f"{name}.py": DAG_FILE for name in FILES})
    write(top / "dags", {f"./{folder}/.airflowignore": text for folder, text in patterns.items()})
    return read_folder(top / "dags", Layout(FolderSettings(**settings)))


def ignored(folder):
    assert all(f"{name}.py" in folder.files for name in FILES)
    return " ".join(name for name in FILES if f"{name}.py" not in folder.dag_files)


@pytest.mark.parametrize(("patterns", "as_globs", "as_expressions"), CASES)
def test_each_airflow_has_its_own_syntax(tmp_path, patterns, as_globs, as_expressions):
    assert ignored(read(tmp_path, patterns)) == as_globs
    assert ignored(read(tmp_path, patterns, written_for=2)) == as_expressions


def test_airflows_option_overrules_the_version(tmp_path):
    def with_syntax(syntax):
        return read(tmp_path, {"": "old"}, written_for=2, config={"core": {"dag_ignore_file_syntax": syntax}})

    assert ignored(with_syntax("glob")) == "old/a"
    assert "Give glob or regexp" in with_syntax("shell").options.errors[0].message


@pytest.mark.parametrize(
    ("written_for", "pattern", "words"),
    [
        (2, "*.py", "not a valid regexp"),
        (3, "!", "not a valid glob"),
        (3, r"old.*\.py", "looks like a regular"),
    ],
)
def test_a_pattern_in_the_wrong_syntax_is_told_with_its_line(tmp_path, written_for, pattern, words):
    (warning,) = read(tmp_path, {"sub": f"\n{pattern}"}, written_for=written_for).warnings
    assert (warning.file, warning.line) == ("sub/.airflowignore", 2)
    assert words in warning.message


def test_the_plugins_folder_has_its_own(tmp_path):
    write(tmp_path / "plugins", {".airflowignore": "draft*", "draft.py": "", "macros.py": ""})
    assert read(tmp_path, {}).settings.ignored == [".stillair/plugins/draft.py"]
