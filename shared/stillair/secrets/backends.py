"""Secrets Manager and Parameter Store, under the names that Airflow's Amazon backends use.

Parameter Store refuses an empty value, so that is stored as `stillair:empty`, and that text itself with a `!`
added. A request that is throttled, or meets another write, is repeated after random waits of up to 15 s. A
try that has been throttled reuses a connection from Parameter Store for 10 s. Nothing else is reused.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self

import boto3
from botocore import xform_name
from botocore.exceptions import BotoCoreError, ClientError

from stillair.errors import LimitError
from stillair.names import ENDPOINT_VARIABLE
from stillair.runtime import Runtime
from stillair.secrets.entries import Entry, Kind, SecretsError, Source, from_parameter, to_parameter
from stillair.secrets.masking import bodies_unlogged
from stillair.secrets.readable import Readable
from stillair.stack_session import local_session
from stillair.throttling import Patience

# The most that a parameter holds free of charge.
VALUE_BYTES = 4096
DESCRIPTION_CHARACTERS = 1024
# Hooks read a connection again and again, and Parameter Store allows a whole account 40 reads a second.
# So a try that has been throttled reuses an answer. Never one that a task can change: a variable, or a
# secret that it may have just rotated.
CONNECTION_KEPT = timedelta(seconds=10)
# A name that a service cannot hold is not asked for: the service would answer with an error.
_SECRET_NAME = re.compile(r"[A-Za-z0-9/_+=.@-]{1,512}")
_PARAMETER_NAME = re.compile(r"(?=.{1,900}\Z)(/[A-Za-z0-9_.-]+){1,15}")
_ABSENT_OR_TAKEN = ("ResourceNotFoundException", "ParameterNotFound", "ParameterAlreadyExists")
_SERVICES: dict[str, Source] = {"secretsmanager": "Secrets Manager", "ssm": "Parameter Store"}
_ADVICE = {
    "secretsmanager": "Run fewer tasks that read secrets at once, as with a pool.",
    "ssm": "Run fewer tasks that use variables or connections at once, as with a pool, "
    "or turn on Parameter Store's higher throughput.",
}


@dataclass(frozen=True)
class SecretSource:
    """Enough for another process to reach a stack's variables and connections."""

    prefix: str
    profile: str | None = None
    region: str | None = None
    # JSON, for `Readable`.
    readable: str | None = None

    @classmethod
    def of(cls, runtime: Runtime) -> Self:
        return cls(runtime.settings.secrets_prefix, *runtime.profile_and_region(), runtime.settings.readable)

    def backend(self) -> "AwsBackend":
        backend = AwsBackend(self.prefix, _ClientsOfThisProcess(self))
        given = {"AWS_PROFILE": self.profile, "AWS_DEFAULT_REGION": self.region, "AWS_REGION": self.region}
        # A local stack's region says nothing of the account that its tasks reach.
        if ENDPOINT_VARIABLE not in os.environ:
            backend.reach = {name: value for name, value in given.items() if value}
        backend.readable = Readable.model_validate_json(self.readable or "{}")
        return backend


class _ClientsOfThisProcess:
    """A forked process makes its own, or it would share its parent's sockets."""

    def __init__(self, source: SecretSource) -> None:
        self._source = source
        self._made: tuple[int, Runtime] | None = None

    def __call__(self, service: str) -> Any:
        if self._made is None or self._made[0] != os.getpid():
            profile, region = self._source.profile, self._source.region
            session = local_session() or boto3.Session(profile_name=profile, region_name=region)
            self._made = os.getpid(), Runtime(session=session)
        return self._made[1].client(service)


