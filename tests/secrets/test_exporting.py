"""`connections export` and `variables export`."""

import json
import stat

import pytest

from stillair.secrets.connection_formats import ConnectionFields
from tests.harness import stillair_here

CONNECTIONS = {
    "pg": {
        "conn_type": "postgres",
        "host": "h",
        "login": "u",
        "password": "p@ss #é",
        "port": 5432,
        "schema": "db",
    },
    "web": {"conn_type": "google_cloud_platform", "host": "https://x.y/z", "extra": {"a": {"b": 1}}},
}


@pytest.fixture
def stored(backend):
    for conn_id, fields in CONNECTIONS.items():
        backend.put("connection", conn_id, json.dumps(fields))
    return backend


@pytest.mark.parametrize(
    "name, options",
    [("c.json", ""), ("c.yaml", ""), ("c.yml", ""), (".env", ""), ("c.env", "--serialization-format json")],
)
def test_an_export_is_imported_as_it_was(stored, tmp_path, name, options):
    file = tmp_path / name
    assert stillair_here("connections", "export", file, *options.split()).stderr == ""
    for conn_id in CONNECTIONS:
        stored.delete("connection", conn_id)

    assert stillair_here("connections", "import", file).returncode == 0

    back = {each.key: ConnectionFields.from_entry(each).by_name() for each in stored.entries("connection")}
    assert {
        key: {name: each[name] for name in each if each[name]} for key, each in back.items()
    } == CONNECTIONS


def test_an_export_has_airflows_fields_and_its_extra_as_text(stored):
    exported = json.loads(stillair_here("connections", "export", "-").stdout)
    empty = dict.fromkeys(("description", "login", "password", "port", "schema"))
    assert exported["web"] == CONNECTIONS["web"] | empty | {"extra": '{"a": {"b": 1}}'}
    lines = stillair_here("connections", "export", "-", "--file-format", "env").stdout.splitlines()
    assert lines[0] == "pg=postgres://u:p%40ss%20%23%C3%A9@h:5432/db"


@pytest.mark.parametrize("kind", ["connections", "variables"])
def test_an_export_asks_is_private_and_is_in_the_audit_log(stored, tmp_path, kind):
    file = tmp_path / f"{kind}.json"
    file.write_text("old" * 1000)
    file.chmod(0o644)
    assert (stillair_here(kind, "export", file).returncode, file.read_text()[:3]) == (1, "old")

    assert stillair_here(kind, "export", file, "--yes").returncode == 0

    assert (stat.S_IMODE(file.stat().st_mode), type(json.loads(file.read_text()))) == (0o600, dict)
    logged = stillair_here("audit-log", "--json").stdout
    assert (json.loads(logged)[0]["event"], "p@ss" in logged) == (f"cli_{kind}_export", False)


@pytest.mark.parametrize(
    "words, reason",
    [("c.txt", "give --file-format"), ("c.json --serialization-format uri", "only for an env")],
)
def test_a_format_that_is_unclear_writes_nothing(stored, tmp_path, monkeypatch, words, reason):
    monkeypatch.chdir(tmp_path)
    result = stillair_here("connections", "export", *words.split())
    assert (result.returncode, reason in result.stderr, list(tmp_path.glob("c.*"))) == (2, True, [])


def test_what_a_uri_would_change_is_named(stored):
    stored.put("connection", "share", json.dumps({"conn_type": "fs", "host": "Capitals"}))
    warned = stillair_here("connections", "export", "-", "--format", "env").stderr
    assert ("'share' does not read back" in warned, "'pg'" in warned) == (True, False)


def test_airflows_rows_mask_the_uri_too(stored):
    (row,) = json.loads(stillair_here("connections", "get", "pg", "-o", "json").stdout)
    assert (row["password"], row["port"], row["get_uri"]) == (
        "***",
        "5432",
        "postgres://u:%2A%2A%2A@h:5432/db",
    )
    stored.put("variable", "k", "v")
    (row,) = json.loads(stillair_here("variables", "list", "--show-values", "-o", "json").stdout)
    assert (row["key"], row["val"]) == ("k", "v")
