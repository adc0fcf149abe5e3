import os
from unittest import mock

import pytest

from stillair.local.stack import LocalStack
from stillair.sdk.connections import secrets
from stillair.secrets.backends import AwsBackend


@pytest.fixture(autouse=True)
def own_environment():
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture
def heard(monkeypatch):
    """The secrets that the SDK has reported. There is no backend."""
    heard = []
    monkeypatch.setattr(secrets.installed, "backend", None)
    monkeypatch.setattr(secrets.installed, "on_secret", heard.append)
    return heard


@pytest.fixture
def stack(own_environment):
    with LocalStack(deliver=False) as stack:
        os.environ.update(stack.environment)
        yield stack


@pytest.fixture
def backend(stack, heard):
    backend = AwsBackend("airflow", stack.runtime.client)
    secrets.install(backend, heard.append)
    return backend


@pytest.fixture
def add_secret(stack):
    return lambda name, text: stack.runtime.client("secretsmanager").create_secret(
        Name=name, SecretString=text
    )