class AwsBackend:
    """Reads Secrets Manager, then Parameter Store. Writes only Parameter Store, which is free when idle.

    One serves a single try, command or request.
    """

    def __init__(self, prefix: str, client: Callable[[str], Any], patience: Patience | None = None) -> None:
        self._prefix = prefix
        self._client = client
        self._patience = patience or Patience(Runtime())
        self._connections: dict[str, tuple[datetime, Entry]] = {}
        self._xcom_key: str | None = None
        self.reach: Mapping[str, str] = {}
        self.readable = Readable()

    def places(self, kind: Kind, key: str) -> list[str]:
        name = self._name(kind, key)
        return [f"{name} in Secrets Manager", f"/{name} in Parameter Store"]

    def find(self, kind: Kind, key: str) -> Entry | None:
        return self._secret(kind, key) or (
            self._kept_connection(key) if kind == "connection" else self._parameter(kind, key)
        )

    def parameters(self, kind: Kind) -> list[Entry]:
        self.readable.check_listing(kind)
        folder = "/" + self._name(kind, "")
        request = {"Path": folder[:-1], "Recursive": True, "WithDecryption": True}
        found = self._listed("ssm:GetParametersByPath", folder, "Parameters", **request)
        return [_entry(each["Name"].removeprefix(folder), each) for each in found]

    def secret_keys(self, kind: Kind) -> list[str]:
        """Lists the keys in Secrets Manager without reading their values. Workers may not list them."""
        folder = self._name(kind, "")
        filters = [{"Key": "name", "Values": [folder]}]
        found = self._listed("secretsmanager:ListSecrets", folder, "SecretList", Filters=filters)
        return [each["Name"].removeprefix(folder) for each in found if each["Name"].startswith(folder)]

    def entries(self, kind: Kind) -> list[Entry]:
        """Returns what `find` would give for each key."""
        secrets = filter(None, (self._secret(kind, key) for key in self.secret_keys(kind)))
        by_key = {entry.key: entry for entry in (*self.parameters(kind), *secrets)}
        return [by_key[key] for key in sorted(by_key)]

    def check_writable(self, kind: Kind, key: str, text: str, description: str | None = None) -> None:
        if not _PARAMETER_NAME.fullmatch("/" + self._name(kind, key)):
            raise LimitError(
                f"Parameter Store cannot hold a {kind} called {key[:80]!r}. Use letters, digits and _ . - "
                "with / between parts: at most 15 parts and 900 characters, the prefix included."
            )
        if problem := _why_unstorable(text):
            raise LimitError(
                f"Parameter Store cannot hold the {kind} {key!r}: {problem}, "
                f"or create the secret {self._name(kind, key)} in Secrets Manager."
            )
        if len(description or "") > DESCRIPTION_CHARACTERS:
            raise LimitError(f"Keep the description of {key!r} within {DESCRIPTION_CHARACTERS:,} characters.")
        self.check_not_shadowed(kind, key)

    def check_not_shadowed(self, kind: Kind, key: str) -> None:
        self.readable.check(kind, key)
        if secret := self._secret(kind, key):
            raise SecretsError(
                f"The {kind} {key!r} comes from {secret.place}, which is read first and which Stillair "
                "never changes. Change or delete it there."
            )

    def put(self, kind: Kind, key: str, text: str, description: str | None = None) -> None:
        self.check_writable(kind, key, text, description)
        name = "/" + self._name(kind, key)
        request = {"Name": name, "Value": to_parameter(text), "Type": "SecureString", "Overwrite": True}
        described = {} if description is None else {"Description": description}
        self._ask("ssm:PutParameter", name, **request, **described)
        self._connections.pop(key, None)

    def delete(self, kind: Kind, key: str) -> bool:
        self.check_not_shadowed(kind, key)
        name = "/" + self._name(kind, key)
        answer = _PARAMETER_NAME.fullmatch(name) and self._ask("ssm:DeleteParameter", name, Name=name)
        self._connections.pop(key, None)
        return answer is not None

    def xcom_key(self, new: str) -> str:
        name = f"/{self._prefix}/xcom_key"
        if self._xcom_key is None:
            # Nothing overwrites it, so of two tasks that race to make it, both use the first one's.
            entry = self._read(name, name) or self._created(name, new) or self._read(name, name)
            if entry is None:
                raise SecretsError(
                    f"Another task has just made {name} in Parameter Store. Run this one again."
                )
            self._xcom_key = entry.text
        return self._xcom_key

    def _created(self, name: str, text: str) -> Entry | None:
        answer = self._ask("ssm:PutParameter", name, Name=name, Value=text, Type="SecureString")
        return answer and Entry(name, text, "Parameter Store", name)

    def _ask(self, action: str, name: str, **request: Any) -> Any:
        """`action` is as IAM names it. Returns None if `name` is absent or, for a write, is taken."""
        service, _, operation = action.partition(":")
        with _explained(action, f"{name} in {_SERVICES[service]}"):
            client, method = self._client(service), xform_name(operation)
            return self._patience.ask(client, method, _ADVICE[service], **request)
        return None

    def _listed(self, action: str, folder: str, field: str, **request: Any) -> list[Any]:
        """A paginator cannot go on from a page that was throttled."""
        found = (page := self._ask(action, folder, **request))[field]
        while page.get("NextToken"):
            found += (page := self._ask(action, folder, NextToken=page["NextToken"], **request))[field]
        return list(found)

    def _kept_connection(self, key: str) -> Entry | None:
        kept, now = self._connections.get(key), self._patience.runtime.now
        if kept and self._patience.was_throttled and now() < kept[0]:
            return kept[1]
        if entry := self._parameter("connection", key):
            self._connections[key] = now() + CONNECTION_KEPT, entry
        return entry

    def _name(self, kind: Kind, key: str) -> str:
        return f"{self._prefix}/{kind}s/{key}"

    def _secret(self, kind: Kind, key: str) -> Entry | None:
        if not _SECRET_NAME.fullmatch(name := self._name(kind, key)):
            return None
        answer = self._ask("secretsmanager:GetSecretValue", name, SecretId=name)
        if answer and "SecretString" not in answer:
            raise SecretsError(f"The secret {name} in Secrets Manager is binary. Store it as text.")
        return answer and Entry(key, answer["SecretString"], "Secrets Manager", name)

    def _parameter(self, kind: Kind, key: str) -> Entry | None:
        return self._read("/" + self._name(kind, key), key)

    def _read(self, name: str, key: str) -> Entry | None:
        if not _PARAMETER_NAME.fullmatch(name):
            return None
        answer = self._ask("ssm:GetParameter", name, Name=name, WithDecryption=True)
        return answer and _entry(key, answer["Parameter"])


