"""A repository's text files, as Windows' editors and PowerShell save them."""

import json

import pytest

from stillair.errors import StillairError
from stillair.installing.files import named_in
from stillair.operations.stack.secrets import read_connections
from stillair.sdk.loading.discovery import Ignoring


def requirements(folder):
    return named_in(folder / "requirements.txt")


def ignored(folder):
    return [name for name in ("old.py", "new.py") if Ignoring(folder, "", "glob").ignores(name)]


def host(folder):
    with (folder / "connections.env").open("rb") as file:
        return json.loads(read_connections(file).entries["db"].text)["host"]


def save(folder, encoding):
    files = {
        "requirements.txt": "apache-airflow[http]==2.10.3\npandas \\\n>=2\n",
        ".airflowignore": "old.py\nolder.py\n",
        "connections.env": "db=postgres://h\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding=encoding, newline="\r\n")


def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path):
    save(tmp_path, "utf-8-sig")

    assert requirements(tmp_path) == ["apache-airflow-providers-http", "pandas  >=2"]
    assert (ignored(tmp_path), host(tmp_path)) == (["old.py"], "h")


@pytest.mark.parametrize("read", [ignored, host])
def test_utf_16_is_refused_with_the_fix(tmp_path, read):
    save(tmp_path, "utf-16")

    with pytest.raises(StillairError, match="Save it as UTF-8"):
        read(tmp_path)
