import json
import logging
import multiprocessing
import os
import pickle
import subprocess
import sys

import boto3
import pytest
from botocore.stub import Stubber

from stillair.errors import LimitError
from stillair.operations.stack.connecting import connect
from stillair.runtime import Runtime, Settings
from stillair.sdk.connections.connections import Connection
from stillair.sdk.connections.variables import Variable
from stillair.sdk.exceptions import AirflowNotFoundException, AirflowRuntimeError
from stillair.secrets.backends import SecretSource
from stillair.secrets.entries import SecretsError


def test_the_order_is_secrets_manager_parameter_store_environment(backend, add_secret):
    seen = [Variable.get("k", default_var="default")]
    os.environ["AIRFLOW_VAR_K"] = "environment"
    seen.append(Variable.get("k"))
    Variable.set("k", "parameter")
    seen.append(Variable.get("k"))
    add_secret("airflow/variables/k", "secret")
    assert [*seen, Variable.get("k")] == ["default", "environment", "parameter", "secret"]


def test_a_variables_life(backend, stack):
    assert Variable.setdefault("a/b", {"sql": "{{{ ds }}}"}, deserialize_json=True) == {"sql": "{{{ ds }}}"}
    assert Variable.setdefault("a/b", 2, deserialize_json=True) == {"sql": "{{{ ds }}}"}
    Variable.set("count", 1, description="How many")
    Variable.update("count", 2)
    stored = stack.runtime.client("ssm").get_parameter(Name="/airflow/variables/count", WithDecryption=True)
    assert (stored["Parameter"]["Type"], stored["Parameter"]["Value"]) == ("SecureString", "2")
    assert (Variable.keys(), Variable.keys("a")) == (["a/b", "count"], ["a/b"])
    Variable.delete("count")
    Variable.delete("count")
    with pytest.raises(KeyError):
        Variable.update("count", 3)


def test_an_empty_variable_is_told_from_the_text_that_stands_for_it(backend):
    values = ["", "stillair:empty", "stillair:empty!", "stillair:empty?", "!"]
    for number, value in enumerate(values):
        Variable.set(f"k{number}", value)
    assert [Variable.get(f"k{number}") for number in range(5)] == values


def test_a_missing_name_says_where_it_was_looked_for_and_how_to_add_it(backend):
    places = "airflow/{0}s/x in Secrets Manager, /airflow/{0}s/x in Parameter Store, AIRFLOW_{1}_X"
    with pytest.raises(AirflowRuntimeError, match=places.format("variable", "VAR") + ".*variables set x"):
        Variable.get("x")
    with pytest.raises(AirflowNotFoundException, match=places.format("connection", "CONN") + ".*ions add x"):
        Connection.get("x")


def test_variables_report_their_secrets_when_read_and_when_set(backend, heard):
    os.environ.update(
        AIRFLOW_VAR_API_TOKEN="one", AIRFLOW_VAR_PLAIN='{"a": "b", "db": [{"password": "two"}]}'
    )
    Variable.get("api_token")
    Variable.get("plain")
    Variable.set("my_secret", "three")
    assert heard == ["one", "two", "three"]


def test_secrets_manager_accepts_airflows_other_names_for_fields(backend, add_secret):
    secret = {"engine": "postgres", "username": "u", "key": "k", "server": "h", "database": "d", "arn": "?"}
    add_secret("airflow/connections/db", json.dumps(secret))
    add_secret("airflow/connections/uri", "postgres://u:k@h/d\n")
    assert Connection.get("db").get_uri() == Connection.get("uri").get_uri() == "postgres://u:k@h/d"


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("k", "é" * 2049, "4,098 bytes"),
        ("k", "{{ ds }}", "{{ }}"),
        ("k", "\udc80", "Unicode"),
        *((key, "v", "Use letters") for key in ("", "a b", "a:1", "é", "a//b", "a/" * 13 + "a", "k" * 900)),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_what_parameter_store_cannot_hold_is_refused(backend, key, value, cause):
    with pytest.raises(LimitError, match=cause):
        Variable.set(key, value)
    assert Variable.get(key, None) is None


