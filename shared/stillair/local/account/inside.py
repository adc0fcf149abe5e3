"""Turning a process that runs users' code towards the account. The stack's own clients ignore all of it."""

import datetime
import json
import os
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from stillair.local.clock import _real_time
from stillair.local.variables import ACCOUNT_VARIABLE, KEYS_TOKEN_FILE, KEYS_URL, turned_to_account
from stillair.secrets.masking import Masker

# This file lies beside the token's. It grows by a byte whenever new keys have been lent.
RENEWALS = "renewals"
LENT_PATH = "/lent"


def enter_account() -> bool:
    """False if the stack has no account, or if this process has entered it already."""
    if not (given := os.environ.get(ACCOUNT_VARIABLE)):
        return False
    variables = turned_to_account(os.environ, json.loads(given))
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
    fit_botocore()
    return True


def fit_botocore() -> None:
    """For each process in which users' code reaches the account."""
    sign_by_real_time()
    _report_keys()


class _AnyDatetime(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, datetime.datetime)


class _RealDatetime(datetime.datetime, metaclass=_AnyDatetime):
    @classmethod
    def now(cls, tz: datetime.tzinfo | None = None) -> Any:
        return datetime.datetime.fromtimestamp(_real_time(), tz)

    @classmethod
    def utcnow(cls) -> Any:
        return cls.now(datetime.UTC).replace(tzinfo=None)


def sign_by_real_time() -> None:
    """Tasks see the stack's clock, but AWS refuses a signature whose time is a few minutes off."""
    from botocore import auth, compat, credentials, signers

    for module in (auth, compat, credentials, signers):
        module.datetime = SimpleNamespace(**vars(datetime) | {"datetime": _RealDatetime})


@cache
def _report_keys() -> None:
    """Have the keys that this process fetches masked as a connection's password is, in errors too."""
    from botocore.utils import ContainerMetadataFetcher

    from stillair.sdk.connections.secrets import report

    fetch = ContainerMetadataFetcher.retrieve_full_uri

    def reporting(*arguments: Any, **keywords: Any) -> Any:
        keys = fetch(*arguments, **keywords)
        report(filter(None, map(keys.get, ("SecretAccessKey", "Token"))))
        return keys

    ContainerMetadataFetcher.retrieve_full_uri = reporting


class WithoutKeys:
    """A worker's log. It hides the keys that any program has fetched, such as the AWS CLI in a Bash task."""

    def __init__(self) -> None:
        self._url, self._token = os.environ[KEYS_URL] + LENT_PATH, Path(os.environ[KEYS_TOKEN_FILE])
        self._masker, self._renewals = Masker(), 0

    def write(self, text: str) -> None:
        import urllib.request

        if (renewals := self._token.with_name(RENEWALS).stat().st_size) != self._renewals:
            request = urllib.request.Request(self._url, headers={"Authorization": self._token.read_text()})
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                for secret in json.load(response):
                    self._masker.add(secret)
            self._renewals = renewals
        sys.stdout.write(self._masker.mask(text))
