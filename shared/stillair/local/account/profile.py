"""Reading one AWS profile, and keeping its keys fresh. This changes its process's environment."""

import os
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.exceptions import SSOError, TokenRetrievalError

from stillair.errors import NotFoundError, StillairError
from stillair.local.account.inside import sign_by_real_time
from stillair.local.clock import _real_time
from stillair.operations.wording import suggestion

# The shell may have these from `stillair dev`, or for another account. Only the profile is to count.
_AMBIENT = (
    *("AWS_ENDPOINT_URL", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "AWS_PROFILE", "AWS_DEFAULT_PROFILE"),
    *("AWS_REGION", "AWS_DEFAULT_REGION"),
)
# botocore would try these for a profile that has no keys, and find the machine's own role.
_FALLBACKS = ("ec2-credentials-file", "boto-config", "container-role", "iam-role")
# These say how to reach the account. Any other setting may hold a key, or lead to one.
_SHARED_SETTINGS = (
    *("region", "endpoint_url", "ca_bundle", "services", "s3", "output", "retry_mode", "max_attempts"),
    *("use_dualstack_endpoint", "use_fips_endpoint", "sts_regional_endpoints"),
    *("request_checksum_calculation", "response_checksum_validation"),
)
# Keys that never expire are asked for again after this, since a tool may have put new ones in the file.
_LENT_FOR = timedelta(minutes=30)
_QUICK = Config(connect_timeout=5, read_timeout=10, retries={"mode": "standard", "total_max_attempts": 2})


@dataclass(frozen=True)
class Identity:
    account: str
    arn: str
    region: str
    # The profile's settings without its credentials, and the section that its `services` names.
    settings: dict[str, Any]
    services: dict[str, Any]


@dataclass(frozen=True)
class Keys:
    access_key: str
    secret_key: str = field(repr=False)
    token: str = field(repr=False)
    expires_at: datetime


class Profile:
    def __init__(self, name: str) -> None:
        for variable in [each for each in os.environ if each.startswith(_AMBIENT)]:
            del os.environ[variable]
        sign_by_real_time()
        self._name = name
        self._session: Any = None
        self._read_at: list[int] = []
        self._first: Identity | None = None

    def identity(self) -> Identity:
        self.keys()
        assert self._first
        return self._first

    def keys(self) -> Keys:
        if self._session and self._read_at == _stamps(self._session):
            # The user may have signed in again since, which only a new session notices.
            with suppress(Exception):
                return self._keys_of(self._session)
        self._session = None
        session = self._new_session()
        read_at, keys = _stamps(session), self._keys_of(session)
        self._check_account(session)
        self._session, self._read_at = session, read_at
        return keys

    def _new_session(self) -> Any:
        known = botocore.session.Session().available_profiles
        if self._name not in known:
            fix = suggestion(self._name, known) if known else " Make one with `aws configure --profile NAME`."
            raise NotFoundError(f"There is no AWS profile called {self._name!r} for --task-profile.{fix}")
        session = botocore.session.Session(profile=self._name)
        if not session.get_config_variable("region"):
            raise StillairError(
                f"The AWS profile {self._name!r} has no region. Give it one: "
                f"aws configure set region REGION --profile {shlex.quote(self._name)}"
            )
        for method in _FALLBACKS:
            session.get_component("credential_provider").remove(method)
        return session

    def _keys_of(self, session: Any) -> Keys:
        if (credentials := session.get_credentials()) is None:
            raise StillairError(f"The AWS profile {self._name!r} has no credentials. {sign_in(self._name)}")
        keys, now = credentials.get_frozen_credentials(), datetime.fromtimestamp(_real_time(), UTC)
        expires_at = getattr(credentials, "_expiry_time", None) or now + _LENT_FOR
        if expires_at <= now:
            raise StillairError(
                f"The keys of the AWS profile {self._name!r} have expired. {sign_in(self._name)}"
            )
        return Keys(keys.access_key, keys.secret_key, keys.token or "", expires_at.astimezone(UTC))

    def _check_account(self, session: Any) -> None:
        caller = session.create_client("sts", config=_QUICK).get_caller_identity()
        if self._first is None:
            own = session.get_scoped_config()
            settings = {name: own[name] for name in _SHARED_SETTINGS if name in own}
            services = session.full_config.get("services", {}).get(own.get("services"), {})
            region = session.get_config_variable("region")
            self._first = Identity(caller["Account"], caller["Arn"], region, settings, services)
        elif caller["Account"] != self._first.account:
            raise StillairError(
                f"The AWS profile {self._name!r} now leads to the account {caller['Account']}, and no longer "
                f"to {self._first.account}. Start the command again to use that account."
            )


def sign_in(name: str) -> str:
    return f"Sign in again, or check it with: aws sts get-caller-identity --profile {shlex.quote(name)}"


def explain(name: str, error: Exception) -> str:
    if isinstance(error, SSOError | TokenRetrievalError):
        return (
            f"The login of the AWS profile {name!r} is missing or has expired. "
            f"Sign in with: aws sso login --profile {shlex.quote(name)}"
        )
    return f"The AWS profile {name!r} cannot be used: {str(error).strip().rstrip('.')}. {sign_in(name)}"


def _stamps(session: Any) -> list[int]:
    files = (
        os.path.expanduser(session.get_config_variable(each)) for each in ("config_file", "credentials_file")
    )
    return [os.stat(file).st_mtime_ns if os.path.exists(file) else 0 for file in files]