def _entry(key: str, parameter: dict[str, Any]) -> Entry:
    is_encrypted = parameter.get("Type") == "SecureString"
    text = from_parameter(parameter["Value"])
    return Entry(key, text, "Parameter Store", parameter["Name"], is_encrypted)


def _why_unstorable(text: str) -> str | None:
    if re.search("[\ud800-\udfff]", text):
        return "it is not valid Unicode. Encode it, as base64 say"
    if (size := len(text.encode())) > VALUE_BYTES:
        return f"it is {size:,} bytes and the limit is {VALUE_BYTES:,}. Keep the data in S3"
    if "}}" in text.partition("{{")[2]:
        return "it has {{ }} in it. Store it as JSON"
    return None


@contextmanager
def _explained(action: str, place: str) -> Iterator[None]:
    """Turns any failure but an absent or taken name into a message. Nothing falls back on a default."""
    try:
        with bodies_unlogged():
            yield
    except ClientError as error:
        code, message = (error.response.get("Error", {}).get(part, "") for part in ("Code", "Message"))
        # A secret that waits out its recovery window is as good as deleted.
        if code in _ABSENT_OR_TAKEN or (code == "InvalidRequestException" and "delet" in message):
            return
        if code.startswith("AccessDenied") or code == "DecryptionFailure":
            raise SecretsError(
                f"Access to {place} was denied ({message.rstrip('.')}): allow {action} on it, as the stack's "
                "OperatorPolicy does, and the use of its KMS key if that is your own."
            ) from None
        raise SecretsError(f"{action} failed for {place}. AWS said: {code}: {message}") from None
    except BotoCoreError as error:
        raise SecretsError(
            f"Cannot reach {place}: {str(error).rstrip('.')}. Check the AWS credentials, region and network."
        ) from None
