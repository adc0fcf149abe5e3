"""The credentials of tables in XComs. `tests/migration/test_values.py` has the real libraries."""

import json
import sys
from types import SimpleNamespace

import pytest

from stillair.providers import undeclared_by
from stillair.sdk.connections import secrets
from stillair.sdk.serializing import xcom
from stillair.sdk.serializing.serde import deserialize, serialize
from stillair.secrets.backends import AwsBackend

OPTIONS = {"AWS_SECRET_ACCESS_KEY": "hunter2-hunter2"}


class DeltaTable:
    __module__ = "deltalake.table"

    def __init__(self, table_uri, version=1, storage_options=None):
        self.table_uri, self.version, self._storage_options = table_uri, lambda: version, storage_options


def test_a_tables_options_are_stored_encrypted_for_any_later_task(stack, backend, heard, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", SimpleNamespace(DeltaTable=DeltaTable))
    ssm = stack.runtime.client("ssm")
    xcom.dump("k", DeltaTable("s3://lake/t"))
    assert not ssm.describe_parameters()["Parameters"]

    table = DeltaTable("s3://lake/t", 1, OPTIONS)
    ours, airflows = xcom.dump("k", table), serialize(table)
    assert "hunter2" not in ours.decode() + json.dumps(airflows)
    assert [(each["Name"], each["Type"]) for each in ssm.describe_parameters()["Parameters"]] == [
        ("/airflow/xcom_key", "SecureString")
    ]

    secrets.install(AwsBackend("airflow", stack.runtime.client), heard.append)
    assert xcom.load(ours)._storage_options == deserialize(airflows)._storage_options == OPTIONS
    assert "hunter2-hunter2" in heard

    airflows["__data__"]["options"] = OPTIONS
    with pytest.raises(TypeError, match="not encrypted with this stack's key"):
        deserialize(airflows)


def test_a_task_that_loses_the_race_to_make_the_key_uses_the_winners(stack, backend):
    ssm, rivals = stack.runtime.client("ssm"), [AwsBackend("airflow", stack.runtime.client)]

    def overtake(**unused):
        if rivals:
            rivals.pop().xcom_key("first")

    ssm.meta.events.register("provide-client-params.ssm.PutParameter", overtake)

    assert backend.xcom_key("second") == "first"


@pytest.mark.parametrize("library", ["deltalake", "pyiceberg"])
def test_a_tables_library_is_installed_with_what_encrypts_its_options(library):
    assert "cryptography" in undeclared_by({library: "1.0"})
