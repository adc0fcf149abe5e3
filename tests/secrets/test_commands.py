import json

import pytest
from click.testing import CliRunner

from stillair.cli.main import main
from stillair.sdk.connections.connections import Connection
from stillair.sdk.connections.variables import Variable


@pytest.fixture
def cli(backend):
    def run(*arguments, input=None, fails=False):
        result = CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result.output if fails else result.stdout

    return run


def test_variables_are_masked_unless_asked_for(cli, add_secret):
    cli("variables", "set", "api_token", input="line one\nline two\n")
    cli("variables", "set", "db", '{"host": "h", "password": "pw"}')
    cli("variables", "set", "region", "hidden by the secret")
    add_secret("airflow/variables/region", "eu")
    add_secret("airflow/variables-old/other", "x")

    assert cli("variables", "get", "api_token") == "***\n"
    assert cli("variables", "get", "api_token", "--show-values") == "line one\nline two\n"
    assert json.loads(cli("variables", "get", "db", "--json")) == {"host": "h", "password": "***"}
    assert cli("variables", "get", "nope", "-d", "") == "\n"
    assert "/airflow/variables/nope" in cli("variables", "get", "nope", fails=True)
    assert json.loads(cli("variables", "list", "--show-values", "--hide-sensitive", "--json")) == [
        {"key": "api_token", "source": "Parameter Store", "value": "***"},
        {"key": "db", "source": "Parameter Store", "value": '{"host": "h", "password": "***"}'},
        {"key": "region", "source": "Secrets Manager", "value": "eu"},
    ]
    assert "api_token" in (table := cli("variables", "list")) and "line one" not in table


@pytest.mark.parametrize("kind", ["variable", "connection"])
def test_delete_asks(cli, backend, add_secret, kind):
    backend.put(kind, "k", "a://h")
    assert f"/airflow/{kind}s/k" in cli(f"{kind}s", "delete", "k", input="n\n", fails=True)
    assert backend.find(kind, "k")
    assert json.loads(cli(f"{kind}s", "delete", "k", "--yes", "--json")) == {"deleted": "k"}
    assert "There is no" in cli(f"{kind}s", "delete", "k", "--yes", fails=True)
    add_secret(f"airflow/{kind}s/k", "a://h")
    assert "Change or delete it there" in cli(f"{kind}s", "delete", "k", "--yes", fails=True)


def test_import_and_export(cli, tmp_path):
    file, out = tmp_path / "in.json", tmp_path / "out.json"
    Variable.set("old", "kept")
    given = {"old": "new", "list": [1], "described": {"value": "é", "description": "d"}}
    file.write_text(json.dumps(given | {"bad name": "x"}))
    assert "bad name" in cli("variables", "import", file, "--yes", fails=True)
    file.write_text(json.dumps(given), encoding="utf-8-sig")
    assert "exist: old" in cli("variables", "import", file, "-a", "fail", fails=True)
    assert "Overwrite old" in cli("variables", "import", file, input="n\n", fails=True)
    assert Variable.keys() == ["old"]

    cli("variables", "import", file, "-a", "skip")
    cli("variables", "export", out)

    assert json.loads(out.read_text()) == {"described": "é", "list": "[1]", "old": "kept"}
    assert out.stat().st_mode & 0o077 == 0
    assert json.loads(cli("variables", "import", out, "--json"))["set"] == []
    cli("variables", "import", file, "--yes")
    assert Variable.get("old") == "new"
    for text in ("[]", "{", "[" * 100_000):
        assert "Give a JSON object" in cli("variables", "import", "-", input=text, fails=True)


@pytest.mark.parametrize(
    ("options", "piped"),
    [
        ("--conn-uri -", "my-db://u:%7B%7Bpw%7D%7D@h:1?token=tk&a=b\n"),
        (
            "--conn-json - --conn-description d",
            '{"uri": "my-db://u:%7B%7Bpw%7D%7D@h:1?token=tk&a=b"}',
        ),
        (
            "--conn-type my_db --conn-login u --conn-password - --conn-host h --conn-port 1 "
            '--conn-extra {"token":"tk","a":"b"}',
            "{{pw}}\r\n",
        ),
    ],
)
def test_a_connection_is_added_and_shown_masked(cli, options, piped):
    cli("connections", "add", "db", *options.split(), input=piped)

    assert Connection.get("db").get_uri() == "my-db://u:%7B%7Bpw%7D%7D@h:1/?token=tk&a=b"
    shown = json.loads(cli("connections", "get", "db", "--json"))
    assert (shown["password"], shown["extra"], shown["port"]) == ("***", {"token": "***", "a": "b"}, 1)
    assert json.loads(cli("connections", "list", "--json")) == [shown]
    for command in (["list"], ["get", "db"]):
        assert "my_db" in (text := cli("connections", *command)) and "pw" not in text and "tk" not in text
        assert "{{pw}}" in cli("connections", *command, "--show-values")
    assert "--overwrite" in cli("connections", "add", "db", "--conn-type", "x", fails=True)
    cli("connections", "add", "db", "--conn-type", "x", "--overwrite")
    assert Connection.get("db").get_uri() == "x://"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "no type"),
        ("--conn-uri a://h --conn-host h", "Give one of"),
        ("--conn-uri a://h?a=b --conn-extra {}", "an extra already"),
        ("--conn-type a --conn-extra [1]", "not a JSON object"),
        ("--conn-type a --conn-port 70000", "65535"),
        ("--conn-type a --conn-password - --conn-extra -", "Only one"),
    ],
)
def test_a_bad_connection_is_not_added(cli, backend, options, cause):
    assert cause in cli("connections", "add", "db", *options.split(), fails=True)
    assert backend.entries("connection") == []