def test_the_largest_value_and_a_name_that_only_the_environment_can_hold(backend):
    Variable.set("k", "é" * 2048)
    os.environ["AIRFLOW_VAR_K:1"] = "not version 1 of k"
    assert (Variable.get("k"), Variable.get("k:1")) == ("é" * 2048, "not version 1 of k")


def test_a_write_that_a_secret_would_hide_is_refused_until_the_secret_is_deleted(backend, stack, add_secret):
    add_secret("airflow/variables/k", "secret")
    for write in (lambda: Variable.set("k", "v"), lambda: Variable.delete("k")):
        with pytest.raises(SecretsError, match="airflow/variables/k in Secrets Manager"):
            write()
    stack.runtime.client("secretsmanager").delete_secret(SecretId="airflow/variables/k")
    Variable.set("k", "v")
    assert Variable.get("k") == "v"


@pytest.mark.parametrize(
    ("service", "method", "code", "message"),
    [
        (
            "secretsmanager",
            "get_secret_value",
            "AccessDeniedException",
            "allow secretsmanager:GetSecretValue",
        ),
        ("ssm", "get_parameter", "AccessDeniedException", "/airflow/variables/k .* allow ssm:GetParameter"),
        ("ssm", "get_parameter", "InternalServerError", "InternalServerError"),
    ],
)
def test_a_failed_read_does_not_become_the_default(backend, stack, service, method, code, message):
    with Stubber(stack.runtime.client(service)) as stubber:
        stubber.add_client_error(method, code)
        with pytest.raises(SecretsError, match=message):
            Variable.get("k", "default")


def test_debug_logging_shows_no_value(backend, caplog):
    with caplog.at_level(logging.DEBUG, "botocore"):
        Variable.set("token", "hunter2")
        Variable.get("token")
    assert "GetParameter" in caplog.text and "hunter2" not in caplog.text


def test_with_no_stack_a_write_lasts_for_the_process_and_says_so(heard, caplog):
    assert (Variable.setdefault("k", "v"), Variable.get("k")) == ("v", "v")
    assert "this process only" in caplog.text
    Variable.delete("k")
    assert Variable.get("k", None) is None


def test_a_source_carries_the_prefix_and_only_a_chosen_profile(stack, tmp_path):
    queue = stack.runtime.settings.queue_url("events")
    stack.runtime.client("sqs").tag_queue(QueueUrl=queue, Tags={"stillair:secrets-prefix": "team/prod"})
    source = SecretSource.of(connect(stack.name, boto3.Session()).store.runtime)
    assert pickle.loads(pickle.dumps(source)) == SecretSource("team/prod", None, "us-east-1")
    source.backend().put("variable", "k", "v")
    assert stack.runtime.client("ssm").get_parameter(Name="/team/prod/variables/k")

    (tmp_path / "config").write_text("[profile work]")
    os.environ["AWS_CONFIG_FILE"] = str(tmp_path / "config")
    runtime = Runtime(Settings("s", "b", "q"), boto3.Session(profile_name="work", region_name="eu-west-1"))
    assert SecretSource.of(runtime) == SecretSource("airflow", "work", "eu-west-1")


def test_a_forked_process_makes_its_own_clients():
    client = SecretSource("airflow").backend()._client
    ours = client("ssm")
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(client("ssm") is ours))
    child.start()
    child.join()
    assert (child.exitcode, client("ssm")) == (0, ours)


@pytest.mark.long
def test_the_local_parameter_store_loads_ec2_only_when_it_needs_it():
    script = """
import sys
from stillair.local.hub import MotoHub
with MotoHub() as hub:
    ssm = hub.session.client("ssm")
    ssm.put_parameter(Name="a", Value="b", Type="String")
    assert "moto.ec2" not in sys.modules
    ssm.send_command(DocumentName="AWS-RunShellScript", Targets=[{"Key": "tag:a", "Values": ["b"]}])
    assert "moto.ec2.models" in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