def test_a_broken_connection_is_listed_with_the_rest(cli, add_secret):
    add_secret("airflow/connections/broken", "hunter2")
    add_secret("airflow/connections/good", "a://h")
    rows = json.loads(cli("connections", "list", "--json"))
    assert [(row["conn_id"], row["host"]) for row in rows] == [("broken", None), ("good", "h")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "c.json",
            '{"db": {"conn_type": "my_db", "password": "0#1", "port": null,\n"extra": "{\\"a\\": 1}"}}',
        ),
        ("c.YAML", "db:\n  conn_type: my_db\n  password: '0#1'\n  port: null\n  extra_dejson: {a: 1}\n"),
        ("c.env", "# Exported\n\ndb=my-db://:0%231@/?__extra__=%7B%22a%22%3A1%7D\n"),
        (".env", 'db={"conn_type": "my_db", "password": "0#1", "extra": "{\\"a\\": 1}"}\n'),
    ],
)
def test_connections_are_imported_from_each_kind_of_export(cli, tmp_path, name, text):
    (file := tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")

    cli("connections", "import", file)

    db = Connection.get("db")
    assert (db.conn_type, db.password, db.extra_dejson) == ("my_db", "0#1", {"a": 1})
    assert json.loads(cli("connections", "import", file, "--json")) == {"set": [], "skipped": ["db"]}


def test_an_import_is_whole_unless_part_is_asked_for(cli, backend, tmp_path):
    for name, text, cause in (
        ("c.yaml", "db: {password: hunter2\n", "not YAML at line 2"),
        ("c.env", "ok=a://h\na://u:hunter2@h?b=c\n", "Line 2"),
        ("c.env", "ok=a://h\ndb=hunter2\n", "'db' is not usable"),
    ):
        (tmp_path / name).write_text(text)
        refusal = cli("connections", "import", tmp_path / name, fails=True)
        assert cause in refusal and "hunter2" not in refusal and backend.entries("connection") == []

    refusal = cli("variables", "import", "-", "--partial", input='{"a b": "", "ok": 1}', fails=True)
    assert "'a b'" in refusal and Variable.keys() == ["ok"]
    pools = '\ufeff{"db": {"slots": 3, "description": null, "include_deferred": true}}'
    assert json.loads(cli("pools", "import", "-", "--json", input=pools.encode()))[0]["slots"] == 3


def test_a_mask_that_is_given_back_never_replaces_a_secret(cli, backend):
    cli("variables", "set", "db", '{"host": "old", "password": "hunter2"}')
    cli("variables", "set", "db", input=cli("variables", "get", "db").replace("old", "new"))
    assert Variable.get("db", deserialize_json=True) == {"host": "new", "password": "hunter2"}
    assert "Give the secret itself" in cli("variables", "set", "copied_token", "***", fails=True)

    cli("connections", "add", "db", "--conn-uri", "postgres://etl:hunter2@old/sales")
    moved = ("--conn-uri", "postgres://etl:***@new/sales")
    cli("connections", "add", "db", *moved, "--overwrite")
    assert (Connection.get("db").host, Connection.get("db").password) == ("new", "hunter2")
    assert "Give the secret itself" in cli("connections", "add", "copy", *moved, fails=True)
    assert not backend.find("variable", "copied_token") and not backend.find("connection", "copy")


def test_a_pools_long_description_is_refused_however_it_comes(cli):
    given = {"first": {"slots": 1}, "wordy": {"slots": 1, "description": "x" * 201}}
    refusal = cli("pools", "import", "-", input=json.dumps(given), fails=True)
    assert "'wordy' within 200 characters" in refusal
    assert cli("pools", "set", "wordy", 1, "x" * 201, fails=True) == refusal
    assert not given.keys() & {pool["name"] for pool in json.loads(cli("pools", "list", "--json"))}


def test_a_variable_may_be_empty(cli, backend):
    cli("variables", "set", "cursor", "")
    cli("variables", "import", "-", input='{"imported": ""}')
    Variable.set("from_task", "")

    assert cli("variables", "get", "cursor", "-d", "default") == "\n"
    assert json.loads(cli("variables", "export", "-")) == dict.fromkeys(
        ("cursor", "from_task", "imported"), ""
    )
    assert Variable.get("cursor", "default") == Variable.setdefault("imported", "default") == ""
    assert "Standard input is empty" in cli("variables", "set", "other", input="", fails=True)
    assert (Variable.delete("cursor"), Variable.delete("cursor")) == (1, 0)


def test_a_password_in_an_address_is_hidden_and_can_be_given_back(cli):
    cli("variables", "set", "database", "postgres://etl:a-password@h/sales")
    cli("connections", "add", "c", "--conn-type", "x", "--conn-extra", '{"url": "amqp://u:a-password@h"}')

    shown = cli("variables", "get", "database").strip()
    cli("variables", "set", "database", shown)

    assert shown == "postgres://etl:***@h/sales"
    assert json.loads(cli("connections", "get", "c", "--json"))["extra"] == {"url": "amqp://u:***@h"}
    assert cli("variables", "get", "database", "--show-values") == "postgres://etl:a-password@h/sales\n"
